//! Records as the reference's tree. Its files say that feedbench made them.

use crate::{GB, MB, ORIGIN, SUMMARY};
use feedbench_core::record::{Division, Phase, Record, Status};
use feedbench_core::stats::{mean, stdev};
use feedbench_report::Collection;
use feedbench_report::text::NOT_OFFICIAL;
use feedbench_workloads::checkpointing::metric::{CHECKPOINT_BYTES, RANK0_SECONDS};
use feedbench_workloads::training::metric::{self, Metric};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub const STAMP_FILE: &str = "MADE_BY_FEEDBENCH.txt";
const EPOCH_STATS: &str = "0_per_epoch_stats.json";

#[derive(Default)]
pub struct Tree {
    /// Their paths and texts.
    pub files: Vec<(String, String)>,
    pub runs: u64,
    pub left_out: Vec<String>,
}

/// One of the reference's invocations.
struct Run {
    /// Since the record's start.
    span: [f64; 2],
    metric: Value,
    stats: Value,
}

fn figures(phases: &[&Phase], name: Metric) -> Option<Vec<f64>> {
    phases.iter().map(|phase| phase.metrics.get(name)).collect()
}

fn training(record: &Record) -> Option<Vec<Run>> {
    let plan = &record.plan;
    let mut runs = Vec::new();
    let mut epochs = Vec::new();
    let record_bytes = plan["dataset"]["record_bytes"].as_f64()?;
    let needed = plan["au_threshold"].as_f64()? * 100.0;
    let files = plan["dataset"]["files"].as_u64()? / plan["accelerators"].as_u64()?.max(1);
    let samples = files.checked_mul(plan["dataset"]["samples_per_file"].as_u64()?)?;
    let steps = (samples / plan["batch_size"].as_u64()?.max(1)) as f64;
    for phase in &record.phases {
        if phase.kind == "epoch" {
            epochs.push(phase);
            continue;
        }
        let own = std::mem::take(&mut epochs);
        (figures(&own, metric::STEPS)? == vec![steps; plan["epochs"].as_u64()? as usize])
            .then_some(())?;
        let au = figures(&own, metric::AU_PERCENT)?;
        let rates = figures(&own, metric::SAMPLES_PER_SECOND)?;
        let metric = json!({
            "train_au_percentage": au, "train_au_mean_percentage": mean(&au), "train_au_stdev_percentage": stdev(&au),
            "train_au_meet_expectation": record.passed.map(|_| if mean(&au) >= Some(needed) { "success" } else { "fail" }),
            "train_throughput_samples_per_second": rates, "train_throughput_mean_samples_per_second": mean(&rates),
            "train_throughput_stdev_samples_per_second": stdev(&rates),
            "train_io_mean_MB_per_second": mean(&rates)? * record_bytes / MB, "train_io_stdev_MB_per_second": stdev(&rates)? * record_bytes / MB,
        });
        let stats = own.iter().zip(1u32..).map(|(epoch, number)| {
            (number.to_string(), json!({"block1": {"duration": epoch.seconds}}))
        });
        let span =
            [phase.metrics.get(metric::BEGAN_SECONDS)?, phase.metrics.get(metric::ENDED_SECONDS)?];
        runs.push(Run { span, metric, stats: Value::Object(stats.collect()) });
    }
    Some(runs)
}

/// By rank 0's clock, as the reference has it.
fn checkpointing(record: &Record) -> Option<Vec<Run>> {
    let size = record.metrics.get(CHECKPOINT_BYTES)? / GB;
    let mut metric = json!({"checkpoint_size_GB": size});
    let mut stats = json!({});
    for (kind, word) in [("write", "save"), ("read", "load")] {
        let own: Vec<&Phase> =
            record.phases.iter().filter(|phase| phase.kind == kind && phase.counted).collect();
        let times = figures(&own, RANK0_SECONDS)?;
        let rates: Vec<f64> = times.iter().map(|seconds| size / seconds).collect();
        for (what, unit, values) in
            [("io", "GB_per_second", &rates), ("duration", "seconds", &times)]
                .into_iter()
                .filter(|_| !own.is_empty())
        {
            metric[format!("{word}_checkpoint_{what}_mean_{unit}")] = mean(values).into();
            metric[format!("{word}_checkpoint_{what}_stdev_{unit}")] = stdev(values).into();
        }
        for ((seconds, rate), number) in times.iter().zip(rates).zip(1..) {
            stats["1"][format!("{word}_ckpt{number}")] =
                json!({"duration": seconds, "throughput": rate});
        }
    }
    Some(vec![Run { span: [0.0, record.elapsed_seconds], metric, stats }])
}

/// The plan in DLIO's keys.
fn configuration(record: &Record) -> Value {
    let plan = &record.plan;
    let dataset = &record.plan["dataset"];
    let layout = &record.plan["layout"];
    if record.workload == "training" {
        return json!({
            "model": {"name": plan["model"]}, "metric": {"au": plan["au_threshold"]},
            "dataset": {
                "format": dataset["format"], "num_files_train": dataset["files"], "num_samples_per_file": dataset["samples_per_file"],
                "record_length_bytes": dataset["record_bytes"], "record_length_bytes_stdev": dataset["record_stdev_bytes"],
            },
            "reader": {"batch_size": plan["batch_size"], "read_threads": plan["read_threads"], "prefetch_size": plan["prefetch_batches"], "odirect": plan["storage"]["io_mode"] == "direct"},
            "storage": {"storage_options": {"prefetch_window": plan["prefetch_window"]}},
            "train": {"epochs": plan["epochs"], "computation_time": plan["computation_seconds"]},
        });
    }
    json!({
        "model": {
            "name": plan["model"], "num_layers": layout["layers"], "model_datatype": layout["weight_bytes"], "optimizer_datatype": layout["optimizer_bytes"],
            "parallelism": {"tensor": layout["tensor_parallel"], "pipeline": layout["pipeline_parallel"], "data": layout["data_parallel"], "zero_stage": layout["zero_stage"]},
            "transformer": {
                "vocab_size": layout["vocabulary"], "hidden_size": layout["hidden"], "ffn_hidden_size": layout["feed_forward"],
                "num_attention_heads": layout["heads"], "num_kv_heads": layout["kv_heads"],
            },
        },
        "checkpoint": {"num_checkpoints_write": plan["writes"], "num_checkpoints_read": plan["reads"], "time_between_checkpoints": plan["pause_seconds"]},
    })
}

/// A user's text as one folder's name.
fn folder_name(text: Option<&str>) -> String {
    let name: String = text
        .unwrap_or_default()
        .chars()
        .take(100)
        .map(|c| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' })
        .collect();
    if name.trim_matches('.').is_empty() { "unnamed".into() } else { name }
}

impl Tree {
    fn add(&mut self, path: String, record: &Record, mut object: Value) {
        object["made_by"] = format!("feedbench {}", record.version).into();
        object["notice"] = NOT_OFFICIAL.into();
        self.files.retain(|file| file.0 != path);
        self.files.push((path, format!("{object:#}\n")));
    }

    fn add_run(&mut self, parent: &str, record: &Record, run: Run, began: Timestamp) {
        let at = |seconds: f64| {
            began
                .checked_add(SignedDuration::try_from_secs_f64(seconds).unwrap_or_default())
                .unwrap_or(began)
        };
        let [start, end] = run.span.map(at);
        let plan = &record.plan;
        // Runs of under a second would share a name.
        let mut stamps = (0..)
            .map(|later| at(run.span[0] + f64::from(later)).strftime("%Y%m%d_%H%M%S").to_string());
        let stamp = stamps
            .find(|stamp| {
                !self.files.iter().any(|file| file.0 == format!("{parent}/{stamp}/{SUMMARY}"))
            })
            .unwrap_or_default();
        let folder = format!("{parent}/{stamp}");
        let hosts = &record.hosts;
        let dataset = &plan["dataset"];
        let product = ["files", "samples_per_file", "record_bytes"]
            .iter()
            .map(|key| dataset[key].as_f64().unwrap_or(0.0))
            .product::<f64>();
        let each_host = product / GB / hosts.len().max(1) as f64;
        let memories: Vec<Option<f64>> =
            hosts.iter().map(|host| host.memory_bytes.map(|bytes| bytes as f64 / GB)).collect();
        let time = |time: Timestamp| time.strftime("%Y-%m-%dT%H:%M:%S%.6f").to_string();
        let summary = json!({
            ORIGIN: record.started_at, "start": time(start), "end": time(end), "num_hosts": hosts.len(), "hostname": hosts.first().map(|host| &host.name),
            "num_accelerators": plan["accelerators"].as_u64().or(plan["layout"]["ranks"].as_u64()), "metric": run.metric,
            "epochs": plan["epochs"].as_u64().unwrap_or(0), "num_files_train": dataset["files"], "num_files_eval": 0,
            "num_samples_per_file": dataset["samples_per_file"], "data_size_per_host_GB": each_host,
            "host_processor_name": hosts.first().map(|host| &host.architecture), "host_memory_GB": memories,
            "host_cpu_count": hosts.iter().map(|host| host.usable_cpus).collect::<Vec<_>>(),
            "potential_caching": memories.iter().map(|memory| memory.map(|memory| u8::from(each_host <= 4.0 * memory))).collect::<Vec<_>>(),
        });
        let metadata = json!({
            "benchmark_type": record.workload, "model": plan["model"], "accelerator": plan["accelerator"], "command_line": record.command_line,
            "conformance": record.conformance, "warnings": record.warnings, "passed": record.passed,
        });
        self.add(format!("{folder}/{SUMMARY}"), record, summary);
        self.add(format!("{folder}/{}_{stamp}_metadata.json", record.workload), record, metadata);
        // JSON is YAML too.
        self.add(
            format!("{folder}/dlio_config/config.yaml"),
            record,
            json!({"workload": configuration(record)}),
        );
        // Its keys are all epochs, so it has no room for a stamp.
        self.files.push((format!("{folder}/{EPOCH_STATS}"), format!("{:#}\n", run.stats)));
        self.runs += 1;
    }
}

/// Returns true if `text` shows that an export wrote the file of that name.
pub fn is_exported(name: &str, text: &str) -> bool {
    let Ok(Value::Object(found)) = serde_json::from_str(text) else { return false };
    if !name.ends_with(EPOCH_STATS) {
        let maker = found.get("made_by").and_then(Value::as_str);
        return maker.is_some_and(|maker| maker.starts_with("feedbench "));
    }
    // This file has no stamp. The reference's own has each block's start and end too.
    let has_only = |value: &Value, is_ours: &dyn Fn(&str, &Value) -> bool| {
        let entries = value.as_object().filter(|entries| !entries.is_empty());
        entries.is_some_and(|entries| entries.iter().all(|(key, value)| is_ours(key, value)))
    };
    let is_figure = |key: &str, _: &Value| matches!(key, "duration" | "throughput");
    let is_epoch =
        |_: &str, epoch: &Value| has_only(epoch, &|_, block| has_only(block, &is_figure));
    has_only(&found.into(), &is_epoch)
}

pub fn export(collection: &Collection, organization: &str) -> Tree {
    let mut tree =
        Tree { files: vec![(STAMP_FILE.into(), format!("{NOT_OFFICIAL}\n"))], ..Tree::default() };
    for entry in &collection.entries {
        let record = &entry.record;
        let runs = match (record.workload.as_str(), record.command.as_str()) {
            _ if record.is_imported() => Err("it is in the reference's form already"),
            _ if record.status != Status::Completed => Err("it did not complete"),
            ("training", "run") => training(record).ok_or("it lacks whole epochs"),
            // Only a layout other than the reference's is named in a plan.
            ("checkpointing", "run") if record.plan["layout"]["format"].is_string() => {
                Err("it has PyTorch's layout, and the reference writes only DeepSpeed's")
            }
            ("checkpointing", "run") => checkpointing(record).ok_or("it lacks figures"),
            _ => Err("summary.json has keys for training and checkpointing runs only"),
        };
        let (runs, began) = match (runs, record.started_at.parse::<Timestamp>()) {
            (Ok(runs), Ok(began)) => (runs, began),
            (runs, _) => {
                tree.left_out.push(format!(
                    "{}: {}",
                    entry.source,
                    runs.err().unwrap_or("it has no time")
                ));
                continue;
            }
        };
        let mode = match record.conformance.as_ref().map(|found| found.parameters) {
            Some(Division::Closed) => "closed",
            Some(Division::Open) => "open",
            _ => "whatif",
        };
        let system = folder_name(record.systemname.as_deref().or(entry.system.name.as_deref()));
        let model = folder_name(record.plan["model"].as_str());
        let command = if record.workload == "training" { "/run" } else { "" };
        let parent =
            format!("{mode}/{organization}/results/{system}/{}/{model}{command}", record.workload);
        runs.into_iter().for_each(|run| tree.add_run(&parent, record, run, began));
        tree.add(
            format!("{parent}/results.json"),
            record,
            json!({"metrics": record.metrics, "passed": record.passed}),
        );
    }
    tree
}
