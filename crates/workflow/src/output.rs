//! The output folder: laid out as CIJOE's, held against a second run, and archived before the next.

use crate::state::{FORMAT, State};
use feedbench_core::{Error, Result};
use feedbench_host::output;
use feedbench_plan::syntax;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const STATE: &str = "task.state";
/// What an older CIJOE calls it.
const OLDER_STATE: &str = "workflow.state";
const ARCHIVE: &str = "cijoe-archive";
pub const ARTIFACTS: &str = "artifacts";
pub const PAGE: &str = "report.html";

pub struct Folder {
    pub path: PathBuf,
    _lock: File,
}

fn refusal(path: &Path, error: std::io::Error) -> Error {
    Error::input(format!(
        "cannot use {} for the output: {error}; choose another --output",
        path.display()
    ))
}

/// Returns true if the content shows a state of feedbench's or CIJOE's, even one that is cut short.
fn is_state(path: &Path) -> bool {
    let Ok(text) = fs::read_to_string(path) else { return false };
    let is_cijoes =
        |state: serde_json::Value| state["steps"].is_array() && state["status"].is_object();
    text.contains("\"feedbench_workflow\"") || syntax::parse_yaml(&text).is_ok_and(is_cijoes)
}

impl Folder {
    fn hold(path: &Path) -> Result<Self> {
        let lock = File::open(path).map_err(|error| refusal(path, error))?;
        // Some network filesystems have no locks on folders.
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::input(format!(
                "another workflow is writing to {}; choose another --output",
                path.display()
            )));
        }
        Ok(Self {
            path: std::path::absolute(path).map_err(|error| refusal(path, error))?,
            _lock: lock,
        })
    }

    /// Also returns where an earlier run's output went.
    pub fn create(path: &Path) -> Result<(Self, Option<PathBuf>)> {
        let make = || {
            fs::create_dir_all(path)
                .map_err(|error| refusal(path, error))
                .and_then(|()| Self::hold(path))
        };
        let folder = make()?;
        if path.read_dir().map_err(|error| refusal(path, error))?.next().is_none() {
            return Ok((folder, None));
        }
        let archived = folder.archive()?;
        Ok((folder, Some(archived)))
    }

    /// Moves what it holds, and not the folder itself, which may be a mount or a link.
    fn archive(&self) -> Result<PathBuf> {
        // A kill before the first state was saved leaves only its draft.
        let is_alone = self.path.read_dir().is_ok_and(|all| {
            all.flatten().all(|entry| output::is_draft_name(&entry.file_name().to_string_lossy()))
        });
        let states = [STATE, OLDER_STATE].map(|name| self.path.join(name));
        let state = states.iter().find(|path| is_state(path)).and_then(|path| path.metadata().ok());
        let state = state.or_else(|| self.path.metadata().ok().filter(|_| is_alone));
        let state = state.ok_or_else(|| {
            Error::input(format!(
                "{} holds other files than a workflow's output; choose another --output",
                self.path.display()
            ))
        })?;
        let ended = state
            .modified()
            .ok()
            .and_then(|time| jiff::Timestamp::try_from(time).ok())
            .unwrap_or_default();
        let tag = self
            .read_state()
            .ok()
            .and_then(|state| state.tag)
            .map_or(String::new(), |tag| tag + "-");
        let stem = format!("{tag}{}", ended.strftime("%Y-%m-%d_%H-%M-%S"));
        let moved = self.path.canonicalize().and_then(|whole| {
            let archive = whole.with_file_name(ARCHIVE);
            let names =
                std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
            let place = names
                .map(|name| archive.join(name))
                .find(|place| !place.exists())
                .unwrap_or_default();
            fs::create_dir_all(&place)?;
            let mut names: Vec<_> = whole
                .read_dir()?
                .map(|entry| entry.map(|entry| entry.file_name()))
                .collect::<Result<_, _>>()?;
            // After a kill, what is left is still known for an output.
            names.sort_by_key(|name| name == STATE || name == OLDER_STATE);
            names
                .iter()
                .try_for_each(|name| output::move_to_new(&whole.join(name), &place.join(name)))
                .map(|()| place)
        });
        moved.map_err(|error| {
            Error::input(format!(
                "cannot archive {}: {error}; choose another --output",
                self.path.display()
            ))
        })
    }

    pub fn reopen(path: &Path) -> Result<(Self, State)> {
        if !path.join(STATE).exists() {
            return Err(Error::input(format!(
                "{} holds no workflow to resume; check --output",
                path.display()
            )));
        }
        let folder = Self::hold(path)?;
        folder.read_state().map(|state| (folder, state))
    }

    fn read_state(&self) -> Result<State> {
        let path = self.path.join(STATE);
        let found: serde_json::Value = fs::read(&path)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        if found["feedbench_workflow"].as_u64() > Some(FORMAT.into()) {
            return Err(Error::input(format!("{} is from a newer feedbench", path.display())));
        }
        serde_json::from_value(found).map_err(|_| {
            Error::input(format!(
                "{} is damaged, or not feedbench's; run without --resume, or choose another --output",
                path.display()
            ))
        })
    }

    /// Replaces a file in one step.
    pub(crate) fn write(&self, name: &str, bytes: &[u8], is_durable: bool) -> Result<()> {
        let path = self.path.join(name);
        let written = output::replace(&path, bytes, is_durable);
        written.map_err(|error| Error::cannot(format!("write {}", path.display()), error))
    }

    pub(crate) fn save(&self, state: &mut State, is_durable: bool) -> Result<()> {
        state.tally();
        self.write(
            STATE,
            &serde_json::to_vec_pretty(state).expect("a state is plain data"),
            is_durable,
        )
    }
}
