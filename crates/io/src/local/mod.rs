//! Mounted filesystems, through io_uring or a pool of threads.
//!
//! A request becomes a `Job`, which knows its next system call. The two executors differ only in
//! how they make that call, so short transfers and unaligned ends are handled once.

mod calls;
mod job;
mod listers;
mod mapped;
mod mapping;
mod threads;
mod uring;
pub mod views;

pub use mapped::Mapped;
pub use uring::{availability as uring_availability, build_ring};

use crate::{
    Backend, BufferPool, Capacity, Completion, Handle, Object, Request, Slab, Store, Waker,
};
use feedbench_core::clock::{self, Nanos};
use job::{File, Job};
use rustix::fs::{Mode, OFlags};
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Uring,
    Threads,
    /// Makes the calls within `submit`. It suits one request at a time on each reactor.
    Blocking,
}

/// How the unaligned end of a direct file is written through the page cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tail {
    /// `O_DIRECT` is cleared on the descriptor. Mounted buckets, which cannot reopen a file, need this.
    #[default]
    SameDescriptor,
    /// The file is closed and opened again. GlusterFS needs this: its server keeps the first flags.
    Reopened,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Caching {
    Direct {
        alignment: usize,
    },
    /// Through the page cache.
    #[default]
    Buffered,
}

#[derive(Clone, Debug)]
pub struct Local {
    /// Mounts of one namespace. An object always goes through the same one, and a rename through
    /// that of the old name.
    pub roots: Vec<PathBuf>,
    pub engine: Engine,
    pub caching: Caching,
    pub tail: Tail,
    /// Each file that went through the page cache leaves it as it is closed.
    pub evict_on_close: bool,
    /// Any call may wait for a server, even those that io_uring would make without a worker.
    pub remote: bool,
}

impl Backend for Local {
    fn connect(&self, capacity: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>> {
        let buffers = BufferPool::new(capacity.buffers, capacity.buffer_bytes)?;
        let executor: Box<dyn Executor> = match self.engine {
            Engine::Uring => Box::new(uring::Ring::new(self, capacity, &buffers, waker)?),
            Engine::Threads => Box::new(threads::Pool::new(capacity, waker, calls::perform_all)),
            Engine::Blocking => Box::new(Blocking { finished: Jobs::new(), waker }),
        };
        self.store(executor, buffers)
    }
}

impl Local {
    fn store(
        &self,
        executor: Box<dyn Executor>,
        buffers: BufferPool,
    ) -> io::Result<Box<dyn Store>> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let roots = self.roots.iter().map(|root| rustix::fs::open(root, flags, Mode::empty()));
        let roots = roots.map(|root| root.map(Arc::new)).collect::<Result<_, _>>()?;
        let Self { caching, tail, evict_on_close, remote, .. } = *self;
        Ok(Box::new(LocalStore {
            executor,
            roots,
            caching,
            tail,
            evict_on_close,
            remote,
            buffers,
            files: Slab::default(),
            spare: Jobs::new(),
            finished: Jobs::new(),
            refused: Vec::new(),
        }))
    }
}

/// Jobs stay in their boxes, because the kernel holds pointers into them.
type Jobs = Vec<Box<Job>>;

trait Executor {
    fn start(&mut self, job: Box<Job>);

    /// As `Store::poll`.
    fn poll(&mut self, until: Nanos, finished: &mut Jobs) -> io::Result<()>;

    fn has_registered_buffers(&self) -> bool;
}

struct Blocking {
    finished: Jobs,
    waker: Waker,
}

impl Executor for Blocking {
    fn start(&mut self, mut job: Box<Job>) {
        calls::perform_all(&mut job);
        self.finished.push(job);
    }

    fn poll(&mut self, until: Nanos, finished: &mut Jobs) -> io::Result<()> {
        if self.finished.is_empty() {
            self.waker.wait(until)?;
        }
        finished.append(&mut self.finished);
        Ok(())
    }

    fn has_registered_buffers(&self) -> bool {
        false
    }
}

struct LocalStore {
    executor: Box<dyn Executor>,
    roots: Vec<Arc<OwnedFd>>,
    caching: Caching,
    tail: Tail,
    evict_on_close: bool,
    remote: bool,
    buffers: BufferPool,
    files: Slab<File>,
    spare: Jobs,
    finished: Jobs,
    refused: Vec<Completion>,
}

impl LocalStore {
    fn root_of(&self, name: &[u8]) -> &Arc<OwnedFd> {
        if let [only] = &self.roots[..] {
            return only;
        }
        let hash = name.iter().fold(0u64, |hash, &byte| hash.wrapping_mul(31) ^ u64::from(byte));
        &self.roots[feedbench_core::seed::mix(hash) as usize % self.roots.len()]
    }

    /// Keeps the table of open files in step with what the job did.
    fn settle(&mut self, job: &Job) -> Option<Handle> {
        match (job.handle, job.file.is_open()) {
            (Some(handle), true) => {
                // Writing an unaligned end may have reopened the file.
                self.files[handle.0].fd = job.file.fd;
                Some(handle)
            }
            (Some(handle), false) => {
                self.files.release(handle.0);
                None
            }
            (None, true) => {
                let key = self.files.acquire();
                self.files[key].copy_from(&job.file);
                Some(Handle(key))
            }
            (None, false) => None,
        }
    }
}

impl Store for LocalStore {
    fn now(&self) -> Nanos {
        clock::now()
    }

    fn buffers(&mut self) -> &mut BufferPool {
        &mut self.buffers
    }

    fn submit(&mut self, request: Request<'_>) {
        if !request.is_well_formed() {
            return self.refused.push(request.refuse_as_malformed());
        }
        let mut job = self.spare.pop().unwrap_or_default();
        match request.object {
            Object::Existing { name, .. } | Object::New { name, .. } => {
                job.file.name(self.root_of(name), name);
            }
            Object::Open(handle) => job.file.copy_from(&self.files[handle.0]),
        }
        job.evict_on_close = self.evict_on_close;
        job.tail = self.tail;
        job.begin(request, self.caching);
        if self.remote {
            // A server places the data itself, and some would set the size before the data is there.
            job.reserve = 0;
        }
        self.executor.start(job);
    }

    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()> {
        if !self.refused.is_empty() {
            done.append(&mut self.refused);
            return self.poll(0, done);
        }
        let mut finished = std::mem::take(&mut self.finished);
        self.executor.poll(until, &mut finished)?;
        for mut job in finished.drain(..) {
            let handle = self.settle(&job);
            done.push(job.conclude(handle));
            self.spare.push(job);
        }
        self.finished = finished;
        Ok(())
    }

    fn close_all(&mut self) {
        self.files.drain().for_each(calls::close);
    }

    fn has_registered_buffers(&self) -> bool {
        self.executor.has_registered_buffers()
    }
}
