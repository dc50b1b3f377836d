//! AiSIO's own back ends, through filperf. It finds a dataset by its folder's name, and shuffles in its own way.

use super::metric;
use super::plan::{Backend, Load};
use feedbench_core::Result;
use feedbench_core::record::Metrics;
use feedbench_harness::Job;
use feedbench_harness::program::Call;
use feedbench_tools::filperf::Request;
use std::path::Path;

pub const PROGRAM: &str = "filperf";

pub struct Dataset<'a> {
    pub folder: &'a Path,
    pub batches: u64,
    pub largest_file_bytes: Option<u64>,
}

/// Also returns the seconds that it measured.
pub fn load(
    plan: &Load,
    backend: Backend,
    dataset: &Dataset,
    job: &mut Job,
) -> Result<(Metrics, f64)> {
    let request = Request {
        device: plan.device.clone().unwrap_or_default(),
        dataset: dataset.folder.file_name().unwrap_or_default().to_string_lossy().into(),
        backend: backend.name().into(),
        batch_size: plan.batch_size,
        batches: dataset.batches,
        queue_depth: plan.queue_depth,
        max_file_bytes: plan.max_file_bytes.or(dataset.largest_file_bytes).unwrap_or(0),
    };
    job.begin_stage(backend.name());
    job.gpu_stretch();
    let call = Call {
        name: PROGRAM,
        arguments: request.arguments(),
        seconds: None,
        patience_seconds: plan.io_timeout_seconds,
    };
    let (found, cores) = call.run(job, |_| (), |output| request.parse(output))?;
    let metrics = Metrics::default()
        .with(metric::FILES_READ, request.batches * request.batch_size)
        .with(metric::READ_BYTES, (found.bytes_per_second * found.seconds).round() as u64)
        .with(metric::FILES_PER_SECOND, found.files_per_second)
        .with(metric::READ_BYTES_PER_SECOND, found.bytes_per_second)
        .with(metric::IOPS, found.iops)
        .with(metric::CPU_CORES, cores);
    Ok((metrics, found.seconds))
}
