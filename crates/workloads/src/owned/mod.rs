//! Folders that feedbench marked as its own: the only places where it writes or deletes.

mod note;
mod removal;

pub use note::{DRAFT_SUFFIX, read_note};

use crate::volume::{Volume, refusal};
use crate::{checkpointing, dataset, kvcache, training, vectordb};
use feedbench_core::{Error, Result};
use feedbench_io::Operation;
use feedbench_plan::dataset::Shape;
use note::note_text;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

pub const MARKER: &str = ".feedbench.json";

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

/// Keeps another feedbench from writing, and if `alone` from reading. `path` is for the message.
pub fn lock(file: &File, path: &Path, alone: bool) -> Result<()> {
    // There a lock is mandatory, and would shut out our own other descriptors.
    const SMB: [u32; 2] = [0xff53_4d42, 0xfe53_4d42];
    if rustix::fs::fstatfs(file).is_ok_and(|found| SMB.contains(&(found.f_type as u32))) {
        return Ok(());
    }
    match if alone { file.try_lock() } else { file.try_lock_shared() } {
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
    lock(&marker, folder, false)?;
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
        lock(&marker, folder, true)?;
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
