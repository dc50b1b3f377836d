//! The reactor task that reads some ranks' shards: one file after another, several reads at once.

use super::pass::{File, Pass, RankTime, Ranks, StartLine};
use feedbench_core::payload::first_difference;
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::{
    Action, Buffer, Completion, Handle, Object, Request, Slab, Tag, Then, Transfer,
};
use std::collections::VecDeque;
use std::sync::Arc;

/// Checked at one go, between two looks at the completions.
const SLICE_BYTES: usize = 1 << 20;
/// Without `--verify`, this much of each read is checked.
const GLANCE_BYTES: usize = 256;

#[derive(Default)]
struct Rank {
    files: Vec<File>,
    current: usize,
    handle: Option<Handle>,
    next_offset: u64,
    /// In flight or being checked.
    reads: usize,
    time: RankTime,
}

#[derive(Clone, Copy, Default)]
enum Asked {
    #[default]
    Open,
    Read {
        offset: u64,
    },
    Close,
}

/// What a read brought, while it is being checked.
struct Checking {
    rank: usize,
    offset: u64,
    buffer: Buffer,
    done: usize,
    len: usize,
}

pub struct Loader {
    pass: Arc<Pass>,
    ranks: Vec<Rank>,
    start: StartLine,
    requests: Slab<(usize, Asked)>,
    to_check: VecDeque<Checking>,
    unfinished: usize,
}

impl Ranks for Loader {
    fn new(pass: Arc<Pass>, reactor: usize, ranks: Vec<Vec<File>>) -> Self {
        let ranks: Vec<Rank> =
            ranks.into_iter().map(|files| Rank { files, ..Rank::default() }).collect();
        let (start, unfinished) = (StartLine::new(reactor), ranks.len());
        Self {
            pass,
            ranks,
            start,
            requests: Slab::default(),
            to_check: VecDeque::new(),
            unfinished,
        }
    }

    fn times(&self) -> impl Iterator<Item = RankTime> {
        self.ranks.iter().map(|rank| rank.time)
    }
}

impl Loader {
    fn file_of(&self, rank: usize) -> &File {
        &self.ranks[rank].files[self.ranks[rank].current]
    }

    fn ask(&mut self, io: &mut Io, rank: usize, asked: Asked) {
        let tag = self.requests.acquire();
        self.requests[tag] = (rank, asked);
        let file = self.file_of(rank);
        let unopened = Object::Existing { name: file.name.as_bytes(), size_hint: file.bytes };
        let object = self.ranks[rank].handle.map_or(unopened, Object::Open);
        let (action, then) = match asked {
            Asked::Open => (Action::Nothing, Then::KeepOpen),
            Asked::Close => (Action::Nothing, Then::Close),
            Asked::Read { offset } => {
                let len = self.pass.transfer_bytes as usize;
                (Action::Read(Transfer { offset, len, buffer: io.take_buffer() }), Then::KeepOpen)
            }
        };
        io.submit(Request { tag, object, action, then });
    }

    /// Keeps the rank's reads in flight, and closes the file after the last.
    fn read_on(&mut self, io: &mut Io, id: usize) {
        let (allowed, size) =
            (self.pass.buffers_each(self.ranks.len(), io), self.file_of(id).bytes);
        while self.ranks[id].reads < allowed && self.ranks[id].next_offset < size {
            let rank = &mut self.ranks[id];
            let offset = rank.next_offset;
            rank.next_offset += self.pass.transfer_bytes;
            rank.reads += 1;
            self.ask(io, id, Asked::Read { offset });
        }
        if self.ranks[id].reads == 0 {
            self.ask(io, id, Asked::Close);
        }
    }

    fn next_file(&mut self, io: &mut Io, id: usize) {
        io.totals().files += 1;
        let rank = &mut self.ranks[id];
        (rank.current, rank.next_offset) = (rank.current + 1, 0);
        if rank.current < rank.files.len() {
            return self.ask(io, id, Asked::Open);
        }
        rank.time.total = self.start.elapsed(io.now());
        self.unfinished -= 1;
    }

    fn check_slice(&mut self, io: &mut Io) -> Result<()> {
        let Some(mut read) = self.to_check.pop_front() else { return Ok(()) };
        let (file, end) = (self.file_of(read.rank), read.len.min(read.done + SLICE_BYTES));
        if let (Some(payload), Some(found)) = (file.payload, read.buffer.get(read.done..end)) {
            io.spend(found.len());
            let at = read.offset + read.done as u64;
            if let Some(offset) = first_difference(at, found, |at, out| payload.fill(at, out)) {
                return Err(Error::failed(format!(
                    "{} is corrupt: the byte at offset {offset} is not what feedbench wrote; \
                     unless another program has changed the file, check the storage",
                    self.pass.describe(file)
                )));
            }
        }
        read.done = end;
        if end < read.len {
            self.to_check.push_front(read);
        } else {
            io.give_back(read.buffer);
            self.ranks[read.rank].reads -= 1;
            self.read_on(io, read.rank);
        }
        Ok(())
    }

    fn damaged(&self, rank: usize, problem: &str) -> Error {
        let (step, name) = (self.pass.step, self.pass.describe(self.file_of(rank)));
        Error::failed(format!(
            "checkpoint {step} is not whole: {name} {problem}; write the checkpoints again"
        ))
    }
}

impl Task for Loader {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        if self.start.time.is_none() && self.start.cross(&self.pass, io) {
            (0..self.ranks.len()).for_each(|rank| self.ask(io, rank, Asked::Open));
        }
        // At least one slice a turn, however many completions there were.
        self.check_slice(io)?;
        while io.has_time() && !self.to_check.is_empty() {
            self.check_slice(io)?;
        }
        Ok(match (self.unfinished, self.to_check.is_empty()) {
            (0, _) => Next::Done,
            (_, true) => Next::WHEN_WOKEN,
            (_, false) => Next::NOW,
        })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let ((rank, asked), verify) = (self.requests[done.tag], self.pass.verify);
        match done.failure {
            Some(failure) if failure.is_missing() => return Err(self.damaged(rank, "is missing")),
            Some(failure) => return Err(failure.explain(&self.name_of(done.tag))),
            None => self.requests.release(done.tag),
        }
        self.ranks[rank].handle = done.handle;
        match asked {
            Asked::Open if done.size != self.file_of(rank).bytes => {
                let [found, due] = [done.size, self.file_of(rank).bytes].map(show_count);
                return Err(self.damaged(rank, &format!("has {found} of its {due} bytes")));
            }
            Asked::Open => self.read_on(io, rank),
            Asked::Read { offset } => {
                let len = if verify {
                    done.read_bytes as usize
                } else {
                    GLANCE_BYTES.min(done.read_bytes as usize)
                };
                let buffer = done.buffer.take().unwrap_or_default();
                self.to_check.push_back(Checking { rank, offset, buffer, done: 0, len });
            }
            Asked::Close => self.next_file(io, rank),
        }
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        self.pass.describe(self.file_of(self.requests[tag].0))
    }
}
