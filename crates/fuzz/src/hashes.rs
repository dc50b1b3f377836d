//! Traces with block hashes.

use crate::{assert_figures, with_file};
use feedbench_workloads::parsers;

pub fn check(input: &[u8]) -> Option<()> {
    let requests = with_file("trace", input, |path| parsers::trace_of_hashes(path, 256)).ok()?;
    assert_figures(requests.iter().map(|request| request.0));
    assert!(requests.is_sorted_by(|a, b| a.0 <= b.0));
    (!requests.is_empty()).then_some(())
}
