//! The threads of one measurement, from making their queues to adding up their accounts.

use crate::driver::Driver;
use crate::null::Null;
use crate::passthrough::Passthrough;
use crate::path::{Device, Path, Shape, Way};
use crate::psync::Psync;
use crate::ring::{ReadWrite, Ring};
use crate::worker::{Account, GRACE, Gauge, Load, Order, Stream, Worker};
use feedbench_core::clock::{self, NEVER, Nanos, SECOND};
use feedbench_core::payload::Payload;
use feedbench_core::{Error, Result};
use feedbench_host::limits;
use feedbench_io::reactor::{Totals, timed_out};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

const MOST_THREADS: usize = 4096;

pub struct Setup {
    pub way: Way,
    pub devices: Vec<Device>,
    /// Of all devices. Queue `n` belongs to device `n` modulo their number, and likewise to a processor.
    pub queues: usize,
    pub depth: usize,
    /// A thread is pinned to each. None means one thread, anywhere.
    pub cpus: Vec<usize>,
    pub load: Load,
    /// For fresh contents; it differs from any earlier measurement's.
    pub payload_seed: u64,
    pub io_timeout: Nanos,
}

struct Shared {
    setup: Setup,
    measured: OnceLock<Range<Nanos>>,
    stop: AtomicBool,
    gauges: Vec<Gauge>,
}

enum Report {
    /// With whether its buffers are registered.
    Ready(bool),
    Ended(Vec<(usize, Account)>, Result<()>),
}

/// Threads are never joined, since one may be stuck on a dead device.
pub struct Team {
    shared: Arc<Shared>,
    reports: Receiver<Report>,
    preparing: usize,
    running: usize,
    give_up_at: Nanos,
    /// When the last thread so far ended.
    ended_at: Nanos,
    pub registered_buffers: bool,
    /// For each device.
    pub accounts: Vec<Account>,
    result: Result<()>,
}

impl Setup {
    /// A blocking engine needs a thread for each request in flight.
    fn streams_in_a_queue(&self) -> usize {
        if self.way == Way::Psync { self.depth } else { 1 }
    }

    pub fn threads(&self) -> usize {
        if self.way == Way::Psync { self.queues * self.depth } else { self.cpus.len().max(1) }
    }

    fn stream(&self, number: usize) -> Stream {
        let (devices, queue) = (self.devices.len(), number % self.queues);
        let (device, block) = (queue % devices, u64::from(self.load.block_bytes));
        let (bytes, queues) =
            (self.devices[device].bytes, (self.queues - device).div_ceil(devices));
        let (parts, part) =
            (queues * self.streams_in_a_queue(), number / self.queues * queues + queue / devices);
        let edge =
            |part: usize| (u128::from(bytes / block) * part as u128 / parts as u128) as u64 * block;
        let span = match self.load.order {
            Order::Random => 0..bytes,
            Order::Once if part + 1 == parts => edge(part)..bytes,
            Order::Once => edge(part)..edge(part + 1),
            // With more streams than blocks, some share one.
            Order::Sequential => edge(part)..edge(part + 1).max(edge(part) + block),
        };
        Stream::new(device, span, &self.load, number as u64)
    }
}

fn work(shared: &Shared, thread: usize, report: &Sender<Report>) -> Result<()> {
    let setup = &shared.setup;
    if let Some(cpu) = setup.cpus.get(thread % setup.cpus.len().max(1)) {
        feedbench_host::cpus::confine_thread(&[*cpu])
            .map_err(|error| Error::input(format!("cannot use processor {cpu}: {error}")))?;
    }
    let numbers = (thread..setup.queues * setup.streams_in_a_queue()).step_by(setup.threads());
    let streams: Vec<Stream> = numbers.map(|number| setup.stream(number)).collect();
    let shape = Shape {
        queues: streams.iter().map(|stream| &setup.devices[stream.device]).collect(),
        depth: setup.depth / setup.streams_in_a_queue(),
        buffer_bytes: setup.load.block_bytes as usize,
    };
    let fresh = Payload::new(setup.payload_seed, thread as u64);
    let worker = Worker::new(
        (setup.load, &setup.devices),
        streams,
        shape.depth,
        fresh,
        &shared.gauges[thread],
    );
    fn play(
        path: impl Path,
        registered: bool,
        mut worker: Worker,
        shared: &Shared,
        report: &Sender<Report>,
    ) {
        let _ = report.send(Report::Ready(registered));
        let result = worker.run(path, shared.measured.wait().clone(), &shared.stop);
        let _ = report.send(Report::Ended(worker.into_accounts(), result));
    }
    match setup.way {
        Way::Null => play(Null::default(), false, worker, shared, report),
        Way::Psync => play(Psync::new(&shape)?, false, worker, shared, report),
        Way::Driver => play(Driver::new(&shape)?, true, worker, shared, report),
        Way::Ring { polled } => {
            let ring = Ring::new(ReadWrite, &shape, polled)?;
            let registered = ring.has_registered_buffers;
            play(ring, registered, worker, shared, report);
        }
        Way::Passthrough { polled } => {
            let ring = Ring::new(Passthrough::new(&shape), &shape, polled)?;
            let registered = ring.has_registered_buffers;
            play(ring, registered, worker, shared, report);
        }
    }
    Ok(())
}

impl Team {
    /// The threads make their queues, and then wait for `start`.
    pub fn new(setup: Setup) -> Result<Self> {
        let threads = setup.threads();
        if threads > MOST_THREADS {
            return Err(Error::input(format!(
                "psync takes a thread for each request in flight, and at most {MOST_THREADS}; give less depth"
            )));
        }
        let accounts = vec![Account::default(); setup.devices.len()];
        let gauges =
            (0..threads).map(|_| Gauge { oldest: NEVER.into(), ..Gauge::default() }).collect();
        let shared =
            Arc::new(Shared { setup, measured: OnceLock::new(), stop: false.into(), gauges });
        let (report, reports) = mpsc::channel();
        let (preparing, running, result) = (threads, threads, Ok(()));
        let team = Self {
            shared,
            reports,
            preparing,
            running,
            give_up_at: NEVER,
            ended_at: 0,
            registered_buffers: true,
            accounts,
            result,
        };
        for thread in 0..threads {
            let spawned = limits::patiently(|| {
                let (shared, report) = (team.shared.clone(), report.clone());
                std::thread::Builder::new().name(format!("io-{thread}")).spawn(move || {
                    if let Err(error) = work(&shared, thread, &report) {
                        let _ = report.send(Report::Ended(Vec::new(), Err(error)));
                    }
                    // Before the channel closes, so that the last thread never outlasts a controller's owner.
                    drop(shared);
                })
            });
            spawned.map_err(|error| Error::failed(limits::no_thread(error).to_string()))?;
        }
        Ok(team)
    }

    pub fn is_ready(&self) -> bool {
        self.preparing == 0 || self.result.is_err()
    }

    pub fn start(&self, measured: Range<Nanos>) {
        let _ = self.shared.measured.set(measured);
    }

    pub fn stop(&mut self, error: Error) {
        self.result = self.result.clone().and(Err(error));
        self.give_up_at = self.give_up_at.min(clock::now() + GRACE + SECOND);
        self.shared.stop.store(true, Relaxed);
        self.start(0..0);
    }

    /// Less than was planned, if it was stopped.
    pub fn measured_time(&self) -> Nanos {
        let end = |span: &Range<Nanos>| span.end.min(self.ended_at).saturating_sub(span.start);
        self.shared.measured.get().map_or(0, end)
    }

    /// Warm-up included.
    pub fn totals(&self) -> Totals {
        let add = |sum: Totals, gauge: &Gauge| {
            let (read_bytes, written_bytes) =
                (gauge.read_bytes.load(Relaxed), gauge.written_bytes.load(Relaxed));
            sum.plus(Totals { read_bytes, written_bytes, ..Totals::default() })
        };
        self.shared.gauges.iter().fold(Totals::default(), add)
    }

    /// Waits until then, or until a thread has news. Returns how it ended, once it has.
    pub fn wait(&mut self, until: Nanos) -> Option<Result<()>> {
        match self.reports.recv_timeout(Duration::from_nanos(until.saturating_sub(clock::now()))) {
            Ok(Report::Ready(registered)) => {
                self.preparing -= 1;
                self.registered_buffers &= registered;
            }
            Ok(Report::Ended(accounts, result)) => {
                (self.running, self.ended_at) = (self.running - 1, clock::now());
                accounts.iter().for_each(|(device, account)| self.accounts[*device].add(account));
                result.unwrap_or_else(|error| self.stop(error));
            }
            Err(RecvTimeoutError::Disconnected) => {
                if self.running > 0 {
                    self.stop(Error::failed("an I/O thread panicked; please report this"));
                }
                return Some(self.result.clone());
            }
            Err(RecvTimeoutError::Timeout) => self.check_time_outs(),
        }
        (clock::now() > self.give_up_at).then(|| self.result.clone())
    }

    fn check_time_outs(&mut self) {
        let (Setup { io_timeout, devices, .. }, now) = (&self.shared.setup, clock::now());
        let late =
            self.shared.gauges.iter().find(|gauge| gauge.oldest.load(Relaxed) + io_timeout < now);
        if let Some(gauge) = late {
            let name = &devices[gauge.oldest_device.load(Relaxed) as usize].name;
            self.stop(timed_out(name, *io_timeout));
        }
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
        self.start(0..0);
    }
}
