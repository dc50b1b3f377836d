//! One trial: an empty cache, a server, and the reactors that move its objects.

use super::account::{CacheAccount, ServerAccount};
use super::cache::{Cache, Sizes};
use super::desk::Desk;
use super::figures;
use super::folder::Folder;
use super::mover::{Mover, Setting};
use super::request::Source;
use super::server::Server;
use crate::budget::Demand;
use crate::effort::Effort;
use crate::site::Site;
use crate::{Session, owned};
use feedbench_core::units::{KIB, MIB, show_size};
use feedbench_core::{Error, Result, clock};
use feedbench_io::reactor::{Reactors, Totals};
use feedbench_io::{Buffer, BufferPool};
use feedbench_plan::kvcache::{Configuration, Load, Run};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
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

pub fn demand(
    plan: &Run,
    configuration: &Configuration,
    largest_bytes: u64,
    alignment: usize,
) -> Demand {
    let (workers, direct) = (configuration.workers(), plan.storage.is_unbuffered());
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
pub fn seed_of(plan: &Run, session: &Session) -> u64 {
    plan.seed.wrapping_add(session.fleet.rank() as u64)
}

/// What a trial measured, even if it failed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub seconds: f64,
    /// While the clock ran.
    pub read_bytes: u64,
    pub server: ServerAccount,
    pub cache: CacheAccount,
    /// By their metrics' names; of several hosts, the worst one's.
    pub percentiles: BTreeMap<String, f64>,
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
        for (name, seconds) in more.percentiles {
            let worst = self.percentiles.entry(name).or_default();
            *worst = worst.max(seconds);
        }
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
    transfer_bytes: u64,
}

impl<'a> Bench<'a> {
    pub fn new(
        plan: &'a Run,
        configuration: &'a Configuration,
        largest_bytes: u64,
        (site, folder): (&'a Site, &'a Folder),
        session: &mut Session,
    ) -> Result<Self> {
        let demand = demand(plan, configuration, largest_bytes, site.alignment());
        let (reactors, transfer_bytes) =
            (site.reactors(&demand, session)?, demand.buffer_bytes as u64);
        Ok(Self { plan, configuration, site, folder, reactors, transfer_bytes })
    }

    pub fn pause(&mut self, stage: String, session: &mut Session) -> Result<()> {
        session.pause(stage, self.plan.pause_seconds, &mut self.reactors)
    }

    fn memory_blocks(&self, session: &mut Session) -> Result<Vec<Buffer>> {
        let bytes = if self.site.root().is_some() { self.configuration.memory_bytes } else { 0 };
        let each = (bytes / MEMORY_BLOCKS).next_power_of_two().clamp(4 * KIB, MIB);
        let (count, mut blocks) = (bytes.div_ceil(each) as usize, Vec::new());
        while blocks.len() < count {
            if blocks.is_empty() {
                session.begin_stage("preparing the memory tier");
            }
            let more = (count - blocks.len()).min((MEMORY_STRIDE / each) as usize);
            let mut pool = BufferPool::new(more, each as usize).map_err(|error| {
                Error::failed(format!(
                    "cannot get {} for the memory tier: {error}",
                    show_size(bytes as f64)
                ))
            })?;
            blocks.extend((0..more).map(|_| pool.take()));
            session.report(Totals::default(), Some(blocks.len() as f64 / count as f64));
            session.check_interrupt()?;
        }
        Ok(blocks)
    }

    /// The folder must have been prepared. An outer error comes before anything was measured.
    pub fn run(
        &mut self,
        stage: String,
        source: Box<dyn Source>,
        session: &mut Session,
    ) -> Result<(Outcome, Result<()>)> {
        let (plan, configuration) = (self.plan, self.configuration);
        let sizes = Sizes {
            gpu_bytes: configuration.gpu_bytes,
            memory_bytes: configuration.memory_bytes,
            blocks: self.memory_blocks(session)?,
            storage_bytes: self.folder.room.bytes,
            storage_files: self.folder.room.files,
        };
        let cache = Cache::new(sizes, configuration.workers() as usize);
        let (closed_loop, length) =
            (matches!(plan.load, Load::ClosedLoop), clock::from_seconds(plan.trial_seconds));
        let server =
            Server::new(configuration, closed_loop, seed_of(plan, session), length, source, cache);
        let setting = Arc::new(Setting {
            desk: Desk::new(server, self.reactors.wakers()),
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
        let driven = session
            .drive(stage, &mut self.reactors, movers, |_, seconds| seconds / plan.trial_seconds);

        let shared = setting.desk.lock();
        let (idle_files, sizes): (Vec<u64>, Vec<u64>) =
            shared.server.cache.idle_files().take(FILES_CHECKED).unzip();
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
        own.percentiles =
            figures::percentiles(&own).filter_map(|(name, time)| Some((name, time?))).collect();
        session
            .note_delay("request_p95_seconds", own.percentiles.get("request_p95_seconds").copied());
        let outcome = Outcome { effort: driven.effort, ..session.combine(own, Outcome::add_host) };
        Ok((outcome, driven.result.and(session.trouble())))
    }
}
