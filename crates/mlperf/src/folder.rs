//! One of the reference's run folders. What it does not tell stays unknown.

use crate::{GB, ORIGIN};
use feedbench_core::record::{
    Check, Conformance, Departure, Division, Host, Outcome, Record, SCHEMA_VERSION, Severity,
    Status,
};
use feedbench_core::units::parse_switch;
use feedbench_plan::foreign::dlio;
use feedbench_plan::rules::Round;
use feedbench_plan::settings::{self, Setting};
use feedbench_plan::{IoMode, Key};
use jiff::civil::DateTime;
use serde_json::Value;
use std::cell::RefCell;
use std::path::Path;

/// A file's bytes, or why they cannot be had; `None` if there is no such file.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Option<Result<Vec<u8>, String>>;

/// Python writes `NaN` for the mean of nothing, which JSON lacks.
fn with_null_for_nan(text: &str) -> String {
    let mut is_in_string = false;
    let mut json = String::new();
    for part in text.split_inclusive('"') {
        json += &if is_in_string { part.into() } else { part.replace("NaN", "null") };
        let backslashes = part.bytes().rev().skip(1).take_while(|&byte| byte == b'\\').count();
        is_in_string ^= backslashes.is_multiple_of(2);
    }
    json
}

/// A run that only reads has no number for any figure of its writes, and the other way round.
fn drop_idle_direction(summary: &mut Value) {
    let Some(Value::Object(figures)) = summary.get_mut("metric") else { return };
    for prefix in ["save_checkpoint_", "load_checkpoint_"] {
        if figures.iter().all(|(key, value)| !key.starts_with(prefix) || value.is_null()) {
            figures.retain(|key, _| !key.starts_with(prefix));
        }
    }
}

/// What a summary is of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Training,
    Checkpointing,
    KvCache,
    VectorSearch,
    VectorDatagen,
}

impl Kind {
    fn of(summary: &Value) -> Option<Self> {
        let metric = &summary["metric"];
        let has_epochs =
            metric["train_au_percentage"].as_array().is_some_and(|all| !all.is_empty());
        let signs = [
            (has_epochs, Self::Training),
            (metric["checkpoint_size_GB"].is_number(), Self::Checkpointing),
            (summary["options"].is_object() && summary["run_datetime"].is_string(), Self::KvCache),
            (summary["throughput_qps"].is_number(), Self::VectorSearch),
            (summary["inserted_vectors"].is_number(), Self::VectorDatagen),
        ];
        signs.into_iter().find(|sign| sign.0).map(|sign| sign.1)
    }

    fn is_dlios(self) -> bool {
        matches!(self, Self::Training | Self::Checkpointing)
    }

    /// The start of its metadata file's name.
    fn stem(self) -> &'static str {
        match self {
            Self::Training => "training",
            Self::Checkpointing => "checkpointing",
            Self::KvCache => "kv_cache",
            Self::VectorSearch | Self::VectorDatagen => "vector_database",
        }
    }
}

/// v1.0 has the second name.
const CONFIGS: [&str; 2] = ["dlio_config/config.yaml", "configs/config.yaml"];
const MOST_RANKS: u64 = 65_536;

/// One invocation of the reference.
pub struct Folder<'a> {
    pub path: &'a Path,
    pub summary: Value,
    pub kind: Kind,
    pub round: Round,
    /// What mlpstorage notes of the whole invocation, which outlasts the run within it.
    pub metadata: Value,
    /// A summary that was downloaded alone may have a longer one.
    pub summary_name: String,
    pub span: [DateTime; 2],
    /// Of its dlio_config, if it has one.
    pub settings: Option<Vec<Setting>>,
    read: Reader<'a>,
    problems: &'a RefCell<Vec<String>>,
}

impl<'a> Folder<'a> {
    /// Without a `round`, it is told from the files.
    pub fn open(
        file: &'a Path,
        round: Option<Round>,
        read: Reader<'a>,
        problems: &'a RefCell<Vec<String>>,
    ) -> Option<Self> {
        let mut folder = Self {
            path: file.parent()?,
            summary: Value::Null,
            kind: Kind::Training,
            round: Round::V3,
            metadata: Value::Null,
            summary_name: file.file_name()?.to_string_lossy().into(),
            span: Default::default(),
            settings: None,
            read,
            problems,
        };
        folder.summary = folder.json(&folder.summary_name)?;
        drop_idle_direction(&mut folder.summary);
        let Some(kind) = Kind::of(&folder.summary) else {
            let why =
                "is no summary of the reference's: it has the figures of none of its benchmarks";
            folder.complain(&folder.summary_name, why);
            return None;
        };
        let is_of_round = match round {
            Some(Round::V1) => kind == Kind::Training,
            Some(Round::V2) => kind.is_dlios(),
            _ => true,
        };
        if !is_of_round {
            folder.complain(
                &folder.summary_name,
                "is from a benchmark that this --round did not have",
            );
            return None;
        }
        folder.kind = kind;
        let metadata = format!("{}_{}_metadata.json", kind.stem(), folder.name());
        folder.metadata = folder.json(&metadata).unwrap_or_default();
        let ranks = folder.count("num_accelerators").or((!kind.is_dlios()).then_some(1));
        let counts = [ranks, Some(folder.hosts())];
        let is_plausible =
            counts.iter().all(|count| count.is_some_and(|count| (1..=MOST_RANKS).contains(&count)));
        let Some(span) = folder.find_span().filter(|_| is_plausible) else {
            let why =
                "is no summary of the reference's: it lacks its times, or its number of ranks";
            folder.complain(&folder.summary_name, why);
            return None;
        };
        folder.span = span;
        folder.settings = CONFIGS.into_iter().find_map(|name| folder.read_settings(name));
        if kind.is_dlios() {
            folder.round = round.unwrap_or_else(|| folder.tell_round());
        }
        Some(folder)
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub fn hosts(&self) -> u64 {
        let listed = self.metadata["client_hosts"].as_array().map(|all| all.len() as u64);
        self.count("num_hosts").or(self.count("host_count")).or(listed).unwrap_or(1)
    }

    /// The start and the end of mlpstorage's invocation.
    pub fn invocation_time(&self, which: &str) -> Option<DateTime> {
        self.metadata[format!("invocation_{which}_time")].as_str()?.parse().ok()
    }

    /// Only DLIO's summaries have their times. The others may have no more than their folder's name.
    fn find_span(&self) -> Option<[DateTime; 2]> {
        if self.kind.is_dlios() {
            let time = |key: &str| self.summary[key].as_str()?.parse().ok();
            return Some([time("start")?, time("end")?]);
        }
        let stamp = self.summary["run_datetime"].as_str().map_or(self.name(), String::from);
        let stamped = DateTime::strptime("%Y%m%d_%H%M%S", stamp).unwrap_or_default();
        let start = self.invocation_time("start").unwrap_or(stamped);
        Some([start, self.invocation_time("end").unwrap_or(start)])
    }

    fn read_settings(&self, name: &str) -> Option<Vec<Setting>> {
        let found = settings::scalars_of(&self.bytes(name)?, "config.yaml");
        let found = found.inspect_err(|error| self.complain(name, &format!("is damaged: {error}")));
        Some(found.ok()?.into_iter().map(dlio::respelt).collect())
    }

    /// By the marks that each round's program leaves, or else by the year.
    fn tell_round(&self) -> Round {
        let has = |name: &str| (self.read)(&self.path.join(name)).is_some();
        let arguments = &self.metadata["args"];
        if self.summary["made_by"].is_string() || arguments["mode"].is_string() {
            return Round::V3;
        }
        if has(CONFIGS[1]) || has("per_epoch_stats.json") {
            return Round::V1;
        }
        match self.span[0].year() {
            _ if arguments["program"].is_string() && !self.metadata["parameters"].is_object() => {
                Round::V2
            }
            ..2025 => Round::V1,
            2025 => Round::V2,
            _ => Round::V3,
        }
    }

    pub fn complain(&self, name: &str, why: &str) {
        self.problems.borrow_mut().push(format!("{} {why}", self.path.join(name).display()));
    }

    fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        (self.read)(&self.path.join(name))?.inspect_err(|why| self.complain(name, why)).ok()
    }

    pub fn json(&self, name: &str) -> Option<Value> {
        let bytes = self.bytes(name)?;
        let text = feedbench_plan::syntax::decode(&bytes);
        let text = text.inspect_err(|error| self.complain(name, &format!("is damaged: {error}")));
        let parsed = serde_json::from_str(&with_null_for_nan(&text.ok()?));
        parsed.inspect_err(|error| self.complain(name, &format!("is damaged: {error}"))).ok()
    }

    pub fn count(&self, key: &str) -> Option<u64> {
        self.summary[key].as_u64()
    }

    pub fn metric(&self, key: &str) -> Option<f64> {
        self.summary["metric"][key].as_f64()
    }

    /// Says which of these figures the summary lacks, and which of any are not numbers.
    pub fn unreadable_figures(&self, needed: &[&str]) -> Vec<String> {
        let all = self.summary["metric"].as_object().into_iter().flatten();
        let figures = all.map(|(key, _)| key.as_str()).filter(|key| {
            ["_mean_", "_stdev_"].iter().any(|part| key.contains(part)) && !needed.contains(key)
        });
        let unreadable =
            needed.iter().copied().chain(figures).filter(|key| self.metric(key).is_none());
        unreadable.map(|key| format!("{key} is missing, or no number")).collect()
    }

    /// Departures by DLIO's keys that feedbench does not have.
    fn add_departures(&self, workload: &str, conformance: &mut Conformance) {
        let benchmark = match workload {
            "training" => dlio::Benchmark::Training,
            _ => dlio::Benchmark::Checkpointing,
        };
        let settings = self.settings.as_deref().unwrap_or_default();
        for (Setting { key, value, .. }, usual) in dlio::unusual(settings, benchmark) {
            let (severity, division) = match key == "reader.data_loader" && value != "synthetic" {
                true => (Severity::Open, Division::Open),
                false => (Severity::Custom, Division::Custom),
            };
            let rule = "fixed_parameters";
            conformance.parameters = conformance.parameters.max(division);
            conformance.departures.push(Departure {
                rule: rule.into(),
                severity,
                message: format!("{key} is {value}, not {usual}"),
                remedy: format!("leave {key} at {usual}"),
            });
            let checks = conformance.checks.iter_mut().filter(|check| check.rule == rule);
            checks.for_each(|check| check.outcome = Outcome::Broken);
        }
    }

    pub fn seconds(&self) -> f64 {
        self.span[1].duration_since(self.span[0]).as_secs_f64()
    }

    pub fn seconds_after(&self, earlier: &Self) -> f64 {
        self.span[0].duration_since(earlier.span[1]).as_secs_f64()
    }

    /// Of all hosts. Only the sum of the reference's list is right.
    pub fn memory_bytes(&self) -> Option<u64> {
        let listed = &self.summary["host_memory_GB"];
        let all = listed
            .as_array()
            .and_then(|all| all.iter().map(Value::as_f64).sum())
            .or(listed.as_f64());
        all.map(|gigabytes: f64| (gigabytes * GB) as u64)
    }

    /// Those that feedbench has keys for.
    pub fn settings_of<W>(&self, keys: &[Key<W>]) -> Vec<Setting> {
        let is_known = |setting: &&Setting| {
            setting.key == "model.name" || keys.iter().any(|key| key.name == setting.key)
        };
        // DLIO's main process then reads by itself. The rules leave that free.
        let has_no_thread =
            |setting: &Setting| setting.key == "reader.read_threads" && setting.value == "0";
        let known = self.settings.iter().flatten().filter(is_known);
        known.filter(|setting| !has_no_thread(setting)).cloned().collect()
    }

    /// DLIO's values for the keys that its configuration leaves out.
    pub fn defaults(&self, benchmark: dlio::Benchmark) -> Vec<Setting> {
        let given = self.settings.as_deref().filter(|given| dlio::is_workload(given));
        let is_export = self.summary["made_by"].is_string();
        given
            .filter(|_| !is_export)
            .map_or(Vec::new(), |given| dlio::defaults(given.iter(), benchmark))
    }

    /// The reference reads buffered unless it is told otherwise.
    pub fn io_mode(&self) -> IoMode {
        let is_direct = |setting: &Setting| {
            dlio::asks_for_direct_io(setting)
                || setting.key == "reader.odirect" && parse_switch(&setting.value) == Ok(true)
        };
        if self.settings.iter().flatten().any(is_direct) {
            IoMode::Direct
        } else {
            IoMode::Buffered
        }
    }

    /// By its configuration, or by the folders that it lies in.
    pub fn model_among(&self, models: &[&'static str]) -> Option<String> {
        let named = self
            .settings
            .iter()
            .flatten()
            .find(|setting| setting.key == "model.name")
            .map(|setting| setting.value.clone());
        let in_path = self.path.iter().rev().take(4).find_map(|part| {
            models.iter().find(|model| part.to_string_lossy().starts_with(**model))
        });
        named.or(in_path.map(|model| model.to_string()))
    }

    /// All but the plan and the figures.
    pub fn record(&self, workload: &str, last: &Self) -> Record {
        let hosts = self.hosts();
        let host = Host {
            architecture: self.summary["host_processor_name"].as_str().unwrap_or_default().into(),
            memory_bytes: self.memory_bytes().map(|all| all / hosts),
            ..Host::default()
        };
        let mut hosts = vec![host; hosts as usize];
        hosts[0].name = self.summary["hostname"].as_str().unwrap_or_default().into();
        let mut after_results = self.path.iter().rev().zip(self.path.iter().rev().skip(1));
        Record {
            schema: SCHEMA_VERSION,
            version: self.summary["made_by"]
                .as_str()
                .map_or("of the reference", |name| name.trim_start_matches("feedbench "))
                .into(),
            workload: workload.into(),
            command: "run".into(),
            status: Status::Completed,
            systemname: after_results
                .find(|pair| pair.1 == "results")
                .map(|pair| pair.0.to_string_lossy().into()),
            started_at: self.span[0].to_string(),
            elapsed_seconds: last.span[1].duration_since(self.span[0]).as_secs_f64(),
            hosts,
            ..Record::default()
        }
    }

    /// An export has what feedbench found of the run itself.
    pub fn finish(&self, record: &mut Record, mut conformance: Conformance, untold: &[&str]) {
        let is_export = self.summary["made_by"].is_string();
        record.plan["imported"] = if is_export { "export" } else { "reference" }.into();
        record.plan["round"] = self.round.name().into();
        self.add_departures(&record.workload, &mut conformance);
        let of_ranks = match self.kind {
            Kind::Training => Some("0_output.json"),
            Kind::Checkpointing => Some("0_per_epoch_stats.json"),
            _ => None,
        };
        let has_ranks = of_ranks.map_or(!untold.contains(&"figures_of_ranks"), |name| {
            (self.read)(&self.path.join(name)).is_some()
        });
        if !has_ranks {
            conformance.checks.push(Check {
                rule: "figures_of_ranks".into(),
                requirement: "The summary follows from the ranks' own files.".into(),
                outcome: Outcome::Unknown,
            });
        }
        let untold =
            [untold, if self.settings.is_none() { &["fixed_parameters"][..] } else { &[] }]
                .concat();
        let is_untold = |check: &&mut Check| {
            untold.contains(&check.rule.as_str()) && check.outcome == Outcome::Kept
        };
        conformance
            .checks
            .iter_mut()
            .filter(is_untold)
            .for_each(|check| check.outcome = Outcome::Unknown);
        let metadata = if is_export { &self.metadata } else { &Value::Null };
        record.warnings.extend(
            serde_json::from_value::<Vec<_>>(metadata["warnings"].clone()).unwrap_or_default(),
        );
        if is_export {
            record.plan[ORIGIN] = self.summary[ORIGIN].clone();
            record.passed = metadata["passed"].as_bool();
        }
        record.conformance =
            serde_json::from_value(metadata["conformance"].clone()).ok().or(Some(conformance));
    }
}
