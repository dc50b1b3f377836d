//! Whether results did the same work, so that they may be ranked.

use crate::words::status_word;
use crate::{Entry, gpu};
use feedbench_core::metric::Metric;
use feedbench_core::record::Status;
use feedbench_core::stats;
use serde_json::Value;
use std::collections::BTreeMap;

/// GPU clocks further apart than this share make activity figures unlike.
const CLOCK_TOLERANCE: f64 = 0.05;
/// The settings that decide what the work is, in any workload.
const DEFINING: [&str; 5] = ["benchmark", "has_storage", "io_mode", "model", "destination"];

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

pub(super) fn settings(entry: &Entry) -> BTreeMap<String, String> {
    let record = &entry.record;
    let mut all = BTreeMap::new();
    let host = record.hosts.first();
    flatten(&record.plan, String::new(), &mut all);
    let mount = host.and_then(|host| host.mounts.first());
    // Which keys the user typed says nothing of the work.
    all.retain(|key, _| key.rsplit('.').next() != Some("given"));
    let surroundings = serde_json::json!({
        "benchmark": format!("{} {}", record.workload, record.command),
        "has_storage": entry.has_storage(),
        "labels": record.labels,
        "systemname": record.systemname,
        "version": record.version,
        "clients": record.hosts.len(),
        "host": host.filter(|_| !record.is_imported()).map(|host| serde_json::json!({
            "cpu_model": host.cpu_model, "usable_cpus": host.usable_cpus, "kernel": host.kernel,
            "engine": host.engine.as_ref().map(|engine| &engine.name),
        })),
        "mount": mount.map(|mount| serde_json::json!({"filesystem": mount.filesystem, "options": mount.options, "server": entry.server()})),
    });
    flatten(&surroundings, String::new(), &mut all);
    all
}

/// The settings that repeats have in common.
fn settings_of_repeats(entry: &Entry) -> BTreeMap<String, String> {
    let mut all = settings(entry);
    all.remove("seed");
    all
}

/// A setting that shows these results not to be repeats of one.
pub(super) fn first_difference(entries: &[&Entry]) -> Option<String> {
    let own = settings_of_repeats(entries.first()?);
    entries[1..].iter().find_map(|entry| {
        let theirs = settings_of_repeats(entry);
        own.keys().chain(theirs.keys()).find(|key| own.get(*key) != theirs.get(*key)).cloned()
    })
}

/// The latest of these results, and the others that repeat it.
pub(crate) fn latest_repeats<'a>(entries: &[&'a Entry]) -> Vec<&'a Entry> {
    let own = settings_of_repeats(crate::entry::latest(entries));
    entries.iter().copied().filter(|entry| settings_of_repeats(entry) == own).collect()
}

/// What the user asked for, whatever the hosts, the kernel and the version were.
pub(crate) fn plan_of(entry: &Entry) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    flatten(&entry.record.plan, String::new(), &mut all);
    all.retain(|key, _| key != "seed" && key != "given");
    all
}

/// A label is no setting, although it can have the name of one.
fn is_defining(key: &str, defining: &[&str]) -> bool {
    let is_its = |name: &&str| key == *name || key.split('.').any(|part| part == *name);
    !key.starts_with("labels.") && DEFINING.iter().chain(defining).any(is_its)
}

/// Results that can be ranked beside each other have the same.
pub(crate) fn work_of(entry: &Entry) -> BTreeMap<String, String> {
    let defining = entry.description.ranking(&[entry]).defining;
    let mut all = settings(entry);
    all.retain(|key, value| {
        is_defining(key, &defining) && setting(&BTreeMap::new(), key) != Some(value.as_str())
    });
    all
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
    found
}

pub(super) fn refusals(entries: &[&Entry], defining: &[&str]) -> Vec<String> {
    let first = entries[0];
    let own = settings(first);
    let mut found = Vec::new();
    for entry in entries {
        let record = &entry.record;
        let source = &entry.source;
        let theirs = settings(entry);
        if record.status != Status::Completed {
            found.push(format!("{source} is {}", status_word(record)));
        }
        let keys =
            ["benchmark".to_string()].into_iter().chain(own.keys().chain(theirs.keys()).cloned());
        // A tree of the reference's may not tell a setting.
        let is_told = |key: &String| {
            [(&first.record, &own), (record, &theirs)]
                .iter()
                .all(|(record, all)| !record.is_imported() || all.contains_key(key))
        };
        let mut unlike = keys.filter(is_told).filter(|key| {
            is_defining(key, defining) && setting(&own, key) != setting(&theirs, key)
        });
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
    found
}

/// How far apart the entries' figures lie; `None` if one lacks it.
pub fn spread(entries: &[&Entry], metric: Metric) -> Option<f64> {
    let values: Vec<f64> =
        entries.iter().map(|entry| entry.record.metrics.get(metric)).collect::<Option<_>>()?;
    Some(stats::max(&values)? - stats::min(&values)?)
}
