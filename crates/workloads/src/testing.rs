//! What the workloads' simulated tests share.

use feedbench_core::record::Record;

/// Exact, but for the rounding of floating point.
#[track_caller]
pub fn assert_figure(record: &Record, name: &str, expected: f64) {
    let found = record.metrics.get(name).unwrap_or_else(|| panic!("{name}: {:?}", record.error));
    let close = (found - expected).abs() <= 1e-9 * expected.max(1.0);
    assert!(close, "{name} is {found}, not {expected}");
}
