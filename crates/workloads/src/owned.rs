//! Folders that feedbench marked as its own: the only places where it writes or deletes.

use crate::Session;
use crate::site::refusal;
use crate::volume::{Volume, name_in};
use crate::{checkpointing, chores, dataset, kvcache, training, vectordb};
use feedbench_core::{Error, Result};
use feedbench_io::Operation;
use feedbench_io::reactor::Totals;
use feedbench_plan::dataset::Shape;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

pub const MARKER: &str = ".feedbench.json";
const FORMAT: u32 = 1;
const LARGEST_NOTE_BYTES: usize = 2 << 20;
pub const DRAFT_SUFFIX: &str = ".part";

/// What a folder was made for, which tells the files that are ours from any that a user added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "holds", rename_all = "snake_case")]
pub enum Purpose {
    TrainingDataset(training::Recipe),
    /// One of AiSIO's datasets.
    Classes(Shape),
    Checkpoints(checkpointing::Recipe),
    KvCache {
        host: String,
    },
    Vectors,
    Nothing,
}

impl Purpose {
    /// The files that say that the data is whole.
    fn seals(&self) -> Vec<String> {
        match self {
            Self::TrainingDataset(_) | Self::Classes(_) => vec![training::MANIFEST.into()],
            Self::Checkpoints(recipe) => recipe.seals(),
            Self::Vectors => vec![vectordb::MANIFEST.into()],
            Self::KvCache { .. } | Self::Nothing => Vec::new(),
        }
    }

    /// Whether a file or folder, relative to the marked folder, is one that feedbench makes.
    pub fn recogniser(&self) -> Box<dyn Fn(&Path) -> bool> {
        match self {
            Self::TrainingDataset(recipe) => Box::new(recipe.recogniser()),
            Self::Checkpoints(recipe) => Box::new(recipe.recogniser()),
            Self::Classes(shape) => Box::new(dataset::recogniser(shape)),
            Self::KvCache { .. } => Box::new(kvcache::is_cache_file),
            Self::Vectors => Box::new(vectordb::is_dataset_file),
            Self::Nothing => Box::new(|_| false),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    note: T,
}

fn note_text(note: &impl Serialize) -> String {
    let text = serde_json::to_string_pretty(&Versioned { format: FORMAT, note });
    text.expect("a note is plain data") + "\n"
}

/// Reads a marker or a manifest. An empty file was left by a kill, and counts as absent.
pub fn read_note<T: DeserializeOwned>(volume: &Volume, path: &Path) -> Result<Option<T>> {
    let text = volume.read_start(path, LARGEST_NOTE_BYTES + 1)?;
    let Some(text) = text.filter(|text| !text.is_empty()) else { return Ok(None) };
    if text.len() > LARGEST_NOTE_BYTES {
        let (path, limit) = (path.display(), LARGEST_NOTE_BYTES >> 20);
        return Err(Error::input(format!("{path} is over the limit of {limit} MiB")));
    }
    let damaged = |error: serde_json::Error| {
        Error::input(format!("{} is damaged: {error}; restore or remove it", path.display()))
    };
    let Versioned::<serde_json::Value> { format, note } =
        serde_json::from_slice(&text).map_err(damaged)?;
    if format > FORMAT {
        return Err(Error::input(format!(
            "{} has format {format}, from a newer feedbench; upgrade to use it",
            path.display()
        )));
    }
    serde_json::from_value(note).map(Some).map_err(damaged)
}

/// What a folder is for; `None` if it has no marker.
pub fn read_marker(volume: &Volume, folder: &Path) -> Result<Option<Purpose>> {
    let path = folder.join(MARKER);
    let purpose = read_note(volume, &path)?;
    let checked = match &purpose {
        Some(Purpose::TrainingDataset(recipe)) => recipe.check(),
        Some(Purpose::Classes(shape)) => shape.check(),
        Some(Purpose::Checkpoints(recipe)) => recipe.check(),
        Some(Purpose::KvCache { .. } | Purpose::Vectors | Purpose::Nothing) | None => Ok(()),
    };
    checked.map_err(|error| error.within(format!("{} is damaged", path.display())))?;
    Ok(purpose)
}

pub fn not_ours(folder: &Path) -> Error {
    Error::input(format!(
        "{} holds files that feedbench did not make, so it will not write there; \
         choose another --data-dir",
        folder.display()
    ))
}

pub fn check_lock(path: &Path, locked: Result<(), TryLockError>) -> Result<()> {
    match locked {
        Err(TryLockError::WouldBlock) => Err(Error::input(format!(
            "another feedbench is using {}; wait for it to end",
            path.display()
        ))),
        // Some mounts have no locks. The marker still guards the user's own data.
        _ => Ok(()),
    }
}

/// Keeps others from changing a marked folder while it is read. Writes nothing.
pub fn hold_for_reading(volume: &Volume, folder: &Path) -> Result<Option<File>> {
    let Volume::Mounted = volume else { return Ok(None) };
    let Ok(marker) = File::open(folder.join(MARKER)) else { return Ok(None) };
    check_lock(folder, marker.try_lock_shared())?;
    Ok(Some(marker))
}

/// A marked folder, locked against other feedbench processes for as long as this lives.
pub struct OwnedFolder {
    pub path: PathBuf,
    pub purpose: Purpose,
    pub volume: Volume,
    /// A bucket has no locks.
    marker: Option<File>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Removal {
    pub files: u64,
    /// Only a survey counts them.
    pub bytes: u64,
    /// Entries that feedbench did not make. They stay, with the folders that hold them.
    pub kept: u64,
}

impl OwnedFolder {
    /// `None` if the folder has no marker.
    pub fn open(volume: &Volume, path: &Path) -> Result<Option<Self>> {
        let Some(purpose) = read_marker(volume, path)? else { return Ok(None) };
        let marker = matches!(volume, Volume::Mounted).then(|| Self::lock(path)).transpose()?;
        Ok(Some(Self { path: path.into(), purpose, volume: volume.clone(), marker }))
    }

    /// A folder that holds only an empty marker, as a kill leaves it before the marker is written.
    pub fn open_abandoned(volume: &Volume, path: &Path) -> Result<Option<Self>> {
        let is_bare = !volume.is_bucket()
            && volume.size(&path.join(MARKER))? == Some(0)
            && Self::check_unused(volume, path).is_ok();
        let marker = is_bare.then(|| Self::lock(path)).transpose()?;
        let (path, volume) = (path.into(), volume.clone());
        Ok(is_bare.then_some(Self { path, purpose: Purpose::Nothing, volume, marker }))
    }

    /// Marks a folder that is new or empty.
    pub fn create(volume: &Volume, path: &Path, purpose: Purpose) -> Result<Self> {
        Self::check_unused(volume, path)?;
        let mut folder = Self { path: path.into(), purpose, volume: volume.clone(), marker: None };
        if let Volume::Bucket(_) = volume {
            let marked = folder.write_note(MARKER, &folder.purpose);
            return marked.map(|()| folder).map_err(|error| Error::input(error.to_string()));
        }
        fs::create_dir_all(path).map_err(|error| refusal(Operation::Create, path, &error))?;
        let marker = folder.marker.insert(Self::lock(path)?);
        let written = marker.write_all(note_text(&folder.purpose).as_bytes());
        if let Err(error) = written.and_then(|()| marker.sync_all()) {
            folder.unmark()?;
            return Err(refusal(Operation::Write, &path.join(MARKER), &error));
        }
        Ok(folder)
    }

    pub fn check_unused(volume: &Volume, path: &Path) -> Result<()> {
        volume.names_in(path).try_for_each(|name| match name?.as_str() {
            MARKER | "lost+found" => Ok(()),
            _ => Err(not_ours(path)),
        })
    }

    fn lock(folder: &Path) -> Result<File> {
        use rustix::fs::{Mode, OFlags};
        let path = folder.join(MARKER);
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let marker = rustix::fs::open(&path, flags, Mode::from_raw_mode(0o666));
        let marker = File::from(marker.map_err(|e| refusal(Operation::Create, &path, &e.into()))?);
        check_lock(folder, marker.try_lock())?;
        Ok(marker)
    }

    /// Makes a folder inside this one. A link would lead writes out of it, so it is refused.
    pub fn make_folder(&self, name: impl AsRef<Path>) -> Result<()> {
        let Volume::Mounted = self.volume else { return Ok(()) };
        let path = self.path.join(name);
        match fs::create_dir(&path) {
            Err(_) if path.symlink_metadata().is_ok_and(|found| found.is_dir()) => Ok(()),
            made => made.map_err(|error| Operation::Create.error(path.display(), &error)),
        }
    }

    /// Writes a manifest or the like, whole or not at all, and durably.
    pub fn write_note(&self, name: &str, note: &impl Serialize) -> Result<()> {
        let (draft, path) = (self.path.join(format!("{name}{DRAFT_SUFFIX}")), self.path.join(name));
        if let Volume::Bucket(remote) = &self.volume {
            return remote.write(&name_in(remote, &path), note_text(note));
        }
        let _ = fs::remove_file(&draft);
        let written = File::create_new(&draft).and_then(|mut file| {
            file.write_all(note_text(note).as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)
        });
        written.map_err(|error| Operation::Write.error(path.display(), &error))?;
        self.volume.sync_folder(&self.path)
    }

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

    fn unmark(self) -> Result<()> {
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

/// A number that no other run, on any host, has.
pub fn fresh_number() -> u64 {
    let time = jiff::Timestamp::now().as_nanosecond() as u64;
    feedbench_core::seed::derive(time, std::process::id().into())
}

/// A name for a short-lived folder.
pub fn scratch_name(what: &str) -> String {
    format!("{}{:08x}", scratch_prefix(what), fresh_number() as u32)
}

pub fn scratch_prefix(what: &str) -> String {
    format!("feedbench-{what}-")
}
