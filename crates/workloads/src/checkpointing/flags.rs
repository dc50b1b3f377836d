//! The flags of `feedbench checkpointing`.

use super::Plan;
use super::goodput::Failures;
use super::plan::{ReadBack, Run, Selection, Workload};
use clap::{Args, Parser};
use feedbench_core::{Error, Result, units};
use feedbench_harness::flags::{
    DiagnosisFlags, EngineFlags, HostFlags, Overrides, Printing, Remark, Requirement, ResultOptions,
};
use feedbench_harness::{Flags, Invocation};
use feedbench_plan::settings::Setting;
use std::path::PathBuf;
use std::str::FromStr;

/// MLPerf Storage's checkpointing workloads: how long does training stall?
#[derive(Parser)]
pub enum Command {
    /// Calculate the file count and size of one checkpoint
    #[command(after_help = "Example:\n  feedbench checkpointing datasize --model llama3-405b")]
    Datasize(DatasizeFlags),
    /// Write checkpoints and read them back, and measure how long training would stall
    #[command(
        after_help = "Example:\n  feedbench checkpointing run --model llama3-8b --data-dir /mnt/storage --keep 2"
    )]
    Run(Box<RunFlags>),
}

#[derive(Args)]
struct ModelFlags {
    /// llama3-8b, llama3-70b, llama3-405b or llama3-1t
    #[arg(long, short)]
    model: Option<String>,
    /// Ranks to simulate: 8 for a subset, or a multiple of tensor x pipeline parallelism [default: the model's]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    num_processes: Option<u64>,
    /// Checkpoint files and I/O calls: deepspeed (as in MLPerf) or pytorch (distributed checkpoints) [default: deepspeed]
    #[arg(long, value_name = "NAME")]
    layout: Option<String>,
    /// Checkpoints to write; with 0, only read an earlier run's [default: 10]
    #[arg(long, value_name = "N")]
    num_checkpoints_write: Option<String>,
    /// Checkpoints to read; with 0, the run only writes [default: 10]
    #[arg(long, value_name = "N")]
    num_checkpoints_read: Option<String>,
    /// Shrink every file by this factor, such as 0.01
    #[arg(long, value_name = "F", value_parser = units::parse_number)]
    scale: Option<f64>,
    #[command(flatten)]
    overrides: Overrides,
}

impl ModelFlags {
    fn resolve(self, readers: Option<String>, remarks: &mut Vec<Remark>) -> Result<Workload> {
        let [defaults, file, mut params] = self
            .overrides
            .in_dlios_terms(feedbench_plan::foreign::dlio::Benchmark::Checkpointing, remarks)?;
        for (name, given) in [
            ("num_checkpoints_write", self.num_checkpoints_write),
            ("num_checkpoints_read", self.num_checkpoints_read),
            ("layout", self.layout),
            ("num_processes_read", readers),
        ] {
            let key = format!("checkpoint.{name}");
            let origin = format!("--{}", name.replace('_', "-"));
            params.extend(given.map(|value| Setting { key, value, origin }));
        }
        Selection {
            model: self.model,
            file: [defaults, file].concat(),
            params,
            processes: self.num_processes,
            scale: self.scale,
            one_file_bytes: None,
        }
        .resolve()
    }
}

#[derive(Args)]
pub struct DatasizeFlags {
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    printing: Printing,
}

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    model: ModelFlags,
    /// Storage under test: a folder, a bucket URI or null://; repeat for several mounts of one namespace
    #[arg(long, visible_alias = "checkpoint-folder", value_name = "DIR", required = true)]
    data_dir: Vec<PathBuf>,
    /// Number of ranks that read, to reshard with --layout pytorch [default: as many as wrote]
    #[arg(long, value_name = "N")]
    num_processes_read: Option<String>,
    /// Keep only the latest N checkpoints, to limit the space used
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    keep: Option<u64>,
    /// Check every byte read against what was written
    #[arg(long)]
    verify: bool,
    /// b200, mi355, h100 or a100; MLPerf requires the checkpoint to fit in accelerator memory [default: b200]
    #[arg(long, value_name = "TYPE")]
    accelerator_type: Option<String>,
    /// The job's mean time between failures, such as 3h; reports the best checkpoint interval and goodput
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    mtbf: Option<f64>,
    /// Time from a failure until the job starts to read its checkpoint
    #[arg(long, value_name = "TIME", default_value = "0", requires = "mtbf", value_parser = units::parse_seconds)]
    restart_time: f64,
    /// Exit with code 3 unless the run follows this MLPerf division's rules
    #[arg(long, value_name = "LEVEL")]
    require: Option<Requirement>,
    #[command(flatten)]
    hosts: HostFlags,
    /// Where checkpoints are read: same-host (as in MLPerf's reference) or other-host [default: other-host, with several hosts]
    #[arg(long, value_name = "WHERE", help_heading = "Several hosts", value_parser = ReadBack::from_str)]
    read_back: Option<ReadBack>,
    /// A shell command that every host runs before the reads; it is timed
    #[arg(long, value_name = "COMMAND", help_heading = "Several hosts")]
    remap_command: Option<String>,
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
            Self::Datasize(DatasizeFlags { model, printing }) => Ok(Invocation::new(
                Plan::Datasize(model.resolve(None, remarks)?.into()),
                printing,
                None,
            )),
            Self::Run(flags) if matches!(flags.require, Some(Requirement::Pass)) => {
                Err(Error::input(
                    "checkpointing has no threshold to pass; give --require open or closed",
                ))
            }
            Self::Run(flags) => {
                let workload = flags.model.resolve(flags.num_processes_read, remarks)?;
                let storage = flags.engine.with_dirs(flags.data_dir, &flags.results, remarks)?;
                let run = Run::new(
                    workload,
                    storage,
                    flags.accelerator_type.as_deref(),
                    flags.keep,
                    flags.verify,
                )?;
                let failures = flags.mtbf.map(|mtbf| Failures::new(mtbf, flags.restart_time));
                let run = run.with_failures(failures.transpose()?)?;
                let placing = flags.hosts.resolve()?;
                let run = run.read_back_on(&placing.hosts, flags.read_back, flags.remap_command)?;
                let invocation =
                    Invocation::new(Plan::Run(run.into()), flags.printing, Some(flags.results));
                Ok(invocation
                    .on(placing)
                    .requiring(flags.require)
                    .probing(flags.diagnosis.resolve(false)))
            }
        }
    }
}
