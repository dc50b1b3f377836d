//! `io sweep`: every point of a cross product, or only those that lead to each knee.

use super::bench::{Bench, FILLED_PERCENT, buffer_bytes};
use super::metric::{self, Metric};
use super::points::{Points, key_of};
use super::{knee, limit};
use feedbench_core::record::{Code, Device, Doubt, Metrics, SweepPoint};
use feedbench_core::suggest::shell_word;
use feedbench_core::units::{show_count, show_number, show_plural, show_rate, show_seconds};
use feedbench_core::{Result, seed, stats};
use feedbench_devices::tuning;
use feedbench_harness::Job;
use feedbench_harness::diagnosis::{Direction, Subject};
use feedbench_harness::effort::Effort;
use feedbench_harness::signs::ClientSign;
use feedbench_harness::targets::target::{Target, usual_engine};
use feedbench_plan::IoMode;
use feedbench_plan::io::{Engine, Point, Sweep};
use serde_json::{Value, json};
use std::collections::HashMap;

const MEANS: [Metric; 8] = [
    metric::IOPS,
    metric::BYTES_PER_SECOND,
    metric::LATENCY_MEAN_SECONDS,
    metric::LATENCY_P50_SECONDS,
    metric::LATENCY_P99_SECONDS,
    metric::CPU_SECONDS_PER_IO,
    metric::CPU_CORES,
    metric::CPU_FREQUENCY_HERTZ,
];

fn seconds_for(repetitions: u64, plan: &Sweep) -> f64 {
    repetitions as f64 * (plan.options.warm_up_seconds + plan.options.seconds)
}

pub fn preview(plan: &Sweep, job: &mut Job) -> Result<()> {
    let planned = plan.axes.points().count() as u64;
    job.record.metrics = Metrics::default()
        .with(metric::POINTS_PLANNED, planned)
        .with(metric::ESTIMATED_SECONDS, seconds_for(planned * plan.repetitions, plan))
        .with(metric::BUFFER_BYTES, plan.axes.points().map(|point| buffer_bytes(&point)).max());
    Ok(())
}

pub fn run(plan: &Sweep, job: &mut Job) -> Result<()> {
    let targets = Bench::find_targets(&plan.options, job)?;
    let mut plan = plan.clone();
    let usual = usual_engine(&targets);
    if plan.axes.engine.contains(&usual) {
        plan.axes.engine.retain(|&engine| engine != Engine::Auto);
    }
    plan.axes
        .engine
        .iter_mut()
        .filter(|engine| **engine == Engine::Auto)
        .for_each(|engine| *engine = usual);
    job.set_plan(&plan);
    let bench = Bench::prepare(&plan.options, targets, || plan.axes.points(), job)?;
    let mut sweeper = Sweeper {
        points: Points::open(plan.resume, job)?,
        circumstances: circumstances(&plan, &bench.targets, job),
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
        client_signs: Vec::new(),
        resumed: 0,
    };
    sweeper.announce(job);
    let result = (0..plan.axes.groups()).try_for_each(|group| sweeper.sweep(group, job));
    let result = result.and(sweeper.bench.processors.restore());
    let result = result.and_then(|()| sweeper.diagnose(job));
    sweeper.record(job);
    result
}

fn build_of(engine: Engine) -> Option<String> {
    let path = feedbench_harness::program::find(engine.program()?).ok()?;
    Some(format!("{path:?} {:?}", path.metadata().ok()?.modified().ok()))
}

/// All but a point's own settings that its figures depend on: for each count of devices.
fn circumstances(plan: &Sweep, targets: &[Target], job: &mut Job) -> Vec<Value> {
    let options = &plan.options;
    let host = job.host().clone();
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
        [job.record.version, host.name, host.kernel],
        (host.cpu_model, feedbench_host::cpus::permitted(), tuning::present(), mounts),
        (
            options.read_percent,
            options.seconds,
            options.warm_up_seconds,
            options.seed,
            options.verify,
            options.io_mode,
            &options.cpu_list
        ),
    ]);
    let devices: Vec<Value> = job.record.devices.iter().zip(targets).map(device).collect();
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
    /// For each of those, the sign that the client was the limit.
    client_signs: Vec<(Point, Option<ClientSign>)>,
    resumed: u64,
}

impl Sweeper<'_> {
    fn key(&self, point: &Point) -> String {
        let program = self.programs.get(point.engine.name());
        key_of(&json!(point), &json!((&self.circumstances[point.devices as usize], program)))
    }

    fn announce(&self, job: &Job) {
        let plan = self.plan;
        let all = self.planned * self.plan.repetitions;
        let known = |point: Point| {
            let key = self.key(&point);
            (0..plan.repetitions)
                .filter(|&number| self.points.earlier(&key, number).is_some())
                .count() as u64
        };
        let known: u64 = if plan.resume { plan.axes.points().map(known).sum() } else { 0 };
        let points = show_plural(self.planned, "point");
        let time = show_seconds(seconds_for(all - known, plan));
        let limit = if plan.find_knee { "at most " } else { "" };
        job.notice(format!(
            "Sweeping {limit}{points} with {} each: {limit}{time}",
            show_plural(plan.repetitions, "repetition")
        ));
        if known > 0 {
            let known = show_plural(known, "repetition");
            job.notice(format!(
                "Reusing {known} from earlier sweeps; --fresh measures every point again"
            ));
        }
        let impossible = plan.axes.product() - self.planned;
        if impossible > 0 {
            job.notice(format!(
                "Leaving out {} whose settings contradict each other",
                show_plural(impossible, "point")
            ));
        }
    }

    fn sweep(&mut self, group: usize, job: &mut Job) -> Result<()> {
        let axes = &self.plan.axes;
        if !self.plan.find_knee {
            return axes.points_of(group).try_for_each(|point| self.measure(&point, job).map(drop));
        }
        let mut positions = HashMap::new();
        let knee = knee::find(axes.cost_lengths(), |places| {
            let point = axes.point(group, places);
            positions.insert(places, self.done.len());
            point.contradiction().map_or_else(|| self.measure(&point, job), |_| Ok(None))
        })?;
        knee.into_iter()
            .for_each(|places| self.done[positions[&places]].metrics.set(metric::IS_KNEE, 1));
        Ok(())
    }

    /// Returns the mean IOPS.
    fn measure(&mut self, point: &Point, job: &mut Job) -> Result<Option<f64>> {
        let key = self.key(point);
        let settings = json!(point);
        let repetitions = self.plan.repetitions;
        let mut samples = Vec::new();
        let mut measured = false;
        let mut effort = Effort::default();
        let place =
            format!("{} of {}", show_count(self.done.len() as u64 + 1), show_count(self.planned));
        for number in 0..repetitions {
            if let Some(earlier) = self.points.earlier(&key, number) {
                samples.push(earlier.clone());
                continue;
            }
            // No point repeats another's offsets, which a cache could have kept.
            let seed = seed::derive_from_text(
                seed::derive(self.plan.options.seed, number),
                &settings.to_string(),
            );
            let stage = format!("point {place}, repetition {}", number + 1);
            job.gpu_stretch();
            let (mut sample, result) = self
                .bench
                .measure(&stage, point, seed, job)
                .map_err(|error| error.within(point))?;
            result?;
            sample.metrics.extend("", job.gpu_stretch());
            sample.metrics.set(metric::FLATTERED, u64::from(sample.used_cache));
            self.points.save(&key, number, &settings, &sample.metrics)?;
            samples.push(sample.metrics);
            effort.add(&sample.effort);
            measured = true;
        }
        let mut metrics = summarise(&samples);
        let sign = limit::client_sign(point, &metrics, &effort.client);
        let is_saturated = sign.as_ref().is_some_and(ClientSign::is_saturation);
        metrics.set(metric::LIMITED_BY_CLIENT, u64::from(is_saturated));
        self.client_signs.push((point.clone(), sign));
        let is_known = job.record.doubt() == Doubt::NotTheStorage;
        if metrics.get(metric::FLATTERED) == Some(1.0) && !is_known {
            let code = if self.plan.options.writes(point.pattern) {
                Code::WriteCache
            } else {
                Code::PageCache
            };
            job.warn(code, "In points reused from an earlier sweep, this host's memory served some of the I/O in place of the storage.");
        }
        let [iops, rate] =
            [metric::IOPS, metric::BYTES_PER_SECOND].map(|name| metrics.get(name).unwrap_or(0.0));
        if measured {
            job.notice(format!(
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

    fn best(&self) -> Option<usize> {
        let rate =
            |&place: &usize| self.done[place].metrics.get(metric::BYTES_PER_SECOND).unwrap_or(0.0);
        (0..self.done.len()).max_by(|a, b| rate(a).total_cmp(&rate(b)))
    }

    /// The run that would probe a point. Outside programs cannot be probed.
    fn probing_command(&self, point: &Point) -> Option<String> {
        let options = &self.plan.options;
        let mut words: Vec<String> =
            options.targets.names.iter().map(|it| shell_word(it)).collect();
        let flags = [
            ("size", options.targets.size_bytes.map(|bytes| bytes.to_string())),
            ("engine", Some(point.engine.name().into())),
            ("pattern", Some(point.pattern.name().into())),
            (
                "read-percent",
                (options.read_percent != 50).then(|| options.read_percent.to_string()),
            ),
            ("io-mode", (options.io_mode == IoMode::Buffered).then(|| "buffered".into())),
            ("block-size", Some(point.block_bytes.to_string())),
            ("queue-depth", Some(point.queue_depth.to_string())),
            ("queues", point.queues.map(|queues| queues.to_string())),
            ("devices", (point.devices < words.len() as u64).then(|| point.devices.to_string())),
            ("cpus", Some(point.cpus.to_string())),
        ];
        words.extend(flags.into_iter().filter_map(|(flag, it)| Some(format!("--{flag} {}", it?))));
        let is_ours = point.engine.program().is_none();
        is_ours.then(|| format!("feedbench io run {} --diagnose", words.join(" ")))
    }

    /// A sweep makes no probes, so it names the run that would.
    fn diagnose(&self, job: &mut Job) -> Result<()> {
        let Some(place) = self.best() else { return Ok(()) };
        let metrics = &self.done[place].metrics;
        let (point, sign) = &self.client_signs[place];
        let effort = Effort::default();
        let subject = Subject {
            used_cache: metrics.get(metric::FLATTERED) == Some(1.0),
            client: sign.clone(),
            probing_command: self.probing_command(point),
            ..Subject::new("the best point", &effort, Direction::Reads)
        };
        job.diagnose(&subject, None).map(drop)
    }

    fn record(self, job: &mut Job) {
        let best = self.best().map(|place| &self.done[place]);
        let mut metrics = best.map(|best| best.metrics.only(&MEANS)).unwrap_or_default();
        metrics.extend(
            "",
            best.map(|best| {
                best.metrics.only(&[metric::IOPS_STDEV, metric::STDEV_BYTES_PER_SECOND])
            })
            .unwrap_or_default(),
        );
        let most_iops = feedbench_report::sweep::most_iops(&self.done);
        job.record.metrics = metrics
            .with(metric::MOST_IOPS, most_iops.and_then(|point| point.metrics.get(metric::IOPS)))
            .with(metric::POINTS, self.done.len() as u64)
            .with(metric::POINTS_PLANNED, self.planned)
            .with(metric::POINTS_RESUMED, self.resumed);
        job.record.points = self.done;
        job.record.plan.as_object_mut().and_then(|plan| plan.remove("tool_command"));
    }
}

fn summarise(samples: &[Metrics]) -> Metrics {
    let values =
        |name: Metric| samples.iter().filter_map(|sample| sample.get(name)).collect::<Vec<f64>>();
    let deviation = |name: Metric| stats::stdev(&values(name)).filter(|_| samples.len() > 1);
    let mut metrics = Metrics::default()
        .with(metric::REPETITIONS, samples.len() as u64)
        .with(metric::FLATTERED, stats::max(&values(metric::FLATTERED)).map(|flag| flag as u64))
        .with(metric::IOPS_STDEV, deviation(metric::IOPS))
        .with(metric::STDEV_BYTES_PER_SECOND, deviation(metric::BYTES_PER_SECOND));
    let of_gpu = [
        metric::GPU_PCIE_RX_BYTES_PER_SECOND,
        metric::GPU_PCIE_RX_P95_BYTES_PER_SECOND,
        metric::GPU_TRANSFERRING_PERCENT,
    ];
    let of_gpu = of_gpu.into_iter().filter(|&name| !values(name).is_empty());
    MEANS.into_iter().chain(of_gpu).for_each(|name| metrics.set(name, stats::mean(&values(name))));
    metrics
}
