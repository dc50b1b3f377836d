//! xNVMe's xnvmeperf, from the processor or from a CUDA kernel.

use crate::table::{Parsed, add_up, figures, lines, place_of};
use crate::{Figures, Invocation, Order, words};
use feedbench_core::{Error, Result};
use feedbench_plan::io::{Engine, Pattern};

pub fn invocation(order: &Order) -> Result<Invocation> {
    let point = order.point;
    let depth = point.queue_depth;
    let size = point.block_bytes;
    let seconds = order.whole_seconds()?;
    if !depth.is_power_of_two() || !size.is_power_of_two() {
        return Err(Error::input("it takes only powers of two as depth and block size"));
    }
    if point.pattern == Pattern::RandomMix {
        return Err(Error::input("it has no pattern randrw"));
    }
    // Its own default is one queue a device, and it refuses more processors than queues.
    let queues = point.all_queues() / point.devices;
    let (start, backend) = match point.engine {
        Engine::XnvmeCudaRun => ("cuda-run".into(), "upcie-cuda"),
        engine => (
            format!("run --cpumask {}", order.cpu_mask()),
            engine.name().trim_start_matches("xnvmeperf-"),
        ),
    };
    let mut arguments = words(&format!(
        "{start} --nqueues {queues} --qdepth {depth} --iosize {size} --runtime {seconds} --iopattern {} --be {backend}",
        point.pattern.name()
    ));
    // Older builds lack the flag, and take GPU 0.
    if order.gpu != 0 && ["upcie-cuda", "upcie-hip"].contains(&backend) {
        arguments.extend(["--gpu_id".into(), order.gpu.to_string()]);
    }
    arguments.extend(order.targets.iter().map(|target| target.0.clone()));
    Ok(Invocation { arguments, config: None })
}

pub fn parse(order: &Order, output: &str) -> Parsed<Figures> {
    let (_, table) = output.rsplit_once("(elapsed:").ok_or("has no table of results")?;
    let mut rows = Vec::new();
    for line in lines(table).skip(1) {
        let words: Vec<&str> = line.split_whitespace().collect();
        // The column of processors is absent when the GPU submits.
        let last_three =
            || figures::<3>(words.get(words.len().max(4) - 3..).unwrap_or_default(), line);
        match words[..] {
            [] | ["Device", ..] => {}
            [rule] if rule.starts_with(['=', '-']) => {}
            ["Total:", ..] => {
                let [iops, mebibytes, failed] = figures(&words[1..], line)?;
                if failed > 0.0 {
                    return Err(format!("shows {failed} failed requests"));
                }
                let iops_of_targets = add_up(order, &rows, [iops, mebibytes])?;
                return Ok(Figures { iops, iops_of_targets, ..Figures::default() });
            }
            [name, ..] => rows.push((place_of(order, name)?, last_three()?[0])),
        }
    }
    Err("has no total".into())
}
