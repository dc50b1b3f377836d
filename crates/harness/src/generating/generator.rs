//! The reactor task that writes a dataset's files.
//!
//! Each file is written front to back, so after a kill a file of the right size is whole.

use super::Files;
use crate::contents::Contents;
use crate::owned::{CHECKED_BYTES, Expected, in_the_way};
use feedbench_core::Result;
use feedbench_core::clock::Nanos;
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::stream::{Access, Spec, StreamId, Streams};
use feedbench_io::{Action, Completion, Failure, Tag, Then, Transfer};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Write every file.
    Fresh,
    /// Only add up what is missing.
    Survey,
    /// Write what is missing.
    Resume,
}

/// What all reactors share. They take the files in order, each the next that is left.
pub struct Assignment {
    files: Arc<dyn Files>,
    mode: Mode,
    transfer_bytes: usize,
    /// No file is begun after this time.
    time_limit: Nanos,
    prefix: String,
    next: AtomicU64,
    /// This host takes one object in so many.
    stride: u64,
}

impl Assignment {
    pub fn new(
        files: Arc<dyn Files>,
        prefix: String,
        mode: Mode,
        transfer_bytes: usize,
        time_limit: Nanos,
        (stride, first): (u64, u64),
    ) -> Self {
        Self {
            files,
            mode,
            transfer_bytes,
            time_limit,
            prefix,
            next: AtomicU64::new(first),
            stride,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Counts {
    /// Sample files that are now whole, and their bytes.
    pub files: u64,
    pub bytes: u64,
    /// Of those, the ones that were whole before.
    pub files_kept: u64,
    /// What a survey found still to be written.
    pub missing_objects: u64,
    pub missing_bytes: u64,
}

impl Counts {
    pub fn plus(self, other: Self) -> Self {
        Self {
            files: self.files + other.files,
            bytes: self.bytes + other.bytes,
            files_kept: self.files_kept + other.files_kept,
            missing_objects: self.missing_objects + other.missing_objects,
            missing_bytes: self.missing_bytes + other.missing_bytes,
        }
    }
}

/// What a stream is waiting for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    /// The size of the file that is there, if any.
    Sizing,
    /// The start of a file of the wrong size, to tell whether feedbench began it.
    Checking,
    Deleting,
    #[default]
    Writing,
}

#[derive(Default)]
struct File {
    object: u64,
    contents: Option<Contents>,
    size: u64,
    stage: Stage,
}

pub struct Generator {
    assignment: Arc<Assignment>,
    streams: Streams<File>,
    began: Option<Nanos>,
    exhausted: bool,
    pub counts: Counts,
}

impl Generator {
    pub fn new(assignment: Arc<Assignment>) -> Self {
        let streams = Streams::new(&assignment.prefix);
        Self { assignment, streams, began: None, exhausted: false, counts: Counts::default() }
    }

    fn can_begin(&self, io: &Io) -> bool {
        !self.exhausted && self.streams.count() < io.capacity()
    }

    fn begin_object(&mut self, io: &mut Io) {
        let assignment = &self.assignment;
        let late = io.now() - *self.began.get_or_insert(io.now()) > assignment.time_limit;
        let object = if late {
            u64::MAX
        } else {
            assignment.next.fetch_add(assignment.stride, Ordering::Relaxed)
        };
        if object >= assignment.files.objects() {
            self.exhausted = true;
            return;
        }
        let contents = assignment.files.contents(object);
        let size = contents.file_bytes();
        let spec = Spec {
            access: Access::Write { reserve: size, last: Then::Close },
            range: 0..size,
            size_hint: size,
            transfer_bytes: assignment.transfer_bytes as u64,
            depth: 1,
        };
        let file = File { object, contents: Some(contents), size, stage: Stage::Writing };
        let id = self.streams.start(spec, file, |name| assignment.files.name(object, name));
        match assignment.mode {
            Mode::Fresh => self.write_piece(io, id),
            Mode::Survey | Mode::Resume => self.ask(io, id, Stage::Sizing, Action::Fstat),
        }
    }

    fn ask(&mut self, io: &mut Io, id: StreamId, stage: Stage, action: Action) {
        self.streams[id].state.stage = stage;
        self.streams.ask(io, id, action);
    }

    fn write_piece(&mut self, io: &mut Io, id: StreamId) {
        self.streams.submit(io, id, |file, _, out| {
            file.contents.as_mut().expect("a file that was begun has contents").fill(out);
        });
    }

    fn end_object(&mut self, io: &mut Io, id: StreamId, whole: bool) {
        let file = &self.streams[id].state;
        if whole && file.object < self.assignment.files.samples() {
            self.counts.files += 1;
            self.counts.bytes += file.size;
            self.counts.files_kept += u64::from(file.stage == Stage::Sizing);
        }
        io.totals().files += 1;
        self.streams.release(id);
    }

    /// Decides about a file that an earlier datagen may have left.
    fn examined(&mut self, io: &mut Io, id: StreamId, done: &Completion) -> Result<()> {
        let file = &mut self.streams[id].state;
        let is_there = done.failure.is_none() && file.stage != Stage::Deleting;
        if is_there && file.stage == Stage::Sizing {
            if done.size == file.size {
                self.end_object(io, id, true);
            } else {
                let len = self.assignment.transfer_bytes.min(CHECKED_BYTES);
                let start = Transfer { offset: 0, len, buffer: io.take_buffer() };
                self.ask(io, id, Stage::Checking, Action::Read(start));
            }
            return Ok(());
        }
        if is_there {
            let start = done.buffer.as_ref().and_then(|read| read.get(..done.read_bytes as usize));
            let expected = Expected::from(self.assignment.files.contents(file.object));
            if !expected.fits(done.size, start.unwrap_or_default()) {
                return Err(in_the_way(self.streams.describe(id)));
            }
        }
        if self.assignment.mode == Mode::Survey {
            self.counts.missing_objects += u64::from(!is_there);
            self.counts.missing_bytes += file.size.saturating_sub(done.size);
            self.end_object(io, id, false);
        } else if is_there {
            // It is never written in place: a mounted bucket cannot, and it may have other names.
            self.ask(io, id, Stage::Deleting, Action::Delete);
        } else {
            file.stage = Stage::Writing;
            self.streams.enqueue(id, false);
        }
        Ok(())
    }
}

impl Task for Generator {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        while io.has_time() {
            match self.streams.dequeue() {
                Some(id) => self.write_piece(io, id),
                None if self.can_begin(io) => self.begin_object(io),
                None if self.streams.count() == 0 => return Ok(Next::Done),
                None => return Ok(Next::WHEN_WOKEN),
            }
        }
        Ok(Next::NOW)
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let (id, _) = self.streams.complete(done);
        let is_examining = self.streams[id].state.stage != Stage::Writing;
        if !(is_examining && done.failure.is_some_and(Failure::is_missing)) {
            self.streams.outcome(id, done)?;
        }
        match done.handle {
            _ if is_examining => self.examined(io, id, done)?,
            Some(_) => self.streams.enqueue(id, false),
            None => self.end_object(io, id, true),
        }
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        self.streams.name_of(tag)
    }
}
