//! Cgroups, of version 1 or 2, in which the kernel holds a command to a limit. Needs root.

use crate::Disk;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

const ROOT: &str = "/sys/fs/cgroup";

pub struct Cgroup {
    folder: PathBuf,
    is_version_1: bool,
}

impl Cgroup {
    /// `controller` is its name in version 1.
    fn new(controller: &str) -> Self {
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
        // A process id would not be unique, since some tiers have ids of their own.
        let folder =
            tempfile::Builder::new().prefix("feedbench-test-").tempdir_in(parent).unwrap().keep();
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
        let group = Self::new("blkio");
        for (limit, rate) in
            [("read_bps", read_bytes_per_second), ("write_bps", write_bytes_per_second)]
        {
            rate.into_iter().for_each(|rate| group.set_throttle(disk, limit, rate));
        }
        group
    }

    /// Sets or changes a limit of a group from `throttle`: `read_bps`, `write_bps`, `read_iops` or
    /// `write_iops`.
    pub fn set_throttle(&self, disk: &Disk, limit: &str, rate: u64) {
        let device = disk.number();
        let (direction, unit) = limit.split_once('_').unwrap();
        let (file, value) = match self.is_version_1 {
            true => (format!("blkio.throttle.{limit}_device"), format!("{device} {rate}")),
            false => ("io.max".into(), format!("{device} {}{unit}={rate}", &direction[..1])),
        };
        fs::write(self.folder.join(file), value).unwrap();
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
