//! Reactors: one thread and one store each, driving state machines.

mod rendezvous;
mod tally;
mod turn;

pub use rendezvous::Rendezvous;
pub use tally::{Gauges, Tally, Totals};
pub use turn::{Io, Next, Task};

use crate::{Backend, Capacity, Waker};
use feedbench_core::clock::{self, MILLISECOND, Nanos, SECOND};
use feedbench_core::{Error, Result, units};
use std::any::Any;
use std::num::NonZero;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// How often the caller of `Reactors::run` gets to look on.
const WATCH_INTERVAL: Nanos = 100 * MILLISECOND;
/// After a failure or a signal, how long requests in flight may take before they are abandoned.
const ABANDON_AFTER: Nanos = 3 * SECOND;

type Work = Box<dyn FnOnce(&mut Io) + Send>;

/// What the reactors of one `Reactors::run` share.
struct Control {
    wakers: Vec<Waker>,
    stopping: AtomicBool,
    first_error: OnceLock<Error>,
}

impl Control {
    fn stop(&self, error: Error) {
        let _ = self.first_error.set(error);
        self.stopping.store(true, Ordering::Release);
        self.wakers.iter().for_each(Waker::wake);
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Acquire)
    }
}

/// Only a reactor's loop is compiled for each type of task, and all that is around it once.
trait AnyTask: Any + Send {
    fn drive(&mut self, io: &mut Io, control: &Control) -> Tally;
}

impl<T: Task> AnyTask for T {
    fn drive(&mut self, io: &mut Io, control: &Control) -> Tally {
        io.drive(self, control)
    }
}

/// How to set up reactors.
pub struct Setup {
    pub backend: Arc<dyn Backend>,
    /// The processors of each reactor; none means anywhere.
    pub homes: Vec<Vec<usize>>,
    pub capacity: Capacity,
    pub io_timeout: Nanos,
    pub gauges: Arc<Gauges>,
}

struct Thread {
    work: Sender<Work>,
    waker: Waker,
    /// The real time at which the reactor last showed life.
    pulse: Arc<AtomicU64>,
    /// Closes once the reactor has let go of its store.
    ended: Receiver<()>,
}

/// Threads are never joined, since one may be stuck on a dead mount. They end when this is dropped.
pub struct Reactors {
    threads: Vec<Thread>,
    io_timeout: Nanos,
    has_failed: bool,
    pub registered_buffers: bool,
    pub has_virtual_time: bool,
}

/// How a run ended. What was measured is here even if it failed.
pub struct Finished<T> {
    /// In their first order. A task whose reactor is stuck is missing.
    pub tasks: Vec<T>,
    pub tally: Tally,
    pub result: Result<()>,
}

impl Reactors {
    /// Returns once all buffers are in memory, and calls `watch` meanwhile.
    pub fn start(setup: Setup, mut watch: impl FnMut() -> Result<()>) -> Result<Self> {
        let failed = |error| Error::failed(format!("cannot set up the I/O engine: {error}"));
        let setup = Arc::new(setup);
        let (report, reports) = mpsc::channel();
        let threads = (0..setup.homes.len()).map(|index| spawn(&setup, index, report.clone()));
        let threads = threads.collect::<std::io::Result<Vec<_>>>().map_err(failed)?;
        drop(report);
        let mut registered_buffers = true;
        loop {
            match reports.recv_timeout(Duration::from_nanos(WATCH_INTERVAL)) {
                Ok(registered) => registered_buffers &= registered.map_err(failed)?,
                Err(RecvTimeoutError::Timeout) => watch()?,
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Ok(Self {
            threads,
            io_timeout: setup.io_timeout,
            has_failed: false,
            registered_buffers,
            has_virtual_time: setup.backend.has_virtual_time(),
        })
    }

    pub fn count(&self) -> usize {
        self.threads.len()
    }

    /// Divides the actors evenly: one range for each reactor, and none if there are no actors.
    pub fn share_out(&self, actors: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let count = if actors.is_empty() { 0 } else { self.count() as u64 };
        let edge = move |reactor| actors.start + (actors.end - actors.start) * reactor / count;
        (0..count).map(move |reactor| edge(reactor)..edge(reactor + 1))
    }

    pub fn wakers(&self) -> Vec<Waker> {
        self.threads.iter().map(|thread| thread.waker.clone()).collect()
    }

    /// Runs one task on each reactor, or none on any. An error from a task or from `watch` stops them all, and
    /// the reactors are then of no further use.
    pub fn run<T: Task>(
        &mut self,
        tasks: Vec<T>,
        mut watch: impl FnMut() -> Result<()>,
    ) -> Finished<T> {
        let tasks = tasks.into_iter().map(|task| Box::new(task) as Box<dyn AnyTask>).collect();
        let Finished { tasks, tally, result } = self.run_any(tasks, &mut watch);
        let unbox = |task: Box<dyn AnyTask>| {
            *(task as Box<dyn Any>).downcast().expect("a task keeps its type")
        };
        Finished { tasks: tasks.into_iter().map(unbox).collect(), tally, result }
    }

    fn run_any(
        &mut self,
        tasks: Vec<Box<dyn AnyTask>>,
        watch: &mut dyn FnMut() -> Result<()>,
    ) -> Finished<Box<dyn AnyTask>> {
        assert!(tasks.is_empty() || tasks.len() == self.count());
        let (stopping, first_error) = Default::default();
        let control = Arc::new(Control { wakers: self.wakers(), stopping, first_error });
        let (report, reports) = mpsc::channel();
        for (index, (thread, mut task)) in self.threads.iter().zip(tasks).enumerate() {
            let control = control.clone();
            let report = report.clone();
            thread.pulse.store(clock::now(), Ordering::Relaxed);
            let work: Work = Box::new(move |io| {
                match catch_unwind(AssertUnwindSafe(|| task.drive(io, &control))) {
                    Ok(tally) => drop(report.send((index, task, tally))),
                    Err(_) => {
                        control.stop(Error::failed("an I/O thread panicked; please report this"))
                    }
                }
            });
            thread.work.send(work).expect("a reactor lives as long as its channel");
        }
        drop(report);

        let mut returned: Vec<Option<_>> = self.threads.iter().map(|_| None).collect();
        let mut tally = Tally::default();
        let mut stopped_at = None;
        while stopped_at.is_none_or(|at| clock::now() < at + ABANDON_AFTER + SECOND) {
            match reports.recv_timeout(Duration::from_nanos(WATCH_INTERVAL)) {
                Ok((index, task, part)) => {
                    returned[index] = Some(task);
                    tally.merge_beside(&part);
                }
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    if let Err(error) = watch().and_then(|()| self.check_pulses(&returned)) {
                        control.stop(error);
                    }
                }
            }
            stopped_at = stopped_at.or(control.is_stopping().then(clock::now));
        }
        let result = control.first_error.get().cloned().map_or(Ok(()), Err);
        self.has_failed |= result.is_err();
        Finished { tasks: returned.into_iter().flatten().collect(), tally, result }
    }

    /// A reactor times its own requests; this catches one that is itself stuck in the kernel.
    fn check_pulses<T>(&self, returned: &[Option<T>]) -> Result<()> {
        let running = self.threads.iter().zip(returned).filter(|(_, task)| task.is_none());
        let oldest = running.map(|(thread, _)| thread.pulse.load(Ordering::Relaxed)).min();
        if oldest.is_some_and(|pulse| clock::now() > pulse + self.io_timeout + SECOND) {
            return Err(timed_out("the storage", self.io_timeout));
        }
        Ok(())
    }
}

impl Drop for Reactors {
    /// Waits a little for the buffers and descriptors, which the next stage counts on.
    fn drop(&mut self) {
        let patience = if self.has_failed { 0 } else { self.io_timeout.min(ABANDON_AFTER) };
        let give_up_at = clock::now() + patience;
        let ending: Vec<_> = self.threads.drain(..).map(|thread| thread.ended).collect();
        for ended in ending {
            let _ =
                ended.recv_timeout(Duration::from_nanos(give_up_at.saturating_sub(clock::now())));
        }
    }
}

pub fn timed_out(what: &str, io_timeout: Nanos) -> Error {
    Error::failed(format!(
        "{what} did not answer within {}; check the storage, or raise --io-timeout",
        units::show_seconds(clock::seconds(io_timeout))
    ))
}

fn spawn(
    setup: &Arc<Setup>,
    index: usize,
    report: Sender<std::io::Result<bool>>,
) -> std::io::Result<Thread> {
    let (work, inbox) = mpsc::channel::<Work>();
    let (alive, ended) = mpsc::channel();
    let thread = Thread { work, waker: Waker::new()?, pulse: Arc::default(), ended };
    let setup = setup.clone();
    let waker = thread.waker.clone();
    let pulse = thread.pulse.clone();
    let spawned = std::thread::Builder::new().name(format!("reactor-{index}")).spawn(move || {
        let _alive = alive;
        // The default slack of 50 µs is 1.4% of the shortest step.
        let _ = rustix::thread::set_current_timer_slack(NonZero::new(1));
        let placed = match &setup.homes[index][..] {
            [] => Ok(()),
            home => feedbench_host::cpus::confine_thread(home),
        };
        match placed.and_then(|()| setup.backend.connect(&setup.capacity, waker)) {
            Ok(store) => {
                let _ = report.send(Ok(store.has_registered_buffers()));
                drop(report);
                let mut io = Io::new(store, &setup, pulse);
                inbox.iter().for_each(|work| work(&mut io));
            }
            Err(error) => drop(report.send(Err(error))),
        }
    });
    spawned.map(|_| thread).map_err(feedbench_host::limits::no_thread)
}
