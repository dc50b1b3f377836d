//! `io run`: one point, on each host, with each device's figures.

use super::bench::{Bench, buffer_bytes};
use super::figures::{self, Sample};
use super::{limit, metric};
use feedbench_core::record::{Device, Metrics};
use feedbench_core::{Result, seed};
use feedbench_harness::Job;
use feedbench_harness::targets::target::usual_engine;
use feedbench_plan::io::{Engine, Point, Run};
use feedbench_raw::Stats;

pub fn preview(plan: &Run, job: &mut Job) -> Result<()> {
    job.record.metrics = Metrics::default()
        .with(metric::POINTS_PLANNED, 1)
        .with(metric::ESTIMATED_SECONDS, plan.options.warm_up_seconds + plan.options.seconds)
        .with(metric::BUFFER_BYTES, buffer_bytes(&plan.point));
    Ok(())
}

pub fn run(plan: &Run, job: &mut Job) -> Result<()> {
    let targets = Bench::find_targets(&plan.options, job)?;
    let mut plan = plan.clone();
    if plan.point.engine == Engine::Auto {
        plan.point.engine = usual_engine(&targets);
        job.notice(format!("Engine: {}", plan.point.engine.name()));
    }
    job.set_plan(&plan);
    let point = &plan.point;
    let mut bench = Bench::prepare(&plan.options, targets, || [point.clone()].into_iter(), job)?;
    job.compare_plans()?;
    let seed = seed::derive(plan.options.seed, job.comm.rank() as u64);
    let (sample, result) = bench.measure(point.pattern.name(), point, seed, job)?;

    let own = job.gauges().read();
    let all = job.all_reduce(own, |all, more| *all = all.plus(more));
    let is_own_engine = sample.account.is_some();
    record(point, sample.clone(), job);
    if is_own_engine {
        job.record.metrics.set(metric::READ_BYTES, all.read_bytes);
        job.record.metrics.set(metric::WRITE_BYTES, all.written_bytes);
    }
    let result =
        result.and(job.check_hosts()).and_then(|()| limit::diagnose(&bench, point, &sample, job));
    result.and(bench.processors.restore())
}

fn record(point: &Point, sample: Sample, job: &mut Job) {
    let Sample { mut metrics, of_devices, account, seconds, .. } = sample;
    let own = std::mem::take(&mut job.record.devices);
    let host = job.comm.rank() as u64;
    let measured =
        own.into_iter().zip(of_devices).map(|(device, metrics)| Device { host, metrics, ..device });
    job.record.devices =
        job.reduce(measured.collect(), |all: &mut Vec<Device>, more| all.extend(more));
    if let Some(own) = account {
        job.note_delay(metric::LATENCY_P99_SECONDS, metrics.get(metric::LATENCY_P99_SECONDS));
        let cores = metrics.get(metric::CPU_CORES);
        let hertz = metrics.get(metric::CPU_FREQUENCY_HERTZ);
        let (all, cores, seconds) =
            job.reduce((own, cores, seconds), |all: &mut (Stats, Option<f64>, f64), more| {
                all.0.add(&more.0);
                (all.1, all.2) = (all.1.zip(more.1).map(|(a, b)| a + b), all.2.max(more.2));
            });
        metrics =
            figures::with_cost(figures::of_account(&all, seconds, point.block_bytes), cores, hertz);
        let histograms = [("read_latency", &all.reads), ("write_latency", &all.writes)];
        let summaries =
            histograms.into_iter().filter_map(|(name, all)| Some((name.into(), all.summary()?)));
        job.record.histograms.extend(summaries);
    }
    job.record.metrics =
        metrics.with(metric::REQUESTS_IN_FLIGHT_MAX, point.in_flight() * job.comm.size() as u64);
}
