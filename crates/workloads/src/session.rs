//! One command's record while it grows, and the workload's only line to the outside.

use crate::effort::{CpuClock, Effort};
use feedbench_core::clock::{self, MILLISECOND, Nanos, SECOND};
use feedbench_core::record::{Conformance, Host, Metrics, Point, Record, SCHEMA_VERSION, Severity};
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_host::{inventory, usage};
use feedbench_io::reactor::{Gauges, Reactors, Task, Totals};
use feedbench_plan::Plan;
use feedbench_remote::Counters;
use serde::Serialize;
use std::path::PathBuf;
use std::sync::Arc;

const PROGRESS_INTERVAL: Nanos = 200 * MILLISECOND;
/// So that a run that is killed outright leaves most of its time series.
const SAVE_INTERVAL: Nanos = 5 * SECOND;

/// How far the current stage has come.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub stage: String,
    pub elapsed_seconds: f64,
    /// From 0 to 1, where the end is known.
    pub fraction: Option<f64>,
    pub bytes: u64,
    pub files: u64,
}

/// Shows and stores what a session reports. Every call also tells that the workload is alive.
pub trait Observer: Send {
    fn progress(&self, _progress: Progress) {}

    fn notice(&self, _text: String) {}

    fn snapshot(&self, _record: Record) {}

    fn is_interrupted(&self) -> bool {
        false
    }
}

/// Nobody is watching.
impl Observer for () {}

pub struct Session {
    pub record: Record,
    /// Where the record is saved, if anywhere.
    pub results_folder: Option<PathBuf>,
    /// Of the bucket under test.
    pub(crate) requests: Option<Arc<Counters>>,
    observer: Box<dyn Observer>,
    gauges: Arc<Gauges>,
    began: Nanos,
    host_cpu_at_start: Option<f64>,
    next_progress: Nanos,
    next_save: Nanos,
    stage: (String, Nanos),
}

/// The tasks that came back from the reactors, and what they did.
pub(crate) struct Driven<T> {
    pub tasks: Vec<T>,
    pub effort: Effort,
    pub result: Result<()>,
}

impl Session {
    pub fn new(observer: Box<dyn Observer>) -> Self {
        let record = Record {
            schema: SCHEMA_VERSION,
            version: env!("CARGO_PKG_VERSION").into(),
            started_at: format!("{:.3}", jiff::Timestamp::now()),
            hosts: vec![inventory::this_host()],
            ..Record::default()
        };
        let began = clock::now();
        Self {
            record,
            results_folder: None,
            requests: None,
            observer,
            gauges: Arc::default(),
            began,
            host_cpu_at_start: usage::host_cpu_seconds(),
            next_progress: began,
            next_save: began + SAVE_INTERVAL,
            stage: (String::new(), began),
        }
    }

    pub fn for_plan(plan: &Plan, observer: Box<dyn Observer>) -> Self {
        let mut session = Self::new(observer);
        let (workload, command) = plan.names();
        (session.record.workload, session.record.command) = (workload.into(), command.into());
        session.set_plan(plan);
        session
    }

    pub fn conclude(mut self, outcome: &Result<()>) -> Record {
        self.update_costs();
        self.record_requests();
        self.record.conclude(outcome);
        self.record
    }

    fn record_requests(&mut self) {
        let Some(counters) = self.requests.take() else { return };
        let [requests, retries, throttled] =
            [counters.requests(), counters.retries(), counters.throttled()];
        if self.record.metrics != Metrics::default() {
            self.record.metrics.set("http_requests", requests);
            self.record.metrics.set("retries", retries);
            self.record.metrics.set("throttled_requests", throttled);
        }
        if let Some(latest) = counters.latest_retry() {
            let [requests, retries, throttled] = [requests, retries, throttled].map(show_count);
            let message = format!(
                "{retries} of {requests} requests were repeats, and {throttled} were throttled. The \
                 figures include the time that this took. The latest: {latest}."
            );
            self.warn("retries", message);
        }
    }

    /// For when the plan has yielded to what was found on the storage.
    pub(crate) fn set_plan(&mut self, plan: &impl Serialize) {
        self.record.plan = serde_json::to_value(plan).expect("a plan is plain data");
    }

    pub(crate) fn host(&mut self) -> &mut Host {
        &mut self.record.hosts[0]
    }

    pub(crate) fn gauges(&self) -> Arc<Gauges> {
        self.gauges.clone()
    }

    pub(crate) fn notice(&self, text: impl Into<String>) {
        self.observer.notice(text.into());
    }

    pub(crate) fn warn(&mut self, code: &str, message: impl Into<String>) {
        self.record.warn(code, message.into());
    }

    /// Records how the plan stands against the rules, and tells of departures before the work.
    pub(crate) fn announce_rules(&mut self, conformance: Conformance) {
        for departure in conformance.departures.iter().filter(|d| d.severity != Severity::Procedure)
        {
            self.notice(format!("Departs from CLOSED: {}", departure.message));
        }
        self.record.conformance = Some(conformance);
    }

    pub fn save(&mut self) {
        self.update_costs();
        self.next_save = clock::now() + SAVE_INTERVAL;
        self.observer.snapshot(self.record.clone());
    }

    fn update_costs(&mut self) {
        self.record.elapsed_seconds = clock::seconds(clock::now() - self.began);
        let client = &mut self.record.client;
        client.cpu_seconds = usage::process_cpu_seconds();
        client.peak_rss_bytes = usage::peak_rss_bytes();
        client.host_cpu_seconds =
            usage::host_cpu_seconds().zip(self.host_cpu_at_start).map(|(now, start)| now - start);
        let totals = self.gauges.read();
        self.host().share = Metrics::default()
            .with("read_bytes", totals.read_bytes)
            .with("write_bytes", totals.written_bytes)
            .with("files", totals.files);
    }

    pub(crate) fn begin_stage(&mut self, name: impl Into<String>) {
        self.stage = (name.into(), clock::now());
        self.next_progress = 0;
        self.report(Totals::default(), None);
    }

    /// Shows progress, even after an interrupt: cleaning up must be able to go on.
    pub(crate) fn report(&mut self, done: Totals, fraction: Option<f64>) {
        let now = clock::now();
        if now < self.next_progress {
            return;
        }
        self.next_progress = now + PROGRESS_INTERVAL;
        self.observer.progress(Progress {
            stage: self.stage.0.clone(),
            elapsed_seconds: clock::seconds(now - self.stage.1),
            fraction: fraction.map(|fraction| fraction.min(1.0)),
            bytes: done.read_bytes + done.written_bytes,
            files: done.files,
        });
        let totals = self.gauges.read();
        self.record.series.push(Point {
            seconds: clock::seconds(now - self.began),
            read_bytes: totals.read_bytes,
            write_bytes: totals.written_bytes,
            files: totals.files,
            compute_seconds: clock::seconds(totals.compute_time),
        });
        if now >= self.next_save {
            self.save();
        }
    }

    pub(crate) fn check_interrupt(&self) -> Result<()> {
        if self.observer.is_interrupted() { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// Runs tasks as one stage. `fraction` gets what they have done, and the seconds so far.
    pub(crate) fn drive<T: Task>(
        &mut self,
        stage: impl Into<String>,
        reactors: &mut Reactors,
        tasks: Vec<T>,
        fraction: impl Fn(Totals, f64) -> f64,
    ) -> Driven<T> {
        self.begin_stage(stage);
        let (before, cpu) = (self.gauges.read(), CpuClock::start());
        let mut most_threads = None;
        let finished = reactors.run(tasks, || {
            let done = self.gauges.read().since(before);
            self.report(done, Some(fraction(done, clock::seconds(clock::now() - self.stage.1))));
            most_threads = most_threads.max(usage::threads());
            self.check_interrupt()
        });
        let effort = cpu.stop(finished.tally, most_threads.max(usage::threads()));
        let result = finished.result.and_then(|()| self.check_interrupt());
        Driven { tasks: finished.tasks, effort, result }
    }
}
