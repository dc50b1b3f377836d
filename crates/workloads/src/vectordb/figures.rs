//! Timed runs as named figures. There is no rate here without its recall.

use super::engine::{Pass, Reads, Steps};
use super::metric;
use feedbench_core::clock;
use feedbench_core::latency::Latencies;
use feedbench_core::record::{Metrics, Record};
use feedbench_core::stats::{self, ratio};
use feedbench_harness::effort::Effort;

#[derive(Clone)]
pub struct Scored {
    pub pass: Pass,
    pub list_size: u64,
    pub recall_percent: f64,
    /// How many different queries that is the mean of.
    pub queries_scored: u64,
    /// True if the recall is that of this run and all before it with the same list.
    pub is_cumulative: bool,
}

/// Runs with one size of the search list; at least one.
#[derive(Clone, Copy)]
pub struct Runs<'a>(pub &'a [Scored]);

impl<'a> Runs<'a> {
    /// The runs whose recalls make that of all.
    fn scoring(self) -> &'a [Scored] {
        let last = self.0.len().saturating_sub(1);
        if self.0.iter().any(|run| run.is_cumulative) { &self.0[last..] } else { self.0 }
    }

    pub fn queries_scored(self) -> Option<u64> {
        self.scoring().iter().map(|run| run.queries_scored).min()
    }

    pub fn effort(self) -> Effort {
        let mut all = Effort::default();
        self.0.iter().for_each(|run| all.add(&run.pass.effort));
        all
    }

    fn latency(self) -> Latencies {
        let mut all = Latencies::default();
        self.0.iter().for_each(|run| all.merge(&run.pass.query_stats.latency));
        all
    }

    fn total(self, count: impl Fn(&Pass) -> Option<u64>) -> Option<f64> {
        self.0.iter().map(|run| count(&run.pass)).sum::<Option<u64>>().map(|sum| sum as f64)
    }

    pub fn metrics(self) -> Metrics {
        let latency = self.latency();
        let seconds = self.0.iter().map(|run| clock::seconds(run.pass.query_stats.span)).sum();
        let answered = latency.count() as f64;
        let rate = |run: &Scored| {
            ratio(
                run.pass.query_stats.latency.count() as f64,
                clock::seconds(run.pass.query_stats.span),
            )
        };
        let rates: Vec<f64> = self.0.iter().filter_map(rate).collect();
        let recalls: Vec<f64> = self.scoring().iter().map(|run| run.recall_percent).collect();
        let reads = |of: fn(Reads) -> u64| self.total(|pass| pass.reads.map(of));
        let steps = |of: fn(Steps) -> u64| self.total(|pass| pass.steps.map(of));
        let over = |count: Option<f64>, whole: f64| ratio(count?, whole);
        let count = reads(|reads| reads.count);
        let bytes = reads(|reads| reads.bytes);
        let hits = steps(|steps| steps.cache_hits);
        let mut metrics = (self.effort().metrics())
            .with(metric::SEARCH_LIST, self.0[0].list_size)
            .with(metric::QUERIES_PER_SECOND, ratio(answered, seconds))
            .with(
                metric::QUERIES_STDEV_PER_SECOND,
                stats::stdev(&rates).filter(|_| rates.len() > 1),
            )
            .with(metric::RECALL_PERCENT, stats::mean(&recalls))
            .with(metric::QUERIES_ANSWERED, latency.count())
            .with(
                metric::QUERIES_FAILED,
                self.0.iter().map(|run| run.pass.query_stats.failed).sum::<u64>(),
            )
            .with(metric::QUERIES_SCORED, self.queries_scored())
            .with(metric::READ_BYTES, bytes.map(|bytes| bytes as u64))
            .with(metric::READ_BYTES_PER_SECOND, over(bytes, seconds))
            .with(metric::READ_IOPS, over(count, seconds))
            .with(metric::READS_PER_QUERY, over(count, answered))
            .with(metric::HOPS_PER_QUERY, over(steps(|steps| steps.hops), answered))
            .with(metric::CACHE_HITS_PER_QUERY, over(hits, answered))
            .with(
                metric::QUERIES_WAITING_MEAN,
                over(steps(|steps| steps.storage_wait), 1e9 * seconds),
            );
        metrics.set(metric::LATENCY_P50_SECONDS, latency.percentile_seconds(50.0));
        metrics.set(metric::LATENCY_P99_SECONDS, latency.percentile_seconds(99.0));
        metrics
    }

    pub fn record_histograms(self, record: &mut Record) {
        self.effort().record_histograms("", record);
        record
            .histograms
            .extend(self.latency().summary().map(|summary| ("query_latency".into(), summary)));
    }
}
