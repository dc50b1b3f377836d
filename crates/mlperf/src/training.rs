//! The reference's training runs as one record, with each figure recomputed from its parts.

use crate::folder::Folder;
use crate::{MB, mismatch};
use feedbench_core::record::{Code, Metrics, Phase, Record};
use feedbench_core::stats::{self, mean, stdev};
use feedbench_core::{Error, Result};
use feedbench_plan::foreign::dlio::{self, Benchmark};
use feedbench_plan::rules::{Round, Surroundings};
use feedbench_plan::{StorageOptions, settings};
use feedbench_workloads::training::metric;
use feedbench_workloads::training::plan::{Feed, KEYS, Run, Selection, Workload};
use feedbench_workloads::training::rules::{RunOutcome, check_in};
use jiff::civil::DateTime;
use serde_json::Value;
use std::collections::BTreeSet;

const MODELS: [&str; 6] = ["unet3d", "retinanet", "resnet50", "cosmoflow", "dlrm", "flux"];
const ACCELERATORS: [&str; 4] = ["b200", "mi355", "h100", "a100"];
const EXACT: f64 = 1e-6;
/// An epoch's length comes from other timestamps than its steps'.
const BY_CLOCKS: f64 = 1e-3;
/// Samples/s can lie so far below and above what AU and the accelerator's pace give: v1.0 counts each
/// epoch's first step in the one and not in the other, and a sleep overshoots.
const BY_PACE: [f64; 2] = [0.8, 1.02];
/// From this many on, the first is a warm-up. v1.0 has none.
const WITH_WARM_UP: usize = 6;

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().into_iter().flatten().filter_map(Value::as_f64).collect()
}

impl Folder<'_> {
    fn au(&self) -> Vec<f64> {
        numbers(&self.summary["metric"]["train_au_percentage"])
    }

    fn rates(&self) -> Vec<f64> {
        numbers(&self.summary["metric"]["train_throughput_samples_per_second"])
    }

    fn record_bytes(&self) -> Option<f64> {
        stats::ratio(
            self.metric("train_io_mean_MB_per_second")? * MB,
            self.metric("train_throughput_mean_samples_per_second")?,
        )
    }

    /// The samples a second of one accelerator that never waits.
    fn pace(&self) -> Option<f64> {
        stats::ratio(
            mean(&self.rates())? * 100.0,
            mean(&self.au())? * self.count("num_accelerators")? as f64,
        )
    }
}

fn pace_of(workload: &Workload) -> Option<f64> {
    stats::ratio(workload.batch_size as f64, workload.computation_seconds)
}

fn has_pace(run: &Folder, workload: &Workload) -> bool {
    // In a short epoch, the steps that each version leaves out count for more.
    let steps = workload.steps_per_epoch(run.count("num_accelerators").unwrap_or(1)).max(1) as f64;
    let share = run.pace().zip(pace_of(workload)).map(|(found, due)| found / due);
    share.is_none_or(|share| (BY_PACE[0] - 2.0 / steps..=BY_PACE[1] + 2.0 / steps).contains(&share))
}

/// Also returns whether the accelerator is known: two can have one pace.
fn workload(run: &Folder) -> Result<(Workload, bool)> {
    let has_size = |model: &&&str| {
        let preset = Selection { model: Some(model.to_string()), ..Selection::default() }.resolve();
        preset.is_ok_and(|preset| {
            run.record_bytes()
                .is_some_and(|bytes| (bytes / preset.dataset.record_bytes - 1.0).abs() < EXACT)
        })
    };
    let model =
        run.model_among(&MODELS).or(MODELS.iter().find(has_size).map(|model| model.to_string()));
    let model = model.ok_or_else(|| {
        Error::input("its model is none of the presets, and it has no dlio_config")
    })?;
    let told = [
        ("dataset.num_files_train", "num_files_train"),
        ("dataset.num_samples_per_file", "num_samples_per_file"),
        ("train.epochs", "epochs"),
    ];
    let params = told.iter().filter_map(|(key, name)| {
        Some(settings::from_param(&format!("{key}={}", run.count(name)?)))
    });
    // Every round leaves the size of transfers free, and TensorFlow takes sizes that we do not.
    let mut file = run.settings_of(KEYS);
    file.retain(|setting| setting.key != "reader.transfer_size");
    let selection = Selection {
        model: Some(model),
        accelerator: None,
        defaults: Vec::new(),
        file,
        params: params.collect::<Result<_>>()?,
    };
    if run.settings.is_some() {
        // The file's own pace names the accelerator, which the defaults must not hide.
        let accelerator = Some(selection.resolve()?.accelerator);
        let defaults = run.defaults(Benchmark::Training);
        let selection = Selection { accelerator, defaults, ..selection };
        return selection.resolve().map(|workload| (workload, true));
    }
    let candidates = ACCELERATORS.iter().filter_map(|name| {
        Selection { accelerator: Some(name.to_string()), ..selection.clone() }.resolve().ok()
    });
    let mut fitting: Vec<Workload> =
        candidates.filter(|workload| has_pace(run, workload)).collect();
    let is_certain = fitting.len() == 1;
    if fitting.is_empty() { selection.resolve() } else { Ok(fitting.swap_remove(0)) }
        .map(|workload| (workload, is_certain))
}

/// Each rank's AU in each epoch, from its steps.
fn check_ranks(run: &Folder, found: &mut Vec<String>) {
    let ranks = run.count("num_accelerators").unwrap_or(0);
    let mut of_ranks = Vec::new();
    for rank in 0..ranks {
        let Some(output) = run.json(&format!("{rank}_output.json")) else { continue };
        // v1.0 has one such file, of rank 0.
        let times = run
            .json(&format!("{rank}_per_epoch_stats.json"))
            .or_else(|| run.json("per_epoch_stats.json").filter(|_| rank == 0));
        let epochs = (1..=run.au().len()).map(|number| {
            let own = &output[number.to_string()];
            let block = times.as_ref().map(|times| &times[number.to_string()]["block1"]);
            let time = |key: &str| block?[key].as_str()?.parse::<DateTime>().ok();
            let recomputed = || {
                let wall = time("end")?.duration_since(time("start")?).as_secs_f64();
                let busy: f64 = numbers(&own["compute"]["block1"]).iter().skip(1).sum();
                stats::ratio(100.0 * busy, wall - numbers(&own["proc"]["block1"]).first()?)
            };
            let stated = own["au"]["block1"].as_f64();
            found.extend(
                stated.is_none().then(|| format!("rank {rank} has no AU for epoch {number}")),
            );
            found.extend(mismatch(
                &format!("rank {rank}'s AU in epoch {number}"),
                stated,
                recomputed(),
                BY_CLOCKS,
            ));
            stated
        });
        of_ranks.push(epochs.collect::<Vec<_>>());
    }
    for (place, au) in run.au().into_iter().enumerate().filter(|_| of_ranks.len() as u64 == ranks) {
        let each: Option<Vec<f64>> = of_ranks.iter().map(|epochs| epochs[place]).collect();
        found.extend(mismatch(
            &format!("the AU of epoch {}", place + 1),
            Some(au),
            each.as_deref().and_then(mean),
            EXACT,
        ));
    }
}

fn mismatches(run: &Folder, workload: &Workload) -> Vec<String> {
    let au = run.au();
    let rates = run.rates();
    let megabytes = workload.dataset.record_bytes / MB;
    let pairs = [
        ("train_au_mean_percentage", mean(&au)),
        ("train_au_stdev_percentage", stdev(&au)),
        ("train_throughput_mean_samples_per_second", mean(&rates)),
        ("train_throughput_stdev_samples_per_second", stdev(&rates)),
        ("train_io_mean_MB_per_second", mean(&rates).map(|rate| rate * megabytes)),
        ("train_io_stdev_MB_per_second", stdev(&rates).map(|rate| rate * megabytes)),
    ];
    let mut found: Vec<String> = pairs
        .into_iter()
        .filter_map(|(key, recomputed)| mismatch(key, run.metric(key), recomputed, EXACT))
        .collect();
    found.extend(run.unreadable_figures(&[pairs[0].0, pairs[2].0, pairs[4].0]));
    let epochs = run.count("epochs").unwrap_or(au.len() as u64);
    if [au.len(), rates.len()] != [epochs as usize; 2] {
        found.push(format!("it lacks an AU and a samples/s for each of its {epochs} epochs"));
    }
    if au.iter().any(|au| !(0.0..=100.0 * (1.0 + BY_CLOCKS)).contains(au)) {
        found.push("an epoch's AU is not from 0 to 100%".into());
    }
    let verdict = if mean(&au) >= Some(workload.au_threshold * 100.0) { "success" } else { "fail" };
    let stated = run.summary["metric"]["train_au_meet_expectation"]
        .as_str()
        .filter(|&stated| stated != verdict);
    found.extend(stated.map(|stated| {
        format!("train_au_meet_expectation is {stated}, and its AU gives {verdict}")
    }));
    found.extend((!has_pace(run, workload)).then(|| {
        "its samples/s do not fit its AU and its accelerator's batch and compute time".into()
    }));
    check_ranks(run, &mut found);
    found
}

/// Why `run` cannot be the next of a series, after `earlier`.
fn break_in_series(run: &Folder, earlier: &Folder) -> Option<String> {
    let parameters = |run: &Folder| {
        let settings = run.settings.as_deref().unwrap_or_default();
        let unusual = dlio::unusual(settings, Benchmark::Training).map(|found| found.0.clone());
        let all = run.settings_of(KEYS).into_iter().chain(unusual);
        (run.io_mode(), all.map(|setting| (setting.key, setting.value)).collect::<BTreeSet<_>>())
    };
    if run.seconds_after(earlier) < 0.0 {
        return Some("it begins before the run before it has ended".into());
    }
    (parameters(run) != parameters(earlier))
        .then(|| "its dlio_config differs from that of the run before it".into())
}

fn figures(au: &[f64], rates: &[f64]) -> Metrics {
    Metrics::default()
        .with(metric::AU_PERCENT, mean(au))
        .with(metric::AU_STDEV_PERCENT, stdev(au))
        .with(metric::AU_MIN_PERCENT, stats::min(au))
        .with(metric::AU_MAX_PERCENT, stats::max(au))
        .with(metric::SAMPLES_PER_SECOND, mean(rates))
        .with(metric::SAMPLES_STDEV_PER_SECOND, stdev(rates))
}

/// In the order of their starts.
pub fn record(runs: &[Folder]) -> Result<Record> {
    let first = &runs[0];
    let skipped = usize::from(runs.len() >= WITH_WARM_UP && first.round != Round::V1);
    let (workload, knows_accelerator) = workload(first)?;
    let measured = &runs[skipped..];
    let mut record = first.record("training", &runs[runs.len() - 1]);
    for (run, number) in runs.iter().zip(0..) {
        let name = run.name();
        let counted = number >= skipped;
        let phase = |kind: &str, name: String, seconds, metrics| Phase {
            kind: kind.into(),
            name,
            counted,
            seconds,
            metrics,
        };
        for ((au, rate), epoch) in run.au().into_iter().zip(run.rates()).zip(1..) {
            let metrics = Metrics::default()
                .with(metric::AU_PERCENT, au)
                .with(metric::SAMPLES_PER_SECOND, rate);
            record.phases.push(phase("epoch", format!("{name}, epoch {epoch}"), 0.0, metrics));
        }
        record.phases.push(phase(
            "run",
            name.to_string(),
            run.seconds(),
            figures(&run.au(), &run.rates()),
        ));
        let broken = runs[..number].last().and_then(|earlier| break_in_series(run, earlier));
        let found = mismatches(run, &workload)
            .into_iter()
            .chain(broken)
            .map(|text| format!("{name}: {text}."));
        record.warnings.extend(
            found.map(|message| feedbench_core::record::Warning::new(Code::DoesNotAddUp, message)),
        );
    }
    let means = |of: fn(&Folder) -> Vec<f64>| {
        if let [only] = measured {
            of(only)
        } else {
            measured.iter().filter_map(|run| mean(&of(run))).collect()
        }
    };
    let au = means(|run| run.au());
    let rates = means(|run| run.rates());
    record.metrics = figures(&au, &rates).with(
        metric::NOMINAL_BYTES_PER_SECOND,
        mean(&rates).map(|rate| rate * workload.dataset.record_bytes),
    );
    record.passed =
        Some(measured.iter().all(|run| mean(&run.au()) >= Some(workload.au_threshold * 100.0)));

    let storage = StorageOptions { data_dirs: vec!["unknown".into()], ..StorageOptions::default() };
    let plan = Run::new(
        Feed::new(workload, storage, 0, false)?,
        first.count("num_accelerators").unwrap_or(1),
        measured.len() as u64,
        None,
        false,
    )?;
    let outcome = |(place, run): (usize, &Folder)| RunOutcome {
        au_percent: mean(&run.au()),
        whole_epochs: run.au().len() as u64,
        seconds: run.seconds(),
        gap_seconds: runs[..place].last().map_or(0.0, |earlier| run.seconds_after(earlier)),
    };
    let each = plan.accelerators;
    let hosts = record.hosts.len() as u64;
    let place = Surroundings {
        real_storage: true,
        memory_bytes: first.memory_bytes(),
        results_on_same_filesystem: None,
        on_a_host: Some((each / hosts, each.div_ceil(hosts))),
    };
    // Five runs alone lack their warm-up. Published results of v2.0 leave it out.
    let counted = if first.round == Round::V3 { runs.len() - 1 } else { measured.len() };
    let judged = Run { runs: counted.max(1) as u64, ..plan.clone() };
    let outcomes = runs.iter().enumerate().skip(skipped).map(outcome).collect();
    let conformance = check_in(first.round, hosts, &judged, &place, Some(outcomes));
    record.plan = serde_json::json!(plan);
    record.plan["storage"] =
        serde_json::json!({"io_mode": first.settings.as_ref().map(|_| first.io_mode())});
    for key in ["seed", "transfer_bytes", "loader"].into_iter().chain(
        ["accelerator", "batch_size", "computation_seconds"]
            .into_iter()
            .filter(|_| !knows_accelerator),
    ) {
        record.plan[key].take();
    }
    first.finish(&mut record, conformance, &["equal_hosts", "real_storage"]);
    Ok(record)
}
