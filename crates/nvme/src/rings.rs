//! A submission queue and its completion queue. Admin and I/O commands both pass through here.

use crate::barrier;
use crate::command::Command;
use crate::dma::Block;
use crate::memory::Memory;

pub(crate) const COMMAND_BYTES: usize = 64;
pub(crate) const COMPLETION_BYTES: usize = 16;
/// The offset of a completion's last dword: the command's id, the phase, and then the status.
pub(crate) const OUTCOME: usize = 12;
pub(crate) const PHASE: u32 = 1 << 16;

/// The two registers of a queue pair.
#[derive(Clone)]
pub(crate) struct Doorbells {
    pub tail: Memory,
    pub head: Memory,
}

pub(crate) struct Completion {
    pub id: u16,
    pub status: u16,
    pub result: u32,
}

/// The owner keeps fewer commands in flight than there are entries, so neither ring overflows.
pub(crate) struct Rings {
    pub commands: Block,
    pub completions: Block,
    pub doorbells: Doorbells,
    pub entries: usize,
    tail: usize,
    rung_tail: usize,
    head: usize,
    /// What marks a new completion. The controller inverts it on each lap.
    phase: u32,
}

impl Rings {
    pub fn new(commands: Block, completions: Block, doorbells: Doorbells) -> Self {
        let entries = commands.memory().len() / COMMAND_BYTES;
        assert_eq!(completions.memory().len(), entries * COMPLETION_BYTES);
        let tail = 0;
        let rung_tail = 0;
        let head = 0;
        let phase = PHASE;
        Self { commands, completions, doorbells, entries, tail, rung_tail, head, phase }
    }

    #[inline(always)]
    pub fn push(&mut self, command: &Command) {
        self.commands.memory().write_all(self.tail * COMMAND_BYTES, &command.encode());
        self.tail = if self.tail + 1 == self.entries { 0 } else { self.tail + 1 };
    }

    /// Tells the controller of new commands, and returns whether there were any.
    #[inline(always)]
    pub fn ring(&mut self) -> bool {
        if self.tail == self.rung_tail {
            return false;
        }
        // The commands and their data must be in memory before the controller looks.
        barrier::for_device();
        self.doorbells.tail.write(0, self.tail as u32);
        self.rung_tail = self.tail;
        true
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Completion> {
        let memory = self.completions.memory();
        let entry = self.head * COMPLETION_BYTES;
        let outcome = memory.read(entry + OUTCOME);
        if outcome & PHASE != self.phase {
            return None;
        }
        // Nothing else of the command's may be read ahead of its phase.
        barrier::for_device();
        let result = memory.read(entry);
        self.head += 1;
        if self.head == self.entries {
            self.head = 0;
            self.phase ^= PHASE;
        }
        Some(Completion { id: outcome as u16, status: (outcome >> 17) as u16, result })
    }

    /// Lets the controller overwrite the completions that were popped.
    #[inline(always)]
    pub fn acknowledge(&mut self) {
        barrier::for_device();
        self.doorbells.head.write(0, self.head as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake;

    #[test]
    fn the_tail_wraps_and_is_rung_only_when_it_moved() {
        let mut rings = fake::rings(3).unwrap();
        for (id, offset, tail) in [(7, 0, 1), (8, 64, 2), (9, 128, 0), (10, 0, 1)] {
            rings.push(&Command { id, ..Command::default() });
            assert_eq!((rings.ring(), rings.ring()), (true, false));
            assert_eq!(rings.commands.memory().read(offset) >> 16, u32::from(id));
            assert_eq!(rings.doorbells.tail.read(0), tail);
        }
    }

    #[test]
    fn a_completion_is_new_with_phase_one_on_the_first_lap_and_zero_on_the_second() {
        let mut rings = fake::rings(2).unwrap();
        for (offset, outcome, id, status, head) in [
            (12, 0x0001_0005, 5, 0, 1),
            (28, 0x8101_0006, 6, 0x4080, 0),
            (12, 0x0000_0007, 7, 0, 1),
            (28, 0x0004_0008, 8, 2, 0),
            (12, 0x0001_0009, 9, 0, 1),
        ] {
            assert!(rings.pop().is_none());
            rings.completions.memory().write(offset, outcome);
            let completion = rings.pop().unwrap();
            rings.acknowledge();
            assert_eq!((completion.id, completion.status), (id, status));
            assert_eq!(rings.doorbells.head.read(0), head);
        }
    }
}
