//! `null://`: every request completes at once or after a fixed time, and no payload exists. It shows the client's ceiling.

use crate::{
    Action, Backend, BufferPool, Capacity, Completion, Handle, Object, Request, Slab, Store, Then,
    Waker,
};
use feedbench_core::clock::{self, Nanos};
use std::collections::VecDeque;
use std::io;

/// Answers requests from sizes alone. The simulated store adds time and faults to it.
#[derive(Default)]
pub(crate) struct Sizes(Slab<u64>);

impl Sizes {
    #[inline]
    pub(crate) fn answer(&mut self, request: Request<'_>) -> Completion {
        let mut done = Completion { tag: request.tag, ..Completion::default() };
        let handle = match request.object {
            _ if matches!(request.action, Action::Delete) => return done,
            Object::Existing { size_hint, .. } => {
                (done.size, done.open_time) = (size_hint, Some(0));
                None
            }
            Object::New { .. } => {
                done.open_time = Some(0);
                None
            }
            Object::Open(handle) => {
                done.size = self.0[handle.0];
                Some(handle)
            }
        };
        let mut at_end = false;
        match request.action {
            Action::Read(transfer) => {
                done.read_bytes =
                    done.size.saturating_sub(transfer.offset).min(transfer.len as u64);
                at_end = transfer.offset + done.read_bytes >= done.size;
                (done.buffer, done.transfer_time) = (Some(transfer.buffer), Some(0));
            }
            Action::Write(transfer) => {
                done.written_bytes = transfer.len as u64;
                (done.buffer, done.transfer_time) = (Some(transfer.buffer), Some(0));
            }
            Action::Nothing | Action::Delete => {}
        }
        done.sync_time = (request.then == Then::Commit).then_some(0);
        if request.then == Then::KeepOpen || request.then == Then::CloseAtEnd && !at_end {
            let key = handle.map_or_else(|| self.0.acquire(), |handle| handle.0);
            self.0[key] = done.size;
            done.handle = Some(Handle(key));
        } else if let Some(handle) = handle {
            self.0.release(handle.0);
        }
        done
    }
}

pub struct Null {
    /// Of every transfer, however many are in flight.
    pub latency: Nanos,
}

impl Backend for Null {
    fn connect(&self, _: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>> {
        let (sizes, buffers, finished, delayed) = Default::default();
        Ok(Box::new(NullStore { sizes, buffers, finished, delayed, latency: self.latency, waker }))
    }
}

struct NullStore {
    sizes: Sizes,
    buffers: BufferPool,
    finished: Vec<Completion>,
    /// With the times at which they end.
    delayed: VecDeque<(Nanos, Completion)>,
    latency: Nanos,
    waker: Waker,
}

impl Store for NullStore {
    fn now(&self) -> Nanos {
        clock::now()
    }

    fn buffers(&mut self) -> &mut BufferPool {
        &mut self.buffers
    }

    fn submit(&mut self, request: Request<'_>) {
        let done = self.sizes.answer(request);
        if self.latency == 0 || done.transfer_time.is_none() {
            return self.finished.push(done);
        }
        self.delayed.push_back((
            clock::now() + self.latency,
            Completion { transfer_time: Some(self.latency), ..done },
        ));
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        let next = self.delayed.front().map(|(time, _)| *time);
        if self.finished.is_empty() && next.is_none_or(|time| time > clock::now()) {
            self.waker.wait(next.map_or(until, |time| time.min(until)))?;
        }
        done.append(&mut self.finished);
        if next.is_some() {
            let now = clock::now();
            let due = self.delayed.partition_point(|(time, _)| *time <= now);
            done.extend(self.delayed.drain(..due).map(|(_, completion)| completion));
        }
        Ok(())
    }

    fn close_all(&mut self) {
        self.sizes = Sizes::default();
    }
}
