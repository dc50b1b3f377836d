//! Holds each system's results against a requirement.

use super::{Bound, Place, Requirement};
use crate::Entry;
use crate::compare::Side;
use crate::compare::estimate::Estimate;
use crate::compare::likeness::latest_repeats;
use crate::decision::doubts_about;
use crate::entry::{grouped, latest, pairs, varying_keys};
use crate::terminal::{printable, wrapped};
use crate::words::{listed, percentage, status_word};
use feedbench_core::record::Warning;
use feedbench_core::stats;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Met,
    NotMet,
    NotShown,
}

impl State {
    pub fn words(self) -> &'static str {
        match self {
            Self::Met => "met",
            Self::NotMet => "not met",
            Self::NotShown => "not shown",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub system: String,
    pub state: State,
    /// The share of the limit by which the tightest bound is met, or below 0 missed.
    pub margin: Option<f64>,
    /// For people: the figures with their margins, or why nothing is shown.
    pub message: String,
    /// The result that decided, or came nearest to it.
    pub result: Option<String>,
    /// What would show it.
    pub commands: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Assessment {
    pub name: String,
    pub outcomes: Vec<Outcome>,
}

/// A system's figure beside one bound.
struct Reading<'a> {
    bound: &'a Bound,
    value: f64,
    interval: Option<[f64; 2]>,
}

impl<'a> Reading<'a> {
    /// The worse of the latest result and the mean of its repeats counts, so that neither a lucky
    /// run nor a good past meets a requirement.
    fn of(bound: &'a Bound, repeats: &[&Entry]) -> Option<Self> {
        let read = |entry: &Entry| entry.description.reading(&entry.record, bound);
        let all: Vec<f64> = repeats.iter().filter_map(|entry| read(entry)).collect();
        let worse = if bound.is_least { f64::min } else { f64::max };
        let value = worse(read(latest(repeats))?, stats::mean(&all)?);
        let interval = Estimate::of(repeats, bound.metric).and_then(|it| it.interval());
        Some(Self { bound, value, interval })
    }

    fn is_met(&self) -> bool {
        self.bound.is_met_by(self.value)
    }

    fn margin(&self) -> Option<f64> {
        let sign = if self.bound.is_least { 1.0 } else { -1.0 };
        stats::ratio(sign * (self.value - self.bound.limit), self.bound.limit)
    }

    fn words(&self, entry: &Entry) -> String {
        let Bound { metric, limit, is_least } = *self.bound;
        let margin = self.margin().map_or(String::new(), |margin| {
            let side = match (self.is_met(), is_least) {
                (true, _) => "to spare",
                (false, true) => "short",
                (false, false) => "over",
            };
            format!(", {} {side}", percentage(margin.abs()))
        });
        let is_close = self.interval.is_some_and(|[low, high]| low < limit && limit < high);
        let noise = if is_close { ", which is within the noise" } else { "" };
        let label = entry.label_of(metric);
        format!(
            "{label}: {} (needs {}){margin}{noise}.",
            metric.show(self.value),
            self.bound.words()
        )
    }
}

/// Why a result cannot settle the requirement. A shortfall stands where all doubts could only have
/// flattered it.
fn objection(requirement: &Requirement, entry: &Entry) -> Option<String> {
    let Entry { record, description, .. } = entry;
    if !entry.has_storage() {
        return Some("null:// measures no storage".into());
    }
    if let Some(how) = description.shrinkage(record, Some(requirement)) {
        return Some(how);
    }
    let is_met = |bound| description.reading(record, bound).is_some_and(|it| bound.is_met_by(it));
    let is_met = requirement.bounds.iter().all(is_met);
    let mut doubts: Vec<&Warning> = doubts_about(&[entry]);
    doubts.retain(|warning| is_met || warning.code.may_understate());
    let codes: Vec<&str> = doubts.iter().map(|warning| warning.code.name()).collect();
    match codes[..] {
        [] if is_met => None,
        [] => description.excuse(record, requirement),
        [code] => Some(format!("it has the warning {code}")),
        _ => Some(format!("it has the warnings {}", listed(&codes))),
    }
}

/// Says that a result after `decided` was set aside, and why.
fn later_news(requirement: &Requirement, about: &[&Entry], decided: &Entry) -> Option<String> {
    let is_later = |it: &&&Entry| {
        it.record.started_at > decided.record.started_at && it.kind() == decided.kind()
    };
    about.iter().filter(is_later).find_map(|entry| {
        let why = match entry.is_completed() {
            true => objection(requirement, entry)?,
            false => format!("it is {}", status_word(&entry.record)),
        };
        Some(format!(" The later {} does not count: {why}.", entry.source))
    })
}

impl Outcome {
    fn not_shown(requirement: &Requirement, side: &Side, fitting: &[&Entry]) -> Self {
        let mut outcome = Self {
            system: side.title.clone(),
            state: State::NotShown,
            margin: None,
            message: "No completed result has these settings and figures.".into(),
            result: None,
            commands: requirement.description.commands(requirement, &Place::of(side)),
        };
        if !fitting.is_empty() {
            let repeats = latest_repeats(fitting);
            let entry = latest(&repeats);
            let readings = requirement.bounds.iter().filter_map(|it| Reading::of(it, &repeats));
            let figures: Vec<_> = readings.map(|it| it.bound.metric.show(it.value)).collect();
            let why = objection(requirement, entry).unwrap_or_default();
            outcome.message = format!("Its result of {} does not count: {why}.", listed(&figures));
            let whole = entry.description.extrapolation(&repeats);
            outcome.message.extend(whole.map(|sentence| format!(" {sentence}")));
            outcome.result = Some(entry.source.clone());
        }
        outcome
    }

    /// By the latest of these results, all of which count. `keys` are the traits to name.
    fn settled<'a>(
        requirement: &Requirement,
        side: &Side,
        entries: &[&'a Entry],
        keys: &[String],
    ) -> (Self, &'a Entry) {
        let repeats = latest_repeats(entries);
        let entry = latest(&repeats);
        let readings = requirement.bounds.iter().filter_map(|bound| Reading::of(bound, &repeats));
        let readings: Vec<Reading> = readings.collect();
        let mut sentences: Vec<String> = readings.iter().map(|it| it.words(entry)).collect();
        let traits = pairs(&entry.traits(), keys).join(", ");
        sentences.extend((!traits.is_empty()).then(|| format!("That is its best, with {traits}.")));
        let outcome = Self {
            system: side.title.clone(),
            state: if readings.iter().all(Reading::is_met) { State::Met } else { State::NotMet },
            margin: readings.iter().filter_map(Reading::margin).reduce(f64::min),
            message: sentences.join(" "),
            result: Some(entry.source.clone()),
            commands: Vec::new(),
        };
        (outcome, entry)
    }

    fn of(requirement: &Requirement, side: &Side) -> Self {
        let has_figures = |entry: &Entry| {
            let read = |bound| entry.description.reading(&entry.record, bound);
            requirement.bounds.iter().all(|bound| read(bound).is_some())
        };
        let mut about = side.entries.clone();
        about.retain(|entry| requirement.is_about(entry) && !entry.record.dry_run);
        let mut fitting = about.clone();
        fitting.retain(|entry| entry.is_completed() && has_figures(entry));
        let sound = fitting.iter().copied().filter(|entry| objection(requirement, entry).is_none());
        // The requirement leaves the other traits free, so any of their values may meet it.
        let groups = grouped(sound, Entry::traits);
        let keys = varying_keys(&groups.iter().map(|group| &group.0).collect::<Vec<_>>());
        let each = groups.iter().map(|group| Self::settled(requirement, side, &group.1, &keys));
        let merit = |it: &Self| (it.state == State::Met, it.margin);
        let best = each.reduce(|best, it| if merit(&it.0) > merit(&best.0) { it } else { best });
        let Some((mut outcome, entry)) = best else {
            return Self::not_shown(requirement, side, &fitting);
        };
        outcome.message.extend(later_news(requirement, &about, entry));
        outcome
    }
}

impl Assessment {
    pub(crate) fn of(requirement: &Requirement, systems: &[Side]) -> Self {
        let outcomes = systems.iter().map(|side| Outcome::of(requirement, side)).collect();
        Self { name: requirement.name.clone(), outcomes }
    }
}

/// For the terminal.
pub fn text(assessments: &[Assessment]) -> String {
    let mut out = String::new();
    for Assessment { name, outcomes } in assessments {
        out += &format!("{name}\n");
        for Outcome { system, state, message, commands, .. } in outcomes {
            out += &wrapped("  - ", &format!("{system}: {}. {message}", state.words()));
            out.extend(commands.iter().map(|command| format!("      {command}\n")));
        }
    }
    printable(&out)
}
