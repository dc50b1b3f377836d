//! `training search`: the most accelerators that the storage feeds in steady state.
//!
//! A trial streams across epochs with little read-ahead, and is judged by the reads that
//! completed after its warm-up. Batches that were buffered earlier cannot improve that.

use super::Catalog;
use super::checkpoints::{self, Checkpointer};
use super::epoch::Epoch;
use super::feeder::Feeder;
use super::order::Order;
use super::plan::{MOST_ACCELERATORS, RequiredFiles, Search};
use super::script::{self, Script};
use super::steady::Steady;
use super::{limit, metric};
use feedbench_core::latency::Latencies;
use feedbench_core::record::{Cause, Code, Metrics, Trial, Warning};
use feedbench_core::stats::ratio;
use feedbench_core::units::{show_number, show_plural, show_rate, show_seconds};
use feedbench_core::{Result, clock, seed};
use feedbench_harness::Job;
use feedbench_harness::budget::Budget;
use feedbench_harness::diagnosis::{Finding, NOTABLE_GAIN, Subject};
use feedbench_harness::effort::Effort;
use feedbench_harness::measure::Measurement;
use feedbench_harness::search::{self, Outcome};
use feedbench_harness::signs::ClientSign;
use feedbench_harness::site::Site;
use feedbench_io::reactor::Tally;
use std::sync::Arc;

const WARM_UP_SHARE: f64 = 0.25;
/// A trial that passes with less of its demand met has shown what the storage delivers.
const STRAINED_BELOW: f64 = 0.97;
const TYPICAL_TRIALS: f64 = 7.0;

#[derive(Clone, Copy, Debug)]
pub struct Precision {
    /// Of the answer; the count is exact while this is less than two accelerators.
    pub share: f64,
    pub most_trials: usize,
    /// A trial that is too short for the latency of its reads is repeated at twice the length.
    pub most_doublings: u32,
}

const FULL_PRECISION: Precision = Precision { share: 0.01, most_trials: 40, most_doublings: 4 };

pub fn preview(plan: &Search, job: &mut Job) -> Result<()> {
    let workload = &plan.feed.workload;
    let demand = script::demand(workload, workload.steady_loader(), plan.max_accelerators, 1)?;
    job.record.metrics = Metrics::default()
        .with(metric::FILES, workload.dataset.files)
        .with(
            metric::BYTES,
            (workload.dataset.files as f64 * workload.dataset.nominal_file_bytes()) as u64,
        )
        .with(
            metric::BUFFER_BYTES,
            demand.memory_bytes().min(Budget::buffer_memory(&plan.feed.storage, &job.share)?),
        )
        .with(metric::ESTIMATED_SECONDS, TYPICAL_TRIALS * plan.trial_seconds);
    Ok(())
}

pub fn run(plan: &Search, job: &mut Job) -> Result<()> {
    let mut plan = plan.clone();
    if plan.feed.checkpoints.is_some() {
        job.share.halve();
    }
    let (catalog, site) = Catalog::find(&mut plan.feed, job)?;
    plan.check_trial()?;
    job.set_plan(&plan);
    job.check_scope(&site, false)?;
    job.compare_plans()?;
    let memory = job.clients_memory_bytes.unwrap_or(0) as f64;
    let workload = &plan.feed.workload;
    let least = RequiredFiles::new(workload, 1, memory).for_memory;
    if site.root().is_some() && workload.dataset.files < least {
        job.warn(
            Code::SmallDataset,
            "The dataset is below five times the clients' memory, and trials read it again and \
             again, so a storage server may serve it from its cache. See `training datasize`.",
        );
    }
    job.record.metrics = catalog.metrics(workload);
    job.record.passed = find_most(&plan, FULL_PRECISION, "", catalog, &site, job)?;
    Ok(())
}

struct Attempt {
    accelerators: u64,
    /// What was delivered, in accelerators' worth of demand.
    fed: f64,
    /// The same without checkpoints.
    fed_by_reads: f64,
    passed: bool,
    /// It fell short by less than what its reads in flight leave uncertain.
    too_short: bool,
    metrics: Metrics,
    effort: Effort,
    client: Option<ClientSign>,
    /// A cut of the requests in flight matters only for the trial that bounds the answer.
    cut: Option<Warning>,
    request_bytes: usize,
}

/// A search, and its trials in order.
struct Trials {
    search: search::Search,
    attempts: Vec<Attempt>,
    checkpointer: Option<Checkpointer>,
}

impl Trials {
    /// The latest trial of this count that had this verdict.
    fn latest(&self, count: Option<u64>, passed: bool) -> Option<&Attempt> {
        self.attempts.iter().rfind(|it| Some(it.accelerators) == count && it.passed == passed)
    }

    fn best(&self) -> Option<&Attempt> {
        self.latest(Some(self.search.passed()), true)
    }

    fn limit(&self) -> Option<&Attempt> {
        self.latest(self.search.failed(), false)
    }

    fn run(
        &mut self,
        mut plan: Search,
        precision: Precision,
        (catalog, site): (&Arc<Catalog>, &Site),
        measurement: &mut Measurement,
        job: &mut Job,
    ) -> Result<()> {
        let mut doublings = 0;
        while let Some(count) =
            self.search.next().filter(|_| self.attempts.len() < precision.most_trials)
        {
            let seed =
                seed::derive(plan.feed.seed, self.attempts.len() as u64 + u64::from(doublings));
            let attempt = attempt(
                &plan,
                (count, seed),
                self.checkpointer.as_ref(),
                (catalog, site),
                measurement,
                job,
            )?;
            if attempt.too_short && doublings < precision.most_doublings {
                job.record.trials.pop();
                plan.trial_seconds *= 2.0;
                doublings += 1;
                job.notice(format!(
                    "Reads take too long for that to be sure, so trials now last {}.",
                    show_seconds(plan.trial_seconds)
                ));
                continue;
            }
            let workload = &plan.feed.workload;
            let fed = attempt.fed_by_reads;
            let needed = workload.steady_au_needed((fed as u64).max(1));
            let is_strained = fed < STRAINED_BELOW * count as f64;
            // What a checkpoint costs one count says little of another.
            let tells_of_reads = if attempt.passed { is_strained } else { attempt.fed == fed };
            let estimate = tells_of_reads.then_some((fed / needed) as u64);
            let outcome = Outcome {
                count,
                passed: attempt.passed,
                score: Some(attempt.fed / count as f64),
                was_starved: attempt.client.is_some(),
            };
            self.search.add(outcome, |_, _| estimate);
            self.attempts.push(attempt);
        }
        Ok(())
    }

    /// Adds the answer and its range. Below one accelerator, they are shares of one's demand.
    fn add_answer(&self, metrics: &mut Metrics) {
        let of_one = || self.attempts.iter().filter(|it| it.accelerators == 1).map(|it| it.fed);
        let mut set = |metric, count: Option<u64>, share: Option<f64>| match count {
            Some(0) => metrics.set(metric, share),
            count => metrics.set(metric, count),
        };
        let (low, high) = self.search.range();
        let of_limit = self.limit().filter(|it| it.accelerators == 1).map(|it| it.fed);
        set(metric::MAX_ACCELERATORS, Some(self.search.passed()), of_limit);
        set(metric::MAX_ACCELERATORS_LOW, Some(low), of_one().reduce(f64::min));
        set(metric::MAX_ACCELERATORS_HIGH, high, of_one().reduce(f64::max));
    }

    /// A client remembers the names that it has looked up, so trials on a small dataset get faster
    /// by their opens alone. Returns true if that is how the better trial differs from the worse.
    fn knew_more_names(&self, [better, worse]: [usize; 2], files: u64) -> bool {
        let earlier = self.attempts[..better].iter();
        let opened: u64 = earlier.map(|attempt| attempt.effort.tally.open.count()).sum();
        let gain = |of: fn(&Tally) -> &Latencies| {
            let [fast, slow] = [better, worse].map(|place| {
                let times = of(&self.attempts[place].effort.tally);
                ratio(times.total_seconds(), times.count() as f64)
            });
            ratio(slow?, fast?)
        };
        worse < better
            && 4 * opened >= files
            && gain(|tally| &tally.open).is_some_and(|gain| gain > NOTABLE_GAIN)
            && gain(|tally| &tally.read).is_some_and(|gain| gain.max(1.0 / gain) < NOTABLE_GAIN)
    }

    fn speed_change(&self, files: u64) -> Option<Finding> {
        let change = self.search.speed_change_unless(|pair| self.knew_more_names(pair, files));
        let [better, worse] = change?.map(|place| {
            let Attempt { accelerators, fed, .. } = self.attempts[place];
            format!("trial {} fed {} of {accelerators}", place + 1, show_number(fed))
        });
        Some(Finding::unsteady(format!("The trials disagree: {better} accelerators, and {worse}.")))
    }

    fn diagnose(
        &self,
        plan: &Search,
        used_cache: bool,
        catalog: Arc<Catalog>,
        site: &Site,
        job: &mut Job,
    ) -> Result<Cause> {
        let workload = &plan.feed.workload;
        let Some(deciding) = self.limit().or(self.best()) else { return Ok(Cause::Unknown) };
        let never_failed = || {
            let most = show_plural(self.search.passed(), "accelerator");
            let can_raise = self.search.passed() < MOST_ACCELERATORS;
            let remedy = if can_raise {
                "Raise --max-accelerators."
            } else {
                "feedbench simulates no more."
            };
            let message =
                format!("{}: {most}, the most tried, still passed. {remedy}", workload.model);
            job.warn(Code::LimitNotReached, message);
            Finding::never_failed(remedy)
        };
        let is_finished = self.search.next().is_none();
        let proven = (is_finished && self.search.failed().is_none()).then(never_failed);
        let needed = deciding.metrics.get(metric::AU_NEEDED_PERCENT).unwrap_or(0.0);
        let fell_by_checkpoints = deciding.fed < deciding.fed_by_reads;
        let subject = Subject {
            bytes_per_second: deciding.metrics.get(metric::READ_BYTES_PER_SECOND),
            used_cache,
            proven: self.speed_change(workload.dataset.files).or(proven),
            // The sign is that of the trial without checkpoints, which held.
            client: deciding.client.clone().filter(|_| !fell_by_checkpoints),
            unless_client: fell_by_checkpoints
                .then(|| checkpoints::shortfall(&deciding.metrics, needed)),
            cut: deciding.cut.clone(),
            ..limit::subject(workload, deciding.accelerators, &deciding.effort)
        };
        let mut rig = limit::rig(workload, catalog, deciding.request_bytes, site);
        let cause = job.diagnose(&subject, rig.as_mut().map(|rig| rig as _))?;
        // More requests in flight would not help a storage at which they already queue.
        if matches!(cause, Cause::ClientCpu | Cause::ClientLimits | Cause::Unknown) {
            deciding.cut.iter().for_each(|cut| job.record.add_warning(cut.clone()));
        }
        Ok(cause)
    }
}

/// Records trials, and metrics behind `prefix`. Returns whether one accelerator can be fed, unless
/// a cache or a change of speed leaves that in doubt.
pub fn find_most(
    plan: &Search,
    precision: Precision,
    prefix: &'static str,
    catalog: Catalog,
    site: &Site,
    job: &mut Job,
) -> Result<Option<bool>> {
    let workload = &plan.feed.workload;
    let catalog = Arc::new(catalog);
    let search = search::Search::new(
        plan.first_accelerators,
        plan.max_accelerators,
        precision.share,
        NOTABLE_GAIN,
    );
    let checkpointer = plan.feed.checkpoints.as_ref();
    let checkpointer = checkpointer.map(|it| Checkpointer::new(it, precision.most_trials as u64));
    let mut trials = Trials { search, attempts: Vec::new(), checkpointer: checkpointer.clone() };
    let mut read_bytes = 0;
    let mut used_cache = false;
    let result = Checkpointer::during(checkpointer.as_ref(), site, job, |job| {
        let meters = catalog.meters(workload.dataset.files, site);
        let measured = job.measure(&workload.model, meters, |measurement, job| {
            // Only the trial that bounds the answer says something of the client.
            measurement.leave_the_client_unjudged();
            let result = trials.run(plan.clone(), precision, (&catalog, site), measurement, job);
            read_bytes = measurement.effort().tally.totals.read_bytes;
            result
        });
        used_cache = measured.used_cache();
        measured.result
    });
    let shown = trials.best().or(trials.limit());
    let mut metrics = (shown.map(|attempt| attempt.metrics.clone()).unwrap_or_default())
        .with(metric::MAX_ACCELERATORS, None::<u64>)
        .with(metric::FLATTERED, u64::from(used_cache))
        .with(metric::FAILED_AT_ACCELERATORS, trials.search.failed())
        .with(metric::DEMAND_BYTES_PER_SECOND_EACH, workload.bytes_per_second(1))
        .with(metric::READ_BYTES, read_bytes);
    if result.is_ok() {
        trials.add_answer(&mut metrics);
    }
    job.record.metrics.extend(prefix, metrics);
    shown.into_iter().for_each(|attempt| attempt.effort.record_histograms(prefix, &mut job.record));
    let writes_used_cache = checkpointer.is_some_and(|it| it.conclude(job));
    result?;
    if trials.search.next().is_some() {
        let message = format!(
            "{}: the search stopped after {} trials, before those on both sides of its answer \
             agreed. Go by the answer's range.",
            workload.model, precision.most_trials
        );
        job.warn(Code::SearchUnfinished, message);
    }
    let cause = trials.diagnose(plan, used_cache, catalog, site, job)?;
    job.record
        .metrics
        .set(metric::LIMITED_BY_CLIENT.behind(prefix), u64::from(cause.is_of_the_client()));
    let is_fed = trials.best().is_some();
    let is_in_doubt = used_cache || writes_used_cache || cause == Cause::Unsteady;
    Ok((!(is_fed && is_in_doubt)).then_some(is_fed))
}

fn attempt(
    plan: &Search,
    (accelerators, seed): (u64, u64),
    checkpointer: Option<&Checkpointer>,
    (catalog, site): (&Arc<Catalog>, &Site),
    measurement: &mut Measurement,
    job: &mut Job,
) -> Result<Attempt> {
    let workload = &plan.feed.workload;
    let loader = workload.steady_loader();
    let own = job.comm.block_of(accelerators);
    let demand = script::demand(workload, loader, own.end - own.start, site.alignment())?;
    let (mut reactors, cut) = site.reactors_and_cut(&demand, job)?;
    let cut = job.try_all_reduce(cut, |first, more| *first = first.take().or(more))?;
    // Demand comes in bursts, so the measured time holds a whole number of them.
    let step = workload.computation_seconds;
    let burst = workload.seconds_between_bursts();
    let seconds = (plan.trial_seconds * (1.0 - WARM_UP_SHARE) / burst).floor() * burst;
    catalog.evict(job)?;
    let order = Order::endless(workload, accelerators, seed);
    let mut script = Script::new(&plan.feed, catalog.clone(), order, loader, own.clone(), &demand);
    script.time_limit = clock::from_seconds(plan.trial_seconds);
    script.steady_from = script.time_limit - clock::from_seconds(seconds);
    let name = format!("{} on {}", workload.model, show_plural(accelerators, "accelerator"));
    let (tasks, meeting) = Feeder::for_each(&reactors, script, job);
    let fraction = |_, elapsed| elapsed / plan.trial_seconds;
    let driven = measurement.drive(&name, &mut reactors, tasks, fraction, job);
    driven.result?;

    let steady = driven.tasks.iter().fold(Steady::default(), |sum, task| sum.plus(task.steady));
    let steady = job.try_all_reduce(steady, |all, more| *all = all.plus(more))?;
    // If no read ended in the judged time, the rate until the last one ended is all that is known.
    let is_empty = steady.bytes == 0;
    let whole = driven.effort.per_second(driven.effort.tally.totals.read_bytes).unwrap_or(0.0);
    let file_bytes = workload.dataset.nominal_entry_bytes() as u64;
    let steady =
        if is_empty { Steady::of_bytes((whole * seconds) as u64, file_bytes) } else { steady };
    let delivered =
        steady.files(driven.effort.tally.most_in_flight, workload.dataset.pieces_per_file());
    let samples_per_file = workload.dataset.samples_per_entry() as f64;
    let demanded = (accelerators * workload.batch_size) as f64 / samples_per_file * seconds / step;
    // More than the demand is a buffer filling, which feeds nobody.
    let files = (delivered * steady.credible_share(seconds / plan.trial_seconds)).min(demanded);
    let bytes_per_second = steady.bytes as f64 * ratio(files, delivered).unwrap_or(1.0) / seconds;
    let au = files / demanded;
    let samples_per_second = files * samples_per_file / seconds;
    let entries = workload.dataset.entries();
    let files_in_each = catalog.files_of(0..workload.dataset.files).end as f64 / entries as f64;
    let needed = workload.steady_au_needed(accelerators);
    let may_pass = |factor: f64| factor * delivered / demanded >= needed;
    let too_short = au < needed && (is_empty || steady.doubt().is_some_and(may_pass));
    let timelines: Vec<_> = driven.tasks.iter().map(Feeder::as_ref).collect();
    let time = Epoch::of(&timelines, meeting.cost(), (workload, accelerators), job).time;
    drop(meeting);
    let fed_by_reads = au * accelerators as f64;
    // The reads must hold by themselves before a checkpoint is worth its time.
    let of_checkpoint = match checkpointer.filter(|_| au >= needed) {
        None => Metrics::default(),
        Some(checkpointer) => {
            catalog.evict(job)?;
            let order = Order::endless(workload, accelerators, seed::mix(seed));
            let warm_up = (plan.trial_seconds * WARM_UP_SHARE / step).ceil() as u64;
            let stops = checkpointer.trial(warm_up, !own.is_empty(), &reactors);
            let mut script = Script::new(&plan.feed, catalog.clone(), order, loader, own, &demand);
            script.stops = Some(stops);
            let (tasks, _meeting) = Feeder::for_each(&reactors, script, job);
            let stage = format!("{name}, with a checkpoint");
            measurement.drive(stage, &mut reactors, tasks, |_, _| 0.0, job).result?;
            let interval = checkpointer.plan.interval_seconds(workload, accelerators);
            checkpointer.metrics_of_trial(interval, au, job)?
        }
    };
    let of_interval = of_checkpoint.get(metric::AU_WHOLE_INTERVAL_PERCENT);
    let kept_share = of_interval.map_or(1.0, |percent| (percent / 100.0 / au).min(1.0));
    let au = au * kept_share;
    let fed = au * accelerators as f64;
    let passed = au >= needed;
    let mut metrics = (driven.effort.metrics())
        .with(metric::ACCELERATORS, accelerators)
        .with(metric::ACCELERATORS_FED, fed)
        .with(metric::AU_PERCENT, au * 100.0)
        .with(metric::AU_NEEDED_PERCENT, needed * 100.0)
        .with(metric::SAMPLES_PER_SECOND, samples_per_second * kept_share)
        .with(metric::FILES_PER_SECOND, files * files_in_each / seconds)
        .with(metric::READ_BYTES_PER_SECOND, bytes_per_second);
    metrics.extend("", time.metrics().only(&[metric::HOST_BARRIER_SECONDS]));
    metrics.extend("", of_checkpoint);
    let verdict = if passed { "holds" } else { "falls short" };
    job.notice(format!(
        "{name}: {verdict}, AU {:.1}% at {}",
        // As in the summary, a shortfall is never rounded up to the threshold.
        (au * 1000.0 + 1e-6).floor() / 10.0,
        show_rate(bytes_per_second)
    ));
    job.record.trials.push(Trial {
        subject: workload.model.clone(),
        passed,
        metrics: metrics.clone(),
    });
    job.save();
    // Rank 0's view decides, since the course of the search depends on it.
    let client = job.try_all_reduce(limit::client_sign(&driven.effort, &time, site), |_, _| ())?;
    Ok(Attempt {
        accelerators,
        fed,
        fed_by_reads,
        passed,
        too_short,
        metrics,
        effort: driven.effort,
        client,
        cut,
        request_bytes: demand.buffer_bytes,
    })
}
