//! Links the graph and lays it out with Microsoft's DiskANN crates, and says what that takes.

use crate::files::{fbin_bytes, write_fbin};
use crate::provider::{self, PLACEHOLDER};
use crate::{Watch, Workspace};
use diskann_providers::model::MAX_PQ_TRAINING_SET_SIZE;
use feedbench_core::Result;
use feedbench_core::units::MIB;
use feedbench_diskann::Build;
use feedbench_plan::vectors::Graph;
use std::sync::Arc;

pub use feedbench_diskann::{BLOCK_BYTES, CODES, LINKS, NODES, PIVOTS, VECTORS};

/// The memory of the process itself, and of the builder's file buffers.
const FIXED_BYTES: u64 = 192 * MIB;

#[derive(Clone, Copy, Debug)]
pub struct Blueprint {
    pub vectors: u64,
    pub dimension: u64,
    pub graph: Graph,
}

impl Blueprint {
    pub fn node_bytes(&self) -> u64 {
        4 * (self.dimension + 1 + self.graph.degree)
    }

    /// Returns how many bytes a search reads for one node.
    pub fn read_bytes(&self) -> u64 {
        self.node_bytes().next_multiple_of(BLOCK_BYTES)
    }

    pub fn nodes_bytes(&self) -> u64 {
        let in_one_read = self.read_bytes() / self.node_bytes();
        BLOCK_BYTES + self.vectors.div_ceil(in_one_read) * self.read_bytes()
    }

    /// Returns the size of the compressed vectors and their codebook, which a search holds in
    /// memory.
    pub fn codes_bytes(&self) -> u64 {
        self.vectors * self.graph.code_bytes_for(self.dimension) + 4 * 257 * self.dimension
    }

    /// Returns the memory of the graph and all vectors, with the builder's slack and its locks.
    fn whole_graph_bytes(&self) -> u64 {
        let links = 1.3 * 1.3 * 4.0 * self.graph.degree as f64;
        (1.1 * self.vectors as f64 * (links + 4.0 * self.dimension.next_multiple_of(8) as f64))
            as u64
    }

    /// With less than this, the graph is built in overlapping parts, which takes about twice as long.
    pub fn ample_memory(&self) -> u64 {
        self.least_memory().max(FIXED_BYTES + self.whole_graph_bytes() / 4 * 5 + MIB)
    }

    /// Dividing the vectors takes two samples of them, and merging the parts a map of all.
    pub fn least_memory(&self) -> u64 {
        let sample = fbin_bytes(self.vectors.min(MAX_PQ_TRAINING_SET_SIZE as u64), self.dimension);
        let few_parts = self.whole_graph_bytes() / 32;
        FIXED_BYTES + (sample / 2 * 5).max(32 * self.vectors).max(few_parts).max(16 * MIB)
    }

    /// Returns the peak use of the storage, without the vectors. Parts hold each vector twice.
    pub fn peak_bytes(&self, memory_bytes: u64) -> u64 {
        let links = 4 * self.vectors * (1 + self.graph.degree);
        let parts = 2 * (fbin_bytes(self.vectors, self.dimension) + links);
        let parts = if memory_bytes < self.ample_memory() { parts } else { 0 };
        self.codes_bytes() + links + self.nodes_bytes().max(parts)
    }

    /// Writes the links.
    pub fn link(
        &self,
        workspace: &Workspace,
        memory_bytes: u64,
        seed: u64,
        threads: usize,
        watch: &Arc<Watch>,
    ) -> Result<()> {
        // The builder's estimate leaves out its locks, and it only samples a part's size.
        self.link_within(
            workspace,
            memory_bytes.saturating_sub(FIXED_BYTES) / 5 * 4,
            seed,
            threads,
            watch,
        )
    }

    pub(crate) fn link_within(
        &self,
        workspace: &Workspace,
        graph_bytes: u64,
        seed: u64,
        threads: usize,
        watch: &Arc<Watch>,
    ) -> Result<()> {
        watch.begin("linking the graph", 0);
        // The builder samples the placeholder as thinly as it would the vectors, and needs 256
        // values.
        let rows = 512 * self.vectors.div_ceil(MAX_PQ_TRAINING_SET_SIZE as u64);
        write_fbin(
            &workspace.drafts.join(format!("{PLACEHOLDER}{VECTORS}")),
            (rows, 1),
            1,
            watch,
            |numbers, out| {
                out.iter_mut().zip(numbers).for_each(|(value, number)| *value = number as f32);
                Ok(())
            },
        )?;
        let build = Build {
            vectors: self.vectors as usize,
            dimension: self.dimension as usize,
            degree: self.graph.degree as usize,
            list_size: self.graph.build_list as usize,
            memory_bytes: graph_bytes,
            threads,
            seed,
        };
        provider::build_graph_only(workspace, watch, |provider| build.run(provider))
    }
}

/// Writes each vector beside its links.
pub fn lay_out(workspace: &Workspace, watch: &Arc<Watch>) -> Result<()> {
    watch.begin("laying the index out", 0);
    provider::with_files(workspace, &[VECTORS, LINKS], watch, feedbench_diskann::lay_out)
}
