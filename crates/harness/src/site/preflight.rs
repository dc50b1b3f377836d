//! Tries on the storage what a run will do there, so that a refusal comes before the work.

use super::{Medium, Site};
use crate::owned::MARKER;
use crate::volume::{Volume, refusal};
use crate::{Job, probe};
use feedbench_core::clock::{self, Nanos, SECOND};
use feedbench_core::{Error, Result};
use feedbench_host::mounts::{Backing, Filesystem};
use feedbench_host::{direct, lookups};
use feedbench_io::Operation;
use feedbench_io::local::{Caching, Tail};
use feedbench_io::reactor::Totals;
use std::path::Path;
use std::time::Duration;

/// A client that cannot be made to ask again forgets within a minute that a name was absent.
const REMOTE_PATIENCE: Nanos = 65 * SECOND;
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// Of a file, what is compared across mounts.
const COMPARED_BYTES: usize = 4096;

impl Site {
    /// Waits until `is_there` holds of a file that was just made through another host or mount.
    /// Returns false if it does not come to hold.
    pub fn wait_for(
        &self,
        path: &Path,
        is_there: impl Fn() -> Result<bool>,
        job: &mut Job,
    ) -> Result<bool> {
        let caches =
            |found: &Filesystem| matches!(found.backing(), Backing::Network | Backing::Fuse);
        let patience = if self.filesystems.iter().any(caches) { REMOTE_PATIENCE } else { 0 };
        let give_up_at = clock::now() + patience;
        job.begin_stage(format!("looking for {}", path.display()));
        loop {
            if patience > 0 {
                lookups::revalidate_with_ancestors(path);
            }
            if is_there()? {
                return Ok(true);
            } else if clock::now() >= give_up_at {
                return Ok(false);
            }
            job.report(Totals::default(), None);
            job.check_interrupt()?;
            std::thread::sleep(LOOK_INTERVAL);
        }
    }

    /// Learns from one existing file that all mounts show it, and what direct I/O needs.
    pub fn check_reading(&mut self, file: &Path, job: &mut Job) -> Result<()> {
        if let Medium::Bucket(remote, _) = &self.medium {
            return remote.check_endpoints(&file.to_string_lossy());
        }
        let roots = self.roots().to_vec();
        let start_in = |root: &Path| Volume::Mounted.read_start(&root.join(file), COMPARED_BYTES);
        for (index, root) in roots.iter().enumerate() {
            let path = root.join(file);
            let is_same = || Ok(start_in(root)? == start_in(&roots[0])?);
            if index > 0 && !self.wait_for(&path, is_same, job)? {
                return Err(Error::input(format!(
                    "{} is missing or different; each --data-dir must be a mount of the same namespace",
                    path.display()
                )));
            }
            let Medium::Mounted(local) = &mut self.medium else { continue };
            let Caching::Direct { alignment } = &mut local.caching else { continue };
            let needed =
                direct::alignment(&path).map_err(|e| refusal(Operation::Open, &path, &e))?;
            let Some(needed) = needed else {
                return Err(Error::input(format!(
                    "{} is on {}, which has no direct I/O; give --io-mode buffered",
                    root.display(),
                    self.filesystems[index].mount.filesystem
                )));
            };
            *alignment = needed.max(*alignment);
        }
        Ok(())
    }

    /// Writes a small file through each mount, in a folder that this host or another has marked.
    pub fn check_writing(&mut self, folder: &str, job: &mut Job) -> Result<()> {
        let Some(root) = self.root() else { return Ok(()) };
        let marker = Path::new(folder).join(MARKER);
        let path = root.join(&marker);
        if !self.wait_for(&path, || self.volume().has_file(&path), job)? {
            return Err(Error::input(format!(
                "{} was created, but is not visible on this host; mount the storage without long-lived caching of directory entries",
                path.display()
            )));
        }
        self.check_reading(&marker, job)?;
        self.holds_generated_data = true;
        let Medium::Mounted(local) = &mut self.medium else { return Ok(()) };
        job.begin_stage("trying the storage");
        for root in &local.roots {
            if probe::try_writing(&root.join(folder), local.caching)? == Tail::Reopened {
                local.tail = Tail::Reopened;
            }
        }
        Ok(())
    }
}
