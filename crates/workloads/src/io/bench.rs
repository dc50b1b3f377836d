//! The targets and processors of a run or a sweep: checked once, and then measured point by point.

use super::figures::{self, Sample};
use super::outside;
use super::processors::{self, Processors};
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::Code;
use feedbench_core::units::show_size;
use feedbench_core::{Error, Result};
use feedbench_devices::tuning;
use feedbench_harness::evidence::{Meters, warn_if_in_memory};
use feedbench_harness::targets::access::{Access, Terms, kind_of};
use feedbench_harness::targets::drive::Length;
use feedbench_harness::targets::guard::{check_blacklist, holding, in_use};
use feedbench_harness::targets::layout::{filled_percent, known_data};
use feedbench_harness::targets::target::{Place, Target};
use feedbench_harness::{Job, owned};
use feedbench_host::mounts::Filesystem;
use feedbench_host::page_cache;
use feedbench_plan::IoMode;
use feedbench_plan::io::{Engine, Options, Point, Reach};
use feedbench_raw::{Contents, Device, Load, Order, Setup, Stats};
use std::collections::HashSet;

/// Below this, a device counts as not filled. Real data has the odd block of zeros.
pub const FILLED_PERCENT: f64 = 99.0;

pub struct Bench<'a> {
    pub options: &'a Options,
    writes: bool,
    gpu: u32,
    /// The targets as the latest engine reaches them. They are closed before the targets are let go.
    opened: Option<(Engine, Vec<Access>)>,
    pub targets: Vec<Target>,
    pub processors: Processors,
}

/// What one measurement has beside its point.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub order: Order,
    pub seed: u64,
    pub warm_up_seconds: f64,
    pub seconds: f64,
    /// It keeps to so many bytes at the start of each target.
    pub most_bytes: u64,
}

pub fn buffer_bytes(point: &Point) -> u64 {
    point.in_flight() * point.block_bytes
}

/// Hosts must meet at one line of the source, though they come to it from two.
fn meet_when_files_are_made(job: &mut Job) -> Result<()> {
    job.barrier()
}

impl<'a> Bench<'a> {
    /// Where hosts share a folder, the first makes its files before the others look for them.
    pub fn find_targets(options: &Options, job: &mut Job) -> Result<Vec<Target>> {
        if !job.comm.keeps_folder() {
            meet_when_files_are_made(job)?;
        }
        Target::find_all(&options.targets)
    }

    /// Refuses whatever any point would founder on, before the first is measured.
    pub fn prepare<Points: Iterator<Item = Point>>(
        options: &'a Options,
        targets: Vec<Target>,
        points: impl Fn() -> Points,
        job: &mut Job,
    ) -> Result<Self> {
        let writes = points().any(|point| options.writes(point.pattern));
        let mut bench = Self {
            options,
            targets,
            writes,
            gpu: job.process.gpu,
            opened: None,
            processors: Processors::default(),
        };
        bench.check_host(points(), job)?;
        job.record.devices = bench.targets.iter().map(Target::describe).collect();
        // The hosts of one run may write to one file.
        let alone = writes && job.comm.size() == 1;
        bench.targets.iter_mut().try_for_each(|target| target.lock(alone))?;
        let mut erased = Vec::new();
        for (index, target) in bench.targets.iter_mut().enumerate().filter(|_| writes) {
            if let Some(signatures) = target.claim_for_writing(&options.targets, job)? {
                erased.push(format!(
                    "Writing over {}, which has {}",
                    target.name,
                    holding(&signatures)
                ));
                job.record.devices[index].signatures = signatures;
            }
        }
        let terms = bench.terms(Engine::Psync);
        let timeout = bench.io_timeout();
        for target in &mut bench.targets {
            if target.make_file(terms, timeout, job)? {
                target.lock(alone)?;
            }
        }
        if job.comm.keeps_folder() {
            meet_when_files_are_made(job)?;
        }
        let mut is_surveyed = false;
        for point in points() {
            bench.open(point.engine)?;
            bench.accesses(&point).iter().try_for_each(|access| access.check(&point))?;
            if point.engine.program().is_some() {
                bench.order(&point, &[0]).invocation()?;
            }
            if !std::mem::replace(&mut is_surveyed, true) {
                bench.survey(point.engine, job)?;
            }
        }
        erased.into_iter().for_each(|text| job.notice(text));
        Ok(bench)
    }

    fn check_host(&self, points: impl Iterator<Item = Point>, job: &mut Job) -> Result<()> {
        let mut restored = Vec::new();
        if tuning::has_changes() && tuning::restore(false, &mut restored).is_ok() {
            job.notice(format!("Restored what a killed run had changed: {}", restored.join(", ")));
        }
        let mut seen = HashSet::new();
        let available = job.share.available_memory().unwrap_or(u64::MAX);
        for point in points {
            if seen.insert(point.engine.name().into()) {
                self.check_engine(point.engine, job)?;
            }
            if seen.insert(processors::demands(&point)) {
                processors::check(&point, self.options.cpu_list.as_deref())?;
            }
            if point.engine != Engine::Null && buffer_bytes(&point) > available / 2 {
                let needed = show_size(buffer_bytes(&point) as f64);
                return Err(Error::input(format!(
                    "{point} takes {needed} of buffers, over half of the available memory; lower --queue-depth"
                )));
            }
        }
        Ok(())
    }

    fn check_engine(&self, engine: Engine, job: &Job) -> Result<()> {
        for target in &self.targets {
            target.check_reach(engine)?;
            if engine.reach() == Reach::Controller {
                check_blacklist(&target.name, &target.place.controllers(), &self.options.targets)?;
                // Even a run that only reads resets the controller.
                for pci in target.place.controllers() {
                    pci.claim().map_err(|why| in_use(&target.name, &why))?;
                }
            }
        }
        let is_null = |target: &Target| matches!(target.place, Place::Null);
        if self.targets.iter().any(is_null) && !self.targets.iter().all(is_null) {
            return Err(Error::input("null:// cannot be combined with a real target"));
        }
        match engine.program() {
            Some(_) if job.comm.size() > 1 => {
                Err(Error::input("an outside program runs on one host only"))
            }
            Some(program) => feedbench_harness::program::find(program).map(drop),
            None if matches!(engine, Engine::Null | Engine::Psync | Engine::Userspace) => Ok(()),
            None => feedbench_io::local::uring_availability().map_err(|why| {
                Error::input(format!("io_uring is unavailable: {why}; use --engine psync"))
            }),
        }
    }

    fn io_timeout(&self) -> Nanos {
        clock::from_seconds(self.options.io_timeout_seconds)
    }

    fn terms(&self, engine: Engine) -> Terms {
        Terms {
            engine,
            io_mode: self.options.io_mode,
            writes: self.writes,
            size_bytes: self.options.targets.size_bytes,
        }
    }

    fn open(&mut self, engine: Engine) -> Result<()> {
        // A controller has one owner at a time, so the last engine lets go first.
        self.opened.take_if(|opened| opened.0 != engine);
        if self.opened.is_none() {
            let all = self.targets.iter().map(|target| target.open(self.terms(engine)));
            self.opened = Some((engine, all.collect::<Result<_>>()?));
        }
        Ok(())
    }

    pub fn accesses(&self, point: &Point) -> &[Access] {
        self.opened.as_ref().map_or(&[], |opened| &opened.1[..point.devices as usize])
    }

    fn survey(&self, engine: Engine, job: &mut Job) -> Result<()> {
        for (index, access) in self.opened.iter().flat_map(|opened| &opened.1).enumerate() {
            let filled = filled_percent(access, engine, self.io_timeout(), job)?;
            let record = &mut job.record.devices[index];
            access.describe(record);
            record.filled_percent = filled;
        }
        let unfilled = job
            .record
            .devices
            .iter()
            .filter(|d| d.filled_percent.is_some_and(|p| p < FILLED_PERCENT));
        let unfilled: Vec<&str> = unfilled.map(|device| device.name.as_str()).collect();
        if !unfilled.is_empty() {
            let message = format!(
                "Not all blocks of {} hold data. Reads of holes and deallocated blocks do not reach the medium, so their figures are only an upper bound; `feedbench device fill` writes every block.",
                unfilled.join(", ")
            );
            job.warn(Code::Unfilled, message);
        }
        for filesystem in self.filesystems() {
            // Most outside programs' transfers are not checked, so this does not wait for them.
            warn_if_in_memory(&filesystem, job);
            job.host().mounts.push(filesystem.mount);
        }
        Ok(())
    }

    /// Of the targets that are files.
    fn filesystems(&self) -> Vec<Filesystem> {
        let files = self.targets.iter().filter(|target| matches!(target.place, Place::File(_)));
        files.filter_map(|target| Filesystem::holding(target.name.as_ref()).ok()).collect()
    }

    fn order<'b>(&self, point: &'b Point, cpus: &'b [usize]) -> feedbench_tools::Order<'b>
    where
        'a: 'b,
    {
        let targets =
            self.accesses(point).iter().map(|access| (access.address.clone(), access.device.bytes));
        feedbench_tools::Order {
            options: self.options,
            point,
            targets: targets.collect(),
            cpus,
            gpu: self.gpu,
        }
    }

    /// An outer error comes before anything was measured.
    pub fn measure(
        &mut self,
        stage: &str,
        point: &Point,
        seed: u64,
        job: &mut Job,
    ) -> Result<(Sample, Result<()>)> {
        self.open(point.engine)?;
        self.processors.set_for(point, self.options.cpu_list.as_deref())?;
        self.evict(point);
        let Options { warm_up_seconds, seconds, .. } = *self.options;
        let order = if point.pattern.is_random() { Order::Random } else { Order::Sequential };
        let stretch = Stretch { order, seed, warm_up_seconds, seconds, most_bytes: u64::MAX };
        let mut sample = None;
        let measured = job.measure("", self.meters(point), |measurement, job| {
            measurement.leave_the_client_unjudged();
            let (found, result) = match point.engine.program() {
                None => self.measure_natively(stage, point, stretch, job)?,
                Some(_) => (self.measure_by_program(stage, point, job)?, Ok(())),
            };
            sample = Some(found);
            result
        });
        let used_cache = measured.used_cache();
        let Some(sample) = sample else {
            return Err(measured.result.expect_err("it did not begin"));
        };
        Ok((Sample { used_cache, ..sample }, measured.result))
    }

    pub fn evict(&self, point: &Point) {
        if self.options.io_mode == IoMode::Buffered {
            self.accesses(point)
                .iter()
                .for_each(|access| drop(page_cache::evict(access.address.as_ref())));
        }
    }

    fn meters(&self, point: &Point) -> Meters {
        let targets = &self.targets[..point.devices as usize];
        let devices: Option<Vec<_>> =
            targets.iter().map(|target| Some(target.place.block()?.name.as_str())).collect();
        let files: Option<Vec<_>> =
            targets.iter().map(|target| target.place.file().cloned()).collect();
        match (devices, files) {
            _ if point.engine.reach() != Reach::Kernel => Meters::default(),
            (Some(names), _) => Meters::of_block_devices(&names),
            (_, Some(files)) => Meters::of_filesystems(self.filesystems()).watching(
                files,
                self.options.io_mode,
                true,
            ),
            // No one counter covers devices and files together.
            _ => Meters::of_filesystems(Vec::new()),
        }
    }

    fn measure_by_program(&mut self, stage: &str, point: &Point, job: &mut Job) -> Result<Sample> {
        let cpus = self.processors.chosen.clone();
        let order = self.order(point, &cpus);
        self.opened = None;
        outside::measure(stage, &order, self.processors.meter(), job)
    }

    pub fn measure_natively(
        &self,
        stage: &str,
        point: &Point,
        stretch: Stretch,
        job: &mut Job,
    ) -> Result<(Sample, Result<()>)> {
        let options = self.options;
        let within = |access: &Access| Device {
            bytes: access.device.bytes.min(stretch.most_bytes),
            ..access.device.clone()
        };
        let devices: Vec<_> = self.accesses(point).iter().map(within).collect();
        let setup = Setup {
            kind: kind_of(point.engine, &devices),
            devices,
            queues: point.all_queues() as usize,
            depth: point.queue_depth as usize,
            cpus: self.processors.chosen.clone(),
            load: Load {
                order: stretch.order,
                read_percent: point.pattern.read_percent(options.read_percent),
                block_bytes: point.block_bytes as u32,
                seed: stretch.seed,
                contents: if options.verify {
                    Contents::Known(known_data())
                } else {
                    Contents::Fresh
                },
                most_commands: u64::MAX,
            },
            payload_seed: owned::fresh_number(),
            io_timeout: self.io_timeout(),
        };
        let [warm_up, measured] =
            [stretch.warm_up_seconds, stretch.seconds].map(clock::from_seconds);
        let mut meter = self.processors.meter();
        let threads = setup.threads() as u64;
        let length = Length::Timed { warm_up, measured };
        let (team, effort, result) =
            job.run_workers(stage, setup, length, |is_measuring| meter.look(is_measuring))?;
        job.host().engine = Some(feedbench_core::record::Engine {
            name: point.engine.name().into(),
            reason: format!("on the processors {:?}", self.processors.chosen),
            reactors: threads,
            requests_wanted: point.in_flight(),
            requests_allowed: point.in_flight(),
            buffer_bytes: if point.engine == Engine::Null { 0 } else { buffer_bytes(point) },
            registered_buffers: team.registered_buffers,
        });
        let mut all = Stats::default();
        let seconds = clock::seconds(team.measured_time());
        team.accounts.iter().for_each(|account| all.add(account));
        let describe = |account: &Stats| figures::of_account(account, seconds, point.block_bytes);
        let metrics = figures::with_cost(describe(&all), meter.cores(), meter.hertz());
        let of_devices = team.accounts.iter().map(describe).collect();
        Ok((
            Sample {
                metrics,
                of_devices,
                account: Some(all),
                seconds,
                effort,
                ..Sample::default()
            },
            result,
        ))
    }
}
