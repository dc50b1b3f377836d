//! What each step will do.

mod aisio;
mod built_in;
mod commands;
mod comparing;
mod matrix;
mod planner;
mod scripts;
mod with;

pub use built_in::listing as built_in_steps;
pub use commands::{Catalog, Command, Flag, Kind};
pub use comparing::{Party, Source};
pub use scripts::Script;
pub(crate) use with::texts_of;

use crate::Config;
use crate::document::Document;
use feedbench_core::{Error, Result, units};
use std::path::PathBuf;
use std::time::Duration;

/// A command of feedbench's.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    pub words: Vec<String>,
    /// Whether it saves a result, and takes the configuration's devices or datasets.
    pub has_result: bool,
    pub takes_config: bool,
    /// On the target.
    pub results_dir: Option<String>,
    /// On the initiator: sweeps with the same one take over each other's points.
    pub collection: Option<PathBuf>,
    pub folder_name: Option<String>,
    /// Goes before the target's `PATH`.
    pub programs: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Shell(String),
    /// On the initiator.
    ShellHere(String),
    /// A program and its arguments, none of which a shell interprets.
    Program(Vec<String>),
    Feedbench(Invocation),
    /// On the initiator, where the steps' results are.
    Compare(Invocation, Vec<Party>),
    Script(Script, Vec<String>),
    Wait {
        up: bool,
        limit: Duration,
    },
    Get {
        from: String,
        to: PathBuf,
    },
    Put {
        from: PathBuf,
        to: String,
    },
    /// Of this run's results, or else of those in `earlier`.
    Report {
        earlier: Option<PathBuf>,
        to: PathBuf,
    },
}

/// The name of a report that the user does not name, without its ending.
pub(crate) const REPORT_STEM: &str = "benchmark-results";

impl Action {
    /// Changes when the action does. It is part of the state's format.
    pub(crate) fn identity(&self, config: &Config) -> String {
        let path = |path: &PathBuf| path.to_string_lossy().into_owned();
        let words = match self {
            Self::Shell(command) | Self::ShellHere(command) => vec![command.clone()],
            Self::Program(words) => words.clone(),
            Self::Feedbench(own) => {
                let more = [
                    config.for_commands().filter(|_| own.takes_config),
                    own.results_dir.clone(),
                    own.collection.as_ref().map(path),
                ];
                own.words.iter().cloned().chain(more.into_iter().flatten()).collect()
            }
            Self::Compare(own, parties) => {
                own.words.iter().cloned().chain(parties.iter().map(|it| it.name.clone())).collect()
            }
            Self::Script(script, words) => {
                [&[String::from_utf8_lossy(&script.text).into()], &words[..]].concat()
            }
            Self::Wait { up, .. } => vec![up.to_string()],
            Self::Get { from: there, to: here } | Self::Put { from: here, to: there } => {
                vec![there.clone(), path(here)]
            }
            Self::Report { to, .. } => vec![path(to)],
        };
        words.join("\0") + "\n"
    }
}

#[derive(Default)]
pub struct Step {
    pub name: String,
    /// What it uses, if anything.
    pub uses: Option<String>,
    /// Of what it uses.
    pub description: Option<String>,
    pub transport: String,
    /// Without any, its `when` is false.
    pub actions: Option<Vec<Action>>,
    /// For a command that saves results, a name for each of them.
    pub cells: Vec<String>,
    pub timeout: Option<Duration>,
    /// Its failure ends the workflow, with or without fail-fast.
    pub is_required: bool,
}

pub struct Plan {
    pub doc: String,
    pub steps: Vec<Step>,
    /// Without a configuration, the steps whose templates need one.
    pub unchecked: Vec<String>,
}

/// What a step can draw on.
pub(crate) struct Setting<'a> {
    pub document: &'a Document,
    pub config: &'a Config,
    pub catalog: &'a Catalog,
}

pub(crate) fn duration(text: &str) -> Result<Duration> {
    let seconds = Some(units::parse_seconds(text)?).filter(|seconds| *seconds > 0.0);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| Error::input(format!("'{text}' must be above 0, and at most a year")))
}
