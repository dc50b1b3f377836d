//! The kernel's own count of the bytes that reached a storage, to hold ours against.

use crate::mounts::{Backing, Filesystem, unescape};
use crate::transfers::{self, Transfers};
use crate::{links, procfs};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bytes {
    pub read: u64,
    pub written: u64,
}

impl std::iter::Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            read: sum.read + part.read,
            written: sum.written + part.written,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Counter {
    BlockDevice(PathBuf),
    /// Block I/O that this process caused, on any device.
    Process,
    Nfs {
        mount_point: String,
    },
    Lustre,
    /// All interfaces, with the loopback and RDMA ports. It misses what bypasses the kernel, as
    /// WEKA's DPDK does.
    Network,
}

impl Counter {
    fn best_for(filesystem: &Filesystem) -> Option<Self> {
        // Btrfs files carry a made-up device number; the mount's source names a real one.
        let source = std::fs::metadata(&filesystem.mount.source).map_or(0, |node| node.rdev());
        let device = [filesystem.device, source].into_iter().find_map(block_stat_of);
        let candidates = match (filesystem.mount.filesystem.as_str(), filesystem.backing()) {
            ("nfs" | "nfs4", _) => {
                vec![Self::Nfs { mount_point: filesystem.mount.mount_point.clone() }]
            }
            ("lustre", _) => vec![Self::Lustre, Self::Network],
            (_, Backing::Network | Backing::Fuse) => vec![Self::Network],
            // These span several devices, of which one alone would count too little.
            ("btrfs" | "bcachefs" | "overlay", _) => vec![Self::Process],
            (_, Backing::Disk) => {
                device.map(Self::BlockDevice).into_iter().chain([Self::Process]).collect()
            }
            _ => Vec::new(),
        };
        candidates.into_iter().find(|counter| counter.total().is_some())
    }

    fn name(&self) -> &'static str {
        match self {
            Self::BlockDevice(_) => "block_device",
            Self::Process => "process",
            Self::Nfs { .. } => "nfs",
            Self::Lustre => "lustre",
            Self::Network => "network",
        }
    }

    /// Returns the reads and the writes, if this counter tells their number.
    fn transfers(&self) -> Option<[Transfers; 2]> {
        match self {
            Self::BlockDevice(stat) => transfers::parse_block_stat(&procfs::text(stat)?),
            Self::Nfs { mount_point } => transfers::parse_nfs(&nfs_statistics(mount_point)?),
            _ => None,
        }
    }

    fn total(&self) -> Option<Bytes> {
        match self {
            Self::BlockDevice(_) | Self::Nfs { .. } => {
                let [reads, writes] = self.transfers()?;
                Some(Bytes { read: reads.bytes, written: writes.bytes })
            }
            Self::Process => {
                let text = procfs::text("/proc/self/io")?;
                let read = procfs::labelled(&text, "read_bytes:")?;
                Some(Bytes { read, written: procfs::labelled(&text, "write_bytes:")? })
            }
            Self::Lustre => ["/proc/fs/lustre", "/sys/kernel/debug/lustre"]
                .into_iter()
                .find_map(|folder| lustre_bytes(folder.as_ref())),
            Self::Network => Some(links::traffic()?.into_iter().map(|(_, bytes)| bytes).sum()),
        }
    }
}

/// The file with the statistics of the block device that has this number, if there is one.
fn block_stat_of(number: u64) -> Option<PathBuf> {
    let [major, minor] = [rustix::fs::major(number), rustix::fs::minor(number)];
    Some(PathBuf::from(format!("/sys/dev/block/{major}:{minor}/stat"))).filter(|stat| stat.exists())
}

/// A block device that the user named.
#[derive(Clone, Debug)]
pub struct Device(PathBuf);

impl Device {
    /// Takes `nvme0n1`, or the path of a device or of a link to one.
    pub fn named(name: &Path) -> feedbench_core::Result<Self> {
        let node =
            name.canonicalize().ok().filter(|node| node.starts_with("/dev")).unwrap_or(name.into());
        let device = Self(
            Path::new("/sys/class/block").join(node.file_name().unwrap_or_default()).join("stat"),
        );
        device.reads().map(|_| device).ok_or_else(|| {
            feedbench_core::Error::input(format!(
                "--device {} is not a block device on this host; see lsblk",
                name.display()
            ))
        })
    }

    /// The reads that it has completed, and their bytes.
    pub fn reads(&self) -> Option<[u64; 2]> {
        let text = procfs::text(&self.0)?;
        Some([*procfs::numbers(&text).first()?, transfers::parse_block_stat(&text)?[0].bytes])
    }
}

/// Sums what `count` finds in the entries of a folder; `None` if it finds nothing.
fn sum_over(folder: impl AsRef<Path>, count: impl Fn(PathBuf) -> Option<Bytes>) -> Option<Bytes> {
    let entries = std::fs::read_dir(folder).ok()?.flatten();
    let found: Vec<Bytes> = entries.filter_map(|entry| count(entry.path())).collect();
    (!found.is_empty()).then(|| found.into_iter().sum())
}

/// Of two mounts on one folder, the later covers the earlier.
fn nfs_section<'a>(mountstats: &'a str, mount_point: &str) -> Option<&'a str> {
    let wanted = format!(" mounted on {mount_point} with fstype nfs");
    mountstats.rsplit("\ndevice ").find(|section| {
        section.lines().next().is_some_and(|heading| unescape(heading).contains(&wanted))
    })
}

fn nfs_statistics(mount_point: &str) -> Option<String> {
    nfs_section(&procfs::text("/proc/self/mountstats")?, mount_point).map(String::from)
}

/// The calls that this host has made to the filesystem's server. `None` unless it is NFS.
pub fn nfs_calls(filesystem: &Filesystem) -> Option<u64> {
    Some(transfers::count_nfs_calls(&nfs_statistics(&filesystem.mount.mount_point)?))
}

/// Lines read `name count samples [unit] min max sum`, and are absent until first used.
fn parse_lustre(text: &str) -> Bytes {
    let sum = |name: &str| {
        let line = text.lines().find(|line| line.starts_with(name))?;
        procfs::numbers(line).get(3).copied()
    };
    Bytes { read: sum("read_bytes").unwrap_or(0), written: sum("write_bytes").unwrap_or(0) }
}

/// Small files may lie on the metadata server (Data-on-MDT), whose clients count apart. Since
/// Lustre 2.12 only root can read these figures.
fn lustre_bytes(root: &Path) -> Option<Bytes> {
    let of_clients = |kind: &str| {
        sum_over(root.join(kind), |client| Some(parse_lustre(&procfs::text(client.join("stats"))?)))
    };
    Some([of_clients("osc")?, of_clients("mdc").unwrap_or_default()].into_iter().sum())
}

/// Counts a storage's traffic from the moment it is started.
#[derive(Debug)]
pub struct Meter {
    counters: Vec<(Counter, Bytes)>,
    own_at_start: Option<Bytes>,
    /// Where the counter is the process's own: the devices that may take its writes.
    write_devices: Vec<(Counter, Bytes)>,
}

/// An overlay's writes go to the device of its upper folder. Where that is not known, any device
/// may take them. Stacked devices then count a write again, so their sum is an upper bound.
fn write_devices_of(filesystem: &Filesystem) -> Vec<(Counter, Bytes)> {
    let upper = filesystem.mount.options.split(',').find_map(|it| it.strip_prefix("upperdir="));
    let upper =
        upper.and_then(|folder| block_stat_of(std::fs::metadata(unescape(folder)).ok()?.dev()));
    let all = || {
        let devices = std::fs::read_dir("/sys/block").into_iter().flatten().flatten();
        devices.map(|device| device.path().join("stat")).collect()
    };
    let counters = upper.map_or_else(all, |stat| vec![stat]).into_iter().map(Counter::BlockDevice);
    counters.filter_map(|counter| counter.total().map(|total| (counter, total))).collect()
}

impl Meter {
    /// `None` unless every filesystem has a counter.
    pub fn start(filesystems: &[Filesystem]) -> Option<Self> {
        let mut counters: Vec<(Counter, Bytes)> = Vec::new();
        let mut devices = Vec::new();
        for filesystem in filesystems {
            let counter = Counter::best_for(filesystem)?;
            // Mounts that share a superblock share their counters.
            if !devices.contains(&filesystem.device) && counters.iter().all(|c| c.0 != counter) {
                let total = counter.total()?;
                counters.push((counter, total));
                devices.push(filesystem.device);
            }
        }
        let on_disk = matches!(counters.first()?.0, Counter::BlockDevice(_));
        let is_own = counters[0].0 == Counter::Process;
        Some(Self {
            counters,
            own_at_start: Counter::Process.total().filter(|_| on_disk),
            write_devices: filesystems
                .iter()
                .filter(|_| is_own)
                .flat_map(write_devices_of)
                .collect(),
        })
    }

    /// By the kernel's names.
    pub fn of_block_devices(names: &[&str]) -> Option<Self> {
        let start = |name: &&str| {
            let counter = Counter::BlockDevice(format!("/sys/class/block/{name}/stat").into());
            counter.total().map(|total| (counter, total))
        };
        let counters = names.iter().map(start).collect::<Option<_>>()?;
        Some(Self { counters, own_at_start: Counter::Process.total(), write_devices: Vec::new() })
    }

    /// For a storage that is reached by sockets.
    pub fn of_network() -> Option<Self> {
        let counter = Counter::Network;
        Some(Self {
            counters: vec![(counter.clone(), counter.total()?)],
            own_at_start: None,
            write_devices: Vec::new(),
        })
    }

    /// The reads and the writes so far, of any program. `None` unless every counter tells them.
    pub fn transfers(&self) -> Option<[Transfers; 2]> {
        self.counters.iter().try_fold([Transfers::default(); 2], |all, (counter, _)| {
            let more = counter.transfers()?;
            Some([all[0].plus(more[0]), all[1].plus(more[1])])
        })
    }

    /// The size into which the first block device splits larger requests.
    pub fn largest_transfer_bytes(&self) -> Option<u64> {
        let Counter::BlockDevice(stat) = &self.counters[0].0 else { return None };
        // A partition has the queue of its disk.
        let mut limits = ["queue", "../queue"].into_iter().map(|queue| stat.with_file_name(queue));
        Some(limits.find_map(|queue| procfs::number(queue.join("max_sectors_kb")))? * 1024)
    }

    pub fn source(&self) -> &'static str {
        self.counters[0].0.name()
    }

    /// Whether every byte from the storage must show, so that a shortfall proves a cache.
    pub fn sees_all_traffic(&self) -> bool {
        self.counters.iter().all(|(counter, _)| *counter != Counter::Network)
    }

    pub fn moved(&self) -> Option<Bytes> {
        let since = |counter: &Counter, start: Bytes| {
            let now = counter.total()?;
            let read = now.read.checked_sub(start.read)?;
            Some(Bytes { read, written: now.written.checked_sub(start.written)? })
        };
        let parts = self.counters.iter().map(|(counter, start)| since(counter, *start));
        let mut moved: Bytes = parts.sum::<Option<Bytes>>()?;
        // Other programs' reads of the same device must not vouch for ours.
        if let Some(own) = self.own_at_start.and_then(|start| since(&Counter::Process, start)) {
            moved.read = moved.read.min(own.read);
        }
        // A process is charged for a write when it dirties the page, whether or not that is written back.
        if !self.write_devices.is_empty() {
            let devices =
                self.write_devices.iter().filter_map(|(counter, start)| since(counter, *start));
            moved.written = moved.written.min(devices.sum::<Bytes>().written);
        }
        Some(moved)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    fn parse_mountstats(text: &str, mount_point: &str) -> Option<Bytes> {
        let [reads, writes] = transfers::parse_nfs(nfs_section(text, mount_point)?)?;
        Some(Bytes { read: reads.bytes, written: writes.bytes })
    }

    #[test]
    fn nfs_counts_what_the_server_moved_for_the_right_mount() {
        let text = "device a:/x mounted on /mnt/a2 with fstype nfs4 statvers=1.1\n\
                    \tbytes:\t1 2 3 4 5 6 7 8\n\
                    device a:/y mounted on /mnt/a with fstype nfs statvers=1.1\n\
                    \topts:\trw\n\tbytes:\t900 800 0 0 500 600 1 1\n";
        assert_eq!(parse_mountstats(text, "/mnt/a"), Some(Bytes { read: 500, written: 600 }));
        assert_eq!(parse_mountstats(text, "/mnt"), None);
    }

    #[test]
    fn nfs_counts_the_later_of_two_mounts_on_one_folder() {
        let text = "device a:/x mounted on /mnt with fstype nfs4\n\tbytes:\t0 0 0 0 1 2 0 0\n\
                    device a:/y mounted on /mnt with fstype nfs4\n\tbytes:\t0 0 0 0 3 4 0 0\n";
        assert_eq!(parse_mountstats(text, "/mnt"), Some(Bytes { read: 3, written: 4 }));
    }

    pub(crate) fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        folder
    }

    #[test]
    fn lustre_counts_data_on_the_metadata_server_too() {
        let root = folder_with(&[
            ("osc/a/stats", "snapshot_time 1.2 secs\nread_bytes 3 samples [bytes] 10 30 60 1400\n"),
            ("mdc/a/stats", "read_bytes 1 samples [bytes] 5 5 5 25\n"),
        ]);
        assert_eq!(lustre_bytes(root.path()), Some(Bytes { read: 65, written: 0 }));
    }
}
