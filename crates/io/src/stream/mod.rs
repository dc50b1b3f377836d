//! The file streamer: it opens a file, keeps some of its ranges in flight, and closes it.
//!
//! The streamer decides what a file's next request is, and whether it may be in flight beside the
//! others. Its caller, a `Task`, decides which file goes next and what the bytes are.

mod slices;
#[cfg(test)]
mod tests;

pub use slices::{SLICE_BYTES, Slices};

use crate::reactor::Io;
use crate::{Action, Buffer, Completion, Handle, Object, Request, Slab, Tag, Then, Transfer};
use feedbench_core::payload::{Payload, first_difference};
use feedbench_core::{Error, Result};
use std::collections::VecDeque;
use std::ops::{Index, IndexMut, Range};

/// Without `--verify`, only this much of a read is checked.
pub const SPOT_CHECK_BYTES: usize = 256;
/// This ends a range wherever the file ends. It needs `Access::Read` and a depth of 1.
pub const FILE_END: u64 = u64::MAX;

pub type StreamId = u32;

/// The direction of a stream, and which of its requests open and close the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// The first read opens the file, and a read that cannot have another beside it closes the
    /// file at its end. A small file takes one request.
    #[default]
    Read,
    /// The first read opens the file, and the close is a request of its own.
    ReadThenClose,
    /// The open and the close are both requests of their own.
    OpenReadClose,
    /// The first write creates the file, with space for `reserve` bytes, and the last write ends
    /// it with `last`. Each of the two has the file to itself.
    Write { reserve: u64, last: Then },
    /// Removes the file, whether it is open or not.
    Delete,
}

/// What a stream has yet to do. The caller may change it between two requests: a further range
/// continues a strided read, an empty range ends the stream, and `Access::Delete` aborts it.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub access: Access,
    pub range: Range<u64>,
    /// An engine that holds no data takes this for the file's size.
    pub size_hint: u64,
    pub transfer_bytes: u64,
    /// The most transfers that are in flight or held at once.
    pub depth: usize,
}

#[derive(Default)]
pub struct Stream<T> {
    /// What the caller keeps for this file.
    pub state: T,
    pub spec: Spec,
    /// The number of requests in flight. While the caller adds a finished transfer that it still
    /// works on, that transfer counts against the depth and delays the close.
    pub busy: usize,
    name: Vec<u8>,
    handle: Option<Handle>,
    is_queued: bool,
}

impl<T> Stream<T> {
    pub fn is_open(&self) -> bool {
        self.handle.is_some()
    }

    /// Returns true if the stream's next request may be submitted now.
    pub fn can_submit(&self) -> bool {
        let Spec { access, range, transfer_bytes, depth, .. } = &self.spec;
        let goes_alone = match access {
            Access::Write { .. } => range.end - range.start <= *transfer_bytes,
            _ => range.is_empty() || *access == Access::Delete,
        };
        self.busy == 0 || self.is_open() && self.busy < *depth && !goes_alone
    }
}

/// One task's files.
#[derive(Default)]
pub struct Streams<T> {
    /// What stands before a file's name in a message.
    prefix: String,
    streams: Slab<Stream<T>>,
    /// The stream and the offset of each request in flight.
    requests: Slab<(StreamId, u64)>,
    ready: VecDeque<StreamId>,
}

impl<T: Default> Streams<T> {
    pub fn new(prefix: &str) -> Self {
        Self { prefix: prefix.into(), ..Self::default() }
    }

    /// Begins a stream, and submits nothing yet. `name` puts the file's name into an empty vector.
    #[inline]
    pub fn start(&mut self, spec: Spec, state: T, name: impl FnOnce(&mut Vec<u8>)) -> StreamId {
        let id = self.streams.acquire();
        let stream = &mut self.streams[id];
        stream.state = state;
        stream.spec = spec;
        stream.name.clear();
        name(&mut stream.name);
        id
    }

    /// Forgets a stream whose file is closed.
    #[inline]
    pub fn release(&mut self, id: StreamId) {
        debug_assert!(self[id].busy == 0 && !self[id].is_open() && !self[id].is_queued);
        self.streams.release(id);
    }

    pub fn count(&self) -> usize {
        self.streams.in_use()
    }

    /// Returns true if the reactor can take one more request.
    pub fn has_room(&self, io: &Io) -> bool {
        self.requests.in_use() < io.capacity()
    }

    /// Queues the stream if it can submit. If it `goes_first`, one file is finished before the
    /// next; otherwise the streams take turns.
    pub fn enqueue(&mut self, id: StreamId, goes_first: bool) {
        if self[id].can_submit() && !std::mem::replace(&mut self[id].is_queued, true) {
            if goes_first { self.ready.push_front(id) } else { self.ready.push_back(id) }
        }
    }

    /// Returns true if a stream is queued, and the reactor can take its request.
    pub fn has_ready(&self, io: &Io) -> bool {
        !self.ready.is_empty() && self.has_room(io)
    }

    pub fn dequeue(&mut self) -> Option<StreamId> {
        self.ready.pop_front().inspect(|&id| self.streams[id].is_queued = false)
    }

    /// Submits the stream's next request. `fill` makes the bytes at an offset, if it is a write.
    #[inline]
    pub fn submit(&mut self, io: &mut Io, id: StreamId, fill: impl FnOnce(&mut T, u64, &mut [u8])) {
        self.submit_with(io, id, |io, stream, bytes| {
            let mut buffer = io.take_buffer();
            if let Access::Write { .. } = stream.spec.access
                && let Some(memory) = buffer.get_mut(..(bytes.end - bytes.start) as usize)
            {
                fill(&mut stream.state, bytes.start, memory);
                io.spend(memory.len());
            }
            buffer
        });
    }

    /// Submits the next request of a stream that reads.
    #[inline]
    pub fn read(&mut self, io: &mut Io, id: StreamId) {
        self.submit_with(io, id, |io, _, _| io.take_buffer());
    }

    /// Submits the stream's next request. If it transfers bytes, `buffer` gives the memory for them.
    #[inline]
    pub fn submit_with(
        &mut self,
        io: &mut Io,
        id: StreamId,
        buffer: impl FnOnce(&mut Io, &mut Stream<T>, Range<u64>) -> Buffer,
    ) {
        let stream = &mut self.streams[id];
        let Spec { access, range: Range { start, end }, size_hint, depth, .. } = stream.spec;
        let (action, then) = match access {
            Access::OpenReadClose if !stream.is_open() => (Action::Nothing, Then::KeepOpen),
            Access::Delete if stream.is_open() => (Action::Nothing, Then::Abort),
            Access::Delete => (Action::Delete, Then::Close),
            Access::Write { last, .. } if start == end => (Action::Nothing, last),
            _ if start == end => (Action::Nothing, Then::Close),
            _ => {
                let len = stream.spec.transfer_bytes.min(end - start);
                stream.spec.range.start += len;
                let is_last = start + len == end;
                let may_close = access == Access::Read && (depth == 1 || !stream.is_open());
                let buffer = buffer(io, stream, start..start + len);
                let transfer = Transfer { offset: start, len: len as usize, buffer };
                match access {
                    Access::Write { last, .. } if is_last => (Action::Write(transfer), last),
                    Access::Write { .. } => (Action::Write(transfer), Then::KeepOpen),
                    _ if may_close && is_last => (Action::Read(transfer), Then::Close),
                    _ if may_close => (Action::Read(transfer), Then::CloseAtEnd),
                    _ => (Action::Read(transfer), Then::KeepOpen),
                }
            }
        };
        stream.busy += 1;
        let object = match (stream.handle, access) {
            (Some(handle), _) => Object::Open(handle),
            (None, Access::Write { reserve, .. }) => Object::New { name: &stream.name, reserve },
            (None, _) => Object::Existing { name: &stream.name, size_hint },
        };
        let tag = self.requests.acquire();
        self.requests[tag] = (id, start);
        io.submit(Request { tag, object, action, then });
    }

    /// Submits a request of the caller's own for the stream's file, which must not be open. It can
    /// examine a file before it is written, or commit a written file by a rename.
    pub fn ask(&mut self, io: &mut Io, id: StreamId, action: Action<'_>) {
        let tag = self.requests.acquire();
        self.requests[tag] = (id, 0);
        self[id].busy += 1;
        let object = Object::Existing { name: &self[id].name, size_hint: 0 };
        io.submit(Request { tag, object, action, then: Then::Close });
    }

    /// Notes a completion, failed or not, and returns its stream and the offset of its transfer.
    #[inline]
    pub fn complete(&mut self, done: &Completion) -> (StreamId, u64) {
        let (id, offset) = self.requests[done.tag];
        self.requests.release(done.tag);
        let stream = &mut self.streams[id];
        stream.handle = done.handle;
        stream.busy -= 1;
        (id, offset)
    }

    /// Returns the failure of a stream's request as an error that names the file.
    pub fn outcome(&self, id: StreamId, done: &Completion) -> Result<()> {
        done.failure.map_or(Ok(()), |failure| Err(failure.explain(&self.describe(id))))
    }

    pub fn describe(&self, id: StreamId) -> String {
        format!("{}{}", self.prefix, String::from_utf8_lossy(&self[id].name))
    }

    /// Serves as `Task::name_of`.
    pub fn name_of(&self, tag: Tag) -> String {
        self.describe(self.requests[tag].0)
    }

    pub fn corrupt(&self, id: StreamId, problem: &str) -> Error {
        Error::failed(format!(
            "{} is corrupt: {problem}; unless another program has changed the file, check the storage",
            self.describe(id)
        ))
    }

    /// Fails unless the bytes that were found at `offset` are those of `payload`.
    pub fn check(&self, id: StreamId, payload: Payload, offset: u64, found: &[u8]) -> Result<()> {
        first_difference(offset, found, |at, out| payload.fill(at, out)).map_or(Ok(()), |at| {
            Err(self.corrupt(id, &format!("the byte at offset {at} is not what feedbench wrote")))
        })
    }
}

impl<T> Index<StreamId> for Streams<T> {
    type Output = Stream<T>;

    fn index(&self, id: StreamId) -> &Stream<T> {
        &self.streams[id]
    }
}

impl<T> IndexMut<StreamId> for Streams<T> {
    fn index_mut(&mut self, id: StreamId) -> &mut Stream<T> {
        &mut self.streams[id]
    }
}
