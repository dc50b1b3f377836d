//! What the label of a figure leads to.

use crate::Entry;
use feedbench_core::metric::Metric;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Definition {
    pub label: String,
    /// The metric's name in a record.
    name: String,
    sentence: String,
    anchor: String,
}

impl Definition {
    pub(crate) fn of(entry: &Entry, label: &str, metric: Metric) -> Self {
        Self {
            label: label.into(),
            name: metric.key(),
            sentence: metric.definition.replace('`', ""),
            anchor: format!("about-{}-{}", entry.record.workload, metric.key()),
        }
    }

    /// One for each metric, under all the labels that it has on the page.
    pub(super) fn merged<'a>(all: impl Iterator<Item = &'a Self>) -> Vec<Self> {
        let mut distinct: Vec<&Self> = Vec::new();
        all.for_each(|one| distinct.extend((!distinct.contains(&one)).then_some(one)));
        let mut merged: Vec<Self> = Vec::new();
        for one in distinct {
            match merged.iter_mut().find(|known| known.anchor == one.anchor) {
                Some(known) => known.label += &format!(", or {}", one.label),
                None => merged.push(one.clone()),
            }
        }
        merged
    }
}
