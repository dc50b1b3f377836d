//! One of the reference's checkpointing runs as a record, with each figure recomputed from its parts.

use crate::folder::Folder;
use crate::{GB, mismatch};
use feedbench_core::record::{Code, Conformance, Metrics, Outcome, Phase, Record, Warning};
use feedbench_core::stats::{self, mean, stdev};
use feedbench_core::{Error, Result};
use feedbench_plan::rules::Surroundings;
use feedbench_plan::{StorageOptions, settings};
use feedbench_workloads::checkpointing::metric::{self, OfDirection};
use feedbench_workloads::checkpointing::plan::{KEYS, Run, Selection, Workload};
use feedbench_workloads::checkpointing::rules::{Observed, check_in};
use serde_json::Value;

const MODELS: [&str; 4] = ["llama3-8b", "llama3-70b", "llama3-405b", "llama3-1t"];
/// Ours, and the reference's.
const DIRECTIONS: [(OfDirection, &str); 2] = [(metric::WRITES, "save"), (metric::READS, "load")];
const EXACT: f64 = 1e-5;

/// Of each checkpoint, in one rank's statistics.
fn durations(stats: &Value, word: &str) -> Vec<f64> {
    (1..)
        .map_while(|number| stats["1"][format!("{word}_ckpt{number}")]["duration"].as_f64())
        .collect()
}

fn workload(run: &Folder, first_rank: Option<&Value>) -> Result<Workload> {
    let mut params = Vec::new();
    for (of, word) in DIRECTIONS {
        let ours = of.kind;
        let none =
            run.metric(&format!("{word}_checkpoint_duration_mean_seconds")).is_none().then_some(0);
        let count = none.or(first_rank.map(|stats| durations(stats, word).len()));
        params.extend(
            count
                .map(|count| {
                    settings::from_param(&format!("checkpoint.num_checkpoints_{ours}={count}"))
                })
                .transpose()?,
        );
    }
    let of = |model: &str| {
        let file = run.settings_of(KEYS);
        let processes = run.count("num_accelerators");
        Selection {
            one_file_bytes: None,
            model: Some(model.into()),
            file,
            params: params.clone(),
            processes,
            scale: None,
        }
        .resolve()
    };
    let has_size = |workload: &Workload| {
        mismatch(
            "",
            run.metric("checkpoint_size_GB"),
            Some(workload.layout.size().1 as f64 / GB),
            EXACT,
        )
        .is_none()
    };
    match run.model_among(&MODELS) {
        Some(model) => of(&model),
        None => MODELS.iter().filter_map(|model| of(model).ok()).find(has_size).ok_or_else(|| {
            Error::input("its model is none of the presets, and it has no dlio_config")
        }),
    }
}

/// The rules bound the time between two invocations, and not that in which each starts its ranks.
fn gap_seconds(earlier: &Folder, later: &Folder) -> f64 {
    let ends = earlier.invocation_time("end").zip(later.invocation_time("start"));
    ends.map_or(later.seconds_after(earlier), |(end, start)| {
        start.duration_since(end).as_secs_f64()
    })
}

/// Returns true if `first` only writes and `second` only reads, checkpoints of one size.
pub fn are_halves(first: &Folder, second: &Folder) -> bool {
    let work = |run: &Folder| {
        DIRECTIONS.map(|(_, word)| {
            run.metric(&format!("{word}_checkpoint_duration_mean_seconds")).is_some()
        })
    };
    [first, second].map(work) == [[true, false], [false, true]]
        && first.metric("checkpoint_size_GB") == second.metric("checkpoint_size_GB")
}

/// Each rule gets the worse of its two outcomes.
fn merge(all: &mut Conformance, more: Conformance) {
    all.parameters = all.parameters.max(more.parameters);
    for departure in more.departures {
        if !all.departures.contains(&departure) {
            all.departures.push(departure);
        }
    }
    for check in more.checks {
        match all.checks.iter_mut().find(|known| known.rule == check.rule) {
            Some(known) if check.outcome == Outcome::Broken || known.outcome == Outcome::Kept => {
                *known = check
            }
            Some(_) => {}
            None => all.checks.push(check),
        }
    }
}

pub fn record_of_halves(writing: &Folder, reading: &Folder) -> Result<Record> {
    let mut record = record_of_run(writing, None, true)?;
    let read = record_of_run(reading, Some(writing), true)?;
    record.elapsed_seconds = reading.span[1].duration_since(writing.span[0]).as_secs_f64();
    record.plan["reads"] = read.plan["reads"].clone();
    record.metrics.extend("", read.metrics);
    record.phases.extend(read.phases);
    record.warnings.extend(read.warnings);
    if let Some((all, more)) = record.conformance.as_mut().zip(read.conformance) {
        merge(all, more);
    }
    Ok(record)
}

/// `earlier` is the run before it in its folder, which may have written what it reads.
pub fn record(run: &Folder, earlier: Option<&Folder>) -> Result<Record> {
    record_of_run(run, earlier, false)
}

fn record_of_run(run: &Folder, earlier: Option<&Folder>, has_other_half: bool) -> Result<Record> {
    let ranks = run.count("num_accelerators").unwrap_or(1);
    let of_ranks: Vec<Option<Value>> =
        (0..ranks).map(|rank| run.json(&format!("{rank}_per_epoch_stats.json"))).collect();
    let workload = workload(run, of_ranks[0].as_ref())?;
    let size = run.metric("checkpoint_size_GB").unwrap_or(0.0);
    let mut record = run.record("checkpointing", run);
    let mut found = Vec::new();
    // An export can be scaled, and says so in its departures.
    let planned =
        Some(workload.layout.size().1 as f64 / GB).filter(|_| !run.summary["made_by"].is_string());
    found.extend(mismatch("checkpoint_size_GB", Some(size), planned, EXACT));
    record.metrics = Metrics::default().with(metric::CHECKPOINT_BYTES, (size * GB).round() as u64);
    for (of, word) in DIRECTIONS {
        let ours = of.kind;
        let key = |what: &str, figure: &str| {
            format!(
                "{word}_checkpoint_{what}_{figure}_{}",
                if what == "io" { "GB_per_second" } else { "seconds" }
            )
        };
        let means = [key("io", "mean"), key("duration", "mean")];
        if means.iter().filter(|key| run.metric(key).is_some()).count() == 1 {
            found.push(format!("it has only one of {}", means.join(" and ")));
        }
        let (Some(rate), Some(seconds)) =
            (run.metric(&key("io", "mean")), run.metric(&key("duration", "mean")))
        else {
            continue;
        };
        record.metrics.set(of.rank0_bytes_per_second, rate * GB);
        record.metrics.set(of.rank0_seconds, seconds);
        let times = of_ranks[0].as_ref().map(|stats| durations(stats, word)).unwrap_or_default();
        let rates: Vec<f64> =
            times.iter().filter_map(|&seconds| stats::ratio(size, seconds)).collect();
        for (what, values) in [("io", &rates), ("duration", &times)] {
            for (figure, recomputed) in [("mean", mean(values)), ("stdev", stdev(values))] {
                found.extend(mismatch(
                    &key(what, figure),
                    run.metric(&key(what, figure)),
                    recomputed,
                    EXACT,
                ));
            }
        }
        // A mean of rates is never below the rate of the mean time.
        found.extend(
            (rate * seconds < size * (1.0 - EXACT))
                .then(|| format!("{} is too low for its duration", key("io", "mean"))),
        );
        // It is above that by the covariance of rates and times, which their deviations bound.
        let deviations = run.metric(&key("io", "stdev")).zip(run.metric(&key("duration", "stdev")));
        let most =
            deviations.map(|(of_rates, of_times)| size * (1.0 + EXACT) + of_rates * of_times);
        found.extend(
            most.filter(|&most| rate * seconds > most)
                .map(|_| format!("{} is too high for its duration", key("io", "mean"))),
        );
        let every_rank: Option<Vec<Vec<f64>>> = of_ranks
            .iter()
            .map(|stats| {
                Some(durations(stats.as_ref()?, word)).filter(|own| own.len() == times.len())
            })
            .collect();
        let slowest: Vec<f64> = (0..times.len())
            .filter_map(|place| {
                stats::max(&every_rank.as_ref()?.iter().map(|own| own[place]).collect::<Vec<_>>())
            })
            .collect();
        record.metrics.set(of.seconds, mean(&slowest));
        record.metrics.set(
            of.bytes_per_second,
            mean(&slowest).and_then(|seconds| stats::ratio(size * GB, seconds)),
        );
        for (place, &first) in times.iter().enumerate() {
            let metrics = Metrics::default()
                .with(metric::RANK0_SECONDS, first)
                .with(metric::STEP, place as u64 + 1);
            let seconds = slowest.get(place).copied().unwrap_or(first);
            record.phases.push(Phase {
                kind: ours.into(),
                name: format!("{ours} {}", place + 1),
                counted: true,
                seconds,
                metrics,
            });
        }
    }
    found.extend(run.unreadable_figures(&[]));
    found.extend(
        (workload.writes + workload.reads == 0).then(|| "it has neither writes nor reads".into()),
    );
    record
        .warnings
        .extend(found.into_iter().map(|text| Warning::new(Code::DoesNotAddUp, format!("{text}."))));

    let io_mode = Some(run.io_mode());
    let storage =
        StorageOptions { data_dirs: vec!["unknown".into()], io_mode, ..StorageOptions::default() };
    let plan = Run::new(workload, storage, None, None, false)?;
    let hosts = record.hosts.len() as u64;
    let place = Surroundings {
        real_storage: true,
        memory_bytes: run.memory_bytes(),
        results_on_same_filesystem: None,
        on_a_host: Some((ranks / hosts, ranks.div_ceil(hosts))),
    };
    let conformance = check_in(
        run.round,
        &plan,
        &place,
        Observed {
            gap_seconds: earlier.map(|earlier| gap_seconds(earlier, run)),
            ..Observed::default()
        },
    );
    record.plan = serde_json::json!(plan);
    record.plan["storage"] = Value::Null;
    record.plan["accelerator"] = Value::Null;
    record.plan["accelerator_memory_gb"] = Value::Null;
    record.plan["layout"]["scale"] = planned.map(|_| 1.0).into();
    // The other half of the work may be in another invocation, or nowhere.
    let is_half = (plan.workload.writes == 0 || plan.workload.reads == 0) && !has_other_half;
    let uncounted = if is_half || of_ranks[0].is_none() && run.settings.is_none() {
        "ten_checkpoints"
    } else {
        ""
    };
    run.finish(
        &mut record,
        conformance,
        &["real_storage", "buffered_io", "all_checkpoints_kept", "accelerator_memory", uncounted],
    );
    Ok(record)
}
