//! Decides what a request reads, writes and evicts. It does no I/O, and a write is visible at once.
//!
//! Hosts that share a cache all go through every request, so they agree on what it holds without a message.

use super::lru::{Lru, Touch};

#[derive(Debug, Default)]
pub struct Decision {
    pub references: u64,
    /// The length of the prefix that this host's memory has.
    pub in_memory: u64,
    /// The rest of the longest stored prefix, each with whether another host wrote it.
    pub reads: Vec<(u64, bool)>,
    /// Each with the chunk that makes room for it.
    pub writes: Vec<(u64, Option<u64>)>,
}

#[derive(Clone)]
pub struct Cache {
    storage: Lru,
    /// Every chunk goes through to the storage, so this holds only copies.
    memory: Option<Lru>,
    /// By place, whether another host wrote the chunk.
    is_foreign: Vec<bool>,
}

impl Cache {
    pub fn new(capacity: u64, memory_chunks: u64) -> Self {
        let memory = (memory_chunks > 0).then(|| Lru::new(memory_chunks));
        Self { storage: Lru::new(capacity), memory, is_foreign: Vec::new() }
    }

    pub fn holds(&self, chunk: u64) -> bool {
        self.storage.place_of(chunk).is_some()
    }

    /// Returns true if it holds the chunk, and this host wrote that.
    pub fn holds_own(&self, chunk: u64) -> bool {
        self.storage.place_of(chunk).is_some_and(|place| !self.is_foreign[place as usize])
    }

    /// Counts the chunks that it holds, and that this host wrote.
    pub fn count_own(&self) -> u64 {
        self.is_foreign.iter().filter(|&&is_foreign| !is_foreign).count() as u64
    }

    /// `is_own` is false for a request that another host serves.
    pub fn serve(&mut self, chunks: &[u64], is_own: bool) -> Decision {
        let mut decision = Decision { references: chunks.len() as u64, ..Decision::default() };
        for &chunk in chunks {
            let memory = self.memory.as_mut().filter(|_| is_own);
            let is_in_memory = memory.is_some_and(|memory| memory.touch(chunk).1 == Touch::Hit);
            match self.storage.touch(chunk) {
                (place, Touch::Added { evicted }) => {
                    self.is_foreign.resize(self.storage.count() as usize, false);
                    self.is_foreign[place as usize] = !is_own;
                    decision.writes.push((chunk, evicted));
                }
                // A chunk is of no use without all before it.
                _ if !decision.writes.is_empty() => {}
                _ if is_in_memory && decision.reads.is_empty() => decision.in_memory += 1,
                (place, _) => decision.reads.push((chunk, self.is_foreign[place as usize])),
            }
        }
        decision
    }
}
