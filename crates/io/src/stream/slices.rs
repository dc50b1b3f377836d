//! Fills or checks large buffers a slice at a time, so that a reactor's turns stay short.

use crate::reactor::Io;
use crate::{Buffer, Transfer};
use feedbench_core::Result;
use std::collections::VecDeque;

/// This much is filled, checked or copied between two polls for completions.
pub const SLICE_BYTES: usize = 1 << 20;

/// Buffers that are worked on in order, each under a key of the caller's.
#[derive(Default)]
pub struct Slices<K> {
    pub waiting: VecDeque<(K, Transfer)>,
    /// The bytes of the first buffer that are done.
    done: usize,
}

impl<K: Copy> Slices<K> {
    /// Calls `work` with the file offset and memory of one slice. Returns a buffer once it is done.
    pub fn advance(
        &mut self,
        io: &mut Io,
        work: impl FnOnce(K, u64, &mut [u8]) -> Result<()>,
    ) -> Result<Option<(K, Buffer)>> {
        let Some((key, transfer)) = self.waiting.front_mut() else { return Ok(None) };
        let start = std::mem::take(&mut self.done);
        let end = transfer.len.min(start + SLICE_BYTES);
        // An engine that holds no data has empty buffers, which are done at once.
        if let Some(memory) = transfer.buffer.get_mut(start..end) {
            io.spend(memory.len());
            work(*key, transfer.offset + start as u64, memory)?;
            if end < transfer.len {
                self.done = end;
                return Ok(None);
            }
        }
        Ok(self.waiting.pop_front().map(|(key, transfer)| (key, transfer.buffer)))
    }
}
