//! AiSIO's own back ends, through filperf. It finds a dataset by its folder's name, and shuffles in its own way.

use crate::Session;
use crate::program::Call;
use feedbench_core::Result;
use feedbench_core::record::Metrics;
use feedbench_plan::dataset::{Backend, Load};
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
    session: &mut Session,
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
    session.begin_stage(backend.name());
    session.gpu_stretch();
    let call = Call {
        name: PROGRAM,
        arguments: request.arguments(),
        seconds: None,
        patience_seconds: plan.io_timeout_seconds,
    };
    let (found, cores) = call.run(session, |_| (), |output| request.parse(output))?;
    let metrics = Metrics::default()
        .with("files_read", request.batches * request.batch_size)
        .with("read_bytes", (found.bytes_per_second * found.seconds).round() as u64)
        .with("files_per_second", found.files_per_second)
        .with("read_bytes_per_second", found.bytes_per_second)
        .with("iops", found.iops)
        .with("cpu_cores", cores);
    Ok((metrics, found.seconds))
}
