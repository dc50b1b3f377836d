//! Writes and moves output files, also on filesystems that have no rename and no hard links.

use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

const DRAFT_PREFIX: &str = ".feedbench-";
const DRAFT_SUFFIX: &str = ".part";

/// A name that no other writer uses, for a file until it is whole.
pub fn draft_name() -> String {
    format!("{DRAFT_PREFIX}{:016x}{DRAFT_SUFFIX}", RandomState::new().hash_one(()))
}

pub fn is_draft_name(name: &str) -> bool {
    name.starts_with(DRAFT_PREFIX) && name.ends_with(DRAFT_SUFFIX)
}

/// The path of the file `name` under `folder`, if one is there.
///
/// Fails with `AlreadyExists` if anything but folders and a regular file lies on the way, since a
/// link would lead a write to a place that the user did not name.
pub fn existing_file(folder: &Path, name: &str) -> io::Result<Option<PathBuf>> {
    let mut path = folder.to_path_buf();
    let mut parts =
        Path::new(name).components().filter(|part| *part != Component::CurDir).peekable();
    while let Some(part) = parts.next() {
        path.push(part);
        let found = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        let is_usable = if parts.peek().is_some() { found.is_dir() } else { found.is_file() };
        if !is_usable {
            return Err(foreign(&path));
        }
    }
    Ok(Some(path))
}

/// The error for a file that is in the way and stays.
pub fn foreign(path: &Path) -> io::Error {
    let message = format!(
        "{} is in the way, and feedbench cannot confirm that it created it",
        path.display()
    );
    io::Error::new(ErrorKind::AlreadyExists, message)
}

/// Mounts of object stores answer in all these ways when they cannot rename.
fn lacks_rename(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::NOSYS | Errno::OPNOTSUPP | Errno::PERM | Errno::XDEV))
}

/// Copies a file, a link or a tree to a new name. It does not enter other filesystems.
fn copy_to_new(from: &Path, to: &Path, device: u64) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if found.is_symlink() {
        return std::os::unix::fs::symlink(from.read_link()?, to);
    }
    if found.is_dir() && found.dev() == device {
        fs::create_dir(to)?;
        for entry in from.read_dir()? {
            let name = entry?.file_name();
            copy_to_new(&from.join(&name), &to.join(&name), device)?;
        }
        return Ok(());
    }
    if !found.is_file() {
        return Err(io::Error::other(format!("{} cannot be moved", from.display())));
    }
    let mut source = File::open(from)?;
    let mut copy = File::options().write(true).create_new(true).mode(found.mode()).open(to)?;
    let copied = io::copy(&mut source, &mut copy).and_then(|_| copy.sync_all());
    copied.inspect_err(|_| drop(fs::remove_file(to)))
}

fn copy_and_remove(from: &Path, to: &Path) -> io::Result<()> {
    let parent = from.parent().filter(|parent| !parent.as_os_str().is_empty());
    copy_to_new(from, to, parent.unwrap_or(".".as_ref()).metadata()?.dev())?;
    if from.symlink_metadata()?.is_dir() { fs::remove_dir_all(from) } else { fs::remove_file(from) }
}

/// Moves a file or a folder, and fails with `AlreadyExists` if the name is taken.
pub fn move_to_new(from: &Path, to: &Path) -> io::Result<()> {
    let renamed = match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS and many FUSE servers take no flags.
        Err(Errno::INVAL | Errno::NOSYS) if to.symlink_metadata().is_err() => fs::rename(from, to),
        Err(Errno::INVAL | Errno::NOSYS) => Err(ErrorKind::AlreadyExists.into()),
        renamed => renamed.map_err(io::Error::from),
    };
    match renamed {
        Err(error) if lacks_rename(&error) => copy_and_remove(from, to),
        renamed => renamed,
    }
}

/// Moves a file or a folder, and replaces a file of that name, in one step where that is possible.
pub fn move_over(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        // Some mounts rename only to a name that is free.
        Err(error) if lacks_rename(&error) || error.kind() == ErrorKind::AlreadyExists => {
            if from.is_file() && to.symlink_metadata().is_ok() {
                fs::remove_file(to)?;
            }
            move_to_new(from, to)
        }
        renamed => renamed,
    }
}

/// Writes a file through a draft, so that a reader never sees half of it. It replaces a file of that
/// name, so the caller must know that to be feedbench's.
pub fn replace(path: &Path, bytes: &[u8], is_durable: bool) -> io::Result<()> {
    through_draft(path, bytes, is_durable, move_over)
}

/// Writes a file through a draft, unless its name is taken.
pub fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    through_draft(path, bytes, true, move_to_new)
}

fn through_draft(
    path: &Path,
    bytes: &[u8],
    is_durable: bool,
    finish: fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let draft = path.with_file_name(draft_name());
    let mut file = File::create_new(&draft)?;
    let mut written = file.write_all(bytes);
    if is_durable {
        written = written.and_then(|()| file.sync_all());
    }
    // SMB and mounts of object stores may not move a file that is still open.
    drop(file);
    written.and_then(|()| finish(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}
