//! Which checkpoints a training writes, and when.

use crate::checkpointing::goodput::{Failures, Goodput};
use crate::checkpointing::plan::{MOST_CHECKPOINTS, Run as Writes};
use crate::training::metric;
use crate::training::plan::Workload;
use feedbench_core::record::{Metrics, Record};
use feedbench_core::units::{show_count, show_plural, show_seconds};
use feedbench_core::{Error, Result};
use feedbench_plan::names::named;
use serde::{Deserialize, Serialize};

named!("checkpoint mode", Mode {
    Sync = "sync",
    Async = "async",
});

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Interval {
    /// Of compute, counted on through the epochs of a run. It becomes a number of steps, so that
    /// all accelerators stop after the same one.
    Seconds(f64),
    /// Counted anew in each epoch, as DLIO does.
    Steps(u64),
    Epochs {
        first: u64,
        every: u64,
    },
}

/// After which steps of an epoch the accelerators stop.
#[derive(Clone, Copy, Debug)]
pub struct Cadence {
    pub first: u64,
    pub every: u64,
}

impl Cadence {
    pub const fn once(step: u64) -> Self {
        Self { first: step, every: u64::MAX }
    }

    fn count_within(self, steps: u64) -> u64 {
        steps.checked_sub(self.first).map_or(0, |later| 1 + later / self.every)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoints {
    pub checkpoint_mode: Mode,
    pub checkpoint_interval: Interval,
    /// For how long an asynchronous checkpoint stops the steps, to be copied to the hosts' memory.
    pub stage_seconds: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failures: Option<Failures>,
    /// True if flags asked for them. DLIO's keys may name an epoch that a short run never reaches.
    #[serde(default)]
    pub are_required: bool,
    pub writes: Writes,
}

impl Checkpoints {
    pub fn of(record: &Record) -> Option<Self> {
        Self::deserialize(&record.plan["checkpoints"]).ok()
    }

    pub fn is_async(&self) -> bool {
        self.checkpoint_mode == Mode::Async
    }

    pub fn bytes(&self) -> u64 {
        self.writes.workload.layout.size().1
    }

    /// The factor by which the checkpoints were shrunk, if they were.
    pub fn scale(&self) -> Option<f64> {
        Some(self.writes.workload.layout.scale).filter(|&scale| scale < 1.0)
    }

    pub fn check(&self, workload: &Workload) -> Result<()> {
        let Interval::Seconds(seconds) = self.checkpoint_interval else { return Ok(()) };
        let step = workload.computation_seconds;
        if step == 0.0 {
            return Err(Error::input("--checkpoint-every needs a train.computation_time above 0"));
        }
        let parts = [("a step", step), ("staging a checkpoint for its write", self.stage_seconds)];
        match parts.into_iter().find(|(_, time)| seconds < *time) {
            None => Ok(()),
            Some((what, time)) => Err(Error::input(format!(
                "--checkpoint-every {} is shorter than {what}, which takes {}; give a longer interval",
                show_seconds(seconds),
                show_seconds(time)
            ))),
        }
    }

    pub fn steps_between(&self, workload: &Workload, accelerators: u64) -> u64 {
        match self.checkpoint_interval {
            Interval::Seconds(seconds) => (seconds / workload.computation_seconds).round() as u64,
            Interval::Steps(steps) => steps,
            Interval::Epochs { every, .. } => every * workload.steps_per_epoch(accelerators).max(1),
        }
    }

    /// The steps of an epoch with which a run holds two intervals.
    pub fn least_steps(&self, workload: &Workload) -> u64 {
        match self.checkpoint_interval {
            Interval::Seconds(_) => {
                self.steps_between(workload, 1).saturating_mul(2).div_ceil(workload.epochs)
            }
            Interval::Steps(steps) => steps,
            Interval::Epochs { .. } => 0,
        }
    }

    /// The compute between two checkpoints.
    pub fn interval_seconds(&self, workload: &Workload, accelerators: u64) -> f64 {
        self.steps_between(workload, accelerators) as f64 * workload.computation_seconds
    }

    /// For the epoch of this number, counted from 1 in each run.
    pub fn cadence(&self, epoch: u64, workload: &Workload, accelerators: u64) -> Cadence {
        let steps = workload.steps_per_epoch(accelerators);
        let every = self.steps_between(workload, accelerators);
        match self.checkpoint_interval {
            Interval::Seconds(_) => Cadence { first: every - (epoch - 1) * steps % every, every },
            Interval::Steps(_) => Cadence { first: every, every },
            Interval::Epochs { first, every } => {
                let is_due = epoch.checked_sub(first).is_some_and(|later| later % every == 0);
                Cadence::once(if is_due { steps } else { u64::MAX })
            }
        }
    }

    /// The most checkpoints that so many runs write, each of which lasts no longer than `limit`.
    pub fn count(
        &self,
        (workload, accelerators): (&Workload, u64),
        runs: u64,
        limit_seconds: Option<f64>,
    ) -> Result<u64> {
        let each_epoch = workload.steps_per_epoch(accelerators);
        let allowed = limit_seconds.map(|limit| (limit / workload.computation_seconds) as u64);
        let steps = allowed.unwrap_or(u64::MAX).min(each_epoch.saturating_mul(workload.epochs));
        let of_epoch = |epoch: u64| {
            let left = steps.saturating_sub((epoch - 1) * each_epoch);
            self.cadence(epoch, workload, accelerators).count_within(left.min(each_epoch))
        };
        let count = runs.saturating_mul((1..=workload.epochs).map(of_epoch).sum());
        let length = show_seconds(steps as f64 * workload.computation_seconds);
        let run = format!("a run of {} computes for {length}", show_plural(steps, "step"));
        match self.checkpoint_interval {
            Interval::Seconds(seconds) if count == 0 => Err(Error::input(format!(
                "{run}, so no checkpoint would be due after {}; raise train.epochs or --duration, \
                 or shorten --checkpoint-every",
                show_seconds(seconds)
            ))),
            _ if count == 0 && self.are_required => Err(Error::input(format!(
                "{run}, so no checkpoint would be due; raise train.epochs or --duration, or \
                 shorten the interval that the checkpoint.* keys give"
            ))),
            _ if count > MOST_CHECKPOINTS => Err(Error::input(format!(
                "{} checkpoints would be due, and {} are the most; give a longer interval",
                show_count(count),
                show_count(MOST_CHECKPOINTS)
            ))),
            _ => Ok(count),
        }
    }

    /// A wait for the checkpoint before is left out of the stall, since it depends on the interval.
    pub fn goodput(&self, measured: &Metrics) -> Option<Goodput> {
        let restore = measured.get(metric::CHECKPOINT_RESTORE_SECONDS)?;
        let (stall, drain) = match self.checkpoint_mode {
            Mode::Sync => (measured.get(metric::CHECKPOINT_STALL_SECONDS)?, 0.0),
            Mode::Async => (self.stage_seconds, measured.get(metric::CHECKPOINT_WRITE_SECONDS)?),
        };
        let goodput = Goodput::of_times(self.failures?, stall, drain, restore);
        (goodput.best_interval_seconds() > 0.0).then_some(goodput)
    }
}
