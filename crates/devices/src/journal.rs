//! What a setting was before feedbench changed it, saved first so that a kill cannot lose it.

use crate::refusal;
use feedbench_core::{Error, Result};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::path::PathBuf;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    /// What was changed and its earlier value, the oldest first.
    changes: Vec<(String, String)>,
}

/// Locked against other feedbench processes while it lives.
pub struct Journal {
    path: PathBuf,
    stored: Stored,
    _lock: File,
}

/// The usual one is emptied by a reboot, which also undoes every change.
fn path_of(name: &str) -> PathBuf {
    let folder = std::env::var_os("FEEDBENCH_STATE_DIR").unwrap_or("/run/feedbench".into());
    PathBuf::from(folder).join(format!("{name}.json"))
}

impl Journal {
    pub fn has_changes(name: &str) -> bool {
        path_of(name).exists()
    }

    pub fn open(name: &str) -> Result<Self> {
        let path = path_of(name);
        let lock = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| File::create(path.with_extension("lock")));
        let lock = lock.map_err(|error| refusal(&path, &error))?;
        if lock.try_lock().is_err() {
            return Err(Error::input(format!(
                "another feedbench is changing this host's {name}; wait for it to end"
            )));
        }
        let stored = match fs::read(&path) {
            Err(_) => Stored { format: FORMAT, changes: Vec::new() },
            Ok(bytes) => serde_json::from_slice(&bytes)
                .ok()
                .filter(|found: &Stored| found.format == FORMAT)
                .ok_or_else(|| {
                    Error::input(format!(
                        "{} is damaged, or from a newer feedbench",
                        path.display()
                    ))
                })?,
        };
        Ok(Self { path, stored, _lock: lock })
    }

    fn save(&self) -> Result<()> {
        let draft = self.path.with_extension("part");
        let text = serde_json::json!(self.stored).to_string();
        let saved = match self.stored.changes.is_empty() {
            true => fs::remove_file(&self.path),
            false => fs::write(&draft, text).and_then(|()| fs::rename(draft, &self.path)),
        };
        saved.map_err(|error| refusal(&self.path, &error))
    }

    /// Keeps only the first value of each.
    pub fn note(&mut self, what: &str, before: &str) -> Result<()> {
        if self.stored.changes.iter().any(|change| change.0 == what) {
            return Ok(());
        }
        self.stored.changes.push((what.into(), before.into()));
        self.save()
    }

    /// The latest first. One that fails stays noted, and does not keep the others from being undone.
    pub fn undo_all(
        &mut self,
        dry_run: bool,
        done: &mut Vec<String>,
        undo: impl Fn(&str, &str) -> Result<String>,
    ) -> Result<()> {
        let mut result = Ok(());
        for index in (0..self.stored.changes.len()).rev() {
            let (what, before) = &self.stored.changes[index];
            let undone = undo(what, before).map(|text| done.push(text));
            if undone.is_ok() && !dry_run {
                self.stored.changes.remove(index);
                self.save()?;
            }
            result = result.and(undone);
        }
        result
    }

    pub fn undo(
        name: &str,
        dry_run: bool,
        done: &mut Vec<String>,
        undo: impl Fn(&str, &str) -> Result<String>,
    ) -> Result<()> {
        if Self::has_changes(name) {
            Self::open(name)?.undo_all(dry_run, done, undo)
        } else {
            Ok(())
        }
    }
}
