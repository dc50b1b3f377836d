//! What the page says of one result, in the order in which it is read.

use super::charts::{self, Bar};
use super::plot::Plot;
use super::stacks::{self, Stack};
use crate::glossary::{definition, show};
use crate::limit::{Limit, limits};
use crate::words::{division_words, status_word};
use crate::{Entry, terminal};
use feedbench_core::record::{Host, Outcome, Record};
use feedbench_core::suggest::shell_word;
use feedbench_core::units::{show_seconds, show_size};
use serde::Serialize;

#[derive(Serialize)]
struct Figure {
    label: String,
    value: String,
    definition: String,
}

#[derive(Serialize)]
struct Rule<'a> {
    requirement: &'a str,
    outcome: Outcome,
    departures: Vec<String>,
}

type Rows = Vec<(String, String)>;

#[derive(Serialize)]
pub struct Section<'a> {
    pub title: String,
    status: &'static str,
    started: String,
    error: Option<&'a str>,
    answer: String,
    cards: Vec<Figure>,
    limits: Vec<Limit>,
    summary: Rows,
    /// The KV cache's options side by side.
    options: Vec<Vec<String>>,
    /// The targets of raw I/O or the back ends of a load, one below the other.
    devices: Vec<Vec<String>>,
    gpu_tables: Vec<Vec<Vec<String>>>,
    stacks: Vec<Stack>,
    warnings: Vec<&'a str>,
    division: Option<&'static str>,
    rules: Vec<Rule<'a>>,
    plots: Vec<Plot>,
    tiers: Vec<Bar>,
    metrics: Vec<Figure>,
    hosts: Vec<Rows>,
    command: String,
    source: &'a str,
    version: &'a str,
}

/// The few figures that stand out, as labels and metrics.
fn headline_figures(record: &Record) -> &'static [(&'static str, &'static str)] {
    match (record.workload.as_str(), record.command.as_str()) {
        ("quick", _) => &[
            ("B200s fed, RetinaNet", "retinanet_max_accelerators"),
            ("B200s fed, Unet3D", "unet3d_max_accelerators"),
            ("8B checkpoint stall, extrapolated", "checkpoint_extrapolated_seconds"),
            ("KV cache tokens/s, extrapolated", "kvcache_extrapolated_tokens_per_second"),
            ("Vector queries/s", "vectordb_queries_per_second"),
            ("Their recall", "vectordb_recall_percent"),
        ],
        ("dataset", "generate") => &[
            ("Files", "files"),
            ("Data", "bytes"),
            ("Written at", "write_bytes_per_second"),
            ("Fragmented", "fragmented_percent"),
        ],
        // The figures are the first back end's, which would pass for those of all.
        ("dataset", _) if crate::gpu::backends(record).count() > 1 => {
            &[("Files in the dataset", "dataset_files"), ("Its size", "dataset_bytes")]
        }
        ("dataset", _) => &[
            ("Files/s", "files_per_second"),
            ("Bandwidth", "read_bytes_per_second"),
            ("IOPS", "iops"),
            ("P99 batch latency", "batch_latency_p99_seconds"),
            ("CPU per file", "cpu_seconds_per_file"),
        ],
        (_, "datagen") => {
            &[("Files", "files"), ("Data", "bytes"), ("Written at", "write_bytes_per_second")]
        }
        ("io", "sweep") => &[
            ("Points", "points"),
            ("Best bandwidth", "bytes_per_second"),
            ("Its IOPS", "iops"),
            ("Its P99 latency", "latency_p99_seconds"),
            ("Its CPU per I/O", "cpu_seconds_per_io"),
        ],
        ("io", _) => &[
            ("IOPS", "iops"),
            ("Bandwidth", "bytes_per_second"),
            ("Mean latency", "latency_mean_seconds"),
            ("P99 latency", "latency_p99_seconds"),
            ("CPU per I/O", "cpu_seconds_per_io"),
        ],
        ("training", _) => &[
            ("Accelerators fed", "max_accelerators"),
            ("Accelerator utilization", "au_percent"),
            ("Samples/s", "samples_per_second"),
            ("Really read", "read_bytes_per_second"),
        ],
        ("checkpointing", _) => &[
            ("Write takes", "write_seconds"),
            ("Write rate", "write_bytes_per_second"),
            ("Read takes", "read_seconds"),
            ("Read rate", "read_bytes_per_second"),
        ],
        ("kvcache", _) => &[
            ("Most users", "max_users"),
            ("Tokens/s", "tokens_per_second"),
            ("Read rate", "read_bytes_per_second"),
            ("Write rate", "write_bytes_per_second"),
            ("P95 read latency", "read_p95_seconds"),
        ],
        _ => &[
            ("Queries/s", "queries_per_second"),
            ("Recall", "recall_percent"),
            ("P99 latency", "latency_p99_seconds"),
            ("Read IOPS", "read_iops"),
        ],
    }
}

fn host_rows(host: &Host) -> Rows {
    let size = |bytes: Option<u64>| bytes.map_or("unknown".into(), |bytes| show_size(bytes as f64));
    let mut rows = vec![
        ("Host".into(), format!("{}, Linux {} on {}", host.name, host.kernel, host.architecture)),
        (
            "Processors".into(),
            format!(
                "{} of {}",
                host.usable_cpus,
                host.cpu_model.as_deref().unwrap_or("an unknown model")
            ),
        ),
        ("Memory".into(), size(host.memory_limit_bytes.or(host.memory_bytes))),
    ];
    rows.extend(terminal::hosts::share(host).map(|share| ("Share".into(), share)));
    let clock = host.clock_offset_seconds.zip(host.clock_uncertainty_seconds);
    rows.extend(clock.filter(|&(_, error)| error > 0.0).map(|(offset, error)| {
        let (side, error) = (if offset < 0.0 { "behind" } else { "ahead of" }, show_seconds(error));
        ("Clock".into(), format!("{} ± {error} {side} rank 0's", show_seconds(offset.abs())))
    }));
    rows.extend(
        host.engine
            .iter()
            .map(|engine| ("Engine".into(), format!("{}: {}", engine.name, engine.reason))),
    );
    rows.extend(host.mounts.iter().map(|mount| {
        let (free, total) = (size(mount.free_bytes), size(mount.total_bytes));
        let place = format!("{} on {} at {}", mount.filesystem, mount.source, mount.mount_point);
        ("Mount".into(), format!("{place}, {free} of {total} free ({})", mount.options))
    }));
    rows
}

/// So that no line breaks between a number and its unit.
fn with_units_attached(sentence: &str) -> String {
    let is_number = |word: &str| word.chars().all(|c| c.is_ascii_digit() || ",.".contains(c));
    let words =
        sentence.split(' ').flat_map(|word| [word, if is_number(word) { "\u{a0}" } else { " " }]);
    words.collect::<String>().trim().into()
}

/// Without the folder's name, which could not be used again.
fn repeating_command(record: &Record) -> String {
    let (mut words, mut kept) = (record.command_line.iter().skip(1), vec!["feedbench".to_string()]);
    while let Some(word) = words.next() {
        if word == "--result-folder-name" {
            words.next();
        } else if !word.starts_with("--result-folder-name=") {
            kept.push(shell_word(word));
        }
    }
    kept.join(" ")
}

impl<'a> Section<'a> {
    pub fn of(entry: &'a Entry) -> Self {
        let record = &entry.record;
        let figure = |label: &str, name: &str| Figure {
            label: label.into(),
            value: record.metrics.get(name).map_or("unknown".into(), |value| show(name, value)),
            definition: definition(record, name).unwrap_or_default(),
        };
        let cards =
            headline_figures(record).iter().filter(|(_, name)| record.metrics.get(name).is_some());
        let rules = record.conformance.iter().flat_map(|conformance| {
            conformance.checks.iter().map(|check| {
                let departures =
                    conformance.departures.iter().filter(|departure| departure.rule == check.rule);
                let departures = departures
                    .map(|departure| format!("{}; {}", departure.message, departure.remedy))
                    .collect();
                Rule { requirement: &check.requirement, outcome: check.outcome, departures }
            })
        });
        let benchmark = format!("{} {}", record.workload, record.command);
        let benchmark = benchmark.trim_end_matches(" run");
        let terminal::Digest { answer, rows: summary, table, gpu_tables } =
            terminal::digest(record);
        let (devices, options) = if ["io", "dataset"].contains(&record.workload.as_str()) {
            (table, Vec::new())
        } else {
            (Vec::new(), table)
        };
        let minute = record.started_at.get(..16).unwrap_or(&record.started_at).replace('T', " ");
        // The reference notes neither its time zone, nor its command, nor much of its hosts.
        let is_own = !crate::mlperf::is_imported(record);
        let zone = if is_own { " UTC" } else { "" };
        Self {
            title: record
                .systemname
                .as_ref()
                .map_or(benchmark.into(), |name| format!("{name}: {benchmark}")),
            status: status_word(record),
            started: format!("{minute}{zone}, {}", show_seconds(record.elapsed_seconds)),
            error: record.error.as_deref(),
            answer: with_units_attached(&answer),
            options,
            devices,
            gpu_tables,
            stacks: stacks::of(record),
            cards: cards.map(|(label, name)| figure(label, name)).collect(),
            limits: limits(record),
            summary,
            warnings: record.warnings.iter().map(|warning| warning.message.as_str()).collect(),
            division: division_words(record),
            rules: rules.collect(),
            plots: if is_own { charts::plots(record) } else { Vec::new() },
            tiers: charts::tiers(record),
            metrics: record.metrics.names().map(|name| figure(name, name)).collect(),
            hosts: record.hosts.iter().filter(|_| is_own).map(host_rows).collect(),
            command: repeating_command(record),
            source: &entry.source,
            version: &record.version,
        }
    }
}
