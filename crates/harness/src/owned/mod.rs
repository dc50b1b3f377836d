//! Folders that feedbench marked as its own: the only places where it writes or deletes.

mod lease;
mod lock;
mod marker;
mod note;
mod proof;
mod removal;

pub use lease::LEASES;
pub use lock::Lock;
pub use marker::{Kind, Marker, Purpose, read_marker, read_purpose};
pub use note::{DRAFT_SUFFIX, is_unsupported, read_note};
pub use proof::{CHECKED_BYTES, Expected, Recogniser};

use crate::Job;
use crate::volume::{Volume, name_in, refusal};
use feedbench_core::{Error, Result};
use feedbench_host::locks::Sharing;
use feedbench_host::lookups::distrust_absence;
use feedbench_io::Operation;
use note::{note_text, write_whole};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub const MARKER: &str = ".feedbench.json";

/// It is written last, so its presence says that a generated dataset is whole.
pub const MANIFEST: &str = "feedbench-manifest.json";

/// `example` is one of the things in the folder that are in the way.
pub fn not_ours(folder: &Path, example: &Path) -> Error {
    Error::input(format!(
        "{} holds files that feedbench did not make, such as {}, so it will not write there; \
         move them away, or choose another folder",
        folder.display(),
        example.display()
    ))
}

/// For a file that has one of feedbench's names, and other contents.
pub fn in_the_way(file: impl std::fmt::Display) -> Error {
    Error::input(format!(
        "{file} is not what feedbench wrote under that name, so it will not be replaced; \
         remove it or move it away, and try again"
    ))
}

/// A marked folder, locked against other feedbench processes for as long as this lives.
pub struct OwnedFolder {
    pub path: PathBuf,
    pub marker: Marker,
    pub purpose: Box<dyn Purpose>,
    pub volume: Volume,
    lock: Lock,
}

impl OwnedFolder {
    /// `None` if the folder has no marker.
    pub fn open(volume: &Volume, path: &Path, job: &mut Job) -> Result<Option<Self>> {
        let Some(marker) = read_marker(volume, path)? else { return Ok(None) };
        // A damaged marker is refused before a lock is waited for.
        marker.understand(path, job)?;
        let lock = Lock::on_folder(volume, path, Sharing::Exclusive, job)?;
        // Whoever had the lock before may have changed the marker.
        let Some(marker) = read_marker(volume, path)? else { return Ok(None) };
        Self::locked(volume, path, &marker, lock, job).map(Some)
    }

    fn locked(
        volume: &Volume,
        path: &Path,
        marker: &Marker,
        lock: Lock,
        job: &Job,
    ) -> Result<Self> {
        let (marker, purpose) = marker.understand(path, job)?;
        Ok(Self { path: path.into(), marker, purpose, volume: volume.clone(), lock })
    }

    /// A folder that holds only an empty marker, as a kill leaves it before the marker is written.
    pub fn open_abandoned(volume: &Volume, path: &Path, job: &mut Job) -> Result<Option<Self>> {
        let is_bare = !volume.is_bucket()
            && volume.size(&path.join(MARKER))? == Some(0)
            && Self::check_unused(volume, path).is_ok();
        if !is_bare {
            return Ok(None);
        }
        let lock = Lock::on_folder(volume, path, Sharing::Exclusive, job)?;
        Self::locked(volume, path, &Marker::scratch(), lock, job).map(Some)
    }

    /// Marks a folder that is new or empty. Of two processes that try, one is refused.
    pub fn create(volume: &Volume, path: &Path, wanted: &Marker, job: &mut Job) -> Result<Self> {
        Self::check_unused(volume, path)?;
        let marker = path.join(MARKER);
        let text = note_text(wanted);
        if let Volume::Bucket(remote) = volume {
            let written = remote.write_new(&name_in(remote, &marker), text.clone());
            written.map_err(|error| Error::input(error.to_string()))?;
        } else {
            if Self::open_abandoned(volume, path, job)?.is_some() {
                volume.remove_file(&marker)?;
            }
            write_marker(path, &text)?;
        }
        let opened = Self::open(volume, path, job)?;
        let is_ours = |folder: &Self| folder.marker == *wanted;
        opened.filter(is_ours).ok_or_else(|| lock::busy(path))
    }

    /// Fails if the folder holds more than feedbench's marker and locks.
    pub fn check_unused(volume: &Volume, path: &Path) -> Result<()> {
        let names = match volume {
            Volume::Mounted => volume.names_in(path),
            // In Azure's hierarchical namespace a folder outlives its files, so only those count.
            Volume::Bucket(remote) => {
                let objects = remote.list(name_in(remote, path), true);
                Box::new(objects.map(|object| object.map(|(name, _)| name)))
            }
        };
        for name in names {
            let name = name.map_err(|error| Error::input(error.to_string()))?;
            if !is_bookkeeping(&name) && name != "lost+found" {
                return Err(not_ours(path, name.as_ref()));
            }
        }
        Ok(())
    }
}

/// Whether a name within a marked folder is that of its marker or of a lock.
fn is_bookkeeping(name: &str) -> bool {
    name == MARKER || Path::new(name).starts_with(LEASES)
}

/// Leaves a marker that is there already as it is.
fn write_marker(folder: &Path, text: &str) -> Result<()> {
    let path = folder.join(MARKER);
    distrust_absence(folder, || fs::create_dir_all(folder))
        .map_err(|error| refusal(Operation::Create, folder, &error))?;
    let file = match File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
        made => made.map_err(|error| refusal(Operation::Create, &path, &error))?,
    };
    // While it is empty, another process would take it for one that a kill left.
    let lock = Lock::on_file(|_| file.try_clone(), folder, Sharing::Exclusive)?;
    let written = write_whole(file, text);
    drop(lock);
    written.map_err(|error| {
        let _ = fs::remove_file(&path).and_then(|()| fs::remove_dir(folder));
        refusal(Operation::Write, &path, &error)
    })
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
