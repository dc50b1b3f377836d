//! Named figures in base units.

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
    pub fn set(&mut self, name: &str, figure: impl Figure) {
        self.0.insert(name.into(), figure.number());
    }

    pub fn with(mut self, name: &str, figure: impl Figure) -> Self {
        self.set(name, figure);
        self
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.0.get(name)?.as_ref()?.as_f64()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn only(&self, names: &[&str]) -> Self {
        let kept = self.0.iter().filter(|(name, _)| names.contains(&name.as_str()));
        Self(kept.map(|(name, figure)| (name.clone(), figure.clone())).collect())
    }

    /// Takes over all of `other`, each name behind `prefix`.
    pub fn extend(&mut self, prefix: &str, other: Self) {
        self.0.extend(other.0.into_iter().map(|(name, value)| (format!("{prefix}{name}"), value)));
    }
}
