//! What checkpoints cost a training, from the log of its steps and the times of the writes.

use super::log::{Log, Position};
use super::plan::Checkpoints;
use crate::checkpointing::saves::Saves;
use crate::training::metric;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::stats::{self, ratio};
use std::ops::Range;

/// One checkpoint. Times are in seconds.
#[derive(Clone, Debug)]
pub struct Cost {
    pub number: u64,
    pub stopped_at: Nanos,
    pub stall: f64,
    pub until_durable: f64,
    pub write: f64,
    /// The training from its stop until it was durable, without what the one before it covers.
    window: Range<Position>,
    /// The time of that, and the part of it in which the accelerators computed.
    elapsed: f64,
    computed: f64,
    /// False if the training ended first, so that some of the write had no reads beside it.
    pub is_whole: bool,
    stopped_in: Position,
}

pub fn costs(plan: &Checkpoints, log: &Log, saves: &Saves) -> Vec<Cost> {
    let (ended, end) = log.latest();
    let mut all = Vec::new();
    let mut drained = (0, Position::default());
    for (stop, number) in log.stops.iter().zip(1..) {
        let Some(written) = saves.written(number) else { break };
        let until_durable = clock::seconds(written.durable.saturating_sub(stop.at));
        let from = stop.position.max(drained.1);
        let to = stop.when_durable.unwrap_or(end).max(from);
        let backlog = clock::seconds(Nanos::saturating_sub(drained.0, stop.at));
        let is_async = plan.is_async();
        all.push(Cost {
            number,
            stopped_at: stop.at,
            stall: if is_async { backlog + plan.stage_seconds } else { until_durable },
            until_durable,
            write: clock::seconds(written.durable - written.began),
            window: from..to,
            // A run's time limit may have cut the stall short.
            elapsed: if is_async {
                clock::seconds(to.elapsed - from.elapsed)
            } else {
                until_durable
            },
            computed: clock::seconds(to.computed - from.computed),
            is_whole: !is_async || written.durable <= ended && !stop.outlasts_run,
            stopped_in: stop.position,
        });
        drained = (written.durable, to);
    }
    all
}

impl Cost {
    /// A stop after an epoch's last step belongs to that epoch.
    pub fn lies_in(&self, epochs: &[Range<Position>]) -> bool {
        epochs.iter().any(|epoch| (epoch.start..epoch.end).contains(&self.stopped_in))
    }

    pub fn phase(&self, counted: bool, began_seconds: f64) -> Phase {
        let metrics = (means(&[self]))
            .with(metric::BEGAN_SECONDS, began_seconds)
            .with(metric::AU_DURING_CHECKPOINT_PERCENT, ratio(100.0 * self.computed, self.elapsed));
        let name = format!("checkpoint {}", self.number);
        Phase { kind: "checkpoint".into(), name, counted, seconds: self.until_durable, metrics }
    }
}

fn mean(costs: &[&Cost], of: fn(&Cost) -> f64) -> Option<f64> {
    stats::mean(&costs.iter().map(|cost| of(cost)).collect::<Vec<_>>())
}

fn means(costs: &[&Cost]) -> Metrics {
    Metrics::default()
        .with(metric::CHECKPOINT_STALL_SECONDS, mean(costs, |cost| cost.stall))
        .with(metric::CHECKPOINT_DURABLE_SECONDS, mean(costs, |cost| cost.until_durable))
        .with(metric::CHECKPOINT_WRITE_SECONDS, mean(costs, |cost| cost.write))
}

/// The share of the epochs' time outside all checkpoints in which the accelerators computed.
pub fn au_outside(costs: &[Cost], epochs: &[Range<Position>]) -> Option<f64> {
    let outside = |part: fn(&Position) -> Nanos| {
        let of_epoch = |epoch: &Range<Position>| {
            let [start, end] = [&epoch.start, &epoch.end].map(part);
            let within = |position| part(position).clamp(start, end);
            let covered = costs.iter().map(|it| within(&it.window.end) - within(&it.window.start));
            end - start - covered.sum::<Nanos>()
        };
        epochs.iter().map(of_epoch).sum::<Nanos>() as f64
    };
    ratio(outside(|position| position.computed), outside(|position| position.elapsed))
}

/// The figures of these checkpoints, which come after each `interval` seconds of compute.
pub fn metrics(costs: &[&Cost], bytes: u64, interval: f64, au_outside: Option<f64>) -> Metrics {
    let elapsed = mean(costs, |cost| cost.elapsed);
    let computed = mean(costs, |cost| cost.computed);
    let window = elapsed.zip(computed).filter(|_| costs.iter().all(|cost| cost.is_whole));
    // A run seldom holds a whole number of intervals, and the odd part has no checkpoint.
    let of_interval = window.filter(|_| interval > 0.0).and_then(|(elapsed, computed)| {
        let rest = (interval - computed).max(0.0) / au_outside.unwrap_or(1.0);
        ratio(100.0 * interval, elapsed + rest)
    });
    let during = computed.zip(elapsed).and_then(|(part, whole)| ratio(100.0 * part, whole));
    let rate = mean(costs, |cost| cost.write).and_then(|seconds| ratio(bytes as f64, seconds));
    means(costs)
        .with(metric::CHECKPOINT_BYTES, bytes)
        .with(metric::CHECKPOINT_INTERVAL_SECONDS, interval)
        .with(metric::CHECKPOINT_WRITE_BYTES_PER_SECOND, rate)
        .with(metric::AU_DURING_CHECKPOINT_PERCENT, during)
        .with(metric::AU_OUTSIDE_CHECKPOINT_PERCENT, au_outside.map(|share| 100.0 * share))
        .with(metric::AU_WHOLE_INTERVAL_PERCENT, of_interval)
}
