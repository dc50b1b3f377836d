//! What the storage delivered in the judged part of a search's trial, and how sure that is.
//!
//! A read counts when it ends. At the start all reads begin together, so on slow storage many can
//! end just after the warm-up, with bytes that moved during it.

use feedbench_core::clock::Nanos;
use feedbench_core::stats::ratio;
use feedbench_io::Completion;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// With this many pieces done for each one in flight, those cut by the ends do not matter.
const PIECES_PER_REQUEST_TO_COUNT_THEM: u64 = 10;
/// The proven rate leaves out the reads in flight, so an honest rate is a little above it.
const MOST_ABOVE_PROVEN: f64 = 1.02;
/// Up to this share of the bytes, reads that began in the warm-up leave no doubt worth a retrial.
const NOTABLE_STRADDLING: f64 = 0.05;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Steady {
    /// Completed after the warm-up and before the time limit.
    pub bytes: u64,
    pieces: u64,
    /// The part of `bytes` that was asked for in the warm-up.
    straddling_bytes: u64,
    warm_up_bytes: u64,
    /// All pieces that were begun, and the sizes of their files summed.
    opened_pieces: u64,
    opened_bytes: u64,
}

impl Steady {
    /// Notes that a part of a piece has begun. `bytes` is what it adds to the size of the piece's entry.
    #[inline]
    pub fn begin_part(&mut self, is_last_file: bool, bytes: u64) {
        self.opened_pieces += u64::from(is_last_file);
        self.opened_bytes += bytes;
    }

    /// `read` and `judged` are times since the trial's start. A piece can have several files.
    #[inline]
    pub fn count(
        &mut self,
        done: &Completion,
        is_last_file: bool,
        read: Range<Nanos>,
        judged: Range<Nanos>,
    ) {
        if read.end <= judged.start {
            self.warm_up_bytes += done.read_bytes;
        } else if read.end <= judged.end {
            self.bytes += done.read_bytes;
            self.pieces += u64::from(is_last_file && done.handle.is_none());
            if read.start < judged.start {
                self.straddling_bytes += done.read_bytes;
            }
        }
    }

    /// Stands for so many bytes of files of this size.
    pub fn of_bytes(bytes: u64, file_bytes: u64) -> Self {
        Self { bytes, opened_pieces: 1, opened_bytes: file_bytes, ..Self::default() }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            bytes: self.bytes + other.bytes,
            pieces: self.pieces + other.pieces,
            straddling_bytes: self.straddling_bytes + other.straddling_bytes,
            warm_up_bytes: self.warm_up_bytes + other.warm_up_bytes,
            opened_pieces: self.opened_pieces + other.opened_pieces,
            opened_bytes: self.opened_bytes + other.opened_bytes,
        }
    }

    /// Large pieces take much of a trial each, so they count by their bytes.
    pub fn files(&self, most_in_flight: u64, pieces_per_file: u64) -> f64 {
        let mean_size = ratio(self.opened_bytes as f64, self.opened_pieces as f64);
        let by_bytes = mean_size.and_then(|size| ratio(self.bytes as f64, size));
        let few = self.pieces < PIECES_PER_REQUEST_TO_COUNT_THEM * most_in_flight;
        by_bytes.filter(|_| few).unwrap_or(self.pieces as f64 / pieces_per_file as f64)
    }

    /// The share of `bytes` that may be credited, where `judged` of the trial's time is judged.
    ///
    /// Two rates cannot exceed the storage's: that of the reads that lay wholly in the judged
    /// time, and that of the whole trial, which began with nothing in flight.
    pub fn credible_share(&self, judged: f64) -> f64 {
        let inside = (self.bytes - self.straddling_bytes) as f64;
        let proven = inside.max((self.warm_up_bytes + self.bytes) as f64 * judged);
        ratio(MOST_ABOVE_PROVEN * proven, self.bytes as f64).map_or(1.0, |share| share.min(1.0))
    }

    /// How many times `bytes` the storage may have moved, if the reads took so long that it
    /// matters. About as much is in flight at the end of the judged time as at its start.
    pub fn doubt(&self) -> Option<f64> {
        let straddling = ratio(self.straddling_bytes as f64, self.bytes as f64)?;
        (straddling > NOTABLE_STRADDLING).then_some(1.0 + straddling)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A link of 100 bytes a second is shared evenly by reads that all end after `latency` seconds,
    /// and are then made again. The last 24 of 32 seconds are judged.
    fn in_waves(latency: u64) -> Steady {
        let mut steady = Steady::default();
        let wave = Completion { read_bytes: 100 * latency, ..Completion::default() };
        for start in (0..32).step_by(latency as usize) {
            steady.count(&wave, true, start..start + latency, 8..32);
        }
        steady
    }

    #[test]
    fn no_more_is_credited_than_the_link_can_carry() {
        assert_eq!(in_waves(16).bytes, 3200, "a third more than 24 seconds carry");
        for latency in 1..=32 {
            let steady = in_waves(latency);
            let rate = steady.bytes as f64 * steady.credible_share(0.75) / 24.0;
            assert!(rate < 102.1, "{rate} with a latency of {latency}");
            assert!(rate > 90.0 || steady.doubt().is_some(), "{rate} with a latency of {latency}");
        }
    }

    #[test]
    fn quick_reads_are_credited_in_full() {
        let steady = in_waves(1);
        assert_eq!((steady.bytes, steady.credible_share(0.75), steady.doubt()), (2400, 1.0, None));
    }
}
