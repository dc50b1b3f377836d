//! `kvcache run --layout`: one trial, or a search for the most requests a second.

use super::cache::Cache;
use super::flusher;
use super::folder::{self, Folder};
use super::layout::Naming;
use super::lru::MOST_CHUNKS;
use super::mover::{Files, Mover};
use super::outcome::Outcome;
use super::plan::{Datasize, Run};
use super::schedule::{Schedule, Shape};
use super::sizing::{self, Pass};
use super::source::{self, Request, Source};
use super::trial::{Hosts, Shared, Trial, lock};
use super::warm_start::{self, WarmStart};
use crate::kvcache::{limit, metric};
use feedbench_core::clock::{MILLISECOND, SECOND};
use feedbench_core::record::{self, Code};
use feedbench_core::stats::ratio;
use feedbench_core::units::{MIB, show_number, show_seconds};
use feedbench_core::{Result, seed};
use feedbench_harness::Job;
use feedbench_harness::budget::Demand;
use feedbench_harness::diagnosis::{Direction, FileRig, Finding, Knob, NOTABLE_GAIN, Subject};
use feedbench_harness::evidence::Meters;
use feedbench_harness::owned::fresh_number;
use feedbench_harness::search::{self, Search};
use feedbench_harness::site::Site;
use feedbench_io::reactor::{Reactors, Totals};
use feedbench_plan::{IoMode, Location};
use std::path::Path;
use std::sync::{Arc, Mutex};

pub const MOST_THREADS: u64 = 256;
const SUBJECT: &str = "chunks";
/// Writes wait while this much has yet to reach the storage, so that a trial ends soon after its time.
const MOST_UNSETTLED_BYTES: u64 = 256 * MIB;
/// A search counts in hundredths of a request a second, since one request can move gigabytes.
const RATE_STEP: f64 = 0.01;
const MOST_RATE: f64 = 100_000.0;
const MOST_TRIALS: usize = 30;
/// A year, which stands for no limit.
const LONGEST_STORING_SECONDS: f64 = 365.0 * sizing::DAY_SECONDS;

pub fn preview(plan: &Run, job: &mut Job) -> Result<()> {
    let load = &plan.setup.load;
    // At any other pace, how far the run gets is not known before its requests have been seen.
    let has_own_pace = load.requests_per_second.is_none() && plan.target_p95_seconds.is_none();
    let duration_seconds =
        Some(plan.trial_seconds * load.speedup).filter(|&it| has_own_pace && it > 0.0);
    sizing::datasize(&Datasize { setup: plan.setup.clone(), duration_seconds }, job)
}

pub fn run(plan: &Run, job: &mut Job) -> Result<()> {
    let mut site = Site::open(&plan.storage, "", job)?;
    job.check_scope(&site, true)?;
    measure(plan, &mut site, job)
}

pub(super) fn measure(plan: &Run, site: &mut Site, job: &mut Job) -> Result<()> {
    let capacity = folder::capacity(&plan.setup, site, job)?;
    let (pass, whole_hit_percent) = sizing::survey(&plan.setup, capacity, job)?;
    let folder = Folder::create(site, job)?;
    let seed = job.try_all_reduce(fresh_number(), |_, _| ());
    let result = seed.and_then(|seed| {
        let hosts = Hosts {
            count: job.comm.size() as u64,
            rank: job.comm.rank() as u64,
            share_cache: job.comm.sharing().0 > 1,
        };
        let naming = Naming::new(&plan.setup, &folder.name, hosts.share_cache, site.is_bucket());
        let runner =
            Runner { plan, site, folder: &folder, hosts, naming, capacity, pass, whole_hit_percent, seed };
        match plan.target_p95_seconds {
            Some(target) => runner.search(target, job),
            None => {
                let load = &plan.setup.load;
                let speedup = pass.speedup(load.requests_per_second, load.speedup)?;
                let lasts = ratio(pass.seconds, speedup).filter(|_| load.sessions.is_none());
                if let Some(lasts) = lasts.filter(|&lasts| lasts > plan.trial_seconds) {
                    let [lasts, played] = [lasts, plan.trial_seconds].map(show_seconds);
                    job.notice(format!(
                        "The trace lasts {lasts} at this pace, and the run plays its first {played}; \
                         --duration gives more."
                    ));
                }
                let source = source::start(&plan.setup)?;
                let outcome = runner.trial(runner.empty_cache(), source, speedup, job)?;
                runner.record(&outcome, job);
                runner.diagnose(&outcome, outcome.kept_up(), job)
            }
        }
    });
    let result = result.and_then(|()| job.barrier());
    let result = job.share_outcome(result);
    job.save();
    result.and(folder.remove(job))
}

struct Runner<'a> {
    plan: &'a Run,
    site: &'a Site,
    folder: &'a Folder,
    hosts: Hosts,
    naming: Naming,
    capacity: u64,
    pass: Pass,
    whole_hit_percent: Option<f64>,
    seed: u64,
}

impl Runner<'_> {
    /// The data directory, if its files go through the page cache.
    fn page_cached_root(&self) -> Option<&Path> {
        let is_buffered = !self.site.is_bucket() && self.plan.storage.io_mode == IoMode::Buffered;
        self.site.root().filter(|_| is_buffered)
    }

    fn shape(&self) -> Shape {
        let Run { setup, threads, prefill_tokens_per_second, .. } = self.plan;
        let files_per_chunk = setup.files_per_chunk();
        let lookups_per_chunk = self.naming.lookups_per_chunk();
        let pool = threads * files_per_chunk;
        Shape {
            files_per_chunk,
            lookups_per_chunk,
            pools: [lookups_per_chunk, pool, pool],
            most_unsettled: (MOST_UNSETTLED_BYTES / setup.file_bytes()).clamp(8, 256),
            reads_in_turn: self.page_cached_root().is_some(),
            // Shrunk chunks load faster, so they are held against less time.
            recompute: setup.scale * setup.chunk_tokens as f64 / prefill_tokens_per_second
                * SECOND as f64,
        }
    }

    fn reactors(&self, job: &mut Job) -> Result<Reactors> {
        let file_bytes = self.plan.setup.file_bytes() as usize;
        let demand = Demand {
            actors: self.shape().pools.iter().sum(),
            requests_per_actor: 1,
            least_per_actor: 0,
            buffer_bytes: file_bytes.next_multiple_of(self.site.alignment()),
        };
        self.site.reactors(&demand, job)
    }

    fn movers(&self, trial: &Shared, reactors: &Reactors) -> Result<Vec<Mover>> {
        let Self { plan, site, hosts, .. } = *self;
        let is_shared = hosts.share_cache;
        let flushers = |root: &Path| flusher::start(trial, is_shared).map(|it| (it, root.into()));
        let files = Arc::new(Files {
            naming: self.naming.clone(),
            bytes: plan.setup.file_bytes(),
            seed: self.seed,
            verify: plan.verify,
            prefix: site.prefix(),
            is_shared,
            writer: seed::derive(self.seed, hosts.rank) >> 1,
            flushers: self.page_cached_root().map(flushers).transpose()?,
            io_timeout: site.io_timeout(),
        });
        let mover = |reactor| Mover::new(trial.clone(), files.clone(), reactor);
        Ok((0..reactors.count()).map(mover).collect())
    }

    fn empty_cache(&self) -> Cache {
        Cache::new(self.capacity, self.plan.setup.memory_chunks())
    }

    /// Writes the files of these chunks as a trial would, but untimed.
    fn store(&self, chunks: Vec<u64>, job: &mut Job) -> Result<()> {
        let bytes = chunks.len() as f64 * self.plan.setup.chunk_bytes() as f64;
        let request = |chunk| Ok(Request { seconds: 0.0, tokens: 0, chunks: vec![chunk] });
        let mut reactors = self.reactors(job)?;
        // Nothing is looked up, so that no host has a name cached as absent.
        let shape = Shape { lookups_per_chunk: 0, ..self.shape() };
        let trial = Trial::new(
            (Schedule::new(shape), Cache::new(MOST_CHUNKS, 0)),
            Box::new(chunks.into_iter().map(request)),
            (0.0, LONGEST_STORING_SECONDS),
            (Hosts::ALONE, None),
            reactors.wakers(),
        )?;
        let movers = self.movers(&Arc::new(Mutex::new(trial)), &reactors)?;
        let bytes = job.try_all_reduce(bytes, |all, more| *all += more)?;
        let fraction = |done: Totals, _| done.written_bytes as f64 / bytes.max(1.0);
        job.drive_unmeasured("filling the cache", &mut reactors, movers, fraction).result
    }

    /// Plays the load from its middle. A cold cache has short prefixes, which would meet a target too easily.
    fn warm_trial(&self, rate: f64, job: &mut Job) -> Result<Outcome> {
        let load = (&self.plan.setup, self.pass);
        let speedup = warm_start::speedup_for(load, [rate, self.plan.trial_seconds], job);
        let speedup = job.share_outcome(speedup)?;
        let warm = |job: &mut Job| WarmStart::new(load, self.empty_cache(), &self.hosts, job);
        let mut needed = Vec::new();
        if self.plan.storage.location != Location::Null {
            let seconds = self.plan.trial_seconds * speedup;
            let found = warm(job).and_then(|it| it.needed_chunks(seconds, &self.hosts, job));
            needed = job.share_outcome(found)?;
        }
        let start = self.store(needed, job).and_then(|()| warm(job));
        let WarmStart { cache, source } = job.share_outcome(start)?;
        self.trial(cache, source, speedup, job)
    }

    fn trial(&self, cache: Cache, source: Source, speedup: f64, job: &mut Job) -> Result<Outcome> {
        let Self { plan, site, hosts, .. } = *self;
        let mut reactors = self.reactors(job)?;
        let meeting =
            hosts.share_cache.then(|| job.step_barrier(&reactors, 32 * MILLISECOND, true));
        let mut schedule = Schedule::new(self.shape());
        schedule.counts.stored_before = cache.count_own();
        let trial = Trial::new(
            (schedule, cache),
            source,
            (speedup, plan.trial_seconds),
            (hosts, meeting.as_ref().map(|it| it.rendezvous.clone())),
            reactors.wakers(),
        )?;
        let trial = Arc::new(Mutex::new(trial));
        let movers = self.movers(&trial, &reactors)?;
        let measured = job.measure(SUBJECT, Meters::of_site(site), |measurement, job| {
            measurement.leave_the_client_unjudged();
            let fraction = |_, seconds| seconds / plan.trial_seconds;
            let driven = measurement.drive("serving", &mut reactors, movers, fraction, job);
            drop(meeting);
            let mut outcome = Outcome::of(&mut lock(&trial), driven.effort, speedup > 0.0);
            outcome.combine_hosts(job);
            Ok((outcome, driven.result))
        });
        let used_cache = measured.used_cache();
        let (mut outcome, result) = measured.result?;
        outcome.used_cache = used_cache;
        if result.is_err() {
            self.record(&outcome, job);
        }
        result.map(|()| outcome)
    }

    fn record(&self, outcome: &Outcome, job: &mut Job) {
        let chunk_bytes = self.plan.setup.chunk_bytes();
        let caches = job.comm.size() as u64 / job.comm.sharing().0;
        let capacity = (self.capacity < MOST_CHUNKS)
            .then(|| (self.capacity * caches).saturating_mul(chunk_bytes));
        let metrics = (outcome.metrics())
            .with(metric::CHUNK_BYTES, chunk_bytes)
            .with(metric::STORAGE_CAPACITY_BYTES, capacity)
            .with(metric::STORAGE_PEAK_BYTES, outcome.counts.stored() * chunk_bytes)
            .with(metric::WHOLE_LOAD_HIT_PERCENT, self.whole_hit_percent);
        job.record.metrics.extend("", metrics);
        outcome.record_histograms(&mut job.record);
        outcome.warn(self.whole_hit_percent, job);
    }

    fn search(&self, target: f64, job: &mut Job) -> Result<()> {
        let first = self.plan.setup.load.requests_per_second.unwrap_or(1.0).min(MOST_RATE);
        let [first, most] = [first, MOST_RATE].map(|rate| (rate / RATE_STEP).ceil() as u64);
        let mut search = Search::new(first, most, 0.05, NOTABLE_GAIN).with_erratic_failures();
        let mut trials: Vec<(u64, bool, Outcome)> = Vec::new();
        while let Some(count) = search.next().filter(|_| trials.len() < MOST_TRIALS) {
            let rate = count as f64 * RATE_STEP;
            if !trials.is_empty() {
                self.folder.empty(job)?;
            }
            let outcome = self.warm_trial(rate, job)?;
            let p95 = outcome.counts.loads.percentile_seconds(95.0);
            let passed = p95.is_some_and(|seconds| seconds <= target) && outcome.is_keeping_up();
            let verdict = if passed { "holds" } else { "falls short" };
            let loads =
                p95.map_or("no loads".into(), |seconds| format!("p95 {}", show_seconds(seconds)));
            job.notice(format!("{} requests/s: {verdict}, {loads}", show_number(rate)));
            let metrics = outcome.metrics().with(metric::OFFERED_REQUESTS_PER_SECOND, rate);
            job.record.trials.push(record::Trial { subject: SUBJECT.into(), passed, metrics });
            job.save();
            let was_starved = self.site.client_sign(&outcome.effort).is_some();
            let was_starved = job.try_all_reduce(was_starved, |_, _| ())?;
            search.add(search::Outcome { count, passed, score: None, was_starved }, |_, _| None);
            trials.push((count, passed, outcome));
        }
        let latest = |count: Option<u64>, passed: bool| {
            trials.iter().rfind(|it| Some(it.0) == count && it.1 == passed).map(|it| &it.2)
        };
        let best = latest(Some(search.passed()), true);
        let failed = latest(search.failed(), false);
        let last = &trials[trials.len() - 1].2;
        self.record(best.or(failed).unwrap_or(last), job);
        job.record.metrics.set(metric::MAX_REQUESTS_PER_SECOND, search.passed() as f64 * RATE_STEP);
        // A trial that hit far less than the whole load does had shorter prefixes to load.
        let is_flattered = |it: &Outcome| it.used_cache || it.is_cold(self.whole_hit_percent);
        job.record.passed = (!best.is_some_and(is_flattered)).then_some(best.is_some());
        if search.next().is_some() {
            let message = format!(
                "The search stopped after {MOST_TRIALS} trials, before those on both sides of its answer agreed."
            );
            job.warn(Code::SearchUnfinished, message);
        } else if failed.is_none() {
            job.warn(
                Code::LimitNotReached,
                "The most requests a second that feedbench tries still held.",
            );
        }
        let proven =
            search.failed().is_none().then(|| Finding::never_failed("feedbench tries no more."));
        // Only the last trial's files are still there for probes.
        let mut deciding = failed.unwrap_or(last).clone();
        deciding.stored.clone_from(&last.stored);
        self.diagnose(&deciding, proven, job)
    }

    fn diagnose(&self, outcome: &Outcome, proven: Option<Finding>, job: &mut Job) -> Result<()> {
        let effort = &outcome.effort_with_write_backs();
        let direction = limit::direction(effort);
        let bytes = self.plan.setup.file_bytes();
        let file = |&chunk: &u64| {
            let mut name = String::new();
            self.naming.file(chunk, 0, &mut name);
            (name, bytes)
        };
        let mut rig = match direction {
            Direction::Writes => FileRig::writing(self.site, &self.folder.name, effort, bytes),
            Direction::Reads => FileRig::reading(
                self.site,
                Arc::new(outcome.stored.iter().map(file).collect::<Vec<_>>()),
                bytes,
                false,
            ),
        };
        let subject = Subject {
            used_cache: outcome.used_cache,
            proven,
            client: self.site.client_sign(effort),
            cut: job.concurrency_cut(),
            concurrency: Some(Knob {
                arguments: &["--threads="],
                value: self.plan.threads,
                most: MOST_THREADS,
            }),
            ..Subject::new(SUBJECT, effort, direction)
        };
        let cause = job.diagnose(&subject, Some(&mut rig))?;
        job.record.metrics.set(metric::LIMITED_BY_CLIENT, u64::from(cause.is_of_the_client()));
        Ok(())
    }
}
