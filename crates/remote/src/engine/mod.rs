//! A bucket behind the store interface. Each reactor has its own runtime and connections.
//!
//! A new object's writes are its parts, so all but the last fill a whole buffer.

mod job;
#[cfg(test)]
mod tests;

pub use job::RANGE_BYTES;

use crate::client::{Access, Client, end_writes};
use feedbench_core::clock::{self, Nanos, SECOND};
use feedbench_io::{
    Action, Backend, BufferPool, Capacity, Completion, Handle, Object, Request, Slab, Store, Then,
    Waker,
};
use job::{Finished, Job, OpenObject, Work};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::unix::pipe::Receiver;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

/// A reactor that is stopped has four seconds, and waits for its requests during the first.
const FINISHING_TIME: Duration = Duration::from_secs(1);
/// A run that is ending waits no longer than this for its unfinished uploads to be aborted.
const ABORT_TIME: Duration = Duration::from_secs(2);

pub struct Engine(pub Arc<Access>);

impl Backend for Engine {
    fn connect(&self, capacity: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>> {
        let runtime = crate::runtime()?;
        let timer = timerfd_create(
            TimerfdClockId::Monotonic,
            TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC,
        )?;
        let (waker, timer) = {
            let _inside = runtime.enter();
            let waker = waker.as_fd().try_clone_to_owned()?;
            (Receiver::from_owned_fd_unchecked(waker)?, Receiver::from_owned_fd_unchecked(timer)?)
        };
        Ok(Box::new(BucketStore {
            clients: self.0.clients(&self.0.policy).map_err(io::Error::other)?.into(),
            buffers: BufferPool::new(capacity.buffers, capacity.buffer_bytes)?,
            part_bytes: capacity.buffer_bytes,
            open: Slab::default(),
            running: JoinSet::new(),
            refused: Vec::new(),
            // So that reactors do not all begin with the first endpoint.
            turn: getrandom::u32().unwrap_or(0) as usize,
            waker,
            timer,
            runtime,
        }))
    }
}

struct BucketStore {
    clients: Arc<[Client]>,
    buffers: BufferPool,
    part_bytes: usize,
    /// From an object's first request on, so that `close_all` knows every upload.
    open: Slab<Option<Arc<OpenObject>>>,
    running: JoinSet<Finished>,
    refused: Vec<Completion>,
    turn: usize,
    waker: Receiver,
    /// The runtime's own timers go by whole milliseconds.
    timer: Receiver,
    runtime: Runtime,
}

/// Waits until an eventfd or a timerfd has counted, and resets it. Both read like a pipe.
async fn ticked(counter: &Receiver) -> io::Result<()> {
    loop {
        counter.readable().await?;
        match counter.try_read(&mut [0; 8]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            read => return read.map(drop),
        }
    }
}

impl BucketStore {
    /// Runs the requests until one ends, the waker is called or `span` is over.
    fn wait(&mut self, span: Nanos) -> io::Result<Option<Finished>> {
        let it_value = Timespec { tv_sec: (span / SECOND) as _, tv_nsec: (span % SECOND) as _ };
        let once = Itimerspec { it_value, it_interval: Timespec::default() };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
        let Self { running, waker, timer, runtime, .. } = self;
        runtime.block_on(async {
            tokio::select! {
                biased;
                Some(finished) = running.join_next() => Ok(Some(finished?)),
                woken = ticked(waker) => woken.map(|()| None),
                due = ticked(timer) => due.map(|()| None),
            }
        })
    }

    /// Returns why a bucket cannot serve the request, if it cannot.
    fn objection(&self, request: &Request<'_>) -> Option<&'static str> {
        let is_new = match request.object {
            Object::Existing { .. } => false,
            Object::New { .. } => true,
            Object::Open(handle) => self.open[handle.0].as_ref().is_some_and(|open| open.is_new),
        };
        let stays_open = matches!(request.then, Then::KeepOpen | Then::CloseAtEnd);
        match (&request.action, request.object) {
            (Action::Write(_), _) if !is_new => Some("an object cannot be changed in place"),
            (Action::Read(_), _) if is_new => {
                Some("an upload cannot be read before it is complete")
            }
            (Action::Sync, _) if is_new && stays_open => {
                Some("an upload is durable only when it is complete")
            }
            (Action::Nothing, Object::New { .. }) if stays_open => {
                Some("an upload must begin with a write")
            }
            _ => None,
        }
    }

    fn settle(&mut self, Finished { mut done, handle, stays_open }: Finished) -> Completion {
        if stays_open {
            done.handle = Some(handle);
        } else {
            self.open[handle.0] = None;
            self.open.release(handle.0);
        }
        done
    }
}

impl Store for BucketStore {
    fn now(&self) -> Nanos {
        clock::now()
    }

    fn buffers(&mut self) -> &mut BufferPool {
        &mut self.buffers
    }

    fn submit(&mut self, request: Request<'_>) {
        if !request.is_well_formed() {
            return self.refused.push(request.refuse_as_malformed());
        }
        if let Some(why) = self.objection(&request) {
            return self.refused.push(request.refuse(why));
        }
        let Request { tag, object, action, mut then } = request;
        if action.goes_by_name()
            || matches!((&action, object), (Action::Sync, Object::Existing { .. }))
        {
            then = Then::Close;
        }
        let work = Work::of(action, object, then);
        self.turn = (self.turn + 1) % self.clients.len();
        let mut begin = |name: &[u8], size, is_new| {
            let key = self.open.acquire();
            let name = String::from_utf8_lossy(name).into();
            self.open[key] = Some(Arc::new(OpenObject::new(name, size, is_new, self.turn)));
            Handle(key)
        };
        let (handle, opens) = match object {
            Object::Existing { name, size_hint } => (begin(name, size_hint, false), true),
            Object::New { name, .. } => (begin(name, 0, true), true),
            Object::Open(handle) => (handle, false),
        };
        let object = self.open[handle.0].clone().expect("a handle is used only while it is open");
        let clients = self.clients.clone();
        let turn = self.turn;
        let part_bytes = self.part_bytes;
        let job =
            Job { clients, turn, part_bytes, object, handle, opens, then, began: clock::now() };
        self.running.spawn_on(job.run(tag, work), self.runtime.handle());
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        let until = if self.refused.is_empty() { until } else { 0 };
        done.append(&mut self.refused);
        let mut first = match until.saturating_sub(clock::now()) {
            0 => {
                self.runtime.block_on(tokio::task::yield_now());
                None
            }
            span => self.wait(span)?,
        };
        while let Some(finished) = first.take().map(Ok).or_else(|| self.running.try_join_next()) {
            done.push(self.settle(finished?));
        }
        Ok(())
    }

    fn close_all(&mut self) {
        let open: Vec<_> = self.open.drain().flatten().collect();
        self.runtime.block_on(async {
            if open.iter().any(|object| object.is_new) {
                end_writes(&mut self.running, FINISHING_TIME).await;
            }
            self.running.shutdown().await;
            let aborts = open.iter().map(|object| object.abandon(&self.clients));
            let _ = tokio::time::timeout(ABORT_TIME, futures_util::future::join_all(aborts)).await;
        });
    }

    fn can_cancel(&self) -> bool {
        true
    }
}
