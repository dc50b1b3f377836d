//! The model-loading benchmark: how long until a server has its weights, and with which loader.

mod datagen;
mod description;
mod find;
mod flags;
pub mod formats;
mod lanes;
mod load;
mod loader;
pub mod metric;
mod model;
mod plan;
mod presets;
mod reader;
mod run;
pub mod sample;
mod summary;
#[cfg(test)]
mod tests;

use feedbench_core::Result;
use feedbench_harness::{Job, Workload};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const WORKLOAD: Workload =
    Workload::new::<flags::Command>("weights", &description::Records, &[datagen::FOLDER]);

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
            Self::Datasize(plan) => datagen::datasize(plan, job),
            Self::Datagen(plan) => datagen::datasize(&plan.size, job),
            Self::Run(plan) => run::preview(plan, job),
        }
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Datasize(plan) => datagen::datasize(plan, job),
            Self::Datagen(plan) => datagen::run(plan, job),
            Self::Run(plan) => run::run(plan, job),
        }
    }

    fn places_in_mix(&self) -> Option<Vec<PathBuf>> {
        let Self::Run(plan) = self else { return None };
        let preset = plan.model.as_deref().and_then(|name| presets::find(name).ok());
        let folder = preset.map(|preset| datagen::folder_of(preset.name)).or(plan.model.clone());
        Some(plan.storage.location.folders(&folder.unwrap_or_default()))
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        match self {
            Self::Datasize(_) => None,
            Self::Datagen(plan) => Some(plan.storage.io_timeout_seconds),
            Self::Run(plan) => Some(plan.storage.io_timeout_seconds),
        }
    }
}
