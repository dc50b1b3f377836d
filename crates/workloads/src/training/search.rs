//! `training search`: the most accelerators that the storage feeds in steady state.
//!
//! A trial streams across epochs with little read-ahead, and is judged by the reads that
//! completed after its warm-up. Batches that were buffered earlier cannot improve that.

use super::Catalog;
use super::epoch::Epoch;
use super::feeder::Feeder;
use super::metric;
use super::order::Order;
use super::plan::{MOST_ACCELERATORS, RequiredFiles, Search};
use super::run::client_limit;
use super::script::{self, Script};
use super::steady::Steady;
use feedbench_core::record::{Code, Metrics, Trial, Warning};
use feedbench_core::stats::ratio;
use feedbench_core::units::{show_plural, show_rate, show_seconds};
use feedbench_core::{Result, clock, seed};
use feedbench_harness::Job;
use feedbench_harness::bracket::Bracket;
use feedbench_harness::budget::Budget;
use feedbench_harness::effort::Effort;
use feedbench_harness::measure::Measurement;
use feedbench_harness::site::Site;
use std::sync::Arc;

const WARM_UP_SHARE: f64 = 0.25;
/// A trial that passes with less of its demand met has shown what the storage delivers.
const STRAINED_BELOW: f64 = 0.97;
/// Reads that take this much longer than in the lightest trial are queueing at the storage.
const QUEUEING_FACTOR: f64 = 4.0;
const TYPICAL_TRIALS: f64 = 5.0;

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
    job.record.passed = find_most(&plan, FULL_PRECISION, "", catalog, &site, job)?;
    Ok(())
}

struct Attempt {
    accelerators: u64,
    /// What was delivered, in accelerators' worth of demand.
    fed: f64,
    passed: bool,
    /// It fell short by less than what its reads in flight leave uncertain.
    too_short: bool,
    metrics: Metrics,
    effort: Effort,
    client_limit: Option<String>,
    /// A cut of the requests in flight matters only for the trial that bounds the answer.
    cut: Option<Warning>,
}

impl Attempt {
    fn median_read(&self) -> f64 {
        self.effort.tally.read.percentile_seconds(50.0).unwrap_or(0.0)
    }
}

/// Records trials, and metrics behind `prefix`. Returns whether one accelerator can be fed.
pub fn find_most(
    plan: &Search,
    precision: Precision,
    prefix: &str,
    catalog: Catalog,
    site: &Site,
    job: &mut Job,
) -> Result<Option<bool>> {
    let workload = &plan.feed.workload;
    let catalog = Arc::new(catalog);
    let mut bracket = Bracket::new(plan.first_accelerators, plan.max_accelerators, precision.share);
    let mut attempts = Vec::new();
    let mut read_bytes = 0;
    let mut plan = plan.clone();
    let mut doublings = 0;
    let meters = catalog.meters(workload.dataset.files, site);
    let measured = job.measure(&workload.model, meters, |measurement, job| {
        // Only the trial that bounds the answer says something of the client.
        measurement.judge_client(None);
        while let Some(count) = bracket.next().filter(|_| attempts.len() < precision.most_trials) {
            let seed = seed::derive(plan.feed.seed, attempts.len() as u64 + u64::from(doublings));
            let attempt = attempt(&plan, count, seed, &catalog, site, measurement, job);
            read_bytes = measurement.effort().tally.totals.read_bytes;
            let attempt = attempt?;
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
            let estimate = (attempt.fed / workload.au_threshold) as u64;
            let strained = attempt.fed < STRAINED_BELOW * count as f64;
            match attempt.passed {
                true => bracket.pass(count, strained.then_some(estimate)),
                false => bracket.fail(count, estimate),
            }
            attempts.push(attempt);
        }
        Ok(())
    });
    let used_cache = measured.used_cache();
    let result = measured.result;
    let with_count = |count| attempts.iter().find(|attempt| Some(attempt.accelerators) == count);
    let best = with_count(Some(bracket.passed));
    let limit = with_count(bracket.failed);

    let mut metrics = best.or(limit).map(|attempt| attempt.metrics.clone()).unwrap_or_default();
    match (&result, best, limit) {
        (Ok(()), Some(best), _) => metrics.set(metric::MAX_ACCELERATORS, best.accelerators),
        (Ok(()), None, Some(only)) if only.accelerators == 1 => {
            metrics.set(metric::MAX_ACCELERATORS, only.fed)
        }
        _ => metrics.set(metric::MAX_ACCELERATORS, None::<u64>),
    }
    // More requests in flight would not help a storage at which they already queue.
    let lightest = attempts.iter().min_by_key(|attempt| attempt.accelerators);
    let queueing = limit.zip(lightest).is_some_and(|(limit, lightest)| {
        limit.median_read() > QUEUEING_FACTOR * lightest.median_read()
    });
    let cut = limit.and_then(|limit| limit.cut.as_ref()).filter(|_| !queueing);
    cut.into_iter().for_each(|cut| job.record.add_warning(cut.clone()));
    // A full device queue blocks a reactor, which makes it late without its being the limit.
    let is_busy = |limit: &&Attempt| !queueing || limit.effort.saturation().is_some();
    let sign = limit.filter(is_busy).and_then(|limit| limit.client_limit.as_ref());
    metrics.set(metric::FLATTERED, u64::from(used_cache));
    metrics.set(metric::FAILED_AT_ACCELERATORS, bracket.failed);
    metrics
        .set(metric::LIMITED_BY_CLIENT, limit.map(|_| u64::from(sign.is_some() || cut.is_some())));
    metrics.set(metric::DEMAND_BYTES_PER_SECOND_EACH, workload.bytes_per_second(1));
    metrics.set(metric::READ_BYTES, read_bytes);
    job.record.metrics.extend(prefix, metrics);
    if let Some(attempt) = best.or(limit) {
        attempt.effort.record_histograms(prefix, &mut job.record);
    }
    if let Some(sign) = sign {
        job.warn_of_client(&workload.model, sign);
    }
    result?;
    if limit.is_none() {
        let most = show_plural(bracket.passed, "accelerator");
        let remedy =
            if bracket.passed < MOST_ACCELERATORS { " Raise --max-accelerators." } else { "" };
        job.warn(
            Code::LimitNotReached,
            format!("{}: {most}, the most tried, still passed.{remedy}", workload.model),
        );
    }
    Ok((!(used_cache && best.is_some())).then_some(best.is_some()))
}

fn attempt(
    plan: &Search,
    accelerators: u64,
    seed: u64,
    catalog: &Arc<Catalog>,
    site: &Site,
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
    let mut script = Script::new(&plan.feed, catalog.clone(), order, loader, own, &demand);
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
    let file_bytes = workload.dataset.nominal_file_bytes() as u64;
    let steady =
        if is_empty { Steady::of_bytes((whole * seconds) as u64, file_bytes) } else { steady };
    let delivered =
        steady.files(driven.effort.tally.most_in_flight, workload.dataset.pieces_per_file());
    let samples_per_file = workload.dataset.samples_per_file as f64;
    let demanded = (accelerators * workload.batch_size) as f64 / samples_per_file * seconds / step;
    // More than the demand is a buffer filling, which feeds nobody.
    let files = (delivered * steady.credible_share(seconds / plan.trial_seconds)).min(demanded);
    let bytes_per_second = steady.bytes as f64 * ratio(files, delivered).unwrap_or(1.0) / seconds;
    let au = files / demanded;
    let samples_per_second = files * samples_per_file / seconds;
    let fed = au * accelerators as f64;
    let passed = au >= workload.au_threshold;
    let may_pass = |factor: f64| factor * delivered / demanded >= workload.au_threshold;
    let too_short = !passed && (is_empty || steady.doubt().is_some_and(may_pass));
    let timelines: Vec<_> = driven.tasks.iter().map(Feeder::as_ref).collect();
    let time = Epoch::of(&timelines, meeting.cost(), (workload, accelerators), job).time;
    let mut metrics = (driven.effort.metrics())
        .with(metric::ACCELERATORS, accelerators)
        .with(metric::ACCELERATORS_FED, fed)
        .with(metric::AU_PERCENT, au * 100.0)
        .with(metric::SAMPLES_PER_SECOND, samples_per_second)
        .with(metric::FILES_PER_SECOND, files / seconds)
        .with(metric::READ_BYTES_PER_SECOND, bytes_per_second);
    metrics.extend("", time.metrics().only(&[metric::HOST_BARRIER_SECONDS]));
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
    let client_limit = client_limit(&driven.effort, &time, site);
    Ok(Attempt {
        accelerators,
        fed,
        passed,
        too_short,
        metrics,
        effort: driven.effort,
        client_limit,
        cut,
    })
}
