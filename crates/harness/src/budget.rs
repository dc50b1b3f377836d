//! How many requests can be in flight, given this host's memory, descriptors and threads.

use crate::Share;
use feedbench_core::units::{GIB, KIB, MIB, show_count, show_size};
use feedbench_core::{Error, Result};
use feedbench_host::{cpus, limits};
use feedbench_io::Capacity;
use feedbench_io::local::{Caching, Engine, Local};
use feedbench_plan::Storage;
use feedbench_plan::uri::Bucket;

/// Buffers take at most this part of the available memory, unless the user says otherwise.
const MEMORY_DIVISOR: u64 = 4;
/// For the process's own files and threads, and each reactor's.
const SPARE: u64 = 16;
const SPARE_PER_REACTOR: u64 = 4;
/// Beyond this, scheduling the threads costs more than their concurrency gains.
const MOST_THREADS: u64 = 16_384;
/// A thread's stacks, in the kernel and outside it. They get the same part of the memory as buffers.
const THREAD_BYTES: u64 = 64 * KIB;
/// With fewer to a ring, opens and fsyncs may wait for each other.
const AMPLE_WORKERS: u64 = 64;
/// `null://` answers at once, so more requests in flight would only take memory.
const NULL_REQUESTS_PER_REACTOR: u64 = 1024;
const ASSUMED_CACHE_BYTES: u64 = 64 * MIB;

/// What a workload would like.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// Accelerators, ranks or the like. Each lives on one reactor.
    pub actors: u64,
    pub requests_per_actor: u64,
    /// With fewer for each actor, the workload cannot run; 0 if actors can take turns.
    pub least_per_actor: u64,
    /// 0 if no request moves data.
    pub buffer_bytes: usize,
}

impl Demand {
    pub fn memory_bytes(&self) -> u64 {
        (self.actors * self.requests_per_actor).saturating_mul(self.buffer_bytes as u64)
    }
}

pub struct Grant {
    pub capacity: Capacity,
    /// For each reactor.
    pub wanted: u64,
    /// Why less was granted, where that matters.
    pub cut: Option<String>,
}

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    memory_bytes: Option<u64>,
    open_files: Option<u64>,
    threads: Option<u64>,
    threads_in_memory: Option<u64>,
    /// Where only the few calls that block take a thread.
    workers: Option<u64>,
    answers_at_once: bool,
    /// Each request is a reactor of its own, so the limits already allow for what that takes.
    reactor_each: bool,
    /// Buffers rotate through this much, so that they cannot stay in the processor's cache.
    rotation_bytes: u64,
}

fn rotation_bytes() -> u64 {
    2 * cpus::last_level_cache_bytes().unwrap_or(ASSUMED_CACHE_BYTES)
}

impl Budget {
    pub fn dataless(answers_at_once: bool) -> Self {
        Self { answers_at_once, ..Self::default() }
    }

    pub fn buffer_memory(storage: &Storage, share: &Share) -> Result<u64> {
        match (storage.buffer_memory_bytes, share.available_memory()) {
            (Some(asked), Some(available)) if asked > available => Err(Error::input(format!(
                "--buffer-memory {} is more than the {} available",
                show_size(asked as f64),
                show_size(available as f64)
            ))),
            (Some(asked), _) => Ok(asked),
            (None, available) => Ok(available.map_or(GIB, |bytes| bytes / MEMORY_DIVISOR)),
        }
    }

    /// For a workload that sees to its buffers itself.
    pub fn of_requests(thread_each: bool, share: &Share) -> Self {
        let memory = share.available_memory().filter(|_| thread_each);
        Self {
            open_files: share.open_files(),
            threads: thread_each.then(|| share.threads().unwrap_or(u64::MAX).min(MOST_THREADS)),
            threads_in_memory: memory.map(|bytes| bytes / MEMORY_DIVISOR / THREAD_BYTES),
            // The rest is for the threads that work beside the reactors.
            workers: share.threads().filter(|_| !thread_each).map(|all| all / 2),
            ..Self::default()
        }
    }

    pub fn of_host(local: &Local, storage: &Storage, share: &Share) -> Result<Self> {
        let thread_each =
            local.engine != Engine::Uring || local.remote || local.caching == Caching::Buffered;
        let reactor_each = local.engine == Engine::Blocking;
        // A reactor has a descriptor for its waker and for each mount, beside that of its file.
        let descriptors = if reactor_each { 2 + local.roots.len() as u64 } else { 1 };
        Ok(Self {
            memory_bytes: Some(Self::buffer_memory(storage, share)?),
            open_files: share
                .open_files()
                .map(|limit| SPARE + limit.saturating_sub(SPARE) / descriptors),
            reactor_each,
            rotation_bytes: rotation_bytes(),
            ..Self::of_requests(thread_each, share)
        })
    }

    /// For reads whose data has passed through the page cache, and so has reached DRAM already.
    pub fn without_rotation(self) -> Self {
        Self { rotation_bytes: 0, ..self }
    }

    pub fn of_bucket(
        bucket: &Bucket,
        demand: &Demand,
        storage: &Storage,
        share: &Share,
    ) -> Result<Self> {
        // A request is a connection for each of its ranges, and leaves idle ones at each endpoint.
        let ranges = demand.buffer_bytes.div_ceil(feedbench_remote::RANGE_BYTES).max(1);
        let connections = (ranges * bucket.endpoints.len().max(1)) as u64;
        Ok(Self {
            memory_bytes: Some(Self::buffer_memory(storage, share)?),
            open_files: share.open_files().map(|limit| limit / connections),
            rotation_bytes: rotation_bytes(),
            ..Self::default()
        })
    }

    pub fn grant(&self, demand: &Demand, reactors: usize, cpus: &[usize]) -> Result<Grant> {
        let reactors = reactors as u64;
        let buffer_bytes = demand.buffer_bytes as u64;
        let actors = demand.actors.div_ceil(reactors);
        let wanted = actors * demand.requests_per_actor;
        let least = actors * demand.least_per_actor;
        let of_reactors = if self.reactor_each { 0 } else { SPARE_PER_REACTOR * reactors };
        let spare = |limit: u64| limit.saturating_sub(SPARE + of_reactors);
        let limits = [
            (
                self.memory_bytes.and_then(|bytes| bytes.checked_div(buffer_bytes)),
                "memory for buffers",
                "raise --buffer-memory",
            ),
            (self.open_files.map(spare), "limit of open files", "raise ulimit -n"),
            (
                self.threads.map(spare),
                "limit of threads",
                "raise ulimit -u or the container's pids.max, or add client hosts",
            ),
            (
                self.threads_in_memory,
                "memory for threads",
                "free some memory, or raise the container's limit",
            ),
        ];
        let tightest =
            limits.into_iter().filter_map(|(all, what, how)| Some((all?, what, how))).min();
        let mut requests = wanted;
        let mut cut = None;
        if let Some((most, what, remedy)) = tightest.filter(|limit| limit.0 / reactors < wanted) {
            let allowed = most / reactors;
            let [all, needed, liked] =
                [allowed, least.max(1), wanted].map(|n| show_count(n * reactors));
            if allowed < least.max(1) {
                return Err(Error::input(format!(
                    "the {what} allows {} requests in flight, and this needs {needed}; {remedy}",
                    show_count(most)
                )));
            }
            requests = allowed;
            cut = Some(format!(
                "The {what} allows {all} requests in flight, of the {liked} that the workload \
                 would make. Storage with long latencies may look slower than it is; {remedy}."
            ));
        }
        let workers =
            self.workers.map_or(requests, |all| (all / reactors).clamp(1, requests.max(1)));
        if workers < requests.min(AMPLE_WORKERS) {
            cut.get_or_insert(format!(
                "The limit of threads allows only {} opens and fsyncs at a time. The storage may \
                 look slower than it is; {}.",
                show_count(workers * reactors),
                limits::MORE_THREADS
            ));
        }
        if self.answers_at_once {
            requests = requests.min(NULL_REQUESTS_PER_REACTOR.max(least));
        }
        let buffers = self.memory_bytes.filter(|_| buffer_bytes > 0).map_or(0, |memory| {
            requests.max(self.rotation_bytes.min(memory) / reactors / buffer_bytes)
        });
        let capacity = Capacity {
            requests: requests as usize,
            workers: workers as usize,
            buffers: buffers as usize,
            buffer_bytes: demand.buffer_bytes,
            cpus: cpus.to_vec(),
        };
        Ok(Grant { capacity, wanted, cut })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEMAND: Demand =
        Demand { actors: 4, requests_per_actor: 8, least_per_actor: 2, buffer_bytes: 1 << 20 };

    fn with_memory(mib: u64) -> Budget {
        Budget { memory_bytes: Some(mib * MIB), rotation_bytes: 100 * MIB, ..Budget::default() }
    }

    #[test]
    fn buffers_rotate_beyond_the_requests_in_flight() {
        let grant = with_memory(1000).grant(&DEMAND, 2, &[]).unwrap();
        assert_eq!((grant.capacity.requests, grant.capacity.buffers, grant.cut), (16, 50, None));
    }

    #[test]
    fn the_tightest_limit_cuts_and_is_named() {
        let grant = with_memory(20).grant(&DEMAND, 2, &[]).unwrap();
        assert_eq!((grant.capacity.requests, grant.capacity.buffers), (10, 10));
        assert!(grant.cut.unwrap().contains("buffers allows 20 requests in flight, of the 32"));
        let few_files = Budget { open_files: Some(36), ..with_memory(20) };
        assert!(few_files.grant(&DEMAND, 2, &[]).unwrap().cut.unwrap().contains("ulimit -n"));
        assert!(with_memory(7).grant(&DEMAND, 2, &[]).is_err());
    }

    #[test]
    fn few_threads_cut_the_workers_and_not_the_requests() {
        let grant =
            Budget { workers: Some(6), ..with_memory(1000) }.grant(&DEMAND, 2, &[]).unwrap();
        assert_eq!((grant.capacity.requests, grant.capacity.workers), (16, 3));
        assert!(grant.cut.unwrap().contains("only 6 opens and fsyncs"));
    }
}
