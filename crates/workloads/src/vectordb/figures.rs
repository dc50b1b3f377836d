//! Timed runs as named figures. There is no rate here without its recall.

use super::engine::{Pass, Reads, Steps};
use crate::effort::Effort;
use feedbench_core::clock;
use feedbench_core::latency::Latencies;
use feedbench_core::record::{Metrics, Record};
use feedbench_core::stats::{self, ratio};

#[derive(Clone)]
pub struct Scored {
    pub pass: Pass,
    pub list_size: u64,
    pub recall_percent: f64,
    /// How many different queries that is the mean of.
    pub queries_scored: u64,
}

/// Runs with one size of the search list; at least one.
#[derive(Clone, Copy)]
pub struct Runs<'a>(pub &'a [Scored]);

impl Runs<'_> {
    pub fn effort(self) -> Effort {
        let mut all = Effort::default();
        self.0.iter().for_each(|run| all.add(&run.pass.effort));
        all
    }

    fn latency(self) -> Latencies {
        let mut all = Latencies::default();
        self.0.iter().for_each(|run| all.merge(&run.pass.sheet.latency));
        all
    }

    fn total(self, count: impl Fn(&Pass) -> Option<u64>) -> Option<f64> {
        self.0.iter().map(|run| count(&run.pass)).sum::<Option<u64>>().map(|sum| sum as f64)
    }

    pub fn metrics(self) -> Metrics {
        let (latency, seconds) =
            (self.latency(), self.0.iter().map(|run| clock::seconds(run.pass.sheet.span)).sum());
        let answered = latency.count() as f64;
        let rate = |run: &Scored| {
            ratio(run.pass.sheet.latency.count() as f64, clock::seconds(run.pass.sheet.span))
        };
        let rates: Vec<f64> = self.0.iter().filter_map(rate).collect();
        let recalls: Vec<f64> = self.0.iter().map(|run| run.recall_percent).collect();
        let reads = |of: fn(Reads) -> u64| self.total(|pass| pass.reads.map(of));
        let steps = |of: fn(Steps) -> u64| self.total(|pass| pass.steps.map(of));
        let over = |count: Option<f64>, whole: f64| ratio(count?, whole);
        let (count, bytes, hits) = (
            reads(|reads| reads.count),
            reads(|reads| reads.bytes),
            steps(|steps| steps.cache_hits),
        );
        let mut metrics = (self.effort().metrics())
            .with("search_list", self.0[0].list_size)
            .with("queries_per_second", ratio(answered, seconds))
            .with("queries_stdev_per_second", stats::stdev(&rates).filter(|_| rates.len() > 1))
            .with("recall_percent", stats::mean(&recalls))
            .with("queries_answered", latency.count())
            .with("queries_failed", self.0.iter().map(|run| run.pass.sheet.failed).sum::<u64>())
            .with("queries_scored", self.0.iter().map(|run| run.queries_scored).min())
            .with("read_bytes", bytes.map(|bytes| bytes as u64))
            .with("read_bytes_per_second", over(bytes, seconds))
            .with("read_iops", over(count, seconds))
            .with("reads_per_query", over(count, answered))
            .with("hops_per_query", over(steps(|steps| steps.hops), answered))
            .with("cache_hits_per_query", over(hits, answered))
            .with("queries_waiting_mean", over(steps(|steps| steps.storage_wait), 1e9 * seconds));
        for percent in [50, 99] {
            metrics.set(
                &format!("latency_p{percent}_seconds"),
                latency.percentile_seconds(percent.into()),
            );
        }
        metrics
    }

    pub fn record_histograms(self, record: &mut Record) {
        self.effort().record_histograms("", record);
        record
            .histograms
            .extend(self.latency().summary().map(|summary| ("query_latency".into(), summary)));
    }
}
