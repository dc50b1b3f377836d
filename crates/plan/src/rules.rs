//! The MLPerf Storage rules as tables of named checks, applied before a run and again after it.

use crate::keys::Key;
use crate::names::named;
use crate::{IoMode, Storage};
use feedbench_core::record::{Check, Conformance, Departure, Division, Outcome, Severity};

named!("round",
/// A round of MLPerf Storage. feedbench's own runs are judged by the latest.
Round {
    V1 = "v1.0",
    V2 = "v2.0",
    V3 = "v3.0",
});

/// What is known of where a run takes place. `None` is not known, or not yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Surroundings {
    pub real_storage: bool,
    /// Of all client hosts together.
    pub memory_bytes: Option<u64>,
    pub results_on_same_filesystem: Option<bool>,
    /// With several hosts: the fewest and the most accelerators or ranks that one has.
    pub on_a_host: Option<(u64, u64)>,
}

pub enum Finding {
    Unknown,
    /// The rule is kept if there are none.
    Breaches(Vec<Breach>),
}

pub struct Breach {
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
}

impl Finding {
    pub fn kept() -> Self {
        Self::Breaches(Vec::new())
    }

    /// Kept if `holds`; else `breach` gives the message and the remedy.
    pub fn unless(
        holds: bool,
        severity: Severity,
        breach: impl FnOnce() -> (String, String),
    ) -> Self {
        let breach = (!holds).then(breach);
        let breach = breach.map(|(message, remedy)| Breach { severity, message, remedy });
        Self::Breaches(breach.into_iter().collect())
    }
}

pub struct Rule<Facts> {
    pub name: &'static str,
    pub requirement: &'static str,
    pub check: fn(&Facts) -> Finding,
}

/// The rows that hold for every workload.
const COMMON_RULES: &[Rule<Surroundings>] = &[
    Rule {
        name: "real_storage",
        requirement: "The data lies on the storage under test.",
        check: |place| {
            Finding::unless(place.real_storage, Severity::Custom, || {
                ("null:// measures the client alone".into(), "give --data-dir a folder".into())
            })
        },
    },
    Rule {
        name: "separate_filesystems",
        requirement: "Data and results lie on different filesystems.",
        check: |place| match place.results_on_same_filesystem {
            None => Finding::Unknown,
            Some(same) => Finding::unless(!same, Severity::Procedure, || {
                let remedy = "give a --results-dir on another filesystem";
                ("the results lie on the filesystem under test".into(), remedy.into())
            }),
        },
    },
];

pub fn judge<'a, Facts: 'a>(
    rules: impl IntoIterator<Item = &'a Rule<Facts>>,
    facts: &Facts,
    place: &Surroundings,
) -> Conformance {
    let own = rules.into_iter().map(|rule| (rule.name, rule.requirement, (rule.check)(facts)));
    let common = COMMON_RULES.iter().map(|rule| (rule.name, rule.requirement, (rule.check)(place)));
    let mut checks = Vec::new();
    let mut departures = Vec::new();
    for (name, requirement, finding) in own.chain(common) {
        let outcome = match finding {
            Finding::Unknown => Outcome::Unknown,
            Finding::Breaches(breaches) if breaches.is_empty() => Outcome::Kept,
            Finding::Breaches(breaches) => {
                departures.extend(breaches.into_iter().map(
                    |Breach { severity, message, remedy }| Departure {
                        rule: name.into(),
                        severity,
                        message,
                        remedy,
                    },
                ));
                Outcome::Broken
            }
        };
        checks.push(Check { rule: name.into(), requirement: requirement.into(), outcome });
    }
    let division = |departure: &Departure| match departure.severity {
        Severity::Procedure => Division::Closed,
        Severity::Open => Division::Open,
        Severity::Custom => Division::Custom,
    };
    let parameters = departures.iter().map(division).max().unwrap_or(Division::Closed);
    Conformance { parameters, departures, checks }
}

/// Each key that differs from the preset, and that CLOSED does not leave free.
pub fn changed_keys<W>(keys: &[Key<W>], workload: &W, preset: &W) -> Finding {
    let breaches = keys.iter().filter_map(|key| {
        let severity = match key.free_in {
            Division::Closed => return None,
            Division::Open => Severity::Open,
            Division::Custom => Severity::Custom,
        };
        let found = (key.get)(workload);
        let fixed = (key.get)(preset);
        (found != fixed).then(|| Breach {
            severity,
            message: format!("{} is {found}, not {fixed}", key.name),
            remedy: format!("leave {} at {fixed}", key.name),
        })
    });
    Finding::Breaches(breaches.collect())
}

/// A parameter that no division may change.
pub fn fixed(holds: bool, message: String, remedy: &str) -> Finding {
    Finding::unless(holds, Severity::Custom, || (message, remedy.into()))
}

pub fn full_size(scale: f64) -> Finding {
    fixed(scale == 1.0, format!("files are scaled by {scale}"), "leave out --scale")
}

pub fn buffered_io(storage: &Storage) -> Finding {
    let message = "direct I/O is allowed for training alone".into();
    fixed(storage.io_mode == IoMode::Buffered, message, "leave out --io-mode")
}

pub fn cold_reads(were_cold: Option<bool>, remedy: &str) -> Finding {
    let Some(cold) = were_cold else { return Finding::Unknown };
    Finding::unless(cold, Severity::Procedure, || {
        ("reads came from a client's memory".into(), remedy.into())
    })
}
