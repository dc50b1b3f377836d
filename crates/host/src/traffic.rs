//! The kernel's own count of the bytes that reached a storage, to hold ours against.

use crate::mounts::{Backing, Filesystem, unescape};
use crate::procfs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// `/sys/block/*/stat` counts in these, whatever the device's sector size.
const STAT_SECTOR_BYTES: u64 = 512;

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
    Network,
    /// This host's own traffic too, as a server on it causes.
    NetworkAndLoopback,
}

impl Counter {
    fn best_for(filesystem: &Filesystem) -> Option<Self> {
        // Btrfs files carry a made-up device number; the mount's source names a real one.
        let source = std::fs::metadata(&filesystem.mount.source).map_or(0, |node| node.rdev());
        let device = [filesystem.device, source].into_iter().find_map(|number| {
            let (major, minor) = (rustix::fs::major(number), rustix::fs::minor(number));
            Some(PathBuf::from(format!("/sys/dev/block/{major}:{minor}/stat")))
                .filter(|stat| stat.exists())
        });
        let candidates = match (filesystem.mount.filesystem.as_str(), filesystem.backing()) {
            ("nfs" | "nfs4", _) => {
                vec![Self::Nfs { mount_point: filesystem.mount.mount_point.clone() }]
            }
            ("lustre", _) => vec![Self::Lustre, Self::Network],
            (_, Backing::Network) => vec![Self::Network],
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
            Self::Network | Self::NetworkAndLoopback => "network",
        }
    }

    fn total(&self) -> Option<Bytes> {
        match self {
            Self::BlockDevice(stat) => parse_block_stat(&procfs::text(stat)?),
            Self::Process => {
                let text = procfs::text("/proc/self/io")?;
                let read = procfs::labelled(&text, "read_bytes:")?;
                Some(Bytes { read, written: procfs::labelled(&text, "write_bytes:")? })
            }
            Self::Nfs { mount_point } => {
                parse_mountstats(&procfs::text("/proc/self/mountstats")?, mount_point)
            }
            Self::Lustre => ["/proc/fs/lustre/osc", "/sys/kernel/debug/lustre/osc"]
                .into_iter()
                .find_map(|folder| {
                    sum_over(folder, |osc| Some(parse_lustre(&procfs::text(osc.join("stats"))?)))
                }),
            // Read from /proc, which shows the interfaces of this network namespace, virtual or not.
            Self::NetworkAndLoopback => {
                Some(parse_interfaces(&procfs::text("/proc/self/net/dev")?))
            }
            Self::Network => [ethernet_bytes(), infiniband_bytes()]
                .into_iter()
                .flatten()
                .reduce(|a, b| [a, b].into_iter().sum()),
        }
    }
}

/// A block device that the user named.
#[derive(Clone, Debug)]
pub struct Device(PathBuf);

impl Device {
    /// Takes `nvme0n1`, or the path of a device or of a link to one.
    pub fn named(name: &std::path::Path) -> feedbench_core::Result<Self> {
        let node =
            name.canonicalize().ok().filter(|node| node.starts_with("/dev")).unwrap_or(name.into());
        let device = Self(
            std::path::Path::new("/sys/class/block")
                .join(node.file_name().unwrap_or_default())
                .join("stat"),
        );
        device.reads().map(|_| device).ok_or_else(|| {
            feedbench_core::Error::input(format!(
                "--device {} is no block device of this host; see lsblk",
                name.display()
            ))
        })
    }

    /// The reads that it has completed, and their bytes.
    pub fn reads(&self) -> Option<[u64; 2]> {
        let text = procfs::text(&self.0)?;
        Some([*procfs::numbers(&text).first()?, parse_block_stat(&text)?.read])
    }
}

/// Sums what `count` finds in the entries of a folder; `None` if it finds nothing.
fn sum_over(
    folder: impl AsRef<std::path::Path>,
    count: impl Fn(PathBuf) -> Option<Bytes>,
) -> Option<Bytes> {
    let entries = std::fs::read_dir(folder).ok()?.flatten();
    let found: Vec<Bytes> = entries.filter_map(|entry| count(entry.path())).collect();
    (!found.is_empty()).then(|| found.into_iter().sum())
}

fn parse_block_stat(text: &str) -> Option<Bytes> {
    let [_, _, read, _, _, _, written, ..] = procfs::numbers(text)[..] else { return None };
    Some(Bytes { read: read * STAT_SECTOR_BYTES, written: written * STAT_SECTOR_BYTES })
}

/// The fifth and sixth figures of `bytes:` are what READ and WRITE calls to the server moved.
fn parse_mountstats(text: &str, mount_point: &str) -> Option<Bytes> {
    let wanted = format!(" mounted on {mount_point} with fstype nfs");
    let section = text.split("\ndevice ").find(|section| {
        section.lines().next().is_some_and(|heading| unescape(heading).contains(&wanted))
    })?;
    let line = section.lines().find(|line| line.trim_start().starts_with("bytes:"))?;
    let [_, _, _, _, read, written, ..] = procfs::numbers(line)[..] else { return None };
    Some(Bytes { read, written })
}

/// Lines read `name count samples [unit] min max sum`, and are absent until first used.
fn parse_lustre(text: &str) -> Bytes {
    let sum = |name: &str| {
        let line = text.lines().find(|line| line.starts_with(name))?;
        procfs::numbers(line).get(3).copied()
    };
    Bytes { read: sum("read_bytes").unwrap_or(0), written: sum("write_bytes").unwrap_or(0) }
}

/// A bond counts its members' bytes again, so this is an upper bound.
fn parse_interfaces(text: &str) -> Bytes {
    let counts = text.lines().filter_map(|line| Some(procfs::numbers(line.split_once(':')?.1)));
    counts.filter_map(|all| Some(Bytes { read: *all.first()?, written: *all.get(8)? })).sum()
}

fn ethernet_bytes() -> Option<Bytes> {
    sum_over("/sys/class/net", |interface| {
        // Bonds, bridges and the loopback have no device, and would count bytes twice.
        interface.join("device").exists().then_some(())?;
        let count = |name| procfs::number(interface.join("statistics").join(name));
        Some(Bytes { read: count("rx_bytes")?, written: count("tx_bytes")? })
    })
}

/// RDMA bypasses the interfaces' counters. Its own count in words of four bytes.
fn infiniband_bytes() -> Option<Bytes> {
    sum_over("/sys/class/infiniband", |adapter| {
        sum_over(adapter.join("ports"), |port| {
            let count = |name| procfs::number(port.join("counters").join(name)).map(|n| n * 4);
            Some(Bytes { read: count("port_rcv_data")?, written: count("port_xmit_data")? })
        })
    })
}

/// Counts a storage's traffic from the moment it is started.
#[derive(Debug)]
pub struct Meter {
    counters: Vec<(Counter, Bytes)>,
    own_at_start: Option<Bytes>,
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
        Some(Self { counters, own_at_start: Counter::Process.total().filter(|_| on_disk) })
    }

    /// By the kernel's names.
    pub fn of_block_devices(names: &[&str]) -> Option<Self> {
        let start = |name: &&str| {
            let counter = Counter::BlockDevice(format!("/sys/class/block/{name}/stat").into());
            counter.total().map(|total| (counter, total))
        };
        let counters = names.iter().map(start).collect::<Option<_>>()?;
        Some(Self { counters, own_at_start: Counter::Process.total() })
    }

    /// For a storage that is reached by sockets.
    pub fn of_network() -> Option<Self> {
        let counter = Counter::NetworkAndLoopback;
        Some(Self { counters: vec![(counter.clone(), counter.total()?)], own_at_start: None })
    }

    pub fn source(&self) -> &'static str {
        self.counters[0].0.name()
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
        Some(moved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_statistics() {
        let bytes = parse_block_stat("  10 0 2048 5 20 1 4096 7 0 9 12\n");
        assert_eq!(bytes, Some(Bytes { read: 1 << 20, written: 2 << 20 }));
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
    fn lustre_sums() {
        let text = "snapshot_time 1.2 secs.usecs\nread_bytes 3 samples [bytes] 10 30 60 1400\n";
        assert_eq!(parse_lustre(text), Bytes { read: 60, written: 0 });
    }
}
