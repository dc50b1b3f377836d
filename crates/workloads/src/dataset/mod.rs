//! AiSIO's file-based benchmarks: its datasets, and loading batches of whole files.

mod batches;
mod checks;
mod classes;
mod description;
mod filperf;
mod flags;
mod generate;
mod limit;
mod load;
mod loader;
mod metric;
pub mod plan;
mod source;
mod summary;

use feedbench_core::Result;
use feedbench_harness::{Job, Workload};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const WORKLOAD: Workload =
    Workload::new::<flags::Command>("dataset", &description::Records, &[classes::FOLDER]);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plan {
    Generate(plan::Generate),
    Load(plan::Load),
}

impl feedbench_harness::Plan for Plan {
    fn preview(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Generate(plan) => generate::preview(plan, job),
            Self::Load(plan) => load::preview(plan, job),
        }
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Generate(plan) => generate::run(plan, job),
            Self::Load(plan) => load::run(plan, job),
        }
    }

    fn places_in_mix(&self) -> Option<Vec<PathBuf>> {
        let Self::Load(plan) = self else { return None };
        Some(plan.data_dir.iter().cloned().collect())
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        Some(match self {
            Self::Generate(plan) => plan.storage.io_timeout_seconds,
            Self::Load(plan) => plan.io_timeout_seconds,
        })
    }
}
