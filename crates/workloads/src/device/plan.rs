//! The plans of `device`.

use feedbench_plan::io::Targets;
use serde::{Deserialize, Serialize};

/// A change to this host, or a look at it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceTask {
    List {
        blacklist: Vec<String>,
    },
    Bind {
        #[serde(flatten)]
        targets: Targets,
        /// `None` is the safest that the host has.
        driver: Option<String>,
    },
    Restore {},
    HugePages {
        count: Option<u64>,
    },
    Format {
        #[serde(flatten)]
        targets: Targets,
        block_bytes: Option<u64>,
        /// Made in place of an NVMe format.
        filesystem: Option<String>,
    },
    Fill {
        #[serde(flatten)]
        targets: Targets,
        io_timeout_seconds: f64,
    },
}
