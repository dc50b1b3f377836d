//! The untimed parts of a workload, done so that progress shows and signals are heard.

use crate::Session;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::{Error, Result};
use feedbench_extents::Names;
use feedbench_host::limits;
use feedbench_io::reactor::{Io, Next, Reactors, Task, Totals};
use feedbench_io::{Completion, Tag};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::thread::{Builder, Scope};

/// Such work is bound by the latency of a network filesystem, not by processors.
const THREADS: usize = 16;

/// Up to `most`, and few enough to leave the reactors their threads and descriptors.
pub fn helpers_allowed(most: usize) -> usize {
    let tightest = limits::open_files().into_iter().chain(limits::threads()).min();
    tightest.map_or(most, |limit| most.min((limit / 4).max(1) as usize))
}

/// Starts threads that all do `work`.
pub fn spawn_helpers<'scope>(
    scope: &'scope Scope<'scope, '_>,
    count: usize,
    work: impl FnOnce() + Clone + Send + 'scope,
) -> Result<()> {
    (0..count).try_for_each(|_| {
        let spawned = limits::patiently(|| Builder::new().spawn_scoped(scope, work.clone()));
        spawned.map(drop).map_err(|error| Error::failed(limits::no_thread(error).to_string()))
    })
}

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

    /// Makes a blocking call for each of the files under `root`, and hands the results on in their
    /// order. Only a few are held at a time.
    pub(crate) fn for_each_file<T: Send>(
        &mut self,
        root: &Path,
        names: &Names,
        call: impl Fn(&Path) -> Result<T> + Sync,
        mut take: impl FnMut(u64, T) -> Result<()>,
    ) -> Result<()> {
        const AT_A_TIME: u64 = 16_384;
        for first in (0..names.count()).step_by(AT_A_TIME as usize) {
            let files = (first..names.count().min(first + AT_A_TIME)).collect();
            let ask =
                |file: u64| Ok((file, call(&root.join(OsStr::from_bytes(names.name(file))))?));
            let mut results = self.in_parallel_among(files, (first, names.count()), ask)?;
            results.sort_unstable_by_key(|result| result.0);
            results.into_iter().try_for_each(|(file, result)| take(file, result))?;
        }
        Ok(())
    }

    /// Does a blocking call for each file, until one fails. The results are in no order.
    pub(crate) fn in_parallel<File: Send, T: Send>(
        &mut self,
        files: Vec<File>,
        call: impl Fn(File) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let all = files.len() as u64;
        self.in_parallel_among(files, (0, all), call)
    }

    /// For progress, `done` of `all` came before these.
    fn in_parallel_among<File: Send, T: Send>(
        &mut self,
        files: Vec<File>,
        (done, all): (u64, u64),
        call: impl Fn(File) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (count, left, stop) =
            (files.len(), Mutex::new(files.into_iter()), AtomicBool::new(false));
        let next = || left.lock().ok()?.next().filter(|_| !stop.load(Ordering::Relaxed));
        let (report, results) = mpsc::channel();
        std::thread::scope(|scope| {
            let (next, call) = (&next, &call);
            let started = spawn_helpers(scope, helpers_allowed(count.min(THREADS)), move || {
                let _ = std::iter::from_fn(next).try_for_each(|file| report.send(call(file)).ok());
            });
            let seen = results.iter().zip(done + 1..).map(|(result, files)| {
                self.report(Totals { files, ..Totals::default() }, Some(files as f64 / all as f64));
                self.check_interrupt().and(result)
            });
            let all = started.and_then(|()| seen.collect());
            stop.store(true, Ordering::Relaxed);
            all
        })
    }
}
