//! `quick`: a short run of each MLPerf Storage workload on one folder.

mod description;
mod flags;
mod metric;
mod plan;
mod run;
mod summary;

use feedbench_core::Result;
use feedbench_harness::{Job, Workload};
use serde::{Deserialize, Serialize};

pub const WORKLOAD: Workload = Workload::new::<flags::Command>("quick", &description::Records, &[]);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plan {
    Run(plan::Quick),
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

    fn io_timeout_seconds(&self) -> Option<f64> {
        let Self::Run(plan) = self;
        Some(plan.storage.io_timeout_seconds)
    }
}
