//! The options of vector search that its index and its Milvus client read too.

use crate::keys::positive_seconds;
use crate::names::{choose, named};
use feedbench_core::{Error, Result};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::path::PathBuf;

pub const DIMENSIONS: RangeInclusive<u64> = 2..=32_768;

/// How many true neighbours are kept for each query, which bounds `top_k`.
pub const TRUTH_DEPTH: u64 = 100;

pub const USUAL_LIST: u64 = 200;

named!("distribution", #[derive(Default)] Distribution {
    #[default]
    Uniform = "uniform",
    Normal = "normal",
    Clustered = "clustered",
});

named!("metric", #[derive(Default)] Metric {
    #[default]
    Cosine = "cosine",
    L2 = "l2",
});

named!("index type", #[derive(Default)] IndexType {
    #[default]
    Diskann = "DISKANN",
    Hnsw = "HNSW",
    Aisaq = "AISAQ",
    Flat = "FLAT",
});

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

impl Graph {
    pub fn code_bytes_for(&self, dimension: u64) -> u64 {
        self.code_bytes.unwrap_or((dimension / 8).max(32)).min(dimension)
    }
}

/// A Milvus server. Its token comes from the environment, and is never part of a plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
