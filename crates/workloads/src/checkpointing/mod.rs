//! The checkpointing benchmark: ranks that stream their shards out, and later back in.

mod figures;
mod folder;
mod loader;
mod pass;
mod placement;
mod recipe;
pub mod run;
mod saver;
#[cfg(test)]
mod tests;

pub use recipe::Recipe;

use crate::Session;
use feedbench_core::Result;
use feedbench_core::record::Metrics;
use feedbench_plan::checkpointing::Workload;

pub fn datasize(workload: &Workload, session: &mut Session) -> Result<()> {
    let layout = &workload.layout;
    let (files, bytes) = layout.size();
    let of_rank = |rank| layout.rank_bytes(rank);
    session.record.metrics = Metrics::default()
        .with("files", files)
        .with("bytes", bytes)
        .with("parameters", layout.parameters())
        .with("rank_min_bytes", (0..layout.ranks).map(of_rank).min())
        .with("rank_max_bytes", (0..layout.ranks).map(of_rank).max())
        .with("space_bytes", bytes.saturating_mul(workload.writes));
    Ok(())
}
