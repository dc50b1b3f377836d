//! The reactor's search on the simulated store, against figures worked out by hand.

use super::plan::{Data, Distribution, GraphOptions, Place, SearchOptions};
use super::run::{measure, with_scratch_dataset};
use crate::testing::assert_figure;
use feedbench_core::clock::MILLISECOND;
use feedbench_core::record::Record;
use feedbench_harness::site::Site;
use feedbench_io::simulated::{Fault, Simulator};
use feedbench_plan::StorageOptions;

fn simulate(store: &Simulator, options: SearchOptions) -> Record {
    let data = Data {
        vectors: Some(1500),
        dimension: Some(24),
        queries: Some(64),
        distribution: Some(Distribution::Normal),
        ..Data::default()
    };
    let place = Place::new(
        "c",
        None,
        StorageOptions { data_dirs: vec!["null://".into()], ..Default::default() },
    );
    let plan = SearchOptions { runs: options.runs.or(Some(1)), ..options }
        .resolve(data, place.unwrap())
        .unwrap();
    let mut job = crate::testing::job();
    let graph = GraphOptions { degree: Some(16), build_list: Some(32), code_bytes: Some(8) };
    let outcome = with_scratch_dataset(&plan, graph, &mut job, |dataset, job| {
        measure(&plan, dataset, &mut Site::simulated(store, &plan.place.storage), job)
    });
    job.conclude(outcome).0
}

fn slow() -> Simulator {
    Simulator { transfer_latency: MILLISECOND, ..Simulator::default() }
}

#[test]
fn a_query_takes_one_latency_for_each_hop() {
    let store = slow();
    let record = simulate(
        &store,
        SearchOptions { concurrency: Some(1), run_queries: Some(64), ..Default::default() },
    );
    let figure = |name| record.metrics.named(name).unwrap();
    assert_figure(&record, "queries_per_second", 1000.0 / figure("hops_per_query"));
    assert_figure(&record, "read_bytes", store.ledger().read_bytes as f64);
    assert_figure(&record, "reads_per_query", store.ledger().read_bytes as f64 / 4096.0 / 64.0);
    assert_eq!(store.ledger().most_in_flight, 4);
    assert!(figure("reads_per_query") >= 200.0 && figure("recall_percent") > 95.0);
}

#[test]
fn many_queries_wait_for_the_storage_side_by_side() {
    let store = slow();
    let options = SearchOptions {
        concurrency: Some(256),
        beam_width: Some(1),
        lists: vec![10],
        run_seconds: Some(1.0),
        ..Default::default()
    };
    let record = simulate(&store, options);
    assert_eq!(store.ledger().most_in_flight, 256);
    // All but while the last queries end.
    assert!(record.metrics.named("queries_waiting_mean").unwrap() > 250.0);
    assert_figure(
        &record,
        "read_iops",
        1000.0 * record.metrics.named("queries_waiting_mean").unwrap(),
    );
}

#[test]
fn timed_queries_repeat_only_if_that_is_asked_for() {
    // A query always reads as many nodes of one index, so runs of the same queries read alike.
    for repeat_queries in [true, false] {
        let options = SearchOptions {
            runs: Some(10),
            run_queries: Some(64),
            repeat_queries,
            ..Default::default()
        };
        let record = simulate(&slow(), options);
        let of_runs = record.phases_of("run").map(|run| run.metrics.named("reads_per_query"));
        let reads: Vec<f64> = of_runs.map(Option::unwrap).collect();
        assert_eq!(reads.len(), 10);
        assert_eq!(reads.iter().all(|&each| each == reads[0]), repeat_queries, "{reads:?}");
        assert_figure(&record, "queries_scored", 64.0);
    }
}

#[test]
fn cached_nodes_are_not_read() {
    let store = slow();
    let record = simulate(
        &store,
        SearchOptions { cached_nodes: Some(1), run_queries: Some(64), ..Default::default() },
    );
    assert_figure(&record, "cache_hits_per_query", 1.0);
    let store = slow();
    let record = simulate(
        &store,
        SearchOptions { cached_nodes: Some(1500), run_queries: Some(64), ..Default::default() },
    );
    assert!(
        store.ledger().read_bytes == 0
            && record.metrics.named("cache_hits_per_query").unwrap() >= 200.0
    );
}

#[test]
fn the_target_recall_is_met_by_a_list_little_longer_than_one_that_misses_it() {
    let options = SearchOptions {
        target_recall_percent: Some(97.0),
        run_queries: Some(64),
        ..Default::default()
    };
    let record = simulate(&slow(), options);
    let missed = record
        .trials
        .iter()
        .filter(|trial| !trial.passed)
        .filter_map(|trial| trial.metrics.named("search_list"));
    let missed = missed.reduce(f64::max).unwrap();
    let found = record.metrics.named("search_list").unwrap();
    assert!(found > missed && found <= (1.05 * missed).max(missed + 1.0), "{found} {missed}");
    assert_figure(&record, "search_list_low", missed + 1.0);
    assert!(record.passed == Some(true) && record.metrics.named("recall_percent").unwrap() >= 97.0);
}

#[test]
fn a_failed_or_short_read_gives_an_error_and_no_figure() {
    for (store, cause) in [
        (Simulator { random_errors: Some((1, 0.001)), ..slow() }, "cannot read"),
        (
            Simulator { faults: vec![("disk.index".into(), Fault::HasSize(50_000))], ..slow() },
            "is truncated",
        ),
    ] {
        let record =
            simulate(&store, SearchOptions { run_queries: Some(64), ..Default::default() });
        assert!(record.error.as_ref().unwrap().contains(cause), "{:?}", record.error);
        assert_eq!(record.metrics.named("queries_per_second"), None);
    }
}
