//! One of the reference's KV cache runs as a record, with each figure recomputed from its ranks'.

use crate::folder::Folder;
use crate::{GB, mismatch};
use feedbench_core::Result;
use feedbench_core::metric::Metric;
use feedbench_core::record::{Code, Metrics, Phase, Record, Warning};
use feedbench_core::stats::{self, mean};
use feedbench_plan::StorageOptions;
use feedbench_plan::rules::Surroundings;
use feedbench_plan::settings::Setting;
use feedbench_workloads::kvcache::metric;
use feedbench_workloads::kvcache::plan::{Run, RunOptions, Selection};
use feedbench_workloads::kvcache::rules::{Observed, check};
use serde_json::Value;
use std::path::Path;

const EXACT: f64 = 1e-6;
/// Our metric, its key in the summary, its place in a rank's file, and the factor to our unit.
#[rustfmt::skip]
const RATES: [(Metric, &str, &str, f64); 4] = [
    (metric::TOKENS_PER_SECOND, "aggregated_avg_throughput_tokens_per_sec", "/avg_throughput_tokens_per_sec", 1.0),
    (metric::TOKENS_PER_IO_SECOND, "aggregated_storage_throughput_tokens_per_sec", "/storage_throughput_tokens_per_sec", 1.0),
    (metric::READ_BYTES_PER_SECOND, "aggregated_read_bandwidth_gbps", "/cache_stats/tier_storage_read_bandwidth_gbps", GB),
    (metric::WRITE_BYTES_PER_SECOND, "aggregated_write_bandwidth_gbps", "/cache_stats/tier_storage_write_bandwidth_gbps", GB),
];
/// The arguments with which an OPEN run changes the options, and our keys for them.
const ARGUMENTS: [(&str, &str); 4] = [
    ("model", "model.name"),
    ("num_users", "users.count"),
    ("gpu_mem_gb", "cache.gpu_size"),
    ("cpu_mem_gb", "cache.memory_size"),
];

/// The figures of one rank in one trial. Their file's name holds the time at which it began.
fn rank_summary(run: &Folder, folder: &Path) -> Option<Value> {
    let names = run.path.join(folder).read_dir().ok()?.flatten().map(|entry| entry.file_name());
    let mut names = names.filter_map(|name| name.into_string().ok());
    let name =
        names.find(|name| name.starts_with("kvcache_results_") && name.ends_with(".json"))?;
    Some(run.json(folder.join(name).to_str()?)?.get_mut("summary")?.take())
}

/// Each trial's ranks, if all of them have their files.
fn trials_of(run: &Folder, option: u64, stated: &Value) -> Option<Vec<Vec<Value>>> {
    let ranks = stated["rank_count"].as_u64().filter(|&count| count > 0)?;
    let trials = stated["trial_count"].as_u64().filter(|&count| count > 0)?;
    let of_rank = |trial, rank| {
        rank_summary(run, format!("option_{option}/trial_{trial}/rank_{rank}").as_ref())
    };
    (0..trials).map(|trial| (0..ranks).map(|rank| of_rank(trial, rank)).collect()).collect()
}

/// Adds what does not add up to `found`.
fn figures(stated: &Value, trials: Option<&[Vec<Value>]>, found: &mut Vec<String>) -> Metrics {
    let mut metrics = Metrics::default();
    for (metric, key, place, factor) in RATES {
        let sum = |ranks: &Vec<Value>| ranks.iter().map(|rank| rank.pointer(place)?.as_f64()).sum();
        let sums: Option<Vec<f64>> = trials.and_then(|trials| trials.iter().map(sum).collect());
        let value = stated[key].as_f64();
        found.extend(value.is_none().then(|| format!("{key} is missing, or no number")));
        found.extend(value.filter(|&value| value < 0.0).map(|_| format!("{key} is negative")));
        found.extend(mismatch(key, value, sums.as_deref().and_then(mean), EXACT));
        metrics.set(metric, value.map(|value| value * factor));
    }
    // Despite its name, `aggregated_p95_latency_ms` is of a request's whole I/O, and not of a read.
    let ranks = trials.into_iter().flatten().flatten();
    let of_ranks: Vec<f64> =
        ranks.filter_map(|rank| rank["cache_stats"]["storage_read_p95_ms"].as_f64()).collect();
    let read_p95 = stated["aggregated_storage_read_p95_ms"].as_f64().or(stats::max(&of_ranks));
    metrics.set(metric::READ_P95_SECONDS, read_p95.map(|milliseconds| milliseconds / 1e3));
    metrics
}

/// Says what an option lacks of the ranks and trials that the whole run should have.
fn gaps(whole: &Value, stated: &Value) -> Vec<String> {
    let counts = [("trial_count", "trials_per_option"), ("rank_count", "total_ranks")];
    let unequal = counts.into_iter().filter_map(|(own, all)| {
        let (has, needs) = stated[own].as_u64().zip(whole[all].as_u64())?;
        (has != needs).then(|| format!("{own} is {has}, and {all} is {needs}"))
    });
    let is_partial = stated["partial_failure"] == true
        || stated["missing_files"].as_array().is_some_and(|files| !files.is_empty());
    unequal.chain(is_partial.then(|| "some of its ranks left no result".into())).collect()
}

/// CLOSED fixes the options, whatever the arguments say.
fn plan_of(run: &Folder, options: Vec<u64>) -> Result<Run> {
    let is_open = run.metadata["args"]["mode"].as_str().is_some_and(|mode| mode != "closed");
    let arguments = if is_open { &run.metadata["args"] } else { &Value::Null };
    let settings = ARGUMENTS.into_iter().filter_map(|(name, key)| {
        let given = arguments.get(name).filter(|given| !given.is_null())?;
        let value = given.as_str().map_or(given.to_string(), String::from);
        Some(Setting { key: key.into(), value, origin: "its metadata".into() })
    });
    let options = RunOptions {
        selection: Selection { options, settings: settings.collect(), ..Selection::default() },
        trials: run.count("trials_per_option"),
        trial_seconds: arguments["duration"].as_f64(),
        ..RunOptions::default()
    };
    options.resolve(StorageOptions { data_dirs: vec!["unknown".into()], ..Default::default() })
}

pub fn record(run: &Folder) -> Result<Record> {
    let stated = |option: u64| &run.summary["options"][option.to_string()];
    let options: Vec<u64> = (1..=3).filter(|&option| stated(option).is_object()).collect();
    let plan = plan_of(run, options)?;
    let mut record = run.record("kvcache", run);
    let mut untold = vec!["fixed_seed", "simulated_users", "buffered_io", "real_storage"];
    for made in &plan.configurations {
        let trials = trials_of(run, made.option, stated(made.option));
        untold.extend(trials.is_none().then_some("figures_of_ranks"));
        let mut found = gaps(&run.summary, stated(made.option));
        let metrics = figures(stated(made.option), trials.as_deref(), &mut found);
        let found = found.into_iter().map(|text| format!("option {}: {text}.", made.option));
        record.warnings.extend(found.map(|message| Warning::new(Code::DoesNotAddUp, message)));
        if record.phases.is_empty() {
            record.metrics.extend("", metrics.clone());
        }
        let prefix = metric::OPTIONS[made.option as usize - 1];
        record.metrics.extend(prefix, metrics.only(&metric::COLUMNS));
        record.phases.push(Phase {
            kind: "option".into(),
            name: made.name.clone().unwrap_or(made.model.clone()),
            counted: true,
            seconds: 0.0,
            metrics: metrics.with(metric::OPTION, made.option),
        });
    }
    if run.summary["partial_failure"] == true && record.warnings.is_empty() {
        let message = "Its summary says that some ranks left no result.";
        record.warnings.push(Warning::new(Code::DoesNotAddUp, message));
    }
    let place = Surroundings { real_storage: true, ..Surroundings::default() };
    let conformance = check(&plan, &place, Observed::default());
    record.plan = serde_json::json!(plan);
    for untold in ["storage", "capacity", "seed"] {
        record.plan[untold].take();
    }
    run.finish(&mut record, conformance, &untold);
    Ok(record)
}
