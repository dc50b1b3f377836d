//! The checkpointing benchmark's plans.

mod items;
mod layout;
mod loads;
mod workload;

pub use items::{ARCHIVE_BYTES, Items, METADATA, METADATA_DRAFT};
pub use layout::{Format, Layout, Part, Shard};
pub use loads::Loads;
pub use workload::{KEYS, MOST_CHECKPOINTS, Selection, USUAL_CHECKPOINTS, Workload};

use super::goodput::Failures;
use feedbench_core::{Error, Result};
use feedbench_plan::hosts::{Hosts, Scope};
use feedbench_plan::keys::in_range;
use feedbench_plan::names::{choose, named};
use feedbench_plan::{IoMode, Location, Storage, StorageOptions};
use serde::{Deserialize, Serialize};

/// The first is the default.
const ACCELERATOR_MEMORY_GB: [(&str, u64); 4] =
    [("b200", 180), ("mi355", 288), ("h100", 80), ("a100", 80)];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub workload: Workload,
    /// Only the rules use it: the accelerators' memory must hold the checkpoint.
    pub accelerator: String,
    pub accelerator_memory_gb: u64,
    /// At most this many checkpoints lie on the storage at one time.
    pub keep: Option<u64>,
    pub verify: bool,
    pub read_back: ReadBack,
    /// Runs on every host before the reads.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "without_secrets")]
    pub remap_command: Option<String>,
    /// With them, the run also says how often to checkpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failures: Option<Failures>,
    pub storage: Storage,
}

fn without_secrets<S: serde::Serializer>(
    command: &Option<String>,
    to: S,
) -> Result<S::Ok, S::Error> {
    command.as_deref().map(feedbench_core::secrets::mask).serialize(to)
}

named!("read-back",
/// Which host reads a rank's shards.
ReadBack {
    SameHost = "same-host",
    /// The one before the host that wrote them.
    OtherHost = "other-host",
});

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

    pub fn on(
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
        let read_back = ReadBack::SameHost;
        let remap_command = None;
        Ok(Self {
            workload,
            accelerator,
            accelerator_memory_gb,
            keep,
            verify,
            read_back,
            remap_command,
            failures: None,
            storage,
        })
    }

    /// Another host reads each shard wherever one can, unless the user chose the readers.
    pub fn read_back_on(
        self,
        hosts: &Hosts,
        asked: Option<ReadBack>,
        remap_command: Option<String>,
    ) -> Result<Self> {
        let loads_items = self.workload.layout.format == Format::Pytorch && self.workload.reads > 0;
        if loads_items && hosts.count() > 1 && hosts.storage_scope == Scope::Local {
            return Err(Error::input(
                "in PyTorch's layout each rank loads from the files of other ranks, which another \
                 host's local storage hides; use shared storage, or read none back \
                 (--num-checkpoints-read 0, and no --mtbf)",
            ));
        }
        let hindrance = if hosts.count() == 1 {
            Some("needs several hosts")
        } else if hosts.storage_scope == Scope::Local && remap_command.is_none() {
            Some("cannot reach another host's local storage without a --remap-command")
        } else {
            (self.workload.recovery_shift > 0)
                .then_some("contradicts checkpoint.recovery_rank_shift")
        };
        let read_back = match (asked, hindrance) {
            (Some(ReadBack::OtherHost), Some(why)) => {
                return Err(Error::input(format!("--read-back other-host {why}")));
            }
            (Some(asked), _) => asked,
            (None, Some(_)) => ReadBack::SameHost,
            (None, None) => ReadBack::OtherHost,
        };
        if remap_command.is_some() && self.workload.reads == 0 {
            return Err(Error::input("--remap-command runs before the reads, and there are none"));
        }
        Ok(Self { read_back, remap_command, ..self })
    }

    pub fn with_failures(self, failures: Option<Failures>) -> Result<Self> {
        if failures.is_some() && (self.workload.writes == 0 || self.workload.reads == 0) {
            return Err(Error::input("--mtbf needs the times of both a write and a read"));
        }
        Ok(Self { failures, ..self })
    }

    /// How many of the checkpoints that it writes are left at the end.
    pub fn kept(&self) -> u64 {
        self.keep.map_or(self.workload.writes, |keep| keep.min(self.workload.writes))
    }
}
