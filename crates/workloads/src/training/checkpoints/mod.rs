//! Checkpoints during training. The steps stop for them, and a companion of the job writes them.

pub mod description;
mod figures;
pub mod flags;
mod log;
pub mod plan;
mod stops;
#[cfg(test)]
mod tests;

pub use log::{Activity, Position};
pub use stops::Stops;

use super::metric;
use super::plan::Workload;
use crate::checkpointing::run::{WRITES, beside};
use crate::checkpointing::saves::Saves;
use feedbench_core::Result;
use feedbench_core::clock::{self, NEVER};
use feedbench_core::record::{Cause, Code, Metrics, Phase, Warning};
use feedbench_core::units::show_seconds;
use feedbench_harness::Job;
use feedbench_harness::diagnosis::Finding;
use feedbench_harness::site::Site;
use feedbench_io::reactor::Reactors;
use figures::Cost;
use log::Log;
use plan::{Cadence, Checkpoints};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

/// The training's side of its checkpoints.
#[derive(Clone)]
pub struct Checkpointer {
    pub plan: Arc<Checkpoints>,
    saves: Arc<Saves>,
    log: Arc<Mutex<Log>>,
}

impl Checkpointer {
    /// For no more than `count` checkpoints.
    pub fn new(plan: &Checkpoints, count: u64) -> Self {
        let mut plan = plan.clone();
        plan.writes.workload.writes = count;
        Self { plan: Arc::new(plan), saves: Arc::default(), log: Arc::default() }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().expect("no holder of the log panics")
    }

    /// Does the training with a writer beside it, or without one if there is no checkpointer.
    pub fn during<T>(
        this: Option<&Self>,
        dataset_site: &Site,
        job: &mut Job,
        train: impl FnOnce(&mut Job) -> Result<T>,
    ) -> Result<T> {
        let Some(Self { plan, saves, .. }) = this else { return train(job) };
        let simulated = dataset_site.has_virtual_time().then(|| dataset_site.clone());
        let write = |job: &mut Job| {
            let opened = || Site::open(&plan.writes.storage, beside::FOLDER_NAME, job);
            let mut site = simulated.map_or_else(opened, Ok)?;
            beside::write(&plan.writes, &mut site, saves, job)
        };
        let lead = |job: &mut Job| {
            job.wait_until("preparing the checkpoints", || saves.is_ready())?;
            let outcome = train(job)?;
            saves.close();
            job.begin_stage("finishing the checkpoints");
            Ok(outcome)
        };
        job.with_companion(lead, write)
    }

    /// For the epoch of this number, counted from 1 in each run.
    pub fn epoch(&self, number: u64, fed: (&Workload, u64), reactors: &Reactors) -> Stops {
        self.saves.subscribe(reactors.wakers());
        Stops::new(self, self.plan.cadence(number, fed.0, fed.1), false)
    }

    /// For a trial that writes one checkpoint after so many steps, and ends when that is durable.
    pub fn trial(&self, steps: u64, has_steps: bool, reactors: &Reactors) -> Stops {
        self.saves.subscribe(reactors.wakers());
        let stops = Stops::new(self, Cadence::once(steps), true);
        if !has_steps {
            // The ranks of this host then wait at their barrier for those of the others.
            self.log().stop(clock::now());
            self.saves.hand_over(self.saves.count_handed_over() + 1, clock::now());
        }
        stops
    }

    pub fn position(&self) -> Position {
        self.log().latest().1
    }

    /// A time limit can end an epoch just after a stop on one host, and just before it on another.
    pub fn agree_on_count(&self, job: &mut Job) -> Result<()> {
        let own = self.saves.count_handed_over();
        let count = job.try_all_reduce(own, |most, more| *most = more.max(*most))?;
        let mut log = self.log();
        let (ended, _) = log.latest();
        log.stops.truncate(count as usize);
        if (log.stops.len() as u64) < count {
            log.stop(ended);
        }
        self.saves.hand_over(count, ended);
        Ok(())
    }

    /// Waits for the last checkpoint of a run, so that the next run does not pay for it.
    pub fn finish_run(&self, job: &mut Job) -> Result<()> {
        self.log().end_run(&self.saves);
        self.wait_for_last(job)
    }

    fn wait_for_last(&self, job: &mut Job) -> Result<()> {
        let number = self.saves.count_handed_over();
        let is_durable = || number == 0 || self.saves.written(number).is_some();
        job.wait_until("waiting for the checkpoint", is_durable)
    }

    fn costs(&self) -> Vec<Cost> {
        let mut log = self.log();
        log.settle(NEVER, &self.saves);
        figures::costs(&self.plan, &log, &self.saves)
    }

    /// The figures of the trial that has just ended, as rank 0 has them.
    pub fn metrics_of_trial(
        &self,
        interval: f64,
        au_outside: f64,
        job: &mut Job,
    ) -> Result<Metrics> {
        self.wait_for_last(job)?;
        let last = self.costs().pop();
        let costs: Vec<&Cost> = last.iter().collect();
        let own = figures::metrics(&costs, self.plan.bytes(), interval, Some(au_outside));
        job.try_all_reduce(own, |_, _| ())
    }

    /// The figures of the checkpoints in these epochs, and a phase for every checkpoint.
    pub fn figures(
        &self,
        epochs: &[Range<Position>],
        interval: f64,
        job: &Job,
    ) -> (Metrics, Vec<Phase>) {
        let all = self.costs();
        let counts = |cost: &&Cost| cost.is_whole && cost.lies_in(epochs);
        let counted: Vec<&Cost> = all.iter().filter(counts).collect();
        let outside = figures::au_outside(&all, epochs);
        let phase = |cost: &Cost| {
            let ago = clock::seconds(clock::now().saturating_sub(cost.stopped_at));
            let is_counted = counted.iter().any(|it| it.number == cost.number);
            cost.phase(is_counted, (job.seconds_so_far() - ago).max(0.0))
        };
        let metrics = figures::metrics(&counted, self.plan.bytes(), interval, outside);
        (metrics, all.iter().map(phase).collect())
    }

    /// Adds what is known once the writer has ended, and warns. Returns true if a cache helped.
    pub fn conclude(&self, job: &mut Job) -> bool {
        let findings = self.saves.findings();
        let metrics = &mut job.record.metrics;
        let written = (1..).map_while(|number| self.saves.written(number)).count() as u64;
        metrics.set(metric::CHECKPOINTS_WRITTEN, written);
        metrics.set(metric::WRITE_BYTES, written * self.plan.bytes());
        if let Some(seconds) = findings.restore_seconds {
            metrics.set(metric::CHECKPOINT_RESTORE_SECONDS, seconds);
        }
        if let Some(goodput) = self.plan.goodput(metrics) {
            metrics.extend("", goodput.metrics());
        }
        let write = metrics.get(metric::CHECKPOINT_WRITE_SECONDS);
        let interval = metrics.get(metric::CHECKPOINT_INTERVAL_SECONDS);
        if let Some((write, interval)) = write.zip(interval).filter(|it| it.0 > it.1) {
            let effect = match self.plan.is_async() {
                true => "so the steps stall until the checkpoint before has drained",
                false => "so the steps stand still for most of the time",
            };
            let [write, interval] = [write, interval].map(show_seconds);
            let message = format!(
                "The interval of {interval} is shorter than a write, which takes {write}, {effect}. \
                 Give a longer --checkpoint-every."
            );
            job.warn(Code::ShortInterval, message);
        }
        if let Some(sign) = findings.client {
            let message = format!(
                "The client was the limit: {}. The storage may be able to do more.",
                sign.evidence
            );
            job.warn_once(Warning::new(Code::ClientLimited, message).about(WRITES));
        }
        findings.used_cache
    }
}

/// True if the accelerators were fed outside checkpoints. What the readers' client showed is then
/// not why they fell short.
pub fn are_alone_at_fault(metrics: &Metrics, needed_percent: f64) -> bool {
    metrics.get(metric::AU_OUTSIDE_CHECKPOINT_PERCENT).is_some_and(|au| au >= needed_percent)
}

/// Why accelerators fell short with checkpoints on. Probes of reads alone could not show that, and
/// would be held against a rate that the stalls have lowered.
pub fn shortfall(metrics: &Metrics, needed_percent: f64) -> Finding {
    let shown = |metric| metrics.shown(metric).unwrap_or("unknown".into());
    let outside = metrics.get(metric::AU_OUTSIDE_CHECKPOINT_PERCENT);
    let evidence = format!(
        "AU was {} outside checkpoints and {} during them. Each stopped the steps for {}, and was \
         written at {}.",
        shown(metric::AU_OUTSIDE_CHECKPOINT_PERCENT),
        shown(metric::AU_DURING_CHECKPOINT_PERCENT),
        shown(metric::CHECKPOINT_STALL_SECONDS),
        shown(metric::CHECKPOINT_WRITE_BYTES_PER_SECOND),
    );
    let advice = if outside.is_some_and(|au| au < needed_percent) {
        "The reads fall short by themselves. Run without checkpoints, and with --diagnose, to find why."
    } else {
        "Checkpoint less often, asynchronously, or to other storage. `feedbench checkpointing run \
         --diagnose` finds what limits the writes."
    };
    Finding::new(Cause::Unknown, evidence, advice)
}
