//! The training commands' summaries.

use super::page::{Page, joined};
use super::unfinished;
use feedbench_core::units::{
    show_count, show_number, show_plural, show_rate, show_seconds, show_size,
};

fn subject(page: &Page) -> String {
    let accelerator = page.plan_text("accelerator").to_uppercase();
    format!(
        "{} on {}",
        page.plan_text("model"),
        show_plural(page.plan_count("accelerators"), &accelerator)
    )
}

fn threshold(page: &Page) -> f64 {
    page.record.plan["au_threshold"].as_f64().unwrap_or(0.0) * 100.0
}

pub fn files(count: f64) -> String {
    show_plural(count as u64, "file")
}

fn percent(value: f64) -> String {
    crate::glossary::show("au_percent", value)
}

pub fn datasize(page: &mut Page) {
    let figure = |name| page.metric(name).unwrap_or(0.0);
    let (count, bytes) = (figure("files"), show_size(figure("bytes")));
    let (for_verdict, bytes_each) = (figure("files_for_verdict"), figure("bytes") / count);
    let hosts = show_plural(page.plan_count("client_hosts"), "host");
    let memory = show_size(figure("host_memory_bytes"));
    let by_memory =
        format!("{} for five times {hosts} of {memory}", files(figure("files_for_memory")));
    let by_batches =
        format!("{} for 500 batches an accelerator", files(figure("files_for_batches")));
    page.line(format!("{} needs {}, {bytes}.", subject(page), files(count)));
    page.gap();
    page.row("Memory rule", by_memory);
    page.row("Batch rule", by_batches);
    page.row("Demand", page.shown("demand_bytes_per_second", show_rate));
    page.gap();
    page.line(format!("Give `training datagen`: --params dataset.num_files_train={count}"));
    if for_verdict > count {
        page.gap();
        page.wrap("", &format!(
            "That is enough for `training search`. Read-ahead flatters so short an epoch, so for a \
             verdict from `training run` generate {for_verdict} files ({}), or lower \
             storage.storage_options.prefetch_window.",
            show_size(for_verdict * bytes_each)
        ));
    }
}

pub fn datagen(page: &mut Page) {
    generated(page, page.plan_text("model"));
}

pub fn generated(page: &mut Page, model: &str) {
    let made =
        joined([page.shown("files", files), page.shown("bytes", show_size)]).unwrap_or_default();
    page.line(match unfinished(page.record) {
        Some(_) => {
            format!("{model}: unfinished after {made}. The same command carries on from there.")
        }
        None => format!("{model}: {made}."),
    });
    page.gap();
    page.row("Already there", page.metric("files_kept").filter(|&kept| kept > 0.0).map(files));
    let rate = |rate| format!("{}, sync included", show_rate(rate));
    page.row(
        "Written",
        joined([page.shown("write_bytes", show_size), page.shown("write_bytes_per_second", rate)]),
    );
    page.client_row();
    page.storage_row();
    page.evidence_rows();
}

pub fn run(page: &mut Page) {
    let needed = format!("{}% needed", show_number(threshold(page)).trim_end_matches(".0"));
    let au = page.shown("au_percent", percent).unwrap_or("unknown".into());
    let verdict = unfinished(page.record).unwrap_or(match page.record.passed {
        Some(true) => "passed",
        Some(false) => "not passed",
        None if page.record.warnings.is_empty() => "no verdict",
        None => "no verdict, see the warnings",
    });
    page.line(format!("{}: AU {au} ({needed}): {verdict}.", subject(page)));
    page.gap();
    let over = if page.plan_count("runs") > 1 { "runs" } else { "epochs" };
    let spread = page.shown("au_stdev_percent", |points| format!("{au} ± {points:.2} over {over}"));
    let whole =
        page.shown("au_whole_epoch_percent", |au| format!("{} with first steps", percent(au)));
    page.row("AU", joined([spread, whole]));
    let nominal = |rate| format!("{} by MLPerf's formula", show_rate(rate));
    let samples = page.shown("samples_per_second", |rate| format!("{}/s", show_number(rate)));
    page.row("Samples", joined([samples, page.shown("nominal_bytes_per_second", nominal)]));
    let really_read = [
        page.shown("read_bytes_per_second", show_rate),
        page.shown("files_per_second", |rate| format!("{} files/s", show_number(rate))),
        page.shown("read_bytes", |bytes| format!("{} in all", show_size(bytes))),
    ];
    page.row("Really read", joined(really_read));
    let part =
        |name, label| page.shown(name, |seconds| format!("{label} {}", show_seconds(seconds)));
    // PyTorch's own work cannot be told from its waits for the storage.
    let in_pytorch = page.record.plan["loader"] == "pytorch";
    let parts = [
        part("compute_seconds", "compute"),
        part("first_batch_wait_seconds", "first batch"),
        part("storage_wait_seconds", if in_pytorch { "loader and storage" } else { "storage" }),
        part("barrier_wait_seconds", "barrier"),
        part("host_barrier_seconds", "word from other hosts"),
        part("client_delay_seconds", "client"),
    ];
    page.row("Time", joined(parts));
    details(page);
}

fn details(page: &mut Page) {
    page.latency_row("Open", "open_latency");
    page.latency_row("Read", "read_latency");
    let mean =
        page.shown("requests_in_flight_mean", |mean| format!("{} on average", show_number(mean)));
    let most =
        page.shown("requests_in_flight_max", |most| format!("{} at most", show_count(most as u64)));
    page.row("In flight", joined([mean, most]));
    page.client_row();
    page.storage_row();
    page.evidence_rows();
}

/// "17 B200s", "0.50 of one B200" or "at least 8 B200s", from a search's metrics behind `prefix`.
pub fn capacity(page: &Page, prefix: &str, accelerator: &str) -> Option<String> {
    let most = page.metric(&format!("{prefix}max_accelerators"))?;
    if most < 1.0 {
        return Some(format!("{} of one {accelerator}", show_number(most)));
    }
    let count = show_plural(most as u64, accelerator);
    let by_client = page.metric(&format!("{prefix}limited_by_client")) == Some(1.0);
    Some(match page.metric(&format!("{prefix}failed_at_accelerators")).filter(|_| !by_client) {
        None => format!("at least {count}"),
        // The search ran out of trials, as it can on storage whose speed wanders.
        Some(failed) if failed - 1.0 > most * 1.1 => {
            format!(
                "{} to {}",
                show_count(most as u64),
                show_plural(failed as u64 - 1, accelerator)
            )
        }
        Some(_) => count,
    })
}

pub fn limit(page: &Page, prefix: &str) -> Option<String> {
    if page.metric(&format!("{prefix}flattered")) == Some(1.0) {
        return Some("but not from storage (see the warnings)".into());
    }
    page.shown(&format!("{prefix}limited_by_client"), |client| {
        format!("limited by {}", if client == 1.0 { "this client" } else { "the storage" })
    })
}

pub fn search(page: &mut Page) {
    let (record, model) = (page.record, page.plan_text("model"));
    let answer = joined([
        capacity(page, "", &page.plan_text("accelerator").to_uppercase()),
        limit(page, ""),
    ]);
    page.line(match unfinished(record) {
        Some(why) => format!("{model}: {why}."),
        None => format!("{model}: feeds {}.", answer.unwrap_or_default()),
    });
    page.gap();
    let mut trials: Vec<_> = record.trials.iter().collect();
    trials.sort_by_key(|trial| trial.metrics.get("accelerators").map(|count| count as u64));
    page.line(format!("  {:>12}  {:>7}  {:>12}", "Accelerators", "AU", "Read"));
    for trial in trials {
        let figure = |name| trial.metrics.get(name).unwrap_or(0.0);
        page.line(format!(
            "  {:>12}  {:>7}  {:>12}  {}",
            show_count(figure("accelerators") as u64),
            percent(figure("au_percent")),
            show_rate(figure("read_bytes_per_second")),
            if trial.passed { "holds" } else { "falls short" }
        ));
    }
    page.gap();
    details(page);
}
