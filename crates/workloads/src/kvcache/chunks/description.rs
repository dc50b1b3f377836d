//! What the renderers are told of the records of a cache in an engine's layout.

pub use super::summary::summarize;

use crate::kvcache::metric::{self, Metric};
use feedbench_core::record::Record;
use feedbench_core::units::{show_number, show_rate, show_seconds, show_size};
use feedbench_report::Card;
use feedbench_report::charts::{self, Axis, Plot, Scale};
use feedbench_report::compare::{Ranked, Ranking};
use feedbench_report::sheet::{PER_GIB, Row};

pub const CARDS: [Card; 7] = [
    ("Most requests/s", metric::MAX_REQUESTS_PER_SECOND),
    ("Hit rate", metric::PREFIX_HIT_PERCENT),
    ("P95 load time", metric::LOAD_P95_SECONDS),
    ("Worth reading", metric::WORTH_READING_PERCENT),
    ("Read rate", metric::READ_BYTES_PER_SECOND),
    ("Write rate", metric::WRITE_BYTES_PER_SECOND),
    ("Written a day", metric::WRITTEN_BYTES_PER_DAY),
];

pub fn applies(record: &Record) -> bool {
    record.plan["layout"].is_string()
}

pub fn columns(row: &mut Row) {
    let plan = &row.record.plan;
    row.text("Layout", plan["layout"].as_str());
    row.extensive("Most Requests/s", metric::MAX_REQUESTS_PER_SECOND, 1.0);
    row.metric("Prefix Hits (%)", metric::PREFIX_HIT_PERCENT, 1.0);
    row.metric("P95 Load Time (ms)", metric::LOAD_P95_SECONDS, 1e3);
    row.extensive("Chunk Read B/W (GiB/s)", metric::READ_BYTES_PER_SECOND, PER_GIB);
    row.extensive("Chunk Write B/W (GiB/s)", metric::WRITE_BYTES_PER_SECOND, PER_GIB);
}

/// Where the load sets the pace, storages that keep up all move the same bytes, and differ in their times.
pub fn ranking(record: &Record) -> Ranking {
    let load_time = "P95 load time";
    let served = "Requests/s";
    let metrics = match &record.plan {
        plan if plan["target_p95_seconds"].is_number() => {
            vec![Ranked::headline("Most requests/s", metric::MAX_REQUESTS_PER_SECOND)]
        }
        plan if plan["load"]["speedup"] == 0.0 => vec![
            Ranked::headline(served, metric::REQUESTS_PER_SECOND),
            Ranked::detail(load_time, metric::LOAD_P95_SECONDS),
        ],
        _ => vec![
            Ranked::headline(load_time, metric::LOAD_P95_SECONDS),
            Ranked::detail(served, metric::REQUESTS_PER_SECOND),
        ],
    };
    let hits = Ranked::detail("Hit rate", metric::PREFIX_HIT_PERCENT);
    let defining = [
        "layout",
        "architecture",
        "scale",
        "chunk_tokens",
        "tensor_parallel",
        "memory_bytes",
        "capacity",
        "load",
        "trial_seconds",
        "target_p95_seconds",
    ];
    Ranking::new(metrics.into_iter().chain([hits]), &defining)
}

pub fn plots(record: &Record) -> Vec<Plot> {
    let by_capacity = |name, figure: Metric| {
        let points = record.phases_of("capacity").map(|phase| &phase.metrics);
        charts::series(name, charts::curve(points, metric::STORAGE_CAPACITY_BYTES, figure))
    };
    let capacity = Axis { label: "Capacity", scale: Scale::LogBytes, show: show_size };
    let hits = Plot::new(
        "Hit rate by capacity",
        "The share of the requests' chunks that an LRU cache of this size has. Where the curve flattens, more capacity buys nothing.",
        [capacity, Axis { label: "Hit rate", scale: Scale::Percent, show: charts::percent }],
        vec![by_capacity("Hit rate", metric::PREFIX_HIT_PERCENT)],
        &[],
    );
    let bandwidth = Plot::new(
        "Bandwidth by capacity",
        "The mean rates that the load asks of the storage. Bursts ask for more.",
        [capacity, Axis { label: "", scale: Scale::Bytes, show: show_rate }],
        vec![
            by_capacity("Read", metric::NEEDED_READ_BYTES_PER_SECOND),
            by_capacity("Write", metric::NEEDED_WRITE_BYTES_PER_SECOND),
        ],
        &[],
    );
    let trials = record.trials.iter().map(|trial| &trial.metrics);
    let search = Plot::new(
        "The search",
        "Each point is a trial, and the dashed line the target.",
        [
            Axis { label: "Requests/s", scale: Scale::Log, show: show_number },
            Axis { label: "P95", scale: Scale::Log, show: show_seconds },
        ],
        vec![charts::series(
            "P95",
            charts::curve(trials, metric::OFFERED_REQUESTS_PER_SECOND, metric::LOAD_P95_SECONDS),
        )],
        record.plan["target_p95_seconds"].as_f64().map(|time| ("target", time)).as_slice(),
    );
    let is_of_prefixes = |name: &&str| ["load", "recompute"].contains(name);
    let note = "Further left is faster. The storage is worth reading where loading lies left of computing again.";
    let prefixes =
        charts::latencies(record, "Loading a prefix, or computing it again", note, |name| {
            Some(name).filter(is_of_prefixes)
        });
    let files = charts::latencies(record, "Latency", charts::REACTOR_NOTE, |name| {
        Some(name).filter(|it| !is_of_prefixes(it))
    });
    [hits, bandwidth, search, prefixes, charts::throughput(record), files]
        .into_iter()
        .flatten()
        .collect()
}
