//! Which pictures a record gets, and their points.

use super::plot::{Axis, Plot, Scale, Series};
use feedbench_core::record::{Histogram, Metrics, Point, Record};
use feedbench_core::units::{show_count, show_number, show_rate, show_seconds};
use serde::Serialize;
use std::collections::BTreeMap;

/// More than a chart has room for.
const MOST_POINTS: usize = 240;
/// The page has this many colours.
const MOST_LINES: usize = 6;

const TIME: Axis = Axis {
    label: "Time since the start",
    scale: Scale::FromZero,
    show: |seconds| format!("{} s", show_number(seconds)),
};
const UTILIZATION: Axis = Axis { label: "AU", scale: Scale::Percent, show: percent };

fn percent(value: f64) -> String {
    crate::glossary::show("au_percent", value)
}

fn count(value: f64) -> String {
    if value.fract() == 0.0 { show_count(value as u64) } else { show_number(value) }
}

fn series(name: &str, points: impl IntoIterator<Item = (f64, f64)>) -> Series {
    Series { name: name.into(), points: points.into_iter().collect() }
}

pub fn plots(record: &Record) -> Vec<Plot> {
    let leading = [
        searches(record),
        user_search(record),
        recall_curve(record),
        ranks(record),
        throughput(record),
        utilization(record),
    ];
    leading.into_iter().flatten().chain(latencies(record)).collect()
}

/// The slope of a running total. Reactors publish theirs ten times a second, so stretches are a second at least.
fn slopes(record: &Record, total: fn(&Point) -> f64) -> Vec<(f64, f64)> {
    let points = &record.series.points;
    let length = points.last().map_or(0.0, |last| last.seconds);
    let stretch = (length / MOST_POINTS as f64).max(1f64.min(length / 4.0));
    let (mut from, mut found) = (Point::default(), Vec::new());
    for to in points {
        if to.seconds - from.seconds >= stretch {
            found.push((
                to.seconds.midpoint(from.seconds),
                (total(to) - total(&from)) / (to.seconds - from.seconds),
            ));
            from = *to;
        }
    }
    if found.iter().any(|point| point.1 > 0.0) { found } else { Vec::new() }
}

fn throughput(record: &Record) -> Option<Plot> {
    let lines = vec![
        series("Read", slopes(record, |point| point.read_bytes as f64)),
        series("Written", slopes(record, |point| point.write_bytes as f64)),
    ];
    let note = "Completed transfers, set-up and pauses included. Buffered writes count before their fsync.";
    Plot::new(
        "Throughput over time",
        note,
        [TIME, Axis { label: "", scale: Scale::Bytes, show: show_rate }],
        lines,
        None,
    )
}

fn threshold(record: &Record) -> Option<f64> {
    record.plan["au_threshold"].as_f64().map(|share| 100.0 * share)
}

fn utilization(record: &Record) -> Option<Plot> {
    let shares = slopes(record, |point| point.compute_seconds)
        .into_iter()
        .map(|(time, share)| (time, (100.0 * share).min(100.0)));
    let note = "The share of the time in which the simulated accelerators computed.";
    let line = series("AU", shares.filter(|_| record.workload == "training"));
    Plot::new(
        "Accelerator utilization over time",
        note,
        [TIME, UTILIZATION],
        vec![line],
        threshold(record),
    )
}

/// The trials that have both figures, in the order of the first.
fn curve<'a>(trials: impl Iterator<Item = &'a Metrics>, x: &str, y: &str) -> Vec<(f64, f64)> {
    let mut points: Vec<(f64, f64)> =
        trials.filter_map(|trial| trial.get(x).zip(trial.get(y))).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.total_cmp(&a.1)));
    points
}

fn searches(record: &Record) -> Option<Plot> {
    let mut models: Vec<&str> = record.trials.iter().map(|trial| trial.subject.as_str()).collect();
    models.dedup();
    let line = |model: &str| {
        let trials =
            record.trials.iter().filter(|trial| trial.subject == model).map(|trial| &trial.metrics);
        series(model, curve(trials, "accelerators", "au_percent"))
    };
    let axes = [Axis { label: "Accelerators", scale: Scale::Log, show: count }, UTILIZATION];
    let note = "Each point is a trial. Utilization falls once the accelerators ask for more than they get.";
    Plot::new(
        "The search",
        note,
        axes,
        models.into_iter().take(MOST_LINES).map(line).collect(),
        threshold(record),
    )
}

fn user_search(record: &Record) -> Option<Plot> {
    let points =
        curve(record.trials.iter().map(|trial| &trial.metrics), "users", "judged_p95_seconds");
    let axes = [
        Axis { label: "Users", scale: Scale::Log, show: count },
        Axis { label: "P95", scale: Scale::Log, show: show_seconds },
    ];
    let note = "Each point is a trial, and the dashed line the target.";
    Plot::new(
        "The search",
        note,
        axes,
        vec![series("P95", points)],
        record.plan["target"]["p95_seconds"].as_f64(),
    )
}

fn recall_curve(record: &Record) -> Option<Plot> {
    let points = curve(
        record.trials.iter().map(|trial| &trial.metrics),
        "recall_percent",
        "queries_per_second",
    );
    let axes = [
        Axis { label: "Recall", scale: Scale::Tight, show: percent },
        Axis { label: "Queries/s", scale: Scale::FromZero, show: count },
    ];
    let note = "Each point is a size of the search list. Compare speeds only at equal recall.";
    Plot::new("Queries against recall", note, axes, vec![series("Queries/s", points)], None)
}

fn ranks(record: &Record) -> Option<Plot> {
    let together = record.ranks.len().div_ceil(MOST_POINTS).max(1);
    let line = |(name, metric): (&str, &str)| {
        let slowest = record.ranks.chunks(together).enumerate().filter_map(|(group, ranks)| {
            let times = ranks
                .iter()
                .zip(group * together..)
                .filter_map(|(rank, number)| Some((number as f64, rank.get(metric)?)));
            times.max_by(|a, b| a.1.total_cmp(&b.1))
        });
        series(name, slowest)
    };
    let lines = [
        ("Write", "write_seconds"),
        ("Read", "read_seconds"),
        ("Fsync, within the write", "fsync_seconds"),
    ]
    .map(line);
    let axes = [
        Axis { label: "Rank", scale: Scale::FromZero, show: count },
        Axis { label: "", scale: Scale::FromZero, show: show_seconds },
    ];
    let note = "Means over the checkpoints. Where ranks are too many to draw, the slowest of each few stands for them.";
    Plot::new("Checkpoint time of each rank", note, axes, lines.into(), None)
}

/// The share at or below each time, at every percent and ever more finely in the tail.
fn cumulative(times: &Histogram) -> Vec<(f64, f64)> {
    let (mut below, mut points) = (0.0, Vec::<(f64, f64)>::new());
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

fn latencies(record: &Record) -> Vec<Plot> {
    let mut groups: BTreeMap<&str, Vec<Series>> = BTreeMap::new();
    for (name, times) in record.histograms.iter().filter(|(_, times)| times.max_seconds > 0.0) {
        let (head, rest) = name.split_once('_').unwrap_or_default();
        let is_group = head.starts_with("option") || record.workload == "quick";
        let (group, name) = if is_group { (head, rest) } else { ("", name.as_str()) };
        // These nearly repeat others, and stay in the record.
        if !(name == "read_device" || name == "write_device" || name == "request") {
            groups.entry(group).or_default().push(series(
                &name.trim_end_matches("_latency").replace('_', " "),
                cumulative(times),
            ));
        }
    }
    let axes = [
        Axis { label: "Latency", scale: Scale::Log, show: show_seconds },
        Axis { label: "Done within it", scale: Scale::Percent, show: percent },
    ];
    let note = match record.workload.as_str() {
        "io" | "dataset" => "Further left is faster.",
        _ => {
            "Further left is faster. Reactor lag is the client's own delay, by which the others can be too high."
        }
    };
    let plot = |(group, mut lines): (&str, Vec<Series>)| {
        lines.truncate(MOST_LINES);
        let title = if group.is_empty() {
            "Latency".into()
        } else {
            format!("Latency: {}", group.replace("option", "option "))
        };
        Plot::new(
            title,
            if group.starts_with("option") {
                "Of whole objects, and of each class's requests."
            } else {
                note
            },
            axes,
            lines,
            None,
        )
    };
    groups.into_iter().filter_map(plot).collect()
}

#[derive(Serialize)]
pub struct Bar {
    name: String,
    /// For each tier, its share in percent and its count.
    parts: Vec<(f64, String)>,
}

/// Where the KV cache's reads were served, and where its new objects went.
pub fn tiers(record: &Record) -> Vec<Bar> {
    let options = record.phases.iter().filter(|phase| phase.kind == "option");
    let bars = options.flat_map(|phase| ["reads", "writes"].map(|what| (phase, what)));
    let bar = |(phase, what): (&feedbench_core::record::Phase, &str)| {
        let counts = ["gpu", "memory", "storage"]
            .map(|tier| phase.metrics.get(&format!("{tier}_{what}")).unwrap_or(0.0));
        let all = Some(counts.iter().sum::<f64>()).filter(|&all| all > 0.0)?;
        Some(Bar {
            name: format!("{}, {what}", phase.name),
            parts: counts.map(|part| ((1e4 * part / all).round() / 100.0, count(part))).into(),
        })
    };
    bars.filter_map(bar).collect()
}
