//! Searches and their diagnosis on the simulated store, whose limits are known exactly.

use super::Catalog;
use super::plan::Search;
use super::search::{self, Precision};
use super::tests::{RETINANET_DEMAND, ROUND, feed, run, search};
use feedbench_core::clock::{MILLISECOND, SECOND};
use feedbench_core::record::{Cause, Change, Code, Record};
use feedbench_harness::diagnosis::Probing;
use feedbench_harness::site::Site;
use feedbench_harness::{Job, Process};
use feedbench_io::simulated::Simulator;

/// Files of 1 MB, of which an accelerator needs 100 a second. The storage has `files_found`.
fn diagnose(store: &Simulator, params: &str, files_found: u64) -> Record {
    let plan = Search::new(feed("retinanet", &format!("{ROUND} {params}")), None, None, Some(10.0))
        .unwrap();
    let site = Site::simulated(store, &plan.feed.storage);
    let mut job = Job::new(Process { probing: Probing::AfterShortfall, ..Process::default() });
    let mut catalog = Catalog::imagined(&plan.feed.workload, &site);
    catalog.files_found = files_found;
    let precision = Precision { share: 0.01, most_trials: 40, most_doublings: 4 };
    let passed = search::find_most(&plan, precision, "", catalog, &site, &mut job);
    let outcome = passed.map(|passed| job.record.passed = passed);
    let (record, outcome) = job.conclude(outcome);
    outcome.unwrap();
    let seconds = record.probes.iter().map(|probe| probe.metrics.named("probe_seconds").unwrap());
    assert!(seconds.sum::<f64>() <= 30.0);
    record
}

fn store(megabytes: f64, transfers: Option<f64>, opens: Option<f64>) -> Simulator {
    Simulator {
        transfers_per_second: transfers,
        opens_per_second: opens,
        // Virtual time would stand still in a probe of opens that took none.
        open_time: MILLISECOND,
        ..Simulator::with_bandwidth(megabytes * 1e6)
    }
}

const ONE_AT_A_TIME: &str = "storage.storage_options.prefetch_window=0";
const SMALL_READS: &str = "reader.transfer_size=128KiB";

#[test]
fn each_limit_is_named_at_two_levels_with_and_without_jitter() {
    for level in [1.0, 7.0] {
        for jitter in [0, 4 * MILLISECOND] {
            for (store, params, cause) in [
                (store(50.0 * level, None, None), "", Cause::Bandwidth),
                (store(1e4, Some(50.0 * level), None), "", Cause::Iops),
                (store(1e4, Some(400.0 * level), None), SMALL_READS, Cause::Iops),
                (store(1e3 * level, None, Some(50.0 * level)), "", Cause::Metadata),
                // Two limits at once, of which the first binds.
                (store(50.0 * level, Some(100.0 * level), None), "", Cause::Bandwidth),
                (store(50.0 * level, None, Some(80.0 * level)), "", Cause::Bandwidth),
                (store(100.0 * level, Some(400.0 * level), None), SMALL_READS, Cause::Iops),
                (store(100.0 * level, None, Some(50.0 * level)), "", Cause::Metadata),
                (
                    Simulator {
                        transfer_latency: (20.0 * level) as u64 * MILLISECOND,
                        ..store(200.0, None, None)
                    },
                    ONE_AT_A_TIME,
                    Cause::Latency,
                ),
            ] {
                let record = diagnose(&Simulator { jitter, ..store.clone() }, params, 0);
                assert_eq!(
                    record.limits[0].cause, cause,
                    "{:?}\n{:#?}",
                    record.limits, record.probes
                );
            }
        }
    }
}

fn assert_near(found: f64, due: f64) {
    assert!((found / due - 1.0).abs() < 0.02, "{found} is not {due}");
}

#[test]
fn the_advice_gives_what_it_foretells() {
    let slow = Simulator { transfer_latency: 200 * MILLISECOND, ..store(1e5, None, None) };
    for (store, params, advice, due) in [
        (slow, ONE_AT_A_TIME, "reader.read_threads=8", 8.0 * 5e6),
        // A file takes eight reads of 128 KiB, and two of 512 KiB.
        (store(1e5, Some(100.0), None), SMALL_READS, "reader.transfer_size=524288", 50e6),
    ] {
        let limit = diagnose(&store, params, 0).limits.remove(0);
        assert_eq!(limit.arguments, ["-p", advice]);
        assert_near(limit.foretold_bytes_per_second.unwrap(), due);
        let followed = search(&store, "retinanet", &format!("{ROUND} {params} {advice}"));
        assert_near(followed.metrics.named("read_bytes_per_second").unwrap(), due);
    }
    let limit = diagnose(&store(1000.0, None, Some(200.0)), "", 0).limits.remove(0);
    assert!(limit.advice.contains("files of 4.00 MiB would give 800 MiB/s"), "{}", limit.advice);
}

#[test]
fn probes_are_no_part_of_any_figure() {
    let [probed, plain] = [store(250.0, None, None), store(250.0, None, None)];
    let with_probes = diagnose(&probed, "", 0);
    let without = search(&plain, "retinanet", ROUND);
    assert!(
        probed.ledger().read_bytes > plain.ledger().read_bytes
            && probed.ledger().written_bytes == 0
    );
    assert_eq!(with_probes.hosts[0].share, without.hosts[0].share);
    for name in ["read_bytes", "read_bytes_per_second", "max_accelerators"] {
        assert_eq!(with_probes.metrics.named(name), without.metrics.named(name));
    }
    assert_eq!(without.limits[0].cause, Cause::Unknown);
    assert!(without.limits[0].advice.ends_with("--diagnose`") && without.probes.is_empty());
}

#[test]
fn a_cache_is_found_and_the_side_of_its_cliff_is_told() {
    let cached = |megabytes: u64| Simulator {
        cache: Some((megabytes * 1_000_000, 1e9)),
        ..store(100.0, None, None)
    };
    let beyond = diagnose(&cached(400), "dataset.num_files_train=100000", 0);
    assert_eq!(beyond.limits[0].cause, Cause::Bandwidth);
    assert!(beyond.limits[0].evidence.contains("The work lay beyond it"), "{:?}", beyond.limits);
    let sized = beyond.probes.iter().filter(|probe| probe.change == Change::WorkingSet);
    let rates: Vec<f64> =
        sized.map(|probe| probe.metrics.named("bytes_per_second").unwrap()).collect();
    assert_near(rates[0], 1e9);
    assert!(rates[rates.len() - 1] < 150e6 && !beyond.has_warning(Code::ServerCache));

    // The first reads a part of the dataset that the cache holds, and the second mostly hits it.
    for (params, files_found) in
        [("dataset.num_files_train=300", 100_000), ("dataset.num_files_train=520", 0)]
    {
        let within = diagnose(&cached(400), params, files_found);
        assert_eq!(
            within.limits[0].cause,
            Cause::Cache,
            "{:?}\n{:#?}",
            within.limits,
            within.probes
        );
        assert!(within.has_warning(Code::ServerCache));
    }
}

#[test]
fn a_stall_or_a_lasting_slowdown_leaves_a_search_without_a_pass() {
    for (stretch, most) in [(3 * SECOND..8 * SECOND, 8.0), (25 * SECOND..u64::MAX, 0.35)] {
        let store = Simulator { slowdown: Some((stretch, 0.05)), ..store(700.0, None, None) };
        let record = diagnose(&store, "", 0);
        assert_near(record.metrics.named("max_accelerators").unwrap(), most);
        assert!(record.metrics.named("max_accelerators_low") < Some(1.0));
        assert_eq!(record.metrics.named("max_accelerators_high"), Some(8.0));
        assert_eq!(record.limits[0].cause, Cause::Unsteady);
        assert_ne!(record.passed, Some(true));
    }
}

#[test]
fn a_search_that_runs_out_of_trials_says_so() {
    for (most_trials, is_unfinished) in [(3, true), (40, false)] {
        let plan = Search::new(feed("retinanet", ROUND), None, None, Some(10.0)).unwrap();
        let site = Site::simulated(&store(700.0, None, None), &plan.feed.storage);
        let catalog = Catalog::imagined(&plan.feed.workload, &site);
        let precision = Precision { share: 0.01, most_trials, most_doublings: 0 };
        let mut job = Job::new(Process::default());
        search::find_most(&plan, precision, "", catalog, &site, &mut job).unwrap();
        assert_eq!(job.record.has_warning(Code::SearchUnfinished), is_unfinished);
        assert!(!job.record.has_warning(Code::LimitNotReached));
    }
}

#[test]
fn the_count_that_a_search_gives_passes_in_a_run_and_is_not_far_too_low() {
    // The second dataset is as small as a verdict on three accelerators allows.
    for params in [
        "dataset.num_files_train=62000",
        "dataset.num_files_train=11600 storage.storage_options.prefetch_window=16",
    ] {
        let params = format!("{params} train.epochs=1");
        for worth in [2.56, 2.6, 2.65, 2.7, 2.75, 2.8] {
            let store = Simulator::with_bandwidth(worth * RETINANET_DEMAND);
            let count =
                search(&store, "retinanet", &params).metrics.named("max_accelerators").unwrap();
            assert_eq!(
                run(&store, "retinanet", count as u64, &params).passed,
                Some(true),
                "{worth}"
            );
            assert!(count == 3.0 || count == 2.0 && worth < 2.75, "{worth}: {count}");
        }
    }
}
