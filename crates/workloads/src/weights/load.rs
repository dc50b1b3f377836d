//! One load of a model from a cold cache, and what limited it.

use super::lanes::{self, Lane, Layout};
use super::loader::Loader;
use super::metric;
use super::model::Model;
use super::plan::{MOST_CONCURRENCY, Run};
use super::reader::{Load, Reader};
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::{Cause, Code, Phase};
use feedbench_core::stats::ratio;
use feedbench_core::units::{KIB, show_plural, show_rate, show_seconds, show_size};
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::budget::Demand;
use feedbench_harness::diagnosis::{Direction, FileRig, Knob, Subject};
use feedbench_harness::effort::Effort;
use feedbench_harness::evidence::{FILES_SAMPLED, Meters};
use feedbench_harness::site::Site;
use feedbench_io::local::views::Views;
use feedbench_io::reactor::{Reactors, Totals};
use feedbench_plan::{IoMode, Storage};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What the kernel usually reads around a page fault.
const FAULT_BYTES: u64 = 128 * KIB;

/// One load, on all hosts that took part.
pub struct Loaded {
    pub seconds: f64,
    /// The part of that which went to reading the shards' headers.
    pub header_seconds: f64,
    hosts: u64,
    storage_bytes: Option<u64>,
    pub effort: Effort,
    pub used_cache: bool,
    pub is_by_client: bool,
}

impl Loaded {
    pub fn bytes_per_second(&self) -> Option<f64> {
        ratio(self.effort.tally.totals.read_bytes as f64, self.seconds)
    }

    /// The time for a model of so many bytes, and so many times the shards. The headers' part of it
    /// grows with the shards, and the rest with the bytes.
    pub fn extrapolated(&self, bytes: f64, shard_factor: f64) -> Option<f64> {
        let factor = ratio(bytes, self.effort.tally.totals.read_bytes as f64)?;
        Some(self.header_seconds * shard_factor + (self.seconds - self.header_seconds) * factor)
    }

    pub fn phase(&self, kind: &str, loader: Loader, job: &Job) -> Phase {
        let rate =
            self.bytes_per_second().map_or(String::new(), |rate| format!(", {}", show_rate(rate)));
        let place =
            (job.comm.size() > 1).then(|| format!(" on {}", show_plural(self.hosts, "host")));
        job.notice(format!(
            "{loader}{}: {}{rate}",
            place.unwrap_or_default(),
            show_seconds(self.seconds)
        ));
        let metrics =
            (self.effort.metrics().only(&[metric::CPU_CORES, metric::CPU_SECONDS_PER_GIB]))
                .with(metric::LOAD_SECONDS, self.seconds)
                .with(metric::HEADER_SECONDS, Some(self.header_seconds).filter(|&it| it > 0.0))
                .with(metric::LOADING_HOSTS, self.hosts)
                .with(metric::READ_BYTES, self.effort.tally.totals.read_bytes)
                .with(metric::READ_BYTES_PER_SECOND, self.bytes_per_second())
                .with(metric::STORAGE_BYTES, self.storage_bytes)
                .with(metric::FLATTERED, u64::from(self.used_cache))
                .with(metric::LIMITED_BY_CLIENT, u64::from(self.is_by_client));
        Phase {
            kind: kind.into(),
            name: loader.to_string(),
            counted: true,
            seconds: self.seconds,
            metrics,
        }
    }
}

pub struct Runner {
    model: Arc<Model>,
    buffered: Site,
    /// It is buffered too, unless it has been opened for direct I/O.
    direct: Site,
    ranks: u64,
    concurrency: Option<u64>,
}

impl Runner {
    pub fn new(model: Model, site: Site, plan: &Run) -> Self {
        let Run { tensor_parallel: ranks, concurrency, .. } = *plan;
        Self { model: Arc::new(model), direct: site.clone(), buffered: site, ranks, concurrency }
    }

    pub fn open_for_direct_io(&mut self, storage: &Storage, job: &mut Job) -> Result<()> {
        if self.files().is_empty() {
            return Ok(());
        }
        let first = &self.model.shards[0].name;
        let mut direct =
            Site::open(&Storage { io_mode: IoMode::Direct, ..storage.clone() }, first, job)?;
        direct.holds_generated_data = self.buffered.holds_generated_data;
        direct.check_reading(Path::new(first), job).map_err(|error| {
            Error::input(error.to_string().replace("; give --io-mode buffered", ""))
        })?;
        self.direct = direct;
        Ok(())
    }

    pub fn copy_to_gpu(&mut self, job: &Job) -> Result<()> {
        self.buffered.copy_to_gpu(false, job)?;
        self.direct.take_gpu_of(&self.buffered);
        Ok(())
    }

    fn layout(&self) -> Layout<'_> {
        let is_bucket = self.buffered.is_bucket();
        Layout { model: &self.model, ranks: self.ranks, concurrency: self.concurrency, is_bucket }
    }

    fn site(&self, loader: Loader) -> &Site {
        if loader.bypasses_cache() { &self.direct } else { &self.buffered }
    }

    fn mount(&self) -> Option<&Path> {
        self.buffered.root().filter(|_| !self.buffered.is_bucket())
    }

    /// The shards' paths, if they lie on a filesystem.
    fn files(&self) -> Vec<PathBuf> {
        self.model.shards.iter().filter_map(|shard| Some(self.mount()?.join(&shard.name))).collect()
    }

    pub fn prepare(&self, loaders: &[Loader], job: &mut Job) -> Result<()> {
        // The kernel cannot evict what it has yet to write, as of a model that was just fetched.
        let files = self.files();
        job.begin_stage("syncing the model");
        job.flushing(move || {
            files
                .iter()
                .for_each(|path| drop(std::fs::File::open(path).and_then(|it| it.sync_data())))
        })?;
        let bytes = self.model.file_bytes();
        let is_cached = self.mount().is_some() && loaders.iter().any(|it| !it.bypasses_cache());
        if let Some(memory) =
            job.share.available_memory().filter(|&memory| is_cached && bytes > memory)
        {
            let [bytes, memory] = [bytes, memory].map(|size| show_size(size as f64));
            let message = format!(
                "The model's {bytes} do not fit this host's {memory} of available memory. Ranks and \
                 prefetching share it through the page cache, and may read parts of it again."
            );
            job.warn(Code::ExceedsMemory, message);
        }
        if self.ranks > 1 && self.model.tensors().all(|tensor| tensor.cut.is_none()) {
            job.notice(
                "No tensor has a name that tells how ranks divide it, so each rank takes all.",
            );
        }
        Ok(())
    }

    fn reactors(&self, loader: Loader, lanes: &[Lane], job: &mut Job) -> Result<Reactors> {
        let site = self.site(loader);
        let parts = lanes.iter().flat_map(|lane| &lane.parts);
        let largest =
            parts.map(|part| part.transfer_bytes.min(part.range.end - part.range.start)).max();
        let demand = Demand {
            actors: lanes.len() as u64,
            requests_per_actor: lanes.iter().map(|lane| lane.depth).max().unwrap_or(1),
            least_per_actor: 1,
            buffer_bytes: (largest.unwrap_or(1) as usize).next_multiple_of(site.alignment()),
        };
        let Some(root) = self.mount().filter(|_| !loader.bypasses_cache()).map(Path::to_path_buf)
        else {
            return site.reactors(&demand, job);
        };
        let model = self.model.clone();
        let ranks = self.ranks;
        let views = Views(Arc::new(move |name| lanes::resolve(name, (&model, ranks), &root)));
        let engine = ("blocking", "each of a loader's threads makes its own calls and page faults");
        site.blocking_reactors(engine, Arc::new(views), &demand, job)
    }

    /// Loads the model on the first so many hosts, or as much of it as the time allows.
    pub fn load(
        &self,
        loader: Loader,
        hosts: u64,
        time_limit: Nanos,
        job: &mut Job,
    ) -> Result<Loaded> {
        let lanes = self.layout().lanes(loader);
        let mut reactors = self.reactors(loader, &lanes, job)?;
        let files = self.files();
        job.evict(files.len() as u64, |file| files[file as usize].clone())?;
        let site = self.site(loader);
        let sample = files.iter().take(FILES_SAMPLED).cloned().collect();
        let meters = Meters::of_site(site).watching(sample, site.storage().io_mode, true);
        let load = Arc::new(Load {
            model: self.model.clone(),
            prefix: site.prefix(),
            unfinished: lanes.iter().filter(|lane| lane.is_awaited).count().into(),
            time_limit,
            moves_data: self.mount().is_some(),
        });
        let takes_part = (job.comm.rank() as u64) < hosts;
        let shares = reactors.share_out(0..if takes_part { lanes.len() as u64 } else { 0 });
        let reader = |own: std::ops::Range<u64>| {
            Reader::new(load.clone(), lanes[own.start as usize..own.end as usize].into())
        };
        let tasks = shares.map(reader).collect();
        let subject = loader.to_string();
        let seen = |job: &Job| {
            job.record
                .evidence
                .iter()
                .filter(|it| it.subject == format!("{subject} reads"))
                .find_map(|it| it.kernel_bytes)
        };
        let seen_before = seen(job).unwrap_or(0);
        let all = (hosts * self.model.file_bytes()) as f64;
        let measured = job.measure(&subject, meters, |measurement, job| {
            measurement.leave_the_client_unjudged();
            let fraction = |done: Totals, _| done.read_bytes as f64 / all;
            let driven = measurement.drive(
                format!("loading with {loader}"),
                &mut reactors,
                tasks,
                fraction,
                job,
            );
            driven.result?;
            let began = driven.tasks.iter().filter_map(|task| task.began).min().unwrap_or(0);
            let own =
                driven.tasks.iter().filter_map(|task| task.ended).max().unwrap_or(began) - began;
            if hosts == job.comm.size() as u64 {
                job.add_delay(metric::BUSY_SECONDS, own);
            }
            let headers_ended = driven.tasks.iter().filter_map(|task| task.headers_ended).min();
            let own = [own, headers_ended.map_or(0, |ended| ended - began)];
            let slowest = job.try_all_reduce(own, |slowest, more| *slowest = more.max(*slowest))?;
            Ok((slowest, driven.effort))
        });
        let used_cache = measured.used_cache();
        let ([time, header_time], effort) = measured.result?;
        Ok(Loaded {
            seconds: clock::seconds(time),
            header_seconds: clock::seconds(header_time),
            hosts,
            storage_bytes: seen(job).map(|after| after - seen_before),
            is_by_client: site.client_sign(&effort).is_some_and(|sign| sign.is_saturation()),
            effort,
            used_cache,
        })
    }

    pub fn diagnose(
        &self,
        loader: Loader,
        effort: &Effort,
        used_cache: bool,
        job: &mut Job,
    ) -> Result<Cause> {
        let site = self.site(loader);
        let name = loader.to_string();
        let layout = self.layout();
        let knob = |value| Knob { arguments: &["--concurrency="], value, most: MOST_CONCURRENCY };
        let subject = Subject {
            used_cache,
            client: site.client_sign(effort),
            cut: job.concurrency_cut(),
            concurrency: layout.concurrency(loader).map(knob),
            ..Subject::new(&name, effort, Direction::Reads)
        };
        let sizes = layout
            .lanes(loader)
            .into_iter()
            .flat_map(|lane| lane.parts)
            .map(|part| part.transfer_bytes);
        let request_bytes = if loader.maps() { None } else { sizes.max() };
        let files: Vec<_> =
            self.model.shards.iter().map(|it| (it.name.clone(), it.file_bytes)).collect();
        let mut rig =
            FileRig::reading(site, Arc::new(files), request_bytes.unwrap_or(FAULT_BYTES), true);
        job.diagnose(&subject, Some(&mut rig))
    }
}
