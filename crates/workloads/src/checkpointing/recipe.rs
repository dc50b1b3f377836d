//! What a folder of checkpoints was written with, and the names in it. Markers store it.

use feedbench_core::{Error, Result};
use feedbench_plan::checkpointing::{Layout, MOST_CHECKPOINTS, Run};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::Path;

const STEP_PREFIX: &str = "global_epoch1_step";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub layout: Layout,
    pub writes: u64,
    /// The last this many stay.
    pub kept: u64,
    /// Differs in each invocation, so that no storage can recognise bytes that it has seen.
    pub seed: u64,
    /// Each host that wrote, and the rank after its last.
    #[serde(default)]
    pub writers: Vec<(String, u64)>,
}

/// Written beside a checkpoint's folder once all its files are durable.
#[derive(Serialize, Deserialize)]
pub struct Seal {
    /// In seconds since 1970.
    pub finished_at: f64,
}

pub fn step_folder(step: u64) -> String {
    format!("{STEP_PREFIX}{step}")
}

pub fn seal_name(step: u64) -> String {
    format!("feedbench-step{step}.json")
}

impl Recipe {
    pub fn new(plan: &Run) -> Self {
        let (layout, writes) = (plan.workload.layout.clone(), plan.workload.writes);
        Self {
            layout,
            writes,
            kept: plan.kept(),
            seed: crate::owned::fresh_number(),
            writers: Vec::new(),
        }
    }

    pub fn check(&self) -> Result<()> {
        if !(1..=MOST_CHECKPOINTS).contains(&self.writes) || !(1..=self.writes).contains(&self.kept)
        {
            return Err(Error::input("its count of checkpoints is out of range"));
        }
        self.layout.check()
    }

    /// The checkpoints that are there once all were written.
    pub fn steps_kept(&self) -> RangeInclusive<u64> {
        self.writes - self.kept + 1..=self.writes
    }

    pub fn seals(&self) -> Vec<String> {
        (1..=self.writes).map(seal_name).collect()
    }

    /// Tells the checkpoints' own files and folders from others.
    pub fn recogniser(&self) -> impl Fn(&Path) -> bool + use<> {
        let shards: HashSet<String> = self.layout.all_shards().map(|shard| shard.name).collect();
        let folders: HashSet<String> = (1..=self.writes).map(step_folder).collect();
        let seals: HashSet<String> = self.seals().into_iter().collect();
        move |path| match path.to_str().map(|path| (path, path.split_once('/'))) {
            Some((_, Some((folder, file)))) => folders.contains(folder) && shards.contains(file),
            Some((name, None)) => {
                folders.contains(name)
                    || seals.contains(name.trim_end_matches(crate::owned::DRAFT_SUFFIX))
            }
            None => false,
        }
    }
}
