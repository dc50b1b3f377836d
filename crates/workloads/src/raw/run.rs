//! `io run`: one point, on each host, with each device's figures.

use super::bench::{Bench, buffer_bytes, usual_engine};
use super::figures::{self, Sample};
use super::target::Place;
use crate::Session;
use crate::effort::client_limit_message;
use crate::evidence::Witness;
use feedbench_core::record::{Device, Metrics};
use feedbench_core::{Result, seed};
use feedbench_host::traffic::Meter;
use feedbench_plan::io::{Engine, Point, Reach, Run};
use feedbench_raw::Account;

/// Threads that are this busy could not have submitted more.
const SATURATED: f64 = 0.9;

pub fn preview(plan: &Run, session: &mut Session) -> Result<()> {
    session.record.metrics = Metrics::default()
        .with("points_planned", 1)
        .with("estimated_seconds", plan.job.warm_up_seconds + plan.job.seconds)
        .with("buffer_bytes", buffer_bytes(&plan.point));
    Ok(())
}

/// `None` where the kernel does not see or count the requests.
fn kernel_meter(bench: &Bench, point: &Point) -> Option<Meter> {
    let targets = &bench.targets[..point.devices as usize];
    let nodes: Option<Vec<_>> =
        targets.iter().map(|target| Some(target.place.block()?.name.as_str())).collect();
    let are_files = targets.iter().all(|target| matches!(target.place, Place::File(_)));
    match nodes {
        Some(names) => Meter::of_block_devices(&names),
        None => Meter::start(&bench.filesystems()).filter(|_| are_files),
    }
}

pub fn run(plan: &Run, session: &mut Session) -> Result<()> {
    let (targets, mut plan) = (Bench::find_targets(&plan.job, session)?, plan.clone());
    if plan.point.engine == Engine::Auto {
        plan.point.engine = usual_engine(&targets);
        session.notice(format!("Engine: {}", plan.point.engine.name()));
    }
    session.set_plan(&plan);
    let point = &plan.point;
    let mut bench = Bench::prepare(&plan.job, targets, || [point.clone()].into_iter(), session)?;
    session.compare_plans()?;
    let is_counted = point.engine.reach() == Reach::Kernel && point.engine.program().is_none();
    let files = bench.targets.iter().filter_map(|target| match &target.place {
        Place::File(path) => Some(path.clone()),
        _ => None,
    });
    let watching = || {
        Witness::of(kernel_meter(&bench, point)).watching(files.collect(), plan.job.io_mode, true)
    };
    let witness = is_counted.then(watching);
    let seed = seed::derive(plan.job.seed, session.fleet.rank() as u64);
    let (sample, result) = bench.measure(point.pattern.name(), point, seed, session)?;

    warn_of_client(point, &sample.metrics, session);
    let own = session.gauges().read();
    let all = session.combine(own, |all, more| *all = all.plus(more));
    if let Some(witness) = witness {
        witness.testify_to_transfers("", own, all, session);
    }
    let is_own_engine = sample.account.is_some();
    record(point, sample, session);
    if is_own_engine {
        session.record.metrics.set("read_bytes", all.read_bytes);
        session.record.metrics.set("write_bytes", all.written_bytes);
    }
    result.and(session.trouble()).and(bench.processors.restore())
}

/// A thread that polls is always busy, so that says nothing of it.
fn warn_of_client(point: &Point, metrics: &Metrics, session: &mut Session) {
    let sleeps =
        matches!(point.engine, Engine::Psync | Engine::Uring | Engine::Passthrough | Engine::Fio);
    let busy = metrics.get("cpu_cores").unwrap_or(0.0) / point.cpus as f64;
    if sleeps && busy >= SATURATED {
        let sign = format!("the processors of --cpus were {:.0}% busy", busy.min(1.0) * 100.0);
        session.warn("client_limited", client_limit_message(&sign));
    }
}

fn record(point: &Point, sample: Sample, session: &mut Session) {
    let Sample { mut metrics, of_devices, account, seconds } = sample;
    let (own, host) = (std::mem::take(&mut session.record.devices), session.fleet.rank() as u64);
    let measured =
        own.into_iter().zip(of_devices).map(|(device, metrics)| Device { host, metrics, ..device });
    session.record.devices =
        session.collect(measured.collect(), |all: &mut Vec<Device>, more| all.extend(more));
    if let Some(own) = account {
        session.note_delay("latency_p99_seconds", metrics.get("latency_p99_seconds"));
        let (cores, hertz) = (metrics.get("cpu_cores"), metrics.get("cpu_frequency_hertz"));
        let (all, cores, seconds) = session.collect(
            (own, cores, seconds),
            |all: &mut (Account, Option<f64>, f64), more| {
                all.0.add(&more.0);
                (all.1, all.2) = (all.1.zip(more.1).map(|(a, b)| a + b), all.2.max(more.2));
            },
        );
        metrics =
            figures::with_cost(figures::of_account(&all, seconds, point.block_bytes), cores, hertz);
        let histograms = [("read_latency", &all.reads), ("write_latency", &all.writes)];
        let summaries =
            histograms.into_iter().filter_map(|(name, all)| Some((name.into(), all.summary()?)));
        session.record.histograms.extend(summaries);
    }
    session.record.metrics =
        metrics.with("requests_in_flight_max", point.in_flight() * session.fleet.size() as u64);
}
