//! The names of a user's own files: the one case in which something is kept for each file.

mod patterns;

pub use patterns::Patterns;

use crate::owned::{LEASES, MANIFEST, MARKER};
use crate::volume::{Volume, name_in, refusal};
use crate::{Job, probe};
use feedbench_core::units::{show_count, show_plural, show_size};
use feedbench_core::{Error, Result};
use feedbench_extents::Names;
use feedbench_io::Operation;
use feedbench_io::reactor::Totals;
use patterns::Filter;
use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A kill can leave the file with which the storage was tried among a dataset's files.
fn is_bookkeeping(name: &str) -> bool {
    matches!(name, MARKER | LEASES | MANIFEST | "lost+found") || probe::recognise(name).is_some()
}

/// The last two are what Windows and macOS leave in folders and archives.
fn is_hidden(name: &[u8]) -> bool {
    name.starts_with(b".") || matches!(name, b"Thumbs.db" | b"__MACOSX")
}

/// How many entries are no part of the dataset, for each reason.
#[derive(Clone, Copy, Debug, Default)]
pub struct LeftOut {
    /// A hidden folder counts as one, since it is not entered.
    pub hidden: u64,
    pub empty: u64,
    pub linked: u64,
    pub by_pattern: u64,
    /// They hold no samples of the format that is read.
    pub other: u64,
}

impl LeftOut {
    pub fn total(&self) -> u64 {
        self.hidden + self.empty + self.linked + self.by_pattern + self.other
    }

    /// A sentence with a space before it, or nothing.
    fn sentence(&self) -> String {
        let reasons = [
            (self.hidden, "hidden"),
            (self.empty, "empty"),
            (self.linked, "reached again through a link"),
            (self.by_pattern, "by --include or --exclude"),
            (self.other, "without samples of this format"),
        ];
        let reasons = reasons.into_iter().filter(|reason| reason.0 > 0);
        let clauses: Vec<_> = reasons.map(|(n, why)| format!("{} {why}", show_count(n))).collect();
        if clauses.is_empty() {
            String::new()
        } else {
            format!(" Left out: {}.", clauses.join(", "))
        }
    }
}

struct Facts {
    bytes: u64,
    /// Its device and inode.
    identity: (u64, u64),
    is_symlink: bool,
    /// Some FUSE filesystems make up their inodes, so these are compared only for links.
    is_linked: bool,
}

impl Facts {
    fn of(path: &Path) -> Result<Self> {
        let failed = |error| refusal(Operation::Open, path, &error);
        let own = path.symlink_metadata().map_err(failed)?;
        let is_symlink = own.is_symlink();
        let file = if is_symlink { path.metadata().map_err(failed)? } else { own };
        let is_linked = is_symlink || file.nlink() > 1;
        Ok(Self { bytes: file.len(), identity: (file.dev(), file.ino()), is_symlink, is_linked })
    }
}

/// At least one file, in sorted order, so that a seed gives the same run every time.
#[derive(Default)]
pub struct Listing {
    pub names: Names,
    pub sizes: Vec<u64>,
    pub left_out: LeftOut,
}

impl Listing {
    pub fn of(volume: &Volume, root: &Path, patterns: &Patterns, job: &mut Job) -> Result<Self> {
        job.begin_stage(format!("listing {}", root.display()));
        let filter = patterns.filter()?;
        let mut listing = Self::default();
        if let Volume::Bucket(remote) = volume {
            listing.list_objects(remote.list(name_in(remote, root), true), &filter, job)?;
        } else {
            let names = listing.walk(root, &filter, job)?;
            listing.take_files(root, names, job)?;
        }
        if listing.sizes.is_empty() {
            return Err(Error::input(format!(
                "{} holds no files; check --data-dir.{}",
                root.display(),
                listing.left_out.sentence()
            )));
        }
        Ok(listing)
    }

    /// Says what was taken and what was left. `taken_as` follows the files' size.
    pub fn announce(&self, taken_as: &str, job: &Job) {
        job.notice(format!(
            "Took {} of {}{taken_as}.{}",
            show_plural(self.names.count(), "file"),
            show_size(self.sizes.iter().sum::<u64>() as f64),
            self.left_out.sentence()
        ));
    }

    /// Keeps the files that are wanted, and counts the others as left out.
    pub fn retain(&mut self, wanted: &[bool]) {
        self.left_out.other += wanted.iter().filter(|&is_wanted| !is_wanted).count() as u64;
        self.names.retain(|file| wanted[file]);
        let mut wanted = wanted.iter();
        self.sizes.retain(|_| wanted.next() == Some(&true));
    }

    fn take(&mut self, name: &[u8], bytes: u64) {
        if bytes == 0 {
            self.left_out.empty += 1;
        } else {
            self.names.push(name);
            self.sizes.push(bytes);
        }
    }

    fn list_objects(
        &mut self,
        entries: impl Iterator<Item = Result<(String, Option<u64>)>>,
        filter: &Filter,
        job: &mut Job,
    ) -> Result<()> {
        let mut objects = Vec::new();
        for entry in entries {
            let (name, bytes) = entry?;
            show_progress(objects.len() as u64, job)?;
            // Some tools stand for a folder by an empty object.
            if name.ends_with('/') || name.split('/').any(is_bookkeeping) {
                continue;
            }
            if name.split('/').any(|part| is_hidden(part.as_bytes())) {
                self.left_out.hidden += 1;
            } else if filter.takes(name.as_ref()) {
                objects.push((name, bytes.unwrap_or(0)));
            } else {
                self.left_out.by_pattern += 1;
            }
        }
        objects.sort_unstable();
        objects.into_iter().for_each(|(name, bytes)| self.take(name.as_bytes(), bytes));
        Ok(())
    }

    /// Regular files at any depth, and links to such. Links to folders are not followed.
    fn walk(&mut self, root: &Path, filter: &Filter, job: &mut Job) -> Result<Names> {
        let own_results = job.process.results_folder.as_ref().and_then(|folder| {
            let inside = folder.canonicalize().ok()?;
            Some(root.join(inside.strip_prefix(root.canonicalize().ok()?).ok()?))
        });
        let LeftOut { hidden, by_pattern, .. } = &mut self.left_out;
        let wanted = |entry: &walkdir::DirEntry| {
            let is_ours = entry.file_name().to_str().is_some_and(is_bookkeeping)
                || own_results.as_deref() == Some(entry.path());
            let is_hidden = !is_ours && is_hidden(entry.file_name().as_bytes());
            *hidden += u64::from(is_hidden);
            !is_ours && !is_hidden
        };
        let mut names = Names::default();
        for entry in walkdir::WalkDir::new(root).min_depth(1).into_iter().filter_entry(wanted) {
            let entry = entry.map_err(|error| {
                Error::input(format!(
                    "cannot list the files: {error}; check the path and its permissions"
                ))
            })?;
            let is_file =
                entry.file_type().is_file() || entry.path_is_symlink() && entry.path().is_file();
            let name = entry.path().strip_prefix(root).unwrap_or(entry.path());
            if is_file && filter.takes(name) {
                names.push(name.as_os_str().as_bytes());
            } else {
                *by_pattern += u64::from(is_file);
            }
            show_progress(names.count(), job)?;
        }
        names.sort();
        Ok(names)
    }

    /// Of a file's several names, it takes the first that is no symbolic link, if there is one.
    fn take_files(&mut self, root: &Path, mut names: Names, job: &mut Job) -> Result<()> {
        job.begin_stage("looking at the files' sizes");
        // For millions of files, only their sizes fit beside the names.
        let mut sizes = Vec::with_capacity(names.count() as usize);
        let mut links = Vec::new();
        job.for_each_file(root, &names, Facts::of, |file, facts| {
            sizes.push(facts.bytes);
            links.extend(facts.is_linked.then_some((file as usize, facts)));
            Ok(())
        })?;
        let symlinks = links.iter().filter(|(_, facts)| facts.is_symlink);
        let targets: HashSet<_> = symlinks.map(|(_, facts)| facts.identity).collect();
        let mut named_directly = HashSet::new();
        if !targets.is_empty() {
            job.begin_stage("looking for the targets of links");
            job.for_each_file(
                root,
                &names,
                Facts::of,
                |_, Facts { identity, is_symlink, .. }| {
                    named_directly
                        .extend((!is_symlink && targets.contains(&identity)).then_some(identity));
                    Ok(())
                },
            )?;
        }
        let mut seen = HashSet::new();
        for (file, facts) in links {
            let has_better_name = facts.is_symlink && named_directly.contains(&facts.identity);
            if has_better_name || !seen.insert(facts.identity) {
                self.left_out.linked += 1;
                sizes[file] = 0;
            }
        }
        names.retain(|file| sizes[file] > 0);
        self.left_out.empty = sizes.len() as u64 - names.count() - self.left_out.linked;
        sizes.retain(|&bytes| bytes > 0);
        self.names = names;
        self.sizes = sizes;
        Ok(())
    }
}

fn show_progress(files: u64, job: &mut Job) -> Result<()> {
    job.report(Totals { files, ..Totals::default() }, None);
    job.check_interrupt()
}
