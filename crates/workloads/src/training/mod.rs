//! The training benchmark: simulated accelerators that read batches and then compute.

mod catalog;
mod checkpoints;
pub mod datagen;
pub mod description;
mod epoch;
mod feeder;
mod flags;
pub(crate) mod formats;
mod limit;
pub mod metric;
mod naming;
mod order;
mod pieces;
pub mod plan;
pub mod plots;
mod pytorch;
mod reader;
mod recipe;
mod requirement;
pub mod rules;
mod run;
mod script;
pub mod search;
mod sizing;
mod steady;
mod steps;
pub mod summary;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_limits;
#[cfg(test)]
mod tests_of_llm_data;

pub use catalog::Catalog;
pub use recipe::{FOLDER, Recipe};

use crate::checkpointing::run::beside;
use feedbench_core::Result;
use feedbench_harness::{Actors, Job, Workload};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const WORKLOAD: Workload =
    Workload::new::<flags::Command>("training", &description::Records, &[FOLDER]);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plan {
    Datasize(plan::Datasize),
    Datagen(plan::Datagen),
    Run(plan::Run),
    Search(plan::Search),
}

impl feedbench_harness::Plan for Plan {
    fn preview(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Datasize(plan) => sizing::datasize(plan, job),
            Self::Datagen(plan) => datagen::preview(plan, job),
            Self::Run(plan) => run::preview(plan, job),
            Self::Search(plan) => search::preview(plan, job),
        }
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Datasize(plan) => sizing::datasize(plan, job),
            Self::Datagen(plan) => datagen::run(plan, job),
            Self::Run(plan) => run::run(plan, job),
            Self::Search(plan) => search::run(plan, job),
        }
    }

    fn places_in_mix(&self) -> Option<Vec<PathBuf>> {
        let Self::Run(plan::Run { feed, .. }) = self else { return None };
        let has_own_files =
            feed.workload.dataset.format == plan::Format::Files || feed.workload.takes_own_data();
        let name = if has_own_files { "" } else { &recipe::folder_of(&feed.workload.model) };
        let written = feed.checkpoints.iter().map(|plan| &plan.writes.storage.location);
        let written = written.flat_map(|location| location.folders(beside::FOLDER_NAME));
        Some(feed.storage.location.folders(name).into_iter().chain(written).collect())
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        match self {
            Self::Datasize(_) => None,
            Self::Datagen(plan) => Some(plan.storage.io_timeout_seconds),
            Self::Run(plan::Run { feed, .. }) | Self::Search(plan::Search { feed, .. }) => {
                Some(feed.storage.io_timeout_seconds)
            }
        }
    }

    fn actors(&self) -> Option<Actors> {
        let Self::Run(plan) = self else { return None };
        Some(Actors { count: plan.accelerators, noun: "accelerator", metric: metric::ACCELERATORS })
    }

    fn restore(&mut self) {
        match self {
            Self::Datasize(_) | Self::Datagen(_) => {}
            Self::Run(plan) => plan.feed.restore(plan.python.is_some()),
            Self::Search(plan) => plan.feed.restore(false),
        }
    }
}
