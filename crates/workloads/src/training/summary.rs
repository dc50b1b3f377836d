//! The training commands' summaries.

use super::metric;
use feedbench_core::record::Trial;
use feedbench_core::units::{
    show_count, show_number, show_plural, show_rate, show_seconds, show_size,
};
use feedbench_report::charts::percent;
use feedbench_report::summary::{Summary, files, joined};

fn subject(summary: &Summary) -> String {
    let accelerator = summary.plan_text("accelerator").to_uppercase();
    format!(
        "{} on {}",
        summary.plan_text("model"),
        show_plural(summary.plan_count("accelerators"), &accelerator)
    )
}

fn threshold(summary: &Summary) -> f64 {
    summary.record.plan["au_threshold"].as_f64().unwrap_or(0.0) * 100.0
}

fn datasize(summary: &mut Summary) {
    let figure = |name| summary.metric(name).unwrap_or(0.0);
    let count = figure(metric::FILES);
    let bytes = show_size(figure(metric::BYTES));
    let for_verdict = figure(metric::FILES_FOR_VERDICT);
    let bytes_each = figure(metric::BYTES) / count;
    let hosts = show_plural(summary.plan_count("client_hosts"), "host");
    let memory = show_size(figure(metric::HOST_MEMORY_BYTES));
    let by_memory =
        format!("{} for five times {hosts} of {memory}", files(figure(metric::FILES_FOR_MEMORY)));
    let by_batches =
        format!("{} for 500 batches an accelerator", files(figure(metric::FILES_FOR_BATCHES)));
    summary.answer(format!("{} needs {}, {bytes}.", subject(summary), files(count)));
    summary.row("Memory rule", by_memory);
    summary.row("Batch rule", by_batches);
    summary.row("Demand", summary.shown(metric::DEMAND_BYTES_PER_SECOND));
    summary.gap();
    summary.line(format!("Give `training datagen`: --params dataset.num_files_train={count}"));
    if for_verdict > count {
        let key = match summary.record.plan["dataset"]["format"].as_str() {
            Some("tokens" | "webdataset") => "reader.prefetch_size",
            _ => "storage.storage_options.prefetch_window",
        };
        summary.gap();
        summary.wrap("", &format!(
            "That is enough for `training search`. Read-ahead inflates the result of such a short epoch, so for a \
             verdict from `training run` generate {for_verdict} files ({}), or lower {key}.",
            show_size(for_verdict * bytes_each)
        ));
    }
}

pub fn summarize(summary: &mut Summary) {
    let record = summary.record;
    match record.command.as_str() {
        _ if record.is_imported() => imported(summary),
        "datasize" => datasize(summary),
        "datagen" if record.dry_run => summary.dry_run(),
        "datagen" => summary.generated(summary.plan_text("model")),
        _ if record.dry_run => {
            summary.dry_run();
            super::checkpoints::description::rows(summary);
            summary.gap();
            summary.line(
                "The storage was not looked at. A real run uses the dataset that it finds there.",
            );
        }
        "search" => search(summary),
        _ => run(summary),
    }
}

fn imported(summary: &mut Summary) {
    let noun =
        summary.record.plan["accelerator"].as_str().map_or("accelerator".into(), str::to_uppercase);
    let count = show_plural(summary.plan_count("accelerators"), &noun);
    let figures = joined([
        summary.worded(metric::AU_PERCENT, |au| format!("AU {au:.2}%")),
        summary
            .worded(metric::SAMPLES_PER_SECOND, |rate| format!("{} samples/s", show_number(rate))),
        summary.shown(metric::NOMINAL_BYTES_PER_SECOND),
    ]);
    let figures = figures.unwrap_or("no figures".into());
    summary.answer(format!("{} on {count}: {figures}.", summary.plan_text("model")));
}

fn run(summary: &mut Summary) {
    let needed = format!("{}% needed", show_number(threshold(summary)).trim_end_matches(".0"));
    let au = summary.worded(metric::AU_PERCENT, percent).unwrap_or("unknown".into());
    let verdict = summary.unfinished().unwrap_or(match summary.record.passed {
        Some(true) => "passed",
        Some(false) => "not passed",
        None if summary.record.warnings.is_empty() => "no verdict",
        None => "no verdict, see the warnings",
    });
    let of_interval = summary.worded(metric::AU_WHOLE_INTERVAL_PERCENT, percent);
    let of_interval = of_interval.filter(|whole| *whole != au);
    let of_interval =
        of_interval.map(|whole| format!(", and {whole} over a checkpoint's interval"));
    let both = format!("{au}{}", of_interval.unwrap_or_default());
    summary.answer(format!("{}: AU {both} ({needed}): {verdict}.", subject(summary)));
    let over = if summary.plan_count("runs") > 1 { "runs" } else { "epochs" };
    let spread = summary
        .worded(metric::AU_STDEV_PERCENT, |points| format!("{au} ± {points:.2} over {over}"));
    let whole = summary
        .worded(metric::AU_WHOLE_EPOCH_PERCENT, |au| format!("{} with first steps", percent(au)));
    summary.row("AU", joined([spread, whole]));
    let nominal = |rate| format!("{} by MLPerf's formula", show_rate(rate));
    let samples =
        summary.worded(metric::SAMPLES_PER_SECOND, |rate| format!("{}/s", show_number(rate)));
    let whole = summary.worded(metric::SAMPLES_WHOLE_EPOCH_PER_SECOND, |rate| {
        format!("{}/s with first steps", show_number(rate))
    });
    summary.row(
        "Samples",
        joined([whole, samples, summary.worded(metric::NOMINAL_BYTES_PER_SECOND, nominal)]),
    );
    let measured = [
        summary.shown(metric::READ_BYTES_PER_SECOND),
        summary.worded(metric::FILES_PER_SECOND, |rate| format!("{} files/s", show_number(rate))),
        summary.worded(metric::READ_BYTES, |bytes| format!("{} in all", show_size(bytes))),
    ];
    summary.row("Measured read", joined(measured));
    let part =
        |name, label| summary.worded(name, |seconds| format!("{label} {}", show_seconds(seconds)));
    // PyTorch's own work cannot be told from its waits for the storage.
    let in_pytorch = summary.record.plan["loader"] == "pytorch";
    let parts = [
        part(metric::COMPUTE_SECONDS, "compute"),
        part(metric::FIRST_BATCH_WAIT_SECONDS, "first batch"),
        part(
            metric::STORAGE_WAIT_SECONDS,
            if in_pytorch { "loader and storage" } else { "storage" },
        ),
        part(metric::CHECKPOINT_WAIT_SECONDS, "checkpoints"),
        part(metric::BARRIER_WAIT_SECONDS, "barrier"),
        part(metric::HOST_BARRIER_SECONDS, "messages from other hosts"),
        part(metric::CLIENT_DELAY_SECONDS, "client"),
    ];
    summary.row("Time", joined(parts));
    details(summary);
}

fn details(summary: &mut Summary) {
    super::checkpoints::description::rows(summary);
    summary.delay_words = "its accelerators waited";
    summary.latency_row("Open", "open_latency");
    summary.latency_row("Read", "read_latency");
    let mean = summary.worded(metric::REQUESTS_IN_FLIGHT_MEAN, |mean| {
        format!("{} on average", show_number(mean))
    });
    let most = summary.worded(metric::REQUESTS_IN_FLIGHT_MAX, |most| {
        format!("{} at most", show_count(most as u64))
    });
    summary.row("In flight", joined([mean, most]));
    summary.client_row();
    summary.storage_row();
    summary.evidence_rows();
}

/// "17 B200s", "0.50 of one B200" or "at least 8 B200s", from a search's metrics behind `prefix`.
pub fn capacity(summary: &Summary, prefix: &'static str, accelerator: &str) -> Option<String> {
    let most = summary.metric(metric::MAX_ACCELERATORS.behind(prefix))?;
    if most < 1.0 {
        return Some(format!("{} of one {accelerator}", show_number(most)));
    }
    let count = show_plural(most as u64, accelerator);
    let by_client = summary.metric(metric::LIMITED_BY_CLIENT.behind(prefix)) == Some(1.0);
    if by_client || summary.metric(metric::FAILED_AT_ACCELERATORS.behind(prefix)).is_none() {
        return Some(format!("at least {count}"));
    }
    let ends = [metric::MAX_ACCELERATORS_LOW, metric::MAX_ACCELERATORS_HIGH];
    Some(count + &summary.range(ends.map(|end| end.behind(prefix))))
}

fn search(summary: &mut Summary) {
    let record = summary.record;
    let model = summary.plan_text("model");
    let answer = joined([
        capacity(summary, "", &summary.plan_text("accelerator").to_uppercase()),
        summary.limited_by(model, ""),
    ]);
    let with_checkpoints = summary.shown(metric::AU_WHOLE_INTERVAL_PERCENT);
    let is_below_one = summary.metric(metric::MAX_ACCELERATORS).is_some_and(|most| most < 1.0);
    summary.answer(match summary.unfinished() {
        Some(why) => format!("{model}: {why}."),
        None if is_below_one && with_checkpoints.is_some() => {
            let au = with_checkpoints.unwrap_or_default();
            format!("{model}: no count holds, since with its checkpoints even one accelerator has an AU of {au}.")
        }
        None => format!("{model}: feeds {}.", answer.unwrap_or_default()),
    });
    let mut trials: Vec<_> = record.trials.iter().collect();
    trials.sort_by_key(|trial| trial.metrics.get(metric::ACCELERATORS).map(|count| count as u64));
    let row = |trial: &Trial| {
        let figure = |metric| trial.metrics.shown(metric).unwrap_or_default();
        let verdict = if trial.passed { "holds" } else { "falls short" };
        vec![
            figure(metric::ACCELERATORS),
            figure(metric::AU_PERCENT),
            figure(metric::AU_NEEDED_PERCENT),
            figure(metric::READ_BYTES_PER_SECOND),
            verdict.into(),
        ]
    };
    let headings = ["Accelerators", "AU", "Needed", "Read", ""].map(String::from).into();
    summary.table([headings].into_iter().chain(trials.into_iter().map(row)).collect());
    summary.gap();
    details(summary);
}
