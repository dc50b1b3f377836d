//! `checkpointing run`: the writes, then the reads, and what is known of each.

use super::figures::Figures;
use super::folder::Folder;
use super::loader::Loader;
use super::pass::{Pass, RankTime, Ranks};
use super::placement::Placement;
use super::recipe::step_folder;
use super::saver::Saver;
use crate::Session;
use crate::budget::{Budget, Demand};
use crate::effort::{Effort, client_limit_message};
use crate::evidence::{HARMLESS_CACHED_SHARE, Origin, Witness};
use crate::site::Site;
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::units::{MIB, show_plural, show_rate, show_seconds, show_size};
use feedbench_core::{Error, Result, stats};
use feedbench_io::reactor::{Reactors, Totals};
use feedbench_plan::checkpointing::{ReadBack, Run, Workload};
use feedbench_plan::rules::Surroundings;
use feedbench_plan::rules::checkpointing::{self as rules, Observed};
use feedbench_plan::{IoMode, Location};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// Transfers shrink to this before ranks get fewer buffers.
const SMALLEST_CUT_TRANSFER: u64 = MIB;
const NOTABLE_STALL_PERCENT: f64 = 1.0;

fn largest_shard(workload: &Workload) -> u64 {
    workload.layout.all_shards().map(|shard| shard.bytes).max().unwrap_or(1)
}

/// Of a host with this many ranks.
fn demand(workload: &Workload, ranks: u64, alignment: usize) -> Demand {
    let largest = largest_shard(workload);
    Demand {
        actors: ranks,
        requests_per_actor: workload.buffers,
        least_per_actor: 1,
        buffer_bytes: (workload.transfer_bytes.min(largest) as usize).next_multiple_of(alignment),
    }
}

/// Fits the buffers into their memory. Smaller transfers disturb the load less than idle ranks
/// would. The change goes into the plan, so that the record and the rules show it.
fn afford(plan: &Run, session: &mut Session) -> Result<Run> {
    let (storage, largest) = (&plan.storage, largest_shard(&plan.workload));
    let mut plan = plan.clone();
    let part_bytes = storage.write_size(plan.workload.transfer_bytes, largest);
    if std::mem::replace(&mut plan.workload.transfer_bytes, part_bytes) < part_bytes {
        session.notice(format!(
            "Transfers are raised to {}, to be parts of an upload",
            show_size(part_bytes as f64)
        ));
    }
    let wanted = demand(&plan.workload, Placement::new(&plan, session).most(), 1);
    let each_rank = Budget::buffer_memory(&plan.storage)? / wanted.actors;
    let each_rank = session.agree(each_rank, |least, more| *least = more.min(*least))?;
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
        "To fit the memory, each rank has {} for transfers of {}. The usual ones take --buffer-memory {}.",
        show_plural(workload.buffers, "buffer"),
        show_size(workload.transfer_bytes as f64),
        show_size(wanted.memory_bytes() as f64)
    );
    session.warn("transfer_cut", message);
    Ok(plan)
}

pub fn preview(plan: &Run, session: &mut Session) -> Result<()> {
    let plan = &afford(plan, session)?;
    session.set_plan(plan);
    let (workload, real_storage) = (&plan.workload, plan.storage.location != Location::Null);
    let (files, bytes) = workload.layout.size();
    let buffer_bytes = demand(workload, Placement::new(plan, session).most(), 1).memory_bytes();
    session.record.metrics = Metrics::default()
        .with("files", files)
        .with("bytes", bytes)
        .with("space_bytes", bytes.saturating_mul(plan.kept()))
        .with("buffer_bytes", if real_storage { buffer_bytes } else { 0 })
        .with("pause_seconds", (workload.writes + workload.reads) as f64 * workload.pause_seconds);
    let place =
        Surroundings { real_storage, on_a_host: session.on_a_host, ..Surroundings::default() };
    session.record.conformance = Some(rules::check(plan, &place, Observed::default()));
    Ok(())
}

pub fn run(plan: &Run, session: &mut Session) -> Result<()> {
    let plan = &afford(plan, session)?;
    session.set_plan(plan);
    measure(plan, &mut Site::open(&plan.storage, &plan.workload.model, session)?, session)
}

pub(super) fn measure(plan: &Run, site: &mut Site, session: &mut Session) -> Result<()> {
    let mut runner = Runner::start(plan, &plan.workload.model, site, session)?;
    let place = runner.site.surroundings(session);
    let mut observed = runner.folder.observed;
    session.announce_rules(rules::check(plan, &place, observed));
    let result = runner.write_all(session).and_then(|()| {
        observed.reads_were_cold = runner.read_all(session)?;
        Ok(())
    });
    let result = session.share_outcome(result);
    runner.record_figures(session);
    // Only it has the times of all ranks.
    if session.fleet.rank() == 0 {
        runner.warn_of_client(session);
    }
    session.record.conformance = Some(rules::check(plan, &place, observed));
    result
}

/// Writes the plan's checkpoints into the folder `name`, removes them, and returns their figures.
pub fn write_and_remove(
    plan: &Run,
    name: &str,
    site: &mut Site,
    session: &mut Session,
) -> Result<Metrics> {
    let plan = &afford(plan, session)?;
    let mut runner = Runner::start(plan, name, site, session)?;
    let result = runner.write_all(session);
    let by_client = Runner::client_limit(&runner.writes).is_some() || runner.site.answers_at_once();
    let metrics = runner.writes.metrics().with("limited_by_client", u64::from(by_client));
    result.and(runner.folder.remove(session)).map(|()| metrics)
}

struct Runner<'a> {
    plan: &'a Run,
    name: &'a str,
    site: &'a Site,
    folder: Folder,
    placement: Placement,
    remap_seconds: Option<f64>,
    reactors: Reactors,
    transfer_bytes: u64,
    files: u64,
    checkpoint_bytes: u64,
    writes: Figures,
    reads: Figures,
    /// The most that stayed in the page cache before any read, if the kernel told each time.
    most_cached_bytes: Option<u64>,
}

impl<'a> Runner<'a> {
    fn start(
        plan: &'a Run,
        name: &'a str,
        site: &'a mut Site,
        session: &mut Session,
    ) -> Result<Self> {
        site.leave_eviction_to_the_workload();
        // First, so that a refusal comes before earlier checkpoints are replaced.
        let workload = &plan.workload;
        if !(workload.transfer_bytes as usize).is_multiple_of(site.alignment()) {
            return Err(Error::input(format!(
                "checkpoint.transfer_size must be a multiple of {} for direct I/O here",
                site.alignment()
            )));
        }
        let placement = Placement::new(plan, session);
        site.check_budget(&demand(workload, placement.most(), site.alignment()))?;
        let folder = Folder::open(plan, name, &placement, site, session)?;
        let demand = demand(workload, placement.most(), site.alignment());
        let (files, checkpoint_bytes) = workload.layout.size();
        let (ranks, bytes_of) = (0..workload.layout.ranks, |rank| workload.layout.rank_bytes(rank));
        Ok(Self {
            reactors: site.reactors(&demand, session)?,
            transfer_bytes: demand.buffer_bytes as u64,
            writes: Figures::new("write", ranks.clone().map(bytes_of).collect()),
            reads: Figures::new(
                "read",
                ranks.map(|rank| bytes_of(workload.writer_for(rank))).collect(),
            ),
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

    /// Waits out the pause, and then has this host's `ranks` go through their files. `writer_of`
    /// tells whose those are. On rank 0, returns the times of all hosts' ranks.
    fn pass<T: Ranks>(
        &mut self,
        (stage, step): (String, u64),
        (ranks, writer_of): (Range<u64>, impl Fn(u64) -> u64),
        session: &mut Session,
    ) -> (Effort, Result<Vec<RankTime>>) {
        let pause = self.plan.workload.pause_seconds;
        if let Err(error) = session.pause(format!("waiting to {stage}"), pause, &mut self.reactors)
        {
            return (Effort::default(), Err(error));
        }
        let meeting = session.meeting(&self.reactors, 0, true);
        let pass = Arc::new(Pass {
            step,
            folder: format!("{}/{}/", self.name, step_folder(step)),
            prefix: self.site.prefix(),
            seed: self.folder.seed,
            transfer_bytes: self.transfer_bytes,
            buffers_per_rank: self.plan.workload.buffers as usize,
            overlap_writes: self.site.is_bucket(),
            verify: self.plan.verify,
            rendezvous: meeting.rendezvous.clone(),
        });
        let files_of = |rank| pass.files(self.plan.workload.layout.shards(writer_of(rank)));
        let shares = self.reactors.share_out(ranks.clone()).enumerate();
        let tasks = shares
            .map(|(reactor, ranks)| T::new(pass.clone(), reactor, ranks.map(files_of).collect()))
            .collect();
        let bytes = self.checkpoint_bytes as f64;
        let fraction = |done: Totals, _| (done.read_bytes + done.written_bytes) as f64 / bytes;
        let driven = session.drive(stage, &mut self.reactors, tasks, fraction);
        let all = driven.result.and_then(|()| {
            let own: Vec<(u64, RankTime)> =
                ranks.zip(driven.tasks.iter().flat_map(T::times)).collect();
            let slowest = own.iter().map(|(_, time)| time.total).max();
            session.add_delay("busy_seconds", slowest.unwrap_or(0));
            let mut all = session.collect(own, |all, more| all.extend(more));
            all.sort_by_key(|(rank, _)| *rank);
            session.trouble().map(|()| all.into_iter().map(|(_, time)| time).collect())
        });
        (driven.effort, all)
    }

    fn report(&self, phase: Phase, session: &mut Session) {
        let rate = phase
            .metrics
            .get("bytes_per_second")
            .map_or(String::new(), |rate| format!(", {}", show_rate(rate)));
        session.notice(format!("checkpoint {}: {}{rate}", phase.name, show_seconds(phase.seconds)));
        session.record.phases.push(phase);
        session.save();
    }

    fn write_all(&mut self, session: &mut Session) -> Result<()> {
        let writes = self.plan.workload.writes;
        let witness = Witness::start(self.site);
        let result = (1..=writes).try_for_each(|step| {
            self.folder.prepare(step, self.plan.kept(), session)?;
            let (stage, ranks) = (format!("write {step} of {writes}"), self.placement.writers());
            let (effort, times) = self.pass::<Saver>((stage, step), (ranks, |rank| rank), session);
            self.writes.effort.add(&effort);
            let phase = self.writes.add(step, &times?);
            self.report(phase, session);
            self.folder.seal(step)?;
            // Otherwise the next write would pay for reclaiming these pages.
            self.evict(step, true, session).map(drop)
        });
        let result = session.share_outcome(result);
        if writes > 0 {
            witness.testify_to_writes("checkpoint writes", &self.writes.effort.tally, session);
        }
        result
    }

    fn evict(&self, step: u64, written: bool, session: &mut Session) -> Result<Option<u64>> {
        let own =
            if self.is_buffered() { self.folder.evict(step, written, session)? } else { None };
        session.agree(own, |all, more| *all = all.zip(more).map(|(a, b)| a + b))
    }

    /// Returns whether the reads came from the storage, if that is known.
    fn read_all(&mut self, session: &mut Session) -> Result<Option<bool>> {
        let (workload, reads) = (&self.plan.workload, self.plan.workload.reads);
        if reads == 0 {
            return Ok(None);
        }
        let (mut witness, mut cached) = (Witness::start(self.site), Vec::new());
        if let Some(command) = &self.plan.remap_command {
            self.folder.let_go();
            self.remap_seconds =
                Some(self.placement.remap(command, self.site.io_timeout(), session)?);
            witness = Witness::start_afresh(self.site);
        }
        let witness =
            witness.watching(self.folder.sample_of_reads(), self.plan.storage.io_mode, true);
        let result = (0..reads).try_for_each(|read| {
            let step = self.folder.step_for_read(read);
            cached.push(self.evict(step, false, session)?);
            let stage = format!("read {} of {reads}", read + 1);
            let ranks = (self.placement.readers(), |rank| workload.writer_for(rank));
            let (effort, times) = self.pass::<Loader>((stage, step), ranks, session);
            self.reads.effort.add(&effort);
            let phase = self.reads.add(step, &times?);
            self.report(phase, session);
            self.evict(step, false, session).map(drop)
        });
        let result = session.share_outcome(result);
        self.most_cached_bytes =
            cached.into_iter().collect::<Option<Vec<u64>>>().and_then(|all| all.into_iter().max());
        let origin = witness.testify_to_reads(
            "checkpoint reads",
            &self.reads.effort.tally,
            self.site,
            session,
        );
        let harmless =
            |cached: u64| cached as f64 <= HARMLESS_CACHED_SHARE * self.checkpoint_bytes as f64;
        if let Some(cached) =
            self.most_cached_bytes.filter(|&cached| !harmless(cached) && origin != Origin::Cache)
        {
            let cached = show_size(cached as f64);
            session.warn(
                "page_cache",
                format!("{cached} stayed in the page cache before a read, which flatters it."),
            );
        }
        result?;
        // An empty page cache says nothing of a filesystem's own cache; only a counter does.
        Ok(if self.most_cached_bytes.is_none_or(harmless) { origin.is_cold() } else { Some(false) })
    }

    fn record_figures(&self, session: &mut Session) {
        let mut effort = self.writes.effort.clone();
        effort.add(&self.reads.effort);
        let syncs = self.writes.rank_means(|time| time.sync);
        let mut metrics = (effort.metrics())
            .with("files", self.files)
            .with("checkpoint_bytes", self.checkpoint_bytes)
            .with("write_bytes", effort.tally.totals.written_bytes)
            .with("read_bytes", effort.tally.totals.read_bytes)
            .with("fsync_seconds", stats::mean(&syncs))
            .with("payload_stall_percent", self.writes.stall_percent())
            .with("cached_before_read_bytes", self.most_cached_bytes);
        self.remap_seconds.into_iter().for_each(|seconds| metrics.set("remap_seconds", seconds));
        metrics.extend("", self.writes.metrics());
        metrics.extend("", self.reads.metrics());
        session.record.metrics = metrics;
        effort.record_histograms("", &mut session.record);

        let workload = &self.plan.workload;
        let [writes, reads] =
            [&self.writes, &self.reads].map(|figures| figures.rank_means(|time| time.total));
        let [slow_writers, slow_readers] = [&self.writes, &self.reads].map(Figures::stragglers);
        // An earlier invocation may have had other hosts, or these in another order.
        let hosts = session.record.hosts.iter().zip(0..);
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
            Metrics::default()
                .with("bytes", workload.layout.rank_bytes(rank))
                .with("write_seconds", of_rank(&writes))
                .with("fsync_seconds", of_rank(&syncs))
                .with("read_seconds", of_rank(&reads))
                .with("write_straggler", flag(&slow_writers))
                .with("read_straggler", flag(&slow_readers))
                .with("reads_from_rank", workload.writer_for(rank))
                .with("host", writer_of(rank))
                .with("read_by_host", self.placement.host_reading_as(workload.reader_of(rank)))
        };
        session.record.ranks = (0..workload.layout.ranks).map(describe).collect();
        let is_own = |rank: &&Metrics| rank.get("host") == rank.get("read_by_host");
        let own = session.record.ranks.iter().filter(is_own).count() as u64;
        if own > 0 && self.plan.read_back == ReadBack::OtherHost && session.fleet.rank() == 0 {
            let message = format!(
                "The files of {} were read on the host that wrote them, whose cache may have \
                 helped. Read with the hosts in the order in which they wrote.",
                show_plural(own, "rank")
            );
            session.warn("read_by_writer", message);
        }
    }

    fn client_limit(figures: &Figures) -> Option<String> {
        let stall = figures.stall_percent().filter(|&percent| percent >= NOTABLE_STALL_PERCENT);
        let stall = stall
            .map(|percent| format!("ranks waited for payload for {percent:.1}% of their time"));
        figures.effort.saturation().or(stall)
    }

    fn warn_of_client(&self, session: &mut Session) {
        for (direction, figures) in [("Writes", &self.writes), ("Reads", &self.reads)] {
            if let Some(sign) = Self::client_limit(figures) {
                session.warn(
                    "client_limited",
                    format!("{direction}: {}", client_limit_message(&sign)),
                );
            }
        }
    }
}
