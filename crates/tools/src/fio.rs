//! fio on io_uring, tuned with fixed buffers, registered files and batching. A queue is a job.

use crate::table::{Parsed, is_figure};
use crate::{Figures, Invocation, Order, words};
use feedbench_plan::IoMode;
use feedbench_plan::io::NULL_TARGET;
use serde_json::Value;

pub fn invocation(order: &Order) -> Invocation {
    let options = order.options;
    let point = order.point;
    let depth = point.queue_depth;
    let [run, ramp] = [options.seconds, options.warm_up_seconds].map(|s| (s * 1e3).round());
    let is_null = order.targets[0].0 == NULL_TARGET;
    let mut arguments = words(&format!(
        "--output-format=json --thread --time_based --runtime={run}ms --ramp_time={ramp}ms --rw={} \
         --rwmixread={} --bs={} --direct={} --norandommap --randrepeat=0 --lat_percentiles=1 \
         --allow_file_create=0 --iodepth={depth} --iodepth_batch_submit={depth} \
         --iodepth_batch_complete_min=1 --iodepth_batch_complete_max={depth} --ioengine={}",
        point.pattern.name(),
        point.pattern.read_percent(options.read_percent),
        point.block_bytes,
        u8::from(options.io_mode == IoMode::Direct),
        if is_null { "null" } else { "io_uring --fixedbufs --registerfiles" },
    ));
    arguments.extend(options.writes(point.pattern).then(|| "--refill_buffers".into()));
    let queues = point.all_queues() as usize;
    let devices = order.targets.len();
    for queue in 0..queues {
        let (path, bytes) = &order.targets[queue % devices];
        let cpu = order.cpus[queue % order.cpus.len()];
        let parts = if point.pattern.is_random() {
            1
        } else {
            (queues - queue % devices).div_ceil(devices)
        };
        let size = (bytes / parts as u64 / point.block_bytes).max(1) * point.block_bytes;
        let offset = (size * (queue / devices % parts) as u64).min(bytes - size);
        arguments.extend(words(&format!(
            "--name=q{queue} --cpus_allowed={cpu} --offset={offset} --size={size}"
        )));
        // In fio a colon parts two files.
        arguments.extend((!is_null).then(|| format!("--filename={}", path.replace(':', "\\:"))));
    }
    Invocation { arguments, config: None }
}

pub fn parse(order: &Order, output: &str) -> Parsed<Figures> {
    let start = output.find("{\n").ok_or("has no JSON")?;
    let report = serde_json::Deserializer::from_str(&output[start..]).into_iter::<Value>().next();
    let report = report.and_then(Result::ok).ok_or("is not whole JSON")?;
    let jobs =
        report["jobs"].as_array().filter(|jobs| jobs.len() as u64 == order.point.all_queues());
    let number = |of: &Value, path: &str| {
        let found = of.pointer(path).and_then(Value::as_f64).ok_or(format!("lacks {path}"))?;
        Some(found).filter(is_figure).ok_or(format!("has {found:e} as {path}"))
    };
    let mut figures =
        Figures { iops_of_targets: vec![0.0; order.targets.len()], ..Figures::default() };
    let mut waiting = 0.0;
    let mut cores = 0.0;
    let mut active = Vec::new();
    for (queue, job) in jobs.ok_or("has not one job for each queue")?.iter().enumerate() {
        if number(job, "/error")? != 0.0 {
            return Err(format!("shows the error {}", job["error"]));
        }
        cores += (number(job, "/usr_cpu")? + number(job, "/sys_cpu")?) / 100.0;
        *figures.write_iops.get_or_insert(0.0) += number(job, "/write/iops")?;
        for direction in [&job["read"], &job["write"]] {
            let iops = number(direction, "/iops")?;
            figures.iops += iops;
            figures.iops_of_targets[queue % order.targets.len()] += iops;
            waiting += iops * number(direction, "/lat_ns/mean")? / 1e9;
            active.extend((iops > 0.0).then_some(direction));
        }
    }
    // Percentiles cannot be added up.
    if let [only] = active[..] {
        figures.latency_p50_seconds = Some(number(only, "/lat_ns/percentile/50.000000")? / 1e9);
        figures.latency_p99_seconds = Some(number(only, "/lat_ns/percentile/99.000000")? / 1e9);
    }
    let latency_mean_seconds = feedbench_core::stats::ratio(waiting, figures.iops);
    Ok(Figures { latency_mean_seconds, cpu_cores: Some(cores), ..figures })
}
