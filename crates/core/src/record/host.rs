//! The client hosts, and how they reached the storage.

use super::Metrics;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    pub name: String,
    pub kernel: String,
    pub architecture: String,
    pub cpu_model: Option<String>,
    /// Processors that feedbench may use, after affinity and cgroup quota.
    pub usable_cpus: u64,
    pub numa_nodes: u64,
    pub last_level_cache_bytes: Option<u64>,
    pub memory_bytes: Option<u64>,
    /// The cgroup's limit, where that is below the host's memory.
    pub memory_limit_bytes: Option<u64>,
    /// The storage under test.
    pub mounts: Vec<Mount>,
    pub engine: Option<Engine>,
    /// This host's part of the work.
    pub share: Metrics,
    /// With several hosts: this one's wall clock less rank 0's. No duration depends on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_offset_seconds: Option<f64>,
    /// The most by which that offset can be wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_uncertainty_seconds: Option<f64>,
}

/// Of several hosts, the one that was slowest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Straggler {
    pub host: String,
    /// Its place in `hosts`.
    pub rank: u64,
    /// The figure of each host's `share` by which they were compared.
    pub metric: String,
    pub value: f64,
    /// Over all hosts.
    pub median: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Mount {
    pub mount_point: String,
    pub source: String,
    pub filesystem: String,
    pub options: String,
    pub total_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
}

/// The I/O path of the latest phase.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Engine {
    /// `io-uring`, `threads`, `http`, `null` or `simulated`.
    pub name: String,
    /// Why this engine.
    pub reason: String,
    pub reactors: u64,
    /// How many requests the workload would keep in flight, and how many the budgets allowed.
    pub requests_wanted: u64,
    pub requests_allowed: u64,
    pub buffer_bytes: u64,
    pub registered_buffers: bool,
}
