//! The filesystem under a path: its kind and its room.

use crate::{lookups, procfs};
use feedbench_core::record::Mount;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Where a filesystem keeps its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// A block device of this host. Asking an open file for its size never waits.
    Disk,
    Memory,
    Network,
    /// A program on this host serves it, most often from a server.
    Fuse,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Filesystem {
    pub mount: Mount,
    pub device: u64,
    /// `None` where the filesystem has no fixed number of inodes, or does not tell it.
    pub free_inodes: Option<u64>,
    pub block_bytes: u64,
}

impl Filesystem {
    /// The filesystem that holds `path`, or would once it is made.
    pub fn holding(path: &Path) -> io::Result<Self> {
        let absolute = std::path::absolute(path)?;
        lookups::revalidate_with_ancestors(&absolute);
        // A link that leads nowhere, or a mount that fails, must not pass for the folder above it.
        let is_absent = |folder: &Path| {
            folder.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        let path = absolute
            .ancestors()
            .find(|folder| !is_absent(folder))
            .unwrap_or(&absolute)
            .canonicalize()?;
        let table = procfs::text("/proc/self/mountinfo").unwrap_or_default();
        let mount = find_mount(&table, &path)
            .unwrap_or_else(|| Mount { filesystem: "unknown".into(), ..Mount::default() });
        let room = rustix::fs::statvfs(&path)?;
        let mut found = Self {
            mount,
            device: path.metadata()?.dev(),
            free_inodes: None,
            // Network filesystems give their transfer size here, not their unit of allocation.
            block_bytes: room.f_frsize.clamp(512, 4096),
        };
        // Many servers give zero for a figure that they do not have. If one is really full, the
        // file that a run writes first to try the storage says so.
        let zero_means_full = !found.may_be_remote();
        let known = |total: u64, free: u64| total > 0 && (free > 0 || zero_means_full);
        if known(room.f_blocks, room.f_bavail) {
            found.mount.total_bytes = Some(room.f_blocks.saturating_mul(room.f_frsize));
            found.mount.free_bytes = Some(room.f_bavail.saturating_mul(room.f_frsize));
        }
        found.free_inodes = known(room.f_files, room.f_favail).then_some(room.f_favail);
        Ok(found)
    }

    /// Its calls may wait for a server, as far as is known.
    pub fn may_be_remote(&self) -> bool {
        !matches!(self.backing(), Backing::Disk | Backing::Memory)
    }

    pub fn backing(&self) -> Backing {
        match self.mount.filesystem.as_str() {
            "ext2" | "ext3" | "ext4" | "xfs" | "btrfs" | "f2fs" | "bcachefs" => Backing::Disk,
            "tmpfs" | "ramfs" | "devtmpfs" => Backing::Memory,
            "nfs" | "nfs4" | "lustre" | "ceph" | "cifs" | "smb3" | "beegfs" | "gpfs" | "wekafs"
            | "panfs" => Backing::Network,
            kind if kind == "fuse" || kind.starts_with("fuse.") => Backing::Fuse,
            _ => Backing::Unknown,
        }
    }
}

/// What is mounted anywhere below a folder, by its path from there. Bind mounts are among them.
pub fn mount_points_below(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let folder = folder.canonicalize()?;
    let table = procfs::text("/proc/self/mountinfo").unwrap_or_default();
    let below =
        |mount: Mount| Some(Path::new(&mount.mount_point).strip_prefix(&folder).ok()?.into());
    let points = table.lines().filter_map(parse_mount).filter_map(below);
    Ok(points.filter(|point: &PathBuf| !point.as_os_str().is_empty()).collect())
}

/// The deepest mount above `path`; of two on one folder, the later covers the earlier.
fn find_mount(mountinfo: &str, path: &Path) -> Option<Mount> {
    let mounts = mountinfo.lines().filter_map(parse_mount);
    mounts.filter(|mount| path.starts_with(&mount.mount_point)).max_by_key(|m| m.mount_point.len())
}

fn parse_mount(line: &str) -> Option<Mount> {
    let (general, specific) = line.split_once(" - ")?;
    let general: Vec<&str> = general.split(' ').collect();
    let [filesystem, source, own_options] = specific.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let mut options: Vec<&str> = general.get(5)?.split(',').collect();
    options.extend(own_options.split(',').filter(|option| !matches!(*option, "rw" | "ro")));
    options.retain(|&option| feedbench_core::secrets::mask_patterns(option) == option);
    Some(Mount {
        mount_point: unescape(general.get(4)?),
        source: feedbench_core::secrets::mask_patterns(&unescape(source)),
        filesystem: filesystem.into(),
        options: options.join(","),
        ..Mount::default()
    })
}

pub(crate) fn unescape(field: &str) -> String {
    let blanks = field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n");
    blanks.replace("\\134", "\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "\
20 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw,discard
21 20 0:40 / /mnt/my\\040data rw - autofs systemd-1 rw,fd=3
22 21 0:41 / /mnt/my\\040data rw,noatime - nfs4 filer:/ml rw,nconnect=16,password=hush
";

    #[test]
    fn the_covering_mount_is_found_without_its_secrets() {
        let mount = find_mount(TABLE, Path::new("/mnt/my data/unet3d")).unwrap();
        assert_eq!((&*mount.filesystem, &*mount.source), ("nfs4", "filer:/ml"));
        assert_eq!(mount.options, "rw,noatime,nconnect=16");
        assert_eq!(find_mount(TABLE, Path::new("/mnt/my database")).unwrap().filesystem, "ext4");
        let line = "23 20 0:42 / /jfs rw - fuse redis://me:hush@db/1 rw,authToken=hush,sec=krb5";
        let mount = parse_mount(line).unwrap();
        assert_eq!(mount.source, "redis://me:REDACTED@db/1");
        assert_eq!(mount.options, "rw,sec=krb5");
    }
}
