//! A target as one engine reaches it, and the sizes that it takes that way.

use super::target::{Place, Target, is_for_user_space};
use crate::volume::refusal;
use feedbench_core::clock::{self, SECOND};
use feedbench_core::record::Device as Record;
use feedbench_core::units::show_size;
use feedbench_core::{Error, Result};
use feedbench_devices::{Block, Pci, huge_pages};
use feedbench_host::direct;
use feedbench_io::Operation;
use feedbench_nvme::{Controller, Namespace};
use feedbench_plan::IoMode;
use feedbench_plan::io::{Engine, Point, Reach, pci_address};
use feedbench_raw::{Device, Endpoint, EngineKind};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const NULL_BYTES: u64 = 1 << 40;
/// A command counts its blocks in 16 bits.
const MOST_BLOCKS: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub struct Terms {
    pub engine: Engine,
    pub io_mode: IoMode,
    pub writes: bool,
    pub size_bytes: Option<u64>,
}

pub struct Access {
    pub device: Device,
    /// What an outside program is given.
    pub address: String,
    most_transfer_bytes: Option<u64>,
}

/// For an outside program, the nearest of feedbench's own.
pub fn kind_of(engine: Engine, devices: &[Device]) -> EngineKind {
    let polled = engine.polls_in_kernel();
    match engine.reach() {
        _ if matches!(devices[0].endpoint, Endpoint::Null) => EngineKind::Null,
        Reach::Kernel if matches!(engine, Engine::Uring | Engine::UringPolled) => {
            EngineKind::Ring { polled }
        }
        Reach::Kernel | Reach::Nothing => EngineKind::Psync,
        Reach::Namespace => EngineKind::Passthrough { polled },
        Reach::Controller => EngineKind::Driver,
    }
}

fn open_controller(pci: &Pci) -> Result<(Controller, Namespace)> {
    let controller = Controller::open(&pci.address)?;
    let first = controller.identity().namespaces.first().copied();
    Ok((
        controller,
        first.ok_or_else(|| Error::input(format!("{} has no namespace", pci.address)))?,
    ))
}

/// At most `bytes` of a controller's first namespace.
pub fn read_start(pci: &Pci, bytes: usize) -> Result<Vec<u8>> {
    let (controller, namespace) = open_controller(pci)?;
    let block = namespace.block_bytes as usize;
    let mut queue = controller.queue(namespace.id, 1, block)?;
    let mut start = Vec::new();
    let give_up_at = clock::now() + 30 * SECOND;
    for number in 0..namespace.blocks.min((bytes / block) as u64) {
        queue.submit(0, false, number, 1);
        queue.ring();
        let mut failed = false;
        while queue.reap(|_, status| failed = status != 0) == 0 && clock::now() < give_up_at {}
        if failed || clock::now() >= give_up_at {
            return Err(Error::failed(format!("cannot read the start of {}", pci.address)));
        }
        start.extend(&queue.buffer(0)[..block]);
    }
    Ok(start)
}

fn open_file(path: &Path, name: &str, writes: bool, direct: bool) -> Result<Arc<File>> {
    let flags = if direct { rustix::fs::OFlags::DIRECT.bits() as i32 } else { 0 };
    let file = File::options().read(true).write(writes).custom_flags(flags).open(path);
    file.map(Arc::new).map_err(|error| refusal(Operation::Open, name.as_ref(), &error))
}

impl Target {
    fn unreachable_by(&self, engine: Engine) -> Error {
        let name = &self.name;
        let engine_name = engine.name();
        let address =
            self.place.controllers().first().map_or("ADDRESS".into(), |pci| pci.address.clone());
        let needs = match (engine.reach(), &self.place) {
            (Reach::Nothing, _) => "serves only null://".into(),
            (_, Place::Null) => "needs a real target".into(),
            (Reach::Controller, _) => {
                format!("needs a PCI address, after `feedbench device bind {address}`")
            }
            (_, Place::Controller(_)) => format!(
                "needs the kernel's driver: `feedbench device bind {address} --driver nvme`"
            ),
            _ => "needs a whole NVMe namespace".into(),
        };
        Error::input(format!("{name} cannot be reached by the engine {engine_name}, which {needs}"))
    }

    /// Before any file is made.
    pub fn check_reach(&self, engine: Engine) -> Result<()> {
        let fits = match (&self.place, engine.reach()) {
            (Place::Null, reach) => reach == Reach::Nothing || engine == Engine::Fio,
            (Place::Controller(pci), reach) => reach == Reach::Controller && is_for_user_space(pci),
            (place, Reach::Namespace) => place.block().and_then(Block::namespace).is_some(),
            (_, reach) => reach == Reach::Kernel,
        };
        if fits { Ok(()) } else { Err(self.unreachable_by(engine)) }
    }

    fn check_polling(&self, path: &Path) -> Result<()> {
        let block = self.place.block().cloned().or_else(|| Block::holding(&path.metadata().ok()?));
        if block.is_some_and(|block| block.can_poll()) {
            return Ok(());
        }
        Err(Error::input(format!(
            "{} has no queues that can be polled; load the nvme driver with poll_queues=N, or use an engine that does not poll",
            self.name
        )))
    }

    fn open_in_kernel(&self, path: PathBuf, terms: Terms) -> Result<(Endpoint, [u64; 2], String)> {
        let is_direct = terms.io_mode == IoMode::Direct;
        let failed = |error| refusal(Operation::Open, self.name.as_ref(), &error);
        let (bytes, alignment) = match self.place.block() {
            Some(block) => (block.bytes(), Some(block.block_bytes())),
            None if is_direct => (
                path.metadata().map_err(failed)?.len(),
                direct::least_alignment(&path).map_err(failed)?.map(|bytes| bytes as u64),
            ),
            None => (path.metadata().map_err(failed)?.len(), None),
        };
        let no_direct = || {
            Error::input(format!(
                "{} is on a filesystem without direct I/O; give --io-mode buffered",
                self.name
            ))
        };
        let block_bytes = if is_direct { alignment.ok_or_else(no_direct)? } else { 1 };
        if terms.engine.polls_in_kernel() {
            self.check_polling(&path)?;
        }
        let file = open_file(&path, &self.name, terms.writes, is_direct)?;
        Ok((Endpoint::File(file), [bytes, block_bytes], path.to_string_lossy().into()))
    }

    pub fn open(&self, terms: Terms) -> Result<Access> {
        self.check_reach(terms.engine)?;
        let mut most_transfer_bytes = None;
        let (endpoint, [bytes, block_bytes], address) = match &self.place {
            Place::Null => (Endpoint::Null, [NULL_BYTES, 1], self.name.clone()),
            Place::Controller(pci) => {
                let (controller, namespace) = open_controller(pci)?;
                most_transfer_bytes = Some(controller.identity().most_transfer_bytes);
                let block = u64::from(namespace.block_bytes);
                (
                    Endpoint::Controller(controller, namespace),
                    [namespace.blocks * block, block],
                    pci.address.clone(),
                )
            }
            Place::Block(block) | Place::Namespace(block) => match block.namespace() {
                Some((path, namespace)) if terms.engine.reach() == Reach::Namespace => {
                    if terms.engine.polls_in_kernel() {
                        self.check_polling(&path)?;
                    }
                    let most_scattered_bytes = block.most_scattered_bytes().unwrap_or(u64::MAX);
                    let by_memory =
                        if huge_pages::are_transparent() { u64::MAX } else { most_scattered_bytes };
                    most_transfer_bytes =
                        block.most_transfer_bytes().map(|most| most.min(by_memory));
                    let file = open_file(&path, &path.to_string_lossy(), terms.writes, false)?;
                    (
                        Endpoint::Generic { file, namespace, most_scattered_bytes },
                        [block.bytes(), block.block_bytes()],
                        self.name.clone(),
                    )
                }
                // The node that was named may be a container's only one.
                _ if matches!(self.place, Place::Block(_)) && pci_address(&self.name).is_none() => {
                    self.open_in_kernel(self.name.clone().into(), terms)?
                }
                _ => self.open_in_kernel(block.node(), terms)?,
            },
            Place::File(path) | Place::Missing(path) | Place::Folder(path) => {
                self.open_in_kernel(path.clone(), terms)?
            }
        };
        if let (Some(block), Endpoint::File(file) | Endpoint::Generic { file, .. }) =
            (self.place.block(), &endpoint)
            && !block.is_opened_as(file)
        {
            return Err(Error::input(format!("the node of {} leads to another device", self.name)));
        }
        if let Some(wanted) =
            terms.size_bytes.filter(|&wanted| wanted / block_bytes > bytes / block_bytes)
        {
            let [wanted, bytes] = [wanted, bytes].map(|bytes| show_size(bytes as f64));
            return Err(Error::input(format!(
                "--size {wanted} is more than the {bytes} of {}",
                self.name
            )));
        }
        let bytes = terms.size_bytes.unwrap_or(bytes) / block_bytes * block_bytes;
        let most_transfer_bytes =
            most_transfer_bytes.map(|most| most.min(MOST_BLOCKS * block_bytes));
        Ok(Access {
            device: Device { name: self.name.clone(), endpoint, bytes, block_bytes },
            address,
            most_transfer_bytes,
        })
    }
}

impl Access {
    pub fn largest_transfer(&self) -> u64 {
        self.most_transfer_bytes.unwrap_or(u64::MAX).min(self.device.bytes)
    }

    /// For work that must not depend on getting huge pages.
    pub fn largest_sure_transfer(&self) -> u64 {
        let scattered = self.device.most_scattered_bytes();
        self.largest_transfer().min(1 << scattered.max(1).ilog2())
    }

    pub fn most_depth(&self) -> Option<usize> {
        let Endpoint::Controller(controller, _) = &self.device.endpoint else { return None };
        Some(controller.identity().most_depth)
    }

    /// Fails, with what the device can take, if it cannot take the point.
    pub fn check(&self, point: &Point) -> Result<()> {
        let Device { name, block_bytes, endpoint, .. } = &self.device;
        let most = self.largest_transfer();
        if most == 0 {
            return Err(Error::input(format!("{name} is empty, or smaller than one block")));
        }
        if !point.block_bytes.is_multiple_of(*block_bytes) || point.block_bytes > most {
            let [asked, least, most] =
                [point.block_bytes, *block_bytes, most].map(|bytes| show_size(bytes as f64));
            return Err(Error::input(format!(
                "{name} cannot take a --block-size of {asked} through {}: it takes multiples of {least} up to {most}",
                point.engine.name()
            )));
        }
        let Endpoint::Controller(controller, _) = endpoint else { return Ok(()) };
        if matches!(point.engine, Engine::Bdevperf | Engine::SpdkPerf)
            && controller.identity().namespaces.len() > 1
        {
            let engine = point.engine.name();
            return Err(Error::input(format!(
                "{name} has several namespaces, and {engine} would drive them all"
            )));
        }
        let queues = controller.identity().most_queues as u64;
        let depth = controller.identity().most_depth as u64;
        if point.queue_depth > depth || point.all_queues().div_ceil(point.devices) > queues {
            return Err(Error::input(format!(
                "{name} takes up to {queues} queues with a depth of up to {depth}"
            )));
        }
        Ok(())
    }

    /// Adds what only an open device tells.
    pub fn describe(&self, record: &mut Record) {
        if let Endpoint::Controller(controller, _) = &self.device.endpoint {
            let identity = controller.identity();
            record.model = Some(identity.model.clone());
            record.serial = Some(identity.serial.clone());
        }
        record.bytes = Some(self.device.bytes);
        record.block_bytes = Some(self.device.block_bytes);
        record.most_transfer_bytes = self.most_transfer_bytes;
    }
}
