//! The names of a user's own files: the one case in which something is kept for each file.

use crate::owned::MANIFEST;
use crate::owned::{LEASES, MARKER};
use crate::volume::{Volume, name_in};
use crate::{Job, probe};
use feedbench_core::{Error, Result};
use feedbench_extents::Names;
use feedbench_io::reactor::Totals;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A kill can leave the file with which the storage was tried among a dataset's files.
fn is_bookkeeping(name: &str) -> bool {
    matches!(name, MARKER | LEASES | MANIFEST | "lost+found") || probe::recognise(name).is_some()
}

#[derive(Default)]
pub struct Listing(Names);

impl Listing {
    /// In sorted order, so that a seed gives the same run every time.
    pub fn of(volume: &Volume, root: &Path, job: &mut Job) -> Result<Names> {
        job.begin_stage(format!("listing {}", root.display()));
        let mut listing = Self::default();
        if let Volume::Bucket(remote) = volume {
            for entry in remote.list(name_in(remote, root), true) {
                let (name, size) = entry?;
                // Some tools stand for a folder by an empty object.
                let is_data = size != Some(0) && !name.split('/').any(is_bookkeeping);
                listing.see(is_data.then_some(name.as_bytes()), job)?;
            }
        } else {
            listing.walk(root, job)?;
        }
        listing.0.sort();
        Ok(listing.0)
    }

    /// Keeps the name, if the entry has one worth keeping.
    fn see(&mut self, name: Option<&[u8]>, job: &mut Job) -> Result<()> {
        if let Some(name) = name {
            self.0.push(name);
        }
        job.report(Totals { files: self.0.count(), ..Totals::default() }, None);
        job.check_interrupt()
    }

    /// Regular files at any depth, and links to such. Links to folders are not followed.
    fn walk(&mut self, root: &Path, job: &mut Job) -> Result<()> {
        let own_results = job.process.results_folder.as_ref().and_then(|folder| {
            let inside = folder.canonicalize().ok()?;
            Some(root.join(inside.strip_prefix(root.canonicalize().ok()?).ok()?))
        });
        let wanted = |entry: &walkdir::DirEntry| {
            !entry.file_name().to_str().is_some_and(is_bookkeeping)
                && own_results.as_deref() != Some(entry.path())
        };
        for entry in walkdir::WalkDir::new(root).min_depth(1).into_iter().filter_entry(wanted) {
            let entry = entry.map_err(|error| {
                Error::input(format!(
                    "cannot list the files: {error}; check the path and its permissions"
                ))
            })?;
            let is_file =
                entry.file_type().is_file() || entry.path_is_symlink() && entry.path().is_file();
            let name = entry.path().strip_prefix(root).unwrap_or(entry.path()).as_os_str();
            self.see(is_file.then_some(name.as_bytes()), job)?;
        }
        Ok(())
    }
}
