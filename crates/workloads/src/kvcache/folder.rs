//! The untimed work on a run's folder: claiming it, sizing the storage tier, and emptying it.

use super::cache::MOST_OBJECTS;
use super::plan::{Capacity, FULL_SHARE};
use feedbench_core::units::{show_plural, show_size};
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::owned::{
    self, Expected, Kind, Lock, OwnedFolder, Purpose, Recogniser, scratch_name, scratch_prefix,
};
use feedbench_harness::site::Site;
use feedbench_harness::volume::{Volume, refusal};
use feedbench_host::mounts::Filesystem;
use feedbench_host::page_cache;
use feedbench_io::Operation;
use std::fmt::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const WHAT: &str = "kvcache";
const FILE_SUFFIX: &str = ".kv";
/// A mounted bucket drops a folder with its last file, so on FUSE this one stays in it.
const PLACEHOLDER: &str = ".feedbench-keep";

pub fn write_file_name(serial: u64, out: &mut String) {
    let _ = write!(out, "{serial}{FILE_SUFFIX}");
}

/// The marker of a run's folder.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Owner {
    pub host: String,
}

pub const FOLDER: Kind = Kind::of::<Owner>("kv_cache");

impl Purpose for Owner {
    fn recogniser(&self, _: &Path, _: &mut Job) -> Result<Recogniser> {
        Ok(Box::new(|name| recognise(name).or_else(|| super::chunks::layout::recognise(name))))
    }
}

/// What a run makes under a name in its marked folder.
fn recognise(name: &str) -> Option<Expected> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (folder, file) = name.split_once('/').map_or((name, None), |(a, b)| (a, Some(b)));
    folder.strip_prefix("rank_").filter(|rank| is_number(rank))?;
    let Some(file) = file else { return Some(Expected::Folder) };
    let is_object = file.strip_suffix(FILE_SUFFIX).is_some_and(is_number);
    (is_object || file == PLACEHOLDER).then_some(Expected::Payload)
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
    pub name: String,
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
        job: &mut Job,
    ) -> Result<Self> {
        let name = scratch_name(WHAT);
        let roots = site.roots().to_vec();
        let volume = site.volume();
        if let Some(root) = roots.first() {
            remove_leftovers(&volume, root, job)?;
        }
        job.barrier()?;
        let inspect = |root: &PathBuf| {
            let mut found =
                Filesystem::holding(root).map_err(|e| refusal(Operation::Open, root, &e))?;
            let (hosts, _) = job.comm.sharing();
            found.mount.free_bytes = found.mount.free_bytes.map(|free| free / hosts);
            found.free_inodes = found.free_inodes.map(|free| free / hosts);
            Ok(found)
        };
        let filesystem: Result<_> =
            roots.first().filter(|_| !volume.is_bucket()).map(inspect).transpose();
        let room = measure_room(capacity, largest_bytes, filesystem?.as_ref())?;
        let capacity_of_all_bytes =
            job.try_all_reduce(room.bytes, |all, more| *all = all.saturating_add(more))?;
        let marker = FOLDER.marker(&Owner { host: job.host().name.clone() });
        let create = |root: &PathBuf| OwnedFolder::create(&volume, &root.join(&name), &marker, job);
        let mut owned = roots.first().map(create).transpose()?;
        if let Err(error) = site.check_writing(&name, job)
            && let Some(owned) = owned.take()
        {
            return Err(owned.give_up(error, job));
        }
        let rank_folder = format!("rank_{}", job.comm.rank());
        Ok(Self { owned, name, rank_folder, roots, room, capacity_of_all_bytes })
    }

    /// Where the objects go, under the data directory. It ends in a slash.
    pub fn prefix(&self) -> String {
        format!("{}/{}/", self.name, self.rank_folder)
    }

    /// Removes an earlier trial's files.
    pub fn prepare(&self, site: &Site, job: &mut Job) -> Result<()> {
        let Some(owned) = &self.owned else { return Ok(()) };
        // A trial could write over what is left.
        if let Some(example) = owned.empty(job, true)?.example_kept {
            return Err(owned::not_ours(&owned.path, &example));
        }
        site.make_folder(&Path::new(&self.name).join(&self.rank_folder))?;
        if site.is_fuse() {
            let path = owned.path.join(&self.rank_folder).join(PLACEHOLDER);
            let made = std::fs::File::create_new(&path).and_then(|file| file.sync_all());
            made.map_err(|error| Operation::Create.error(path.display(), &error))?;
        }
        // Some filesystems give the space back, or discard it, only at their next commit.
        let _ = owned.volume.sync_folder(&owned.path);
        Ok(())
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

    pub fn remove(self, job: &mut Job) -> Result<()> {
        self.owned.map_or(Ok(()), |owned| owned.remove(job, false).map(drop))
    }
}

fn is_another_users(folder: &Path) -> bool {
    let is_closed = rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_err();
    is_closed
        && folder.metadata().is_ok_and(|found| found.uid() != rustix::process::geteuid().as_raw())
}

/// Only this host's: on a mount whose locks do not reach other hosts, their runs may be alive.
pub fn remove_leftovers(volume: &Volume, root: &Path, job: &mut Job) -> Result<()> {
    let names = volume.names_in(root).map_while(Result::ok);
    for name in names.filter(|name| name.starts_with(&scratch_prefix(WHAT))) {
        let path = root.join(name);
        let host = match owned::read_purpose(volume, &path, &FOLDER) {
            Ok(Some(Owner { host })) => host,
            Ok(None) if !path.is_symlink() => {
                if let Ok(Some(bare)) = OwnedFolder::open_abandoned(volume, &path, job) {
                    bare.remove(job, true)?;
                }
                continue;
            }
            _ => continue,
        };
        if host != job.host().name {
            job.notice(format!(
                "{} belongs to a run on {host}; if that has ended, `feedbench clean` removes it",
                path.display()
            ));
        } else if is_another_users(&path) {
            Lock::for_reading(volume, &path, job)?;
            job.notice(format!("{} was left by another user's run", path.display()));
        } else if !path.is_symlink()
            && let Some(leftover) = OwnedFolder::open(volume, &path, job)?
        {
            let files = show_plural(leftover.remove(job, true)?.files, "file");
            job.notice(format!("Removed {files} that a killed run left in {}", path.display()));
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
