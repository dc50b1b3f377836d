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
    /// Fills in `done`, which is blank. A completion is large, so it is made where it will stay.
    #[inline]
    pub(crate) fn answer(&mut self, request: Request<'_>, done: &mut Completion) {
        if !request.is_well_formed() {
            *done = request.refuse_as_malformed();
            return;
        }
        done.tag = request.tag;
        let mut handle = None;
        match request.object {
            Object::Existing { size_hint, .. } => match request.action {
                Action::Read(_) | Action::Fstat => {
                    done.size = size_hint;
                    done.open_time = Some(0);
                }
                Action::Nothing => {
                    let may_stay_open = matches!(request.then, Then::KeepOpen | Then::CloseAtEnd);
                    done.size = if may_stay_open { size_hint } else { 0 };
                    done.open_time = Some(0);
                }
                Action::Sync => {
                    done.open_time = Some(0);
                    done.sync_time = Some(0);
                    return;
                }
                action => {
                    done.size = if matches!(action, Action::Stat) { size_hint } else { 0 };
                    done.entries = if matches!(action, Action::List) { size_hint } else { 0 };
                    done.metadata_time = Some(0);
                    return;
                }
            },
            Object::New { .. } => done.open_time = Some(0),
            Object::Open(open) => {
                done.size = self.0[open.0];
                handle = Some(open);
            }
        }
        done.sync_time = (request.then == Then::Commit).then_some(0);
        let mut at_end = false;
        match request.action {
            Action::Read(transfer) => {
                done.read_bytes =
                    done.size.saturating_sub(transfer.offset).min(transfer.len as u64);
                at_end = transfer.offset + done.read_bytes >= done.size;
                done.buffer = Some(transfer.buffer);
                done.transfer_time = Some(0);
            }
            Action::Write(transfer) => {
                done.written_bytes = transfer.len as u64;
                done.buffer = Some(transfer.buffer);
                done.transfer_time = Some(0);
            }
            Action::Sync => done.sync_time = Some(0),
            _ => {}
        }
        if request.then == Then::KeepOpen || request.then == Then::CloseAtEnd && !at_end {
            let key = handle.map_or_else(|| self.0.acquire(), |handle| handle.0);
            self.0[key] = done.size;
            done.handle = Some(Handle(key));
        } else if let Some(handle) = handle {
            self.0.release(handle.0);
        }
    }
}

pub struct Null {
    /// The time of every transfer, action by name and open that is closed at once, however many
    /// are in flight.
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
        self.finished.resize_with(self.finished.len() + 1, Completion::default);
        let done = self.finished.last_mut().expect("one was just added");
        self.sizes.answer(request, done);
        if self.latency == 0 {
            return;
        }
        let bare_open = done.open_time.as_mut().filter(|_| done.handle.is_none());
        if let Some(time) =
            done.transfer_time.as_mut().or(done.metadata_time.as_mut()).or(bare_open)
        {
            *time = self.latency;
            self.delayed
                .extend(self.finished.pop().map(|done| (clock::now() + self.latency, done)));
        }
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        let next = self.delayed.front().map(|(time, _)| *time);
        if self.finished.is_empty() && next.is_none_or(|time| time > clock::now()) {
            self.waker.wait(next.map_or(until, |time| time.min(until)))?;
        }
        if done.is_empty() {
            // Swapping the vectors spares a copy of each completion.
            std::mem::swap(done, &mut self.finished);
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
