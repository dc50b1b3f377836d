//! Time as whole nanoseconds, so that real and simulated clocks share one type.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

/// A point on a monotonic clock, or the span between two.
pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;
/// Later than any deadline, yet safe to add a span to.
pub const NEVER: Nanos = u64::MAX / 2;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The real monotonic clock, which all threads share.
#[inline]
pub fn now() -> Nanos {
    from_duration(ORIGIN.elapsed())
}

/// The wall clock, for times that leave this process. It can jump.
pub fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

#[inline]
pub fn from_duration(span: Duration) -> Nanos {
    span.as_secs() * SECOND + Nanos::from(span.subsec_nanos())
}

pub fn from_seconds(seconds: f64) -> Nanos {
    ((seconds * 1e9).round() as Nanos).min(NEVER)
}

pub fn seconds(span: Nanos) -> f64 {
    span as f64 / 1e9
}
