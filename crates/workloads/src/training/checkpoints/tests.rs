//! Checkpoints during training on the simulated store, against figures worked out by hand.
//!
//! One accelerator reads 10 MB in each step of 0.1 s. Reads and writes of 1 MB share a pipe of 1 GB/s.

use super::plan::{Checkpoints, Interval, Mode};
use crate::checkpointing::goodput::Failures;
use crate::checkpointing::plan::{Run as Writes, Selection};
use crate::testing::assert_figure;
use crate::training::plan::{Feed, Run};
use crate::training::tests::{ROUND, feed, play, search_with};
use feedbench_core::clock::MILLISECOND;
use feedbench_core::record::{Code, Record, Status};
use feedbench_io::Operation;
use feedbench_io::simulated::{Errno, Fault, Simulator};
use std::sync::Arc;

fn store() -> Simulator {
    Simulator { shared: Some(Arc::default()), ..Simulator::with_bandwidth(1e9) }
}

/// An epoch of so many steps, with checkpoints of so many megabytes. Staging takes 0.05 s.
fn with_checkpoints(steps: u64, mode: Mode, megabytes: u64, interval: Interval) -> Feed {
    let params = format!(
        "{ROUND} dataset.num_files_train={} storage.storage_options.prefetch_window=0 metric.au=0.9",
        10 * steps
    );
    let mut feed = feed("retinanet", &params);
    let one_file_bytes = Some(megabytes * 1_000_000);
    let mut workload = Selection { one_file_bytes, ..Selection::of("own") }.resolve().unwrap();
    workload.transfer_bytes = 1_000_000;
    workload.pause_seconds = 0.0;
    workload.reads = 0;
    feed.checkpoints = Some(Box::new(Checkpoints {
        checkpoint_mode: mode,
        checkpoint_interval: interval,
        stage_seconds: if mode == Mode::Async { 0.05 } else { 0.0 },
        failures: None,
        are_required: true,
        writes: Writes::on(workload, feed.storage.clone(), None, Some(2), false).unwrap(),
    }));
    feed
}

fn failing_every(mtbf_seconds: f64, mut feed: Feed) -> Feed {
    let plan = feed.checkpoints.as_mut().unwrap();
    plan.failures = Some(Failures::new(mtbf_seconds, 0.0).unwrap());
    plan.writes.workload.reads = 1;
    feed
}

fn run(store: &Simulator, feed: Feed) -> Record {
    play(store, &Run::new(feed, 1, 1, None, false).unwrap())
}

#[test]
fn a_synchronous_checkpoint_stops_the_steps_until_it_is_durable() {
    // Each takes 0.5 s in the pipe and 0.1 s to sync, after steps 20, 40, 60 and 80.
    let store = Simulator { sync_time: 100 * MILLISECOND, ..store() };
    let feed = with_checkpoints(90, Mode::Sync, 500, Interval::Seconds(2.0));
    let record = run(&store, failing_every(750.0, feed));
    assert_figure(&record, "checkpoints_written", 4.0);
    assert_figure(&record, "checkpoint_stall_seconds", 0.6);
    assert_figure(&record, "checkpoint_durable_seconds", 0.6);
    assert_figure(&record, "checkpoint_wait_seconds", 2.4);
    assert_figure(&record, "au_percent", 100.0 * 8.9 / (8.9 + 2.4));
    assert_figure(&record, "au_during_checkpoint_percent", 0.0);
    assert_figure(&record, "au_outside_checkpoint_percent", 100.0);
    assert_figure(&record, "au_whole_interval_percent", 100.0 * 2.0 / 2.6);
    assert_figure(&record, "checkpoint_restore_seconds", 0.5);
    assert_figure(&record, "best_checkpoint_interval_seconds", 30.0);
    assert_figure(&record, "goodput_percent", 100.0 * (1.0 - 15.5 / 750.0) / 1.02);
    assert_eq!((store.ledger().written_bytes, record.passed), (2_000_000_000, Some(false)));
}

#[test]
fn an_asynchronous_checkpoint_drains_in_what_the_reads_leave() {
    // The reads leave 90 MB of each step's 100, so 450 MB take five steps.
    let feed = with_checkpoints(90, Mode::Async, 450, Interval::Seconds(2.0));
    let record = run(&store(), failing_every(4000.0, feed));
    assert_figure(&record, "checkpoint_stall_seconds", 0.05);
    assert_figure(&record, "checkpoint_write_seconds", 0.5);
    assert_figure(&record, "checkpoint_durable_seconds", 0.55);
    assert_figure(&record, "au_percent", 100.0 * 8.9 / (8.9 + 0.2));
    assert_figure(&record, "au_during_checkpoint_percent", 100.0 * 0.5 / 0.55);
    assert_figure(&record, "au_outside_checkpoint_percent", 100.0);
    assert_figure(&record, "au_whole_interval_percent", 100.0 * 2.0 / 2.05);
    assert_figure(&record, "best_checkpoint_interval_seconds", 20.0);
    let lost = 0.45 + 0.5 + 10.0;
    assert_figure(&record, "goodput_percent", 100.0 * (1.0 - lost / 4000.0) / (1.0 + 0.05 / 20.0));
    assert!(record.passed == Some(true) && !record.has_warning(Code::ShortInterval));
}

#[test]
fn the_steps_stall_until_the_checkpoint_before_has_drained() {
    // Three steps read 30 MB, so a drain takes 0.48 s, and the next stop waits 0.18 s for it.
    // The tenth checkpoint outlasts the training, and so enters no mean.
    let record = run(&store(), with_checkpoints(32, Mode::Async, 450, Interval::Steps(3)));
    assert_figure(&record, "checkpoints_written", 10.0);
    assert_figure(&record, "checkpoint_write_seconds", 0.48);
    assert_figure(&record, "checkpoint_stall_seconds", (0.05 + 8.0 * 0.23) / 9.0);
    assert_figure(&record, "au_percent", 100.0 * 3.1 / (3.1 + 0.05 + 9.0 * 0.23));
    assert_figure(&record, "au_whole_interval_percent", 100.0 * 0.3 / 0.53);
    assert!(record.passed == Some(false) && record.has_warning(Code::ShortInterval));
}

#[test]
fn a_stall_weighs_by_its_time_however_many_epochs_have_none() {
    let mut feed =
        with_checkpoints(21, Mode::Sync, 10_000, Interval::Epochs { first: 5, every: 5 });
    feed.workload.epochs = 5;
    let record = run(&store(), feed);
    assert_figure(&record, "checkpoints_written", 1.0);
    assert_figure(&record, "checkpoint_stall_seconds", 10.0);
    assert_figure(&record, "au_percent", 100.0 * 10.0 / (10.0 + 10.0));
}

#[test]
fn the_interval_runs_on_through_the_epochs() {
    let mut feed = with_checkpoints(20, Mode::Sync, 100, Interval::Seconds(3.0));
    feed.workload.epochs = 4;
    let record = run(&store(), feed);
    let stalled =
        |epoch: &_| feedbench_core::record::Metrics::named(epoch, "checkpoint_wait_seconds");
    let epochs: Vec<bool> =
        record.phases_of("epoch").map(|it| stalled(&it.metrics).is_some()).collect();
    assert_eq!(epochs, [false, true, true, false]);
}

#[test]
fn the_odd_end_of_a_run_cannot_make_it_pass() {
    // The run has 5.8 s of compute for one stall of 0.5 s, and a long one would have 3 s for each.
    let record = run(&store(), with_checkpoints(59, Mode::Sync, 500, Interval::Seconds(3.0)));
    assert_figure(&record, "au_percent", 100.0 * 5.8 / 6.3);
    assert_figure(&record, "au_whole_interval_percent", 100.0 * 3.0 / 3.5);
    assert_eq!(record.passed, Some(false));
}

#[test]
fn a_checkpoint_that_outlasts_the_training_withholds_a_pass() {
    let record = run(&store(), with_checkpoints(30, Mode::Async, 5000, Interval::Seconds(2.0)));
    assert_figure(&record, "checkpoints_written", 1.0);
    assert!(record.passed.is_none() && record.has_warning(Code::CheckpointOutlasted));
}

#[test]
fn a_write_that_fails_ends_the_training_with_its_error() {
    let faults = vec![("step2/".into(), Fault::Fails(Operation::Write, Errno::NOSPC))];
    let feed = with_checkpoints(90, Mode::Sync, 100, Interval::Seconds(2.0));
    let record = run(&Simulator { faults, ..store() }, feed);
    assert_eq!(record.status, Status::Failed);
    assert!(format!("{:?}", record.error).contains("step2/"), "{:?}", record.error);
    assert_figure(&record, "checkpoints_written", 1.0);
}

#[test]
fn a_search_counts_what_checkpoints_cost() {
    // The pipe gives 11 accelerators an AU of 90.9%, which a stall of 0.5 s in 10 brings below 90.
    let feed = with_checkpoints(1000, Mode::Sync, 500, Interval::Seconds(10.0));
    let mut alone = feed.clone();
    alone.checkpoints = None;
    assert_figure(&search_with(&store(), alone), "max_accelerators", 11.0);
    let record = search_with(&store(), feed);
    assert_figure(&record, "max_accelerators", 10.0);
    assert!(record.limits[0].evidence.contains("outside checkpoints"), "{:?}", record.limits);
}
