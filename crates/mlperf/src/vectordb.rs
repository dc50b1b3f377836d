//! The reference's runs of vector search as one record.

use crate::folder::Folder;
use crate::mismatch;
use feedbench_core::Result;
use feedbench_core::record::{Code, Metrics, Phase, Record, Warning};
use feedbench_core::stats::{self, mean, ratio};
use feedbench_plan::StorageOptions;
use feedbench_plan::rules::Surroundings;
use feedbench_workloads::vectordb::metric;
use feedbench_workloads::vectordb::plan::{Data, Milvus, Place, SearchOptions};
use feedbench_workloads::vectordb::rules::{Observed, check};
use serde_json::{Value, json};

const EXACT: f64 = 1e-6;

/// What a run searched and how, in the terms of our plan. Runs of one result agree in it.
pub fn settings_of(run: &Folder) -> Value {
    let config = run.json("config.json").unwrap_or_default();
    let told = |names: &[&str]| {
        let sources = [&run.summary, &config, &run.metadata];
        let mut values = sources.into_iter().flat_map(|from| names.iter().map(|name| &from[*name]));
        values.find(|value| !value.is_null()).cloned()
    };
    json!({
        "milvus": {},
        "index_type": told(&["index_type", "vdb_index"]),
        "top_k": told(&["search_limit"]),
        "lists": [told(&["search_ef"])],
        "concurrency": told(&["processes", "num_query_processes"]),
        "batch_size": told(&["batch_size"]).filter(|size| size != 1),
        "dataset": {"vectors": told(&["num_vectors"]), "dimension": told(&["dimension", "vector_dim"])},
    })
}

/// `summary.json` and `statistics.json` name some figures differently.
fn figures(run: &Folder) -> Metrics {
    let told = &run.summary;
    let recall = told["recall"].as_f64().or(told["recall"]["mean_recall"].as_f64());
    let seconds = |key: &str| told[key].as_f64().map(|milliseconds| milliseconds / 1e3);
    let reads = Some(&told["disk_io"]).filter(|reads| reads["applicable"] != false);
    Metrics::default()
        .with(metric::QUERIES_PER_SECOND, told["throughput_qps"].as_f64())
        .with(metric::QUERIES_ANSWERED, run.count("query_count").or(run.count("total_queries")))
        .with(metric::QUERIES_SCORED, told["recall"]["num_queries_evaluated"].as_u64())
        .with(metric::RECALL_PERCENT, recall.map(|share| 100.0 * share))
        .with(metric::LATENCY_P50_SECONDS, seconds("median_latency_ms"))
        .with(metric::LATENCY_P99_SECONDS, seconds("p99_latency_ms"))
        .with(
            metric::READ_BYTES_PER_SECOND,
            reads.and_then(|reads| reads["total_bytes_read_per_sec"].as_f64()),
        )
}

/// In the order of their starts.
pub fn record(runs: &[Folder]) -> Result<Record> {
    let first = &runs[0];
    let settings = settings_of(first);
    let list = settings["lists"][0].as_u64();
    let mut record = first.record("vectordb", &runs[runs.len() - 1]);
    for run in runs {
        let metrics = figures(run).with(metric::SEARCH_LIST, list);
        let seconds = run.summary["total_time_seconds"].as_f64().unwrap_or(0.0);
        let recomputed = metrics.get(metric::QUERIES_ANSWERED).and_then(|all| ratio(all, seconds));
        let stated = metrics.get(metric::QUERIES_PER_SECOND);
        let has_recall = metrics.get(metric::RECALL_PERCENT).is_some_and(|it| it <= 100.0);
        let found = mismatch("throughput_qps", stated, recomputed, EXACT).into_iter();
        let found = found.chain((!has_recall).then(|| "it has no recall from 0 to 1".into()));
        let name = run.name();
        let warnings =
            found.map(|text| Warning::new(Code::DoesNotAddUp, format!("{name}: {text}.")));
        record.warnings.extend(warnings);
        record.phases.push(Phase { kind: "run".into(), name, counted: true, seconds, metrics });
    }
    let of_runs = |metric| -> Vec<f64> {
        record.phases.iter().filter_map(|run| run.metrics.get(metric)).collect()
    };
    let mut metrics = Metrics::default()
        .with(metric::SEARCH_LIST, list)
        .with(metric::VECTORS, settings["dataset"]["vectors"].as_u64())
        .with(metric::DIMENSION, settings["dataset"]["dimension"].as_u64());
    for averaged in [
        metric::QUERIES_PER_SECOND,
        metric::RECALL_PERCENT,
        metric::LATENCY_P50_SECONDS,
        metric::LATENCY_P99_SECONDS,
        metric::READ_BYTES_PER_SECOND,
    ] {
        metrics.set(averaged, mean(&of_runs(averaged)));
    }
    let observed = Observed {
        // The files do not tell the vectors' distribution.
        dataset: None,
        index_type: settings["index_type"].as_str().and_then(|name| name.parse().ok()),
        queries_scored: stats::min(&of_runs(metric::QUERIES_SCORED)).map(|count| count as u64),
        failed_queries: runs
            .iter()
            .try_fold(0, |sum: u64, run| Some(sum.saturating_add(run.count("failed_batches")?))),
    };
    record.metrics = metrics;
    let storage = StorageOptions { data_dirs: vec!["unknown".into()], ..StorageOptions::default() };
    let place = Place::new("unknown", Some(Milvus::new("unknown", None, 1.0)?), storage)?;
    let options = SearchOptions {
        runs: Some(runs.len() as u64),
        top_k: settings["top_k"].as_u64(),
        ..SearchOptions::default()
    };
    let plan = options.resolve(Data::default(), place)?;
    let surroundings = Surroundings { real_storage: true, ..Surroundings::default() };
    record.plan = settings;
    record.plan["runs"] = plan.runs.into();
    first.finish(&mut record, check(&plan, &surroundings, observed), &["real_storage"]);
    Ok(record)
}
