//! Raw I/O on files and devices: single runs, and sweeps.

mod bench;
mod description;
mod figures;
mod flags;
mod knee;
mod limit;
mod metric;
mod outside;
mod points;
mod processors;
mod run;
mod summary;
mod sweep;

use feedbench_core::Result;
use feedbench_harness::{Job, Workload};
use feedbench_plan::io::{Run, Sweep};
use serde::{Deserialize, Serialize};

pub const WORKLOAD: Workload = Workload::new::<flags::Command>("io", &description::Records, &[]);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plan {
    Run(Box<Run>),
    Sweep(Box<Sweep>),
}

impl feedbench_harness::Plan for Plan {
    fn preview(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Run(plan) => run::preview(plan, job),
            Self::Sweep(plan) => sweep::preview(plan, job),
        }
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Run(plan) => run::run(plan, job),
            Self::Sweep(plan) => sweep::run(plan, job),
        }
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        let options = match self {
            Self::Run(plan) => &plan.options,
            Self::Sweep(plan) => &plan.options,
        };
        Some(options.io_timeout_seconds)
    }
}
