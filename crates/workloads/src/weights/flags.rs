//! The flags of `feedbench weights`.

use super::Plan;
use super::loader::Loader;
use super::plan::{Datagen, Datasize, Run};
use clap::{Args, Parser};
use feedbench_core::{Error, Result, units};
use feedbench_harness::flags::{
    DiagnosisFlags, EngineFlags, HostFlags, Printing, Remark, ResultOptions,
};
use feedbench_harness::{Flags, Invocation};
use feedbench_plan::{DEFAULT_SEED, Destination, IoMode};
use std::path::PathBuf;
use std::str::FromStr;

/// Model loading: how long until a server has its weights, and by which loader?
#[derive(Parser)]
pub enum Command {
    /// Calculate a model's size and its number of shards and tensors
    #[command(after_help = "Example:\n  feedbench weights datasize --model deepseek-v3")]
    Datasize(DatasizeFlags),
    /// Write a model as safetensors; run it again to resume, or to repair missing and short files
    #[command(
        after_help = "Example:\n  feedbench weights datagen --model llama3-70b --data-dir /mnt/storage"
    )]
    Datagen(DatagenFlags),
    /// Load a model with each loader from a cold cache, and report the best loader
    #[command(
        after_help = "Example:\n  feedbench weights run --data-dir /mnt/storage --model llama3-70b --tensor-parallel 8",
        mut_arg("io_mode", |flag| flag.hide(true))
    )]
    Run(RunFlags),
}

#[derive(Args)]
struct SizeFlags {
    /// llama3-8b, llama3-70b, llama3-405b, qwen3-235b-a22b, deepseek-v3 or gpt-oss-120b
    #[arg(long, short)]
    model: String,
    /// Shrink every tensor by this factor, such as 0.01
    #[arg(long, value_name = "F", value_parser = units::parse_number)]
    scale: Option<f64>,
}

#[derive(Args)]
pub struct DatasizeFlags {
    #[command(flatten)]
    size: SizeFlags,
    #[command(flatten)]
    printing: Printing,
}

#[derive(Args)]
pub struct DatagenFlags {
    #[command(flatten)]
    size: SizeFlags,
    /// Storage under test: a folder, a bucket URI or null://
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// Random seed for the tensors' contents
    #[arg(long, default_value_t = DEFAULT_SEED)]
    seed: u64,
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
pub struct RunFlags {
    /// A model's folder or file, a folder or Hugging Face cache that holds it, a bucket's URI, or null://
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// Model in --data-dir: one that datagen wrote, a folder, a file, or ORG/NAME in a Hugging Face cache
    #[arg(long, short)]
    model: Option<String>,
    /// Scale factor of a generated model; needed only on null://
    #[arg(long, value_name = "F", value_parser = units::parse_number)]
    scale: Option<f64>,
    /// mmap, prefetch, eager, streamer or direct; give several with commas [default: all that apply]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Loader::from_str)]
    loader: Vec<Loader>,
    /// Number of ranks per host; each rank loads its slice of the tensors
    #[arg(long, value_name = "N", default_value = "1", value_parser = units::parse_count)]
    tensor_parallel: u64,
    /// Reads in flight per host for the streamer and direct loaders [default: 64; on a bucket, 8 per rank for streamer]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    concurrency: Option<u64>,
    /// Number of times to run each loader
    #[arg(long, value_name = "N", default_value = "1", value_parser = units::parse_count)]
    runs: u64,
    /// Memory to read into: host or gpu
    #[arg(long, value_name = "MEMORY", default_value = "host", value_parser = Destination::from_str)]
    destination: Destination,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    engine: EngineFlags,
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
            Self::Datasize(DatasizeFlags { size, printing }) => Ok(Invocation::new(
                Plan::Datasize(Datasize::new(&size.model, size.scale)?),
                printing,
                None,
            )),
            Self::Datagen(flags) => {
                let storage =
                    flags.engine.with_dirs(vec![flags.data_dir], &flags.results, remarks)?;
                let plan = Datagen {
                    size: Datasize::new(&flags.size.model, flags.size.scale)?,
                    seed: flags.seed,
                    storage: storage.resolve(IoMode::Direct)?,
                };
                let invocation =
                    Invocation::new(Plan::Datagen(plan), flags.printing, Some(flags.results));
                Ok(invocation.on(flags.hosts.resolve()?))
            }
            Self::Run(flags) => {
                let storage =
                    flags.engine.with_dirs(vec![flags.data_dir], &flags.results, remarks)?;
                if storage.io_mode.is_some() {
                    return Err(Error::input(
                        "each loader has its own way of reading; give --loader in place of --io-mode",
                    ));
                }
                let run = Run {
                    model: flags.model,
                    scale: flags.scale,
                    is_gguf: false,
                    loaders: flags.loader,
                    tensor_parallel: flags.tensor_parallel,
                    concurrency: flags.concurrency,
                    runs: flags.runs,
                    destination: flags.destination,
                    storage: storage.resolve(IoMode::Buffered)?,
                };
                run.check()?;
                Ok(Invocation::new(Plan::Run(run), flags.printing, Some(flags.results))
                    .on(flags.hosts.resolve()?)
                    .probing(flags.diagnosis.resolve(false)))
            }
        }
    }
}
