//! The training benchmark: simulated accelerators that read batches and then compute.

mod catalog;
mod contents;
pub mod datagen;
mod epoch;
mod feeder;
mod formats;
mod naming;
mod order;
mod pieces;
mod pytorch;
mod reader;
mod recipe;
pub mod run;
mod script;
pub mod search;
mod steady;
mod steps;
#[cfg(test)]
mod tests;

pub use catalog::Catalog;
pub use contents::Contents;
pub use formats::raw as plain_framing;
pub use recipe::{MANIFEST, Recipe};

use crate::Session;
use feedbench_core::record::Metrics;
use feedbench_core::units::show_size;
use feedbench_core::{Error, Result};
use feedbench_plan::training::Datasize;

pub fn datasize(plan: &Datasize, session: &mut Session) -> Result<()> {
    let measured = session.host().memory_bytes;
    let memory = plan.host_memory_bytes.or(measured).ok_or_else(|| {
        Error::input("this host's memory is unknown; give --client-host-memory-in-gb")
    })?;
    if let Some(measured) = measured.filter(|&measured| measured > memory) {
        let message = format!(
            "This host has {}, more than was given. A run is judged by its clients' real memory.",
            show_size(measured as f64)
        );
        session.warn("memory_understated", message);
    }
    let (required, bytes) = plan.required(memory);
    session.record.metrics = Metrics::default()
        .with("files", required.files())
        .with("bytes", bytes)
        .with("files_for_memory", required.for_memory)
        .with("files_for_batches", required.for_batches)
        .with(
            "files_for_verdict",
            plan.accelerators.saturating_mul(plan.workload.files_for_verdict()),
        )
        .with("host_memory_bytes", memory)
        .with("demand_bytes_per_second", plan.workload.bytes_per_second(plan.accelerators));
    Ok(())
}
