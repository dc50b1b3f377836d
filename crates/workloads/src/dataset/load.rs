//! `dataset load`: the same batches through each back end in turn.

use super::batches::Batches;
use super::checks::Checks;
use super::filperf;
use super::loader::{Loader, Setting};
use super::mapping::{Unmounted, read_map};
use super::source::Source;
use crate::budget::{Budget, Demand};
use crate::effort::client_limit_message;
use crate::evidence::{FILES_SAMPLED, Witness, shows_holes, warn_if_in_memory};
use crate::site::start_reactors;
use crate::volume::refusal;
use crate::{Session, caches, program};
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::stats::ratio;
use feedbench_core::units::{GIB, show_number, show_rate, show_size};
use feedbench_core::{Error, Result, clock};
use feedbench_gpu::Cufile;
use feedbench_host::cpus::{self, Cpus};
use feedbench_host::mounts::Filesystem;
use feedbench_host::traffic::Meter;
use feedbench_host::{direct, memory, page_cache};
use feedbench_io::local::{self, Caching, Local, Tail};
use feedbench_io::reactor::{Reactors, Setup};
use feedbench_io::{Backend as Engine, Capacity, Operation};
use feedbench_plan::dataset::{Backend, Load};
use feedbench_plan::{Destination, IoMode};
use feedbench_raw::{ByExtents, Way};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// Starting and ending a back end's threads would be much of a shorter one's cost.
const LEAST_SECONDS_COSTED: f64 = 0.05;
/// With several back ends, the record has these of each behind its name.
const RANKED: [&str; 4] = [
    "files_per_second",
    "read_bytes_per_second",
    "batch_latency_p99_seconds",
    "cpu_seconds_per_file",
];

pub fn preview(plan: &Load, session: &mut Session) -> Result<()> {
    if let (Some(_), Some(path)) = (&plan.device, &plan.extent_map) {
        read_map(path)?;
    }
    session.record.metrics = Metrics::default().with("batch_size", plan.batch_size);
    Ok(())
}

/// Refuses what cannot work, before the long look at the files.
fn check_host(plan: &Load, session: &mut Session) -> Result<()> {
    caches::check_dropping(plan.drop_caches)?;
    if plan.backends.contains(&Backend::IoUring) {
        local::uring_availability().map_err(|why| {
            Error::input(format!("io_uring is unavailable: {why}; use --backend posix"))
        })?;
    }
    if plan.backends.iter().any(|backend| backend.is_filperf()) {
        program::find(filperf::PROGRAM)?;
    }
    if plan.destination == Destination::Gpu {
        if session.gpu != 0 && plan.backends.iter().any(|backend| backend.is_filperf()) {
            return Err(Error::input(
                "filperf always takes GPU 0; choose another with CUDA_VISIBLE_DEVICES",
            ));
        }
        session.notice(format!("Loading into {}", feedbench_gpu::availability(session.gpu)?));
        session.record.plan["gpu"] = session.gpu.into();
    }
    Ok(())
}

pub fn run(plan: &Load, session: &mut Session) -> Result<()> {
    check_host(plan, session)?;
    if let (Some(device), Some(folder), Some(batches)) =
        (&plan.device, &plan.data_dir, plan.batches)
    {
        let _unmounted = Unmounted::find(device, 0, &plan.blacklist)?;
        let dataset = filperf::Dataset { folder, batches, largest_file_bytes: None };
        return plan.backends.iter().try_for_each(|&backend| {
            let (metrics, seconds) = filperf::load(plan, backend, &dataset, session)?;
            add_phase(plan, backend, (metrics, seconds, Ok(())), session)
        });
    }
    let (cpus, folder) = (
        Cpus::choose(Some(plan.cpus), None)?,
        plan.data_dir.as_deref().filter(|_| plan.device.is_none()),
    );
    let open_cufile = |root| Cufile::open(root, session.gpu, plan.verify);
    let cufile =
        folder.filter(|_| plan.backends.contains(&Backend::Cufile)).map(open_cufile).transpose()?;
    let source = Source::find(plan, session)?;
    let filesystem = folder
        .map(|root| Filesystem::holding(root).map_err(|e| refusal(Operation::Open, root, &e)))
        .transpose()?;
    session.host().mounts.extend(filesystem.iter().map(|found| found.mount.clone()));
    if let Some(found) = &filesystem {
        warn_if_in_memory(found, session);
    }
    let alignment = alignment(plan, folder, &source)?;
    let batches = Batches::new(plan, &source.map.index, alignment as u64);
    let sizes = &source.map.index.sizes;
    session.record.metrics.set("dataset_files", sizes.len() as u64);
    session.record.metrics.set("dataset_bytes", sizes.iter().sum::<u64>());
    session.record.plan["transfer_bytes"] = batches.transfer_bytes.into();
    if folder.is_none() {
        session.record.plan["data_dir"] = source.map.origin.folder.as_str().into();
    }
    let checks = Checks::prepare(plan, &source.map, &batches, session)?;
    let runner =
        Runner { plan, folder, filesystem, source, cpus, cufile, alignment, batches, checks };
    plan.backends.iter().try_for_each(|&backend| runner.run(backend, session))
}

fn add_phase(
    plan: &Load,
    backend: Backend,
    (mut metrics, seconds, result): (Metrics, f64, Result<()>),
    session: &mut Session,
) -> Result<()> {
    let name = backend.name();
    metrics.extend("", session.gpu_stretch());
    if result.is_ok() {
        let [files, bytes] = ["files_per_second", "read_bytes_per_second"]
            .map(|name| metrics.get(name).unwrap_or(0.0));
        session.notice(format!("{name}: {} files/s, {}", show_number(files), show_rate(bytes)));
    }
    let record = &mut session.record;
    if record.phases.is_empty() {
        record.metrics.extend("", metrics.clone());
    }
    if plan.backends.len() > 1 {
        record
            .metrics
            .extend(&format!("{}_", name.replace('-', "_")), metrics.clone().only(&RANKED));
    }
    record.phases.push(Phase {
        kind: "backend".into(),
        name: name.into(),
        counted: result.is_ok(),
        seconds,
        metrics,
    });
    session.save();
    result
}

fn path_of(folder: &Path, source: &Source, file: u64) -> PathBuf {
    folder.join(OsStr::from_bytes(source.map.index.names.name(file)))
}

/// What transfers must be a multiple of.
fn alignment(plan: &Load, folder: Option<&Path>, source: &Source) -> Result<usize> {
    let Some(folder) = folder.filter(|_| plan.io_mode == IoMode::Direct) else {
        return Ok(rustix::param::page_size());
    };
    let first = path_of(folder, source, 0);
    let found =
        direct::alignment(&first).map_err(|error| refusal(Operation::Open, &first, &error))?;
    found.ok_or_else(|| {
        Error::input(format!("{} has no direct I/O; give --io-mode buffered", folder.display()))
    })
}

struct Runner<'a> {
    plan: &'a Load,
    /// `None` if the filesystem is not mounted.
    folder: Option<&'a Path>,
    filesystem: Option<Filesystem>,
    source: Source,
    cpus: Cpus,
    cufile: Option<Cufile>,
    alignment: usize,
    batches: Batches,
    checks: Checks,
}

impl Runner<'_> {
    fn run(&self, backend: Backend, session: &mut Session) -> Result<()> {
        if !backend.is_filperf() {
            return add_phase(self.plan, backend, self.by_ourselves(backend, session)?, session);
        }
        let (map, batches) = (&self.source.map, self.batches.count());
        let largest_file_bytes = map.index.sizes.iter().copied().max();
        let dataset =
            filperf::Dataset { folder: map.origin.folder.as_ref(), batches, largest_file_bytes };
        let (metrics, seconds) = filperf::load(self.plan, backend, &dataset, session)?;
        add_phase(self.plan, backend, (metrics, seconds, Ok(())), session)
    }

    fn make_cold(&self, backend: Backend, session: &mut Session) -> Result<()> {
        if let (Some(folder), IoMode::Buffered, false) =
            (self.folder, self.plan.io_mode, backend == Backend::Extent)
        {
            session.begin_stage("evicting the files");
            session.in_parallel(self.batches.different_files().collect(), |file| {
                let path = path_of(folder, &self.source, file);
                page_cache::evict(&path)
                    .map(drop)
                    .map_err(|error| Operation::Open.error(path.display(), &error))
            })?;
        }
        if self.plan.drop_caches {
            caches::drop_all()?;
        }
        session.gpu_stretch();
        Ok(())
    }

    fn engine(
        &self,
        backend: Backend,
        by_extents: Option<&ByExtents>,
        session: &Session,
    ) -> Result<Arc<dyn Engine>> {
        let (root, is_direct) =
            (self.folder.unwrap_or("".as_ref()).into(), self.plan.io_mode == IoMode::Direct);
        let engine: Arc<dyn Engine> = match (backend, by_extents, &self.cufile) {
            (Backend::Cufile, _, Some(cufile)) => return Ok(cufile.backend()),
            (_, Some(by_extents), _) => Arc::new(by_extents.clone()),
            _ => Arc::new(Local {
                roots: vec![root],
                engine: match backend {
                    Backend::Posix => local::Engine::Blocking,
                    _ => local::Engine::Uring,
                },
                caching: if is_direct {
                    Caching::Direct { alignment: self.alignment }
                } else {
                    Caching::Buffered
                },
                tail: Tail::default(),
                evict_on_close: false,
                remote: self.filesystem.as_ref().is_some_and(Filesystem::may_be_remote),
            }),
        };
        match self.plan.destination {
            Destination::Gpu => feedbench_gpu::to_gpu(engine, session.gpu, self.plan.verify),
            Destination::Host => Ok(engine),
        }
    }

    /// How many files each reactor can have open, and how many workers.
    fn afford(
        &self,
        reactors: usize,
        wanted: u64,
        session: &mut Session,
    ) -> Result<(usize, usize)> {
        let is_remote = self.filesystem.as_ref().is_some_and(Filesystem::may_be_remote);
        let demand = Demand {
            actors: reactors as u64,
            requests_per_actor: wanted,
            least_per_actor: 1,
            buffer_bytes: self.batches.transfer_bytes as usize,
        };
        let budget = Budget::of_requests(is_remote || self.plan.io_mode == IoMode::Buffered);
        let grant = budget.grant(&demand, reactors, &[])?;
        if let Some(cut) = grant.cut {
            session.warn("concurrency_cut", cut);
        }
        Ok((grant.capacity.requests, grant.capacity.workers))
    }

    fn reactors(
        &self,
        backend: Backend,
        engine: Arc<dyn Engine>,
        session: &mut Session,
    ) -> Result<Reactors> {
        let count = if backend == Backend::Posix { 1 } else { self.cpus.usable };
        let (held, each) =
            (self.batches.most_buffers(&self.source.map.index, count), self.batches.transfer_bytes);
        let (needed, available) = (
            held.saturating_mul(each * count as u64),
            memory::available_bytes().unwrap_or(u64::MAX),
        );
        if needed > available / 4 * 3 {
            let [needed, available] = [needed, available].map(|bytes| show_size(bytes as f64));
            return Err(Error::input(format!(
                "a batch takes up to {needed}, and {available} of memory is available; lower --batch-size"
            )));
        }
        // Small batches would otherwise stay in the processor's cache.
        let rotation = (2 * cpus::last_level_cache_bytes().unwrap_or(0)).min(available / 4)
            / each
            / count as u64;
        let blocks = matches!(backend, Backend::Posix | Backend::Cufile);
        let wanted = if blocks { 1 } else { self.plan.queue_depth.min(held) };
        let (requests, workers) = match backend {
            Backend::IoUring => self.afford(count, wanted, session)?,
            _ => (wanted as usize, wanted as usize),
        };
        let setup = Setup {
            backend: engine,
            homes: (0..count).map(|reactor| self.cpus.home_of(reactor).to_vec()).collect(),
            capacity: Capacity {
                requests,
                workers,
                buffers: held.max(rotation) as usize,
                buffer_bytes: each as usize,
                cpus: cpus::permitted(),
            },
            io_timeout: clock::from_seconds(self.plan.io_timeout_seconds),
            gauges: session.gauges(),
        };
        session.usable_cpus = count;
        let in_flight = (requests * count) as u64;
        session.host().engine = Some(feedbench_core::record::Engine {
            name: backend.name().into(),
            reason: "the latest back end".into(),
            reactors: count as u64,
            requests_wanted: wanted * count as u64,
            requests_allowed: in_flight,
            buffer_bytes: held.max(rotation) * each * count as u64,
            registered_buffers: false,
        });
        start_reactors(setup, session)
    }

    /// `None` where the kernel does not see or count the reads.
    fn witness(&self, backend: Backend, by_extents: Option<&ByExtents>) -> Option<Witness> {
        let passes_by =
            by_extents.is_some_and(|own| !matches!(own.way, Way::Psync | Way::Ring { .. }));
        let meter = match self.source.unmounted().and_then(|device| device.target.place.block()) {
            Some(block) => Meter::of_block_devices(&[&block.name]),
            None => Meter::start(self.filesystem.as_slice()),
        };
        let files = self.batches.different_files().take(FILES_SAMPLED);
        let files = files.filter_map(|file| Some(path_of(self.folder?, &self.source, file)));
        let watching = || Witness::of(meter).watching(files.collect(), self.plan.io_mode, true);
        (!passes_by && backend != Backend::Cufile).then(watching)
    }

    /// An outer error comes before anything was measured.
    fn by_ourselves(
        &self,
        backend: Backend,
        session: &mut Session,
    ) -> Result<(Metrics, f64, Result<()>)> {
        let by_extents =
            (backend == Backend::Extent).then(|| self.source.by_extents(self.plan)).transpose()?;
        if let Some(own) = &by_extents {
            session.record.plan["engine"] = own.way.name().into();
        }
        let mut reactors =
            self.reactors(backend, self.engine(backend, by_extents.as_ref(), session)?, session)?;
        self.make_cold(backend, session)?;
        let meeting = session.meeting(&reactors, 0, true);
        // cuFile's bytes reach the host only to be verified.
        let checks = if backend == Backend::Cufile && !self.plan.verify {
            Checks::None
        } else {
            self.checks.clone()
        };
        let setting = Arc::new(Setting {
            map: self.source.map.clone(),
            batches: self.batches.clone(),
            checks,
            prefix: self
                .folder
                .map_or(String::new(), |folder| folder.join("").display().to_string()),
            reactors: reactors.count(),
            rendezvous: meeting.rendezvous.clone(),
        });
        let tasks =
            (0..reactors.count()).map(|reactor| Loader::new(setting.clone(), reactor)).collect();
        let (witness, loads) =
            (self.witness(backend, by_extents.as_ref()), self.batches.loads as f64);
        let driven = session
            .drive(backend.name(), &mut reactors, tasks, |done, _| done.files as f64 / loads);
        drop(reactors);

        let (effort, totals, name) = (&driven.effort, driven.effort.tally.totals, backend.name());
        let commands = by_extents.as_ref().map(|own| own.commands.load(Ordering::Relaxed));
        if let Some(witness) = witness {
            witness.testify_to_transfers(&format!("{name} "), totals, totals, session);
        }
        let is_generated = self.source.map.origin.payload_seed.is_some();
        if shows_holes(&effort.tally, self.filesystem.as_ref(), is_generated) {
            session
                .warn("holes", "Some files have holes, which are read without the storage's work.");
        }
        if self.batches.repeats() {
            session.warn(
                "small_dataset",
                "Files are loaded more than once, so a cache may serve them.",
            );
        }
        let polls = by_extents.is_some_and(|own| {
            !matches!(
                own.way,
                Way::Psync | Way::Ring { polled: false } | Way::Passthrough { polled: false }
            )
        });
        let is_costed = effort.seconds() >= LEAST_SECONDS_COSTED;
        if let Some(sign) = effort.saturation().filter(|_| is_costed && !polls) {
            let message = match backend {
                Backend::Posix => format!("The client was the limit: {sign}."),
                _ => client_limit_message(&sign),
            };
            session.warn("client_limited", format!("{name}: {message}"));
        }
        if let Some(cufile) = self.cufile.as_ref().filter(|_| backend == Backend::Cufile) {
            session.record.plan["cufile_mode"] = cufile.mode().into();
        }
        let batch_times =
            driven.tasks.first().map(|task| task.batch_times.clone()).unwrap_or_default();
        session
            .record
            .histograms
            .extend(batch_times.summary().map(|all| (format!("{name}_batch_latency"), all)));
        let cost = |per: f64| ratio(effort.cpu_seconds, per).filter(|_| is_costed);
        let metrics = (effort.metrics().only(&["requests_in_flight_mean"]))
            .with("cpu_cores", cost(effort.seconds()))
            .with("cpu_seconds_per_gib", cost(totals.read_bytes as f64 / GIB as f64))
            .with("index_seconds", self.source.index_seconds)
            .with("files_read", totals.files)
            .with("read_bytes", totals.read_bytes)
            .with("files_per_second", effort.per_second(totals.files))
            .with("read_bytes_per_second", effort.per_second(totals.read_bytes))
            .with("iops", effort.per_second(commands.unwrap_or(effort.tally.read.count())))
            .with("batch_latency_p50_seconds", batch_times.percentile_seconds(50.0))
            .with("batch_latency_p99_seconds", batch_times.percentile_seconds(99.0))
            .with("cpu_seconds_per_file", cost(totals.files as f64));
        Ok((metrics, effort.seconds(), driven.result))
    }
}
