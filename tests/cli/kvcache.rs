use crate::{engines, feedbench};
use feedbench_testkit::Feedbench;
use rustix::process::Signal;
use std::fs;
use std::path::PathBuf;

const RUN: &str = "kvcache run --data-dir data --trials 1";
const TRACE: &str = "Timestamp;Request tokens;Response tokens\r\n0;3;64\r\n0,1;x;1\r\n0,2;50;1\r\n";

fn cache_files(feedbench: &Feedbench) -> Vec<PathBuf> {
    let inside = |path: PathBuf| {
        fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    inside(feedbench.path("data")).flat_map(|run| inside(run.join("rank_0"))).collect()
}

#[test]
fn the_default_plan_keeps_the_closed_parameters() {
    let plan = feedbench().record("kvcache run --data-dir data --dry-run");
    assert_eq!(plan.metric("estimated_seconds"), 9.0 * 300.0 + 2.0 * 90.0);
    assert_eq!(plan.json["conformance"]["parameters"], "closed");
    let size = feedbench().record("kvcache datasize --option 3");
    assert_eq!(size.metric("object_max_bytes"), 25_000.0 * 327_680.0);
}

#[test]
fn three_options_give_three_groups_of_verified_figures_and_leave_nothing() {
    let feedbench = feedbench();
    for (engine, mode) in engines(&feedbench).into_iter().zip(["buffered", "direct"]) {
        let run = feedbench.record(&format!(
            "{RUN} --duration 1.5 --scale 0.0005 --verify --enable-rag --engine {engine} --io-mode {mode} \
             --inter-option-delay 0 --params cache.transfer_size=64k"
        ));
        for option in 1..=3 {
            assert!(run.metric(&format!("option{option}_tokens_per_second")) > 0.0);
            assert!(run.metric(&format!("option{option}_read_p95_seconds")) > 0.0);
        }
        // Demoted objects come back as they were made, although they went through the memory tier.
        let with_memory = &run.json["phases"][3]["metrics"];
        for name in ["memory_reads", "demotions_to_storage", "storage_reads"] {
            assert!(with_memory[name].as_u64().unwrap() > 0, "{name}");
        }
        assert_eq!(fs::read_dir(feedbench.path("data")).unwrap().count(), 0);
    }
}

#[test]
fn a_trace_moves_exactly_its_bytes_and_shows_what_it_skipped() {
    let feedbench = feedbench();
    fs::write(feedbench.path("trace.csv"), TRACE).unwrap();
    // DeepSeek's objects end inside a block.
    let replay = format!(
        "{RUN} -m deepseek-v3 --trace trace.csv --replay-cycles 2 --disable-prefix-caching --verify"
    );
    for way in ["--io-mode buffered", "--io-mode direct --trace-speedup 0"] {
        let run = feedbench.record(&format!("{replay} {way}"));
        assert_eq!(run.metric("write_bytes"), 2.0 * 53.0 * 70_272.0);
        assert_eq!(run.metric("read_bytes"), 2.0 * (3.0 * 3.0 + 2.0 * 50.0) * 70_272.0);
        assert_eq!(
            (run.metric("requests_completed"), run.metric("trace_skipped_rows")),
            (4.0, 1.0)
        );
    }
    let shown = feedbench.run(&replay).stdout;
    assert!(shown.contains("1 row skipped") && shown.contains("line 3"), "{shown}");
}

#[test]
fn only_a_killed_runs_own_files_are_removed() {
    let feedbench = feedbench();
    let slow = format!("{RUN} --num-users 2 --scale 1e-4");
    feedbench.signal_when(&slow, Signal::KILL, || cache_files(&feedbench).len() > 2);
    let notes = cache_files(&feedbench)[0].with_file_name("notes.txt");
    let lookalike = feedbench.path("data/feedbench-kvcache-mine/rank_0/1.kv");
    fs::create_dir_all(lookalike.parent().unwrap()).unwrap();
    let mut users_own = [notes, lookalike];
    users_own.iter().for_each(|path| fs::write(path, "mine").unwrap());
    assert!(
        feedbench.record(&format!("{slow} --duration 0.1")).stderr.contains("a killed run left")
    );
    let mut left = cache_files(&feedbench);
    left.sort();
    users_own.sort();
    assert_eq!(left, users_own);
}

#[test]
fn ctrl_c_keeps_the_figures_and_removes_the_files() {
    let feedbench = feedbench();
    let command = format!("{RUN} --num-users 2 --scale 1e-4 --json");
    let ended = feedbench.signal_when(&command, Signal::INT, || cache_files(&feedbench).len() > 3);
    assert_eq!((ended.code, &ended.json["status"]), (Some(130), &"interrupted".into()));
    assert!(ended.metric("tokens_per_second") > 0.0 && cache_files(&feedbench).is_empty());
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let feedbench = feedbench();
    for (flags, cause) in [
        ("--model llama3.1-8", "did you mean 'llama3.1-8b'"),
        ("--option 4", "--option: 4 is out of range"),
        ("--num-users 1e9", "give 1 to 100,000"),
        ("--scale 2", "--scale must be"),
        ("--storage-capacity 1g", "objects reach 7.63 GiB"),
        ("--storage-capacity 900t", "over 95%"),
        ("--cpu-mem-gb 60000", "give a smaller --cpu-mem-gb"),
        ("--generation-mode quick", "unknown generation mode"),
        ("--find-users", "--p95"),
        ("--find-users --p95 1s --option 1,2", "one --option"),
        ("--find-users --p95 5s --duration 2", "at least 25.0 s"),
        ("--storage-capacity 1k --dry-run", "objects reach"),
        ("--trace missing.csv", "cannot read missing.csv"),
        ("--require pass", "--find-users"),
    ] {
        feedbench.run(&format!("{RUN} {flags}")).assert_error(2, &[cause]);
    }
    assert!(!feedbench.path("data").exists());
}
