//! The reactor task that reads for some accelerators, and hands them their batches.

use super::contents::Contents;
use super::pieces::FILE_END;
use super::reader::Reader;
use super::script::Script;
use super::steady::Steady;
use super::steps::{Cue, Steps, Timeline};
use crate::Session;
use crate::fleet::Meeting;
use feedbench_core::Result;
use feedbench_core::clock::{NEVER, Nanos};
use feedbench_io::reactor::{Io, Next, Reactors, Task};
use feedbench_io::{Action, Completion, Handle, Object, Request, Slab, Tag, Then, Transfer};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

/// A piece that is being read.
#[derive(Default)]
struct Stream {
    reader: u32,
    /// Its number among the reader's pieces, and its file's in the dataset.
    nth: u64,
    file: u64,
    expected_bytes: Option<u64>,
    offset: u64,
    end: u64,
    /// When its latest read was submitted.
    asked: Nanos,
    handle: Option<Handle>,
    contents: Option<Box<Contents>>,
}

pub struct Feeder {
    script: Arc<Script>,
    /// This reactor's accelerators are `first_accelerator..`; each has `script.threads` readers.
    first_accelerator: u64,
    readers: Vec<Reader>,
    /// For each accelerator, the readers that its batch still waits for.
    lacking: Vec<u32>,
    threads_started: u64,
    /// Readers take turns, so that a cut budget is shared fairly.
    runnable: VecDeque<u32>,
    /// Readers that paused within a file and may go on. They need no new stream.
    resumable: VecDeque<u32>,
    streams: Slab<Stream>,
    name: Vec<u8>,
    steps: Steps,
    pub steady: Steady,
}

impl Feeder {
    /// Shares the accelerators out evenly.
    pub fn for_each(
        reactors: &Reactors,
        script: Script,
        session: &Session,
    ) -> (Vec<Self>, Meeting) {
        let meeting = session.meeting(reactors, script.compute, !script.accelerators.is_empty());
        let (script, rendezvous) = (Arc::new(script), &meeting.rendezvous);
        let feeder = |(reactor, accelerators): (usize, Range<u64>)| {
            let count = accelerators.end - accelerators.start;
            let pieces = |reader: u64| {
                script.pieces.holding(script.order.all_samples(reader % script.threads))
            };
            Self {
                script: script.clone(),
                first_accelerator: accelerators.start,
                readers: (0..count * script.threads).map(pieces).map(Reader::new).collect(),
                lacking: vec![0; count as usize],
                threads_started: 0,
                runnable: VecDeque::new(),
                resumable: VecDeque::new(),
                streams: Slab::default(),
                name: Vec::new(),
                steps: Steps::new(rendezvous.clone(), reactor, accelerators, &script),
                steady: Steady::default(),
            }
        };
        (reactors.share_out(script.accelerators.clone()).enumerate().map(feeder).collect(), meeting)
    }

    fn reader_of(&self, accelerator: usize, thread: u64) -> u32 {
        (accelerator as u64 * self.script.threads + thread) as u32
    }

    #[inline]
    fn enqueue(&mut self, id: u32) {
        let reader = &mut self.readers[id as usize];
        if !reader.queued && reader.can_read(&self.script) {
            reader.queued = true;
            if reader.paused.is_some() { &mut self.resumable } else { &mut self.runnable }
                .push_back(id);
        }
    }

    /// Lets a reader run as far ahead as it may once `steps` batches are taken.
    fn prefetch(&mut self, accelerator: usize, thread: u64, steps: u64) {
        let id = self.reader_of(accelerator, thread);
        self.readers[id as usize].want(self.script.samples_wanted(thread, steps), &self.script);
        self.enqueue(id);
    }

    /// Returns when the next thread is due.
    fn start_threads(&mut self, now: Nanos) -> Nanos {
        let Some(start) = self.steps.start() else { return NEVER };
        while self.threads_started < self.script.threads {
            let due = start + self.threads_started * self.script.stagger;
            if due > now {
                return due;
            }
            for accelerator in 0..self.lacking.len() {
                self.prefetch(accelerator, self.threads_started, 0);
            }
            self.threads_started += 1;
        }
        NEVER
    }

    fn begin_step(&mut self, now: Nanos) {
        let step = self.steps.current();
        for thread in self.script.order.threads_of(step) {
            let needed = self.script.order.samples(thread, step + 1);
            for accelerator in 0..self.lacking.len() {
                let id = self.reader_of(accelerator, thread) as usize;
                if self.readers[id].delivered < needed {
                    self.readers[id].awaited = Some(needed);
                    self.lacking[accelerator] += 1;
                }
            }
        }
        for accelerator in 0..self.lacking.len() {
            if self.lacking[accelerator] == 0 {
                self.take_batch(accelerator, now);
            }
        }
    }

    fn take_batch(&mut self, accelerator: usize, now: Nanos) {
        let step = self.steps.current();
        let threads = self.script.order.threads_of(step);
        for thread in threads.start..threads.end.min(self.threads_started) {
            self.prefetch(accelerator, thread, step + 1);
        }
        self.steps.take(now);
    }

    #[inline]
    fn hand_over(&mut self, id: u32, now: Nanos) {
        let reader = &mut self.readers[id as usize];
        if reader.awaited.take_if(|needed| reader.delivered >= *needed).is_some() {
            let accelerator = id as usize / self.script.threads as usize;
            self.lacking[accelerator] -= 1;
            if self.lacking[accelerator] == 0 {
                self.take_batch(accelerator, now);
            }
        }
    }

    /// Returns false if the turn ended with reads still to submit.
    fn submit_reads(&mut self, io: &mut Io) -> bool {
        while io.has_time() {
            let room = self.streams.in_use() < io.capacity();
            let next =
                self.resumable.pop_front().or_else(|| room.then(|| self.runnable.pop_front())?);
            let Some(id) = next else { return true };
            let reader = &mut self.readers[id as usize];
            reader.queued = false;
            let tag = reader.paused.take().unwrap_or_else(|| self.open_stream(id));
            self.read(io, tag);
            self.enqueue(id);
        }
        false
    }

    #[inline]
    fn open_stream(&mut self, id: u32) -> Tag {
        let (script, threads) = (&self.script, self.script.threads as u32);
        let nth = self.readers[id as usize].begin_piece();
        let accelerator = self.first_accelerator + u64::from(id / threads);
        let (nth_file, Range { start: offset, end }) = script.catalog.locate(script.pieces, nth);
        let file = script.order.file(accelerator, (id % threads).into(), nth_file);
        let contents = script.verify.then(|| script.catalog.contents(file)).flatten();
        let contents = contents.map(|contents| Box::new(contents.starting_at(offset)));
        let (tag, expected_bytes) = (self.streams.acquire(), script.catalog.expected_bytes(file));
        self.streams[tag] = Stream {
            reader: id,
            nth,
            file,
            expected_bytes,
            offset,
            end,
            contents,
            ..Stream::default()
        };
        tag
    }

    #[inline]
    fn read(&mut self, io: &mut Io, tag: Tag) {
        let stream = &mut self.streams[tag];
        stream.asked = io.now();
        let object = match stream.handle {
            Some(handle) => Object::Open(handle),
            None => Object::Existing {
                name: self.script.catalog.name(stream.file, &mut self.name),
                size_hint: stream.expected_bytes.unwrap_or(0),
            },
        };
        let (offset, left) = (stream.offset, stream.end - stream.offset);
        let (len, then) = match self.script.transfer_bytes {
            most if left > most as u64 => (most, Then::CloseAtEnd),
            _ => (left as usize, Then::Close),
        };
        let action = Action::Read(Transfer { offset, len, buffer: io.take_buffer() });
        io.submit(Request { tag, object, action, then });
    }

    #[inline]
    fn check(&mut self, io: &mut Io, done: &Completion) -> Result<()> {
        let (stream, catalog) = (&mut self.streams[done.tag], &self.script.catalog);
        if let Some(failure) = done.failure {
            return Err(catalog.explain(stream.file, failure));
        }
        catalog.check_size(stream.file, done.size, stream.expected_bytes)?;
        let Some(buffer) = done.buffer.as_ref().filter(|buffer| !buffer.is_empty()) else {
            return Ok(());
        };
        let data = &buffer[..done.read_bytes as usize];
        match &mut stream.contents {
            Some(contents) => {
                io.spend(data.len());
                contents.check(data).map_or(Ok(()), |at| Err(catalog.corrupt(stream.file, at)))
            }
            None => {
                let at_end = stream.offset + done.read_bytes == done.size;
                catalog.glance(stream.file, stream.offset, data, at_end)
            }
        }
    }

    #[inline]
    fn count_steady(&mut self, done: &Completion, now: Nanos) {
        let start = self.steps.start().unwrap_or(now);
        let read = self.streams[done.tag].asked.saturating_sub(start)..now.saturating_sub(start);
        self.steady.count(done, read, self.script.steady_from..self.script.time_limit);
    }
}

impl AsRef<Timeline> for Feeder {
    fn as_ref(&self) -> &Timeline {
        &self.steps.timeline
    }
}

impl Task for Feeder {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        let now = io.exact_time();
        let mut due = self.start_threads(now);
        // One step a turn at most, so that steps without compute cannot starve the reads.
        due = match self.steps.cue(now) {
            Cue::End => return Ok(Next::Done),
            Cue::WaitUntil(until) => due.min(until),
            Cue::Start => 0,
            Cue::BeginStep => {
                self.begin_step(now);
                0
            }
            Cue::StepTaken => {
                self.steps.count(io.totals());
                0
            }
        };
        Ok(if self.submit_reads(io) { Next::At(due) } else { Next::NOW })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        self.check(io, done)?;
        self.count_steady(done, io.now());
        let stream = &mut self.streams[done.tag];
        (stream.offset, stream.handle) = (stream.offset + done.read_bytes, done.handle);
        let id = stream.reader;
        let reader = &mut self.readers[id as usize];
        if done.handle.is_none() {
            reader.end_piece(stream.nth, &self.script);
            io.totals().files += u64::from(stream.end == FILE_END);
            self.streams.release(done.tag);
            self.enqueue(id);
        } else {
            reader.advance_in_file(stream.offset, done.size, &self.script);
            if reader.has_enough(&self.script) {
                reader.paused = Some(done.tag);
            } else {
                io.give_back(done.buffer.take().unwrap_or_default());
                self.read(io, done.tag);
            }
        }
        self.hand_over(id, io.now());
        Ok(())
    }

    fn finish(&mut self, io: &mut Io) {
        self.steps.finish(io.now());
    }

    fn name_of(&self, tag: Tag) -> String {
        self.script.catalog.describe(self.streams[tag].file)
    }
}
