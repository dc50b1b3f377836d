//! The plan of `metadata run`.

use feedbench_core::units::{MIB, show_count};
use feedbench_core::{Error, Result};
use feedbench_plan::Storage;
use feedbench_plan::keys::in_range;
use serde::{Deserialize, Serialize};

const MOST_FILES: u64 = 10_000_000_000;
const MOST_FOLDERS: u64 = 1_000_000;
/// With fewer, the files that are set aside to probe the cache would be most of them.
const LEAST_FILES_A_HOST: u64 = 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Shape {
    pub files: u64,
    pub file_bytes: u64,
    /// The levels of folders above the files, each with `branching` folders in each of its own.
    pub depth: u64,
    pub branching: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub shape: Shape,
    /// The operations in flight on each host.
    pub concurrency: u64,
    pub drop_caches: bool,
    pub storage: Storage,
}

impl Shape {
    /// The number of folders at a level, where level 0 is the one at the top.
    pub fn folders_at(&self, level: u64) -> u64 {
        self.branching.saturating_pow(level as u32)
    }

    /// The number of folders that hold the files.
    pub fn leaves(&self) -> u64 {
        self.folders_at(self.depth)
    }

    pub fn folders(&self) -> u64 {
        (0..=self.depth).map(|level| self.folders_at(level)).sum()
    }

    pub fn check(&self) -> Result<()> {
        for (flag, value, range) in [
            ("--files", self.files, LEAST_FILES_A_HOST..=MOST_FILES),
            ("--file-size", self.file_bytes, 0..=MIB),
            ("--depth", self.depth, 0..=16),
            ("--branching", self.branching, 1..=MOST_FOLDERS),
        ] {
            in_range(value, range).map_err(|error| error.within(flag))?;
        }
        let most = self.files.min(MOST_FOLDERS);
        if self.leaves() > most {
            return Err(Error::input(format!(
                "that tree has over {} folders for its files; lower --depth or --branching",
                show_count(most)
            )));
        }
        Ok(())
    }
}

impl Run {
    pub fn check(&self, hosts: u64) -> Result<()> {
        self.shape.check()?;
        in_range(self.concurrency, 1..=4096).map_err(|error| error.within("--concurrency"))?;
        if self.shape.files < LEAST_FILES_A_HOST * hosts {
            return Err(Error::input(format!(
                "--files must be at least {LEAST_FILES_A_HOST} for each host"
            )));
        }
        Ok(())
    }
}
