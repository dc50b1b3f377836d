//! Runs each job from start to end on a thread of a pool. Works wherever system calls do.

use super::job::Job;
use super::{Executor, Jobs};
use crate::{Capacity, Waker};
use feedbench_core::clock::Nanos;
use feedbench_host::limits;
use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

/// A worker only makes system calls, and there can be thousands.
const STACK_BYTES: usize = 128 << 10;

#[derive(Default)]
struct Queues {
    waiting: VecDeque<Box<Job>>,
    finished: Jobs,
    idle_workers: usize,
    reactor_asleep: bool,
    closed: bool,
}

struct Shared {
    queues: Mutex<Queues>,
    work_arrived: Condvar,
    waker: Waker,
    cpus: Vec<usize>,
    /// Takes a job from its start to its end.
    perform: Box<dyn Fn(&mut Job) + Send + Sync>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().expect("no holder of the queues panics")
    }

    fn work(&self) {
        // The thread inherited the reactor's narrower place; staying there only costs speed.
        let _ = feedbench_host::cpus::confine_thread(&self.cpus);
        let mut queues = self.lock();
        while !queues.closed {
            let Some(mut job) = queues.waiting.pop_front() else {
                queues.idle_workers += 1;
                queues = self.work_arrived.wait(queues).expect("no holder of the queues panics");
                queues.idle_workers -= 1;
                continue;
            };
            drop(queues);
            (self.perform)(&mut job);
            queues = self.lock();
            queues.finished.push(job);
            if std::mem::take(&mut queues.reactor_asleep) {
                drop(queues);
                self.waker.wake();
                queues = self.lock();
            }
        }
    }
}

pub(super) struct Pool {
    shared: Arc<Shared>,
    submitted: Jobs,
    in_flight: usize,
    workers: usize,
}

impl Pool {
    pub fn new(
        capacity: &Capacity,
        waker: Waker,
        perform: impl Fn(&mut Job) + Send + Sync + 'static,
    ) -> Self {
        let (queues, work_arrived) = Default::default();
        let cpus = capacity.cpus.clone();
        let shared =
            Arc::new(Shared { queues, work_arrived, waker, cpus, perform: Box::new(perform) });
        Self { shared, submitted: Jobs::new(), in_flight: 0, workers: 0 }
    }

    /// One worker for each job in flight, so that none waits for another.
    fn grow(&mut self) -> io::Result<()> {
        while self.workers < self.in_flight {
            let spawned = limits::retry(|| {
                let shared = self.shared.clone();
                let thread = std::thread::Builder::new().name("io".into()).stack_size(STACK_BYTES);
                thread.spawn(move || shared.work())
            });
            spawned.map_err(|error| {
                io::Error::other(format!("{}, or lower --buffer-memory", limits::no_thread(error)))
            })?;
            self.workers += 1;
        }
        Ok(())
    }
}

impl Executor for Pool {
    fn start(&mut self, job: Box<Job>) {
        self.in_flight += 1;
        self.submitted.push(job);
    }

    fn poll(&mut self, until: Nanos, finished: &mut Jobs) -> io::Result<()> {
        let mut queues = self.shared.lock();
        let to_wake = self.submitted.len().min(queues.idle_workers);
        queues.waiting.extend(self.submitted.drain(..));
        let nothing_yet = queues.finished.is_empty();
        queues.reactor_asleep = nothing_yet;
        drop(queues);
        (0..to_wake).for_each(|_| self.shared.work_arrived.notify_one());
        self.grow()?;
        if nothing_yet {
            self.shared.waker.wait(until)?;
        }
        let mut queues = self.shared.lock();
        queues.reactor_asleep = false;
        self.in_flight -= queues.finished.len();
        finished.append(&mut queues.finished);
        Ok(())
    }

    fn has_registered_buffers(&self) -> bool {
        false
    }
}

impl Drop for Pool {
    /// Workers are never joined: one may be stuck on a dead mount for good.
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.shared.work_arrived.notify_all();
    }
}
