//! The storage under test, and how the client reaches it.

use crate::keys::choose;
use feedbench_core::{Error, Result, units};
use serde::{Serialize, Serializer};
use std::path::PathBuf;
use std::str::FromStr;

const NULL_URI: &str = "null://";
/// Long enough for the fsync of a large file on slow storage.
const DEFAULT_IO_TIMEOUT_SECONDS: f64 = 300.0;
const SHORTEST_IO_TIMEOUT_SECONDS: f64 = 1.0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Null,
    /// One or more mounts of the same namespace.
    Mounts(Vec<PathBuf>),
}

impl Location {
    fn parse(data_dirs: Vec<PathBuf>) -> Result<Self> {
        let scheme = |dir: &PathBuf| Some(dir.to_str()?.split_once("://")?.0.to_lowercase());
        match data_dirs.iter().find_map(scheme).as_deref() {
            Some("null") if data_dirs.len() == 1 => Ok(Self::Null),
            Some("null") => Err(Error::input("null:// cannot be combined with another --data-dir")),
            Some(scheme) => {
                Err(Error::input(format!("--data-dir takes a path or {NULL_URI}, not {scheme}://")))
            }
            None if data_dirs.is_empty() || data_dirs.contains(&PathBuf::new()) => {
                Err(Error::input(format!("give --data-dir a folder on the storage, or {NULL_URI}")))
            }
            None => Ok(Self::Mounts(data_dirs)),
        }
    }

    pub fn paths(&self) -> &[PathBuf] {
        match self {
            Self::Null => &[],
            Self::Mounts(paths) => paths,
        }
    }
}

/// From `null://?latency=1ms`.
fn null_latency(dir: &std::path::Path) -> Result<Option<f64>> {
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
            Self::Mounts(paths) => serialize_paths(paths, serializer),
        }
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    #[default]
    Auto,
    IoUring,
    Threads,
}

impl FromStr for Engine {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let names = [("auto", Self::Auto), ("io-uring", Self::IoUring), ("threads", Self::Threads)];
        choose("engine", &text.replace('_', "-"), &names)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum IoMode {
    Direct,
    Buffered,
}

impl FromStr for IoMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        choose("I/O mode", text, &[("direct", Self::Direct), ("buffered", Self::Buffered)])
    }
}

/// As the user gave them.
#[derive(Clone, Debug, Default)]
pub struct StorageOptions {
    pub data_dirs: Vec<PathBuf>,
    pub engine: Engine,
    pub io_mode: Option<IoMode>,
    pub io_timeout_seconds: Option<f64>,
    pub cpus: Option<usize>,
    pub cpu_list: Option<Vec<usize>>,
    pub buffer_memory_bytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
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
    pub fn resolve(self, default_mode: IoMode) -> Result<Storage> {
        let io_timeout_seconds = self.io_timeout_seconds.unwrap_or(DEFAULT_IO_TIMEOUT_SECONDS);
        if io_timeout_seconds < SHORTEST_IO_TIMEOUT_SECONDS {
            let shortest = units::show_seconds(SHORTEST_IO_TIMEOUT_SECONDS);
            return Err(Error::input(format!("--io-timeout must be at least {shortest}")));
        }
        if self.cpus == Some(0) {
            return Err(Error::input("--cpus must be at least 1"));
        }
        Ok(Storage {
            null_latency_seconds: self
                .data_dirs
                .first()
                .map_or(Ok(None), |dir| null_latency(dir))?,
            location: Location::parse(self.data_dirs)?,
            engine: self.engine,
            io_mode: self.io_mode.unwrap_or(default_mode),
            io_timeout_seconds,
            cpus: self.cpus,
            cpu_list: self.cpu_list,
            buffer_memory_bytes: self.buffer_memory_bytes,
        })
    }
}
