//! The reference's run folders as records. What a folder does not tell stays unknown.

use crate::{GB, ORIGIN, checkpointing, training};
use feedbench_core::record::{
    Check, Conformance, Departure, Division, Host, Outcome, Record, SCHEMA_VERSION, Severity,
    Status,
};
use feedbench_core::units::parse_switch;
use feedbench_plan::foreign::dlio;
use feedbench_plan::settings::{self, Setting};
use feedbench_plan::{IoMode, Key};
use feedbench_report::Collection;
use jiff::civil::DateTime;
use serde_json::Value;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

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

/// One invocation of the reference.
pub struct Folder<'a> {
    pub path: &'a Path,
    pub summary: Value,
    /// A summary that was downloaded alone may have a longer one.
    summary_name: String,
    pub span: [DateTime; 2],
    /// Of its dlio_config, if it has one.
    pub settings: Option<Vec<Setting>>,
    read: Reader<'a>,
    problems: &'a RefCell<Vec<String>>,
}

impl<'a> Folder<'a> {
    fn open(file: &'a Path, read: Reader<'a>, problems: &'a RefCell<Vec<String>>) -> Option<Self> {
        let mut folder = Self {
            path: file.parent()?,
            summary: Value::Null,
            summary_name: file.file_name()?.to_string_lossy().into(),
            span: Default::default(),
            settings: None,
            read,
            problems,
        };
        folder.summary = folder.json(&folder.summary_name)?;
        drop_idle_direction(&mut folder.summary);
        let time = |key: &str| folder.summary[key].as_str()?.parse().ok();
        let counts = [folder.count("num_accelerators"), folder.count("num_hosts").or(Some(1))];
        let is_plausible = folder.summary["metric"].is_object()
            && counts.iter().all(|count| count.is_some_and(|count| (1..=65_536).contains(&count)));
        let Some((start, end)) = time("start").zip(time("end")).filter(|_| is_plausible) else {
            folder.complain(&folder.summary_name, "is no summary of the reference's: it needs start, end, num_accelerators and metric");
            return None;
        };
        let config = "dlio_config/config.yaml";
        let found = folder.bytes(config).map(|bytes| settings::scalars_of(&bytes, "config.yaml"));
        let found = found.and_then(|found| {
            found.inspect_err(|error| folder.complain(config, &format!("is damaged: {error}"))).ok()
        });
        folder.span = [start, end];
        folder.settings = found.map(|all| all.into_iter().map(dlio::respelt).collect());
        Some(folder)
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

    /// What mlpstorage notes of the whole invocation, which outlasts the run within it.
    pub fn metadata(&self, workload: &str) -> Option<Value> {
        self.json(&format!("{workload}_{}_metadata.json", self.path.file_name()?.display()))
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
        let hosts = self.count("num_hosts").unwrap_or(1);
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
        self.add_departures(&record.workload, &mut conformance);
        let of_steps =
            if record.workload == "training" { "0_output.json" } else { "0_per_epoch_stats.json" };
        if (self.read)(&self.path.join(of_steps)).is_none() {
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
        let metadata =
            is_export.then(|| self.metadata(&record.workload)).flatten().unwrap_or_default();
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

/// `summaries` are the paths of summary.json files.
pub fn import(summaries: &[PathBuf], read: Reader) -> Collection {
    let problems = RefCell::default();
    let mut entries = Vec::new();
    let mut siblings = BTreeMap::<_, Vec<Folder>>::new();
    for folder in summaries.iter().filter_map(|path| Folder::open(path, read, &problems)) {
        let is_training = folder.summary["metric"]["train_au_percentage"]
            .as_array()
            .is_some_and(|all| !all.is_empty());
        if is_training || folder.metric("checkpoint_size_GB").is_some() {
            // Runs of one result lie side by side, and are of one size.
            let size = ["num_accelerators", "num_hosts", "num_files_train", "epochs"]
                .map(|key| folder.count(key));
            let origin = folder.summary[ORIGIN].to_string();
            siblings
                .entry((folder.path.parent(), is_training, (size, origin)))
                .or_default()
                .push(folder);
        } else {
            folder.complain(
                &folder.summary_name,
                "has the figures of neither training nor checkpointing",
            );
        }
    }
    for ((parent, is_training, _), mut runs) in siblings {
        runs.sort_by_key(|run| run.span[0]);
        let mut add =
            |source: &Path, first: &Folder, record: Result<Record, feedbench_core::Error>| {
                match record {
                    Ok(record) => entries
                        .push(feedbench_workloads::entry(source.display().to_string(), record)),
                    Err(error) => {
                        first.complain(&first.summary_name, &format!("cannot be read: {error}"))
                    }
                }
            };
        if is_training {
            add(
                parent.filter(|_| runs.len() > 1).unwrap_or(runs[0].path),
                &runs[0],
                training::record(&runs),
            );
        } else {
            (0..runs.len()).for_each(|place| {
                add(
                    runs[place].path,
                    &runs[place],
                    checkpointing::record(&runs[place], runs[..place].last()),
                )
            });
        }
    }
    Collection { entries, problems: problems.take() }
}
