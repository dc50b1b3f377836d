//! How a training's checkpoints are shown.

use super::plan::Checkpoints;
use crate::training::metric::{self, Metric};
use feedbench_core::record::{Phase, Record};
use feedbench_core::units::{show_plural, show_seconds, show_size};
use feedbench_report::Card;
use feedbench_report::charts::{self, Axis, Plot, Scale};
use feedbench_report::summary::{Summary, joined};

pub const CARDS: [Card; 5] = [
    ("Checkpoint stall", metric::CHECKPOINT_STALL_SECONDS),
    ("Durable after", metric::CHECKPOINT_DURABLE_SECONDS),
    ("AU during checkpoints", metric::AU_DURING_CHECKPOINT_PERCENT),
    ("Checkpoint every", metric::BEST_CHECKPOINT_INTERVAL_SECONDS),
    ("Goodput", metric::GOODPUT_PERCENT),
];
/// The levels of the timeline, from the lowest.
const STATES: [&str; 3] = ["none", "writing", "stalled"];

/// Each figure that is there, with its words behind it.
fn figures<const N: usize>(summary: &Summary, all: [(Metric, &str); N]) -> Option<String> {
    joined(all.map(|(metric, words)| Some(format!("{} {words}", summary.shown(metric)?))))
}

pub fn rows(summary: &mut Summary) {
    let Some(plan) = Checkpoints::of(summary.record) else { return };
    let what = format!(
        "{}, {} from {}, {}",
        plan.writes.workload.model,
        show_size(plan.bytes() as f64),
        show_plural(plan.writes.workload.layout.ranks, "rank"),
        plan.checkpoint_mode,
    );
    let every = summary.shown(metric::CHECKPOINT_INTERVAL_SECONDS);
    let every = every.map(|time| format!("after each {time} of compute"));
    let count = summary.shown(metric::CHECKPOINTS_WRITTEN).map(|count| format!("{count} written"));
    summary.row("Checkpoints", joined([Some(what), every, count]));
    let times = [
        (metric::CHECKPOINT_STALL_SECONDS, "of stall"),
        (metric::CHECKPOINT_DURABLE_SECONDS, "until durable"),
        (metric::CHECKPOINT_WRITE_BYTES_PER_SECOND, "written"),
        (metric::CHECKPOINT_RESTORE_SECONDS, "to restore"),
    ];
    summary.row("  each", figures(summary, times));
    let whole = plan.scale().and_then(|scale| {
        let durable = summary.metric(metric::CHECKPOINT_WRITE_SECONDS)? / scale;
        Some(format!("a write would take {} (extrapolated)", show_seconds(durable)))
    });
    summary.row("  full size", whole);
    let shares = [
        (metric::AU_DURING_CHECKPOINT_PERCENT, "during checkpoints"),
        (metric::AU_OUTSIDE_CHECKPOINT_PERCENT, "outside them"),
        (metric::AU_WHOLE_INTERVAL_PERCENT, "over a whole interval"),
    ];
    summary.row("  AU", figures(summary, shares));
    if let Some(goodput) = plan.goodput(&summary.record.metrics) {
        goodput.summarize(plan.scale(), summary);
    }
}

/// When the steps stopped for a checkpoint, when they went on, and when it was durable.
fn times_of(phase: &Phase) -> Option<[f64; 3]> {
    let stopped = phase.metrics.get(metric::BEGAN_SECONDS)?;
    let stall = phase.metrics.get(metric::CHECKPOINT_STALL_SECONDS)?;
    Some([stopped, stopped + stall, stopped + phase.seconds])
}

fn timeline(record: &Record) -> Option<Plot> {
    let shown = record.phases_of("checkpoint").take(charts::MOST_POINTS / 6);
    let all: Vec<[f64; 3]> = shown.filter_map(times_of).collect();
    let mut changes = Vec::new();
    for (place, &[stopped, resumed, durable]) in all.iter().enumerate() {
        changes.push((stopped, 2.0));
        changes.extend((durable > resumed).then_some((resumed, 1.0)));
        let is_overtaken = all.get(place + 1).is_some_and(|next| next[0] < durable);
        changes.extend((!is_overtaken).then_some((durable, 0.0)));
    }
    let mut points = vec![(0.0, 0.0)];
    for (time, level) in changes {
        points.push((time, points[points.len() - 1].1));
        points.push((time, level));
    }
    let is_all = record.phases_of("checkpoint").count() == all.len();
    points.extend(is_all.then_some((record.elapsed_seconds, 0.0)));
    let show = |level: f64| STATES.get(level as usize).copied().unwrap_or_default().into();
    let axes = [charts::TIME, Axis { label: "", scale: Scale::Count, show }];
    let note = "While stalled, the accelerators stand still for a checkpoint. While writing, one is written beside their reads. The first 40 checkpoints are shown.";
    let line = charts::series("Checkpoint", points);
    Plot::new("Checkpoints over time", note, axes, vec![line], &[]).filter(|_| !all.is_empty())
}

pub fn plots(record: &Record) -> impl Iterator<Item = Plot> {
    let goodput = Checkpoints::of(record).and_then(|plan| plan.goodput(&record.metrics)?.plot());
    timeline(record).into_iter().chain(goodput)
}
