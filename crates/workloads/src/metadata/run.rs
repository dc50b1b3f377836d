//! `metadata run`: a phase for each kind of operation, in a folder that is gone afterwards.

use super::operation::Operation;
use super::plan::Run;
use super::probe::{self, Probed};
use super::tree::{FOLDER, NAME, Tree};
use super::worker::{Pass, Worker};
use super::{limit, metric};
use feedbench_core::Result;
use feedbench_core::latency::Latencies;
use feedbench_core::record::{Code, Metrics, Phase, Warning};
use feedbench_core::stats::ratio;
use feedbench_core::units::show_number;
use feedbench_harness::budget::Demand;
use feedbench_harness::effort::Effort;
use feedbench_harness::evidence::{Meters, warn_if_in_memory};
use feedbench_harness::owned::{self, OwnedFolder};
use feedbench_harness::site::Site;
use feedbench_harness::space::Need;
use feedbench_harness::{Job, caches};
use feedbench_io::Store;
use feedbench_io::reactor::{Reactors, Totals};
use std::ops::Range;
use std::sync::Arc;

/// With more than this share of a sample answered by the cache, a rate is not the storage's.
const HARMLESS_CACHED_SHARE: f64 = 0.1;

fn record_size(plan: &Run, job: &mut Job) {
    let trees = job.comm.size() as u64 / job.comm.sharing().0;
    job.record.metrics.set(metric::FILES, trees * plan.shape.files);
    job.record.metrics.set(metric::BYTES, trees * plan.shape.files * plan.shape.file_bytes);
}

pub fn preview(plan: &Run, job: &mut Job) -> Result<()> {
    record_size(plan, job);
    Ok(())
}

pub fn run(plan: &Run, job: &mut Job) -> Result<()> {
    caches::check_dropping(plan.drop_caches)?;
    let mut site = Site::open(&plan.storage, NAME, job)?;
    site.leave_eviction_to_the_workload();
    site.give_each_actor_a_thread();
    job.check_scope(&site, true)?;
    let seed = job.try_all_reduce(owned::fresh_number(), |_, _| ())?;
    let tree = Tree { shape: plan.shape, seed };
    let folder = if job.comm.keeps_folder() { claim(&tree, &site, job)? } else { None };
    let result = job.barrier().and_then(|()| {
        site.check_writing(NAME, job)?;
        measure(plan, tree, &site, job)
    });
    let result = job.share_outcome(result);
    result.and(folder.map_or(Ok(()), |folder| folder.remove(job, false).map(drop)))
}

/// Marks the folder, after removing what a killed run left there. `None` where no data is kept.
fn claim(tree: &Tree, site: &Site, job: &mut Job) -> Result<Option<OwnedFolder>> {
    let Some(path) = site.root().map(|root| root.join(NAME)) else { return Ok(None) };
    let volume = site.volume();
    if let Some(earlier) =
        OwnedFolder::open(&volume, &path, job)?.filter(|it| it.marker.is(&FOLDER))
    {
        if let Some(example) = earlier.survey(job)?.example_kept {
            return Err(owned::not_ours(&path, &example));
        }
        earlier.remove(job, true)?;
    }
    let shape = tree.shape;
    let need = Need { bytes: shape.files * shape.file_bytes, files: shape.files + shape.folders() };
    site.check_space(need, "give fewer --files")?;
    OwnedFolder::create(&volume, &path, &FOLDER.marker(tree), job).map(Some)
}

pub(super) fn measure(plan: &Run, tree: Tree, site: &Site, job: &mut Job) -> Result<()> {
    let timed = time_all(plan, tree, site, job)?;
    limit::diagnose(plan, tree, &timed, site, job)
}

/// One operation's phase, on all hosts.
pub(super) struct Timed {
    pub operation: Operation,
    pub per_second: f64,
    pub effort: Effort,
    pub is_cached: bool,
}

/// Does each operation on every file, so that the tree's folders are empty again afterwards.
pub(super) fn time_all(plan: &Run, tree: Tree, site: &Site, job: &mut Job) -> Result<Vec<Timed>> {
    let demand = Demand {
        actors: plan.concurrency,
        requests_per_actor: 1,
        least_per_actor: 0,
        buffer_bytes: (tree.shape.file_bytes as usize).next_multiple_of(site.alignment()),
    };
    let reactors = site.reactors(&demand, job)?;
    make_folders(&tree, site, job)?;
    let probe_store = site.blocking_store(demand.buffer_bytes)?;
    let is_in_memory =
        site.filesystems().iter().any(|filesystem| warn_if_in_memory(filesystem, job));
    let mut runner = Runner {
        plan,
        tree,
        site,
        reactors,
        probe_store,
        is_in_memory,
        is_renamed: false,
        effort: Effort::default(),
        timed: Vec::new(),
    };
    let result = Operation::ALL.into_iter().try_for_each(|operation| runner.run(operation, job));
    if job.record.phases.first().is_some_and(|creates| creates.counted) {
        record_size(plan, job);
    }
    if !job.record.phases.is_empty() {
        job.record.metrics.set(metric::WRITE_BYTES, runner.effort.tally.totals.written_bytes);
        job.record
            .metrics
            .extend("", runner.effort.metrics().only(&[metric::CPU_CORES, metric::THREADS_MAX]));
    }
    result.map(|()| runner.timed)
}

fn make_folders(tree: &Tree, site: &Site, job: &mut Job) -> Result<()> {
    job.begin_stage("making folders");
    for level in 0..=tree.shape.depth {
        job.in_parallel((0..tree.shape.folders_at(level)).collect(), |number| {
            let mut name = String::new();
            tree.name_folder(level, number, &mut name);
            site.make_folder(name.as_ref())
        })?;
    }
    Ok(())
}

struct Runner<'a> {
    plan: &'a Run,
    tree: Tree,
    site: &'a Site,
    reactors: Reactors,
    /// `None` unless the storage is mounted, so that the kernel may answer for it.
    probe_store: Option<Box<dyn Store>>,
    is_in_memory: bool,
    is_renamed: bool,
    /// The effort of all phases so far.
    effort: Effort,
    timed: Vec<Timed>,
}

impl Runner<'_> {
    /// Each host stats what the next one made, and opens what yet another made, so that its own
    /// cache knows nothing of those files.
    fn items(&self, operation: Operation, job: &Job) -> Range<u64> {
        let (hosts, place) = job.comm.sharing();
        let (count, shift) = match operation {
            Operation::List => (self.tree.shape.leaves(), 0),
            Operation::Stat => (self.tree.shape.files, 1),
            Operation::Open => (self.tree.shape.files, if hosts > 2 { 2 } else { 1 }),
            _ => (self.tree.shape.files, 0),
        };
        let block = (place + shift) % hosts;
        count * block / hosts..count * (block + 1) / hosts
    }

    fn run(&mut self, operation: Operation, job: &mut Job) -> Result<()> {
        if self.plan.drop_caches && !operation.changes_files() {
            caches::drop_all(job)?;
        }
        let items = self.items(operation, job);
        // Probing a listing would fill the cache for the timed one.
        let store = self.probe_store.as_deref_mut().filter(|_| operation != Operation::List);
        let stride = probe::stride(self.tree.shape.files / job.comm.sharing().0);
        let pass = Arc::new(Pass {
            tree: self.tree,
            operation,
            is_renamed: self.is_renamed,
            items,
            probed_every: store.is_some().then_some(stride),
            prefix: self.site.prefix(),
            taken: Default::default(),
        });
        job.begin_stage(format!("trying {}", operation.name()));
        let probed = match store {
            Some(store) => probe::run(&pass, stride, store, self.site, job)?,
            None => Probed::Cached(None),
        };
        let own = match probed {
            Probed::Cached(share) => Ok(share),
            Probed::Unsupported(why) => Err(why),
        };
        let worst = job.try_all_reduce(own, |worst, more| {
            *worst =
                worst.clone().and_then(|share| Ok(share.into_iter().chain(more?).reduce(f64::max)));
        })?;
        match worst {
            Ok(cached) => self.time(pass, cached, job),
            Err(why) => {
                job.notice(format!("Leaving out {}: {why}", operation.name()));
                job.record.metrics.set(operation.rate().1, None::<f64>);
                Ok(())
            }
        }
    }

    fn time(&mut self, pass: Arc<Pass>, cached: Option<f64>, job: &mut Job) -> Result<()> {
        let operation = pass.operation;
        let name = operation.name();
        let shares = self.reactors.share_out(0..self.plan.concurrency);
        let tasks = shares.map(|actors| Worker::new(pass.clone(), actors.count())).collect();
        // A local filesystem still holds the folders that it has just filled.
        let is_local = self.site.filesystems().iter().any(|filesystem| !filesystem.may_be_remote());
        let is_cached = cached > Some(HARMLESS_CACHED_SHARE)
            || operation == Operation::List && is_local && !self.plan.drop_caches;
        let mut latencies = Latencies::default();
        let mut effort = Effort::default();
        let measured = job.measure(name, Meters::of_site(self.site), |measurement, job| {
            let fraction = |done: Totals, _| done.files as f64 / self.tree.shape.files as f64;
            let driven = measurement.drive(name, &mut self.reactors, tasks, fraction, job);
            driven.tasks.iter().for_each(|task: &Worker| latencies.merge(&task.latencies));
            measurement.leave_the_client_unjudged();
            // Many threads take a while to wake, so no one of them need have seen the whole phase.
            let began = driven.tasks.iter().map(|task| task.began).min().unwrap_or(0);
            let ended = driven.tasks.iter().map(|task| task.ended).max().unwrap_or(0);
            let span = ended.saturating_sub(began);
            job.add_delay(metric::BUSY_SECONDS, span);
            effort = driven.effort;
            effort.tally.span =
                job.all_reduce(span, |longest, other| *longest = other.max(*longest));
            driven.result
        });
        self.is_renamed |= operation == Operation::Rename;
        self.effort.add(&effort);
        let latencies = job.reduce(latencies, |all, more| all.merge(&more));
        let count = effort.tally.totals.files;
        if count > 0 {
            self.warn_of_cache(operation, is_cached && !self.is_in_memory, job);
            let metrics = Metrics::default()
                .with(metric::OPERATIONS, count)
                .with(metric::LATENCY_P50_SECONDS, latencies.percentile_seconds(50.0))
                .with(metric::LATENCY_P99_SECONDS, latencies.percentile_seconds(99.0))
                .with(metric::CPU_SECONDS_PER_OPERATION, ratio(effort.cpu_seconds, count as f64))
                .with(metric::CACHED_PERCENT, cached.map(|share| 100.0 * share));
            let (label, rate) = operation.rate();
            let per_second = effort.per_second(count);
            job.notice(format!("{label}: {}", show_number(per_second.unwrap_or(0.0))));
            let record = &mut job.record;
            record.metrics.set(rate, per_second);
            record.metrics.extend(operation.prefix(), metrics.clone());
            record
                .histograms
                .extend(latencies.summary().map(|all| (format!("{name}_latency"), all)));
            record.phases.push(Phase {
                kind: "operation".into(),
                name: name.into(),
                counted: measured.result.is_ok(),
                seconds: effort.seconds(),
                metrics: metrics.with(rate, per_second),
            });
            job.save();
            let is_cached = is_cached || self.is_in_memory;
            self.timed.extend(per_second.map(|per_second| Timed {
                operation,
                per_second,
                effort,
                is_cached,
            }));
        }
        measured.result
    }

    fn warn_of_cache(&self, operation: Operation, is_cached: bool, job: &mut Job) {
        if is_cached {
            let message = if operation.changes_files() {
                "The client's cache absorbed these changes, and writes them back later."
            } else if self.plan.drop_caches {
                "The client's cache answered although it was emptied, as when a filesystem fetches many files' metadata at once."
            } else if job.comm.sharing().0 > 1 {
                "The client's cache answered. Give --drop-caches."
            } else {
                "The client's cache answered. Give --drop-caches, or use several hosts."
            };
            job.warn_once(Warning::new(Code::ClientCache, message).about(operation.name()));
        } else if self.site.is_fuse() {
            let message = "A FUSE filesystem may answer from a cache of its own on this host, which cannot be seen. \
                Compare the rates with the storage's own counters.";
            job.warn(Code::Unverified, message);
        }
    }
}
