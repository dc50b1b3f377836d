//! One measurement as named figures.

use super::metric;
use feedbench_core::latency::Latencies;
use feedbench_core::record::Metrics;
use feedbench_core::stats::ratio;
use feedbench_harness::effort::Effort;
use feedbench_raw::Stats;

/// Of one device or of all.
pub fn of_account(account: &Stats, seconds: f64, block_bytes: u64) -> Metrics {
    let mut all: Latencies = account.reads.clone();
    all.merge(&account.writes);
    let summary = all.summary();
    let rate = |count: u64| ratio(count as f64, seconds);
    let reads = account.credited_reads;
    let writes = account.credited_writes;
    let mut metrics = rates(rate(reads + writes), block_bytes)
        .with(metric::OPERATIONS, reads + writes)
        .with(metric::READ_IOPS, rate(reads))
        .with(metric::WRITE_IOPS, rate(writes))
        .with(metric::LATENCY_MEAN_SECONDS, summary.map(|summary| summary.mean_seconds));
    for (metric, percent) in [
        (metric::LATENCY_P50_SECONDS, 50.0),
        (metric::LATENCY_P99_SECONDS, 99.0),
        (metric::LATENCY_P999_SECONDS, 99.9),
        (metric::LATENCY_MAX_SECONDS, 100.0),
    ] {
        metrics.set(metric, all.percentile_seconds(percent));
    }
    metrics
}

pub fn rates(iops: Option<f64>, block_bytes: u64) -> Metrics {
    Metrics::default()
        .with(metric::IOPS, iops)
        .with(metric::BYTES_PER_SECOND, iops.map(|iops| iops * block_bytes as f64))
}

pub fn with_cost(metrics: Metrics, cores: Option<f64>, hertz: Option<f64>) -> Metrics {
    let each = cores.zip(metrics.get(metric::IOPS)).and_then(|(cores, iops)| ratio(cores, iops));
    metrics
        .with(metric::CPU_CORES, cores)
        .with(metric::CPU_SECONDS_PER_IO, each)
        .with(metric::CPU_FREQUENCY_HERTZ, hertz)
}

#[derive(Clone, Default)]
pub struct Sample {
    pub metrics: Metrics,
    /// For each of the point's devices.
    pub of_devices: Vec<Metrics>,
    /// Of all devices; an outside program has none.
    pub account: Option<Stats>,
    pub seconds: f64,
    /// This host's. That of an outside program is empty.
    pub effort: Effort,
    /// True if this host's memory is known to have done some of the storage's work.
    pub used_cache: bool,
}
