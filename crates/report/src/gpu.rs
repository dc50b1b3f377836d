//! What crossed a GPU's link, beside the payload that a run counted.

use crate::charts::Stack;
use crate::sweep;
use feedbench_core::metric;
use feedbench_core::record::{Metrics, Phase, Record, SweepPoint};
use feedbench_core::units::show_rate;

/// More than a table or chart has room for.
const MOST_POINTS: usize = 24;

/// In bytes a second.
pub struct Traffic {
    pub name: String,
    pub payload: f64,
    pub received: f64,
}

impl Traffic {
    /// Unknown if the link saw less than the payload.
    pub fn overhead(&self) -> Option<f64> {
        (self.received >= self.payload).then_some(self.received - self.payload)
    }

    fn of(name: &str, metrics: &Metrics, received: Option<f64>) -> Option<Self> {
        let payload =
            metrics.get(metric::READ_BYTES_PER_SECOND).or(metrics.get(metric::BYTES_PER_SECOND))?;
        Some(Self {
            name: name.into(),
            payload,
            received: metrics.get(metric::GPU_PCIE_RX_BYTES_PER_SECOND).or(received)?,
        })
    }
}

pub fn mean(record: &Record, field: &str) -> Option<f64> {
    Some(record.gpu.as_ref()?.fields.get(field)?.mean)
}

pub fn reference(record: &Record) -> Option<f64> {
    record.gpu.as_ref()?.link_reference_bytes_per_second
}

/// Whether reads through this engine end in the GPU.
fn crosses_the_link(record: &Record, engine: Option<&str>) -> bool {
    let engine = engine.or(record.plan["engine"].as_str()).unwrap_or_default();
    record.plan["destination"] == "gpu"
        || engine.contains("cuda")
        || engine.starts_with("gdsio") && engine != "gdsio-cpu"
}

/// A back end's payload, like what was received, is that of the time in which the GPU transferred.
fn of_phase(phase: &Phase) -> Option<Traffic> {
    let whole = Traffic::of(&phase.name, &phase.metrics, None)?;
    // filperf's own clock leaves its start out already.
    let share = phase
        .metrics
        .get(metric::GPU_TRANSFERRING_PERCENT)
        .filter(|_| !phase.name.starts_with("aisio"));
    Some(Traffic { payload: whole.payload * 100.0 / share.unwrap_or(100.0), ..whole })
}

/// Of each point or phase that has its own telemetry, or else of the whole record.
pub fn traffic(record: &Record) -> Vec<Traffic> {
    let variables = sweep::varying(record.points.iter().map(|point| &point.settings));
    let crossing = |point: &&SweepPoint| {
        crosses_the_link(record, point.settings.get("engine").and_then(|name| name.as_str()))
    };
    let points = sweep::notable(&record.points, MOST_POINTS)
        .into_iter()
        .filter(crossing)
        .filter_map(|point| {
            let phrases =
                variables.iter().map(|variable| variable.phrase(variable.of(&point.settings)));
            Traffic::of(&phrases.collect::<Vec<_>>().join(", "), &point.metrics, None)
        });
    let crosses = crosses_the_link(record, None);
    let phases = record.phases.iter().filter(|_| crosses).filter_map(of_phase);
    let parts: Vec<Traffic> = points.chain(phases).take(MOST_POINTS).collect();
    // The headline figures of these are of one part, and the whole's telemetry is not.
    let is_mixed =
        record.points.len() + record.trials.len() > 1 || record.phases_of("backend").count() > 0;
    if !parts.is_empty() || is_mixed || !crosses {
        return parts;
    }
    let received = mean(record, "pcie_rx_bytes_per_second");
    Traffic::of("the run", &record.metrics, received).into_iter().collect()
}

pub(crate) fn link_chart(record: &Record) -> Stack {
    let bar = |part: Traffic| {
        let doubt = if part.overhead().is_none() { ", which is less than the payload" } else { "" };
        let name = format!("{}: {} received{doubt}", part.name, show_rate(part.received));
        (name, vec![part.payload, part.overhead().unwrap_or(0.0)])
    };
    let mut bars: Vec<_> = traffic(record).into_iter().map(bar).collect();
    let mut legend = vec!["Payload", "Overhead"];
    if let Some(rate) = reference(record).filter(|_| !bars.is_empty()) {
        bars.push((format!("nvbandwidth: {}", show_rate(rate)), vec![0.0, 0.0, rate]));
        legend.push("Reference");
    }
    let note = "Overhead is what the GPU received on PCIe while transferring, less the payload.";
    Stack::new("The GPU's link", note, legend).with_bars(bars, show_rate)
}
