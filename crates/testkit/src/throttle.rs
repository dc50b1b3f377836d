//! A cgroup in which the kernel holds one loop device to a rate. Needs root.

use crate::Disk;
use std::fs;
use std::path::{Path, PathBuf};

const VERSION_1: &str = "/sys/fs/cgroup/blkio";
const VERSION_2: &str = "/sys/fs/cgroup";

pub struct Throttle {
    group: PathBuf,
}

impl Throttle {
    /// `None` leaves a direction free.
    pub fn new(
        disk: &Disk,
        read_bytes_per_second: Option<u64>,
        write_bytes_per_second: Option<u64>,
    ) -> Self {
        let (device, old) = (disk.number(), Path::new(VERSION_1).exists());
        let name = format!("feedbench-test-{}-{}", std::process::id(), device.replace(':', "-"));
        let group = Path::new(if old { VERSION_1 } else { VERSION_2 }).join(name);
        fs::create_dir(&group).unwrap();
        let throttle = Self { group };
        for (direction, rate) in
            [("read", read_bytes_per_second), ("write", write_bytes_per_second)]
        {
            let Some(rate) = rate else { continue };
            let (file, limit) = match old {
                true => {
                    (format!("blkio.throttle.{direction}_bps_device"), format!("{device} {rate}"))
                }
                false => ("io.max".into(), format!("{device} {}bps={rate}", &direction[..1])),
            };
            fs::write(throttle.group.join(file), limit).unwrap();
        }
        throttle
    }

    /// A command that joins the cgroup, and then runs its arguments.
    pub fn launcher(&self) -> [String; 4] {
        let procs = self.group.join("cgroup.procs").display().to_string();
        ["sh".into(), "-c".into(), r#"echo $$ > "$0" && exec "$@""#.into(), procs]
    }
}

impl Drop for Throttle {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.group);
    }
}
