//! The output folder: laid out as CIJOE's, held against a second run, and archived before the next.

use crate::state::{FORMAT, State};
use feedbench_core::{Error, Result};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

const STATE: &str = "task.state";
/// What an older CIJOE calls it.
const OLDER_STATE: &str = "workflow.state";
const ARCHIVE: &str = "cijoe-archive";
pub const ARTIFACTS: &str = "artifacts";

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
        // A kill can leave only one of the two files, but then nothing else.
        let is_alone = self.path.read_dir().is_ok_and(|all| {
            all.flatten()
                .all(|entry| entry.file_name() == "task.orig" || entry.file_name() == ".draft")
        });
        let state = [STATE, OLDER_STATE].iter().find_map(|name| {
            let path = self.path.join(name);
            path.metadata().ok().filter(|_| path.with_extension("orig").is_file())
        });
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
            let last = [STATE, OLDER_STATE, "task.orig", "workflow.orig"];
            names.sort_by_key(|name| last.iter().position(|own| name == own));
            names
                .iter()
                .try_for_each(|name| fs::rename(whole.join(name), place.join(name)))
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
                "{} is damaged, or not feedbench's; run without --resume",
                path.display()
            ))
        })
    }

    /// Replaces a file in one step.
    pub fn write(&self, name: &str, bytes: &[u8], is_durable: bool) -> Result<()> {
        let (path, draft) = (self.path.join(name), self.path.join(".draft"));
        let written = File::create(&draft).and_then(|mut file| {
            file.write_all(bytes)?;
            if is_durable {
                file.sync_data()?;
            }
            fs::rename(&draft, &path)
        });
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
