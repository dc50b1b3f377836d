//! Which processors feedbench uses, and where its reactors run.

use crate::procfs;
use feedbench_core::{Error, Result};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The processors of a run.
#[derive(Clone, Debug)]
pub struct Cpus {
    /// Where any thread of the run may go.
    pub allowed: Vec<usize>,
    /// How many can be busy at once; a cgroup quota can put this below the number allowed.
    pub usable: usize,
    /// Reactors take these in turn: single processors if the user named them, else NUMA nodes.
    homes: Vec<Vec<usize>>,
}

impl Cpus {
    /// All that the process may use, or `count` of them, or those in `list`.
    pub fn choose(count: Option<usize>, list: Option<&[usize]>) -> Result<Self> {
        let permitted = permitted();
        let allowed = match (list, count) {
            (Some(list), _) => list.to_vec(),
            (None, Some(count)) if count > permitted.len() => {
                return Err(Error::input(format!(
                    "--cpus {count} is more than the {} processors that this process may use",
                    permitted.len()
                )));
            }
            (None, Some(count)) => permitted[..count].to_vec(),
            (None, None) => permitted.clone(),
        };
        if let Some(cpu) = allowed.iter().find(|cpu| !permitted.contains(cpu)) {
            return Err(Error::input(format!(
                "--cpu-list names processor {cpu}, but this process may use only {permitted:?}"
            )));
        }
        let mut homes: Vec<Vec<usize>> = match list {
            Some(list) => list.iter().map(|&cpu| vec![cpu]).collect(),
            None => numa_nodes(),
        };
        homes.iter_mut().for_each(|home| home.retain(|cpu| allowed.contains(cpu)));
        homes.retain(|home| !home.is_empty());
        if homes.is_empty() {
            homes.push(allowed.clone());
        }
        Ok(Self { usable: allowed.len().clamp(1, usable()), allowed, homes })
    }

    pub fn home_of(&self, reactor: usize) -> &[usize] {
        &self.homes[reactor % self.homes.len()]
    }
}

/// Processors that can be busy at once, after affinity and cgroup quota.
pub fn usable() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn permitted() -> Vec<usize> {
    match sched_getaffinity(None) {
        Ok(set) => (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect(),
        Err(_) => (0..usable()).collect(),
    }
}

/// Keeps the calling thread on these processors.
pub fn confine_thread(cpus: &[usize]) -> std::io::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    Ok(sched_setaffinity(None, &set)?)
}

/// The processors of each NUMA node.
pub fn numa_nodes() -> Vec<Vec<usize>> {
    let list =
        |name: &str| parse_list(&procfs::text(format!("/sys/devices/system/node/{name}"))?).ok();
    let nodes = list("online").unwrap_or_default();
    nodes.iter().filter_map(|node| list(&format!("node{node}/cpulist"))).collect()
}

/// The kernel's list form: `0-3,8`.
pub fn parse_list(text: &str) -> Result<Vec<usize>> {
    let malformed = || {
        Error::input(format!(
            "'{}' is not a list of processors below {}; write it like 0-3,8",
            text.trim(),
            CpuSet::MAX_CPU
        ))
    };
    let mut cpus = Vec::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        match (first.trim().parse::<usize>(), last.trim().parse::<usize>()) {
            (Ok(first), Ok(last)) if first <= last && last < CpuSet::MAX_CPU => {
                cpus.extend(first..=last);
            }
            _ => return Err(malformed()),
        }
    }
    cpus.sort_unstable();
    cpus.dedup();
    Ok(cpus)
}

/// The size of all last-level caches together.
pub fn last_level_cache_bytes() -> Option<u64> {
    let mut caches = std::collections::BTreeMap::new();
    for cpu in permitted() {
        let folders = (0..8).map(|n| format!("/sys/devices/system/cpu/cpu{cpu}/cache/index{n}"));
        let last = folders.rev().find_map(|folder| {
            let size = feedbench_core::units::parse_size(&procfs::text(format!("{folder}/size"))?);
            Some((procfs::text(format!("{folder}/shared_cpu_list"))?, size.ok()?))
        });
        caches.extend(last);
    }
    (!caches.is_empty()).then(|| caches.values().sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists() {
        assert_eq!(parse_list("8, 0-2,1\n"), Ok(vec![0, 1, 2, 8]));
        for text in ["", "3-1", "a", "0-99999999999"] {
            assert!(parse_list(text).is_err(), "{text}");
        }
    }

    #[test]
    fn processors_that_the_host_lacks_are_refused() {
        assert!(Cpus::choose(Some(100_000), None).is_err());
        assert!(Cpus::choose(None, Some(&[100_000])).is_err());
        assert_eq!(Cpus::choose(Some(1), None).unwrap().usable, 1);
    }
}
