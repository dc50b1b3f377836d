//! The reactor task that loads its share of each batch, and waits for the others before the next.

use super::batches::Batches;
use super::checks::Checks;
use feedbench_core::clock::Nanos;
use feedbench_core::latency::Latencies;
use feedbench_core::{Error, Result};
use feedbench_extents::Map;
use feedbench_io::reactor::{Io, Next, Rendezvous, Task};
use feedbench_io::stream::{Access, Spec, StreamId, Streams};
use feedbench_io::{Buffer, Completion, Tag};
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
struct File {
    index: u64,
    /// The sum of the digests of its transfers.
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
    streams: Streams<File>,
    held: Vec<Buffer>,
    pub batch_times: Latencies,
}

impl Loader {
    pub fn new(setting: Arc<Setting>, reactor: usize) -> Self {
        Self {
            streams: Streams::new(&setting.prefix),
            setting,
            reactor,
            round: 0,
            has_arrived: false,
            batch_began: 0,
            positions: (0..0).step_by(1).peekable(),
            held: Vec::new(),
            batch_times: Latencies::default(),
        }
    }

    /// Begins the batch's next file, if there is one and it may be opened.
    fn start_file(&mut self, io: &Io) -> Option<StreamId> {
        let position = self.positions.next_if(|_| self.streams.count() < io.capacity())?;
        let Setting { map, batches, .. } = &*self.setting;
        let index = batches.file_at(position);
        let size = map.index.sizes[index as usize];
        let spec = Spec {
            access: Access::Read,
            // An empty file is read too, which shows whether it is still empty.
            range: 0..size.max(1).next_multiple_of(batches.transfer_bytes),
            size_hint: size,
            transfer_bytes: batches.transfer_bytes,
            depth: usize::MAX,
        };
        let name = map.index.names.name(index);
        Some(self.streams.start(spec, File { index, sum: 0 }, |out| out.extend_from_slice(name)))
    }

    /// Returns false if the turn ended with more to submit.
    fn submit(&mut self, io: &mut Io) -> bool {
        while self.streams.has_room(io) {
            if !io.has_time() {
                return false;
            }
            let Some(id) = self.streams.dequeue().or_else(|| self.start_file(io)) else { break };
            self.streams.read(io, id);
            self.streams.enqueue(id, true);
        }
        true
    }

    /// An error completes the sentence "the file …".
    fn check(
        &mut self,
        io: &mut Io,
        id: StreamId,
        offset: u64,
        done: &Completion,
    ) -> Result<(), String> {
        let Setting { map, checks, .. } = &*self.setting;
        let File { index, sum } = &mut self.streams[id].state;
        let size = map.index.sizes[*index as usize];
        if offset == 0 && done.size != size {
            return Err(format!(
                "had {size} bytes, and now has {}; something is changing the folder",
                done.size
            ));
        }
        if let Some(buffer) = &done.buffer {
            let data = &buffer[..done.read_bytes as usize];
            checks.transfer(map.index.names.name(*index), offset, data, sum)?;
            io.spend(if checks.reads_every_byte() { data.len() } else { 0 });
        }
        if done.handle.is_none() { checks.whole_file(*index, *sum) } else { Ok(()) }
    }
}

impl Task for Loader {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        if self.positions.peek().is_none() && self.streams.count() == 0 {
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
            self.round += 1;
            self.has_arrived = false;
            self.batch_began = ended;
        }
        Ok(if self.submit(io) && self.streams.count() > 0 { Next::WHEN_WOKEN } else { Next::NOW })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let (id, offset) = self.streams.complete(done);
        self.streams.outcome(id, done)?;
        let checked = self.check(io, id, offset, done);
        checked
            .map_err(|problem| Error::failed(format!("{} {problem}", self.streams.describe(id))))?;
        self.held.extend(done.buffer.take());
        if done.handle.is_none() {
            self.streams.release(id);
            io.totals().files += 1;
        } else {
            self.streams.enqueue(id, false);
        }
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        self.streams.name_of(tag)
    }
}
