//! Whether figures fell below a share of the baseline's, for CI.

use super::estimate::is_clear;
use super::{Comparison, Figure, Ratio, Side};
use crate::words::percentage;
use feedbench_core::metric::Better;
use feedbench_core::{Error, Result, suggest};
use serde::Serialize;

const USUAL_SHARE: f64 = 0.95;

pub struct Gate {
    /// For each metric that has none of its own.
    pub share: Option<f64>,
    /// Without any, the headlines are gated.
    pub metrics: Vec<(String, Option<f64>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Held,
    /// The interval has room both for no change and for a fall below the share.
    TooFewRepeats,
    Fell,
    Missing,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub benchmark: Option<String>,
    pub metric: String,
    pub side: String,
    pub share: f64,
    pub verdict: Verdict,
    /// For people.
    pub message: String,
}

impl Check {
    pub fn fails(&self) -> bool {
        matches!(self.verdict, Verdict::Fell | Verdict::Missing)
    }
}

/// Returns the verdict, and its reason.
fn judge(figure: &Figure, side: &Ratio, share: f64) -> (Verdict, String) {
    let Some((value, base)) = side.value.zip(figure.sides[0].value) else {
        return (Verdict::Missing, "was not measured".into());
    };
    // A time counts by its inverse.
    let (holds, merit, interval) = match figure.higher_is_better {
        true => (value >= share * base, value / base, side.interval),
        false => {
            let inverse = side.interval.map(|[low, high]| [1.0 / high, 1.0 / low]);
            (share * value <= base, base / value, inverse)
        }
    };
    let measured = match merit.is_finite() {
        true => format!("is {merit:.3} as good as the baseline's"),
        false => format!("is {value}, and the baseline's {base}"),
    };
    let Some([low, high]) = interval else {
        let verdict = if holds { Verdict::Held } else { Verdict::Fell };
        return (verdict, format!("{measured}; there are too few repeats to tell that from noise"));
    };
    let measured = format!("{measured} ({low:.3} to {high:.3})");
    // A share above 1 asks for a gain, which the spread must not excuse.
    if !holds && (is_clear([low, high]) || share > 1.0) {
        return (Verdict::Fell, measured);
    }
    let estimates = side.estimate.zip(figure.sides[0].estimate);
    if !holds && estimates.is_some_and(|(own, base)| own.is_beyond(&base)) {
        return (
            Verdict::Fell,
            format!("{measured}, which is beyond the baseline's own variation"),
        );
    }
    if holds && (low >= share || share >= 1.0) {
        return (Verdict::Held, measured);
    }
    let fall = percentage(1.0 - share);
    let why = format!("{measured}; there are too few repeats to tell a fall of {fall} from noise");
    (Verdict::TooFewRepeats, why)
}

impl Gate {
    pub fn is_set(&self) -> bool {
        self.share.is_some() || !self.metrics.is_empty()
    }

    pub fn names(&self) -> Vec<&str> {
        self.metrics.iter().map(|metric| metric.0.as_str()).collect()
    }

    /// Refuses a metric that could never fail.
    pub fn check_names(&self, baseline: &Side) -> Result<()> {
        let entries = &baseline.entries;
        for name in self.names() {
            let Some(has_it) = entries.iter().find(|it| it.record.metrics.named(name).is_some())
            else {
                let known = entries.iter().flat_map(|entry| {
                    let metrics = &entry.record.metrics;
                    metrics.names().filter(|name| metrics.named(name).is_some())
                });
                let known = std::collections::BTreeSet::from_iter(known);
                let error = suggest::unknown("metric", name, &Vec::from_iter(known));
                return Err(error.within(format!("--gate, in {}", baseline.name)));
            };
            if has_it.description.metric(name).is_none_or(|it| it.better == Better::Neither) {
                let why = format!(
                    "--gate {name}: neither a higher nor a lower value of that metric is better"
                );
                return Err(Error::input(why));
            }
        }
        Ok(())
    }

    fn share_for(&self, figure: &Figure) -> Option<f64> {
        if self.metrics.is_empty() {
            return self.share.filter(|_| figure.ranked.is_headline);
        }
        let (_, own) = self.metrics.iter().rfind(|metric| metric.0 == figure.metric)?;
        Some(own.or(self.share).unwrap_or(USUAL_SHARE))
    }

    /// Holds each later side against the first.
    pub fn checks(&self, comparison: &Comparison) -> Vec<Check> {
        let mut checks = Vec::new();
        for figure in &comparison.figures {
            let Some(share) = self.share_for(figure) else { continue };
            for (side, name) in figure.sides.iter().zip(&comparison.sides).skip(1) {
                let (verdict, reason) = judge(figure, side, share);
                checks.push(Check {
                    benchmark: figure.benchmark.clone(),
                    metric: figure.metric.clone(),
                    side: name.clone(),
                    share,
                    verdict,
                    message: figure.titled(&format!("{} of {name} {reason}", figure.metric)),
                });
            }
        }
        checks
    }
}
