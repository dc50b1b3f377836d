//! The plan of `dataset load`.

use feedbench_core::{Error, Result};
use feedbench_plan::io::{Engine, Reach};
use feedbench_plan::keys::in_range;
use feedbench_plan::names::named;
use feedbench_plan::storage::serialize_path;
use feedbench_plan::{Destination, IoMode, Location};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

named!("back end", Backend {
    Posix = "posix",
    IoUring = "io-uring",
    Extent = "extent",
    Cufile = "cufile" | "gds",
    AisioCpu = "aisio-cpu",
    AisioGpu = "aisio-gpu",
    AisioP2p = "aisio-p2p",
});

impl Backend {
    pub fn is_filperf(self) -> bool {
        matches!(self, Self::AisioCpu | Self::AisioGpu | Self::AisioP2p)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    #[serde(serialize_with = "serialize_path")]
    pub data_dir: Option<PathBuf>,
    #[serde(flatten)]
    pub patterns: feedbench_harness::listing::Patterns,
    pub backends: Vec<Backend>,
    pub batch_size: u64,
    /// `None` is one pass over all files.
    pub batches: Option<u64>,
    pub seed: u64,
    pub verify: bool,
    pub destination: Destination,
    pub io_mode: IoMode,
    pub queue_depth: u64,
    pub cpus: usize,
    pub drop_caches: bool,
    pub io_timeout_seconds: f64,
    /// Of the extent back end.
    pub engine: Engine,
    #[serde(serialize_with = "serialize_path")]
    pub extent_map: Option<PathBuf>,
    /// Holds the filesystem, which is not mounted.
    pub device: Option<String>,
    pub blacklist: Vec<String>,
    /// For filperf, in place of what the map tells.
    pub max_file_bytes: Option<u64>,
}

impl Load {
    pub fn checked(mut self) -> Result<Self> {
        let refuse = |why: &str| Err(Error::input(why));
        in_range(self.batch_size, 1..=1 << 20).map_err(|error| error.within("--batch-size"))?;
        in_range(self.batches.unwrap_or(1), 1..=(1 << 32) / self.batch_size)
            .map_err(|e| e.within("--batches"))?;
        in_range(self.queue_depth, 1..=16_384).map_err(|error| error.within("--queue-depth"))?;
        in_range(self.cpus as u64, 1..=1024).map_err(|error| error.within("--cpus"))?;
        feedbench_plan::keys::positive_seconds("--io-timeout", self.io_timeout_seconds)?;
        self.patterns.filter()?;
        let lists_by_itself =
            self.device.is_some() || self.backends.iter().any(|it| it.is_filperf());
        if lists_by_itself && !self.patterns.is_empty() {
            return refuse(
                "--include and --exclude work with neither --device nor filperf's back ends",
            );
        }
        if self.backends.is_empty() {
            self.backends.push(if self.extent_map.is_some() {
                Backend::Extent
            } else {
                Backend::IoUring
            });
        }
        let has =
            |wanted: fn(Backend) -> bool| self.backends.iter().any(|&backend| wanted(backend));
        let by_extents = has(|backend| backend == Backend::Extent);
        let by_filperf = has(Backend::is_filperf);
        if (1..self.backends.len())
            .any(|index| self.backends[..index].contains(&self.backends[index]))
        {
            return refuse("--backend names a back end twice");
        }
        if let Some(folder) = &self.data_dir
            && !matches!(
                Location::parse(vec![folder.clone()], &Default::default())?,
                Location::Mounts(_)
            )
        {
            return refuse("dataset load takes a folder; `training run` reads buckets and null://");
        }
        let has_source = match (&self.device, &self.extent_map, &self.data_dir) {
            (None, _, folder) => folder.is_some() && !by_filperf,
            (Some(_), Some(_), None) => !has(|b| b != Backend::Extent && !b.is_filperf()),
            (Some(_), None, Some(_)) => !has(|b| !b.is_filperf()) && self.batches.is_some(),
            _ => false,
        };
        if !has_source {
            return refuse(
                "give --data-dir; or for a filesystem that is not mounted, give --device and --extent-map, which work with the extent and aisio back ends. Only the aisio back ends also take --device with --data-dir NAME and --batches",
            );
        }
        if !by_extents
            && (self.engine != Engine::Auto || self.extent_map.is_some() && self.device.is_none())
        {
            return refuse("--engine and --extent-map belong to --backend extent");
        }
        if self.engine.program().is_some() || self.engine.reach() == Reach::Nothing {
            return refuse("extents are read through psync, io-uring, passthrough or userspace");
        }
        if self.verify && by_filperf {
            return refuse("filperf's reads cannot be verified");
        }
        for backend in &self.backends {
            let advice = match (backend, self.destination) {
                (Backend::Cufile | Backend::AisioGpu | Backend::AisioP2p, Destination::Host) => {
                    "a GPU; give --destination gpu"
                }
                (Backend::AisioCpu, Destination::Gpu) => "host memory; leave out --destination",
                _ => continue,
            };
            return refuse(&format!("{} reads into {advice}", backend.name()));
        }
        Ok(self)
    }
}
