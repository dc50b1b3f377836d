//! A probe's writes: each lane has one request in flight, and makes one file after another durable.

use crate::diagnosis::rig::Setting;
use crate::owned;
use feedbench_core::Result;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::payload::Payload;
use feedbench_core::stats::ratio;
use feedbench_io::reactor::{Io, Next, Task, Totals};
use feedbench_io::stream::{Access, Spec, StreamId, Streams};
use feedbench_io::{Completion, Tag, Then};
use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

/// A lane with more files deletes its oldest, so that removing the rest takes little time.
const MOST_FILES_A_LANE: u64 = 64;

/// What one host's writers share.
pub struct Plan {
    /// The start of the files' names, under the data directory.
    stem: String,
    seed: u64,
    request_bytes: u64,
    file_bytes: u64,
    files_a_lane: usize,
    length: Nanos,
    /// True if each lane creates its first file before the clock starts.
    creates_first: bool,
    begun: AtomicU64,
    /// The numbers of the files that may exist.
    existing: Mutex<BTreeSet<u64>>,
}

impl Plan {
    /// Each lane may fill `space_bytes`.
    pub fn new(
        stem: String,
        setting: &Setting,
        file_bytes: u64,
        space_bytes: u64,
        creates_first: bool,
    ) -> Self {
        let request_bytes = setting.request_bytes;
        let room = (space_bytes / request_bytes).max(1) * request_bytes;
        let file_bytes = file_bytes.next_multiple_of(request_bytes).min(room);
        let files_a_lane = room.checked_div(file_bytes).unwrap_or(u64::MAX).min(MOST_FILES_A_LANE);
        Self {
            stem,
            seed: owned::fresh_number(),
            request_bytes,
            file_bytes,
            files_a_lane: files_a_lane as usize,
            length: clock::from_seconds(setting.seconds),
            creates_first,
            begun: AtomicU64::new(0),
            existing: Mutex::default(),
        }
    }

    fn name(&self, file: u64) -> String {
        format!("{}-{file}", self.stem)
    }

    fn existing(&self) -> MutexGuard<'_, BTreeSet<u64>> {
        self.existing.lock().expect("no holder of the files' numbers panics")
    }

    pub fn names_left(&self) -> Vec<String> {
        self.existing().iter().map(|&file| self.name(file)).collect()
    }
}

pub struct Writer {
    plan: Arc<Plan>,
    lanes: usize,
    /// Each stream has its file's number.
    streams: Streams<u64>,
    /// The files that are whole, the oldest first.
    written: VecDeque<u64>,
    /// The files that were created before the clock started, and wait for it.
    waiting: Vec<StreamId>,
    creating_since: Option<Nanos>,
    began: Option<Nanos>,
    ended: Nanos,
    has_failed: bool,
}

/// One host's bytes and files a second until all was durable, or `None` if a request failed.
pub fn rates(writers: &[Writer], totals: Totals) -> Option<[f64; 2]> {
    let began = writers.iter().filter_map(|writer| writer.began).min().unwrap_or(0);
    let ended = writers.iter().map(|writer| writer.ended).max().unwrap_or(0);
    let rate = |count: u64| ratio(count as f64, clock::seconds(ended - began)).unwrap_or(0.0);
    writers
        .iter()
        .all(|writer| !writer.has_failed)
        .then(|| [totals.written_bytes, totals.files].map(rate))
}

impl Writer {
    pub fn new(plan: Arc<Plan>, lanes: usize, prefix: &str) -> Self {
        Self {
            plan,
            lanes,
            streams: Streams::new(prefix),
            written: VecDeque::new(),
            waiting: Vec::new(),
            creating_since: None,
            began: None,
            ended: 0,
            has_failed: false,
        }
    }

    fn is_over(&self, io: &Io) -> bool {
        self.has_failed || self.began.is_some_and(|began| io.now() >= began + self.plan.length)
    }

    /// Creates the lanes' first files, a few at a time so that slow creates can be given up. Returns
    /// true once the clock may start.
    fn create_first_files(&mut self, io: &mut Io) -> bool {
        const AT_A_TIME: usize = 2;
        let is_late =
            io.now() >= *self.creating_since.get_or_insert(io.now()) + 2 * self.plan.length;
        if is_late || self.has_failed {
            self.lanes = self.streams.count();
        }
        while self.streams.count() < self.lanes.min(self.waiting.len() + AT_A_TIME) {
            self.start_file(io);
        }
        self.waiting.len() == self.lanes
    }

    fn start_file(&mut self, io: &mut Io) {
        let plan = &self.plan;
        let is_full = self.written.len() + self.streams.count() >= self.lanes * plan.files_a_lane;
        let (file, access) = match is_full.then(|| self.written.pop_front()).flatten() {
            Some(oldest) => (oldest, Access::Delete),
            None => {
                (plan.begun.fetch_add(1, Relaxed), Access::Write { reserve: 0, last: Then::Commit })
            }
        };
        plan.existing().insert(file);
        let spec = Spec {
            access,
            range: 0..plan.file_bytes,
            size_hint: 0,
            transfer_bytes: plan.request_bytes,
            depth: 1,
        };
        let id = self.streams.start(spec, file, |name| name.extend(plan.name(file).as_bytes()));
        if self.began.is_none() {
            self.aim(id, 0, Then::KeepOpen);
        }
        self.submit(io, id);
    }

    /// Has the stream write so many bytes from the file's start, and then end it so.
    fn aim(&mut self, id: StreamId, bytes: u64, last: Then) {
        self.streams[id].spec.range = 0..bytes;
        self.streams[id].spec.access = Access::Write { reserve: 0, last };
    }

    fn submit(&mut self, io: &mut Io, id: StreamId) {
        let seed = self.plan.seed;
        self.streams
            .submit(io, id, |file, offset, out| Payload::new(seed, *file).fill(offset, out));
    }
}

impl Task for Writer {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        self.lanes = self.lanes.min(io.capacity());
        if self.began.is_none() && self.plan.creates_first && !self.create_first_files(io) {
            return Ok(Next::WHEN_WOKEN);
        }
        self.began.get_or_insert(io.now());
        self.ended = io.now();
        while let Some(id) = self.waiting.pop() {
            self.aim(id, self.plan.file_bytes, Then::Commit);
            self.submit(io, id);
        }
        while !self.is_over(io) && self.streams.count() < self.lanes {
            if !io.has_time() {
                return Ok(Next::NOW);
            }
            self.start_file(io);
        }
        Ok(if self.streams.count() == 0 { Next::Done } else { Next::WHEN_WOKEN })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let (id, _) = self.streams.complete(done);
        // The work has been measured, so a failure costs only this probe.
        self.has_failed |= done.failure.is_some();
        done.buffer.take().into_iter().for_each(|buffer| io.give_back(buffer));
        if done.handle.is_some() && self.began.is_none() {
            self.waiting.push(id);
            return Ok(());
        }
        if done.handle.is_some() {
            if self.is_over(io) {
                self.streams[id].spec.range = 0..0;
            }
            self.submit(io, id);
            return Ok(());
        }
        let file = self.streams[id].state;
        if self.streams[id].spec.access != Access::Delete {
            self.written.push_back(file);
            io.totals().files += 1;
        } else if done.failure.is_none() {
            self.plan.existing().remove(&file);
        }
        self.streams.release(id);
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        self.streams.name_of(tag)
    }
}
