//! Keeps feedbench processes out of each other's way: many may read a folder, or one may write it.

use super::MARKER;
use super::lease::Lease;
use crate::Job;
use crate::volume::{Volume, refusal};
use feedbench_core::{Error, Result};
use feedbench_host::locks::{Attempt, Sharing, try_lock};
use feedbench_io::Operation;
use rustix::fs::OFlags;
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Lasts until it is dropped. It holds nothing on a mount that has no locks.
#[derive(Default)]
pub struct Lock {
    _file: Option<File>,
    _lease: Option<Lease>,
}

pub(super) fn busy(path: &Path) -> Error {
    Error::input(format!("another feedbench is using {}; wait for it to end", path.display()))
}

impl Lock {
    /// Locks the file that `open(for_writing)` gives. `shown` names it in messages.
    pub fn on_file(
        open: impl Fn(bool) -> io::Result<File>,
        shown: &Path,
        sharing: Sharing,
    ) -> Result<Self> {
        match try_lock(open, sharing).map_err(|error| refusal(Operation::Open, shown, &error))? {
            Attempt::Locked(file) => Ok(Self { _file: Some(file), _lease: None }),
            Attempt::Busy => Err(busy(shown)),
            // A user's own data is still safe, since no file is changed without proof.
            Attempt::Unsupported => Ok(Self::default()),
        }
    }

    /// Locks a folder that has a marker.
    pub(super) fn on_folder(
        volume: &Volume,
        folder: &Path,
        sharing: Sharing,
        job: &mut Job,
    ) -> Result<Self> {
        if let Volume::Bucket(remote) = volume {
            let lease = Lease::take(remote, folder, sharing, job)?;
            return Ok(Self { _file: None, _lease: Some(lease) });
        }
        let open = |for_writing| {
            let mut options = File::options();
            options.read(true).write(for_writing);
            if sharing == Sharing::Exclusive {
                options.custom_flags(OFlags::NOFOLLOW.bits() as i32);
            }
            options.open(folder.join(MARKER))
        };
        Self::on_file(open, folder, sharing)
    }

    /// Keeps others from changing a folder while it is read, if feedbench made it.
    pub fn for_reading(volume: &Volume, folder: &Path, job: &mut Job) -> Result<Self> {
        // In a bucket a lock costs requests, and one host's serves them all.
        let is_needed = !volume.is_bucket() || job.comm.keeps_folder();
        // If the marker cannot be read, the workload finds out whether it can do without.
        if !is_needed || !matches!(volume.read_start(&folder.join(MARKER), 1), Ok(Some(_))) {
            return Ok(Self::default());
        }
        Self::on_folder(volume, folder, Sharing::Shared, job)
    }
}
