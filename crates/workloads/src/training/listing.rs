//! The names of a user's own files: the one case in which something is kept for each file.

use crate::Session;
use crate::owned::MARKER;
use crate::volume::{Volume, name_in};
use feedbench_core::{Error, Result};
use feedbench_io::reactor::Totals;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// All names in one allocation, in sorted order, so that a seed gives the same run every time.
#[derive(Debug, Default)]
pub struct Listing {
    text: Vec<u8>,
    /// The start of each name in the high 48 bits, and its length in the low 16.
    spans: Vec<u64>,
}

fn slice(text: &[u8], span: u64) -> &[u8] {
    &text[(span >> 16) as usize..][..usize::from(span as u16)]
}

fn is_bookkeeping(name: &str) -> bool {
    matches!(name, MARKER | super::MANIFEST | "lost+found")
}

impl Listing {
    pub fn of(volume: &Volume, root: &Path, session: &mut Session) -> Result<Self> {
        session.begin_stage(format!("listing {}", root.display()));
        let mut listing = Self::default();
        if let Volume::Bucket(remote) = volume {
            for entry in remote.list(name_in(remote, root), true) {
                let (name, size) = entry?;
                // Some tools stand for a folder by an empty object.
                let is_data =
                    size != Some(0) && !name.rsplit('/').next().is_some_and(is_bookkeeping);
                listing.see(is_data.then_some(name.as_bytes()), session)?;
            }
        } else {
            listing.walk(root, session)?;
        }
        let Self { text, spans } = &mut listing;
        spans.sort_unstable_by_key(|&span| slice(text, span));
        Ok(listing)
    }

    /// Keeps the name, if the entry has one worth keeping.
    fn see(&mut self, name: Option<&[u8]>, session: &mut Session) -> Result<()> {
        if let Some(name) = name {
            self.spans.push((self.text.len() as u64) << 16 | name.len() as u64);
            self.text.extend(name);
        }
        session.report(Totals { files: self.len(), ..Totals::default() }, None);
        session.check_interrupt()
    }

    /// Regular files at any depth, and links to such. Links to folders are not followed.
    fn walk(&mut self, root: &Path, session: &mut Session) -> Result<()> {
        let own_results = session.results_folder.as_ref().and_then(|folder| {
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
            self.see(is_file.then_some(name.as_bytes()), session)?;
        }
        Ok(())
    }

    pub fn len(&self) -> u64 {
        self.spans.len() as u64
    }

    pub fn name(&self, index: u64) -> &[u8] {
        slice(&self.text, self.spans[index as usize])
    }
}
