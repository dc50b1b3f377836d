//! The checkpointing benchmark: ranks that stream their shards out, and later back in.

mod calls;
mod description;
mod figures;
mod flags;
mod folder;
pub mod goodput;
mod limit;
mod loader;
pub mod metric;
mod pass;
mod placement;
pub mod plan;
mod recipe;
pub mod rules;
pub mod run;
mod saver;
pub mod saves;
mod summary;
#[cfg(test)]
mod tests;

use feedbench_core::Result;
use feedbench_harness::{Actors, Job, Workload};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const WORKLOAD: Workload =
    Workload::new::<flags::Command>("checkpointing", &description::Records, &[recipe::FOLDER]);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plan {
    Datasize(Box<plan::Workload>),
    Run(Box<plan::Run>),
}

impl feedbench_harness::Plan for Plan {
    fn preview(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Datasize(plan) => run::datasize(plan, job),
            Self::Run(plan) => run::preview(plan, job),
        }
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Datasize(plan) => run::datasize(plan, job),
            Self::Run(plan) => run::run(plan, job),
        }
    }

    fn places_in_mix(&self) -> Option<Vec<PathBuf>> {
        let Self::Run(plan) = self else { return None };
        Some(plan.storage.location.folders(&plan.workload.model))
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        let Self::Run(plan) = self else { return None };
        Some(plan.storage.io_timeout_seconds)
    }

    fn actors(&self) -> Option<Actors> {
        let Self::Run(plan) = self else { return None };
        Some(Actors { count: plan.workload.layout.ranks, noun: "rank", metric: metric::RANKS })
    }
}
