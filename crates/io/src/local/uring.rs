//! Runs jobs on an io_uring. The steps of several jobs are submitted together, once per poll.
#![allow(unsafe_code)]

use super::calls::{self, FILE_MODE, FOLDER_MODE, STATUS_FIELDS};
use super::job::{Job, Step};
use super::listers::Listers;
use super::{Caching, Executor, Jobs, Local};
use crate::{BufferPool, Capacity, Waker};
use feedbench_core::clock::{self, Nanos};
use feedbench_host::limits;
use io_uring::squeue::{self, Entry, Flags};
use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{Builder, IoUring, cqueue, opcode};
use rustix::io::Errno;
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

/// Submissions and completions of one poll. Devices finish requests in bursts, and would stand
/// idle while a larger batch went through each of its steps together.
const SUBMISSIONS: u32 = 8;
/// Rings count against the memory-lock limit. The kernel queues completions that overflow.
const MOST_COMPLETIONS: u32 = 4096;
/// No job lies at address 0.
const WAKER_DATA: u64 = 0;

/// Why io_uring cannot be used here, if it cannot.
pub fn availability() -> Result<(), String> {
    let ring = IoUring::new(2).map_err(|error| match Errno::from_io_error(&error) {
        Some(Errno::PERM | Errno::ACCESS | Errno::NOSYS) => {
            "it is forbidden by a seccomp profile or kernel.io_uring_disabled, or not in this kernel"
                .into()
        }
        _ => format!("setting up a ring failed: {}", explain(error)),
    })?;
    // The worker limit is the newest feature that we need.
    let workers = ring.submitter().register_iowq_max_workers(&mut [0, 0]);
    workers.map_err(|_| "it needs Linux 5.15 or later".into())
}

/// Some kernels count a ring against the user's locked memory.
fn explain(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::OutOfMemory => {
            io::Error::other(format!("{error}; raise the limit of locked memory (ulimit -l)"))
        }
        _ => error,
    }
}

/// For the calling thread alone.
pub fn build_ring<S: squeue::EntryMarker, C: cqueue::EntryMarker>(
    plain: &Builder<S, C>,
    entries: u32,
) -> io::Result<IoUring<S, C>> {
    let built = limits::retry(|| {
        // From Linux 6.1, completions can wait for our next call instead of interrupting us.
        let tuned = plain.clone().setup_single_issuer().setup_defer_taskrun().build(entries);
        tuned.or_else(|_| plain.build(entries))
    });
    built.map_err(explain)
}

pub(super) struct Ring {
    ring: IoUring,
    waker: Waker,
    waker_armed: bool,
    registered: bool,
    remote: bool,
    /// Jobs whose next step is not yet in the ring.
    ready: VecDeque<Box<Job>>,
    listers: Listers,
}

impl Ring {
    pub fn new(
        local: &Local,
        capacity: &Capacity,
        buffers: &BufferPool,
        waker: Waker,
    ) -> io::Result<Self> {
        let completions = (capacity.requests as u32 + 1).clamp(2 * SUBMISSIONS, MOST_COMPLETIONS);
        let mut plain = IoUring::builder();
        plain.setup_cqsize(completions);
        let ring: IoUring = build_ring(&plain, SUBMISSIONS)?;
        let submitter = ring.submitter();
        // The default of four workers a core would throttle anything with latency.
        submitter.register_iowq_max_workers(&mut [capacity.workers as u32; 2])?;
        // SAFETY: an all-zero set is valid, and the processors came from a set of this size.
        let cpus = unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            capacity.cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
            set
        };
        if !capacity.cpus.is_empty() {
            submitter.register_iowq_aff(&cpus)?;
        }
        // SAFETY: the kernel pins the pages, and touches them only for a job that owns its part.
        // Beyond the memory-lock limit this fails, and each transfer pins its own pages.
        let registered = unsafe { submitter.register_buffers(&buffers.regions()) }.is_ok();
        let listers = Listers::new(waker.clone(), capacity.cpus.clone());
        Ok(Self {
            ring,
            waker,
            waker_armed: false,
            registered,
            remote: local.remote,
            ready: VecDeque::new(),
            listers,
        })
    }

    /// Makes the calls that cannot wait right here: io_uring would hand statx to a worker.
    fn route(&mut self, mut job: Box<Job>, finished: &mut Jobs) {
        while job.step == Step::LeaveDirect
            || matches!(job.step, Step::Fstat | Step::Close) && !self.remote
        {
            calls::perform_step(&mut job);
        }
        // Ahead of new jobs, so that an open file's transfer reaches the device soonest.
        if job.step == Step::Done { finished.push(job) } else { self.ready.push_front(job) }
    }

    fn entry(&self, job: &mut Job) -> Entry {
        let folder = Fd(job.file.folder());
        let path = job.file.path.as_ptr().cast();
        let fd = Fd(job.file.fd.unwrap_or(-1));
        let step = job.step;
        let region = job.buffer_region();
        // A buffered transfer is a long copy, which must not hold up the reactor.
        let copies = job.caching == Caching::Buffered && matches!(step, Step::Read | Step::Write);
        let entry = match step {
            Step::Open | Step::Create | Step::Reopen => {
                opcode::OpenAt::new(folder, path).flags(job.open_flags()).mode(FILE_MODE).build()
            }
            Step::Fstat => opcode::Statx::new(fd, c"".as_ptr(), (&raw mut job.status.0).cast())
                .flags(libc::AT_EMPTY_PATH)
                .mask(STATUS_FIELDS)
                .build(),
            Step::Reserve => {
                opcode::Fallocate::new(fd, job.reserve).mode(libc::FALLOC_FL_KEEP_SIZE).build()
            }
            Step::Read | Step::Write => {
                let (offset, memory) = job.extent();
                let at = memory.as_mut_ptr();
                let len = memory.len() as u32;
                match (step == Step::Read, self.registered) {
                    (true, true) => {
                        opcode::ReadFixed::new(fd, at, len, region).offset(offset).build()
                    }
                    (true, false) => opcode::Read::new(fd, at, len).offset(offset).build(),
                    (false, true) => {
                        opcode::WriteFixed::new(fd, at, len, region).offset(offset).build()
                    }
                    (false, false) => opcode::Write::new(fd, at, len).offset(offset).build(),
                }
            }
            Step::Sync => opcode::Fsync::new(fd).build(),
            Step::Evict => opcode::Fadvise::new(fd, 0, libc::POSIX_FADV_DONTNEED).build(),
            Step::Close | Step::CloseDirect => opcode::Close::new(fd).build(),
            Step::Delete => opcode::UnlinkAt::new(folder, path).build(),
            Step::Stat => opcode::Statx::new(folder, path, (&raw mut job.status.0).cast())
                .mask(STATUS_FIELDS)
                .build(),
            Step::Rename => {
                opcode::RenameAt::new(folder, path, folder, job.target.as_ptr().cast()).build()
            }
            Step::MakeDir => opcode::MkDirAt::new(folder, path).mode(FOLDER_MODE).build(),
            Step::RemoveDir => {
                opcode::UnlinkAt::new(folder, path).flags(libc::AT_REMOVEDIR).build()
            }
            Step::LeaveDirect | Step::List | Step::Done => opcode::Nop::new().build(),
        };
        if self.remote || copies { entry.flags(Flags::ASYNC) } else { entry }
    }

    fn fill_submission_queue(&mut self, finished: &mut Jobs) -> io::Result<()> {
        while !self.ring.submission().is_full() {
            let entry = if !std::mem::replace(&mut self.waker_armed, true) {
                let readable =
                    opcode::PollAdd::new(Fd(self.waker.as_fd().as_raw_fd()), libc::POLLIN as u32);
                readable.build().user_data(WAKER_DATA)
            } else if let Some(job) = self.ready.pop_front() {
                if matches!(job.step, Step::LeaveDirect | Step::Done) {
                    self.route(job, finished);
                    continue;
                }
                if job.step == Step::List {
                    self.listers.start(job)?;
                    continue;
                }
                let job = Box::into_raw(job);
                // SAFETY: the pointer has just come from a box.
                self.entry(unsafe { &mut *job }).user_data(job.expose_provenance() as u64)
            } else {
                break;
            };
            // SAFETY: all that the entry points to belongs to the job, which nothing touches or
            // frees until its completion arrives. If none ever does, the job is leaked.
            unsafe { self.ring.submission().push(&entry) }.expect("the queue has room");
        }
        Ok(())
    }

    fn reap(&mut self, finished: &mut Jobs) {
        for _ in 0..SUBMISSIONS {
            let Some(completion) = self.ring.completion().next() else { return };
            if completion.user_data() == WAKER_DATA {
                self.waker.reset();
                self.waker_armed = false;
                self.listers.reap(finished);
                continue;
            }
            let job = std::ptr::with_exposed_provenance_mut::<Job>(completion.user_data() as usize);
            // SAFETY: this came from `Box::into_raw`, and each entry completes exactly once.
            let mut job = unsafe { Box::from_raw(job) };
            let result = completion.result();
            job.advance(usize::try_from(result).map_err(|_| Errno::from_raw_os_error(-result)));
            self.route(job, finished);
        }
    }
}

impl Executor for Ring {
    fn start(&mut self, job: Box<Job>) {
        self.ready.push_back(job);
    }

    fn poll(&mut self, until: Nanos, finished: &mut Jobs) -> io::Result<()> {
        self.fill_submission_queue(finished)?;
        let idle = self.ready.is_empty() && finished.is_empty();
        let patience = if idle { until.saturating_sub(clock::now()) } else { 0 };
        let timeout = Timespec::from(Duration::from_nanos(patience));
        let entered =
            self.ring.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&timeout));
        if let Err(error) = entered {
            let passing = [Errno::TIME, Errno::INTR, Errno::BUSY, Errno::AGAIN];
            if !Errno::from_io_error(&error).is_some_and(|errno| passing.contains(&errno)) {
                return Err(error);
            }
        }
        self.reap(finished);
        Ok(())
    }

    fn has_registered_buffers(&self) -> bool {
        self.registered
    }
}

impl Drop for Ring {
    /// Closing alone frees the buffers only later, when the next ones may be there already.
    fn drop(&mut self) {
        let _ = self.ring.submitter().unregister_buffers();
    }
}
