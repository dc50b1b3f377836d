//! Evicts a file from the page cache, and asks the kernel whether that worked.
#![allow(unsafe_code)]

use rustix::fs::{Advice, fadvise};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Mapped at a time, which bounds the list of pages.
const WINDOW_BYTES: u64 = 1 << 30;
/// The filesystem type that `statfs` gives for ZFS.
const ZFS: u32 = 0x2fc1_2fc1;

/// Returns the open file, so that `cached_bytes` can tell whether that worked.
pub fn evict(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    // A filesystem that takes no advice shows in the evidence.
    let _ = fadvise(&file, 0, None, Advice::DontNeed);
    Ok(file)
}

/// Waits until the file's data has been written back, as the kernel would do by itself, and evicts
/// it. Unlike fsync, this commits no journal and flushes no cache of the storage's.
pub fn write_back(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE
        | libc::SYNC_FILE_RANGE_WRITE
        | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    // SAFETY: the call takes no memory, and the descriptor is open.
    if unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let _ = fadvise(&file, 0, None, Advice::DontNeed);
    Ok(())
}

/// `None` where the kernel does not tell.
pub fn cached_bytes(file: &File) -> Option<u64> {
    let found = file.metadata().ok()?;
    let user = rustix::process::geteuid();
    // To anyone else, mincore claims that every page is cached.
    if !user.is_root() && user.as_raw() != found.uid() {
        return None;
    }
    // ZFS keeps files in a cache of its own, so an empty page cache would mislead.
    if rustix::fs::fstatfs(file).ok()?.f_type as u32 == ZFS {
        return None;
    }
    let size = found.len();
    let page = rustix::param::page_size();
    let mut pages = 0;
    for offset in (0..size).step_by(WINDOW_BYTES as usize) {
        let len = (size - offset).min(WINDOW_BYTES) as usize;
        let mut flags = vec![0u8; len.div_ceil(page)];
        // The mapping is private, since FUSE refuses a shared one of a file that it does not cache.
        // It is readable, since an emulator's mincore refuses any other.
        // SAFETY: the mapping is new, is never accessed, and is gone before the block ends.
        // mincore writes one byte for each of its pages, which is the length of `flags`.
        let status = unsafe {
            let map =
                mmap(std::ptr::null_mut(), len, ProtFlags::READ, MapFlags::PRIVATE, file, offset)
                    .ok()?;
            let status = libc::mincore(map, len, flags.as_mut_ptr());
            let _ = munmap(map, len);
            status
        };
        pages += (status == 0).then(|| flags.iter().filter(|&flag| flag & 1 == 1).count())?;
    }
    Some(((pages * page) as u64).min(size))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn a_file_that_was_just_written_is_cached() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[1; 100_000]).unwrap();
        assert_eq!(cached_bytes(&file), Some(100_000));
    }
}
