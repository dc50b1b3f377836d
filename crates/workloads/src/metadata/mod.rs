//! The metadata benchmark: how fast files are created, looked at, renamed and deleted.

mod description;
mod flags;
mod limit;
mod metric;
mod operation;
mod plan;
mod probe;
mod run;
#[cfg(test)]
mod tests;
mod tree;
mod worker;

use feedbench_core::Result;
use feedbench_harness::{Job, Workload};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const WORKLOAD: Workload =
    Workload::new::<flags::Command>("metadata", &description::Records, &[tree::FOLDER]);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plan {
    Run(plan::Run),
}

impl feedbench_harness::Plan for Plan {
    fn preview(&self, job: &mut Job) -> Result<()> {
        let Self::Run(plan) = self;
        run::preview(plan, job)
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        let Self::Run(plan) = self;
        run::run(plan, job)
    }

    fn places_in_mix(&self) -> Option<Vec<PathBuf>> {
        let Self::Run(plan) = self;
        Some(plan.storage.location.folders(tree::NAME))
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        let Self::Run(plan) = self;
        Some(plan.storage.io_timeout_seconds)
    }
}
