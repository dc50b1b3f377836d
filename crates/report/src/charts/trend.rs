//! A system's figure over the results that it has had.

use super::{Axis, MOST_LINES, Plot, Scale, series};
use crate::Entry;
use crate::compare::likeness::{plan_of, work_of};
use crate::compare::{Ranked, systems};
use crate::entry::{grouped, latest};
use feedbench_core::metric::Unit;
use feedbench_core::units::{show_number, show_rate};

const MOST_CHARTS: usize = 24;
const MOST_RESULTS: usize = 1000;
/// Two results that are closer together are repeats, and tell no trend.
const LEAST_SECONDS: f64 = 3600.0;

fn unix_seconds(entry: &Entry) -> Option<f64> {
    let time: jiff::Timestamp = entry.record.started_at.parse().ok()?;
    Some(time.as_millisecond() as f64 / 1e3)
}

pub(super) fn show_time(unix_seconds: f64, form: &str) -> String {
    let time = jiff::Timestamp::from_second(unix_seconds as i64).unwrap_or_default();
    time.strftime(form).to_string()
}

/// The results that have the latest one's plan, in order, if they tell a trend. The hosts and the
/// version may have changed, since that is what a trend is watched for.
fn history<'a>(entries: &[&'a Entry]) -> Option<Vec<(f64, &'a Entry)>> {
    let plan = plan_of(latest(entries));
    let alike = entries.iter().filter(|entry| plan_of(entry) == plan);
    let mut all: Vec<_> = alike.filter_map(|&entry| Some((unix_seconds(entry)?, entry))).collect();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    all.drain(..all.len().saturating_sub(MOST_RESULTS));
    let span = all.last()?.0 - all[0].0;
    (span >= LEAST_SECONDS || all.len() > 2 && span > 0.0).then_some(all)
}

fn charts_of(entries: &[&Entry]) -> Vec<Plot> {
    let parties = systems::parties(entries);
    let histories = parties.iter().filter_map(|side| Some((&side.title, history(&side.entries)?)));
    let histories: Vec<_> = histories.take(MOST_LINES).collect();
    let newest = latest(entries);
    let chart = |Ranked { label, metric, .. }: Ranked| {
        let lines = histories.iter().map(|(name, history)| {
            let point =
                |(time, entry): &(f64, &Entry)| Some((*time, entry.record.metrics.get(metric)?));
            series(name, history.iter().filter_map(point))
        });
        let show = |time| show_time(time, "%Y-%m-%d %H:%M");
        let axes = [
            Axis { label: "Started, in UTC", scale: Scale::Time, show },
            match metric.unit {
                Unit::BytesPerSecond => Axis { label: "", scale: Scale::Bytes, show: show_rate },
                _ => Axis { label: "", scale: Scale::FromZero, show: show_number },
            },
        ];
        let note = "Each point is a result with the same settings as that system's latest result.";
        Plot::new(format!("{}: {label}", newest.title()), note, axes, lines.collect(), &[])
    };
    newest.headlines().into_iter().filter_map(chart).collect()
}

/// One for each headline of each piece of work that a system has done over time.
pub fn charts(entries: &[Entry]) -> Vec<Plot> {
    let ranked = entries.iter().filter(|it| it.is_completed() && !it.headlines().is_empty());
    let works = grouped(ranked, work_of);
    works.iter().flat_map(|(_, entries)| charts_of(entries)).take(MOST_CHARTS).collect()
}
