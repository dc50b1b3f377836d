//! What to run: options, presets, sizing and rules. No I/O. Internal: no stable API.

pub mod checkpointing;
pub mod dataset;
pub mod dlio;
pub mod hosts;
pub mod io;
mod keys;
pub mod kvcache;
mod names;
mod presets;
pub mod quick;
pub mod rules;
pub mod settings;
mod storage;
pub mod syntax;
pub mod system;
pub mod training;
pub mod uri;
pub mod vectordb;

pub use keys::{Key, plain_name};
pub use storage::{BucketAccess, Destination, Engine, IoMode, Location, Storage, StorageOptions};

use serde::Serialize;

/// A validated request. Every way of starting a benchmark builds one of these.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Plan {
    CheckpointingDatasize(checkpointing::Workload),
    CheckpointingRun(checkpointing::Run),
    DatasetGenerate(dataset::Generate),
    DatasetLoad(dataset::Load),
    Device(io::DeviceTask),
    IoRun(io::Run),
    IoSweep(io::Sweep),
    KvCacheDatasize(kvcache::Datasize),
    KvCacheRun(kvcache::Run),
    Quick(quick::Quick),
    TrainingDatasize(training::Datasize),
    TrainingDatagen(training::Datagen),
    TrainingRun(training::Run),
    TrainingSearch(training::Search),
    VectorDbDatasize(vectordb::Datasize),
    VectorDbDatagen(vectordb::Datagen),
    VectorDbRun(vectordb::Run),
}

impl Plan {
    /// The record's `workload` and `command`.
    pub fn names(&self) -> (&'static str, &'static str) {
        match self {
            Self::CheckpointingDatasize(_) => ("checkpointing", "datasize"),
            Self::CheckpointingRun(_) => ("checkpointing", "run"),
            Self::DatasetGenerate(_) => ("dataset", "generate"),
            Self::DatasetLoad(_) => ("dataset", "load"),
            Self::Device(task) => ("device", task.name()),
            Self::IoRun(_) => ("io", "run"),
            Self::IoSweep(_) => ("io", "sweep"),
            Self::KvCacheDatasize(_) => ("kvcache", "datasize"),
            Self::KvCacheRun(_) => ("kvcache", "run"),
            Self::Quick(_) => ("quick", "run"),
            Self::TrainingDatasize(_) => ("training", "datasize"),
            Self::TrainingDatagen(_) => ("training", "datagen"),
            Self::TrainingRun(_) => ("training", "run"),
            Self::TrainingSearch(_) => ("training", "search"),
            Self::VectorDbDatasize(_) => ("vectordb", "datasize"),
            Self::VectorDbDatagen(_) => ("vectordb", "datagen"),
            Self::VectorDbRun(_) => ("vectordb", "run"),
        }
    }

    /// What the hosts share out, and its name; `None` if the plan has no fixed number of them.
    pub fn actors(&self) -> Option<(u64, &'static str)> {
        match self {
            Self::TrainingRun(plan) => Some((plan.accelerators, "accelerator")),
            Self::CheckpointingRun(plan) => Some((plan.workload.layout.ranks, "rank")),
            _ => None,
        }
    }

    /// `None` for a plan that has no data directory.
    pub fn storage(&self) -> Option<&Storage> {
        match self {
            Self::DatasetGenerate(plan) => Some(&plan.storage),
            Self::Quick(plan) => Some(&plan.storage),
            Self::CheckpointingRun(plan) => Some(&plan.storage),
            Self::KvCacheRun(plan) => Some(&plan.storage),
            Self::TrainingDatasize(_)
            | Self::CheckpointingDatasize(_)
            | Self::DatasetLoad(_)
            | Self::Device(_)
            | Self::IoRun(_)
            | Self::IoSweep(_)
            | Self::KvCacheDatasize(_)
            | Self::VectorDbDatasize(_) => None,
            Self::TrainingDatagen(plan) => Some(&plan.storage),
            Self::TrainingRun(plan) => Some(&plan.feed.storage),
            Self::TrainingSearch(plan) => Some(&plan.feed.storage),
            Self::VectorDbDatagen(plan) => Some(&plan.place.storage),
            Self::VectorDbRun(plan) => Some(&plan.place.storage),
        }
    }
}
