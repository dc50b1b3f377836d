//! Named figures in base units.

use crate::metric::Metric;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;
use std::collections::BTreeMap;

/// Figures by name. The name ends in the unit; null means unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metrics(BTreeMap<String, Option<Number>>);

/// A value that can stand in `Metrics`. Counts stay whole numbers.
pub trait Figure {
    fn number(self) -> Option<Number>;
}

impl Figure for u64 {
    fn number(self) -> Option<Number> {
        Some(self.into())
    }
}

impl Figure for f64 {
    fn number(self) -> Option<Number> {
        Number::from_f64(self)
    }
}

impl Figure for Number {
    fn number(self) -> Option<Number> {
        Some(self)
    }
}

impl<T: Figure> Figure for Option<T> {
    fn number(self) -> Option<Number> {
        self.and_then(T::number)
    }
}

impl Metrics {
    pub fn set(&mut self, metric: Metric, figure: impl Figure) {
        self.0.insert(metric.key(), figure.number());
    }

    pub fn with(mut self, metric: Metric, figure: impl Figure) -> Self {
        self.set(metric, figure);
        self
    }

    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.named(&metric.key())
    }

    /// For a name that a user or a stored record gave.
    pub fn named(&self, name: &str) -> Option<f64> {
        self.0.get(name)?.as_ref()?.as_f64()
    }

    /// The figure with its unit, if it is known.
    pub fn shown(&self, metric: Metric) -> Option<String> {
        self.get(metric).map(|value| metric.show(value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn only(&self, metrics: &[Metric]) -> Self {
        Self(
            metrics
                .iter()
                .filter_map(|metric| self.0.get_key_value(&metric.key()))
                .map(|(name, figure)| (name.clone(), figure.clone()))
                .collect(),
        )
    }

    /// Takes over all of `other`, each name behind `prefix`.
    pub fn extend(&mut self, prefix: &str, other: Self) {
        self.0.extend(other.0.into_iter().map(|(name, value)| (format!("{prefix}{name}"), value)));
    }

    /// Keeps the larger of the two figures for each name.
    pub fn keep_largest(&mut self, other: &Self) {
        for (name, figure) in &other.0 {
            if other.named(name) >= self.named(name) {
                self.0.insert(name.clone(), figure.clone());
            }
        }
    }
}
