//! Training on the simulated store, against figures worked out by hand.

use super::plan::{Feed, Run, Search, Selection};
use super::search::{self, Precision};
use super::{Catalog, run};
use crate::testing::assert_figure;
use feedbench_core::Result;
use feedbench_core::clock::{MILLISECOND, SECOND};
use feedbench_core::record::{Code, Record, Status};
use feedbench_harness::Job;
use feedbench_harness::site::Site;
use feedbench_io::Operation;
use feedbench_io::simulated::{Errno, Fault, Simulator};
use feedbench_plan::{StorageOptions, settings};
use std::collections::HashSet;

/// Files of 1 MB, and batches of 10 in 0.1 s: one accelerator needs 100 MB/s.
pub(super) const ROUND: &str = "dataset.record_length_bytes=1e6 reader.batch_size=10 train.computation_time=0.1 \
                     reader.read_threads=1 train.epochs=1";
pub(super) const RETINANET_DEMAND: f64 = 24.0 * 322_624.0 / 0.04755;
const UNET3D_DEMAND: f64 = 7.0 * 146_600_628.0 / 0.162;

pub(super) fn feed(model: &str, params: &str) -> Feed {
    let params = params.split_whitespace().map(|param| settings::from_param(param).unwrap());
    let selection =
        Selection { model: Some(model.into()), params: params.collect(), ..Selection::default() };
    let storage =
        StorageOptions { data_dirs: vec!["/simulated".into()], ..StorageOptions::default() };
    Feed::new(selection.resolve().unwrap(), storage, 123, false).unwrap()
}

fn simulate(
    store: &Simulator,
    feed: &Feed,
    play: impl FnOnce(Catalog, &Site, &mut Job) -> Result<()>,
) -> Record {
    let site = Site::simulated(store, &feed.storage);
    let mut job = Job::default();
    let outcome = play(Catalog::imagined(&feed.workload, &site), &site, &mut job);
    job.conclude(outcome).0
}

pub(super) fn play(store: &Simulator, plan: &Run) -> Record {
    simulate(store, &plan.feed, |catalog, site, job| run::measure(plan, catalog, site, job))
}

pub(super) fn run(store: &Simulator, model: &str, accelerators: u64, params: &str) -> Record {
    play(store, &Run::new(feed(model, params), accelerators, 1, None, false).unwrap())
}

fn run_round(store: &Simulator, accelerators: u64, files: u64, window: u64) -> Record {
    let params = format!(
        "{ROUND} dataset.num_files_train={files} storage.storage_options.prefetch_window={window}"
    );
    run(store, "retinanet", accelerators, &params)
}

pub(super) fn search(store: &Simulator, model: &str, params: &str) -> Record {
    search_with(store, feed(model, params))
}

pub(super) fn search_with(store: &Simulator, feed: Feed) -> Record {
    let plan = Search::new(feed, None, None, Some(10.0)).unwrap();
    let precision = Precision { share: 0.01, most_trials: 40, most_doublings: 4 };
    simulate(store, &plan.feed, |catalog, site, job| {
        search::find_most(&plan, precision, "", catalog, site, job).map(drop)
    })
}

#[test]
fn at_half_the_demand_au_is_exactly_half() {
    // A batch arrives every 0.2 s, so 100 steps end at 20.1 s, and the first step takes 0.3 s.
    let record = run_round(&Simulator::with_bandwidth(50e6), 1, 1000, 10);
    assert_figure(&record, "au_percent", 100.0 * 9.9 / (20.1 - 0.3));
    assert_figure(&record, "au_percent", 50.0);
    assert_figure(&record, "samples_per_second", 50.0);
    assert_figure(&record, "au_whole_epoch_percent", 100.0 * 10.0 / 20.1);
    assert_figure(&record, "first_batch_wait_seconds", 0.2);
    assert_figure(&record, "storage_wait_seconds", 9.9);
    assert_figure(&record, "client_delay_seconds", 0.0);
    assert_figure(&record, "read_bytes", 1e9);
    assert_eq!(record.passed, Some(false));
}

#[test]
fn au_follows_the_bandwidth_up_to_the_demand() {
    for (bandwidth, au, passed) in [(80e6, 80.0, false), (100e6, 100.0, true), (1e9, 100.0, true)] {
        let record = run_round(&Simulator::with_bandwidth(bandwidth), 1, 1000, 10);
        assert_figure(&record, "au_percent", au);
        assert_eq!(record.passed, Some(passed));
    }
}

#[test]
fn the_barrier_holds_the_faster_accelerator_back() {
    // The two take turns at the pipe, so their batches are whole at 0.19 s and 0.2 s, and so on.
    let record = run_round(&Simulator::with_bandwidth(100e6), 2, 2000, 10);
    let au = |first_wait: f64| 100.0 * 9.9 / (20.1 - first_wait - 0.1);
    assert_figure(&record, "au_percent", (au(0.19) + au(0.2)) / 2.0);
    let parts = ["compute", "first_batch_wait", "storage_wait", "barrier_wait", "client_delay"];
    let seconds = parts.map(|part| record.metrics.named(&format!("{part}_seconds")).unwrap());
    assert!(seconds[3] > 0.0 && (seconds.iter().sum::<f64>() - 20.1).abs() < 1e-9, "{seconds:?}");
}

#[test]
fn latency_limits_a_thread_that_reads_one_file_at_a_time() {
    let store = Simulator {
        open_time: 15 * MILLISECOND,
        transfer_latency: 10 * MILLISECOND,
        ..Simulator::default()
    };
    let record = run_round(&store, 1, 1000, 0);
    assert_figure(&record, "au_percent", 100.0 * 0.1 / (10.0 * 0.025));
    let open = record.metrics.named("open_latency_p99_seconds").unwrap();
    assert!((0.015..0.015 * 1.008).contains(&open), "{open}");
    assert_eq!(store.ledger().most_in_flight, 1);
}

#[test]
fn a_dataset_within_the_read_ahead_gets_no_verdict() {
    let record = run_round(&Simulator::with_bandwidth(1e6), 1, 250, 256);
    assert_figure(&record, "au_percent", 100.0);
    assert_figure(&record, "au_whole_epoch_percent", 100.0 * 2.5 / 252.5);
    assert!(record.passed.is_none() && record.has_warning(Code::ReadAhead));
}

#[test]
fn a_tiny_window_does_not_shorten_the_epoch_that_a_verdict_needs() {
    // Two batches are prefetched whatever the window, so ten rounds of that take 20 steps.
    assert_eq!(run_round(&Simulator::default(), 1, 190, 1).passed, None);
    assert_eq!(run_round(&Simulator::default(), 1, 200, 1).passed, Some(true));
}

#[test]
fn threads_start_staggered_and_read_one_window_ahead() {
    let store = Simulator { transfer_latency: MILLISECOND, ..Simulator::default() };
    run(&store, "retinanet", 1, "dataset.num_files_train=24000 train.epochs=1");
    let ledger = store.ledger();
    let opened_before = |time| ledger.opened.iter().filter(|opened| opened.0 < time).count();
    assert_eq!(opened_before(MILLISECOND), 64);
    assert_eq!(opened_before(47 * MILLISECOND), 512);
    assert_eq!(opened_before(90 * MILLISECOND), 2 * 512);
    assert_eq!(opened_before(3 * SECOND), 8 * 512);
}

#[test]
fn readers_take_turns_unless_thousands_wait_for_the_reactor() {
    // Unshuffled files are dealt out in turn, so a file's number tells its accelerator.
    let first_to_read = |accelerators: u64| -> Vec<u64> {
        let store = Simulator { transfer_latency: MILLISECOND, ..Simulator::default() };
        let files = 20 * accelerators;
        let params = format!("{ROUND} dataset.num_files_train={files} reader.file_shuffle=off");
        run(&store, "retinanet", accelerators, &params);
        let number = |name: &str| name.split('_').nth(1).unwrap().parse::<u64>().unwrap();
        let ledger = store.ledger();
        ledger.opened[..4].iter().map(|opened| number(&opened.1) % accelerators).collect()
    };
    assert_eq!(first_to_read(20), [0, 1, 2, 3]);
    assert_eq!(first_to_read(5000), [0, 0, 0, 0]);
}

#[test]
fn each_epoch_reads_each_used_file_once_in_a_new_order() {
    let store = Simulator::default();
    // 3 accelerators get 338 files each, which make 14 whole batches.
    let record = run(&store, "retinanet", 3, "dataset.num_files_train=1016 train.epochs=2");
    assert_figure(&record, "files_read", 2.0 * 3.0 * 14.0 * 24.0);
    let ledger = store.ledger();
    let names: Vec<&str> = ledger.opened.iter().map(|opened| opened.1.as_str()).collect();
    let (first, second) = names.split_at(1008);
    assert_ne!(first, second);
    for epoch in [first, second] {
        assert_eq!(epoch.iter().collect::<HashSet<_>>().len(), 1008);
        assert!(epoch.iter().all(|name| *name < "retinanet/train/img_1014"));
    }
}

#[test]
fn records_stream_in_order_at_the_pace_of_the_steps() {
    let store = Simulator::default();
    let record = run(&store, "resnet50", 2, "dataset.num_files_train=22 train.epochs=1");
    assert_figure(&record, "au_percent", 100.0);
    assert_figure(&record, "files_read", 22.0);
    let ledger = store.ledger();
    assert_eq!(ledger.opened[0].1, "resnet50/train/img_00_of_22.tfrecord");
    // Eight files of 1,251 samples last 25 steps, and the reader runs two or three ahead.
    let steps_before_second_round = ledger.opened[16].0 / (224 * MILLISECOND);
    assert_eq!(steps_before_second_round, 22);
}

#[test]
fn five_runs_follow_a_warm_up_that_counts_only_in_the_bytes() {
    let params =
        format!("{ROUND} dataset.num_files_train=1000 storage.storage_options.prefetch_window=10");
    let plan = Run::new(feed("retinanet", &params), 1, 5, None, false).unwrap();
    let record = play(&Simulator::with_bandwidth(50e6), &plan);
    let runs: Vec<bool> =
        record.phases.iter().filter(|p| p.kind == "run").map(|p| p.counted).collect();
    assert_eq!(runs, [false, true, true, true, true, true]);
    assert_figure(&record, "au_percent", 50.0);
    assert_figure(&record, "au_stdev_percent", 0.0);
    assert_figure(&record, "read_bytes", 6e9);
    assert_figure(&record, "read_bytes_per_second", 1e9 / 20.1);
}

#[test]
fn a_stall_at_the_time_limit_counts() {
    // The second window would be whole at 4 s. By 3.5 s, ten steps have run, from 2 s to 3 s.
    let params =
        format!("{ROUND} dataset.num_files_train=1000 storage.storage_options.prefetch_window=100");
    let plan = Run::new(feed("retinanet", &params), 1, 1, Some(3.5), false).unwrap();
    let record = play(&Simulator::with_bandwidth(50e6), &plan);
    assert_figure(&record, "au_percent", 100.0 * 0.9 / (3.5 - 2.1));
    assert_eq!((record.status, record.passed), (Status::Completed, None));
}

#[test]
fn faults_fail_the_run_name_the_file_and_keep_what_was_measured() {
    for (fault, cause) in [
        (Fault::Fails(Operation::Open, Errno::NOENT), "is missing"),
        (Fault::Fails(Operation::Open, Errno::ACCESS), "Permission denied"),
        (Fault::Fails(Operation::Read, Errno::IO), "Input/output error"),
        (Fault::HasSize(5), "has 5 bytes, not the 1,000,000"),
        (Fault::Hangs, "did not answer within 5 min"),
    ] {
        let store = Simulator {
            faults: vec![("img_0500".into(), fault)],
            ..Simulator::with_bandwidth(1e9)
        };
        let record = run_round(&store, 1, 1000, 10);
        let error = record.error.unwrap();
        assert!(error.contains("img_0500_of_1000.jpeg") && error.contains(cause), "{error}");
        assert_eq!((record.status, record.passed), (Status::Failed, None));
        assert!(record.metrics.named("read_bytes").unwrap() > 0.0);
    }
    let flaky = Simulator { random_errors: Some((7, 0.01)), ..Simulator::default() };
    assert_eq!(run_round(&flaky, 1, 1000, 10).status, Status::Failed);
}

#[test]
fn search_finds_what_the_bandwidth_allows_in_few_trials() {
    // At a threshold of 85%, bandwidth for 17.5 accelerators holds 20; at 90%, 4.0 holds 4.
    for (model, bandwidth, most) in
        [("retinanet", 17.5 * RETINANET_DEMAND, 20.0), ("unet3d", 4.0 * UNET3D_DEMAND, 4.0)]
    {
        let record = search(&Simulator::with_bandwidth(bandwidth), model, "");
        assert_figure(&record, "max_accelerators", most);
        assert_figure(&record, "failed_at_accelerators", most + 1.0);
        // Two of them repeat the trials on either side of the answer, and one may set them apart.
        assert!(record.trials.len() <= 5 + 2 + 1);
    }
}

#[test]
fn a_trial_in_which_no_read_ends_is_credited_with_the_rate_until_they_did() {
    let store = Simulator { transfer_latency: 20 * SECOND, ..Simulator::default() };
    let plan = Search::new(feed("retinanet", ROUND), None, None, Some(10.0)).unwrap();
    let precision = Precision { share: 0.01, most_trials: 40, most_doublings: 0 };
    let record = simulate(&store, &plan.feed, |catalog, site, job| {
        search::find_most(&plan, precision, "", catalog, site, job).map(drop)
    });
    // Each trial has one wave of reads, which takes 20 s.
    let rate = store.ledger().most_in_flight as f64 * 1e6 / 20.0;
    assert!(rate > 0.0);
    assert_figure(&record, "read_bytes_per_second", rate);
    assert_figure(&record, "max_accelerators", rate / 100e6);
}

#[test]
fn search_gives_the_fraction_below_one_even_on_a_tiny_dataset() {
    for (model, demand, params, tolerance) in [
        ("retinanet", RETINANET_DEMAND, "dataset.num_files_train=100", 0.001),
        ("unet3d", UNET3D_DEMAND, "", 0.03),
        ("cosmoflow", 2_828_486.0 / 0.0035, "", 0.002),
        ("resnet50", 400.0 * 114_244.0 / 0.224, "", 0.002),
    ] {
        let record = search(&Simulator::with_bandwidth(demand / 2.0), model, params);
        let found = record.metrics.named("max_accelerators").unwrap();
        assert!((found - 0.5).abs() < tolerance, "{model}: {found}");
        assert_eq!(record.trials.len(), 3);
    }
}

/// Row groups of 1 MB, ten to a file, and one for each step of 10 ms: 100 MB/s.
const ROW_GROUPS: &str = "dataset.record_length_bytes=1000 dataset.num_samples_per_file=10000 \
                          dataset.parquet.row_group_size=1000 reader.batch_size=1000 \
                          train.computation_time=0.01 reader.read_threads=1 dataset.num_files_train=100";

#[test]
fn row_groups_are_opened_singly_in_a_sliding_window() {
    let store = Simulator { transfer_latency: MILLISECOND, ..Simulator::default() };
    let record = run(&store, "dlrm", 1, ROW_GROUPS);
    assert_figure(&record, "au_percent", 100.0);
    assert_figure(&record, "files_read", 100.0);
    let ledger = store.ledger();
    let opened_before = |time| ledger.opened.iter().filter(|opened| opened.0 < time).count();
    // Beside the window, the groups of 51 steps and of two prefetched batches.
    assert_eq!(opened_before(505 * MILLISECOND), 64 + 51 + 2);
    assert_eq!((ledger.opened.len(), ledger.most_in_flight), (1000, 64));
}

#[test]
fn row_groups_follow_the_bandwidth() {
    let record = run(&Simulator::with_bandwidth(50e6), "dlrm", 1, ROW_GROUPS);
    let au = record.metrics.named("au_percent");
    let bytes = record.metrics.named("read_bytes");
    assert!((au.unwrap() - 50.0).abs() < 0.01 && (1e9..1.0002e9).contains(&bytes.unwrap()));
    let found = search(&Simulator::with_bandwidth(50e6), "dlrm", ROW_GROUPS);
    assert!((found.metrics.named("max_accelerators").unwrap() - 0.5).abs() < 0.002);
}

#[test]
fn a_trial_outlasts_the_files_that_the_threads_hold() {
    // Eight threads hold 288 samples each, which last 48 steps of 1.35 s.
    let search = |seconds| Search::new(feed("flux", ""), None, None, seconds);
    assert!((search(None).unwrap().trial_seconds - 648.0).abs() < 1e-9);
    assert!(search(Some(30.0)).unwrap_err().to_string().contains("at least 10 min 48 s"));
}

#[test]
fn threads_without_windows_share_the_prefetched_batches() {
    let store = Simulator { transfer_latency: MILLISECOND, ..Simulator::default() };
    let params = "dataset.num_files_train=1000 storage.storage_options.prefetch_window=0";
    run(&store, "retinanet", 1, &format!("{ROUND} {params} reader.read_threads=4"));
    // One batch of each thread, and one in place of that which is being computed on.
    let opened = store.ledger().opened.iter().filter(|file| file.0 < 100 * MILLISECOND).count();
    assert_eq!(opened, 5 * 10);
}

#[test]
fn a_read_that_fails_after_the_end_of_a_trial_fails_the_search() {
    let faults = vec![("img_".into(), Fault::Fails(Operation::Read, Errno::IO))];
    let store = Simulator { transfer_latency: 20 * SECOND, faults, ..Simulator::default() };
    let record = search(&store, "retinanet", "");
    assert_eq!(record.status, Status::Failed);
    assert!(record.error.unwrap().contains("cannot read"));
}
