//! The targets of raw I/O, and the points of a sweep over them.

use super::Metrics;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Device {
    /// As the user named it, or its path.
    pub name: String,
    /// `file`, `block`, `nvme`, `controller` or `null`.
    pub kind: String,
    /// Its host's place in `hosts`.
    pub host: u64,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub pci_address: Option<String>,
    pub driver: Option<String>,
    pub bytes: Option<u64>,
    /// The smallest transfer, and the largest where the path has a limit.
    pub block_bytes: Option<u64>,
    pub most_transfer_bytes: Option<u64>,
    /// Of blocks sampled before the run, those that held data. Reads of the others need no medium.
    pub filled_percent: Option<f64>,
    /// Why it is never written, formatted or unbound.
    pub in_use: Option<String>,
    /// Filesystems, partition tables and the like that were found on it.
    pub signatures: Vec<String>,
    pub metrics: Metrics,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SweepPoint {
    /// Each variable of the sweep. Null is as the host had it, or chosen by feedbench.
    pub settings: Map<String, Value>,
    /// Means over the repetitions, and deviations.
    pub metrics: Metrics,
}
