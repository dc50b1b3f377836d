//! `--layout pytorch` beside the real `torch.distributed.checkpoint`, both under `strace`.

use crate::trace::{Call, STRACE, Trace, Visit, threads};
use feedbench_testkit::{Feedbench, run_tool};
use feedbench_workloads::checkpointing::plan::{Loads, Selection};
use std::fs;
use std::process::Command;

/// Three ranks cannot share any of these dimensions evenly.
const SHAPE: [(&str, u64); 6] = [
    ("num_layers", 2),
    ("transformer.vocab_size", 2000),
    ("transformer.hidden_size", 256),
    ("transformer.ffn_hidden_size", 700),
    ("transformer.num_attention_heads", 8),
    ("transformer.num_kv_heads", 2),
];
/// The tensor-parallel ranks, the groups that save, and each number of groups that loads.
const CASES: [(u64, u64, &[u64]); 2] = [(1, 3, &[3, 2, 4]), (2, 2, &[2, 1])];
const PYTHONS_BUFFER: u64 = 4096;
/// feedbench ends a tensor's data at the last multiple of this, and writes the rest with the tail.
const PADDING: u64 = 64;

fn new_folder() -> Feedbench {
    let feedbench = Feedbench::new(env!("CARGO_BIN_EXE_feedbench"), env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir(feedbench.path("trace")).unwrap();
    feedbench
}

fn job(action: &str, tensor: u64, groups: u64) -> String {
    format!("{action},tensor{tensor},{tensor},{groups}")
}

/// Runs all cases in PyTorch, and returns the trace of each thread.
fn run_pytorch() -> Vec<String> {
    let folder = new_folder();
    let jobs = CASES.into_iter().flat_map(|(tensor, saving, loading)| {
        let loads = loading.iter().map(move |&groups| job("load", tensor, groups));
        [job("save", tensor, saving)].into_iter().chain(loads)
    });
    let mut command = Command::new("strace");
    command.args(STRACE.split_whitespace().skip(1)).current_dir(folder.path(""));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pytorch/distributed_checkpoint.py");
    let shape = SHAPE.map(|(_, size)| size.to_string()).join(",");
    run_tool(command.args(["python3", "-B", script, &shape]).args(jobs));
    threads(&folder.path("trace"))
}

fn ranks_of(threads: &[String], job: &str, ranks: u64) -> Vec<Trace> {
    let of_rank = |rank| {
        let mark = format!("\"mark/{job}/{rank}\"");
        let thread = threads.iter().find(|thread| thread.contains(&mark)).unwrap();
        Trace::of(std::slice::from_ref(thread))
    };
    (0..ranks).map(of_rank).collect()
}

fn params(tensor: u64, saving: u64, loading: u64) -> Vec<String> {
    let mut params: Vec<String> = SHAPE.map(|(key, size)| format!("model.{key}={size}")).into();
    params.extend([
        format!("model.parallelism.tensor={tensor}"),
        format!("model.parallelism.data={saving}"),
        format!("checkpoint.num_processes_read={}", tensor * loading),
        "checkpoint.layout=pytorch".into(),
        "checkpoint.time_between_checkpoints=0".into(),
    ]);
    params
}

/// Saves and loads once, and returns the traces of the two.
fn run_feedbench(params: &[String]) -> (Trace, Trace) {
    let mut feedbench = new_folder();
    feedbench.launch_with(STRACE.split_whitespace());
    feedbench.record(&format!(
        "checkpointing run -m llama3-8b --data-dir data --engine threads --no-diagnose --verify \
         --num-checkpoints-write 1 --num-checkpoints-read 1 -p {}",
        params.join(" ")
    ));
    let Trace { visits, renames } = Trace::of(&threads(&feedbench.path("trace")));
    let (saves, mut loads): (Vec<_>, Vec<_>) =
        visits.into_iter().partition(|visit| matches!(visit.calls[0], Call::Write(..)));
    // Before the timed load, feedbench reads a little to see whether the kernel counts that.
    let first = loads.iter().position(|visit| visit.file == ".metadata").unwrap();
    (Trace { visits: saves, renames }, Trace { visits: loads.split_off(first), renames: vec![] })
}

fn assert_within(percent: f64, what: &str, ours: u64, theirs: u64) {
    let off = 100.0 * (ours as f64 / theirs as f64 - 1.0);
    println!("{what}: feedbench {ours}, PyTorch {theirs}, {off:+.2}%");
    assert!(off.abs() <= percent, "{what}");
}

fn assert_totals(what: &str, ours: &[Visit], theirs: &[Visit]) {
    let bytes = |visits: &[Visit]| visits.iter().map(Visit::bytes).sum();
    let calls = |visits: &[Visit]| visits.iter().map(|visit| visit.calls.len() as u64).sum();
    assert_within(2.0, &format!("{what}, bytes"), bytes(ours), bytes(theirs));
    assert_within(10.0, &format!("{what}, calls"), calls(ours), calls(theirs));
}

/// `.metadata` is written and synced after all other files are closed, and then gets its name.
fn assert_commits_last(visits: &[Visit], renames: &[(f64, String, String)]) -> u64 {
    let (drafts, others): (Vec<_>, Vec<_>) = visits.iter().partition(|it| it.file.starts_with('.'));
    let ([draft], [(renamed_at, from, to)]) = (&drafts[..], renames) else {
        panic!("{drafts:?} {renames:?}");
    };
    assert_eq!([&draft.file, from, to], [".metadata.tmp", ".metadata.tmp", ".metadata"]);
    assert!(matches!(draft.calls[..], [Call::Write(0, _), Call::Fsync]));
    assert!(others.iter().all(|other| 0.0 < other.closed_at && other.closed_at < draft.opened_at));
    assert!(draft.opened_at < draft.closed_at && draft.closed_at < *renamed_at);
    draft.bytes()
}

/// Each visit of a rank's file with the calls that are kept, in an order that compares.
fn outline(visits: &[Visit], keep: fn(&Call) -> bool) -> Vec<(&str, Vec<Call>)> {
    let of_ranks = visits.iter().filter(|visit| visit.file.ends_with(".distcp"));
    let mut outline: Vec<_> = of_ranks
        .map(|visit| (visit.file.as_str(), visit.calls.iter().copied().filter(keep).collect()))
        .collect();
    outline.sort();
    outline
}

fn assert_same_calls(what: &str, ours: &[Visit], theirs: &[Visit], keep: fn(&Call) -> bool) {
    let [ours, theirs] = [ours, theirs].map(|visits| outline(visits, keep));
    assert_eq!(ours.len(), theirs.len(), "{what}");
    for ((file, ours), (their_file, theirs)) in ours.into_iter().zip(theirs) {
        assert_eq!((file, ours.len()), (their_file, theirs.len()), "{what}");
        for pair in ours.into_iter().zip(theirs) {
            let is_same = match pair {
                (Call::Read(at, len), Call::Read(their_at, their_len))
                | (Call::Write(at, len), Call::Write(their_at, their_len)) => {
                    at.abs_diff(their_at) < PADDING && len.abs_diff(their_len) < PADDING
                }
                (ours, theirs) => ours == theirs,
            };
            assert!(is_same, "{what}, {file}: {pair:?}");
        }
    }
}

fn all_visits(ranks: &[Trace]) -> Vec<Visit> {
    ranks.iter().flat_map(|rank| rank.visits.clone()).collect()
}

fn compare_saves(what: &str, ours: &Trace, ranks: &[Trace]) {
    let theirs = all_visits(ranks);
    assert_totals(what, &ours.visits, &theirs);
    assert_same_calls(what, &ours.visits, &theirs, |_| true);
    let our_metadata = assert_commits_last(&ours.visits, &ours.renames);
    let their_metadata = assert_commits_last(&theirs, &ranks[0].renames);
    assert_within(2.0, &format!("{what}, .metadata"), our_metadata, their_metadata);
}

fn compare_loads(what: &str, params: &[String], ours: &Trace, ranks: &[Trace]) {
    let theirs = all_visits(ranks);
    assert_totals(what, &ours.visits, &theirs);
    assert_eq!(ours.visits.len(), theirs.len(), "{what}");
    // Python's buffer serves several small items from one read, so only the others are alike.
    let is_large = |call: &Call| matches!(call, Call::Read(_, bytes) if *bytes > PYTHONS_BUFFER);
    assert_same_calls(what, &ours.visits, &theirs, is_large);

    // feedbench's ranks are no processes, so only its plan tells which of them opens which file.
    let params = params.iter().map(|text| feedbench_plan::settings::from_param(text).unwrap());
    let selection = Selection { params: params.collect(), ..Selection::of("llama3-8b") };
    let workload = selection.resolve().unwrap();
    let loads = Loads::new(&workload);
    for (trace, rank) in ranks.iter().zip(0..) {
        let planned: Vec<String> = loads.shards(rank).into_iter().map(|it| it.name).collect();
        let opened: Vec<&str> = trace.visits.iter().map(|visit| visit.file.as_str()).collect();
        assert_eq!(planned, opened, "{what}, rank {rank}");
    }
}

#[test]
fn saving_loading_and_resharding_make_the_calls_of_the_real_pytorch() {
    let threads = run_pytorch();
    for (tensor, saving, loadings) in CASES {
        let savers = ranks_of(&threads, &job("save", tensor, saving), tensor * saving);
        for &loading in loadings {
            let params = params(tensor, saving, loading);
            let (saves, loads) = run_feedbench(&params);
            compare_saves(&format!("save on {tensor} x {saving}"), &saves, &savers);
            let loaders = ranks_of(&threads, &job("load", tensor, loading), tensor * loading);
            compare_loads(&format!("load on {tensor} x {loading}"), &params, &loads, &loaders);
        }
    }
}
