//! `--find-users`: the most users whose latency meets a target.

use super::figures::Trials;
use super::metric;
use super::plan::{Configuration, Latency, MOST_USERS, Target};
use super::run::Runner;
use super::trial::Outcome;
use feedbench_core::Result;
use feedbench_core::record::{Code, Metrics, Trial};
use feedbench_core::units::{show_plural, show_seconds};
use feedbench_harness::Job;
use feedbench_harness::bracket::Bracket;

/// The search ends once the answer is known to this share of it.
const PRECISION: f64 = 0.05;
/// With more than this share of the requests left in the queue, a longer trial would miss.
const LONGEST_BACKLOG: f64 = 0.02;

/// The p95 that is held to the target; `None` if no request completed.
fn judged_seconds(metrics: &Metrics, latency: Latency) -> Option<f64> {
    metrics.get(metric::REQUESTS_COMPLETED).filter(|&count| count > 0.0)?;
    match latency {
        Latency::Request => metrics.get(metric::REQUEST_P95_SECONDS),
        // Reads stay fast while the queue before them grows, so that must be short too.
        Latency::Read => {
            let both = [metric::READ_P95_SECONDS, metric::QUEUE_WAIT_P95_SECONDS];
            both.into_iter().filter_map(|name| metrics.get(name)).reduce(f64::max)
        }
    }
}

fn shortfall(trials: &[Outcome], seconds: Option<f64>, target: Target) -> Option<&'static str> {
    let dropped = Trials(trials).total(|trial| trial.server.sum(|class| class.dropped));
    let offered = Trials(trials).total(|trial| trial.server.offered());
    if !seconds.is_some_and(|seconds| seconds <= target.p95_seconds) {
        Some("missed")
    } else if dropped as f64 > LONGEST_BACKLOG * offered as f64 {
        Some("but the queue kept growing")
    } else {
        Trials(trials).skipped_many_reads().then_some("but objects were evicted while in use")
    }
}

/// An overloaded storage shows about how many of these users it can serve at all.
fn users_served(users: u64, trials: &[Outcome]) -> f64 {
    let served = Trials(trials).total(|trial| trial.server.tokens);
    let offered = Trials(trials).total(|trial| trial.server.offered_tokens);
    users as f64 * served as f64 / offered.max(1) as f64
}

fn next_guess(passed: u64, failed: u64, served: f64) -> u64 {
    // With none that passed, the answer may be orders of magnitude lower.
    let halfway = if passed == 0 { failed / 4 } else { passed.midpoint(failed) };
    let near_the_limit =
        [served, 1.1 * served].map(|guess| guess as u64).into_iter().find(|&guess| guess > passed);
    near_the_limit.map_or(halfway, |guess| guess.min(halfway))
}

pub fn find_users(runner: &mut Runner, target: Target, job: &mut Job) -> Result<()> {
    let base = &runner.plan.configurations[0];
    let mut bracket = Bracket::new(base.users, MOST_USERS, PRECISION);
    let mut best = None::<Vec<Outcome>>;
    let mut limit = None::<Vec<Outcome>>;
    let mut served = 0.0;
    while let Some(users) = bracket.next() {
        let subject = show_plural(users, "user");
        let (trials, result) =
            runner.run_trials(&Configuration { users, ..base.clone() }, &subject, false, job);
        result?;
        let metrics = Trials(&trials).metrics().with(metric::USERS, users);
        let seconds = judged_seconds(&metrics, target.latency);
        let shortfall = shortfall(&trials, seconds, target);
        let passed = shortfall.is_none();
        let shown =
            seconds.map_or("no request completed".into(), |s| format!("p95 {}", show_seconds(s)));
        job.notice(format!("{subject}: {shown}, {}", shortfall.unwrap_or("met")));
        let metrics = metrics.with(metric::JUDGED_P95_SECONDS, seconds);
        if passed || best.is_none() {
            job.record.metrics = metrics.clone();
            Trials(&trials).record_histograms("", &mut job.record);
        }
        job.record.trials.push(Trial { subject: base.model.clone(), passed, metrics });
        if passed {
            bracket.pass(users, bracket.failed.map(|failed| next_guess(users, failed, served)));
            best = Some(trials);
        } else {
            served = users_served(users, &trials);
            bracket.fail(users, next_guess(bracket.passed, users, served));
            limit = Some(trials);
        }
        job.save();
    }
    let sign = limit.as_ref().map(|trials| runner.client_limit(trials));
    let used_cache = runner.used_cache;
    let metrics = &mut job.record.metrics;
    let hosts = job.comm.size() as u64;
    if hosts > 1 {
        metrics.set(metric::MAX_USERS_ALL_HOSTS, bracket.passed * hosts);
    }
    metrics.set(metric::MAX_USERS, bracket.passed);
    metrics.set(metric::FAILED_AT_USERS, bracket.failed);
    metrics.set(metric::FLATTERED, u64::from(used_cache));
    metrics.set(
        metric::LIMITED_BY_CLIENT,
        sign.as_ref().map(|sign| u64::from(sign.is_some() || runner.site.answers_at_once())),
    );
    job.record.passed = (!used_cache || best.is_none()).then_some(best.is_some());
    match sign {
        Some(Some(sign)) => job.warn_of_client("", &sign),
        Some(None) => {}
        None => {
            let most = show_plural(MOST_USERS, "user");
            job.warn(
                Code::LimitNotReached,
                format!("{most}, the most tried, still met the target."),
            );
        }
    }
    Ok(())
}
