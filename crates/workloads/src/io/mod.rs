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
use std::path::PathBuf;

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

    fn places_in_mix(&self) -> Option<Vec<PathBuf>> {
        let Self::Run(plan) = self else { return None };
        let targets = plan.options.targets.names.iter().filter(|name| !name.starts_with("null://"));
        // In a folder it takes one file, and leaves the rest to others.
        let place = |path: PathBuf| if path.is_dir() { path.join("feedbench-io") } else { path };
        Some(targets.map(|name| place(name.into())).collect())
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        let options = match self {
            Self::Run(plan) => &plan.options,
            Self::Sweep(plan) => &plan.options,
        };
        Some(options.io_timeout_seconds)
    }
}
