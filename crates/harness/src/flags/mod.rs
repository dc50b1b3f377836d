//! Flags that mean the same under every command.

mod hosts;
mod output;
mod targets;

pub use hosts::{
    HostFlags, LAUNCHED_FLAG, Mpirun, Placing, USUAL_HOST_TIMEOUT, is_this_host, named_hosts,
    usual_launcher,
};
pub use output::{OME_HEADING, Output, OutputFlags};
pub use targets::{ConfigFlags, TargetFlags};

use crate::diagnosis::Probing;
use clap::{Args, ValueEnum};
use feedbench_core::{Error, Result, units};
use feedbench_gpu::Source as TelemetrySource;
use feedbench_plan::foreign::dlio;
use feedbench_plan::settings::{self, Setting};
use feedbench_plan::uri::{DATA_VARIABLE, Destination, Parameters, Uri};
use feedbench_plan::{BucketAccess, Engine, IoMode, StorageOptions};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// What the user is told while the flags are resolved.
pub enum Remark {
    /// Says how the command line was understood.
    Note(String),
    Warning(String),
    Plain(String),
}

/// A folder, with or without its flag.
#[derive(Args)]
pub struct FolderFlags {
    /// A folder on the storage under test
    #[arg(value_name = "DIR")]
    dir: Option<PathBuf>,
    /// The folder on the storage under test, as an alternative to DIR
    #[arg(long, value_name = "DIR", conflicts_with = "dir")]
    data_dir: Option<PathBuf>,
}

impl FolderFlags {
    pub fn given(self) -> Option<PathBuf> {
        self.dir.or(self.data_dir)
    }
}

#[derive(Args, Clone, Copy, Default)]
#[command(next_help_heading = "Output")]
pub struct Printing {
    /// Print the result as JSON instead of the summary
    #[arg(long)]
    pub json: bool,
    /// Check the options and print the plan, without changing anything
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Diagnosis")]
pub struct DiagnosisFlags {
    /// After the run, probe for the bottleneck for up to 30 s [default: on in a search]
    #[arg(long)]
    diagnose: bool,
    /// Do not probe for the bottleneck, even in a search
    #[arg(long, conflicts_with = "diagnose")]
    no_diagnose: bool,
}

impl DiagnosisFlags {
    pub fn resolve(self, is_search: bool) -> Probing {
        if self.diagnose {
            Probing::Always
        } else if is_search && !self.no_diagnose {
            Probing::AfterShortfall
        } else {
            Probing::Off
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct ResultOptions {
    /// Where each run makes a folder for its result.json [default: results]
    #[arg(long, value_name = "DIR")]
    pub results_dir: Option<PathBuf>,
    /// Name of this run's result folder, which must not exist [default: the command and the time]
    #[arg(long, value_name = "NAME", value_parser = folder_name)]
    pub result_folder_name: Option<String>,
    /// Your name for the storage under test, saved in the result
    #[arg(long, value_name = "NAME")]
    pub systemname: Option<String>,
    /// A label that tells runs on one storage apart in reports; can be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label, hide_short_help = true)]
    pub labels: Vec<(String, String)>,
    /// Write progress and metrics to this file, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub metrics_file: Option<PathBuf>,
    /// True if a temporary folder may take the place of the default one.
    #[arg(skip)]
    pub may_fall_back: bool,
    #[command(flatten)]
    pub gpu: GpuFlags,
    #[command(flatten)]
    pub output: OutputFlags,
}

#[derive(Args, Clone, Copy, Default)]
#[command(next_help_heading = "GPU")]
pub struct GpuFlags {
    /// Index of the GPU that receives reads and is sampled for telemetry
    #[arg(long = "gpu", value_name = "N", default_value_t = 0, hide_short_help = true)]
    pub index: u32,
    /// Sample GPU telemetry during the run, from auto, dcgm or nvml
    #[arg(long, value_name = "SOURCE", hide_short_help = true, value_parser = TelemetrySource::from_str)]
    pub gpu_telemetry: Option<TelemetrySource>,
    /// Measure the GPU link's bandwidth with nvbandwidth before the run
    #[arg(long, requires = "gpu_telemetry", hide_short_help = true)]
    pub link_reference: bool,
}

fn folder_name(text: &str) -> Result<String> {
    if matches!(text, "" | "." | "..") || text.contains('/') {
        return Err(Error::input("give a name, not a path; the path belongs in --results-dir"));
    }
    Ok(text.into())
}

fn label(text: &str) -> Result<(String, String)> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    match text.split_once('=').filter(|(key, _)| !key.is_empty() && key.chars().all(is_plain)) {
        Some((key, value)) => Ok((key.into(), value.into())),
        None => {
            Err(Error::input("give KEY=VALUE, with a key of letters, digits, '_', '.' and '-'"))
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Requirement {
    /// The workload's threshold or target was met
    Pass,
    /// The run followed every rule of MLPerf's OPEN division, including any threshold
    Open,
    /// The run followed every rule of MLPerf's CLOSED division
    Closed,
}

/// Clap takes a `Vec` for a repeated flag, so one list needs another name.
pub type CpuList = Vec<usize>;

#[derive(Args)]
#[command(next_help_heading = "I/O")]
pub struct EngineFlags {
    /// I/O engine: auto, io-uring or threads
    #[arg(long, default_value = "auto", value_parser = Engine::from_str)]
    engine: Engine,
    /// direct, or buffered through the page cache [default: buffered for checkpointing and kvcache, else direct]
    #[arg(long, value_name = "MODE", value_parser = IoMode::from_str)]
    io_mode: Option<IoMode>,
    /// Fail if an I/O request takes longer than this [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    io_timeout: Option<f64>,
    /// Number of CPUs to use [default: all]
    #[arg(long, value_name = "N")]
    cpus: Option<usize>,
    /// CPUs to use, such as 0-3,8; an I/O thread is pinned to each
    #[arg(long, value_name = "LIST", conflicts_with = "cpus", value_parser = feedbench_host::cpus::parse_list)]
    cpu_list: Option<CpuList>,
    /// Memory limit for I/O buffers [default: a quarter of available memory]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_size)]
    buffer_memory: Option<u64>,
    #[command(flatten)]
    bucket: BucketFlags,
}

#[derive(Args)]
pub struct BucketFlags {
    /// Endpoint of the bucket under test; repeat it to spread the load [default: --storage-endpoint]
    #[arg(long, value_name = "URL")]
    data_endpoint: Vec<String>,
    /// A setting or credential of the bucket under test [default: --parameter]
    #[arg(long, value_name = "KEY=VALUE", allow_hyphen_values = true)]
    data_parameter: Vec<String>,
}

impl BucketFlags {
    /// Borrows what is not given from the output's flags, unless those serve another provider.
    pub fn resolve(
        self,
        data_dirs: &[PathBuf],
        output: Option<&OutputFlags>,
        remarks: &mut Vec<Remark>,
    ) -> Result<BucketAccess> {
        let parameters = Parameters::parse("--data-parameter", &self.data_parameter)?;
        let parameters = parameters.or_variables(DATA_VARIABLE, |name| std::env::var(name).ok());
        let has_own = parameters != Parameters::default();
        let mut access = BucketAccess { endpoints: self.data_endpoint, parameters };
        let uri = data_dirs.first().and_then(|dir| Uri::without_credentials(dir.to_str()?).ok());
        let Some(uri) = uri else { return Ok(access) };
        let destination =
            output.map(OutputFlags::resolve).transpose()?.flatten().map(|found| found.destination);
        let shares_flags = match &destination {
            Some(Destination::Bucket(bucket)) => bucket.scheme() == uri.scheme(),
            Some(Destination::Release(_)) => false,
            _ => true,
        };
        let borrowed = output.map(OutputFlags::parameters).transpose()?.unwrap_or_default();
        let is_only_user = destination.is_none() && !has_own;
        let warnings = uri.warnings(if is_only_user { &borrowed } else { &access.parameters });
        remarks.extend(warnings.into_iter().map(Remark::Warning));
        if !has_own {
            access.parameters = borrowed;
        }
        if let Some(output) = output.filter(|_| shares_flags && access.endpoints.is_empty()) {
            access.endpoints.clone_from(&output.storage_endpoint);
        }
        Ok(access)
    }
}

impl EngineFlags {
    pub fn with_dirs(
        self,
        data_dirs: Vec<PathBuf>,
        results: &ResultOptions,
        remarks: &mut Vec<Remark>,
    ) -> Result<StorageOptions> {
        Ok(StorageOptions {
            access: self.bucket.resolve(&data_dirs, Some(&results.output), remarks)?,
            data_dirs,
            engine: self.engine,
            io_mode: self.io_mode,
            io_timeout_seconds: self.io_timeout,
            cpus: self.cpus,
            cpu_list: self.cpu_list,
            buffer_memory_bytes: self.buffer_memory,
        })
    }
}

#[derive(Args)]
pub struct Overrides {
    /// Override a setting of the preset (the manual lists the keys); can be repeated
    #[arg(long, short, value_name = "KEY=VALUE", num_args = 1.., value_parser = settings::from_param)]
    pub params: Vec<Setting>,
    /// A YAML file that overrides the preset or defines your own model
    #[arg(long, short, value_name = "FILE")]
    config_file: Option<PathBuf>,
}

impl Overrides {
    /// Returns the layers above the preset, in feedbench's terms: DLIO's defaults if the file is one
    /// of its workloads, the file's settings, and the flags'.
    pub fn in_dlios_terms(
        self,
        benchmark: dlio::Benchmark,
        remarks: &mut Vec<Remark>,
    ) -> Result<[Vec<Setting>; 3]> {
        let file = self.read_file()?;
        let is_workload = dlio::is_workload(&file);
        dlios_layers([file, self.params], is_workload, benchmark, remarks)
    }

    pub fn read_file(&self) -> Result<Vec<Setting>> {
        let Some(path) = &self.config_file else { return Ok(Vec::new()) };
        settings::from_file(&read_settings_file("--config-file", path)?, &path.to_string_lossy())
    }
}

/// As `Overrides::in_dlios_terms`, for settings of a file and of flags that have been read.
pub fn dlios_layers(
    [file, params]: [Vec<Setting>; 2],
    is_workload: bool,
    benchmark: dlio::Benchmark,
    remarks: &mut Vec<Remark>,
) -> Result<[Vec<Setting>; 3]> {
    let mut adapt = |settings| {
        let (kept, notes) = dlio::adapt(settings, benchmark)?;
        remarks.extend(notes.into_iter().map(Remark::Note));
        Ok(kept)
    };
    let file: Vec<_> = adapt(file)?;
    let params = adapt(params)?;
    let defaults = is_workload.then(|| dlio::defaults(file.iter().chain(&params), benchmark));
    Ok([defaults.unwrap_or_default(), file, params])
}

/// Reads no more than shows that a file is too large.
pub fn read_settings_file(flag: &str, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| {
            file.take(feedbench_plan::syntax::LARGEST_FILE_BYTES + 1).read_to_end(&mut bytes)
        })
        .map_err(|error| Error::input(format!("cannot read {flag} {}: {error}", path.display())))?;
    Ok(bytes)
}
