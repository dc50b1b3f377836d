//! The KV cache benchmark: conversations whose state is written once and read back many times.
//!
//! A `Source` offers requests to the `Server`, whose workers ask the `Cache` for whole objects.
//! None of the three does I/O. The cache orders `Move`s, which each reactor's `Mover` carries out.

mod account;
mod cache;
mod conversations;
mod description;
mod dispatcher;
mod documents;
mod figures;
mod flags;
mod folder;
mod limit;
pub mod metric;
mod mover;
mod moves;
pub mod plan;
mod replay;
mod request;
pub mod rules;
pub mod run;
mod search;
mod server;
mod sizing;
mod summary;
#[cfg(test)]
mod tests;
mod trace;
mod trial;
mod users;

pub use trace::read_file as read_trace;

use feedbench_core::Result;
use feedbench_harness::{Job, Workload};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const WORKLOAD: Workload =
    Workload::new::<flags::Command>("kvcache", &description::Records, &[folder::FOLDER]);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plan {
    Datasize(plan::Datasize),
    Run(Box<plan::Run>),
}

impl feedbench_harness::Plan for Plan {
    fn preview(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Datasize(plan) => sizing::datasize(plan, job),
            Self::Run(plan) => sizing::preview(plan, job),
        }
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Datasize(plan) => sizing::datasize(plan, job),
            Self::Run(plan) => run::run(plan, job),
        }
    }

    fn places_in_mix(&self) -> Option<Vec<PathBuf>> {
        let Self::Run(plan) = self else { return None };
        // Each run makes a new folder, but sizes it by the space that is free.
        plan.target.is_none().then(|| plan.storage.location.folders("feedbench-kvcache"))
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        let Self::Run(plan) = self else { return None };
        Some(plan.storage.io_timeout_seconds)
    }
}
