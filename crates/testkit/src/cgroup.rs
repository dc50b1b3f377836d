//! Cgroups, of version 1 or 2, in which the kernel holds a command to a limit. Needs root.

use crate::Disk;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const ROOT: &str = "/sys/fs/cgroup";

pub struct Cgroup {
    folder: PathBuf,
    is_version_1: bool,
}

impl Cgroup {
    /// `controller` is its name in version 1.
    fn new(controller: &str) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        // Below our own group, whose limits then still hold. Version 2 does not allow that.
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = groups.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|name| name == controller).then_some(group)
        });
        let parent = own.map_or(ROOT.into(), |own| {
            let hierarchy = Path::new(ROOT).join(controller);
            // A container sees its own group as the root.
            Some(hierarchy.join(own)).filter(|group| group.exists()).unwrap_or(hierarchy)
        });
        let folder = parent.join(format!("feedbench-test-{}-{number}", std::process::id()));
        fs::create_dir(&folder).unwrap();
        Self { folder, is_version_1: own.is_some() }
    }

    /// Takes a file and its value for each version.
    fn with(self, old: (&str, String), new: (&str, String)) -> Self {
        let (file, value) = if self.is_version_1 { old } else { new };
        fs::write(self.folder.join(file), value).unwrap();
        self
    }

    /// `None` leaves a direction free.
    pub fn throttle(
        disk: &Disk,
        read_bytes_per_second: Option<u64>,
        write_bytes_per_second: Option<u64>,
    ) -> Self {
        let device = disk.number();
        let mut group = Self::new("blkio");
        for (direction, rate) in
            [("read", read_bytes_per_second), ("write", write_bytes_per_second)]
        {
            let Some(rate) = rate else { continue };
            group = group.with(
                (&format!("blkio.throttle.{direction}_bps_device"), format!("{device} {rate}")),
                ("io.max", format!("{device} {}bps={rate}", &direction[..1])),
            );
        }
        group
    }

    pub fn memory(mib: u64) -> Self {
        let limit = format!("{mib}M");
        let group = Self::new("memory")
            .with(("memory.limit_in_bytes", limit.clone()), ("memory.max", limit));
        // Swap would hide an overfill. A kernel without swap has no such file.
        let _ = fs::write(
            group.folder.join(if group.is_version_1 {
                "memory.swappiness"
            } else {
                "memory.swap.max"
            }),
            "0",
        );
        group
    }

    /// In percent of one processor.
    pub fn cpu(percent: u64) -> Self {
        let quota = (percent * 1000).to_string();
        Self::new("cpu").with(("cpu.cfs_quota_us", quota.clone()), ("cpu.max", quota))
    }

    /// Threads count as tasks.
    pub fn tasks(most: u64) -> Self {
        Self::new("pids").with(("pids.max", most.to_string()), ("pids.max", most.to_string()))
    }

    /// A command that joins the cgroup, and then runs its arguments.
    pub fn launcher(&self) -> [String; 4] {
        let procs = self.folder.join("cgroup.procs").display().to_string();
        ["sh".into(), "-c".into(), r#"echo $$ > "$0" && exec "$@""#.into(), procs]
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // A process that has ended takes a moment to leave.
        for _ in 0..200 {
            if fs::remove_dir(&self.folder).is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
