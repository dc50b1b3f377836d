//! What stopped the work from doing more, and the probes that showed it.

use super::Metrics;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What held one part of the work back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limit {
    /// The part of the work, such as `retinanet` or `checkpoint writes`.
    pub subject: String,
    pub cause: Cause,
    /// For people: the figures that show the cause.
    pub evidence: String,
    /// For people: what to change.
    pub advice: String,
    /// The arguments that follow the advice, if arguments can.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    /// The rate to expect after following the advice, if a probe has shown it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub foretold_bytes_per_second: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The storage kept up.
    None,
    /// Bytes a second stay the same when the size of requests changes.
    Bandwidth,
    /// Transfers a second stay the same when their size changes.
    Iops,
    /// Opens, creates, lookups or renames are what is rationed.
    Metadata,
    /// More requests in flight get more.
    Latency,
    /// A client host's link is full.
    Network,
    /// feedbench lacked processor time.
    ClientCpu,
    /// feedbench lacked memory, descriptors, threads or slots for its requests.
    ClientLimits,
    /// The bytes did not come from, or go to, the storage behind a cache.
    Cache,
    /// One rank or host lagged.
    Straggler,
    /// The storage's speed changed during the run.
    Unsteady,
    /// The GPU's link is full.
    GpuLink,
    /// The evidence does not tell.
    #[serde(other)]
    Unknown,
}

impl Cause {
    pub fn is_of_the_client(self) -> bool {
        matches!(self, Self::ClientCpu | Self::ClientLimits)
    }
}

/// A short experiment after the work, which is no part of any other figure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    /// The subject of the limit that it was for.
    pub subject: String,
    pub change: Change,
    pub metrics: Metrics,
}

/// The one thing that a probe did otherwise than the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Nothing,
    FewerInFlight,
    MoreInFlight,
    SmallerRequests,
    LargerRequests,
    OpensAlone,
    FilesAlreadyOpen,
    OneHostAlone,
    WorkingSet,
    UnusedFiles,
    /// A probe of a newer feedbench.
    #[serde(other)]
    Other,
}

impl Change {
    /// Of a probe with this many requests in flight, where the work had `usual`.
    pub fn of_depth(depth: u64, usual: u64) -> Self {
        match depth.cmp(&usual) {
            std::cmp::Ordering::Less => Self::FewerInFlight,
            std::cmp::Ordering::Equal => Self::Nothing,
            std::cmp::Ordering::Greater => Self::MoreInFlight,
        }
    }
}
