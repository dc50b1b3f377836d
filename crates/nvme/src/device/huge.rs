//! Huge pages, which are neither swapped nor compacted, from a file that has no name.
//!
//! A dying process loses its mappings before its files are closed. Pages of a file outlast the
//! mappings, which gives the kernel time to stop the device.

use super::sysfs;
use crate::memory::Memory;
use feedbench_core::units::show_size;
use feedbench_core::{Error, Result};
use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use rustix::io::Errno;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

const POOLS: &str = "/sys/kernel/mm/hugepages";
/// Where `memfd_create` takes the logarithm of the page size.
const PAGE_SIZE_SHIFT: u32 = 26;

pub(super) struct HugeFile {
    pub file: OwnedFd,
    pub page_bytes: usize,
    /// The file is sparse, so offsets need not be used again.
    end: AtomicU64,
}

impl HugeFile {
    /// Uses the size of page that has the most memory free.
    pub fn new() -> Result<Self> {
        let best = page_sizes().max_by_key(|&bytes| bytes * pool_count(bytes, "free"));
        let Some(page_bytes) = best.filter(|&bytes| pool_count(bytes, "free") > 0) else {
            return Err(Error::input("no huge pages are free")
                .and_then_say("Reserve some with `feedbench device hugepages COUNT`."));
        };
        let size = MemfdFlags::from_bits_retain(page_bytes.ilog2() << PAGE_SIZE_SHIFT);
        let file = memfd_create("feedbench-nvme", MemfdFlags::CLOEXEC | MemfdFlags::HUGETLB | size)
            .map_err(|error| Error::input(format!("cannot use huge pages: {error}")))?;
        Ok(Self { file, page_bytes, end: AtomicU64::new(0) })
    }

    /// Whole pages of zeros, and their offset in the file.
    pub fn map(&self, least_bytes: usize) -> Result<(Memory, u64)> {
        let len = least_bytes.next_multiple_of(self.page_bytes);
        let offset = self.end.fetch_add(len as u64, Ordering::Relaxed);
        // Allocated first, a shortage in a cgroup or on a node is an error and not a SIGBUS.
        let allocate = || fallocate(&self.file, FallocateFlags::empty(), offset, len as u64);
        let mapped = rustix::io::retry_on_intr(allocate)
            .and_then(|()| Memory::of_file(&self.file, offset, len));
        mapped.map(|memory| (memory, offset)).map_err(|error| {
            self.release(offset, len);
            match error {
                Errno::NOSPC | Errno::NOMEM => self.shortage(len / self.page_bytes),
                _ => Error::failed(format!("cannot map huge pages: {error}")),
            }
        })
    }

    pub fn release(&self, offset: u64, len: usize) {
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(&self.file, punch, offset, len as u64);
    }

    fn shortage(&self, wanted: usize) -> Error {
        let free = pool_count(self.page_bytes, "free");
        let all = pool_count(self.page_bytes, "nr");
        let size = show_size(self.page_bytes as f64);
        let least = all + wanted.saturating_sub(free).max(1);
        Error::input(format!(
            "too few huge pages of {size}: a queue needs {wanted}, and {free} of {all} are free"
        ))
        .and_then_say(format!(
            "Reserve more with `feedbench device hugepages COUNT`: {least} for this queue, and \
             more for any that follow."
        ))
    }
}

fn page_sizes() -> impl Iterator<Item = usize> {
    std::fs::read_dir(POOLS).into_iter().flatten().filter_map(|entry| {
        let name = entry.ok()?.file_name();
        let kib = name.to_str()?.strip_prefix("hugepages-")?.strip_suffix("kB")?;
        Some(kib.parse::<usize>().ok()? << 10)
    })
}

fn pool_count(page_bytes: usize, which: &str) -> usize {
    let path = format!("{POOLS}/hugepages-{}kB/{which}_hugepages", page_bytes >> 10);
    sysfs::value(Path::new(&path)).and_then(|count| count.parse().ok()).unwrap_or(0)
}
