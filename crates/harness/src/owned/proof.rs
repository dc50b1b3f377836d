//! Shows by its size and content that a file is one that feedbench wrote. A name never suffices:
//! DLIO, DeepSpeed and DiskANN give their files the same names.

use super::note;
use crate::contents::Contents;
use crate::volume::{Volume, if_there};
use feedbench_core::Result;
use feedbench_core::payload::{BLOCK_BYTES, recognise_block};
use feedbench_io::Operation;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// So much of a file's start is compared. In every format it reaches past the headers, into bytes
/// that follow from the seed.
pub const CHECKED_BYTES: usize = 8 << 10;

type Test = Box<dyn FnOnce(&[u8]) -> bool>;

/// What feedbench would have put under a name.
pub enum Expected {
    Folder,
    /// A manifest or a seal.
    Note,
    Contents(Box<Contents>),
    /// Payload from a seed that was not recorded.
    Payload,
    /// A file of at most this size, whose start passes the test.
    Tested(u64, Test),
    /// What a library was writing, in a hidden folder that feedbench made for it alone. Nothing
    /// is known of its bytes.
    Draft,
}

/// Says what is expected under a name, which is relative to the marked folder. `None` means that
/// feedbench makes nothing of that name.
pub type Recogniser = Box<dyn Fn(&str) -> Option<Expected> + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Absent,
    Own { bytes: u64 },
    Foreign,
}

impl From<Contents> for Expected {
    fn from(contents: Contents) -> Self {
        Self::Contents(Box::new(contents))
    }
}

impl Expected {
    /// Whether a file of this size that starts so is the expected one, or as much of it as was
    /// written before a kill.
    pub fn fits(self, size: u64, start: &[u8]) -> bool {
        match self {
            Self::Folder => false,
            _ if size == 0 => true,
            _ if start.is_empty() => false,
            Self::Note => note::starts_like_one(start),
            Self::Contents(mut due) => size <= due.file_bytes() && due.check(start).is_none(),
            Self::Payload => recognise_block(&start[..start.len().min(BLOCK_BYTES)]) == Some(0),
            Self::Tested(most_bytes, test) => size <= most_bytes && test(start),
            Self::Draft => true,
        }
    }
}

/// `listed_size` spares a bucket one request.
pub fn examine(
    volume: &Volume,
    path: &Path,
    expected: Expected,
    listed_size: Option<u64>,
) -> Result<Verdict> {
    let verdict = |size, start: &[u8]| match expected.fits(size, start) {
        true => Verdict::Own { bytes: size },
        false => Verdict::Foreign,
    };
    if volume.is_bucket() {
        let Some(size) = listed_size.map_or_else(|| volume.size(path), |size| Ok(Some(size)))?
        else {
            return Ok(Verdict::Absent);
        };
        let start = volume.read_start(path, CHECKED_BYTES)?;
        return Ok(start.map_or(Verdict::Absent, |start| verdict(size, &start)));
    }
    match if_there(path, || size_and_start(path)) {
        Ok(None) => Ok(Verdict::Absent),
        Ok(Some(None)) => Ok(Verdict::Foreign),
        Ok(Some(Some((size, start)))) => Ok(verdict(size, &start)),
        Err(error) => Err(Operation::Read.error(path.display(), &error)),
    }
}

/// `None` for a link, for what is no regular file, and for a file that this user may not read.
fn size_and_start(path: &Path) -> io::Result<Option<(u64, Vec<u8>)>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(Errno::LOOP | Errno::ACCESS) => return Ok(None),
        // An NFS server holds a lease on a file that a client has open, and must first recall it.
        Err(Errno::AGAIN) => File::open(path)?,
        opened => File::from(opened?),
    };
    let found = file.metadata()?;
    if !found.is_file() {
        return Ok(None);
    }
    let mut start = vec![0; found.len().min(CHECKED_BYTES as u64) as usize];
    file.read_exact(&mut start)?;
    Ok(Some((found.len(), start)))
}
