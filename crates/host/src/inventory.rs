//! The description of this host that goes into every record.

use crate::{cpus, memory, procfs};
use feedbench_core::record::Host;

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

pub fn boot_id() -> Option<String> {
    procfs::text("/proc/sys/kernel/random/boot_id")
}

pub fn this_host() -> Host {
    let system = rustix::system::uname();
    Host {
        name: host_name(),
        kernel: system.release().to_string_lossy().into(),
        architecture: system.machine().to_string_lossy().into(),
        cpu_model: cpu_model(),
        usable_cpus: cpus::usable() as u64,
        numa_nodes: cpus::numa_nodes().len().max(1) as u64,
        last_level_cache_bytes: cpus::last_level_cache_bytes(),
        memory_bytes: memory::total_bytes(),
        memory_limit_bytes: memory::cgroup_limit_bytes(),
        ..Host::default()
    }
}

fn cpu_model() -> Option<String> {
    let info = procfs::text("/proc/cpuinfo")?;
    let line = info.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().into())
}
