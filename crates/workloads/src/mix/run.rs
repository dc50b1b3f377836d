//! Runs a mix's members each alone and then all at once, and records what each lost.

use super::loss::{self, Loss};
use super::metric;
use super::plan::{Member, Mix};
use feedbench_core::record::{
    self, Cause, Code, Doubt, Evidence, Limit, Metrics, Phase, Record, Warning,
};
use feedbench_core::units::show_seconds;
use feedbench_core::{ErrorKind, Result};
use feedbench_harness::Job;
use feedbench_host::cpus;
use feedbench_io::reactor::Totals;
use std::time::Duration;

const LOOK_INTERVAL: Duration = Duration::from_millis(10);
/// Two runs of one workload differ by about this much.
const UNHARMED_PERCENT: f64 = 95.0;
/// Neighbours do not speed a member up, so above this something else changed.
const IMPLAUSIBLE_PERCENT: f64 = 115.0;
/// The time series has five points a second, which in less time than this make errors above 5%.
const ENOUGH_SECONDS: f64 = 3.0;

fn wait_until(seconds: f64, job: &mut Job) -> Result<()> {
    while job.seconds_so_far() < seconds {
        job.report(Totals::default(), None);
        job.check_interrupt()?;
        std::thread::sleep(LOOK_INTERVAL);
    }
    Ok(())
}

fn play(member: &Member, is_together: bool, job: &mut Job) -> Result<()> {
    job.speak_as(&member.name, is_together);
    job.record.workload.clone_from(&member.workload);
    job.record.command.clone_from(&member.command);
    job.record.command_line.clone_from(&member.command_line);
    job.record.plan = member.plan.clone();
    if is_together && !job.record.dry_run {
        wait_until(member.start_seconds, job)?;
    }
    member.with_plan(|plan| job.carry_out(plan))
}

/// Runs the member at the place `only`, or all of them, and keeps their records. A member has the
/// same processors and memory alone as beside the others, so that those make no difference.
fn round(mix: &Mix, only: Option<usize>, job: &mut Job) -> Result<()> {
    let plays = |place| only.is_none_or(|only| only == place);
    let works = mix.members.iter().enumerate().map(|(place, member)| {
        move |job: &mut Job| if plays(place) { play(member, only.is_none(), job) } else { Ok(()) }
    });
    let ended = job.side_by_side(works.collect())?;
    let mut errors = Vec::new();
    for (place, (record, outcome)) in ended.into_iter().enumerate().filter(|it| plays(it.0)) {
        let member = &mut job.record.members[place];
        *if only.is_some() { &mut member.alone } else { &mut member.together } = Some(record);
        errors.extend(outcome.err().map(|error| (error, &mix.members[place].name)));
    }
    job.save();
    // A member that fails interrupts the others, and on several hosts gives them its error.
    errors.sort_by_key(|(error, _)| error.kind == ErrorKind::Interrupted);
    let is_ambiguous = job.comm.size() > 1 && errors.len() > 1;
    errors.into_iter().next().map_or(Ok(()), |(error, name)| match error.kind {
        kind if kind == ErrorKind::Interrupted || is_ambiguous => Err(error),
        _ => Err(error.within(name)),
    })
}

fn introduce(mix: &Mix, job: &mut Job) {
    let blank = |it: &Member| record::Member { name: it.name.clone(), ..Default::default() };
    job.record.members = mix.members.iter().map(blank).collect();
}

pub fn preview(mix: &Mix, job: &mut Job) -> Result<()> {
    introduce(mix, job);
    round(mix, None, job)?;
    let previews = || job.record.members.iter().flat_map(|member| &member.together);
    let sum = |metric| previews().filter_map(|it| it.metrics.get(metric)).reduce(|a, b| a + b);
    job.record.metrics = Metrics::default()
        .with(metric::SPACE_BYTES, sum(metric::SPACE_BYTES))
        .with(metric::BUFFER_BYTES, sum(metric::BUFFER_BYTES));
    Ok(())
}

pub fn run(mix: &Mix, job: &mut Job) -> Result<()> {
    introduce(mix, job);
    job.record.metrics.set(metric::LEAST_KEPT_PERCENT, None::<f64>);
    let alone = mix.members.iter().enumerate().try_for_each(|(place, member)| {
        job.notice(format!("Alone: {}", member.name));
        round(mix, Some(place), job)
    });
    let outcome = alone.and_then(|()| {
        job.notice("All together");
        round(mix, None, job)
    });
    let members = job.record.members.clone();
    members.iter().for_each(|member| take_over(member, job));
    outcome.and_then(|()| record_losses(&members, job))
}

/// Adds what a member's records say of the storage and of doubts. Only alone are the kernel's
/// counters its own.
fn take_over(record::Member { name, alone, together }: &record::Member, job: &mut Job) {
    for (run, subject) in [(alone, format!("{name} alone")), (together, format!("{name} together"))]
    {
        let warnings = run.iter().flat_map(|run| &run.warnings);
        for warning in warnings.filter(|warning| warning.code.doubt() > Doubt::None) {
            job.warn_once(warning.clone().about(&subject));
        }
    }
    let Some(alone) = alone else { return };
    let named =
        |it: &Evidence| Evidence { subject: format!("{} by {name}", it.subject), ..it.clone() };
    job.record.evidence.extend(alone.evidence.iter().map(named));
    for (host, theirs) in job.record.hosts.iter_mut().zip(&alone.hosts) {
        for mount in &theirs.mounts {
            if host.mounts.iter().all(|known| known.mount_point != mount.mount_point) {
                host.mounts.push(mount.clone());
            }
        }
    }
}

/// The limit which shows that the others took processor time from this member, if they did.
fn fight<'a>(alone: &Record, together: &'a Record, shares_processors: bool) -> Option<&'a Limit> {
    let is_clients = |limit: &&Limit| limit.cause.is_of_the_client();
    let is_new = |limit: &&Limit| {
        !alone.limits.iter().filter(is_clients).any(|it| it.subject == limit.subject)
    };
    let [before, after] = [alone, together].map(|run| run.metrics.get(metric::CPU_CORES));
    let got_less = before.zip(after).is_some_and(|(before, after)| after < 0.9 * before);
    let was_starved = got_less && together.limits.iter().all(|limit| is_clients(&limit));
    together
        .limits
        .iter()
        .filter(is_clients)
        .find(|it| shares_processors || was_starved || is_new(it))
}

fn limit_of(name: &str, alone: &Record, fight: Option<&Limit>, kept_percent: Option<f64>) -> Limit {
    let limit = |cause, evidence: String, advice: &str| Limit {
        subject: name.into(),
        cause,
        evidence,
        advice: advice.into(),
        arguments: Vec::new(),
        foretold_bytes_per_second: None,
    };
    let Some(kept) = kept_percent else {
        let advice = "Make the members run longer, or change their start times.";
        return limit(
            Cause::Unknown,
            "It did no timed work while all the others ran.".into(),
            advice,
        );
    };
    if kept >= UNHARMED_PERCENT {
        let evidence = format!("It kept {kept:.0}% of its speed.");
        return limit(
            Cause::None,
            evidence,
            "Try more demanding members to find the load at which it slows down.",
        );
    }
    match fight {
        Some(own) => {
            let evidence =
                format!("Its slowdown may be caused by this client, not by the storage. {}", own.evidence);
            limit(own.cause, evidence, &own.advice)
        }
        None if alone.limits.iter().any(|limit| limit.cause.is_of_the_client()) => limit(
            Cause::Unknown,
            "Its share of the client's CPUs limited it even when it ran alone, which hides what else slowed it.".into(),
            "Use more cores or more client hosts.",
        ),
        None => limit(
            Cause::Unknown,
            "The client was not saturated, but the mix does not show which limit of the storage or its path the members share."
                .into(),
            "Run its command alone with `--diagnose` to find it.",
        ),
    }
}

fn record_losses(members: &[record::Member], job: &mut Job) -> Result<()> {
    let runs = || members.iter().filter_map(|it| it.alone.as_ref().zip(it.together.as_ref()));
    let overlap = loss::overlap(runs().map(|(_, together)| together));
    let own = |(alone, together)| overlap.as_ref().map(|it| Loss::of(alone, together, it));
    let own: Vec<Loss> = runs().map(|runs| own(runs).unwrap_or_default()).collect();
    let seconds = overlap.map_or(0.0, |overlap| overlap.end - overlap.start);
    let (seconds, losses) = job.try_all_reduce((seconds, own), |all, more| {
        all.0 = all.0.min(more.0);
        all.1.iter_mut().zip(more.1).for_each(|(sum, loss)| sum.add(loss));
    })?;

    let shares_processors = cpus::permitted().len() < members.len();
    for ((member, (alone, together)), loss) in members.iter().zip(runs()).zip(&losses) {
        let kept = loss.kept_percent();
        let has_bytes = loss.alone_bytes_per_second + loss.together_bytes_per_second > 0.0;
        let metrics = Metrics::default()
            .with(metric::KEPT_PERCENT, kept)
            .with(
                metric::ALONE_BYTES_PER_SECOND,
                Some(loss.alone_bytes_per_second).filter(|&it| it > 0.0),
            )
            .with(
                metric::TOGETHER_BYTES_PER_SECOND,
                has_bytes.then_some(loss.together_bytes_per_second),
            );
        let name = member.name.clone();
        job.record.limits.push(limit_of(
            &name,
            alone,
            fight(alone, together, shares_processors),
            kept,
        ));
        let counted = loss.seconds / job.comm.size() as f64;
        if counted < ENOUGH_SECONDS {
            let message = format!(
                "Only {} of its timed work fell into the time in which all ran. Make the members run longer.",
                show_seconds(counted)
            );
            job.warn_once(Warning::new(Code::ShortOverlap, message).about(&name));
        } else if kept > Some(IMPLAUSIBLE_PERCENT) {
            let message =
                "It was faster beside the others, so a cache or the storage's speed changed.";
            job.warn_once(Warning::new(Code::Unsteady, message).about(&name));
        }
        job.record.phases.push(Phase {
            kind: "member".into(),
            name,
            counted: true,
            seconds,
            metrics,
        });
    }
    let all_kept: Option<Vec<f64>> = losses.iter().map(Loss::kept_percent).collect();
    let least = all_kept.and_then(|all| feedbench_core::stats::min(&all));
    job.record.metrics.set(metric::OVERLAP_SECONDS, seconds);
    job.record.metrics.set(metric::LEAST_KEPT_PERCENT, least);
    Ok(())
}
