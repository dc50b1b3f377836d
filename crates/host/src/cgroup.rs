//! The limits of this process's cgroup and of those above it, in version 1 or 2.

use crate::procfs;
use std::path::{Path, PathBuf};

fn folders(controller: &str) -> Vec<PathBuf> {
    let groups = procfs::text("/proc/self/cgroup").unwrap_or_default();
    let root = Path::new("/sys/fs/cgroup");
    let own = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
        ("", group) => Some((root.to_path_buf(), group)),
        (name, group) => {
            name.split(',').any(|part| part == controller).then(|| (root.join(name), group))
        }
    });
    own.flat_map(|(root, group)| Path::new(group).ancestors().map(move |group| root.join(group)))
        .collect()
}

pub struct Memory {
    pub limit_bytes: u64,
    /// By all its processes and files in memory, without what the kernel can reclaim.
    pub taken_bytes: u64,
}

pub fn memory() -> impl Iterator<Item = Memory> {
    folders("memory").into_iter().filter_map(|folder| {
        let (limit_bytes, prefix) = [("memory.max", ""), ("memory.limit_in_bytes", "total_")]
            .into_iter()
            .find_map(|(file, prefix)| Some((procfs::number(folder.join(file))?, prefix)))?;
        let stat = procfs::text(folder.join("memory.stat")).unwrap_or_default();
        let lists = ["active_anon", "inactive_anon", "unevictable"].into_iter();
        let taken = lists.filter_map(|list| procfs::labelled(&stat, &format!("{prefix}{list} ")));
        Some(Memory { limit_bytes, taken_bytes: taken.sum() })
    })
}

/// How many more threads or processes may be started.
pub fn spare_tasks() -> Option<u64> {
    let spare = |folder: PathBuf| {
        let running = procfs::number(folder.join("pids.current")).unwrap_or(0);
        Some(procfs::number(folder.join("pids.max"))?.saturating_sub(running))
    };
    folders("pids").into_iter().filter_map(spare).min()
}

#[derive(Clone, Copy, Debug)]
pub struct CpuQuota {
    pub cores: f64,
    /// The summed length of the periods in which the group ran out of its quota.
    pub throttled_seconds: f64,
}

/// The tightest quota of processor time, if there is one.
pub fn cpu_quota() -> Option<CpuQuota> {
    let of_group = |folder: PathBuf| {
        let version_2 = || procfs::numbers(&procfs::text(folder.join("cpu.max"))?).try_into().ok();
        let version_1 = || {
            let quota = procfs::number(folder.join("cpu.cfs_quota_us"))?;
            Some([quota, procfs::number(folder.join("cpu.cfs_period_us"))?])
        };
        let [quota, period] =
            version_2().or_else(version_1)?.map(|micros: u64| micros as f64 / 1e6);
        let stat = procfs::text(folder.join("cpu.stat")).unwrap_or_default();
        let throttled = procfs::labelled(&stat, "nr_throttled ").unwrap_or(0);
        Some(CpuQuota { cores: quota / period, throttled_seconds: throttled as f64 * period })
    };
    folders("cpu").into_iter().filter_map(of_group).min_by(|a, b| a.cores.total_cmp(&b.cores))
}
