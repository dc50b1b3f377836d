//! How a run stands against the MLPerf Storage rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A run can keep the CLOSED parameters, but it is never an official MLPerf result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Conformance {
    /// The strictest division whose parameters the run kept.
    pub parameters: Division,
    pub departures: Vec<Departure>,
    /// Every rule that applies, kept or not.
    pub checks: Vec<Check>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Division {
    Closed,
    Open,
    Custom,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Departure {
    pub rule: String,
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// A parameter that only OPEN may change.
    Open,
    /// A parameter that no division may change.
    Custom,
    /// Not a parameter: how the run was conducted, or how it came out.
    Procedure,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub rule: String,
    pub requirement: String,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Kept,
    Broken,
    /// The facts are not at hand, as before the run has ended.
    Unknown,
}

impl Conformance {
    /// The departure that shows the work to be none of MLPerf's, beside which the others say little.
    pub fn plainly_custom(&self) -> Option<&Departure> {
        let is_plain = |it: &&Departure| matches!(&*it.rule, "v3_workload" | "generated_dataset");
        self.departures.iter().find(is_plain)
    }

    /// Whether the run kept everything that `division` asks for, procedure included.
    pub fn reaches(&self, division: Division) -> bool {
        self.parameters <= division
            && self.departures.iter().all(|departure| departure.severity != Severity::Procedure)
            && self.checks.iter().all(|check| check.outcome != Outcome::Unknown)
    }
}
