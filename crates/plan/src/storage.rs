//! The storage under test, and how the client reaches it.

use crate::names::named;
use crate::uri::{Bucket, Parameters, Uri};
use feedbench_core::{Error, Result, units};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::path::{Path, PathBuf};

const NULL_URI: &str = "null://";
/// Long enough for the fsync of a large file on slow storage.
const DEFAULT_IO_TIMEOUT_SECONDS: f64 = 300.0;
const SHORTEST_IO_TIMEOUT_SECONDS: f64 = 1.0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Null,
    /// One or more mounts of the same namespace.
    Mounts(Vec<PathBuf>),
    Bucket(Box<Bucket>),
}

impl Location {
    pub fn parse(data_dirs: Vec<PathBuf>, access: &BucketAccess) -> Result<Self> {
        data_dirs.iter().try_for_each(|dir| crate::uri::refuse_mistyped_scheme(dir))?;
        if names_bucket(&data_dirs) {
            let [uri] = &data_dirs[..] else {
                return Err(Error::input(
                    "give a bucket once, and its servers with --data-endpoint",
                ));
            };
            let uri = Uri::without_credentials(&uri.to_string_lossy())?;
            let bucket = Bucket::new(&uri, &access.parameters, &access.endpoints)?;
            return Ok(Self::Bucket(Box::new(bucket.expect("these schemes name buckets"))));
        }
        if *access != BucketAccess::default() {
            return Err(Error::input(
                "--data-endpoint and --data-parameter need a bucket as --data-dir",
            ));
        }
        match scheme_of(&data_dirs).as_deref() {
            Some("null") if data_dirs.len() == 1 => Ok(Self::Null),
            Some("null") => Err(Error::input("null:// cannot be combined with another --data-dir")),
            Some(scheme) => Err(Error::input(format!(
                "--data-dir takes a path, {NULL_URI}, s3://, az://, gs:// or oci://, not {scheme}://"
            ))),
            None if data_dirs.is_empty() || data_dirs.contains(&PathBuf::new()) => {
                Err(Error::input(format!("give --data-dir a folder on the storage, or {NULL_URI}")))
            }
            None => Ok(Self::Mounts(data_dirs)),
        }
    }

    pub fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Null | Self::Bucket(_) => &[],
            Self::Mounts(paths) => paths,
        }
    }

    /// The folder of this name, through each mount or as a bucket's URI.
    pub fn folders(&self, name: &str) -> Vec<PathBuf> {
        let uri = self.bucket().map(|bucket| PathBuf::from(bucket.to_string()));
        self.paths().iter().chain(&uri).map(|root| root.join(name)).collect()
    }

    pub fn bucket(&self) -> Option<&Bucket> {
        if let Self::Bucket(bucket) = self { Some(bucket) } else { None }
    }
}

/// Links are followed, as far as the paths exist.
pub fn lies_within(inner: &Path, outer: &Path) -> bool {
    let real = |path: &Path| {
        let path = std::path::absolute(path).unwrap_or(path.into());
        let resolved =
            |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
        path.ancestors().find_map(resolved).unwrap_or(path.clone())
    };
    real(inner).starts_with(real(outer))
}

pub fn names_bucket(dirs: &[PathBuf]) -> bool {
    matches!(scheme_of(dirs).as_deref(), Some("s3" | "az" | "gs" | "oci"))
}

fn scheme_of(dirs: &[PathBuf]) -> Option<String> {
    dirs.iter().find_map(|dir| Some(dir.to_str()?.split_once("://")?.0.to_lowercase()))
}

/// How the bucket under test is reached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BucketAccess {
    pub endpoints: Vec<String>,
    pub parameters: Parameters,
}

/// From `null://?latency=1ms`.
fn null_latency(dir: &Path) -> Result<Option<f64>> {
    let dir = dir.to_string_lossy().to_lowercase();
    let Some(rest) = dir.strip_prefix(NULL_URI).filter(|rest| !rest.is_empty()) else {
        return Ok(None);
    };
    let time = rest.strip_prefix("?latency=").ok_or_else(|| {
        Error::input(format!("{NULL_URI} takes only a latency, as in {NULL_URI}?latency=1ms"))
    })?;
    units::parse_seconds(time).map(Some)
}

impl Serialize for Location {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.collect_seq([NULL_URI]),
            Self::Bucket(bucket) => serializer.collect_seq([bucket.to_string()]),
            Self::Mounts(paths) => serialize_paths(paths, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Location {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(Vec::deserialize(deserializer)?, &BucketAccess::default())
            .map_err(serde::de::Error::custom)
    }
}

/// Serde refuses a path that is not UTF-8, which must not cost the record.
pub fn serialize_paths<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

pub fn serialize_path<S: Serializer>(
    path: &Option<PathBuf>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

named!("engine", #[derive(Default)] Engine {
    #[default]
    Auto = "auto",
    IoUring = "io-uring",
    Threads = "threads",
});

named!("I/O mode", IoMode {
    Direct = "direct",
    Buffered = "buffered",
});

named!("destination",
/// The memory that reads end in.
#[derive(Default)] Destination {
    #[default]
    Host = "host",
    Gpu = "gpu",
});

/// As the user gave them.
#[derive(Clone, Debug, Default)]
pub struct StorageOptions {
    pub data_dirs: Vec<PathBuf>,
    pub access: BucketAccess,
    pub engine: Engine,
    pub io_mode: Option<IoMode>,
    pub io_timeout_seconds: Option<f64>,
    pub cpus: Option<usize>,
    pub cpu_list: Option<Vec<usize>>,
    pub buffer_memory_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Storage {
    #[serde(rename = "data_dirs")]
    pub location: Location,
    /// How long `null://` takes over each transfer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub null_latency_seconds: Option<f64>,
    pub engine: Engine,
    pub io_mode: IoMode,
    pub io_timeout_seconds: f64,
    pub cpus: Option<usize>,
    pub cpu_list: Option<Vec<usize>>,
    pub buffer_memory_bytes: Option<u64>,
}

impl StorageOptions {
    /// Makes the options of two places. Where only one is a bucket, each gets those that apply to it.
    pub fn for_both(self, dirs: [Vec<PathBuf>; 2]) -> [Self; 2] {
        let is_mixed = names_bucket(&dirs[0]) != names_bucket(&dirs[1]);
        dirs.map(|data_dirs| match (is_mixed, names_bucket(&data_dirs)) {
            (false, _) => Self { data_dirs, ..self.clone() },
            (true, true) => Self { data_dirs, engine: Engine::Auto, io_mode: None, ..self.clone() },
            (true, false) => Self { data_dirs, access: BucketAccess::default(), ..self.clone() },
        })
    }

    pub fn resolve(self, default_mode: IoMode) -> Result<Storage> {
        let io_timeout_seconds = self.io_timeout_seconds.unwrap_or(DEFAULT_IO_TIMEOUT_SECONDS);
        if io_timeout_seconds < SHORTEST_IO_TIMEOUT_SECONDS {
            let shortest = units::show_seconds(SHORTEST_IO_TIMEOUT_SECONDS);
            return Err(Error::input(format!("--io-timeout must be at least {shortest}")));
        }
        if self.cpus == Some(0) {
            return Err(Error::input("--cpus must be at least 1"));
        }
        let null_latency_seconds =
            self.data_dirs.first().map_or(Ok(None), |dir| null_latency(dir))?;
        let location = Location::parse(self.data_dirs, &self.access)?;
        if location.bucket().is_some() && (self.engine != Engine::Auto || self.io_mode.is_some()) {
            return Err(Error::input(
                "a bucket is reached over HTTP, so it has no --engine or --io-mode",
            ));
        }
        Ok(Storage {
            location,
            null_latency_seconds,
            engine: self.engine,
            io_mode: self.io_mode.unwrap_or(default_mode),
            io_timeout_seconds,
            cpus: self.cpus,
            cpu_list: self.cpu_list,
            buffer_memory_bytes: self.buffer_memory_bytes,
        })
    }
}

impl Storage {
    /// The size nearest to `wanted` in which objects of up to `largest_bytes` can be written.
    pub fn write_size(&self, wanted: u64, largest_bytes: u64) -> u64 {
        self.location.bucket().map_or(wanted, |bucket| bucket.part_bytes(wanted, largest_bytes))
    }

    /// Nothing reads ahead or writes behind, so overlap has to come from the workload.
    pub fn is_unbuffered(&self) -> bool {
        self.io_mode == IoMode::Direct || self.location.bucket().is_some()
    }

    pub fn refuse_bucket(self, command: &str) -> Result<Self> {
        if self.location.bucket().is_some() {
            return Err(Error::input(format!(
                "{command} needs a filesystem, and cannot work on a bucket"
            )));
        }
        Ok(self)
    }
}
