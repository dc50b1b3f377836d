//! `training run`: epochs and runs, their figures, and the verdict.

use super::Catalog;
use super::epoch::{Epoch, TimeSplit};
use super::feeder::Feeder;
use super::order::Order;
use super::pytorch::Loaders;
use super::script::{self, Script};
use super::steps::Timeline;
use crate::budget::Demand;
use crate::effort::{Effort, client_limit_message};
use crate::evidence::Origin;
use crate::fleet::Meeting;
use crate::site::Site;
use crate::{Session, caches};
use feedbench_core::clock::{self, NEVER};
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::units::{show_count, show_plural};
use feedbench_core::{Result, seed, stats};
use feedbench_io::reactor::{Reactors, Task, Totals};
use feedbench_plan::Location;
use feedbench_plan::rules::Surroundings;
use feedbench_plan::rules::training::{self as rules, RunOutcome};
use feedbench_plan::training::{Run, Workload};
use std::sync::Arc;

/// Above this AU, nothing was a limit worth naming.
const UNHINDERED_PERCENT: f64 = 99.0;

/// Of this host.
fn demand(plan: &Run, alignment: usize, session: &Session) -> Result<Demand> {
    let workload = &plan.feed.workload;
    let own = session.fleet.block_of(plan.accelerators).count() as u64;
    let mut demand = script::demand(workload, workload.loader(), own, alignment)?;
    let pieces = workload.dataset.files / plan.accelerators * workload.dataset.pieces_per_file();
    let most = pieces.max(demand.least_per_actor).max(1);
    demand.requests_per_actor = demand.requests_per_actor.min(most);
    Ok(demand)
}

pub fn preview(plan: &Run, session: &mut Session) -> Result<()> {
    let workload = &plan.feed.workload;
    let steps = workload.steps_per_epoch(plan.accelerators);
    let each_run = (steps * workload.epochs) as f64 * workload.computation_seconds;
    let each_run = plan.duration_seconds.map_or(each_run, |limit| limit.min(each_run));
    let real_storage = plan.feed.storage.location != Location::Null;
    session.record.metrics = Metrics::default()
        .with("files", workload.dataset.files)
        .with(
            "bytes",
            (workload.dataset.files as f64 * workload.dataset.nominal_file_bytes()) as u64,
        )
        .with("steps_per_epoch", steps)
        .with(
            "buffer_bytes",
            if real_storage { demand(plan, 1, session)?.memory_bytes() } else { 0 },
        )
        .with("demand_bytes_per_second", workload.bytes_per_second(plan.accelerators))
        .with("estimated_seconds", each_run * (plan.runs + plan.warm_up_runs()) as f64);
    // The other hosts are taken to be like this one.
    let memory_bytes = session.clients_memory_bytes.map(|own| own * session.fleet.size() as u64);
    let on_a_host = session.on_a_host;
    let place =
        Surroundings { real_storage, memory_bytes, results_on_same_filesystem: None, on_a_host };
    session.record.conformance = Some(rules::check(plan, &place, None));
    warn_of_read_ahead(workload, steps, session);
    Ok(())
}

pub fn run(plan: &Run, session: &mut Session) -> Result<()> {
    caches::check_dropping(plan.drop_caches)?;
    let mut plan = plan.clone();
    let (catalog, site) = Catalog::find(&mut plan.feed, session)?;
    session.set_plan(&plan);
    session.check_scope(&site, false)?;
    session.compare_plans()?;
    measure(&plan, catalog, &site, session)
}

pub fn measure(plan: &Run, catalog: Catalog, site: &Site, session: &mut Session) -> Result<()> {
    let workload = &plan.feed.workload;
    workload.check_steps(plan.accelerators)?;
    let place = site.surroundings(session);
    session.announce_rules(rules::check(plan, &place, None));
    let demand = demand(plan, site.alignment(), session)?;
    let (reactors, pytorch) = match &plan.python {
        Some(python) => {
            let started = Loaders::start(python, plan, &demand, site, session);
            let (reactors, loaders) = session.share_outcome(started)?;
            (reactors, Some(loaders))
        }
        None => (site.reactors(&demand, session)?, None),
    };
    let witness = catalog.witness(workload.dataset.files, site);
    let mut runner = Runner { pytorch, ..Runner::new(plan, Arc::new(catalog), demand, reactors) };
    let result = (1 - plan.warm_up_runs()..=plan.runs).try_for_each(|run| runner.run(run, session));

    drop(runner.pytorch.take());
    runner.record_figures(session);
    let flattered =
        witness.testify_to_reads("reads", &runner.all.tally, site, session) == Origin::Cache;
    runner.warn_of_client(site, session);
    let counted = runner.runs.iter().flat_map(|run| &run.epochs);
    let fewest_steps = counted.map(|epoch| epoch.steps).min();
    let flat_out = workload.computation_seconds == 0.0;
    let no_verdict =
        flat_out || fewest_steps.is_none_or(|steps| warn_of_read_ahead(workload, steps, session));
    result?;
    let outcomes: Vec<RunOutcome> = runner.runs.iter().map(|run| run.outcome).collect();
    let met = outcomes.iter().all(|run| run.au_percent >= Some(workload.au_threshold * 100.0));
    session.record.passed = (!(no_verdict || flattered && met)).then_some(met);
    session.record.conformance = Some(rules::check(plan, &place, Some(outcomes)));
    Ok(())
}

/// Returns whether an epoch of `steps` is too short for a verdict.
fn warn_of_read_ahead(workload: &Workload, steps: u64, session: &mut Session) -> bool {
    let needed = workload.steps_for_verdict();
    if steps < needed {
        let message = format!(
            "An epoch of {} gets no verdict: in fewer than {}, read-ahead and the uncounted first \
             step can hide slow storage. Run whole epochs of {} an accelerator, lower \
             storage.storage_options.prefetch_window, or use `training search`.",
            show_plural(steps, "step"),
            show_count(needed),
            show_plural(workload.files_for_verdict(), "file"),
        );
        session.warn("read_ahead", message);
    }
    steps < needed
}

/// The epochs of one measured run that enter its figures.
struct Measured {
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
    reactors: Reactors,
    pytorch: Option<Loaders>,
    runs: Vec<Measured>,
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
            reactors,
            pytorch: None,
            runs,
            all,
            counted,
            last_run_ended: None,
        }
    }

    /// Run 0 is the warm-up.
    fn run(&mut self, run: u64, session: &mut Session) -> Result<()> {
        let workload = &self.plan.feed.workload;
        let began_seconds = session.seconds_so_far();
        let gap = self.last_run_ended.map_or(0, |ended| clock::now() - ended);
        let run_name = if run == 0 { "warm-up".into() } else { format!("run {run}") };
        let (mut epochs, mut whole_epochs, mut seconds) = (Vec::new(), 0, 0.0);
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
            (epoch, effort, result) = self.epoch(&name, seed, left, session);
            let whole = epoch.steps == workload.steps_per_epoch(self.plan.accelerators);
            // Read-ahead would flatter the start of an epoch beside whole ones.
            let counts = whole || epochs.is_empty();
            (whole_epochs, seconds) = (whole_epochs + u64::from(whole), seconds + epoch.time.wall);
            epochs.extend(counts.then_some(epoch));
            self.all.add(&effort);
            if counts && run > 0 {
                self.counted.add(&effort);
            }
            session.record.phases.push(epoch_phase(name, counts && run > 0, &epoch, &effort));
            session.save();
        }
        self.last_run_ended = Some(clock::now());
        let au = values(&epochs, |epoch| epoch.au_percent);
        let metrics = spread(&au, &values(&epochs, |epoch| epoch.samples_per_second))
            .with("began_seconds", began_seconds)
            .with("ended_seconds", session.seconds_so_far());
        session.record.phases.push(Phase {
            kind: "run".into(),
            name: run_name,
            counted: run > 0,
            seconds,
            metrics,
        });
        if run > 0 {
            let (au_percent, gap_seconds) = (stats::mean(&au), clock::seconds(gap));
            let outcome = RunOutcome { au_percent, whole_epochs, seconds, gap_seconds };
            self.runs.push(Measured { epochs, outcome });
        }
        self.record_figures(session);
        result
    }

    fn epoch(
        &mut self,
        name: &str,
        seed: u64,
        seconds_left: Option<f64>,
        session: &mut Session,
    ) -> (Epoch, Effort, Result<()>) {
        let Run { feed, accelerators, .. } = self.plan;
        let order = Order::epoch(&feed.workload, *accelerators, seed);
        let (loader, own) = (feed.workload.loader(), session.fleet.block_of(*accelerators));
        let mut script = Script::new(feed, self.catalog.clone(), order, loader, own, &self.demand);
        script.time_limit = seconds_left.map_or(NEVER, clock::from_seconds);
        if let Err(error) = self.prepare(&script, session) {
            return (Epoch::default(), Effort::default(), session.share_outcome(Err(error)));
        }
        match &self.pytorch {
            Some(loaders) => {
                let tasks = loaders.tasks(&self.reactors, &script, session);
                self.play(name, tasks, seconds_left, session)
            }
            None => {
                let tasks = Feeder::for_each(&self.reactors, script, session);
                self.play(name, tasks, seconds_left, session)
            }
        }
    }

    /// What comes before an epoch's clock starts.
    fn prepare(&self, script: &Script, session: &mut Session) -> Result<()> {
        if let Some(loaders) = &self.pytorch {
            loaders.load(script, session)?;
        }
        self.catalog.evict();
        if self.plan.drop_caches {
            caches::drop_all()?;
        }
        Ok(())
    }

    fn play<T: Task + AsRef<Timeline>>(
        &mut self,
        name: &str,
        (tasks, meeting): (Vec<T>, Meeting),
        seconds_left: Option<f64>,
        session: &mut Session,
    ) -> (Epoch, Effort, Result<()>) {
        let (workload, accelerators) = (&self.plan.feed.workload, self.plan.accelerators);
        let steps = workload.steps_per_epoch(accelerators) as f64;
        let fraction = |done: Totals, seconds: f64| {
            (done.steps as f64 / steps).max(seconds_left.map_or(0.0, |left| seconds / left))
        };
        let stage = format!("{name} of {}", workload.epochs);
        let driven = session.drive(stage, &mut self.reactors, tasks, fraction);
        let timelines: Vec<_> = driven.tasks.iter().map(T::as_ref).collect();
        let epoch = Epoch::of(&timelines, meeting.cost(), (workload, accelerators), session);
        (epoch, driven.effort, driven.result.and(session.trouble()))
    }

    fn time(&self) -> TimeSplit {
        let epochs = self.runs.iter().flat_map(|run| &run.epochs);
        epochs.fold(TimeSplit::default(), |sum, epoch| sum.plus(epoch.time))
    }

    /// One run has the mean and deviation of its epochs; several have those of their means.
    fn figure(&self, figure: fn(&Epoch) -> Option<f64>) -> Vec<f64> {
        match &self.runs[..] {
            [only] => values(&only.epochs, figure),
            runs => {
                runs.iter().filter_map(|run| stats::mean(&values(&run.epochs, figure))).collect()
            }
        }
    }

    fn record_figures(&self, session: &mut Session) {
        let workload = &self.plan.feed.workload;
        let samples = self.figure(|epoch| epoch.samples_per_second);
        let nominal = stats::mean(&samples).map(|rate| rate * workload.dataset.record_bytes);
        let (all, counted) = (self.all.tally.totals, self.counted.tally.totals);
        let mut metrics = spread(&self.figure(|epoch| epoch.au_percent), &samples)
            .with("files_read", all.files)
            .with("read_bytes", all.read_bytes)
            .with("files_per_second", self.counted.per_second(counted.files))
            .with("read_bytes_per_second", self.counted.per_second(counted.read_bytes))
            .with("nominal_bytes_per_second", nominal)
            .with("demand_bytes_per_second", workload.bytes_per_second(self.plan.accelerators));
        if !self.runs.is_empty() {
            metrics.extend("", self.time().metrics());
            metrics.extend("", self.counted.metrics());
        }
        session.record.metrics = metrics;
        self.counted.record_histograms("", &mut session.record);
    }

    fn warn_of_client(&self, site: &Site, session: &mut Session) {
        let au = stats::mean(&self.figure(|epoch| epoch.au_percent));
        let workers = self.plan.accelerators * self.plan.feed.workload.read_threads;
        if au.is_some_and(|au| au < UNHINDERED_PERCENT)
            && let Some(sign) = (self.counted.helper_saturation("PyTorch's workers", workers))
                .or_else(|| client_limit(&self.counted, &self.time(), site))
        {
            session.warn("client_limited", client_limit_message(&sign));
        }
    }
}

/// Why a shortfall is the client's and not the storage's, if it is.
pub(super) fn client_limit(effort: &Effort, time: &TimeSplit, site: &Site) -> Option<String> {
    let signs = effort.saturation().or_else(|| time.lateness());
    signs.or_else(|| site.answers_at_once().then(|| "null:// has no storage to wait for".into()))
}

fn spread(au: &[f64], samples: &[f64]) -> Metrics {
    let stdev = |values: &[f64]| stats::stdev(values).filter(|_| values.len() > 1);
    Metrics::default()
        .with("au_percent", stats::mean(au))
        .with("au_stdev_percent", stdev(au))
        .with("au_min_percent", stats::min(au))
        .with("au_max_percent", stats::max(au))
        .with("samples_per_second", stats::mean(samples))
        .with("samples_stdev_per_second", stdev(samples))
}

fn epoch_phase(name: String, counted: bool, epoch: &Epoch, effort: &Effort) -> Phase {
    let totals = effort.tally.totals;
    let metrics = (epoch.time.metrics())
        .with("steps", epoch.steps)
        .with("au_percent", epoch.au_percent)
        .with("samples_per_second", epoch.samples_per_second)
        .with("files_read", totals.files)
        .with("read_bytes", totals.read_bytes)
        .with("read_bytes_per_second", effort.per_second(totals.read_bytes));
    Phase { kind: "epoch".into(), name, counted, seconds: epoch.time.wall, metrics }
}
