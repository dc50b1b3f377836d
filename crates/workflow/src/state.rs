//! How far a workflow has come: `task.state`. It is JSON, and so also the YAML that CIJOE has there.

use feedbench_core::secrets;
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Not reached.
    #[default]
    Waiting,
    Running,
    Passed,
    Failed,
    Skipped,
    Interrupted,
}

impl Outcome {
    pub fn word(self) -> &'static str {
        match self {
            Self::Waiting => "not reached",
            Self::Running => "running",
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Interrupted => "interrupted",
        }
    }
}

/// CIJOE's counts, and times in seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
    pub started: f64,
    pub elapsed: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    pub cmd: String,
    /// Its exit code, if it came to one.
    pub err: Option<i32>,
    pub begin: f64,
    pub elapsed: f64,
    pub is_done: bool,
    /// In the output folder.
    pub output: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    pub nr: usize,
    /// The name of its folder.
    pub id: String,
    pub name: String,
    pub uses: Option<String>,
    pub description: Option<String>,
    pub transport: String,
    /// Of what it does, to notice a change.
    pub checksum: String,
    pub outcome: Outcome,
    pub error: Option<String>,
    pub status: Status,
    pub commands: Vec<Command>,
    /// Their folders, in the output folder.
    pub results: Vec<String>,
    /// Those of earlier tries too.
    pub results_begun: u64,
}

impl Step {
    /// Masks what an earlier run did not know to be secret.
    pub(crate) fn without_secrets(mut self) -> Self {
        self.error = self.error.as_deref().map(secrets::mask);
        for command in &mut self.commands {
            command.cmd = secrets::mask(&command.cmd);
        }
        self
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub feedbench_workflow: u32,
    /// Tells this run from others.
    pub id: String,
    pub workflow: String,
    pub tag: Option<String>,
    pub doc: String,
    pub status: Status,
    pub steps: Vec<Step>,
    /// The size and checksum of each copy and report that the run wrote, which a resumed run may
    /// replace. Release 0.1.0 kept none.
    #[serde(default)]
    pub written: Vec<String>,
}

impl State {
    pub fn count(&self, outcome: Outcome) -> u64 {
        self.steps.iter().filter(|step| step.outcome == outcome).count() as u64
    }

    /// Brings CIJOE's counts up to date.
    pub(crate) fn tally(&mut self) {
        let mut sum = Status { started: self.status.started, ..Status::default() };
        for Step { outcome, status, .. } in &mut self.steps {
            status.passed = (*outcome == Outcome::Passed).into();
            status.skipped = (*outcome == Outcome::Skipped).into();
            status.failed = matches!(outcome, Outcome::Failed | Outcome::Interrupted).into();
            (sum.passed, sum.failed, sum.skipped) = (
                sum.passed + status.passed,
                sum.failed + status.failed,
                sum.skipped + status.skipped,
            );
            sum.elapsed += status.elapsed;
        }
        self.status = sum;
    }

    /// Such as "3 passed, 1 failed".
    pub fn summary(&self) -> String {
        let outcomes = [
            Outcome::Passed,
            Outcome::Failed,
            Outcome::Interrupted,
            Outcome::Skipped,
            Outcome::Waiting,
        ];
        let found = outcomes.into_iter().filter(|&outcome| self.count(outcome) > 0);
        found
            .map(|outcome| format!("{} {}", self.count(outcome), outcome.word()))
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub fn results(&self) -> impl Iterator<Item = &String> {
        self.steps.iter().flat_map(|step| &step.results)
    }
}
