//! The reactor task that reads for some accelerators, and hands them their batches.

use super::Catalog;
use super::catalog::Part;
use super::reader::Reader;
use super::script::Script;
use super::steady::Steady;
use super::steps::{Cue, Steps, Timeline};
use feedbench_core::Result;
use feedbench_core::clock::{NEVER, Nanos};
use feedbench_harness::Job;
use feedbench_harness::contents::Contents;
use feedbench_harness::hosts::StepBarrier;
use feedbench_io::reactor::{Io, Next, Reactors, Task};
use feedbench_io::stream::{Access, FILE_END, Spec, StreamId, Streams};
use feedbench_io::{Completion, Tag};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

/// With more readers than this waiting for the reactor while the storage has room, each submits all
/// its reads at once. Taking turns would make the reads that are needed first as late as the others.
const LONG_QUEUE: usize = 1024;

/// A piece that is being read.
#[derive(Default)]
struct Piece {
    reader: u32,
    /// Its number among the reader's pieces, and its entry's and its file's in the dataset.
    nth: u64,
    entry: u64,
    file: u64,
    /// The files or ranges of the same sample that were read before this one, and are read next.
    parts_done: u32,
    parts_left: u32,
    expected_bytes: Option<u64>,
    ends_file: bool,
    /// When its latest read was submitted.
    asked: Nanos,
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
    /// Readers that started behind a long queue. They have nothing read ahead, and so go first.
    starting: VecDeque<u32>,
    /// Readers that paused within a file and may go on. They need no new stream.
    resumable: VecDeque<u32>,
    streams: Streams<Piece>,
    steps: Steps,
    pub steady: Steady,
}

impl Feeder {
    /// Shares the accelerators out evenly.
    pub fn for_each(reactors: &Reactors, script: Script, job: &Job) -> (Vec<Self>, StepBarrier) {
        let meeting = job.step_barrier(reactors, script.compute, !script.accelerators.is_empty());
        let script = Arc::new(script);
        let rendezvous = &meeting.rendezvous;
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
                starting: VecDeque::new(),
                resumable: VecDeque::new(),
                streams: Streams::new(&script.catalog.prefix),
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
            let waiting = self.runnable.len();
            for accelerator in 0..self.lacking.len() {
                self.prefetch(accelerator, self.threads_started, 0);
            }
            if waiting > LONG_QUEUE {
                self.starting.extend(self.runnable.drain(waiting..));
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
            let room = self.streams.count() < io.capacity();
            let next = self.resumable.pop_front().or_else(|| {
                room.then(|| self.starting.pop_front().or_else(|| self.runnable.pop_front()))?
            });
            let Some(id) = next else { return true };
            let reader = &mut self.readers[id as usize];
            reader.queued = false;
            let stream = reader.paused.take().unwrap_or_else(|| self.open_stream(id));
            self.read(io, stream);
            let is_behind = self.runnable.len() + self.starting.len() > LONG_QUEUE
                && self.streams.count() < io.capacity();
            let reader = &mut self.readers[id as usize];
            if is_behind && reader.can_read(&self.script) {
                reader.queued = true;
                if self.starting.is_empty() { &mut self.runnable } else { &mut self.starting }
                    .push_front(id);
            }
            self.enqueue(id);
        }
        false
    }

    #[inline]
    fn open_stream(&mut self, id: u32) -> StreamId {
        let script = &self.script;
        let threads = script.threads as u32;
        let nth = self.readers[id as usize].begin_piece();
        let accelerator = self.first_accelerator + u64::from(id / threads);
        let (nth_file, range) = script.catalog.locate(script.pieces, nth);
        let entry = script.order.file(accelerator, (id % threads).into(), nth_file);
        self.open_part(id, nth, (entry, 0), range)
    }

    /// Begins the next part of an entry, for the reader's `nth` piece.
    #[inline]
    fn open_part(
        &mut self,
        id: u32,
        nth: u64,
        (entry, parts_done): (u64, u32),
        range: Range<u64>,
    ) -> StreamId {
        let script = &self.script;
        let Part { file, bytes: range, parts_left, ends_file } =
            script.catalog.part(entry, parts_done, range);
        if let Some(bytes) = script.catalog.bytes_within_file(entry).filter(|_| parts_done == 0) {
            self.steady.begin_part(true, bytes);
        }
        let contents = script.verify.then(|| script.catalog.contents(file)).flatten();
        let contents = contents.map(|contents| Box::new(contents.starting_at(range.start)));
        let expected_bytes = script.catalog.expected_bytes(file);
        let piece = Piece {
            reader: id,
            nth,
            entry,
            file,
            parts_done,
            parts_left,
            expected_bytes,
            ends_file,
            asked: 0,
            contents,
        };
        let spec = Spec {
            access: Access::Read,
            range,
            size_hint: expected_bytes.unwrap_or(0),
            transfer_bytes: script.transfer_bytes as u64,
            depth: 1,
        };
        self.streams.start(spec, piece, |name| script.catalog.name(file, name))
    }

    #[inline]
    fn read(&mut self, io: &mut Io, stream: StreamId) {
        self.streams[stream].state.asked = io.now();
        self.streams.read(io, stream);
    }
}

impl Piece {
    #[inline]
    fn check(
        &mut self,
        io: &mut Io,
        catalog: &Catalog,
        offset: u64,
        done: &Completion,
    ) -> Result<()> {
        if let Some(failure) = done.failure {
            return Err(catalog.explain(self.file, failure));
        }
        catalog.check_size(self.file, done.size, self.expected_bytes)?;
        let Some(buffer) = done.buffer.as_ref().filter(|buffer| !buffer.is_empty()) else {
            return Ok(());
        };
        let data = &buffer[..done.read_bytes as usize];
        let Some(contents) = &mut self.contents else {
            return catalog.spot_check(
                self.file,
                offset,
                data,
                offset + done.read_bytes == done.size,
            );
        };
        io.spend(data.len());
        contents.check(data).map_or(Ok(()), |at| Err(catalog.corrupt(self.file, at)))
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
            Cue::Start => {
                io.keep_timers_exact(self.script.compute);
                0
            }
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
        let (stream, offset) = self.streams.complete(done);
        let piece = &mut self.streams[stream].state;
        piece.check(io, &self.script.catalog, offset, done)?;
        let start = self.steps.start().unwrap_or(io.now());
        let read = piece.asked.saturating_sub(start)..io.now().saturating_sub(start);
        let judged = self.script.steady_from..self.script.time_limit;
        if done.open_time.is_some() && self.script.catalog.bytes_within_file(piece.entry).is_none()
        {
            self.steady.begin_part(piece.parts_left == 0, done.size);
        }
        self.steady.count(done, piece.parts_left == 0, read, judged);
        let id = piece.reader;
        let reader = &mut self.readers[id as usize];
        if done.handle.is_none() && piece.parts_left > 0 {
            let nth = piece.nth;
            let next = (piece.entry, piece.parts_done + 1);
            io.totals().files += u64::from(piece.ends_file);
            io.give_back(done.buffer.take().unwrap_or_default());
            self.streams.release(stream);
            let stream = self.open_part(id, nth, next, 0..FILE_END);
            self.read(io, stream);
        } else if done.handle.is_none() {
            reader.end_piece(piece.nth, &self.script);
            io.totals().files += u64::from(piece.ends_file);
            self.streams.release(stream);
            self.enqueue(id);
        } else {
            reader.advance_in_file(offset + done.read_bytes, done.size, &self.script);
            if reader.has_enough(&self.script) {
                reader.paused = Some(stream);
            } else {
                io.give_back(done.buffer.take().unwrap_or_default());
                self.read(io, stream);
            }
        }
        self.hand_over(id, io.now());
        Ok(())
    }

    fn finish(&mut self, io: &mut Io) {
        self.steps.finish(io.now());
    }

    fn name_of(&self, tag: Tag) -> String {
        self.streams.name_of(tag)
    }
}
