//! Trials as named figures. As in MLPerf's table, rates are means and percentiles the worst trial's
//! on the worst host.

use super::cache::Tier;
use super::trial::Outcome;
use crate::effort::Effort;
use feedbench_core::latency::Latencies;
use feedbench_core::record::{Metrics, Record};
use feedbench_core::stats::{self, ratio};
use feedbench_plan::kvcache::Qos;

/// The columns of MLPerf's table.
pub const COLUMNS: [&str; 4] =
    ["tokens_per_second", "read_bytes_per_second", "write_bytes_per_second", "read_p95_seconds"];

#[derive(Clone, Copy)]
pub struct Trials<'a>(pub &'a [Outcome]);

impl Trials<'_> {
    pub fn total(self, count: impl Fn(&Outcome) -> u64) -> u64 {
        self.0.iter().map(count).sum()
    }

    fn rates(self, count: impl Fn(&Outcome) -> u64) -> Vec<f64> {
        self.0.iter().filter_map(|trial| ratio(count(trial) as f64, trial.seconds)).collect()
    }

    fn worst(self, name: &str) -> Option<f64> {
        self.0.iter().filter_map(|trial| trial.percentiles.get(name).copied()).reduce(f64::max)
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
        let (effort, tokens) = (self.effort(), self.rates(|trial| trial.server.tokens));
        let io_rate =
            |trial: &Outcome| ratio(trial.server.tokens as f64, trial.cache.io_time as f64 / 1e9);
        let mut metrics = (effort.metrics())
            .with("tokens_per_second", stats::mean(&tokens))
            .with("tokens_stdev_per_second", stats::stdev(&tokens).filter(|_| tokens.len() > 1))
            .with(
                "offered_tokens_per_second",
                stats::mean(&self.rates(|t| t.server.offered_tokens)),
            )
            .with(
                "tokens_per_io_second",
                stats::mean(&self.0.iter().filter_map(io_rate).collect::<Vec<_>>()),
            )
            .with("read_bytes_per_second", stats::mean(&self.rates(|trial| trial.read_bytes)))
            .with("write_bytes_per_second", stats::mean(&self.rates(|t| t.cache.stored_bytes)))
            .with("read_bytes", effort.tally.totals.read_bytes)
            .with("write_bytes", effort.tally.totals.written_bytes)
            .with("storage_peak_bytes", self.0.iter().map(|t| t.cache.storage_peak_bytes).max())
            .with("cached_before_read_bytes", self.0.iter().filter_map(|t| t.cached_bytes).max());
        for (name, _) in percentiles(&Outcome::default()) {
            metrics.set(&name, self.worst(&name));
        }
        for (name, count) in COUNTS {
            metrics.set(name, self.total(count));
        }
        for qos in Qos::ALL {
            metrics.extend(&format!("{}_", qos.name()), self.class_metrics(qos));
        }
        metrics
    }

    fn class_metrics(self, qos: Qos) -> Metrics {
        let classes = || self.0.iter().map(|trial| &trial.server.classes[qos as usize]);
        let offered: u64 = classes().map(|class| class.latency.count()).sum();
        let within: u64 = classes().map(|class| class.within_target).sum();
        Metrics::default()
            .with("requests_offered", offered)
            .with("requests_completed", classes().map(|class| class.completed).sum::<u64>())
            .with("requests_dropped", classes().map(|class| class.dropped).sum::<u64>())
            .with("within_target_percent", ratio(100.0 * within as f64, offered as f64))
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
        for (name, of) in DISTRIBUTIONS {
            pool(name.into(), &of);
        }
        for qos in Qos::ALL {
            pool(format!("{}_request", qos.name()), &|trial| {
                trial.server.classes[qos as usize].latency.clone()
            });
        }
    }
}

/// Those of one host's trial, by their metrics' names.
pub fn percentiles(trial: &Outcome) -> impl Iterator<Item = (String, Option<f64>)> {
    let overall = DISTRIBUTIONS
        .map(|(name, of)| (format!("{name}_p95_seconds"), of(trial).percentile_seconds(95.0)));
    let of_class = |qos: Qos| {
        let latency = &trial.server.classes[qos as usize].latency;
        [("50", 50.0), ("95", 95.0), ("99", 99.0), ("999", 99.9), ("9999", 99.99)].map(
            |(name, percent)| {
                (
                    format!("{}_request_p{name}_seconds", qos.name()),
                    latency.percentile_seconds(percent),
                )
            },
        )
    };
    overall.into_iter().chain(Qos::ALL.into_iter().flat_map(of_class))
}

type Named<T> = (&'static str, fn(&Outcome) -> T);

const DISTRIBUTIONS: [Named<Latencies>; 6] = [
    ("read", |trial| trial.cache.load.clone()),
    ("read_device", |trial| trial.cache.load_device.clone()),
    ("write", |trial| trial.cache.store.clone()),
    ("write_device", |trial| trial.cache.store_device.clone()),
    ("request", |trial| trial.server.latency()),
    ("queue_wait", |trial| trial.server.wait.clone()),
];

const COUNTS: [Named<u64>; 20] = [
    ("requests_offered", |trial| trial.server.offered()),
    ("requests_completed", |trial| trial.server.sum(|class| class.completed)),
    ("requests_unfinished", |trial| trial.server.sum(|class| class.unfinished)),
    ("requests_dropped", |trial| trial.server.sum(|class| class.dropped)),
    ("gpu_reads", |trial| trial.cache.reads[Tier::Gpu as usize]),
    ("memory_reads", |trial| trial.cache.reads[Tier::Memory as usize]),
    ("storage_reads", |trial| trial.cache.reads[Tier::Storage as usize]),
    ("missed_reads", |trial| trial.cache.misses),
    ("skipped_reads", |trial| trial.server.skipped_reads),
    ("history_reads", |trial| trial.server.history_reads),
    ("retrieval_reads", |trial| trial.server.retrieval_reads),
    ("prefix_hits", |trial| trial.server.prefix_hits),
    ("gpu_writes", |trial| trial.cache.new_objects[Tier::Gpu as usize]),
    ("memory_writes", |trial| trial.cache.new_objects[Tier::Memory as usize]),
    ("storage_writes", |trial| trial.cache.new_objects[Tier::Storage as usize]),
    ("demotions_to_memory", |trial| trial.cache.demotions_to[Tier::Memory as usize]),
    ("demotions_to_storage", |trial| trial.cache.demotions_to[Tier::Storage as usize]),
    ("demoted_to_storage_bytes", |trial| trial.cache.demoted_to_storage_bytes),
    ("memory_read_bytes", |trial| trial.cache.memory_read_bytes),
    ("evictions", |trial| trial.cache.evictions),
];
