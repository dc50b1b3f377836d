//! One trial: an empty cache, a server, and the reactors that move its objects.

use super::account::{CacheAccount, ServerAccount};
use super::cache::{Cache, Sizes};
use super::dispatcher::Dispatcher;
use super::figures;
use super::folder::Folder;
use super::metric;
use super::mover::{Mover, Setting};
use super::plan::{Configuration, Run};
use super::request::Source;
use super::server::Server;
use feedbench_core::record::Metrics;
use feedbench_core::units::{KIB, MIB, show_size};
use feedbench_core::{Error, Result, clock};
use feedbench_harness::budget::Demand;
use feedbench_harness::effort::Effort;
use feedbench_harness::measure::Measurement;
use feedbench_harness::site::Site;
use feedbench_harness::{Job, owned};
use feedbench_io::reactor::{Reactors, Totals};
use feedbench_io::{Buffer, BufferPool};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Direct I/O and buckets have no read-ahead, so an object gets several transfers while buffers are free.
const DIRECT_DEPTH: u64 = 8;
const DIRECT_REQUESTS: u64 = 128;
/// The memory tier is cut into about this many blocks, so that rounding wastes little of it.
const MEMORY_BLOCKS: u64 = 1 << 16;
/// Of the memory tier, faulted in between two signs of life.
const MEMORY_STRIDE: u64 = 256 * MIB;
/// How many of the files that were read last are looked for in the page cache.
const FILES_CHECKED: usize = 16;
/// Probes read from at most so many files.
const FILES_PROBED: usize = 1 << 16;

pub fn demand(
    plan: &Run,
    configuration: &Configuration,
    largest_bytes: u64,
    alignment: usize,
) -> Demand {
    let workers = configuration.workers();
    let direct = plan.storage.is_unbuffered();
    let transfer_bytes = plan
        .storage
        .write_size(configuration.transfer_bytes, largest_bytes)
        .min(largest_bytes.next_multiple_of(4 * KIB));
    Demand {
        actors: workers,
        requests_per_actor: if direct {
            (DIRECT_REQUESTS / workers).clamp(1, DIRECT_DEPTH)
        } else {
            1
        },
        least_per_actor: 0,
        buffer_bytes: (transfer_bytes as usize).next_multiple_of(alignment),
    }
}

/// Each host has users of its own.
pub fn seed_of(plan: &Run, job: &Job) -> u64 {
    plan.seed.wrapping_add(job.comm.rank() as u64)
}

/// What a trial measured, even if it failed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub seconds: f64,
    /// While the clock ran.
    pub read_bytes: u64,
    pub server: ServerAccount,
    pub cache: CacheAccount,
    /// Of several hosts, each is the worst one's.
    pub percentiles: Metrics,
    #[serde(skip)]
    pub effort: Effort,
    /// Some files that were closed and evicted, and how much of them the page cache still held.
    pub checked_bytes: u64,
    pub cached_bytes: Option<u64>,
}

impl Outcome {
    fn add_host(&mut self, more: Self) {
        self.seconds = self.seconds.max(more.seconds);
        self.read_bytes += more.read_bytes;
        self.server.add(&more.server);
        self.cache.add(&more.cache);
        self.percentiles.keep_largest(&more.percentiles);
        self.checked_bytes += more.checked_bytes;
        self.cached_bytes =
            self.cached_bytes.into_iter().chain(more.cached_bytes).reduce(|a, b| a + b);
    }
}

pub struct Bench<'a> {
    pub plan: &'a Run,
    pub configuration: &'a Configuration,
    site: &'a Site,
    folder: &'a Folder,
    reactors: Reactors,
    pub transfer_bytes: u64,
    /// The serials and sizes of some of the files that the latest trial left.
    pub files_left: Vec<(u64, u64)>,
}

impl<'a> Bench<'a> {
    pub fn new(
        plan: &'a Run,
        configuration: &'a Configuration,
        largest_bytes: u64,
        (site, folder): (&'a Site, &'a Folder),
        job: &mut Job,
    ) -> Result<Self> {
        let demand = demand(plan, configuration, largest_bytes, site.alignment());
        let reactors = site.reactors(&demand, job)?;
        let transfer_bytes = demand.buffer_bytes as u64;
        Ok(Self {
            plan,
            configuration,
            site,
            folder,
            reactors,
            transfer_bytes,
            files_left: Vec::new(),
        })
    }

    pub fn pause(&mut self, stage: String, job: &mut Job) -> Result<()> {
        job.pause(stage, self.plan.pause_seconds, &mut self.reactors)
    }

    fn memory_blocks(&self, job: &mut Job) -> Result<Vec<Buffer>> {
        let bytes = if self.site.root().is_some() { self.configuration.memory_bytes } else { 0 };
        let each = (bytes / MEMORY_BLOCKS).next_power_of_two().clamp(4 * KIB, MIB);
        let count = bytes.div_ceil(each) as usize;
        let mut blocks = Vec::new();
        while blocks.len() < count {
            if blocks.is_empty() {
                job.begin_stage("preparing the memory tier");
            }
            let more = (count - blocks.len()).min((MEMORY_STRIDE / each) as usize);
            let mut pool = BufferPool::new(more, each as usize).map_err(|error| {
                Error::failed(format!(
                    "cannot get {} for the memory tier: {error}",
                    show_size(bytes as f64)
                ))
            })?;
            blocks.extend((0..more).map(|_| pool.take()));
            job.report(Totals::default(), Some(blocks.len() as f64 / count as f64));
            job.check_interrupt()?;
        }
        Ok(blocks)
    }

    /// The folder must have been prepared. An outer error comes before anything was measured.
    pub fn run(
        &mut self,
        stage: String,
        source: Box<dyn Source>,
        measurement: &mut Measurement,
        job: &mut Job,
    ) -> Result<(Outcome, Result<()>)> {
        let plan = self.plan;
        let configuration = self.configuration;
        let sizes = Sizes {
            gpu_bytes: configuration.gpu_bytes,
            memory_bytes: configuration.memory_bytes,
            blocks: self.memory_blocks(job)?,
            storage_bytes: self.folder.room.bytes,
            storage_files: self.folder.room.files,
        };
        let cache = Cache::new(sizes, configuration.workers() as usize);
        let length = clock::from_seconds(plan.trial_seconds);
        let server =
            Server::new(configuration, &plan.load, seed_of(plan, job), length, source, cache);
        let setting = Arc::new(Setting {
            dispatcher: Dispatcher::new(server, self.reactors.wakers()),
            folder: self.folder.prefix(),
            prefix: self.site.prefix(),
            payload_seed: owned::fresh_number(),
            transfer_bytes: self.transfer_bytes,
            depth: if plan.storage.is_unbuffered() { DIRECT_DEPTH as u32 } else { 1 },
            overlaps_writes: !self.site.is_fuse(),
            verify: plan.verify,
        });
        let movers = (0..self.reactors.count())
            .map(|reactor| Mover::new(setting.clone(), reactor))
            .collect();
        let fraction = |_, seconds| seconds / plan.trial_seconds;
        let driven = measurement.drive(stage, &mut self.reactors, movers, fraction, job);

        let shared = setting.dispatcher.lock();
        let (idle_files, sizes): (Vec<u64>, Vec<u64>) =
            shared.server.cache.idle_files().take(FILES_CHECKED).unzip();
        self.files_left = shared.server.cache.stored_files().take(FILES_PROBED).collect();
        let can_tell =
            driven.result.is_ok() && !plan.storage.is_unbuffered() && !idle_files.is_empty();
        let mut own = Outcome {
            seconds: clock::seconds(shared.server.elapsed()),
            read_bytes: shared.read_bytes,
            server: shared.server.account.clone(),
            cache: shared.server.cache.account.clone(),
            checked_bytes: sizes.iter().sum(),
            cached_bytes: can_tell.then(|| self.folder.cached_bytes(&idle_files)).flatten(),
            ..Outcome::default()
        };
        own.percentiles = figures::percentiles(&own);
        job.note_delay(
            metric::REQUEST_P95_SECONDS,
            own.percentiles.get(metric::REQUEST_P95_SECONDS),
        );
        let outcome = Outcome { effort: driven.effort, ..job.all_reduce(own, Outcome::add_host) };
        Ok((outcome, driven.result.and(job.check_hosts())))
    }
}
