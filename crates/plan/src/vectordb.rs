//! The vector database benchmark's plans.

use crate::keys::{choose, in_range, plain_name, positive_seconds};
use crate::{IoMode, Location, Storage, StorageOptions};
use feedbench_core::{Error, Result, units};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

/// The quantizer has 256 centres, and DiskANN's files count in 31 bits.
pub const VECTORS: RangeInclusive<u64> = 256..=2_000_000_000;
pub const DIMENSIONS: RangeInclusive<u64> = 2..=32_768;
pub const QUERIES: RangeInclusive<u64> = 1..=100_000;
/// How many true neighbours are kept for each query, which bounds `top_k`.
pub const TRUTH_DEPTH: u64 = 100;
pub const LONGEST_LIST: u64 = 10_000;
pub const USUAL_DIMENSION: u64 = 1536;
pub const USUAL_QUERIES: u64 = 1000;
pub const USUAL_RUNS: u64 = 5;
pub const USUAL_TOP_K: u64 = 10;
pub const USUAL_SEED: u64 = 42;
/// Names, vectors and Milvus shards. The first is the default.
pub const PRESETS: [(&str, (u64, u64)); 2] = [("1m", (1_000_000, 1)), ("10m", (10_000_000, 10))];
/// On `null://` the index is built on the spot and held in memory.
const NULL_VECTORS: u64 = 5000;
const USUAL_LIST: u64 = 200;

/// An enum whose values are typed and stored by name. The first is the default.
macro_rules! named {
    ($what:literal, $kind:ident, $first:ident = $first_name:literal $(, $value:ident = $name:literal)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $kind {
            #[default]
            #[serde(rename = $first_name)]
            $first,
            $(#[serde(rename = $name)] $value,)*
        }

        impl $kind {
            pub fn name(self) -> &'static str {
                match self {
                    Self::$first => $first_name,
                    $(Self::$value => $name,)*
                }
            }
        }

        impl FromStr for $kind {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                choose($what, text, &[($first_name, Self::$first) $(, ($name, Self::$value))*])
            }
        }
    };
}

named!(
    "distribution",
    Distribution,
    Uniform = "uniform",
    Normal = "normal",
    Clustered = "clustered"
);
named!("metric", Metric, Cosine = "cosine", L2 = "l2");
named!("index type", IndexType, Diskann = "DISKANN", Hnsw = "HNSW", Aisaq = "AISAQ", Flat = "FLAT");

fn within(flag: &str, count: Option<u64>, range: RangeInclusive<u64>) -> Result<Option<u64>> {
    count.map(|count| in_range(count, range).map_err(|error| error.within(flag))).transpose()
}

/// What the user said of the vectors. The rest comes from a file, a dataset or the defaults.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Data {
    pub vectors: Option<u64>,
    pub dimension: Option<u64>,
    pub queries: Option<u64>,
    pub distribution: Option<Distribution>,
    pub metric: Option<Metric>,
    pub seed: Option<u64>,
    #[serde(serialize_with = "crate::storage::serialize_path")]
    pub vector_file: Option<PathBuf>,
    #[serde(serialize_with = "crate::storage::serialize_path")]
    pub query_file: Option<PathBuf>,
}

impl Data {
    pub fn checked(mut self, preset: Option<&str>) -> Result<Self> {
        if let Some(preset) = preset {
            self.vectors = self.vectors.or(Some(choose("preset", preset, &PRESETS)?.0));
            self.dimension = self.dimension.or(Some(USUAL_DIMENSION));
        }
        within("--num-vectors", self.vectors, VECTORS)?;
        within("--dimension", self.dimension, DIMENSIONS)?;
        within("--num-queries", self.queries, QUERIES)?;
        Ok(self)
    }
}

/// How the graph is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Graph {
    pub degree: u64,
    pub build_list: u64,
    /// Of each compressed vector; by default one for every eight dimensions.
    pub code_bytes: Option<u64>,
}

impl Default for Graph {
    fn default() -> Self {
        Self { degree: 64, build_list: USUAL_LIST, code_bytes: None }
    }
}

/// What the user said of the graph.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct GraphOptions {
    pub degree: Option<u64>,
    pub build_list: Option<u64>,
    pub code_bytes: Option<u64>,
}

impl GraphOptions {
    pub fn new(
        degree: Option<u64>,
        build_list: Option<u64>,
        code_bytes: Option<u64>,
    ) -> Result<Self> {
        Ok(Self {
            degree: within("--max-degree", degree, 4..=512)?,
            build_list: within("--build-list", build_list, 4..=LONGEST_LIST)?,
            code_bytes: within("--pq-bytes", code_bytes, 1..=*DIMENSIONS.end())?,
        })
    }

    /// The rest comes from `base`.
    pub fn over(self, base: Graph) -> Graph {
        Graph {
            degree: self.degree.unwrap_or(base.degree),
            build_list: self.build_list.unwrap_or(base.build_list),
            code_bytes: self.code_bytes.or(base.code_bytes),
        }
    }
}

impl Graph {
    pub fn code_bytes_for(&self, dimension: u64) -> u64 {
        self.code_bytes.unwrap_or((dimension / 8).max(32)).min(dimension)
    }
}

/// A Milvus server. Its token comes from the environment, and is never part of a plan.
#[derive(Clone, Debug, Serialize)]
pub struct Milvus {
    pub uri: String,
    #[serde(serialize_with = "crate::storage::serialize_path")]
    pub ca_file: Option<PathBuf>,
    pub stage_timeout_seconds: f64,
}

impl Milvus {
    pub fn new(uri: &str, ca_file: Option<PathBuf>, stage_timeout_seconds: f64) -> Result<Self> {
        if uri.contains(['@', '?']) {
            return Err(Error::input("--milvus takes no credentials; put them in MILVUS_TOKEN"));
        }
        let (scheme, place) = uri.trim().split_once("://").unwrap_or(("http", uri.trim()));
        let scheme =
            choose("scheme", scheme, &[("http", "http"), ("https", "https"), ("tcp", "http")])?;
        let place = place.trim_end_matches('/');
        if place.is_empty() || place.contains('/') {
            return Err(Error::input("--milvus takes http://HOST:PORT or https://HOST:PORT"));
        }
        if ca_file.is_some() && scheme == "http" {
            return Err(Error::input("--milvus-ca needs an https:// address"));
        }
        let has_port = place.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
        let port = if has_port || scheme == "https" { "" } else { ":19530" };
        let stage_timeout_seconds = positive_seconds("--stage-timeout", stage_timeout_seconds)?;
        Ok(Self { uri: format!("{scheme}://{place}{port}"), ca_file, stage_timeout_seconds })
    }
}

/// Where a dataset lies, and what searches it.
#[derive(Clone, Debug, Serialize)]
pub struct Place {
    /// Names the dataset's folder, and the collection.
    pub collection: String,
    /// `None` for the embedded index.
    pub milvus: Option<Milvus>,
    pub storage: Storage,
}

impl Place {
    pub fn new(collection: &str, milvus: Option<Milvus>, storage: StorageOptions) -> Result<Self> {
        let (collection, storage) =
            (plain_name(collection)?, storage.resolve(IoMode::Direct)?.refuse_bucket("vectordb")?);
        let is_identifier = collection.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !collection.starts_with(|c: char| c.is_ascii_digit());
        if milvus.is_some() && !is_identifier {
            return Err(Error::input(
                "Milvus takes letters, digits and '_' in --collection, a digit not first",
            ));
        }
        if milvus.is_some() && storage.location == Location::Null {
            return Err(Error::input(
                "with --milvus, --data-dir is a folder for the vectors and their ground truth",
            ));
        }
        Ok(Self { collection, milvus, storage })
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Datasize {
    pub data: Data,
    pub graph: GraphOptions,
}

#[derive(Clone, Debug, Serialize)]
pub struct Datagen {
    pub data: Data,
    pub graph: GraphOptions,
    pub build_memory_bytes: Option<u64>,
    pub index_type: IndexType,
    pub shards: Option<u64>,
    /// Replace an earlier dataset, index or collection of feedbench's that differs.
    pub force: bool,
    pub verify: bool,
    #[serde(flatten)]
    pub place: Place,
}

impl Datagen {
    pub fn of(data: Data, graph: GraphOptions, place: Place) -> Self {
        let (build_memory_bytes, index_type, shards, force, verify) = Default::default();
        Self { data, graph, build_memory_bytes, index_type, shards, force, verify, place }
    }

    pub fn checked(self) -> Result<Self> {
        within("--num-shards", self.shards, 1..=64)?;
        if self.place.storage.location == Location::Null {
            return Err(Error::input(
                "null:// needs no datagen; `vectordb run` builds a small index for it",
            ));
        }
        if self.place.milvus.is_none() && self.index_type != IndexType::Diskann {
            return Err(Error::input(format!(
                "--index-type {} needs --milvus",
                self.index_type.name()
            )));
        }
        Ok(self)
    }

    pub fn shards_for(&self, vectors: u64) -> u64 {
        let preset = PRESETS.iter().rfind(|(_, (size, _))| vectors >= *size).unwrap_or(&PRESETS[0]);
        self.shards.unwrap_or(preset.1.1)
    }
}

/// `95`, `95%` or `0.95`, as a percentage.
pub fn parse_recall(text: &str) -> Result<f64> {
    let (digits, has_sign) =
        text.trim().strip_suffix('%').map_or((text, false), |digits| (digits, true));
    match units::parse_number(digits)? {
        share if share > 0.0 && share <= 1.0 && !has_sign => Ok(100.0 * share),
        percent if percent > 0.0 && percent <= 100.0 => Ok(percent),
        _ => Err(Error::input("give a recall above 0 and up to 100%")),
    }
}

/// As the user gave them.
#[derive(Clone, Debug, Default)]
pub struct SearchOptions {
    pub top_k: Option<u64>,
    pub lists: Vec<u64>,
    pub target_recall_percent: Option<f64>,
    pub beam_width: Option<u64>,
    pub cached_nodes: Option<u64>,
    pub concurrency: Option<u64>,
    pub runs: Option<u64>,
    pub run_seconds: Option<f64>,
    pub run_queries: Option<u64>,
    pub device: Option<PathBuf>,
    pub save_answers: bool,
    pub verify: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Run {
    /// What the dataset must be like.
    pub data: Data,
    pub top_k: u64,
    /// The sizes of the search list, rising. The last gives the headline.
    pub lists: Vec<u64>,
    pub target_recall_percent: Option<f64>,
    pub beam_width: u64,
    pub cached_nodes: u64,
    pub concurrency: u64,
    pub runs: u64,
    /// A run ends at whichever of the two comes first.
    pub run_seconds: Option<f64>,
    pub run_queries: Option<u64>,
    /// The block device under a Milvus on this host.
    #[serde(serialize_with = "crate::storage::serialize_path")]
    pub device: Option<PathBuf>,
    pub save_answers: bool,
    pub verify: bool,
    #[serde(flatten)]
    pub place: Place,
}

impl SearchOptions {
    pub fn resolve(self, mut data: Data, place: Place) -> Result<Run> {
        let top_k = within("--search-limit", self.top_k, 1..=TRUTH_DEPTH)?.unwrap_or(USUAL_TOP_K);
        let mut lists = if self.lists.is_empty() { vec![USUAL_LIST] } else { self.lists };
        lists.sort_unstable();
        lists.dedup();
        for &list in &lists {
            within("--search-list", Some(list), top_k..=LONGEST_LIST)?;
        }
        if place.storage.location == Location::Null {
            data.vectors = within("on null://, --num-vectors", data.vectors, 0..=1_000_000)?
                .or(Some(NULL_VECTORS));
        }
        let seconds = self.run_seconds.or(self.run_queries.is_none().then_some(60.0));
        Ok(Run {
            data,
            top_k,
            target_recall_percent: self.target_recall_percent,
            beam_width: within("--beam-width", self.beam_width, 1..=128)?.unwrap_or(4),
            cached_nodes: self.cached_nodes.unwrap_or(0),
            // Milvus gets the reference's one client.
            concurrency: within("--concurrency", self.concurrency, 1..=16_384)?
                .unwrap_or(if place.milvus.is_some() { 1 } else { 64 }),
            runs: within("--runs", self.runs, 1..=1000)?.unwrap_or(if lists.len() > 1 {
                1
            } else {
                USUAL_RUNS
            }),
            lists,
            run_seconds: seconds
                .map(|seconds| positive_seconds("--duration", seconds))
                .transpose()?,
            run_queries: within("--queries", self.run_queries, 1..=1 << 50)?,
            device: self.device,
            save_answers: self.save_answers,
            verify: self.verify,
            place,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_address_is_completed_and_never_holds_a_secret() {
        let uri = |text| Milvus::new(text, None, 1.0).map(|server| server.uri);
        for (typed, meant) in [
            ("db", "http://db:19530"),
            ("tcp://db:1/", "http://db:1"),
            ("[::1]", "http://[::1]:19530"),
            ("HTTPS://db", "https://db"),
        ] {
            assert_eq!(uri(typed).unwrap(), meant);
        }
        assert!(!uri("http://root:secret@db").unwrap_err().to_string().contains("secret"));
    }

    #[test]
    fn a_recall_is_a_share_or_a_percentage() {
        assert_eq!(
            ["0.5", "50", "50%", "1", "1%"].map(|text| parse_recall(text).unwrap()),
            [50.0, 50.0, 50.0, 100.0, 1.0]
        );
        assert!(parse_recall("101").is_err() && parse_recall("0").is_err());
    }
}
