//! The reactor task that loads its share of each batch, and waits for the others before the next.

use super::batches::Batches;
use super::checks::Checks;
use feedbench_core::clock::Nanos;
use feedbench_core::latency::Latencies;
use feedbench_core::{Error, Result};
use feedbench_extents::Map;
use feedbench_io::reactor::{Io, Next, Rendezvous, Task};
use feedbench_io::{
    Action, Buffer, Completion, Handle, Object, Request, Slab, Tag, Then, Transfer,
};
use std::collections::VecDeque;
use std::iter::{Peekable, StepBy};
use std::ops::Range;
use std::sync::Arc;

/// What all reactors share.
pub struct Setting {
    pub map: Arc<Map>,
    pub batches: Batches,
    pub checks: Checks,
    /// What stands before a name in a message.
    pub prefix: String,
    pub reactors: usize,
    pub rendezvous: Arc<Rendezvous>,
}

/// A file that is being read.
#[derive(Default)]
struct Stream {
    file: u64,
    handle: Option<Handle>,
    next_offset: u64,
    reads_out: usize,
    sum: u64,
}

pub struct Loader {
    setting: Arc<Setting>,
    reactor: usize,
    /// The next meeting. The first is the start, and each later one ends a batch.
    round: u64,
    has_arrived: bool,
    batch_began: Nanos,
    positions: Peekable<StepBy<Range<u64>>>,
    streams: Slab<Stream>,
    /// Open, with more to ask for.
    unfinished: VecDeque<u32>,
    /// The stream and the offset of each request.
    requests: Slab<(u32, u64)>,
    held: Vec<Buffer>,
    pub batch_times: Latencies,
}

impl Loader {
    pub fn new(setting: Arc<Setting>, reactor: usize) -> Self {
        let (streams, unfinished, requests, held, batch_times) = Default::default();
        let positions = (0..0).step_by(1).peekable();
        Self {
            setting,
            reactor,
            round: 0,
            has_arrived: false,
            batch_began: 0,
            positions,
            streams,
            unfinished,
            requests,
            held,
            batch_times,
        }
    }

    fn size_of(&self, stream: u32) -> u64 {
        self.setting.map.index.sizes[self.streams[stream].file as usize]
    }

    /// Its next transfer, or after the last its close.
    fn ask(&mut self, io: &mut Io, id: u32) {
        let (size, tag, len) =
            (self.size_of(id), self.requests.acquire(), self.setting.batches.transfer_bytes);
        let stream = &mut self.streams[id];
        let (offset, name) = (stream.next_offset, self.setting.map.index.names.name(stream.file));
        self.requests[tag] = (id, offset);
        (stream.next_offset, stream.reads_out) = (offset + len, stream.reads_out + 1);
        let mut read =
            || Action::Read(Transfer { offset, len: len as usize, buffer: io.take_buffer() });
        let (object, action, then) = match stream.handle {
            None => (Object::Existing { name, size_hint: size }, read(), Then::CloseAtEnd),
            Some(handle) if offset < size => (Object::Open(handle), read(), Then::KeepOpen),
            Some(handle) => (Object::Open(handle), Action::Nothing, Then::Close),
        };
        if stream.handle.is_some() && stream.next_offset < size {
            self.unfinished.push_front(id);
        }
        io.submit(Request { tag, object, action, then });
    }

    /// Returns false if the turn ended with more to submit.
    fn submit(&mut self, io: &mut Io) -> bool {
        while self.requests.in_use() < io.capacity() {
            if !io.has_time() {
                return false;
            }
            if let Some(id) = self.unfinished.pop_front() {
                self.ask(io, id);
            } else if let Some(position) =
                self.positions.next_if(|_| self.streams.in_use() < io.capacity())
            {
                let id = self.streams.acquire();
                self.streams[id] =
                    Stream { file: self.setting.batches.file_at(position), ..Stream::default() };
                self.ask(io, id);
            } else {
                break;
            }
        }
        true
    }

    fn damaged(&self, stream: u32, problem: String) -> Error {
        Error::failed(format!("{} {problem}", self.describe(stream)))
    }

    fn describe(&self, stream: u32) -> String {
        format!(
            "{}{}",
            self.setting.prefix,
            self.setting.map.index.shown(self.streams[stream].file)
        )
    }
}

impl Task for Loader {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        if self.positions.peek().is_none() && self.streams.in_use() == 0 {
            let Setting { batches, rendezvous, reactors, .. } = &*self.setting;
            if !std::mem::replace(&mut self.has_arrived, true) {
                rendezvous.arrive(self.reactor, io.exact_time());
            }
            let Some(ended) = rendezvous.result(self.round) else { return Ok(Next::WHEN_WOKEN) };
            if self.round > 0 {
                self.batch_times.record(ended - self.batch_began);
            }
            self.held.drain(..).for_each(|buffer| io.give_back(buffer));
            if self.round == batches.count() {
                return Ok(Next::Done);
            }
            self.positions = batches.share(self.round, self.reactor, *reactors).peekable();
            (self.round, self.has_arrived, self.batch_began) = (self.round + 1, false, ended);
        }
        Ok(if self.submit(io) && self.streams.in_use() > 0 { Next::WHEN_WOKEN } else { Next::NOW })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let ((id, offset), setting) = (self.requests[done.tag], &*self.setting);
        self.requests.release(done.tag);
        if let Some(failure) = done.failure {
            return Err(failure.explain(&self.describe(id)));
        }
        let size = self.size_of(id);
        if offset == 0 && done.size != size {
            return Err(self.damaged(
                id,
                format!(
                    "had {size} bytes, and now has {}; something is changing the folder",
                    done.size
                ),
            ));
        }
        let stream = &mut self.streams[id];
        let mut checked = Ok(());
        if let Some(buffer) = done.buffer.take() {
            let (name, data) =
                (setting.map.index.names.name(stream.file), &buffer[..done.read_bytes as usize]);
            checked = setting.checks.transfer(name, offset, data, &mut stream.sum);
            io.spend(if setting.checks.reads_every_byte() { data.len() } else { 0 });
            self.held.push(buffer);
        }
        (stream.handle, stream.reads_out) = (done.handle, stream.reads_out - 1);
        if done.handle.is_none() {
            checked = checked.and(setting.checks.whole_file(stream.file, stream.sum));
            self.streams.release(id);
            io.totals().files += 1;
        } else if offset == 0 || stream.reads_out == 0 && stream.next_offset >= size {
            self.unfinished.push_back(id);
        }
        checked.map_err(|problem| self.damaged(id, problem))
    }

    fn name_of(&self, tag: Tag) -> String {
        self.describe(self.requests[tag].0)
    }
}
