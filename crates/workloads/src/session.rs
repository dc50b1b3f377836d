//! One command's record while it grows, and the workload's only line to the outside.

use crate::Fleet;
use crate::effort::{CpuClock, Effort};
use crate::requests::Requests;
use feedbench_core::clock::{self, MILLISECOND, Nanos, SECOND};
use feedbench_core::record::{Conformance, Host, Point, Record, SCHEMA_VERSION, Severity};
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
    pub fleet: Fleet,
    /// The one that is loaded into, and watched.
    pub gpu: u32,
    pub(crate) gpu_watch: Option<crate::watching_gpu::Watch>,
    /// Of all hosts together.
    pub(crate) clients_memory_bytes: Option<u64>,
    /// With several hosts: the fewest and the most accelerators or ranks that one has.
    pub(crate) on_a_host: Option<(u64, u64)>,
    /// The figure of a host's share that tells the slowest.
    pub(crate) delay_metric: Option<&'static str>,
    /// Those that the user left to this host's reactors.
    pub(crate) usable_cpus: usize,
    /// Of the bucket under test: while the work goes on, and at its end.
    pub(crate) counters: Option<Arc<Counters>>,
    pub(crate) requests: Requests,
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
    /// Of all hosts.
    pub effort: Effort,
    /// How long this host took.
    pub own_span: Nanos,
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
            clients_memory_bytes: record.hosts[0].memory_bytes,
            usable_cpus: record.hosts[0].usable_cpus as usize,
            record,
            results_folder: None,
            fleet: Fleet::default(),
            gpu: 0,
            gpu_watch: None,
            on_a_host: None,
            delay_metric: None,
            counters: None,
            requests: Requests::default(),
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

    /// With several hosts, the outcome becomes that of them all.
    pub fn conclude(mut self, outcome: Result<()>) -> (Record, Result<()>) {
        self.record_gpu();
        self.update_costs();
        self.requests = self.counters.as_deref().map(Requests::of).unwrap_or_default();
        let outcome = self.take_leave(outcome);
        self.requests.record(&mut self.record);
        self.record.conclude(&outcome);
        (self.record, outcome)
    }

    /// For when the plan has yielded to what was found on the storage.
    pub(crate) fn set_plan(&mut self, plan: &impl Serialize) {
        self.record.plan = serde_json::to_value(plan).expect("a plan is plain data");
    }

    pub(crate) fn seconds_so_far(&self) -> f64 {
        clock::seconds(clock::now() - self.began)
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
        let (client, totals) = (&mut self.record.client, self.gauges.read());
        client.cpu_seconds = usage::process_cpu_seconds() + clock::seconds(totals.helper_cpu_time);
        client.peak_rss_bytes = usage::peak_rss_bytes().filter(|_| totals.helper_cpu_time == 0);
        client.host_cpu_seconds =
            usage::host_cpu_seconds().zip(self.host_cpu_at_start).map(|(now, start)| now - start);
        let share = &mut self.host().share;
        share.set("read_bytes", totals.read_bytes);
        share.set("write_bytes", totals.written_bytes);
        share.set("files", totals.files);
    }

    /// So far; on rank 0, of all hosts as they last told.
    pub(crate) fn totals(&self) -> Totals {
        let own = self.gauges.read();
        let Some(cluster) = &self.fleet.cluster else { return own };
        let [read_bytes, written_bytes, files] =
            cluster.show_progress([own.read_bytes, own.written_bytes, own.files]);
        own.plus(Totals { read_bytes, written_bytes, files, ..Totals::default() })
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
        let totals = self.totals();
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

    /// Fails after a signal, or once another host has ended the run.
    pub(crate) fn check_interrupt(&self) -> Result<()> {
        let interrupted = self.observer.is_interrupted();
        self.share_outcome(if interrupted { Err(Error::interrupted()) } else { Ok(()) })
    }

    /// Runs tasks as one stage, at the same time on all hosts. `fraction` gets what they have
    /// done, and the seconds so far.
    pub(crate) fn drive<T: Task>(
        &mut self,
        stage: impl Into<String>,
        reactors: &mut Reactors,
        tasks: Vec<T>,
        fraction: impl Fn(Totals, f64) -> f64,
    ) -> Driven<T> {
        let before = self.totals();
        if let Err(error) = self.meet() {
            return Driven { tasks, effort: Effort::default(), own_span: 0, result: Err(error) };
        }
        self.begin_stage(stage);
        let (cpu, mut most_threads) = (CpuClock::start(self.usable_cpus), None);
        let finished = reactors.run(tasks, || {
            let done = self.totals().since(before);
            self.report(done, Some(fraction(done, clock::seconds(clock::now() - self.stage.1))));
            most_threads = most_threads.max(usage::threads());
            self.check_interrupt()
        });
        let own = cpu.stop(finished.tally, most_threads.max(usage::threads()));
        let (own_span, result) = (own.tally.span, self.share_outcome(finished.result));
        let own_bytes = own.tally.totals.read_bytes;
        let mut effort = self.combine(own, |all, more| all.add_beside(&more));
        effort.tally.read_elsewhere_bytes = effort.tally.totals.read_bytes - own_bytes;
        let result = result.and_then(|()| self.check_interrupt());
        Driven { tasks: finished.tasks, effort, own_span, result }
    }
}
