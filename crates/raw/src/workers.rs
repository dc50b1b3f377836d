//! The threads of one measurement, from making their queues to adding up their accounts.

use crate::driver::Driver;
use crate::engine::{Device, Engine, EngineKind, QueueLayout};
use crate::null::Null;
use crate::passthrough::Passthrough;
use crate::psync::Psync;
use crate::ring::{ReadWrite, Ring};
use crate::worker::{GRACE, Load, Order, Progress, Stats, Stream, Worker};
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
    pub kind: EngineKind,
    pub devices: Vec<Device>,
    /// The number of queues of all devices. They are dealt round-robin to the devices, and to the
    /// processors.
    pub queues: usize,
    pub depth: usize,
    /// A thread is pinned to each processor. An empty list means one thread that is not pinned.
    pub cpus: Vec<usize>,
    pub load: Load,
    /// The seed of fresh contents, which must differ from that of any earlier measurement.
    pub payload_seed: u64,
    pub io_timeout: Nanos,
}

struct Shared {
    setup: Setup,
    measured: OnceLock<Range<Nanos>>,
    /// When the threads were allowed to start the warm-up.
    started_at: OnceLock<Nanos>,
    stop: AtomicBool,
    progress: Vec<Progress>,
}

enum Message {
    /// The thread has made its queues. The value says whether its buffers are registered.
    Ready(bool),
    Finished(Vec<(usize, Stats)>, Result<()>),
}

/// Threads are never joined, since one may be stuck on a dead device.
pub struct Workers {
    shared: Arc<Shared>,
    messages: Receiver<Message>,
    preparing: usize,
    running: usize,
    give_up_at: Nanos,
    /// The time at which the latest thread finished.
    ended_at: Nanos,
    pub registered_buffers: bool,
    /// Each device has an account.
    pub accounts: Vec<Stats>,
    result: Result<()>,
}

impl Setup {
    /// A blocking engine needs a thread for each request in flight.
    fn streams_in_a_queue(&self) -> usize {
        if self.kind == EngineKind::Psync { self.depth } else { 1 }
    }

    pub fn threads(&self) -> usize {
        if self.kind == EngineKind::Psync {
            self.queues * self.depth
        } else {
            self.cpus.len().max(1)
        }
    }

    fn stream(&self, number: usize) -> Stream {
        let devices = self.devices.len();
        let queue = number % self.queues;
        let device = queue % devices;
        let block = u64::from(self.load.block_bytes);
        let bytes = self.devices[device].bytes;
        let queues = (self.queues - device).div_ceil(devices);
        let parts = queues * self.streams_in_a_queue();
        let part = number / self.queues * queues + queue / devices;
        let edge =
            |part: usize| (u128::from(bytes / block) * part as u128 / parts as u128) as u64 * block;
        let span = match self.load.order {
            Order::Random => 0..bytes,
            Order::Once if part + 1 == parts => edge(part)..bytes,
            Order::Once => edge(part)..edge(part + 1),
            // With more streams than blocks, some share one.
            Order::Sequential | Order::SequentialFromAnywhere => {
                edge(part)..edge(part + 1).max(edge(part) + block)
            }
        };
        Stream::new(device, span, &self.load, number as u64)
    }
}

fn work(shared: &Shared, thread: usize, sender: &Sender<Message>) -> Result<()> {
    let setup = &shared.setup;
    if let Some(cpu) = setup.cpus.get(thread % setup.cpus.len().max(1)) {
        feedbench_host::cpus::confine_thread(&[*cpu])
            .map_err(|error| Error::input(format!("cannot use processor {cpu}: {error}")))?;
    }
    let numbers = (thread..setup.queues * setup.streams_in_a_queue()).step_by(setup.threads());
    let streams: Vec<Stream> = numbers.map(|number| setup.stream(number)).collect();
    let layout = QueueLayout {
        queues: streams.iter().map(|stream| &setup.devices[stream.device]).collect(),
        depth: setup.depth / setup.streams_in_a_queue(),
        buffer_bytes: setup.load.block_bytes as usize,
    };
    let fresh = Payload::new(setup.payload_seed, thread as u64);
    let worker = Worker::new(
        setup.load,
        &setup.devices,
        streams,
        layout.depth,
        fresh,
        &shared.progress[thread],
    );
    fn run_worker(
        engine: impl Engine,
        registered: bool,
        mut worker: Worker,
        shared: &Shared,
        sender: &Sender<Message>,
    ) {
        let _ = sender.send(Message::Ready(registered));
        let result = worker.run(engine, shared.measured.wait().clone(), &shared.stop);
        let _ = sender.send(Message::Finished(worker.into_accounts(), result));
    }
    match setup.kind {
        EngineKind::Null => run_worker(Null::default(), false, worker, shared, sender),
        EngineKind::Psync => run_worker(Psync::new(&layout)?, false, worker, shared, sender),
        EngineKind::Driver => run_worker(Driver::new(&layout)?, true, worker, shared, sender),
        EngineKind::Ring { polled } => {
            let ring = Ring::new(ReadWrite, &layout, polled)?;
            let registered = ring.has_registered_buffers;
            run_worker(ring, registered, worker, shared, sender);
        }
        EngineKind::Passthrough { polled } => {
            let ring = Ring::new(Passthrough::new(&layout), &layout, polled)?;
            let registered = ring.has_registered_buffers;
            run_worker(ring, registered, worker, shared, sender);
        }
    }
    Ok(())
}

impl Workers {
    /// The threads make their queues, and then wait for `start`.
    pub fn new(setup: Setup) -> Result<Self> {
        let threads = setup.threads();
        if threads > MOST_THREADS {
            return Err(Error::input(format!(
                "psync takes a thread for each request in flight, and at most {MOST_THREADS}; give less depth"
            )));
        }
        let accounts = vec![Stats::default(); setup.devices.len()];
        let progress = (0..threads)
            .map(|_| Progress { oldest: NEVER.into(), ..Progress::default() })
            .collect();
        let shared = Arc::new(Shared {
            setup,
            measured: OnceLock::new(),
            started_at: OnceLock::new(),
            stop: false.into(),
            progress,
        });
        let (sender, messages) = mpsc::channel();
        let workers = Self {
            shared,
            messages,
            preparing: threads,
            running: threads,
            give_up_at: NEVER,
            ended_at: 0,
            registered_buffers: true,
            accounts,
            result: Ok(()),
        };
        for thread in 0..threads {
            let spawned = limits::retry(|| {
                let shared = workers.shared.clone();
                let sender = sender.clone();
                std::thread::Builder::new().name(format!("io-{thread}")).spawn(move || {
                    if let Err(error) = work(&shared, thread, &sender) {
                        let _ = sender.send(Message::Finished(Vec::new(), Err(error)));
                    }
                    // The devices are released before the channel closes, so that the last thread
                    // never outlasts a controller's owner.
                    drop(shared);
                })
            });
            spawned.map_err(|error| Error::failed(limits::no_thread(error).to_string()))?;
        }
        Ok(workers)
    }

    pub fn is_ready(&self) -> bool {
        self.preparing == 0 || self.result.is_err()
    }

    pub fn start(&self, measured: Range<Nanos>) {
        let _ = self.shared.started_at.set(clock::now());
        let _ = self.shared.measured.set(measured);
    }

    pub fn stop(&mut self, error: Error) {
        self.result = self.result.clone().and(Err(error));
        self.give_up_at = self.give_up_at.min(clock::now() + GRACE + SECOND);
        self.shared.stop.store(true, Relaxed);
        self.start(0..0);
    }

    /// Returns the measured time, which is shorter than planned if the run was stopped.
    pub fn measured_time(&self) -> Nanos {
        let end = |span: &Range<Nanos>| span.end.min(self.ended_at).saturating_sub(span.start);
        self.shared.measured.get().map_or(0, end)
    }

    /// Returns the bytes that were moved so far, including the warm-up.
    pub fn totals(&self) -> Totals {
        let add = |sum: Totals, progress: &Progress| {
            let read_bytes = progress.read_bytes.load(Relaxed);
            let written_bytes = progress.written_bytes.load(Relaxed);
            sum.plus(Totals { read_bytes, written_bytes, ..Totals::default() })
        };
        self.shared.progress.iter().fold(Totals::default(), add)
    }

    /// Waits for a thread's message, at most until `until`. Returns the run's result once it has
    /// ended.
    pub fn wait(&mut self, until: Nanos) -> Option<Result<()>> {
        match self.messages.recv_timeout(Duration::from_nanos(until.saturating_sub(clock::now()))) {
            Ok(Message::Ready(registered)) => {
                self.preparing -= 1;
                self.registered_buffers &= registered;
            }
            Ok(Message::Finished(accounts, result)) => {
                self.running -= 1;
                self.ended_at = clock::now();
                accounts.iter().for_each(|(device, account)| self.accounts[*device].add(account));
                self.credit_accounts();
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

    /// A device's requests can be spread over threads, so they are credited after being added up.
    fn credit_accounts(&mut self) {
        let started_at = self.shared.started_at.get().copied().unwrap_or(NEVER);
        let whole_run = self.ended_at.saturating_sub(started_at).max(1);
        let measured_share = self.measured_time() as f64 / whole_run as f64;
        self.accounts.iter_mut().for_each(|account| account.credit(measured_share));
    }

    fn check_time_outs(&mut self) {
        let Setup { io_timeout, devices, .. } = &self.shared.setup;
        let now = clock::now();
        let late = self
            .shared
            .progress
            .iter()
            .find(|progress| progress.oldest.load(Relaxed) + io_timeout < now);
        if let Some(progress) = late {
            let name = &devices[progress.oldest_device.load(Relaxed) as usize].name;
            self.stop(timed_out(name, *io_timeout));
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
        self.start(0..0);
    }
}
