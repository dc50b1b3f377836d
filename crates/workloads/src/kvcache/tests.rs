//! Scripted conversations on the simulated store, against figures worked out by hand.

use super::figures::Trials;
use super::folder::Folder;
use super::plan::{Latency, Load, Qos, Run, RunOptions, Selection, Target, Trace};
use super::request::{Request, Source, Subject};
use super::run;
use super::trial::Bench;
use crate::testing::assert_figure;
use feedbench_core::Result;
use feedbench_core::clock::{MILLISECOND, NEVER, Nanos, SECOND};
use feedbench_core::record::Record;
use feedbench_core::units::MIB;
use feedbench_harness::Job;
use feedbench_harness::site::Site;
use feedbench_io::Operation;
use feedbench_io::simulated::{Errno, Fault, Simulator};
use feedbench_plan::{StorageOptions, settings};
use std::collections::VecDeque;

/// A token takes 1 MiB, and no prefix shortens it.
const PLAIN: &str = "model.name=plain model.num_layers=1 model.latent_dim=524288 cache.prefix=no";
/// Every user says 40 tokens after 1 s or so, and gets 32 back at most.
const ALIKE: &str = "users.chatbot.context_tokens=40 users.chatbot.output_tokens=32 users.chatbot.think_time=1 \
     users.coding.context_tokens=40 users.coding.output_tokens=32 users.coding.think_time=1 \
     users.document.context_tokens=40 users.document.output_tokens=32 users.document.think_time=1";

struct Script(VecDeque<Request>);

impl Source for Script {
    fn due(&self) -> Nanos {
        self.0.front().map_or(NEVER, |request| request.arrived)
    }

    fn take(&mut self) -> Result<Request> {
        Ok(self.0.pop_front().unwrap())
    }
}

fn alone(seconds: u64, context_tokens: u32, output_tokens: u32) -> Request {
    Request { arrived: seconds * SECOND, context_tokens, output_tokens, ..Request::default() }
}

fn turn(seconds: u64, conversation: u64, first: bool, context_tokens: u32) -> Request {
    Request { subject: Subject::Turn { conversation, first }, ..alone(seconds, context_tokens, 1) }
}

fn plan(params: &str, change: impl FnOnce(&mut RunOptions)) -> Run {
    let settings = params.split_whitespace().map(|param| settings::from_param(param).unwrap());
    let selection = Selection { settings: settings.collect(), ..Selection::default() };
    let mut options =
        RunOptions { selection, trials: Some(1), trial_seconds: Some(100.0), ..Default::default() };
    change(&mut options);
    options
        .resolve(StorageOptions { data_dirs: vec!["/simulated".into()], ..Default::default() })
        .unwrap()
}

fn play_plan(store: &Simulator, plan: &Run, script: &[Request]) -> Record {
    let mut job = Job::default();
    let mut site = Site::simulated(store, &plan.storage);
    let folder = Folder::create(plan.capacity, MIB, &mut site, &mut job).unwrap();
    let mut bench =
        Bench::new(plan, &plan.configurations[0], MIB, (&site, &folder), &mut job).unwrap();
    let source = Box::new(Script(script.iter().copied().collect()));
    let measured = job.measure("", Default::default(), |measurement, job| {
        Ok(bench.run(String::new(), source, measurement, job))
    });
    let (outcome, result) = measured.result.unwrap().unwrap();
    job.record.metrics = Trials(&[outcome]).metrics();
    job.conclude(result).0
}

fn play(store: &Simulator, params: &str, script: &[Request]) -> Record {
    play_plan(store, &plan(&format!("{PLAIN} {params}"), |_| ()), script)
}

fn simulate(store: &Simulator, plan: &Run) -> Record {
    let mut job = Job::default();
    let outcome = run::measure(plan, &mut Site::simulated(store, &plan.storage), &mut job);
    job.conclude(outcome).0
}

/// 100 tokens a second.
fn store() -> Simulator {
    Simulator::with_bandwidth(100.0 * MIB as f64)
}

#[track_caller]
fn assert_counts(record: &Record, expected: &[(&str, u64)]) {
    for (name, count) in expected {
        assert_figure(
            record,
            name,
            (count * if name.ends_with("_bytes") { MIB } else { 1 }) as f64,
        );
    }
}

/// Histograms round up, by 1/128 at most.
#[track_caller]
fn assert_latency(record: &Record, name: &str, seconds: f64) {
    let found = record.metrics.named(name).unwrap();
    assert!(
        (seconds - 1e-9..=seconds * 1.008).contains(&found),
        "{name} is {found}, not {seconds}"
    );
}

fn files_read(store: &Simulator) -> Vec<u64> {
    let serial =
        |name: &str| name.rsplit('/').next().unwrap().trim_end_matches(".kv").parse().unwrap();
    store.ledger().opened.iter().map(|(_, name)| serial(name)).collect()
}

#[test]
fn a_conversation_writes_each_turn_once_and_reads_all_its_turns_again() {
    let store = Simulator { sync_time: 250 * MILLISECOND, ..store() };
    let script = [
        Request { output_tokens: 65, ..turn(0, 7, true, 10) },
        turn(10, 7, false, 20),
        turn(20, 7, false, 50),
        turn(30, 8, true, 5),
    ];
    let record = play(&store, "", &script);
    assert_eq!(files_read(&store), [1, 1, 1, 1, 1, 2, 2, 1, 2, 3, 3, 4, 4]);
    let read = 4 * 10 + (10 + 2 * 20) + (10 + 20 + 2 * 50) + 2 * 5;
    assert_counts(
        &record,
        &[("write_bytes", 85), ("read_bytes", read), ("history_reads", 3), ("storage_reads", 13)],
    );
    assert_eq!((store.ledger().syncs, record.metrics.named("gpu_reads")), (4, Some(0.0)));
    assert_figure(&record, "tokens_per_second", 0.68);
    assert_figure(&record, "read_bytes_per_second", (read * MIB) as f64 / 100.0);
    assert_figure(&record, "write_bytes_per_second", 0.85 * MIB as f64);
    assert_figure(&record, "tokens_per_io_second", 68.0 / ((85 + read) as f64 / 100.0 + 1.0));
    assert_latency(&record, "read_p95_seconds", 0.5);
    assert_latency(&record, "write_p95_seconds", 0.75);
    assert_latency(&record, "write_device_p95_seconds", 0.25);
    assert_latency(&record, "interactive_request_p95_seconds", 1.3 + 0.75);
}

#[test]
fn a_long_context_is_written_and_not_decoded_yet_its_tokens_count() {
    let record = play(&Simulator::default(), "", &[alone(0, 10_000, 64), alone(1, 9999, 36)]);
    assert_counts(&record, &[("write_bytes", 19_999), ("read_bytes", 3 * 9999)]);
    assert_figure(&record, "tokens_per_second", 1.0);
}

#[test]
fn a_long_context_is_decoded_in_any_load_but_the_references() {
    let own_users = plan(&format!("{PLAIN} users.coding.context_tokens=12000"), |_| ());
    let trace = Trace {
        paths: vec!["t".into()],
        speedup: 1.0,
        requests_per_second: None,
        cycles: 0,
        most_conversations: 1,
    };
    let replay = plan(PLAIN, |options| options.load = Load::Trace(trace));
    for plan in [own_users, replay] {
        let record = play_plan(&Simulator::default(), &plan, &[alone(0, 12_000, 64)]);
        assert_counts(&record, &[("write_bytes", 12_000), ("read_bytes", 3 * 12_000)]);
    }
}

#[test]
fn the_least_recently_used_move_down_tier_by_tier() {
    // The GPU keeps 80 tokens and memory 160. Each object is read twice where it is first put.
    let script = [
        turn(0, 1, true, 40),
        turn(1, 2, true, 40),
        // Reads the first, so the second goes to memory.
        turn(2, 1, false, 30),
        // Too large for the GPU.
        turn(3, 3, true, 96),
        // Too large for both.
        turn(4, 4, true, 191),
        // Finds its first turn in memory, where it stays. Both of the GPU's objects follow it, and
        // the second of them pushes the 96 out to the storage.
        turn(20, 2, false, 80),
        turn(30, 3, false, 1),
    ];
    let store = store();
    let record = play(&store, "cache.gpu_size=100m cache.memory_size=200m", &script);
    // In the end the 80 make room for one token, and push the oldest 40 out of memory.
    assert_eq!(
        store.ledger().objects.values().map(|bytes| bytes / MIB).collect::<Vec<_>>(),
        [40, 96, 191]
    );
    assert_counts(
        &record,
        &[
            ("gpu_writes", 5),
            ("memory_writes", 1),
            ("storage_writes", 1),
            ("demotions_to_memory", 4),
            ("demotions_to_storage", 2),
            ("demoted_to_storage_bytes", 40 + 96),
            ("write_bytes", 40 + 96 + 191),
            ("gpu_reads", 5 * 2 + 1),
            ("memory_read_bytes", 2 * 96 + 40),
            ("read_bytes", 2 * 191 + 96),
        ],
    );
}

#[test]
fn a_request_pays_for_the_demotion_that_it_causes() {
    let script = [Request { qos: Qos::Batch, ..alone(0, 80, 1) }, alone(1, 1, 1)];
    let record = play(&store(), "cache.memory_size=100m", &script);
    assert_latency(&record, "interactive_request_p95_seconds", 0.8);
    assert_figure(&record, "interactive_within_target_percent", 0.0);
    assert_figure(&record, "batch_within_target_percent", 100.0);
    assert_eq!(record.metrics.named("read_p95_seconds"), None);
}

#[test]
fn the_queue_serves_by_class_and_what_is_left_shows() {
    // One worker, and 30 s for each request.
    let of = |qos, seconds, output_tokens| Request { qos, ..alone(seconds, 1000, output_tokens) };
    let script = [
        of(Qos::Batch, 0, 1),
        of(Qos::Batch, 1, 2),
        of(Qos::Responsive, 2, 4),
        of(Qos::Interactive, 3, 8),
        of(Qos::Batch, 4, 16),
    ];
    let record = play(&store(), "users.count=1", &script);
    assert_figure(&record, "tokens_per_second", 0.13);
    assert_counts(
        &record,
        &[("requests_offered", 5), ("requests_unfinished", 1), ("batch_requests_dropped", 1)],
    );
    assert_latency(&record, "interactive_request_p95_seconds", 57.0);
    assert_latency(&record, "responsive_request_p95_seconds", 88.0);
    assert_latency(&record, "batch_request_p95_seconds", 99.0);
    assert_latency(&record, "queue_wait_p95_seconds", 96.0);
}

#[test]
fn the_allocation_limit_holds_writes_back_and_not_reads() {
    let store = Simulator { sync_time: SECOND, ..Simulator::default() };
    let record = play(&store, "cache.max_concurrent_allocs=2", &[alone(0, 1, 1); 6]);
    let seconds: Vec<u64> = store.ledger().opened.iter().map(|(time, _)| time / SECOND).collect();
    assert_eq!(seconds, [1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3]);
    assert_latency(&record, "queue_wait_p95_seconds", 2.0);
}

#[test]
fn reads_of_one_object_take_turns() {
    let store = Simulator { transfer_latency: SECOND, ..Simulator::default() };
    play(&store, "", &[turn(0, 1, true, 1), turn(10, 1, false, 1), turn(10, 1, false, 1)]);
    let ledger = store.ledger();
    let of_first = ledger.opened.iter().filter(|(_, name)| name.ends_with("/1.kv"));
    assert_eq!(of_first.map(|(time, _)| time / SECOND).collect::<Vec<_>>(), [1, 2, 10, 11]);
}

#[test]
fn generating_holds_the_worker_and_is_no_part_of_the_latency() {
    let params = "users.count=1 generation.time_per_token=realistic";
    let record = play(
        &Simulator::default(),
        params,
        &[alone(0, 1, 1000), Request { qos: Qos::Batch, ..alone(0, 1, 1) }],
    );
    assert_latency(&record, "interactive_request_p95_seconds", 0.0);
    assert_latency(&record, "batch_request_p95_seconds", 30.0);
}

#[test]
fn a_request_that_outwaits_a_thousand_conversations_finds_no_history() {
    for (others, history_reads) in [(999, 1), (1000, 0)] {
        let mut script = vec![turn(0, 0, true, 1), turn(1, 0, false, 1)];
        script.insert(1, alone(1, 100, 1));
        script.extend((1..=others).map(|conversation| turn(2, conversation, true, 1)));
        assert_counts(
            &play(&store(), "users.count=1", &script),
            &[("history_reads", history_reads)],
        );
    }
}

#[test]
fn a_write_that_the_deadline_cuts_is_synced_and_is_no_part_of_the_rate() {
    let store = store();
    let record = play(&store, "", &[alone(0, 20_000, 1)]);
    assert_counts(
        &record,
        &[("write_bytes", 10_000), ("write_bytes_per_second", 0), ("requests_unfinished", 1)],
    );
    assert_eq!(store.ledger().syncs, 1);
}

#[test]
fn at_its_capacity_the_storage_loses_its_oldest_files() {
    let store = store();
    let plan = plan(PLAIN, |options| options.capacity = "100m".parse().ok());
    let script = [turn(0, 1, true, 50), alone(5, 50, 1), alone(10, 30, 1), turn(15, 1, false, 20)];
    let record = play_plan(&store, &plan, &script);
    assert_counts(&record, &[("evictions", 1), ("history_reads", 0), ("storage_peak_bytes", 100)]);
    assert_eq!(store.ledger().objects.values().sum::<u64>(), 100 * MIB);
}

#[test]
fn an_object_that_is_evicted_in_use_shows_as_skipped_reads() {
    let plan = plan(PLAIN, |options| options.capacity = "100m".parse().ok());
    // The second arrives during the first's second read of four.
    let record = play_plan(&store(), &plan, &[alone(0, 90, 96), alone(2, 20, 1)]);
    assert_counts(&record, &[("skipped_reads", 2), ("read_bytes", 2 * 90 + 2 * 20)]);
}

#[test]
fn a_full_storage_evicts_and_goes_on_unless_one_object_is_too_much() {
    let small = || Simulator { space_bytes: Some(100 * MIB), ..store() };
    let script: Vec<Request> = (0..24).map(|number| alone(number / 8 * 20, 30, 1)).collect();
    let record = play(&small(), "", &script);
    assert_counts(&record, &[("requests_completed", 24)]);
    let error = play(&small(), "", &[alone(0, 30, 1), alone(5, 101, 1)]).error.unwrap();
    assert!(error.contains("2.kv: No space left on device"), "{error}");
}

#[test]
fn a_fault_fails_the_run_and_names_the_file() {
    for (fault, cause) in [
        (Fault::Fails(Operation::Sync, Errno::IO), "cannot fsync"),
        (Fault::Fails(Operation::Read, Errno::IO), "cannot read"),
        (Fault::Fails(Operation::Open, Errno::NOENT), "cannot open"),
        (Fault::HasSize(7), "has 7 of its 1,048,576 bytes"),
    ] {
        let store = Simulator { faults: vec![("/2.kv".into(), fault)], ..store() };
        let record = play(&store, "", &[alone(0, 1, 5), alone(10, 1, 5)]);
        let error = record.error.clone().unwrap();
        assert!(error.contains("rank_0/2.kv") && error.contains(cause), "{error}");
        assert_counts(&record, &[("requests_completed", 1)]);
    }
}

#[test]
fn in_a_closed_loop_a_conversation_has_one_file_that_grows() {
    let params = format!("{PLAIN} {ALIKE} users.count=1");
    let store = Simulator::default();
    let record = simulate(&store, &plan(&params, |options| options.load = Load::ClosedLoop));
    let figure = |name| record.metrics.named(name).unwrap();
    let requests = figure("requests_completed");
    let returns = figure("history_reads");
    assert!(returns > 0.6 * requests && figure("storage_reads") == requests + returns);
    let ledger = store.ledger();
    assert_eq!(ledger.objects.len() as f64, requests - returns);
    assert!(ledger.objects.values().any(|&bytes| bytes > 200 * MIB));
    // Each version is decoded from once, and all but a conversation's last are read on return.
    assert_eq!(ledger.read_bytes, 2 * ledger.written_bytes - ledger.objects.values().sum::<u64>());
}

#[test]
fn the_offered_load_is_the_same_on_any_storage() {
    let plan = plan("rag.enabled=yes", |options| {
        options.selection.scale = Some(1e-3);
        options.trial_seconds = Some(20.0);
    });
    let [slow, fast] = [2e8, 2e10].map(|rate| simulate(&Simulator::with_bandwidth(rate), &plan));
    for name in ["requests_offered", "offered_tokens_per_second", "batch_requests_offered"] {
        assert_figure(&slow, name, fast.metrics.named(name).unwrap());
    }
    let share = |record: &Record, name| {
        record.metrics.named(name).unwrap() / record.metrics.named("requests_offered").unwrap()
    };
    assert!(share(&slow, "requests_dropped") > 0.5 && share(&fast, "requests_dropped") == 0.0);
    assert!(
        (share(&fast, "prefix_hits") - 0.2).abs() < 0.02
            && (share(&fast, "retrieval_reads") - 0.5).abs() < 0.05
    );
    // The one pipe is always busy, and only the writes that the deadline cut are not counted.
    let moved: f64 = ["read", "write"]
        .map(|way| slow.metrics.named(&format!("{way}_bytes_per_second")).unwrap())
        .iter()
        .sum();
    assert!((0.99..=1.0).contains(&(moved / 2e8)), "{moved}");
    let options: Vec<&str> =
        fast.phases.iter().filter(|p| p.kind == "option").map(|p| &p.name[..]).collect();
    assert_eq!(options, ["8B Storage Only", "8B Storage + Mem", "70B Storage Only"]);
}

#[test]
fn the_search_finds_the_users_that_the_bandwidth_carries() {
    // A request writes 25 MiB on average and reads them twice, once a second: 100 users fill the pipe.
    let params = format!("{PLAIN} {ALIKE} cache.multi_turn=no users.count=10");
    for (latency, p95_seconds, users) in [
        (Latency::Request, 1.0, 90.0..106.0),
        (Latency::Request, 6.0, 90.0..115.0),
        (Latency::Read, 1e-4, 0.0..1.0),
    ] {
        let plan = plan(&params, |options| {
            options.target = Some(Target { p95_seconds, latency });
            options.trial_seconds = Some(30.0);
        });
        let record = simulate(&Simulator::with_bandwidth(7500.0 * MIB as f64), &plan);
        let found = record.metrics.named("max_users").unwrap();
        assert!(users.contains(&found) && record.passed == Some(found > 0.0), "{found}");
        assert!(record.trials.len() <= 10);
    }
}
