//! The reactor task that writes a dataset's files.
//!
//! Each file is written front to back, so after a kill a file of the right size is whole.

use super::Files;
use crate::owned::{CHECKED_BYTES, Expected, in_the_way};
use crate::training::Contents;
use feedbench_core::Result;
use feedbench_core::clock::Nanos;
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::{Action, Completion, Handle, Object, Request, Slab, Tag, Then, Transfer};
use std::collections::VecDeque;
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
struct Stream {
    object: u64,
    contents: Option<Contents>,
    size: u64,
    offset: u64,
    handle: Option<Handle>,
    stage: Stage,
}

pub struct Generator {
    assignment: Arc<Assignment>,
    streams: Slab<Stream>,
    /// Streams that wait for their next piece to be made.
    ready: VecDeque<Tag>,
    name: Vec<u8>,
    began: Option<Nanos>,
    exhausted: bool,
    pub counts: Counts,
}

impl Generator {
    pub fn new(assignment: Arc<Assignment>) -> Self {
        let (streams, ready, name, counts) = Default::default();
        Self { assignment, streams, ready, name, began: None, exhausted: false, counts }
    }

    fn can_begin(&self, io: &Io) -> bool {
        !self.exhausted && self.streams.in_use() < io.capacity()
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
        let is_fresh = assignment.mode == Mode::Fresh;
        let size = contents.file_bytes();
        let tag = self.streams.acquire();
        self.streams[tag] = Stream { object, contents: Some(contents), size, ..Stream::default() };
        if is_fresh {
            self.write_piece(io, tag)
        } else {
            self.ask_about(io, tag, Stage::Sizing, Action::Fstat)
        }
    }

    fn ask_about(&mut self, io: &mut Io, tag: Tag, stage: Stage, action: Action) {
        self.streams[tag].stage = stage;
        self.assignment.files.name(self.streams[tag].object, &mut self.name);
        let object = Object::Existing { name: &self.name, size_hint: 0 };
        io.submit(Request { tag, object, action, then: Then::Close });
    }

    fn write_piece(&mut self, io: &mut Io, tag: Tag) {
        let stream = &mut self.streams[tag];
        let len = (stream.size - stream.offset).min(self.assignment.transfer_bytes as u64) as usize;
        let mut buffer = io.take_buffer();
        if let (Some(contents), Some(memory)) = (&mut stream.contents, buffer.get_mut(..len)) {
            contents.fill(memory);
            io.spend(len);
        }
        let object = stream.handle.map_or_else(
            || {
                self.assignment.files.name(stream.object, &mut self.name);
                Object::New { name: &self.name, reserve: stream.size }
            },
            Object::Open,
        );
        let last = stream.offset + len as u64 == stream.size;
        let action = Action::Write(Transfer { offset: stream.offset, len, buffer });
        io.submit(Request {
            tag,
            object,
            action,
            then: if last { Then::Close } else { Then::KeepOpen },
        });
    }

    fn end_object(&mut self, io: &mut Io, tag: Tag, whole: bool) {
        let stream = &self.streams[tag];
        if whole && stream.object < self.assignment.files.samples() {
            self.counts.files += 1;
            self.counts.bytes += stream.size;
            self.counts.files_kept += u64::from(stream.stage == Stage::Sizing);
        }
        io.totals().files += 1;
        self.streams.release(tag);
    }

    /// Decides about a file that an earlier datagen may have left.
    fn examined(&mut self, io: &mut Io, done: &Completion) -> Result<()> {
        let tag = done.tag;
        let stream = &mut self.streams[tag];
        let is_there = done.failure.is_none() && stream.stage != Stage::Deleting;
        if is_there && stream.stage == Stage::Sizing {
            if done.size == stream.size {
                self.end_object(io, tag, true);
            } else {
                let len = self.assignment.transfer_bytes.min(CHECKED_BYTES);
                let start = Transfer { offset: 0, len, buffer: io.take_buffer() };
                self.ask_about(io, tag, Stage::Checking, Action::Read(start));
            }
            return Ok(());
        }
        if is_there {
            let start = done.buffer.as_ref().and_then(|read| read.get(..done.read_bytes as usize));
            let expected = Expected::from(self.assignment.files.contents(stream.object));
            if !expected.fits(done.size, start.unwrap_or_default()) {
                return Err(in_the_way(self.name_of(tag)));
            }
        }
        if self.assignment.mode == Mode::Survey {
            self.counts.missing_objects += u64::from(!is_there);
            self.counts.missing_bytes += stream.size.saturating_sub(done.size);
            self.end_object(io, tag, false);
        } else if is_there {
            // It is never written in place: a mounted bucket cannot, and it may have other names.
            self.ask_about(io, tag, Stage::Deleting, Action::Delete);
        } else {
            stream.stage = Stage::Writing;
            self.ready.push_back(tag);
        }
        Ok(())
    }
}

impl Task for Generator {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        while io.has_time() {
            match self.ready.pop_front() {
                Some(tag) => self.write_piece(io, tag),
                None if self.can_begin(io) => self.begin_object(io),
                None if self.streams.in_use() == 0 => return Ok(Next::Done),
                None => return Ok(Next::WHEN_WOKEN),
            }
        }
        Ok(Next::NOW)
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let is_examining = self.streams[done.tag].stage != Stage::Writing;
        if let Some(failure) =
            done.failure.filter(|failure| !(is_examining && failure.is_missing()))
        {
            return Err(failure.explain(&self.name_of(done.tag)));
        }
        if is_examining {
            return self.examined(io, done);
        }
        let stream = &mut self.streams[done.tag];
        stream.offset += done.written_bytes;
        stream.handle = done.handle;
        match done.handle {
            Some(_) => self.ready.push_back(done.tag),
            None => self.end_object(io, done.tag, true),
        }
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        let mut name = Vec::new();
        self.assignment.files.name(self.streams[tag].object, &mut name);
        format!("{}{}", self.assignment.prefix, String::from_utf8_lossy(&name))
    }
}
