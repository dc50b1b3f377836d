//! Which of a record's figures are compared.

use crate::gpu;
use feedbench_core::record::{Phase, Record};

pub(super) fn backend_names(record: &Record) -> Vec<&str> {
    let mut names: Vec<&str> = gpu::backends(record).map(|phase| phase.name.as_str()).collect();
    names.sort_unstable();
    names
}

/// The metrics that rank a record of its kind.
pub(super) fn ranked(record: &Record) -> Vec<String> {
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

/// The metric in each of a record's repeats: its runs, epochs, checkpoints or trials.
pub(super) fn repeats(record: &Record, metric: &str) -> Vec<f64> {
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
