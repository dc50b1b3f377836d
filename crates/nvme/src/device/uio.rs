//! uio_pci_generic: the device gets physical addresses, and nothing confines it to ours.

use super::huge::HugeFile;
use super::{cannot_open, open, sysfs};
use crate::memory::Memory;
use feedbench_core::{Error, Result};
use rustix::io::fcntl_dupfd_cloexec;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;

const PAGEMAP: &str = "/proc/self/pagemap";
const PRESENT: u64 = 1 << 63;
const FRAME: u64 = (1 << 55) - 1;

pub(super) struct Uio {
    config: File,
    registers: File,
    pagemap: File,
    _guards: [OwnedFd; 2],
}

impl Uio {
    pub fn open(address: &str, folder: &Path, huge: &mut HugeFile) -> Result<Self> {
        let domain = sysfs::value(&folder.join("iommu_group/type"));
        if let Some(domain) = domain.filter(|domain| domain != "identity") {
            return Err(Error::input(format!(
                "uio_pci_generic cannot work while the IOMMU translates addresses (type {domain})"
            ))
            .and_then_say(format!("Bind it to vfio-pci with `feedbench device bind {address}`.")));
        }
        Ok(Self {
            config: open(folder.join("config"))?,
            registers: open(folder.join("resource0"))?,
            pagemap: File::open(PAGEMAP).map_err(|error| cannot_open(PAGEMAP.as_ref(), error))?,
            _guards: guard(folder, huge)?,
        })
    }

    pub fn config(&self) -> (&File, u64) {
        (&self.config, 0)
    }

    pub fn map_registers(&self) -> io::Result<Memory> {
        Ok(Memory::of_file(&self.registers, 0, self.registers.metadata()?.len() as usize)?)
    }

    /// The physical address of each huge page.
    pub fn locate(&self, memory: &Memory, page_bytes: usize) -> Result<Vec<u64>> {
        let frame_bytes = rustix::param::page_size();
        let locate = |offset: usize| {
            // The page map shows only pages that were touched.
            memory.write(offset, 0);
            let mut entry = [0; 8];
            let place = (memory.start().addr() + offset) / frame_bytes * entry.len();
            self.pagemap
                .read_exact_at(&mut entry, place as u64)
                .map_err(|error| Error::failed(format!("cannot read {PAGEMAP}: {error}")))?;
            let entry = u64::from_ne_bytes(entry);
            if entry & PRESENT == 0 || entry & FRAME == 0 {
                return Err(Error::input("the kernel hides physical addresses from this process")
                    .and_then_say("Run as root with CAP_SYS_ADMIN, or use vfio-pci."));
            }
            Ok((entry & FRAME) * frame_bytes as u64)
        };
        (0..memory.len()).step_by(page_bytes).map(locate).collect()
    }
}

/// Stops the device before its memory is freed, even if the process is killed.
///
/// The kernel turns bus mastering off whenever `/dev/uioN` is closed. It releases a dead process's
/// files by number, upwards or downwards as its version has it, so the device is opened twice:
/// once on each side of the file that holds the pages.
fn guard(folder: &Path, huge: &mut HugeFile) -> Result<[OwnedFd; 2]> {
    let node = std::fs::read_dir(folder.join("uio")).into_iter().flatten().flatten().next();
    let node = node.ok_or_else(|| Error::failed("uio_pci_generic has made no device for it"))?;
    let path = Path::new("/dev").join(node.file_name());
    let above = |file: &dyn AsFd, lower: &OwnedFd| {
        fcntl_dupfd_cloexec(file, lower.as_raw_fd() + 1)
            .map_err(|error| cannot_open(&path, error.into()))
    };
    let low = OwnedFd::from(open(&path)?);
    huge.file = above(&huge.file, &low)?;
    let high = above(&open(&path)?, &huge.file)?;
    Ok([low, high])
}
