//! Deletes what feedbench can show to be its own in a marked folder, and nothing else.

use super::proof::{Expected, Recogniser, Verdict, examine};
use super::{MARKER, OwnedFolder, in_the_way, is_bookkeeping};
use crate::probe;
use crate::volume::{Volume, name_in};
use crate::{Job, chores};
use feedbench_core::{Error, Result};
use feedbench_host::mounts::mount_points_below;
use feedbench_io::Operation;
use feedbench_io::reactor::Totals;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

/// Each file costs a read and a deletion, which both wait for the storage.
const THREADS: usize = 64;
/// A FUSE server learns late that a file was closed, and until then keeps it under a hidden name.
const FOLDER_TRIES: usize = 20;
const FOLDER_TRY_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Removal {
    pub files: u64,
    pub bytes: u64,
    /// Entries that feedbench cannot show to be its own. They stay, with the folders that hold them.
    pub kept: u64,
    /// One of those, relative to the marked folder.
    pub example_kept: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Count,
    Delete,
}

/// One pass over a folder, as the thread that lists it and those that examine its files share it.
struct Sweep<'a> {
    folder: &'a OwnedFolder,
    recognise: &'a Recogniser,
    action: Action,
    outcome: Mutex<Result<Removal>>,
}

impl OwnedFolder {
    /// Counts what `remove` would do.
    pub fn survey(&self, job: &mut Job) -> Result<Removal> {
        let recognise = self.purpose.recogniser(&self.path, job)?;
        job.begin_stage(format!("looking at {}", self.path.display()));
        let sweep = Sweep::new(self, &recognise, Action::Count);
        sweep.walk(job, true)?;
        self.purpose.inventory().into_iter().for_each(|name| sweep.visit(name, None));
        sweep.so_far()
    }

    /// Deletes what feedbench made here. The marker goes last, so this can be repeated after a
    /// kill. If `interruptible`, a signal ends it early.
    pub fn remove(self, job: &mut Job, interruptible: bool) -> Result<Removal> {
        let removal = self.empty(job, interruptible)?;
        // NFS would keep an open file under another name, and the folder with it.
        drop(self.lock);
        self.volume.remove_file(&self.path.join(MARKER))?;
        remove_folders(&self.volume, &[self.path], &removal, job);
        Ok(removal)
    }

    /// Removes a folder that turned out to be of no use. Returns `cause`, which matters more than
    /// a failure to remove it.
    pub fn give_up(self, cause: Error, job: &mut Job) -> Error {
        let _ = self.remove(job, false);
        cause
    }

    /// As `remove`, but the folder stays marked and locked.
    pub fn empty(&self, job: &mut Job, interruptible: bool) -> Result<Removal> {
        let recognise = self.purpose.recogniser(&self.path, job)?;
        job.begin_stage(format!("emptying {}", self.path.display()));
        let sweep = Sweep::new(self, &recognise, Action::Delete);
        // The seals go first, so that data that is half gone never passes for whole.
        for seal in self.purpose.seals() {
            sweep.visit(&seal, None);
            job.report(Totals::default(), None);
        }
        // Some servers skip entries of a listing while others are deleted, so it is repeated.
        let mut last_pass = u64::MAX;
        let folders = loop {
            let before = sweep.begin_pass()?;
            let folders = sweep.walk(job, interruptible)?;
            let deleted = sweep.so_far()?.files - before;
            if deleted == 0 || deleted >= last_pass {
                break folders;
            }
            last_pass = deleted;
        };
        self.purpose.inventory().into_iter().for_each(|name| sweep.visit(name, None));
        let removal = sweep.so_far()?;
        remove_folders(&self.volume, &folders, &removal, job);
        Ok(removal)
    }

    /// Fails if there is a file of this name that is not the expected one. Returns whether there
    /// is one at all.
    pub fn check_replaceable(&self, name: &str, expected: Expected) -> Result<bool> {
        let path = self.path.join(name);
        match examine(&self.volume, &path, expected, None)? {
            Verdict::Foreign => Err(in_the_way(path.display())),
            verdict => Ok(verdict != Verdict::Absent),
        }
    }

    /// Deletes one file if it is there, and fails if it is not the expected one.
    pub fn discard(&self, name: &str, expected: Expected) -> Result<()> {
        match self.check_replaceable(name, expected)? {
            true => self.volume.remove_file(&self.path.join(name)),
            false => Ok(()),
        }
    }
}

/// FUSE and NFS keep a deleted file under such a name until they learn that it was closed.
fn is_being_deleted(entry: &walkdir::DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let number = name.strip_prefix(".fuse_hidden").or_else(|| name.strip_prefix(".nfs"));
    entry.file_type().is_file()
        && number.is_some_and(|it| it.len() >= 16 && it.bytes().all(|c| c.is_ascii_hexdigit()))
}

fn has_gone(error: &walkdir::Error) -> bool {
    error.io_error().is_some_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

/// The deepest must come first. Those that hold something of the user's stay.
fn remove_folders(volume: &Volume, folders: &[PathBuf], removal: &Removal, job: &mut Job) {
    let mut tries_left = if removal.kept == 0 { FOLDER_TRIES } else { 0 };
    for (folder, done) in folders.iter().zip(0u32..) {
        // There may be as many as files, and silence would be taken for a storage that is stuck.
        job.report(Totals::default(), Some(f64::from(done) / folders.len() as f64));
        while !volume.remove_folder(folder) && tries_left > 0 {
            tries_left -= 1;
            std::thread::sleep(FOLDER_TRY_INTERVAL);
        }
    }
}

impl<'a> Sweep<'a> {
    fn new(folder: &'a OwnedFolder, recognise: &'a Recogniser, action: Action) -> Self {
        Self { folder, recognise, action, outcome: Mutex::new(Ok(Removal::default())) }
    }

    fn lock(&self) -> MutexGuard<'_, Result<Removal>> {
        self.outcome.lock().expect("no holder of the counts panics")
    }

    fn so_far(&self) -> Result<Removal> {
        self.lock().clone()
    }

    /// Each pass meets again what the last one kept. Returns the files deleted so far.
    fn begin_pass(&self) -> Result<u64> {
        let mut outcome = self.lock();
        let removal = outcome.as_mut().map_err(|error| error.clone())?;
        removal.kept = 0;
        removal.example_kept = None;
        Ok(removal.files)
    }

    fn keep(&self, name: &Path) {
        if let Ok(removal) = &mut *self.lock() {
            removal.kept += 1;
            removal.example_kept.get_or_insert_with(|| name.into());
        }
    }

    /// Examines one file, and counts or deletes it if it is feedbench's. Stops at the first error.
    fn visit(&self, name: &str, listed_size: Option<u64>) {
        if self.lock().is_err() {
            return;
        }
        let Some(expected) = probe::recognise(name).or_else(|| (self.recognise)(name)) else {
            return self.keep(name.as_ref());
        };
        let OwnedFolder { volume, path, .. } = self.folder;
        let path = path.join(name);
        let verdict = examine(volume, &path, expected, listed_size).and_then(|verdict| {
            if matches!(verdict, Verdict::Own { .. }) && self.action == Action::Delete {
                volume.remove_file(&path)?;
            }
            Ok(verdict)
        });
        if verdict == Ok(Verdict::Foreign) {
            return self.keep(name.as_ref());
        }
        let mut outcome = self.lock();
        match (&mut *outcome, verdict) {
            (Ok(removal), Ok(Verdict::Own { bytes })) => {
                removal.files += 1;
                removal.bytes += bytes;
            }
            (Ok(_), Err(error)) => *outcome = Err(error),
            _ => {}
        }
    }

    /// Visits each file but the inventory. Returns feedbench's folders, the deepest first.
    fn walk(&self, job: &mut Job, interruptible: bool) -> Result<Vec<PathBuf>> {
        let (sender, listed) = crossbeam_channel::bounded::<(String, Option<u64>)>(4 * THREADS);
        let work = || listed.iter().for_each(|(name, size)| self.visit(&name, size));
        let mut progress = || {
            let files = self.lock().as_ref().map_err(Error::clone)?.files;
            job.report(Totals { files, ..Totals::default() }, None);
            if interruptible { job.check_interrupt() } else { Ok(()) }
        };
        std::thread::scope(|scope| {
            let mut helpers_left = chores::helpers_allowed(THREADS);
            // This owns the sender, so that the helpers end once the listing has.
            let mut hand_over = move |name: String, size| {
                if !is_bookkeeping(&name) && Some(&*name) != self.folder.purpose.inventory() {
                    if helpers_left > 0 {
                        helpers_left -= 1;
                        chores::spawn_helpers(scope, 1, work)?;
                    }
                    let _ = sender.send((name, size));
                }
                progress()
            };
            let Volume::Bucket(remote) = &self.folder.volume else {
                return self.walk_filesystem(|name| hand_over(name, None));
            };
            for object in remote.list(name_in(remote, &self.folder.path), true) {
                let (name, size) = object?;
                hand_over(name, size)?;
            }
            Ok(Vec::new())
        })
    }

    /// Follows no link, and stops at mount points.
    fn walk_filesystem(
        &self,
        mut hand_over: impl FnMut(String) -> Result<()>,
    ) -> Result<Vec<PathBuf>> {
        let root = &self.folder.path;
        let failed = |error| Operation::List.error(root.display(), &error);
        let mount_points = mount_points_below(root).map_err(failed)?;
        // What is mounted only as it is entered, such as an NFS server's other exports, is not
        // in the table of mounts yet.
        let device = root.metadata().map_err(failed)?.dev();
        let is_here =
            |folder: &Path| folder.join(".").metadata().is_ok_and(|it| it.dev() == device);
        let mut folders = Vec::new();
        let mut entries = walkdir::WalkDir::new(root).min_depth(1).into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) if is_being_deleted(&entry) => continue,
                Ok(entry) => entry,
                Err(error) if has_gone(&error) => continue,
                Err(error) => return Err(Error::failed(format!("cannot list: {error}"))),
            };
            let path = entry.path().strip_prefix(root).unwrap_or(entry.path());
            let name = path.to_str().filter(|_| !mount_points.iter().any(|point| point == path));
            let is_own_folder = |name| matches!((self.recognise)(name), Some(Expected::Folder));
            let kind = entry.file_type();
            match name {
                Some(name) if kind.is_file() => hand_over(name.into())?,
                Some(name) if kind.is_dir() && is_own_folder(name) && is_here(entry.path()) => {
                    folders.push(entry.into_path());
                }
                _ => {
                    self.keep(path);
                    if kind.is_dir() {
                        entries.skip_current_dir();
                    }
                }
            }
        }
        folders.reverse();
        Ok(folders)
    }
}
