//! Latency histograms of fixed size that merge without loss.

use crate::clock::{self, Nanos, SECOND};
use crate::record::Histogram;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Longer waits are counted as this long.
const LONGEST: Nanos = 86_400 * SECOND;
/// Buckets are at most 1/128 of their value wide.
const SIGNIFICANT_DIGITS: u8 = 2;

#[derive(Clone, Debug)]
pub struct Latencies(hdrhistogram::Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        let buckets = hdrhistogram::Histogram::new_with_bounds(1, LONGEST, SIGNIFICANT_DIGITS);
        Self(buckets.expect("the bounds are valid constants"))
    }
}

/// As the buckets that are not empty.
impl Serialize for Latencies {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let buckets = self.0.iter_recorded();
        serializer
            .collect_seq(buckets.map(|found| (found.value_iterated_to(), found.count_at_value())))
    }
}

impl<'de> Deserialize<'de> for Latencies {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut latencies = Self::default();
        for (value, count) in Vec::<(Nanos, u64)>::deserialize(deserializer)? {
            latencies.0.saturating_record_n(value, count);
        }
        Ok(latencies)
    }
}

impl Latencies {
    #[inline]
    pub fn record(&mut self, latency: Nanos) {
        self.0.saturating_record(latency);
    }

    #[inline]
    pub fn record_times(&mut self, latency: Nanos, times: u64) {
        self.0.saturating_record_n(latency, times);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("all histograms have the same bounds");
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    pub fn total_seconds(&self) -> f64 {
        self.0.mean() * self.count() as f64 / 1e9
    }

    /// The upper edge of the bucket that holds the percentile.
    pub fn percentile_seconds(&self, percent: f64) -> Option<f64> {
        (self.count() > 0).then(|| clock::seconds(self.0.value_at_percentile(percent)))
    }

    /// The form in which the record keeps it; none if nothing was measured.
    pub fn summary(&self) -> Option<Histogram> {
        let buckets = self.0.iter_recorded();
        Some(Histogram {
            count: self.count(),
            mean_seconds: self.0.mean() / 1e9,
            p50_seconds: self.percentile_seconds(50.0)?,
            p90_seconds: self.percentile_seconds(90.0)?,
            p99_seconds: self.percentile_seconds(99.0)?,
            p999_seconds: self.percentile_seconds(99.9)?,
            max_seconds: self.percentile_seconds(100.0)?,
            buckets: buckets
                .map(|bucket| (clock::seconds(bucket.value_iterated_to()), bucket.count_at_value()))
                .collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_percentiles_are_within_the_stated_error() {
        let mut odd = Latencies::default();
        let mut even = Latencies::default();
        assert!(odd.summary().is_none());
        for millis in 1..=1000 {
            if millis % 2 == 1 { &mut odd } else { &mut even }.record(millis * 1_000_000);
        }
        odd.merge(&serde_json::from_str(&serde_json::to_string(&even).unwrap()).unwrap());
        let summary = odd.summary().unwrap();
        assert_eq!(summary.buckets.iter().map(|bucket| bucket.1).sum::<u64>(), 1000);
        for (found, exact) in [(summary.p50_seconds, 0.5), (summary.p99_seconds, 0.99)] {
            assert!((exact..exact * (1.0 + 1.0 / 128.0)).contains(&found), "{found}");
        }
    }
}
