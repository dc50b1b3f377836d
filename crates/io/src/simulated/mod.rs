//! A storage with virtual time, so that tests have exact expected values.
//!
//! Requests wait out the latency side by side, then queue for one pipe of fixed bandwidth. Opens
//! and transfers can also be rationed, and a cache can spare reads the pipe.
//! Each store has a time and a pipe of its own, unless the simulator has a `Clock` for all.

mod shared;

pub use shared::Clock;

use crate::null::Sizes;
use crate::{
    Action, Backend, BufferPool, Capacity, Completion, Failure, Handle, Object, Operation, Request,
    Store, Then, Waker,
};
use feedbench_core::clock::{self, NEVER, Nanos};
use feedbench_core::seed;
pub use rustix::io::Errno;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Fails(Operation, Errno),
    HasSize(u64),
    /// Its requests never complete.
    Hangs,
}

#[derive(Clone, Debug, Default)]
pub struct Simulator {
    /// Unlimited if `None`.
    pub bytes_per_second: Option<f64>,
    pub transfers_per_second: Option<f64>,
    pub opens_per_second: Option<f64>,
    /// In this stretch of the ledger's time, the bandwidth is multiplied by the factor.
    pub slowdown: Option<(Range<Nanos>, f64)>,
    /// The size of a first-in, first-out cache, and the bandwidth at which it serves them again.
    pub cache: Option<(u64, f64)>,
    /// Each transfer takes up to this much longer, drawn evenly.
    pub jitter: Nanos,
    pub open_time: Nanos,
    pub transfer_latency: Nanos,
    pub sync_time: Nanos,
    /// The time of each action that goes by name.
    pub metadata_time: Nanos,
    /// If false, a name that was never written stands for a file of the size that was hinted.
    pub starts_empty: bool,
    /// A write that would take the objects beyond this fails with ENOSPC.
    pub space_bytes: Option<u64>,
    /// Each applies to the objects whose names contain the text.
    pub faults: Vec<(String, Fault)>,
    /// A seed, and the share of transfers and actions by name that fail with EIO.
    pub random_errors: Option<(u64, f64)>,
    pub ledger: Arc<Mutex<Ledger>>,
    pub shared: Option<Arc<Clock>>,
}

/// The storage's own account of what happened to it.
#[derive(Debug, Default)]
pub struct Ledger {
    /// The virtual time and name of each open for reading, in order.
    pub opened: Vec<(Nanos, String)>,
    /// The objects that were written, and their sizes.
    pub objects: BTreeMap<String, u64>,
    pub folders: BTreeSet<String>,
    pub syncs: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
    pub most_in_flight: usize,
    /// The virtual time of all stores so far.
    pub time: Nanos,
    /// For each range that was read, by its file and offset: `cache_filled` when it last missed.
    cached: HashMap<(String, u64), u64>,
    /// The bytes of all reads that missed the cache.
    cache_filled: u64,
}

impl Ledger {
    /// Returns true if a cache of this size still held the range. It does afterwards.
    fn read_through_cache(&mut self, range: (String, u64), bytes: u64, cache_bytes: u64) -> bool {
        let filled = self.cache_filled;
        let is_hit = self.cached.get(&range).is_some_and(|then| filled - then <= cache_bytes);
        if !is_hit {
            self.cached.insert(range, filled);
            self.cache_filled += bytes;
        }
        is_hit
    }

    /// Counts the files and folders directly in `folder`.
    fn entries(&self, folder: &str) -> u64 {
        let is_inside =
            |name: &&String| name.rsplit_once('/').map_or("", |(parent, _)| parent) == folder;
        self.objects.keys().chain(&self.folders).filter(is_inside).count() as u64
    }

    /// Carries out an action that goes by name.
    fn apply(&mut self, action: &Action<'_>, name: &str, size_hint: u64) -> Result<(), Errno> {
        match action {
            Action::Delete => drop(self.objects.remove(name)),
            Action::Rename { to } => {
                let size = self.objects.remove(name).unwrap_or(size_hint);
                self.objects.insert(String::from_utf8_lossy(to).into_owned(), size);
            }
            Action::MakeDir if !self.folders.insert(name.into()) => return Err(Errno::EXIST),
            Action::RemoveDir if self.entries(name) > 0 => return Err(Errno::NOTEMPTY),
            Action::RemoveDir => drop(self.folders.remove(name)),
            _ => {}
        }
        Ok(())
    }

    fn holds(&self, name: &str) -> bool {
        name.is_empty() || self.objects.contains_key(name) || self.folders.contains(name)
    }
}

impl Simulator {
    pub fn with_bandwidth(bytes_per_second: f64) -> Self {
        Self { bytes_per_second: Some(bytes_per_second), ..Self::default() }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().expect("no holder of the ledger panics")
    }

    fn fault_of(&self, name: &str) -> Option<Fault> {
        self.faults.iter().find(|(part, _)| name.contains(part)).map(|(_, fault)| *fault)
    }
}

impl Backend for Simulator {
    fn connect(&self, _: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>> {
        let mut store = SimulatedStore { model: self.clone(), ..SimulatedStore::default() };
        if let Some(clock) = &self.shared {
            store.queues = clock.queues.clone();
            store.seat = Some(clock.join(waker));
        }
        Ok(Box::new(store))
    }

    fn has_virtual_time(&self) -> bool {
        true
    }
}

/// Serves one request at a time, in the order of their submission.
#[derive(Debug, Default)]
struct Queue {
    free_at: Nanos,
}

impl Queue {
    /// Returns when so much work, which arrives at `time`, is done.
    fn serve(&mut self, time: Nanos, work: f64, per_second: Option<f64>) -> Nanos {
        let Some(rate) = per_second else { return time };
        self.free_at = time.max(self.free_at) + clock::from_seconds(work / rate);
        self.free_at
    }
}

#[derive(Debug, Default)]
struct Queues {
    pipe: Queue,
    cache: Queue,
    transfers: Queue,
    opens: Queue,
}

#[derive(Default)]
struct SimulatedStore {
    model: Simulator,
    sizes: Sizes,
    buffers: BufferPool,
    names: HashMap<u32, String>,
    now: Nanos,
    queues: Arc<Mutex<Queues>>,
    seat: Option<shared::Seat>,
    submitted: u64,
    /// By time of completion, then order of submission.
    pending: BTreeMap<(Nanos, u64), Completion>,
}

impl SimulatedStore {
    fn failure(&self, request: &Request<'_>, name: &str, fault: Option<Fault>) -> Option<Failure> {
        let is_named = request.action.goes_by_name();
        let opens = matches!(request.object, Object::Existing { .. }) && !is_named;
        let needs_object = opens || is_named && !matches!(request.action, Action::MakeDir);
        if needs_object && self.model.starts_empty && !self.model.ledger().holds(name) {
            let operation = if opens { Operation::Open } else { request.operation() };
            return Some(Failure::System(operation, Errno::NOENT));
        }
        let is_transfer = matches!(request.action, Action::Read(_) | Action::Write(_));
        let action = (is_transfer || is_named).then(|| request.operation());
        if let (Some(operation), Some((seed, share))) = (action, self.model.random_errors)
            && seed::unit_interval(seed::derive(seed, self.submitted)) < share
        {
            return Some(Failure::System(operation, Errno::IO));
        }
        if let (Action::Write(more), Some(space)) = (&request.action, self.model.space_bytes)
            && self.model.ledger().objects.values().sum::<u64>() + more.len as u64 > space
        {
            return Some(Failure::System(Operation::Write, Errno::NOSPC));
        }
        let Some(Fault::Fails(operation, errno)) = fault else { return None };
        let happens = match operation {
            Operation::Open => matches!(request.object, Object::Existing { .. }),
            Operation::Create => matches!(request.object, Object::New { .. }),
            Operation::Sync => {
                request.then == Then::Commit || matches!(request.action, Action::Sync)
            }
            Operation::Close => request.then != Then::KeepOpen,
            _ => action == Some(operation),
        };
        happens.then_some(Failure::System(operation, errno))
    }

    /// Fills in the request's times, and returns when it ends.
    fn schedule(&mut self, done: &mut Completion, is_cached: bool) -> Nanos {
        let model = &self.model;
        let mut queues = self.queues.lock().expect("no holder of the queues panics");
        let mut end = self.now;
        if let Some(time) = &mut done.open_time {
            end = queues.opens.serve(end, 1.0, model.opens_per_second) + model.open_time;
            *time = end - self.now;
        }
        if let Some(time) = &mut done.transfer_time {
            let start = end;
            let bytes = (done.read_bytes + done.written_bytes) as f64;
            end = queues.transfers.serve(
                end + model.transfer_latency,
                1.0,
                model.transfers_per_second,
            );
            let slowdown = model.slowdown.as_ref().filter(|it| it.0.contains(&model.ledger().time));
            let bandwidth =
                model.bytes_per_second.map(|rate| rate * slowdown.map_or(1.0, |it| it.1));
            end = match model.cache.filter(|_| is_cached) {
                Some((_, rate)) => queues.cache.serve(end, bytes, Some(rate)),
                None => queues.pipe.serve(end, bytes, bandwidth),
            };
            end += seed::mix(self.submitted).checked_rem(model.jitter).unwrap_or(0);
            *time = end - start;
        }
        done.sync_time = done.sync_time.map(|_| self.model.sync_time);
        done.metadata_time = done.metadata_time.map(|_| self.model.metadata_time);
        end + done.sync_time.unwrap_or(0) + done.metadata_time.unwrap_or(0)
    }
}

impl Store for SimulatedStore {
    fn now(&self) -> Nanos {
        self.seat.as_ref().map_or(self.now, shared::Seat::now)
    }

    fn buffers(&mut self) -> &mut BufferPool {
        &mut self.buffers
    }

    fn submit(&mut self, mut request: Request<'_>) {
        self.now = self.now();
        self.submitted += 1;
        if !request.is_well_formed() {
            self.pending.insert((self.now, self.submitted), request.refuse_as_malformed());
            return;
        }
        let name = match request.object {
            Object::Existing { name, .. } | Object::New { name, .. } => {
                String::from_utf8_lossy(name).into_owned()
            }
            Object::Open(Handle(key)) => self.names[&key].clone(),
        };
        let fault = self.model.fault_of(&name);
        let mut failure = self.failure(&request, &name, fault);
        let operation = request.operation();
        let removes = request.then == Then::Abort && !request.action.goes_by_name();
        let mut ledger = self.model.ledger();
        match &mut request.object {
            Object::Existing { size_hint, .. } => {
                *size_hint = match fault {
                    _ if operation == Operation::List => ledger.entries(&name),
                    Some(Fault::HasSize(size)) => size,
                    _ => ledger.objects.get(&name).copied().unwrap_or(*size_hint),
                };
                if !request.action.goes_by_name() {
                    ledger.opened.push((self.now, name.clone()));
                } else if failure.is_none() {
                    let applied = ledger.apply(&request.action, &name, *size_hint);
                    failure = applied.err().map(|errno| Failure::System(operation, errno));
                }
            }
            Object::New { .. } => drop(ledger.objects.insert(name.clone(), 0)),
            _ => {}
        }
        let offset =
            if let Action::Read(read) = &request.action { Some(read.offset) } else { None };
        let mut done = Completion::default();
        self.sizes.answer(request, &mut done);
        let is_cached = self.model.cache.zip(offset).is_some_and(|((bytes, _), offset)| {
            ledger.read_through_cache((name.clone(), offset), done.read_bytes, bytes)
        });
        if failure.is_some() {
            done.failure = failure;
            done.read_bytes = 0;
            done.written_bytes = 0;
        }
        ledger.read_bytes += done.read_bytes;
        ledger.written_bytes += done.written_bytes;
        ledger.syncs += u64::from(done.sync_time.is_some());
        ledger.most_in_flight = ledger.most_in_flight.max(self.pending.len() + 1);
        if removes {
            ledger.objects.remove(&name);
        } else if let Some(size) = ledger.objects.get_mut(&name) {
            *size += done.written_bytes;
        }
        drop(ledger);
        self.names.extend(done.handle.map(|handle| (handle.0, name)));
        let end = if matches!(fault, Some(Fault::Hangs)) {
            NEVER
        } else {
            self.schedule(&mut done, is_cached)
        };
        self.pending.insert((end, self.submitted), done);
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        let next = self.pending.first_key_value().map_or(NEVER, |(key, _)| key.0);
        if let Some(seat) = &self.seat {
            self.now = seat.wait_until(next.min(until));
            self.model.ledger().time = self.now;
        } else {
            let passed = next.min(until).saturating_sub(self.now);
            self.now += passed;
            self.model.ledger().time += passed;
        }
        while let Some(first) = self.pending.first_entry().filter(|first| first.key().0 <= self.now)
        {
            done.push(first.remove());
        }
        Ok(())
    }

    fn close_all(&mut self) {
        self.sizes = Sizes::default();
    }
}
