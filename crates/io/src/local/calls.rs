//! A job's steps as ordinary, blocking system calls.
#![allow(unsafe_code)]

use super::job::{File, Job, Step};
use rustix::io::Errno;

pub(super) const FILE_MODE: libc::mode_t = 0o666;
pub(super) const STATUS_FIELDS: u32 = libc::STATX_SIZE | libc::STATX_BLOCKS;

pub(super) fn perform_all(job: &mut Job) {
    while job.step != Step::Done {
        perform_step(job);
    }
}

/// Makes the job's current call, and advances it.
pub(super) fn perform_step(job: &mut Job) {
    let (folder, path) = (job.file.folder, job.file.path.as_ptr().cast());
    let fd = job.file.fd.unwrap_or(-1);
    // SAFETY: the path ends in a NUL, the status and the extent are the job's own memory with
    // the lengths given, and the store keeps the descriptors open while the job uses them.
    let returned = unsafe {
        match job.step {
            Step::Open | Step::Create | Step::Reopen => {
                libc::openat(folder, path, job.open_flags(), FILE_MODE) as isize
            }
            Step::Stat => {
                let (empty, status) = (c"".as_ptr(), &raw mut job.status);
                libc::syscall(
                    libc::SYS_statx,
                    fd,
                    empty,
                    libc::AT_EMPTY_PATH,
                    STATUS_FIELDS,
                    status,
                ) as isize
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
            Step::Done => 0,
        }
    };
    let errno = |_| Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO);
    job.advance(usize::try_from(returned).map_err(errno));
}

pub(super) fn close(file: File) {
    if let Some(fd) = file.fd {
        // SAFETY: the file came out of the store's table, and no job is using it.
        unsafe { libc::close(fd) };
    }
}
