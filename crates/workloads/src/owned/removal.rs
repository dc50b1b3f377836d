//! Deletes what feedbench made in a marked folder, and nothing else.

use super::{MARKER, OwnedFolder};
use crate::volume::{Volume, name_in};
use crate::{Session, chores};
use feedbench_core::{Error, Result};
use feedbench_io::reactor::Totals;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Removal {
    pub files: u64,
    /// Only a survey counts them.
    pub bytes: u64,
    /// Entries that feedbench did not make. They stay, with the folders that hold them.
    pub kept: u64,
}

impl OwnedFolder {
    /// Counts what `remove` would do.
    pub fn survey(&self, session: &mut Session) -> Result<Removal> {
        session.begin_stage(format!("looking at {}", self.path.display()));
        let mut bytes = 0;
        let count = |path: PathBuf, size: Option<u64>| {
            bytes += size.unwrap_or_else(|| path.metadata().map_or(0, |found| found.len()));
        };
        let (removal, _) = self.walk(session, true, count)?;
        Ok(Removal { bytes, ..removal })
    }

    /// Deletes what feedbench made here. The marker goes last, so this can be repeated after a
    /// kill. If `interruptible`, a signal ends it early.
    pub fn remove(self, session: &mut Session, interruptible: bool) -> Result<Removal> {
        let removal = self.empty(session, interruptible)?;
        self.unmark()?;
        Ok(removal)
    }

    /// As `remove`, but the folder stays marked and locked.
    pub fn empty(&self, session: &mut Session, interruptible: bool) -> Result<Removal> {
        session.begin_stage(format!("emptying {}", self.path.display()));
        let (to_delete, doomed) = crossbeam_channel::bounded::<PathBuf>(4 * chores::THREADS);
        let failure = std::sync::OnceLock::new();
        let delete = |path: PathBuf| {
            if failure.get().is_none()
                && let Err(error) = self.volume.remove_file(&path)
            {
                let _ = failure.set(error);
            }
        };
        // First, so that data that is half gone never passes for whole.
        let mut unsealed = 0;
        for seal in self.purpose.seals().into_iter().map(|name| self.path.join(name)) {
            if self.volume.has_file(&seal)? {
                self.volume.remove_file(&seal)?;
                unsealed += 1;
            }
            session.report(Totals::default(), None);
        }
        let (mut removal, folders) = std::thread::scope(|scope| {
            let hand_over = move |path, _| drop(to_delete.send(path));
            chores::spawn_helpers(scope, chores::THREADS, || doomed.iter().for_each(delete))?;
            self.walk(session, interruptible, hand_over)
        })?;
        if let Some(error) = failure.into_inner() {
            return Err(error);
        }
        removal.files += unsealed;
        folders.iter().for_each(|folder| self.volume.remove_folder(folder));
        Ok(removal)
    }

    pub(super) fn unmark(self) -> Result<()> {
        // NFS would keep an open file under another name, and the folder with it.
        drop(self.marker);
        self.volume.remove_file(&self.path.join(MARKER))?;
        self.volume.remove_folder(&self.path);
        Ok(())
    }

    /// Hands each of our files to `visit`, with its size where the listing tells it. Returns our
    /// folders, the deepest first.
    fn walk(
        &self,
        session: &mut Session,
        interruptible: bool,
        mut visit: impl FnMut(PathBuf, Option<u64>),
    ) -> Result<(Removal, Vec<PathBuf>)> {
        let is_ours = self.purpose.recogniser();
        let (mut removal, mut folders) = (Removal::default(), Vec::new());
        let mut show = |files| {
            session.report(Totals { files, ..Totals::default() }, None);
            if interruptible { session.check_interrupt() } else { Ok(()) }
        };
        if let Volume::Bucket(remote) = &self.volume {
            for entry in remote.list(name_in(remote, &self.path), true) {
                let (name, size) = entry?;
                if is_ours(Path::new(&name)) {
                    removal.files += 1;
                    visit(self.path.join(name), size);
                } else {
                    removal.kept += u64::from(name != MARKER);
                }
                show(removal.files)?;
            }
            return Ok((removal, folders));
        }
        let mut entries = walkdir::WalkDir::new(&self.path).min_depth(1).into_iter();
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|error| Error::failed(format!("cannot list: {error}")))?;
            let name = entry.path().strip_prefix(&self.path).unwrap_or(entry.path());
            let (kind, ours) = (entry.file_type(), is_ours(name));
            if name == Path::new(MARKER) {
                continue;
            } else if ours && kind.is_dir() {
                folders.push(entry.into_path());
            } else if ours && kind.is_file() {
                removal.files += 1;
                visit(entry.into_path(), None);
            } else {
                removal.kept += 1;
                if kind.is_dir() {
                    entries.skip_current_dir();
                }
            }
            show(removal.files)?;
        }
        folders.reverse();
        Ok((removal, folders))
    }
}
