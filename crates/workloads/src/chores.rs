//! The untimed parts of a workload, done so that progress shows and signals are heard.

use crate::Session;
use feedbench_core::Result;
use feedbench_core::clock::{self, Nanos};
use feedbench_io::reactor::{Io, Next, Reactors, Task, Totals};
use feedbench_io::{Completion, Tag};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};

/// Such work is bound by the latency of a network filesystem, not by processors.
pub const THREADS: usize = 16;

/// Waits on the store's clock, which may be a simulated one.
struct Pause {
    length: Nanos,
    until: Option<Nanos>,
}

impl Task for Pause {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        let until = *self.until.get_or_insert(io.now() + self.length);
        Ok(if io.now() < until { Next::At(until) } else { Next::Done })
    }

    fn complete(&mut self, _: &mut Io, _: &mut Completion) -> Result<()> {
        Ok(())
    }

    fn name_of(&self, _: Tag) -> String {
        String::new()
    }
}

impl Session {
    pub(crate) fn pause(
        &mut self,
        stage: String,
        seconds: f64,
        reactors: &mut Reactors,
    ) -> Result<()> {
        let length = clock::from_seconds(seconds);
        let tasks = (0..reactors.count()).map(|_| Pause { length, until: None }).collect();
        self.drive(stage, reactors, tasks, |_, elapsed| elapsed / seconds).result
    }

    /// Does a blocking call for each file, until one fails. The results are in no order.
    pub(crate) fn in_parallel<File: Send, T: Send>(
        &mut self,
        files: Vec<File>,
        call: impl Fn(File) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (count, left, stop) =
            (files.len(), Mutex::new(files.into_iter()), AtomicBool::new(false));
        let next = || left.lock().ok()?.next().filter(|_| !stop.load(Ordering::Relaxed));
        let (report, results) = mpsc::channel();
        std::thread::scope(|scope| {
            for report in vec![report; THREADS.min(count)] {
                let (next, call) = (&next, &call);
                scope.spawn(move || {
                    std::iter::from_fn(next).try_for_each(|file| report.send(call(file)).ok())
                });
            }
            let seen = results.iter().zip(1..).map(|(result, files)| {
                self.report(
                    Totals { files, ..Totals::default() },
                    Some(files as f64 / count as f64),
                );
                self.check_interrupt().and(result)
            });
            let all = seen.collect();
            stop.store(true, Ordering::Relaxed);
            all
        })
    }
}
