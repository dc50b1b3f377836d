//! Requirements: their file, and what counts as met.

use super::*;
use feedbench_core::record::Code;
use feedbench_report::requirements::{Outcome, State};

const EXAMPLE: &str = include_str!("../../../../docs/examples/requirements.yaml");

/// What one system's records give for the example's requirement at this place.
fn outcome(place: usize, records: impl IntoIterator<Item = Record>) -> Outcome {
    let requirements = crate::requirements(EXAMPLE.as_bytes()).unwrap();
    let records = records.into_iter().zip(1..).map(|(record, day)| Record {
        started_at: format!("2026-03-0{day}T00:00:00Z"),
        ..on_system("lab", record)
    });
    Findings::of(&collected(records), &requirements).requirements.remove(place).outcomes.remove(0)
}

fn search(fed: f64) -> Record {
    Record {
        command: "search".into(),
        plan: json!({"model": "retinanet", "accelerator": "b200", "computation_seconds": 0.04755,
            "au_threshold": 0.85, "storage": {"data_dirs": ["/mnt/my lab"]}}),
        ..record("training", &[("max_accelerators", fed)])
    }
}

fn warned(code: Code, mut record: Record) -> Record {
    record.warn(code, "Any words.");
    record
}

#[test]
fn a_figure_is_met_or_not_with_its_margin() {
    let met = outcome(0, [search(320.0)]);
    assert_eq!((met.state, met.margin), (State::Met, Some(0.25)));
    assert_eq!(met.message, "B200s fed: 320 (needs at least 256), 25% to spare.");
    let short = outcome(0, [search(192.0)]);
    assert_eq!((short.state, short.margin), (State::NotMet, Some(-0.25)));
    assert_eq!(outcome(0, [search(256.0)]).state, State::Met);
}

#[test]
fn neither_a_lucky_run_nor_a_good_past_meets_it() {
    assert_eq!(outcome(0, [200.0, 200.0, 260.0].map(search)).state, State::NotMet);
    assert_eq!(outcome(0, [400.0, 400.0, 250.0].map(search)).state, State::NotMet);
    let mut tuned = search(300.0);
    tuned.plan["read_threads"] = json!(16);
    assert_eq!(outcome(0, [search(100.0), tuned]).state, State::Met);
}

#[test]
fn the_best_cell_decides_and_a_later_result_that_does_not_count_is_named() {
    let cell = |(mode, fed): (&str, f64)| Record {
        labels: [("mode".into(), mode.into())].into(),
        ..search(fed)
    };
    let best = outcome(0, [("a", 300.0), ("b", 100.0)].map(cell));
    assert!(best.state == State::Met && best.message.ends_with("its best, with mode=a."));
    let stale = outcome(0, [search(300.0), Record { status: Status::Failed, ..search(0.0) }]);
    assert!(stale.message.ends_with("The later here does not count: it is failed."));
}

#[test]
fn a_doubtful_or_eased_result_never_counts_as_met() {
    let mut eased = search(999.0);
    eased.plan["computation_seconds"] = json!(1.0);
    let mut other = search(999.0);
    other.plan["accelerator"] = json!("mi355");
    for (record, state, why) in [
        (warned(Code::SmallDataset, search(999.0)), State::NotShown, "small_dataset"),
        (warned(Code::PageCache, search(999.0)), State::NotShown, "page_cache"),
        (warned(Code::PageCache, search(9.0)), State::NotMet, "short"),
        (warned(Code::ClientLimited, search(9.0)), State::NotShown, "client_limited"),
        (eased, State::NotShown, "compute time is 1, and retinanet's is 0.04755"),
        (other, State::NotShown, "No completed result"),
        (Record { status: Status::Interrupted, ..search(999.0) }, State::NotShown, "No completed"),
    ] {
        let found = outcome(0, [record]);
        assert!(found.state == state && found.message.contains(why), "{why}: {found:?}");
    }
}

#[test]
fn a_run_shows_the_count_that_it_passed_or_failed_with() {
    let run = |count: u64, passed| {
        let mut run = Record { command: "run".into(), passed: Some(passed), ..search(0.0) };
        run.plan["accelerators"] = json!(count);
        run.metrics = Metrics::default().and("au_percent", if passed { 99.0 } else { 42.5 });
        outcome(0, [run])
    };
    assert_eq!(run(256, true).state, State::Met);
    assert_eq!((run(256, false).state, run(256, false).margin), (State::NotMet, Some(-0.5)));
    assert_eq!([run(64, true).state, run(512, false).state], [State::NotShown; 2]);
}

#[test]
fn a_scaled_checkpoint_is_extrapolated_and_not_shown() {
    let scaled = Record {
        plan: json!({"model": "llama3-70b", "layout": {"scale": 0.01}}),
        ..record("checkpointing", &[("write_seconds", 0.5)])
    };
    let found = outcome(1, [scaled]);
    assert_eq!(found.state, State::NotShown);
    assert!(found.message.ends_with("At full size a write would take 50.0 s (extrapolated)."));
}

#[test]
fn vector_search_fails_only_at_the_recall_that_is_asked() {
    let run = |recall, p99| Record {
        plan: json!({"dataset": {"vectors": 10_000_000}}),
        ..record("vectordb", &[("recall_percent", recall), ("latency_p99_seconds", p99)])
    };
    let states = [(99.9, 0.019), (95.5, 0.03), (99.9, 0.03), (80.0, 0.001)]
        .map(|(recall, p99)| outcome(2, [run(recall, p99)]).state);
    assert_eq!(states, [State::Met, State::NotMet, State::NotShown, State::NotShown]);
}

#[test]
fn what_is_not_shown_gets_its_commands() {
    let place = "--data-dir '/mnt/my lab' --hosts a,b --systemname lab";
    let mut known = warned(Code::Holes, search(999.0));
    known.hosts.iter_mut().zip(["a", "b"]).for_each(|(host, name)| host.name = name.into());
    let model = "--model retinanet --accelerator-type b200";
    // Each accelerator needs 500 batches of 24 files.
    assert_eq!(
        outcome(0, [known.clone()]).commands,
        [
            format!(
                "feedbench training datagen {model} {place} --params dataset.num_files_train=3072000"
            ),
            format!("feedbench training search {model} --num-accelerators 256 {place}"),
        ]
    );
    assert_eq!(
        outcome(1, [known]).commands,
        [format!("feedbench checkpointing run --model llama3-70b {place}")]
    );
}

#[test]
fn mistakes_in_the_file_are_named() {
    let item = |rest: &str| format!("- {{workload: vectordb, {rest}}}");
    for (text, cause) in [
        (String::new(), "expected a list"),
        ("workload: training".into(), "expected a list"),
        ("- {workload: trainin}".into(), "requirement 1: unknown workload 'trainin'; did you mean"),
        (
            "- {workload: training, num_accelerators: 4, at_least: {max_accelerators: 8}}".into(),
            "leave out num_accelerators",
        ),
        (item("dimension: 8"), "needs a metric under at_least"),
        (item("recall_percent: 95"), "belongs under at_least"),
        (item("at_lest: {}"), "did you mean 'at_least'"),
        (item("at_least: {recal_percent: 95}"), "did you mean 'recall_percent'"),
        (item("at_least: {recall_percent: 0.95}"), "write a percentage"),
        (item("at_least: {queries_per_second: 10.000}"), "ambiguous"),
        (item("at_least: {read_bytes_per_second: 10 Gb/s}"), "may be in bits"),
        (item("at_most: {latency_p99_seconds: 2 parsecs}"), "is not a time"),
        (item("at_most: {read_iops: 1}, At Most: {read_iops: 2}"), "at_most is set twice"),
        ((item("at_most: {read_iops: 1}") + "\n").repeat(201), "limit of 200"),
    ] {
        let error = crate::requirements(text.as_bytes()).err().unwrap().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}
