//! The charts that any record can have, and what workloads make their own from.

mod plot;
mod stacks;
mod timeline;
pub(crate) mod trend;

pub use plot::{Axis, Plot, Scale, Series};
pub use stacks::Stack;
pub use timeline::{Stretch, rates, stretches, throughput};

use feedbench_core::metric::{Metric, Unit};
use feedbench_core::record::{Histogram, Metrics, Record};
use feedbench_core::units::{show_number, show_seconds};

/// More than a chart has room for.
pub const MOST_POINTS: usize = 240;
/// The page has this many colours.
pub const MOST_LINES: usize = 6;

pub const TIME: Axis = Axis {
    label: "Time since the start",
    scale: Scale::FromZero,
    show: |seconds| format!("{} s", show_number(seconds)),
};

pub const REACTOR_NOTE: &str = "Further left is faster. Reactor lag is the delay of feedbench's own I/O threads; the other latencies can be too high by that much.";

pub fn percent(value: f64) -> String {
    Unit::Utilization.show(value)
}

pub fn count(value: f64) -> String {
    Unit::Number.show(value)
}

/// The throughput over time, and all latencies.
pub fn usual(record: &Record) -> Vec<Plot> {
    let latencies = latencies(record, "Latency", REACTOR_NOTE, |name| Some(name));
    throughput(record).into_iter().chain(latencies).collect()
}

pub fn series(name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Series {
    Series { name: name.into(), points: points.into_iter().collect() }
}

/// The trials that have both figures, in the order of the first.
pub fn curve<'a>(
    trials: impl Iterator<Item = &'a Metrics>,
    x: Metric,
    y: Metric,
) -> Vec<(f64, f64)> {
    let mut points: Vec<(f64, f64)> =
        trials.filter_map(|trial| trial.get(x).zip(trial.get(y))).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.total_cmp(&a.1)));
    points
}

/// The share at or below each time, at every percent and ever more finely in the tail.
fn cumulative(times: &Histogram) -> Vec<(f64, f64)> {
    let mut below = 0.0;
    let mut points = Vec::<(f64, f64)>::new();
    for &(edge, count) in &times.buckets {
        below += 100.0 * count as f64 / times.count as f64;
        if points.last().is_none_or(|last| below - last.1 >= ((100.0 - last.1) / 2.0).min(1.0))
            && points.len() < MOST_POINTS
        {
            // A wait of nothing has no place on this scale.
            points.push((edge.max(1e-6), below));
        }
    }
    points
}

/// Draws the histograms for which `label` gives a label.
pub fn latencies(
    record: &Record,
    title: &str,
    note: &'static str,
    label: impl Fn(&str) -> Option<&str>,
) -> Option<Plot> {
    let timed = record.histograms.iter().filter(|(_, times)| times.max_seconds > 0.0);
    let lines = timed.filter_map(|(name, times)| {
        let label = label(name)?.trim_end_matches("_latency").replace('_', " ");
        Some(series(&label, cumulative(times)))
    });
    let axes = [
        Axis { label: "Latency", scale: Scale::Log, show: show_seconds },
        Axis { label: "Done within it", scale: Scale::Percent, show: percent },
    ];
    Plot::new(title, note, axes, lines.take(MOST_LINES).collect(), &[])
}
