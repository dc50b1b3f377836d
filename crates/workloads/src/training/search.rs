//! `training search`: the most accelerators that the storage feeds in steady state.
//!
//! A trial streams across epochs with little read-ahead, and is judged by the reads that
//! completed after its warm-up. Batches that were buffered earlier cannot improve that.

use super::Catalog;
use super::epoch::Epoch;
use super::feeder::Feeder;
use super::order::Order;
use super::run::client_limit;
use super::script::{self, Script};
use super::steady::Steady;
use crate::Session;
use crate::bracket::Bracket;
use crate::budget::Budget;
use crate::effort::{Effort, client_limit_message};
use crate::evidence::Origin;
use crate::site::Site;
use feedbench_core::record::{Metrics, Trial, Warning};
use feedbench_core::stats::ratio;
use feedbench_core::units::{show_plural, show_rate, show_seconds};
use feedbench_core::{Result, clock, seed};
use feedbench_plan::training::{MOST_ACCELERATORS, RequiredFiles, Search};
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

pub fn preview(plan: &Search, session: &mut Session) -> Result<()> {
    let workload = &plan.feed.workload;
    let demand = script::demand(workload, workload.steady_loader(), plan.max_accelerators, 1)?;
    session.record.metrics = Metrics::default()
        .with("files", workload.dataset.files)
        .with(
            "bytes",
            (workload.dataset.files as f64 * workload.dataset.nominal_file_bytes()) as u64,
        )
        .with("buffer_bytes", demand.memory_bytes().min(Budget::buffer_memory(&plan.feed.storage)?))
        .with("estimated_seconds", TYPICAL_TRIALS * plan.trial_seconds);
    Ok(())
}

pub fn run(plan: &Search, session: &mut Session) -> Result<()> {
    let mut plan = plan.clone();
    let (catalog, site) = Catalog::find(&mut plan.feed, session)?;
    plan.check_trial()?;
    session.set_plan(&plan);
    session.check_scope(&site, false)?;
    session.compare_plans()?;
    let memory = session.clients_memory_bytes.unwrap_or(0) as f64;
    let workload = &plan.feed.workload;
    let least = RequiredFiles::new(workload, 1, memory).for_memory;
    if site.root().is_some() && workload.dataset.files < least {
        session.warn(
            "small_dataset",
            "The dataset is below five times the clients' memory, and trials read it again and \
             again, so a storage server may serve it from its cache. See `training datasize`.",
        );
    }
    session.record.passed = find_most(&plan, FULL_PRECISION, "", catalog, &site, session)?;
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
    /// They matter only for the trial that bounds the answer.
    budget_warnings: Vec<Warning>,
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
    session: &mut Session,
) -> Result<Option<bool>> {
    let (workload, catalog) = (&plan.feed.workload, Arc::new(catalog));
    let witness = catalog.witness(workload.dataset.files, site);
    let mut bracket = Bracket::new(plan.first_accelerators, plan.max_accelerators, precision.share);
    let (mut attempts, mut all, mut result) = (Vec::new(), Effort::default(), Ok(()));
    let (mut plan, mut doublings) = (plan.clone(), 0);
    while let Some(count) = bracket.next().filter(|_| attempts.len() < precision.most_trials) {
        let seed = seed::derive(plan.feed.seed, attempts.len() as u64 + u64::from(doublings));
        match attempt(&plan, count, seed, &catalog, site, &mut all, session) {
            Ok(attempt) if attempt.too_short && doublings < precision.most_doublings => {
                session.record.trials.pop();
                (plan.trial_seconds, doublings) = (2.0 * plan.trial_seconds, doublings + 1);
                session.notice(format!(
                    "Reads take too long for that to be sure, so trials now last {}.",
                    show_seconds(plan.trial_seconds)
                ));
            }
            Ok(attempt) => {
                let estimate = (attempt.fed / workload.au_threshold) as u64;
                let strained = attempt.fed < STRAINED_BELOW * count as f64;
                match attempt.passed {
                    true => bracket.pass(count, strained.then_some(estimate)),
                    false => bracket.fail(count, estimate),
                }
                attempts.push(attempt);
            }
            Err(error) => {
                result = session.share_outcome(Err(error));
                break;
            }
        }
    }
    let subject = format!("{} reads", workload.model);
    let flattered = witness.testify_to_reads(&subject, &all.tally, site, session) == Origin::Cache;
    let with_count = |count| attempts.iter().find(|attempt| Some(attempt.accelerators) == count);
    let (best, limit) = (with_count(Some(bracket.passed)), with_count(bracket.failed));

    let mut metrics = best.or(limit).map(|attempt| attempt.metrics.clone()).unwrap_or_default();
    match (&result, best, limit) {
        (Ok(()), Some(best), _) => metrics.set("max_accelerators", best.accelerators),
        (Ok(()), None, Some(only)) if only.accelerators == 1 => {
            metrics.set("max_accelerators", only.fed)
        }
        _ => metrics.set("max_accelerators", None::<u64>),
    }
    // More requests in flight would not help a storage at which they already queue.
    let lightest = attempts.iter().min_by_key(|attempt| attempt.accelerators);
    let queueing = limit.zip(lightest).is_some_and(|(limit, lightest)| {
        limit.median_read() > QUEUEING_FACTOR * lightest.median_read()
    });
    let cut = limit.and_then(|limit| limit.budget_warnings.first()).filter(|_| !queueing);
    session.record.warnings.extend(cut.cloned());
    // A full device queue blocks a reactor, which makes it late without its being the limit.
    let is_busy = |limit: &&Attempt| !queueing || limit.effort.saturation().is_some();
    let sign = limit.filter(is_busy).and_then(|limit| limit.client_limit.as_ref());
    metrics.set("flattered", u64::from(flattered));
    metrics.set("failed_at_accelerators", bracket.failed);
    metrics.set("limited_by_client", limit.map(|_| u64::from(sign.is_some() || cut.is_some())));
    metrics.set("demand_bytes_per_second_each", workload.bytes_per_second(1));
    metrics.set("read_bytes", all.tally.totals.read_bytes);
    session.record.metrics.extend(prefix, metrics);
    if let Some(attempt) = best.or(limit) {
        attempt.effort.record_histograms(prefix, &mut session.record);
    }
    if let Some(sign) = sign {
        session
            .warn("client_limited", format!("{}: {}", workload.model, client_limit_message(sign)));
    }
    result?;
    if limit.is_none() {
        let most = show_plural(bracket.passed, "accelerator");
        let remedy =
            if bracket.passed < MOST_ACCELERATORS { " Raise --max-accelerators." } else { "" };
        session.warn(
            "limit_not_reached",
            format!("{}: {most}, the most tried, still passed.{remedy}", workload.model),
        );
    }
    Ok((!(flattered && best.is_some())).then_some(best.is_some()))
}

fn attempt(
    plan: &Search,
    accelerators: u64,
    seed: u64,
    catalog: &Arc<Catalog>,
    site: &Site,
    all: &mut Effort,
    session: &mut Session,
) -> Result<Attempt> {
    let workload = &plan.feed.workload;
    let loader = workload.steady_loader();
    let own = session.fleet.block_of(accelerators);
    let demand = script::demand(workload, loader, own.end - own.start, site.alignment())?;
    let warnings_before = session.record.warnings.len();
    let mut reactors = site.reactors(&demand, session)?;
    let budget_warnings = session.record.warnings.split_off(warnings_before);
    let budget_warnings = session.agree(budget_warnings, |first, more| {
        first.extend(more.into_iter().take(usize::from(first.is_empty())));
    })?;
    // Demand comes in bursts, so the measured time holds a whole number of them.
    let (step, burst) = (workload.computation_seconds, workload.seconds_between_bursts());
    let seconds = (plan.trial_seconds * (1.0 - WARM_UP_SHARE) / burst).floor() * burst;
    catalog.evict();
    let order = Order::endless(workload, accelerators, seed);
    let mut script = Script::new(&plan.feed, catalog.clone(), order, loader, own, &demand);
    script.time_limit = clock::from_seconds(plan.trial_seconds);
    script.steady_from = script.time_limit - clock::from_seconds(seconds);
    let name = format!("{} on {}", workload.model, show_plural(accelerators, "accelerator"));
    let (tasks, meeting) = Feeder::for_each(&reactors, script, session);
    let driven =
        session.drive(&name, &mut reactors, tasks, |_, elapsed| elapsed / plan.trial_seconds);
    all.add(&driven.effort);
    driven.result?;

    let steady = driven.tasks.iter().fold(Steady::default(), |sum, task| sum.plus(task.steady));
    let steady = session.agree(steady, |all, more| *all = all.plus(more))?;
    let delivered =
        steady.files(driven.effort.tally.most_in_flight, workload.dataset.pieces_per_file());
    let samples_per_file = workload.dataset.samples_per_file as f64;
    let demanded = (accelerators * workload.batch_size) as f64 / samples_per_file * seconds / step;
    // More than the demand is a buffer filling, which feeds nobody.
    let files = (delivered * steady.credible_share(seconds / plan.trial_seconds)).min(demanded);
    let bytes_per_second = steady.bytes as f64 * ratio(files, delivered).unwrap_or(1.0) / seconds;
    let (au, samples_per_second) = (files / demanded, files * samples_per_file / seconds);
    let fed = au * accelerators as f64;
    let passed = au >= workload.au_threshold;
    let may_pass = |factor: f64| factor * delivered / demanded >= workload.au_threshold;
    let too_short = !passed && steady.doubt().is_some_and(may_pass);
    let timelines: Vec<_> = driven.tasks.iter().map(Feeder::as_ref).collect();
    let time = Epoch::of(&timelines, meeting.cost(), (workload, accelerators), session).time;
    let mut metrics = (driven.effort.metrics())
        .with("accelerators", accelerators)
        .with("accelerators_fed", fed)
        .with("au_percent", au * 100.0)
        .with("samples_per_second", samples_per_second)
        .with("files_per_second", files / seconds)
        .with("read_bytes_per_second", bytes_per_second);
    metrics.extend("", time.metrics().only(&["host_barrier_seconds"]));
    let verdict = if passed { "holds" } else { "falls short" };
    session.notice(format!(
        "{name}: {verdict}, AU {:.1}% at {}",
        // As in the summary, a shortfall is never rounded up to the threshold.
        (au * 1000.0 + 1e-6).floor() / 10.0,
        show_rate(bytes_per_second)
    ));
    session.record.trials.push(Trial {
        subject: workload.model.clone(),
        passed,
        metrics: metrics.clone(),
    });
    session.save();
    let client_limit = client_limit(&driven.effort, &time, site);
    Ok(Attempt {
        accelerators,
        fed,
        passed,
        too_short,
        metrics,
        effort: driven.effort,
        client_limit,
        budget_warnings,
    })
}
