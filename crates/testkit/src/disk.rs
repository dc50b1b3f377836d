//! Filesystems of the test's own, on loop devices or in memory. Needs root.

use crate::run_tool;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// A mount that anyone may write to.
pub struct Mounted(TempDir);

impl Mounted {
    /// `arguments` are those of mount(8), without the mount point.
    pub fn new(arguments: &[&str]) -> Self {
        let point = tempfile::Builder::new().prefix("feedbench-mount-").tempdir().unwrap();
        run_tool(Command::new("mount").args(arguments).arg(point.path()));
        let _ = fs::set_permissions(point.path(), Permissions::from_mode(0o777));
        Self(point)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl std::fmt::Display for Mounted {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path().display().fmt(out)
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        // Lazily, because io_uring lets go of its files a moment after the process has ended.
        let unmounted = Command::new("umount").arg("--lazy").arg(self.path()).status();
        // Removing a folder that is still mounted would remove what it shows.
        self.0.disable_cleanup(!unmounted.is_ok_and(|status| status.success()));
    }
}

struct LoopDevice {
    node: String,
    /// Holds the image. On a disk, each fsync would also wait for that disk.
    _memory: Option<Mounted>,
}

impl Drop for LoopDevice {
    fn drop(&mut self) {
        let _ = Command::new("losetup").args(["--detach", &self.node]).status();
    }
}

/// A fresh filesystem on a loop device.
pub struct Disk {
    pub mount: Mounted,
    device: LoopDevice,
}

impl Disk {
    pub fn ext4(mib: u64) -> Self {
        // Without these options, background work would show in the device's counters.
        Self::new(
            mib,
            512,
            &["mkfs.ext4", "-q", "-b4096", "-m0", "-Elazy_itable_init=0,lazy_journal_init=0"],
        )
    }

    pub fn new(mib: u64, sector_bytes: u32, mkfs: &[&str]) -> Self {
        let memory = Mounted::new(&["-t", "tmpfs", &format!("-osize={mib}m"), "none"]);
        let image = memory.path().join("image");
        let option = format!("--sector-size={sector_bytes}");
        Self::in_image(&image, mib, &option, Some(memory), mkfs)
    }

    /// For benchmarks: its reads reach the storage that holds `image`.
    pub fn direct(image: &Path, mib: u64, mkfs: &[&str]) -> Self {
        Self::in_image(image, mib, "--direct-io=on", None, mkfs)
    }

    fn in_image(
        image: &Path,
        mib: u64,
        option: &str,
        memory: Option<Mounted>,
        mkfs: &[&str],
    ) -> Self {
        File::create(image).unwrap().set_len(mib << 20).unwrap();
        let node = run_tool(Command::new("losetup").args(["--find", "--show", option]).arg(image));
        let device = LoopDevice { node: node.trim().into(), _memory: memory };
        run_tool(Command::new(mkfs[0]).args(&mkfs[1..]).arg(&device.node));
        Self { mount: Mounted::new(&[&device.node]), device }
    }

    pub fn node(&self) -> &str {
        &self.device.node
    }

    fn attribute(&self, name: &str) -> String {
        fs::read_to_string(format!("{}/{name}", self.node().replace("/dev/", "/sys/block/")))
            .unwrap()
    }

    /// `major:minor`.
    pub fn number(&self) -> String {
        self.attribute("dev").trim().into()
    }

    /// The bytes that the device has read and written.
    pub fn traffic(&self) -> (f64, f64) {
        let stat = self.attribute("stat");
        let bytes =
            |field| stat.split_whitespace().nth(field).unwrap().parse::<f64>().unwrap() * 512.0;
        (bytes(2), bytes(6))
    }
}
