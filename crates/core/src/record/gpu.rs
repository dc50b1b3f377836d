//! GPU telemetry, taken beside a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gpu {
    /// `dcgm` or `nvml`.
    pub source: String,
    /// As `--gpu` gave it.
    pub index: u32,
    pub name: Option<String>,
    /// One every 100 ms.
    pub samples: u64,
    /// The samples with over 100 MB/s received on PCIe, or the graphics engine over 1% active.
    pub transferring_percent: Option<f64>,
    /// Over the transferring samples only. A name ends in its unit; an unknown field is absent.
    pub fields: BTreeMap<String, Spread>,
    /// What nvbandwidth copied from the host to this GPU.
    pub link_reference_bytes_per_second: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spread {
    pub mean: f64,
    /// Too high by at most 1/1024.
    pub p95: f64,
    pub min: f64,
    pub max: f64,
}
