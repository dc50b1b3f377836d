//! `--find-users`: the most users whose latency meets a target.

use super::figures::Trials;
use super::metric;
use super::plan::{Configuration, Latency, MOST_USERS, Target};
use super::run::Runner;
use super::trial::Outcome;
use feedbench_core::Result;
use feedbench_core::record::{Cause, Code, Metrics, Trial};
use feedbench_core::stats::ratio;
use feedbench_core::units::{show_plural, show_seconds};
use feedbench_harness::Job;
use feedbench_harness::diagnosis::{Finding, Subject};
use feedbench_harness::effort::Effort;
use feedbench_harness::search::{self, Search};

/// The search ends once the answer is known to this share of it.
const PRECISION: f64 = 0.05;
/// Near the storage's limit, queueing turns a small change of speed into twice the latency.
const NOTABLE_CHANGE: f64 = 4.0;
const MOST_ATTEMPTS: usize = 40;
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

/// The trials of one count of users.
struct Attempt {
    users: u64,
    passed: bool,
    p95_seconds: Option<f64>,
    trials: Vec<Outcome>,
    metrics: Metrics,
}

fn attempt(runner: &mut Runner, users: u64, target: Target, job: &mut Job) -> Result<Attempt> {
    let base = &runner.plan.configurations[0];
    let subject = show_plural(users, "user");
    let (trials, result) =
        runner.run_trials(&Configuration { users, ..base.clone() }, &subject, false, job);
    result?;
    let metrics = Trials(&trials).metrics().with(metric::USERS, users);
    let p95_seconds = judged_seconds(&metrics, target.latency);
    let shortfall = shortfall(&trials, p95_seconds, target);
    let passed = shortfall.is_none();
    let shown =
        p95_seconds.map_or("no request completed".into(), |s| format!("p95 {}", show_seconds(s)));
    job.notice(format!("{subject}: {shown}, {}", shortfall.unwrap_or("met")));
    let metrics = metrics.with(metric::JUDGED_P95_SECONDS, p95_seconds);
    job.record.trials.push(Trial { subject: base.model.clone(), passed, metrics: metrics.clone() });
    Ok(Attempt { users, passed, p95_seconds, trials, metrics })
}

/// The latest attempt of this count that had this verdict.
fn latest(attempts: &[Attempt], users: Option<u64>, passed: bool) -> Option<&Attempt> {
    attempts.iter().rfind(|it| Some(it.users) == users && it.passed == passed)
}

fn speed_change(search: &Search, attempts: &[Attempt]) -> Option<Finding> {
    let [better, worse] = search.speed_change()?.map(|place| {
        let Attempt { users, p95_seconds, .. } = attempts[place];
        let p95 = p95_seconds
            .map_or("no reply".into(), |time| format!("a p95 of {}", show_seconds(time)));
        format!("trial {} gave {} {p95}", place + 1, show_plural(users, "user"))
    });
    Some(Finding::unsteady(format!("The trials disagree: {better}, and {worse}.")))
}

pub fn find_users(runner: &mut Runner, target: Target, job: &mut Job) -> Result<()> {
    let base = &runner.plan.configurations[0];
    let mut search =
        Search::new(base.users, MOST_USERS, PRECISION, NOTABLE_CHANGE).with_erratic_failures();
    let mut attempts = Vec::new();
    let mut served = 0.0;
    while let Some(users) = search.next().filter(|_| attempts.len() < MOST_ATTEMPTS) {
        let attempt = attempt(runner, users, target, job)?;
        if !attempt.passed {
            served = users_served(users, &attempt.trials);
        }
        // A trial in which no request completed would have needed at least its whole length.
        let p95_seconds = attempt.p95_seconds.unwrap_or(runner.plan.trial_seconds);
        let outcome = search::Outcome {
            count: users,
            passed: attempt.passed,
            score: ratio(1.0, p95_seconds),
            was_starved: runner.site.client_sign(&Trials(&attempt.trials).effort()).is_some(),
        };
        search.add(outcome, |passed, failed| Some(next_guess(passed, failed?, served)));
        attempts.push(attempt);
        let best = latest(&attempts, Some(search.passed()), true);
        if let Some(shown) = best.or(latest(&attempts, search.failed(), false)) {
            job.record.metrics = shown.metrics.clone();
            Trials(&shown.trials).record_histograms("", &mut job.record);
        }
        job.save();
    }
    if search.next().is_some() {
        let message = format!(
            "The search stopped after {MOST_ATTEMPTS} trials, before the trials on both sides of its answer agreed. Rely on the range given with the answer."
        );
        job.warn(Code::SearchUnfinished, message);
    }
    let metrics = &mut job.record.metrics;
    let hosts = job.comm.size() as u64;
    if hosts > 1 {
        metrics.set(metric::MAX_USERS_ALL_HOSTS, search.passed() * hosts);
    }
    let (low, high) = search.range();
    metrics.set(metric::MAX_USERS, search.passed());
    metrics.set(metric::MAX_USERS_LOW, low);
    metrics.set(metric::MAX_USERS_HIGH, high);
    metrics.set(metric::FAILED_AT_USERS, search.failed());
    metrics.set(metric::FLATTERED, u64::from(runner.used_cache));
    let cause = diagnose(runner, &search, &attempts, job)?;
    let is_met = search.passed() > 0;
    let is_in_doubt = runner.used_cache || cause == Cause::Unsteady;
    job.record.passed = (!(is_met && is_in_doubt)).then_some(is_met);
    Ok(())
}

fn diagnose(
    runner: &Runner,
    search: &Search,
    attempts: &[Attempt],
    job: &mut Job,
) -> Result<Cause> {
    let limit = latest(attempts, search.failed(), false);
    let effort_of = |attempt: &Attempt| Trials(&attempt.trials).effort();
    let deciding = limit.or(attempts.last()).map(effort_of).unwrap_or_default();
    let never_failed = (limit.is_none() && search.next().is_none()).then(|| {
        let most = show_plural(search.passed(), "user");
        job.warn(Code::LimitNotReached, format!("{most}, the most tried, still met the target."));
        Finding::never_failed("Give a lower --p95, or add client hosts.")
    });
    // Latency misses its target before the storage is full, so a heavier trial shows more of it.
    let rate = |effort: &Effort| {
        let totals = effort.tally.totals;
        effort.per_second(totals.read_bytes + totals.written_bytes).unwrap_or(0.0)
    };
    let failed = attempts.iter().filter(|attempt| !attempt.passed).map(effort_of);
    let heaviest =
        failed.filter(|it| it.client.sign().is_none()).max_by(|a, b| rate(a).total_cmp(&rate(b)));
    let subject = Subject {
        proven: speed_change(search, attempts).or(never_failed),
        client: runner.site.client_sign(&deciding),
        ..runner.subject(
            &runner.plan.configurations[0].model,
            heaviest.as_ref().unwrap_or(&deciding),
            job,
        )
    };
    runner.diagnose(&subject, job)
}
