//! A short look at model loading, for `quick`: writes a small model, loads it twice, and removes it.

use super::datagen::{self, FOLDER, Recipe, Weights};
use super::load::{Loaded, Runner};
use super::loader::Loader;
use super::plan::{Datasize, Run};
use super::presets;
use feedbench_core::Result;
use feedbench_core::clock::{NEVER, Nanos, SECOND};
use feedbench_harness::owned::{OwnedFolder, scratch_name};
use feedbench_harness::site::Site;
use feedbench_harness::{Job, generating};
use feedbench_plan::{Destination, IoMode, Storage};

/// A slow loader gives its rate within this time, and does not load the rest.
const LOADING_TIME: Nanos = 2 * SECOND;
/// It has few shards, and so fits the smallest filesystem. One rank reads any model front to back.
const SMALL_MODEL: &str = "llama3-8b";
const MODEL: &str = "llama3-70b";

pub struct Sample {
    /// How long Llama 3 70B would take with `mmap`, and with `streamer`.
    pub seconds: [Option<f64>; 2],
    pub used_cache: bool,
    pub is_by_client: bool,
}

/// The model takes no more than about `bytes`.
pub fn measure(bytes: u64, seed: u64, site: &mut Site, job: &mut Job) -> Result<Sample> {
    let preset = presets::find(SMALL_MODEL)?;
    // A little less, for the rows that are rounded up.
    let scale = (0.9 * bytes as f64 / datagen::imagined(preset, 1.0).file_bytes() as f64).min(1.0);
    let recipe = Recipe { size: Datasize::new(SMALL_MODEL, Some(scale))?, seed };
    let name = scratch_name("quick-weights");
    let whole = datagen::imagined(presets::find(MODEL)?, 1.0);
    let whole_bytes = whole.file_bytes() as f64;
    let mut small = datagen::described(preset, scale, &name);
    small.scale = Some(small.file_bytes() as f64 / whole_bytes);
    let shard_factor = whole.shards.len() as f64 / small.shards.len() as f64;
    let create = |root: &std::path::Path| {
        OwnedFolder::create(&site.volume(), &root.join(&name), &FOLDER.marker(&recipe), job)
    };
    let folder = site.root().map(create).transpose()?;
    let load_twice = || -> Result<[Loaded; 2]> {
        if let Some(folder) = &folder {
            site.check_writing(&name, job)?;
            generating::write_for(NEVER, Weights::new(&recipe, &name)?, folder, site, job)?;
        }
        let plan = Run {
            model: None,
            scale: None,
            is_gguf: false,
            loaders: Vec::new(),
            tensor_parallel: 1,
            concurrency: None,
            runs: 1,
            destination: Destination::Host,
            storage: Storage { io_mode: IoMode::Buffered, ..site.storage().clone() },
        };
        let mut buffered = Site::open(&plan.storage, &name, job)?;
        buffered.holds_generated_data = true;
        let mut runner = Runner::new(small, buffered, &plan);
        if site.storage().io_mode == IoMode::Direct {
            runner.open_for_direct_io(&plan.storage, job)?;
        }
        // The record's engine is that of the other parts.
        let engine = job.host().engine.clone();
        let mapped = runner.load(Loader::Mmap, 1, LOADING_TIME, job)?;
        let streamed = runner.load(Loader::Streamer, 1, LOADING_TIME, job)?;
        job.host().engine = engine;
        Ok([mapped, streamed])
    };
    let loads = load_twice();
    let removed = folder.map_or(Ok(()), |folder| folder.remove(job, false).map(drop));
    let loads = loads.and_then(|loads| removed.map(|()| loads))?;
    Ok(Sample {
        seconds: loads.each_ref().map(|load| load.extrapolated(whole_bytes, shard_factor)),
        used_cache: loads.iter().any(|load| load.used_cache),
        is_by_client: loads.iter().any(|load| load.is_by_client),
    })
}
