//! What the server and the cache count during a trial.

use super::moves::{Kind, Moved};
use feedbench_core::latency::Latencies;
use serde::{Deserialize, Serialize};

/// Counts and times of operations that ended within the trial.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CacheAccount {
    /// By tier, the fastest first.
    pub reads: [u64; 3],
    pub new_objects: [u64; 3],
    pub demotions_to: [u64; 3],
    pub misses: u64,
    pub memory_read_bytes: u64,
    /// Synced, demotions included.
    pub stored_bytes: u64,
    pub demoted_to_storage_bytes: u64,
    /// Files deleted for room.
    pub evictions: u64,
    pub storage_peak_bytes: u64,
    /// How often the storage was full before its capacity was.
    pub times_full: u64,
    /// Of the requests' own reads and writes in any tier, without waits or demotions.
    pub io_time: u128,
    pub load: Latencies,
    pub load_device: Latencies,
    pub store: Latencies,
    pub store_device: Latencies,
    /// How long the loads and stores had taken that ended, or were cut off, after the trial's end.
    pub late_load: Latencies,
    pub late_store: Latencies,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ClassAccount {
    pub completed: u64,
    pub within_target: u64,
    /// Never reached a worker.
    pub dropped: u64,
    /// A worker had it when the time was up.
    pub unfinished: u64,
    /// Requests that did not complete enter with their age at the end.
    pub latency: Latencies,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ServerAccount {
    pub classes: [ClassAccount; 3],
    pub offered_tokens: u64,
    pub tokens: u64,
    /// Reads that a request did not make, because its own object had been evicted.
    pub skipped_reads: u64,
    pub prefix_hits: u64,
    pub history_reads: u64,
    pub retrieval_reads: u64,
    /// For a worker, and for the allocation limit.
    pub wait: Latencies,
}

impl CacheAccount {
    pub fn count_late(&mut self, moved: &Moved) {
        match moved.order.kind {
            Kind::Load => self.late_load.record(moved.time),
            Kind::Store => self.late_store.record(moved.time),
            Kind::Delete | Kind::Recall | Kind::Fill => {}
        }
    }

    /// Adds another host's.
    pub fn add(&mut self, more: &Self) {
        for tier in 0..self.reads.len() {
            self.reads[tier] += more.reads[tier];
            self.new_objects[tier] += more.new_objects[tier];
            self.demotions_to[tier] += more.demotions_to[tier];
        }
        self.misses += more.misses;
        self.memory_read_bytes += more.memory_read_bytes;
        self.stored_bytes += more.stored_bytes;
        self.demoted_to_storage_bytes += more.demoted_to_storage_bytes;
        self.evictions += more.evictions;
        self.storage_peak_bytes += more.storage_peak_bytes;
        self.times_full += more.times_full;
        self.io_time += more.io_time;
        self.load.merge(&more.load);
        self.load_device.merge(&more.load_device);
        self.store.merge(&more.store);
        self.late_load.merge(&more.late_load);
        self.late_store.merge(&more.late_store);
        self.store_device.merge(&more.store_device);
    }
}

impl ServerAccount {
    /// Adds another host's.
    pub fn add(&mut self, more: &Self) {
        for (class, more) in self.classes.iter_mut().zip(&more.classes) {
            class.completed += more.completed;
            class.within_target += more.within_target;
            class.dropped += more.dropped;
            class.unfinished += more.unfinished;
            class.latency.merge(&more.latency);
        }
        self.offered_tokens += more.offered_tokens;
        self.tokens += more.tokens;
        self.skipped_reads += more.skipped_reads;
        self.prefix_hits += more.prefix_hits;
        self.history_reads += more.history_reads;
        self.retrieval_reads += more.retrieval_reads;
        self.wait.merge(&more.wait);
    }

    pub fn sum(&self, count: fn(&ClassAccount) -> u64) -> u64 {
        self.classes.iter().map(count).sum()
    }

    pub fn offered(&self) -> u64 {
        self.sum(|class| class.completed + class.dropped + class.unfinished)
    }

    pub fn latency(&self) -> Latencies {
        let mut all = Latencies::default();
        self.classes.iter().for_each(|class| all.merge(&class.latency));
        all
    }
}
