//! The flags of `feedbench io`.

use super::Plan;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, FromArgMatches, Parser};
use feedbench_core::{Result, units};
use feedbench_harness::flags::{
    CpuList, DiagnosisFlags, HostFlags, Printing, Remark, ResultOptions, TargetFlags,
};
use feedbench_harness::{Flags, Invocation};
use feedbench_plan::DEFAULT_SEED;
use feedbench_plan::IoMode;
use feedbench_plan::io::{AxisWords, Options, Run, Sweep};
use std::str::FromStr;

/// Raw I/O on files and devices: how many IOPS and bytes/s per core?
#[derive(Parser)]
pub enum Command {
    /// Measure IOPS, bandwidth, latency and CPU per I/O
    #[command(
        after_help = "Example:\n  feedbench io run /dev/nvme1n1 --pattern randread --block-size 4k --queue-depth 128"
    )]
    Run(RunFlags),
    /// Measure every combination of settings, given as lists (1,4), ranges (1-8) or doubling ranges (1-128x2)
    #[command(
        after_help = "Example:\n  feedbench io sweep /mnt/storage --queue-depth 1-128x2 --block-size 4k,128k --cpus 1-2"
    )]
    Sweep(SweepFlags),
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
struct AxisFlags {
    /// randread, read, randwrite, write or randrw [default: randread]
    #[arg(long, visible_alias = "rw")]
    pattern: Vec<String>,
    /// Size of one request [default: 4k]
    #[arg(long, visible_alias = "bs", value_name = "SIZE")]
    block_size: Vec<String>,
    /// Requests in flight in each queue [default: 128]
    #[arg(long, visible_alias = "iodepth", value_name = "N")]
    queue_depth: Vec<String>,
    /// Queues per device [default: the fewest that give every CPU a queue]
    #[arg(long, value_name = "N")]
    queues: Vec<String>,
    /// Number of hardware threads that submit I/O [default: 1, or all of --cpu-list]
    #[arg(long, value_name = "N")]
    cpus: Vec<String>,
    /// Use the first N targets [default: all]
    #[arg(long, value_name = "N")]
    devices: Vec<String>,
    /// psync, io-uring[-polled], passthrough[-polled] or userspace; or the programs fio, bdevperf,
    /// spdk_nvme_perf and xnvmeperf-{spdk,upcie,upcie-cuda,upcie-hip,cuda-run} [default: by the target]
    #[arg(long)]
    engine: Vec<String>,
    /// CPU governor (such as performance) or GHz (such as 3.0) for this run only (needs root)
    #[arg(long, visible_alias = "governor")]
    frequency: Vec<String>,
    /// Turn CPU turbo on or off for this run only (needs root)
    #[arg(long, value_name = "SWITCH")]
    turbo: Vec<String>,
    /// Turn SMT on or off for this run only (needs root)
    #[arg(long, value_name = "SWITCH")]
    smt: Vec<String>,
    /// Pack threads onto SMT siblings (on), or give each its own core (off) [default: off while there are enough cores]
    #[arg(long, value_name = "SWITCH")]
    siblings: Vec<String>,
    /// Keep the CPUs that do no I/O busy: on or off
    #[arg(long, value_name = "SWITCH")]
    stress: Vec<String>,
}

/// `--read-percent`, which is a mistake beside a pure pattern even where it repeats the default.
struct ReadPercent {
    value: u64,
    was_given: bool,
}

impl ReadPercent {
    const ID: &str = "read_percent";
}

impl FromArgMatches for ReadPercent {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self {
            value: *matches.get_one(Self::ID).expect("it has a default"),
            was_given: matches.value_source(Self::ID) != Some(ValueSource::DefaultValue),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl Args for ReadPercent {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flag =
            Arg::new(Self::ID).long("read-percent").value_name("PERCENT").default_value("50");
        command.arg(
            flag.value_parser(clap::value_parser!(u64))
                .help("Percentage of reads in the randrw pattern"),
        )
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

#[derive(Args)]
struct OptionFlags {
    #[command(flatten)]
    targets: TargetFlags,
    /// How long to measure [default: 10s, or 5s in a sweep]
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    duration: Option<f64>,
    /// Warm-up time before measuring [default: a fifth of --duration, at most 2s]
    #[arg(long, visible_alias = "warmup", value_name = "TIME", value_parser = units::parse_seconds)]
    warm_up: Option<f64>,
    #[command(flatten)]
    read_percent: ReadPercent,
    /// CPUs to use, such as 0-3,8
    #[arg(long, value_name = "LIST", value_parser = feedbench_host::cpus::parse_list)]
    cpu_list: Option<CpuList>,
    /// direct, or buffered through the page cache
    #[arg(long, value_name = "MODE", default_value = "direct", value_parser = IoMode::from_str)]
    io_mode: IoMode,
    /// Fail if an I/O request takes longer than this
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = units::parse_seconds)]
    io_timeout: f64,
    /// Write the same data as `device fill`, and check every byte read
    #[arg(long)]
    verify: bool,
    /// Random seed for the offsets
    #[arg(long, default_value_t = DEFAULT_SEED)]
    seed: u64,
    #[command(flatten)]
    axes: AxisFlags,
}

impl OptionFlags {
    fn resolve(
        self,
        usual_seconds: f64,
        remarks: &mut Vec<Remark>,
    ) -> Result<(Options, AxisWords)> {
        let AxisFlags {
            pattern,
            block_size,
            queue_depth,
            queues,
            cpus,
            devices,
            engine,
            frequency,
            turbo,
            smt,
            siblings,
            stress,
        } = self.axes;
        let words = AxisWords {
            engine,
            pattern,
            block_size,
            queue_depth,
            queues,
            cpus,
            devices,
            frequency,
            turbo,
            smt,
            siblings,
            stress,
        };
        if self.read_percent.was_given {
            words.check_read_percent(self.read_percent.value)?;
        }
        let seconds = self.duration.unwrap_or(usual_seconds);
        let options = Options {
            targets: self.targets.resolve(remarks)?,
            read_percent: self.read_percent.value,
            seconds,
            warm_up_seconds: self.warm_up.unwrap_or((seconds / 5.0).min(2.0)),
            seed: self.seed,
            verify: self.verify,
            io_mode: self.io_mode,
            io_timeout_seconds: self.io_timeout,
            cpu_list: self.cpu_list,
        };
        Ok((options, words))
    }
}

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    options: OptionFlags,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    diagnosis: DiagnosisFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

#[derive(Args)]
pub struct SweepFlags {
    /// Number of times to measure each combination of settings
    #[arg(long, value_name = "N", default_value = "5", value_parser = units::parse_count)]
    repetitions: u64,
    /// Search for the fewest CPUs, queues and depth that reach 95% of the best, skipping other points
    #[arg(long)]
    find_knee: bool,
    /// Measure every point again instead of reusing earlier sweeps in --results-dir
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    options: OptionFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

impl Flags for Command {
    type Plan = Plan;

    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        match self {
            Self::Run(RunFlags { options, hosts, diagnosis, printing, results }) => {
                let (options, words) = options.resolve(10.0, remarks)?;
                let plan = Plan::Run(Run::new(options, &words)?.into());
                Ok(Invocation::new(plan, printing, Some(results))
                    .on(hosts.resolve()?)
                    .probing(diagnosis.resolve(false)))
            }
            Self::Sweep(SweepFlags {
                repetitions,
                find_knee,
                fresh,
                options,
                printing,
                results,
            }) => {
                let (options, words) = options.resolve(5.0, remarks)?;
                let resume = results.results_dir.is_some() && !fresh;
                let plan = Sweep::new(options, &words, repetitions, find_knee, resume)?;
                Ok(Invocation::new(Plan::Sweep(plan.into()), printing, Some(results)))
            }
        }
    }
}
