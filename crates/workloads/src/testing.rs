//! What the workloads' simulated tests share.

use feedbench_core::record::Record;

/// Exact, but for the rounding of floating point.
#[track_caller]
pub fn assert_figure(record: &Record, name: &str, expected: f64) {
    let found = record.metrics.named(name).unwrap_or_else(|| panic!("{name}: {:?}", record.error));
    let close = (found - expected).abs() <= 1e-9 * expected.max(1.0);
    assert!(close, "{name} is {found}, not {expected}");
}

/// Makes a job that knows all workloads' folders.
pub fn job() -> feedbench_harness::Job {
    let process = feedbench_harness::Process { workloads: crate::WORKLOADS, ..Default::default() };
    feedbench_harness::Job::new(process)
}
