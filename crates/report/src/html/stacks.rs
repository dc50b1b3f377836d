//! Bars on one scale: back ends side by side, and a GPU's link against its reference.

use crate::gpu::{backends, reference, traffic};
use feedbench_core::record::Record;
use feedbench_core::units::{show_number, show_rate};
use serde::Serialize;

#[derive(Serialize)]
pub struct Stack {
    title: &'static str,
    note: &'static str,
    legend: Vec<&'static str>,
    bars: Vec<Bar>,
}

#[derive(Serialize)]
struct Bar {
    name: String,
    /// For each entry of the legend, its share of the longest bar in percent, and its figure.
    parts: Vec<(f64, String)>,
}

fn bars(rows: Vec<(String, Vec<f64>)>, show: fn(f64) -> String) -> Option<Vec<Bar>> {
    let longest =
        rows.iter().map(|row| row.1.iter().sum()).reduce(f64::max).filter(|&sum| sum > 0.0)?;
    let part = |value: f64| ((1e4 * value / longest).round() / 100.0, show(value));
    let bar = |(name, parts): (String, Vec<f64>)| Bar {
        name,
        parts: parts.into_iter().map(part).collect(),
    };
    Some(rows.into_iter().map(bar).collect())
}

pub fn of(record: &Record) -> Vec<Stack> {
    [comparison(record), link(record)].into_iter().flatten().collect()
}

fn comparison(record: &Record) -> Option<Stack> {
    let rows = backends(record).filter_map(|phase| {
        let rate = phase.metrics.get("files_per_second")?;
        Some((format!("{}: {} files/s", phase.name, show_number(rate)), vec![rate]))
    });
    Some(Stack {
        title: "Back ends",
        note: "Whole files a second, without the time to index them.",
        legend: vec!["Files/s"],
        bars: bars(rows.collect(), show_number).filter(|bars| bars.len() > 1)?,
    })
}

fn link(record: &Record) -> Option<Stack> {
    let row = |part: crate::gpu::Traffic| {
        let doubt = if part.overhead().is_none() { ", which is less than the payload" } else { "" };
        let name = format!("{}: {} received{doubt}", part.name, show_rate(part.received));
        (name, vec![part.payload, part.overhead().unwrap_or(0.0)])
    };
    let mut rows: Vec<_> = traffic(record).into_iter().map(row).collect();
    let mut legend = vec!["Payload", "Overhead"];
    if let Some(rate) = reference(record).filter(|_| !rows.is_empty()) {
        rows.push((format!("nvbandwidth: {}", show_rate(rate)), vec![0.0, 0.0, rate]));
        legend.push("Reference");
    }
    let note = "Overhead is what the GPU received on PCIe while transferring, less the payload.";
    Some(Stack { title: "The GPU's link", note, legend, bars: bars(rows, show_rate)? })
}
