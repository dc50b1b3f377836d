//! The flags that name files and devices for raw requests.

use super::{Remark, read_settings_file};
use clap::Args;
use feedbench_core::{Result, units};
use feedbench_plan::io::{DeviceConfig, Targets};
use std::path::PathBuf;

#[derive(Args)]
pub struct ConfigFlags {
    /// A TOML file with [[devices]] and PCI_BLACKLIST, as the AiSIO benchmarks use; can be repeated
    #[arg(long, short, value_name = "FILE")]
    config_file: Vec<PathBuf>,
}

impl ConfigFlags {
    pub fn read(&self, remarks: &mut Vec<Remark>) -> Result<DeviceConfig> {
        let mut config = DeviceConfig::from_environment(|name| std::env::var(name).ok())?;
        for path in &self.config_file {
            let bytes = read_settings_file("--config-file", path)?;
            config.add_file(&bytes).map_err(|error| error.within(path.display()))?;
        }
        for address in config.devices.iter().filter(|device| config.blacklist.contains(device)) {
            remarks.push(Remark::Plain(format!("Leaving out {address}, which PCI_BLACKLIST has")));
        }
        Ok(config)
    }
}

#[derive(Args)]
pub struct TargetFlags {
    /// Files, folders, block devices, NVMe namespaces, PCI addresses or null:// [default: the devices of --config-file]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Allow this target to be overwritten; repeat the flag for each target
    #[arg(long, value_name = "TARGET")]
    destroy: Vec<String>,
    /// Bytes to use of each target; a missing file is created at this size [default: all; 1GiB in a folder]
    #[arg(long, value_parser = units::parse_size)]
    size: Option<u64>,
    #[command(flatten)]
    config: ConfigFlags,
}

impl TargetFlags {
    pub fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Targets> {
        Targets::new(self.targets, self.destroy, self.config.read(remarks)?, self.size)
    }
}
