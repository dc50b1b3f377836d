//! Requests wait in a queue, and each poll serves one.

use super::Source;
use super::calls::{File, Registered};
use crate::mirror::Mirror;
use feedbench_core::clock::{self, Nanos};
use feedbench_io::{
    Action, Backend, BufferPool, Capacity, Completion, Failure, Handle, Object, Operation, Request,
    Slab, Store, Tag, Then, Transfer, Waker,
};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering;

/// cuFile takes any length, but stages one that is not a multiple of this.
const ALIGNMENT: usize = 4096;
/// Tiny files may live in their inode, and take no blocks without having holes.
const SMALLEST_SPARSE_FILE: u64 = 16 << 10;

enum Target {
    Name(Vec<u8>),
    Open(Handle),
}

struct Job {
    tag: Tag,
    target: Target,
    read: Option<Transfer>,
    then: Then,
}

struct CufileStore {
    /// With their sizes.
    files: Slab<Option<(File, u64)>>,
    memory: Registered,
    buffers: BufferPool,
    waiting: VecDeque<Job>,
    refused: Vec<Completion>,
    waker: Waker,
    source: Source,
}

impl Backend for Source {
    fn connect(&self, capacity: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>> {
        let buffers = BufferPool::new(capacity.buffers, capacity.buffer_bytes)?;
        let memory = self.driver.register_memory(Mirror::of(&buffers, &self.context)?);
        Ok(Box::new(CufileStore {
            files: Slab::default(),
            memory,
            buffers,
            waiting: VecDeque::new(),
            refused: Vec::new(),
            waker,
            source: self.clone(),
        }))
    }
}

impl CufileStore {
    fn open(&mut self, name: &[u8], done: &mut Completion) -> Result<Handle, Failure> {
        let began = clock::now();
        let failed = |errno| Failure::System(Operation::Open, errno);
        let flags = OFlags::RDONLY | OFlags::DIRECT | OFlags::CLOEXEC;
        let fd =
            rustix::fs::openat(&*self.source.root, name, flags, Mode::empty()).map_err(failed)?;
        let status = rustix::fs::fstat(&fd).map_err(failed)?;
        let file = self.source.driver.register_file(fd)?;
        let size = status.st_size as u64;
        done.sparse =
            size >= SMALLEST_SPARSE_FILE && (status.st_blocks as u64) < size / 512 * 9 / 10;
        done.open_time = Some(clock::now() - began);
        let key = self.files.acquire();
        self.files[key] = Some((file, size));
        Ok(Handle(key))
    }

    fn read(&self, file: &File, transfer: &Transfer, done: &mut Completion) -> Result<(), Failure> {
        let began = clock::now();
        let Transfer { offset, len, buffer } = transfer;
        let due = done.size.saturating_sub(*offset).min(*len as u64) as usize;
        let end = due.next_multiple_of(ALIGNMENT).min(buffer.len());
        let mut moved = 0;
        while moved < due {
            let at = offset + moved as u64;
            match file.read(at, &self.memory, buffer, moved..end) {
                Ok(0) => return Err(Failure::EndedEarly { at }),
                Ok(bytes) => moved = due.min(moved + bytes),
                Err(Failure::System(_, Errno::INTR)) => {}
                Err(failure) => return Err(failure),
            }
        }
        done.read_bytes = due as u64;
        done.transfer_time = (due > 0).then(|| clock::now() - began);
        self.source.read_bytes.fetch_add(done.read_bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Leaves the handle in `done` if it got that far.
    fn attempt(&mut self, job: &Job, done: &mut Completion) -> Result<(), Failure> {
        let handle = match &job.target {
            Target::Name(name) => self.open(name, done)?,
            Target::Open(handle) => *handle,
        };
        let (file, size) = self.files[handle.0].as_ref().expect("a handle is of an open file");
        done.handle = Some(handle);
        done.size = *size;
        job.read.as_ref().map_or(Ok(()), |transfer| self.read(file, transfer, done))
    }

    fn serve(&mut self, job: Job) -> io::Result<Completion> {
        let mut done = Completion { tag: job.tag, ..Completion::default() };
        done.failure = self.attempt(&job, &mut done).err();
        let mut reached = 0;
        if let Some(mut transfer) = job.read {
            if self.source.copy_back && done.read_bytes > 0 {
                self.memory.mirror().fetch(&mut transfer.buffer, done.read_bytes as usize)?;
            }
            reached = transfer.offset + done.read_bytes;
            done.buffer = Some(transfer.buffer);
        }
        let stays_open = match job.then {
            // Other requests may be using a file that is to be kept open, so a failure leaves that be.
            Then::KeepOpen => done.failure.is_none() || matches!(job.target, Target::Open(_)),
            Then::CloseAtEnd => done.failure.is_none() && reached < done.size,
            Then::Close | Then::Commit | Then::Abort => false,
        };
        if let Some(Handle(key)) = done.handle.take_if(|_| !stays_open) {
            self.files[key] = None;
            self.files.release(key);
        }
        Ok(done)
    }
}

impl Store for CufileStore {
    fn now(&self) -> Nanos {
        clock::now()
    }

    fn buffers(&mut self) -> &mut BufferPool {
        &mut self.buffers
    }

    fn submit(&mut self, request: Request<'_>) {
        let target = match request.object {
            Object::Existing { name, .. } if request.only_reads() => Target::Name(name.into()),
            Object::Open(handle) if request.only_reads() => Target::Open(handle),
            _ => return self.refused.push(request.refuse("the cufile back end only reads")),
        };
        let read = if let Action::Read(transfer) = request.action { Some(transfer) } else { None };
        self.waiting.push_back(Job { tag: request.tag, target, read, then: request.then });
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        if !self.refused.is_empty() {
            done.append(&mut self.refused);
            return Ok(());
        }
        let Some(job) = self.waiting.pop_front() else { return self.waker.wait(until) };
        done.push(self.serve(job)?);
        Ok(())
    }

    fn close_all(&mut self) {
        self.files = Slab::default();
    }

    fn has_registered_buffers(&self) -> bool {
        self.memory.is_whole()
    }
}
