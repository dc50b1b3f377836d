//! Stops one reactor's steps for checkpoints, and tells when they may go on.

use super::Checkpointer;
use super::log::Activity;
use super::plan::Cadence;
use feedbench_core::clock::{self, Nanos};

#[derive(Clone)]
pub struct Stops {
    checkpointer: Checkpointer,
    /// `None` for checkpoints that are written while the steps stand still.
    stage: Option<Nanos>,
    next_step: u64,
    every: u64,
    next_number: u64,
    /// A trial is over once the checkpoint of this number is durable.
    last_number: Option<u64>,
    /// All reactors keep the same times, so one logs them.
    pub keeps_log: bool,
}

impl Stops {
    pub(super) fn new(checkpointer: &Checkpointer, cadence: Cadence, is_trial: bool) -> Self {
        let plan = &checkpointer.plan;
        let next_number = checkpointer.saves.count_handed_over() + 1;
        Self {
            checkpointer: checkpointer.clone(),
            stage: plan.is_async().then(|| clock::from_seconds(plan.stage_seconds)),
            next_step: cadence.first,
            every: cadence.every,
            next_number,
            last_number: is_trial.then_some(next_number),
            keeps_log: false,
        }
    }

    pub fn mark(&self, time: Nanos, activity: Activity) {
        if self.keeps_log {
            self.checkpointer.log().mark(time, activity, &self.checkpointer.saves);
        }
    }

    /// Returns true if the steps stop at `time`, now that so many are done.
    pub fn stop_after(&mut self, steps: u64, time: Nanos) -> bool {
        if steps < self.next_step {
            return false;
        }
        self.next_step = self.next_step.saturating_add(self.every);
        if self.keeps_log {
            self.checkpointer.log().stop(time);
        }
        true
    }

    /// When the steps that stopped at `since` go on, as soon as that is known. They have done so
    /// once this returns a time that is not after `now`.
    pub fn resume(&mut self, since: Nanos, now: Nanos) -> Option<Nanos> {
        let saves = &self.checkpointer.saves;
        let number = self.next_number;
        let resumed = match self.stage {
            None => {
                saves.hand_over(number, since);
                saves.written(number)?.durable.max(since)
            }
            // The hosts' memory holds one staged checkpoint, so the one before must have drained.
            Some(stage) if number > 1 => saves.written(number - 1)?.durable.max(since) + stage,
            Some(stage) => since + stage,
        };
        if resumed <= now {
            saves.hand_over(number, resumed);
            self.next_number += 1;
        }
        Some(resumed)
    }

    pub fn is_trial_over(&self, now: Nanos) -> bool {
        let passed = self.last_number.filter(|&number| number < self.next_number);
        let written = passed.and_then(|number| self.checkpointer.saves.written(number));
        written.is_some_and(|written| written.durable <= now)
    }
}
