//! The PCI device, as one of the kernel's two drivers for user space lends it.

mod huge;
mod ioctl;
mod sysfs;
mod uio;
mod vfio;

use crate::memory::Memory;
use feedbench_core::{Error, Result};
use huge::HugeFile;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use uio::Uio;
use vfio::Vfio;

const VFIO: &str = "vfio-pci";
const UIO: &str = "uio_pci_generic";

/// The command register's offset in configuration space, and its bits.
const COMMAND: u64 = 4;
const MEMORY_SPACE: u16 = 1 << 1;
const BUS_MASTER: u16 = 1 << 2;
const NO_PIN_INTERRUPT: u16 = 1 << 10;

enum Driver {
    Vfio(Vfio),
    Uio(Uio),
}

pub(crate) struct Device {
    driver: Driver,
    huge: HugeFile,
    /// Last, so that the next process finds the device free.
    _lock: File,
}

impl Device {
    pub fn open(address: &str) -> Result<Self> {
        let address = &address.to_ascii_lowercase();
        let folder = sysfs::find_controller(address)?;
        let bound = sysfs::link_name(&folder.join("driver"));
        if !matches!(bound.as_deref(), Some(VFIO | UIO)) {
            let bound = bound.as_deref().unwrap_or("no driver");
            return Err(Error::input(format!("it is bound to {bound}, not to {VFIO} or {UIO}"))
                .and_then_say(format!("Hand it over with `feedbench device bind {address}`.")));
        }
        // Before all else: merely closing a uio device would stop its present user's transfers.
        let lock = sysfs::lock(&folder)?;
        let mut huge = HugeFile::new()?;
        let driver = match bound.as_deref() {
            Some(VFIO) => Driver::Vfio(Vfio::open(address, &folder)?),
            _ => Driver::Uio(Uio::open(address, &folder, &mut huge)?),
        };
        Ok(Self { driver, huge, _lock: lock })
    }

    pub fn driver(&self) -> &'static str {
        match self.driver {
            Driver::Vfio(_) => VFIO,
            Driver::Uio(_) => UIO,
        }
    }

    pub fn huge_page_bytes(&self) -> usize {
        self.huge.page_bytes
    }

    pub fn map_registers(&self) -> Result<Memory> {
        match &self.driver {
            Driver::Vfio(vfio) => vfio.map_registers(),
            Driver::Uio(uio) => uio.map_registers(),
        }
        .map_err(|error| Error::failed(format!("cannot map the controller's registers: {error}")))
    }

    /// Allows or forbids the device's access to memory. Its registers answer either way.
    pub fn set_bus_mastering(&self, on: bool) -> Result<()> {
        let (file, start) = match &self.driver {
            Driver::Vfio(vfio) => vfio.config(),
            Driver::Uio(uio) => uio.config(),
        };
        let read = || {
            let mut bytes = [0; 2];
            file.read_exact_at(&mut bytes, start + COMMAND).map(|()| u16::from_le_bytes(bytes))
        };
        let change = || {
            let others = read()? & !BUS_MASTER | MEMORY_SPACE | NO_PIN_INTERRUPT;
            let command = if on { others | BUS_MASTER } else { others };
            file.write_all_at(&command.to_le_bytes(), start + COMMAND)?;
            // The answer queues behind the writes that the device has already sent.
            read()
        };
        let failed = |error| Error::failed(format!("cannot switch bus mastering: {error}"));
        change().map(drop).map_err(failed)
    }
}

/// A run of huge pages that the device can reach.
pub(crate) struct Pages {
    device: Arc<Device>,
    memory: Memory,
    file_offset: u64,
    /// One for each page, once the device can reach them.
    bus_addresses: Vec<u64>,
}

impl Pages {
    pub fn new(device: &Arc<Device>, least_bytes: usize) -> Result<Self> {
        let (memory, file_offset) = device.huge.map(least_bytes)?;
        let mut pages = Self { device: device.clone(), memory, file_offset, bus_addresses: vec![] };
        pages.bus_addresses = match &device.driver {
            Driver::Vfio(vfio) => vfio.expose(&pages.memory, device.huge.page_bytes)?,
            Driver::Uio(uio) => uio.locate(&pages.memory, device.huge.page_bytes)?,
        };
        Ok(pages)
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn bus_address(&self, offset: usize) -> u64 {
        let page_bytes = self.device.huge.page_bytes;
        self.bus_addresses[offset / page_bytes] + (offset % page_bytes) as u64
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if let (Driver::Vfio(vfio), Some(&start)) =
            (&self.device.driver, self.bus_addresses.first())
        {
            vfio.withdraw(start, self.memory.len());
        }
        self.device.huge.release(self.file_offset, self.memory.len());
    }
}

fn open_to_write(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

fn cannot_open(path: &Path, error: io::Error) -> Error {
    let refusal = Error::input(format!("cannot open {}: {error}", path.display()));
    match error.kind() {
        ErrorKind::PermissionDenied => refusal.and_then_say("Run as root."),
        _ => refusal,
    }
}

fn open(path: impl AsRef<Path>) -> Result<File> {
    open_to_write(path.as_ref()).map_err(|error| cannot_open(path.as_ref(), error))
}
