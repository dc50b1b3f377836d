//! The flags of `feedbench dataset`.

use super::Plan;
use super::plan::{Backend, Generate, Load, Shape};
use clap::{Args, Parser};
use feedbench_core::{Result, units};
use feedbench_harness::flags::{
    DiagnosisFlags, EngineFlags, Printing, Remark, ResultOptions, read_settings_file,
};
use feedbench_harness::listing::Patterns;
use feedbench_harness::{Flags, Invocation};
use feedbench_plan::DEFAULT_SEED;
use feedbench_plan::io::{DeviceConfig, Engine, pci_address};
use feedbench_plan::{Destination, IoMode};
use std::path::PathBuf;
use std::str::FromStr;

/// Dataset loading: which I/O path gets files into host or GPU memory fastest?
#[derive(Parser)]
pub enum Command {
    /// Write a dataset of the AiSIO storage benchmarks; run it again to resume
    #[command(
        after_help = "Example:\n  feedbench dataset generate --preset imagenetish --scale 0.1 --data-dir /mnt/storage"
    )]
    Generate(GenerateFlags),
    /// Load shuffled batches of whole files, through one back end or several in turn
    #[command(
        after_help = "Example:\n  feedbench dataset load --data-dir /mnt/storage/imagenetish --backend posix,io-uring"
    )]
    Load(LoadFlags),
}

#[derive(Args)]
pub struct GenerateFlags {
    /// imagenetish, tiktokish, filesize8gib, or a dataset in --config-file [default: every dataset in --config-file]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    preset: Vec<String>,
    /// A TOML file with [datasets.NAME], as the AiSIO benchmarks use; can be repeated
    #[arg(long, short, value_name = "FILE")]
    config_file: Vec<PathBuf>,
    /// Folder in which each dataset gets a subfolder of its name [default: the dataset's path in --config-file]
    #[arg(long, value_name = "DIR")]
    data_dir: Vec<PathBuf>,
    /// Fraction of the dataset's classes to generate, such as 0.1
    #[arg(long, value_name = "F", default_value = "1", value_parser = units::parse_number)]
    scale: f64,
    /// Number of files to write at once [default: 16 per core]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    num_processes: Option<u64>,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

#[derive(Args)]
pub struct LoadFlags {
    /// Folder to load files from, including its subfolders
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    patterns: Patterns,
    /// posix, io-uring, extent or cufile; aisio-cpu, aisio-gpu and aisio-p2p run the filperf program [default: io-uring, or posix if io_uring is forbidden]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = Backend::from_str)]
    backend: Vec<Backend>,
    /// Number of files in a batch
    #[arg(long, value_name = "N", default_value = "1024", value_parser = units::parse_count)]
    batch_size: u64,
    /// Number of batches to load [default: one pass over all files]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    batches: Option<u64>,
    /// Memory to load the files into: host or gpu
    #[arg(long, value_name = "MEMORY", default_value = "host", value_parser = Destination::from_str)]
    destination: Destination,
    /// Check every byte against what `dataset generate` wrote, or else against a plain read
    #[arg(long)]
    verify: bool,
    /// Random seed for the order of the files
    #[arg(long, default_value_t = DEFAULT_SEED)]
    seed: u64,
    /// direct, or buffered through the page cache; for posix and io-uring
    #[arg(long, value_name = "MODE", default_value = "direct", value_parser = IoMode::from_str)]
    io_mode: IoMode,
    /// Requests in flight per CPU
    #[arg(long, value_name = "N", default_value = "128", value_parser = units::parse_count)]
    queue_depth: u64,
    /// Number of CPUs that load files; the posix back end always uses one
    #[arg(long, value_name = "N", default_value_t = 1)]
    cpus: usize,
    /// Empty the whole host's page and inode caches before each back end (needs root)
    #[arg(long)]
    drop_caches: bool,
    /// Fail if an I/O request takes longer than this
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = units::parse_seconds)]
    io_timeout: f64,
    /// Engine for extent reads: psync, io-uring[-polled], passthrough[-polled] or userspace [default: depends on the device]
    #[arg(long, default_value = "auto", hide_default_value = true, help_heading = "Extents", value_parser = Engine::from_str)]
    engine: Engine,
    /// Extent map to use; it is created if missing, and refused if stale
    #[arg(long, value_name = "FILE", help_heading = "Extents")]
    extent_map: Option<PathBuf>,
    /// The block device, NVMe namespace or PCI address of a filesystem that is not mounted
    #[arg(long, value_name = "TARGET", help_heading = "Extents")]
    device: Option<String>,
    /// Largest file size to pass to filperf [default: from the extent map, or filperf's own]
    #[arg(long, value_name = "SIZE", help_heading = "Extents", value_parser = units::parse_size)]
    max_file_size: Option<u64>,
    #[command(flatten)]
    diagnosis: DiagnosisFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

impl Flags for Command {
    type Plan = Plan;

    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        match self {
            Self::Generate(flags) => {
                let mut defined = Vec::new();
                for path in flags.config_file.iter().rev() {
                    let found = Shape::from_file(&read_settings_file("--config-file", path)?);
                    defined.extend(found.map_err(|error| error.within(path.display()))?);
                }
                let storage = flags.engine.with_dirs(flags.data_dir, &flags.results, remarks)?;
                let plan = Generate::new(
                    &flags.preset,
                    defined,
                    flags.scale,
                    flags.num_processes,
                    storage,
                )?;
                Ok(Invocation::new(Plan::Generate(plan), flags.printing, Some(flags.results)))
            }
            Self::Load(flags) => {
                let mut backends = flags.backend;
                if let (Err(why), [], None) =
                    (feedbench_io::local::uring_availability(), &backends[..], &flags.extent_map)
                {
                    remarks.push(Remark::Plain(format!(
                        "Back end: posix (io_uring is unavailable: {why})"
                    )));
                    backends.push(Backend::Posix);
                }
                let plan = Load {
                    data_dir: flags.data_dir,
                    patterns: flags.patterns,
                    backends,
                    batch_size: flags.batch_size,
                    batches: flags.batches,
                    seed: flags.seed,
                    verify: flags.verify,
                    destination: flags.destination,
                    io_mode: flags.io_mode,
                    queue_depth: flags.queue_depth,
                    cpus: flags.cpus,
                    drop_caches: flags.drop_caches,
                    io_timeout_seconds: flags.io_timeout,
                    engine: flags.engine,
                    extent_map: flags.extent_map,
                    max_file_bytes: flags.max_file_size,
                    device: flags.device.map(|name| pci_address(&name).unwrap_or(name)),
                    blacklist: DeviceConfig::from_environment(|name| std::env::var(name).ok())?
                        .blacklist,
                };
                Ok(Invocation::new(
                    Plan::Load(plan.checked()?),
                    flags.printing,
                    Some(flags.results),
                )
                .probing(flags.diagnosis.resolve(false)))
            }
        }
    }
}
