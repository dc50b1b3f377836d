//! The untimed parts of a workload, done so that progress shows and signals are heard.

use crate::Job;
use crate::background::Background;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::{Error, Result};
use feedbench_extents::Names;
use feedbench_host::memory::Writeback;
use feedbench_host::{limits, page_cache};
use feedbench_io::reactor::{Io, Next, Reactors, Task, Totals};
use feedbench_io::{Completion, Tag};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread::{Builder, Scope};
use std::time::Duration;

/// Such work is bound by the latency of a network filesystem, not by processors.
const THREADS: usize = 16;
/// Of the millions of files of a dataset, so many are queued for the threads.
const AT_A_TIME: u64 = 16_384;
const NO_PANIC: &str = "no holder of the results panics";
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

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
        let spawned = limits::retry(|| Builder::new().spawn_scoped(scope, work.clone()));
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

impl Job {
    pub fn pause(&mut self, stage: String, seconds: f64, reactors: &mut Reactors) -> Result<()> {
        let length = clock::from_seconds(seconds);
        let tasks = (0..reactors.count()).map(|_| Pause { length, until: None }).collect();
        self.drive_unmeasured(stage, reactors, tasks, |_, elapsed| elapsed / seconds).result
    }

    /// Makes a call that waits for the kernel to write data back, which can rightly take longer than
    /// `--io-timeout`. The storage counts as answering for as long as that data dwindles.
    pub fn flushing<T: Send + 'static>(
        &mut self,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let flush = Background::start("flush", call)?;
        let mut writeback = Writeback::default();
        loop {
            if let Some(value) = flush.wait(LOOK_INTERVAL)? {
                return Ok(value);
            }
            if writeback.has_advanced() {
                self.report(Totals::default(), None);
            }
            self.check_interrupt()?;
        }
    }

    /// Drops files from the page cache. One that cannot be opened is left for the run to report.
    pub fn evict(&mut self, count: u64, path_of: impl Fn(u64) -> PathBuf + Sync) -> Result<()> {
        self.begin_stage("evicting the files");
        for first in (0..count).step_by(AT_A_TIME as usize) {
            let files = (first..count.min(first + AT_A_TIME)).collect();
            self.in_parallel_among(files, (first, count), |file| {
                let _ = page_cache::evict(&path_of(file));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Makes a blocking call for each of the files under `root`, and hands the results on in their
    /// order. Only a few are held at a time.
    pub fn for_each_file<T: Send>(
        &mut self,
        root: &Path,
        names: &Names,
        call: impl Fn(&Path) -> Result<T> + Sync,
        mut take: impl FnMut(u64, T) -> Result<()>,
    ) -> Result<()> {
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
    pub fn in_parallel<File: Send, T: Send>(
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
        progress: (u64, u64),
        call: impl Fn(File) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let count = files.len();
        let left = Mutex::new(files.into_iter());
        let results = Mutex::new(Vec::with_capacity(count));
        self.call_in_parallel(count, progress, &|| {
            let file = left.lock().ok()?.next()?;
            Some(call(file).map(|value| results.lock().expect(NO_PANIC).push(value)))
        })?;
        Ok(results.into_inner().expect(NO_PANIC))
    }

    /// Makes the call until it returns `None`, as it will after `count` times. Threads and channels
    /// take long to compile, so this does not know what the call works on.
    fn call_in_parallel(
        &mut self,
        count: usize,
        (done, all): (u64, u64),
        call: &(dyn Fn() -> Option<Result<()>> + Sync),
    ) -> Result<()> {
        let stop = AtomicBool::new(false);
        let next = || if stop.load(Ordering::Relaxed) { None } else { call() };
        let (report, results) = mpsc::channel();
        std::thread::scope(|scope| {
            let started = spawn_helpers(scope, helpers_allowed(count.min(THREADS)), move || {
                let _ = std::iter::from_fn(next).try_for_each(|result| report.send(result).ok());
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
