//! The reference's run folders as records. What a folder does not tell stays unknown.

use super::{GB, SUMMARY, checkpointing, training};
use crate::{Collection, Entry};
use feedbench_core::record::{Conformance, Host, Outcome, Record, SCHEMA_VERSION, Status};
use feedbench_core::units::parse_switch;
use feedbench_plan::settings::{self, Setting};
use feedbench_plan::{IoMode, Key, dlio};
use jiff::civil::DateTime;
use serde_json::Value;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A file's bytes, or why they cannot be had; `None` if there is no such file.
pub type Reader<'a> = &'a dyn Fn(&Path) -> Option<Result<Vec<u8>, String>>;

/// One invocation of the reference.
pub struct Folder<'a> {
    pub path: &'a Path,
    pub summary: Value,
    pub span: [DateTime; 2],
    /// Of its dlio_config, if it has one.
    pub settings: Option<Vec<Setting>>,
    read: Reader<'a>,
    problems: &'a RefCell<Vec<String>>,
}

impl<'a> Folder<'a> {
    fn open(path: &'a Path, read: Reader<'a>, problems: &'a RefCell<Vec<String>>) -> Option<Self> {
        let mut folder = Self {
            path,
            summary: Value::Null,
            span: Default::default(),
            settings: None,
            read,
            problems,
        };
        folder.summary = folder.json(SUMMARY)?;
        let time = |key: &str| folder.summary[key].as_str()?.parse().ok();
        let counts = [folder.count("num_accelerators"), folder.count("num_hosts").or(Some(1))];
        let is_plausible = folder.summary["metric"].is_object()
            && counts.iter().all(|count| count.is_some_and(|count| (1..=65_536).contains(&count)));
        let Some((start, end)) = time("start").zip(time("end")).filter(|_| is_plausible) else {
            folder.complain(SUMMARY, "is no summary of the reference's: it needs start, end, num_accelerators and metric");
            return None;
        };
        let config = "dlio_config/config.yaml";
        let found = folder.bytes(config).map(|bytes| settings::scalars_of(&bytes, "it"));
        let found = found.and_then(|found| {
            found.inspect_err(|error| folder.complain(config, &format!("is damaged: {error}"))).ok()
        });
        (folder.span, folder.settings) =
            ([start, end], found.map(|all| all.into_iter().map(dlio::respelt).collect()));
        Some(folder)
    }

    pub fn complain(&self, name: &str, why: &str) {
        self.problems.borrow_mut().push(format!("{} {why}", self.path.join(name).display()));
    }

    fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        (self.read)(&self.path.join(name))?.inspect_err(|why| self.complain(name, why)).ok()
    }

    pub fn json(&self, name: &str) -> Option<Value> {
        let parsed = serde_json::from_str(&settings::decode_exactly(&self.bytes(name)?));
        parsed.inspect_err(|error| self.complain(name, &format!("is damaged: {error}"))).ok()
    }

    pub fn count(&self, key: &str) -> Option<u64> {
        self.summary[key].as_u64()
    }

    pub fn metric(&self, key: &str) -> Option<f64> {
        self.summary["metric"][key].as_f64()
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
        self.settings.iter().flatten().filter(is_known).cloned().collect()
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
        let untold =
            [untold, if self.settings.is_none() { &["fixed_parameters"][..] } else { &[] }]
                .concat();
        let is_untold = |check: &&mut feedbench_core::record::Check| {
            untold.contains(&check.rule.as_str()) && check.outcome == Outcome::Kept
        };
        conformance
            .checks
            .iter_mut()
            .filter(is_untold)
            .for_each(|check| check.outcome = Outcome::Unknown);
        let name = format!(
            "{}_{}_metadata.json",
            record.workload,
            self.path.file_name().unwrap_or_default().display()
        );
        let metadata = is_export.then(|| self.json(&name)).flatten().unwrap_or_default();
        record.warnings.extend(
            serde_json::from_value::<Vec<_>>(metadata["warnings"].clone()).unwrap_or_default(),
        );
        record.conformance =
            serde_json::from_value(metadata["conformance"].clone()).ok().or(Some(conformance));
    }
}

/// `summaries` are the paths of summary.json files.
pub fn import(summaries: &[PathBuf], read: Reader) -> Collection {
    let (problems, mut entries) = (RefCell::default(), Vec::new());
    let mut siblings = BTreeMap::<_, Vec<Folder>>::new();
    for folder in summaries.iter().filter_map(|path| Folder::open(path.parent()?, read, &problems))
    {
        let is_training = folder.summary["metric"]["train_au_percentage"]
            .as_array()
            .is_some_and(|all| !all.is_empty());
        if is_training || folder.metric("checkpoint_size_GB").is_some() {
            // Runs of one result lie side by side, and are of one size.
            let size = ["num_accelerators", "num_hosts", "num_files_train", "epochs"]
                .map(|key| folder.count(key));
            siblings.entry((folder.path.parent(), is_training, size)).or_default().push(folder);
        } else {
            folder.complain(SUMMARY, "has the figures of neither training nor checkpointing");
        }
    }
    for ((parent, is_training, _), mut runs) in siblings {
        runs.sort_by_key(|run| run.span[0]);
        let mut add =
            |source: &Path, first: &Folder, record: Result<Record, feedbench_core::Error>| {
                match record {
                    Ok(record) => entries.push(Entry {
                        source: source.display().to_string(),
                        record,
                        system: Default::default(),
                    }),
                    Err(error) => first.complain(SUMMARY, &format!("cannot be read: {error}")),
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
