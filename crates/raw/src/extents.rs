//! A store that reads files straight from their device, with no call of the filesystem.

use crate::driver::Driver;
use crate::engine::{Completions, Device, EngineKind, Fault, QueueLayout};
use crate::passthrough::Passthrough;
use crate::reader::{Blocking, Reader, SharedBuffer};
use crate::ring::{ReadWrite, Ring};
use feedbench_core::clock::{self, MILLISECOND, Nanos};
use feedbench_extents::{Extent, Map};
use feedbench_io::{
    Action, Backend, BufferPool, Capacity, Completion, Failure, Handle, Object, Operation, Request,
    Slab, Store, Then, Waker,
};
use rustix::io::Errno;
use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// The waker cannot interrupt a wait for the device, so such a wait is this short.
const LONGEST_WAIT: Nanos = MILLISECOND;

#[derive(Clone)]
pub struct ByExtents {
    pub map: Arc<Map>,
    pub kind: EngineKind,
    pub device: Device,
    /// The offset at which the filesystem starts on the device.
    pub start_bytes: u64,
    pub most_transfer_bytes: u64,
    pub most_depth: usize,
    /// Counts the commands that were sent to the device.
    pub commands: Arc<AtomicU64>,
}

impl ByExtents {
    fn open_reader(
        &self,
        depth: usize,
        buffer_bytes: usize,
        pool: &BufferPool,
    ) -> feedbench_core::Result<Box<dyn Reader>> {
        let layout = QueueLayout { queues: vec![&self.device], depth, buffer_bytes };
        Ok(match self.kind {
            EngineKind::Null | EngineKind::Psync => {
                Box::new(Blocking::new(self.device.file().clone()))
            }
            EngineKind::Ring { polled } => {
                Box::new(Ring::reading_into(pool, ReadWrite, &layout, polled)?)
            }
            EngineKind::Passthrough { polled } => {
                Box::new(Ring::reading_into(pool, Passthrough::new(&layout), &layout, polled)?)
            }
            EngineKind::Driver => Box::new(Driver::new(&layout)?),
        })
    }

    /// Returns a function that reads `bytes` from an offset in the filesystem, or fewer at the end
    /// of the device.
    pub fn reader(
        &self,
        bytes: usize,
        timeout: Duration,
    ) -> feedbench_core::Result<impl FnMut(u64) -> feedbench_core::Result<Vec<u8>> + use<>> {
        let name = self.device.name.clone();
        let failed =
            move |why: String| feedbench_core::Error::failed(format!("cannot read {name}: {why}"));
        let mut pool = BufferPool::new(1, bytes).map_err(|error| failed(error.to_string()))?;
        let step = bytes.min(self.most_transfer_bytes as usize);
        let start = self.start_bytes;
        let end = self.device.bytes;
        let mut reader = self.open_reader(1, step, &pool)?;
        let mut buffer = SharedBuffer::new(pool.take());
        let mut is_in_flight = false;
        Ok(move |offset: u64| {
            let unanswered = || failed("it did not answer".into());
            // After a time-out, the earlier read still has the only slot.
            if is_in_flight {
                return Err(unanswered());
            }
            let offset = start.saturating_add(offset);
            let len = end.saturating_sub(offset).min(bytes as u64) as usize;
            for from in (0..len).step_by(step) {
                let range = from..len.min(from + step);
                let mut completions = Completions::default();
                let began = std::time::Instant::now();
                reader.start(0, offset + from as u64, &mut buffer, range.clone());
                is_in_flight = true;
                while completions.slots.is_empty() {
                    reader
                        .wait(timeout, &mut completions)
                        .map_err(|error| failed(error.to_string()))?;
                    if completions.slots.is_empty() && began.elapsed() >= timeout {
                        return Err(unanswered());
                    }
                }
                is_in_flight = false;
                if let Some((_, fault)) = completions.fault {
                    return Err(failed(fault.to_string()));
                }
                reader.copy_out(0, &mut buffer, range);
            }
            Ok(buffer.bytes().expect("every read has completed")[..len].to_vec())
        })
    }
}

impl Backend for ByExtents {
    fn connect(&self, capacity: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>> {
        let buffers = BufferPool::new(capacity.buffers, capacity.buffer_bytes)?;
        let depth =
            if self.kind == EngineKind::Psync { 1 } else { capacity.requests.min(self.most_depth) };
        let step = capacity.buffer_bytes.min(self.most_transfer_bytes as usize);
        let reader = self.open_reader(depth, step, &buffers).map_err(io::Error::other)?;
        Ok(Box::new(ExtentStore {
            backend: self.clone(),
            reader,
            buffers,
            waker,
            step,
            depth,
            reads: Slab::default(),
            waiting: VecDeque::new(),
            in_flight: Slab::default(),
            completions: Completions::default(),
            finished: Vec::new(),
        }))
    }
}

#[derive(Default)]
struct Read {
    completion: Completion,
    /// The buffer moves to the completion when the last piece has been read.
    buffer: Option<SharedBuffer>,
    began: Nanos,
    pieces_left: usize,
}

/// One command's part of a read.
#[derive(Clone, Default)]
struct Piece {
    read: u32,
    offset: u64,
    range: Range<usize>,
}

struct ExtentStore {
    backend: ByExtents,
    reader: Box<dyn Reader>,
    buffers: BufferPool,
    waker: Waker,
    /// A command transfers at most this many bytes.
    step: usize,
    depth: usize,
    reads: Slab<Read>,
    waiting: VecDeque<Piece>,
    in_flight: Slab<Piece>,
    completions: Completions,
    finished: Vec<Completion>,
}

impl ExtentStore {
    fn read(&mut self, file: u64, offset: u64, mut completion: Completion) {
        let ByExtents { map, start_bytes, device, .. } = &self.backend;
        let read = self.reads.acquire();
        let whole_blocks = completion.read_bytes.next_multiple_of(device.block_bytes);
        let before = self.waiting.len();
        let mut buffer = completion.buffer.take().unwrap_or_default();
        let mut end = 0;
        for (start, len) in map.pieces(file, offset, whole_blocks) {
            let begin = end;
            end += len as usize;
            if start == Extent::ZEROS {
                buffer[begin..end].fill(0);
                completion.sparse = true;
                continue;
            }
            self.waiting.extend((begin..end).step_by(self.step).map(|from| Piece {
                read,
                offset: start_bytes + start + (from - begin) as u64,
                range: from..end.min(from + self.step),
            }));
        }
        let pieces_left = self.waiting.len() - before;
        let buffer = Some(SharedBuffer::new(buffer));
        self.reads[read] = Read { completion, buffer, began: clock::now(), pieces_left };
        if pieces_left == 0 {
            self.finish(read, self.reads[read].began);
        }
    }

    fn finish(&mut self, read: u32, now: Nanos) {
        let Read { completion, buffer, began, .. } = std::mem::take(&mut self.reads[read]);
        let read_bytes = if completion.failure.is_some() { 0 } else { completion.read_bytes };
        self.finished.push(Completion {
            transfer_time: Some(now - began),
            read_bytes,
            buffer: buffer.and_then(SharedBuffer::into_buffer),
            ..completion
        });
        self.reads.release(read);
    }

    fn start_waiting(&mut self) {
        let before = self.waiting.len();
        while self.in_flight.in_use() < self.depth
            && let Some(piece) = self.waiting.pop_front()
        {
            let slot = self.in_flight.acquire();
            if let Some(buffer) = &mut self.reads[piece.read].buffer {
                self.reader.start(slot, piece.offset, buffer, piece.range.clone());
            }
            self.in_flight[slot] = piece;
        }
        self.backend.commands.fetch_add((before - self.waiting.len()) as u64, Ordering::Relaxed);
    }

    fn reap(&mut self) {
        // The engine reports only the first failure of a batch, so the whole batch fails.
        let failure = self.completions.fault.take().map(|(_, fault)| match fault {
            Fault::System(errno) => {
                Failure::System(Operation::Read, Errno::from_raw_os_error(errno))
            }
            Fault::Status(_) | Fault::Short(_) => Failure::System(Operation::Read, Errno::IO),
        });
        let now = clock::now();
        while let Some(slot) = self.completions.slots.pop() {
            let Piece { read, range, .. } = self.in_flight[slot].clone();
            self.in_flight.release(slot);
            let Read { completion, buffer, pieces_left, .. } = &mut self.reads[read];
            completion.failure = completion.failure.or(failure);
            if let Some(buffer) = buffer {
                self.reader.copy_out(slot, buffer, range);
            }
            *pieces_left -= 1;
            if *pieces_left == 0 {
                self.finish(read, now);
            }
        }
    }

    /// Fails a request that this store cannot perform. The object stays as it was.
    fn refuse(&mut self, Request { tag, object, action, then }: Request<'_>) {
        let operation = match (object, &action, then) {
            (_, Action::Write(_), _) => Operation::Write,
            (_, Action::Delete, _) | (_, _, Then::Abort) => Operation::Delete,
            (Object::New { .. }, _, _) => Operation::Create,
            (_, _, Then::Commit) => Operation::Sync,
            _ => Operation::Open,
        };
        let buffer = match action {
            Action::Read(transfer) | Action::Write(transfer) => Some(transfer.buffer),
            _ => None,
        };
        let handle = if let Object::Open(handle) = object { Some(handle) } else { None };
        let failure = Some(Failure::Remote(operation, "the extent engine can only read files"));
        self.finished.push(Completion { tag, failure, handle, buffer, ..Completion::default() });
    }
}

impl Store for ExtentStore {
    fn now(&self) -> Nanos {
        clock::now()
    }

    fn buffers(&mut self) -> &mut BufferPool {
        &mut self.buffers
    }

    fn submit(&mut self, request: Request<'_>) {
        let index = &self.backend.map.index;
        let (file, open_time) = match request.object {
            Object::Existing { name, .. } => (index.names.find(name), Some(0)),
            Object::Open(Handle(file)) => (Some(file.into()), None),
            _ => return self.refuse(request),
        };
        let Request { tag, then, .. } = request;
        if !matches!(then, Then::KeepOpen | Then::CloseAtEnd | Then::Close) {
            return self.refuse(request);
        }
        let transfer = match request.action {
            Action::Read(transfer) => Some(transfer),
            Action::Nothing => None,
            _ => return self.refuse(request),
        };
        let size = file.map_or(0, |file| index.sizes[file as usize]);
        let offset = transfer.as_ref().map_or(0, |transfer| transfer.offset);
        let len = transfer.as_ref().map_or(0, |transfer| transfer.len as u64);
        let read_bytes = len.min(size.saturating_sub(offset));
        let stays_open =
            then == Then::KeepOpen || then == Then::CloseAtEnd && offset + read_bytes < size;
        let completion = Completion {
            tag,
            failure: file.is_none().then_some(Failure::System(Operation::Open, Errno::NOENT)),
            handle: file.filter(|_| stays_open).map(|file| Handle(file as u32)),
            size,
            read_bytes,
            buffer: transfer.map(|transfer| transfer.buffer),
            open_time,
            ..Completion::default()
        };
        match file.filter(|_| read_bytes > 0) {
            Some(file) => self.read(file, offset, completion),
            None => self.finished.push(completion),
        }
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        self.start_waiting();
        let until = if self.finished.is_empty() { until } else { 0 };
        if self.in_flight.in_use() == 0 {
            self.waker.wait(until)?;
        } else {
            let longest = until.saturating_sub(clock::now()).min(LONGEST_WAIT);
            self.reader.wait(Duration::from_nanos(longest), &mut self.completions)?;
            self.reap();
        }
        done.append(&mut self.finished);
        Ok(())
    }

    fn close_all(&mut self) {}
}
