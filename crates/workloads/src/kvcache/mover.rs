//! The reactor task that streams whole objects through small buffers, and copies the memory tier.

use super::desk::{Desk, Seat};
use super::folder::write_file_name;
use super::moves::{Kind, Move, Moved};
use feedbench_core::clock::Nanos;
use feedbench_core::payload::{Payload, first_difference};
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::{
    Action, Buffer, Completion, Handle, Object, Request, Slab, Tag, Then, Transfer,
};
use std::collections::VecDeque;
use std::sync::Arc;

/// Copied at one go, between two looks at the completions.
const SLICE_BYTES: usize = 1 << 20;
/// Without `--verify`, this much of each read is checked.
const GLANCE_BYTES: usize = 256;

/// What all movers of a trial share.
pub struct Setting {
    pub desk: Desk,
    /// Of the files, under the data directory; ends in a slash.
    pub folder: String,
    /// What stands before that in a message.
    pub prefix: String,
    pub payload_seed: u64,
    pub transfer_bytes: u64,
    /// Transfers in flight for one object.
    pub depth: u32,
    /// If false, an object has only one write in flight.
    pub overlaps_writes: bool,
    pub verify: bool,
}

/// A move under way.
#[derive(Default)]
struct Stream {
    moved: Moved,
    name: String,
    began: Nanos,
    handle: Option<Handle>,
    offset: u64,
    in_flight: u32,
    is_queued: bool,
    /// Its last request is out.
    is_ending: bool,
}

pub struct Mover {
    setting: Arc<Setting>,
    seat: Seat,
    streams: Slab<Stream>,
    /// The stream and offset of each request.
    requests: Slab<(u32, u64)>,
    /// Streams that can submit a request. They go first, or copies would pass for storage latency.
    ready: VecDeque<u32>,
    copying: VecDeque<u32>,
    /// Where the memory tier is copied to.
    scratch: Vec<u8>,
    has_counted: bool,
}

/// Copies the object's bytes from `offset` on out of its blocks.
fn gather(blocks: &[Buffer], offset: usize, out: &mut [u8]) {
    let (block_bytes, mut done) = (blocks[0].len(), 0);
    while done < out.len() {
        let rest = &blocks[(offset + done) / block_bytes][(offset + done) % block_bytes..];
        let len = rest.len().min(out.len() - done);
        out[done..done + len].copy_from_slice(&rest[..len]);
        done += len;
    }
}

impl Mover {
    pub fn new(setting: Arc<Setting>, reactor: usize) -> Self {
        Self {
            setting,
            seat: Seat { reactor, ..Seat::default() },
            streams: Slab::default(),
            requests: Slab::default(),
            ready: VecDeque::new(),
            copying: VecDeque::new(),
            scratch: Vec::new(),
            has_counted: false,
        }
    }

    fn payload(&self, key: u32) -> Payload {
        Payload::new(self.setting.payload_seed, self.streams[key].moved.order.serial)
    }

    fn describe(&self, key: u32) -> String {
        format!("{}{}", self.setting.prefix, self.streams[key].name)
    }

    fn start(&mut self, order: Move, now: Nanos) {
        let key = self.streams.acquire();
        let mut name = std::mem::take(&mut self.streams[key].name);
        if matches!(order.kind, Kind::Recall | Kind::Fill) {
            self.copying.push_back(key);
        } else {
            name.clone_from(&self.setting.folder);
            write_file_name(order.serial, &mut name);
            self.ready.push_back(key);
        }
        let moved = Moved { order, ..Moved::default() };
        self.streams[key] =
            Stream { moved, name, began: now, is_queued: true, ..Stream::default() };
    }

    fn hand_in(&mut self, key: u32, now: Nanos) {
        let stream = &mut self.streams[key];
        stream.moved.time = now - stream.began;
        self.seat.finished.push(std::mem::take(&mut stream.moved));
        self.streams.release(key);
    }

    fn copy_slice(&mut self, io: &mut Io) {
        let Some(key) = self.copying.pop_front() else { return };
        let (payload, stream) = (self.payload(key), &mut self.streams[key]);
        let Move { kind, bytes, blocks, .. } = &mut stream.moved.order;
        let Some(block_bytes) =
            blocks.first().map(|block| block.len()).filter(|_| !self.seat.is_over)
        else {
            return self.hand_in(key, io.now());
        };
        let (start, len) =
            (stream.offset as usize, SLICE_BYTES.min((*bytes - stream.offset) as usize));
        if *kind == Kind::Recall {
            self.scratch.resize(SLICE_BYTES, 0);
            gather(blocks, start, &mut self.scratch[..len]);
            std::hint::black_box(&mut self.scratch);
        } else {
            let offsets = (start..start + len).step_by(block_bytes);
            offsets.for_each(|at| payload.fill(at as u64, &mut blocks[at / block_bytes]));
        }
        io.spend(len);
        stream.offset += len as u64;
        if stream.offset < *bytes {
            self.copying.push_back(key)
        } else {
            self.hand_in(key, io.exact_time())
        }
    }

    /// Queues the stream if it can submit. Opening and ending both need the file to themselves.
    fn offer(&mut self, key: u32) {
        let stream = &mut self.streams[key];
        let Move { kind, bytes, .. } = stream.moved.order;
        let kept_for_last = if kind == Kind::Store { self.setting.transfer_bytes } else { 0 };
        let can_overlap = stream.handle.is_some()
            && (kind != Kind::Store || self.setting.overlaps_writes)
            && stream.in_flight < self.setting.depth
            && stream.offset + kept_for_last < bytes
            && stream.moved.out_of_space.is_none()
            && !self.seat.is_over;
        if !stream.is_queued && !stream.is_ending && (stream.in_flight == 0 || can_overlap) {
            stream.is_queued = true;
            self.ready.push_back(key);
        }
    }

    fn submit_next(&mut self, io: &mut Io) {
        let Some(key) = self.ready.pop_front() else { return };
        let (payload, stream) = (self.payload(key), &mut self.streams[key]);
        stream.is_queued = false;
        let (Move { kind, bytes, blocks, .. }, offset) = (&stream.moved.order, stream.offset);
        let (kind, bytes) = (*kind, *bytes);
        let (is_full, is_cut) = (stream.moved.out_of_space.is_some(), self.seat.is_over);
        if (is_full || is_cut) && stream.in_flight > 0 {
            return;
        }
        if is_cut && stream.handle.is_none() {
            return self.hand_in(key, io.now());
        }
        let len = self.setting.transfer_bytes.min(bytes - offset) as usize;
        let (action, then) = match kind {
            Kind::Store if is_full && stream.handle.is_some() => (Action::Nothing, Then::Abort),
            Kind::Store if is_full => (Action::Delete, Then::Close),
            // So that the bytes that were counted as written reach the storage.
            Kind::Store if is_cut => (Action::Nothing, Then::Commit),
            Kind::Store => {
                let mut buffer = io.take_buffer();
                if let Some(out) = buffer.get_mut(..len) {
                    if blocks.is_empty() {
                        payload.fill(offset, out)
                    } else {
                        gather(blocks, offset as usize, out)
                    }
                    io.spend(len);
                }
                let then = if offset + len as u64 == bytes { Then::Commit } else { Then::KeepOpen };
                (Action::Write(Transfer { offset, len, buffer }), then)
            }
            Kind::Load if is_cut || len == 0 => {
                stream.moved.device_time = io.now() - stream.began;
                (Action::Nothing, Then::Close)
            }
            Kind::Load => {
                (Action::Read(Transfer { offset, len, buffer: io.take_buffer() }), Then::KeepOpen)
            }
            _ => (Action::Delete, Then::Close),
        };
        let name = stream.name.as_bytes();
        let object = match (stream.handle, &action) {
            (Some(handle), _) => Object::Open(handle),
            (None, Action::Write(_)) => Object::New { name, reserve: 0 },
            (None, _) => Object::Existing { name, size_hint: bytes },
        };
        let tag = self.requests.acquire();
        self.requests[tag] = (key, offset);
        io.submit(Request { tag, object, action, then });
        stream.offset += len as u64;
        stream.in_flight += 1;
        stream.is_ending = then != Then::KeepOpen;
        self.offer(key);
    }

    fn check(&self, io: &mut Io, key: u32, offset: u64, done: &Completion) -> Result<()> {
        let bytes = self.streams[key].moved.order.bytes;
        let problem = if done.size != bytes {
            format!("it has {} of its {} bytes", show_count(done.size), show_count(bytes))
        } else {
            let len = done.read_bytes as usize;
            let len = if self.setting.verify { len } else { len.min(GLANCE_BYTES) };
            let Some(found) = done.buffer.as_ref().and_then(|buffer| buffer.get(..len)) else {
                return Ok(());
            };
            io.spend(len);
            let payload = self.payload(key);
            let Some(at) = first_difference(offset, found, |at, out| payload.fill(at, out)) else {
                return Ok(());
            };
            format!("the byte at offset {at} is not what feedbench wrote")
        };
        Err(Error::failed(format!(
            "{} is corrupt: {problem}; unless another program has changed the file, check the storage",
            self.describe(key)
        )))
    }

    fn count_reads(&mut self, io: &mut Io) {
        if !std::mem::replace(&mut self.has_counted, true) {
            self.setting.desk.lock().read_bytes += io.totals().read_bytes;
        }
    }
}

impl Task for Mover {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        if self.seat.is_over {
            self.seat.finished.clear();
        } else {
            self.setting.desk.visit(&mut self.seat, io.now())?;
        }
        if self.seat.is_over {
            self.count_reads(io);
            self.seat.orders.clear();
        }
        while self.streams.in_use() < io.capacity()
            && let Some(order) = self.seat.orders.pop_front()
        {
            self.start(order, io.now());
        }
        // One of each in every turn, however many completions there were.
        let can_submit = |mover: &Self, io: &Io| {
            !mover.ready.is_empty() && mover.requests.in_use() < io.capacity()
        };
        while can_submit(self, io) {
            self.submit_next(io);
            if !io.has_time() {
                break;
            }
        }
        self.copy_slice(io);
        while io.has_time() && !self.copying.is_empty() {
            self.copy_slice(io);
        }
        let has_work =
            can_submit(self, io) || !self.copying.is_empty() || !self.seat.finished.is_empty();
        Ok(match self.seat.is_over {
            true if self.streams.in_use() == 0 => Next::Done,
            _ if has_work => Next::NOW,
            _ => Next::At(self.seat.due),
        })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let (key, offset) = self.requests[done.tag];
        let stream = &mut self.streams[key];
        let kind = stream.moved.order.kind;
        (stream.handle, stream.in_flight) = (done.handle, stream.in_flight - 1);
        match done.failure {
            Some(failure) if kind == Kind::Store && failure.is_out_of_space() => {
                let is_cleaning_up = stream.is_ending && stream.moved.out_of_space.is_some();
                stream.is_ending = is_cleaning_up;
                self.streams[key].moved.out_of_space = Some(failure.explain(&self.describe(key)));
            }
            // A file that could not be made need not be removed.
            Some(failure) if failure.is_missing() && stream.moved.out_of_space.is_some() => {}
            Some(failure) => return Err(failure.explain(&self.describe(key))),
            None if kind == Kind::Load && done.buffer.is_some() => {
                self.check(io, key, offset, done)?
            }
            None => stream.moved.device_time += done.sync_time.unwrap_or(0),
        }
        self.requests.release(done.tag);
        if self.streams[key].is_ending {
            io.totals().files += u64::from(kind != Kind::Delete);
            self.hand_in(key, io.now());
        } else {
            self.offer(key);
        }
        Ok(())
    }

    fn finish(&mut self, io: &mut Io) {
        self.count_reads(io);
        // Only a run that is failing already ends here.
        let _ = self.setting.desk.lock().server.stop(io.now());
    }

    fn name_of(&self, tag: Tag) -> String {
        self.describe(self.requests[tag].0)
    }
}
