//! The KV cache benchmark: conversations whose state is written once and read back many times.
//!
//! A `Source` offers requests to the `Server`, whose workers ask the `Cache` for whole objects.
//! None of the three does I/O. The cache orders `Move`s, which each reactor's `Mover` carries out.
//! That is MLPerf's load; `chunks` has the layouts of the inference engines.

mod account;
mod cache;
pub mod chunks;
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
    Datasize(Either<chunks::plan::Datasize, plan::Datasize>),
    Run(Either<chunks::plan::Run, plan::Run>),
}

/// A stored plan is of an engine's layout if it names one.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Either<Layout, Mlperf> {
    Layout(Box<Layout>),
    Mlperf(Box<Mlperf>),
}

impl Plan {
    fn storage(&self) -> Option<&feedbench_plan::Storage> {
        match self {
            Self::Datasize(_) => None,
            Self::Run(Either::Layout(plan)) => Some(&plan.storage),
            Self::Run(Either::Mlperf(plan)) => Some(&plan.storage),
        }
    }
}

impl feedbench_harness::Plan for Plan {
    fn preview(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Datasize(_) => self.run(job),
            Self::Run(Either::Layout(plan)) => chunks::run::preview(plan, job),
            Self::Run(Either::Mlperf(plan)) => sizing::preview(plan, job),
        }
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Datasize(Either::Layout(plan)) => chunks::sizing::datasize(plan, job),
            Self::Datasize(Either::Mlperf(plan)) => sizing::datasize(plan, job),
            Self::Run(Either::Layout(plan)) => chunks::run::run(plan, job),
            Self::Run(Either::Mlperf(plan)) => run::run(plan, job),
        }
    }

    fn places_in_mix(&self) -> Option<Vec<PathBuf>> {
        let is_search = match self {
            Self::Run(Either::Layout(plan)) => plan.target_p95_seconds.is_some(),
            Self::Run(Either::Mlperf(plan)) => plan.target.is_some(),
            Self::Datasize(_) => false,
        };
        // Each run makes a new folder, but sizes it by the space that is free.
        self.storage().filter(|_| !is_search).map(|it| it.location.folders("feedbench-kvcache"))
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        self.storage().map(|storage| storage.io_timeout_seconds)
    }
}
