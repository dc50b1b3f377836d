//! One party to a comparison.

use super::likeness::first_difference;
use crate::Entry;
use feedbench_core::record::{Metrics, Record};
use std::collections::{HashMap, HashSet};

/// The results under one of the command's arguments, or of one system.
#[derive(Clone)]
pub struct Side<'a> {
    /// Where its results are.
    pub name: String,
    /// What people call it.
    pub title: String,
    pub entries: Vec<&'a Entry>,
    /// What lies under it and is left out.
    pub problems: Vec<String>,
}

impl<'a> Side<'a> {
    /// A result that was copied counts once, or it would pass for a repeat without any spread.
    pub fn new(name: String, entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut seen = HashMap::<&str, Vec<&Metrics>>::new();
        let is_no_copy = |entry: &&'a Entry| {
            let Record { started_at, metrics, .. } = &entry.record;
            let alike = seen.entry(started_at).or_default();
            let is_new = started_at.is_empty() || !alike.contains(&metrics);
            alike.extend(is_new.then_some(metrics));
            is_new
        };
        let entries = entries.into_iter().filter(is_no_copy).collect();
        Self { title: name.clone(), name, entries, problems: Vec::new() }
    }

    /// Keeps what can be compared, without the tries that did not complete where one of the same
    /// benchmark did.
    pub fn comparable(&self) -> Self {
        let mut side = self.clone();
        side.entries.retain(|entry| super::is_comparable(entry));
        let completed = side.entries.iter().filter(|entry| entry.is_completed());
        let completed: HashSet<String> = completed.map(|entry| entry.benchmark()).collect();
        let is_superseded =
            |entry: &mut &Entry| !entry.is_completed() && completed.contains(&entry.benchmark());
        let superseded = side.entries.extract_if(.., is_superseded);
        side.problems.extend(superseded.map(|entry| format!("{} did not complete", entry.source)));
        side
    }

    /// The name that the user gave to the storage, if all its results have the same.
    pub(crate) fn given_name(&self) -> Option<&'a str> {
        let mut names = self.entries.iter().filter(|entry| super::is_comparable(entry));
        let first = names.next()?.given_name();
        first.filter(|_| names.all(|entry| entry.given_name() == first))
    }

    /// Why its results cannot be pooled, if they cannot.
    pub(super) fn mixture(&self) -> Option<String> {
        let key = first_difference(&self.entries)?;
        Some(format!(
            "the results in {} are not repeats: they differ in {key}; name them one by one",
            self.name
        ))
    }
}

/// Gives each side the name of its system, where that tells it from the others.
pub fn name_by_systems(sides: &mut [Side]) {
    let names: Vec<Option<&str>> = sides.iter().map(Side::given_name).collect();
    for (side, name) in sides.iter_mut().zip(&names) {
        if let Some(own) = name
            && names.iter().filter(|other| *other == name).count() == 1
        {
            side.title = own.to_string();
        }
    }
}
