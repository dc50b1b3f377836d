//! Makes a network filesystem's client ask its server again about names that it has cached.
//!
//! An NFS client remembers that a name was absent, or which file it stood for, until it learns that
//! the folder has changed. Left alone, it asks about that only every 30 to 60 seconds.

use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};
use std::io;
use std::path::Path;

/// Fetches the attributes of one file or folder from the server.
pub fn revalidate(path: &Path) {
    // The caller's own call on the path reports whatever is wrong with it.
    let _ = statx(CWD, path, AtFlags::STATX_FORCE_SYNC, StatxFlags::BASIC_STATS);
}

/// Revalidates `path`, and tells whether it is a folder. A link to one is not.
pub fn is_folder(path: &Path) -> bool {
    let flags = AtFlags::STATX_FORCE_SYNC | AtFlags::SYMLINK_NOFOLLOW;
    let found = statx(CWD, path, flags, StatxFlags::BASIC_STATS);
    found.is_ok_and(|found| FileType::from_raw_mode(found.stx_mode.into()).is_dir())
}

/// Revalidates each folder on the way to `path`, from the root down, and then `path` itself.
pub fn revalidate_with_ancestors(path: &Path) {
    let absolute = std::path::absolute(path).unwrap_or_default();
    let ancestors: Vec<&Path> = absolute.ancestors().collect();
    ancestors.into_iter().rev().for_each(revalidate);
}

/// Makes a call on `path`, and makes it again if only the client's cache may have said "not found".
pub fn distrust_absence<T>(path: &Path, call: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match call() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            revalidate_with_ancestors(path);
            call()
        }
        outcome => outcome,
    }
}
