//! BurstGPT's tables and ShareGPT's conversations.

use crate::{assert_figures, with_file};
use feedbench_core::Result;
use feedbench_workloads::parsers::{self, Request};

pub fn read(file: &[u8]) -> Result<Vec<Request>> {
    with_file("trace", file, parsers::trace)
}

pub fn check(input: &[u8]) -> Option<()> {
    let requests: Vec<_> = read(input).ok()?.into_iter().flatten().collect();
    for &(gap, context, output) in &requests {
        assert_figures([gap]);
        assert!((1..=10_000_000).contains(&context) && output <= 10_000_000);
    }
    assert_figures([requests.iter().map(|request| request.0).sum()]);
    (!requests.is_empty()).then_some(())
}
