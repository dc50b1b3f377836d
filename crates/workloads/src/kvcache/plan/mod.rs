//! The KV cache benchmark's plans.

mod configuration;
mod model;
mod population;

pub use configuration::{Configuration, KEYS, MOST_USERS, Selection};
pub use model::Architecture;
pub use population::{MOST_TOKENS, Profile, Qos, Span};

use feedbench_core::{Error, Result, units};
use feedbench_plan::keys::{in_range, positive_seconds};
use feedbench_plan::names::named;
use feedbench_plan::{IoMode, Location, Storage, StorageOptions};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::str::FromStr;

pub const USUAL_SEED: u64 = 42;
pub const USUAL_TRIALS: u64 = 3;
pub const USUAL_SECONDS: f64 = 300.0;
pub const USUAL_PAUSE_SECONDS: f64 = 90.0;
/// The share of the free space that the reference fills.
pub const FULL_SHARE: f64 = 0.95;
/// Without `--storage-capacity`, the rest of a shared mount stays free.
const DEFAULT_SHARE: f64 = 0.5;
/// What a client writes in one trial at 14 GB/s.
const DEFAULT_MOST_BYTES: u64 = 4 << 40;
const SEARCH_SECONDS: f64 = 30.0;
/// No request is older than its trial, so a trial must last this many times the target.
const TARGETS_IN_A_TRIAL: f64 = 5.0;

/// How much the storage tier may hold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    pub share_of_free: Option<f64>,
    pub most_bytes: Option<u64>,
}

impl Default for Capacity {
    fn default() -> Self {
        Self { share_of_free: Some(DEFAULT_SHARE), most_bytes: Some(DEFAULT_MOST_BYTES) }
    }
}

impl FromStr for Capacity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some(percent) = text.trim().strip_suffix('%') else {
            return Ok(Self { share_of_free: None, most_bytes: Some(units::parse_size(text)?) });
        };
        match units::parse_number(percent)? / 100.0 {
            share if share > 0.0 && share <= FULL_SHARE => {
                Ok(Self { share_of_free: Some(share), most_bytes: None })
            }
            _ => Err(Error::input("give more than 0% and at most 95% of the free space")),
        }
    }
}

impl Capacity {
    pub fn bytes(self, free_bytes: Option<u64>) -> u64 {
        let share = self.share_of_free.zip(free_bytes).map(|(share, free)| share * free as f64);
        let limits = share.map(|bytes| bytes as u64).into_iter().chain(self.most_bytes);
        limits.min().unwrap_or(DEFAULT_MOST_BYTES)
    }
}

/// Recorded requests, in place of simulated users.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trace {
    /// Files, or folders of them.
    #[serde(serialize_with = "feedbench_plan::storage::serialize_paths")]
    pub paths: Vec<PathBuf>,
    /// Divides the gaps between timestamps; 0 is no waits.
    pub speedup: f64,
    /// Takes the place of timestamps.
    pub requests_per_second: Option<f64>,
    /// 0 repeats the trace until the time is up.
    pub cycles: u64,
    pub most_conversations: u64,
}

/// Where requests come from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Load {
    /// As in the reference: nobody waits for a reply.
    #[default]
    OpenLoop,
    ClosedLoop,
    Trace(Trace),
}

named!("latency",
/// The one that a search holds to its target.
#[derive(Default)] Latency {
    #[default]
    Request = "request",
    Read = "read",
});

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Target {
    pub p95_seconds: f64,
    pub latency: Latency,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Datasize {
    pub configurations: Vec<Configuration>,
    pub trial_seconds: f64,
    pub seed: u64,
}

impl Datasize {
    pub fn new(selection: &Selection, seconds: Option<f64>, seed: Option<u64>) -> Result<Self> {
        Ok(Self {
            configurations: selection.resolve()?,
            trial_seconds: positive_seconds("--duration", seconds.unwrap_or(USUAL_SECONDS))?,
            seed: seed.unwrap_or(USUAL_SEED),
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub configurations: Vec<Configuration>,
    pub load: Load,
    pub trials: u64,
    pub trial_seconds: f64,
    /// Between two configurations.
    pub pause_seconds: f64,
    pub seed: u64,
    pub capacity: Capacity,
    /// Set to search for the most users that meet it.
    pub target: Option<Target>,
    pub verify: bool,
    pub storage: Storage,
}

/// As the user gave them.
#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub selection: Selection,
    pub load: Load,
    pub trials: Option<u64>,
    pub trial_seconds: Option<f64>,
    pub pause_seconds: Option<f64>,
    pub seed: Option<u64>,
    pub capacity: Option<Capacity>,
    pub target: Option<Target>,
    pub verify: bool,
}

impl RunOptions {
    pub fn resolve(self, storage: StorageOptions) -> Result<Run> {
        self.on(storage.resolve(IoMode::Buffered)?)
    }

    pub fn on(mut self, storage: Storage) -> Result<Run> {
        let searching = self.target.is_some();
        self.selection.single = searching || matches!(self.load, Load::Trace(_));
        let shortest = self.target.map(|target| TARGETS_IN_A_TRIAL * target.p95_seconds);
        let seconds = self.trial_seconds.or(shortest.map(|least| least.max(SEARCH_SECONDS)));
        let Datasize { configurations, trial_seconds, seed } =
            Datasize::new(&self.selection, seconds, self.seed)?;
        if let Some(target) = self.target {
            positive_seconds("--p95", target.p95_seconds)?;
            if let Some(shortest) = shortest.filter(|&shortest| trial_seconds < shortest) {
                let shortest = units::show_seconds(shortest);
                return Err(Error::input(format!(
                    "to judge this --p95, --duration must be at least {shortest}"
                )));
            }
            if configurations.len() > 1 {
                return Err(Error::input("--find-users searches one --option at a time"));
            }
        }
        if let Load::Trace(trace) = &self.load {
            if configurations.iter().any(|made| made.instances.is_some()) {
                return Err(Error::input(
                    "a trace sets the load, which --instances would not multiply; use --trace-speedup",
                ));
            }
            in_range(trace.most_conversations, 1..=1_000_000)
                .map_err(|error| error.within("--max-conversations"))?;
            trace.requests_per_second.map_or(Ok(0.0), |r| positive_seconds("--request-rate", r))?;
        }
        if self.verify && storage.location == Location::Null {
            return Err(Error::input("--verify needs a real folder as --data-dir"));
        }
        let trials = self.trials.unwrap_or(if searching { 1 } else { USUAL_TRIALS });
        let pause_in_proportion = USUAL_PAUSE_SECONDS * (trial_seconds / USUAL_SECONDS).min(1.0);
        Ok(Run {
            configurations,
            load: self.load,
            trials: in_range(trials, 1..=1000).map_err(|error| error.within("--trials"))?,
            trial_seconds,
            pause_seconds: self.pause_seconds.unwrap_or(pause_in_proportion),
            seed,
            capacity: self.capacity.unwrap_or_default(),
            target: self.target,
            verify: self.verify,
            storage,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capacity_is_a_size_or_a_share_and_by_default_leaves_half() {
        let bytes =
            |text: &str| text.parse::<Capacity>().map(|capacity| capacity.bytes(Some(1000)));
        assert_eq!((bytes("95%"), bytes("2k")), (Ok(950), Ok(2048)));
        assert!(bytes("96%").is_err());
        let default = |free| Capacity::default().bytes(free);
        assert_eq!([Some(1000), Some(1 << 50), None].map(default), [500, 4 << 40, 4 << 40]);
    }
}
