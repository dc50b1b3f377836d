//! The reactor task that writes some ranks' shards.
//!
//! As in the reference, a rank has one write in flight while the next buffers are being filled,
//! and to a bucket as many as it has buffers.
//! The first ones are full before the clock starts: a real job has its state in memory.

use super::pass::{File, Pass, RankTime, Ranks, StartLine};
use feedbench_core::Result;
use feedbench_core::clock::Nanos;
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::{Action, Completion, Handle, Object, Request, Slab, Tag, Then, Transfer};
use std::collections::VecDeque;
use std::sync::Arc;

/// Filled at one go, between two looks at the completions.
const SLICE_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Rank {
    files: Vec<File>,
    /// The file and offset that the next buffer is for.
    to_fill: (usize, u64),
    filled: VecDeque<Transfer>,
    /// Being filled, waiting to be, filled or in flight.
    buffers: usize,
    /// The file that is being written.
    current: usize,
    handle: Option<Handle>,
    writing: usize,
    starved_since: Option<Nanos>,
    time: RankTime,
}

/// A buffer that is being filled.
struct Filling {
    rank: Tag,
    file: usize,
    transfer: Transfer,
    done: usize,
}

pub struct Saver {
    pass: Arc<Pass>,
    ranks: Vec<Rank>,
    start: StartLine,
    to_fill: VecDeque<Filling>,
    /// The rank of each write in flight.
    writes: Slab<Tag>,
    primed: bool,
    unfinished: usize,
}

impl Ranks for Saver {
    fn new(pass: Arc<Pass>, reactor: usize, ranks: Vec<Vec<File>>) -> Self {
        let ranks: Vec<Rank> =
            ranks.into_iter().map(|files| Rank { files, ..Rank::default() }).collect();
        let (start, unfinished) = (StartLine::new(reactor), ranks.len());
        Self {
            pass,
            ranks,
            start,
            to_fill: VecDeque::new(),
            writes: Slab::default(),
            primed: false,
            unfinished,
        }
    }

    fn times(&self) -> impl Iterator<Item = RankTime> {
        self.ranks.iter().map(|rank| rank.time)
    }
}

impl Saver {
    /// Queues the filling of as many buffers as the rank may hold.
    fn order_payload(&mut self, io: &mut Io, tag: Tag) {
        let allowed = self.pass.buffers_each(self.ranks.len(), io);
        let rank = &mut self.ranks[tag as usize];
        while rank.buffers < allowed && rank.to_fill.0 < rank.files.len() {
            let (file, offset) = rank.to_fill;
            let left = rank.files[file].bytes - offset;
            let len = left.min(self.pass.transfer_bytes);
            rank.to_fill = if len == left { (file + 1, 0) } else { (file, offset + len) };
            rank.buffers += 1;
            let transfer = Transfer { offset, len: len as usize, buffer: io.take_buffer() };
            self.to_fill.push_back(Filling { rank: tag, file, transfer, done: 0 });
        }
    }

    fn fill_slice(&mut self, io: &mut Io) {
        let Some(Filling { rank, file, transfer, done }) = self.to_fill.front_mut() else { return };
        let end = transfer.len.min(*done + SLICE_BYTES);
        let payload = self.ranks[*rank as usize].files[*file].payload;
        match (payload, transfer.buffer.get_mut(*done..end)) {
            (Some(payload), Some(memory)) => {
                payload.fill(transfer.offset + *done as u64, memory);
                io.spend(memory.len());
                *done = end;
            }
            _ => *done = transfer.len,
        }
        if *done == transfer.len
            && let Some(Filling { rank, transfer, .. }) = self.to_fill.pop_front()
        {
            self.ranks[rank as usize].filled.push_back(transfer);
            if self.start.time.is_some() {
                self.write_next(io, rank);
            }
        }
    }

    fn write_next(&mut self, io: &mut Io, id: Tag) {
        let rank = &mut self.ranks[id as usize];
        let file = &rank.files[rank.current];
        let is_last = |transfer: &Transfer| transfer.offset + transfer.len as u64 == file.bytes;
        // A file's first write and its last have it to themselves.
        let overlaps = self.pass.overlap_writes && rank.handle.is_some();
        while let Some(next) = rank.filled.front()
            && (rank.writing == 0 || overlaps && next.offset > 0 && !is_last(next))
            && let Some(transfer) = rank.filled.pop_front()
        {
            if let Some(since) = rank.starved_since.take() {
                rank.time.stall += io.exact_time() - since;
            }
            let object = rank
                .handle
                .map_or(Object::New { name: file.name.as_bytes(), reserve: 0 }, Object::Open);
            let then = if is_last(&transfer) { Then::Commit } else { Then::KeepOpen };
            let tag = self.writes.acquire();
            (self.writes[tag], rank.writing) = (id, rank.writing + 1);
            io.submit(Request { tag, object, action: Action::Write(transfer), then });
            if then == Then::Commit {
                break;
            }
        }
        if rank.writing == 0 {
            rank.starved_since = Some(io.now());
        }
    }
}

impl Task for Saver {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        let tags = 0..self.ranks.len() as Tag;
        if !std::mem::replace(&mut self.primed, true) {
            tags.clone().for_each(|tag| self.order_payload(io, tag));
        }
        // At least one slice a turn, however many completions there were.
        self.fill_slice(io);
        while io.has_time() && !self.to_fill.is_empty() {
            self.fill_slice(io);
        }
        if !self.to_fill.is_empty() {
            return Ok(Next::NOW);
        }
        if self.start.time.is_none() && self.start.cross(&self.pass, io) {
            tags.for_each(|tag| self.write_next(io, tag));
        }
        Ok(if self.unfinished == 0 { Next::Done } else { Next::WHEN_WOKEN })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        if let Some(failure) = done.failure {
            return Err(failure.explain(&self.name_of(done.tag)));
        }
        io.give_back(done.buffer.take().unwrap_or_default());
        let id = self.writes[done.tag];
        self.writes.release(done.tag);
        let rank = &mut self.ranks[id as usize];
        (rank.writing, rank.handle) = (rank.writing - 1, done.handle);
        rank.buffers -= 1;
        rank.time.sync += done.sync_time.unwrap_or(0);
        if done.handle.is_none() {
            rank.current += 1;
            io.totals().files += 1;
        }
        if rank.current == rank.files.len() {
            rank.time.total = self.start.elapsed(io.now());
            self.unfinished -= 1;
        } else {
            self.write_next(io, id);
            self.order_payload(io, id);
        }
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        let rank = &self.ranks[self.writes[tag] as usize];
        self.pass.describe(&rank.files[rank.current])
    }
}
