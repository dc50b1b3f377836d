//! `training datasize`.

use super::metric;
use super::plan::Datasize;
use feedbench_core::record::{Code, Metrics};
use feedbench_core::units::show_size;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;

pub fn datasize(plan: &Datasize, job: &mut Job) -> Result<()> {
    let measured = job.host().memory_bytes;
    let memory = plan.host_memory_bytes.or(measured).ok_or_else(|| {
        Error::input("this host's memory is unknown; give --client-host-memory-in-gb")
    })?;
    if let Some(measured) = measured.filter(|&measured| measured > memory) {
        let message = format!(
            "This host has {}, more than was given. A run is judged by its clients' real memory.",
            show_size(measured as f64)
        );
        job.warn(Code::MemoryUnderstated, message);
    }
    let (required, bytes) = plan.required(memory);
    job.record.metrics = Metrics::default()
        .with(metric::FILES, required.files())
        .with(metric::BYTES, bytes)
        .with(metric::FILES_FOR_MEMORY, required.for_memory)
        .with(metric::FILES_FOR_BATCHES, required.for_batches)
        .with(metric::FILES_FOR_VERDICT, plan.workload.files_for_verdict(plan.accelerators))
        .with(metric::HOST_MEMORY_BYTES, memory)
        .with(metric::DEMAND_BYTES_PER_SECOND, plan.workload.bytes_per_second(plan.accelerators));
    Ok(())
}
