//! What a folder of checkpoints was written with, and the names in it. Markers store it.

use super::plan::{Layout, METADATA, METADATA_DRAFT, MOST_CHECKPOINTS, Run, Shard};
use feedbench_core::payload::Payload;
use feedbench_core::{Error, Result, seed};
use feedbench_harness::Job;
use feedbench_harness::contents::{Contents, Framing};
use feedbench_harness::owned::{DRAFT_SUFFIX, Expected, Recogniser};
use feedbench_harness::owned::{Kind, Purpose};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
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

pub fn payload_of(seed: u64, step: u64, shard: &Shard) -> Payload {
    Payload::new(seed, seed::derive_from_text(step, &shard.name))
}

pub fn expected_of(seed: u64, step: u64, shard: &Shard) -> Expected {
    Contents::new(payload_of(seed, step, shard), Framing::plain(shard.bytes)).into()
}

impl Recipe {
    pub fn new(plan: &Run) -> Self {
        let layout = plan.workload.layout.clone();
        let writes = plan.workload.writes;
        Self {
            layout,
            writes,
            kept: plan.kept(),
            seed: feedbench_harness::owned::fresh_number(),
            writers: Vec::new(),
        }
    }

    /// The checkpoints that are there once all were written.
    pub fn steps_kept(&self) -> RangeInclusive<u64> {
        self.writes - self.kept + 1..=self.writes
    }
}

pub const FOLDER: Kind = Kind::of::<Recipe>("checkpoints");

impl Purpose for Recipe {
    fn recogniser(&self, _: &Path, _: &mut Job) -> Result<Recogniser> {
        let mut shards: HashMap<String, Shard> =
            self.layout.all_shards().map(|shard| (shard.name.clone(), shard)).collect();
        // A kill before the rename leaves the same bytes under the other name.
        if let Some(metadata) = shards.get(METADATA).cloned() {
            shards.insert(METADATA_DRAFT.into(), metadata);
        }
        let steps: HashMap<String, u64> =
            (1..=self.writes).map(|step| (step_folder(step), step)).collect();
        let seals: HashSet<String> = self.seals().into_iter().collect();
        let seed = self.seed;
        Ok(Box::new(move |name| match name.split_once('/') {
            Some((folder, file)) => Some(expected_of(seed, *steps.get(folder)?, shards.get(file)?)),
            None if steps.contains_key(name) => Some(Expected::Folder),
            None => seals.contains(name.trim_end_matches(DRAFT_SUFFIX)).then_some(Expected::Note),
        }))
    }

    fn check(&self) -> Result<()> {
        if !(1..=MOST_CHECKPOINTS).contains(&self.writes) || !(1..=self.writes).contains(&self.kept)
        {
            return Err(Error::input("its count of checkpoints is out of range"));
        }
        self.layout.check()
    }

    fn seals(&self) -> Vec<String> {
        (1..=self.writes).map(seal_name).collect()
    }
}
