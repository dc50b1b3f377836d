//! The step loop of one reactor's accelerators: wait for a batch, compute, meet at the barrier.
//!
//! An accelerator computes from the moment that it really took its batch. So the barrier opens one
//! compute time after the last take on any reactor, and lateness is never made up for.

use super::checkpoints::{Activity, Stops};
use feedbench_core::clock::{NEVER, Nanos};
use feedbench_io::reactor::{Rendezvous, Totals};
use std::ops::Range;
use std::sync::Arc;

/// Where accelerators' idle time went, summed over them. The first step's wait is kept apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Idle {
    pub storage: u128,
    pub barrier: u128,
    /// The reactor began a step later than it was due.
    pub client: u128,
    pub checkpoint: u128,
}

/// What one reactor measured.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// Steps that every accelerator computed.
    pub steps: u64,
    pub wall: Nanos,
    /// For each accelerator, how long its first batch took.
    pub first_waits: Vec<Nanos>,
    pub idle: Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Unborn,
    /// Waiting for the other reactors: at the start, or to learn when the barrier opens.
    Arrived,
    Computing {
        until: Nanos,
    },
    Loading {
        since: Nanos,
    },
    /// Standing still for a checkpoint.
    Stopped {
        since: Nanos,
    },
}

/// What the owner of the loop must do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cue {
    /// All reactors are ready.
    Start,
    /// Each accelerator needs its batch; call `take` for those that have it.
    BeginStep,
    /// All accelerators everywhere have their batch.
    StepTaken,
    WaitUntil(Nanos),
    End,
}

pub struct Steps {
    rendezvous: Arc<Rendezvous>,
    reactor: usize,
    accelerators: u64,
    /// The steps of all are counted once, by whoever has the first accelerator.
    counts_steps: bool,
    compute: Nanos,
    last_step: u64,
    time_limit: Nanos,
    stops: Option<Stops>,
    stage: Stage,
    start: Option<Nanos>,
    /// Of the current step: how many have taken their batch, and the sum of the times they did.
    taken: u64,
    take_times: u128,
    pub timeline: Timeline,
}

impl Steps {
    pub fn new(
        rendezvous: Arc<Rendezvous>,
        reactor: usize,
        accelerators: Range<u64>,
        script: &super::script::Script,
    ) -> Self {
        let mut stops = script.stops.clone();
        stops.iter_mut().for_each(|stops| stops.keeps_log = reactor == 0);
        Self {
            rendezvous,
            reactor,
            accelerators: accelerators.end - accelerators.start,
            counts_steps: accelerators.start == 0,
            compute: script.compute,
            last_step: script.order.steps,
            time_limit: script.time_limit,
            stops,
            stage: Stage::Unborn,
            start: None,
            taken: 0,
            take_times: 0,
            timeline: Timeline::default(),
        }
    }

    pub fn start(&self) -> Option<Nanos> {
        self.start
    }

    /// The step that is being loaded, counted from 0.
    pub fn current(&self) -> u64 {
        self.timeline.steps
    }

    /// For after `Cue::StepTaken`.
    pub fn count(&self, totals: &mut Totals) {
        if self.counts_steps {
            totals.steps += 1;
            totals.compute_time += self.compute;
        }
    }

    pub fn cue(&mut self, now: Nanos) -> Cue {
        let deadline = self.start.map_or(NEVER, |start| start + self.time_limit);
        if let Some(cue) = self.heed_checkpoints(now, deadline) {
            return cue;
        }
        match self.stage {
            Stage::Unborn => {
                self.arrive(now);
                self.cue(now)
            }
            Stage::Arrived => {
                let round = self.start.map_or(0, |_| self.timeline.steps + 1);
                match self.rendezvous.result(round) {
                    Some(latest) => self.leave_rendezvous(latest),
                    None if now >= deadline => Cue::End,
                    None => Cue::WaitUntil(deadline),
                }
            }
            Stage::Computing { until } if now < until => Cue::WaitUntil(until),
            Stage::Computing { .. } if self.current() == self.last_step => Cue::End,
            _ if now >= deadline => Cue::End,
            Stage::Computing { until } => {
                if self.current() > 0 {
                    self.timeline.idle.client += u128::from((now - until) * self.accelerators);
                }
                self.stage = Stage::Loading { since: now };
                Cue::BeginStep
            }
            Stage::Loading { .. } | Stage::Stopped { .. } => Cue::WaitUntil(deadline),
        }
    }

    /// Stops the steps when a checkpoint is due, and lets them go on. Returns a cue while it decides.
    fn heed_checkpoints(&mut self, now: Nanos, deadline: Nanos) -> Option<Cue> {
        let stops = self.stops.as_mut()?;
        if let Stage::Computing { until } = self.stage
            && (until..deadline).contains(&now)
            && stops.stop_after(self.timeline.steps, until)
        {
            self.stage = Stage::Stopped { since: until };
        }
        if let Stage::Stopped { since } = self.stage {
            match stops.resume(since, now).unwrap_or(NEVER) {
                until if until <= now => {
                    self.timeline.idle.checkpoint +=
                        u128::from(until - since) * u128::from(self.accelerators);
                    self.stage = Stage::Computing { until };
                }
                _ if now >= deadline => return Some(Cue::End),
                until => return Some(Cue::WaitUntil(until.min(deadline))),
            }
        }
        stops.is_trial_over(now).then_some(Cue::End)
    }

    fn arrive(&mut self, time: Nanos) {
        self.stage = Stage::Arrived;
        self.rendezvous.arrive(self.reactor, time);
    }

    fn leave_rendezvous(&mut self, latest: Nanos) -> Cue {
        if self.start.is_none() {
            self.start = Some(latest);
            self.stage = Stage::Computing { until: latest };
            return Cue::Start;
        }
        self.charge_barrier(latest);
        if let Some(stops) = &self.stops {
            // The time that counts begins when the first step has ended.
            match self.timeline.steps {
                0 => stops.mark(latest + self.compute, Activity::Step(0)),
                _ => stops.mark(latest, Activity::Step(self.compute)),
            }
        }
        self.timeline.steps += 1;
        self.stage = Stage::Computing { until: latest + self.compute };
        Cue::StepTaken
    }

    fn charge_barrier(&mut self, latest: Nanos) {
        let all = u128::from(latest) * u128::from(std::mem::take(&mut self.taken));
        self.timeline.idle.barrier += all.saturating_sub(std::mem::take(&mut self.take_times));
    }

    /// One accelerator takes its batch and begins to compute.
    pub fn take(&mut self, now: Nanos) {
        let (Stage::Loading { since }, Some(start)) = (self.stage, self.start) else { return };
        let now = now.max(since);
        match self.current() {
            0 => self.timeline.first_waits.push(now - start),
            _ => self.timeline.idle.storage += u128::from(now - since),
        }
        self.take_times += u128::from(now);
        self.taken += 1;
        if self.taken == self.accelerators {
            self.arrive(now);
        }
    }

    /// Closes the books. A stall at the end counts, and a step that has begun counts whole.
    pub fn finish(&mut self, now: Nanos) {
        let end = match self.stage {
            Stage::Computing { until } => until.max(now),
            Stage::Loading { since } if self.current() > 0 => {
                let starving = self.accelerators - self.taken;
                self.timeline.idle.storage += u128::from((now - since) * starving);
                now
            }
            Stage::Stopped { since } => {
                self.timeline.idle.checkpoint +=
                    u128::from(now - since) * u128::from(self.accelerators);
                now
            }
            _ => now,
        };
        self.stops.iter().for_each(|stops| stops.mark(end, Activity::BetweenEpochs));
        self.charge_barrier(end);
        self.timeline.wall = self.start.map_or(0, |start| end - start);
    }
}
