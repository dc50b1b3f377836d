//! A store that reads files straight from their device, with no call of the filesystem.

use crate::driver::Driver;
use crate::passthrough::Passthrough;
use crate::path::{Device, Ended, Fault, Shape, Way};
use crate::pipe::{Blocking, Pipe};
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

/// A wait for the device does not hear the waker, so it is this short.
const LONGEST_WAIT: Nanos = MILLISECOND;

#[derive(Clone)]
pub struct ByExtents {
    pub map: Arc<Map>,
    pub way: Way,
    pub device: Device,
    /// Of the filesystem on that device.
    pub start_bytes: u64,
    pub most_transfer_bytes: u64,
    pub most_depth: usize,
    /// Those sent to the device.
    pub commands: Arc<AtomicU64>,
}

impl ByExtents {
    fn pipe(
        &self,
        depth: usize,
        buffer_bytes: usize,
        pool: &BufferPool,
    ) -> feedbench_core::Result<Box<dyn Pipe>> {
        let shape = Shape { queues: vec![&self.device], depth, buffer_bytes };
        Ok(match self.way {
            Way::Null | Way::Psync => {
                Box::new(Blocking(self.device.file().clone(), Ended::default()))
            }
            Way::Ring { polled } => Box::new(Ring::reading_into(pool, ReadWrite, &shape, polled)?),
            Way::Passthrough { polled } => {
                Box::new(Ring::reading_into(pool, Passthrough::new(&shape), &shape, polled)?)
            }
            Way::Driver => Box::new(Driver::new(&shape)?),
        })
    }

    /// Reads up to `bytes` at a time, from offsets in the filesystem; less at the device's end.
    pub fn reader(
        &self,
        bytes: usize,
        patience: Duration,
    ) -> feedbench_core::Result<impl FnMut(u64) -> feedbench_core::Result<Vec<u8>> + use<>> {
        let name = self.device.name.clone();
        let failed =
            move |why: String| feedbench_core::Error::failed(format!("cannot read {name}: {why}"));
        let mut pool = BufferPool::new(1, bytes).map_err(|error| failed(error.to_string()))?;
        let (step, start, end) =
            (bytes.min(self.most_transfer_bytes as usize), self.start_bytes, self.device.bytes);
        let (mut pipe, mut buffer) = (self.pipe(1, step, &pool)?, pool.take());
        Ok(move |offset: u64| {
            let offset = start.saturating_add(offset);
            let data = &mut buffer[..end.saturating_sub(offset).min(bytes as u64) as usize];
            for (out, offset) in data.chunks_mut(step).zip((offset..).step_by(step)) {
                let (mut ended, began) = (Ended::default(), std::time::Instant::now());
                pipe.start(0, offset, out, 0);
                while ended.slots.is_empty() && began.elapsed() < patience {
                    pipe.wait(patience, &mut ended).map_err(|error| failed(error.to_string()))?;
                }
                match ended.fault {
                    None if !ended.slots.is_empty() => pipe.deliver(0, out),
                    fault => {
                        return Err(failed(
                            fault.map_or("it did not answer".into(), |fault| fault.1.to_string()),
                        ));
                    }
                }
            }
            Ok(data.to_vec())
        })
    }
}

impl Backend for ByExtents {
    fn connect(&self, capacity: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>> {
        let buffers = BufferPool::new(capacity.buffers, capacity.buffer_bytes)?;
        let depth = if self.way == Way::Psync { 1 } else { capacity.requests.min(self.most_depth) };
        let step = capacity.buffer_bytes.min(self.most_transfer_bytes as usize);
        let pipe = self.pipe(depth, step, &buffers).map_err(io::Error::other)?;
        Ok(Box::new(ExtentStore {
            setting: self.clone(),
            pipe,
            buffers,
            waker,
            step,
            depth,
            reads: Slab::default(),
            waiting: VecDeque::new(),
            in_flight: Slab::default(),
            ended: Ended::default(),
            finished: Vec::new(),
        }))
    }
}

#[derive(Default)]
struct Read {
    completion: Completion,
    began: Nanos,
    pieces_left: usize,
}

/// One command's part of a read.
#[derive(Clone, Default)]
struct Piece {
    read: u32,
    offset: u64,
    within_buffer: Range<usize>,
}

struct ExtentStore {
    setting: ByExtents,
    /// Before the buffers, so that it is dropped first.
    pipe: Box<dyn Pipe>,
    buffers: BufferPool,
    waker: Waker,
    /// The most bytes of a command.
    step: usize,
    depth: usize,
    reads: Slab<Read>,
    waiting: VecDeque<Piece>,
    in_flight: Slab<Piece>,
    ended: Ended,
    finished: Vec<Completion>,
}

impl ExtentStore {
    fn read(&mut self, file: u64, offset: u64, mut completion: Completion) {
        let (ByExtents { map, start_bytes, device, .. }, read) =
            (&self.setting, self.reads.acquire());
        let (whole_blocks, before) =
            (completion.read_bytes.next_multiple_of(device.block_bytes), self.waiting.len());
        let (buffer, mut at) = (completion.buffer.as_deref_mut().unwrap_or_default(), 0);
        for (start, len) in map.pieces(file, offset, whole_blocks) {
            let (begin, end) = (at, at + len as usize);
            at = end;
            if start == Extent::ZEROS {
                buffer[begin..end].fill(0);
                completion.sparse = true;
                continue;
            }
            self.waiting.extend((begin..end).step_by(self.step).map(|from| Piece {
                read,
                offset: start_bytes + start + (from - begin) as u64,
                within_buffer: from..end.min(from + self.step),
            }));
        }
        let pieces_left = self.waiting.len() - before;
        self.reads[read] = Read { completion, began: clock::now(), pieces_left };
        if pieces_left == 0 {
            self.finish(read, self.reads[read].began);
        }
    }

    fn finish(&mut self, read: u32, now: Nanos) {
        let Read { completion, began, .. } = std::mem::take(&mut self.reads[read]);
        let read_bytes = if completion.failure.is_some() { 0 } else { completion.read_bytes };
        self.finished.push(Completion {
            transfer_time: Some(now - began),
            read_bytes,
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
            if let Some(buffer) = &mut self.reads[piece.read].completion.buffer {
                let region = buffer.region_number();
                self.pipe.start(
                    slot,
                    piece.offset,
                    &mut buffer[piece.within_buffer.clone()],
                    region,
                );
            }
            self.in_flight[slot] = piece;
        }
        self.setting.commands.fetch_add((before - self.waiting.len()) as u64, Ordering::Relaxed);
    }

    fn settle(&mut self) {
        // Which others of these failed is not told, so none counts.
        let failure = self.ended.fault.take().map(|(_, fault)| match fault {
            Fault::System(errno) => {
                Failure::System(Operation::Read, Errno::from_raw_os_error(errno))
            }
            Fault::Status(_) | Fault::Short(_) => Failure::System(Operation::Read, Errno::IO),
        });
        let now = clock::now();
        while let Some(slot) = self.ended.slots.pop() {
            let Piece { read, within_buffer, .. } = self.in_flight[slot].clone();
            self.in_flight.release(slot);
            let Read { completion, pieces_left, .. } = &mut self.reads[read];
            completion.failure = completion.failure.or(failure);
            if let Some(buffer) = &mut completion.buffer {
                self.pipe.deliver(slot, &mut buffer[within_buffer]);
            }
            *pieces_left -= 1;
            if *pieces_left == 0 {
                self.finish(read, now);
            }
        }
    }
}

impl Store for ExtentStore {
    fn now(&self) -> Nanos {
        clock::now()
    }

    fn buffers(&mut self) -> &mut BufferPool {
        &mut self.buffers
    }

    fn submit(&mut self, Request { tag, object, action, then }: Request<'_>) {
        let index = &self.setting.map.index;
        let (file, open_time) = match object {
            Object::Existing { name, .. } => (index.names.find(name), Some(0)),
            Object::Open(Handle(file)) => (Some(file.into()), None),
            Object::New { .. } => (None, None),
        };
        let (transfer, size) = (
            if let Action::Read(transfer) = action { Some(transfer) } else { None },
            file.map_or(0, |file| index.sizes[file as usize]),
        );
        let (offset, len) =
            transfer.as_ref().map_or((0, 0), |transfer| (transfer.offset, transfer.len as u64));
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
            self.pipe.wait(Duration::from_nanos(longest), &mut self.ended)?;
            self.settle();
        }
        done.append(&mut self.finished);
        Ok(())
    }

    fn close_all(&mut self) {}
}
