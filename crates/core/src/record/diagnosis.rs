//! One finding of `doctor`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    pub subject: String,
    pub health: Health,
    pub finding: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Good,
    /// Benchmarks run, but not all of them or not at their best.
    Limited,
    Unusable,
}

impl Diagnosis {
    pub fn good(subject: &str, finding: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            health: Health::Good,
            finding: finding.into(),
            remedy: None,
        }
    }

    pub fn unusable(subject: &str, finding: impl Into<String>, remedy: &str) -> Self {
        Self {
            health: Health::Unusable,
            remedy: Some(remedy.into()),
            ..Self::good(subject, finding)
        }
    }

    pub fn limited_if(mut self, limited: bool, remedy: &str) -> Self {
        if limited {
            self.health = Health::Limited;
            self.remedy = Some(remedy.into());
        }
        self
    }
}
