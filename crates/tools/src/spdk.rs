//! SPDK's bdevperf and spdk_nvme_perf.

use crate::table::{Parsed, add_up, figures, lines, place_of};
use crate::{CONFIG, Figures, Invocation, Order, words};
use feedbench_core::{Error, Result};
use feedbench_plan::io::Pattern;
use serde_json::json;

fn common(order: &Order) -> Result<String> {
    let point = order.point;
    if point.queues.is_some() {
        return Err(Error::input("it chooses its own queues, so leave out --queues"));
    }
    let depth = point.queue_depth;
    let size = point.block_bytes;
    let seconds = order.whole_seconds()?;
    let mut text = format!("-q {depth} -o {size} -t {seconds} -w {}", point.pattern.name());
    text.extend(
        (point.pattern == Pattern::RandomMix)
            .then(|| format!(" -M {}", order.options.read_percent)),
    );
    Ok(text)
}

pub fn bdevperf(order: &Order) -> Result<Invocation> {
    let attach = |((address, _), number): (&(String, u64), usize)| {
        let params =
            json!({ "name": format!("nvme{number}"), "trtype": "PCIe", "traddr": address });
        json!({ "method": "bdev_nvme_attach_controller", "params": params })
    };
    let controllers: Vec<_> = order.targets.iter().zip(0..).map(attach).collect();
    let config = json!({ "subsystems": [{ "subsystem": "bdev", "config": controllers }] });
    let arguments = words(&format!("-c {CONFIG} -m {} {}", order.cpu_mask(), common(order)?));
    Ok(Invocation { arguments, config: Some(config.to_string()) })
}

pub fn perf(order: &Order) -> Result<Invocation> {
    let mut arguments = words(&format!("-c {} {}", order.cpu_mask(), common(order)?));
    if order.options.warm_up_seconds > 0.0 {
        arguments.extend(words(&format!("-a {}", order.options.warm_up_seconds.ceil())));
    }
    for (address, _) in &order.targets {
        arguments.extend(["-r".into(), format!("trtype:PCIe traddr:{address}")]);
    }
    Ok(Invocation { arguments, config: None })
}

/// The rows between the last heading and its total, as their names and their other words.
fn table(output: &str) -> Parsed<Vec<(&str, Vec<&str>, &str)>> {
    let (_, table) = output.rsplit_once("Device Information").ok_or("has no table of results")?;
    let mut rows = Vec::new();
    for line in lines(table).skip(1).filter(|line| !line.trim_start().starts_with("Job:")) {
        let Some((name, rest)) = line.rsplit_once(':') else { continue };
        rows.push((name.trim(), rest.split_whitespace().collect(), line));
        if name.trim() == "Total" {
            return Ok(rows);
        }
    }
    Err("has no total".into())
}

pub fn parse_bdevperf(order: &Order, output: &str) -> Parsed<Figures> {
    let mut rows = table(output)?;
    let (_, total, line) = rows.pop().unwrap_or_default();
    let [iops, mebibytes, failed, timed_out, mean, _, _] = figures(&total, line)?;
    if failed + timed_out > 0.0 {
        return Err(format!("shows {failed} failures and {timed_out} time-outs a second"));
    }
    let row = |(name, words, line): &(&str, Vec<&str>, &str)| {
        // A namespace of the controller `nvme3` is `nvme3n1`.
        let number =
            name.strip_prefix("nvme").and_then(|rest| rest.split_once('n')?.0.parse().ok());
        let place = number.filter(|&place| place < order.targets.len());
        Ok((place.map_or_else(|| place_of(order, name), Ok)?, figures::<8>(words, line)?[1]))
    };
    let rows: Vec<_> = rows.iter().map(row).collect::<Parsed<_>>()?;
    let iops_of_targets = add_up(order, &rows, [iops, mebibytes])?;
    Ok(Figures {
        iops,
        latency_mean_seconds: Some(mean / 1e6),
        iops_of_targets,
        ..Figures::default()
    })
}

pub fn parse_perf(order: &Order, output: &str) -> Parsed<Figures> {
    let mut rows = table(output)?;
    let (_, total, line) = rows.pop().unwrap_or_default();
    let [iops, mebibytes, mean, _, _] = figures(&total, line)?;
    let row = |(name, words, line): &(&str, Vec<&str>, &str)| {
        let address = name.split(['(', ')']).nth(1).unwrap_or(name);
        Ok((place_of(order, address)?, figures::<5>(words, line)?[0]))
    };
    let rows: Vec<_> = rows.iter().map(row).collect::<Parsed<_>>()?;
    let iops_of_targets = add_up(order, &rows, [iops, mebibytes])?;
    Ok(Figures {
        iops,
        latency_mean_seconds: Some(mean / 1e6),
        iops_of_targets,
        ..Figures::default()
    })
}
