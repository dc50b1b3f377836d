//! Trials as named figures. As in MLPerf's table, rates are means and percentiles the worst trial's
//! on the worst host.

use super::cache::Tier;
use super::metric::{self, Metric};
use super::plan::Qos;
use super::trial::Outcome;
use feedbench_core::latency::Latencies;
use feedbench_core::record::{Metrics, Record};
use feedbench_core::stats::{self, ratio};
use feedbench_harness::effort::Effort;

#[derive(Clone, Copy)]
pub struct Trials<'a>(pub &'a [Outcome]);

impl Trials<'_> {
    pub fn total(self, count: impl Fn(&Outcome) -> u64) -> u64 {
        self.0.iter().map(count).sum()
    }

    fn rates(self, count: impl Fn(&Outcome) -> u64) -> Vec<f64> {
        self.0.iter().filter_map(|trial| ratio(count(trial) as f64, trial.seconds)).collect()
    }

    /// Whether so many objects were evicted while in use that the tokens came too cheaply.
    pub fn skipped_many_reads(self) -> bool {
        let made = self.total(|trial| trial.cache.reads.iter().sum());
        self.total(|trial| trial.server.skipped_reads) > made / 100
    }

    pub fn effort(self) -> Effort {
        let mut all = Effort::default();
        self.0.iter().for_each(|trial| all.add(&trial.effort));
        all
    }

    pub fn metrics(self) -> Metrics {
        let effort = self.effort();
        let tokens = self.rates(|trial| trial.server.tokens);
        let io_rate =
            |trial: &Outcome| ratio(trial.server.tokens as f64, trial.cache.io_time as f64 / 1e9);
        let mut metrics = (effort.metrics())
            .with(metric::TOKENS_PER_SECOND, stats::mean(&tokens))
            .with(
                metric::TOKENS_STDEV_PER_SECOND,
                stats::stdev(&tokens).filter(|_| tokens.len() > 1),
            )
            .with(
                metric::OFFERED_TOKENS_PER_SECOND,
                stats::mean(&self.rates(|t| t.server.offered_tokens)),
            )
            .with(
                metric::TOKENS_PER_IO_SECOND,
                stats::mean(&self.0.iter().filter_map(io_rate).collect::<Vec<_>>()),
            )
            .with(metric::READ_BYTES_PER_SECOND, stats::mean(&self.rates(|trial| trial.read_bytes)))
            .with(
                metric::WRITE_BYTES_PER_SECOND,
                stats::mean(&self.rates(|t| t.cache.stored_bytes)),
            )
            .with(metric::READ_BYTES, effort.tally.totals.read_bytes)
            .with(metric::WRITE_BYTES, effort.tally.totals.written_bytes)
            .with(
                metric::STORAGE_PEAK_BYTES,
                self.0.iter().map(|t| t.cache.storage_peak_bytes).max(),
            )
            .with(
                metric::CACHED_BEFORE_READ_BYTES,
                self.0.iter().filter_map(|t| t.cached_bytes).max(),
            );
        let mut worst = percentiles(&Outcome::default());
        self.0.iter().for_each(|trial| worst.keep_largest(&trial.percentiles));
        metrics.extend("", worst);
        for (name, count) in COUNTS {
            metrics.set(name, self.total(count));
        }
        for qos in Qos::ALL {
            metrics.extend(metric::CLASSES[qos as usize], self.class_metrics(qos));
        }
        metrics
    }

    fn class_metrics(self, qos: Qos) -> Metrics {
        let classes = || self.0.iter().map(|trial| &trial.server.classes[qos as usize]);
        let offered: u64 = classes().map(|class| class.latency.count()).sum();
        let within: u64 = classes().map(|class| class.within_target).sum();
        Metrics::default()
            .with(metric::REQUESTS_OFFERED, offered)
            .with(metric::REQUESTS_COMPLETED, classes().map(|class| class.completed).sum::<u64>())
            .with(metric::REQUESTS_DROPPED, classes().map(|class| class.dropped).sum::<u64>())
            .with(metric::WITHIN_TARGET_PERCENT, ratio(100.0 * within as f64, offered as f64))
    }

    /// Pooled over the trials.
    pub fn record_histograms(self, prefix: &str, record: &mut Record) {
        let mut pool = |name: String, of: &dyn Fn(&Outcome) -> Latencies| {
            let mut all = Latencies::default();
            self.0.iter().for_each(|trial| all.merge(&of(trial)));
            record
                .histograms
                .extend(all.summary().map(|summary| (format!("{prefix}{name}"), summary)));
        };
        for (name, _, of) in DISTRIBUTIONS {
            pool(name.into(), &of);
        }
        for qos in Qos::ALL {
            pool(format!("{}_request", qos.name()), &|trial| {
                trial.server.classes[qos as usize].latency.clone()
            });
        }
    }
}

/// The percentiles of one host's trial.
pub fn percentiles(trial: &Outcome) -> Metrics {
    let mut metrics = Metrics::default();
    for (_, p95, of) in DISTRIBUTIONS {
        metrics.set(p95, of(trial).percentile_seconds(95.0));
    }
    for (class, prefix) in trial.server.classes.iter().zip(metric::CLASSES) {
        for (metric, percent) in [
            (metric::REQUEST_P50_SECONDS, 50.0),
            (metric::REQUEST_P95_SECONDS, 95.0),
            (metric::REQUEST_P99_SECONDS, 99.0),
            (metric::REQUEST_P999_SECONDS, 99.9),
            (metric::REQUEST_P9999_SECONDS, 99.99),
        ] {
            metrics.set(metric.behind(prefix), class.latency.percentile_seconds(percent));
        }
    }
    metrics
}

/// Moves that the trial's end overtook count where they show a stall. Most were merely cut short,
/// and would make the storage look faster.
fn with_stalls(whole: &Latencies, late: &Latencies) -> Latencies {
    let mut all = whole.clone();
    if late.percentile_seconds(100.0) > whole.percentile_seconds(100.0) {
        all.merge(late);
    }
    all
}

type Of<T> = fn(&Outcome) -> T;

/// Each one's histogram, and the metric of its 95th percentile.
const DISTRIBUTIONS: [(&str, Metric, Of<Latencies>); 6] = [
    ("read", metric::READ_P95_SECONDS, |trial| {
        with_stalls(&trial.cache.load, &trial.cache.late_load)
    }),
    ("read_device", metric::READ_DEVICE_P95_SECONDS, |trial| trial.cache.load_device.clone()),
    ("write", metric::WRITE_P95_SECONDS, |trial| {
        with_stalls(&trial.cache.store, &trial.cache.late_store)
    }),
    ("write_device", metric::WRITE_DEVICE_P95_SECONDS, |trial| trial.cache.store_device.clone()),
    ("request", metric::REQUEST_P95_SECONDS, |trial| trial.server.latency()),
    ("queue_wait", metric::QUEUE_WAIT_P95_SECONDS, |trial| trial.server.wait.clone()),
];

const COUNTS: [(Metric, Of<u64>); 20] = [
    (metric::REQUESTS_OFFERED, |trial| trial.server.offered()),
    (metric::REQUESTS_COMPLETED, |trial| trial.server.sum(|class| class.completed)),
    (metric::REQUESTS_UNFINISHED, |trial| trial.server.sum(|class| class.unfinished)),
    (metric::REQUESTS_DROPPED, |trial| trial.server.sum(|class| class.dropped)),
    (metric::GPU_READS, |trial| trial.cache.reads[Tier::Gpu as usize]),
    (metric::MEMORY_READS, |trial| trial.cache.reads[Tier::Memory as usize]),
    (metric::STORAGE_READS, |trial| trial.cache.reads[Tier::Storage as usize]),
    (metric::MISSED_READS, |trial| trial.cache.misses),
    (metric::SKIPPED_READS, |trial| trial.server.skipped_reads),
    (metric::HISTORY_READS, |trial| trial.server.history_reads),
    (metric::RETRIEVAL_READS, |trial| trial.server.retrieval_reads),
    (metric::PREFIX_HITS, |trial| trial.server.prefix_hits),
    (metric::GPU_WRITES, |trial| trial.cache.new_objects[Tier::Gpu as usize]),
    (metric::MEMORY_WRITES, |trial| trial.cache.new_objects[Tier::Memory as usize]),
    (metric::STORAGE_WRITES, |trial| trial.cache.new_objects[Tier::Storage as usize]),
    (metric::DEMOTIONS_TO_MEMORY, |trial| trial.cache.demotions_to[Tier::Memory as usize]),
    (metric::DEMOTIONS_TO_STORAGE, |trial| trial.cache.demotions_to[Tier::Storage as usize]),
    (metric::DEMOTED_TO_STORAGE_BYTES, |trial| trial.cache.demoted_to_storage_bytes),
    (metric::MEMORY_READ_BYTES, |trial| trial.cache.memory_read_bytes),
    (metric::EVICTIONS, |trial| trial.cache.evictions),
];
