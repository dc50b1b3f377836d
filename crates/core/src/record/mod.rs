//! The result record, `result.json`. Field names are a contract: add, never rename.
//!
//! The comments on these types become the descriptions in the published JSON Schema.

mod conformance;
mod device;
mod diagnosis;
mod gpu;
mod host;
mod limit;
mod metrics;
mod parse;
mod series;
mod warning;

pub use conformance::{Check, Conformance, Departure, Division, Outcome, Severity};
pub use device::{Device, SweepPoint};
pub use diagnosis::{Diagnosis, Health};
pub use gpu::{Gpu, Spread};
pub use host::{Engine, Host, Mount, Straggler};
pub use limit::{Cause, Change, Limit, Probe};
pub use metrics::{Figure, Metrics};
pub use series::{Point, Series};
pub use warning::{Code, Doubt, Warning};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const SCHEMA_VERSION: u32 = 1;
/// The key, in an exported summary and in the plan that is read from it, of its record's start.
pub const EXPORTED_FROM: &str = "record_started_at";

/// What one feedbench command did and measured. An unknown figure is null, never 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    /// The version of this format.
    pub schema: u32,
    /// The version of feedbench that wrote the record.
    pub version: String,
    /// Such as `training` or `quick`.
    pub workload: String,
    /// Such as `datagen`, `run` or `search`.
    pub command: String,
    /// True if the plan was only checked, and nothing ran.
    pub dry_run: bool,
    pub status: Status,
    /// Why the command did not complete.
    pub error: Option<String>,
    /// The user's name for the storage under test.
    pub systemname: Option<String>,
    /// What tells this run from others on the same storage, such as its cell of a workflow's matrix.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The arguments that repeat the command, with `REDACTED` for each secret.
    pub command_line: Vec<String>,
    /// Where the result folder is published, if anywhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_location: Option<String>,
    /// RFC 3339, in UTC.
    pub started_at: String,
    pub elapsed_seconds: f64,
    /// Every setting, after presets, files and flags were resolved.
    pub plan: serde_json::Value,
    /// In the order of their MPI ranks.
    pub hosts: Vec<Host>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub straggler: Option<Straggler>,
    /// Null for commands that the MLPerf Storage rules do not cover.
    pub conformance: Option<Conformance>,
    /// Whether the workload's target was met. Null if it has none, or the run cannot tell.
    pub passed: Option<bool>,
    pub warnings: Vec<Warning>,
    pub client: Client,
    pub metrics: Metrics,
    /// What stopped each part of the work from doing more.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<Limit>,
    /// The experiments by which the limits were found, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<Probe>,
    /// Where the proof of the bytes moved comes from.
    pub evidence: Vec<Evidence>,
    /// Epochs, runs and other stretches of the work, in order.
    pub phases: Vec<Phase>,
    /// The attempts of a search, in order.
    pub trials: Vec<Trial>,
    /// Each checkpointing rank's means, in the order of the ranks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<Metrics>,
    /// The targets of `io` and `device`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Device>,
    /// What `io sweep` measured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub points: Vec<SweepPoint>,
    /// What the GPU did meanwhile, if it was watched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Gpu>,
    pub histograms: BTreeMap<String, Histogram>,
    pub series: Series,
    /// The workloads of a mix, in the order of its file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Member>,
    /// What `doctor` found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnoses: Vec<Diagnosis>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Running,
    Completed,
    Failed,
    Interrupted,
}

/// One workload of a mix. A record is null if the mix ended before that run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Member {
    pub name: String,
    pub alone: Option<Record>,
    pub together: Option<Record>,
}

/// What the whole command cost the client. Of several hosts, times are sums and memory the most.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Client {
    /// User and system time of feedbench's threads, io_uring's workers included.
    pub cpu_seconds: f64,
    pub peak_rss_bytes: Option<u64>,
    /// Busy time of all processors: interrupts and other programs too.
    pub host_cpu_seconds: Option<f64>,
}

/// feedbench's count of bytes beside the kernel's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    /// What was checked, such as `reads`.
    pub subject: String,
    /// `block_device`, `process`, `nfs`, `lustre`, `network` or `unverified`.
    pub source: String,
    pub counted_bytes: u64,
    pub kernel_bytes: Option<u64>,
    /// The share of a sample of the files that lay in the page cache. It is looked at where no
    /// counter sees all of the storage's traffic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page_cache_percent: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Phase {
    /// Such as `epoch`, `run` or `datagen`.
    pub kind: String,
    /// For people, such as `run 2, epoch 1`.
    pub name: String,
    /// False for a warm-up, or a stretch too short to enter the headline figures.
    pub counted: bool,
    pub seconds: f64,
    pub metrics: Metrics,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    /// The model that was tried.
    pub subject: String,
    pub passed: bool,
    pub metrics: Metrics,
}

/// A latency distribution. Percentiles are too high by at most 1/128.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Histogram {
    pub count: u64,
    pub mean_seconds: f64,
    pub p50_seconds: f64,
    pub p90_seconds: f64,
    pub p99_seconds: f64,
    pub p999_seconds: f64,
    pub max_seconds: f64,
    /// The upper edge in seconds and the count, for each bucket that is not empty.
    pub buckets: Vec<(f64, u64)>,
}

impl Record {
    /// Adds a warning, unless the same one is there.
    pub fn add_warning(&mut self, mut warning: Warning) {
        warning.message = crate::secrets::mask(&warning.message);
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Adds a warning about all of the work.
    pub fn warn(&mut self, code: Code, message: impl Into<String>) {
        self.add_warning(Warning::new(code, message));
    }

    pub fn has_warning(&self, code: Code) -> bool {
        self.warnings.iter().any(|warning| warning.code == code)
    }

    /// The most that any warning casts on the figures.
    pub fn doubt(&self) -> Doubt {
        self.warnings.iter().map(|warning| warning.code.doubt()).max().unwrap_or(Doubt::None)
    }

    /// True if it was read from a result tree of MLPerf's reference. Its plan then has only what
    /// the tree tells.
    pub fn is_imported(&self) -> bool {
        self.plan["imported"].is_string()
    }

    /// If that tree is an export of feedbench's, returns the `started_at` of its record.
    pub fn exported_from(&self) -> Option<&str> {
        self.plan[EXPORTED_FROM].as_str()
    }

    /// The command line for a shell. It lacks the name of the result's folder, which could not be
    /// used again.
    pub fn repeating_command(&self) -> String {
        let mut words = self.command_line.iter().skip(1);
        let mut kept = vec!["feedbench".to_string()];
        while let Some(word) = words.next() {
            if word == "--result-folder-name" {
                words.next();
            } else if !word.starts_with("--result-folder-name=") {
                kept.push(crate::suggest::shell_word(word));
            }
        }
        kept.join(" ")
    }

    pub fn has_requirement(&self) -> bool {
        self.command_line.iter().any(|word| word.split('=').next() == Some("--require"))
    }

    /// The phases of one kind, in order.
    pub fn phases_of<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Phase> + Clone {
        self.phases.iter().filter(move |phase| phase.kind == kind)
    }

    /// Fills in what an earlier release stored in another way.
    pub fn upgraded(mut self) -> Self {
        self.warnings.iter_mut().for_each(Warning::upgrade);
        self
    }

    /// Sets the status from how the work ended. Unfinished work has no verdict.
    pub fn conclude(&mut self, outcome: &crate::Result<()>) {
        self.status = match outcome {
            Ok(()) => Status::Completed,
            Err(error) if error.kind == crate::ErrorKind::Interrupted => Status::Interrupted,
            Err(_) => Status::Failed,
        };
        if let Err(error) = outcome {
            self.error = Some(crate::secrets::mask(&error.to_string()));
            self.passed = None;
        }
    }

    pub fn json_schema() -> serde_json::Value {
        schemars::schema_for!(Self).to_value()
    }
}
