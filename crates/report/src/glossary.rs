//! What each metric means, from the tables of the manual, so that the two cannot disagree.

use feedbench_core::record::Record;
use feedbench_core::units::{show_count, show_number, show_rate, show_seconds, show_size};
use std::sync::LazyLock;

const MANUAL: &str = include_str!("../results.md");
/// What can stand before a metric's name, and the workload whose metric it then is.
const GROUPS: [(&str, &str); 18] = [
    ("retinanet_", "training search"),
    ("unet3d_", "training search"),
    ("checkpoint_", "checkpointing run"),
    ("kvcache_", "kvcache run"),
    ("vectordb_", "vectordb run"),
    ("option1_", "kvcache run"),
    ("option2_", "kvcache run"),
    ("option3_", "kvcache run"),
    ("interactive_", "kvcache run"),
    ("responsive_", "kvcache run"),
    ("batch_", "kvcache run"),
    ("posix_", "dataset load"),
    ("io_uring_", "dataset load"),
    ("extent_", "dataset load"),
    ("cufile_", "dataset load"),
    ("aisio_cpu_", "dataset load"),
    ("aisio_gpu_", "dataset load"),
    ("aisio_p2p_", "dataset load"),
];

struct Row {
    table: &'static str,
    names: &'static str,
    meaning: &'static str,
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let section =
        MANUAL.split("\n## ").find(|section| section.starts_with("Metrics")).unwrap_or_default();
    let (mut table, mut rows) = ("", Vec::new());
    for cells in section.lines().filter_map(|line| line.strip_prefix("| ")?.strip_suffix('|')) {
        match cells.split_once('|').map(|(names, meaning)| (names, meaning.trim())) {
            Some((heading, "")) => table = heading,
            Some((names, meaning)) => rows.push(Row { table, names, meaning }),
            None => {}
        }
    }
    rows
});

/// Takes the marks and link targets out of Markdown.
fn plain(text: &str) -> String {
    let mut parts = text.split("](");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once(')').map_or(part, |(_, after)| after));
    std::iter::once(first).chain(rest).collect::<String>().replace(['`', '*', '['], "")
}

fn look_up(name: &str, command: &str) -> Option<&'static Row> {
    let mirrored = name.replacen("read_", "write_", 1);
    let spellings =
        [name.to_string(), name.replace("_p50_", "_p99_")].map(|name| format!("`{name}`"));
    let lists = |row: &&Row| {
        spellings.iter().any(|spelling| row.names.contains(spelling))
            || row.table.contains("has its `read_`") && row.names.contains(&format!("`{mirrored}`"))
    };
    let workload = command.split(' ').next().unwrap_or_default();
    let distance = |row: &&Row| {
        [command, workload, "Any"].iter().position(|word| row.table.contains(word)).unwrap_or(3)
    };
    ROWS.iter().filter(lists).min_by_key(distance)
}

/// A row that defines several metrics together names them all.
pub fn definition(record: &Record, name: &str) -> Option<String> {
    let row = look_up(name, &format!("{} {}", record.workload, record.command))
        .filter(|row| record.workload != "quick" || row.table.contains("quick"))
        .or_else(|| {
            GROUPS.iter().find_map(|(prefix, command)| look_up(name.strip_prefix(prefix)?, command))
        })?;
    let names =
        if row.names.contains(',') { format!("{}: ", row.names.trim()) } else { String::new() };
    Some(plain(&format!("{names}{}", row.meaning)))
}

/// A figure in the unit that its name states.
pub fn show(name: &str, value: f64) -> String {
    match name {
        _ if name.contains("bytes_per_second") => show_rate(value),
        _ if name.ends_with("_hertz") => format!("{} GHz", show_number(value / 1e9)),
        "cpu_seconds_per_io" if value < 1e-6 => format!("{} ns", show_number(value * 1e9)),
        _ if name.ends_with("bytes") || name.starts_with("bytes") => show_size(value),
        _ if name.ends_with("_seconds") || name.starts_with("cpu_seconds") => show_seconds(value),
        _ if name.ends_with("_percent") && !name.contains("au_") => format!("{value:.1}%"),
        // Never rounds a shortfall up to the threshold.
        _ if name.ends_with("_percent") => format!("{:.1}%", (value * 10.0 + 1e-6).floor() / 10.0),
        _ if value.fract() == 0.0 => show_count(value as u64),
        _ => show_number(value),
    }
}
