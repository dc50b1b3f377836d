//! Threads that wait for buffered writes to reach the storage, and then evict them.
//!
//! The engines never sync. Without this, a short run would measure how fast memory takes writes, and
//! would read its own chunks back from the page cache.

use super::schedule::FileJob;
use super::trial::{Shared, lock};
use feedbench_core::{Error, Result, clock};
use feedbench_harness::chores::helpers_allowed;
use feedbench_host::{limits, page_cache};
use feedbench_io::Operation;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

/// Closing a file has begun its writeback already, so these mostly wait.
const THREADS: usize = 16;

pub type Flushers = Sender<(FileJob, PathBuf)>;

/// They end once all senders are gone, and are never joined, since one may be stuck on a dead mount.
/// Where `is_shared`, another host may have evicted a file by the time that its turn comes.
pub fn start(trial: &Shared, is_shared: bool) -> Result<Flushers> {
    let (sender, receiver) = mpsc::channel::<(FileJob, PathBuf)>();
    let receiver = Arc::new(Mutex::new(receiver));
    for _ in 0..helpers_allowed(THREADS) {
        let trial = trial.clone();
        let receiver = receiver.clone();
        let next = move || receiver.lock().ok()?.recv().ok();
        let work = move || {
            while let Some((job, path)) = next() {
                let began = clock::now();
                let outcome = page_cache::write_back(&path);
                let mut trial = lock(&trial);
                match outcome {
                    Err(error)
                        if !is_shared
                            || !matches!(
                                error.kind(),
                                ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle
                            ) =>
                    {
                        trial.error.get_or_insert(Operation::Write.error(path.display(), &error));
                    }
                    _ => trial.write_backs.record(clock::now() - began),
                }
                trial.settle(job, clock::now());
                trial.wake_all();
            }
        };
        let thread = std::thread::Builder::new().name("flusher".into()).spawn(work);
        thread.map_err(|error| Error::failed(limits::no_thread(error).to_string()))?;
    }
    Ok(sender)
}
