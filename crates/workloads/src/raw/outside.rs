//! One measurement by an outside program.

use super::figures::{self, Sample};
use super::processors::Meter;
use crate::Session;
use crate::program::Call;
use feedbench_core::{Error, Result};
use feedbench_tools::{CONFIG, Order};
use std::io::Write;

pub fn measure(
    stage: &str,
    order: &Order,
    mut meter: Meter,
    session: &mut Session,
) -> Result<Sample> {
    let (job, invocation) = (order.job, order.invocation()?);
    let length = job.warm_up_seconds + job.seconds;
    let mut call = Call {
        name: order.point.engine.program().unwrap_or_default(),
        arguments: invocation.arguments,
        seconds: Some(length),
        patience_seconds: job.io_timeout_seconds,
    };
    session.record.plan["tool_command"] = call.shown().into();
    let config = tempfile::NamedTempFile::new()
        .and_then(|mut file| {
            file.write_all(invocation.config.unwrap_or_default().as_bytes()).map(|()| file)
        })
        .map_err(|error| Error::failed(format!("cannot write a temporary file: {error}")))?;
    for word in call.arguments.iter_mut().filter(|word| *word == CONFIG) {
        *word = config.path().display().to_string();
    }
    session.begin_stage(stage);
    let look = |seconds| meter.look((job.warm_up_seconds..length).contains(&seconds));
    let (found, whole_cores) = call.run(session, look, |output| order.parse(output))?;
    let rates = |iops: f64| figures::rates(Some(iops), order.point.block_bytes);
    let metrics = rates(found.iops)
        .with("operations", (found.iops * order.job.seconds).round() as u64)
        .with("latency_mean_seconds", found.latency_mean_seconds)
        .with("latency_p50_seconds", found.latency_p50_seconds)
        .with("latency_p99_seconds", found.latency_p99_seconds);
    Ok(Sample {
        metrics: figures::with_cost(metrics, found.cpu_cores.or(whole_cores), meter.hertz()),
        of_devices: found.iops_of_targets.into_iter().map(rates).collect(),
        account: None,
        seconds: order.job.seconds,
    })
}
