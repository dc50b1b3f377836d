//! `--loader pytorch`: the same steps, with batches from a real DataLoader in the user's Python.

mod process;

use super::script::Script;
use super::steps::{Cue, Steps, Timeline};
use crate::training::plan::Run;
use feedbench_core::clock::{self, NEVER, Nanos};
use feedbench_core::units::{MIB, show_plural, show_size};
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::budget::Demand;
use feedbench_harness::hosts::StepBarrier;
use feedbench_harness::site::Site;
use feedbench_host::cpus;
use feedbench_io::reactor::{Io, Next, Reactors, Task, Totals, timed_out};
use feedbench_io::{Completion, Tag};
use feedbench_plan::IoMode;
use process::{Process, Reply};
use std::io::Write;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

const SCRIPT_NAME: &str = "feedbench_loader.py";
/// The reference cuts its largest samples down to this before they join a batch.
const LARGEST_SAMPLE_BYTES: u64 = 2 * MIB;
/// Less than an interpreter with PyTorch takes, and less than each of its workers adds.
const PROCESS_BYTES: u64 = 128 * MIB;
const WORKER_BYTES: u64 = 8 * MIB;
/// Importing PyTorch from a network filesystem can outlast a short `--io-timeout`.
const LEAST_PATIENCE: Nanos = 300 * clock::SECOND;
const TIME_TO_END: Duration = Duration::from_secs(3);

/// One process for each of this host's accelerators.
pub struct Loaders {
    processes: Vec<Arc<Process>>,
    roots: Vec<PathBuf>,
    samples_per_step: u64,
    samples_per_file: u64,
    io_timeout: Nanos,
    _folder: tempfile::TempDir,
}

fn check_memory(plan: &Run, own: u64, sample_bytes: u64, job: &mut Job) -> Result<()> {
    let workload = &plan.feed.workload;
    let batches = (workload.prefetch_batches + 1) * workload.batch_size * sample_bytes;
    let each = PROCESS_BYTES + workload.read_threads.saturating_mul(WORKER_BYTES + batches);
    let needed = own.saturating_mul(each);
    match job.host().memory_bytes {
        Some(memory) if needed > memory => Err(Error::input(format!(
            "PyTorch's loaders for {} take over {}, and this host has {}; \
             use fewer accelerators, fewer reader.read_threads or more hosts",
            show_plural(own, "accelerator"),
            show_size(needed as f64),
            show_size(memory as f64)
        ))),
        _ => Ok(()),
    }
}

impl Loaders {
    pub fn start(
        python: &Path,
        plan: &Run,
        demand: &Demand,
        site: &Site,
        job: &mut Job,
    ) -> Result<(Reactors, Self)> {
        let workload = &plan.feed.workload;
        let own = job.comm.block_of(plan.accelerators);
        let count = own.end - own.start;
        let sample_bytes = (workload.dataset.record_bytes.ceil() as u64).min(LARGEST_SAMPLE_BYTES);
        check_memory(plan, count, sample_bytes, job)?;
        let folder = tempfile::Builder::new().prefix("feedbench-").tempdir().and_then(|folder| {
            std::fs::write(folder.path().join(SCRIPT_NAME), include_str!("loader.py"))?;
            Ok(folder)
        });
        let folder = folder.map_err(|error| {
            Error::failed(format!("cannot write the loader's script to TMPDIR: {error}"))
        })?;
        job.begin_stage("starting PyTorch");
        // The processes inherit this.
        let _ = cpus::confine_thread(site.allowed_cpus());
        let start = |number| Process::start(python, folder.path(), number).map(Arc::new);
        let loaders = Self {
            processes: own.map(start).collect::<Result<_>>()?,
            roots: site.roots().to_vec(),
            samples_per_step: workload.batch_size,
            samples_per_file: workload.dataset.samples_per_file,
            io_timeout: site.io_timeout(),
            _folder: folder,
        };
        let setup = serde_json::json!({
            "workers": workload.read_threads,
            "prefetch_batches": workload.prefetch_batches,
            "batch_size": workload.batch_size,
            "samples_per_file": workload.dataset.samples_per_file,
            "sample_bytes": sample_bytes,
            "transfer_bytes": workload.transfer_bytes,
            "alignment": site.alignment(),
            "direct": plan.feed.storage.io_mode == IoMode::Direct,
        });
        let mut version = None;
        for process in &loaders.processes {
            version = loaders.await_readiness(process, job).map_err(lacks_pytorch)?.version;
            process.ask(format!("{setup}\n").as_bytes())?;
        }
        let reason = format!("a DataLoader of PyTorch {}", version.unwrap_or_default());
        let reactors = site.reactors_beside("pytorch", reason.trim(), demand.actors, job)?;
        for (served, waker) in reactors.share_out(0..count).zip(reactors.wakers()) {
            served.for_each(|number| loaders.processes[number as usize].wake_with(waker.clone()));
        }
        Ok((reactors, loaders))
    }

    fn await_readiness(&self, process: &Process, job: &mut Job) -> Result<Reply> {
        let patience = self.io_timeout.max(LEAST_PATIENCE);
        let give_up_at = clock::now() + patience;
        while clock::now() < give_up_at {
            // An epoch that was cut short may have left a batch behind.
            let reply = process.reply_within(Duration::from_millis(100))?;
            if let Some(reply) = reply.filter(|reply| reply.is_ready) {
                return Ok(reply);
            }
            job.report(Totals::default(), None);
            job.check_interrupt()?;
        }
        Err(timed_out("Python", patience))
    }

    /// Gives each process the files of an epoch.
    pub fn load(&self, script: &Script, job: &mut Job) -> Result<()> {
        let steps = script.order.steps;
        let files = (steps * self.samples_per_step).div_ceil(self.samples_per_file);
        for (process, accelerator) in self.processes.iter().zip(script.accelerators.clone()) {
            let mut list = Vec::new();
            for (position, root) in (0..files).zip(self.roots.iter().cycle()) {
                let entry = script.order.file_at(accelerator, position);
                for (nth, file) in script.catalog.files_of(entry..entry + 1).enumerate() {
                    // A plus sign marks a file that belongs to the sample of the one before it.
                    let sign = if nth == 0 { "" } else { "+" };
                    let bytes = script.catalog.expected_bytes(file).unwrap_or(0);
                    let _ = write!(list, "{sign}{bytes} ");
                    list.extend(root.join(script.catalog.path_of(file)).as_os_str().as_bytes());
                    list.push(0);
                }
            }
            process.ask(format!("{steps} {}\n", list.len()).as_bytes())?;
            process.ask(&list)?;
        }
        self.processes.iter().try_for_each(|process| self.await_readiness(process, job).map(drop))
    }

    pub fn tasks(
        &self,
        reactors: &Reactors,
        script: &Script,
        job: &Job,
    ) -> (Vec<Trainer>, StepBarrier) {
        let meeting = job.step_barrier(reactors, script.compute, !script.accelerators.is_empty());
        let trainer = |(reactor, accelerators): (usize, Range<u64>)| {
            let [first, end] = [accelerators.start, accelerators.end]
                .map(|number| (number - script.accelerators.start) as usize);
            Trainer {
                processes: self.processes[first..end].to_vec(),
                asked: Vec::new(),
                give_up_at: NEVER,
                io_timeout: self.io_timeout,
                steps: Steps::new(meeting.rendezvous.clone(), reactor, accelerators, script),
            }
        };
        let tasks = reactors.share_out(script.accelerators.clone()).enumerate().map(trainer);
        (tasks.collect(), meeting)
    }
}

impl Drop for Loaders {
    /// The kernel adds a process's reads to its parent's once that has waited for it. So the workers
    /// get time to end in order, and their reads count as evidence.
    fn drop(&mut self) {
        let deadline = Instant::now() + TIME_TO_END;
        self.processes.iter().for_each(|process| drop(process.ask(b"end\n")));
        self.processes.iter().for_each(|process| process.await_end(deadline));
    }
}

fn lacks_pytorch(error: Error) -> Error {
    if error.to_string().contains("No module named") {
        return Error::input(format!("{error}; give --python an interpreter that has PyTorch"));
    }
    error
}

/// The reactor task that asks some accelerators' loaders for their batches.
pub struct Trainer {
    processes: Vec<Arc<Process>>,
    /// Those whose batch has not come yet.
    asked: Vec<Arc<Process>>,
    give_up_at: Nanos,
    io_timeout: Nanos,
    steps: Steps,
}

impl Trainer {
    fn take_batches(&mut self, io: &mut Io, now: Nanos) -> Result<()> {
        for place in (0..self.asked.len()).rev() {
            let Some(batch) = self.asked[place].reply_within(Duration::ZERO)? else { continue };
            self.asked.swap_remove(place);
            let totals = io.totals();
            totals.read_bytes += batch.read_bytes;
            totals.files += batch.files;
            totals.helper_cpu_time += batch.cpu_nanos;
            self.steps.take(now);
        }
        if !self.asked.is_empty() && now > self.give_up_at {
            return Err(timed_out("PyTorch's DataLoader", self.io_timeout));
        }
        Ok(())
    }
}

impl AsRef<Timeline> for Trainer {
    fn as_ref(&self) -> &Timeline {
        &self.steps.timeline
    }
}

impl Task for Trainer {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        let now = io.exact_time();
        self.take_batches(io, now)?;
        match self.steps.cue(now) {
            Cue::End => return Ok(Next::Done),
            Cue::WaitUntil(until) => return Ok(Next::At(until)),
            Cue::Start => {}
            Cue::BeginStep => {
                self.processes.iter().try_for_each(|process| process.ask(b"next\n"))?;
                self.asked.clone_from(&self.processes);
                self.give_up_at = now + self.io_timeout;
            }
            Cue::StepTaken => self.steps.count(io.totals()),
        }
        Ok(Next::NOW)
    }

    fn complete(&mut self, _: &mut Io, _: &mut Completion) -> Result<()> {
        unreachable!("the loaders do all the reading")
    }

    fn finish(&mut self, io: &mut Io) {
        self.steps.finish(io.now());
    }

    fn name_of(&self, _: Tag) -> String {
        "PyTorch's DataLoader".into()
    }
}
