//! The controller's registers: its limits, and how it is reset, enabled and shut down.

use crate::barrier;
use crate::memory::Memory;
use crate::rings::{Doorbells, Rings};
use feedbench_core::clock::{self, MILLISECOND, Nanos, SECOND};
use feedbench_core::units::show_seconds;
use feedbench_core::{Error, Result};
use std::time::Duration;

const CAP: usize = 0x00;
const INTMS: usize = 0x0c;
const CC: usize = 0x14;
const CSTS: usize = 0x1c;
const AQA: usize = 0x24;
const ASQ: usize = 0x28;
const ACQ: usize = 0x30;
const DOORBELLS: usize = 0x1000;

const CC_ENABLE: u32 = 1;
const CC_NORMAL_SHUTDOWN: u32 = 1 << 14;
/// Commands of 2^6 bytes and completions of 2^4.
const CC_ENTRY_SIZES: u32 = 6 << 16 | 4 << 20;

const CSTS_READY: u32 = 1;
const CSTS_FATAL: u32 = 1 << 1;
const CSTS_SHUTDOWN: u32 = 3 << 2;
const CSTS_SHUTDOWN_COMPLETE: u32 = 2 << 2;
/// What any read gives once the device has left the bus.
const GONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Capabilities {
    pub most_entries: usize,
    /// The smallest page that the controller takes, which is the one we use.
    pub page_bytes: usize,
    ready_time: Nanos,
    doorbell_stride: usize,
    has_nvm_commands: bool,
}

impl Capabilities {
    fn parse(cap: u64) -> Self {
        Self {
            most_entries: (cap & 0xffff) as usize + 1,
            page_bytes: 4096 << (cap >> 48 & 0xf),
            ready_time: (cap >> 24 & 0xff) * 500 * MILLISECOND,
            doorbell_stride: 4 << (cap >> 32 & 0xf),
            has_nvm_commands: cap >> 37 & 1 == 1,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Registers {
    memory: Memory,
    pub capabilities: Capabilities,
}

impl Registers {
    pub fn new(memory: Memory) -> Result<Self> {
        if memory.len() <= DOORBELLS || memory.read(CSTS) == GONE {
            return Err(Error::failed("the controller's registers do not answer"));
        }
        let cap = u64::from(memory.read(CAP)) | u64::from(memory.read(CAP + 4)) << 32;
        let registers = Self { memory, capabilities: Capabilities::parse(cap) };
        if !registers.capabilities.has_nvm_commands || registers.most_queues() == 0 {
            return Err(Error::input("the controller does not offer the NVM command set"));
        }
        Ok(registers)
    }

    /// How many I/O queues have doorbells.
    pub fn most_queues(&self) -> usize {
        ((self.memory.len() - DOORBELLS) / (2 * self.capabilities.doorbell_stride))
            .saturating_sub(1)
    }

    pub fn doorbells(&self, queue: u16) -> Doorbells {
        let stride = self.capabilities.doorbell_stride;
        let tail = DOORBELLS + 2 * usize::from(queue) * stride;
        Doorbells { tail: self.memory.part(tail, 4), head: self.memory.part(tail + stride, 4) }
    }

    /// A device that is gone has the fatal bit set, with all the others.
    pub fn is_dead(&self) -> bool {
        self.memory.read(CSTS) & CSTS_FATAL != 0
    }

    /// Disables the controller, which forgets its queues, in whatever state it was left.
    pub fn reset(&self) -> Result<()> {
        let time = self.capabilities.ready_time;
        if self.memory.read(CC) & CC_ENABLE != 0 {
            // Disabling one that is still starting is undefined. If it never starts, try anyway.
            let _ = self.wait("start", time, |status| status & (CSTS_READY | CSTS_FATAL) != 0);
        }
        self.memory.write(CC, 0);
        self.wait("reset", time, |status| status & CSTS_READY == 0)
    }

    pub fn enable(&self, admin: &Rings) -> Result<()> {
        let last = admin.entries as u32 - 1;
        barrier::for_device();
        self.memory.write(AQA, last << 16 | last);
        for (register, ring) in [(ASQ, &admin.commands), (ACQ, &admin.completions)] {
            let address = ring.bus_address(0);
            self.memory.write(register, address as u32);
            self.memory.write(register + 4, (address >> 32) as u32);
        }
        let settings = CC_ENTRY_SIZES | (self.capabilities.page_bytes.ilog2() - 12) << 7;
        self.memory.write(CC, settings);
        self.memory.write(CC, settings | CC_ENABLE);
        self.wait("start", self.capabilities.ready_time, |status| status & CSTS_READY != 0)?;
        // The admin queue cannot be made without interrupts, so mask them.
        self.memory.write(INTMS, u32::MAX);
        Ok(())
    }

    /// Has the controller save its caches, as before a loss of power.
    pub fn shut_down(&self, time: Nanos) -> Result<()> {
        if self.memory.read(CSTS) & (CSTS_READY | CSTS_FATAL) != CSTS_READY {
            return Ok(());
        }
        self.memory.write(CC, self.memory.read(CC) | CC_NORMAL_SHUTDOWN);
        self.wait("shut down", time, |status| status & CSTS_SHUTDOWN == CSTS_SHUTDOWN_COMPLETE)
    }

    fn wait(&self, action: &str, time: Nanos, done: impl Fn(u32) -> bool) -> Result<()> {
        let time = time.max(SECOND);
        let deadline = clock::now() + time;
        loop {
            // The clock is read first, so that a process that was stopped gets a last look.
            let late = clock::now() > deadline;
            match self.memory.read(CSTS) {
                GONE => return Err(Error::failed("the controller has left the bus")),
                status if done(status) => return Ok(()),
                status if late => {
                    let time = show_seconds(clock::seconds(time));
                    return Err(Error::failed(format!(
                        "the controller did not {action} within {time} (CSTS is {status:#x})"
                    )));
                }
                _ => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Registers in plain memory, behind which nothing ever happens.
    fn inert(cap: u64, status: u32) -> Result<Registers> {
        let memory = Memory::anonymous(0x2000).unwrap();
        memory.write_all(CAP, &[cap]);
        memory.write(CSTS, status);
        Registers::new(memory)
    }

    #[test]
    fn capabilities_place_the_doorbells() {
        let registers = inert(0x0041_0022_0f01_07ff, 0).unwrap();
        let expected = Capabilities {
            most_entries: 2048,
            page_bytes: 8192,
            ready_time: 7500 * MILLISECOND,
            doorbell_stride: 16,
            has_nvm_commands: true,
        };
        assert_eq!((registers.capabilities, registers.most_queues()), (expected, 127));
        registers.doorbells(3).tail.write(0, 5);
        registers.doorbells(3).head.write(0, 6);
        assert_eq!((registers.memory.read(0x1060), registers.memory.read(0x1070)), (5, 6));
    }

    #[test]
    fn a_controller_that_hangs_or_vanishes_is_not_awaited_for_ever() {
        let hung = inert(1 << 37, CSTS_READY).unwrap();
        assert!(hung.reset().unwrap_err().to_string().contains("did not reset within"));
        assert!(!hung.is_dead());
        hung.memory.write(CSTS, GONE);
        assert!(hung.is_dead() && hung.shut_down(clock::NEVER).is_ok());
        assert!(hung.reset().unwrap_err().to_string().contains("left the bus"));
    }
}
