//! `quick`: a short look at one folder, with everything else chosen for the user.

use crate::checkpointing::plan as checkpointing;
use crate::kvcache::plan as kvcache;
use crate::training::plan::{Selection, Workload};
use crate::vectordb::plan as vectordb;
use feedbench_core::units::{self, GIB, MIB};
use feedbench_core::{Error, Result};
use feedbench_plan::{IoMode, Storage, StorageOptions};
use serde::{Deserialize, Serialize};

const MOST_BYTES: u64 = 8 * GIB;
/// Of the free space.
const LARGEST_SHARE: u64 = 10;
const DEFAULT_TRIAL_SECONDS: f64 = 3.0;
/// Ten steps of the slower model.
const SHORTEST_TRIAL_SECONDS: f64 = 2.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quick {
    pub trial_seconds: f64,
    pub seed: u64,
    pub storage: Storage,
}

impl Quick {
    pub fn new(storage: StorageOptions, trial_seconds: Option<f64>, seed: u64) -> Result<Self> {
        let trial_seconds = trial_seconds.unwrap_or(DEFAULT_TRIAL_SECONDS);
        if trial_seconds < SHORTEST_TRIAL_SECONDS {
            let shortest = units::show_seconds(SHORTEST_TRIAL_SECONDS);
            return Err(Error::input(format!("--duration must be at least {shortest}")));
        }
        Ok(Self {
            trial_seconds,
            seed,
            storage: storage.resolve(IoMode::Direct)?.refuse_bucket("quick")?,
        })
    }

    /// The most that may lie on the storage at one time.
    pub fn space_budget(free_bytes: Option<u64>) -> u64 {
        free_bytes.map_or(MOST_BYTES, |free| (free / LARGEST_SHARE).min(MOST_BYTES))
    }

    /// One write of the 8B model, shrunk to under `bytes`; and the size of a whole checkpoint.
    pub fn checkpoint(&self, bytes: u64) -> Result<(checkpointing::Run, u64)> {
        let mut workload = checkpointing::Selection::of("llama3-8b").resolve()?;
        let whole_bytes = workload.layout.size().1;
        // A little less, for the rounding of each file to whole blocks.
        workload.layout.scale = (0.99 * bytes as f64 / whole_bytes as f64).min(1.0);
        workload.writes = 1;
        workload.reads = 0;
        workload.pause_seconds = 0.0;
        Ok((
            checkpointing::Run::on(workload, self.storage.clone(), None, None, false)?,
            whole_bytes,
        ))
    }

    /// A model of one Storage Only trial that lasts `seconds` and holds at most `bytes`. Users think
    /// as much faster as the trial is shorter, and objects shrink until enough requests finish.
    pub fn kvcache(&self, seconds: f64, bytes: u64, bytes_per_second: f64) -> Result<kvcache::Run> {
        /// What a request reads and writes on average, roughly; and how many should finish.
        const REQUEST_BYTES: f64 = 3e9;
        const REQUESTS: f64 = 600.0;
        /// Sixteen objects of the largest size, as many as are written at once.
        const ROOM_BYTES: f64 = 16.0 * 25_000.0 * 131_072.0;
        /// On slow storage a short trial can end before any read does, and so measure a rate of 0.
        const LEAST_BYTES_PER_SECOND: f64 = MIB as f64;
        let bytes_per_second = bytes_per_second.max(LEAST_BYTES_PER_SECOND);
        let faster = seconds / kvcache::USUAL_SECONDS;
        let scale = (bytes_per_second * seconds / REQUESTS / REQUEST_BYTES)
            .min(bytes as f64 / ROOM_BYTES)
            .min(faster);
        let options = kvcache::RunOptions {
            selection: kvcache::Selection::of(1, scale),
            trials: Some(1),
            trial_seconds: Some(seconds),
            capacity: Some(kvcache::Capacity { share_of_free: None, most_bytes: Some(bytes) }),
            ..Default::default()
        };
        let mut run = options.on(self.storage.clone())?;
        run.configurations[0].personas.hasten(faster);
        Ok(run)
    }

    /// One short run on as many vectors as fit `bytes` and can be indexed in seconds.
    pub fn vectordb(
        &self,
        collection: String,
        bytes: u64,
    ) -> Result<(vectordb::Run, vectordb::GraphOptions)> {
        const MOST_VECTORS: u64 = 3000;
        /// The vector, its node, and a share of the queries and the codebook.
        const BYTES_EACH: u64 = 30_000;
        let vectors = (bytes / BYTES_EACH).clamp(*vectordb::VECTORS.start(), MOST_VECTORS);
        let data = vectordb::Data {
            vectors: Some(vectors),
            queries: Some(vectors / 10),
            seed: Some(self.seed),
            ..Default::default()
        };
        let options =
            vectordb::SearchOptions { run_seconds: Some(self.trial_seconds), ..Default::default() };
        let place = vectordb::Place { collection, milvus: None, storage: self.storage.clone() };
        Ok((
            options.resolve(data, place)?,
            vectordb::GraphOptions { build_list: Some(64), ..Default::default() },
        ))
    }

    /// The models of MLPerf Storage v3.0, small files first: they show the write rate soonest.
    pub fn models() -> Result<[Workload; 2]> {
        let on_b200 = |model| Selection::of(model, "b200").resolve();
        Ok([on_b200("retinanet")?, on_b200("unet3d")?])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kv_cache_is_sized_even_if_no_read_finished_in_the_trials() {
        let storage = StorageOptions { data_dirs: vec!["/d".into()], ..Default::default() };
        let run = Quick::new(storage, None, 1).unwrap().kvcache(5.0, GIB, 0.0).unwrap();
        assert!(run.configurations[0].scale > 0.0);
    }
}
