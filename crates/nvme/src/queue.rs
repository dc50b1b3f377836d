//! An I/O queue with its buffers: the path that every read and write takes.

use crate::command::{Command, READ, WRITE};
use crate::controller::Lease;
use crate::dma::Block;
use crate::fake::Fake;
use crate::identify::Namespace;
use crate::prp::{self, Prps};
use crate::rings::Rings;
use feedbench_core::{Error, Result};

struct Slot {
    prps: Prps,
    in_flight: bool,
}

/// One buffer for each slot, with its PRP list.
pub(crate) struct Buffers {
    slots: Vec<Slot>,
    bytes: usize,
    stride: usize,
    page_bytes: usize,
    data: Block,
    _lists: Block,
}

impl Buffers {
    /// `allocate` gives memory that starts on a page.
    pub fn new(
        count: usize,
        bytes: usize,
        page_bytes: usize,
        mut allocate: impl FnMut(usize) -> Result<Block>,
    ) -> Result<Self> {
        let pages = bytes.div_ceil(page_bytes);
        let stride = pages * page_bytes;
        let list_bytes = prp::list_bytes(pages);
        let data = allocate(count * stride)?;
        let lists = allocate(count * list_bytes)?;
        let describe = |slot: usize| {
            let address = |page| data.bus_address(slot * stride + page * page_bytes);
            let addresses: Vec<u64> = (0..pages).map(address).collect();
            let list = lists.memory().part(slot * list_bytes, list_bytes);
            let prps = Prps::new(&addresses, &list, lists.bus_address(slot * list_bytes));
            Slot { prps, in_flight: false }
        };
        let slots = (0..count).map(describe).collect();
        Ok(Self { slots, bytes, stride, page_bytes, data, _lists: lists })
    }
}

/// A slot is one command in flight, with its buffer. A queue may be dropped at any time.
pub struct Queue {
    /// First, so that the controller lets go of the memory before the fields below free it.
    lease: Lease,
    rings: Rings,
    buffers: Buffers,
    namespace: Namespace,
    fake: Option<Fake>,
    /// The controller completed a command that was not in flight.
    spurious_completion: bool,
    /// In a row. Reading a register is slow, so that is done only when this wraps.
    idle_looks: u16,
}

impl Queue {
    pub(crate) fn new(
        lease: Lease,
        rings: Rings,
        buffers: Buffers,
        namespace: Namespace,
        fake: Option<Fake>,
    ) -> Self {
        Self { lease, rings, buffers, namespace, fake, spurious_completion: false, idle_looks: 0 }
    }

    /// Queues a transfer to or from the start of the slot's buffer. It begins at the next `ring`.
    ///
    /// # Panics
    /// If the slot is unknown or in flight, or the transfer is empty or longer than the buffer.
    #[inline]
    pub fn submit(&mut self, slot: u16, write: bool, first_block: u64, blocks: u32) {
        let bytes = u64::from(blocks) * u64::from(self.namespace.block_bytes);
        assert!(
            blocks > 0 && bytes <= self.buffers.bytes as u64,
            "the transfer must fit its buffer"
        );
        let state = &mut self.buffers.slots[usize::from(slot)];
        assert!(!state.in_flight, "the slot is in flight");
        state.in_flight = true;
        self.rings.push(&Command {
            opcode: if write { WRITE } else { READ },
            id: slot,
            namespace: self.namespace.id,
            prps: state.prps.for_transfer(bytes, self.buffers.page_bytes as u64),
            argument: first_block,
            dword_12: blocks - 1,
        });
    }

    /// Starts all that was submitted, with one write to the doorbell.
    #[inline]
    pub fn ring(&mut self) {
        if self.rings.ring()
            && let Some(fake) = &mut self.fake
        {
            fake.play_controller(&self.rings);
        }
    }

    /// Calls `done` with the slot and status (0 for success) of each finished command, and
    /// returns how many there were. It never waits.
    #[inline]
    pub fn reap(&mut self, mut done: impl FnMut(u16, u16)) -> usize {
        let mut count = 0;
        while let Some(completion) = self.rings.pop() {
            match self.buffers.slots.get_mut(usize::from(completion.id)) {
                Some(slot) if slot.in_flight => slot.in_flight = false,
                _ => {
                    self.spurious_completion = true;
                    break;
                }
            }
            done(completion.id, completion.status);
            count += 1;
        }
        if count > 0 {
            self.rings.acknowledge();
            self.idle_looks = 0;
        }
        count
    }

    /// # Panics
    /// If the slot is unknown or in flight.
    #[inline]
    pub fn buffer(&mut self, slot: u16) -> &mut [u8] {
        let Buffers { slots, data, stride, bytes, .. } = &mut self.buffers;
        assert!(!slots[usize::from(slot)].in_flight, "the slot is in flight");
        data.bytes(usize::from(slot) * *stride, *bytes)
    }

    /// Fails if the controller can no longer be relied on. For when `reap` has found nothing.
    pub fn check(&mut self) -> Result<()> {
        self.idle_looks = self.idle_looks.wrapping_add(1);
        let problem = if self.spurious_completion {
            "completed a command that it was not given"
        } else if self.idle_looks == 0 && self.lease.controller_is_dead() {
            "reports a fatal error, or has left the bus"
        } else {
            return Ok(());
        };
        Err(Error::failed(format!("{}: the controller {problem}; see `dmesg`", self.lease.name())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Controller;

    fn queue(depth: usize) -> Queue {
        let namespace = Namespace { id: 7, blocks: 100, block_bytes: 512, metadata_bytes: 0 };
        Controller::in_memory(namespace).queue(7, depth, 16384).unwrap()
    }

    fn reaped(queue: &mut Queue) -> Vec<(u16, u16)> {
        let mut all = Vec::new();
        let count = queue.reap(|slot, status| all.push((slot, status)));
        assert_eq!(count, all.len());
        all
    }

    #[test]
    fn full_batches_complete_once_each_over_many_laps() {
        let mut queue = queue(3);
        for _ in 0..20 {
            queue.submit(2, false, 99, 1);
            queue.submit(0, true, 99, 2);
            queue.submit(1, false, 68, 32);
            assert_eq!(reaped(&mut queue), []);
            queue.ring();
            assert_eq!(reaped(&mut queue), [(2, 0), (0, 0x80), (1, 0)]);
        }
    }

    #[test]
    fn a_write_names_its_slot_buffer_and_blocks() {
        let mut queue = queue(2);
        queue.submit(1, true, 0x5_0000_0006, 16);
        let dwords: Vec<_> = (0..13).map(|n| queue.rings.commands.memory().read(4 * n)).collect();
        assert_eq!(dwords, [0x0001_0001, 7, 0, 0, 0, 0, 0x4000, 0, 0x5000, 0, 6, 5, 15]);
    }

    #[test]
    fn a_completion_that_nobody_awaits_kills_the_queue() {
        let mut queue = queue(2);
        assert_eq!(queue.check(), Ok(()));
        queue.rings.completions.memory().write(12, 0x0001_0001);
        assert_eq!(reaped(&mut queue), []);
        assert!(queue.check().unwrap_err().to_string().contains("was not given"));
    }

    #[test]
    #[should_panic(expected = "must fit its buffer")]
    fn a_transfer_cannot_run_past_its_buffer() {
        queue(1).submit(0, false, 0, 33);
    }
}
