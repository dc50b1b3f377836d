//! GPU telemetry, below the summary of any run.

use super::{Summary, joined};
use crate::gpu::{Traffic, traffic};
use feedbench_core::metric::Unit;
use feedbench_core::record::Gpu;
use feedbench_core::units::{show_number, show_plural, show_rate};

const LABELS: [(&str, &str, Unit); 12] = [
    ("pcie_rx_bytes_per_second", "PCIe received", Unit::BytesPerSecond),
    ("pcie_tx_bytes_per_second", "PCIe sent", Unit::BytesPerSecond),
    ("graphics_active_percent", "Graphics engine", Unit::Percent),
    ("sm_active_percent", "SM activity", Unit::Percent),
    ("sm_occupancy_percent", "SM occupancy", Unit::Percent),
    ("dram_active_percent", "Memory activity", Unit::Percent),
    ("sm_clock_hertz", "SM clock", Unit::Hertz),
    ("memory_clock_hertz", "Memory clock", Unit::Hertz),
    ("throttle_reasons", "Throttle bits", Unit::Number),
    ("pcie_replays", "Replay counter", Unit::Number),
    ("pcie_generation", "Link generation", Unit::Number),
    ("pcie_lanes", "Link width", Unit::Number),
];

pub fn rows(summary: &mut Summary) {
    let Some(gpu) = &summary.record.gpu else { return };
    summary.gap();
    let watched = (gpu.samples > 0).then(|| {
        format!("{} by {}", show_plural(gpu.samples, "sample"), gpu.source.to_uppercase())
    });
    let share = gpu.transferring_percent.map(|share| format!("{share:.1}% of them transferring"));
    summary.row(&format!("GPU {}", gpu.index), joined([gpu.name.clone(), watched, share]));
    let reference = gpu.link_reference_bytes_per_second;
    summary.row("Link", reference.map(|rate| format!("{} by nvbandwidth", show_rate(rate))));
    for table in [link_table(&traffic(summary.record), reference), field_table(gpu)] {
        if table.len() > 1 {
            summary.gap();
            summary.table(table);
        }
    }
}

fn link_table(all: &[Traffic], reference: Option<f64>) -> Vec<Vec<String>> {
    let headings = ["On the link", "Payload", "Overhead", "Received", "Of the reference"];
    let headings =
        headings[..4 + usize::from(reference.is_some())].iter().map(|text| text.to_string());
    let row = |part: &Traffic| {
        let overhead = part.overhead().map_or("-".into(), show_rate);
        let share = reference.map(|rate| format!("{:.1}%", 100.0 * part.received / rate));
        let cells =
            [part.name.clone(), show_rate(part.payload), overhead, show_rate(part.received)];
        cells.into_iter().chain(share).collect()
    };
    std::iter::once(headings.collect()).chain(all.iter().map(row)).collect()
}

fn field_table(gpu: &Gpu) -> Vec<Vec<String>> {
    let rows = LABELS.iter().filter_map(|&(name, label, unit)| {
        let spread = gpu.fields.get(name)?;
        let cell = |value: f64| match name {
            "throttle_reasons" if value.fract() == 0.0 => format!("{:#x}", value as u64),
            "throttle_reasons" => show_number(value),
            _ => unit.show(value),
        };
        let cells = [spread.mean, spread.p95, spread.min, spread.max].map(cell);
        Some(std::iter::once(label.into()).chain(cells).collect())
    });
    let headings = ["While transferring", "Mean", "P95", "Min", "Max"].map(String::from);
    std::iter::once(headings.into()).chain(rows).collect()
}
