//! What the diagnosis needs to know of raw I/O, whose probes are short runs of the same engine.

use super::bench::{Bench, Stretch, buffer_bytes};
use super::figures::Sample;
use super::metric;
use feedbench_core::record::{Code, Metrics};
use feedbench_core::units::MIB;
use feedbench_core::{Result, seed};
use feedbench_harness::Job;
use feedbench_harness::diagnosis::{
    self, Direction, Finding, Knob, Rig, Setting, Shape, Subject, WorkingSet,
};
use feedbench_harness::effort::Effort;
use feedbench_harness::signs::{ClientLoad, ClientSign};
use feedbench_plan::IoMode;
use feedbench_plan::io::{Engine, Point, Reach};
use feedbench_raw::Order;

const MOST_DEPTH: u64 = 16_384;
const LEAST_BLOCK_BYTES: u64 = 4096;

/// A thread that polls is always busy, so only its quota says something of it. The processors that
/// `--stress` keeps busy are no part of `metrics`.
pub fn client_sign(point: &Point, metrics: &Metrics, load: &ClientLoad) -> Option<ClientSign> {
    if point.engine == Engine::Null {
        return Some(ClientSign::saturation("null:// has no storage to wait for"));
    }
    let sleeps =
        matches!(point.engine, Engine::Psync | Engine::Uring | Engine::Passthrough | Engine::Fio);
    let cores = metrics.get(metric::CPU_CORES).filter(|_| sleeps);
    let busy = cores.and_then(|cores| {
        ClientSign::of_busy("the processors of --cpus were", cores / point.cpus as f64)
    });
    let busy = busy
        .map(|sign| ClientSign { advice: "Give more --cpus, or add client hosts.".into(), ..sign });
    ClientSign::strongest([load.quota_sign(), busy, load.waiting_sign().filter(|_| sleeps)])
}

/// The effort of all hosts, the sign of any, and each one's bytes a second.
fn of_all_hosts(
    point: &Point,
    sample: &Sample,
    direction: Direction,
    job: &mut Job,
) -> Result<(Effort, Option<ClientSign>, Vec<f64>)> {
    let iops = [metric::READ_IOPS, metric::WRITE_IOPS][direction as usize];
    let rate = sample.metrics.get(iops).unwrap_or(0.0) * point.block_bytes as f64;
    let sign = client_sign(point, &sample.metrics, &sample.effort.client);
    // A probe runs on the same engine, so its rate already allows for the client.
    let mut effort = sample.effort.clone();
    effort.client = ClientLoad::default();
    job.try_all_reduce((effort, sign, vec![rate]), |all, more| {
        all.0.add_beside(&more.0);
        all.1 = all.1.take().or(more.1);
        all.2.extend(more.2);
    })
}

/// The direction in which rank 0's requests spent more time.
fn direction(sample: &Sample, job: &mut Job) -> Result<Direction> {
    let times = sample
        .account
        .as_ref()
        .map(|account| [&account.reads, &account.writes].map(|it| it.total_seconds()));
    let is_of_writes =
        job.try_all_reduce(times.is_some_and(|[reads, writes]| writes > reads), |_, _| ())?;
    Ok(if is_of_writes { Direction::Writes } else { Direction::Reads })
}

pub fn diagnose(bench: &Bench, point: &Point, sample: &Sample, job: &mut Job) -> Result<()> {
    let direction = direction(sample, job)?;
    let (effort, client, rates) = of_all_hosts(point, sample, direction, job)?;
    let subject = Subject {
        bytes_per_second: Some(rates.iter().sum()),
        used_cache: sample.used_cache,
        client,
        unless_client: effort.pace.speed_change().map(Finding::unsteady),
        concurrency: Some(Knob {
            arguments: &["--queue-depth", ""],
            value: point.queue_depth,
            most: MOST_DEPTH,
        }),
        request_size: Some(&["--block-size", ""]),
        ..Subject::new(point.pattern.name(), &effort, direction)
    };
    let mut rig = RawRig { bench, point, direction, probes: 0 };
    let rig = sample.account.is_some().then_some(&mut rig as &mut dyn Rig);
    job.diagnose(&subject, rig).map(drop)
}

struct RawRig<'a> {
    bench: &'a Bench<'a>,
    point: &'a Point,
    direction: Direction,
    probes: u64,
}

impl RawRig<'_> {
    fn is_possible(&self, point: &Point, job: &Job) -> bool {
        let threads = job.share.threads().filter(|_| point.engine == Engine::Psync);
        self.bench.accesses(point).iter().all(|access| access.check(point).is_ok())
            && job.share.available_memory().is_none_or(|memory| buffer_bytes(point) <= memory / 4)
            && threads.is_none_or(|threads| point.in_flight() <= threads / 2)
    }
}

impl Rig for RawRig<'_> {
    fn prepare(&mut self, _: f64, job: &mut Job) -> Result<Option<Shape>> {
        let Point { engine, block_bytes, .. } = *self.point;
        let devices = || self.bench.accesses(self.point).iter().map(|access| &access.device);
        let least = devices().map(|device| device.block_bytes).max().unwrap_or(1);
        // Holes are read faster than any cache is.
        let is_readable = !self.bench.options.writes(self.point.pattern)
            && !job.record.has_warning(Code::Unfilled);
        let shape = Shape {
            request_bytes: block_bytes,
            least_request_bytes: least.max(block_bytes.min(LEAST_BLOCK_BYTES)),
            most_request_bytes: 4 * block_bytes,
            split_bytes: Some(MIB).filter(|_| engine.reach() == Reach::Kernel),
            is_split_known: engine.reach() != Reach::Kernel,
            is_buffered: false,
            opens_files: false,
            used_bytes: if is_readable && self.bench.options.io_mode == IoMode::Direct {
                devices().map(|it| it.bytes).sum()
            } else {
                0
            },
            least_working_set_bytes: 2 * block_bytes * self.point.all_queues(),
            unused_bytes: 0,
        };
        job.try_all_reduce(Some(shape).filter(|_| engine != Engine::Null), |_, _| ())
    }

    fn run(
        &mut self,
        stage: &str,
        setting: &Setting,
        job: &mut Job,
    ) -> Result<Option<diagnosis::Sample>> {
        let queue_depth = (setting.depth / self.point.all_queues()).clamp(1, MOST_DEPTH);
        let point = Point { queue_depth, block_bytes: setting.request_bytes, ..self.point.clone() };
        if !job.try_all_reduce(self.is_possible(&point, job), |all, more| *all &= more)? {
            return Ok(None);
        }
        self.bench.evict(&point);
        self.probes += 1;
        let mut stretch = Stretch {
            // A probe that began where the last one did could be served by a cache.
            order: if point.pattern.is_random() {
                Order::Random
            } else {
                Order::SequentialFromAnywhere
            },
            seed: seed::derive(
                seed::derive(!self.bench.options.seed, self.probes),
                job.comm.rank() as u64,
            ),
            warm_up_seconds: setting.seconds / 4.0,
            seconds: setting.seconds * 3.0 / 4.0,
            most_bytes: u64::MAX,
        };
        if let WorkingSet::Warmed(bytes) = setting.working_set {
            stretch.most_bytes = (bytes / point.devices).next_multiple_of(point.block_bytes);
            let seconds = setting.warming_seconds;
            let warming =
                Stretch { order: Order::Sequential, warm_up_seconds: 0.0, seconds, ..stretch };
            self.bench.measure_natively(stage, &point, warming, job)?.1?;
        }
        let sample = if setting.only_host.is_none_or(|rank| rank == job.comm.rank()) {
            let (sample, result) = self.bench.measure_natively(stage, &point, stretch, job)?;
            result.map(|()| sample)?
        } else {
            job.meet_workers().map(|()| Sample::default())?
        };
        let (effort, client, bytes_per_second) =
            of_all_hosts(&point, &sample, self.direction, job)?;
        let depth = point.in_flight();
        Ok(Some(diagnosis::Sample {
            effort,
            client,
            depth,
            bytes_per_second,
            opens_per_second: 0.0,
        }))
    }
}
