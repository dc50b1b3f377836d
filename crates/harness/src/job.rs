//! One piece of work, with its share of the process and its own record.

use crate::companion::{Companion, Pulse};
use crate::diagnosis::Allowance;
use crate::effort::Effort;
use crate::hosts::Communicator;
use crate::requests::Requests;
use crate::signs::{ClientLoad, Stopwatch, Watched};
use crate::{Process, Progress, Share};
use feedbench_core::clock::{self, MILLISECOND, Nanos, SECOND};
use feedbench_core::metric::{self, Metric};
use feedbench_core::record::{
    Code, Conformance, Host, Metrics, Point, Record, SCHEMA_VERSION, Severity, Warning,
};
use feedbench_core::{Error, Result};
use feedbench_host::{inventory, usage};
use feedbench_io::reactor::{Gauges, Reactors, Tally, Task, Totals};
use feedbench_remote::Counters;
use serde::Serialize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Called while the reactors work. An error stops them.
type Watch<'a> = &'a mut dyn FnMut() -> Result<()>;

const PROGRESS_INTERVAL: Nanos = 200 * MILLISECOND;
/// With saves this often, a run that is killed outright leaves most of its time series.
const SAVE_INTERVAL: Nanos = 5 * SECOND;

pub struct Job {
    pub process: Arc<Process>,
    pub record: Record,
    pub comm: Communicator,
    pub share: Share,
    /// The memory of all client hosts together.
    pub clients_memory_bytes: Option<u64>,
    /// With several hosts, the fewest and the most accelerators or ranks that one has.
    pub on_a_host: Option<(u64, u64)>,
    /// The number of processors that the user left to this host's reactors.
    pub usable_cpus: usize,
    pub(crate) gpu_watch: Option<crate::telemetry::Watch>,
    /// The figure in each host's share by which the slowest host is found.
    pub(crate) delay_metric: Option<Metric>,
    /// The requests to the bucket under test, while the work goes on and at its end.
    pub(crate) counters: Option<Arc<Counters>>,
    pub(crate) requests: Requests,
    /// Jobs that run side by side share this, and the first that fails sets it.
    pub(crate) must_stop: Arc<AtomicBool>,
    pub(crate) companion: Option<Companion>,
    /// Only a companion has one. It beats in place of showing progress.
    pub(crate) pulse: Option<Arc<Pulse>>,
    pub(crate) watched: Watched,
    pub(crate) allowance: Allowance,
    pub(crate) latest_cut: Option<Warning>,
    /// For a job beside others, what its messages call it, and whether the others work too.
    neighbour: Option<(String, bool)>,
    /// True while the work is no part of any figure.
    is_aside: bool,
    /// What such work asked of the bucket, and the most memory that the process held before it.
    requests_aside: Requests,
    earlier_peak_rss_bytes: Option<u64>,
    gauges: Arc<Gauges>,
    began: Nanos,
    cpu_at_start: f64,
    host_cpu_at_start: Option<f64>,
    next_progress: Nanos,
    next_save: Nanos,
    stage: (String, Nanos),
    /// The number of timed stages that have begun, and whether the last one still goes on.
    timed_stages: u32,
    is_timing: bool,
}

/// The tasks that came back from the reactors, and what they did.
pub struct Driven<T> {
    pub tasks: Vec<T>,
    /// The effort of all hosts.
    pub effort: Effort,
    /// How long this host took, and what it moved.
    pub own_span: Nanos,
    pub own_totals: Totals,
    pub result: Result<()>,
}

impl Default for Job {
    fn default() -> Self {
        Self::new(Process::default())
    }
}

impl Job {
    /// Starts the main job of a process, which has all of it.
    pub fn new(process: Process) -> Self {
        let record = Record {
            schema: SCHEMA_VERSION,
            version: env!("CARGO_PKG_VERSION").into(),
            hosts: vec![inventory::this_host()],
            ..Record::default()
        };
        let comm = process.comm.clone();
        Self { cpu_at_start: 0.0, ..Self::start(Arc::new(process), record, comm, Share::WHOLE) }
    }

    pub(crate) fn start(
        process: Arc<Process>,
        record: Record,
        comm: Communicator,
        share: Share,
    ) -> Self {
        let began = clock::now();
        Self {
            process,
            clients_memory_bytes: record.hosts[0].memory_bytes,
            usable_cpus: record.hosts[0].usable_cpus as usize,
            record: Record { started_at: format!("{:.3}", jiff::Timestamp::now()), ..record },
            comm,
            on_a_host: None,
            gpu_watch: None,
            delay_metric: None,
            counters: None,
            requests: Requests::default(),
            must_stop: Arc::default(),
            companion: None,
            pulse: None,
            watched: Watched::default(),
            allowance: Allowance::default(),
            latest_cut: None,
            neighbour: None,
            is_aside: false,
            requests_aside: Requests::default(),
            earlier_peak_rss_bytes: None,
            gauges: Arc::default(),
            began,
            cpu_at_start: share.cpu_seconds(),
            share,
            host_cpu_at_start: usage::host_cpu_seconds(),
            next_progress: began,
            next_save: began + SAVE_INTERVAL,
            stage: (String::new(), began),
            timed_stages: 0,
            is_timing: false,
        }
    }

    /// Does a part of the work, and returns the metrics that it recorded in place of keeping them.
    pub fn part<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (Metrics, T) {
        let earlier = std::mem::take(&mut self.record.metrics);
        let outcome = work(self);
        (std::mem::replace(&mut self.record.metrics, earlier), outcome)
    }

    /// Does work that is no part of any figure: nothing that it records, moves or costs is kept.
    pub fn aside<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.save();
        let record = self.record.clone();
        let gauges = std::mem::take(&mut self.gauges);
        let requests = self.requests_so_far();
        let cpu_seconds = self.share.cpu_seconds();
        let host_cpu_seconds = usage::host_cpu_seconds();
        let cut = self.latest_cut.clone();
        self.is_aside = true;
        let outcome = work(self);
        self.is_aside = false;
        self.cpu_at_start += self.share.cpu_seconds() - cpu_seconds;
        let of_host = usage::host_cpu_seconds().zip(host_cpu_seconds).map(|(now, then)| now - then);
        self.host_cpu_at_start = self.host_cpu_at_start.zip(of_host).map(|(at, more)| at + more);
        self.latest_cut = cut;
        self.requests_aside.add(self.requests_so_far().without(&requests));
        self.earlier_peak_rss_bytes = record.client.peak_rss_bytes;
        usage::forget_peak_rss();
        self.gauges = gauges;
        self.record = record;
        outcome
    }

    pub(crate) fn requests_so_far(&self) -> Requests {
        self.counters.as_deref().map(Requests::of).unwrap_or_default()
    }

    /// With several hosts, the outcome becomes that of them all.
    pub fn conclude(mut self, outcome: Result<()>) -> (Record, Result<()>) {
        self.record_gpu();
        if !self.record.series.points.is_empty() {
            self.sample();
        }
        self.update_costs();
        self.requests = self.requests_so_far().without(&self.requests_aside);
        if let Some(companion) = self.companion.take() {
            self.requests.add(companion.requests);
        }
        self.record_client_verdict();
        let outcome = self.finalize(outcome);
        self.requests.record(&mut self.record);
        self.record.conclude(&outcome);
        (self.record, outcome)
    }

    /// Records the plan again, after it has yielded to what was found on the storage.
    pub fn set_plan(&mut self, plan: &impl Serialize) {
        self.record.plan = serde_json::to_value(plan).expect("a plan is plain data");
    }

    pub fn seconds_so_far(&self) -> f64 {
        clock::seconds(clock::now() - self.began)
    }

    pub fn host(&mut self) -> &mut Host {
        &mut self.record.hosts[0]
    }

    pub fn gauges(&self) -> Arc<Gauges> {
        self.gauges.clone()
    }

    /// Has this job's messages say whose they are. One line cannot follow several jobs, so while
    /// others work too its progress shows only the time.
    pub fn speak_as(&mut self, name: &str, do_others_work: bool) {
        self.neighbour = Some((name.into(), do_others_work));
    }

    /// Returns true if other jobs of this process may be using the storage too.
    pub(crate) fn has_busy_neighbours(&self) -> bool {
        !self.share.is_whole() && self.neighbour.as_ref().is_none_or(|neighbour| neighbour.1)
    }

    pub fn notice(&self, text: impl Into<String>) {
        if !self.is_aside {
            let name = self.neighbour.as_ref().map(|(name, _)| format!("{name}: "));
            self.process.observer.notice(name.unwrap_or_default() + &text.into());
        }
    }

    pub fn warn(&mut self, code: Code, message: impl Into<String>) {
        self.record.warn(code, message);
    }

    /// Adds the warning unless its subject has one of that code, as each point of a sweep could give.
    pub fn warn_once(&mut self, warning: Warning) {
        let is_alike =
            |known: &Warning| known.code == warning.code && known.subject == warning.subject;
        if !self.record.warnings.iter().any(is_alike) {
            self.record.add_warning(warning);
        }
    }

    /// Records how the plan stands against the rules, and tells of departures before the work.
    pub fn announce_rules(&mut self, conformance: Conformance) {
        let is_told = conformance.plainly_custom().is_none() || self.record.has_requirement();
        let told = conformance.departures.iter().filter(|_| is_told);
        for departure in told.filter(|departure| departure.severity != Severity::Procedure) {
            self.notice(format!("Departs from CLOSED: {}", departure.message));
        }
        self.record.conformance = Some(conformance);
    }

    pub fn save(&mut self) {
        self.update_costs();
        self.next_save = clock::now() + SAVE_INTERVAL;
        if self.speaks_for_process() {
            self.process.observer.snapshot(self.record.clone());
        }
    }

    fn speaks_for_process(&self) -> bool {
        self.share.is_whole() && !self.is_aside && self.pulse.is_none()
    }

    /// What this host's reactors have moved, with those of a companion.
    fn own_totals(&self) -> Totals {
        self.gauges.read().plus(self.companion.as_ref().map(Companion::moved).unwrap_or_default())
    }

    fn update_costs(&mut self) {
        self.record.elapsed_seconds = clock::seconds(clock::now() - self.began);
        let totals = self.own_totals();
        let client = &mut self.record.client;
        client.cpu_seconds =
            self.share.cpu_seconds() - self.cpu_at_start + clock::seconds(totals.helper_cpu_time);
        let peak_rss_bytes = usage::peak_rss_bytes().max(self.earlier_peak_rss_bytes);
        client.peak_rss_bytes = peak_rss_bytes.filter(|_| totals.helper_cpu_time == 0);
        client.host_cpu_seconds =
            usage::host_cpu_seconds().zip(self.host_cpu_at_start).map(|(now, start)| now - start);
        let share = &mut self.host().share;
        share.set(metric::READ_BYTES, totals.read_bytes);
        share.set(metric::WRITE_BYTES, totals.written_bytes);
        share.set(metric::FILES, totals.files);
    }

    /// Returns what was moved so far. The main job of rank 0 adds what the other hosts last told.
    pub fn totals(&self) -> Totals {
        let own = self.own_totals();
        let Some(cluster) = self.comm.cluster.as_ref().filter(|_| self.speaks_for_process()) else {
            return own;
        };
        let [read_bytes, written_bytes, files] =
            cluster.show_progress([own.read_bytes, own.written_bytes, own.files]);
        own.plus(Totals { read_bytes, written_bytes, files, ..Totals::default() })
    }

    pub fn begin_stage(&mut self, name: impl Into<String>) {
        self.stage = (name.into(), clock::now());
        self.next_progress = 0;
        self.report(Totals::default(), None);
    }

    /// Shows progress, even after an interrupt: cleaning up must be able to go on.
    pub fn report(&mut self, done: Totals, fraction: Option<f64>) {
        if let Some(pulse) = &self.pulse {
            return pulse.beat();
        }
        let now = clock::now();
        if now < self.next_progress {
            return;
        }
        self.next_progress = now + PROGRESS_INTERVAL;
        if self.companion.as_ref().is_some_and(|companion| !companion.is_alive()) {
            // Silence is how the watchdog learns of a thread that is stuck.
            return self.sample();
        }
        let own = Progress {
            stage: self.stage.0.clone(),
            elapsed_seconds: clock::seconds(now - self.stage.1),
            fraction: fraction.map(|fraction| fraction.min(1.0)),
            bytes: done.read_bytes + done.written_bytes,
            files: done.files,
        };
        self.process.observer.progress(match &self.neighbour {
            None => own,
            Some((name, false)) => {
                Progress { stage: format!("{name} alone, {}", own.stage), ..own }
            }
            Some((_, true)) => Progress {
                stage: "all together".into(),
                elapsed_seconds: self.seconds_so_far(),
                ..Progress::default()
            },
        });
        self.sample();
        if now >= self.next_save {
            self.save();
        }
    }

    fn sample(&mut self) {
        let totals = self.totals();
        self.record.series.push(Point {
            seconds: self.seconds_so_far(),
            read_bytes: totals.read_bytes,
            write_bytes: totals.written_bytes,
            files: totals.files,
            compute_seconds: clock::seconds(totals.compute_time),
            stage: self.is_timing.then_some(self.timed_stages),
        });
    }

    /// Marks in the time series where a timed stage begins or ends, so that charts can keep set-up
    /// and pauses out of its rates.
    pub(crate) fn set_timing(&mut self, is_timing: bool) {
        if is_timing != self.is_timing && !self.is_aside {
            self.sample();
            self.is_timing = is_timing;
            self.timed_stages += u32::from(is_timing);
        }
    }

    /// Fails after a signal, or once another host has ended the run.
    pub fn check_interrupt(&self) -> Result<()> {
        let interrupted =
            self.process.observer.is_interrupted() || self.must_stop.load(Ordering::Relaxed);
        self.share_outcome(if interrupted { Err(Error::interrupted()) } else { Ok(()) })
    }

    /// As `Measurement::drive`, for a pause or a chore, from which no figure comes.
    pub fn drive_unmeasured<T: Task>(
        &mut self,
        stage: impl Into<String>,
        reactors: &mut Reactors,
        tasks: Vec<T>,
        fraction: impl Fn(Totals, f64) -> f64,
    ) -> Driven<T> {
        self.drive(stage.into(), reactors, tasks, fraction, false)
    }

    pub(crate) fn drive<T: Task>(
        &mut self,
        stage: String,
        reactors: &mut Reactors,
        mut tasks: Vec<T>,
        fraction: impl Fn(Totals, f64) -> f64,
        is_timed: bool,
    ) -> Driven<T> {
        let has_virtual_time = reactors.has_virtual_time;
        let mut run = |watch: Watch| {
            let finished = reactors.run(std::mem::take(&mut tasks), watch);
            tasks = finished.tasks;
            (finished.tally, finished.result)
        };
        let Driven { effort, own_span, own_totals, result, .. } =
            self.run_stage(stage, &mut run, &fraction, is_timed, has_virtual_time);
        Driven { tasks, effort, own_span, own_totals, result }
    }

    /// All of `drive` that is the same for every type of task, and so is compiled once.
    fn run_stage(
        &mut self,
        stage: String,
        run: &mut dyn FnMut(Watch) -> (Tally, Result<()>),
        fraction: &dyn Fn(Totals, f64) -> f64,
        is_timed: bool,
        has_virtual_time: bool,
    ) -> Driven<()> {
        let before = self.totals();
        if let Err(error) = self.barrier() {
            return Driven {
                tasks: Vec::new(),
                effort: Effort::default(),
                own_span: 0,
                own_totals: Totals::default(),
                result: Err(error),
            };
        }
        self.begin_stage(stage);
        self.set_timing(is_timed);
        let mut stopwatch = Stopwatch::start(self);
        let mut most_threads = None;
        let (tally, result) = run(&mut || {
            let done = self.totals().since(before);
            self.report(done, Some(fraction(done, clock::seconds(clock::now() - self.stage.1))));
            stopwatch.note_progress(done.read_bytes + done.written_bytes, self.gauges.in_flight());
            most_threads = most_threads.max(usage::threads());
            self.check_interrupt()
        });
        let mut own = stopwatch.stop(tally, most_threads.max(usage::threads()));
        self.set_timing(false);
        if has_virtual_time {
            // A simulation never sleeps, and yet takes none of its own time.
            own.client = ClientLoad::default();
        }
        let own_span = own.tally.span;
        let own_totals = own.tally.totals;
        let result = match self.is_aside {
            // The hosts stay in step, so that the run can go on without this work.
            true => self.all_reduce(result, |first, more| *first = first.clone().and(more)),
            false => self.share_outcome(result),
        };
        let effort = self.all_reduce(own, |all, more| all.add_beside(&more));
        let result = result.and_then(|()| self.check_interrupt());
        Driven { tasks: Vec::new(), effort, own_span, own_totals, result }
    }
}
