//! The reactor task that streams whole objects through small buffers, and copies the memory tier.

use super::dispatcher::{Dispatcher, Port};
use super::folder::write_file_name;
use super::moves::{Kind, Move, Moved};
use feedbench_core::Result;
use feedbench_core::clock::Nanos;
use feedbench_core::payload::Payload;
use feedbench_core::units::show_count;
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::stream::{Access, SLICE_BYTES, SPOT_CHECK_BYTES, Spec, StreamId, Streams};
use feedbench_io::{Buffer, Completion, Tag, Then};
use std::collections::VecDeque;
use std::sync::Arc;

/// What all movers of a trial share.
pub struct Setting {
    pub dispatcher: Dispatcher,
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
struct Moving {
    moved: Moved,
    began: Nanos,
}

pub struct Mover {
    setting: Arc<Setting>,
    port: Port,
    /// The moves to and from the storage. They go first, or copies would pass for storage latency.
    streams: Streams<Moving>,
    /// The moves within memory, each with the bytes that it has copied.
    copying: VecDeque<(Moving, usize)>,
    /// The name of the file that was begun last.
    name: String,
    /// Where the memory tier is copied to.
    scratch: Vec<u8>,
    has_counted: bool,
}

/// Copies the object's bytes from `offset` on out of its blocks.
fn gather(blocks: &[Buffer], offset: usize, out: &mut [u8]) {
    let block_bytes = blocks[0].len();
    let mut done = 0;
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
            streams: Streams::new(&setting.prefix),
            setting,
            port: Port { reactor, ..Port::default() },
            copying: VecDeque::new(),
            name: String::new(),
            scratch: Vec::new(),
            has_counted: false,
        }
    }

    fn payload(&self, moving: &Moving) -> Payload {
        Payload::new(self.setting.payload_seed, moving.moved.order.serial)
    }

    fn moves_under_way(&self) -> usize {
        self.streams.count() + self.copying.len()
    }

    fn start(&mut self, order: Move, now: Nanos) {
        let Move { kind, serial, bytes, .. } = order;
        let moving = Moving { moved: Moved { order, ..Moved::default() }, began: now };
        let access = match kind {
            Kind::Load => Access::ReadThenClose,
            Kind::Store => Access::Write { reserve: 0, last: Then::Commit },
            Kind::Delete => Access::Delete,
            Kind::Recall | Kind::Fill => return self.copying.push_back((moving, 0)),
        };
        let overlaps = kind == Kind::Load || self.setting.overlaps_writes;
        let spec = Spec {
            access,
            range: 0..bytes,
            size_hint: bytes,
            transfer_bytes: self.setting.transfer_bytes,
            depth: if overlaps { self.setting.depth as usize } else { 1 },
        };
        self.name.clone_from(&self.setting.folder);
        write_file_name(serial, &mut self.name);
        let id = self.streams.start(spec, moving, |name| name.extend(self.name.as_bytes()));
        self.streams.enqueue(id, false);
    }

    fn hand_in(&mut self, moving: Moving, now: Nanos) {
        self.port.finished.push(Moved { time: now - moving.began, ..moving.moved });
    }

    fn end_stream(&mut self, id: StreamId, now: Nanos) {
        let moving = std::mem::take(&mut self.streams[id].state);
        self.streams.release(id);
        self.hand_in(moving, now);
    }

    fn copy_slice(&mut self, io: &mut Io) {
        let Some((mut moving, start)) = self.copying.pop_front() else { return };
        if moving.moved.order.blocks.is_empty() || self.port.is_over {
            return self.hand_in(moving, io.now());
        }
        let payload = self.payload(&moving);
        let Move { kind, bytes, blocks, .. } = &mut moving.moved.order;
        let len = SLICE_BYTES.min(*bytes as usize - start);
        if *kind == Kind::Recall {
            self.scratch.resize(SLICE_BYTES, 0);
            gather(blocks, start, &mut self.scratch[..len]);
            std::hint::black_box(&mut self.scratch);
        } else {
            let block_bytes = blocks[0].len();
            let offsets = (start..start + len).step_by(block_bytes);
            offsets.for_each(|at| payload.fill(at as u64, &mut blocks[at / block_bytes]));
        }
        io.spend(len);
        if start + len < *bytes as usize {
            self.copying.push_back((moving, start + len))
        } else {
            self.hand_in(moving, io.exact_time())
        }
    }

    fn submit_next(&mut self, io: &mut Io) {
        let Some(id) = self.streams.dequeue() else { return };
        let stream = &mut self.streams[id];
        if self.port.is_over {
            // A store is still committed, so that the bytes that were counted reach the storage.
            stream.spec.range = 0..0;
        }
        if !stream.can_submit() {
            return;
        }
        if self.port.is_over && !stream.is_open() {
            return self.end_stream(id, io.now());
        }
        if stream.state.moved.order.kind == Kind::Load && stream.spec.range.is_empty() {
            stream.state.moved.device_time = io.now() - stream.state.began;
        }
        let payload = self.payload(&self.streams[id].state);
        self.streams.submit(io, id, |moving, offset, out| match &moving.moved.order.blocks[..] {
            [] => payload.fill(offset, out),
            blocks => gather(blocks, offset as usize, out),
        });
        self.streams.enqueue(id, false);
    }

    fn check(&self, io: &mut Io, id: StreamId, offset: u64, done: &Completion) -> Result<()> {
        let bytes = self.streams[id].state.moved.order.bytes;
        if done.size != bytes {
            let [found, due] = [done.size, bytes].map(show_count);
            return Err(self.streams.corrupt(id, &format!("it has {found} of its {due} bytes")));
        }
        let len = done.read_bytes as usize;
        let len = if self.setting.verify { len } else { len.min(SPOT_CHECK_BYTES) };
        let Some(found) = done.buffer.as_ref().and_then(|buffer| buffer.get(..len)) else {
            return Ok(());
        };
        io.spend(len);
        self.streams.check(id, self.payload(&self.streams[id].state), offset, found)
    }

    fn count_late_moves(&mut self) {
        let account = &mut self.setting.dispatcher.lock().server.cache.account;
        self.port.finished.drain(..).for_each(|moved| account.count_late(&moved));
    }

    fn count_reads(&mut self, io: &mut Io) {
        if !std::mem::replace(&mut self.has_counted, true) {
            self.setting.dispatcher.lock().read_bytes += io.totals().read_bytes;
        }
    }
}

impl Task for Mover {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        if self.port.is_over {
            self.count_late_moves();
        } else {
            self.setting.dispatcher.exchange(&mut self.port, io.now())?;
        }
        if self.port.is_over {
            self.count_reads(io);
            self.port.orders.clear();
        }
        while self.moves_under_way() < io.capacity()
            && let Some(order) = self.port.orders.pop_front()
        {
            self.start(order, io.now());
        }
        // One of each in every turn, however many completions there were.
        while self.streams.has_ready(io) {
            self.submit_next(io);
            if !io.has_time() {
                break;
            }
        }
        self.copy_slice(io);
        while io.has_time() && !self.copying.is_empty() {
            self.copy_slice(io);
        }
        let has_work = self.streams.has_ready(io)
            || !self.copying.is_empty()
            || !self.port.finished.is_empty();
        Ok(match self.port.is_over {
            true if self.moves_under_way() == 0 => Next::Done,
            _ if has_work => Next::NOW,
            _ => Next::At(self.port.due),
        })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let (id, offset) = self.streams.complete(done);
        let kind = self.streams[id].state.moved.order.kind;
        let was_full = self.streams[id].state.moved.out_of_space.is_some();
        let mut has_ended = done.handle.is_none();
        match done.failure {
            Some(failure) if kind == Kind::Store && failure.is_out_of_space() => {
                self.streams[id].state.moved.out_of_space = self.streams.outcome(id, done).err();
                self.streams[id].spec.access = Access::Delete;
                // The file is yet to be removed, unless removing it is what failed.
                has_ended &= was_full;
            }
            // A file that could not be made need not be removed.
            Some(failure) if failure.is_missing() && was_full => {}
            Some(_) => return self.streams.outcome(id, done),
            None if kind == Kind::Load && done.buffer.is_some() => {
                self.check(io, id, offset, done)?
            }
            None => self.streams[id].state.moved.device_time += done.sync_time.unwrap_or(0),
        }
        if has_ended {
            io.totals().files += u64::from(kind != Kind::Delete);
            self.end_stream(id, io.now());
        } else {
            self.streams.enqueue(id, false);
        }
        Ok(())
    }

    fn finish(&mut self, io: &mut Io) {
        self.count_reads(io);
        self.count_late_moves();
        // Only a run that is failing already ends here.
        let _ = self.setting.dispatcher.lock().server.stop(io.now());
    }

    fn name_of(&self, tag: Tag) -> String {
        self.streams.name_of(tag)
    }
}
