//! What a workload says of how its results are ranked.

use feedbench_core::metric::{Metric, Unit};
use feedbench_core::record::Phase;
use feedbench_core::units::{GIB, show_number};
use feedbench_plan::system::System;

#[derive(Default)]
pub struct Ranking {
    pub metrics: Vec<Ranked>,
    /// The settings that decide what the work is. One counts by its whole dotted name, or by any
    /// part of that.
    pub defining: Vec<&'static str>,
    /// Why these results cannot be ranked, beside any difference in those settings.
    pub refusals: Vec<String>,
    pub cautions: Vec<String>,
}

impl Ranking {
    pub fn new(metrics: impl IntoIterator<Item = Ranked>, defining: &[&'static str]) -> Self {
        let metrics = metrics.into_iter().collect();
        Self { metrics, defining: defining.into(), ..Self::default() }
    }
}

#[derive(Clone, Debug)]
pub struct Ranked {
    pub label: String,
    pub metric: Metric,
    /// True for the storage's own main figures, which decide a comparison and are gated by default.
    pub is_headline: bool,
    /// The amount of the figure that people quote a price for, and its name.
    pub priced: Option<(f64, String)>,
}

impl Ranked {
    pub fn detail(label: impl Into<String>, metric: Metric) -> Self {
        Self { label: label.into(), metric, is_headline: false, priced: None }
    }

    pub fn headline(label: impl Into<String>, metric: Metric) -> Self {
        let ranked = Self { is_headline: true, ..Self::detail(label, metric) };
        let label = crate::words::in_sentence(&ranked.label);
        match metric.unit {
            Unit::BytesPerSecond => ranked.priced(GIB as f64, format!("GiB/s of {label}")),
            Unit::PerSecond => ranked.priced(1000.0, format!("1,000 {label}")),
            _ => ranked,
        }
    }

    pub fn priced(self, amount: f64, name: impl Into<String>) -> Self {
        Self { priced: Some((amount, name.into())), ..self }
    }

    /// What the system costs for a unit of this figure, and words such as "USD for each GiB/s".
    pub(crate) fn price(&self, value: f64, system: &System) -> Option<(f64, String)> {
        let (amount, name) = self.priced.as_ref().filter(|_| value > 0.0)?;
        let words = match &system.currency {
            Some(currency) => format!("{currency} for each {name}"),
            None => format!("price for each {name}"),
        };
        Some((system.price? * amount / value, words))
    }

    pub(crate) fn price_phrase(&self, value: f64, system: &System) -> Option<String> {
        let (price, words) = self.price(value, system)?;
        Some(format!("{} {}", show_number(price), words.trim_start_matches("price ")))
    }
}

/// The metric in those of the phases that count.
pub fn repeats_in<'a>(phases: impl Iterator<Item = &'a Phase>, metric: Metric) -> Vec<f64> {
    phases.filter(|phase| phase.counted).filter_map(|phase| phase.metrics.get(metric)).collect()
}
