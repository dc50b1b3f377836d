//! A job's steps as ordinary, blocking system calls.
#![allow(unsafe_code)]

use super::job::{File, Job, Step};
use rustix::fs::{Mode, OFlags, RawDir, Statx};
use rustix::io::Errno;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

pub(super) const FILE_MODE: libc::mode_t = 0o666;
pub(super) const FOLDER_MODE: libc::mode_t = 0o777;
pub(super) const STATUS_FIELDS: u32 = libc::STATX_SIZE | libc::STATX_BLOCKS;
/// A folder is read in pieces of the size that glibc's `readdir` uses.
const LISTING_BYTES: usize = 32 << 10;

/// The memory in which the kernel answers a `statx`.
#[derive(Debug)]
pub(super) struct Status(pub Statx);

impl Default for Status {
    fn default() -> Self {
        // SAFETY: `Statx` holds only integers, for which zero is valid.
        Self(unsafe { std::mem::zeroed() })
    }
}

pub(super) fn perform_all(job: &mut Job) {
    while job.step != Step::Done {
        perform_step(job);
    }
}

/// Makes the job's current call, and advances it.
pub(super) fn perform_step(job: &mut Job) {
    let folder = job.file.folder();
    let path = job.file.path.as_ptr().cast();
    let fd = job.file.fd.unwrap_or(-1);
    // SAFETY: the paths end in a NUL, and the status and the extent are the job's own memory with
    // the lengths given. The job keeps its folder open, and the store closes a file only when no
    // job is in flight.
    let returned = unsafe {
        match job.step {
            Step::Open | Step::Create | Step::Reopen => {
                libc::openat(folder, path, job.open_flags(), FILE_MODE) as isize
            }
            Step::Fstat => {
                let status = &raw mut job.status.0;
                let flags = libc::AT_EMPTY_PATH;
                libc::syscall(libc::SYS_statx, fd, c"".as_ptr(), flags, STATUS_FIELDS, status)
                    as isize
            }
            Step::Reserve => {
                libc::fallocate(fd, libc::FALLOC_FL_KEEP_SIZE, 0, job.reserve as _) as isize
            }
            Step::Read => {
                let (offset, memory) = job.extent();
                libc::pread(fd, memory.as_mut_ptr().cast(), memory.len(), offset as _)
            }
            Step::Write => {
                let (offset, memory) = job.extent();
                libc::pwrite(fd, memory.as_ptr().cast(), memory.len(), offset as _)
            }
            Step::LeaveDirect => libc::fcntl(fd, libc::F_SETFL, 0) as isize,
            Step::Sync => libc::fsync(fd) as isize,
            Step::Evict => libc::posix_fadvise(fd, 0, 0, libc::POSIX_FADV_DONTNEED) as isize,
            Step::Close | Step::CloseDirect => libc::close(fd) as isize,
            Step::Delete => libc::unlinkat(folder, path, 0) as isize,
            Step::Stat => {
                let status = &raw mut job.status.0;
                libc::syscall(libc::SYS_statx, folder, path, 0, STATUS_FIELDS, status) as isize
            }
            Step::Rename => {
                libc::renameat(folder, path, folder, job.target.as_ptr().cast()) as isize
            }
            Step::MakeDir => libc::mkdirat(folder, path, FOLDER_MODE) as isize,
            Step::RemoveDir => libc::unlinkat(folder, path, libc::AT_REMOVEDIR) as isize,
            Step::List => {
                let entries = count_entries(BorrowedFd::borrow_raw(folder), CStr::from_ptr(path));
                return job.advance(entries);
            }
            Step::Done => 0,
        }
    };
    let errno = |_| Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO);
    job.advance(usize::try_from(returned).map_err(errno));
}

/// Reads a folder to its end. It is never inlined, so that other calls do not pay for its stack.
#[inline(never)]
fn count_entries(parent: BorrowedFd<'_>, path: &CStr) -> Result<usize, Errno> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let folder = rustix::fs::openat(parent, path, flags, Mode::empty())?;
    let mut memory = [MaybeUninit::uninit(); LISTING_BYTES];
    let mut entries = RawDir::new(folder, &mut memory);
    let mut count = 0;
    while let Some(entry) = entries.next() {
        count += usize::from(!matches!(entry?.file_name().to_bytes(), b"." | b".."));
    }
    Ok(count)
}

pub(super) fn close(file: File) {
    if let Some(fd) = file.fd {
        // SAFETY: the file came out of the store's table, and no job is using it.
        unsafe { libc::close(fd) };
    }
}
