//! One measurement as named figures.

use feedbench_core::latency::Latencies;
use feedbench_core::record::Metrics;
use feedbench_core::stats::ratio;
use feedbench_raw::Account;

/// Of one device or of all.
pub fn of_account(account: &Account, seconds: f64, block_bytes: u64) -> Metrics {
    let mut all: Latencies = account.reads.clone();
    all.merge(&account.writes);
    let (summary, rate) = (all.summary(), |count: u64| ratio(count as f64, seconds));
    let operations = account.credited_reads + account.credited_writes;
    let mut metrics = rates(rate(operations), block_bytes)
        .with("operations", operations)
        .with("read_iops", rate(account.credited_reads))
        .with("write_iops", rate(account.credited_writes))
        .with("latency_mean_seconds", summary.map(|summary| summary.mean_seconds));
    for (name, percent) in [("p50", 50.0), ("p99", 99.0), ("p999", 99.9), ("max", 100.0)] {
        metrics.set(&format!("latency_{name}_seconds"), all.percentile_seconds(percent));
    }
    metrics
}

pub fn rates(iops: Option<f64>, block_bytes: u64) -> Metrics {
    Metrics::default()
        .with("iops", iops)
        .with("bytes_per_second", iops.map(|iops| iops * block_bytes as f64))
}

pub fn with_cost(metrics: Metrics, cores: Option<f64>, hertz: Option<f64>) -> Metrics {
    let each = cores.zip(metrics.get("iops")).and_then(|(cores, iops)| ratio(cores, iops));
    metrics
        .with("cpu_cores", cores)
        .with("cpu_seconds_per_io", each)
        .with("cpu_frequency_hertz", hertz)
}

pub struct Sample {
    pub metrics: Metrics,
    /// For each of the point's devices.
    pub of_devices: Vec<Metrics>,
    /// Of all devices; an outside program has none.
    pub account: Option<Account>,
    pub seconds: f64,
}
