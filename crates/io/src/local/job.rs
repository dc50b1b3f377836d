//! One request on a filesystem, as a sequence of system calls.

use super::calls::Status;
use super::{Caching, Tail};
use crate::{
    Action, Buffer, Completion, Failure, Handle, Object, Operation, Request, Then, Transfer,
};
use feedbench_core::clock::{self, Nanos};
use rustix::io::Errno;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;

/// Tiny files may live in their inode, and take no blocks without having holes.
const SMALLEST_SPARSE_FILE: u64 = 16 << 10;

/// Returns true if a file of so many blocks of 512 bytes takes much less space than its size.
pub(super) fn is_sparse(size: u64, blocks: u64) -> bool {
    size >= SMALLEST_SPARSE_FILE && blocks < size / 512 * 9 / 10
}

#[derive(Debug, Default)]
pub(super) struct File {
    /// An abandoned job outlives its store, so it keeps the folder open itself.
    folder: Option<Arc<OwnedFd>>,
    /// Ends in a NUL.
    pub path: Vec<u8>,
    pub fd: Option<RawFd>,
    pub size: u64,
}

/// Replaces `path` with `name` and a NUL.
fn set_path(path: &mut Vec<u8>, name: &[u8]) {
    path.clear();
    path.extend_from_slice(if name.is_empty() { b"." } else { name });
    path.push(0);
}

impl File {
    pub fn name(&mut self, folder: &Arc<OwnedFd>, name: &[u8]) {
        self.set_folder(Some(folder));
        set_path(&mut self.path, name);
        self.fd = None;
        self.size = 0;
    }

    /// As `clone`, without allocating.
    pub fn copy_from(&mut self, other: &Self) {
        self.set_folder(other.folder.as_ref());
        self.path.clone_from(&other.path);
        self.fd = other.fd;
        self.size = other.size;
    }

    /// The folder is mostly the same as before, and then its count of references is left alone.
    fn set_folder(&mut self, folder: Option<&Arc<OwnedFd>>) {
        if self.folder.as_ref().map(Arc::as_ptr) != folder.map(Arc::as_ptr) {
            self.folder = folder.cloned();
        }
    }

    pub fn folder(&self) -> RawFd {
        self.folder.as_ref().map_or(-1, |folder| folder.as_raw_fd())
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
    Fstat,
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
    /// This step and those after it are each a whole job.
    Stat,
    Rename,
    MakeDir,
    RemoveDir,
    List,
    #[default]
    Done,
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
    /// The new name of a rename, which ends in a NUL.
    pub target: Vec<u8>,
    needs_size: bool,
    needs_sync: bool,
    /// The request only opens or creates a file, and closes it.
    is_bare_open: bool,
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
        self.caching = caching;
        self.then = Some(request.then);
        self.handle = None;
        self.direction = None;
        self.offset = 0;
        self.moved = 0;
        self.needs_size = true;
        self.needs_sync = request.then == Then::Commit;
        self.is_bare_open = false;
        self.stage_began = clock::now();
        let by_name = match request.action {
            Action::Delete => Step::Delete,
            Action::Stat => Step::Stat,
            Action::Rename { to } => {
                set_path(&mut self.target, to);
                Step::Rename
            }
            Action::MakeDir => Step::MakeDir,
            Action::RemoveDir => Step::RemoveDir,
            Action::List => Step::List,
            _ => return self.begin_on_file(request),
        };
        self.then = None;
        self.step = by_name;
    }

    fn begin_transfer(&mut self, direction: Step, transfer: Transfer) {
        self.direction = Some(direction);
        self.offset = transfer.offset;
        self.len = transfer.len;
        self.outcome.buffer = Some(transfer.buffer);
    }

    fn begin_on_file(&mut self, request: Request<'_>) {
        match (request.action, request.object) {
            (Action::Read(transfer), _) => self.begin_transfer(Step::Read, transfer),
            (Action::Write(transfer), _) => self.begin_transfer(Step::Write, transfer),
            (Action::Nothing, Object::Existing { .. } | Object::New { .. }) => {
                self.needs_size = matches!(request.then, Then::KeepOpen | Then::CloseAtEnd);
                self.is_bare_open = request.then == Then::Close;
            }
            (Action::Sync, Object::Existing { .. }) => {
                // A folder cannot be opened for direct I/O.
                self.caching = Caching::Buffered;
                self.evict_on_close = false;
                self.then = Some(Then::Close);
                self.needs_size = false;
                self.needs_sync = true;
            }
            (Action::Sync, _) => self.needs_sync = true,
            _ => {}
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
        done.handle = handle;
        done.size = self.file.size;
        match self.direction {
            Some(Step::Read) => done.read_bytes = self.moved as u64,
            _ => done.written_bytes = self.moved as u64,
        }
        done
    }

    /// Returns true if the job has yet to open a file, read from it and close it.
    pub fn is_one_read(&self) -> bool {
        (self.step, self.direction, self.then) == (Step::Open, Some(Step::Read), Some(Then::Close))
    }

    /// Goes on to the transfer without a descriptor, for a file of this size that is mapped.
    pub fn skip_open(&mut self, size: u64) {
        self.file.size = size;
        self.step = self.transfer_step();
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
        let start = self.resume_at();
        let due = self.due();
        let alignment = self.alignment();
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
                if self.is_bare_open {
                    self.outcome.open_time = Some(self.lap());
                }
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
            (Step::Reserve, _) => self.opened(),
            (Step::Evict, _) => Step::Close,
            (step, Err(errno)) => self.fail(Failure::System(operation_of(step), errno)),
            (Step::Open, Ok(fd)) => {
                self.file.fd = Some(fd as RawFd);
                if self.needs_size { Step::Fstat } else { self.opened() }
            }
            (Step::Create, Ok(fd)) => {
                self.file.fd = Some(fd as RawFd);
                if self.reserve > 0 { Step::Reserve } else { self.opened() }
            }
            (Step::Fstat, Ok(_)) => {
                let size = self.status.0.stx_size;
                let blocks = self.status.0.stx_blocks;
                self.file.size = size;
                self.outcome.sparse = is_sparse(size, blocks);
                self.opened()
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
                self.needs_sync = false;
                self.transfer_step()
            }
            (Step::Stat, Ok(_)) => {
                self.file.size = self.status.0.stx_size;
                self.done_by_name()
            }
            (Step::List, Ok(entries)) => {
                self.outcome.entries = entries as u64;
                self.done_by_name()
            }
            (Step::Delete, Ok(_)) if self.then == Some(Then::Abort) => Step::Done,
            (Step::Delete | Step::Rename | Step::MakeDir | Step::RemoveDir, Ok(_)) => {
                self.done_by_name()
            }
            (Step::Done, Ok(_)) => Step::Done,
        };
    }

    fn done_by_name(&mut self) -> Step {
        self.outcome.metadata_time = Some(self.lap());
        Step::Done
    }

    fn opened(&mut self) -> Step {
        if self.is_bare_open {
            // Nothing went through the page cache, so there is nothing to evict.
            return Step::Close;
        }
        self.outcome.open_time = Some(self.lap());
        self.transfer_step()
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
            None if self.needs_sync => Step::Sync,
            None => match self.then {
                Some(Then::CloseAtEnd) if self.offset + (self.moved as u64) < self.file.size => {
                    Step::Done
                }
                Some(Then::CloseAtEnd | Then::Close | Then::Commit) => self.closing_step(),
                Some(Then::Abort) => Step::Close,
                Some(Then::KeepOpen) | None => Step::Done,
            },
        }
    }

    fn closing_step(&self) -> Step {
        // A mapping keeps its file's descriptor.
        if !self.file.is_open() {
            return Step::Done;
        }
        let evict = self.evict_on_close && self.caching == Caching::Buffered;
        if evict { Step::Evict } else { Step::Close }
    }

    /// Other requests may be using a file that is to be kept open, so a failure leaves that be.
    pub fn fail(&mut self, failure: Failure) -> Step {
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
        Step::Open | Step::Fstat | Step::Reopen => Operation::Open,
        Step::Create | Step::Reserve => Operation::Create,
        Step::Read => Operation::Read,
        Step::Write | Step::LeaveDirect => Operation::Write,
        Step::Sync => Operation::Sync,
        Step::Evict | Step::Close | Step::CloseDirect | Step::Done => Operation::Close,
        Step::Delete => Operation::Delete,
        Step::Stat => Operation::Stat,
        Step::Rename => Operation::Rename,
        Step::MakeDir => Operation::MakeDir,
        Step::RemoveDir => Operation::RemoveDir,
        Step::List => Operation::List,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::BufferPool;

    fn job_on_open_file(
        size: u64,
        len: usize,
        action: fn(Transfer) -> Action<'static>,
        then: Then,
    ) -> Job {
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

    /// Returns the calls that a request makes if each succeeds.
    fn calls_of(object: Object<'_>, action: Action<'_>) -> Vec<Step> {
        let mut job = Job { evict_on_close: true, ..Job::default() };
        job.begin(Request { tag: 0, object, action, then: Then::Close }, Caching::Buffered);
        let mut calls = Vec::new();
        while job.step != Step::Done {
            calls.push(job.step);
            job.advance(Ok(0));
        }
        calls
    }

    #[test]
    fn a_request_without_a_transfer_makes_only_the_calls_that_it_asks_for() {
        let existing = Object::Existing { name: b"a", size_hint: 0 };
        let new = Object::New { name: b"a", reserve: 0 };
        assert_eq!(calls_of(new, Action::Nothing), [Step::Create, Step::Close]);
        assert_eq!(calls_of(existing, Action::Nothing), [Step::Open, Step::Close]);
        assert_eq!(calls_of(existing, Action::Sync), [Step::Open, Step::Sync, Step::Close]);
        assert_eq!(calls_of(existing, Action::Stat), [Step::Stat]);
        assert_eq!(calls_of(existing, Action::Delete), [Step::Delete]);
    }

    #[test]
    fn a_job_keeps_its_folder_open_after_the_store_has_gone() {
        let folder = tempfile::tempdir().unwrap();
        let root = Arc::new(OwnedFd::from(std::fs::File::open(folder.path()).unwrap()));
        let mut job = Job::default();
        job.file.name(&root, b"late");
        let object = Object::New { name: b"late", reserve: 0 };
        let request = Request { tag: 0, object, action: Action::Nothing, then: Then::Close };
        job.begin(request, Caching::Buffered);
        drop(root);
        crate::local::calls::perform_all(&mut job);
        assert!(folder.path().join("late").exists());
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
