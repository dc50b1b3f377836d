//! A block device, and whether anything uses it.

use crate::{link_name, names_in, setting};
use feedbench_host::procfs;
use rustix::fs::{OFlags, major, minor};
use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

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

/// The loop device that has this file or device behind it.
pub fn loop_on(path: &Path) -> Option<Block> {
    let identity = |path: &Path| {
        let found = path.metadata().ok()?;
        Some(if found.file_type().is_block_device() {
            (found.rdev(), 0)
        } else {
            (found.dev(), found.ino())
        })
    };
    let wanted = identity(path)?;
    Block::all().into_iter().find(|block| {
        setting(block.folder().join("loop/backing_file")).and_then(|file| identity(file.as_ref()))
            == Some(wanted)
    })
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

    fn folder(&self) -> PathBuf {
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

    pub fn block_bytes(&self) -> u64 {
        self.of_queue("logical_block_size").unwrap_or(SECTOR_BYTES)
    }

    /// Of one command. The block layer splits larger requests, and passthrough does not.
    pub fn most_transfer_bytes(&self) -> Option<u64> {
        self.of_queue("max_hw_sectors_kb").map(|kib| kib * 1024)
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
        let (number, table) =
            (setting(self.folder().join("dev"))?, procfs::text("/proc/self/mountinfo")?);
        let fields = table.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        fields
            .filter(|fields| fields.get(2) == Some(&number.as_str()))
            .find_map(|fields| Some(fields.get(4)?.to_string()))
    }

    /// What can be named of its use. An exclusive open shows the rest.
    fn known_user(&self) -> Option<String> {
        let (node, holders) = (self.node(), names_in(self.folder().join("holders")));
        let shown = node.display();
        let is_swap = |line: &str| line.split_whitespace().next() == node.to_str();
        if let Some(place) = self.mounted_at() {
            Some(format!("{shown} is mounted at {place}"))
        } else if !holders.is_empty() {
            Some(format!("{shown} is held by {}", holders.join(", ")))
        } else if procfs::text("/proc/swaps").unwrap_or_default().lines().any(is_swap) {
            Some(format!("{shown} is swap space"))
        } else {
            loop_on(&node).map(|on_top| format!("{shown} lies behind {}", on_top.node().display()))
        }
    }

    /// Keeps others from mounting or assembling it while the file is open. Fails, with the reason,
    /// if it is in use in any namespace, or if that cannot be told.
    pub fn claim(&self) -> Result<File, String> {
        if let Some(user) =
            [self.clone()].into_iter().chain(self.partitions()).find_map(|part| part.known_user())
        {
            return Err(user);
        }
        let (node, mut options) = (self.node(), File::options());
        options.read(true).custom_flags(OFlags::EXCL.bits() as i32);
        let mut opened = options.open(&node);
        for _ in 1..BUSY_TRIES {
            if opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::ResourceBusy) {
                std::thread::sleep(std::time::Duration::from_millis(50));
                opened = options.open(&node);
            }
        }
        let shown = node.display();
        match opened {
            Ok(file)
                if file.metadata().ok().and_then(|node| Self::of_node(&node)).as_ref()
                    == Some(self) =>
            {
                Ok(file)
            }
            Ok(_) => Err(format!("{shown} is not the kernel's {}", self.name)),
            Err(error) if error.kind() == ErrorKind::ResourceBusy => Err(format!(
                "{shown} is claimed, as by a mount in another namespace, RAID, ZFS, Ceph or another program"
            )),
            Err(error) => Err(format!("it cannot be told who uses {shown}: {error}")),
        }
    }
}
