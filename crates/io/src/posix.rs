//! The plainest way to read: `open`, `fstat`, `pread` and `close`, on the reactor's own thread.

use crate::{
    Action, Backend, BufferPool, Capacity, Completion, Failure, Handle, Object, Operation, Request,
    Slab, Store, Then, Transfer, Waker,
};
use feedbench_core::clock::{self, Nanos};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

/// Blocks in `submit`, so it suits one request at a time.
pub struct Posix {
    pub root: PathBuf,
    pub is_direct: bool,
}

struct PosixStore {
    root: OwnedFd,
    flags: OFlags,
    buffers: BufferPool,
    waker: Waker,
    /// With their sizes.
    files: Slab<Option<(OwnedFd, u64)>>,
    finished: Vec<Completion>,
}

impl Backend for Posix {
    fn connect(&self, capacity: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>> {
        Ok(Box::new(PosixStore {
            root: rustix::fs::open(
                &self.root,
                OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
                Mode::empty(),
            )?,
            flags: OFlags::CLOEXEC | if self.is_direct { OFlags::DIRECT } else { OFlags::empty() },
            buffers: BufferPool::new(capacity.buffers, capacity.buffer_bytes)?,
            waker,
            files: Slab::default(),
            finished: Vec::new(),
        }))
    }
}

impl PosixStore {
    fn open(&mut self, name: &[u8], done: &mut Completion) -> Result<u32, Failure> {
        let (began, failed) = (clock::now(), |errno| Failure::System(Operation::Open, errno));
        let file =
            rustix::fs::openat(&self.root, name, self.flags, Mode::empty()).map_err(failed)?;
        let size = rustix::fs::fstat(&file).map_err(failed)?.st_size as u64;
        done.open_time = Some(clock::now() - began);
        let key = self.files.acquire();
        self.files[key] = Some((file, size));
        Ok(key)
    }

    fn serve(
        &mut self,
        object: Object,
        mut read: Option<&mut Transfer>,
        then: Then,
        done: &mut Completion,
    ) -> Result<(), Failure> {
        let key = match object {
            Object::Existing { name, .. } => self.open(name, done)?,
            Object::Open(Handle(key)) => key,
            Object::New { .. } => return Err(Failure::System(Operation::Create, Errno::ROFS)),
        };
        let Some((file, size)) = &self.files[key] else { return Ok(()) };
        let (began, mut reached) = (clock::now(), 0);
        done.size = *size;
        if let Some(Transfer { offset, len, buffer }) = &mut read {
            let end = (*offset + *len as u64).min(*size);
            reached = *offset;
            while reached < end {
                match rustix::io::pread(
                    file,
                    &mut buffer[(reached - *offset) as usize..*len],
                    reached,
                ) {
                    Ok(0) => return Err(Failure::EndedEarly { at: reached }),
                    Ok(bytes) => reached += bytes as u64,
                    Err(Errno::INTR) => {}
                    Err(errno) => return Err(Failure::System(Operation::Read, errno)),
                }
            }
            (done.read_bytes, done.transfer_time) = (reached - *offset, Some(clock::now() - began));
        }
        if then == Then::KeepOpen || then == Then::CloseAtEnd && reached < *size {
            done.handle = Some(Handle(key));
        } else {
            self.files[key] = None;
            self.files.release(key);
        }
        Ok(())
    }
}

impl Store for PosixStore {
    fn now(&self) -> Nanos {
        clock::now()
    }

    fn buffers(&mut self) -> &mut BufferPool {
        &mut self.buffers
    }

    fn submit(&mut self, Request { tag, object, action, then }: Request<'_>) {
        let mut read = if let Action::Read(transfer) = action { Some(transfer) } else { None };
        let mut done = Completion { tag, ..Completion::default() };
        done.failure = self.serve(object, read.as_mut(), then, &mut done).err();
        self.finished.push(Completion { buffer: read.map(|transfer| transfer.buffer), ..done });
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        if self.finished.is_empty() {
            self.waker.wait(until)?;
        }
        done.append(&mut self.finished);
        Ok(())
    }

    fn close_all(&mut self) {
        self.files = Slab::default();
    }
}
