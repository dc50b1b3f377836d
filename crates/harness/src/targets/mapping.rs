//! Extent maps: making one of a mounted folder, and refusing one that is stale.

use super::access::{Terms, kind_of};
use super::guard::check_blacklist;
use super::target::{Place, Target};
use crate::Job;
use crate::volume::refusal;
use feedbench_core::clock::Nanos;
use feedbench_core::{Error, Result};
use feedbench_devices::Block;
use feedbench_extents::{Disk, Index, Map, Names, Origin, Placed, Superblock};
use feedbench_host::mounts::Filesystem;
use feedbench_host::procfs;
use feedbench_io::Operation;
use feedbench_io::reactor::Totals;
use feedbench_plan::IoMode;
use feedbench_plan::io::{Engine, Reach, Targets};
use feedbench_raw::ByExtents;
use rustix::fs::{IFlags, ioctl_getflags};
use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const MOST_DEPTH: usize = 4096;
/// With these, a file's data can lie elsewhere than its extents say.
const REFUSED_OPTIONS: [&str; 2] = ["rtdev=", "data=journal"];

/// `start_bytes` is where the filesystem begins on its whole disk. The map is still empty.
fn open_device(target: &Target, engine: Engine, start_bytes: u64) -> Result<ByExtents> {
    let engine = if engine == Engine::Auto { target.place.usual_engine() } else { engine };
    let access =
        target.open(Terms { engine, io_mode: IoMode::Direct, writes: false, size_bytes: None })?;
    let is_partition = target.place.block().is_some_and(|block| block.disk() != *block);
    Ok(ByExtents {
        map: Arc::default(),
        kind: kind_of(engine, std::slice::from_ref(&access.device)),
        start_bytes: if is_partition { 0 } else { start_bytes },
        most_transfer_bytes: access.largest_sure_transfer(),
        most_depth: access.most_depth().unwrap_or(MOST_DEPTH),
        device: access.device,
        commands: Arc::default(),
    })
}

fn disk_of(device: &ByExtents, timeout: Nanos) -> Result<Disk<'static>> {
    device.reader(Disk::CLUSTER_BYTES as usize, Duration::from_nanos(timeout)).map(Disk::new)
}

pub fn stale(map_path: &Path, why: String) -> Error {
    Error::input(format!(
        "the extent map {} is stale: {why}; remove it, and save it again with the filesystem mounted",
        map_path.display()
    ))
}

pub fn read_map(path: &Path) -> Result<Map> {
    let file = File::open(path).map_err(|error| refusal(Operation::Open, path, &error))?;
    Map::read(file).map_err(|error| error.within(path.display()))
}

/// Whole or not at all, and never over another file.
pub fn save_map(map: &Map, path: &Path) -> Result<()> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    let saved = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
        .and_then(|draft| {
            map.write(draft.as_file())?;
            draft.as_file().sync_all()?;
            draft.persist_noclobber(path).map_err(|failure| failure.error)
        });
    saved.map(drop).map_err(|error| refusal(Operation::Create, path, &error))
}

/// A folder on a mounted filesystem, and the device under it.
pub struct Mounted {
    root: PathBuf,
    filesystem: Filesystem,
    block_bytes: u64,
    origin: Origin,
    device: ByExtents,
}

impl Mounted {
    pub fn of(root: &Path, engine: Engine, timeout: Nanos) -> Result<Self> {
        let failed = |error| refusal(Operation::Open, root, &error);
        let filesystem = Filesystem::holding(root).map_err(failed)?;
        let found = root.metadata().map_err(failed)?;
        let kind = filesystem.mount.filesystem.as_str();
        let shown = root.display();
        let block = Block::holding(&found).filter(|_| matches!(kind, "xfs" | "ext4"));
        let block = block.ok_or_else(|| {
            Error::input(format!(
                "{shown} is on {kind}, and extents are read from XFS and ext4 only"
            ))
        })?;
        // The mount table leaves out what ext4's superblock makes the default.
        let defaults =
            procfs::text(format!("/proc/fs/ext4/{}/options", block.name)).unwrap_or_default();
        let options = filesystem.mount.options.clone() + &defaults;
        if let Some(option) = REFUSED_OPTIONS.iter().find(|option| options.contains(*option)) {
            return Err(Error::input(format!(
                "{shown} is mounted with {option}, so its device does not show the files"
            )));
        }
        let reached = if engine.reach() == Reach::Namespace { block.disk() } else { block.clone() };
        let target = Target::new(reached.node().display().to_string(), Place::Block(reached));
        let device = open_device(&target, engine, block.start_bytes()).map_err(|error| {
            error.and_then_say("Extents are read from the device, which usually takes root; the userspace engine takes --device.")
        })?;
        let origin = Origin {
            folder: root.canonicalize().map_err(failed)?.to_string_lossy().into(),
            device: block.node().display().to_string(),
            uuid: Superblock::read(&mut disk_of(&device, timeout)?)
                .map_err(|error| error.within(&target.name))?
                .uuid,
            start_bytes: block.start_bytes(),
            payload_seed: None,
        };
        let block_bytes = rustix::fs::statvfs(root).map_err(|errno| failed(errno.into()))?.f_frsize;
        Ok(Self { root: root.into(), filesystem, block_bytes, origin, device })
    }

    fn place(&self, path: &Path) -> Result<Placed> {
        let refuse = |why| Err(std::io::Error::new(ErrorKind::InvalidData, why));
        let placed = File::open(path).and_then(|file| {
            if file.metadata()?.dev() != self.filesystem.device {
                return refuse("lies on another filesystem");
            }
            if self.filesystem.mount.filesystem == "ext4"
                && ioctl_getflags(&file)?.contains(IFlags::JOURNALING)
            {
                return refuse("has its data journalled");
            }
            feedbench_extents::resolve(&file, self.block_bytes)
        });
        placed.map_err(|error| match error.kind() {
            ErrorKind::InvalidData => Error::input(format!(
                "{} {error}, so it cannot be read by its extents",
                path.display()
            )),
            _ => refusal(Operation::Open, path, &error),
        })
    }

    pub fn resolve(&self, names: Names, job: &mut Job) -> Result<Map> {
        job.begin_stage("resolving extents");
        let mut map = Map::with_capacity(names.count() as usize);
        job.for_each_file(
            &self.root,
            &names,
            |path| self.place(path),
            |_, placed| {
                map.push(placed);
                Ok(())
            },
        )?;
        map.origin = self.origin.clone();
        map.index.names = names;
        Ok(map)
    }

    /// Fails unless the folder has just these files, where and as the map has them.
    pub fn confirm(&self, map: &Map, names: &Names, map_path: &Path, job: &mut Job) -> Result<()> {
        let Index { names: mapped, .. } = &map.index;
        if (&map.origin.uuid, map.origin.start_bytes)
            != (&self.origin.uuid, self.origin.start_bytes)
        {
            return Err(stale(map_path, "it is of another filesystem".into()));
        }
        for (these, those, what) in [(names, mapped, "was added"), (mapped, names, "is gone")] {
            if let Some(name) = (0..these.count())
                .map(|file| these.name(file))
                .find(|name| those.find(name).is_none())
            {
                return Err(stale(map_path, format!("{} {what}", String::from_utf8_lossy(name))));
            }
        }
        job.begin_stage("checking the extent map");
        job.for_each_file(
            &self.root,
            names,
            |path| self.place(path),
            |file, placed| match map.agrees(file, &placed) {
                true => Ok(()),
                false => {
                    Err(stale(map_path, format!("{} has changed or moved", map.index.shown(file))))
                }
            },
        )
    }

    pub fn with(&self, map: Map) -> ByExtents {
        ByExtents { map: Arc::new(map), ..self.device.clone() }
    }
}

/// A device whose filesystem is not mounted, kept so for as long as this lives.
pub struct Unmounted {
    pub target: Target,
    start_bytes: u64,
}

impl Unmounted {
    pub fn find(name: &str, start_bytes: u64, blacklist: &[String]) -> Result<Self> {
        let mut target = Target::new(name.into(), Place::find(name)?);
        let in_use = |why| {
            Error::input(format!(
                "{name} is in use, so its files may change: {why}; unmount it, or give --data-dir in place of --device"
            ))
        };
        match &target.place {
            Place::Block(block) | Place::Namespace(block) => {
                target.held = Some(block.claim().map_err(in_use)?)
            }
            Place::Controller(pci) => {
                let targets = Targets { blacklist: blacklist.into(), ..Targets::default() };
                check_blacklist(name, std::slice::from_ref(pci), &targets)?;
                pci.claim().map_err(in_use)?;
            }
            _ => {
                return Err(Error::input(format!(
                    "--device {name} is not a block device, NVMe namespace or PCI address"
                )));
            }
        }
        Ok(Self { target, start_bytes })
    }

    pub fn open(&self, map: &Arc<Map>, engine: Engine) -> Result<ByExtents> {
        open_device(&self.target, engine, self.start_bytes)
            .map(|device| ByExtents { map: map.clone(), ..device })
    }

    /// Fails unless every file's inode on the device is as the map has it.
    pub fn confirm(
        &self,
        device: &ByExtents,
        map_path: &Path,
        timeout: Nanos,
        job: &mut Job,
    ) -> Result<()> {
        let map = &device.map;
        let name = &self.target.name;
        let mut disk = disk_of(device, timeout)?;
        let superblock =
            Superblock::read(&mut disk).ok().filter(|found| found.uuid == map.origin.uuid);
        let mut superblock = superblock.ok_or_else(|| {
            Error::input(format!(
                "{name} does not hold the filesystem of {}; check --device",
                map_path.display()
            ))
        })?;
        job.begin_stage("checking the extent map");
        let found = superblock.first_stale(map, &mut disk, |files| {
            job.report(
                Totals { files, ..Totals::default() },
                Some(files as f64 / map.index.names.count() as f64),
            );
            job.check_interrupt()
        });
        let changed =
            |file| Err(stale(map_path, format!("{} has changed or moved", map.index.shown(file))));
        found.map_err(|error| error.within(name))?.map_or(Ok(()), changed)
    }
}
