//! The untimed calls on the storage under test, be it a filesystem or a bucket.
//!
//! In a bucket a path is the object's URI, and a folder is there as long as it holds something. On a
//! filesystem, a name counts as absent only if the server says so, since another host may have made it.

use feedbench_core::{Error, Result};
use feedbench_host::lookups::{self, distrust_absence};
use feedbench_io::Operation;
use feedbench_remote::Remote;
use rustix::fs::{Advice, fadvise};
use std::fs;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone)]
pub enum Volume {
    Mounted,
    Bucket(Arc<Remote>),
}

/// The object's name under the bucket's prefix.
pub fn name_in(remote: &Remote, path: &Path) -> String {
    let name = path.strip_prefix(remote.describe("")).expect("paths are made from the site's root");
    name.to_string_lossy().into()
}

/// Makes a call on `path`, and returns `None` if there is no such file.
pub fn if_there<T>(path: &Path, call: impl Fn() -> io::Result<T>) -> io::Result<Option<T>> {
    match distrust_absence(path, call) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// Refuses a folder that the user gave if it cannot be listed.
pub fn require_folder(folder: &Path) -> Result<()> {
    let listed = distrust_absence(folder, || fs::read_dir(folder));
    listed.map(drop).map_err(|error| refusal(Operation::Open, folder, &error))
}

/// Refuses a path that the user gave, or one below it, before anything was measured.
pub fn refusal(operation: Operation, path: &Path, error: &io::Error) -> Error {
    Error::input(operation.error(path.display(), error).to_string())
}

/// As `refusal`, for a bucket.
fn refused(error: Error) -> Error {
    Error::input(error.to_string())
}

impl Volume {
    pub fn is_bucket(&self) -> bool {
        matches!(self, Self::Bucket(_))
    }

    /// At most `limit` bytes of the file; `None` if there is none.
    pub fn read_start(&self, path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
        if let Self::Bucket(remote) = self {
            return remote.read_start(&name_in(remote, path), limit).map_err(refused);
        }
        let read = || {
            let mut start = Vec::new();
            fs::File::open(path)?.take(limit as u64).read_to_end(&mut start)?;
            Ok(start)
        };
        if_there(path, read).map_err(|error| refusal(Operation::Read, path, &error))
    }

    /// Reads exactly these bytes, and leaves the file out of the page cache, where measured reads
    /// would find it. An error does not repeat the path.
    pub fn read_range(&self, path: &Path, bytes: Range<u64>) -> Result<Vec<u8>> {
        let mut found = vec![0; (bytes.end - bytes.start) as usize];
        let failed = |error: std::io::Error| Operation::Read.error("it", &error);
        match self {
            _ if found.is_empty() => {}
            Self::Bucket(remote) => {
                let read = remote.read_at(&name_in(remote, path), bytes.start, &mut found);
                if read.map_err(refused)? != found.len() {
                    return Err(refused(failed(ErrorKind::UnexpectedEof.into())));
                }
            }
            Self::Mounted => {
                let file = fs::File::open(path).map_err(|error| refused(failed(error)))?;
                // A filesystem that takes no advice shows in the evidence.
                let _ = fadvise(&file, 0, None, Advice::Random);
                let read = file.read_exact_at(&mut found, bytes.start);
                let _ = fadvise(&file, 0, None, Advice::DontNeed);
                // A short file or a folder is bad input. Any other error is the storage's failure.
                read.map_err(|error| match error.kind() {
                    ErrorKind::UnexpectedEof | ErrorKind::IsADirectory => refused(failed(error)),
                    _ => failed(error),
                })?;
            }
        }
        Ok(found)
    }

    /// `None` if there is no such file.
    pub fn size(&self, path: &Path) -> Result<Option<u64>> {
        match self {
            Self::Bucket(remote) => remote.size(&name_in(remote, path)).map_err(refused),
            Self::Mounted => if_there(path, || path.metadata().map(|found| found.len()))
                .map_err(|error| refusal(Operation::Open, path, &error)),
        }
    }

    pub fn has_file(&self, path: &Path) -> Result<bool> {
        self.size(path).map(|size| size.is_some())
    }

    pub fn has_folder(&self, path: &Path) -> Result<bool> {
        match self {
            // In Azure's hierarchical namespace a folder outlives its files, so only those count.
            Self::Bucket(remote) => {
                let first = remote.list(name_in(remote, path), true).next().transpose();
                first.map(|object| object.is_some()).map_err(refused)
            }
            Self::Mounted => if_there(path, || path.metadata())
                .map(|found| found.is_some_and(|found| found.is_dir()))
                .map_err(|error| refusal(Operation::Open, path, &error)),
        }
    }

    /// What lies directly in a folder; nothing if there is no such folder.
    pub fn names_in<'a>(
        &'a self,
        folder: &'a Path,
    ) -> Box<dyn Iterator<Item = Result<String>> + 'a> {
        let Self::Bucket(remote) = self else {
            return match if_there(folder, || fs::read_dir(folder)) {
                Ok(entries) => Box::new(entries.into_iter().flatten().map(|entry| match entry {
                    Ok(entry) => Ok(entry.file_name().to_string_lossy().into()),
                    Err(error) => Err(refusal(Operation::List, folder, &error)),
                })),
                Err(error) => Box::new([Err(refusal(Operation::Open, folder, &error))].into_iter()),
            };
        };
        let entries = remote.list(name_in(remote, folder), false);
        Box::new(entries.map(|entry| entry.map(|(name, _)| name).map_err(refused)))
    }

    /// The names of the folders directly in one, in order.
    pub fn folders_in(&self, folder: &Path) -> Result<Vec<String>> {
        let mut names: Vec<String> = match self {
            Self::Mounted => {
                let is_folder = |name: &Result<String>| {
                    name.as_ref().map_or(true, |name| folder.join(name).is_dir())
                };
                self.names_in(folder).filter(is_folder).collect::<Result<_>>()?
            }
            Self::Bucket(remote) => {
                let entries = remote.list(name_in(remote, folder), false);
                let folders = entries.filter(|entry| !matches!(entry, Ok((_, Some(_)))));
                folders.map(|entry| Ok(entry.map_err(refused)?.0)).collect::<Result<_>>()?
            }
        };
        names.sort();
        Ok(names)
    }

    /// Succeeds if the file is gone already.
    pub fn remove_file(&self, path: &Path) -> Result<()> {
        match self {
            Self::Bucket(remote) => remote.delete(&name_in(remote, path)),
            Self::Mounted => if_there(path, || fs::remove_file(path))
                .map(drop)
                .map_err(|error| Operation::Delete.error(path.display(), &error)),
        }
    }

    /// Makes a folder unless this or another host has. A link would lead writes elsewhere, so it
    /// is refused.
    pub fn make_folder(&self, path: &Path) -> Result<()> {
        let Self::Mounted = self else { return Ok(()) };
        if lookups::is_folder(path) {
            return Ok(());
        }
        match distrust_absence(path, || fs::create_dir(path)) {
            Err(_) if lookups::is_folder(path) => Ok(()),
            made => made.map_err(|error| Operation::Create.error(path.display(), &error)),
        }
    }

    /// A folder that still holds something stays. Returns false in that case.
    pub fn remove_folder(&self, path: &Path) -> bool {
        let is_in_use = |error: io::Error| error.kind() == ErrorKind::DirectoryNotEmpty;
        self.is_bucket() || !fs::remove_dir(path).is_err_and(is_in_use)
    }

    /// Makes all that this host wrote to the folder's filesystem durable.
    pub fn sync_filesystem(&self, folder: &Path) -> Result<()> {
        let Self::Mounted = self else { return Ok(()) };
        let synced = fs::File::open(folder).and_then(|folder| Ok(rustix::fs::syncfs(folder)?));
        synced.map_err(|error| Operation::Sync.error(folder.display(), &error))
    }

    /// Makes a folder's entries durable.
    pub fn sync_folder(&self, folder: &Path) -> Result<()> {
        let Self::Mounted = self else { return Ok(()) };
        match fs::File::open(folder).and_then(|folder| folder.sync_all()) {
            // Some network filesystems cannot sync a folder, and need not.
            Err(error)
                if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) =>
            {
                Ok(())
            }
            synced => synced.map_err(|error| Operation::Sync.error(folder.display(), &error)),
        }
    }
}
