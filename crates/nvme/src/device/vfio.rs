//! vfio-pci: the IOMMU confines the device to the pages that we expose.

use super::ioctl::{self, RegionInfo};
use super::{cannot_open, open, open_to_write, sysfs};
use crate::memory::Memory;
use crate::ranges::Ranges;
use feedbench_core::units::show_size;
use feedbench_core::{Error, Result};
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

/// Above the windows for interrupts, which lie below 4 GiB, and within the 39 bits of the
/// narrowest Intel IOMMU.
const BUS_ADDRESSES: Range<u64> = 1 << 32..1 << 39;
const BAR_0: u32 = 0;
const CONFIG_SPACE: u32 = 7;

/// A group can be opened only once, so its controllers share it.
static GROUPS: Mutex<Vec<Weak<Group>>> = Mutex::new(Vec::new());

struct Group {
    number: String,
    file: File,
    container: File,
    addresses: Mutex<Ranges>,
}

impl Group {
    fn open(number: &str) -> Result<Self> {
        let path = Path::new("/dev/vfio").join(number);
        let file = open_to_write(&path).map_err(|error| match error.kind() {
            ErrorKind::ResourceBusy => {
                Error::input(format!("its IOMMU group, {number}, is in use by another process"))
                    .and_then_say("Wait for that process to end, or stop it.")
            }
            ErrorKind::NotFound => cannot_open(&path, error)
                .and_then_say("vfio-pci needs a real IOMMU. Without one, use uio_pci_generic."),
            _ => cannot_open(&path, error),
        })?;
        if !ioctl::is_viable(&file).map_err(failed("read the IOMMU group's status"))? {
            return Err(Error::input(format!(
                "another device in its IOMMU group is bound to a kernel driver; they are listed \
                 in /sys/kernel/iommu_groups/{number}/devices"
            ))
            .and_then_say(
                "Hand each controller there over with `feedbench device bind ADDRESS`.",
            ));
        }
        let container = open("/dev/vfio/vfio")?;
        ioctl::attach(&file, &container).map_err(|error| {
            failed("set up a type 1 IOMMU")(error).and_then_say("See `dmesg` for the reason.")
        })?;
        let addresses = Mutex::new(Ranges::new(BUS_ADDRESSES));
        Ok(Self { number: number.to_owned(), file, container, addresses })
    }
}

/// One controller's share in a group.
struct Membership(Option<Arc<Group>>);

impl Membership {
    fn join(number: &str) -> Result<Self> {
        let mut groups = GROUPS.lock().unwrap();
        groups.retain(|group| group.strong_count() > 0);
        if let Some(group) = groups.iter().filter_map(Weak::upgrade).find(|g| g.number == number) {
            return Ok(Self(Some(group)));
        }
        let group = Arc::new(Group::open(number)?);
        groups.push(Arc::downgrade(&group));
        Ok(Self(Some(group)))
    }

    fn group(&self) -> &Group {
        self.0.as_ref().expect("a member until dropped")
    }
}

impl Drop for Membership {
    /// Under the lock, or another thread could find the group unlisted but not yet closed.
    fn drop(&mut self) {
        let _groups = GROUPS.lock();
        self.0 = None;
    }
}

pub(super) struct Vfio {
    device: File,
    registers: RegionInfo,
    config: RegionInfo,
    membership: Membership,
}

impl Vfio {
    pub fn open(address: &str, folder: &Path) -> Result<Self> {
        let number = sysfs::link_name(&folder.join("iommu_group"));
        let membership = Membership::join(&number.ok_or(Error::input("it has no IOMMU group"))?)?;
        let device = ioctl::open_device(&membership.group().file, address)
            .map_err(failed("get the device from vfio"))?;
        let region = |index| ioctl::region(&device, index).map_err(failed("find its registers"));
        let registers = region(BAR_0)?;
        let config = region(CONFIG_SPACE)?;
        Ok(Self { device, registers, config, membership })
    }

    pub fn config(&self) -> (&File, u64) {
        (&self.device, self.config.offset)
    }

    pub fn map_registers(&self) -> io::Result<Memory> {
        Ok(Memory::of_file(&self.device, self.registers.offset, self.registers.len as usize)?)
    }

    /// Pins the memory and lets the device reach it. Returns the bus address of each huge page.
    pub fn expose(&self, memory: &Memory, page_bytes: usize) -> Result<Vec<u64>> {
        let Group { container, addresses, .. } = self.membership.group();
        let len = memory.len() as u64;
        let start = addresses.lock().unwrap().take(len, page_bytes as u64);
        let start = start.ok_or(Error::input("the buffers exceed the IOMMU's address space"))?;
        if let Err(error) = ioctl::map(container, memory, start) {
            addresses.lock().unwrap().give_back(start);
            return Err(match (error.kind(), getrlimit(Resource::Memlock).current) {
                (ErrorKind::OutOfMemory, Some(limit)) => Error::input(format!(
                    "its queues and buffers exceed the limit on locked memory, {}",
                    show_size(limit as f64)
                ))
                .and_then_say("Raise it with `ulimit -l unlimited`, or run as root."),
                _ => failed("map memory in the IOMMU")(error),
            });
        }
        Ok((start..start + len).step_by(page_bytes).collect())
    }

    pub fn withdraw(&self, start: u64, len: usize) {
        let Group { container, addresses, .. } = self.membership.group();
        // On failure the pages stay pinned, and their addresses taken, until the group is closed.
        if ioctl::unmap(container, start, len as u64).is_ok() {
            addresses.lock().unwrap().give_back(start);
        }
    }
}

fn failed(action: &'static str) -> impl Fn(io::Error) -> Error {
    move |error| Error::failed(format!("cannot {action}: {error}"))
}
