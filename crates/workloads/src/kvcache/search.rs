//! `--find-users`: the most users whose latency meets a target.

use super::figures::Trials;
use super::run::Runner;
use super::trial::Outcome;
use crate::Session;
use crate::bracket::Bracket;
use crate::effort::client_limit_message;
use feedbench_core::Result;
use feedbench_core::record::{Metrics, Trial};
use feedbench_core::units::{show_plural, show_seconds};
use feedbench_plan::kvcache::{Configuration, Latency, MOST_USERS, Target};

/// The search ends once the answer is known to this share of it.
const PRECISION: f64 = 0.05;
/// With more than this share of the requests left in the queue, a longer trial would miss.
const LONGEST_BACKLOG: f64 = 0.02;

/// The p95 that is held to the target; `None` if no request completed.
fn judged_seconds(metrics: &Metrics, latency: Latency) -> Option<f64> {
    metrics.get("requests_completed").filter(|&count| count > 0.0)?;
    match latency {
        Latency::Request => metrics.get("request_p95_seconds"),
        // Reads stay fast while the queue before them grows, so that must be short too.
        Latency::Read => {
            let both = ["read_p95_seconds", "queue_wait_p95_seconds"];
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

pub fn find_users(runner: &mut Runner, target: Target, session: &mut Session) -> Result<()> {
    let base = &runner.plan.configurations[0];
    let mut bracket = Bracket::new(base.users, MOST_USERS, PRECISION);
    let (mut best, mut limit) = (None::<Vec<Outcome>>, None::<Vec<Outcome>>);
    let mut served = 0.0;
    while let Some(users) = bracket.next() {
        let subject = show_plural(users, "user");
        let (trials, result) =
            runner.run_trials(&Configuration { users, ..base.clone() }, &subject, false, session);
        result?;
        let metrics = Trials(&trials).metrics().with("users", users);
        let seconds = judged_seconds(&metrics, target.latency);
        let shortfall = shortfall(&trials, seconds, target);
        let passed = shortfall.is_none();
        let shown =
            seconds.map_or("no request completed".into(), |s| format!("p95 {}", show_seconds(s)));
        session.notice(format!("{subject}: {shown}, {}", shortfall.unwrap_or("met")));
        let metrics = metrics.with("judged_p95_seconds", seconds);
        if passed || best.is_none() {
            session.record.metrics = metrics.clone();
            Trials(&trials).record_histograms("", &mut session.record);
        }
        session.record.trials.push(Trial { subject: base.model.clone(), passed, metrics });
        if passed {
            bracket.pass(users, bracket.failed.map(|failed| next_guess(users, failed, served)));
            best = Some(trials);
        } else {
            served = users_served(users, &trials);
            bracket.fail(users, next_guess(bracket.passed, users, served));
            limit = Some(trials);
        }
        session.save();
    }
    let sign = limit.as_ref().map(|trials| runner.client_limit(trials));
    let flattered = runner.origin.is_cold() == Some(false);
    let (metrics, hosts) = (&mut session.record.metrics, session.fleet.size() as u64);
    if hosts > 1 {
        metrics.set("max_users_all_hosts", bracket.passed * hosts);
    }
    metrics.set("max_users", bracket.passed);
    metrics.set("failed_at_users", bracket.failed);
    metrics.set("flattered", u64::from(flattered));
    metrics.set(
        "limited_by_client",
        sign.as_ref().map(|sign| u64::from(sign.is_some() || runner.site.answers_at_once())),
    );
    session.record.passed = (!flattered || best.is_none()).then_some(best.is_some());
    match sign {
        Some(Some(sign)) => session.warn("client_limited", client_limit_message(&sign)),
        Some(None) => {}
        None => {
            let most = show_plural(MOST_USERS, "user");
            session.warn(
                "limit_not_reached",
                format!("{most}, the most tried, still met the target."),
            );
        }
    }
    Ok(())
}
