//! Ratios between results with their uncertainty, and a refusal where the results are unlike.

pub(crate) mod estimate;
mod gate;
pub(crate) mod likeness;
mod ranking;
mod side;
mod suites;
pub(crate) mod systems;
mod text;

pub use gate::{Check, Gate, Verdict};
pub use likeness::spread;
pub use ranking::{Ranked, Ranking, repeats_in};
pub use side::{Side, name_by_systems};

use crate::Entry;
use crate::decision::Decision;
use estimate::Estimate;
use feedbench_core::metric::Better;
use feedbench_core::record::Doubt;
use feedbench_core::{Error, Result, stats};
use likeness::{refusals, settings, unlike_conditions};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Debug, Serialize)]
pub struct Ratio {
    pub value: Option<f64>,
    /// To the first side's value.
    pub ratio: Option<f64>,
    /// The ends of the ratio's 95% interval, and half its width; null where nothing tells them.
    pub interval: Option<[f64; 2]>,
    pub uncertainty: Option<f64>,
    #[serde(skip)]
    pub(crate) estimate: Option<Estimate>,
}

#[derive(Debug, Serialize)]
pub struct Figure {
    /// Such as `training search retinanet`, where the sides hold several.
    pub benchmark: Option<String>,
    pub metric: String,
    #[serde(skip)]
    pub(crate) ranked: Ranked,
    pub higher_is_better: bool,
    /// One for each side.
    pub sides: Vec<Ratio>,
}

#[derive(Debug, Default, Serialize)]
pub struct Comparison {
    pub schema: u32,
    pub sides: Vec<String>,
    /// What people call each side.
    pub systems: Vec<String>,
    /// Why they are not ranked. A benchmark that has any has no figures.
    pub refusals: Vec<String>,
    pub figures: Vec<Figure>,
    pub differences: BTreeMap<String, Vec<String>>,
    pub cautions: Vec<String>,
    #[serde(skip)]
    pub(crate) decisions: Vec<Decision>,
}

/// A result that is refused counts, so that its refusal can say what to do instead.
pub fn is_comparable(entry: &Entry) -> bool {
    let Ranking { metrics, refusals, .. } = entry.description.ranking(&[entry]);
    !entry.record.dry_run && (!metrics.is_empty() || !refusals.is_empty())
}

impl Figure {
    /// `None` if the first side lacks it.
    fn of(ranked: Ranked, sides: &[Side]) -> Option<Self> {
        let base = Estimate::of(&sides[0].entries, ranked.metric)?;
        let ratio = |(place, side): (usize, &Side)| {
            let estimate = Estimate::of(&side.entries, ranked.metric);
            let value = estimate.map(|estimate| estimate.value);
            let interval =
                estimate.filter(|_| place > 0).and_then(|it| it.interval_of_ratio(&base));
            Ratio {
                value,
                ratio: value.and_then(|value| stats::ratio(value, base.value)),
                interval,
                uncertainty: interval.map(|[low, high]| (high - low) / 2.0),
                estimate,
            }
        };
        Some(Self {
            benchmark: None,
            metric: ranked.metric.key(),
            higher_is_better: ranked.metric.better != Better::Lower,
            sides: sides.iter().enumerate().map(ratio).collect(),
            ranked,
        })
    }

    /// Names the benchmark before `words`, where the sides hold several.
    fn titled(&self, words: &str) -> String {
        self.benchmark.as_ref().map_or(words.into(), |name| format!("{name}: {words}"))
    }
}

fn differences(sides: &[Side]) -> BTreeMap<String, Vec<String>> {
    let each: Vec<_> = sides.iter().map(|side| settings(side.entries[0])).collect();
    if each.iter().any(|side| side["benchmark"] != each[0]["benchmark"]) {
        return BTreeMap::new();
    }
    let values = |key: String| {
        let values = each.iter().map(|side| side.get(&key).cloned().unwrap_or("-".into()));
        let values = values.collect();
        (key, values)
    };
    crate::entry::varying_keys(&each.iter().collect::<Vec<_>>()).into_iter().map(values).collect()
}

fn doubts_of(entry: &Entry) -> impl Iterator<Item = String> {
    let doubts = entry.record.warnings.iter().filter(|it| it.code.doubt() > Doubt::None);
    crate::warnings::grouped(doubts).into_iter().map(|(code, message)| {
        format!("{} has the warning {}: {message}", entry.source, code.name())
    })
}

impl Comparison {
    /// Each side has at least one comparable result. The metrics that `more` names are compared
    /// beside those that a workload ranks.
    pub fn of(sides: &[Side], more: &[&str]) -> Self {
        suites::compare(sides, more).unwrap_or_else(|| Self::of_one_benchmark(sides, more))
    }

    fn between(sides: &[Side]) -> Self {
        Self {
            schema: 1,
            sides: sides.iter().map(|side| side.name.clone()).collect(),
            systems: sides.iter().map(|side| side.title.clone()).collect(),
            ..Self::default()
        }
    }

    fn of_one_benchmark(sides: &[Side], more: &[&str]) -> Self {
        let entries: Vec<&Entry> = sides.iter().flat_map(|side| &side.entries).copied().collect();
        let first = entries[0];
        let mut of_its_workload = entries.clone();
        of_its_workload.retain(|entry| entry.record.workload == first.record.workload);
        let mut ranking = first.description.ranking(&of_its_workload);
        let is_ranked = !ranking.metrics.is_empty();
        for metric in more.iter().filter_map(|name| first.description.metric(name)) {
            if ranking.metrics.iter().all(|ranked| ranked.metric.key() != metric.key()) {
                ranking.metrics.push(Ranked::detail(first.label_of(metric), metric));
            }
        }

        let mut conditions = unlike_conditions(&entries);
        let problems = sides.iter().flat_map(|side| &side.problems);
        conditions.extend(problems.map(|problem| format!("left out: {problem}")));
        if let Some(imported) = entries.iter().find(|entry| entry.record.is_imported()) {
            conditions.push(format!(
                "{} is in the reference's form; settings that it does not record are not compared",
                imported.source
            ));
        }
        conditions.append(&mut ranking.cautions);
        let pooled = sides.iter().filter(|side| is_ranked && side.entries.len() > 1);
        let means = pooled
            .map(|side| format!("{} is the mean of {} results", side.name, side.entries.len()));
        let doubts = entries.iter().flat_map(|entry| doubts_of(entry));

        let unlike =
            sides.iter().filter_map(Side::mixture).chain(refusals(&entries, &ranking.defining));
        let refusals: Vec<String> = unlike.filter(|_| is_ranked).chain(ranking.refusals).collect();
        let ranked = ranking.metrics.into_iter().filter(|_| refusals.is_empty());
        let mut comparison = Self {
            figures: ranked.filter_map(|ranked| Figure::of(ranked, sides)).collect(),
            differences: differences(sides),
            cautions: doubts.chain(conditions.clone()).chain(means).collect(),
            refusals,
            ..Self::between(sides)
        };
        comparison.decisions = vec![Decision::of(sides, &comparison, conditions)];
        comparison
    }

    pub fn check_alike(&self) -> Result<()> {
        match self.refusals.first() {
            Some(why) => Err(Error::input(format!("these results cannot be ranked: {why}"))),
            None if self.figures.is_empty() => {
                Err(Error::input(format!("{} has no figure to compare", self.sides[0])))
            }
            None => Ok(()),
        }
    }
}
