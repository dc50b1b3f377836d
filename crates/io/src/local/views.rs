//! Reads through the page cache as a single-threaded program does: by calls, or out of a mapping.
//!
//! A view is a list of a file's ranges. Reading a view copies those ranges end to end, so one request
//! can gather thousands of small pieces. Each store blocks its reactor, and so needs one of its own.

use super::mapping::Mapping;
use crate::{
    Action, Backend, BufferPool, Capacity, Completion, Failure, Handle, Object, Operation, Request,
    Slab, Store, Then, Transfer, Waker,
};
use feedbench_core::clock::{self, Nanos};
use rustix::fs::{Advice, Mode, OFlags};
use rustix::io::Errno;
use rustix::mm::MapFlags;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

/// In the order in which they are copied. A view is read once, from its start to its end.
pub type View = Box<dyn Iterator<Item = Range<u64>>>;

pub enum Reading {
    ByCalls,
    /// By calls that only fill the page cache. They deliver no bytes, so none go on to a GPU.
    IntoCache,
    Mapped(View),
}

/// Gives the file that a name stands for, and how it is read.
pub type Resolver = dyn Fn(&[u8]) -> (PathBuf, Reading) + Send + Sync;

pub struct Views(pub Arc<Resolver>);

impl Backend for Views {
    fn connect(&self, capacity: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>> {
        Ok(Box::new(ViewStore {
            resolver: self.0.clone(),
            buffers: BufferPool::new(capacity.buffers, capacity.buffer_bytes)?,
            files: Slab::default(),
            submitted: Vec::new(),
            waker,
        }))
    }
}

struct File {
    fd: OwnedFd,
    size: u64,
    delivers: bool,
    /// With the view, and what is left of the range that it gave last.
    mapped: Option<(Mapping, View, Range<u64>)>,
}

impl File {
    fn open(path: &PathBuf, reading: Reading, done: &mut Completion) -> Result<Self, Errno> {
        let fd = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        let found = rustix::fs::fstat(&fd)?;
        let size = found.st_size as u64;
        done.sparse = super::job::is_sparse(size, found.st_blocks as u64);
        let delivers = !matches!(reading, Reading::IntoCache);
        let mut mapped = None;
        if let Reading::Mapped(view) = reading
            && size > 0
        {
            // PyTorch and llama.cpp both give this advice, which doubles the kernel's read-ahead.
            let _ = rustix::fs::fadvise(&fd, 0, None, Advice::Sequential);
            mapped = Some((Mapping::new(&fd, size as usize, MapFlags::PRIVATE)?, view, 0..0));
        }
        Ok(Self { fd, size, delivers, mapped })
    }

    fn read(&mut self, offset: u64, out: &mut [u8]) -> Result<(), Failure> {
        let failed = |errno| Failure::System(Operation::Read, errno);
        let mut filled = 0;
        while filled < out.len() {
            let rest = &mut out[filled..];
            let Some((mapping, view, range)) = &mut self.mapped else {
                let at = offset + filled as u64;
                match rustix::io::retry_on_intr(|| rustix::io::pread(&self.fd, &mut *rest, at)) {
                    Ok(0) => return Err(Failure::EndedEarly { at }),
                    read => filled += read.map_err(failed)?,
                }
                continue;
            };
            if range.is_empty() {
                let next = view.next().filter(|range| range.end <= self.size);
                *range = next.ok_or(Failure::EndedEarly { at: self.size })?;
            }
            let len = rest.len().min((range.end - range.start) as usize);
            if mapping.copy(range.start as usize, &mut rest[..len]).is_err() {
                return Err(self.has_shrunk().unwrap_or(failed(Errno::IO)));
            }
            range.start += len as u64;
            filled += len;
        }
        Ok(())
    }

    fn has_shrunk(&self) -> Option<Failure> {
        let at = rustix::fs::fstat(&self.fd).ok()?.st_size as u64;
        (at < self.size).then_some(Failure::EndedEarly { at })
    }
}

enum Call {
    Open(Vec<u8>),
    Read(Handle, Transfer),
    Close(Handle),
    /// The completion has the reason.
    Refused,
}

struct ViewStore {
    resolver: Arc<Resolver>,
    buffers: BufferPool,
    files: Slab<Option<File>>,
    submitted: Vec<(Call, Completion)>,
    waker: Waker,
}

impl ViewStore {
    fn perform(&mut self, call: Call, done: &mut Completion) {
        let began = clock::now();
        match call {
            Call::Open(name) => {
                let (path, reading) = (self.resolver)(&name);
                match File::open(&path, reading, done) {
                    Ok(file) => {
                        let key = self.files.acquire();
                        done.size = file.size;
                        done.handle = Some(Handle(key));
                        self.files[key] = Some(file);
                    }
                    Err(errno) => done.failure = Some(Failure::System(Operation::Open, errno)),
                }
                done.open_time = Some(clock::now() - began);
            }
            Call::Read(handle, Transfer { offset, len, mut buffer }) => {
                let file = self.files[handle.0].as_mut().expect("a handle has its file");
                done.failure = file.read(offset, &mut buffer[..len]).err();
                done.read_bytes =
                    if done.failure.is_none() && file.delivers { len as u64 } else { 0 };
                done.size = file.size;
                done.handle = Some(handle);
                done.buffer = Some(buffer);
                done.transfer_time = Some(clock::now() - began);
            }
            Call::Close(handle) => {
                // A cut within the last page raises no signal, and its bytes read as zeros.
                done.failure = self.files[handle.0].take().and_then(|file| file.has_shrunk());
                self.files.release(handle.0);
            }
            Call::Refused => {}
        }
    }
}

impl Store for ViewStore {
    fn now(&self) -> Nanos {
        clock::now()
    }

    fn buffers(&mut self) -> &mut BufferPool {
        &mut self.buffers
    }

    fn submit(&mut self, request: Request<'_>) {
        let Request { tag, object, action, then } = request;
        let call = match (object, action, then) {
            (Object::Existing { name, .. }, Action::Nothing, Then::KeepOpen) => {
                Call::Open(name.into())
            }
            (Object::Open(handle), Action::Read(read), Then::KeepOpen) => Call::Read(handle, read),
            (Object::Open(handle), Action::Nothing, Then::Close) => Call::Close(handle),
            (object, action, then) => {
                let why = "a view is opened, read and closed, each by itself; please report this";
                let refusal = Request { tag, object, action, then }.refuse(why);
                return self.submitted.push((Call::Refused, refusal));
            }
        };
        self.submitted.push((call, Completion { tag, ..Completion::default() }));
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        if self.submitted.is_empty() {
            return self.waker.wait(until);
        }
        for (call, mut completion) in std::mem::take(&mut self.submitted) {
            self.perform(call, &mut completion);
            done.push(completion);
        }
        Ok(())
    }

    fn close_all(&mut self) {
        self.files = Slab::default();
    }
}
