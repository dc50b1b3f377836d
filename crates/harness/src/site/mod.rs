//! The storage under test as this host finds it, and reactors to reach it.

mod preflight;
mod probing;

use crate::budget::{Budget, Demand, Grant};
use crate::space::{self, Need};
use crate::targets::mapping::Mounted;
use crate::volume::{Volume, refusal};
use crate::{Job, Share};
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::{Code, Engine as EngineRecord, Mount, Warning};
use feedbench_core::{Error, Result};
use feedbench_extents::Names;
use feedbench_host::cpus::{self, Cpus};
use feedbench_host::mounts::{Backing, Filesystem};
use feedbench_io::local::{self, Caching, Local, Mapped, Tail};
use feedbench_io::reactor::{Reactors, Setup, Totals, timed_out};
use feedbench_io::{Backend, Capacity, Null, Operation, Store, Waker};
use feedbench_plan::io::Engine as RawEngine;
use feedbench_plan::rules::Surroundings;
use feedbench_plan::uri::Bucket;
use feedbench_plan::{Engine, IoMode, Location, Storage};
use feedbench_raw::ByExtents;
use feedbench_remote::Remote;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Faulting in many GiB of buffers can outlast a short `--io-timeout`.
const LEAST_SETUP_TIME: Nanos = 300 * clock::SECOND;

#[derive(Clone)]
enum Medium {
    /// Moves no data. Has the engine's name.
    Dataless(&'static str, Arc<dyn Backend>),
    Mounted(Local),
    /// With its URI, as the root of paths.
    Bucket(Arc<Remote>, PathBuf),
}

#[derive(Clone)]
pub struct Site {
    medium: Medium,
    filesystems: Vec<Filesystem>,
    engine_reason: String,
    /// In place of the filesystem.
    by_extents: Option<ByExtents>,
    /// Page faults do the reading.
    is_mapped: bool,
    /// Where reads go on to, and whether they come back to be checked.
    gpu: Option<(u32, bool)>,
    storage: Storage,
    cpus: Cpus,
    share: Share,
    /// True if feedbench wrote every byte of the files that are read, so that they have no holes.
    pub holds_generated_data: bool,
}

/// Signs in, and has the job count the bucket's requests.
pub fn connect(bucket: &Bucket, timeout_seconds: f64, job: &mut Job) -> Result<Arc<Remote>> {
    let remote = Remote::connect(bucket, std::time::Duration::from_secs_f64(timeout_seconds))?;
    job.counters = Some(remote.counters());
    let endpoints = remote.bucket().endpoints.join(" ");
    job.host().mounts = vec![Mount {
        mount_point: bucket.to_string(),
        source: if endpoints.is_empty() { "the provider's endpoint".into() } else { endpoints },
        filesystem: bucket.scheme().into(),
        ..Mount::default()
    }];
    Ok(Arc::new(remote))
}

impl Site {
    /// `folder`, under the data directory, is where the data lies or will lie.
    pub fn open(storage: &Storage, folder: &str, job: &mut Job) -> Result<Self> {
        let cpus = Cpus::choose(storage.cpus, storage.cpu_list.as_deref())?;
        job.usable_cpus = cpus.usable;
        let inspect = |root: &PathBuf| {
            Filesystem::holding(&root.join(folder)).map_err(|e| refusal(Operation::Open, root, &e))
        };
        let filesystems =
            storage.location.paths().iter().map(inspect).collect::<Result<Vec<_>>>()?;
        job.host().mounts = filesystems.iter().map(|found| found.mount.clone()).collect();
        let (medium, engine_reason) = match &storage.location {
            Location::Null => {
                let latency = storage.null_latency_seconds.map_or(0, clock::from_seconds);
                (
                    Medium::Dataless("null", Arc::new(Null { latency })),
                    "null:// has no storage".into(),
                )
            }
            Location::Bucket(bucket) => {
                let remote = connect(bucket, storage.io_timeout_seconds, job)?;
                (
                    Medium::Bucket(remote, bucket.to_string().into()),
                    "the storage is a bucket".into(),
                )
            }
            Location::Mounts(roots) => {
                let remote = filesystems.iter().find(|found| found.may_be_remote());
                let (engine, reason) = choose_engine(storage.engine, remote)?;
                let caching = match storage.io_mode {
                    IoMode::Direct => Caching::Direct { alignment: rustix::param::page_size() },
                    IoMode::Buffered => Caching::Buffered,
                };
                let roots = roots.clone();
                let remote = remote.is_some();
                (
                    Medium::Mounted(Local {
                        roots,
                        engine,
                        caching,
                        tail: Tail::default(),
                        evict_on_close: true,
                        remote,
                    }),
                    reason,
                )
            }
        };
        Ok(Self {
            medium,
            filesystems,
            engine_reason,
            by_extents: None,
            is_mapped: false,
            gpu: None,
            storage: storage.clone(),
            cpus,
            share: job.share.clone(),
            holds_generated_data: false,
        })
    }

    /// Makes a site on virtual time, for tests.
    pub fn simulated(simulator: &feedbench_io::simulated::Simulator, storage: &Storage) -> Self {
        Self {
            medium: Medium::Dataless("simulated", Arc::new(simulator.clone())),
            filesystems: Vec::new(),
            engine_reason: "a test".into(),
            by_extents: None,
            is_mapped: false,
            gpu: None,
            storage: storage.clone(),
            cpus: Cpus::choose(Some(1), None).expect("there is a processor"),
            share: Share::WHOLE,
            holds_generated_data: false,
        }
    }

    pub fn has_virtual_time(&self) -> bool {
        matches!(&self.medium, Medium::Dataless(_, backend) if backend.has_virtual_time())
    }

    /// None where no data is kept. Reach them through `volume`.
    pub fn roots(&self) -> &[PathBuf] {
        match &self.medium {
            Medium::Mounted(local) => &local.roots,
            Medium::Bucket(_, root) => std::slice::from_ref(root),
            Medium::Dataless(..) => &[],
        }
    }

    pub fn volume(&self) -> Volume {
        match &self.medium {
            Medium::Bucket(remote, _) => Volume::Bucket(remote.clone()),
            _ => Volume::Mounted,
        }
    }

    pub fn is_bucket(&self) -> bool {
        matches!(self.medium, Medium::Bucket(..))
    }

    /// A mounted bucket takes a file's writes only in order. Other FUSE filesystems lose nothing by
    /// that, since the kernel lets only one write at a time extend a file.
    pub fn is_fuse(&self) -> bool {
        self.filesystems.iter().any(|found| found.backing() == Backing::Fuse)
    }

    /// Makes a folder under the data directory, through every mount. Every host that will write in
    /// it does so: a mounted bucket shows a folder to others only once it holds a file.
    pub fn make_folder(&self, name: &Path) -> Result<()> {
        self.roots().iter().try_for_each(|root| self.volume().make_folder(&root.join(name)))
    }

    /// A bucket states no limit. `remedy` says how to ask for less.
    pub fn check_space(&self, need: Need, remedy: &str) -> Result<()> {
        self.filesystems.first().map_or(Ok(()), |found| space::check(found, need, remedy))
    }

    pub fn root(&self) -> Option<&Path> {
        self.roots().first().map(PathBuf::as_path)
    }

    /// For a workload that evicts its files itself, outside the time that it measures.
    pub fn leave_eviction_to_the_workload(&mut self) {
        if let Medium::Mounted(local) = &mut self.medium {
            local.evict_on_close = false;
        }
    }

    /// For actors that each make one blocking call at a time. Handing every call to a pool or to
    /// io_uring's workers would cost more than most such calls do.
    pub fn give_each_actor_a_thread(&mut self) {
        if let (Medium::Mounted(local), Engine::Auto) = (&mut self.medium, self.storage.engine) {
            local.engine = local::Engine::Blocking;
            self.engine_reason =
                "each operation in flight has a thread that makes its calls".into();
        }
    }

    /// From now on each request must be a single read, which is copied out of a mapping of its file.
    pub fn read_through_mappings(&mut self) {
        if let Medium::Mounted(local) = &mut self.medium {
            local.engine = local::Engine::Threads;
            self.is_mapped = true;
            self.engine_reason = "each read thread takes its own page faults".into();
        }
    }

    /// Connects a store that makes its calls on this thread, one request at a time. Returns `None`
    /// unless the storage is mounted.
    pub fn blocking_store(&self, buffer_bytes: usize) -> Result<Option<Box<dyn Store>>> {
        let Medium::Mounted(local) = &self.medium else { return Ok(None) };
        let buffers = usize::from(buffer_bytes > 0);
        let capacity =
            Capacity { requests: 1, workers: 0, buffers, buffer_bytes, cpus: Vec::new() };
        let blocking = Local { engine: local::Engine::Blocking, ..local.clone() };
        let store = Waker::new().and_then(|waker| blocking.connect(&capacity, waker));
        store.map(Some).map_err(|error| refusal(Operation::Open, &local.roots[0], &error))
    }

    /// From now on only these files can be read, and nothing written.
    pub fn read_by_extents(&mut self, names: Names, job: &mut Job) -> Result<()> {
        let root = self.roots()[0].clone();
        let timeout = self.io_timeout();
        let engine =
            if self.storage.engine == Engine::Threads { RawEngine::Psync } else { RawEngine::Auto };
        let mounted = Mounted::of(&root, engine, timeout)?;
        self.by_extents = Some(mounted.with(mounted.resolve(names, job)?));
        self.engine_reason = "the files' extents are read from their device".into();
        Ok(())
    }

    pub fn copy_to_gpu(&mut self, copy_back: bool, job: &Job) -> Result<()> {
        job.notice(format!("Reads go on to {}", feedbench_gpu::availability(job.process.gpu)?));
        self.gpu = Some((job.process.gpu, copy_back));
        Ok(())
    }

    /// Has reads go on to wherever those of the other site do.
    pub fn take_gpu_of(&mut self, other: &Self) {
        self.gpu = other.gpu;
    }

    /// Then only the client can be the limit.
    pub fn answers_at_once(&self) -> bool {
        matches!(self.medium, Medium::Dataless("null", _))
            && self.storage.null_latency_seconds.is_none()
    }

    pub fn filesystems(&self) -> &[Filesystem] {
        &self.filesystems
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The processors that the user left to feedbench.
    pub fn allowed_cpus(&self) -> &[usize] {
        &self.cpus.allowed
    }

    pub fn usable_cpus(&self) -> usize {
        self.cpus.usable
    }

    pub fn io_timeout(&self) -> Nanos {
        clock::from_seconds(self.storage.io_timeout_seconds)
    }

    /// What stands before an object's name in a message.
    pub fn prefix(&self) -> String {
        self.root().map_or("null://".into(), |root| root.join("").display().to_string())
    }

    /// What buffers, and with direct I/O offsets, must be a multiple of.
    pub fn alignment(&self) -> usize {
        match self.medium {
            Medium::Mounted(Local { caching: Caching::Direct { alignment }, .. }) => alignment,
            _ => 1,
        }
    }

    pub fn surroundings(&self, job: &Job) -> Surroundings {
        let results = job.process.results_folder.as_ref().and_then(|folder| folder.metadata().ok());
        let shares_device = |results: std::fs::Metadata| {
            self.filesystems.iter().any(|filesystem| filesystem.device == results.dev())
        };
        Surroundings {
            real_storage: self.storage.location != Location::Null,
            memory_bytes: job.clients_memory_bytes,
            on_a_host: job.on_a_host,
            results_on_same_filesystem: results.map(shares_device),
        }
    }

    /// How many reactors have work, and what each may have.
    fn grant(&self, demand: &Demand) -> Result<(usize, Grant)> {
        let count = match self.medium {
            Medium::Mounted(Local { engine: local::Engine::Blocking, .. }) => {
                demand.actors as usize
            }
            _ => self.cpus.usable.min(demand.actors as usize),
        };
        let budget = match &self.medium {
            Medium::Dataless(..) => Budget::dataless(self.answers_at_once()),
            Medium::Bucket(remote, _) => {
                Budget::of_bucket(remote.bucket(), demand, &self.storage, &self.share)?
            }
            Medium::Mounted(local) if self.is_mapped => {
                Budget::of_host(local, &self.storage, &self.share)?.without_rotation()
            }
            Medium::Mounted(local) => Budget::of_host(local, &self.storage, &self.share)?,
        };
        Ok((count, budget.grant(demand, count, &self.cpus.allowed)?))
    }

    /// Fails if `reactors` would refuse the demand. Returns the bytes that its buffers would take.
    pub fn check_budget(&self, demand: &Demand) -> Result<u64> {
        let (count, Grant { capacity, .. }) = self.grant(demand)?;
        Ok((count * capacity.buffers * capacity.buffer_bytes) as u64)
    }

    /// Starts a reactor for each core that has work, and warns if the job's budgets cut the demand.
    pub fn reactors(&self, demand: &Demand, job: &mut Job) -> Result<Reactors> {
        let (reactors, cut) = self.reactors_and_cut(demand, job)?;
        job.note_cut(cut);
        Ok(reactors)
    }

    /// As `reactors`, but leaves the warning to the caller, for whom it may not matter.
    pub fn reactors_and_cut(
        &self,
        demand: &Demand,
        job: &mut Job,
    ) -> Result<(Reactors, Option<Warning>)> {
        let (name, backend): (_, Arc<dyn Backend>) = match &self.medium {
            Medium::Dataless(name, backend) => (*name, backend.clone()),
            Medium::Bucket(remote, _) => ("http", remote.backend()),
            Medium::Mounted(local) if self.is_mapped => ("mmap", Arc::new(Mapped::new(local))),
            Medium::Mounted(local) => {
                let uring = local.engine == local::Engine::Uring;
                (if uring { "io-uring" } else { "threads" }, Arc::new(local.clone()))
            }
        };
        let (name, backend) =
            self.by_extents.clone().map_or((name, backend), |own| ("extent", Arc::new(own)));
        self.reactors_on((name, &self.engine_reason), self.with_gpu(backend)?, demand, job)
    }

    /// Starts a reactor for each actor, on an engine that blocks it. The storage must be mounted.
    pub fn blocking_reactors(
        &self,
        (name, reason): (&str, &str),
        backend: Arc<dyn Backend>,
        demand: &Demand,
        job: &mut Job,
    ) -> Result<Reactors> {
        let mut site = self.clone();
        if let Medium::Mounted(local) = &mut site.medium {
            local.engine = local::Engine::Blocking;
        }
        let (reactors, cut) =
            site.reactors_on((name, reason), self.with_gpu(backend)?, demand, job)?;
        job.note_cut(cut);
        Ok(reactors)
    }

    fn with_gpu(&self, backend: Arc<dyn Backend>) -> Result<Arc<dyn Backend>> {
        match self.gpu {
            Some((gpu, copy_back)) => feedbench_gpu::to_gpu(backend, gpu, copy_back),
            None => Ok(backend),
        }
    }

    /// Reactors that only keep time, while the program `name` does the reading.
    pub fn reactors_beside(
        &self,
        name: &str,
        reason: &str,
        actors: u64,
        job: &mut Job,
    ) -> Result<Reactors> {
        let buffer_bytes = self.alignment();
        let demand = Demand { actors, requests_per_actor: 1, least_per_actor: 0, buffer_bytes };
        self.reactors_on((name, reason), Arc::new(Null { latency: 0 }), &demand, job)
            .map(|started| started.0)
    }

    fn reactors_on(
        &self,
        (name, reason): (&str, &str),
        backend: Arc<dyn Backend>,
        demand: &Demand,
        job: &mut Job,
    ) -> Result<(Reactors, Option<Warning>)> {
        let (count, grant) = self.grant(demand)?;
        if job.host().engine.is_none() && job.pulse.is_none() {
            job.notice(format!("Engine: {name} ({reason})"));
        }
        let mut engine = EngineRecord {
            name: name.into(),
            reason: reason.into(),
            reactors: count as u64,
            requests_wanted: grant.wanted * count as u64,
            requests_allowed: (grant.capacity.requests * count) as u64,
            buffer_bytes: (grant.capacity.buffers * grant.capacity.buffer_bytes * count) as u64,
            registered_buffers: false,
        };
        // The coordinating thread too keeps to the processors that the user chose.
        let _ = cpus::confine_thread(&self.cpus.allowed);
        let setup = Setup {
            backend,
            homes: (0..count).map(|reactor| self.cpus.home_of(reactor).to_vec()).collect(),
            capacity: grant.capacity,
            io_timeout: self.io_timeout(),
            gauges: job.gauges(),
        };
        let reactors = start_reactors(setup, job)?;
        engine.registered_buffers = reactors.registered_buffers;
        job.host().engine = Some(engine);
        Ok((reactors, grant.cut.map(|cut| Warning::new(Code::ConcurrencyCut, cut))))
    }
}

pub fn start_reactors(setup: Setup, job: &mut Job) -> Result<Reactors> {
    let io_timeout = setup.io_timeout;
    job.begin_stage("preparing buffers");
    let give_up_at = clock::now() + io_timeout.max(LEAST_SETUP_TIME);
    Reactors::start(setup, || {
        job.report(Totals::default(), None);
        if clock::now() > give_up_at {
            return Err(timed_out("the storage", io_timeout));
        }
        job.check_interrupt()
    })
}

fn choose_engine(asked: Engine, remote: Option<&Filesystem>) -> Result<(local::Engine, String)> {
    const ASKED: &str = "chosen with --engine";
    Ok(match (asked, local::uring_availability(), remote) {
        (Engine::Threads, ..) => (local::Engine::Threads, ASKED.into()),
        (Engine::IoUring, Ok(()), _) => (local::Engine::Uring, ASKED.into()),
        (Engine::IoUring, Err(why), _) => {
            return Err(Error::input(format!(
                "io_uring is unavailable: {why}; use --engine threads"
            )));
        }
        (Engine::Auto, Err(why), _) => {
            (local::Engine::Threads, format!("io_uring is unavailable: {why}"))
        }
        (Engine::Auto, Ok(()), Some(remote)) => {
            let kind = &remote.mount.filesystem;
            (
                local::Engine::Threads,
                format!("on {kind}, io_uring would hand every call to a thread"),
            )
        }
        (Engine::Auto, Ok(()), None) => (local::Engine::Uring, "the filesystem is local".into()),
    })
}
