//! Threads that list folders for a ring, because io_uring has no operation that reads a folder.

use super::job::Job;
use super::{Jobs, calls};
use crate::Waker;
use feedbench_host::{cpus, limits};
use std::io;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

/// A lister only makes system calls.
const STACK_BYTES: usize = 128 << 10;

/// A thread is started when a listing finds none idle. It ends when this is dropped, and is never
/// joined, since it may be stuck on a dead mount.
pub(super) struct Listers {
    threads: Vec<SyncSender<Box<Job>>>,
    idle: Vec<usize>,
    /// Each finished job comes with the index of its thread.
    report: Sender<(usize, Box<Job>)>,
    reports: Receiver<(usize, Box<Job>)>,
    waker: Waker,
    cpus: Vec<usize>,
}

impl Listers {
    pub fn new(waker: Waker, cpus: Vec<usize>) -> Self {
        let (report, reports) = mpsc::channel();
        Self { threads: Vec::new(), idle: Vec::new(), report, reports, waker, cpus }
    }

    fn spawn(&self) -> io::Result<SyncSender<Box<Job>>> {
        let (sender, jobs) = mpsc::sync_channel::<Box<Job>>(1);
        let index = self.threads.len();
        let report = self.report.clone();
        let waker = self.waker.clone();
        let cpus = self.cpus.clone();
        std::thread::Builder::new().name("list".into()).stack_size(STACK_BYTES).spawn(
            move || {
                // The thread inherited the reactor's narrower place; staying there only costs speed.
                let _ = cpus::confine_thread(&cpus);
                for mut job in jobs {
                    calls::perform_all(&mut job);
                    // Sending fails only if the store has gone, and then nobody waits for the job.
                    let _ = report.send((index, job));
                    waker.wake();
                }
            },
        )?;
        Ok(sender)
    }

    pub fn start(&mut self, job: Box<Job>) -> io::Result<()> {
        let index = self.idle.pop().unwrap_or(self.threads.len());
        if index == self.threads.len() {
            self.threads.push(limits::retry(|| self.spawn()).map_err(limits::no_thread)?);
        }
        self.threads[index].send(job).map_err(|_| io::Error::other("a listing thread panicked"))
    }

    /// Appends the listings that have ended. Each of them has called the waker, or is about to.
    pub fn reap(&mut self, finished: &mut Jobs) {
        for (index, job) in self.reports.try_iter() {
            self.idle.push(index);
            finished.push(job);
        }
    }
}
