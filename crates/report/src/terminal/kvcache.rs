//! The KV cache commands' summaries: one column for each option.

use super::page::{Page, joined};
use super::training::limit;
use super::unfinished;
use feedbench_core::record::Metrics;
use feedbench_core::units::{
    show_count, show_number, show_plural, show_rate, show_seconds, show_size,
};

const CLASSES: [&str; 3] = ["interactive", "responsive", "batch"];
/// With more than this share of the requests left in the queue, the load was more than was served.
const SATURATED_SHARE: f64 = 0.01;

/// A label, and how to make its cell from a column's figures.
type Row<'a> = (&'a str, &'a dyn Fn(&Metrics) -> Option<String>);

fn of(name: &str, show: fn(f64) -> String) -> impl Fn(&Metrics) -> Option<String> {
    move |metrics| metrics.get(name).map(show)
}

fn count(number: f64) -> String {
    show_count(number as u64)
}

fn options<'a>(page: &Page<'a>) -> Vec<(String, &'a Metrics)> {
    let options = page.record.phases.iter().filter(|phase| phase.kind == "option");
    options.map(|phase| (phase.name.clone(), &phase.metrics)).collect()
}

fn table(page: &mut Page, columns: &[(String, &Metrics)], titled: bool, rows: &[Row]) {
    let widths = columns.iter().map(|column| column.0.chars().count().max(16));
    let mut line = |label: &str, cells: Vec<Option<String>>| {
        if cells.iter().any(Option::is_some) {
            let texts = cells.iter().map(|cell| cell.clone().unwrap_or_default());
            page.table.push(std::iter::once(label.into()).chain(texts).collect());
            let cell = |(text, width): (Option<String>, usize)| {
                format!("  {:>width$}", text.unwrap_or("-".into()))
            };
            page.line(format!(
                "  {label:24}{}",
                cells.into_iter().zip(widths.clone()).map(cell).collect::<String>()
            ));
        }
    };
    line("", columns.iter().map(|column| titled.then(|| column.0.clone())).collect());
    for (label, cell) in rows {
        line(label, columns.iter().map(|column| cell(column.1)).collect());
    }
    page.gap();
}

fn scale(page: &Page) -> String {
    let scale =
        page.record.plan["configurations"][0]["scale"].as_f64().filter(|&scale| scale < 1.0);
    scale.map_or(String::new(), |scale| format!(", objects scaled by {scale}"))
}

fn trial_length(page: &Page) -> String {
    show_seconds(page.record.plan["trial_seconds"].as_f64().unwrap_or(0.0))
}

pub fn datasize(page: &mut Page) {
    page.line(format!(
        "KV cache{}: what the users offer in a trial of {}.",
        scale(page),
        trial_length(page)
    ));
    page.gap();
    table(
        page,
        &options(page),
        true,
        &[
            ("Users", &of("users", count)),
            ("Bytes a token", &of("bytes_per_token", count)),
            ("Mean object", &of("object_mean_bytes", show_size)),
            ("Largest object", &of("object_max_bytes", show_size)),
            ("One object for each user", &of("working_set_bytes", show_size)),
            ("Requests/s", &of("offered_requests_per_second", show_number)),
            ("Tokens/s", &of("offered_tokens_per_second", show_number)),
            ("New objects", &of("offered_write_bytes_per_second", show_rate)),
            ("Files in a trial", &of("files", count)),
            ("Data in a trial", &of("bytes", show_size)),
        ],
    );
    page.wrap(
        "",
        "Users do not wait, so a storage writes only as much of this as it can. To evict nothing, it \
         needs room for what it can write in one trial.",
    );
}

pub fn dry_run(page: &mut Page) {
    for made in page.record.plan["configurations"].as_array().into_iter().flatten() {
        let tier = |key: &str, name: &str| {
            made[key]
                .as_f64()
                .filter(|&bytes| bytes > 0.0)
                .map(|bytes| format!("{} of {name}", show_size(bytes)))
        };
        let users = made["users"].as_u64().map(|users| show_plural(users, "user"));
        let parts = [
            made["model"].as_str().map(String::from),
            users,
            tier("gpu_bytes", "GPU"),
            tier("memory_bytes", "memory"),
        ];
        page.row(&format!("Option {}", made["option"]), joined(parts));
    }
    page.row(
        "Trials",
        format!("{} of {}{}", page.plan_count("trials"), trial_length(page), scale(page)),
    );
    let share = page.record.plan["capacity"]["share_of_free"].as_f64();
    // Neither a bucket nor null:// has free space.
    let share = share.filter(|_| !page.record.plan["storage"].to_string().contains("://"));
    let share = share.map(|share| format!("{}% of the free space", share * 100.0));
    page.row(
        "Storage tier",
        joined([
            share,
            page.shown("storage_capacity_bytes", |most| format!("at most {}", show_size(most))),
        ]),
    );
    trace_row(page);
}

fn trace_row(page: &mut Page) {
    let row = joined([
        page.shown("trace_requests", |requests| show_plural(requests as u64, "request")),
        page.shown("trace_seconds", |seconds| format!("over {}", show_seconds(seconds))),
        page.shown("trace_skipped_rows", |rows| {
            format!("{} skipped", show_plural(rows as u64, "row"))
        }),
    ]);
    page.row("Trace", row);
}

fn share_of_offered(metrics: &Metrics, prefix: &str, name: &str) -> Option<f64> {
    let offered = metrics.get(&format!("{prefix}requests_offered")).filter(|&count| count > 0.0)?;
    Some(metrics.get(&format!("{prefix}{name}"))? / offered)
}

fn with_share(name: &str) -> impl Fn(&Metrics) -> Option<String> {
    move |metrics| {
        Some(format!(
            "{} ({:.0}%)",
            count(metrics.get(name)?),
            100.0 * share_of_offered(metrics, "", name)?
        ))
    }
}

/// Where some requests never ended, the percentile is only a lower bound.
fn latency(prefix: &str, name: &str) -> impl Fn(&Metrics) -> Option<String> + use<> {
    let (prefix, name) = (prefix.to_string(), format!("{prefix}{name}"));
    move |metrics| {
        let cut = share_of_offered(metrics, &prefix, "requests_completed")? < 0.95;
        Some(format!("{}{}", if cut { "≥ " } else { "" }, show_seconds(metrics.get(&name)?)))
    }
}

fn if_any(name: &str, show: fn(f64) -> String) -> impl Fn(&Metrics) -> Option<String> {
    move |metrics| metrics.get(name).filter(|&figure| figure > 0.0).map(show)
}

fn figures(page: &mut Page, columns: &[(String, &Metrics)]) {
    table(
        page,
        columns,
        true,
        &[
            ("Throughput, tokens/s", &of("tokens_per_second", show_number)),
            ("Read bandwidth", &of("read_bytes_per_second", show_rate)),
            ("Write bandwidth", &of("write_bytes_per_second", show_rate)),
            ("P95 read latency", &of("read_p95_seconds", show_seconds)),
        ],
    );
    let [interactive, responsive, batch] =
        CLASSES.map(|class| latency(&format!("{class}_"), "request_p95_seconds"));
    table(
        page,
        columns,
        false,
        &[
            ("Users", &of("users", count)),
            ("Requests completed", &with_share("requests_completed")),
            ("Left in the queue", &with_share("requests_dropped")),
            ("P95 queue wait", &latency("", "queue_wait_p95_seconds")),
            ("P95 interactive request", &interactive),
            ("P95 responsive request", &responsive),
            ("P95 batch request", &batch),
            ("P95 device read", &of("read_device_p95_seconds", show_seconds)),
            ("P95 fsync", &of("write_device_p95_seconds", show_seconds)),
            ("Tokens a second of I/O", &of("tokens_per_io_second", show_number)),
            ("Reads from the GPU", &if_any("gpu_reads", count)),
            ("Reads from memory", &if_any("memory_reads", count)),
            ("Reads from storage", &of("storage_reads", count)),
            ("Demoted to storage", &if_any("demoted_to_storage_bytes", show_size)),
            ("Most stored", &of("storage_peak_bytes", show_size)),
            ("Evicted objects", &if_any("evictions", count)),
            ("Reads skipped", &if_any("skipped_reads", count)),
        ],
    );
    page.row("Capacity", page.shown("storage_capacity_bytes", show_size));
    trace_row(page);
    page.client_row();
    page.storage_row();
}

pub fn run(page: &mut Page) {
    let columns = options(page);
    let Some((name, first)) = columns.first() else { return };
    let saturated = share_of_offered(first, "", "requests_dropped").map(|share| match share {
        SATURATED_SHARE.. => {
            format!("saturated: {:.0}% of the requests never left the queue", 100.0 * share)
        }
        _ => format!(
            "p95 request latency {}",
            latency("", "request_p95_seconds")(first).unwrap_or_default()
        ),
    });
    let tokens =
        first.get("tokens_per_second").map(|rate| format!("{} tokens/s", show_number(rate)));
    let answer = unfinished(page.record).map(String::from).or(joined([tokens, saturated]));
    page.wrap("", &format!("{name}{}: {}.", scale(page), answer.unwrap_or_default()));
    page.gap();
    figures(page, &columns);
    page.evidence_rows();
}

pub fn search(page: &mut Page) {
    let (record, target) = (page.record, &page.record.plan["target"]);
    let goal = format!(
        "a p95 {} latency of {}",
        target["latency"].as_str().unwrap_or_default(),
        show_seconds(target["p95_seconds"].as_f64().unwrap_or(0.0))
    );
    let answer = page.shown("max_users", |users| match users as u64 {
        0 => format!("not even one user has {goal}"),
        users => format!("up to {} within {goal}", show_plural(users, "user")),
    });
    let answer = unfinished(record).map(String::from).or(joined([answer, limit(page, "")]));
    let model = record.plan["configurations"][0]["model"].as_str().unwrap_or_default();
    page.wrap("", &format!("{model}{}: {}.", scale(page), answer.unwrap_or_default()));
    page.gap();
    for trial in &record.trials {
        let row = joined([
            Some(if trial.passed { "met" } else { "missed" }.into()),
            trial
                .metrics
                .get("judged_p95_seconds")
                .map(|time| format!("p95 {}", show_seconds(time))),
            trial
                .metrics
                .get("tokens_per_second")
                .map(|rate| format!("{} tokens/s", show_number(rate))),
        ]);
        page.row(&show_plural(trial.metrics.get("users").unwrap_or(0.0) as u64, "user"), row);
    }
    page.gap();
    if let Some(users) = page.metric("users") {
        figures(page, &[(show_plural(users as u64, "user"), &record.metrics)]);
    }
}
