//! The figures of the checkpoints that were written, or of those that were read.

use super::metric;
use super::metric::OfDirection;
use super::pass::RankTime;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::stats::{self, ratio};
use feedbench_harness::effort::Effort;
use std::collections::HashMap;

/// Ranks whose bytes differ by less are peers. The layout gives some a third more than others.
const PEER_BYTES_FACTOR: f64 = 1.1;
/// A rank that takes this much longer than the median of its peers is a straggler.
const STRAGGLER_FACTOR: f64 = 1.2;

pub struct Figures {
    direction: &'static OfDirection,
    checkpoint_bytes: u64,
    rank_bytes: Vec<u64>,
    /// For each checkpoint: until the slowest rank ended, and until rank 0 did.
    seconds: Vec<f64>,
    rank0_seconds: Vec<f64>,
    /// For each checkpoint that has a commit: from the end of the slowest rank until that was done.
    pub commit_seconds: Vec<f64>,
    /// For each rank, summed over the checkpoints.
    ranks: Vec<RankTime>,
    /// Of unfinished passes too.
    pub effort: Effort,
}

fn seconds_of(times: &[RankTime], part: fn(&RankTime) -> Nanos) -> Vec<f64> {
    times.iter().map(|time| clock::seconds(part(time))).collect()
}

fn total(bytes: &[u64]) -> u64 {
    bytes.iter().copied().fold(0, u64::saturating_add)
}

impl Figures {
    pub fn new(direction: &'static OfDirection, rank_bytes: Vec<u64>) -> Self {
        Self {
            direction,
            checkpoint_bytes: total(&rank_bytes),
            rank_bytes,
            seconds: Vec::new(),
            rank0_seconds: Vec::new(),
            commit_seconds: Vec::new(),
            ranks: Vec::new(),
            effort: Effort::default(),
        }
    }

    /// Rates count each byte of the checkpoint once, however many ranks read it.
    pub fn of_checkpoint(self, checkpoint_bytes: u64) -> Self {
        Self { checkpoint_bytes, ..self }
    }

    /// The bytes that all ranks together move in one pass.
    pub fn moved_bytes(&self) -> u64 {
        total(&self.rank_bytes)
    }

    /// Adds a whole pass, and describes it.
    pub fn add(&mut self, step: u64, times: &[RankTime]) -> Phase {
        self.ranks.resize(times.len(), RankTime::default());
        for (sum, time) in self.ranks.iter_mut().zip(times) {
            *sum = RankTime {
                total: sum.total + time.total,
                coordinating: sum.coordinating + time.coordinating,
                sync: sum.sync + time.sync,
                stall: sum.stall + time.stall,
            };
        }
        let own = seconds_of(times, RankTime::own);
        let slowest = stats::max(&own).unwrap_or(0.0);
        let rank0_seconds = clock::seconds(times[0].total);
        let seconds = slowest.max(rank0_seconds);
        self.seconds.push(seconds);
        self.rank0_seconds.push(rank0_seconds);
        self.commit_seconds.extend((times[0].coordinating > 0).then_some(seconds - slowest));
        let mut metrics = Metrics::default()
            .with(metric::STEP, step)
            .with(metric::BYTES_PER_SECOND, ratio(self.checkpoint_bytes as f64, seconds))
            .with(metric::RANK0_SECONDS, rank0_seconds)
            .with(metric::RANK_MIN_SECONDS, stats::min(&own))
            .with(metric::RANK_MEDIAN_SECONDS, stats::median(&own))
            .with(
                metric::SLOWEST_RANK,
                own.iter().position(|&time| time == slowest).map(|rank| rank as u64),
            );
        if self.direction.kind == "write" {
            metrics.set(metric::FSYNC_SECONDS, stats::mean(&seconds_of(times, |time| time.sync)));
        }
        let name = format!("{} {}", self.direction.kind, self.seconds.len());
        Phase { kind: self.direction.kind.into(), name, counted: true, seconds, metrics }
    }

    /// The bytes and the seconds of each checkpoint.
    pub fn repeats(&self) -> impl Iterator<Item = (u64, f64)> {
        self.seconds.iter().map(|&seconds| (self.checkpoint_bytes, seconds))
    }

    /// Each rank's mean over the checkpoints.
    pub fn rank_means(&self, part: fn(&RankTime) -> Nanos) -> Vec<f64> {
        seconds_of(&self.ranks, part).iter().map(|sum| sum / self.seconds.len() as f64).collect()
    }

    /// The share of the ranks' time in which they waited for payload.
    pub fn stall_percent(&self) -> Option<f64> {
        let sum = |part| seconds_of(&self.ranks, part).iter().sum::<f64>();
        ratio(100.0 * sum(|time| time.stall), sum(RankTime::own))
    }

    /// For each rank, whether it is one; empty if nothing was measured.
    pub fn stragglers(&self) -> Vec<bool> {
        let means = self.rank_means(RankTime::own);
        let ranks = || means.iter().copied().zip(self.rank_bytes.iter().copied());
        let median_of_peers = |bytes: u64| {
            let alike =
                |other: u64| other.max(bytes) as f64 <= PEER_BYTES_FACTOR * other.min(bytes) as f64;
            let peers: Vec<f64> = ranks().filter(|rank| alike(rank.1)).map(|rank| rank.0).collect();
            stats::median(&peers).unwrap_or(0.0)
        };
        let mut medians = HashMap::new();
        let lags = |(seconds, bytes)| {
            seconds
                > STRAGGLER_FACTOR * *medians.entry(bytes).or_insert_with(|| median_of_peers(bytes))
        };
        ranks().map(lags).collect()
    }

    /// The reference's rate is a mean of rates, which one fast checkpoint can lift far above
    /// bytes over time. Only the figure that is named after it is computed so.
    pub fn metrics(&self) -> Metrics {
        let rates = |seconds: &[f64]| -> Vec<f64> {
            seconds
                .iter()
                .filter_map(|&seconds| ratio(self.checkpoint_bytes as f64, seconds))
                .collect()
        };
        let spread = |values: &[f64]| stats::stdev(values).filter(|_| values.len() > 1);
        let ranks = self.rank_means(RankTime::own);
        let median = stats::median(&ranks);
        let stragglers =
            median.map(|_| self.stragglers().into_iter().filter(|&lags| lags).count() as u64);
        let rate =
            stats::mean(&self.seconds).and_then(|mean| ratio(self.checkpoint_bytes as f64, mean));
        let of = self.direction;
        Metrics::default()
            .with(of.seconds, stats::mean(&self.seconds))
            .with(of.stdev_seconds, spread(&self.seconds))
            .with(of.bytes_per_second, rate)
            .with(of.stdev_bytes_per_second, spread(&rates(&self.seconds)))
            .with(of.rank0_seconds, stats::mean(&self.rank0_seconds))
            .with(of.rank0_bytes_per_second, stats::mean(&rates(&self.rank0_seconds)))
            .with(of.rank_min_seconds, stats::min(&ranks))
            .with(of.rank_median_seconds, median)
            .with(of.rank_max_seconds, stats::max(&ranks))
            .with(of.stragglers, stragglers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_fast_checkpoint_lifts_only_the_references_rate() {
        let mut figures = Figures::new(&metric::WRITES, vec![100]);
        for seconds in [1, 9] {
            figures.add(1, &[RankTime { total: seconds * clock::SECOND, ..RankTime::default() }]);
        }
        assert_eq!(figures.metrics().named("write_bytes_per_second"), Some(200.0 / 10.0));
        let mean_of_rates = (100.0 + 100.0 / 9.0) / 2.0;
        assert_eq!(figures.metrics().named("write_rank0_bytes_per_second"), Some(mean_of_rates));
    }
}
