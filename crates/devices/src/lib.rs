//! This host's devices and processors: what they are, who uses them, and changes that can be
//! undone. Internal: no stable API.

pub mod admin;
mod block;
pub mod huge_pages;
mod journal;
pub mod metric;
mod pci;
pub mod signatures;
pub mod topology;
pub mod tuning;
mod users;

pub use block::Block;
pub use pci::{KERNEL_DRIVER, Pci, USER_DRIVERS, restore_drivers};
pub use users::user_of_file;

use feedbench_core::{Error, Result};
use std::path::Path;

/// Of a file of `/sys` or `/proc`; `None` if it is missing or blank.
fn setting(path: impl AsRef<Path>) -> Option<String> {
    feedbench_host::procfs::text(path)
        .map(|text| text.trim().into())
        .filter(|text: &String| !text.is_empty())
}

fn refusal(path: &Path, error: &std::io::Error) -> Error {
    let advice =
        if error.kind() == std::io::ErrorKind::PermissionDenied { "; this needs root" } else { "" };
    Error::input(format!("cannot change {}: {error}{advice}", path.display()))
}

fn set(path: impl AsRef<Path>, value: &str) -> Result<()> {
    use std::io::Write;
    let file = std::fs::File::options().write(true).truncate(true).open(&path);
    let written = file.and_then(|mut file| file.write_all(format!("{value}\n").as_bytes()));
    written.map_err(|error| refusal(path.as_ref(), &error))
}

/// In the order in which people count: `nvme2` before `nvme10`.
fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> =
        entries.map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    names
}

/// The last part of where a link leads.
fn link_name(path: impl AsRef<Path>) -> Option<String> {
    Some(std::fs::read_link(path).ok()?.file_name()?.to_string_lossy().into())
}
