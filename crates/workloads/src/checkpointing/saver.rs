//! The reactor task that writes some ranks' shards.
//!
//! As in the reference, a rank has one write in flight while the next buffers are being filled,
//! and to a bucket as many as it has buffers.
//! The first ones are full before the clock starts: a real job has its state in memory.

use super::pass::{File, Pass, Progress, RankTime, Ranks};
use feedbench_core::Result;
use feedbench_core::clock::Nanos;
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::stream::{Access, Slices, StreamId};
use feedbench_io::{Buffer, Completion, Tag, Then, Transfer};
use std::collections::VecDeque;
use std::sync::Arc;

/// The payload that one rank makes ahead of its writes.
#[derive(Default)]
struct Writer {
    /// The file and offset that the next buffer is for.
    to_fill: (usize, u64),
    filled: VecDeque<Buffer>,
    /// The number of buffers that are being filled, waiting to be, filled or in flight.
    buffers: usize,
    stream: Option<StreamId>,
    starved_since: Option<Nanos>,
}

pub struct Saver {
    progress: Progress,
    writers: Vec<Writer>,
    /// Each buffer has the indexes of its rank and its file.
    to_fill: Slices<(usize, usize)>,
    primed: bool,
}

impl Ranks for Saver {
    fn new(pass: Arc<Pass>, reactor: usize, ranks: Vec<Vec<File>>) -> Self {
        let writers = ranks.iter().map(|_| Writer::default()).collect();
        let progress = Progress::new(pass, reactor, ranks);
        Self { progress, writers, to_fill: Slices::default(), primed: false }
    }

    fn times(&self) -> impl Iterator<Item = RankTime> {
        self.progress.ranks.iter().map(|rank| rank.time)
    }
}

impl Saver {
    /// When the barrier opened, if it has.
    pub fn started(&self) -> Option<Nanos> {
        self.progress.started
    }

    /// Queues the filling of as many buffers as the rank may hold.
    fn order_payload(&mut self, io: &mut Io, rank: usize) {
        let files = &self.progress.ranks[rank].files;
        let writer = &mut self.writers[rank];
        while writer.buffers < self.progress.buffers_each(io) && writer.to_fill.0 < files.len() {
            let (file, offset) = writer.to_fill;
            let left = files[file].bytes - offset;
            let len = left.min(self.progress.pass.transfer_bytes);
            writer.to_fill = if len == left { (file + 1, 0) } else { (file, offset + len) };
            writer.buffers += 1;
            let transfer = Transfer { offset, len: len as usize, buffer: io.take_buffer() };
            self.to_fill.waiting.push_back(((rank, file), transfer));
        }
    }

    fn fill_slice(&mut self, io: &mut Io) -> Result<()> {
        let filled = self.to_fill.advance(io, |(rank, file), offset, out| {
            let payload = self.progress.ranks[rank].files[file].payload;
            payload.inspect(|payload| payload.fill(offset, out));
            Ok(())
        })?;
        if let Some(((rank, _), buffer)) = filled {
            self.writers[rank].filled.push_back(buffer);
            if self.progress.started.is_some() {
                self.write_next(io, rank);
            }
        }
        Ok(())
    }

    fn write_next(&mut self, io: &mut Io, rank: usize) {
        let writer = &mut self.writers[rank];
        let access = Access::Write { reserve: 0, last: Then::Commit };
        let depth = if self.progress.pass.overlap_writes { usize::MAX } else { 1 };
        let id =
            *writer.stream.get_or_insert_with(|| self.progress.start_file(rank, access, depth));
        while self.progress.streams[id].can_submit()
            && let Some(buffer) = writer.filled.pop_front()
        {
            if let Some(since) = writer.starved_since.take() {
                self.progress.ranks[rank].time.stall += io.exact_time() - since;
            }
            self.progress.streams.submit_with(io, id, |_, _, _| buffer);
        }
        if self.progress.streams[id].busy == 0 {
            writer.starved_since = Some(io.now());
        }
    }
}

impl Task for Saver {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        if !std::mem::replace(&mut self.primed, true) {
            (0..self.writers.len()).for_each(|rank| self.order_payload(io, rank));
        }
        // At least one slice a turn, however many completions there were.
        self.fill_slice(io)?;
        while io.has_time() && !self.to_fill.waiting.is_empty() {
            self.fill_slice(io)?;
        }
        if !self.to_fill.waiting.is_empty() {
            return Ok(Next::NOW);
        }
        if self.progress.started.is_none() && self.progress.cross_barrier(io) {
            (0..self.writers.len()).for_each(|rank| self.write_next(io, rank));
        }
        Ok(if self.progress.unfinished == 0 { Next::Done } else { Next::WHEN_WOKEN })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let (id, _) = self.progress.streams.complete(done);
        self.progress.streams.outcome(id, done)?;
        io.give_back(done.buffer.take().unwrap_or_default());
        let rank = self.progress.streams[id].state;
        self.progress.ranks[rank].time.sync += done.sync_time.unwrap_or(0);
        self.writers[rank].buffers -= 1;
        self.writers[rank].stream = done.handle.map(|_| id);
        if done.handle.is_some() || self.progress.end_file(io, id) {
            self.write_next(io, rank);
            self.order_payload(io, rank);
        }
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        self.progress.streams.name_of(tag)
    }
}
