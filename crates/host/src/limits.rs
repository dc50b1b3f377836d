//! Resource limits of the process. `None` means unlimited.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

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
    getrlimit(Resource::Nproc).current
}
