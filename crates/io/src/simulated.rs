//! A storage with virtual time, so that tests have exact expected values.
//!
//! Requests wait out the latency side by side, then queue for one pipe of fixed bandwidth.
//! Time belongs to one store, so a simulation has one reactor.

use crate::null::Sizes;
use crate::{
    Action, Backend, BufferPool, Capacity, Completion, Failure, Handle, Object, Operation, Request,
    Store, Then, Waker,
};
use feedbench_core::clock::{self, NEVER, Nanos};
use feedbench_core::seed;
pub use rustix::io::Errno;
use std::collections::{BTreeMap, HashMap};
use std::io;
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
    pub open_time: Nanos,
    pub transfer_latency: Nanos,
    pub sync_time: Nanos,
    /// A write that would take the objects beyond this fails with ENOSPC.
    pub space_bytes: Option<u64>,
    /// Each applies to the objects whose names contain the text.
    pub faults: Vec<(String, Fault)>,
    /// A seed, and the share of transfers that fail with EIO.
    pub random_errors: Option<(u64, f64)>,
    pub ledger: Arc<Mutex<Ledger>>,
}

/// The storage's own account of what happened to it.
#[derive(Debug, Default)]
pub struct Ledger {
    /// The virtual time and name of each open for reading, in order.
    pub opened: Vec<(Nanos, String)>,
    /// The objects that were written, and their sizes.
    pub objects: BTreeMap<String, u64>,
    pub syncs: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
    pub most_in_flight: usize,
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
    fn connect(&self, _: &Capacity, _: Waker) -> io::Result<Box<dyn Store>> {
        Ok(Box::new(SimulatedStore { model: self.clone(), ..SimulatedStore::default() }))
    }
}

#[derive(Default)]
struct SimulatedStore {
    model: Simulator,
    sizes: Sizes,
    buffers: BufferPool,
    names: HashMap<u32, String>,
    now: Nanos,
    pipe_free_at: Nanos,
    submitted: u64,
    /// By time of completion, then order of submission.
    pending: BTreeMap<(Nanos, u64), Completion>,
}

impl SimulatedStore {
    fn failure(&self, request: &Request<'_>, fault: Option<Fault>) -> Option<Failure> {
        let transfer = match request.action {
            Action::Read(_) => Some(Operation::Read),
            Action::Write(_) => Some(Operation::Write),
            Action::Delete => Some(Operation::Delete),
            Action::Nothing => None,
        };
        if let (Some(operation), Some((seed, share))) = (transfer, self.model.random_errors)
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
            Operation::Sync => request.then == Then::Commit,
            Operation::Close => request.then != Then::KeepOpen,
            _ => transfer == Some(operation),
        };
        happens.then_some(Failure::System(operation, errno))
    }

    /// Fills in the request's times, and returns when it ends.
    fn schedule(&mut self, done: &mut Completion) -> Nanos {
        done.open_time = done.open_time.map(|_| self.model.open_time);
        let mut end = self.now + done.open_time.unwrap_or(0);
        if let Some(time) = &mut done.transfer_time {
            let start = end;
            end += self.model.transfer_latency;
            if let Some(rate) = self.model.bytes_per_second {
                let busy =
                    clock::from_seconds((done.read_bytes + done.written_bytes) as f64 / rate);
                end = end.max(self.pipe_free_at) + busy;
                self.pipe_free_at = end;
            }
            *time = end - start;
        }
        done.sync_time = done.sync_time.map(|_| self.model.sync_time);
        end + done.sync_time.unwrap_or(0)
    }
}

impl Store for SimulatedStore {
    fn now(&self) -> Nanos {
        self.now
    }

    fn buffers(&mut self) -> &mut BufferPool {
        &mut self.buffers
    }

    fn submit(&mut self, mut request: Request<'_>) {
        self.submitted += 1;
        let name = match request.object {
            Object::Existing { name, .. } | Object::New { name, .. } => {
                String::from_utf8_lossy(name).into_owned()
            }
            Object::Open(Handle(key)) => self.names[&key].clone(),
        };
        let fault = self.model.fault_of(&name);
        let failure = self.failure(&request, fault);
        let removes = matches!(request.action, Action::Delete) || request.then == Then::Abort;
        let mut ledger = self.model.ledger();
        match &mut request.object {
            Object::Existing { size_hint, .. } if !removes => {
                *size_hint = match fault {
                    Some(Fault::HasSize(size)) => size,
                    _ => ledger.objects.get(&name).copied().unwrap_or(*size_hint),
                };
                ledger.opened.push((self.now, name.clone()));
            }
            Object::New { .. } => drop(ledger.objects.insert(name.clone(), 0)),
            _ => {}
        }
        let mut done = self.sizes.answer(request);
        if failure.is_some() {
            (done.failure, done.read_bytes, done.written_bytes) = (failure, 0, 0);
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
        let end =
            if matches!(fault, Some(Fault::Hangs)) { NEVER } else { self.schedule(&mut done) };
        self.pending.insert((end, self.submitted), done);
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        let next = self.pending.first_key_value().map_or(NEVER, |(key, _)| key.0);
        self.now = self.now.max(next.min(until));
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
