//! One request on a filesystem, as a sequence of system calls.

use super::{Caching, Tail};
use crate::{Action, Buffer, Completion, Failure, Handle, Object, Operation, Request, Then};
use feedbench_core::clock::{self, Nanos};
use rustix::io::Errno;
use std::os::fd::RawFd;

/// Tiny files may live in their inode, and take no blocks without having holes.
const SMALLEST_SPARSE_FILE: u64 = 16 << 10;

#[derive(Debug, Default)]
pub(super) struct File {
    pub folder: RawFd,
    /// Ends in a NUL.
    pub path: Vec<u8>,
    pub fd: Option<RawFd>,
    pub size: u64,
}

impl File {
    pub fn name(&mut self, folder: RawFd, name: &[u8]) {
        (self.folder, self.fd, self.size) = (folder, None, 0);
        self.path.clear();
        self.path.extend_from_slice(name);
        self.path.push(0);
    }

    /// As `clone`, without allocating.
    pub fn copy_from(&mut self, other: &Self) {
        (self.folder, self.fd, self.size) = (other.folder, other.fd, other.size);
        self.path.clone_from(&other.path);
    }

    pub fn is_open(&self) -> bool {
        self.fd.is_some()
    }
}

/// In the order in which they happen. A job skips those that it has no need of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Open,
    Create,
    Stat,
    Reserve,
    Read,
    Write,
    /// Direct I/O cannot write an unaligned end, so that goes through the page cache.
    LeaveDirect,
    /// These two take the place of `LeaveDirect` for `Tail::Reopened`.
    CloseDirect,
    Reopen,
    Sync,
    Evict,
    Close,
    Delete,
    #[default]
    Done,
}

/// `struct statx`, which has a fixed layout on all architectures.
#[derive(Debug, Default)]
#[repr(C)]
pub(super) struct Status {
    before: [u64; 5],
    size: u64,
    blocks: u64,
    after: [u64; 25],
}

#[derive(Debug, Default)]
pub(super) struct Job {
    pub step: Step,
    pub file: File,
    /// Set if an earlier request opened the file.
    pub handle: Option<Handle>,
    pub caching: Caching,
    pub tail: Tail,
    pub evict_on_close: bool,
    pub reserve: u64,
    pub status: Status,
    /// `Step::Read` or `Step::Write`.
    direction: Option<Step>,
    offset: u64,
    len: usize,
    moved: usize,
    then: Option<Then>,
    stage_began: Nanos,
    outcome: Completion,
}

impl Job {
    pub fn begin(&mut self, request: Request<'_>, caching: Caching) {
        self.outcome.tag = request.tag;
        (self.caching, self.then) = (caching, Some(request.then));
        (self.handle, self.direction, self.moved) = (None, None, 0);
        self.stage_began = clock::now();
        let (direction, transfer) = match request.action {
            Action::Read(transfer) => (Some(Step::Read), Some(transfer)),
            Action::Write(transfer) => (Some(Step::Write), Some(transfer)),
            Action::Nothing => (None, None),
            Action::Delete => return self.step = Step::Delete,
        };
        if let Some(transfer) = transfer {
            (self.direction, self.offset, self.len) = (direction, transfer.offset, transfer.len);
            self.outcome.buffer = Some(transfer.buffer);
        }
        self.step = match request.object {
            Object::Existing { .. } => Step::Open,
            Object::New { reserve, .. } => {
                self.reserve = reserve;
                Step::Create
            }
            Object::Open(handle) => {
                self.handle = Some(handle);
                self.transfer_step()
            }
        };
    }

    pub fn conclude(&mut self, handle: Option<Handle>) -> Completion {
        let mut done = std::mem::take(&mut self.outcome);
        (done.handle, done.size) = (handle, self.file.size);
        match self.direction {
            Some(Step::Read) => done.read_bytes = self.moved as u64,
            _ => done.written_bytes = self.moved as u64,
        }
        done
    }

    pub fn open_flags(&self) -> i32 {
        let access = match self.step {
            // A link planted under our name must not lead a write to someone's file.
            Step::Create => libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_NOFOLLOW,
            Step::Reopen => libc::O_WRONLY | libc::O_NOFOLLOW,
            _ => libc::O_RDONLY,
        };
        let direct = if self.caching == Caching::Buffered { 0 } else { libc::O_DIRECT };
        access | direct | libc::O_CLOEXEC
    }

    fn alignment(&self) -> usize {
        match self.caching {
            Caching::Direct { alignment } => alignment,
            Caching::Buffered => 1,
        }
    }

    /// The bytes that the transfer moves in all: a read stops at the end of the file.
    fn due(&self) -> usize {
        match self.direction {
            Some(Step::Read) => {
                self.file.size.saturating_sub(self.offset).min(self.len as u64) as usize
            }
            _ => self.len,
        }
    }

    /// Where the next call starts within the transfer: after a short one, at a boundary again.
    fn resume_at(&self) -> usize {
        self.moved - self.moved % self.alignment()
    }

    /// The file offset and memory of the next read or write.
    pub fn extent(&mut self) -> (u64, &mut [u8]) {
        let (start, due, alignment) = (self.resume_at(), self.due(), self.alignment());
        let end = match self.step {
            Step::Read => due.next_multiple_of(alignment),
            _ => due - due % alignment,
        };
        let buffer = self.outcome.buffer.as_mut().expect("a transfer has a buffer");
        (self.offset + start as u64, &mut buffer[start..end])
    }

    pub fn buffer_region(&self) -> u16 {
        self.outcome.buffer.as_ref().map_or(0, Buffer::region_number)
    }

    /// Takes the result of the current step's call, and moves to the next step.
    pub fn advance(&mut self, result: Result<usize, Errno>) {
        self.step = match (self.step, result) {
            (Step::Close, _) => {
                // The descriptor is gone whatever close returned.
                self.file.fd = None;
                self.note(result.err().map(|errno| Failure::System(Operation::Close, errno)));
                if self.then == Some(Then::Abort) { Step::Delete } else { Step::Done }
            }
            (Step::CloseDirect, _) => {
                self.file.fd = None;
                self.caching = Caching::Buffered;
                let failure = result.err().map(|errno| Failure::System(Operation::Close, errno));
                failure.map_or(Step::Reopen, |failure| self.fail(failure))
            }
            (step, Err(Errno::INTR)) => step,
            // Both are advice, which some filesystems do not take.
            (Step::Reserve, _) => {
                self.outcome.open_time = Some(self.lap());
                self.transfer_step()
            }
            (Step::Evict, _) => Step::Close,
            (step, Err(errno)) => self.fail(Failure::System(operation_of(step), errno)),
            (Step::Open, Ok(fd)) => {
                self.file.fd = Some(fd as RawFd);
                Step::Stat
            }
            (Step::Create, Ok(fd)) => {
                self.file.fd = Some(fd as RawFd);
                if self.reserve > 0 {
                    Step::Reserve
                } else {
                    self.outcome.open_time = Some(self.lap());
                    self.transfer_step()
                }
            }
            (Step::Stat, Ok(_)) => {
                let Status { size, blocks, .. } = self.status;
                self.file.size = size;
                self.outcome.sparse = size >= SMALLEST_SPARSE_FILE && blocks < size / 512 * 9 / 10;
                self.outcome.open_time = Some(self.lap());
                self.transfer_step()
            }
            (Step::Read | Step::Write, Ok(bytes)) => self.transferred(bytes),
            (Step::LeaveDirect, Ok(_)) => {
                self.caching = Caching::Buffered;
                Step::Write
            }
            (Step::Reopen, Ok(fd)) => {
                self.file.fd = Some(fd as RawFd);
                Step::Write
            }
            (Step::Sync, Ok(_)) => {
                self.outcome.sync_time = Some(self.lap());
                self.closing_step()
            }
            (Step::Delete | Step::Done, Ok(_)) => Step::Done,
        };
    }

    fn transferred(&mut self, bytes: usize) -> Step {
        let reached = (self.resume_at() + bytes).min(self.due());
        if reached <= self.moved {
            return self.fail(match self.step {
                Step::Read => Failure::EndedEarly { at: self.offset + self.moved as u64 },
                _ => Failure::System(Operation::Write, Errno::NOSPC),
            });
        }
        self.moved = reached;
        if self.moved == self.due() {
            self.outcome.transfer_time = Some(self.lap());
        }
        self.transfer_step()
    }

    fn transfer_step(&self) -> Step {
        match self.direction.filter(|_| self.moved < self.due()) {
            Some(Step::Write) if self.due() - self.resume_at() < self.alignment() => {
                match self.tail {
                    Tail::SameDescriptor => Step::LeaveDirect,
                    Tail::Reopened => Step::CloseDirect,
                }
            }
            Some(step) => step,
            None => match self.then {
                Some(Then::CloseAtEnd) if self.offset + (self.moved as u64) < self.file.size => {
                    Step::Done
                }
                Some(Then::CloseAtEnd | Then::Close) => self.closing_step(),
                Some(Then::Commit) => Step::Sync,
                Some(Then::Abort) => Step::Close,
                Some(Then::KeepOpen) | None => Step::Done,
            },
        }
    }

    fn closing_step(&self) -> Step {
        let evict = self.evict_on_close && self.caching == Caching::Buffered;
        if evict { Step::Evict } else { Step::Close }
    }

    /// Other requests may be using a file that is to be kept open, so a failure leaves that be.
    fn fail(&mut self, failure: Failure) -> Step {
        self.note(Some(failure));
        let shared = self.handle.is_some() && self.then == Some(Then::KeepOpen);
        if self.file.is_open() && !shared { Step::Close } else { Step::Done }
    }

    fn note(&mut self, failure: Option<Failure>) {
        self.outcome.failure = self.outcome.failure.or(failure);
    }

    fn lap(&mut self) -> Nanos {
        let began = std::mem::replace(&mut self.stage_began, clock::now());
        self.stage_began - began
    }
}

fn operation_of(step: Step) -> Operation {
    match step {
        Step::Open | Step::Stat | Step::Reopen => Operation::Open,
        Step::Create | Step::Reserve => Operation::Create,
        Step::Read => Operation::Read,
        Step::Write | Step::LeaveDirect => Operation::Write,
        Step::Sync => Operation::Sync,
        Step::Evict | Step::Close | Step::CloseDirect | Step::Done => Operation::Close,
        Step::Delete => Operation::Delete,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BufferPool, Transfer};

    fn job_on_open_file(size: u64, len: usize, action: fn(Transfer) -> Action, then: Then) -> Job {
        let buffer = BufferPool::new(1, 16_384).unwrap().take();
        let action = action(Transfer { offset: 0, len, buffer });
        let mut job = Job { file: File { fd: Some(9), size, ..File::default() }, ..Job::default() };
        let request = Request { tag: 0, object: Object::Open(Handle(0)), action, then };
        job.begin(request, Caching::Direct { alignment: 4096 });
        job
    }

    fn next_call(job: &mut Job) -> (Step, u64, usize) {
        let step = job.step;
        let (offset, memory) = job.extent();
        (step, offset, memory.len())
    }

    #[test]
    fn the_status_has_the_kernels_layout() {
        use std::mem::offset_of;
        assert_eq!(size_of::<Status>(), size_of::<rustix::fs::Statx>());
        assert_eq!(offset_of!(Status, size), offset_of!(rustix::fs::Statx, stx_size));
        assert_eq!(offset_of!(Status, blocks), offset_of!(rustix::fs::Statx, stx_blocks));
    }

    #[test]
    fn a_short_direct_read_resumes_at_a_boundary() {
        let mut job = job_on_open_file(10_000, 16_384, Action::Read, Then::CloseAtEnd);
        assert_eq!(next_call(&mut job), (Step::Read, 0, 12_288));
        job.advance(Ok(5000));
        assert_eq!(next_call(&mut job), (Step::Read, 4096, 8192));
        job.advance(Ok(10_000 - 4096));
        assert_eq!(job.step, Step::Close);
        assert_eq!(job.conclude(None).read_bytes, 10_000);
    }

    #[test]
    fn a_read_that_gets_no_further_fails() {
        let mut job = job_on_open_file(10_000, 16_384, Action::Read, Then::CloseAtEnd);
        job.advance(Ok(5000));
        job.advance(Ok(5000 - 4096));
        assert_eq!(job.conclude(None).failure, Some(Failure::EndedEarly { at: 5000 }));
    }

    #[test]
    fn a_reopened_end_keeps_what_is_written_and_is_not_direct() {
        let mut job = job_on_open_file(0, 10_000, Action::Write, Then::Close);
        job.tail = Tail::Reopened;
        job.advance(Ok(8192));
        assert_eq!(job.step, Step::CloseDirect);
        job.advance(Ok(0));
        assert_eq!(job.step, Step::Reopen);
        assert_eq!(job.open_flags() & (libc::O_DIRECT | libc::O_TRUNC | libc::O_CREAT), 0);
        job.advance(Ok(11));
        assert_eq!((next_call(&mut job), job.file.fd), ((Step::Write, 8192, 1808), Some(11)));
    }

    #[test]
    fn an_unaligned_end_is_written_buffered_before_the_sync() {
        let mut job = job_on_open_file(0, 10_000, Action::Write, Then::Commit);
        assert_eq!(next_call(&mut job), (Step::Write, 0, 8192));
        job.advance(Ok(8192));
        assert_eq!(job.step, Step::LeaveDirect);
        job.advance(Ok(0));
        assert_eq!(next_call(&mut job), (Step::Write, 8192, 1808));
        job.advance(Ok(1808));
        assert_eq!(job.step, Step::Sync);
        job.advance(Err(Errno::IO));
        job.advance(Ok(0));
        let done = job.conclude(None);
        assert_eq!(done.failure, Some(Failure::System(Operation::Sync, Errno::IO)));
    }
}
