//! `io sweep`: every point of a cross product, or only those that lead to each knee.

use super::bench::{Bench, FILLED_PERCENT, buffer_bytes, usual_engine};
use super::knee;
use super::points::{Points, key_of};
use super::target::Target;
use crate::Session;
use feedbench_core::record::{Device, Metrics, SweepPoint};
use feedbench_core::units::{show_count, show_number, show_plural, show_rate, show_seconds};
use feedbench_core::{Result, seed, stats};
use feedbench_devices::tuning;
use feedbench_plan::io::{Engine, Point, Sweep};
use serde_json::{Value, json};
use std::collections::HashMap;

const MEANS: [&str; 8] = [
    "iops",
    "bytes_per_second",
    "latency_mean_seconds",
    "latency_p50_seconds",
    "latency_p99_seconds",
    "cpu_seconds_per_io",
    "cpu_cores",
    "cpu_frequency_hertz",
];

fn seconds_for(repetitions: u64, plan: &Sweep) -> f64 {
    repetitions as f64 * (plan.job.warm_up_seconds + plan.job.seconds)
}

pub fn preview(plan: &Sweep, session: &mut Session) -> Result<()> {
    let planned = plan.axes.points().count() as u64;
    session.record.metrics = Metrics::default()
        .with("points_planned", planned)
        .with("estimated_seconds", seconds_for(planned * plan.repetitions, plan))
        .with("buffer_bytes", plan.axes.points().map(|point| buffer_bytes(&point)).max());
    Ok(())
}

pub fn run(plan: &Sweep, session: &mut Session) -> Result<()> {
    let (targets, mut plan) = (Bench::find_targets(&plan.job, session)?, plan.clone());
    let usual = usual_engine(&targets);
    if plan.axes.engine.contains(&usual) {
        plan.axes.engine.retain(|&engine| engine != Engine::Auto);
    }
    plan.axes
        .engine
        .iter_mut()
        .filter(|engine| **engine == Engine::Auto)
        .for_each(|engine| *engine = usual);
    session.set_plan(&plan);
    let bench = Bench::prepare(&plan.job, targets, || plan.axes.points(), session)?;
    let mut sweeper = Sweeper {
        points: Points::open(plan.resume, session)?,
        circumstances: circumstances(&plan, &bench.targets, session),
        planned: plan.axes.points().count() as u64,
        programs: plan
            .axes
            .engine
            .iter()
            .filter_map(|&engine| Some((engine.name(), build_of(engine)?)))
            .collect(),
        plan: &plan,
        bench,
        // They join the record at the end: saving thousands again and again would disturb the rest.
        done: Vec::new(),
        resumed: 0,
    };
    sweeper.announce(session);
    let result = (0..plan.axes.groups()).try_for_each(|group| sweeper.sweep(group, session));
    let result = result.and(sweeper.bench.processors.restore());
    sweeper.record(session);
    result
}

fn build_of(engine: Engine) -> Option<String> {
    let path = crate::program::find(engine.program()?).ok()?;
    Some(format!("{path:?} {:?}", path.metadata().ok()?.modified().ok()))
}

/// All but a point's own settings that its figures depend on: for each count of devices.
fn circumstances(plan: &Sweep, targets: &[Target], session: &mut Session) -> Vec<Value> {
    let (job, host) = (&plan.job, session.host().clone());
    let device = |(device, target): (&Device, &Target)| {
        let fill = device.filled_percent.map(|percent| (percent >= FILLED_PERCENT, percent > 0.0));
        json!([
            target.fingerprint(),
            device.name,
            device.serial,
            device.driver,
            device.bytes,
            device.block_bytes,
            fill
        ])
    };
    let mounts: Vec<_> = host.mounts.iter().map(|mount| (&mount.source, &mount.options)).collect();
    let common = json!([
        [session.record.version, host.name, host.kernel],
        (host.cpu_model, feedbench_host::cpus::permitted(), tuning::present(), mounts),
        (
            job.read_percent,
            job.seconds,
            job.warm_up_seconds,
            job.seed,
            job.verify,
            job.io_mode,
            &job.cpu_list
        ),
    ]);
    let devices: Vec<Value> = session.record.devices.iter().zip(targets).map(device).collect();
    (0..=devices.len()).map(|count| json!(key_of(&common, &json!(devices[..count])))).collect()
}

struct Sweeper<'a> {
    plan: &'a Sweep,
    bench: Bench<'a>,
    points: Points,
    circumstances: Vec<Value>,
    /// By engine: what tells one build of an outside program from another.
    programs: HashMap<&'static str, String>,
    planned: u64,
    done: Vec<SweepPoint>,
    resumed: u64,
}

impl Sweeper<'_> {
    fn key(&self, point: &Point) -> String {
        let program = self.programs.get(point.engine.name());
        key_of(&json!(point), &json!((&self.circumstances[point.devices as usize], program)))
    }

    fn announce(&self, session: &Session) {
        let (plan, all) = (self.plan, self.planned * self.plan.repetitions);
        let known = |point: Point| {
            let key = self.key(&point);
            (0..plan.repetitions)
                .filter(|&number| self.points.earlier(&key, number).is_some())
                .count() as u64
        };
        let known: u64 = if plan.resume { plan.axes.points().map(known).sum() } else { 0 };
        let (points, time) =
            (show_plural(self.planned, "point"), show_seconds(seconds_for(all - known, plan)));
        let limit = if plan.find_knee { "at most " } else { "" };
        session.notice(format!(
            "Sweeping {limit}{points} with {} each: {limit}{time}",
            show_plural(plan.repetitions, "repetition")
        ));
        if known > 0 {
            let known = show_plural(known, "repetition");
            session.notice(format!(
                "Taking over {known} from earlier sweeps; --fresh measures all again"
            ));
        }
        let impossible = plan.axes.product() - self.planned;
        if impossible > 0 {
            session.notice(format!(
                "Leaving out {} whose settings contradict each other",
                show_plural(impossible, "point")
            ));
        }
    }

    fn sweep(&mut self, group: usize, session: &mut Session) -> Result<()> {
        let axes = &self.plan.axes;
        if !self.plan.find_knee {
            return axes
                .points_of(group)
                .try_for_each(|point| self.measure(&point, session).map(drop));
        }
        let mut positions = HashMap::new();
        let knee = knee::find(axes.cost_lengths(), |places| {
            let point = axes.point(group, places);
            positions.insert(places, self.done.len());
            point.contradiction().map_or_else(|| self.measure(&point, session), |_| Ok(None))
        })?;
        knee.into_iter().for_each(|places| self.done[positions[&places]].metrics.set("is_knee", 1));
        Ok(())
    }

    /// Returns the mean IOPS.
    fn measure(&mut self, point: &Point, session: &mut Session) -> Result<Option<f64>> {
        let (key, settings, repetitions) = (self.key(point), json!(point), self.plan.repetitions);
        let (mut samples, mut measured) = (Vec::new(), false);
        let place =
            format!("{} of {}", show_count(self.done.len() as u64 + 1), show_count(self.planned));
        for number in 0..repetitions {
            if let Some(earlier) = self.points.earlier(&key, number) {
                samples.push(earlier.clone());
                continue;
            }
            // No point repeats another's offsets, which a cache could have kept.
            let seed = seed::derive_from_text(
                seed::derive(self.plan.job.seed, number),
                &settings.to_string(),
            );
            let stage = format!("point {place}, repetition {}", number + 1);
            session.gpu_stretch();
            let (mut sample, result) = self
                .bench
                .measure(&stage, point, seed, session)
                .map_err(|error| error.within(point))?;
            result?;
            sample.metrics.extend("", session.gpu_stretch());
            self.points.save(&key, number, &settings, &sample.metrics)?;
            samples.push(sample.metrics);
            measured = true;
        }
        let metrics = summarise(&samples);
        let [iops, rate] =
            ["iops", "bytes_per_second"].map(|name| metrics.get(name).unwrap_or(0.0));
        if measured {
            session.notice(format!(
                "[{place}] {point}: {} IOPS, {}",
                show_number(iops),
                show_rate(rate)
            ));
        }
        self.resumed += u64::from(!measured);
        self.done.push(SweepPoint {
            settings: settings.as_object().cloned().unwrap_or_default(),
            metrics,
        });
        Ok(Some(iops))
    }

    fn record(self, session: &mut Session) {
        let rate = |point: &&SweepPoint| point.metrics.get("bytes_per_second").unwrap_or(0.0);
        let best = self.done.iter().max_by(|a, b| rate(a).total_cmp(&rate(b)));
        let mut metrics = best.map(|best| best.metrics.only(&MEANS)).unwrap_or_default();
        metrics.extend(
            "",
            best.map(|best| best.metrics.only(&["iops_stdev", "stdev_bytes_per_second"]))
                .unwrap_or_default(),
        );
        session.record.metrics = metrics
            .with("points", self.done.len() as u64)
            .with("points_planned", self.planned)
            .with("points_resumed", self.resumed);
        session.record.points = self.done;
        session.record.plan.as_object_mut().and_then(|plan| plan.remove("tool_command"));
    }
}

fn summarise(samples: &[Metrics]) -> Metrics {
    let values =
        |name: &str| samples.iter().filter_map(|sample| sample.get(name)).collect::<Vec<f64>>();
    let deviation = |name: &str| stats::stdev(&values(name)).filter(|_| samples.len() > 1);
    let mut metrics = Metrics::default()
        .with("repetitions", samples.len() as u64)
        .with("iops_stdev", deviation("iops"))
        .with("stdev_bytes_per_second", deviation("bytes_per_second"));
    let of_gpu = samples.iter().flat_map(Metrics::names).filter(|name| name.starts_with("gpu_"));
    MEANS.into_iter().chain(of_gpu).for_each(|name| metrics.set(name, stats::mean(&values(name))));
    metrics
}
