//! What a buyer needs of one benchmark on several systems: who is better, the figures with their
//! error bars, what limited each, and how far to trust it.

mod sentence;
mod standing;

use crate::compare::{Comparison, Figure, Side};
use crate::html::Definition;
use sentence::Outcome;
use serde::Serialize;
pub use standing::Standing;
pub(crate) use standing::doubts_about;

/// Of more systems, the best are shown.
const MOST_SYSTEMS: usize = 12;

#[derive(Debug, Default, Serialize)]
pub struct Decision {
    pub title: String,
    pub sentence: String,
    pub charts: Vec<Bars>,
    pub systems: Vec<Standing>,
    pub cautions: Vec<String>,
    /// The figures that are no headlines, in the order of `systems`.
    pub details: Vec<Bars>,
    /// Each setting that differs, with its value for each of `systems`.
    pub differences: Vec<(String, Vec<String>)>,
}

/// One figure of each system, on one scale.
#[derive(Debug, Serialize)]
pub struct Bars {
    pub definition: Definition,
    pub higher_is_better: bool,
    pub rows: Vec<Bar>,
}

#[derive(Debug, Serialize)]
pub struct Bar {
    pub name: String,
    pub value: String,
    /// Such as "7.1 to 7.9".
    pub interval: Option<String>,
    /// Where the bar and its error bar end, in percent of the width.
    length: f64,
    ends: Option<[f64; 2]>,
    is_winner: bool,
}

impl Bars {
    fn of(figure: &Figure, sides: &[Side], shown: &[usize], winner: Option<usize>) -> Self {
        let metric = figure.ranked.metric;
        let estimates = || shown.iter().filter_map(|&place| figure.sides[place].estimate);
        let longest = estimates().map(|estimate| estimate.value).fold(0.0, f64::max);
        let reach = estimates().filter_map(|it| Some(it.interval()?[1])).fold(longest, f64::max);
        // One wide interval would otherwise flatten every bar.
        let full = reach.min(2.0 * longest).max(f64::MIN_POSITIVE);
        let percent = |value: f64| (1e3 * (value / full).min(1.0)).round() / 10.0;
        let bar = |&place: &usize| {
            let estimate = figure.sides[place].estimate;
            let interval = estimate.and_then(|estimate| estimate.interval());
            Bar {
                name: sides[place].title.clone(),
                value: estimate.map_or("not measured".into(), |it| metric.show(it.value)),
                interval: interval.map(|ends| ends.map(|end| metric.show(end)).join(" to ")),
                length: estimate.map_or(0.0, |estimate| percent(estimate.value)),
                ends: interval.map(|ends| ends.map(percent)),
                is_winner: winner == Some(place),
            }
        };
        Self {
            definition: Definition::of(sides[0].entries[0], &figure.ranked.label, metric),
            higher_is_better: figure.higher_is_better,
            rows: shown.iter().map(bar).collect(),
        }
    }
}

impl Decision {
    pub(crate) fn refused(title: String, why: &str) -> Self {
        Self { title, sentence: format!("Not ranked: {why}."), ..Self::default() }
    }

    /// `comparison` is of one benchmark, and `cautions` hold for it as a whole.
    pub(crate) fn of(sides: &[Side], comparison: &Comparison, mut cautions: Vec<String>) -> Self {
        let title = sides[0].entries[0].title();
        let (headlines, details): (Vec<&Figure>, Vec<&Figure>) =
            comparison.figures.iter().partition(|figure| figure.ranked.is_headline);
        let Some(lead) = headlines.first() else {
            let why = comparison.refusals.first().map_or("there is no figure", String::as_str);
            return Self::refused(title, why);
        };
        let mut shown: Vec<usize> = (0..sides.len()).collect();
        if sides.len() > MOST_SYSTEMS {
            shown = sentence::best_first(lead);
            shown.truncate(MOST_SYSTEMS);
            cautions.push(format!("only the best {MOST_SYSTEMS} of {} are shown", sides.len()));
        }
        let standing = |(place, side)| Standing::of(side, place, &headlines);
        let standings: Vec<Standing> = sides.iter().enumerate().map(standing).collect();
        let outcomes: Vec<Outcome> = headlines.iter().map(|figure| Outcome::of(figure)).collect();
        let is_void = standings.iter().any(|standing| standing.is_not_the_storage);
        let chart = |(figure, outcome): (&&Figure, &Outcome)| {
            Bars::of(figure, sides, &shown, outcome.winner().filter(|_| !is_void))
        };
        let difference = |(key, values): (&String, &Vec<String>)| {
            (key.clone(), shown.iter().map(|&place| values[place].clone()).collect())
        };
        let differences = comparison.differences.iter().filter(|(key, _)| *key != "systemname");
        Self {
            title,
            sentence: sentence::of(&outcomes, &standings),
            charts: headlines.iter().zip(&outcomes).map(chart).collect(),
            details: details.iter().map(|figure| Bars::of(figure, sides, &shown, None)).collect(),
            differences: differences.map(difference).collect(),
            systems: shown.iter().map(|&place| standings[place].clone()).collect(),
            cautions,
        }
    }
}
