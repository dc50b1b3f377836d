//! `dataset load`: the same batches through each back end in turn.

use super::batches::Batches;
use super::checks::Checks;
use super::filperf;
use super::limit::{self, Signs};
use super::loader::{Loader, Setting};
use super::metric;
use super::plan::{Backend, Load};
use super::source::Source;
use feedbench_core::latency::Latencies;
use feedbench_core::record::{Code, Metrics, Phase, Warning};
use feedbench_core::stats::ratio;
use feedbench_core::units::{GIB, show_number, show_rate, show_size};
use feedbench_core::{Error, Result, clock};
use feedbench_extents::Index;
use feedbench_gpu::Cufile;
use feedbench_harness::budget::{Budget, Demand};
use feedbench_harness::diagnosis::Probing;
use feedbench_harness::effort::Effort;
use feedbench_harness::evidence::{FILES_SAMPLED, Meters};
use feedbench_harness::listing::Listing;
use feedbench_harness::site::start_reactors;
use feedbench_harness::targets::mapping::{Unmounted, read_map};
use feedbench_harness::volume::{Volume, refusal};
use feedbench_harness::{Job, caches, program};
use feedbench_host::cpus::{self, Cpus};
use feedbench_host::direct;
use feedbench_host::mounts::Filesystem;
use feedbench_io::local::{self, Caching, Local, Tail};
use feedbench_io::reactor::{Reactors, Setup, Totals};
use feedbench_io::{Backend as Engine, Capacity, Operation};
use feedbench_plan::{Destination, IoMode};
use feedbench_raw::{ByExtents, EngineKind};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// Starting and ending a back end's threads would be much of a shorter one's cost.
const LEAST_SECONDS_COSTED: f64 = 0.05;

/// Looks at the files' sizes where they are at hand, and reads none.
pub fn preview(plan: &Load, job: &mut Job) -> Result<()> {
    check_gpu_choice(plan, job)?;
    job.record.metrics = Metrics::default().with(metric::BATCH_SIZE, plan.batch_size);
    let index = match (&plan.device, &plan.extent_map, &plan.data_dir) {
        (Some(_), Some(path), _) => read_map(path)?.index,
        (None, _, Some(folder)) if folder.is_dir() => {
            match Listing::of(&Volume::Mounted, folder, &plan.patterns, job) {
                Ok(listing) => Index { names: listing.names, sizes: listing.sizes },
                // An earlier step of a workflow may yet fill the folder.
                Err(error) => {
                    job.check_interrupt()?;
                    job.notice(format!("As the folder is now, a run would fail: {error}"));
                    return Ok(());
                }
            }
        }
        _ => return Ok(()),
    };
    let batches = Batches::new(plan, &index, rustix::param::page_size() as u64);
    let cpus = Cpus::choose(Some(plan.cpus), None)?;
    for &backend in plan.backends.iter().filter(|backend| !backend.is_filperf()) {
        let reactors = if backend == Backend::Posix { 1 } else { cpus.usable };
        buffers_for_each(&batches, &index, reactors, job)?;
    }
    Ok(())
}

/// The buffers that each of so many reactors needs for a batch, if the memory holds them.
fn buffers_for_each(batches: &Batches, index: &Index, reactors: usize, job: &Job) -> Result<u64> {
    let held = batches.most_buffers(index, reactors);
    let needed = held.saturating_mul(batches.transfer_bytes * reactors as u64);
    let available = job.share.available_memory().unwrap_or(u64::MAX);
    if needed > available / 4 * 3 {
        let [needed, available] = [needed, available].map(|bytes| show_size(bytes as f64));
        return Err(Error::input(format!(
            "a batch takes up to {needed}, and {available} of memory is available; lower --batch-size"
        )));
    }
    Ok(held)
}

fn check_gpu_choice(plan: &Load, job: &Job) -> Result<()> {
    let is_other = plan.destination == Destination::Gpu && job.process.gpu != 0;
    if is_other && plan.backends.iter().any(|backend| backend.is_filperf()) {
        return Err(Error::input(
            "filperf always takes GPU 0; choose another with CUDA_VISIBLE_DEVICES",
        ));
    }
    Ok(())
}

/// Refuses what cannot work, before the long look at the files.
fn check_host(plan: &Load, job: &mut Job) -> Result<()> {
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
        check_gpu_choice(plan, job)?;
        job.notice(format!("Loading into {}", feedbench_gpu::availability(job.process.gpu)?));
        job.record.plan["gpu"] = job.process.gpu.into();
    }
    Ok(())
}

pub fn run(plan: &Load, job: &mut Job) -> Result<()> {
    check_host(plan, job)?;
    job.expect_subjects(plan.backends.len() as u64);
    if let (Some(device), Some(folder), Some(batches)) =
        (&plan.device, &plan.data_dir, plan.batches)
    {
        let _unmounted = Unmounted::find(device, 0, &plan.blacklist)?;
        let dataset = filperf::Dataset { folder, batches, largest_file_bytes: None };
        return plan.backends.iter().try_for_each(|&backend| {
            let (metrics, seconds) = filperf::load(plan, backend, &dataset, job)?;
            add_phase(plan, backend, (metrics, seconds, Ok(())), job)?;
            limit::diagnose(plan, backend, Signs::default(), None, job)
        });
    }
    let cpus = Cpus::choose(Some(plan.cpus), None)?;
    let folder = plan.data_dir.as_deref().filter(|_| plan.device.is_none());
    let open_cufile = |root| Cufile::open(root, job.process.gpu, plan.verify);
    let cufile =
        folder.filter(|_| plan.backends.contains(&Backend::Cufile)).map(open_cufile).transpose()?;
    let source = Source::find(plan, job)?;
    let filesystem = folder
        .map(|root| Filesystem::holding(root).map_err(|e| refusal(Operation::Open, root, &e)))
        .transpose()?;
    job.host().mounts.extend(filesystem.iter().map(|found| found.mount.clone()));
    let alignment = alignment(plan, folder, &source)?;
    let batches = Batches::new(plan, &source.map.index, alignment as u64);
    let sizes = &source.map.index.sizes;
    job.record.metrics.set(metric::DATASET_FILES, sizes.len() as u64);
    job.record.metrics.set(metric::DATASET_LEFT_OUT, source.left_out);
    job.record.metrics.set(metric::DATASET_BYTES, sizes.iter().sum::<u64>());
    job.record.plan["transfer_bytes"] = batches.transfer_bytes.into();
    if folder.is_none() {
        job.record.plan["data_dir"] = source.map.origin.folder.as_str().into();
    }
    let checks = Checks::prepare(plan, &source.map, &batches, job)?;
    let runner =
        Runner { plan, folder, filesystem, source, cpus, cufile, alignment, batches, checks };
    plan.backends.iter().try_for_each(|&backend| runner.run(backend, job))
}

/// A back end's metrics and seconds, and how it ended.
type Figures = (Metrics, f64, Result<()>);

fn add_phase(
    plan: &Load,
    backend: Backend,
    (mut metrics, seconds, result): Figures,
    job: &mut Job,
) -> Result<()> {
    let name = backend.name();
    metrics.extend("", job.gpu_stretch());
    if result.is_ok() {
        let [files, bytes] = [metric::FILES_PER_SECOND, metric::READ_BYTES_PER_SECOND]
            .map(|name| metrics.get(name).unwrap_or(0.0));
        job.notice(format!("{name}: {} files/s, {}", show_number(files), show_rate(bytes)));
    }
    let record = &mut job.record;
    if record.phases.is_empty() {
        record.metrics.extend("", metrics.clone());
    }
    if plan.backends.len() > 1 {
        record.metrics.extend(metric::prefix_of(name), metrics.only(&metric::RANKED));
    }
    record.phases.push(Phase {
        kind: "backend".into(),
        name: name.into(),
        counted: result.is_ok(),
        seconds,
        metrics,
    });
    job.save();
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
    fn run(&self, backend: Backend, job: &mut Job) -> Result<()> {
        if !backend.is_filperf() {
            let by_extents = (backend == Backend::Extent)
                .then(|| self.source.by_extents(self.plan))
                .transpose()?;
            let (figures, signs) = self.load_natively(backend, by_extents.clone(), job)?;
            add_phase(self.plan, backend, figures, job)?;
            let files = (self.source.map.clone(), by_extents);
            let folder = self.folder.filter(|_| job.process.probing != Probing::Off);
            let rig =
                folder.map(|it| limit::rig(self.plan, it, files, self.batches.transfer_bytes, job));
            // The back end has been measured, so a folder that cannot be probed is no failure.
            let mut rig = rig.and_then(Result::ok);
            return limit::diagnose(self.plan, backend, signs, rig.as_mut().map(|it| it as _), job);
        }
        let map = &self.source.map;
        let batches = self.batches.count();
        let largest_file_bytes = map.index.sizes.iter().copied().max();
        let dataset =
            filperf::Dataset { folder: map.origin.folder.as_ref(), batches, largest_file_bytes };
        let (metrics, seconds) = filperf::load(self.plan, backend, &dataset, job)?;
        add_phase(self.plan, backend, (metrics, seconds, Ok(())), job)?;
        limit::diagnose(self.plan, backend, Signs::default(), None, job)
    }

    fn make_cold(&self, backend: Backend, job: &mut Job) -> Result<()> {
        if let (Some(folder), IoMode::Buffered, false) =
            (self.folder, self.plan.io_mode, backend == Backend::Extent)
        {
            let files: Vec<u64> = self.batches.different_files().collect();
            job.evict(files.len() as u64, |nth| {
                path_of(folder, &self.source, files[nth as usize])
            })?;
        }
        if self.plan.drop_caches {
            caches::drop_all(job)?;
        }
        job.gpu_stretch();
        Ok(())
    }

    fn engine(
        &self,
        backend: Backend,
        by_extents: Option<&ByExtents>,
        job: &Job,
    ) -> Result<Arc<dyn Engine>> {
        let root = self.folder.unwrap_or("".as_ref()).into();
        let is_direct = self.plan.io_mode == IoMode::Direct;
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
            Destination::Gpu => feedbench_gpu::to_gpu(engine, job.process.gpu, self.plan.verify),
            Destination::Host => Ok(engine),
        }
    }

    /// How many files each reactor can have open, and how many workers.
    fn fit_to_budget(&self, reactors: usize, wanted: u64, job: &mut Job) -> Result<(usize, usize)> {
        let is_remote = self.filesystem.as_ref().is_some_and(Filesystem::may_be_remote);
        let demand = Demand {
            actors: reactors as u64,
            requests_per_actor: wanted,
            least_per_actor: 1,
            buffer_bytes: self.batches.transfer_bytes as usize,
        };
        let budget =
            Budget::of_requests(is_remote || self.plan.io_mode == IoMode::Buffered, &job.share);
        let grant = budget.grant(&demand, reactors, &[])?;
        job.note_cut(grant.cut.map(|cut| Warning::new(Code::ConcurrencyCut, cut)));
        Ok((grant.capacity.requests, grant.capacity.workers))
    }

    fn reactors(
        &self,
        backend: Backend,
        engine: Arc<dyn Engine>,
        job: &mut Job,
    ) -> Result<Reactors> {
        let count = if backend == Backend::Posix { 1 } else { self.cpus.usable };
        let held = buffers_for_each(&self.batches, &self.source.map.index, count, job)?;
        let each = self.batches.transfer_bytes;
        let available = job.share.available_memory().unwrap_or(u64::MAX);
        // Small batches would otherwise stay in the processor's cache.
        let rotation = (2 * cpus::last_level_cache_bytes().unwrap_or(0)).min(available / 4)
            / each
            / count as u64;
        let blocks = matches!(backend, Backend::Posix | Backend::Cufile);
        let wanted = if blocks { 1 } else { self.plan.queue_depth.min(held) };
        let (requests, workers) = match backend {
            Backend::IoUring => self.fit_to_budget(count, wanted, job)?,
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
            gauges: job.gauges(),
        };
        job.usable_cpus = count;
        let in_flight = (requests * count) as u64;
        job.host().engine = Some(feedbench_core::record::Engine {
            name: backend.name().into(),
            reason: "the latest back end".into(),
            reactors: count as u64,
            requests_wanted: wanted * count as u64,
            requests_allowed: in_flight,
            buffer_bytes: held.max(rotation) * each * count as u64,
            registered_buffers: false,
        });
        let reactors = start_reactors(setup, job)?;
        if let Some(engine) = &mut job.host().engine {
            engine.registered_buffers = reactors.registered_buffers;
        }
        Ok(reactors)
    }

    fn meters(&self, backend: Backend, by_extents: Option<&ByExtents>) -> Meters {
        let passes_by = by_extents
            .is_some_and(|own| !matches!(own.kind, EngineKind::Psync | EngineKind::Ring { .. }));
        let mut meters =
            match self.source.unmounted().and_then(|device| device.target.place.block()) {
                _ if passes_by || backend == Backend::Cufile => Meters::default(),
                Some(block) => Meters::of_block_devices(&[&block.name]),
                None => Meters::of_filesystems(self.filesystem.iter().cloned().collect()),
            };
        meters.holds_generated_data = self.source.map.origin.payload_seed.is_some();
        let files = self.batches.different_files().take(FILES_SAMPLED);
        let files = files.filter_map(|file| Some(path_of(self.folder?, &self.source, file)));
        meters.watching(files.collect(), self.plan.io_mode, true)
    }

    /// An outer error comes before anything was measured.
    fn load_natively(
        &self,
        backend: Backend,
        by_extents: Option<ByExtents>,
        job: &mut Job,
    ) -> Result<(Figures, Signs)> {
        if let Some(own) = &by_extents {
            job.record.plan["engine"] = own.kind.name().into();
        }
        let mut reactors =
            self.reactors(backend, self.engine(backend, by_extents.as_ref(), job)?, job)?;
        self.make_cold(backend, job)?;
        let meeting = job.step_barrier(&reactors, 0, true);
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
        let name = backend.name();
        // An engine that polls is always busy, so that says nothing of it.
        let polls = by_extents.as_ref().is_some_and(|own| {
            !matches!(
                own.kind,
                EngineKind::Psync
                    | EngineKind::Ring { polled: false }
                    | EngineKind::Passthrough { polled: false }
            )
        });
        let mut effort = Effort::default();
        let mut batch_times = Latencies::default();
        let meters = self.meters(backend, by_extents.as_ref());
        let measured = job.measure(name, meters, |measurement, job| {
            let fraction = |done: Totals, _| done.files as f64 / self.batches.loads as f64;
            let driven = measurement.drive(name, &mut reactors, tasks, fraction, job);
            measurement.leave_the_client_unjudged();
            effort = driven.effort;
            batch_times = driven
                .tasks
                .first()
                .map(|task: &Loader| task.batch_times.clone())
                .unwrap_or_default();
            driven.result
        });
        drop(reactors);

        let totals = effort.tally.totals;
        let commands = by_extents.as_ref().map(|own| own.commands.load(Ordering::Relaxed));
        if self.batches.repeats() {
            job.warn(
                Code::SmallDataset,
                "Files are loaded more than once, so a cache may serve them.",
            );
        }
        let is_costed = effort.seconds() >= LEAST_SECONDS_COSTED;
        if let Some(cufile) = self.cufile.as_ref().filter(|_| backend == Backend::Cufile) {
            job.record.plan["cufile_mode"] = cufile.mode().into();
        }
        job.record
            .histograms
            .extend(batch_times.summary().map(|all| (format!("{name}_batch_latency"), all)));
        let cost = |per: f64| ratio(effort.cpu_seconds, per).filter(|_| is_costed);
        let metrics = (effort.metrics().only(&[metric::REQUESTS_IN_FLIGHT_MEAN]))
            .with(metric::CPU_CORES, cost(effort.seconds()))
            .with(metric::CPU_SECONDS_PER_GIB, cost(totals.read_bytes as f64 / GIB as f64))
            .with(metric::INDEX_SECONDS, self.source.index_seconds)
            .with(metric::FILES_READ, totals.files)
            .with(metric::READ_BYTES, totals.read_bytes)
            .with(metric::FILES_PER_SECOND, effort.per_second(totals.files))
            .with(metric::READ_BYTES_PER_SECOND, effort.per_second(totals.read_bytes))
            .with(metric::IOPS, effort.per_second(commands.unwrap_or(effort.tally.read.count())))
            .with(metric::BATCH_LATENCY_P50_SECONDS, batch_times.percentile_seconds(50.0))
            .with(metric::BATCH_LATENCY_P99_SECONDS, batch_times.percentile_seconds(99.0))
            .with(metric::CPU_SECONDS_PER_FILE, cost(totals.files as f64));
        let client = if polls { effort.client.quota_sign() } else { effort.client.sign() };
        let seconds = effort.seconds();
        let signs = Signs {
            effort,
            client: client.filter(|_| is_costed),
            used_cache: measured.used_cache(),
        };
        Ok(((metrics, seconds, measured.result), signs))
    }
}
