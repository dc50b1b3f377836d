//! Takes one host's requests from their lookups through their reads to their writes, as jobs on files.
//!
//! It does no I/O. Each kind of job has a pool of the engine's size, and waits in order for a place.

use super::cache::Decision;
use super::gates::{Claimant, Gates};
use feedbench_core::clock::Nanos;
use feedbench_core::latency::Latencies;
use feedbench_io::Slab;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, VecDeque};

/// So many of the latest chunks that were written are kept for probes.
const RECENT_CHUNKS: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Lookup,
    Read,
    Store,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FileJob {
    pub kind: Kind,
    pub chunk: u64,
    pub rank: u64,
    /// The chunk whose file a store deletes first.
    pub evicts: Option<u64>,
    /// True for the lookup that ends a prefix, whose file is not expected.
    pub is_first_new: bool,
    /// The key of its load or store, and for a load the chunk's place among its reads.
    owner: u32,
    place: usize,
    /// True for a read that has waited for another of its file.
    has_turn: bool,
}

/// The jobs of so many ranks' files of one chunk.
struct Batch {
    next: FileJob,
    ranks: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub files_per_chunk: u64,
    pub lookups_per_chunk: u64,
    /// The most jobs of each kind at one time.
    pub pools: [u64; 3],
    /// No write begins while so many files have yet to reach the storage.
    pub most_unsettled: u64,
    /// Two reads of one file at once would share its pages, and so spare the storage one of them.
    pub reads_in_turn: bool,
    /// The time in which the engine would compute a chunk again.
    pub recompute: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub requests: u64,
    pub references: u64,
    pub from_memory: u64,
    pub read: u64,
    pub from_other_hosts: u64,
    /// They should have been read, and their files were not there.
    pub missed: u64,
    pub written: u64,
    pub evicted: u64,
    /// The chunks that the cache held when the trial began, though only some of them have files.
    pub stored_before: u64,
    /// The loads that were faster than computing their chunks again.
    pub worthwhile: u64,
    pub loads: Latencies,
    pub recomputes: Latencies,
}

impl Counts {
    /// The chunks that the cache holds at the end.
    pub fn stored(&self) -> u64 {
        (self.stored_before + self.written).saturating_sub(self.evicted)
    }

    pub fn add(&mut self, more: &Self) {
        self.requests += more.requests;
        self.references += more.references;
        self.from_memory += more.from_memory;
        self.read += more.read;
        self.from_other_hosts += more.from_other_hosts;
        self.missed += more.missed;
        self.written += more.written;
        self.evicted += more.evicted;
        self.stored_before += more.stored_before;
        self.worthwhile += more.worthwhile;
        self.loads.merge(&more.loads);
        self.recomputes.merge(&more.recomputes);
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    AtGates,
    LookingUp,
    Reading,
    Storing,
}

#[derive(Default)]
struct Load {
    number: u64,
    arrival: Nanos,
    decision: Decision,
    stage: Stage,
    /// The gates, jobs or stores that its stage still waits for.
    left: u64,
    /// So many of its reads have files, as far as is known.
    found: usize,
    stores: Vec<u32>,
}

#[derive(Default)]
struct Store {
    load: u32,
    chunk: u64,
    evicts: Option<u64>,
    /// Its gates and its request's load; and after those, its files.
    left: u64,
}

pub struct Schedule {
    shape: Shape,
    loads: Slab<Load>,
    stores: Slab<Store>,
    /// The key of each request that is under way, by its number.
    active: BTreeMap<u64, u32>,
    gates: Gates,
    /// Those that have one thing less to wait for.
    advanced: VecDeque<Claimant>,
    queues: [VecDeque<Batch>; 3],
    running: [u64; 3],
    /// For each file that is being read in turn, the reads that wait for it.
    next_reads: HashMap<(u64, u64), VecDeque<FileJob>>,
    unsettled: u64,
    pub counts: Counts,
    pub recent: VecDeque<u64>,
}

impl Schedule {
    pub fn new(shape: Shape) -> Self {
        let (loads, stores, active, gates, advanced, queues, counts, recent) = Default::default();
        Self {
            shape,
            loads,
            stores,
            active,
            gates,
            advanced,
            queues,
            running: [0; 3],
            next_reads: HashMap::new(),
            unsettled: 0,
            counts,
            recent,
        }
    }

    pub fn count_active(&self) -> usize {
        self.active.len()
    }

    /// The number and the arrival of the oldest request that is under way.
    pub fn oldest(&self) -> Option<(u64, Nanos)> {
        self.active.first_key_value().map(|(&number, &key)| (number, self.loads[key].arrival))
    }

    /// Returns true if no job is running, and all that was written has reached the storage.
    pub fn is_still(&self) -> bool {
        self.running == [0; 3] && self.unsettled == 0
    }

    pub fn has_unsettled(&self) -> bool {
        self.unsettled > 0
    }

    pub fn is_busy(&self, chunk: u64) -> bool {
        self.gates.is_busy(chunk)
    }

    pub fn admit(&mut self, number: u64, arrival: Nanos, decision: Decision, now: Nanos) {
        let key = self.loads.acquire();
        self.active.insert(number, key);
        let mut waits = |chunk, claimant| u64::from(!self.gates.enter(chunk, claimant));
        let left: u64 = decision.reads.iter().map(|read| waits(read.0, Claimant::Load(key))).sum();
        let mut stores = Vec::with_capacity(decision.writes.len());
        for &(chunk, evicts) in &decision.writes {
            let store = self.stores.acquire();
            let left: u64 =
                evicts.into_iter().chain([chunk]).map(|it| waits(it, Claimant::Store(store))).sum();
            self.stores[store] = Store { load: key, chunk, evicts, left: left + 1 };
            stores.push(store);
        }
        let found = decision.reads.len();
        self.loads[key] = Load {
            number,
            arrival,
            decision,
            stage: Stage::AtGates,
            left: left + 1,
            found,
            stores,
        };
        self.advance(Claimant::Load(key), now);
    }

    fn startable(&self) -> Option<usize> {
        let has_place = |kind: usize| {
            self.running[kind] < self.shape.pools[kind]
                && (kind != Kind::Store as usize || self.unsettled < self.shape.most_unsettled)
        };
        (0..3).find(|&kind| !self.queues[kind].is_empty() && has_place(kind))
    }

    pub fn has_job(&self) -> bool {
        self.startable().is_some()
    }

    pub fn take(&mut self) -> Option<FileJob> {
        loop {
            let kind = self.startable()?;
            let batch = self.queues[kind].front_mut()?;
            let job = batch.next;
            batch.next.rank += 1;
            if batch.next.rank == batch.ranks {
                self.queues[kind].pop_front();
            }
            if job.kind == Kind::Read && self.shape.reads_in_turn && !job.has_turn {
                if let Some(waiting) = self.next_reads.get_mut(&(job.chunk, job.rank)) {
                    waiting.push_back(job);
                    continue;
                }
                self.next_reads.insert((job.chunk, job.rank), VecDeque::new());
            }
            self.running[kind] += 1;
            return Some(job);
        }
    }

    fn pass_turn(&mut self, file: (u64, u64)) {
        match self.next_reads.get_mut(&file).and_then(VecDeque::pop_front) {
            Some(job) => {
                let next = FileJob { has_turn: true, ..job };
                self.queues[Kind::Read as usize].push_front(Batch { next, ranks: job.rank + 1 });
            }
            None => drop(self.next_reads.remove(&file)),
        }
    }

    /// Ends a job's calls. A store's file must then be settled.
    pub fn finish(&mut self, job: FileJob, is_absent: bool, now: Nanos) {
        self.running[job.kind as usize] -= 1;
        if job.kind == Kind::Store {
            self.unsettled += 1;
            return;
        }
        if job.kind == Kind::Read && self.shape.reads_in_turn {
            self.pass_turn((job.chunk, job.rank));
        }
        if is_absent {
            let load = &mut self.loads[job.owner];
            load.found = load.found.min(job.place);
        }
        self.advance(Claimant::Load(job.owner), now);
    }

    /// Notes that a store's file has reached the storage.
    pub fn settle(&mut self, job: FileJob, now: Nanos) {
        self.unsettled -= 1;
        let store = &mut self.stores[job.owner];
        store.left -= 1;
        if store.left > 0 {
            return;
        }
        let Store { load, chunk, evicts, .. } = *store;
        self.stores.release(job.owner);
        self.counts.written += 1;
        self.counts.evicted += u64::from(evicts.is_some());
        self.recent.push_front(chunk);
        self.recent.truncate(RECENT_CHUNKS);
        evicts.into_iter().chain([chunk]).for_each(|it| self.gates.leave(it, &mut self.advanced));
        self.advance(Claimant::Load(load), now);
    }

    /// Takes one thing off what the claimant waits for, and follows all that comes of it.
    fn advance(&mut self, claimant: Claimant, now: Nanos) {
        self.advanced.push_back(claimant);
        while let Some(next) = self.advanced.pop_front() {
            match next {
                Claimant::Load(key) => {
                    self.loads[key].left -= 1;
                    while self.loads[key].left == 0 && self.next_stage(key, now) {}
                }
                Claimant::Store(owner) => {
                    let store = &mut self.stores[owner];
                    store.left -= 1;
                    if store.left == 0 {
                        store.left = self.shape.files_per_chunk;
                        let Store { chunk, evicts, left: ranks, .. } = *store;
                        let next = FileJob {
                            kind: Kind::Store,
                            chunk,
                            evicts,
                            owner,
                            ..FileJob::default()
                        };
                        self.queues[Kind::Store as usize].push_back(Batch { next, ranks });
                    }
                }
            }
        }
    }

    /// Returns false if the request is over.
    fn next_stage(&mut self, key: u32, now: Nanos) -> bool {
        let load = &mut self.loads[key];
        let reads = load.decision.reads.iter().map(|read| read.0);
        let stored = reads.len();
        let mut queue = |kind: Kind, chunks: &mut dyn Iterator<Item = u64>, ranks: u64| {
            let job = |(place, chunk)| {
                let is_first_new = place == stored;
                Batch {
                    next: FileJob {
                        kind,
                        chunk,
                        place,
                        is_first_new,
                        owner: key,
                        ..FileJob::default()
                    },
                    ranks,
                }
            };
            let before = self.queues[kind as usize].len();
            self.queues[kind as usize].extend(chunks.enumerate().map(job).filter(|_| ranks > 0));
            (self.queues[kind as usize].len() - before) as u64 * ranks
        };
        match load.stage {
            Stage::AtGates => {
                // A lookup goes on until the first chunk that is not there.
                let first_new = load.decision.writes.first().map(|write| write.0);
                load.left =
                    queue(Kind::Lookup, &mut reads.chain(first_new), self.shape.lookups_per_chunk);
                load.stage = Stage::LookingUp;
            }
            Stage::LookingUp => {
                load.left =
                    queue(Kind::Read, &mut reads.take(load.found), self.shape.files_per_chunk);
                load.stage = Stage::Reading;
            }
            Stage::Reading => {
                reads.for_each(|chunk| self.gates.leave(chunk, &mut self.advanced));
                self.advanced.extend(load.stores.iter().map(|&store| Claimant::Store(store)));
                load.left = load.stores.len() as u64;
                load.stage = Stage::Storing;
                self.count_load(key, now);
            }
            Stage::Storing => {
                self.active.remove(&load.number);
                self.loads.release(key);
                self.counts.requests += 1;
                return false;
            }
        }
        true
    }

    fn count_load(&mut self, key: u32, now: Nanos) {
        let Load { decision, found, .. } = &self.loads[key];
        let counts = &mut self.counts;
        counts.references += decision.references;
        counts.from_memory += decision.in_memory;
        counts.read += *found as u64;
        counts.from_other_hosts +=
            decision.reads[..*found].iter().filter(|read| read.1).count() as u64;
        counts.missed += (decision.reads.len() - found) as u64;
        self.time_load(key, now, true);
    }

    fn time_load(&mut self, key: u32, now: Nanos, has_ended: bool) {
        let load = &self.loads[key];
        let time = now.saturating_sub(load.arrival);
        let recompute = (load.found as f64 * self.shape.recompute) as Nanos;
        if load.found > 0 {
            self.counts.loads.record(time);
            self.counts.recomputes.record(recompute);
            self.counts.worthwhile += u64::from(has_ended && time < recompute);
        }
    }

    /// Loads that the end of a trial cuts short enter with their age, and are not worthwhile.
    pub fn abandon(&mut self, now: Nanos) {
        for key in std::mem::take(&mut self.active).into_values() {
            if self.loads[key].stage != Stage::Storing {
                self.time_load(key, now, false);
            }
        }
    }
}
