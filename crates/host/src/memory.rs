//! The host's memory, and what a container leaves of it.

use crate::procfs;
use std::path::Path;

fn meminfo(label: &str) -> Option<u64> {
    procfs::labelled(&procfs::text("/proc/meminfo")?, label).map(|kib| kib * 1024)
}

pub fn total_bytes() -> Option<u64> {
    meminfo("MemTotal:")
}

/// What could be taken without swapping or being killed.
pub fn available_bytes() -> Option<u64> {
    [meminfo("MemAvailable:"), cgroup_limit_bytes()].into_iter().flatten().min()
}

/// The tightest limit of this process's cgroup and those above it, if below the host's memory.
pub fn cgroup_limit_bytes() -> Option<u64> {
    let groups = procfs::text("/proc/self/cgroup")?;
    let limits = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| procfs::number(Path::new(root).join(group).join(file))).min()
    });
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
