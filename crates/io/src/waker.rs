//! Wakes a waiting reactor from another thread, through an eventfd.

use feedbench_core::clock::{self, Nanos, SECOND};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Waker(Arc<OwnedFd>);

impl Waker {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)))
    }

    pub fn wake(&self) {
        // It fails only when the counter is full, and then the reactor wakes anyway.
        let _ = rustix::io::write(&*self.0, &1u64.to_ne_bytes());
    }

    /// Returns true if it had been woken.
    pub(crate) fn reset(&self) -> bool {
        rustix::io::read(&*self.0, &mut [0; 8]).is_ok()
    }

    /// Sleeps until woken, or until the real clock reaches `until`.
    pub fn wait(&self, until: Nanos) -> io::Result<()> {
        let span = until.saturating_sub(clock::now());
        if span == 0 {
            return Ok(());
        }
        let timeout = Timespec { tv_sec: (span / SECOND) as _, tv_nsec: (span % SECOND) as _ };
        match poll(&mut [PollFd::new(&*self.0, PollFlags::IN)], Some(&timeout)) {
            Ok(0) | Err(Errno::INTR) => {}
            Ok(_) => _ = self.reset(),
            Err(errno) => return Err(errno.into()),
        }
        Ok(())
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
