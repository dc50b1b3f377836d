//! Tells whether a file holds nothing but what raw I/O wrote, so that it may be written again.
//!
//! After writing, feedbench notes the file's size, time and a checksum in an extended attribute.
//! Where that note is out of date, as after a kill, or cannot be kept, the whole file is examined.

use crate::Job;
use feedbench_core::Result;
use feedbench_core::payload::{BLOCK_BYTES, recognise_block};
use feedbench_core::units::MIB;
use feedbench_host::page_cache;
use feedbench_io::Operation;
use feedbench_io::reactor::Totals;
use rustix::fs::XattrFlags;
use rustix::io::Errno;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

const ATTRIBUTE: &str = "user.feedbench";
/// The checksum covers so many blocks, spread over the file.
const BLOCKS_SUMMED: u64 = 16;

/// The file's inode, size and time of change, which are the whole of format 1.
fn identity(path: &Path) -> Option<String> {
    let found = path.metadata().ok()?;
    Some(format!("{} {} {}.{}", found.ino(), found.len(), found.mtime(), found.mtime_nsec()))
}

fn checksum(path: &Path) -> Option<u32> {
    let file = File::open(path).ok()?;
    let size = file.metadata().ok()?.len();
    let len = size.min(BLOCK_BYTES as u64);
    let mut sample = vec![0; (BLOCKS_SUMMED * len) as usize];
    for (block, nth) in sample.chunks_mut(BLOCK_BYTES.min(len.max(1) as usize)).zip(0..) {
        file.read_exact_at(block, (size - len) / (BLOCKS_SUMMED - 1) * nth).ok()?;
    }
    let _ = page_cache::evict(path);
    Some(crc_fast::crc32_iscsi(&sample))
}

fn mark_of(path: &Path) -> Option<String> {
    Some(format!("2 {} {:08x}", identity(path)?, checksum(path)?))
}

/// Says that feedbench wrote all that is in the file.
pub fn mark_as_own(path: &Path) {
    // A first mark shows whether the filesystem keeps any, and stands if the file cannot be read.
    let set =
        |mark: &str| rustix::fs::setxattr(path, ATTRIBUTE, mark.as_bytes(), XattrFlags::empty());
    if set("2").is_ok()
        && let Some(mark) = mark_of(path)
    {
        let _ = set(&mark);
    }
}

/// `name` is the file as the user gave it.
pub fn is_own(path: &Path, name: &str, job: &mut Job) -> Result<bool> {
    let mut mark = [0; 128];
    let mark = match rustix::fs::getxattr(path, ATTRIBUTE, &mut mark[..]) {
        Ok(len) => String::from_utf8_lossy(&mark[..len]).into_owned(),
        Err(Errno::OPNOTSUPP) => String::new(),
        Err(_) => return Ok(false),
    };
    let is_current = match mark.split_once(' ') {
        Some(("1", rest)) => identity(path).is_some_and(|identity| identity == rest),
        Some(("2", _)) => mark_of(path).is_some_and(|current| current == mark),
        _ => false,
    };
    Ok(is_current || holds_only_payload(path, name, job)?)
}

/// Reads until the first block that feedbench did not write.
fn holds_only_payload(path: &Path, name: &str, job: &mut Job) -> Result<bool> {
    let failed = |error| Operation::Read.error(name, &error);
    let file = File::open(path).map_err(failed)?;
    let size = file.metadata().map_err(failed)?.len();
    job.begin_stage(format!("checking that {name} holds only feedbench's data"));
    let mut piece = Vec::new();
    let mut is_payload = size >= BLOCK_BYTES as u64;
    for offset in (0..size).step_by(MIB as usize) {
        piece.resize((size - offset).min(MIB) as usize, 0);
        file.read_exact_at(&mut piece, offset).map_err(failed)?;
        let (blocks, end) = piece.as_chunks::<BLOCK_BYTES>();
        is_payload &=
            blocks.iter().all(|block| recognise_block(block).is_some()) && is_own_end(end);
        if !is_payload {
            break;
        }
        job.report(Totals::default(), Some(offset as f64 / size as f64));
        job.check_interrupt()?;
    }
    let _ = page_cache::evict(path);
    Ok(is_payload)
}

/// Direct I/O fills a file only up to its last whole sector, and leaves zeros after that.
fn is_own_end(end: &[u8]) -> bool {
    let written = end.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    written == 0 || recognise_block(&end[..written]).is_some()
}
