//! Users of a file or device that hold no claim on it: loop devices, swap and processes.
#![allow(unsafe_code)]

use crate::{Block, names_in, setting};
use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

const LOOP_GET_STATUS64: u32 = 0x4c05;
/// `struct loop_info64` begins with the backing file's device, inode and, for a node, number.
const LOOP_INFO_WORDS: usize = 29;

/// The same under any name and in any namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    File { device: u64, inode: u64 },
    Device(u64),
}

impl Identity {
    pub fn of(found: &Metadata) -> Self {
        match found.file_type().is_block_device() {
            true => Self::Device(found.rdev()),
            false => Self::File { device: found.dev(), inode: found.ino() },
        }
    }

    /// What lies behind a loop device.
    pub fn behind(block: &Block) -> Option<Self> {
        let name = setting(block.folder().join("loop/backing_file"))?;
        let ask = |node: File| {
            let mut info = [0u64; LOOP_INFO_WORDS];
            // SAFETY: the kernel writes one `loop_info64`, which has the size of `info`.
            let failed =
                unsafe { libc::ioctl(node.as_raw_fd(), LOOP_GET_STATUS64 as _, info.as_mut_ptr()) };
            let [device, inode, number, ..] = info;
            (failed == 0).then_some(if number == 0 {
                Self::File { device, inode }
            } else {
                Self::Device(number)
            })
        };
        // The name may be gone, or one of another namespace.
        File::open(block.node())
            .ok()
            .and_then(ask)
            .or_else(|| Some(Self::of(&Path::new(&name).metadata().ok()?)))
    }

    /// The loop devices that it lies behind.
    pub fn loops(self) -> Vec<Block> {
        Block::all().into_iter().filter(|block| Self::behind(block) == Some(self)).collect()
    }

    pub fn is_swap(self) -> bool {
        let table = setting("/proc/swaps").unwrap_or_default();
        let names = table.lines().skip(1).filter_map(|line| line.split_whitespace().next());
        names
            .flat_map(|name| std::fs::metadata(name.replace("\\040", " ")))
            .any(|found| Self::of(&found) == self)
    }
}

/// Why a file must not be written, if there is a reason.
pub fn user_of_file(file: &Metadata) -> Option<String> {
    let identity = Identity::of(file);
    let on_top =
        identity.loops().first().map(|block| format!("it lies behind {}", block.node().display()));
    on_top.or_else(|| identity.is_swap().then(|| "it is swap space".into()))
}

/// Another process that has one of these open, or has mapped a file whose name has `mapped`.
pub fn process_with(files: &[PathBuf], mapped: Option<&str>) -> Option<String> {
    let holds = |process: &String| {
        let folder = Path::new("/proc").join(process);
        let open = |number: &String| std::fs::read_link(folder.join("fd").join(number)).ok();
        names_in(folder.join("fd")).iter().filter_map(open).any(|file| files.contains(&file))
            || mapped.is_some_and(|name| {
                setting(folder.join("maps")).is_some_and(|maps| maps.contains(name))
            })
    };
    let is_other = |name: &String| name.parse().is_ok_and(|id: u32| id != std::process::id());
    let process = names_in("/proc").into_iter().filter(is_other).find(holds)?;
    Some(format!(
        "process {process} ({})",
        setting(format!("/proc/{process}/comm")).unwrap_or_default()
    ))
}
