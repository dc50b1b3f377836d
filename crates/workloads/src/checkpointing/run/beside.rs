//! Writes checkpoints whenever a training hands one over, as the companion of its job.
//!
//! The ranks wait at their barrier with full buffers, since a real job has its state in memory.

use super::{Runner, WRITES, fit_to_budget};
use crate::checkpointing::limit;
use crate::checkpointing::metric;
use crate::checkpointing::pass::{RankTime, Ranks};
use crate::checkpointing::plan::Run;
use crate::checkpointing::saver::Saver;
use crate::checkpointing::saves::{Findings, Saves, Written};
use feedbench_core::{Result, clock};
use feedbench_harness::Job;
use feedbench_harness::evidence::Meters;
use feedbench_harness::measure::Measurement;
use feedbench_harness::site::Site;
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::{Completion, Tag};
use std::sync::Arc;

/// Under the checkpoints' directory. It is not the model's name, so that neither a dataset nor the
/// checkpoints of `checkpointing run` are in the way.
pub const FOLDER_NAME: &str = "training-checkpoints";

/// Writes up to the plan's number of checkpoints. Once the training is over, reads the last one
/// back if the plan has a read, and removes them all.
pub fn write(plan: &Run, site: &mut Site, saves: &Arc<Saves>, job: &mut Job) -> Result<()> {
    let plan = &fit_to_budget(plan, job)?;
    let mut runner = Runner::start(plan, FOLDER_NAME, site, job)?;
    let mut last = 0;
    let measured = job.measure(WRITES, Meters::of_site(runner.site), |measurement, job| {
        // The ranks mostly wait, so the processors' load over that time says nothing.
        measurement.leave_the_client_unjudged();
        while last < plan.workload.writes
            && runner.write_when_due(last + 1, saves, measurement, job)?
        {
            last += 1;
        }
        Ok(())
    });
    runner.reactors = None;
    runner.writes.effort.record_histograms("checkpoint_", &mut job.record);
    job.record.histograms.retain(|name, _| name.contains("write") || name.contains("fsync"));
    let client = limit::payload_sign(&runner.writes);
    let mut findings =
        Findings { used_cache: measured.used_cache(), client, restore_seconds: None };
    let result = measured.result.and_then(|()| {
        job.wait_until("training", || saves.is_closed())?;
        if last > 0 && plan.workload.reads > 0 {
            findings.restore_seconds = runner.restore(last, job)?;
        }
        job.barrier()
    });
    saves.conclude(findings);
    let result = job.stop_others_if(result);
    let removed = runner.folder.remove(job);
    result.and(removed)
}

impl Runner<'_> {
    /// Returns false if the training ended without this checkpoint.
    fn write_when_due(
        &mut self,
        step: u64,
        saves: &Arc<Saves>,
        measurement: &mut Measurement,
        job: &mut Job,
    ) -> Result<bool> {
        self.folder.prepare(step, self.plan.kept(), job)?;
        let ranks = self.placement.writers();
        let reactors = self.reactors.as_ref().expect("the passes are not over");
        let meeting = job.step_barrier(reactors, 0, !ranks.is_empty());
        saves.hold(step, &meeting.rendezvous, reactors.wakers());
        let pass = self.describe_pass(step, &meeting);
        let reactors = self.reactors.as_mut().expect("the passes are not over");
        let files_of = |rank| pass.files(self.plan.workload.layout.shards(rank));
        let waiting = |(reactor, ranks): (usize, std::ops::Range<u64>)| Waiting {
            saver: Saver::new(pass.clone(), reactor, ranks.map(files_of).collect()),
            saves: saves.clone(),
            step,
        };
        let tasks = reactors.share_out(ranks.clone()).enumerate().map(waiting).collect();
        let driven = measurement.drive("writing", reactors, tasks, |_, _| 0.0, job);
        self.writes.effort.add(&driven.effort);
        driven.result?;
        let times = driven.tasks.iter().flat_map(|task| task.saver.times());
        let own: Vec<(u64, RankTime)> = ranks.zip(times).collect();
        let mut all = job.try_all_reduce(own, |all, more| all.extend(more))?;
        if driven.effort.tally.totals.written_bytes == 0 {
            return Ok(false);
        }
        all.sort_by_key(|(rank, _)| *rank);
        let times: Vec<RankTime> = all.into_iter().map(|(_, time)| time).collect();
        let slowest = times.iter().map(|time| time.total).max().unwrap_or(0);
        let began = driven.tasks.first().and_then(|task| task.saver.started());
        let began = began.unwrap_or_else(|| clock::now().saturating_sub(slowest));
        saves.add(Written { began, durable: began + slowest });
        let phase = self.writes.add(step, &times);
        self.report(phase, job);
        self.folder.seal(step)?;
        self.evict(step, true, job).map(|_| true)
    }

    /// Returns the time that reading the checkpoint takes.
    fn restore(&mut self, step: u64, job: &mut Job) -> Result<Option<f64>> {
        let demand =
            super::demand(&self.plan.workload, self.placement.most(), self.site.alignment());
        self.reactors = Some(self.site.reactors(&demand, job)?);
        self.folder.read_only(step);
        let read = self.read_all(job);
        self.reactors = None;
        read.map(|_| self.reads.metrics().get(metric::READ_SECONDS))
    }
}

/// Ranks whose checkpoint may never come.
struct Waiting {
    saver: Saver,
    saves: Arc<Saves>,
    step: u64,
}

impl Task for Waiting {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        if self.saver.started().is_none() && self.saves.is_cancelled(self.step) {
            return Ok(Next::Done);
        }
        self.saver.advance(io)
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        self.saver.complete(io, done)
    }

    fn name_of(&self, tag: Tag) -> String {
        self.saver.name_of(tag)
    }
}
