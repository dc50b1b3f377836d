//! One measurement by an outside program.

use super::figures::{self, Sample};
use super::metric;
use super::processors::Meter;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::program::Call;
use feedbench_io::reactor::Totals;
use feedbench_tools::{CONFIG, Order};
use std::io::Write;

pub fn measure(stage: &str, order: &Order, mut meter: Meter, job: &mut Job) -> Result<Sample> {
    let options = order.options;
    let invocation = order.invocation()?;
    let length = options.warm_up_seconds + options.seconds;
    let mut call = Call {
        name: order.point.engine.program().unwrap_or_default(),
        arguments: invocation.arguments,
        seconds: Some(length),
        patience_seconds: options.io_timeout_seconds,
    };
    job.record.plan["tool_command"] = call.shown().into();
    let config = tempfile::NamedTempFile::new()
        .and_then(|mut file| {
            file.write_all(invocation.config.unwrap_or_default().as_bytes()).map(|()| file)
        })
        .map_err(|error| Error::failed(format!("cannot write a temporary file: {error}")))?;
    for word in call.arguments.iter_mut().filter(|word| *word == CONFIG) {
        *word = config.path().display().to_string();
    }
    job.begin_stage(stage);
    let look = |seconds| meter.look((options.warm_up_seconds..length).contains(&seconds));
    let (found, whole_cores) = call.run(job, look, |output| order.parse(output))?;
    if let Some(write_iops) = found.write_iops {
        // The kernel's counters can then be held against the program's own account.
        let bytes = |iops: f64| (iops * options.seconds) as u64 * order.point.block_bytes;
        let read_bytes = bytes(found.iops - write_iops);
        job.gauges().add(Totals {
            read_bytes,
            written_bytes: bytes(write_iops),
            ..Totals::default()
        });
    }
    let rates = |iops: f64| figures::rates(Some(iops), order.point.block_bytes);
    let metrics = rates(found.iops)
        .with(metric::OPERATIONS, (found.iops * order.options.seconds).round() as u64)
        .with(metric::LATENCY_MEAN_SECONDS, found.latency_mean_seconds)
        .with(metric::LATENCY_P50_SECONDS, found.latency_p50_seconds)
        .with(metric::LATENCY_P99_SECONDS, found.latency_p99_seconds);
    Ok(Sample {
        metrics: figures::with_cost(metrics, found.cpu_cores.or(whole_cores), meter.hertz()),
        of_devices: found.iops_of_targets.into_iter().map(rates).collect(),
        account: None,
        seconds: order.options.seconds,
        ..Sample::default()
    })
}
