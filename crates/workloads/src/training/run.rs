//! `training run`: epochs and runs, their figures, and the verdict.

use super::Catalog;
use super::checkpoints::{self, Checkpointer, Position};
use super::epoch::{Epoch, TimeSplit};
use super::feeder::Feeder;
use super::order::Order;
use super::plan::{Run, Workload};
use super::pytorch::Loaders;
use super::rules::{self, RunOutcome};
use super::script::{self, Script};
use super::steps::Timeline;
use super::{limit, metric};
use feedbench_core::clock::{self, NEVER};
use feedbench_core::record::{Cause, Code, Metrics, Phase};
use feedbench_core::units::{show_count, show_plural, show_seconds};
use feedbench_core::{Result, seed, stats};
use feedbench_harness::budget::Demand;
use feedbench_harness::diagnosis::{Finding, Subject};
use feedbench_harness::effort::Effort;
use feedbench_harness::hosts::StepBarrier;
use feedbench_harness::measure::Measurement;
use feedbench_harness::site::Site;
use feedbench_harness::{Job, caches};
use feedbench_io::reactor::{Reactors, Task, Totals};
use feedbench_plan::Location;
use feedbench_plan::rules::Surroundings;
use std::ops::Range;
use std::sync::Arc;

/// Of this host.
fn demand(plan: &Run, alignment: usize, job: &Job) -> Result<Demand> {
    let workload = &plan.feed.workload;
    let own = job.comm.block_of(plan.accelerators).count() as u64;
    let mut demand = script::demand(workload, workload.loader(), own, alignment)?;
    let pieces =
        workload.dataset.entries() / plan.accelerators * workload.dataset.pieces_per_file();
    let most = pieces.max(demand.least_per_actor).max(1);
    demand.requests_per_actor = demand.requests_per_actor.min(most);
    Ok(demand)
}

pub fn preview(plan: &Run, job: &mut Job) -> Result<()> {
    let workload = &plan.feed.workload;
    let steps = workload.steps_per_epoch(plan.accelerators);
    let each_run = (steps * workload.epochs) as f64 * workload.computation_seconds;
    let each_run = plan.duration_seconds.map_or(each_run, |limit| limit.min(each_run));
    let real_storage = plan.feed.storage.location != Location::Null;
    job.record.metrics = Metrics::default()
        .with(metric::FILES, workload.dataset.files)
        .with(
            metric::BYTES,
            (workload.dataset.files as f64 * workload.dataset.nominal_file_bytes()) as u64,
        )
        .with(metric::STEPS_PER_EPOCH, steps)
        .with(
            metric::BUFFER_BYTES,
            if real_storage { demand(plan, 1, job)?.memory_bytes() } else { 0 },
        )
        .with(metric::DEMAND_BYTES_PER_SECOND, workload.bytes_per_second(plan.accelerators))
        .with(metric::ESTIMATED_SECONDS, each_run * (plan.runs + plan.warm_up_runs()) as f64);
    if let Some(checkpoints) = &plan.feed.checkpoints {
        job.record.metrics.set(metric::CHECKPOINT_BYTES, checkpoints.bytes());
        match checkpoints.count((workload, plan.accelerators), 1, plan.duration_seconds) {
            // A dry run does not look at the dataset, which may be larger than the preset's.
            Err(error) if real_storage => job.notice(format!("With this dataset, {error}.")),
            counted => counted.map(drop)?,
        }
    }
    // The other hosts are taken to be like this one.
    let memory_bytes = job.clients_memory_bytes.map(|own| own * job.comm.size() as u64);
    let on_a_host = job.on_a_host;
    let place =
        Surroundings { real_storage, memory_bytes, results_on_same_filesystem: None, on_a_host };
    job.record.conformance = Some(rules::check(plan, &place, None));
    warn_of_read_ahead(workload, steps, job);
    Ok(())
}

pub fn run(plan: &Run, job: &mut Job) -> Result<()> {
    caches::check_dropping(plan.drop_caches)?;
    let mut plan = plan.clone();
    if plan.feed.checkpoints.is_some() {
        job.share.halve();
    }
    let (catalog, site) = Catalog::find(&mut plan.feed, job)?;
    job.set_plan(&plan);
    job.check_scope(&site, false)?;
    job.compare_plans()?;
    measure(&plan, catalog, &site, job)
}

pub fn measure(plan: &Run, catalog: Catalog, site: &Site, job: &mut Job) -> Result<()> {
    let workload = &plan.feed.workload;
    workload.check_steps(plan.accelerators)?;
    let checkpointer = checkpointer(plan, job)?;
    let place = site.surroundings(job);
    job.announce_rules(rules::check(plan, &place, None));
    let demand = demand(plan, site.alignment(), job)?;
    let (reactors, pytorch) = match &plan.python {
        Some(python) => {
            let started = Loaders::start(python, plan, &demand, site, job);
            let (reactors, loaders) = job.share_outcome(started)?;
            (reactors, Some(loaders))
        }
        None => (site.reactors(&demand, job)?, None),
    };
    let mut runner = Runner {
        pytorch,
        checkpointer: checkpointer.clone(),
        ..Runner::new(plan, Arc::new(catalog), demand, reactors)
    };
    let mut used_cache = false;
    let result = Checkpointer::during(checkpointer.as_ref(), site, job, |job| {
        let meters = runner.catalog.meters(workload.dataset.files, site);
        let measured = job.measure("", meters, |measurement, job| {
            measurement.leave_the_client_unjudged();
            let mut runs = 1 - plan.warm_up_runs()..=plan.runs;
            let result = runs.try_for_each(|run| runner.run(run, measurement, job));
            drop(runner.pytorch.take());
            runner.record_figures(job);
            result
        });
        runner.reactors = None;
        used_cache = measured.used_cache();
        measured.result
    });
    let writes_used_cache = runner.record_checkpoints(job);
    let counted = runner.runs.iter().flat_map(|run| &run.epochs);
    let fewest_steps = counted.map(|epoch| epoch.steps).min();
    let flat_out = workload.computation_seconds == 0.0;
    let no_verdict =
        flat_out || fewest_steps.is_none_or(|steps| warn_of_read_ahead(workload, steps, job));
    result?;
    let outcomes: Vec<RunOutcome> = runner.runs.iter().map(|run| run.outcome).collect();
    let needed = workload.au_threshold * 100.0;
    let of_interval = job.record.metrics.get(metric::AU_WHOLE_INTERVAL_PERCENT);
    let met = outcomes.iter().all(|run| run.au_percent >= Some(needed))
        && of_interval.is_none_or(|au| au >= needed);
    let is_untried = checkpointer.is_some() && !flat_out && of_interval.is_none();
    if is_untried {
        let message = "No checkpoint was written wholly during the counted epochs, so what one costs \
            is not known. Raise train.epochs or --duration, or shorten the interval.";
        job.warn(Code::CheckpointOutlasted, message);
    }
    // A cache can only have helped, so it withholds a pass and lets a shortfall stand.
    let is_withheld = no_verdict || met && (used_cache || writes_used_cache || is_untried);
    job.record.passed = (!is_withheld).then_some(met);
    job.record.conformance = Some(rules::check(plan, &place, Some(outcomes)));
    let proven = (met && !flat_out).then(|| runner.kept_up(no_verdict));
    runner.diagnose(proven, used_cache, site, job)
}

fn checkpointer(plan: &Run, job: &Job) -> Result<Option<Checkpointer>> {
    let Some(checkpoints) = &plan.feed.checkpoints else { return Ok(None) };
    let runs = plan.runs + plan.warm_up_runs();
    let fed = (&plan.feed.workload, plan.accelerators);
    let count = checkpoints.count(fed, runs, plan.duration_seconds)?;
    if count == 0 {
        job.notice("The run ends before its first checkpoint is due.");
    }
    Ok((count > 0).then(|| Checkpointer::new(checkpoints, count)))
}

/// Returns whether an epoch of `steps` is too short for a verdict.
fn warn_of_read_ahead(workload: &Workload, steps: u64, job: &mut Job) -> bool {
    let needed = workload.steps_for_verdict();
    if steps < needed {
        let message = format!(
            "An epoch of {} gets no verdict: in fewer than {}, read-ahead and the uncounted first \
             step can hide slow storage. {}, or use `training search`.",
            show_plural(steps, "step"),
            show_count(needed),
            workload.remedies_for_verdict(),
        );
        job.warn(Code::ReadAhead, message);
    }
    steps < needed
}

/// The epochs of one measured run that enter its figures.
struct CountedRun {
    epochs: Vec<Epoch>,
    outcome: RunOutcome,
}

fn values(epochs: &[Epoch], figure: fn(&Epoch) -> Option<f64>) -> Vec<f64> {
    epochs.iter().filter_map(figure).collect()
}

struct Runner<'a> {
    plan: &'a Run,
    catalog: Arc<Catalog>,
    demand: Demand,
    /// `None` once the epochs are over, so that what follows has their memory.
    reactors: Option<Reactors>,
    pytorch: Option<Loaders>,
    checkpointer: Option<Checkpointer>,
    /// Where the epochs that count lie in the checkpointer's log.
    counted_spans: Vec<Range<Position>>,
    runs: Vec<CountedRun>,
    /// Of everything, and of the epochs that count.
    all: Effort,
    counted: Effort,
    last_run_ended: Option<u64>,
}

impl<'a> Runner<'a> {
    fn new(plan: &'a Run, catalog: Arc<Catalog>, demand: Demand, reactors: Reactors) -> Self {
        let (runs, all, counted) = Default::default();
        Self {
            plan,
            catalog,
            demand,
            reactors: Some(reactors),
            pytorch: None,
            checkpointer: None,
            counted_spans: Vec::new(),
            runs,
            all,
            counted,
            last_run_ended: None,
        }
    }

    /// Run 0 is the warm-up.
    fn run(&mut self, run: u64, measurement: &mut Measurement, job: &mut Job) -> Result<()> {
        let workload = &self.plan.feed.workload;
        let began_seconds = job.seconds_so_far();
        let gap = self.last_run_ended.map_or(0, |ended| clock::now() - ended);
        let run_name = if run == 0 { "warm-up".into() } else { format!("run {run}") };
        let mut epochs = Vec::new();
        let mut whole_epochs = 0;
        let mut seconds = 0.0;
        let mut result = Ok(());
        for number in 1..=workload.epochs {
            let left = self.plan.duration_seconds.map(|limit| limit - seconds);
            if result.is_err() || left.is_some_and(|left| left <= 0.0) {
                break;
            }
            let name = match self.plan.runs {
                1 => format!("epoch {number}"),
                _ => format!("{run_name}, epoch {number}"),
            };
            let seed = seed::derive(seed::derive(self.plan.feed.seed, run), number);
            let (epoch, effort);
            let start = self.position();
            (epoch, effort, result) = self.epoch((&name, number), seed, left, measurement, job);
            if let Some(checkpointer) = &self.checkpointer {
                result = result.and_then(|()| checkpointer.agree_on_count(job));
            }
            let whole = epoch.steps == workload.steps_per_epoch(self.plan.accelerators);
            // Read-ahead would flatter the start of an epoch beside whole ones.
            let counts = whole || epochs.is_empty();
            whole_epochs += u64::from(whole);
            seconds += epoch.time.wall;
            epochs.extend(counts.then_some(epoch));
            self.all.add(&effort);
            if counts && run > 0 {
                self.counted.add(&effort);
                self.counted_spans.push(start..self.position());
            }
            job.record.phases.push(epoch_phase(name, counts && run > 0, &epoch, &effort));
            job.save();
        }
        self.last_run_ended = Some(clock::now());
        if let Some(checkpointer) = self.checkpointer.as_ref().filter(|_| run < self.plan.runs) {
            result = result.and_then(|()| checkpointer.finish_run(job));
        }
        let au = values(&epochs, |epoch| epoch.au_percent);
        let metrics = (self.spread(&au, &values(&epochs, |epoch| epoch.samples_per_second)))
            .with(metric::BEGAN_SECONDS, began_seconds)
            .with(metric::ENDED_SECONDS, job.seconds_so_far());
        job.record.phases.push(Phase {
            kind: "run".into(),
            name: run_name,
            counted: run > 0,
            seconds,
            metrics,
        });
        if run > 0 {
            let au_percent = self.mean(&au);
            let gap_seconds = clock::seconds(gap);
            let outcome = RunOutcome { au_percent, whole_epochs, seconds, gap_seconds };
            self.runs.push(CountedRun { epochs, outcome });
        }
        self.record_figures(job);
        result
    }

    fn position(&self) -> Position {
        self.checkpointer.as_ref().map(Checkpointer::position).unwrap_or_default()
    }

    /// MLPerf takes the plain mean of its epochs' rates. That would all but hide one long stall among
    /// short epochs, so with checkpoints the mean is that over their time.
    fn mean(&self, rates: &[f64]) -> Option<f64> {
        if self.checkpointer.is_none() {
            return stats::mean(rates);
        }
        stats::ratio(rates.len() as f64, rates.iter().map(|rate| rate.recip()).sum())
    }

    fn spread(&self, au: &[f64], samples: &[f64]) -> Metrics {
        let stdev = |values: &[f64]| stats::stdev(values).filter(|_| values.len() > 1);
        Metrics::default()
            .with(metric::AU_PERCENT, self.mean(au))
            .with(metric::AU_STDEV_PERCENT, stdev(au))
            .with(metric::AU_MIN_PERCENT, stats::min(au))
            .with(metric::AU_MAX_PERCENT, stats::max(au))
            .with(metric::SAMPLES_PER_SECOND, self.mean(samples))
            .with(metric::SAMPLES_STDEV_PER_SECOND, stdev(samples))
    }

    /// Returns true if a cache took some of the writes.
    fn record_checkpoints(&self, job: &mut Job) -> bool {
        let Some(checkpointer) = &self.checkpointer else { return false };
        let Run { feed, accelerators, .. } = self.plan;
        let interval = checkpointer.plan.interval_seconds(&feed.workload, *accelerators);
        let (metrics, phases) = checkpointer.figures(&self.counted_spans, interval, job);
        job.record.metrics.extend("", metrics);
        job.record.phases.extend(phases);
        checkpointer.conclude(job)
    }

    fn epoch(
        &mut self,
        (name, number): (&str, u64),
        seed: u64,
        seconds_left: Option<f64>,
        measurement: &mut Measurement,
        job: &mut Job,
    ) -> (Epoch, Effort, Result<()>) {
        let Run { feed, accelerators, .. } = self.plan;
        let order = Order::epoch(&feed.workload, *accelerators, seed);
        let loader = feed.workload.loader();
        let own = job.comm.block_of(*accelerators);
        let mut script = Script::new(feed, self.catalog.clone(), order, loader, own, &self.demand);
        script.time_limit = seconds_left.map_or(NEVER, clock::from_seconds);
        if let Err(error) = self.prepare(&script, job) {
            return (Epoch::default(), Effort::default(), job.share_outcome(Err(error)));
        }
        let reactors = self.reactors.as_ref().expect("the epochs are not over");
        let fed = (&feed.workload, *accelerators);
        script.stops = self.checkpointer.as_ref().map(|it| it.epoch(number, fed, reactors));
        match &self.pytorch {
            Some(loaders) => {
                let tasks = loaders.tasks(reactors, &script, job);
                self.play(name, tasks, seconds_left, measurement, job)
            }
            None => {
                let tasks = Feeder::for_each(reactors, script, job);
                self.play(name, tasks, seconds_left, measurement, job)
            }
        }
    }

    /// What comes before an epoch's clock starts.
    fn prepare(&self, script: &Script, job: &mut Job) -> Result<()> {
        if let Some(loaders) = &self.pytorch {
            loaders.load(script, job)?;
        }
        self.catalog.evict(job)?;
        if self.plan.drop_caches {
            caches::drop_all(job)?;
        }
        Ok(())
    }

    fn play<T: Task + AsRef<Timeline>>(
        &mut self,
        name: &str,
        (tasks, meeting): (Vec<T>, StepBarrier),
        seconds_left: Option<f64>,
        measurement: &mut Measurement,
        job: &mut Job,
    ) -> (Epoch, Effort, Result<()>) {
        let workload = &self.plan.feed.workload;
        let accelerators = self.plan.accelerators;
        let steps = workload.steps_per_epoch(accelerators) as f64;
        let fraction = |done: Totals, seconds: f64| {
            (done.steps as f64 / steps).max(seconds_left.map_or(0.0, |left| seconds / left))
        };
        let stage = format!("{name} of {}", workload.epochs);
        let reactors = self.reactors.as_mut().expect("the epochs are not over");
        let driven = measurement.drive(stage, reactors, tasks, fraction, job);
        let timelines: Vec<_> = driven.tasks.iter().map(T::as_ref).collect();
        let epoch = Epoch::of(&timelines, meeting.cost(), (workload, accelerators), job);
        (epoch, driven.effort, driven.result.and(job.check_hosts()))
    }

    fn time(&self) -> TimeSplit {
        let epochs = self.runs.iter().flat_map(|run| &run.epochs);
        epochs.fold(TimeSplit::default(), |sum, epoch| sum.plus(epoch.time))
    }

    /// One run has the mean and deviation of its epochs; several have those of their means.
    fn figure(&self, figure: fn(&Epoch) -> Option<f64>) -> Vec<f64> {
        match &self.runs[..] {
            [only] => values(&only.epochs, figure),
            runs => runs.iter().filter_map(|run| self.mean(&values(&run.epochs, figure))).collect(),
        }
    }

    fn record_figures(&self, job: &mut Job) {
        let workload = &self.plan.feed.workload;
        let samples = self.figure(|epoch| epoch.samples_per_second);
        let nominal = self.mean(&samples).map(|rate| rate * workload.dataset.record_bytes);
        let all = self.all.tally.totals;
        let counted = self.counted.tally.totals;
        let mut metrics = (self.spread(&self.figure(|epoch| epoch.au_percent), &samples))
            .with(
                metric::SAMPLES_WHOLE_EPOCH_PER_SECOND,
                self.mean(&self.figure(|epoch| epoch.samples_whole_epoch_per_second)),
            )
            .with(metric::FILES_READ, all.files)
            .with(metric::READ_BYTES, all.read_bytes)
            .with(metric::FILES_PER_SECOND, self.counted.per_second(counted.files))
            .with(metric::READ_BYTES_PER_SECOND, self.counted.per_second(counted.read_bytes))
            .with(metric::NOMINAL_BYTES_PER_SECOND, nominal)
            .with(
                metric::DEMAND_BYTES_PER_SECOND,
                workload.bytes_per_second(self.plan.accelerators),
            );
        if !self.runs.is_empty() {
            metrics.extend("", self.time().metrics());
            metrics.extend("", self.counted.metrics());
        }
        metrics.extend("", self.catalog.metrics(workload));
        job.record.metrics = metrics;
        self.counted.record_histograms("", &mut job.record);
    }

    fn kept_up(&self, is_too_short: bool) -> Finding {
        if is_too_short {
            let evidence = "The epoch was so short that read-ahead may have hidden the storage.";
            return Finding::new(Cause::Unknown, evidence, "Use `feedbench training search`.");
        }
        let time = self.time();
        let [waited, computed] = [time.storage, time.compute].map(show_seconds);
        let evidence = format!("An accelerator waited {waited} for data in {computed} of compute.");
        Finding::new(
            Cause::None,
            evidence,
            "`feedbench training search` finds how many it can feed.",
        )
    }

    fn diagnose(
        self,
        proven: Option<Finding>,
        used_cache: bool,
        site: &Site,
        job: &mut Job,
    ) -> Result<()> {
        let workload = &self.plan.feed.workload;
        let workers = self.plan.accelerators * workload.read_threads;
        let of_workers = self.counted.helper_saturation("PyTorch's workers", workers);
        let client = of_workers.or_else(|| limit::client_sign(&self.counted, &self.time(), site));
        let Self { plan, catalog, demand, checkpointer, mut counted, .. } = self;
        if plan.python.is_some() {
            // Its workers' requests are not seen. Each has one in flight, and reads whole files.
            let tally = &mut counted.tally;
            tally.request_time = u128::from(tally.span * workers);
            tally.open.record_times(0, tally.totals.files);
            tally.read.record_times(0, tally.totals.files);
        }
        // PyTorch's bytes are counted a whole batch at a time, and so seem to come in fits.
        let speed_change = counted.pace.speed_change().filter(|_| plan.python.is_none());
        let (metrics, needed) = (&job.record.metrics, workload.au_threshold * 100.0);
        let client = client.filter(|_| !checkpoints::are_alone_at_fault(metrics, needed));
        let unless_client = match checkpointer {
            Some(_) => Some(checkpoints::shortfall(metrics, needed)),
            None => speed_change.map(Finding::unsteady),
        };
        let subject = Subject {
            used_cache,
            proven,
            client,
            unless_client,
            cut: job.concurrency_cut(),
            ..limit::subject(workload, plan.accelerators, &counted)
        };
        let mut rig = limit::rig(workload, catalog, demand.buffer_bytes, site);
        job.diagnose(&subject, rig.as_mut().map(|rig| rig as _)).map(drop)
    }
}

fn epoch_phase(name: String, counted: bool, epoch: &Epoch, effort: &Effort) -> Phase {
    let totals = effort.tally.totals;
    let metrics = (epoch.time.metrics())
        .with(metric::STEPS, epoch.steps)
        .with(metric::AU_PERCENT, epoch.au_percent)
        .with(metric::SAMPLES_PER_SECOND, epoch.samples_per_second)
        .with(metric::FILES_READ, totals.files)
        .with(metric::READ_BYTES, totals.read_bytes)
        .with(metric::READ_BYTES_PER_SECOND, effort.per_second(totals.read_bytes));
    Phase { kind: "epoch".into(), name, counted, seconds: epoch.time.wall, metrics }
}
