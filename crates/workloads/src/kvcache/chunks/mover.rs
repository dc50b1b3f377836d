//! The reactor task that makes the calls of jobs on files. A file is read or written in one request.

use super::flusher::Flushers;
use super::layout::Naming;
use super::schedule::{FileJob, Kind};
use super::trial::{Shared, lock};
use feedbench_core::clock::{Nanos, SECOND};
use feedbench_core::payload::{Payload, first_difference};
use feedbench_core::{Error, Result, seed};
use feedbench_io::reactor::{Io, Next, Task, timed_out};
use feedbench_io::stream::{SPOT_CHECK_BYTES, Slices};
use feedbench_io::{Action, Completion, Failure, Object, Request, Slab, Tag, Then, Transfer};
use rustix::io::Errno;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

/// What all movers of a host have in common.
pub struct Files {
    pub naming: Naming,
    pub bytes: u64,
    pub seed: u64,
    pub verify: bool,
    /// What stands before a name in a message.
    pub prefix: String,
    /// Other hosts write and delete files too, so one may not be there yet, or any more.
    pub is_shared: bool,
    /// Tells this host's temporary names from the others'.
    pub writer: u64,
    /// With the data directory, if writes go through the page cache.
    pub flushers: Option<(Flushers, PathBuf)>,
    pub io_timeout: Nanos,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Step {
    #[default]
    Lookup,
    Read,
    Delete,
    Test,
    /// Makes the folder that lies so many levels above the file.
    MakeDir(usize),
    Write,
    Rename,
}

#[derive(Default)]
struct Call {
    job: FileJob,
    step: Step,
    name: String,
}

pub struct Mover {
    trial: Shared,
    files: Arc<Files>,
    reactor: usize,
    calls: Slab<Call>,
    ready: VecDeque<Tag>,
    to_fill: Slices<Tag>,
    finished: Vec<(FileJob, bool)>,
    taken: Vec<FileJob>,
    scratch: String,
    /// The number of files that had been written back when that last changed, and the time of that.
    progress: (u64, Nanos),
}

impl Files {
    fn payload(&self, job: &FileJob) -> Payload {
        Payload::new(self.seed, seed::derive(job.chunk, job.rank))
    }

    /// The next step of a store, or its first.
    fn step_after(&self, step: Option<Step>, job: &FileJob) -> Option<Step> {
        let naming = &self.naming;
        let steps = [
            (Step::Delete, job.evicts.is_some()),
            (Step::Test, naming.tests_before_writing()),
            (Step::MakeDir(1), naming.levels() > 0),
            (Step::Write, true),
            (Step::Rename, naming.renames()),
        ];
        let next = steps.iter().position(|it| Some(it.0) == step).map_or(0, |place| place + 1);
        steps[next..].iter().find(|it| it.1).map(|it| it.0)
    }
}

impl Mover {
    pub fn new(trial: Shared, files: Arc<Files>, reactor: usize) -> Self {
        let (calls, ready, to_fill, finished, taken, scratch, progress) = Default::default();
        Self { trial, files, reactor, calls, ready, to_fill, finished, taken, scratch, progress }
    }

    fn begin(&mut self, job: FileJob) {
        let tag = self.calls.acquire();
        self.calls[tag].job = job;
        self.calls[tag].step = match job.kind {
            Kind::Lookup => Step::Lookup,
            Kind::Read => Step::Read,
            Kind::Store => self.files.step_after(None, &job).expect("every store writes"),
        };
        self.ready.push_back(tag);
    }

    fn submit(&mut self, io: &mut Io, tag: Tag) {
        let Call { job, step, name } = &mut self.calls[tag];
        let Files { naming, bytes, writer, .. } = &*self.files;
        naming.file(
            job.evicts.filter(|_| *step == Step::Delete).unwrap_or(job.chunk),
            job.rank,
            name,
        );
        if *step == Step::Rename {
            self.scratch.clone_from(name);
        }
        if naming.renames() && matches!(step, Step::Write | Step::Rename) {
            naming.make_temporary(*writer, name);
        }
        let mut whole = || Transfer { offset: 0, len: *bytes as usize, buffer: io.take_buffer() };
        let action = match *step {
            Step::Lookup | Step::Test => Action::Stat,
            Step::Read => Action::Read(whole()),
            Step::Delete => Action::Delete,
            Step::MakeDir(levels) => {
                (0..levels).for_each(|_| name.truncate(name.rfind('/').unwrap_or(0)));
                Action::MakeDir
            }
            Step::Write => return self.to_fill.waiting.push_back((tag, whole())),
            Step::Rename => Action::Rename { to: self.scratch.as_bytes() },
        };
        let object = Object::Existing { name: name.as_bytes(), size_hint: *bytes };
        io.submit(Request { tag, object, action, then: Then::Close });
    }

    fn fill_slice(&mut self, io: &mut Io) -> Result<()> {
        let filled = self.to_fill.advance(io, |tag, offset, out| {
            self.files.payload(&self.calls[tag].job).fill(offset, out);
            Ok(())
        })?;
        if let Some((tag, buffer)) = filled {
            let object = Object::New { name: self.calls[tag].name.as_bytes(), reserve: 0 };
            let action =
                Action::Write(Transfer { offset: 0, len: self.files.bytes as usize, buffer });
            io.submit(Request { tag, object, action, then: Then::Close });
        }
        Ok(())
    }

    fn check(&self, io: &mut Io, done: &Completion) -> Result<()> {
        let corrupt = |problem: String| {
            let name = self.name_of(done.tag);
            Error::failed(format!(
                "{name} is corrupt: {problem}; unless another program has changed the file, check the storage"
            ))
        };
        if done.size != self.files.bytes {
            return Err(corrupt(format!("it has {} of its {} bytes", done.size, self.files.bytes)));
        }
        let length = if self.files.verify { usize::MAX } else { SPOT_CHECK_BYTES };
        let length = length.min(done.read_bytes as usize);
        let Some(found) = done.buffer.as_ref().and_then(|buffer| buffer.get(..length)) else {
            return Ok(());
        };
        io.spend(length);
        let payload = self.files.payload(&self.calls[done.tag].job);
        let difference = first_difference(0, found, |at, out| payload.fill(at, out));
        difference.map_or(Ok(()), |at| {
            Err(corrupt(format!("the byte at offset {at} is not what feedbench wrote")))
        })
    }

    /// Hands in the jobs that have ended, and takes new ones. Returns when to come again, unless the trial is over.
    fn exchange(&mut self, io: &Io) -> Result<Option<Nanos>> {
        let now = io.exact_time();
        let mut trial = lock(&self.trial);
        for (job, is_absent) in self.finished.drain(..) {
            trial.finish(job, is_absent, now);
            match &self.files.flushers {
                _ if job.kind != Kind::Store => {}
                None => trial.settle(job, now),
                Some((flushers, root)) => {
                    self.files.naming.file(job.chunk, job.rank, &mut self.scratch);
                    flushers
                        .send((job, root.join(&self.scratch)))
                        .expect("flushers outlive their senders");
                }
            }
        }
        let due = trial.tick(now)?;
        trial.take(self.reactor, io.capacity() - self.calls.in_use(), &mut self.taken);
        if trial.is_over() {
            trial.wake_all();
            return Ok(None);
        }
        // The reactors time their own requests, but not the flushers' calls.
        if !trial.schedule.has_unsettled()
            || self.progress.0 != trial.write_backs.count()
            || self.progress.1 == 0
        {
            self.progress = (trial.write_backs.count(), now);
        } else if now > self.progress.1 + self.files.io_timeout {
            return Err(timed_out("the writing back of a chunk", self.files.io_timeout));
        }
        Ok(Some(due.min(now + SECOND)))
    }
}

impl Task for Mover {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        let Some(due) = self.exchange(io)? else { return Ok(Next::Done) };
        for place in 0..self.taken.len() {
            self.begin(self.taken[place]);
        }
        self.taken.clear();
        while let Some(tag) = self.ready.pop_front() {
            self.submit(io, tag);
        }
        // At least one slice a turn, however many completions there were.
        self.fill_slice(io)?;
        while io.has_time() && !self.to_fill.waiting.is_empty() {
            self.fill_slice(io)?;
        }
        Ok(if self.to_fill.waiting.is_empty() { Next::At(due) } else { Next::NOW })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let Call { job, step, .. } = self.calls[done.tag];
        let errno = done
            .failure
            .and_then(|it| if let Failure::System(_, errno) = it { Some(errno) } else { None });
        let is_absent = matches!(errno, Some(Errno::NOENT | Errno::STALE));
        let next = match (step, done.failure) {
            (Step::Read, None) => self.check(io, done).map(|()| None)?,
            (Step::MakeDir(levels), _) if is_absent && levels < self.files.naming.levels() => {
                Some(Step::MakeDir(levels + 1))
            }
            (Step::MakeDir(levels), failure)
                if failure.is_none() || errno == Some(Errno::EXIST) =>
            {
                Some(if levels > 1 { Step::MakeDir(levels - 1) } else { Step::Write })
            }
            (Step::Rename, Some(failure))
                if matches!(errno, Some(Errno::NOSYS | Errno::OPNOTSUPP)) =>
            {
                return Err(failure.explain(&self.name_of(done.tag)).and_then_say(
                    "This layout renames each file, as its engine does. For a mounted bucket, give \
                     the bucket's URI.",
                ));
            }
            (_, Some(failure)) => {
                let may_be_absent = match step {
                    Step::Lookup => self.files.is_shared || job.is_first_new,
                    Step::Read | Step::Delete => self.files.is_shared,
                    _ => step == Step::Test,
                };
                if !(is_absent && may_be_absent) {
                    return Err(failure.explain(&self.name_of(done.tag)));
                }
                self.files.step_after(Some(step), &job).filter(|_| job.kind == Kind::Store)
            }
            (_, None) => {
                self.files.step_after(Some(step), &job).filter(|_| job.kind == Kind::Store)
            }
        };
        match next {
            Some(step) => {
                self.calls[done.tag].step = step;
                self.ready.push_back(done.tag);
            }
            None => {
                io.totals().files += u64::from(job.kind != Kind::Lookup);
                self.finished.push((job, is_absent));
                self.calls.release(done.tag);
            }
        }
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        format!("{}{}", self.files.prefix, self.calls[tag].name)
    }
}
