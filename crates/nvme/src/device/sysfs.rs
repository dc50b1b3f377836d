//! Finds a controller in sysfs, and claims it.

use super::cannot_open;
use feedbench_core::{Error, Result};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

const DEVICES: &str = "/sys/bus/pci/devices";
/// Mass storage, non-volatile memory, NVM Express.
const NVME_CLASS: &str = "0x010802";

pub(super) fn find_controller(address: &str) -> Result<PathBuf> {
    let refuse = |problem: &str| {
        Error::input(problem).and_then_say("`feedbench device list` shows the NVMe controllers.")
    };
    if !is_address(address) {
        return Err(refuse("not a PCI address such as 0000:00:10.0"));
    }
    let folder = Path::new(DEVICES).join(address);
    match value(&folder.join("class")).as_deref() {
        Some(NVME_CLASS) => Ok(folder),
        Some(class) => Err(refuse(&format!("not an NVMe controller (its PCI class is {class})"))),
        None => Err(refuse("no such PCI device")),
    }
}

/// Domains behind Intel's VMD have five digits.
fn is_address(text: &str) -> bool {
    let shape: String = text.chars().map(|c| if c.is_ascii_hexdigit() { '0' } else { c }).collect();
    shape.starts_with("0000") && shape.trim_start_matches('0') == ":00:00.0"
}

/// Locks the device's own `config` file, which needs no folder of ours and ends with the process.
pub(super) fn lock(folder: &Path) -> Result<File> {
    let path = folder.join("config");
    let file = File::open(&path).map_err(|error| cannot_open(&path, error))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::input("it is in use by another run")
            .and_then_say("Wait for that run to end, or stop it.")),
        Err(TryLockError::Error(error)) => {
            Err(Error::failed(format!("cannot lock {}: {error}", path.display())))
        }
    }
}

pub(super) fn value(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

pub(super) fn link_name(path: &Path) -> Option<String> {
    Some(fs::read_link(path).ok()?.file_name()?.to_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_address_becomes_a_path() {
        assert!(is_address("0000:00:10.0") && is_address("10000:e1:00.7"));
        for text in ["", "00:10.0", "0000:00:10", "0000:00:10.0/..", "0000:0g:10.0"] {
            assert!(!is_address(text), "{text}");
        }
    }
}
