//! What the kernel says about this host, and the limits it sets. Internal: no stable API.

pub mod cgroup;
pub mod child;
pub mod cpu_ledger;
pub mod cpus;
pub mod direct;
pub mod inventory;
pub mod limits;
pub mod links;
pub mod locks;
pub mod lookups;
pub mod memory;
pub mod mounts;
pub mod output;
pub mod page_cache;
pub mod procfs;
pub mod traffic;
pub mod transfers;
pub mod usage;
