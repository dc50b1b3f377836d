//! What reactors count, whatever the workload.

use crate::Completion;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::latency::Latencies;
use feedbench_core::stats;
use serde::{Deserialize, Serialize};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub read_bytes: u64,
    pub written_bytes: u64,
    /// Files that the task has finished with.
    pub files: u64,
    /// Training steps that all accelerators have begun, and the compute time of these for one.
    pub steps: u64,
    pub compute_time: Nanos,
    /// Of other processes, which do the reading in the reactor's place.
    pub helper_cpu_time: Nanos,
}

impl Totals {
    fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            read_bytes: operation(self.read_bytes, other.read_bytes),
            written_bytes: operation(self.written_bytes, other.written_bytes),
            files: operation(self.files, other.files),
            steps: operation(self.steps, other.steps),
            compute_time: operation(self.compute_time, other.compute_time),
            helper_cpu_time: operation(self.helper_cpu_time, other.helper_cpu_time),
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

/// The totals of all reactors while they run, a tenth of a second old at most.
#[derive(Debug, Default)]
pub struct Gauges {
    totals: Mutex<Totals>,
    in_flight: AtomicI64,
}

impl Gauges {
    pub fn add(&self, more: Totals) {
        let mut totals = self.totals.lock().expect("no holder of the totals panics");
        *totals = totals.plus(more);
    }

    pub fn read(&self) -> Totals {
        *self.totals.lock().expect("no holder of the totals panics")
    }

    pub(super) fn change_in_flight(&self, from: usize, to: usize) {
        self.in_flight.fetch_add(to as i64 - from as i64, Ordering::Relaxed);
    }

    pub fn in_flight(&self) -> u64 {
        self.in_flight.load(Ordering::Relaxed) as u64
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub totals: Totals,
    pub sparse_files: u64,
    pub open: Latencies,
    /// The number of those opens that began a write, and their summed time.
    pub creates: u64,
    pub create_time: u128,
    pub read: Latencies,
    pub write: Latencies,
    pub sync: Latencies,
    /// The latencies of the actions that go by name, such as stat, rename and delete.
    pub metadata: Latencies,
    pub first_byte: Latencies,
    /// How long the reactor was not looking: the length of each turn, and any oversleep after it.
    pub lag: Latencies,
    /// From the start until the last request was back.
    pub span: Nanos,
    /// The time that all requests took, summed.
    pub request_time: u128,
    /// The sum of each reactor's own peak.
    pub most_in_flight: u64,
    /// The share of a core that the busiest reactor used.
    pub busiest_reactor_share: f64,
}

impl Tally {
    #[inline]
    pub(super) fn count(&mut self, done: &Completion) {
        self.totals.read_bytes += done.read_bytes;
        self.totals.written_bytes += done.written_bytes;
        self.sparse_files += u64::from(done.sparse);
        if let Some(time) = done.first_byte_time {
            self.first_byte.record(time);
        }
        if let (1.., Some(time)) = (done.written_bytes, done.open_time) {
            self.creates += 1;
            self.create_time += u128::from(time);
        }
        let transfers = if done.written_bytes > 0 { &mut self.write } else { &mut self.read };
        for (time, histogram) in [
            (done.open_time, &mut self.open),
            (done.transfer_time, transfers),
            (done.sync_time, &mut self.sync),
            (done.metadata_time, &mut self.metadata),
        ] {
            if let Some(time) = time {
                histogram.record(time);
                self.request_time += u128::from(time);
            }
        }
    }

    /// The summed seconds of the requests that read and of those that wrote, with their opens.
    pub fn seconds_by_direction(&self) -> [f64; 2] {
        let writing =
            self.write.total_seconds() + self.sync.total_seconds() + self.create_time as f64 / 1e9;
        let all = (self.request_time as f64 / 1e9 - self.metadata.total_seconds()).max(writing);
        [all - writing, writing]
    }

    /// By Little's law.
    pub fn mean_in_flight(&self) -> Option<f64> {
        stats::ratio(self.request_time as f64 / 1e9, clock::seconds(self.span))
    }

    /// Adds another reactor's tally of the same stretch of time.
    pub fn merge_beside(&mut self, other: &Self) {
        self.span = self.span.max(other.span);
        self.most_in_flight += other.most_in_flight;
        self.busiest_reactor_share = self.busiest_reactor_share.max(other.busiest_reactor_share);
        self.merge_counts(other);
    }

    /// Adds the tally of a later stretch of time.
    pub fn merge_after(&mut self, other: &Self) {
        let busy = |tally: &Self| tally.busiest_reactor_share * tally.span as f64;
        self.busiest_reactor_share =
            (busy(self) + busy(other)) / (self.span + other.span).max(1) as f64;
        self.span += other.span;
        self.most_in_flight = self.most_in_flight.max(other.most_in_flight);
        self.merge_counts(other);
    }

    fn merge_counts(&mut self, other: &Self) {
        self.totals = self.totals.plus(other.totals);
        self.sparse_files += other.sparse_files;
        self.request_time += other.request_time;
        self.creates += other.creates;
        self.create_time += other.create_time;
        self.open.merge(&other.open);
        self.read.merge(&other.read);
        self.write.merge(&other.write);
        self.sync.merge(&other.sync);
        self.metadata.merge(&other.metadata);
        self.first_byte.merge(&other.first_byte);
        self.lag.merge(&other.lag);
    }
}
