//! Ratios between results with their uncertainty, and a refusal where the results are unlike.

use crate::glossary::show;
use crate::mlperf::is_imported;
use crate::sheet::status_word;
use crate::sweep::{is_sweep, moves_no_data};
use crate::terminal::printable;
use crate::{Entry, gpu};
use feedbench_core::record::{Phase, Record, Status};
use feedbench_core::{Error, Result, stats};
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;

/// Recalls further apart than this, in points, answer different questions.
const RECALL_TOLERANCE: f64 = 2.0;
/// GPU clocks further apart than this share make activity figures unlike.
const CLOCK_TOLERANCE: f64 = 0.05;
/// Student's t for 95%, from one degree of freedom up; beyond these, 2.1 is close.
const STUDENT: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];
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
/// Warnings under which a figure says less about the storage.
const DOUBTS: [&str; 15] = [
    "does_not_add_up",
    "unfilled",
    "page_cache",
    "memory_filesystem",
    "read_ahead",
    "client_limited",
    "concurrency_cut",
    "reads_skipped",
    "queries_failed",
    "gpu_clock",
    "gpu_throttled",
    "gpu_replays",
    "gpu_link",
    "gpu_idle",
    "gpu_telemetry",
];

/// The results under one of the command's arguments: one, or repeats of one.
pub struct Side {
    pub name: String,
    pub entries: Vec<Entry>,
    /// Files under it that could not be read.
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Ratio {
    pub value: Option<f64>,
    /// To the first side's value.
    pub ratio: Option<f64>,
    /// Half the 95% interval of the ratio; null without repeats on both sides.
    pub uncertainty: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Figure {
    pub metric: String,
    pub higher_is_better: bool,
    /// One for each side.
    pub sides: Vec<Ratio>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub schema: u32,
    pub sides: Vec<String>,
    /// Why they are not ranked. If there is any, there are no figures.
    pub refusals: Vec<String>,
    pub figures: Vec<Figure>,
    pub differences: BTreeMap<String, Vec<String>>,
    pub cautions: Vec<String>,
}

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

fn settings(record: &Record) -> BTreeMap<String, String> {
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

fn backend_names(record: &Record) -> Vec<&str> {
    let mut names: Vec<&str> = gpu::backends(record).map(|phase| phase.name.as_str()).collect();
    names.sort_unstable();
    names
}

/// The metrics that rank a record of its kind.
fn ranked(record: &Record) -> Vec<String> {
    let names: &[&str] = match (record.workload.as_str(), record.command.as_str()) {
        ("training", "run") => &["samples_per_second", "au_percent"],
        ("training", "search") => &["max_accelerators"],
        ("checkpointing", "run") => &["write_bytes_per_second", "read_bytes_per_second"],
        ("vectordb", "run") => &["queries_per_second", "recall_percent", "latency_p99_seconds"],
        ("io", "run") => &["iops", "bytes_per_second", "latency_p99_seconds", "cpu_seconds_per_io"],
        ("dataset", "load") => {
            let columns = [
                "files_per_second",
                "read_bytes_per_second",
                "batch_latency_p99_seconds",
                "cpu_seconds_per_file",
            ];
            let prefixes = match &backend_names(record)[..] {
                [] | [_] => vec![String::new()],
                several => several.iter().map(|name| name.replace('-', "_") + "_").collect(),
            };
            return prefixes
                .iter()
                .flat_map(|prefix| columns.map(|column| format!("{prefix}{column}")))
                .collect();
        }
        ("kvcache", "run") if record.plan["target"].is_object() => &["max_users"],
        ("kvcache", "run") => {
            let columns = [
                "tokens_per_second",
                "read_bytes_per_second",
                "write_bytes_per_second",
                "read_p95_seconds",
            ];
            return (1..=3)
                .flat_map(|option| columns.map(|column| format!("option{option}_{column}")))
                .collect();
        }
        ("quick", _) => &[
            "retinanet_max_accelerators",
            "unet3d_max_accelerators",
            "checkpoint_write_bytes_per_second",
            "kvcache_extrapolated_tokens_per_second",
            "vectordb_queries_per_second",
            "vectordb_recall_percent",
        ],
        _ => &[],
    };
    names.iter().map(|name| name.to_string()).collect()
}

/// A sweep counts, so that its refusal can say what to do instead.
pub fn is_comparable(record: &Record) -> bool {
    !record.dry_run && (is_sweep(record) || !ranked(record).is_empty())
}

/// The metric in each of a record's repeats: its runs, epochs, checkpoints or trials.
fn repeats(record: &Record, metric: &str) -> Vec<f64> {
    let among = |kind: &str, name: &str, belongs: &dyn Fn(&Phase) -> bool| -> Vec<f64> {
        let phases = record
            .phases
            .iter()
            .filter(|phase| phase.counted && phase.kind == kind && belongs(phase));
        phases.filter_map(|phase| phase.metrics.get(name)).collect()
    };
    let (head, rest) = metric.split_once('_').unwrap_or_default();
    match record.workload.as_str() {
        "checkpointing" => among(head, rest, &|_| true),
        "kvcache" => among("trial", rest, &|phase| {
            phase.metrics.get("option").map(|n| format!("option{n}")).as_deref() == Some(head)
        }),
        "vectordb" => among("run", metric, &|phase| {
            phase.metrics.get("search_list") == record.metrics.get("search_list")
        }),
        _ if record.plan["runs"].as_u64() > Some(1) => among("run", metric, &|_| true),
        _ => among("epoch", metric, &|_| true),
    }
}

impl Side {
    /// Why its results cannot be pooled, if they cannot.
    fn mixture(&self) -> Option<String> {
        let own = settings(&self.entries[0].record);
        self.entries.iter().find_map(|entry| {
            let theirs = settings(&entry.record);
            let key = own
                .keys()
                .chain(theirs.keys())
                .find(|key| *key != "seed" && own.get(*key) != theirs.get(*key))?;
            Some(format!(
                "the results in {} are not repeats: they differ in {key}; name them one by one",
                self.name
            ))
        })
    }

    /// The figure, and half its 95% interval as a share of it.
    fn estimate(&self, metric: &str) -> Option<(f64, Option<f64>)> {
        let values: Vec<f64> = self
            .entries
            .iter()
            .map(|entry| entry.record.metrics.get(metric))
            .collect::<Option<_>>()?;
        let samples = if let [only] = &self.entries[..] {
            repeats(&only.record, metric)
        } else {
            values.clone()
        };
        let margin = samples.len().checked_sub(2).and_then(|place| {
            let standard_error = stats::stdev(&samples)? / (samples.len() as f64 - 1.0).sqrt();
            stats::ratio(
                STUDENT.get(place).unwrap_or(&2.1) * standard_error,
                stats::mean(&samples)?,
            )
        });
        Some((stats::mean(&values)?, margin))
    }
}

/// A record that names no destination read into host memory.
fn setting<'a>(all: &'a BTreeMap<String, String>, key: &str) -> Option<&'a str> {
    all.get(key).map(String::as_str).or(key.ends_with("destination").then_some("host"))
}

/// What no single record can warn of.
fn unlike_conditions(entries: &[&Entry]) -> Vec<String> {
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

fn refusals(entries: &[&Entry]) -> Vec<String> {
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
fn spread(entries: &[&Entry], metric: &str) -> Option<f64> {
    let values: Vec<f64> =
        entries.iter().map(|entry| entry.record.metrics.get(metric)).collect::<Option<_>>()?;
    Some(stats::max(&values)? - stats::min(&values)?)
}

fn have_one_recall(entries: &[&Entry], metric: &str) -> bool {
    spread(entries, metric).is_some_and(|points| points <= RECALL_TOLERANCE)
}

impl Comparison {
    /// Each side has at least one comparable result.
    pub fn of(sides: &[Side]) -> Self {
        let entries: Vec<&Entry> = sides.iter().flat_map(|side| &side.entries).collect();
        let each: Vec<_> = sides.iter().map(|side| settings(&side.entries[0].record)).collect();
        let is_one_kind = each.iter().all(|side| side["benchmark"] == each[0]["benchmark"]);
        let values = |key: &String| {
            each.iter().map(|side| side.get(key).cloned().unwrap_or("-".into())).collect::<Vec<_>>()
        };
        let keyed = each
            .iter()
            .flat_map(BTreeMap::keys)
            .filter(|_| is_one_kind)
            .map(|key| (key.clone(), values(key)));
        let figure = |metric: String| {
            let (base, base_margin) = sides[0].estimate(&metric)?;
            let ratio = |side: &Side| {
                let (value, margin) = side.estimate(&metric).unzip();
                let ratio = value.and_then(|value| stats::ratio(value, base));
                let margins =
                    base_margin.zip(margin.flatten()).filter(|_| !std::ptr::eq(side, &sides[0]));
                Ratio {
                    value,
                    ratio,
                    uncertainty: ratio.zip(margins).map(|(ratio, (a, b))| ratio * a.hypot(b)),
                }
            };
            Some(Figure {
                higher_is_better: !metric.ends_with("_seconds")
                    && !metric.starts_with("cpu_seconds"),
                sides: sides.iter().map(ratio).collect(),
                metric,
            })
        };
        let cautions = entries.iter().flat_map(|entry| {
            let doubts = DOUBTS.iter().filter(|code| entry.record.has_warning(code));
            doubts.map(|code| format!("{} has the warning {code}", entry.source))
        });
        let mut cautions: Vec<String> = cautions.chain(unlike_conditions(&entries)).collect();
        cautions.extend(
            sides
                .iter()
                .flat_map(|side| &side.problems)
                .map(|problem| format!("left out: {problem}")),
        );
        let pooled = sides
            .iter()
            .filter(|side| side.entries.len() > 1 && !is_sweep(&side.entries[0].record));
        cautions
            .extend(pooled.map(|side| {
                format!("{} is the mean of {} results", side.name, side.entries.len())
            }));
        let mut metrics = ranked(&entries[0].record);
        if let Some(imported) = entries.iter().find(|entry| is_imported(&entry.record)) {
            cautions.push(format!(
                "{} is in the reference's form; settings that it does not tell are not compared",
                imported.source
            ));
            if imported.record.workload == "checkpointing" {
                metrics.extend(
                    ["write_rank0_bytes_per_second", "read_rank0_bytes_per_second"]
                        .map(String::from),
                );
                metrics.retain(|metric| spread(&entries, metric).is_some());
            }
        }
        // `quick` sizes its index to the storage.
        if entries[0].record.workload == "quick"
            && !(spread(&entries, "vectordb_vectors") == Some(0.0)
                && have_one_recall(&entries, "vectordb_recall_percent"))
        {
            metrics.retain(|metric| !metric.starts_with("vectordb_"));
            cautions
                .push("the vector searches differ in size or recall, and are not ranked".into());
        }
        let refusals: Vec<String> = match entries.iter().find(|entry| is_sweep(&entry.record)) {
            Some(sweep) => vec![format!(
                "{} is a sweep; overlay sweeps with `feedbench report DIR... -o sweeps.html`",
                sweep.source
            )],
            None => sides.iter().filter_map(Side::mixture).chain(refusals(&entries)).collect(),
        };
        Self {
            schema: 1,
            sides: sides.iter().map(|side| side.name.clone()).collect(),
            figures: metrics
                .into_iter()
                .filter(|_| refusals.is_empty())
                .filter_map(figure)
                .collect(),
            differences: keyed
                .filter(|(_, values)| values.iter().any(|value| *value != values[0]))
                .collect(),
            cautions,
            refusals,
        }
    }

    pub fn check_alike(&self) -> Result<()> {
        match self.refusals.first() {
            Some(why) => Err(Error::input(format!("these results cannot be ranked: {why}"))),
            None if self.figures.is_empty() => {
                Err(Error::input(format!("{} has no figure to compare", self.sides[0])))
            }
            None => Ok(()),
        }
    }

    /// The figures that are worse than `share` of the first side's, or missing. A time counts by its inverse.
    pub fn below(&self, share: f64) -> Vec<String> {
        let mut found = Vec::new();
        for figure in &self.figures {
            let base = figure.sides[0].value.unwrap_or(0.0);
            let holds = |value: f64| {
                if figure.higher_is_better { value >= share * base } else { share * value <= base }
            };
            let short = figure
                .sides
                .iter()
                .zip(&self.sides)
                .skip(1)
                .filter(|(side, _)| !side.value.is_some_and(holds));
            found.extend(short.map(|(_, name)| format!("{} of {name}", figure.metric)));
        }
        found
    }

    pub fn text(&self) -> String {
        let letter = |place: usize| {
            if place < 26 {
                char::from(b'A' + place as u8).to_string()
            } else {
                format!("#{}", place + 1)
            }
        };
        let mut out: String = self
            .sides
            .iter()
            .enumerate()
            .map(|(place, name)| format!("{}  {name}\n", letter(place)))
            .collect();
        for figure in &self.figures {
            out += &format!(
                "\n{}{}\n",
                figure.metric,
                if figure.higher_is_better { "" } else { " (lower is better)" }
            );
            for (place, side) in figure.sides.iter().enumerate() {
                let value =
                    side.value.map_or("not measured".into(), |value| show(&figure.metric, value));
                let ratio = side.ratio.filter(|_| place > 0).map_or(String::new(), |ratio| {
                    let word =
                        if (ratio > 1.0) == figure.higher_is_better { "better" } else { "worse" };
                    match side.uncertainty {
                        Some(margin) if (ratio - 1.0).abs() <= margin => {
                            format!("{ratio:.3} ± {margin:.3} of A, no clear difference")
                        }
                        Some(margin) => format!("{ratio:.3} ± {margin:.3} of A, {word}"),
                        None => format!("{ratio:.3} of A, without repeats to tell the uncertainty"),
                    }
                });
                out += format!("  {}  {value:>14}   {ratio}", letter(place)).trim_end();
                out.push('\n');
            }
        }
        let differences = self.differences.iter().map(|(key, values)| {
            let values: Vec<String> = values
                .iter()
                .enumerate()
                .map(|(place, value)| format!("{} {value}", letter(place)))
                .collect();
            format!("{key}: {}", values.join(", "))
        });
        for (title, lines) in [
            ("Settings that differ", differences.collect()),
            ("Take care", self.cautions.clone()),
            ("Not ranked", self.refusals.clone()),
        ] {
            if !lines.is_empty() {
                out += &format!("\n{title}\n");
                out.extend(lines.iter().map(|line: &String| format!("  - {line}\n")));
            }
        }
        printable(&out)
    }
}
