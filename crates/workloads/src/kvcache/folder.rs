//! The untimed work on a run's folder: claiming it, sizing the storage tier, and emptying it.

use super::cache::MOST_OBJECTS;
use crate::Session;
use crate::owned::{self, MARKER, OwnedFolder, Purpose, scratch_name, scratch_prefix};
use crate::site::Site;
use crate::volume::{Volume, refusal};
use feedbench_core::units::{show_plural, show_size};
use feedbench_core::{Error, Result};
use feedbench_host::mounts::Filesystem;
use feedbench_host::page_cache;
use feedbench_io::Operation;
use feedbench_plan::kvcache::{Capacity, FULL_SHARE};
use std::fmt::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const WHAT: &str = "kvcache";
const FILE_SUFFIX: &str = ".kv";

pub fn write_file_name(serial: u64, out: &mut String) {
    let _ = write!(out, "{serial}{FILE_SUFFIX}");
}

/// Whether a path under the marked folder is one that a run makes.
pub fn is_cache_file(path: &Path) -> bool {
    let is_number = |text: Option<&str>| {
        text.is_some_and(|text| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let path = path.to_str().unwrap_or_default();
    let (folder, file) = path.split_once('/').map_or((path, None), |(a, b)| (a, Some(b)));
    is_number(folder.strip_prefix("rank_"))
        && file.is_none_or(|file| is_number(file.strip_suffix(FILE_SUFFIX)))
}

/// What the storage tier may hold.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub bytes: u64,
    pub files: u64,
    /// As much as the reference takes.
    pub is_all: bool,
}

pub struct Folder {
    /// `None` if the engine holds no data.
    owned: Option<OwnedFolder>,
    name: String,
    /// Within that.
    rank_folder: String,
    roots: Vec<PathBuf>,
    /// Of this host.
    pub room: Room,
    pub capacity_of_all_bytes: u64,
}

impl Folder {
    pub fn create(
        capacity: Capacity,
        largest_bytes: u64,
        site: &mut Site,
        session: &mut Session,
    ) -> Result<Self> {
        let (name, roots, volume) = (scratch_name(WHAT), site.roots().to_vec(), site.volume());
        if let Some(root) = roots.first() {
            remove_leftovers(&volume, root, session)?;
        }
        session.meet()?;
        let inspect = |root: &PathBuf| {
            let mut found =
                Filesystem::holding(root).map_err(|e| refusal(Operation::Open, root, &e))?;
            let (hosts, _) = session.fleet.sharing();
            found.mount.free_bytes = found.mount.free_bytes.map(|free| free / hosts);
            found.free_inodes = found.free_inodes.map(|free| free / hosts);
            Ok(found)
        };
        let filesystem: Result<_> =
            roots.first().filter(|_| !volume.is_bucket()).map(inspect).transpose();
        let room = measure_room(capacity, largest_bytes, filesystem?.as_ref())?;
        let capacity_of_all_bytes =
            session.agree(room.bytes, |all, more| *all = all.saturating_add(more))?;
        let purpose = Purpose::KvCache { host: session.host().name.clone() };
        let create = |root: &PathBuf| OwnedFolder::create(&volume, &root.join(&name), purpose);
        let owned = roots.first().map(create).transpose()?;
        let (marker, rank_folder) =
            (Path::new(&name).join(MARKER), format!("rank_{}", session.fleet.rank()));
        let folder = Self { owned, name, rank_folder, roots, room, capacity_of_all_bytes };
        match site.probe(&marker) {
            Ok(()) => Ok(folder),
            Err(error) => folder.remove(session).and(Err(error)),
        }
    }

    /// Removes an earlier trial's files. Returns where the next go, under the data directory.
    pub fn prepare(&self, session: &mut Session) -> Result<String> {
        if let Some(owned) = &self.owned {
            owned.empty(session, true)?;
            owned.make_folder(&self.rank_folder)?;
            // Some filesystems give the space back, or discard it, only at their next commit.
            let _ = owned.volume.sync_folder(&owned.path);
        }
        Ok(format!("{}/{}/", self.name, self.rank_folder))
    }

    /// How much of these files is in the page cache, if the kernel tells.
    pub fn cached_bytes(&self, serials: &[u64]) -> Option<u64> {
        self.owned.as_ref().filter(|owned| !owned.volume.is_bucket())?;
        let files = self.roots.iter().flat_map(|root| {
            serials.iter().map(move |&serial| {
                let mut name = String::new();
                write_file_name(serial, &mut name);
                root.join(&self.name).join(&self.rank_folder).join(name)
            })
        });
        files.map(|path| page_cache::cached_bytes(&std::fs::File::open(path).ok()?)).sum()
    }

    pub fn remove(self, session: &mut Session) -> Result<()> {
        self.owned.map_or(Ok(()), |owned| owned.remove(session, false).map(drop))
    }
}

fn is_another_users(folder: &Path) -> bool {
    let is_closed = rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_err();
    is_closed
        && folder.metadata().is_ok_and(|found| found.uid() != rustix::process::geteuid().as_raw())
}

/// Only this host's, and none in a bucket: where there are no locks, the run may be alive.
fn remove_leftovers(volume: &Volume, root: &Path, session: &mut Session) -> Result<()> {
    let names = volume.names_in(root).map_while(Result::ok);
    for name in names.filter(|name| name.starts_with(&scratch_prefix(WHAT))) {
        let path = root.join(name);
        let host = match owned::read_marker(volume, &path) {
            Ok(Some(Purpose::KvCache { host })) => host,
            Ok(None) if !path.is_symlink() => {
                if let Ok(Some(bare)) = OwnedFolder::open_abandoned(volume, &path) {
                    bare.remove(session, true)?;
                }
                continue;
            }
            _ => continue,
        };
        if host != session.host().name || volume.is_bucket() {
            session.notice(format!(
                "{} belongs to a run on {host}; if that has ended, `feedbench clean` removes it",
                path.display()
            ));
        } else if is_another_users(&path) {
            owned::hold_for_reading(volume, &path)?;
            session.notice(format!("{} was left by another user's run", path.display()));
        } else if !path.is_symlink()
            && let Some(leftover) = OwnedFolder::open(volume, &path)?
        {
            let files = show_plural(leftover.remove(session, true)?.files, "file");
            session.notice(format!("Removed {files} that a killed run left in {}", path.display()));
        }
    }
    Ok(())
}

pub fn measure_room(
    capacity: Capacity,
    largest_bytes: u64,
    filesystem: Option<&Filesystem>,
) -> Result<Room> {
    let free_bytes = filesystem.and_then(|found| found.mount.free_bytes);
    let bytes = capacity.bytes(free_bytes);
    let all = free_bytes.map(|free| (FULL_SHARE * free as f64) as u64);
    let [shown, largest] = [bytes, largest_bytes].map(|bytes| show_size(bytes as f64));
    let free =
        free_bytes.map_or(String::new(), |free| format!(" of the {} free", show_size(free as f64)));
    if all.is_some_and(|all| bytes > all) {
        return Err(Error::input(format!(
            "not enough space: --storage-capacity {shown} is over 95%{free}; give less, or 95%"
        )));
    }
    if bytes < largest_bytes {
        return Err(Error::input(format!(
            "not enough space: objects reach {largest}, and the storage tier may take {shown}{free}; \
             raise --storage-capacity, or shrink the objects with --scale"
        )));
    }
    let share = capacity.share_of_free.unwrap_or(FULL_SHARE);
    let inodes =
        filesystem.and_then(|found| found.free_inodes).map(|free| (share * free as f64) as u64);
    let files = inodes.unwrap_or(u64::MAX).min(MOST_OBJECTS);
    Ok(Room { bytes, files, is_all: all.is_some_and(|all| bytes == all) })
}
