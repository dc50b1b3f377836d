//! The far side of a queue in memory. It completes commands at once and moves no data, which
//! exposes the cost of the driver.

use crate::dma::Block;
use crate::rings::{COMMAND_BYTES, COMPLETION_BYTES, Doorbells, OUTCOME, PHASE, Rings};
use crate::status::LBA_OUT_OF_RANGE;
use feedbench_core::Result;

pub(crate) fn rings(entries: usize) -> Result<Rings> {
    let register = || Block::unreachable(4).map(|block| block.memory().clone());
    Ok(Rings::new(
        Block::unreachable(entries * COMMAND_BYTES)?,
        Block::unreachable(entries * COMPLETION_BYTES)?,
        Doorbells { tail: register()?, head: register()? },
    ))
}

pub(crate) struct Fake {
    namespace_blocks: u64,
    /// Commands complete in order, so this is the place in both rings.
    next: usize,
    phase: u32,
}

impl Fake {
    pub fn new(namespace_blocks: u64) -> Self {
        Self { namespace_blocks, next: 0, phase: PHASE }
    }

    /// The `instructions` benchmark leaves this out by its name.
    #[inline(never)]
    pub fn play_controller(&mut self, rings: &Rings) {
        let tail = rings.doorbells.tail.read(0) as usize;
        while self.next != tail {
            let dword = |n: usize| rings.commands.memory().read(self.next * COMMAND_BYTES + 4 * n);
            let first = u64::from(dword(10)) | u64::from(dword(11)) << 32;
            let last = first.saturating_add(dword(12).into());
            let status = if last < self.namespace_blocks { 0 } else { LBA_OUT_OF_RANGE };
            let outcome = dword(0) >> 16 | self.phase | u32::from(status) << 17;
            rings.completions.memory().write(self.next * COMPLETION_BYTES + OUTCOME, outcome);
            self.next += 1;
            if self.next == rings.entries {
                self.next = 0;
                self.phase ^= PHASE;
            }
        }
    }
}
