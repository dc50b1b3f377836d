//! The training benchmark's plans.

mod dataset;
mod pace;
mod presets;
mod sizing;
mod tokens;
mod workload;

pub use dataset::{Dataset, Format};
pub use presets::{Selection, origin_of_pace};
pub use sizing::{Datasize, RequiredFiles};
pub use workload::{KEYS, Loader, RECORDS_BUFFERED, Workload};

use super::checkpoints::plan::Checkpoints;
use feedbench_core::{Error, Result};
use feedbench_harness::listing::Patterns;
use feedbench_plan::Destination;
use feedbench_plan::keys::{in_range, positive_seconds};
use feedbench_plan::{IoMode, Location, Storage, StorageOptions};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const MOST_ACCELERATORS: u64 = 100_000;
/// Each costs about 200 bytes of memory.
const MOST_READERS: u64 = 4_000_000;
const MOST_RUNS: u64 = 100;
const MOST_WRITERS: u64 = 65_536;
const DEFAULT_TRIAL_SECONDS: f64 = 30.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Datagen {
    pub model: String,
    pub dataset: Dataset,
    pub seed: u64,
    /// Files written at once; by default this follows from the number of cores.
    pub writers: Option<u64>,
    pub storage: Storage,
}

impl Datagen {
    pub fn new(
        workload: Workload,
        storage: StorageOptions,
        seed: u64,
        writers: Option<u64>,
    ) -> Result<Self> {
        if workload.dataset.format == Format::Files {
            return Err(Error::input(
                "dataset.format=files stands for your own files, so there is nothing to generate; \
                 go straight to `training run`",
            ));
        }
        workload.require_shape("datagen")?;
        if let Some(writers) = writers {
            in_range(writers, 1..=MOST_WRITERS).map_err(|error| error.within("--num-processes"))?;
        }
        let storage = resolve_storage(&workload, storage)?;
        Ok(Self { model: workload.model, dataset: workload.dataset, seed, writers, storage })
    }
}

/// What a run and a search have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feed {
    #[serde(flatten)]
    pub workload: Workload,
    pub seed: u64,
    pub verify: bool,
    pub destination: Destination,
    /// The files are read from their device, past the filesystem.
    pub by_extents: bool,
    #[serde(flatten)]
    pub patterns: Patterns,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoints: Option<Box<Checkpoints>>,
    pub storage: Storage,
}

impl Feed {
    pub fn choosing(self, patterns: Patterns) -> Result<Self> {
        if !patterns.is_empty()
            && self.workload.dataset.format != Format::Files
            && !self.workload.takes_own_data()
        {
            return Err(Error::input(
                "--include and --exclude choose among your own files; give --params \
                 dataset.format=files, webdataset, tokens or parquet",
            ));
        }
        patterns.filter().map(|_| Self { patterns, ..self })
    }

    pub fn by_way_of(self, by_extents: bool, destination: Destination) -> Result<Self> {
        let Storage { location, io_mode, .. } = &self.storage;
        if by_extents && (location.paths().len() != 1 || *io_mode != IoMode::Direct) {
            return Err(Error::input(
                "--backend extent needs one local --data-dir, and direct I/O",
            ));
        }
        if destination == Destination::Gpu && *location == Location::Null {
            return Err(Error::input("null:// has no data to copy to a GPU"));
        }
        Ok(Self { by_extents, destination, ..self })
    }

    pub fn new(
        mut workload: Workload,
        storage: StorageOptions,
        seed: u64,
        verify: bool,
    ) -> Result<Self> {
        workload.choose_mapping(&storage)?;
        let storage = resolve_storage(&workload, storage)?;
        if storage.location == Location::Null {
            workload.require_shape("null://")?;
        }
        workload.in_bucket = storage.location.bucket().is_some();
        workload.settle()?;
        if storage.location == Location::Null && verify {
            return Err(Error::input("null:// holds no data for --verify to check"));
        }
        if workload.dataset.format == Format::Files && verify {
            return Err(Error::input("--verify needs a dataset made by `training datagen`"));
        }
        if workload.dataset.format == Format::Files && storage.location == Location::Null {
            return Err(Error::input("dataset.format=files needs a real folder as --data-dir"));
        }
        Ok(Self {
            workload,
            seed,
            verify,
            destination: Destination::Host,
            by_extents: false,
            patterns: Patterns::default(),
            checkpoints: None,
            storage,
        })
    }

    /// Fills in the workload's fields that a stored plan has in other places.
    pub fn restore(&mut self, through_pytorch: bool) {
        self.workload.odirect = self.storage.io_mode == IoMode::Direct;
        self.workload.in_bucket = self.storage.location.bucket().is_some();
        self.workload.through_pytorch = through_pytorch;
    }

    fn check_accelerators(&self, flag: &str, accelerators: u64) -> Result<u64> {
        let most = MOST_ACCELERATORS.min(MOST_READERS / self.workload.read_threads);
        in_range(accelerators, 1..=most).map_err(|error| error.within(flag))
    }
}

fn resolve_storage(workload: &Workload, options: StorageOptions) -> Result<Storage> {
    let by_key = if workload.odirect { IoMode::Direct } else { IoMode::Buffered };
    if workload.was_given("reader.odirect") && options.io_mode.is_some_and(|mode| mode != by_key) {
        return Err(Error::input("--io-mode contradicts reader.odirect; give only one"));
    }
    options.resolve(by_key)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub feed: Feed,
    pub accelerators: u64,
    /// Measured runs. More than one are preceded by a warm-up run.
    pub runs: u64,
    /// Ends each run early.
    pub duration_seconds: Option<f64>,
    pub drop_caches: bool,
    /// `native` or `pytorch`.
    pub loader: String,
    /// The interpreter that has PyTorch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python: Option<PathBuf>,
}

impl Run {
    pub fn new(
        mut feed: Feed,
        accelerators: u64,
        runs: u64,
        duration_seconds: Option<f64>,
        drop_caches: bool,
    ) -> Result<Self> {
        feed.check_accelerators("--num-accelerators", accelerators)?;
        in_range(runs, 1..=MOST_RUNS).map_err(|error| error.within("--runs"))?;
        duration_seconds.map(|seconds| positive_seconds("--duration", seconds)).transpose()?;
        let workload = &mut feed.workload;
        let is_null = feed.storage.location == Location::Null;
        if workload.was_given("dataset.num_files_train") && (is_null || !workload.takes_own_data())
        {
            workload.check_steps(accelerators)?;
        } else if is_null {
            let enough = RequiredFiles::new(workload, accelerators, 0.0).for_batches;
            let enough = enough.max(workload.files_for_verdict(accelerators));
            // There are as many files as it takes, so that a run holds two checkpoints.
            let steps = feed.checkpoints.as_ref().map_or(0, |plan| plan.least_steps(workload));
            let samples = steps.saturating_mul(workload.batch_size);
            let enough = enough.max(workload.files_holding(samples, accelerators));
            workload.dataset.files = workload.dataset.files.max(enough).min(dataset::MOST_FILES);
        }
        Ok(Self {
            feed,
            accelerators,
            runs,
            duration_seconds,
            drop_caches,
            loader: "native".into(),
            python: None,
        })
    }

    pub fn through_pytorch(mut self, python: PathBuf) -> Result<Self> {
        let Feed { workload, storage, verify, by_extents, destination, .. } = &mut self.feed;
        let window = "storage.storage_options.prefetch_window";
        let obstacles = [
            (storage.location.paths().is_empty(), "a folder as --data-dir"),
            (*verify, "no --verify"),
            (*by_extents, "no --backend"),
            (*destination != Destination::Host, "--destination host"),
            (storage.engine != feedbench_plan::Engine::Auto, "no --engine"),
            (workload.was_given("reader.files_in_flight"), "no reader.files_in_flight"),
            (workload.was_given(window) && workload.prefetch_window > 0, "a prefetch_window of 0"),
        ];
        if let Some((_, need)) = obstacles.iter().find(|obstacle| obstacle.0) {
            return Err(Error::input(format!(
                "the workers of --loader pytorch read one file at a time, by plain system calls; \
                 give {need}"
            )));
        }
        workload.through_pytorch = true;
        workload.settle()?;
        Ok(Self { loader: "pytorch".into(), python: Some(python), ..self })
    }

    pub fn warm_up_runs(&self) -> u64 {
        u64::from(self.runs > 1)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search {
    #[serde(flatten)]
    pub feed: Feed,
    pub first_accelerators: u64,
    pub max_accelerators: u64,
    pub trial_seconds: f64,
}

impl Search {
    pub fn new(
        feed: Feed,
        first: Option<u64>,
        most: Option<u64>,
        trial_seconds: Option<f64>,
    ) -> Result<Self> {
        if feed.workload.computation_seconds == 0.0 {
            return Err(Error::input("a search needs a train.computation_time above 0"));
        }
        let most = most.unwrap_or(MOST_ACCELERATORS.min(MOST_READERS / feed.workload.read_threads));
        let max_accelerators = feed.check_accelerators("--max-accelerators", most)?;
        let first_accelerators = in_range(first.unwrap_or(1), 1..=max_accelerators)
            .map_err(|error| error.within("--num-accelerators"))?;
        let usual = DEFAULT_TRIAL_SECONDS.max(shortest_trial_seconds(&feed.workload));
        let trial_seconds = trial_seconds.unwrap_or(usual);
        let search = Self { feed, first_accelerators, max_accelerators, trial_seconds };
        search.check_trial().map(|()| search)
    }

    /// Also for when the workload has yielded to the dataset that was found.
    pub fn check_trial(&self) -> Result<()> {
        let workload = &self.feed.workload;
        let shortest = shortest_trial_seconds(workload);
        if self.trial_seconds >= shortest {
            return Ok(());
        }
        let is_each_step = workload.seconds_between_bursts() == workload.computation_seconds;
        Err(Error::input(format!(
            "a trial must last ten {}; give a --duration of at least {}",
            if is_each_step { "steps" } else { "rounds of reads" },
            feedbench_core::units::show_seconds(shortest)
        )))
    }
}

/// In less, one batch more or less would decide the verdict.
fn shortest_trial_seconds(workload: &Workload) -> f64 {
    10.0 * workload.seconds_between_bursts()
}
