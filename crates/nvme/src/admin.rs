//! A running controller and its admin queue, from reset to shutdown.
//!
//! Memory that a controller may still write is never freed. After an admin command goes
//! unanswered, all of it is held until the controller has lost its access to the bus.

use crate::command::{Command, Subject};
use crate::device::Device;
use crate::dma::{Block, Pool, Region};
use crate::identify::{ControllerData, IDENTIFY_BYTES, Identity, Namespace, parse_namespace_list};
use crate::prp;
use crate::registers::Registers;
use crate::rings::{COMMAND_BYTES, COMPLETION_BYTES, Completion, Rings};
use crate::status::describe_status;
use feedbench_core::clock::{self, Nanos, SECOND};
use feedbench_core::{Error, Result};
use std::sync::Arc;
use std::time::Duration;

/// Only one command is ever in flight, but some controllers mishandle very short queues.
const ADMIN_ENTRIES: usize = 64;
const COMMAND_SECONDS: u64 = 30;
const LEAST_SHUTDOWN_TIME: Nanos = 5 * SECOND;
const MOST_SHUTDOWN_TIME: Nanos = 60 * SECOND;
/// As many as one list of active namespaces holds.
const MOST_NAMESPACES: u32 = 1024;
/// A command counts its blocks in 16 bits, and the smallest block has 512 bytes.
const MOST_COMMAND_BYTES: usize = 512 << 16;

pub(crate) struct Admin {
    device: Arc<Device>,
    pub registers: Registers,
    pool: Pool,
    rings: Rings,
    answer: Block,
    shutdown_time: Nanos,
    /// Set once the controller can no longer be trusted to have let go of our memory.
    held: Option<Vec<Arc<Region>>>,
}

impl Admin {
    pub fn start(address: &str) -> Result<Self> {
        let device = Arc::new(Device::open(address)?);
        // The queues of a process that was killed lie in memory that is no longer theirs.
        device.set_bus_mastering(false)?;
        let registers = Registers::new(device.map_registers()?)?;
        let page_bytes = registers.capabilities.page_bytes;
        if page_bytes > device.huge_page_bytes() {
            return Err(Error::input("the controller's pages are larger than the huge pages"));
        }
        let mut pool = Pool::new(device.clone());
        let rings = new_rings(&mut pool, &registers, 0, ADMIN_ENTRIES)?;
        let answer = pool.take(IDENTIFY_BYTES, page_bytes)?;
        registers.reset()?;
        let shutdown_time = LEAST_SHUTDOWN_TIME;
        let admin = Self { device, registers, pool, rings, answer, shutdown_time, held: None };
        admin.device.set_bus_mastering(true)?;
        admin.registers.enable(&admin.rings)?;
        Ok(admin)
    }

    /// Also claims the I/O queues, so it comes once, before any is made.
    pub fn introduce(&mut self) -> Result<Identity> {
        let capabilities = self.registers.capabilities;
        let data = self.identify(Subject::Controller, 0)?.map(ControllerData::parse);
        let data =
            data.ok_or_else(|| Error::failed("the controller refused to identify itself"))?;
        self.shutdown_time = data.shutdown_time.clamp(LEAST_SHUTDOWN_TIME, MOST_SHUTDOWN_TIME);

        // NVMe 1.0 has no list.
        let ids = self.identify(Subject::ActiveNamespaces, 0)?.map(parse_namespace_list);
        let mut namespaces = Vec::new();
        for id in ids.unwrap_or_else(|| (1..=data.highest_namespace.min(MOST_NAMESPACES)).collect())
        {
            let answer = self.identify(Subject::Namespace, id)?;
            namespaces.extend(answer.and_then(|answer| Namespace::parse(id, answer)));
        }

        let granted = self.demand("grant queues", Command::ask_for_all_queues())?;
        let pairs = (granted & 0xffff).min(granted >> 16).min(0xfffe) as usize + 1;
        let our_most_bytes = prp::most_bytes(capabilities.page_bytes).min(MOST_COMMAND_BYTES);
        let entries_in_a_page = self.device.huge_page_bytes() / COMMAND_BYTES;
        let most_bytes = data.most_transfer_bytes(capabilities.page_bytes);
        Ok(Identity {
            model: data.model,
            serial: data.serial,
            firmware: data.firmware,
            driver: self.device.driver().to_owned(),
            most_transfer_bytes: most_bytes.min(our_most_bytes as u64),
            most_queues: pairs.min(self.registers.most_queues()),
            most_depth: capabilities.most_entries.min(entries_in_a_page) - 1,
            namespaces,
        })
    }

    /// Memory that starts on a page of the controller's.
    pub fn allocate(&mut self, len: usize) -> Result<Block> {
        self.check_trust()?;
        self.pool.take(len, self.registers.capabilities.page_bytes)
    }

    pub fn create_queue(&mut self, id: u16, entries: usize) -> Result<Rings> {
        self.check_trust()?;
        let rings = new_rings(&mut self.pool, &self.registers, id, entries)?;
        let create =
            Command::create_completion_queue(id, entries, rings.completions.bus_address(0));
        self.demand("create a completion queue", create)?;
        let create = Command::create_submission_queue(id, entries, rings.commands.bus_address(0));
        if let Err(error) = self.demand("create a submission queue", create) {
            self.take_back(Command::delete_completion_queue(id));
            return Err(error);
        }
        Ok(rings)
    }

    /// Afterwards the queue's blocks may be dropped. The controller answers the first command
    /// only when it has completed or aborted all that were in flight.
    pub fn delete_queue(&mut self, id: u16) {
        self.take_back(Command::delete_submission_queue(id));
        self.take_back(Command::delete_completion_queue(id));
    }

    fn take_back(&mut self, deletion: Command) {
        if self.demand("delete a queue", deletion).is_err() {
            self.distrust();
        }
    }

    /// Gives `None` if the controller refuses.
    fn identify(&mut self, subject: Subject, namespace: u32) -> Result<Option<&[u8]>> {
        let command = Command::identify(subject, namespace, self.answer.bus_address(0));
        let status = self.run("identify", command)?.status;
        Ok((status == 0).then(|| &*self.answer.bytes(0, IDENTIFY_BYTES)))
    }

    fn demand(&mut self, action: &str, command: Command) -> Result<u32> {
        match self.run(action, command)? {
            Completion { status: 0, result, .. } => Ok(result),
            Completion { status, .. } => Err(Error::failed(format!(
                "the controller refused to {action}: {}",
                describe_status(status)
            ))),
        }
    }

    fn run(&mut self, action: &str, command: Command) -> Result<Completion> {
        self.check_trust()?;
        self.rings.push(&command);
        self.rings.ring();
        let deadline = clock::now() + COMMAND_SECONDS * SECOND;
        let problem = loop {
            let late = clock::now() > deadline;
            if let Some(completion) = self.rings.pop() {
                self.rings.acknowledge();
                return Ok(completion);
            } else if self.registers.is_dead() {
                break format!("the controller failed when asked to {action}");
            } else if late {
                break format!("the controller did not {action} within {COMMAND_SECONDS} s");
            }
            std::thread::sleep(Duration::from_micros(50));
        };
        self.distrust();
        Err(Error::failed(problem).and_then_say("The kernel's log may say why: see `dmesg`."))
    }

    fn distrust(&mut self) {
        self.held.get_or_insert_with(|| self.pool.hold());
    }

    fn check_trust(&self) -> Result<()> {
        match self.held {
            Some(_) => Err(Error::failed("the controller has stopped answering admin commands")),
            None => Ok(()),
        }
    }
}

impl Drop for Admin {
    fn drop(&mut self) {
        if self.registers.shut_down(self.shutdown_time).is_err() {
            let _ = self.registers.reset();
        }
        if self.device.set_bus_mastering(false).is_err() {
            std::mem::forget(self.pool.hold());
        }
    }
}

/// A ring must be contiguous on the bus. Aligned to its length, it stays within one huge page.
fn new_rings(pool: &mut Pool, registers: &Registers, id: u16, entries: usize) -> Result<Rings> {
    let page_bytes = registers.capabilities.page_bytes;
    let mut ring = |len: usize| pool.take(len, len.next_power_of_two().max(page_bytes));
    let commands = ring(entries * COMMAND_BYTES)?;
    Ok(Rings::new(commands, ring(entries * COMPLETION_BYTES)?, registers.doorbells(id)))
}
