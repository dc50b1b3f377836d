//! The checkpointing benchmark's plans.

mod layout;
mod workload;

pub use layout::{Layout, Shard};
pub use workload::{KEYS, MOST_CHECKPOINTS, Selection, USUAL_CHECKPOINTS, Workload};

use crate::keys::{choose, in_range};
use crate::{IoMode, Location, Storage, StorageOptions};
use feedbench_core::{Error, Result};
use serde::Serialize;

/// The first is the default.
const ACCELERATOR_MEMORY_GB: [(&str, u64); 4] =
    [("b200", 180), ("mi355", 288), ("h100", 80), ("a100", 80)];

#[derive(Clone, Debug, Serialize)]
pub struct Run {
    #[serde(flatten)]
    pub workload: Workload,
    /// Only the rules use it: the accelerators' memory must hold the checkpoint.
    pub accelerator: String,
    pub accelerator_memory_gb: u64,
    /// At most this many checkpoints lie on the storage at one time.
    pub keep: Option<u64>,
    pub verify: bool,
    pub storage: Storage,
}

impl Run {
    pub fn new(
        workload: Workload,
        storage: StorageOptions,
        accelerator: Option<&str>,
        keep: Option<u64>,
        verify: bool,
    ) -> Result<Self> {
        Self::on(workload, storage.resolve(IoMode::Buffered)?, accelerator, keep, verify)
    }

    pub(crate) fn on(
        workload: Workload,
        storage: Storage,
        accelerator: Option<&str>,
        keep: Option<u64>,
        verify: bool,
    ) -> Result<Self> {
        let accelerator = accelerator.unwrap_or(ACCELERATOR_MEMORY_GB[0].0).to_lowercase();
        let accelerator_memory_gb = choose("accelerator", &accelerator, &ACCELERATOR_MEMORY_GB)?;
        if let Some(keep) = keep {
            in_range(keep, 1..=MOST_CHECKPOINTS).map_err(|error| error.within("--keep"))?;
        }
        if workload.writes + workload.reads == 0 {
            return Err(Error::input("with no writes and no reads there is nothing to measure"));
        }
        if verify && (workload.reads == 0 || storage.location == Location::Null) {
            return Err(Error::input("--verify needs reads, and a real folder as --data-dir"));
        }
        Ok(Self { workload, accelerator, accelerator_memory_gb, keep, verify, storage })
    }

    /// How many of the checkpoints that it writes are left at the end.
    pub fn kept(&self) -> u64 {
        self.keep.map_or(self.workload.writes, |keep| keep.min(self.workload.writes))
    }
}
