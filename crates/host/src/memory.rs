//! The host's memory, and what a container leaves of it.

use crate::{cgroup, procfs};

/// A container kills at its limit. This is left for code, stacks and the ends of huge pages, and
/// beside it a share of the limit for the kernel's tables.
const MARGIN_BYTES: u64 = 16 << 20;
const MARGIN_DIVISOR: u64 = 64;

fn meminfo(label: &str) -> Option<u64> {
    procfs::labelled(&procfs::text("/proc/meminfo")?, label).map(|kib| kib * 1024)
}

pub fn total_bytes() -> Option<u64> {
    meminfo("MemTotal:")
}

/// What could be taken without swapping or being killed.
pub fn available_bytes() -> Option<u64> {
    let left = cgroup::memory().map(|group| {
        let margin = MARGIN_BYTES + group.limit_bytes / MARGIN_DIVISOR;
        group.limit_bytes.saturating_sub(group.taken_bytes + margin)
    });
    left.chain(meminfo("MemAvailable:")).min()
}

/// The tightest limit of this process's cgroup and those above it, if below the host's memory.
pub fn cgroup_limit_bytes() -> Option<u64> {
    let limits = cgroup::memory().map(|group| group.limit_bytes);
    limits.min().filter(|&limit| total_bytes().is_none_or(|total| limit < total))
}

/// `always`, `madvise` or `never`.
pub fn transparent_huge_pages() -> Option<String> {
    let choices = procfs::text("/sys/kernel/mm/transparent_hugepage/enabled")?;
    Some(choices.split_once('[')?.1.split_once(']')?.0.into())
}

const DROP_CACHES: &str = "/proc/sys/vm/drop_caches";

pub fn may_drop_caches() -> bool {
    std::fs::OpenOptions::new().write(true).open(DROP_CACHES).is_ok()
}

/// Empties the whole host's page, name and inode caches.
pub fn drop_caches() -> std::io::Result<()> {
    std::fs::write(DROP_CACHES, "3")
}

/// Follows how much the kernel has yet to write back to storage.
#[derive(Default)]
pub struct Writeback {
    least_bytes: Option<u64>,
}

impl Writeback {
    /// Whether less is left than at any earlier look. Other programs make the amount rise and
    /// fall, which must not pass for progress on a dead mount.
    pub fn has_advanced(&mut self) -> bool {
        let left = meminfo("Dirty:").zip(meminfo("Writeback:")).map(|(dirty, busy)| dirty + busy);
        let has_advanced =
            left.is_some_and(|left| self.least_bytes.is_none_or(|least| left < least));
        if has_advanced {
            self.least_bytes = left;
        }
        has_advanced
    }
}
