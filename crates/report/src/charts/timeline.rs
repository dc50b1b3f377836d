//! Rates over time, from a record's running totals.

use super::{Axis, MOST_POINTS, Plot, Scale, TIME, series};
use feedbench_core::record::{Point, Record};
use feedbench_core::units::show_rate;

/// A span of the run that lies within one timed stage, or between two.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub from: Point,
    pub to: Point,
}

impl Stretch {
    fn seconds(&self) -> f64 {
        self.to.seconds - self.from.seconds
    }

    /// Its middle, and the growth of a running total per second.
    pub fn slope(&self, total: fn(&Point) -> f64) -> (f64, f64) {
        let rate = (total(&self.to) - total(&self.from)) / self.seconds();
        (self.to.seconds.midpoint(self.from.seconds), rate)
    }
}

/// Covers all of the time series, with stretches of `least_seconds` or more where a stage is that
/// long. None reaches from a stage into a pause, whose time would lower the stage's rate.
pub fn stretches(record: &Record, least_seconds: f64) -> Vec<Stretch> {
    let points = &record.series.points;
    let length = points.last().map_or(0.0, |last| last.seconds);
    let least_seconds = least_seconds.max(length / MOST_POINTS as f64);
    let mut all: Vec<Stretch> = Vec::new();
    let mut from = Point::default();
    for stage in points.chunk_by(|a, b| a.stage == b.stage) {
        let end = stage[stage.len() - 1].seconds;
        for &to in stage {
            let is_long_enough = (to.seconds - from.seconds).min(end - to.seconds) >= least_seconds;
            if to.seconds > from.seconds && (is_long_enough || to.seconds == end) {
                all.push(Stretch { from, to });
                from = to;
            }
        }
    }
    all
}

/// The growth of a running total per second, over time; nothing if it never grew.
pub fn rates(record: &Record, total: fn(&Point) -> f64) -> Vec<(f64, f64)> {
    // Reactors publish their totals ten times a second, so shorter stretches would be ragged.
    let mut all = stretches(record, 1.0);
    // What other hosts moved is told late, and would make a spike of the moment between two stages.
    all.retain(|stretch| stretch.to.stage.is_some() || stretch.seconds() >= 0.2);
    // A pause has a point at each end, so that the line falls where the stage ends.
    let points_of = |stretch: &Stretch| match stretch.slope(total) {
        (_, 0.0) if stretch.to.stage.is_none() => {
            vec![(stretch.from.seconds, 0.0), (stretch.to.seconds, 0.0)]
        }
        point => vec![point],
    };
    let mut points: Vec<_> = all.iter().flat_map(points_of).collect();
    points.dedup();
    if points.iter().any(|point| point.1 > 0.0) { points } else { Vec::new() }
}

pub fn throughput(record: &Record) -> Option<Plot> {
    let lines = vec![
        series("Read", rates(record, |point| point.read_bytes as f64)),
        series("Write", rates(record, |point| point.write_bytes as f64)),
    ];
    let axes = [TIME, Axis { label: "", scale: Scale::Bytes, show: show_rate }];
    let note = "Completed transfers. Set-up and pauses are plotted as separate points. Buffered writes count before their fsync.";
    Plot::new("Throughput over time", note, axes, lines, &[])
}
