//! Asks a mounted filesystem where a file lies.
#![allow(unsafe_code)]

use crate::Extent;
use crate::map::Builder;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

const FIEMAP: u32 = rustix::ioctl::opcode::read_write::<[u64; 4]>(b'f', 11);
/// Without it, data that is still in the page cache has no place yet.
const SYNC: u32 = 1;
const LAST: u32 = 1;
const UNWRITTEN: u32 = 0x800;
/// What the device does not hold as plain blocks, the most telling first.
const REFUSED: [(u32, &str); 6] = [
    (0x200, "is stored inline, in its inode"),
    (0x400, "shares a block with other files"),
    (0x80, "is encrypted"),
    (0x8, "is compressed"),
    (0x100, "is not aligned to blocks"),
    (0x2 | 0x4, "has no place on the device yet"),
];
const AT_ONCE: usize = 32;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Piece {
    offset: u64,
    start: u64,
    len: u64,
    reserved: [u64; 2],
    flags: u32,
    reserved_too: [u32; 3],
}

/// The kernel's `struct fiemap`.
#[derive(Default)]
#[repr(C)]
struct Request {
    offset: u64,
    len: u64,
    flags: u32,
    found: u32,
    room: u32,
    reserved: u32,
    pieces: [Piece; AT_ONCE],
}

/// A file as it is now.
#[derive(Debug)]
pub struct Placed {
    pub size: u64,
    pub extents: Vec<Extent>,
    pub inode: u64,
    /// In nanoseconds.
    pub changed: i64,
}

/// An error of the kind `InvalidData` completes the sentence "the file …".
pub fn resolve(file: &File, block_bytes: u64) -> io::Result<Placed> {
    let found = file.metadata()?;
    let mut builder = Builder::new(found.len(), block_bytes);
    let mut offset = 0;
    while offset < found.len() {
        let mut request = Request {
            offset,
            len: found.len() - offset,
            flags: SYNC,
            room: AT_ONCE as u32,
            ..Request::default()
        };
        // SAFETY: the request has the kernel's layout, and room for as many pieces as it says.
        if unsafe { libc::ioctl(file.as_raw_fd(), FIEMAP as _, &raw mut request) } < 0 {
            return Err(io::Error::last_os_error());
        }
        offset = u64::MAX;
        for piece in &request.pieces[..request.found as usize] {
            if let Some((_, why)) = REFUSED.iter().find(|(flags, _)| piece.flags & flags != 0) {
                return Err(io::Error::new(io::ErrorKind::InvalidData, *why));
            }
            builder.add(piece.offset, piece.len, piece.start, piece.flags & UNWRITTEN == 0);
            offset = if piece.flags & LAST == 0 { piece.offset + piece.len } else { u64::MAX };
        }
    }
    let changed = found.ctime().saturating_mul(1_000_000_000).saturating_add(found.ctime_nsec());
    Ok(Placed { size: found.len(), extents: builder.finish(), inode: found.ino(), changed })
}
