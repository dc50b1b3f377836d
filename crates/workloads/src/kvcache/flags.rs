//! The flags of `feedbench kvcache`.

use super::chunks::flags::{LayoutFlags, Pace, ServingFlags};
use super::plan::{Capacity, Datasize, Latency, Load, RunOptions, Selection, Target, Trace};
use super::{Either, Plan, chunks};
use clap::builder::ArgPredicate;
use clap::{ArgGroup, Args, Parser};
use feedbench_core::{Error, Result, units};
use feedbench_harness::flags::{
    DiagnosisFlags, EngineFlags, HostFlags, Overrides, Printing, Remark, Requirement, ResultOptions,
};
use feedbench_harness::{Flags, Invocation};
use feedbench_plan::settings::Setting;
use std::path::PathBuf;
use std::str::FromStr;

/// MLPerf Storage's KV cache workloads: how many conversations can the storage carry?
#[derive(Parser)]
pub enum Command {
    /// Calculate the sizes of cache objects, and the load that the users generate
    #[command(
        after_help = "Example:\n  feedbench kvcache datasize --model qwen3-32b --num-users 50\n  \
                      feedbench kvcache datasize --layout lmcache --trace conversation_trace.jsonl"
    )]
    Datasize(Box<DatasizeFlags>),
    /// Serve simulated conversations from the storage, and measure tokens/s and latency
    #[command(after_help = "\
Examples:
  feedbench kvcache run --data-dir /mnt/storage
  feedbench kvcache run --data-dir /mnt/storage --option 1 --trials 1 --duration 30s --scale 0.05
  feedbench kvcache run --data-dir /mnt/storage --closed-loop --find-users --p95 5s
  feedbench kvcache run --data-dir /mnt/storage --layout lmcache --tensor-parallel 8")]
    Run(Box<RunFlags>),
}

#[derive(Args)]
struct ConfigurationFlags {
    /// MLPerf's configuration: 1 (8B Storage Only), 2 (8B Storage + Mem) or 3 (70B Storage Only) [default: all three, or
    /// one if the model, users or tiers are given]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    option: Vec<u64>,
    /// llama3.1-8b, llama3.1-70b-instruct, llama2-7b, mistral-7b, qwen3-32b, gpt-oss-120b,
    /// gpt-oss-20b, deepseek-v3 or tiny-1b
    #[arg(long, short)]
    model: Option<String>,
    /// Number of users to simulate [default: set by --option]
    #[arg(long, value_name = "N")]
    num_users: Option<String>,
    /// Simulate this many MLPerf processes per host, each with its own users and cache tiers [default: 1]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    instances: Option<u64>,
    /// Size of the simulated GPU cache tier, in GiB or with a unit [default: 0]
    #[arg(long, value_name = "SIZE")]
    gpu_mem_gb: Option<String>,
    /// Size of the memory cache tier, in GiB or with a unit [default: set by --option]
    #[arg(long, value_name = "SIZE")]
    cpu_mem_gb: Option<String>,
    /// Limit on cache objects written at once; 0 is no limit [default: set by --option]
    #[arg(long, value_name = "N")]
    max_concurrent_allocs: Option<String>,
    /// Time to generate a token: none, fast (2ms), realistic (30ms), or a time [default: none]
    #[arg(long, value_name = "MODE")]
    generation_mode: Option<String>,
    /// Also retrieve document chunks, as retrieval-augmented generation does
    #[arg(long)]
    enable_rag: bool,
    /// Make every request a conversation of its own
    #[arg(long)]
    disable_multi_turn: bool,
    /// Do not share cached system prompts between requests
    #[arg(long)]
    disable_prefix_caching: bool,
    /// Shrink every cache object and the memory tier of --option by this factor, such as 0.01
    #[arg(long, value_name = "F", value_parser = units::parse_number)]
    scale: Option<f64>,
    /// The length of each trial [default: 300s; with --find-users 30s, or five times --p95]
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    duration: Option<f64>,
    /// Random seed for the users and their requests [default: 42]
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    overrides: Overrides,
}

impl ConfigurationFlags {
    fn selection(self) -> Result<Selection> {
        let mut settings = self.overrides.read_file()?;
        settings.extend(self.overrides.params);
        let switch = |given: bool, value: &str| given.then(|| value.to_string());
        for (flag, key, value) in [
            ("--num-users", "users.count", self.num_users),
            ("--gpu-mem-gb", "cache.gpu_size", self.gpu_mem_gb),
            ("--cpu-mem-gb", "cache.memory_size", self.cpu_mem_gb),
            ("--max-concurrent-allocs", "cache.max_concurrent_allocs", self.max_concurrent_allocs),
            ("--generation-mode", "generation.time_per_token", self.generation_mode),
            ("--enable-rag", "rag.enabled", switch(self.enable_rag, "true")),
            ("--disable-multi-turn", "cache.multi_turn", switch(self.disable_multi_turn, "false")),
            (
                "--disable-prefix-caching",
                "cache.prefix",
                switch(self.disable_prefix_caching, "false"),
            ),
        ] {
            settings.extend(value.map(|value| Setting {
                key: key.into(),
                value,
                origin: flag.into(),
            }));
        }
        Ok(Selection {
            options: self.option,
            model: self.model,
            settings,
            scale: self.scale,
            instances: self.instances,
            single: false,
        })
    }
}

#[derive(Args)]
pub struct DatasizeFlags {
    #[command(flatten)]
    configuration: ConfigurationFlags,
    #[command(flatten)]
    layout: LayoutFlags,
    /// Files or a folder of a Mooncake, Qwen-Bailian or coding-agent trace with block hashes
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "layout")]
    trace: Vec<PathBuf>,
    /// Divide the time between requests by this factor
    #[arg(long, value_name = "F", default_value = "1", requires = "layout", value_parser = units::parse_number)]
    trace_speedup: f64,
    /// Calculate the bandwidth for this many requests per second
    #[arg(long, value_name = "N", requires = "layout", conflicts_with = "trace_speedup", value_parser = units::parse_number)]
    request_rate: Option<f64>,
    /// Calculate the chunk counts for this storage capacity [default: no limit]
    #[arg(long, value_name = "SIZE", requires = "layout", value_parser = units::parse_size)]
    storage_capacity: Option<u64>,
    #[command(flatten)]
    printing: Printing,
}

#[derive(Args)]
#[command(next_help_heading = "Beyond MLPerf's load")]
struct LoadFlags {
    /// Make users wait for each reply; each conversation is one growing file
    #[arg(long, conflicts_with = "layout")]
    closed_loop: bool,
    /// Search for the most users that meet --p95, starting from --num-users
    #[arg(long, requires = "p95", conflicts_with = "layout")]
    find_users: bool,
    /// Target for the 95th percentile of latency in a search, such as 500ms
    #[arg(long, value_name = "TIME", requires = "search", value_parser = units::parse_seconds)]
    p95: Option<f64>,
    /// Apply --p95 to a whole request, or to the read of one object [default: request]
    #[arg(long, value_name = "request|read", requires = "find_users", value_parser = Latency::from_str)]
    latency: Option<Latency>,
    /// Replay a BurstGPT, Azure, Mooncake or ShareGPT trace from files or a folder
    #[arg(long, value_name = "FILE", num_args = 1.., aliases = ["burst-trace-path", "dataset-path"], conflicts_with_all = ["closed_loop", "find_users"])]
    trace: Vec<PathBuf>,
    /// Speed up the trace by this factor; 0 replays as fast as requests are served
    #[arg(long, value_name = "F", default_value = "1", requires = "recorded", value_parser = units::parse_number)]
    trace_speedup: f64,
    /// Replay this many requests per second, ignoring their timestamps
    #[arg(long, value_name = "N", requires = "recorded", conflicts_with = "trace_speedup", value_parser = units::parse_number)]
    request_rate: Option<f64>,
    /// Passes over the trace in a trial; 0 repeats until the time is up. With --layout the default is 1
    #[arg(long, value_name = "N", default_value = "0", default_value_if("layout", ArgPredicate::IsPresent, "1"), requires = "trace", value_parser = units::parse_count)]
    replay_cycles: u64,
    /// Use only the first N conversations of a ShareGPT trace
    #[arg(long, value_name = "N", default_value = "500", requires = "trace", conflicts_with = "layout", value_parser = units::parse_count)]
    max_conversations: u64,
}

impl LoadFlags {
    fn resolve(self) -> (Load, Option<Target>) {
        let latency = self.latency.unwrap_or_default();
        let target = self.p95.map(|p95_seconds| Target { p95_seconds, latency });
        let load = match (self.closed_loop, self.trace.is_empty()) {
            (true, _) => Load::ClosedLoop,
            (false, true) => Load::OpenLoop,
            (false, false) => Load::Trace(Trace {
                paths: self.trace,
                speedup: self.trace_speedup,
                requests_per_second: self.request_rate,
                cycles: self.replay_cycles,
                most_conversations: self.max_conversations,
            }),
        };
        (load, target)
    }
}

#[derive(Args)]
#[command(
    group(ArgGroup::new("recorded").args(["trace", "layout"]).multiple(true)),
    group(ArgGroup::new("search").args(["find_users", "find_rate"]))
)]
pub struct RunFlags {
    /// Storage under test: a folder, a bucket URI or null://; repeat for several mounts of one namespace
    #[arg(long, visible_alias = "cache-dir", value_name = "DIR", required = true)]
    data_dir: Vec<PathBuf>,
    #[command(flatten)]
    configuration: ConfigurationFlags,
    /// Number of trials of each --option [default: 3, or 1 with --find-users]
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    trials: Option<u64>,
    /// Pause between one --option and the next [default: 90s, scaled down with --duration]
    #[arg(long, value_name = "TIME", conflicts_with = "layout", value_parser = units::parse_seconds)]
    inter_option_delay: Option<f64>,
    /// Capacity of the storage tier: a size, or a share of free space such as 95% [default: 50%, at most 4TiB]
    #[arg(long, value_name = "SIZE", value_parser = Capacity::from_str)]
    storage_capacity: Option<Capacity>,
    /// Check every byte read against what was written
    #[arg(long)]
    verify: bool,
    /// Exit with code 3 unless the run follows this MLPerf division's rules
    #[arg(long, value_name = "LEVEL")]
    require: Option<Requirement>,
    #[command(flatten)]
    load: LoadFlags,
    #[command(flatten)]
    layout: LayoutFlags,
    #[command(flatten)]
    serving: ServingFlags,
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

impl RunFlags {
    fn resolve_layout(self, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        let Self { load, configuration, .. } = self;
        if self
            .require
            .is_some_and(|level| !matches!(level, Requirement::Pass) || load.p95.is_none())
        {
            return Err(Error::input(
                "MLPerf's rules do not cover --layout; give --require pass with --find-rate",
            ));
        }
        if self.trials.is_some_and(|trials| trials != 1) {
            return Err(Error::input(
                "a run with --layout is one trial; give a longer --duration in place of --trials",
            ));
        }
        let times = (configuration.duration, load.p95);
        let pace = Pace {
            traces: load.trace,
            speedup: load.trace_speedup,
            requests_per_second: load.request_rate,
            cycles: load.replay_cycles,
            seed: configuration.seed,
        };
        let setup =
            self.layout.resolve(&configuration.selection()?, pace, self.storage_capacity)?;
        let storage = self.engine.with_dirs(self.data_dir, &self.results, remarks)?;
        let run =
            self.serving.resolve(setup.expect("it has a layout"), times, self.verify, storage)?;
        let probing = self.diagnosis.resolve(load.p95.is_some());
        let invocation = Invocation::new(
            Plan::Run(Either::Layout(run.into())),
            self.printing,
            Some(self.results),
        );
        Ok(invocation.probing(probing).on(self.hosts.resolve()?).requiring(self.require))
    }
}

impl Flags for Command {
    type Plan = Plan;

    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        match self {
            Self::Datasize(flags) => {
                let ConfigurationFlags { duration, seed, .. } = flags.configuration;
                let selection = flags.configuration.selection()?;
                let pace = Pace {
                    traces: flags.trace,
                    speedup: flags.trace_speedup,
                    requests_per_second: flags.request_rate,
                    cycles: 1,
                    seed,
                };
                let capacity = flags
                    .storage_capacity
                    .map(|bytes| Capacity { share_of_free: None, most_bytes: Some(bytes) });
                let plan = match flags.layout.resolve(&selection, pace, capacity)? {
                    Some(setup) => Either::Layout(
                        chunks::plan::Datasize { setup, duration_seconds: duration }.into(),
                    ),
                    None => Either::Mlperf(Datasize::new(&selection, duration, seed)?.into()),
                };
                Ok(Invocation::new(Plan::Datasize(plan), flags.printing, None))
            }
            Self::Run(flags) if flags.layout.layout.is_some() => flags.resolve_layout(remarks),
            Self::Run(flags) => {
                let (load, target) = flags.load.resolve();
                if flags
                    .require
                    .is_some_and(|level| matches!(level, Requirement::Pass) != target.is_some())
                {
                    return Err(Error::input(
                        "give --require pass with --find-users, and open or closed without",
                    ));
                }
                let options = RunOptions {
                    trial_seconds: flags.configuration.duration,
                    seed: flags.configuration.seed,
                    selection: flags.configuration.selection()?,
                    load,
                    trials: flags.trials,
                    pause_seconds: flags.inter_option_delay,
                    capacity: flags.storage_capacity,
                    target,
                    verify: flags.verify,
                };
                let storage = flags.engine.with_dirs(flags.data_dir, &flags.results, remarks)?;
                let plan = Plan::Run(Either::Mlperf(options.resolve(storage)?.into()));
                let probing = flags.diagnosis.resolve(target.is_some());
                let invocation =
                    Invocation::new(plan, flags.printing, Some(flags.results)).probing(probing);
                Ok(invocation.on(flags.hosts.resolve()?).requiring(flags.require))
            }
        }
    }
}
