//! The reactor task that writes some ranks' shards.
//!
//! As in the reference, a rank has one write in flight while the next buffers are being filled,
//! and to a bucket as many as it has buffers.
//! The first ones are full before the clock starts: a real job has its state in memory.
//!
//! In PyTorch's layout all reactors meet again once their ranks' files are durable. Rank 0 then
//! writes `.metadata` under another name, and renames it.

use super::calls::{self, Calls};
use super::pass::{File, Pass, Progress, RankTime, Ranks};
use super::plan::{Format, Items, METADATA, METADATA_DRAFT, Part};
use feedbench_core::Result;
use feedbench_core::clock::Nanos;
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::stream::{Access, Slices, StreamId};
use feedbench_io::{Action, Buffer, Completion, Tag, Then, Transfer};
use std::collections::VecDeque;
use std::sync::Arc;

/// The payload that one rank makes ahead of its writes.
#[derive(Default)]
struct Writer {
    /// The file and offset that the next buffer is for.
    to_fill: (usize, u64),
    /// The calls that have yet to be filled for, if the file's items decide them.
    calls: Option<Calls>,
    /// The end of the call that the next buffer is for, which may take several transfers.
    call_end: u64,
    /// Each with the length of its write.
    filled: VecDeque<(Buffer, u64)>,
    /// The number of buffers that are being filled, waiting to be, filled or in flight.
    buffers: usize,
    stream: Option<StreamId>,
    starved_since: Option<Nanos>,
}

/// How far the commit of a checkpoint is, as one reactor sees it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Commit {
    /// This many of the reactor's ranks still write their items. At 0, those of others may.
    Waiting(usize),
    /// All items are durable, or the layout has no commit.
    Open,
    Renaming,
}

pub struct Saver {
    progress: Progress,
    writers: Vec<Writer>,
    /// Each buffer has the indexes of its rank and its file, and the length of its write.
    to_fill: Slices<(usize, usize, u64)>,
    primed: bool,
    commit: Commit,
    /// The time at which the coordinator's own items were durable.
    coordinating_since: Nanos,
}

impl Ranks for Saver {
    fn new(pass: Arc<Pass>, reactor: usize, mut ranks: Vec<Vec<File>>) -> Self {
        let writer = |files: &Vec<File>| match files[0].part {
            Part::ItemsOf(rank) if pass.has_pytorchs_calls() => {
                let calls = calls::writes(Items::of(&pass.layout, rank), pass.frames_items());
                Writer { calls: Some(calls), ..Writer::default() }
            }
            _ => Writer::default(),
        };
        let writers = ranks.iter().map(writer).collect();
        for file in ranks.iter_mut().flatten().filter(|file| file.part == Part::Metadata) {
            file.name = format!("{}{METADATA_DRAFT}", pass.folder);
        }
        let commit = match pass.layout.format {
            Format::Deepspeed => Commit::Open,
            Format::Pytorch => Commit::Waiting(ranks.len()),
        };
        Self {
            progress: Progress::new(pass, reactor, ranks),
            writers,
            to_fill: Slices::default(),
            primed: false,
            commit,
            coordinating_since: 0,
        }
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
            if offset == 0 || offset == writer.call_end {
                let call = writer.calls.as_mut().and_then(Iterator::next);
                writer.call_end = call.map_or(files[file].bytes, |call| call.end);
            }
            let len = (writer.call_end - offset).min(self.progress.pass.transfer_bytes);
            writer.to_fill = if len == left { (file + 1, 0) } else { (file, offset + len) };
            writer.buffers += 1;
            let transfer = Transfer { offset, len: len as usize, buffer: io.take_buffer() };
            self.to_fill.waiting.push_back(((rank, file, len), transfer));
        }
    }

    fn fill_slice(&mut self, io: &mut Io) -> Result<()> {
        let filled = self.to_fill.advance(io, |(rank, file, _), offset, out| {
            let payload = self.progress.ranks[rank].files[file].payload;
            payload.inspect(|payload| payload.fill(offset, out));
            Ok(())
        })?;
        if let Some(((rank, _, len), buffer)) = filled {
            self.writers[rank].filled.push_back((buffer, len));
            if self.progress.started.is_some() {
                self.write_next(io, rank);
            }
        }
        Ok(())
    }

    fn is_at_metadata(&self, rank: usize) -> bool {
        let rank = &self.progress.ranks[rank];
        rank.files.get(rank.current).is_some_and(|file| file.part == Part::Metadata)
    }

    fn write_next(&mut self, io: &mut Io, rank: usize) {
        if self.commit != Commit::Open && self.is_at_metadata(rank) {
            return;
        }
        let writer = &mut self.writers[rank];
        let access = Access::Write { reserve: 0, last: Then::Commit };
        let depth = if self.progress.pass.overlap_writes { usize::MAX } else { 1 };
        let id =
            *writer.stream.get_or_insert_with(|| self.progress.start_file(rank, access, depth));
        while let Some(&(_, len)) = writer.filled.front() {
            self.progress.streams[id].spec.transfer_bytes = len;
            if !self.progress.streams[id].can_submit() {
                break;
            }
            let (buffer, _) = writer.filled.pop_front().expect("it has a front");
            if let Some(since) = writer.starved_since.take() {
                self.progress.ranks[rank].time.stall += io.exact_time() - since;
            }
            self.progress.streams.submit_with(io, id, |_, _, _| buffer);
        }
        if self.progress.streams[id].busy == 0 {
            writer.starved_since = Some(io.now());
        }
    }

    /// Lets the coordinator go on once the ranks of all reactors and hosts have ended.
    fn open_commit(&mut self, io: &mut Io) {
        if self.commit == Commit::Waiting(0) && self.progress.meet(io, 1).is_some() {
            self.commit = Commit::Open;
            if let Some(rank) = (0..self.writers.len()).find(|&rank| self.is_at_metadata(rank)) {
                self.write_next(io, rank);
            }
        }
    }

    /// Goes on after a file was closed. Returns true if its rank has more to write.
    fn after_close(&mut self, io: &mut Io, id: StreamId) -> bool {
        let rank = self.progress.streams[id].state;
        if self.is_at_metadata(rank) {
            let name = format!("{}{METADATA}", self.progress.pass.folder);
            self.progress.streams.ask(io, id, Action::Rename { to: name.as_bytes() });
            self.commit = Commit::Renaming;
            return false;
        }
        let has_more = self.progress.end_file(io, id);
        if let Commit::Waiting(writing) = &mut self.commit {
            *writing -= 1;
            if has_more {
                self.coordinating_since = io.now();
            }
        }
        has_more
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
        if self.progress.started.is_some() {
            self.open_commit(io);
        }
        let is_done = self.progress.unfinished == 0 && self.commit == Commit::Open;
        Ok(if is_done { Next::Done } else { Next::WHEN_WOKEN })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let (id, _) = self.progress.streams.complete(done);
        self.progress.streams.outcome(id, done)?;
        let rank = self.progress.streams[id].state;
        if self.commit == Commit::Renaming {
            self.commit = Commit::Open;
            self.progress.end_file(io, id);
            let time = &mut self.progress.ranks[rank].time;
            time.coordinating = (io.now() - self.coordinating_since).min(time.total);
            return Ok(());
        }
        io.give_back(done.buffer.take().unwrap_or_default());
        self.progress.ranks[rank].time.sync += done.sync_time.unwrap_or(0);
        self.writers[rank].buffers -= 1;
        self.writers[rank].stream = done.handle.map(|_| id);
        if done.handle.is_some() || self.after_close(io, id) {
            self.write_next(io, rank);
            self.order_payload(io, rank);
        }
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        self.progress.streams.name_of(tag)
    }
}
