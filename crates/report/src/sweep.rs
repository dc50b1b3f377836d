//! The variables and figures of raw I/O, and which points of a sweep are worth a row.

use feedbench_core::metric::{self, Metric};
use feedbench_core::record::{Metrics, Record, SweepPoint};
use feedbench_core::units::{show_count, show_plural, show_size};
use serde_json::Value;
use std::collections::HashSet;

pub type Settings = serde_json::Map<String, Value>;

pub struct Variable<'a> {
    pub key: &'a str,
    pub label: &'a str,
}

pub const VARIABLES: [Variable<'static>; 12] = [
    Variable { key: "engine", label: "Engine" },
    Variable { key: "pattern", label: "Pattern" },
    Variable { key: "block_bytes", label: "Block" },
    Variable { key: "queue_depth", label: "Depth" },
    Variable { key: "queues", label: "Queues" },
    Variable { key: "cpus", label: "CPUs" },
    Variable { key: "devices", label: "Devices" },
    Variable { key: "frequency", label: "Frequency" },
    Variable { key: "turbo", label: "Turbo" },
    Variable { key: "smt", label: "SMT" },
    Variable { key: "siblings", label: "Siblings" },
    Variable { key: "stress", label: "Stress" },
];

/// The headings and metrics of a table of points or devices.
const COLUMNS: [(&str, Metric); 5] = [
    ("IOPS", metric::IOPS),
    ("±", metric::IOPS_STDEV),
    ("Bandwidth", metric::BYTES_PER_SECOND),
    ("P99", metric::LATENCY_P99_SECONDS),
    ("CPU per I/O", metric::CPU_SECONDS_PER_IO),
];

impl Variable<'_> {
    pub fn of<'a>(&self, settings: &'a Settings) -> &'a Value {
        settings.get(self.key).unwrap_or(&Value::Null)
    }

    pub fn text(&self, value: &Value) -> String {
        match (value, value.as_u64()) {
            (_, Some(bytes)) if self.key == "block_bytes" => exact_size(bytes),
            (_, Some(count)) => show_count(count),
            (Value::Null, _) if self.key == "queues" => "auto".into(),
            (Value::Null, _) if VARIABLES.iter().any(|it| it.key == self.key) => "as found".into(),
            (Value::Null, _) => "not set".into(),
            (Value::Bool(on), _) => if *on { "on" } else { "off" }.into(),
            (Value::String(text), _) => text.clone(),
            _ => value.to_string(),
        }
    }

    /// As part of a sentence, such as `depth 32` or `2 CPUs`.
    pub fn phrase(&self, value: &Value) -> String {
        match (self.key, value.as_u64()) {
            ("engine" | "pattern" | "block_bytes", _) => self.text(value),
            ("queues" | "cpus" | "devices", Some(count)) => {
                let noun = if self.key == "cpus" { self.label } else { self.key };
                show_plural(count, noun.trim_end_matches('s'))
            }
            ("smt", _) => format!("SMT {}", self.text(value)),
            _ => format!("{} {}", self.label.to_lowercase(), self.text(value)),
        }
    }
}

/// Never rounded, so that two block sizes cannot look alike.
pub fn exact_size(bytes: u64) -> String {
    let mut units = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter();
    let (shift, unit) =
        units.find(|(shift, _)| bytes > 0 && bytes.trailing_zeros() >= *shift).unwrap_or((0, "B"));
    format!("{} {unit}", show_count(bytes >> shift))
}

pub fn is_knee(metrics: &Metrics) -> bool {
    metrics.get(metric::IS_KNEE) == Some(1.0)
}

/// Whether every target is `null://`.
pub fn moves_no_data(record: &Record) -> bool {
    !record.devices.is_empty() && record.devices.iter().all(|device| device.kind == "null")
}

/// The least and the most that a target was filled, of those that were sampled.
pub fn filled_percents(record: &Record) -> Option<(f64, f64)> {
    let sampled = || record.devices.iter().filter_map(|device| device.filled_percent);
    sampled().reduce(f64::min).zip(sampled().reduce(f64::max))
}

/// What the targets are, such as `2 × Acme 9, 1 × file`.
pub fn targets(record: &Record) -> Option<String> {
    let mut kinds: Vec<(String, u64)> = Vec::new();
    for device in &record.devices {
        let size = device.bytes.map(|bytes| format!(" ({})", show_size(bytes as f64)));
        let kind = match device.kind.as_str() {
            "null" => "null://".into(),
            kind => device.model.as_deref().unwrap_or(kind).to_owned() + &size.unwrap_or_default(),
        };
        match kinds.iter_mut().find(|known| known.0 == kind) {
            Some(known) => known.1 += 1,
            None => kinds.push((kind, 1)),
        }
    }
    let each: Vec<_> = kinds.iter().map(|(kind, count)| format!("{count} × {kind}")).collect();
    (!each.is_empty()).then(|| each.join(", "))
}

pub fn varying<'a>(
    all: impl Iterator<Item = &'a Settings> + Clone,
) -> Vec<&'static Variable<'static>> {
    let varies = |variable: &&Variable| {
        let mut values = all.clone().map(|settings| variable.of(settings));
        values.next().is_some_and(|first| values.any(|value| value != first))
    };
    VARIABLES.iter().filter(varies).collect()
}

fn bandwidth(point: &SweepPoint) -> f64 {
    point.metrics.get(metric::BYTES_PER_SECOND).unwrap_or(-1.0)
}

/// The first with the highest bandwidth.
pub fn best(points: &[SweepPoint]) -> Option<&SweepPoint> {
    let measured = points.iter().rev().filter(|point| bandwidth(point) >= 0.0);
    measured.max_by(|a, b| bandwidth(a).total_cmp(&bandwidth(b)))
}

/// The first with the most IOPS and, among those, the highest bandwidth. It differs from the best
/// only where block sizes do.
pub fn most_iops(points: &[SweepPoint]) -> Option<&SweepPoint> {
    let measured = points.iter().rev().filter_map(|it| Some((it.metrics.get(metric::IOPS)?, it)));
    let by_iops =
        measured.max_by(|a, b| a.0.total_cmp(&b.0).then(bandwidth(a.1).total_cmp(&bandwidth(b.1))));
    by_iops.map(|(_, point)| point)
}

/// Up to `most`, in the sweep's order. Room goes to the points with the most bandwidth and IOPS,
/// then to knees, then to the best of each engine, pattern and block size, and then to the fastest
/// of the rest.
pub fn notable(points: &[SweepPoint], most: usize) -> Vec<&SweepPoint> {
    let by_iops = most_iops(points);
    let mut places: Vec<usize> = (0..points.len()).collect();
    places.sort_by(|&a, &b| bandwidth(&points[b]).total_cmp(&bandwidth(&points[a])));
    let mut kinds = HashSet::new();
    let claim = |(rank, &place): (usize, &usize)| {
        let point = &points[place];
        let leads = kinds.insert([0, 1, 2].map(|at| VARIABLES[at].of(&point.settings)));
        ((rank > 0, !is_same(by_iops, point)), !is_knee(&point.metrics), !leads, rank, place)
    };
    let mut claims: Vec<_> = places.iter().enumerate().map(claim).collect();
    claims.sort_unstable();
    let mut kept: Vec<usize> = claims.iter().take(most).map(|claim| claim.4).collect();
    kept.sort_unstable();
    kept.into_iter().map(|place| &points[place]).collect()
}

fn is_same(leader: Option<&SweepPoint>, point: &SweepPoint) -> bool {
    leader.is_some_and(|leader| std::ptr::eq(leader, point))
}

/// Says in what a point leads, and whether it is a knee. `leaders` are from `best` and `most_iops`.
pub fn remark(point: &SweepPoint, leaders: [Option<&SweepPoint>; 2]) -> String {
    let lead = match leaders.map(|leader| is_same(leader, point)) {
        [true, true] => Some("best"),
        [true, false] => Some("most bandwidth"),
        [false, true] => Some("most IOPS"),
        [false, false] => None,
    };
    let remarks: Vec<&str> =
        lead.into_iter().chain(is_knee(&point.metrics).then_some("knee")).collect();
    remarks.join(", ")
}

/// A table of points or devices.
pub fn table(headings: &[&str], rows: Vec<(Vec<String>, &Metrics)>) -> Vec<Vec<String>> {
    crate::summary::grid(headings, &COLUMNS, rows)
}
