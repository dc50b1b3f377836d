//! Decides how many requests count in the rates of the measured time.
//!
//! A request counts when it completes. All requests start together, so on slow storage many can
//! complete just after the warm-up, with bytes that were moved during it.

use feedbench_core::clock::Nanos;
use std::ops::Range;

/// The successful requests of one device, by where they lie relative to the measured time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// All requests, including those of the warm-up and those that completed after the end.
    total: u64,
    /// The reads and the writes that completed in the measured time.
    completed: [u64; 2],
    /// The requests that were both submitted and completed in the measured time.
    contained: u64,
}

impl Counts {
    /// Records `count` requests that were in flight for the same `span`.
    #[inline]
    pub fn record(&mut self, count: u64, write: bool, span: Range<Nanos>, measured: &Range<Nanos>) {
        self.total += count;
        if measured.contains(&span.end) {
            self.completed[usize::from(write)] += count;
            if span.start >= measured.start {
                self.contained += count;
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.total += other.total;
        self.completed[0] += other.completed[0];
        self.completed[1] += other.completed[1];
        self.contained += other.contained;
    }

    /// Returns the reads and the writes that count. `measured_share` is the measured time's share
    /// of the time from the first submission to the last completion.
    ///
    /// Two rates cannot exceed the storage's: that of the requests that lay wholly in the measured
    /// time, and that of the whole run, which starts and ends with nothing in flight. The higher of
    /// them caps the count, which removes only requests that were submitted in the warm-up.
    pub fn credited(&self, measured_share: f64) -> [u64; 2] {
        let [reads, writes] = self.completed;
        let cap = self.contained.max((self.total as f64 * measured_share).round() as u64);
        if reads + writes <= cap {
            return self.completed;
        }
        let credited_reads = (cap as f64 * reads as f64 / (reads + writes) as f64).round() as u64;
        [credited_reads, cap - credited_reads]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The storage serves this many requests in each unit of time.
    const LIMIT: u64 = 100;
    const MEASURED: Range<Nanos> = 9..33;

    /// Returns the counts of requests that share the storage evenly, so that they all complete
    /// after `latency` and are then submitted again. Also returns when the last ones completed.
    fn in_waves(latency: Nanos) -> (Counts, Nanos) {
        let mut counts = Counts::default();
        let mut now = 0;
        while now < MEASURED.end {
            counts.record(LIMIT * latency, false, now..now + latency, &MEASURED);
            now += latency;
        }
        (counts, now)
    }

    #[test]
    fn no_more_counts_than_the_storage_can_serve() {
        assert_eq!(in_waves(16).0.completed, [32 * LIMIT, 0], "a third more than 24 units allow");
        for latency in 1..=40 {
            let (counts, ended) = in_waves(latency);
            let expected = counts.completed[0].min(24 * LIMIT);
            assert_eq!(counts.credited(24.0 / ended as f64), [expected, 0], "latency {latency}");
        }
    }

    #[test]
    fn a_slow_warm_up_takes_nothing_from_the_measured_time() {
        let mut counts = Counts::default();
        counts.record(1, false, 0..8, &MEASURED);
        counts.record(700, false, 9..32, &MEASURED);
        counts.record(300, true, 9..32, &MEASURED);
        assert_eq!(counts.credited(0.75), [700, 300]);
    }

    #[test]
    fn a_capped_mix_keeps_its_share_of_reads() {
        let mut counts = Counts::default();
        counts.record(700, false, 0..32, &MEASURED);
        counts.record(300, true, 0..32, &MEASURED);
        assert_eq!(counts.credited(0.5), [350, 150]);
    }
}
