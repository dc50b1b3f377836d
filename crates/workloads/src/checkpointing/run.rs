//! `checkpointing run`: the writes, then the reads, and what is known of each.

pub mod beside;

use super::figures::Figures;
use super::folder::Folder;
use super::goodput::Goodput;
use super::loader::Loader;
use super::pass::{Pass, RankTime, Ranks};
use super::placement::Placement;
use super::plan::{Format, Loads, ReadBack, Run, Shard, Workload};
use super::recipe::step_folder;
use super::rules::{self, Observed};
use super::saver::Saver;
use super::{limit, metric};
use feedbench_core::record::{Cause, Code, Metrics, Phase, Warning};
use feedbench_core::units::{MIB, show_plural, show_rate, show_seconds, show_size};
use feedbench_core::{Error, Result, stats};
use feedbench_harness::Job;
use feedbench_harness::budget::{Budget, Demand};
use feedbench_harness::diagnosis::{Direction, FileRig, Rig, Subject};
use feedbench_harness::effort::Effort;
use feedbench_harness::evidence::{HARMLESS_CACHED_SHARE, Meters, Origin};
use feedbench_harness::hosts::StepBarrier;
use feedbench_harness::measure::{Measured, Measurement};
use feedbench_harness::site::Site;
use feedbench_host::mounts::Filesystem;
use feedbench_io::reactor::{Reactors, Totals};
use feedbench_plan::rules::Surroundings;
use feedbench_plan::{IoMode, Location};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// Transfers shrink to this before ranks get fewer buffers.
const SMALLEST_CUT_TRANSFER: u64 = MIB;
/// The subjects of evidence and warnings.
pub const WRITES: &str = "checkpoint writes";
pub const READS: &str = "checkpoint reads";

fn largest_shard(workload: &Workload) -> u64 {
    workload.layout.all_shards().map(|shard| shard.bytes).max().unwrap_or(1)
}

/// Of a host with this many ranks.
fn demand(workload: &Workload, ranks: u64, alignment: usize) -> Demand {
    let largest = largest_shard(workload);
    Demand {
        actors: ranks.max(1),
        requests_per_actor: workload.buffers,
        least_per_actor: 1,
        buffer_bytes: (workload.transfer_bytes.min(largest) as usize).next_multiple_of(alignment),
    }
}

fn check_alignment(workload: &Workload, site: &Site) -> Result<()> {
    if !(workload.transfer_bytes as usize).is_multiple_of(site.alignment()) {
        return Err(Error::input(format!(
            "checkpoint.transfer_size must be a multiple of {} for direct I/O here",
            site.alignment()
        )));
    }
    Ok(())
}

/// Fits the buffers into their memory. Smaller transfers disturb the load less than idle ranks
/// would. The change goes into the plan, so that the record and the rules show it.
fn fit_to_budget(plan: &Run, job: &mut Job) -> Result<Run> {
    let storage = &plan.storage;
    let largest = largest_shard(&plan.workload);
    let mut plan = plan.clone();
    let part_bytes = storage.write_size(plan.workload.transfer_bytes, largest);
    if std::mem::replace(&mut plan.workload.transfer_bytes, part_bytes) < part_bytes {
        job.notice(format!(
            "Transfers are raised to {}, to be parts of an upload",
            show_size(part_bytes as f64)
        ));
    }
    let wanted = demand(&plan.workload, Placement::new(&plan, job).most(), 1);
    let each_rank = Budget::buffer_memory(&plan.storage, &job.share)? / wanted.actors;
    let each_rank = job.try_all_reduce(each_rank, |least, more| *least = more.min(*least))?;
    if plan.storage.location == Location::Null || wanted.memory_bytes() / wanted.actors <= each_rank
    {
        return Ok(plan);
    }
    let workload = &mut plan.workload;
    let cut = 1 << (each_rank / workload.buffers).max(SMALLEST_CUT_TRANSFER).ilog2();
    let cut = storage.write_size(cut, largest);
    if cut < wanted.buffer_bytes as u64 {
        workload.transfer_bytes = cut;
    }
    workload.buffers =
        (each_rank / demand(workload, 1, 1).buffer_bytes as u64).clamp(1, workload.buffers);
    let message = format!(
        "To fit the memory, each rank has {} for transfers of {}. The usual buffers and transfer size need --buffer-memory {}.",
        show_plural(workload.buffers, "buffer"),
        show_size(workload.transfer_bytes as f64),
        show_size(wanted.memory_bytes() as f64)
    );
    job.warn(Code::TransferCut, message);
    Ok(plan)
}

pub fn datasize(workload: &Workload, job: &mut Job) -> Result<()> {
    let layout = &workload.layout;
    let (files, bytes) = layout.size();
    let of_rank = |rank| layout.rank_bytes(rank);
    job.record.metrics = Metrics::default()
        .with(metric::FILES, files)
        .with(metric::BYTES, bytes)
        .with(metric::PARAMETERS, layout.parameters())
        .with(metric::RANK_MIN_BYTES, (0..layout.ranks).map(of_rank).min())
        .with(metric::RANK_MAX_BYTES, (0..layout.ranks).map(of_rank).max())
        .with(metric::SPACE_BYTES, bytes.saturating_mul(workload.writes));
    Ok(())
}

pub fn preview(plan: &Run, job: &mut Job) -> Result<()> {
    let plan = &fit_to_budget(plan, job)?;
    job.set_plan(plan);
    let workload = &plan.workload;
    let real_storage = plan.storage.location != Location::Null;
    let (files, bytes) = workload.layout.size();
    let buffer_bytes = demand(workload, Placement::new(plan, job).most(), 1).memory_bytes();
    job.record.metrics = Metrics::default()
        .with(metric::FILES, files)
        .with(metric::BYTES, bytes)
        .with(metric::SPACE_BYTES, bytes.saturating_mul(plan.kept()))
        .with(metric::BUFFER_BYTES, if real_storage { buffer_bytes } else { 0 })
        .with(
            metric::PAUSE_SECONDS,
            (workload.writes + workload.reads) as f64 * workload.pause_seconds,
        );
    let place = Surroundings { real_storage, on_a_host: job.on_a_host, ..Surroundings::default() };
    job.record.conformance = Some(rules::check(plan, &place, Observed::default()));
    Ok(())
}

pub fn run(plan: &Run, job: &mut Job) -> Result<()> {
    let plan = &fit_to_budget(plan, job)?;
    job.set_plan(plan);
    measure(plan, &mut Site::open(&plan.storage, &plan.workload.model, job)?, job)
}

pub(super) fn measure(plan: &Run, site: &mut Site, job: &mut Job) -> Result<()> {
    let mut runner = Runner::start(plan, &plan.workload.model, site, job)?;
    let place = runner.site.surroundings(job);
    let mut observed = runner.folder.observed;
    job.announce_rules(rules::check(plan, &place, observed));
    let written = runner.write_all(job);
    let wrote_to_cache = written.used_cache();
    let result = written.result.and_then(|()| {
        observed.reads_were_cold = runner.read_all(job)?;
        Ok(())
    });
    let result = job.share_outcome(result);
    runner.record_figures(job);
    job.record.conformance = Some(rules::check(plan, &place, observed));
    result?;
    // Probes come last, so that they do not lengthen the gap between the writes and the reads.
    runner.reactors = None;
    let workload = &plan.workload;
    job.expect_subjects(u64::from(workload.writes > 0) + u64::from(workload.reads > 0));
    if workload.writes > 0 {
        runner.diagnose_writes(wrote_to_cache, job)?;
    }
    if workload.reads > 0 {
        runner.diagnose_reads(observed.reads_were_cold == Some(false), job)?;
    }
    Ok(())
}

/// Writes the plan's checkpoints into the folder `name`, removes them, and returns their figures.
pub fn write_and_remove(plan: &Run, name: &str, site: &mut Site, job: &mut Job) -> Result<Metrics> {
    let plan = &fit_to_budget(plan, job)?;
    let mut runner = Runner::start(plan, name, site, job)?;
    let measured = runner.write_all(job);
    let used_cache = measured.used_cache();
    runner.reactors = None;
    let cause = measured.result.and_then(|()| runner.diagnose_writes(used_cache, job));
    let metrics = runner.writes.metrics().with(metric::FLATTERED, u64::from(used_cache));
    let removed = runner.folder.remove(job);
    let by_client = cause?.is_of_the_client();
    removed.map(|()| metrics.with(metric::LIMITED_BY_CLIENT, u64::from(by_client)))
}

struct Runner<'a> {
    plan: &'a Run,
    name: &'a str,
    site: &'a Site,
    folder: Folder,
    placement: Placement,
    /// `None` if the run only writes.
    loads: Option<Loads<'a>>,
    remap_seconds: Option<f64>,
    /// `None` once the passes are over, so that probes have their memory.
    reactors: Option<Reactors>,
    transfer_bytes: u64,
    files: u64,
    checkpoint_bytes: u64,
    writes: Figures,
    reads: Figures,
    /// The most that stayed in the page cache before any read, if the kernel told each time.
    most_cached_bytes: Option<u64>,
}

impl<'a> Runner<'a> {
    fn start(plan: &'a Run, name: &'a str, site: &'a mut Site, job: &mut Job) -> Result<Self> {
        site.leave_eviction_to_the_workload();
        // First, so that a refusal comes before earlier checkpoints are replaced.
        let workload = &plan.workload;
        check_alignment(workload, site)?;
        let placement = Placement::new(plan, job);
        placement.check_readers()?;
        site.check_budget(&demand(workload, placement.most(), site.alignment()))?;
        let folder = Folder::open(plan, name, &placement, site, job)?;
        // Trying the folder may have shown that it needs more.
        check_alignment(workload, site)?;
        let demand = demand(workload, placement.most(), site.alignment());
        let (files, checkpoint_bytes) = workload.layout.size();
        let written = (0..workload.layout.ranks).map(|rank| workload.layout.rank_bytes(rank));
        let loads = (workload.reads > 0).then(|| Loads::new(workload));
        let loaded = (0..workload.readers()).filter_map(|rank| Some(loads.as_ref()?.bytes(rank)));
        Ok(Self {
            reactors: Some(site.reactors(&demand, job)?),
            transfer_bytes: demand.buffer_bytes as u64,
            writes: Figures::new(&metric::WRITES, written.collect()),
            reads: Figures::new(&metric::READS, loaded.collect()).of_checkpoint(checkpoint_bytes),
            loads,
            most_cached_bytes: None,
            plan,
            name,
            site,
            folder,
            placement,
            remap_seconds: None,
            files,
            checkpoint_bytes,
        })
    }

    fn is_buffered(&self) -> bool {
        self.plan.storage.io_mode == IoMode::Buffered
    }

    fn describe_pass(&self, step: u64, meeting: &StepBarrier) -> Arc<Pass> {
        Arc::new(Pass {
            step,
            layout: self.plan.workload.layout.clone(),
            folder: format!("{}/{}/", self.name, step_folder(step)),
            prefix: self.site.prefix(),
            seed: self.folder.seed,
            transfer_bytes: self.transfer_bytes,
            alignment: self.site.alignment() as u64,
            buffers_per_rank: self.plan.workload.buffers as usize,
            overlap_writes: self.site.is_bucket(),
            verify: self.plan.verify,
            rendezvous: meeting.rendezvous.clone(),
        })
    }

    /// Waits out the pause, and then has this host's `ranks` go through their files, of which all
    /// hosts together move `bytes`. On rank 0, returns the times of all hosts' ranks.
    fn pass<T: Ranks>(
        &mut self,
        (stage, step): (String, u64),
        (ranks, bytes): (Range<u64>, u64),
        shards_of: impl Fn(&Self, u64) -> Vec<Shard>,
        measurement: &mut Measurement,
        job: &mut Job,
    ) -> (Effort, Result<Vec<RankTime>>) {
        let reactors = self.reactors.as_mut().expect("the passes are not over");
        let pause = self.plan.workload.pause_seconds;
        if let Err(error) = job.pause(format!("waiting to {stage}"), pause, reactors) {
            return (Effort::default(), Err(error));
        }
        let meeting = job.step_barrier(reactors, 0, !ranks.is_empty());
        let shares = reactors.share_out(ranks.clone()).enumerate();
        let pass = self.describe_pass(step, &meeting);
        let files_of = |rank| pass.files(shards_of(self, rank));
        let tasks = shares
            .map(|(reactor, ranks)| T::new(pass.clone(), reactor, ranks.map(files_of).collect()))
            .collect();
        let fraction = |done: Totals, _| {
            ((done.read_bytes + done.written_bytes) as f64 / bytes as f64).min(1.0)
        };
        let reactors = self.reactors.as_mut().expect("the passes are not over");
        let driven = measurement.drive(stage, reactors, tasks, fraction, job);
        let all = driven.result.and_then(|()| {
            let own: Vec<(u64, RankTime)> =
                ranks.zip(driven.tasks.iter().flat_map(T::times)).collect();
            let slowest = own.iter().map(|(_, time)| time.own()).max();
            job.add_delay(metric::BUSY_SECONDS, slowest.unwrap_or(0));
            // Beside a training a host may have no rank, and so no time of its own.
            let mut all = job.all_reduce(own, |all, more| all.extend(more));
            all.sort_by_key(|(rank, _)| *rank);
            job.check_hosts().map(|()| all.into_iter().map(|(_, time)| time).collect())
        });
        (driven.effort, all)
    }

    fn report(&self, phase: Phase, job: &mut Job) {
        let rate = phase
            .metrics
            .get(metric::BYTES_PER_SECOND)
            .map_or(String::new(), |rate| format!(", {}", show_rate(rate)));
        job.notice(format!("checkpoint {}: {}{rate}", phase.name, show_seconds(phase.seconds)));
        job.record.phases.push(phase);
        job.save();
    }

    fn write_all(&mut self, job: &mut Job) -> Measured<()> {
        let writes = self.plan.workload.writes;
        job.measure(WRITES, Meters::of_site(self.site), |measurement, job| {
            measurement.leave_the_client_unjudged();
            (1..=writes).try_for_each(|step| self.write(step, measurement, job))
        })
    }

    fn write(&mut self, step: u64, measurement: &mut Measurement, job: &mut Job) -> Result<()> {
        self.folder.prepare(step, self.plan.kept(), job)?;
        let stage = format!("write {step} of {}", self.plan.workload.writes);
        let ranks = (self.placement.writers(), self.checkpoint_bytes);
        let shards_of = |runner: &Self, rank| runner.plan.workload.layout.shards(rank);
        let (effort, times) = self.pass::<Saver>((stage, step), ranks, shards_of, measurement, job);
        self.writes.effort.add(&effort);
        let phase = self.writes.add(step, &times?);
        self.report(phase, job);
        self.folder.seal(step)?;
        // Otherwise the next write would pay for reclaiming these pages.
        self.evict(step, true, job).map(drop)
    }

    fn evict(&self, step: u64, written: bool, job: &mut Job) -> Result<Option<u64>> {
        let own = if self.is_buffered() { self.folder.evict(step, written, job)? } else { None };
        job.try_all_reduce(own, |all, more| *all = all.zip(more).map(|(a, b)| a + b))
    }

    /// Returns whether the reads came from the storage, if that is known.
    fn read_all(&mut self, job: &mut Job) -> Result<Option<bool>> {
        let reads = self.plan.workload.reads;
        if reads == 0 {
            return Ok(None);
        }
        let mut meters = Meters::of_site(self.site);
        if let Some(command) = &self.plan.remap_command {
            self.folder.let_go();
            self.remap_seconds =
                Some(self.placement.remap(command, self.site.io_timeout(), job)?);
            // The command may have mounted other filesystems.
            if !self.site.filesystems().is_empty() {
                let found =
                    self.site.roots().iter().filter_map(|root| Filesystem::holding(root).ok());
                meters = Meters::of_filesystems(found.collect());
            }
        }
        let meters =
            meters.watching(self.folder.sample_of_reads(), self.plan.storage.io_mode, true);
        let mut cached = Vec::new();
        let measured = job.measure(READS, meters, |measurement, job| {
            measurement.leave_the_client_unjudged();
            (0..reads).try_for_each(|read| {
                let step = self.folder.step_for_read(read);
                cached.push(self.evict(step, false, job)?);
                let stage = format!("read {} of {reads}", read + 1);
                let ranks = (self.placement.readers(), self.reads.moved_bytes());
                let shards_of = |runner: &Self, rank| {
                    runner.loads.as_ref().expect("the run reads").shards(rank)
                };
                let (effort, times) =
                    self.pass::<Loader>((stage, step), ranks, shards_of, measurement, job);
                self.reads.effort.add(&effort);
                let phase = self.reads.add(step, &times?);
                self.report(phase, job);
                self.evict(step, false, job).map(drop)
            })
        });
        self.most_cached_bytes =
            cached.into_iter().collect::<Option<Vec<u64>>>().and_then(|all| all.into_iter().max());
        let origin = measured.reads;
        let harmless =
            |cached: u64| cached as f64 <= HARMLESS_CACHED_SHARE * self.checkpoint_bytes as f64;
        if let Some(cached) =
            self.most_cached_bytes.filter(|&cached| !harmless(cached) && origin != Origin::Cache)
        {
            let cached = show_size(cached as f64);
            let message = format!(
                "{cached} stayed in the page cache before a read, which inflates the read rate."
            );
            job.warn_once(Warning::new(Code::PageCache, message).about(READS));
        }
        measured.result?;
        // An empty page cache says nothing of a filesystem's own cache; only a counter does.
        Ok(if self.most_cached_bytes.is_none_or(harmless) { origin.is_cold() } else { Some(false) })
    }

    fn record_figures(&self, job: &mut Job) {
        let mut effort = self.writes.effort.clone();
        effort.add(&self.reads.effort);
        let syncs = self.writes.rank_means(|time| time.sync);
        let mut metrics = (effort.metrics())
            .with(metric::FILES, self.files)
            .with(metric::CHECKPOINT_BYTES, self.checkpoint_bytes)
            .with(metric::WRITE_BYTES, effort.tally.totals.written_bytes)
            .with(metric::READ_BYTES, effort.tally.totals.read_bytes)
            .with(metric::FSYNC_SECONDS, stats::mean(&syncs))
            .with(metric::PAYLOAD_STALL_PERCENT, self.writes.stall_percent())
            .with(metric::CACHED_BEFORE_READ_BYTES, self.most_cached_bytes);
        if self.plan.workload.layout.format == Format::Pytorch {
            metrics.set(metric::COMMIT_SECONDS, stats::mean(&self.writes.commit_seconds));
            metrics
                .set(metric::LOADED_BYTES, self.loads.as_ref().map(|_| self.reads.moved_bytes()));
        }
        self.remap_seconds
            .into_iter()
            .for_each(|seconds| metrics.set(metric::REMAP_SECONDS, seconds));
        metrics.extend("", self.writes.metrics());
        metrics.extend("", self.reads.metrics());
        if let Some(goodput) = self.plan.failures.and_then(|it| Goodput::new(it, &metrics)) {
            metrics.extend("", goodput.metrics());
        }
        job.record.metrics = metrics;
        effort.record_histograms("", &mut job.record);

        let workload = &self.plan.workload;
        let [writes, reads] =
            [&self.writes, &self.reads].map(|figures| figures.rank_means(RankTime::own));
        let [slow_writers, slow_readers] = [&self.writes, &self.reads].map(Figures::stragglers);
        // An earlier invocation may have had other hosts, or these in another order.
        let hosts = job.record.hosts.iter().zip(0..);
        let places: HashMap<&str, u64> =
            hosts.map(|(host, place)| (host.name.as_str(), place)).collect();
        let writer_of = |rank: u64| match &self.folder.earlier_writers {
            None => Some(self.placement.host_writing_as(rank)),
            Some(writers) => {
                let (name, _) = writers.get(writers.partition_point(|writer| writer.1 <= rank))?;
                places.get(name.as_str()).copied()
            }
        };
        let describe = |rank: u64| {
            let flag = |flags: &[bool]| flags.get(rank as usize).copied().map(u64::from);
            let of_rank = |values: &[f64]| values.get(rank as usize).copied();
            // When more ranks load than saved, the last ones have no files.
            let writer = Some(rank).filter(|&rank| rank < workload.layout.ranks);
            let reader = writer.map(|rank| workload.reader_of(rank));
            let source = (!workload.is_resharded()).then(|| workload.writer_for(rank));
            Metrics::default()
                .with(metric::BYTES, writer.map(|rank| workload.layout.rank_bytes(rank)))
                .with(metric::WRITE_SECONDS, of_rank(&writes))
                .with(metric::FSYNC_SECONDS, of_rank(&syncs))
                .with(metric::READ_SECONDS, of_rank(&reads))
                .with(metric::WRITE_STRAGGLER, flag(&slow_writers))
                .with(metric::READ_STRAGGLER, flag(&slow_readers))
                .with(metric::READS_FROM_RANK, source)
                .with(metric::HOST, writer.and_then(writer_of))
                .with(metric::READ_BY_HOST, reader.map(|rank| self.placement.host_reading_as(rank)))
        };
        job.record.ranks =
            (0..workload.layout.ranks.max(workload.readers())).map(describe).collect();
        let is_own = |rank: &&Metrics| rank.get(metric::HOST) == rank.get(metric::READ_BY_HOST);
        let writers = job.record.ranks.iter().take(workload.layout.ranks as usize);
        let own = writers.filter(is_own).count() as u64;
        if own > 0 && self.plan.read_back == ReadBack::OtherHost && job.comm.rank() == 0 {
            let message = format!(
                "The files of {} were read on the host that wrote them, whose cache may have \
                 helped. Read with the hosts in the order in which they wrote.",
                show_plural(own, "rank")
            );
            job.warn(Code::ReadByWriter, message);
        }
    }

    fn diagnose_writes(&self, used_cache: bool, job: &mut Job) -> Result<Cause> {
        let workload = &self.plan.workload;
        let mut subject =
            limit::subject(WRITES, Direction::Writes, &self.writes, workload, self.site, job);
        subject.used_cache = used_cache;
        // On a filesystem a rank has one write in flight, however many buffers it has.
        subject.concurrency = subject.concurrency.filter(|_| self.site.is_bucket());
        let mut rig =
            FileRig::writing(self.site, self.name, &self.writes.effort, self.transfer_bytes);
        // After a remap, the folder may be another one, and is no longer locked.
        let rig = self.remap_seconds.is_none().then_some(&mut rig as &mut dyn Rig);
        job.diagnose(&subject, rig)
    }

    fn diagnose_reads(&self, used_cache: bool, job: &mut Job) -> Result<Cause> {
        let workload = &self.plan.workload;
        let subject =
            limit::subject(READS, Direction::Reads, &self.reads, workload, self.site, job);
        let files = Arc::new(self.folder.files_read(self.name, workload.reads));
        let mut rig = FileRig::reading(self.site, files, self.transfer_bytes, false);
        job.diagnose(&Subject { used_cache, ..subject }, Some(&mut rig))
    }
}
