//! Training's charts of accelerator utilization.

use super::metric;
use super::plan::Selection;
use feedbench_core::record::{Record, Trial};
use feedbench_report::charts::{self, Axis, Plot, Scale, Stretch};

const UTILIZATION: Axis = Axis { label: "AU", scale: Scale::Percent, show: charts::percent };
/// Compute time is counted step by step, so a shorter stretch would show that and not the storage.
const LEAST_STEPS: f64 = 20.0;

/// The plan's threshold, or for `quick` that of each model's preset.
fn thresholds<'a>(record: &Record, models: &[&'a str]) -> Vec<(&'a str, f64)> {
    let of_preset =
        |&model: &&'a str| Some((model, Selection::of(model, "b200").resolve().ok()?.au_threshold));
    let shares = match record.plan["au_threshold"].as_f64() {
        Some(share) => vec![("target", share)],
        None => models.iter().filter_map(of_preset).collect(),
    };
    shares.into_iter().map(|(name, share)| (name, 100.0 * share)).collect()
}

/// Leaves out set-up and each epoch's first step, as the figure does.
pub fn utilization(record: &Record) -> Option<Plot> {
    let step = record.plan["computation_seconds"].as_f64().unwrap_or(0.0);
    let stretches = charts::stretches(record, (LEAST_STEPS * step).max(1.0));
    let mut points = Vec::new();
    let mut seconds = 0.0;
    for (epoch, stage) in record.phases_of("epoch").zip(1..) {
        let own: Vec<&Stretch> = stretches.iter().filter(|it| it.to.stage == Some(stage)).collect();
        let began = own.first().map_or(seconds, |first| first.from.seconds);
        if own.len() > 2 {
            let slopes = own[1..].iter().map(|it| it.slope(|point| point.compute_seconds));
            points.extend(slopes.map(|(time, share)| (time, (100.0 * share).min(100.0))));
        } else {
            let whole = epoch.metrics.get(metric::AU_PERCENT);
            points.extend(whole.map(|percent| (began + epoch.seconds / 2.0, percent)));
        }
        seconds = began + epoch.seconds;
    }
    let note = "The share of the epochs' time in which the simulated accelerators computed. A short epoch is one point.";
    let line = charts::series("AU", points);
    let title = "Accelerator utilization over time";
    Plot::new(title, note, [charts::TIME, UTILIZATION], vec![line], &thresholds(record, &[]))
}

/// A search's utilization over time, in which only the trials have any.
pub fn trials(record: &Record) -> Option<Plot> {
    let point = |(trial, number): (&Trial, u32)| {
        Some((f64::from(number), trial.metrics.get(metric::AU_PERCENT)?))
    };
    let line = charts::series("AU", record.trials.iter().zip(1..).filter_map(point));
    let axes = [Axis { label: "Trial", scale: Scale::Count, show: charts::count }, UTILIZATION];
    let note = "The trials in the order in which they ran, each with its own number of accelerators. One holds only a few points above the target.";
    let title = "Accelerator utilization, trial by trial";
    Plot::new(title, note, axes, vec![line], &thresholds(record, &[]))
}

pub fn searches(record: &Record) -> Option<Plot> {
    let mut models: Vec<&str> = record.trials.iter().map(|trial| trial.subject.as_str()).collect();
    models.dedup();
    models.truncate(charts::MOST_LINES);
    let line = |&model: &&str| {
        let trials =
            record.trials.iter().filter(|trial| trial.subject == model).map(|trial| &trial.metrics);
        charts::series(model, charts::curve(trials, metric::ACCELERATORS, metric::AU_PERCENT))
    };
    let axes =
        [Axis { label: "Accelerators", scale: Scale::Log, show: charts::count }, UTILIZATION];
    let note = "Each point is a trial. Utilization falls once the accelerators ask for more than they get.";
    let lines = models.iter().map(line).collect();
    Plot::new("The search", note, axes, lines, &thresholds(record, &models))
}
