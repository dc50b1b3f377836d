//! Runs long work on a thread of its own, so that progress shows and signals are heard.

use feedbench_core::clock::Nanos;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::background::Background;
use feedbench_host::limits;
use feedbench_host::memory::Writeback;
use feedbench_io::reactor::{Totals, timed_out};
use feedbench_vectors::Watch;
use std::sync::Arc;
use std::time::Duration;

const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// Work that was called off gets this long to let go of its files.
const WIND_DOWN: Duration = Duration::from_secs(2);

/// The work's libraries start pools of threads, and panic if they cannot.
fn check_threads(cpus: usize) -> Result<()> {
    let needed = 3 * cpus as u64 + 8;
    match limits::threads().filter(|&allowed| allowed < needed) {
        Some(allowed) => Err(Error::input(format!(
            "this takes {needed} threads, and {allowed} are allowed; {}, or give fewer --cpus",
            limits::MORE_THREADS
        ))),
        None => Ok(()),
    }
}

/// `fraction` tells the progress where the work itself does not.
pub fn watch_by<T: Send + 'static>(
    job: &mut Job,
    io_timeout: Nanos,
    fraction: impl Fn() -> Option<f64>,
    work: impl FnOnce(&Arc<Watch>) -> Result<T> + Send + 'static,
) -> Result<T> {
    check_threads(job.usable_cpus)?;
    let watch = Arc::new(Watch::default());
    let watched = watch.clone();
    let thread = Background::start("vectors", move || work(&watched))?;
    let mut shown = String::new();
    let mut writeback = Writeback::default();
    let error = loop {
        if let Some(result) = thread.wait(LOOK_INTERVAL)? {
            return result;
        }
        let (stage, own_fraction) = watch.progress();
        if stage != shown {
            job.begin_stage(&stage);
            shown = stage;
        }
        job.report(Totals::default(), own_fraction.or_else(&fraction));
        // An fsync of a large file may rightly take long, while the data is seen to drain.
        if !watch.is_blocked_for(0) {
            writeback = Writeback::default();
        } else if writeback.has_advanced() {
            watch.note_activity();
        }
        if watch.is_blocked_for(io_timeout) {
            break timed_out("the storage", io_timeout);
        }
        if let Err(error) = job.check_interrupt() {
            break error;
        }
    };
    watch.cancel();
    let _ = thread.wait(WIND_DOWN);
    Err(error)
}

pub fn watch<T: Send + 'static>(
    job: &mut Job,
    io_timeout: Nanos,
    work: impl FnOnce(&Arc<Watch>) -> Result<T> + Send + 'static,
) -> Result<T> {
    watch_by(job, io_timeout, || None, work)
}
