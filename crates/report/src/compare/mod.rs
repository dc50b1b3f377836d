//! Ratios between results with their uncertainty, and a refusal where the results are unlike.

mod likeness;
mod suites;
mod text;

pub use likeness::spread;

use crate::Entry;
use feedbench_core::metric::{Better, Metric, Unit};
use feedbench_core::record::{Doubt, Phase};
use feedbench_core::{Error, Result, stats};
use likeness::{refusals, settings, unlike_conditions};
use serde::Serialize;
use std::collections::BTreeMap;

/// Student's t for 95%, from one degree of freedom up; beyond these, 2.1 is close.
const STUDENT: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];

/// What a workload says of how its results are ranked.
#[derive(Default)]
pub struct Ranking {
    pub metrics: Vec<Metric>,
    /// The settings that decide what the work is. One counts by its whole dotted name, or by any
    /// part of that.
    pub defining: Vec<&'static str>,
    /// Why these results cannot be ranked, beside any difference in those settings.
    pub refusals: Vec<String>,
    pub cautions: Vec<String>,
}

impl Ranking {
    pub fn new(metrics: &[Metric], defining: &[&'static str]) -> Self {
        Self { metrics: metrics.into(), defining: defining.into(), ..Self::default() }
    }
}

/// The metric in those of the phases that count.
pub fn repeats_in<'a>(phases: impl Iterator<Item = &'a Phase>, metric: Metric) -> Vec<f64> {
    phases.filter(|phase| phase.counted).filter_map(|phase| phase.metrics.get(metric)).collect()
}

/// The results under one of the command's arguments: one, or repeats of one.
pub struct Side {
    pub name: String,
    pub entries: Vec<Entry>,
    /// What lies under it and is left out.
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Ratio {
    pub value: Option<f64>,
    /// To the first side's value.
    pub ratio: Option<f64>,
    /// Half the 95% interval of the ratio; null without repeats on both sides.
    pub uncertainty: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Figure {
    /// Such as `training search retinanet`, where the sides hold several.
    pub benchmark: Option<String>,
    pub metric: String,
    #[serde(skip)]
    unit: Unit,
    pub higher_is_better: bool,
    /// One for each side.
    pub sides: Vec<Ratio>,
}

#[derive(Debug, Default, Serialize)]
pub struct Comparison {
    pub schema: u32,
    pub sides: Vec<String>,
    /// Why they are not ranked. A benchmark that has any has no figures.
    pub refusals: Vec<String>,
    pub figures: Vec<Figure>,
    pub differences: BTreeMap<String, Vec<String>>,
    pub cautions: Vec<String>,
}

/// A result that is refused counts, so that its refusal can say what to do instead.
pub fn is_comparable(entry: &Entry) -> bool {
    let Ranking { metrics, refusals, .. } = entry.description.ranking(&[entry]);
    !entry.record.dry_run && (!metrics.is_empty() || !refusals.is_empty())
}

impl Figure {
    fn title(&self) -> String {
        let benchmark = self.benchmark.as_ref().map_or(String::new(), |name| format!("{name}: "));
        benchmark + &self.metric
    }
}

impl Side {
    /// Why its results cannot be pooled, if they cannot.
    fn mixture(&self) -> Option<String> {
        let own = settings(&self.entries[0].record);
        self.entries.iter().find_map(|entry| {
            let theirs = settings(&entry.record);
            let key = own
                .keys()
                .chain(theirs.keys())
                .find(|key| *key != "seed" && own.get(*key) != theirs.get(*key))?;
            Some(format!(
                "the results in {} are not repeats: they differ in {key}; name them one by one",
                self.name
            ))
        })
    }

    /// The figure, and half its 95% interval as a share of it.
    fn estimate(&self, metric: Metric) -> Option<(f64, Option<f64>)> {
        let values: Vec<f64> = self
            .entries
            .iter()
            .map(|entry| entry.record.metrics.get(metric))
            .collect::<Option<_>>()?;
        let samples = if let [only] = &self.entries[..] {
            only.description.repeats(&only.record, metric)
        } else {
            values.clone()
        };
        let margin = samples.len().checked_sub(2).and_then(|place| {
            let standard_error = stats::stdev(&samples)? / (samples.len() as f64 - 1.0).sqrt();
            stats::ratio(
                STUDENT.get(place).unwrap_or(&2.1) * standard_error,
                stats::mean(&samples)?,
            )
        });
        Some((stats::mean(&values)?, margin))
    }
}

impl Comparison {
    /// Each side has at least one comparable result.
    pub fn of(sides: &[Side]) -> Self {
        suites::compare(sides).unwrap_or_else(|| Self::of_one_benchmark(sides))
    }

    fn of_one_benchmark(sides: &[Side]) -> Self {
        let entries: Vec<&Entry> = sides.iter().flat_map(|side| &side.entries).collect();
        let each: Vec<_> = sides.iter().map(|side| settings(&side.entries[0].record)).collect();
        let is_one_kind = each.iter().all(|side| side["benchmark"] == each[0]["benchmark"]);
        let values = |key: &String| {
            each.iter().map(|side| side.get(key).cloned().unwrap_or("-".into())).collect::<Vec<_>>()
        };
        let keyed = each
            .iter()
            .flat_map(BTreeMap::keys)
            .filter(|_| is_one_kind)
            .map(|key| (key.clone(), values(key)));
        let figure = |metric: Metric| {
            let (base, base_margin) = sides[0].estimate(metric)?;
            let ratio = |side: &Side| {
                let (value, margin) = side.estimate(metric).unzip();
                let ratio = value.and_then(|value| stats::ratio(value, base));
                let margins =
                    base_margin.zip(margin.flatten()).filter(|_| !std::ptr::eq(side, &sides[0]));
                Ratio {
                    value,
                    ratio,
                    uncertainty: ratio.zip(margins).map(|(ratio, (a, b))| ratio * a.hypot(b)),
                }
            };
            Some(Figure {
                benchmark: None,
                metric: metric.key(),
                unit: metric.unit,
                higher_is_better: metric.better != Better::Lower,
                sides: sides.iter().map(ratio).collect(),
            })
        };
        let cautions = entries.iter().flat_map(|entry| {
            let doubts = entry.record.warnings.iter().filter(|it| it.code.doubt() > Doubt::None);
            let grouped = crate::warnings::grouped(doubts).into_iter();
            grouped.map(|(code, message)| {
                format!("{} has the warning {}: {message}", entry.source, code.name())
            })
        });
        let mut cautions: Vec<String> = cautions.chain(unlike_conditions(&entries)).collect();
        cautions.extend(
            sides
                .iter()
                .flat_map(|side| &side.problems)
                .map(|problem| format!("left out: {problem}")),
        );
        let first = entries[0];
        let mut of_its_workload = entries.clone();
        of_its_workload.retain(|entry| entry.record.workload == first.record.workload);
        let mut ranking = first.description.ranking(&of_its_workload);
        let is_ranked = !ranking.metrics.is_empty();
        let pooled = sides.iter().filter(|side| is_ranked && side.entries.len() > 1);
        cautions
            .extend(pooled.map(|side| {
                format!("{} is the mean of {} results", side.name, side.entries.len())
            }));
        if let Some(imported) = entries.iter().find(|entry| entry.record.is_imported()) {
            cautions.push(format!(
                "{} is in the reference's form; settings that it does not tell are not compared",
                imported.source
            ));
        }
        cautions.append(&mut ranking.cautions);
        let unlike =
            sides.iter().filter_map(Side::mixture).chain(refusals(&entries, &ranking.defining));
        let refusals: Vec<String> = unlike.filter(|_| is_ranked).chain(ranking.refusals).collect();
        Self {
            schema: 1,
            sides: sides.iter().map(|side| side.name.clone()).collect(),
            figures: ranking
                .metrics
                .into_iter()
                .filter(|_| refusals.is_empty())
                .filter_map(figure)
                .collect(),
            differences: keyed
                .filter(|(_, values)| values.iter().any(|value| *value != values[0]))
                .collect(),
            cautions,
            refusals,
        }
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

    /// The figures that are worse than `share` of the first side's, or missing. A time counts by its inverse.
    pub fn below(&self, share: f64) -> Vec<String> {
        let mut found = Vec::new();
        for figure in &self.figures {
            let base = figure.sides[0].value.unwrap_or(0.0);
            let holds = |value: f64| {
                if figure.higher_is_better { value >= share * base } else { share * value <= base }
            };
            let short = figure
                .sides
                .iter()
                .zip(&self.sides)
                .skip(1)
                .filter(|(side, _)| !side.value.is_some_and(holds));
            found.extend(short.map(|(_, name)| format!("{} of {name}", figure.title())));
        }
        found
    }
}
