//! The reactor task that reads some ranks' shards: one file after another, several reads at once.
//!
//! In PyTorch's layout a rank reads one item after another. Through the page cache it makes one
//! call at a time, as PyTorch does. Elsewhere nothing reads ahead, so an item's transfers overlap.

use super::calls::{self, Calls};
use super::pass::{File, Pass, Progress, RankTime, Ranks};
use super::plan::Part;
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::stream::{Access, SPOT_CHECK_BYTES, Slices, StreamId};
use feedbench_io::{Completion, Failure, Tag, Transfer};
use std::sync::Arc;

pub struct Loader {
    progress: Progress,
    /// For each rank, the reads that are left in its file, if it reads items.
    calls: Vec<Option<Calls>>,
    to_check: Slices<StreamId>,
}

impl Ranks for Loader {
    fn new(pass: Arc<Pass>, reactor: usize, ranks: Vec<Vec<File>>) -> Self {
        let calls = ranks.iter().map(|_| None).collect();
        Self { progress: Progress::new(pass, reactor, ranks), calls, to_check: Slices::default() }
    }

    fn times(&self) -> impl Iterator<Item = RankTime> {
        self.progress.ranks.iter().map(|rank| rank.time)
    }
}

impl Loader {
    fn open_file(&mut self, io: &mut Io, rank: usize) {
        let is_serial = self.progress.pass.has_pytorchs_calls();
        let depth = if is_serial { 1 } else { self.progress.buffers_each(io) };
        let id = self.progress.start_file(rank, Access::OpenReadClose, depth);
        let Progress { pass, ranks, streams, .. } = &mut self.progress;
        let current = ranks[rank].current;
        let file = &mut ranks[rank].files[current];
        self.calls[rank] = None;
        if let Part::Items(items) = &mut file.part {
            let items = std::mem::take(items);
            streams[id].spec.range = 0..0;
            self.calls[rank] = Some(match pass.frames_items() {
                true => calls::framed_reads(items, file.bytes),
                false => calls::whole_reads(items, file.bytes, pass.alignment),
            });
        }
        self.read_on(io, id);
    }

    /// Keeps the file's reads in flight, and closes it after the last.
    fn read_on(&mut self, io: &mut Io, id: StreamId) {
        while self.progress.streams[id].can_submit() {
            let stream = &mut self.progress.streams[id];
            if stream.spec.range.is_empty()
                && let Some(call) = self.calls[stream.state].as_mut().and_then(Iterator::next)
            {
                stream.spec.range = call;
            }
            self.progress.streams.read(io, id);
        }
    }

    fn check_slice(&mut self, io: &mut Io) -> Result<()> {
        let checked = self.to_check.advance(io, |id, offset, found| {
            let Some(payload) = self.progress.file_of(id).payload else { return Ok(()) };
            self.progress.streams.check(id, payload, offset, found)
        })?;
        if let Some((id, buffer)) = checked {
            io.give_back(buffer);
            self.progress.streams[id].busy -= 1;
            self.read_on(io, id);
        }
        Ok(())
    }

    fn damaged(&self, id: StreamId, problem: &str) -> Error {
        let step = self.progress.pass.step;
        let name = self.progress.streams.describe(id);
        Error::failed(format!(
            "checkpoint {step} is not whole: {name} {problem}; write the checkpoints again"
        ))
    }
}

impl Task for Loader {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        if self.progress.started.is_none() && self.progress.cross_barrier(io) {
            (0..self.progress.ranks.len()).for_each(|rank| self.open_file(io, rank));
        }
        // At least one slice a turn, however many completions there were.
        self.check_slice(io)?;
        while io.has_time() && !self.to_check.waiting.is_empty() {
            self.check_slice(io)?;
        }
        Ok(match (self.progress.unfinished, self.to_check.waiting.is_empty()) {
            (0, _) => Next::Done,
            (_, true) => Next::WHEN_WOKEN,
            (_, false) => Next::NOW,
        })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let (id, offset) = self.progress.streams.complete(done);
        if done.failure.is_some_and(Failure::is_missing) {
            return Err(self.damaged(id, "is missing"));
        }
        self.progress.streams.outcome(id, done)?;
        if let Some(buffer) = done.buffer.take() {
            let len = done.read_bytes as usize;
            let len = if self.progress.pass.verify { len } else { len.min(SPOT_CHECK_BYTES) };
            self.progress.streams[id].busy += 1;
            self.to_check.waiting.push_back((id, Transfer { offset, len, buffer }));
        } else if done.handle.is_none() {
            let rank = self.progress.streams[id].state;
            if self.progress.end_file(io, id) {
                self.open_file(io, rank);
            }
        } else if done.size == self.progress.file_of(id).bytes {
            self.read_on(io, id);
        } else {
            let [found, due] = [done.size, self.progress.file_of(id).bytes].map(show_count);
            return Err(self.damaged(id, &format!("has {found} of its {due} bytes")));
        }
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        self.progress.streams.name_of(tag)
    }
}
