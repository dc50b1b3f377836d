//! The flags that go with `--layout`.

use super::layout::Layout;
use super::plan::{Load, Run, Sessions, Setup};
use crate::kvcache::plan::{Capacity, Selection, USUAL_SECONDS, USUAL_SEED};
use clap::Args;
use feedbench_core::{Error, Result, units};
use feedbench_plan::keys::{in_range, positive_seconds};
use feedbench_plan::{Location, StorageOptions};
use std::path::PathBuf;
use std::str::FromStr;

const HEADING: &str = "As inference engines keep it";
const SEARCH_SECONDS: f64 = 60.0;

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub struct LayoutFlags {
    /// lmcache, vllm or sglang: keep chunks named by their prefix, as that engine does
    #[arg(long, value_name = "ENGINE", value_parser = Layout::from_str)]
    pub layout: Option<Layout>,
    /// Tokens in a chunk [default: 256 for lmcache, else 64]
    #[arg(long, value_name = "N", requires = "layout", value_parser = units::parse_count)]
    chunk_tokens: Option<u64>,
    /// The ranks that divide each chunk among their files [default: 1]
    #[arg(long, value_name = "N", requires = "layout", value_parser = units::parse_count)]
    tensor_parallel: Option<u64>,
    /// chat or agent: the sessions that are generated without a --trace [default: chat]
    #[arg(long, value_name = "KIND", requires = "layout", conflicts_with = "trace", value_parser = Sessions::from_str)]
    sessions: Option<Sessions>,
    /// Tokens that one hash of the trace stands for [default: its format's]
    #[arg(long, value_name = "N", requires_all = ["layout", "trace"], value_parser = units::parse_count)]
    block_tokens: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub struct ServingFlags {
    /// Threads of each rank for reading, and as many for writing [default: the engine's]
    #[arg(long, value_name = "N", requires = "layout", value_parser = units::parse_count)]
    threads: Option<u64>,
    /// Tokens a second at which the engine would compute a prefix again [default: 10000]
    #[arg(long, value_name = "N", requires = "layout", value_parser = units::parse_number)]
    prefill_rate: Option<f64>,
    /// Search for the most requests a second whose loads meet --p95
    #[arg(long, requires_all = ["layout", "p95"], conflicts_with_all = ["trace_speedup", "replay_cycles"])]
    pub find_rate: bool,
}

/// What the flags that MLPerf's load also has say of the requests.
pub struct Pace {
    pub traces: Vec<PathBuf>,
    pub speedup: f64,
    pub requests_per_second: Option<f64>,
    pub cycles: u64,
    pub seed: Option<u64>,
}

impl LayoutFlags {
    /// `None` without `--layout`.
    pub fn resolve(
        self,
        selection: &Selection,
        pace: Pace,
        capacity: Option<Capacity>,
    ) -> Result<Option<Setup>> {
        let Some(layout) = self.layout else { return Ok(None) };
        let applies = |key: &str| {
            key.starts_with("model.") || ["cache.memory_size", "users.count"].contains(&key)
        };
        let foreign = selection.settings.iter().find(|setting| !applies(&setting.key));
        let foreign = (foreign.map(|it| format!("{} ({})", it.key, it.origin)))
            .or((!selection.options.is_empty()).then(|| "--option".into()))
            .or(selection.instances.map(|_| "--instances".into()));
        if let Some(name) = foreign {
            return Err(Error::input(format!(
                "{name} belongs to MLPerf's load, and does not go with --layout"
            )));
        }
        let has_user_count = selection.settings.iter().any(|it| it.key == "users.count");
        if pace.traces.is_empty() && has_user_count {
            return Err(Error::input(
                "--num-users does not apply to generated sessions; give their --request-rate",
            ));
        }
        let configuration =
            Selection { options: vec![1], ..selection.clone() }.resolve()?.remove(0);
        let count = |flag: &str, count: u64, most| {
            in_range(count, 1..=most).map_err(|error| error.within(flag))
        };
        if pace.requests_per_second.is_some_and(|rate| rate <= 0.0) || pace.speedup < 0.0 {
            return Err(Error::input(
                "--request-rate must be above 0, and --trace-speedup at least 0",
            ));
        }
        let setup = Setup {
            layout,
            model: configuration.model,
            architecture: configuration.architecture,
            scale: configuration.scale,
            chunk_tokens: count(
                "--chunk-tokens",
                self.chunk_tokens.unwrap_or(layout.chunk_tokens()),
                1 << 16,
            )?,
            tensor_parallel: count("--tensor-parallel", self.tensor_parallel.unwrap_or(1), 64)?,
            memory_bytes: configuration.memory_bytes,
            capacity,
            load: Load {
                sessions: pace.traces.is_empty().then(|| self.sessions.unwrap_or(Sessions::Chat)),
                traces: pace.traces,
                block_tokens: self
                    .block_tokens
                    .map(|tokens| count("--block-tokens", tokens, 1 << 16))
                    .transpose()?,
                conversations: has_user_count.then_some(configuration.users),
                speedup: pace.speedup,
                requests_per_second: pace.requests_per_second,
                cycles: pace.cycles,
                seed: pace.seed.unwrap_or(USUAL_SEED),
            },
        };
        setup.check().map(|()| Some(setup))
    }
}

impl ServingFlags {
    pub fn resolve(
        self,
        mut setup: Setup,
        (duration, target): (Option<f64>, Option<f64>),
        verify: bool,
        storage: StorageOptions,
    ) -> Result<Run> {
        let storage = storage.resolve(setup.layout.io_mode())?;
        if verify && storage.location == Location::Null {
            return Err(Error::input("null:// holds no data for --verify to check"));
        }
        let target = target.map(|seconds| positive_seconds("--p95", seconds)).transpose()?;
        let usual = target.map_or(USUAL_SECONDS, |seconds| SEARCH_SECONDS.max(5.0 * seconds));
        let trial_seconds = positive_seconds("--duration", duration.unwrap_or(usual))?;
        if target.is_some_and(|seconds| trial_seconds < 5.0 * seconds) {
            return Err(Error::input(
                "no load is older than its trial, so --duration must be five times --p95",
            ));
        }
        if target.is_some() {
            setup.load.cycles = 0;
        }
        let threads = self.threads.unwrap_or(setup.layout.threads());
        Ok(Run {
            trial_seconds,
            threads: in_range(threads, 1..=super::run::MOST_THREADS)
                .map_err(|error| error.within("--threads"))?,
            prefill_tokens_per_second: positive_seconds(
                "--prefill-rate",
                self.prefill_rate.unwrap_or(10_000.0),
            )?,
            target_p95_seconds: target,
            verify,
            storage,
            setup,
        })
    }
}
