//! The plan of `vectordb run`.

use super::{Data, LONGEST_LIST, Place, TRUTH_DEPTH, USUAL_LIST, USUAL_RUNS, USUAL_TOP_K, within};
use feedbench_core::{Error, Result, units};
use feedbench_plan::Location;
use feedbench_plan::keys::positive_seconds;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// On `null://` the index is built on the spot and held in memory.
const NULL_VECTORS: u64 = 5000;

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
    pub batch_size: Option<u64>,
    pub runs: Option<u64>,
    pub run_seconds: Option<f64>,
    pub run_queries: Option<u64>,
    pub device: Option<PathBuf>,
    pub repeat_queries: bool,
    pub save_answers: bool,
    pub verify: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// The queries in each request to Milvus, if they are several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch_size: Option<u64>,
    pub runs: u64,
    /// A run ends at whichever of the two comes first.
    pub run_seconds: Option<f64>,
    pub run_queries: Option<u64>,
    /// The block device under a Milvus on this host.
    #[serde(serialize_with = "feedbench_plan::storage::serialize_path")]
    pub device: Option<PathBuf>,
    /// True if the runs cycle through the queries that have a ground truth, as those of 0.1.0 did.
    #[serde(default = "always")]
    pub repeat_queries: bool,
    pub save_answers: bool,
    pub verify: bool,
    #[serde(flatten)]
    pub place: Place,
}

fn always() -> bool {
    true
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
            batch_size: within("--batch-size", self.batch_size, 1..=1024)?.filter(|&size| size > 1),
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
            repeat_queries: self.repeat_queries || place.milvus.is_some(),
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
    fn a_recall_is_a_share_or_a_percentage() {
        assert_eq!(
            ["0.5", "50", "50%", "1", "1%"].map(|text| parse_recall(text).unwrap()),
            [50.0, 50.0, 50.0, 100.0, 1.0]
        );
        assert!(parse_recall("101").is_err() && parse_recall("0").is_err());
    }
}
