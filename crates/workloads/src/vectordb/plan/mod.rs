//! The vector database benchmark's plans.

mod place;
mod search;

pub use feedbench_plan::vectors::*;
pub use place::Place;
pub use search::{Run, SearchOptions, parse_recall};

use feedbench_core::{Error, Result};
use feedbench_plan::Location;
use feedbench_plan::keys::in_range;
use feedbench_plan::names::choose;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// The quantizer has 256 centres, and DiskANN's files count in 31 bits.
pub const VECTORS: RangeInclusive<u64> = 256..=2_000_000_000;
pub const QUERIES: RangeInclusive<u64> = 1..=100_000;
pub const LONGEST_LIST: u64 = 10_000;
pub const USUAL_DIMENSION: u64 = 1536;
pub const USUAL_QUERIES: u64 = 1000;
pub const USUAL_RUNS: u64 = 5;
pub const USUAL_TOP_K: u64 = 10;
pub const USUAL_SEED: u64 = 42;
/// Names, vectors and Milvus shards. The first is the default.
pub const PRESETS: [(&str, (u64, u64)); 2] = [("1m", (1_000_000, 1)), ("10m", (10_000_000, 10))];

fn within(flag: &str, count: Option<u64>, range: RangeInclusive<u64>) -> Result<Option<u64>> {
    count.map(|count| in_range(count, range).map_err(|error| error.within(flag))).transpose()
}

/// What the user said of the vectors. The rest comes from a file, a dataset or the defaults.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Data {
    pub vectors: Option<u64>,
    pub dimension: Option<u64>,
    pub queries: Option<u64>,
    pub distribution: Option<Distribution>,
    pub metric: Option<Metric>,
    pub seed: Option<u64>,
    #[serde(serialize_with = "feedbench_plan::storage::serialize_path")]
    pub vector_file: Option<PathBuf>,
    #[serde(serialize_with = "feedbench_plan::storage::serialize_path")]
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

/// What the user said of the graph.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Datasize {
    pub data: Data,
    pub graph: GraphOptions,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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
