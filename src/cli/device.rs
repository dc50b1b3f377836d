//! The flags of `feedbench device`, and those that name targets.

use super::Invocation;
use super::common::{Printing, read_settings_file};
use clap::{Args, Subcommand};
use feedbench_core::{Result, units};
use feedbench_plan::Plan;
use feedbench_plan::io::{DeviceConfig, DeviceTask, Targets};
use std::path::PathBuf;

#[derive(Subcommand)]
pub enum Command {
    /// Show NVMe controllers and block devices, their drivers, and which are in use
    #[command(after_help = "Example:\n  feedbench device list")]
    List {
        #[command(flatten)]
        config: ConfigFlags,
        #[command(flatten)]
        printing: Printing,
    },
    /// Hand NVMe controllers to a user-space driver, or back to the kernel
    #[command(after_help = "Example:\n  feedbench device bind 0000:4b:00.0")]
    Bind {
        /// PCI addresses or namespaces [default: the devices of --config-file]
        #[arg(value_name = "TARGET")]
        targets: Vec<String>,
        /// [default: vfio-pci behind an IOMMU, else uio_pci_generic]
        #[arg(long, value_parser = ["vfio-pci", "uio_pci_generic", "nvme"])]
        driver: Option<String>,
        #[command(flatten)]
        config: ConfigFlags,
        #[command(flatten)]
        printing: Printing,
    },
    /// Undo what feedbench changed: drivers, huge pages, and a killed sweep's CPU settings
    #[command(after_help = "Example:\n  feedbench device restore")]
    Restore {
        #[command(flatten)]
        printing: Printing,
    },
    /// Show or set the number of huge pages, which user-space drivers need
    #[command(after_help = "Example:\n  feedbench device hugepages 1024")]
    Hugepages {
        #[arg(value_parser = units::parse_count)]
        count: Option<u64>,
        #[command(flatten)]
        printing: Printing,
    },
    /// Erase NVMe namespaces, which leaves their blocks deallocated; or make a filesystem on any device
    #[command(
        after_help = "Example:\n  feedbench device format /dev/nvme1n1 --destroy /dev/nvme1n1",
        mut_arg("size", |size| size.hide(true).conflicts_with_all(["targets", "config_file"]))
    )]
    Format {
        #[command(flatten)]
        targets: TargetFlags,
        /// Of a logical block [default: as it is]
        #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
        block_size: Option<u64>,
        /// Make this filesystem, in place of an NVMe format
        #[arg(long, value_parser = ["xfs", "ext4"], conflicts_with = "block_size")]
        filesystem: Option<String>,
        #[command(flatten)]
        printing: Printing,
    },
    /// Write known data to every block, so that reads reach the medium and can be verified
    #[command(after_help = "Example:\n  feedbench device fill /dev/nvme1n1 --destroy /dev/nvme1n1")]
    Fill {
        #[command(flatten)]
        targets: TargetFlags,
        /// Fail when a request is unanswered this long
        #[arg(long, value_name = "TIME", default_value = "60s", value_parser = units::parse_seconds)]
        io_timeout: f64,
        #[command(flatten)]
        printing: Printing,
    },
}

#[derive(Args)]
pub struct ConfigFlags {
    /// A TOML file of AiSIO's, with [[devices]] and PCI_BLACKLIST; can be repeated
    #[arg(long, short, value_name = "FILE")]
    config_file: Vec<PathBuf>,
}

impl ConfigFlags {
    fn read(&self) -> Result<DeviceConfig> {
        let mut config = DeviceConfig::from_environment(|name| std::env::var(name).ok())?;
        for path in &self.config_file {
            let bytes = read_settings_file("--config-file", path)?;
            config.add_file(&bytes).map_err(|error| error.within(path.display()))?;
        }
        for address in config.devices.iter().filter(|device| config.blacklist.contains(device)) {
            crate::console::tell(&format!("Leaving out {address}, which PCI_BLACKLIST has"));
        }
        Ok(config)
    }
}

#[derive(Args)]
pub struct TargetFlags {
    /// Files, folders, block devices, NVMe namespaces, PCI addresses or null:// [default: the devices of --config-file]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Allow this target to be overwritten; repeat it for each
    #[arg(long, value_name = "TARGET")]
    destroy: Vec<String>,
    /// Use this much of each target, and make a missing file this large [default: all; 1GiB in a folder]
    #[arg(long, value_parser = units::parse_size)]
    size: Option<u64>,
    #[command(flatten)]
    config: ConfigFlags,
}

impl TargetFlags {
    pub fn resolve(self) -> Result<Targets> {
        Targets::new(self.targets, self.destroy, self.config.read()?, self.size)
    }
}

impl Command {
    pub fn into_invocation(self) -> Result<Invocation> {
        let (task, printing) = match self {
            Self::List { config, printing } => {
                (DeviceTask::List { blacklist: config.read()?.blacklist }, printing)
            }
            Self::Bind { targets, driver, config, printing } => {
                let targets = Targets::new(targets, Vec::new(), config.read()?, None)?;
                (DeviceTask::Bind { targets, driver }, printing)
            }
            Self::Restore { printing } => (DeviceTask::Restore {}, printing),
            Self::Hugepages { count, printing } => (DeviceTask::HugePages { count }, printing),
            Self::Format { targets, block_size, filesystem, printing } => (
                DeviceTask::Format {
                    targets: targets.resolve()?,
                    block_bytes: block_size,
                    filesystem,
                },
                printing,
            ),
            Self::Fill { targets, io_timeout, printing } => (
                DeviceTask::Fill { targets: targets.resolve()?, io_timeout_seconds: io_timeout },
                printing,
            ),
        };
        Ok(Invocation::of_plan(Plan::Device(task), printing, None))
    }
}
