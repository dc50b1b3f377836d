//! A probe's reads: each lane has one request in flight, and reads one unit after another.

use super::FileSet;
use super::slope::Slope;
use crate::diagnosis::rig::{Files, Setting, Shape, WorkingSet};
use feedbench_core::Result;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::seed::Permutation;
use feedbench_core::stats::ratio;
use feedbench_io::reactor::{Io, Next, Task, Totals};
use feedbench_io::stream::{Access, Spec, StreamId, Streams};
use feedbench_io::{Completion, Tag};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The sizes of so many files stand for those of all.
const FILES_SAMPLED: u64 = 4096;
/// A probe at the work's rate gets through at least so many units.
const UNITS_IN_A_PROBE: f64 = 32.0;
/// The share of a probe that fills the queues, and is not counted.
const WARM_UP_SHARE: f64 = 0.25;
const SEED: u64 = 0x70_72_6f_62_65;

/// The files, cut into units. A unit is a small file, or a range of a large one.
pub struct Units {
    files: Arc<dyn FileSet>,
    unit_bytes: u64,
    /// That of the largest file. A smaller file lacks its last units.
    units_per_file: u64,
    mean_file_bytes: u64,
    /// The hosts that share the files, and this one's place among them.
    sharing: (u64, u64),
    /// Each probe of the whole goes on where the last one stopped, so that it reads other data.
    taken: Arc<AtomicU64>,
}

impl Units {
    /// `probe_bytes` is what a probe moves at the work's rate.
    pub fn new(
        files: Arc<dyn FileSet>,
        shape: &Shape,
        probe_bytes: f64,
        sharing: (u64, u64),
    ) -> Self {
        let count = files.used().min(FILES_SAMPLED);
        let sizes: Vec<u64> =
            (0..count).map(|nth| files.bytes(nth * files.used() / count)).collect();
        let largest = sizes.iter().copied().max().unwrap_or(0).max(1);
        // One large file is an index, whose reads are scattered.
        let by_rate = if files.count() == 1 { 0.0 } else { probe_bytes / UNITS_IN_A_PROBE };
        let by_requests = shape.most_request_bytes.min(probe_bytes as u64);
        let unit_bytes =
            (by_rate as u64).max(by_requests).max(shape.least_request_bytes).next_power_of_two();
        Self {
            unit_bytes,
            units_per_file: largest.div_ceil(unit_bytes),
            mean_file_bytes: (sizes.iter().sum::<u64>() / count).max(1),
            sharing,
            taken: Arc::default(),
            files,
        }
    }

    pub fn describe(&self, shape: &mut Shape) {
        let unit_bytes = self.unit_bytes.min(self.mean_file_bytes);
        let whole = unit_bytes.next_multiple_of(shape.least_request_bytes);
        shape.most_request_bytes = shape.most_request_bytes.min(whole);
        shape.opens_files &= self.files.count() > 1;
        shape.used_bytes = self.files.used() * self.mean_file_bytes;
        shape.unused_bytes = (self.files.count() - self.files.used()) * self.mean_file_bytes;
        shape.least_working_set_bytes = 2 * unit_bytes;
    }

    /// The order of one probe, which `goes_once` through its units or else round and round.
    pub fn order(self: &Arc<Self>, working_set: WorkingSet, goes_once: bool) -> Arc<Order> {
        let used = self.files.used();
        let files =
            if working_set == WorkingSet::Unused { used..self.files.count() } else { 0..used };
        let all = (files.end - files.start) * self.units_per_file;
        let (count, taken) = match working_set {
            WorkingSet::Used => (all, self.taken.clone()),
            WorkingSet::Unused => (all, Arc::default()),
            WorkingSet::Warmed(bytes) => {
                let share = bytes as f64 / (used * self.mean_file_bytes) as f64;
                (((share * all as f64) as u64).clamp(1, all), Arc::default())
            }
        };
        let shuffle = Permutation::new(all, SEED);
        Arc::new(Order { units: self.clone(), files, shuffle, count, goes_once, taken })
    }
}

pub struct Order {
    units: Arc<Units>,
    files: Range<u64>,
    shuffle: Permutation,
    /// The probe keeps to the first so many of the shuffled units.
    count: u64,
    goes_once: bool,
    taken: Arc<AtomicU64>,
}

impl Order {
    fn position(&self, nth: u64) -> u64 {
        let (hosts, place) = self.units.sharing;
        nth * hosts + place
    }

    pub fn has_ended(&self) -> bool {
        self.position(self.taken.load(Relaxed)) >= self.count
    }

    /// The next unit's file and bytes.
    fn next(&self) -> Option<(u64, Range<u64>)> {
        /// After so many units that their files lack, the start of a file takes the place of one.
        const MOST_SKIPPED: usize = 256;
        let Units { files, unit_bytes, units_per_file, .. } = &*self.units;
        let mut file = self.files.start;
        for _ in 0..MOST_SKIPPED {
            let position = self.position(self.taken.fetch_add(1, Relaxed));
            if self.goes_once && position >= self.count {
                return None;
            }
            let unit = self.shuffle.at(position % self.count);
            file = self.files.start + unit / units_per_file;
            let start = unit % units_per_file * unit_bytes;
            if start < files.bytes(file) {
                return Some((file, start..start + unit_bytes));
            }
        }
        Some((file, 0..*unit_bytes))
    }
}

pub struct Reader {
    order: Arc<Order>,
    setting: Setting,
    lanes: usize,
    /// Each stream has the range that it began with.
    streams: Streams<Range<u64>>,
    began: Option<Nanos>,
    is_exhausted: bool,
    has_failed: bool,
    bytes: Slope,
    opens: Slope,
    opened: u64,
}

impl Reader {
    pub fn new(order: Arc<Order>, setting: Setting, lanes: usize, prefix: &str) -> Self {
        Self {
            order,
            setting,
            lanes,
            streams: Streams::new(prefix),
            began: None,
            is_exhausted: false,
            has_failed: false,
            bytes: Slope::default(),
            opens: Slope::default(),
            opened: 0,
        }
    }

    fn has_one_file(&self) -> bool {
        self.order.units.files.count() == 1
    }

    fn keeps_files_open(&self) -> bool {
        self.has_one_file() || self.setting.files == Files::AlreadyOpen
    }

    fn start_unit(&mut self, io: &mut Io) {
        let Some((file, mut range)) = self.order.next() else { return self.is_exhausted = true };
        match self.setting.files {
            Files::OpensAlone => range = 0..0,
            // A file whose size is not known may end before a later unit.
            Files::AlreadyOpen => range = 0..range.end - range.start,
            Files::AsInTheWork => {}
        }
        let files = &self.order.units.files;
        let spec = Spec {
            access: if self.keeps_files_open() { Access::ReadThenClose } else { Access::Read },
            range: range.clone(),
            size_hint: files.bytes(file),
            transfer_bytes: self.setting.request_bytes,
            depth: 1,
        };
        let id = self.streams.start(spec, range, |name| files.name(file, name));
        self.streams.read(io, id);
    }

    /// Goes on within a file that is still open.
    fn read_on(&mut self, io: &mut Io, id: StreamId, size: u64) {
        let Range { start, end } = self.streams[id].spec.range;
        if start >= end.min(size) {
            let again = Some(self.streams[id].state.clone()).filter(|_| self.keeps_files_open());
            let next =
                if self.has_one_file() { self.order.next().map(|unit| unit.1) } else { again };
            self.streams[id].spec.range = next.unwrap_or(0..0);
        }
        self.streams.read(io, id);
    }

    fn window_seconds(&self) -> f64 {
        (1.0 - WARM_UP_SHARE) * self.setting.seconds
    }
}

/// One host's bytes and opens a second, or `None` if a request failed.
pub fn rates(readers: &[Reader], totals: Totals, span: Nanos) -> Option<[f64; 2]> {
    let rate = |slope: fn(&Reader) -> &Slope, count: u64| {
        let busy = readers.iter().filter(|reader| reader.lanes > 0);
        let fitted: Option<f64> = busy.map(|it| slope(it).per_second(it.window_seconds())).sum();
        fitted.or(ratio(count as f64, clock::seconds(span))).unwrap_or(0.0)
    };
    let opened = readers.iter().map(|reader| reader.opened).sum();
    let rates = [rate(|it| &it.bytes, totals.read_bytes), rate(|it| &it.opens, opened)];
    readers.iter().all(|reader| !reader.has_failed).then_some(rates)
}

impl Task for Reader {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        let end = *self.began.get_or_insert(io.now()) + clock::from_seconds(self.setting.seconds);
        let is_over = io.now() >= end || self.has_failed;
        while !is_over && !self.is_exhausted && self.streams.count() < self.lanes.min(io.capacity())
        {
            if !io.has_time() {
                return Ok(Next::NOW);
            }
            self.start_unit(io);
        }
        Ok(if self.streams.count() == 0 { Next::Done } else { Next::WHEN_WOKEN })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let (id, _) = self.streams.complete(done);
        // The work has been measured, so a failure costs only this probe.
        self.has_failed |= done.failure.is_some();
        let opens = u64::from(done.open_time.is_some());
        self.opened += opens;
        let seconds = clock::seconds(io.now() - self.began.unwrap_or(io.now()));
        if (self.setting.seconds - self.window_seconds()..self.setting.seconds).contains(&seconds) {
            self.bytes.add(seconds, done.read_bytes);
            self.opens.add(seconds, opens);
        }
        done.buffer.take().into_iter().for_each(|buffer| io.give_back(buffer));
        if done.handle.is_none() {
            self.streams.release(id);
        } else if seconds >= self.setting.seconds || self.has_failed {
            self.streams[id].spec.range = 0..0;
            self.streams.read(io, id);
        } else {
            self.read_on(io, id, done.size);
        }
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        self.streams.name_of(tag)
    }
}
