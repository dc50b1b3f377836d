//! An NVMe controller on the PCI bus, and the driver that has it.

use crate::journal::Journal;
use crate::users::process_with;
use crate::{Block, link_name, names_in, set, setting};
use feedbench_core::{Error, Result};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub const KERNEL_DRIVER: &str = "nvme";
/// The safer first.
pub const USER_DRIVERS: [&str; 2] = ["vfio-pci", "uio_pci_generic"];
const BUS: &str = "/sys/bus/pci";
const NVME_CLASS: &str = "0x010802";
const JOURNAL: &str = "drivers";
/// For the kernel to bring a controller up, and then to find its namespaces.
const STARTING_TIME: Duration = Duration::from_secs(60);
const SCANNING_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pci {
    pub address: String,
}

fn wait_until(longest: Duration, is_done: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !is_done() && began.elapsed() < longest {
        std::thread::sleep(Duration::from_millis(20));
    }
    is_done()
}

/// With multipath, the controller's `nvme0c1n2` is a path to the device `nvme0n2`.
fn device_of(path: &str) -> Option<String> {
    let (front, namespace) = path.strip_prefix("nvme")?.split_once('n')?;
    Some(format!("nvme{}n{namespace}", front.split('c').next()?))
}

impl Pci {
    pub fn all() -> Vec<Self> {
        let all = names_in(format!("{BUS}/devices")).into_iter().map(|address| Self { address });
        all.filter(|pci| setting(pci.folder().join("class")).as_deref() == Some(NVME_CLASS))
            .collect()
    }

    pub fn at(address: &str) -> Result<Self> {
        Self::all().into_iter().find(|pci| pci.address == address).ok_or_else(|| {
            Error::input(format!(
                "there is no NVMe controller at {address}; see `feedbench device list`"
            ))
        })
    }

    /// With multipath there are several.
    pub fn serving(block: &Block) -> Vec<Self> {
        Self::all().into_iter().filter(|pci| pci.namespaces().contains(&block.disk())).collect()
    }

    fn folder(&self) -> PathBuf {
        Path::new(BUS).join("devices").join(&self.address)
    }

    pub fn driver(&self) -> Option<String> {
        link_name(self.folder().join("driver"))
    }

    pub fn has_iommu(&self) -> bool {
        self.folder().join("iommu_group").exists()
    }

    /// The kernel driver's folder for it.
    fn controller(&self) -> Option<PathBuf> {
        let folder = self.folder().join("nvme");
        names_in(&folder).first().map(|name| folder.join(name))
    }

    /// Such as `model`; known only under the kernel's driver.
    pub fn property(&self, name: &str) -> Option<String> {
        setting(self.controller()?.join(name))
    }

    pub fn namespaces(&self) -> Vec<Block> {
        let names = self.controller().map(names_in).unwrap_or_default();
        names.iter().filter_map(|name| device_of(name)).map(|name| Block { name }).collect()
    }

    /// Those of every controller of its subsystem, which one format can erase together.
    pub fn namespaces_of_subsystem(&self) -> Vec<Block> {
        let own = self.property("subsysnqn");
        let peers = Self::all()
            .into_iter()
            .filter(|pci| pci == self || own.is_some() && pci.property("subsysnqn") == own);
        let mut all: Vec<Block> = peers.flat_map(|pci| pci.namespaces()).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.dedup();
        all
    }

    /// A process that drives it from user space.
    fn user(&self) -> Option<String> {
        let group = link_name(self.folder().join("iommu_group"))
            .filter(|_| self.driver().as_deref() == Some(USER_DRIVERS[0]));
        let mut files: Vec<PathBuf> =
            group.iter().map(|group| format!("/dev/vfio/{group}").into()).collect();
        for (kind, folder) in [("uio", "/dev"), ("vfio-dev", "/dev/vfio/devices")] {
            files.extend(
                names_in(self.folder().join(kind)).iter().map(|name| Path::new(folder).join(name)),
            );
        }
        let process = process_with(&files, Some(&format!("{}/resource0", self.address)))?;
        Some(format!("{} is open in {process}", self.address))
    }

    /// As `Block::claim`, for all that an unbind would hit.
    pub fn claim(&self) -> Result<Vec<File>, String> {
        self.user().map_or(Ok(()), Err)?;
        self.namespaces().iter().map(Block::claim).collect()
    }

    /// Fails if the host does not have the driver, or it could not take this controller.
    pub fn prepare(&self, driver: &str) -> Result<()> {
        if driver == USER_DRIVERS[0] && !self.has_iommu() {
            return Err(Error::input(format!(
                "{} is not behind an IOMMU, which vfio-pci needs; enable the IOMMU, or give --driver uio_pci_generic",
                self.address
            )));
        }
        let folder = Path::new(BUS).join("drivers").join(driver);
        if !folder.exists() {
            let _ = Command::new("modprobe").arg(driver).stdin(Stdio::null()).status();
        }
        match folder.exists() {
            true => Ok(()),
            false => Err(Error::input(format!(
                "the kernel has no driver {driver}, and modprobe did not load it"
            ))),
        }
    }

    /// Notes the present driver first, for `restore_drivers`.
    pub fn bind(&self, driver: &str) -> Result<()> {
        let before = self.driver().unwrap_or_default();
        if before == driver {
            return Ok(());
        }
        let mut journal = Journal::open(JOURNAL)?;
        journal.note(&self.address, &before)?;
        self.switch_to(driver).inspect_err(|_| drop(self.switch_to(&before)))
    }

    /// To no driver, if that is empty.
    fn switch_to(&self, driver: &str) -> Result<()> {
        if self.driver().unwrap_or_default() == driver {
            return Ok(());
        }
        let claims = self
            .claim()
            .map_err(|why| Error::input(format!("{} is in use: {why}", self.address)))?;
        if self.driver().is_some() {
            set(self.folder().join("driver/unbind"), &self.address)?;
        }
        drop(claims);
        // The kernel's driver needs no override, and one left behind would mislead other tools.
        set(
            self.folder().join("driver_override"),
            if driver == KERNEL_DRIVER { "" } else { driver },
        )?;
        if !driver.is_empty() {
            set(format!("{BUS}/drivers/{driver}/bind"), &self.address)?;
        }
        if driver == KERNEL_DRIVER {
            if !wait_until(STARTING_TIME, || self.property("state").as_deref() == Some("live")) {
                return Err(Error::failed(format!(
                    "{} did not come up under nvme; see dmesg",
                    self.address
                )));
            }
            let has_nodes = |block: &Block| block.node().exists() && block.bytes() > 0;
            wait_until(SCANNING_TIME, || self.namespaces().first().is_some_and(has_nodes));
        }
        Ok(())
    }
}

/// Gives each controller the driver that it had before feedbench first bound it.
pub fn restore_drivers(dry_run: bool, done: &mut Vec<String>) -> Result<()> {
    Journal::undo(JOURNAL, dry_run, done, |address, driver| {
        if let (false, Ok(pci)) = (dry_run, Pci::at(address)) {
            pci.switch_to(driver)?;
        }
        Ok(format!("{address} to {}", if driver.is_empty() { "no driver" } else { driver }))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_multipath_path_names_its_device() {
        let found = ["nvme1c10n2", "nvme3n1", "ng0n1", "numa_node"].map(super::device_of);
        assert_eq!(found, [Some("nvme1n2".into()), Some("nvme3n1".into()), None, None]);
    }
}
