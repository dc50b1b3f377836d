//! A job's share of the process, and running several jobs side by side.

use crate::Job;
use feedbench_cluster::CHANNELS;
use feedbench_core::record::{Host, Metrics, Record};
use feedbench_core::{Error, Result};
use feedbench_host::cpu_ledger::CpuLedger;
use feedbench_host::{cpus, limits, memory, usage};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Share {
    /// The number of jobs that divide the process's descriptors and threads.
    jobs: u64,
    /// The job's processors, which it shares only if there are too few. Its thread is confined to
    /// them, and the threads that it starts inherit that. Empty for a job that has the whole process.
    cpus: Vec<usize>,
    ledger: Option<Arc<Mutex<CpuLedger>>>,
    memory_bytes: Option<u64>,
}

impl Share {
    pub const WHOLE: Self = Self { jobs: 1, cpus: Vec::new(), ledger: None, memory_bytes: None };

    pub fn is_whole(&self) -> bool {
        self.cpus.is_empty()
    }

    /// Leaves half of the descriptors and threads to a companion, which will have the same share.
    pub fn halve(&mut self) {
        self.jobs *= 2;
    }

    pub fn available_memory(&self) -> Option<u64> {
        memory::available_bytes().into_iter().chain(self.memory_bytes).min()
    }

    pub fn open_files(&self) -> Option<u64> {
        limits::open_files().map(|all| all / self.jobs)
    }

    pub fn threads(&self) -> Option<u64> {
        limits::threads().map(|all| all / self.jobs)
    }

    /// A clock of the CPU time that is charged to the job. Beside other jobs that is the process's
    /// time on the job's processors, since its whole time would charge each job for all.
    pub(crate) fn cpu_seconds(&self) -> f64 {
        match &self.ledger {
            Some(ledger) => ledger.lock().expect("no holder of the ledger panics").seconds(),
            None => usage::process_cpu_seconds(),
        }
    }
}

impl Job {
    /// Half of the channels are for companions, and one is the main job's.
    pub const MOST_SIDE_BY_SIDE: usize = CHANNELS / 2 - 1;

    /// Runs each piece of work as a job of its own, all at once, and returns each one's record and
    /// outcome. They divide this job's memory evenly, and its processors too if there is one for
    /// each. If one fails the others are interrupted. Every host must give the same work in the same order.
    pub fn side_by_side<Work>(&mut self, works: Vec<Work>) -> Result<Vec<(Record, Result<()>)>>
    where
        Work: FnOnce(&mut Self) -> Result<()> + Send,
    {
        let count = works.len();
        assert!(self.share.is_whole(), "only the main job can be divided");
        if count > Self::MOST_SIDE_BY_SIDE {
            return Err(Error::input(format!(
                "at most {} jobs can run side by side",
                Self::MOST_SIDE_BY_SIDE
            )));
        }
        let permitted = cpus::permitted();
        let memory_bytes = self.share.available_memory().map(|all| all / count.max(1) as u64);
        let must_stop = Arc::<AtomicBool>::default();
        let mut jobs = Vec::new();
        for place in 0..count {
            let own = match permitted.len() {
                cpus if cpus < count => 0..cpus,
                cpus => place * cpus / count..(place + 1) * cpus / count,
            };
            let cpus = permitted[own].to_vec();
            let ledger = Some(Arc::new(Mutex::new(CpuLedger::start(&cpus))));
            let share = Share { jobs: count as u64, cpus, ledger, memory_bytes };
            let mut job = self.child(share, place + 1);
            job.must_stop = must_stop.clone();
            jobs.push(job);
        }
        std::thread::scope(|scope| {
            let start = |(job, work): (Self, Work)| {
                let thread = limits::spawn_in(scope, move || job.run_confined(work));
                thread.inspect_err(|_| must_stop.store(true, Ordering::Relaxed))
            };
            let threads: Vec<_> = jobs.into_iter().zip(works).map(start).collect();
            let join = |thread: std::io::Result<std::thread::ScopedJoinHandle<_>>| {
                let thread = thread.map_err(|error| Error::failed(error.to_string()))?;
                thread.join().map_err(|_| Error::failed("a job panicked; please report this"))
            };
            threads.into_iter().map(join).collect()
        })
    }

    pub(crate) fn child(&self, share: Share, channel: usize) -> Self {
        let unused = |host: &Host| Host {
            mounts: Vec::new(),
            engine: None,
            share: Metrics::default(),
            ..host.clone()
        };
        let Record { schema, version, hosts, dry_run, .. } = &self.record;
        let hosts = hosts.iter().map(unused).collect();
        let record = Record {
            schema: *schema,
            version: version.clone(),
            hosts,
            dry_run: *dry_run,
            ..Record::default()
        };
        let usable_cpus = share.cpus.len().min(self.usable_cpus);
        let mut job =
            Self::start(self.process.clone(), record, self.comm.on_channel(channel), share);
        job.usable_cpus = usable_cpus;
        job.clients_memory_bytes = self.clients_memory_bytes;
        job
    }

    fn run_confined(mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> (Record, Result<()>) {
        let confined = cpus::confine_thread(&self.share.cpus);
        let confined =
            confined.map_err(|error| Error::cannot("keep a job on its processors", error));
        let outcome = confined.and_then(|()| work(&mut self));
        self.must_stop.fetch_or(outcome.is_err(), Ordering::Relaxed);
        self.conclude(outcome)
    }
}
