//! What a cluster needs of its storage, and whether each system's results show that.

mod assessment;
mod file;

pub use assessment::{Assessment, Outcome, State, text};
pub use file::read;

use crate::compare::Side;
use crate::entry::latest;
use crate::{Description, Entry, Selector};
use feedbench_core::metric::Metric;
use feedbench_core::suggest::shell_word;
use std::path::Path;

pub struct Requirement {
    pub name: String,
    pub workload: String,
    description: &'static dyn Description,
    /// Each setting that a result must have, with its value as it was written.
    settings: Vec<(&'static Selector, String)>,
    pub bounds: Vec<Bound>,
}

#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub metric: Metric,
    pub limit: f64,
    /// True for `at_least`, and false for `at_most`.
    pub is_least: bool,
}

impl Bound {
    pub fn is_met_by(&self, value: f64) -> bool {
        if self.is_least { value >= self.limit } else { value <= self.limit }
    }

    fn words(&self) -> String {
        let side = if self.is_least { "at least" } else { "at most" };
        format!("{side} {}", self.metric.show(self.limit))
    }
}

impl Requirement {
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.iter().find(|setting| setting.0.key == key).map(|setting| setting.1.as_str())
    }

    pub fn bound_on(&self, metric: Metric) -> Option<&Bound> {
        self.bounds.iter().find(|bound| bound.metric.key() == metric.key())
    }

    /// A command of its workload, with all its settings and then `more`.
    pub fn command(&self, command: &str, more: &str) -> String {
        self.command_without(command, &[], more)
    }

    pub fn command_without(&self, command: &str, left_out: &[&str], more: &str) -> String {
        let settings = self.settings.iter().filter(|setting| !left_out.contains(&setting.0.key));
        let flags = settings
            .map(|(it, value)| format!("--{} {}", it.key.replace('_', "-"), shell_word(value)));
        let words = ["feedbench", &self.workload, command].map(String::from).into_iter();
        let words = words.chain(flags).chain([more.into()]).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join(" ")
    }

    /// The commands for a system of which nothing is known.
    pub fn plain_commands(&self) -> Vec<String> {
        self.description.commands(self, &Place::default())
    }

    /// Returns true if the result is of its workload, and has its settings.
    pub fn is_about(&self, Entry { record, .. }: &Entry) -> bool {
        let has = |(selector, wanted): &(&Selector, String)| {
            let found = record.plan.pointer(selector.pointer).unwrap_or_default();
            match selector.unit {
                Some(unit) => found.as_f64().is_some_and(|found| unit.parse(wanted) == Ok(found)),
                None => found.as_str().is_some_and(|found| found.eq_ignore_ascii_case(wanted)),
            }
        };
        record.workload == self.workload && self.settings.iter().all(has)
    }
}

/// Where and how a system was measured, so that a new command can be written for it.
#[derive(Default)]
pub struct Place {
    folder: Option<String>,
    /// What raw I/O ran on, which need not be a folder.
    target: Option<String>,
    /// The flags that name its hosts, the system and the folder of its results.
    others: Vec<String>,
    /// Of all its client hosts together.
    pub memory_bytes: f64,
}

impl Place {
    fn of(side: &Side) -> Self {
        let mut known = side.entries.clone();
        known.retain(|entry| entry.data_dir().is_some_and(|_| entry.has_storage()));
        let entry = latest(if known.is_empty() { &side.entries } else { &known });
        let hosts = &entry.record.hosts;
        let names: Vec<&str> = hosts.iter().map(|host| host.name.as_str()).collect();
        let results = Path::new(&entry.source).parent().and_then(Path::to_str);
        let flags = [
            ("hosts", (names.len() > 1).then(|| names.join(","))),
            ("systemname", entry.given_name().map(String::from)),
            ("results-dir", results.filter(|it| !["", "results"].contains(it)).map(String::from)),
        ];
        let flag = |(name, value): (&str, Option<String>)| {
            let value = value?;
            let joint = if value.starts_with('-') { '=' } else { ' ' };
            Some(format!("--{name}{joint}{}", shell_word(&value)))
        };
        Self {
            folder: entry.data_dir().filter(|_| entry.has_storage()).map(shell_word),
            target: (side.entries.iter().rev().filter(|entry| entry.has_storage()))
                .find_map(|entry| entry.record.plan["targets"][0].as_str().map(shell_word)),
            others: flags.into_iter().filter_map(flag).collect(),
            memory_bytes: hosts.iter().filter_map(|host| host.memory_bytes).sum::<u64>() as f64,
        }
    }

    fn line<'a>(storage: Option<&'a String>, others: impl Iterator<Item = &'a String>) -> String {
        let storage = storage.map_or("DIR", String::as_str);
        [storage].into_iter().chain(others.map(String::as_str)).collect::<Vec<_>>().join(" ")
    }

    /// For a command that takes the storage as a plain argument.
    pub fn arguments(&self) -> String {
        Self::line(self.target.as_ref().or(self.folder.as_ref()), self.others.iter())
    }

    pub fn flags(&self) -> String {
        format!("--data-dir {}", Self::line(self.folder.as_ref(), self.others.iter()))
    }

    /// For a command that one host runs alone.
    pub fn flags_of_one_host(&self) -> String {
        let others = self.others.iter().filter(|flag| !flag.starts_with("--hosts"));
        format!("--data-dir {}", Self::line(self.folder.as_ref(), others))
    }
}
