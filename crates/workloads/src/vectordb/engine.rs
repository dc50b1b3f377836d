//! What the two back ends have in common.

use feedbench_core::Result;
use feedbench_core::clock::Nanos;
use feedbench_harness::Job;
use feedbench_harness::diagnosis::FileRig;
use feedbench_harness::effort::Effort;
use feedbench_harness::measure::Measurement;
use feedbench_harness::site::Site;
use feedbench_vectors::query_run::{MakeQuery, QueryRun, QueryStats};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What the walks through an embedded index did.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Steps {
    pub hops: u64,
    pub cache_hits: u64,
    /// For each hop, the time of its slowest read.
    pub storage_wait: Nanos,
}

impl Steps {
    pub fn add(&mut self, more: Self) {
        self.hops += more.hops;
        self.cache_hits += more.cache_hits;
        self.storage_wait += more.storage_wait;
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reads {
    pub count: u64,
    pub bytes: u64,
}

/// One timed run, on all hosts. What a back end cannot see is `None`.
#[derive(Clone, Default)]
pub struct Pass {
    pub query_stats: QueryStats,
    pub effort: Effort,
    pub reads: Option<Reads>,
    pub steps: Option<Steps>,
}

pub trait Engine {
    /// What makes queries that do not repeat, unless the back end keeps MLPerf's cycle.
    fn query_maker(&self) -> Option<MakeQuery> {
        None
    }

    /// Ends the runs, and returns what can probe the storage under them.
    fn into_rig(self: Box<Self>, _site: &Site) -> Option<FileRig> {
        None
    }

    /// Asks queries until the run is over. A run that fails gives no figures.
    fn run(
        &mut self,
        stage: String,
        query_run: &Arc<QueryRun>,
        measurement: &mut Measurement,
        job: &mut Job,
    ) -> Result<Pass>;
}
