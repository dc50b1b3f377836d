//! The vector database benchmark: nearest-neighbour search over an index that lies on the storage.

mod datagen;
mod dataset;
pub mod description;
mod embedded;
mod engine;
mod figures;
mod flags;
pub mod metric;
mod milvus;
mod own_files;
pub mod plan;
mod recipe;
pub mod rules;
pub mod run;
mod runner;
mod searcher;
mod sizing;
mod stages;
pub mod summary;
#[cfg(test)]
mod tests;
mod watching;

pub use dataset::Manifest;

use feedbench_core::Result;
use feedbench_harness::{Job, Workload};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const WORKLOAD: Workload =
    Workload::new::<flags::Command>("vectordb", &description::Records, &[own_files::FOLDER]);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plan {
    Datasize(plan::Datasize),
    Datagen(plan::Datagen),
    Run(plan::Run),
}

impl feedbench_harness::Plan for Plan {
    fn preview(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Datasize(plan) => sizing::datasize(plan, job),
            Self::Datagen(plan) => sizing::preview_datagen(plan, job),
            Self::Run(plan) => sizing::preview_run(plan, job),
        }
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Datasize(plan) => sizing::datasize(plan, job),
            Self::Datagen(plan) => datagen::run(plan, job),
            Self::Run(plan) => run::run(plan, job),
        }
    }

    fn places_in_mix(&self) -> Option<Vec<PathBuf>> {
        let Self::Run(plan::Run { place, target_recall_percent: None, .. }) = self else {
            return None;
        };
        Some(place.storage.location.folders(&place.collection))
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        match self {
            Self::Datasize(_) => None,
            Self::Datagen(plan::Datagen { place, .. }) | Self::Run(plan::Run { place, .. }) => {
                Some(place.storage.io_timeout_seconds)
            }
        }
    }
}
