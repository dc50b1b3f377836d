//! The flags of `feedbench training`.

use super::Plan;
use super::checkpoints::flags::CheckpointFlags;
use super::plan::{Datagen, Datasize, Feed, Run, Search, Selection, Workload};
use clap::{Args, Parser};
use feedbench_core::{Error, Result, units};
use feedbench_harness::flags::{
    DiagnosisFlags, EngineFlags, HostFlags, Overrides, Placing, Printing, Remark, Requirement,
    ResultOptions, dlios_layers,
};
use feedbench_harness::listing::Patterns;
use feedbench_harness::{Flags, Invocation};
use feedbench_plan::foreign::dlio::{self, Benchmark};
use feedbench_plan::settings::Setting;
use feedbench_plan::storage::names_bucket;
use feedbench_plan::{DEFAULT_SEED, Destination};
use std::path::PathBuf;
use std::str::FromStr;

/// MLPerf Storage's training workloads: size, generate, run, search
#[derive(Parser)]
pub enum Command {
    /// Calculate how many files MLPerf's rules require
    #[command(
        after_help = "Example:\n  feedbench training datasize --model unet3d --num-accelerators 8"
    )]
    Datasize(DatasizeFlags),
    /// Write a dataset; run it again to resume, or to repair missing and short files
    #[command(
        after_help = "Example:\n  feedbench training datagen --model retinanet --data-dir /mnt/storage \\\n    \
                            --params dataset.num_files_train=400000"
    )]
    Datagen(DatagenFlags),
    /// Feed simulated accelerators, and measure how busy they stay
    #[command(
        after_help = "Example:\n  feedbench training run --model retinanet --accelerator-type b200 \\\n    \
                            --num-accelerators 8 --data-dir /mnt/storage"
    )]
    Run(RunFlags),
    /// Find the largest number of accelerators that the storage keeps busy
    #[command(
        after_help = "Example:\n  feedbench training search --model retinanet --data-dir /mnt/storage"
    )]
    Search(SearchFlags),
}

#[derive(Args)]
struct ModelFlags {
    /// unet3d, retinanet, resnet50, cosmoflow, dlrm or flux; or, outside MLPerf, llama3-8b, llama3-70b or videomae
    #[arg(long, short)]
    model: Option<String>,
    /// b200, gb200, mi355, h100, a100 or a5000, as the model allows; or your own, with its batch size and compute time [default: the model's newest]
    #[arg(long, value_name = "TYPE")]
    accelerator_type: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
}

impl ModelFlags {
    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Workload> {
        let layers = self.read_settings()?;
        let is_workload = dlio::is_workload(&layers[0]);
        self.resolve_with(layers, is_workload, remarks)
    }

    /// Those of the file, and those of `--params`.
    fn read_settings(&self) -> Result<[Vec<Setting>; 2]> {
        Ok([self.overrides.read_file()?, self.overrides.params.clone()])
    }

    fn resolve_with(
        self,
        layers: [Vec<Setting>; 2],
        is_dlios_workload: bool,
        remarks: &mut Vec<Remark>,
    ) -> Result<Workload> {
        let [defaults, file, params] =
            dlios_layers(layers, is_dlios_workload, Benchmark::Training, remarks)?;
        let accelerator = self.accelerator_type;
        let workload =
            Selection { model: self.model, accelerator, defaults, file, params }.resolve()?;
        remarks.extend(super::plan::origin_of_pace(&workload.model).map(Remark::Note));
        Ok(workload)
    }
}

#[derive(Args)]
struct DataFlags {
    #[command(flatten)]
    model: ModelFlags,
    /// Storage under test: a folder, a bucket URI or null://; repeat for several mounts of one namespace
    #[arg(long, value_name = "DIR", required = true)]
    data_dir: Vec<PathBuf>,
    /// Random seed for file contents in datagen, and for read order in a run
    #[arg(long, default_value_t = DEFAULT_SEED)]
    seed: u64,
}

#[derive(Args)]
pub struct DatasizeFlags {
    #[command(flatten)]
    model: ModelFlags,
    /// Largest number of accelerators that will run on the dataset
    #[arg(long, visible_alias = "max-accelerators", value_name = "N", default_value = "1", value_parser = units::parse_count)]
    num_accelerators: u64,
    /// Number of client hosts that the accelerators are spread over
    #[arg(long, value_name = "N", default_value = "1", value_parser = units::parse_count)]
    num_client_hosts: u64,
    /// Memory of each client host, in GiB [default: this host's]
    #[arg(long, value_name = "GIB", value_parser = units::parse_number)]
    client_host_memory_in_gb: Option<f64>,
    #[command(flatten)]
    printing: Printing,
}

#[derive(Args)]
pub struct DatagenFlags {
    #[command(flatten)]
    data: DataFlags,
    /// Number of files that each host writes at once [default: 16 per core]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    num_processes: Option<u64>,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Reading")]
struct FeedFlags {
    /// Check every byte read against what datagen wrote
    #[arg(long)]
    verify: bool,
    /// With extent, read files from the device, bypassing XFS or ext4 (needs root)
    #[arg(long, value_name = "NAME", value_parser = ["extent"])]
    backend: Option<String>,
    /// Memory to read into: host or gpu
    #[arg(long, value_name = "MEMORY", default_value = "host", value_parser = Destination::from_str)]
    destination: Destination,
    /// Exit with code 3 unless the result reaches this level
    #[arg(long, value_name = "LEVEL")]
    require: Option<Requirement>,
    #[command(flatten)]
    patterns: Patterns,
    #[command(flatten)]
    checkpoints: CheckpointFlags,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    diagnosis: DiagnosisFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

impl FeedFlags {
    fn invoke(
        self,
        data: DataFlags,
        placing: Placing,
        remarks: &mut Vec<Remark>,
        plan: impl FnOnce(Feed) -> Result<Plan>,
    ) -> Result<Invocation> {
        let written = Some(&self.checkpoints.checkpoint_dir).filter(|dirs| !dirs.is_empty());
        let dirs = [data.data_dir.clone(), written.unwrap_or(&data.data_dir).clone()];
        // The flags of a bucket are for whichever of the two is one.
        let leading = &dirs[usize::from(!names_bucket(&dirs[0]))];
        let mut storage = self.engine.with_dirs(leading.clone(), &self.results, remarks)?;
        let mut layers = data.model.read_settings()?;
        let is_workload = dlio::is_workload(&layers[0]);
        let of_checkpoints = self.checkpoints.take_settings(&mut layers)?;
        if of_checkpoints.is_some() {
            // The reads and the writes have buffers of their own.
            storage.buffer_memory_bytes = storage.buffer_memory_bytes.map(|bytes| bytes / 2);
        }
        let [reading, writing] = storage.for_both(dirs);
        let workload = data.model.resolve_with(layers, is_workload, remarks)?;
        let feed = Feed::new(workload, reading, data.seed, self.verify)?;
        let mut feed = feed.choosing(self.patterns)?;
        if let Some(settings) = of_checkpoints {
            let plan =
                self.checkpoints.resolve(settings, (&feed, writing), &placing.hosts, remarks)?;
            feed.checkpoints = Some(plan.into());
        }
        let plan = plan(feed.by_way_of(self.backend.is_some(), self.destination)?)?;
        let probing = self.diagnosis.resolve(matches!(plan, Plan::Search(_)));
        let invocation = Invocation::new(plan, self.printing, Some(self.results)).probing(probing);
        Ok(Invocation { has_threshold: true, ..invocation.on(placing).requiring(self.require) })
    }
}

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    data: DataFlags,
    /// Total number of accelerators to simulate [default: 1 per host]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    num_accelerators: Option<u64>,
    /// Number of measured runs; 2 or more add a warm-up run. MLPerf requires 5
    #[arg(long, value_name = "N", default_value = "1", value_parser = units::parse_count)]
    runs: u64,
    /// End each run after this long, such as 90s or 5m
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    duration: Option<f64>,
    /// Empty the whole host's page and inode caches before each epoch (needs root)
    #[arg(long)]
    drop_caches: bool,
    /// Data loader; pytorch uses a real DataLoader, as a training job would
    #[arg(long, value_name = "NAME", default_value = "native", value_parser = ["native", "pytorch"])]
    loader: String,
    /// Python interpreter for --loader pytorch [default: python3]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    feed: FeedFlags,
}

#[derive(Args)]
pub struct SearchFlags {
    #[command(flatten)]
    data: DataFlags,
    /// Number of accelerators to try first [default: 1]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    num_accelerators: Option<u64>,
    /// Largest number of accelerators to try
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    max_accelerators: Option<u64>,
    /// The length of each trial [default: 30s, or more for files of many samples]
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    duration: Option<f64>,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    feed: FeedFlags,
}

impl Flags for Command {
    type Plan = Plan;

    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        match self {
            Self::Datasize(flags) => {
                let workload = flags.model.resolve(remarks)?;
                let memory = flags.client_host_memory_in_gb;
                let plan = Datasize::new(
                    workload,
                    flags.num_accelerators,
                    flags.num_client_hosts,
                    memory,
                )?;
                Ok(Invocation::new(Plan::Datasize(plan), flags.printing, None))
            }
            Self::Datagen(DatagenFlags {
                data,
                num_processes,
                hosts,
                engine,
                printing,
                results,
            }) => {
                let storage = engine.with_dirs(data.data_dir, &results, remarks)?;
                let plan =
                    Datagen::new(data.model.resolve(remarks)?, storage, data.seed, num_processes)?;
                Ok(Invocation::new(Plan::Datagen(plan), printing, Some(results))
                    .on(hosts.resolve()?))
            }
            Self::Run(RunFlags {
                data,
                num_accelerators,
                runs,
                duration,
                drop_caches,
                loader,
                python,
                hosts,
                feed,
            }) => {
                let placing = hosts.resolve()?;
                let num_accelerators = num_accelerators.unwrap_or(placing.hosts.least_total());
                feed.invoke(data, placing, remarks, |feed| {
                    let run = Run::new(feed, num_accelerators, runs, duration, drop_caches)?;
                    match (loader.as_str(), python) {
                        ("pytorch", python) => {
                            run.through_pytorch(python.unwrap_or("python3".into()))
                        }
                        (_, Some(_)) => Err(Error::input("--python needs --loader pytorch")),
                        _ => Ok(run),
                    }
                    .map(Plan::Run)
                })
            }
            Self::Search(SearchFlags {
                data,
                num_accelerators,
                max_accelerators,
                duration,
                hosts,
                feed,
            }) => {
                if matches!(feed.require, Some(Requirement::Open | Requirement::Closed)) {
                    return Err(Error::input(
                        "the rules cover `training run`, not a search; give --require pass",
                    ));
                }
                feed.invoke(data, hosts.resolve()?, remarks, |feed| {
                    Search::new(feed, num_accelerators, max_accelerators, duration)
                        .map(Plan::Search)
                })
            }
        }
    }
}
