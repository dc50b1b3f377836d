//! A block device, and whether anything uses it.

use crate::users::{Identity, process_with};
use crate::{link_name, names_in, setting};
use feedbench_host::procfs;
use rustix::fs::{OFlags, major, minor};
use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

const CLASS: &str = "/sys/class/block";
const SECTOR_BYTES: u64 = 512;
/// udev holds a device for a moment after it has changed.
const BUSY_TRIES: u32 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The kernel's, such as `nvme0n1p2`.
    pub name: String,
}

fn number_of(node: &Metadata) -> String {
    format!("{}:{}", major(node.rdev()), minor(node.rdev()))
}

impl Block {
    /// Whole devices that have a size.
    pub fn all() -> Vec<Self> {
        let all = names_in("/sys/block").into_iter().map(|name| Self { name });
        all.filter(|block| block.bytes() > 0 && block.folder().join("dev").exists()).collect()
    }

    /// Of a block device's node, or of an NVMe namespace's character device.
    pub fn of_node(node: &Metadata) -> Option<Self> {
        let name = match node.file_type().is_block_device() {
            true => link_name(format!("/sys/dev/block/{}", number_of(node)))?,
            false => format!(
                "nvme{}",
                link_name(format!("/sys/dev/char/{}", number_of(node)))?.strip_prefix("ng")?
            ),
        };
        Some(Self { name })
    }

    /// The device of a file's filesystem.
    pub fn holding(file: &Metadata) -> Option<Self> {
        link_name(format!("/sys/dev/block/{}:{}", major(file.dev()), minor(file.dev())))
            .map(|name| Self { name })
    }

    pub(crate) fn folder(&self) -> PathBuf {
        Path::new(CLASS).join(&self.name)
    }

    pub fn node(&self) -> PathBuf {
        Path::new("/dev").join(self.name.replace('!', "/"))
    }

    /// Itself, unless it is a partition.
    pub fn disk(&self) -> Self {
        let parent = self
            .folder()
            .join("partition")
            .exists()
            .then(|| self.folder().join("..").canonicalize().ok());
        let name =
            parent.flatten().and_then(|folder| Some(folder.file_name()?.to_string_lossy().into()));
        name.map_or(self.clone(), |name| Self { name })
    }

    pub fn partitions(&self) -> Vec<Self> {
        let is_one = |name: &String| self.folder().join(name).join("partition").exists();
        names_in(self.folder()).into_iter().filter(is_one).map(|name| Self { name }).collect()
    }

    fn of_queue(&self, name: &str) -> Option<u64> {
        procfs::number(self.disk().folder().join("queue").join(name))
    }

    pub fn bytes(&self) -> u64 {
        procfs::number(self.folder().join("size")).unwrap_or(0) * SECTOR_BYTES
    }

    /// Of a partition on its disk; else 0.
    pub fn start_bytes(&self) -> u64 {
        procfs::number(self.folder().join("start")).unwrap_or(0) * SECTOR_BYTES
    }

    pub fn block_bytes(&self) -> u64 {
        self.of_queue("logical_block_size").unwrap_or(SECTOR_BYTES)
    }

    /// Of one command. The block layer splits larger requests, and passthrough does not.
    pub fn most_transfer_bytes(&self) -> Option<u64> {
        self.of_queue("max_hw_sectors_kb").map(|kib| kib * 1024)
    }

    /// Of one command whose pages are no neighbours in physical memory.
    pub fn most_scattered_bytes(&self) -> Option<u64> {
        self.of_queue("max_segments").map(|pages| pages * rustix::param::page_size() as u64)
    }

    pub fn can_poll(&self) -> bool {
        self.of_queue("io_poll") == Some(1)
    }

    pub fn model(&self) -> Option<String> {
        setting(self.disk().folder().join("device/model"))
    }

    pub fn serial(&self) -> Option<String> {
        ["device/serial", "serial"].iter().find_map(|name| setting(self.disk().folder().join(name)))
    }

    /// For a whole NVMe namespace: its character device, and its id.
    pub fn namespace(&self) -> Option<(PathBuf, u32)> {
        let id = procfs::number(self.folder().join("nsid"))?;
        Some((format!("/dev/ng{}", self.name.strip_prefix("nvme")?).into(), id as u32))
    }

    fn mounted_at(&self) -> Option<String> {
        let number = setting(self.folder().join("dev"))?;
        let table = procfs::text("/proc/self/mountinfo")?;
        let fields = table.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        fields
            .filter(|fields| fields.get(2) == Some(&number.as_str()))
            .find_map(|fields| Some(fields.get(4)?.to_string()))
    }

    /// The same after a reboot, and different for another device of the same name.
    pub fn fingerprint(&self) -> String {
        let disk = self.disk();
        let names = ["wwid", "device/wwid", "dm/uuid", "loop/backing_file", "loop/offset"];
        format!(
            "{:?}",
            (names.map(|name| setting(disk.folder().join(name))), Identity::behind(&disk))
        )
    }

    fn identity(&self) -> Option<Identity> {
        let number = setting(self.folder().join("dev"))?;
        let (major, minor) = number.split_once(':')?;
        Some(Identity::Device(rustix::fs::makedev(major.parse().ok()?, minor.parse().ok()?)))
    }

    /// What can be named of its use. An exclusive open shows the rest.
    fn known_user(&self) -> Option<String> {
        let node = self.node();
        let holders = names_in(self.folder().join("holders"));
        let shown = node.display();
        if let Some(place) = self.mounted_at() {
            Some(format!("{shown} is mounted at {place}"))
        } else if !holders.is_empty() {
            Some(format!("{shown} is held by {}", holders.join(", ")))
        } else {
            self.identity()?.is_swap().then(|| format!("{shown} is swap space"))
        }
    }

    /// Those that reach its blocks without claiming it. `above` is a loop device that asks.
    fn quiet_user(&self, above: Option<&Self>) -> Option<String> {
        let disk = self.disk();
        let overlapping: Vec<Self> =
            [self.clone(), disk.clone()].into_iter().chain(self.partitions()).collect();
        let below = Identity::behind(&disk);
        let shared = overlapping.iter().filter_map(Self::identity).chain(below);
        let mut loops = shared.flat_map(Identity::loops);
        let shown = self.node().display().to_string();
        if let Some(other) = loops.find(|other| *other != disk && Some(other) != above) {
            return Some(format!("{shown} shares its blocks with {}", other.node().display()));
        }
        if let Some(Identity::Device(number)) = below
            && let Some(name) =
                link_name(format!("/sys/dev/block/{}:{}", major(number), minor(number)))
        {
            return Self { name }.try_claim(Some(&disk)).err();
        }
        let generic = disk.namespace().map(|namespace| namespace.0);
        let nodes: Vec<PathBuf> = overlapping.iter().map(Self::node).chain(generic).collect();
        process_with(&nodes, None).map(|process| format!("{shown} is open in {process}"))
    }

    fn try_claim(&self, above: Option<&Self>) -> Result<File, String> {
        let node = self.node();
        let mut parts = [self.clone()].into_iter().chain(self.partitions());
        parts.find_map(|part| part.known_user()).map_or(Ok(()), Err)?;
        let shown = node.display();
        let file = File::options().read(true).custom_flags(OFlags::EXCL.bits() as i32).open(&node);
        let file = file.map_err(|error| match error.kind() {
            ErrorKind::ResourceBusy => format!(
                "{shown} is claimed, as by a mount in another namespace, RAID, ZFS, Ceph or another program"
            ),
            _ => format!("cannot determine what is using {shown}: {error}"),
        })?;
        if !self.is_opened_as(&file) {
            return Err(format!("{shown} is not the kernel's {}", self.name));
        }
        self.quiet_user(above).map_or(Ok(file), Err)
    }

    /// A node in `/dev` can be stale.
    pub fn is_opened_as(&self, file: &File) -> bool {
        file.metadata().ok().and_then(|node| Self::of_node(&node)).as_ref() == Some(self)
    }

    /// Keeps others from mounting or assembling it while the file is open. Fails, with the reason,
    /// if it is in use in any namespace, or if that cannot be told.
    pub fn claim(&self) -> Result<File, String> {
        (1..BUSY_TRIES).fold(self.try_claim(None), |claimed, _| {
            claimed.or_else(|_| {
                std::thread::sleep(Duration::from_millis(50));
                self.try_claim(None)
            })
        })
    }
}
