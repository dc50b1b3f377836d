//! Whether results did the same work, so that they may be ranked.

use super::figures::backend_names;
use crate::mlperf::is_imported;
use crate::sweep::moves_no_data;
use crate::words::status_word;
use crate::{Entry, gpu};
use feedbench_core::record::{Record, Status};
use feedbench_core::stats;
use serde_json::Value;
use std::collections::BTreeMap;

/// Recalls further apart than this, in points, answer different questions.
const RECALL_TOLERANCE: f64 = 2.0;
/// GPU clocks further apart than this share make activity figures unlike.
const CLOCK_TOLERANCE: f64 = 0.05;
/// Settings that decide what the work is. One counts if any part of its dotted name is here.
const DEFINING: &[&str] = &[
    "database",
    "index_type",
    "cached_nodes",
    "accelerators",
    "prefix_cache",
    "allocations",
    "context_window_tokens",
    "benchmark",
    "has_storage",
    "io_mode",
    "model",
    "accelerator",
    "format",
    "record_bytes",
    "samples_per_file",
    "batch_size",
    "destination",
    "computation_seconds",
    "layout",
    "option",
    "architecture",
    "scale",
    "personas",
    "gpu_bytes",
    "memory_bytes",
    "multi_turn",
    "rag",
    "seconds_per_token",
    "load",
    "target",
    "top_k",
];
const DEFINING_WHOLE: [&str; 5] = [
    "dataset.vectors",
    "dataset.dimension",
    "dataset.distribution",
    "dataset.metric",
    "au_threshold",
];

fn flatten(value: &Value, key: String, out: &mut BTreeMap<String, String>) {
    let below = |name: &str| if key.is_empty() { name.into() } else { format!("{key}.{name}") };
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| flatten(value, below(name), out))
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items
                .iter()
                .enumerate()
                .for_each(|(place, item)| flatten(item, below(&place.to_string()), out));
        }
        Value::Null => {}
        _ => drop(out.insert(key, value.as_str().map_or(value.to_string(), String::from))),
    }
}

pub(super) fn settings(record: &Record) -> BTreeMap<String, String> {
    let (mut all, host) = (BTreeMap::new(), record.hosts.first());
    flatten(&record.plan, String::new(), &mut all);
    let mount = host.and_then(|host| host.mounts.first());
    let surroundings = serde_json::json!({
        "benchmark": format!("{} {}", record.workload, record.command),
        "has_storage": if record.workload == "io" { !moves_no_data(record) } else { mount.is_some() || is_imported(record) },
        "database": record.plan["milvus"].is_object().then_some("Milvus"),
        "systemname": record.systemname,
        "version": record.version,
        "clients": record.hosts.len(),
        "host": host.filter(|_| !is_imported(record)).map(|host| serde_json::json!({
            "cpu_model": host.cpu_model, "usable_cpus": host.usable_cpus, "kernel": host.kernel,
            "engine": host.engine.as_ref().map(|engine| &engine.name),
        })),
        "mount": mount.map(|mount| serde_json::json!({"filesystem": mount.filesystem, "options": mount.options})),
    });
    flatten(&surroundings, String::new(), &mut all);
    all
}

fn is_defining(key: &str, record: &Record) -> bool {
    let is_load = key.ends_with(".users") && record.plan["target"].is_null();
    let is_raw_work = record.workload == "io"
        && (["pattern", "block_bytes"].contains(&key)
            || key == "read_percent" && record.plan["pattern"] == "randrw");
    is_load
        || is_raw_work
        || DEFINING_WHOLE.contains(&key)
        || key.split('.').any(|part| DEFINING.contains(&part))
}

/// A record that names no destination read into host memory.
fn setting<'a>(all: &'a BTreeMap<String, String>, key: &str) -> Option<&'a str> {
    all.get(key).map(String::as_str).or(key.ends_with("destination").then_some("host"))
}

/// What no single record can warn of.
pub(super) fn unlike_conditions(entries: &[&Entry]) -> Vec<String> {
    let mut found = Vec::new();
    for (field, what, tolerance) in [
        ("sm_clock_hertz", "SM clocks", CLOCK_TOLERANCE),
        ("memory_clock_hertz", "memory clocks", CLOCK_TOLERANCE),
        ("pcie_generation", "link generations", 0.0),
        ("pcie_lanes", "link widths", 0.0),
    ] {
        let means: Vec<f64> =
            entries.iter().filter_map(|entry| gpu::mean(&entry.record, field)).collect();
        if stats::min(&means) < stats::max(&means).map(|most| most * (1.0 - tolerance)) {
            found.push(format!("the GPUs ran at different {what}"));
        }
    }
    if ["dataset_files", "dataset_bytes"].iter().any(|name| spread(entries, name) > Some(0.0)) {
        found.push("the datasets differ in size".into());
    }
    found
}

pub(super) fn refusals(entries: &[&Entry]) -> Vec<String> {
    let (first, own) = (entries[0], settings(&entries[0].record));
    let mut found = Vec::new();
    for entry in entries {
        let (record, source, theirs) = (&entry.record, &entry.source, settings(&entry.record));
        if record.status != Status::Completed {
            found.push(format!("{source} is {}", status_word(record)));
        }
        let backends = [&first.record, record].map(backend_names);
        if backends[0] != backends[1] && backends.iter().any(|names| names.len() > 1) {
            found.push(format!(
                "{} and {source} have other back ends; load with the same, or with one each",
                first.source
            ));
        }
        let keys =
            ["benchmark".to_string()].into_iter().chain(own.keys().chain(theirs.keys()).cloned());
        // A tree of the reference's may not tell a setting.
        let is_told = |key: &String| {
            [(&first.record, &own), (record, &theirs)]
                .iter()
                .all(|(record, all)| !is_imported(record) || all.contains_key(key))
        };
        let mut unlike = keys
            .filter(is_told)
            .filter(|key| is_defining(key, record) && setting(&own, key) != setting(&theirs, key));
        let first_unlike = unlike.next();
        if let Some(key) = unlike
            .find(|key| key.ends_with("model") && own["benchmark"] == theirs["benchmark"])
            .or(first_unlike)
        {
            let [ours, theirs] =
                [&own, &theirs].map(|side| setting(side, &key).unwrap_or("not set"));
            found.push(format!("{key} is {ours} in {}, and {theirs} in {source}", first.source));
        }
    }
    if first.record.workload == "vectordb" && !have_one_recall(entries, "recall_percent") {
        let recall = |entry: &&Entry| {
            let percent = entry
                .record
                .metrics
                .get("recall_percent")
                .map_or("unknown".into(), |percent| format!("{percent:.1}%"));
            format!("{percent} in {}", entry.source)
        };
        let recalls: Vec<String> = entries.iter().map(recall).collect();
        found.push(format!("recall is {}; run all with one --target-recall", recalls.join(", ")));
    }
    found
}

/// How far apart the entries' figures lie; `None` if one lacks it.
pub(super) fn spread(entries: &[&Entry], metric: &str) -> Option<f64> {
    let values: Vec<f64> =
        entries.iter().map(|entry| entry.record.metrics.get(metric)).collect::<Option<_>>()?;
    Some(stats::max(&values)? - stats::min(&values)?)
}

pub(super) fn have_one_recall(entries: &[&Entry], metric: &str) -> bool {
    spread(entries, metric).is_some_and(|points| points <= RECALL_TOLERANCE)
}
