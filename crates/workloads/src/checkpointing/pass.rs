//! What writing and reading one checkpoint have in common: the ranks' files, and their clock.

use super::plan::{Format, Layout, Part, Shard};
use super::recipe::payload_of;
use feedbench_core::clock::Nanos;
use feedbench_core::payload::Payload;
use feedbench_io::reactor::{Io, Rendezvous, Task};
use feedbench_io::stream::{Access, Spec, StreamId, Streams};
use std::sync::Arc;

/// One write or read of one checkpoint, as all reactors see it.
pub struct Pass {
    pub step: u64,
    pub layout: Layout,
    /// Of the checkpoint, under the data directory; ends in a slash.
    pub folder: String,
    /// What stands before that in a message.
    pub prefix: String,
    /// `None` if the contents are unknown.
    pub seed: Option<u64>,
    pub transfer_bytes: u64,
    /// What direct I/O needs of offsets. It is 1 otherwise.
    pub alignment: u64,
    pub buffers_per_rank: usize,
    /// A file's writes go side by side, as the parts of an upload do.
    pub overlap_writes: bool,
    pub verify: bool,
    pub rendezvous: Arc<Rendezvous>,
}

/// A file as a rank goes through it.
pub struct File {
    /// Under the data directory.
    pub name: String,
    pub bytes: u64,
    pub payload: Option<Payload>,
    pub part: Part,
}

impl Pass {
    /// Returns true if the calls can be PyTorch's own, which only buffered files allow.
    pub fn has_pytorchs_calls(&self) -> bool {
        self.layout.format == Format::Pytorch && self.alignment == 1 && !self.overlap_writes
    }

    /// Returns true if the small calls around each tensor are made too. They do not shrink with
    /// the scale, and would be most of what a scaled run measures.
    pub fn frames_items(&self) -> bool {
        self.has_pytorchs_calls() && self.layout.scale == 1.0
    }

    pub fn files(&self, shards: Vec<Shard>) -> Vec<File> {
        let file = |shard: Shard| {
            let payload = self.seed.map(|seed| payload_of(seed, self.step, &shard));
            let name = format!("{}{}", self.folder, shard.name);
            File { name, bytes: shard.bytes, payload, part: shard.part }
        };
        shards.into_iter().map(file).collect()
    }
}

/// One reactor's ranks, as they write or read.
pub trait Ranks: Task {
    /// Takes each rank's files.
    fn new(pass: Arc<Pass>, reactor: usize, ranks: Vec<Vec<File>>) -> Self;

    fn times(&self) -> impl Iterator<Item = RankTime>;
}

/// A rank goes through its files one after another.
pub struct Rank {
    pub files: Vec<File>,
    pub current: usize,
    pub time: RankTime,
}

/// How far one reactor's ranks have come, in either direction.
pub struct Progress {
    pub pass: Arc<Pass>,
    pub ranks: Vec<Rank>,
    /// Each stream has the index of its rank.
    pub streams: Streams<usize>,
    /// The time of the barrier at which the clock starts for all ranks.
    pub started: Option<Nanos>,
    pub unfinished: usize,
    reactor: usize,
    /// The number of rounds of the rendezvous at which this reactor has arrived.
    arrivals: u64,
}

impl Progress {
    pub fn new(pass: Arc<Pass>, reactor: usize, ranks: Vec<Vec<File>>) -> Self {
        let rank = |files| Rank { files, current: 0, time: RankTime::default() };
        let ranks: Vec<Rank> = ranks.into_iter().map(rank).collect();
        let streams = Streams::new(&pass.prefix);
        let unfinished = ranks.len();
        Self { pass, ranks, streams, started: None, unfinished, reactor, arrivals: 0 }
    }

    /// A reactor's ranks share its buffers evenly.
    pub fn buffers_each(&self, io: &Io) -> usize {
        self.pass.buffers_per_rank.min(io.capacity() / self.ranks.len().max(1))
    }

    /// Arrives at the barrier, and returns true once all reactors are there.
    pub fn cross_barrier(&mut self, io: &Io) -> bool {
        self.started = self.meet(io, 0);
        self.started.is_some()
    }

    /// Arrives at a round of the rendezvous, and returns its time once all reactors are there.
    pub fn meet(&mut self, io: &Io, round: u64) -> Option<Nanos> {
        if self.arrivals == round {
            self.arrivals += 1;
            self.pass.rendezvous.arrive(self.reactor, io.exact_time());
        }
        self.pass.rendezvous.result(round)
    }

    pub fn file_of(&self, id: StreamId) -> &File {
        let rank = &self.ranks[self.streams[id].state];
        &rank.files[rank.current]
    }

    /// Begins a stream over the rank's current file.
    pub fn start_file(&mut self, rank: usize, access: Access, depth: usize) -> StreamId {
        let File { name, bytes, .. } = &self.ranks[rank].files[self.ranks[rank].current];
        let transfer_bytes = self.pass.transfer_bytes;
        let spec = Spec { access, range: 0..*bytes, size_hint: *bytes, transfer_bytes, depth };
        self.streams.start(spec, rank, |out| out.extend(name.as_bytes()))
    }

    /// Ends a stream, and returns true if its rank has another file.
    pub fn end_file(&mut self, io: &mut Io, id: StreamId) -> bool {
        let rank = &mut self.ranks[self.streams[id].state];
        self.streams.release(id);
        io.totals().files += 1;
        rank.current += 1;
        if rank.current == rank.files.len() {
            rank.time.total = io.now().saturating_sub(self.started.unwrap_or(io.now()));
            self.unfinished -= 1;
        }
        rank.current < rank.files.len()
    }
}

/// How one rank fared in one pass.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct RankTime {
    /// From the barrier until its last file was closed, or `.metadata` had its name.
    pub total: Nanos,
    /// The part of `total` in which the coordinator waited for the others and then committed.
    pub coordinating: Nanos,
    pub sync: Nanos,
    /// It had nothing in flight because the next payload was not ready.
    pub stall: Nanos,
}

impl RankTime {
    /// The time that the rank's own state took, by which ranks are compared.
    pub fn own(&self) -> Nanos {
        self.total - self.coordinating
    }
}
