//! The flags of `feedbench device`.

use super::plan::DeviceTask;
use clap::Parser;
use feedbench_core::{Result, units};
use feedbench_harness::flags::{ConfigFlags, Printing, Remark, TargetFlags};
use feedbench_harness::{Flags, Invocation};
use feedbench_plan::io::Targets;

/// Set devices up for raw I/O: list, bind, format, fill, and undo
#[derive(Parser)]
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
        /// Driver to bind to [default: vfio-pci behind an IOMMU, else uio_pci_generic]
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
        /// Number of huge pages to reserve; without it, the number is shown
        #[arg(value_parser = units::parse_count)]
        count: Option<u64>,
        #[command(flatten)]
        printing: Printing,
    },
    /// Erase NVMe namespaces, deallocating their blocks, or make a filesystem on any device
    #[command(
        after_help = "Example:\n  feedbench device format /dev/nvme1n1 --destroy /dev/nvme1n1",
        mut_arg("size", |size| size.hide(true).conflicts_with_all(["targets", "config_file"]))
    )]
    Format {
        #[command(flatten)]
        targets: TargetFlags,
        /// Logical block size [default: unchanged]
        #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
        block_size: Option<u64>,
        /// Make this filesystem instead of running an NVMe format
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
        /// Fail if an I/O request takes longer than this
        #[arg(long, value_name = "TIME", default_value = "60s", value_parser = units::parse_seconds)]
        io_timeout: f64,
        #[command(flatten)]
        printing: Printing,
    },
}

impl Flags for Command {
    type Plan = DeviceTask;

    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        let (task, printing) = match self {
            Self::List { config, printing } => {
                (DeviceTask::List { blacklist: config.read(remarks)?.blacklist }, printing)
            }
            Self::Bind { targets, driver, config, printing } => {
                let targets = Targets::new(targets, Vec::new(), config.read(remarks)?, None)?;
                (DeviceTask::Bind { targets, driver }, printing)
            }
            Self::Restore { printing } => (DeviceTask::Restore {}, printing),
            Self::Hugepages { count, printing } => (DeviceTask::HugePages { count }, printing),
            Self::Format { targets, block_size, filesystem, printing } => (
                DeviceTask::Format {
                    targets: targets.resolve(remarks)?,
                    block_bytes: block_size,
                    filesystem,
                },
                printing,
            ),
            Self::Fill { targets, io_timeout, printing } => (
                DeviceTask::Fill {
                    targets: targets.resolve(remarks)?,
                    io_timeout_seconds: io_timeout,
                },
                printing,
            ),
        };
        Ok(Invocation::new(task, printing, None))
    }
}
