//! Refuses work that the storage has no room for, before the first byte.

use feedbench_core::units::{show_count, show_size};
use feedbench_core::{Error, Result};
use feedbench_host::mounts::Filesystem;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need {
    pub bytes: u64,
    /// Folders too.
    pub files: u64,
}

/// `remedy` says how to ask for less.
pub fn check(filesystem: &Filesystem, need: Need, remedy: &str) -> Result<()> {
    let place = &filesystem.mount.mount_point;
    // On average a file wastes half of its last block.
    let bytes = need.bytes.saturating_add(need.files * filesystem.block_bytes / 2);
    if let Some(free) = filesystem.mount.free_bytes.filter(|&free| free < bytes) {
        let [bytes, free] = [bytes, free].map(|bytes| show_size(bytes as f64));
        return Err(Error::input(format!(
            "not enough space: this needs {bytes}, and {place} has {free} free; \
             free some space, or {remedy}"
        )));
    }
    if let Some(free) = filesystem.free_inodes.filter(|&free| free < need.files) {
        let [files, free] = [need.files, free].map(show_count);
        return Err(Error::input(format!(
            "not enough inodes: this needs {files}, and {place} has {free} free; \
             use a filesystem with more, or {remedy}"
        )));
    }
    Ok(())
}
