//! Resource limits of the process. `None` means unlimited.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::io::{self, ErrorKind};
use std::sync::OnceLock;
use std::thread::{Builder, JoinHandle, Scope, ScopedJoinHandle};
use std::time::Duration;

pub const MORE_THREADS: &str =
    "raise the limit of threads (ulimit -u, or the container's pids.max)";
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const RETRIES: u32 = 150;

/// Raises the soft limits that cap concurrency to their hard limits, which needs no privilege.
pub fn raise() {
    for resource in [Resource::Nofile, Resource::Memlock, Resource::Nproc] {
        let maximum = getrlimit(resource).maximum;
        // Callers read back what is in force, so a refusal needs no handling here.
        let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    }
}

pub fn open_files() -> Option<u64> {
    getrlimit(Resource::Nofile).current
}

pub fn threads() -> Option<u64> {
    // Asked once, before our own threads count against it.
    static IN_CGROUP: OnceLock<Option<u64>> = OnceLock::new();
    let in_cgroup = *IN_CGROUP.get_or_init(crate::cgroup::spare_tasks);
    getrlimit(Resource::Nproc).current.into_iter().chain(in_cgroup).min()
}

/// The system's own words for a thread that it refuses name no cause.
pub fn no_thread(error: io::Error) -> io::Error {
    io::Error::other(format!("cannot start a thread: {error}; {MORE_THREADS}"))
}

pub fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    Builder::new().spawn(work).map_err(no_thread)
}

pub fn spawn_in<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    Builder::new().spawn_scoped(scope, work).map_err(no_thread)
}

/// Tries again for a moment: threads and rings count against their limits until after their end.
pub fn retry<T>(mut take: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for _ in 0..RETRIES {
        match take() {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::OutOfMemory) =>
            {
                std::thread::sleep(RETRY_INTERVAL);
            }
            taken => return taken,
        }
    }
    take()
}
