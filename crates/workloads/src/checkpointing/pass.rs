//! What writing and reading one checkpoint have in common: the ranks' files, and their clock.

use super::recipe::payload_of;
use feedbench_core::clock::Nanos;
use feedbench_core::payload::Payload;
use feedbench_io::reactor::{Io, Rendezvous, Task};
use feedbench_plan::checkpointing::Shard;
use std::sync::Arc;

/// One write or read of one checkpoint, as all reactors see it.
pub struct Pass {
    pub step: u64,
    /// Of the checkpoint, under the data directory; ends in a slash.
    pub folder: String,
    /// What stands before that in a message.
    pub prefix: String,
    /// `None` if the contents are unknown.
    pub seed: Option<u64>,
    pub transfer_bytes: u64,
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
}

impl Pass {
    pub fn files(&self, shards: Vec<Shard>) -> Vec<File> {
        let file = |shard: Shard| {
            let payload = self.seed.map(|seed| payload_of(seed, self.step, &shard));
            File { name: format!("{}{}", self.folder, shard.name), bytes: shard.bytes, payload }
        };
        shards.into_iter().map(file).collect()
    }

    pub fn describe(&self, file: &File) -> String {
        format!("{}{}", self.prefix, file.name)
    }

    /// A reactor's ranks share its buffers evenly.
    pub fn buffers_each(&self, ranks: usize, io: &Io) -> usize {
        self.buffers_per_rank.min(io.capacity() / ranks.max(1))
    }
}

/// One reactor's ranks, as they write or read.
pub trait Ranks: Task {
    /// Takes each rank's files.
    fn new(pass: Arc<Pass>, reactor: usize, ranks: Vec<Vec<File>>) -> Self;

    fn times(&self) -> impl Iterator<Item = RankTime>;
}

/// The barrier at which the clock starts for all ranks.
pub struct StartLine {
    reactor: usize,
    arrived: bool,
    pub time: Option<Nanos>,
}

impl StartLine {
    pub fn new(reactor: usize) -> Self {
        Self { reactor, arrived: false, time: None }
    }

    /// Arrives, and tells whether all have.
    pub fn cross(&mut self, pass: &Pass, io: &Io) -> bool {
        if !std::mem::replace(&mut self.arrived, true) {
            pass.rendezvous.arrive(self.reactor, io.exact_time());
        }
        self.time = pass.rendezvous.result(0);
        self.time.is_some()
    }

    pub fn elapsed(&self, now: Nanos) -> Nanos {
        now.saturating_sub(self.time.unwrap_or(now))
    }
}

/// How one rank fared in one pass.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct RankTime {
    /// From the barrier until its last file was closed.
    pub total: Nanos,
    pub sync: Nanos,
    /// It had nothing in flight because the next payload was not ready.
    pub stall: Nanos,
}
