//! The model-loading benchmark's plans.

use super::loader::Loader;
use super::presets;
use feedbench_core::{Error, Result};
use feedbench_plan::keys::in_range;
use feedbench_plan::{Destination, Location, Storage};
use serde::{Deserialize, Serialize};

/// Of one host.
const MOST_RANKS: u64 = 64;
const MOST_RUNS: u64 = 100;
pub const MOST_CONCURRENCY: u64 = 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Datasize {
    pub model: String,
    pub scale: f64,
}

impl Datasize {
    pub fn new(model: &str, scale: Option<f64>) -> Result<Self> {
        let scale = scale.unwrap_or(1.0);
        if !(scale > 0.0 && scale <= 1.0) {
            return Err(Error::input("--scale must be above 0 and at most 1, such as 0.01"));
        }
        Ok(Self { model: presets::find(model)?.name.into(), scale })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Datagen {
    #[serde(flatten)]
    pub size: Datasize,
    pub seed: u64,
    pub storage: Storage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// What the user named, and once the model is found, its name.
    pub model: Option<String>,
    /// The factor by which a generated model was shrunk.
    pub scale: Option<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_gguf: bool,
    /// Until the model is found, none stands for all that apply.
    pub loaders: Vec<Loader>,
    pub tensor_parallel: u64,
    /// The reads in flight of `streamer` and `direct`. On a bucket each rank's streamer has as many.
    pub concurrency: Option<u64>,
    pub runs: u64,
    pub destination: Destination,
    pub storage: Storage,
}

impl Run {
    pub fn check(&self) -> Result<()> {
        for (flag, count, most) in [
            ("--tensor-parallel", self.tensor_parallel, MOST_RANKS),
            ("--runs", self.runs, MOST_RUNS),
            ("--concurrency", self.concurrency.unwrap_or(1), MOST_CONCURRENCY),
        ] {
            in_range(count, 1..=most).map_err(|error| error.within(flag))?;
        }
        let mut places = self.loaders.iter().enumerate();
        if let Some((_, twice)) = places.find(|(at, it)| self.loaders[..*at].contains(it)) {
            return Err(Error::input(format!(
                "--loader names {twice} twice; to repeat it, give --runs"
            )));
        }
        if let Some(scale) = self.scale {
            Datasize::new("llama3-8b", Some(scale))?;
        }
        if self.storage.location != Location::Null {
            return Ok(());
        }
        if self.destination == Destination::Gpu {
            return Err(Error::input("null:// has no data to copy to a GPU"));
        }
        let model = self.model.as_deref().ok_or_else(|| Error::input("null:// needs a --model"))?;
        presets::find(model).map(drop)
    }
}
