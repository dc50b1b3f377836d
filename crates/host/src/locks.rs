//! Advisory locks on files, which end with the descriptor, on local and network filesystems.
#![allow(unsafe_code)]

use rustix::fs::{FlockOperation, flock, fstatfs};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// The filesystem types that `statfs` gives for Linux's SMB client.
const SMB: [u32; 2] = [0xff53_4d42, 0xfe53_4d42];
/// SMB's locks also keep out reads and writes, so there the lock is on a byte that no file has.
const SMB_LOCKED_BYTE: i64 = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Shared,
    Exclusive,
}

pub enum Attempt {
    /// The lock lasts as long as this descriptor.
    Locked(File),
    /// Somebody else holds a lock that conflicts.
    Busy,
    /// The mount has no locks.
    Unsupported,
}

/// Opens the file with `open(for_writing)` and locks it, without waiting.
///
/// It is opened for writing only if the lock needs that, as an exclusive one does on NFS and SMB.
/// A mounted bucket would refuse to open an existing file so.
pub fn try_lock(open: impl Fn(bool) -> io::Result<File>, sharing: Sharing) -> io::Result<Attempt> {
    let mut file = open(false)?;
    let mut locked = lock_open_file(&file, sharing);
    if locked == Err(Errno::BADF) {
        file = open(true)?;
        locked = lock_open_file(&file, sharing);
    }
    Ok(match locked {
        Ok(()) => Attempt::Locked(file),
        Err(Errno::AGAIN | Errno::ACCESS) => Attempt::Busy,
        Err(_) => Attempt::Unsupported,
    })
}

fn lock_open_file(file: &File, sharing: Sharing) -> Result<(), Errno> {
    let (operation, kind) = match sharing {
        Sharing::Shared => (FlockOperation::NonBlockingLockShared, libc::F_RDLCK),
        Sharing::Exclusive => (FlockOperation::NonBlockingLockExclusive, libc::F_WRLCK),
    };
    if !fstatfs(file).is_ok_and(|found| SMB.contains(&(found.f_type as u32))) {
        return flock(file, operation);
    }
    let range = libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: SMB_LOCKED_BYTE,
        l_len: 1,
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and the call only reads `range`.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const range) } {
        0 => Ok(()),
        _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::NOLCK)),
    }
}
