//! The plans of AiSIO's file-based benchmarks.

mod shape;

pub use shape::Shape;

use crate::io::{Engine, Reach};
use crate::keys::{choose, in_range};
use crate::storage::serialize_path;
use crate::{Destination, IoMode, Location, Storage, StorageOptions};
use feedbench_core::{Error, Result, suggest};
use serde::Serialize;
use std::path::PathBuf;
use std::str::FromStr;

#[derive(Clone, Debug, Serialize)]
pub struct Wanted {
    #[serde(flatten)]
    pub shape: Shape,
    /// Under the data directory.
    pub folder: String,
    #[serde(skip)]
    pub storage: Storage,
}

#[derive(Clone, Debug, Serialize)]
pub struct Generate {
    pub datasets: Vec<Wanted>,
    pub writers: Option<u64>,
    /// The first dataset's.
    pub storage: Storage,
}

impl Generate {
    /// `defined` are those of the user's files, the later first. Without `names` all of them are made.
    pub fn new(
        names: &[String],
        defined: Vec<(Shape, Option<PathBuf>)>,
        scale: f64,
        writers: Option<u64>,
        options: StorageOptions,
    ) -> Result<Self> {
        if !(scale > 0.0 && scale <= 1.0) {
            return Err(Error::input(
                "--scale is the share of the classes to keep: above 0, and at most 1",
            ));
        }
        writers
            .map(|count| in_range(count, 1..=65_536).map_err(|e| e.within("--num-processes")))
            .transpose()?;
        let mut known: Vec<&str> = Vec::new();
        let typed = names
            .iter()
            .chain(defined.iter().map(|(shape, _)| &shape.name).filter(|_| names.is_empty()));
        typed.for_each(|name| {
            known.extend((!known.contains(&name.as_str())).then_some(name.as_str()))
        });
        let want = |name: &&str| {
            let own: Vec<&str> = defined.iter().map(|(shape, _)| shape.name.as_str()).collect();
            let (mut shape, path) = match defined.iter().find(|(shape, _)| shape.name == *name) {
                Some(found) => found.clone(),
                None if own.is_empty() => (Shape::preset(name)?, None),
                None => (
                    Shape::preset(name).map_err(|_| suggest::unknown("dataset", name, &own))?,
                    None,
                ),
            };
            shape.classes = ((shape.classes as f64 * scale).round() as u64).max(1);
            let (mut options, mut folder) = (options.clone(), shape.name.clone());
            if options.data_dirs.is_empty() {
                let path = path.and_then(|path| std::path::absolute(path).ok());
                let parts = path
                    .as_ref()
                    .and_then(|path| Some((path.parent()?, path.file_name()?.to_str()?)));
                let (parent, last) = parts.ok_or_else(|| {
                    Error::input(format!("give --data-dir, or a path for {name}"))
                })?;
                (options.data_dirs, folder) = (vec![parent.into()], last.into());
            }
            Ok(Wanted {
                shape,
                folder,
                storage: options.resolve(IoMode::Direct)?.refuse_bucket("dataset generate")?,
            })
        };
        let datasets: Vec<Wanted> = known.iter().map(want).collect::<Result<_>>()?;
        let first = datasets.first().ok_or_else(|| {
            Error::input("give --preset imagenetish, tiktokish or filesize8gib, or a --config-file that has [datasets.NAME]")
        })?;
        Ok(Self { storage: first.storage.clone(), datasets, writers })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    Posix,
    IoUring,
    Extent,
    Cufile,
    AisioCpu,
    AisioGpu,
    AisioP2p,
}

const BACKENDS: [(&str, Backend); 8] = [
    ("posix", Backend::Posix),
    ("io-uring", Backend::IoUring),
    ("extent", Backend::Extent),
    ("cufile", Backend::Cufile),
    ("aisio-cpu", Backend::AisioCpu),
    ("aisio-gpu", Backend::AisioGpu),
    ("aisio-p2p", Backend::AisioP2p),
    ("gds", Backend::Cufile),
];

impl FromStr for Backend {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        choose("back end", &text.replace('_', "-"), &BACKENDS)
    }
}

impl Backend {
    pub fn name(self) -> &'static str {
        BACKENDS.iter().find(|known| known.1 == self).map_or("", |known| known.0)
    }

    pub fn is_filperf(self) -> bool {
        matches!(self, Self::AisioCpu | Self::AisioGpu | Self::AisioP2p)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Load {
    #[serde(serialize_with = "serialize_path")]
    pub data_dir: Option<PathBuf>,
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
        crate::keys::positive_seconds("--io-timeout", self.io_timeout_seconds)?;
        if self.backends.is_empty() {
            self.backends.push(if self.extent_map.is_some() {
                Backend::Extent
            } else {
                Backend::IoUring
            });
        }
        let has =
            |wanted: fn(Backend) -> bool| self.backends.iter().any(|&backend| wanted(backend));
        let (by_extents, by_filperf) =
            (has(|backend| backend == Backend::Extent), has(Backend::is_filperf));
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
                "give --data-dir; or for a filesystem that is not mounted --device and --extent-map, which serve extent and \
                 the aisio back ends. Those alone also take --device with --data-dir NAME and --batches",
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
