//! The KV cache commands' summaries: one column for each option.

use super::metric::{self, Metric};
use feedbench_core::record::Metrics;
use feedbench_core::units::{show_count, show_number, show_plural, show_seconds, show_size};
use feedbench_report::summary::{Summary, joined};

/// With more than this share of the requests left in the queue, the load was more than was served.
const SATURATED_SHARE: f64 = 0.01;

/// A label, and how to make its cell from a column's figures.
type Row<'a> = (&'a str, &'a dyn Fn(&Metrics) -> Option<String>);

pub fn summarize(summary: &mut Summary) {
    summary.delay_words = "its requests' p95 was";
    summary.of_each_host = Some("each with that many users");
    match summary.record.command.as_str() {
        "datasize" => datasize(summary),
        _ if summary.record.is_imported() => imported(summary),
        _ if summary.record.dry_run => dry_run(summary),
        _ if summary.record.plan["target"].is_object() => search(summary),
        _ => run(summary),
    }
}

fn of(metric: Metric) -> impl Fn(&Metrics) -> Option<String> {
    move |metrics| metrics.shown(metric)
}

fn options<'a>(summary: &Summary<'a>) -> Vec<(String, &'a Metrics)> {
    let options = summary.record.phases.iter().filter(|phase| phase.kind == "option");
    options.map(|phase| (phase.name.clone(), &phase.metrics)).collect()
}

/// Leaves out the rows that have no figure.
fn table(summary: &mut Summary, columns: &[(String, &Metrics)], rows: &[Row]) {
    let mut table = vec![
        [String::new()].into_iter().chain(columns.iter().map(|column| column.0.clone())).collect(),
    ];
    for &(label, cell) in rows {
        let cells: Vec<_> = columns.iter().map(|column| cell(column.1)).collect();
        if cells.iter().any(Option::is_some) {
            let texts = cells.into_iter().map(|cell| cell.unwrap_or("-".into()));
            table.push([label.into()].into_iter().chain(texts).collect());
        }
    }
    summary.table(table);
    summary.gap();
}

fn scale(summary: &Summary) -> String {
    let scale =
        summary.record.plan["configurations"][0]["scale"].as_f64().filter(|&scale| scale < 1.0);
    scale.map_or(String::new(), |scale| format!(", objects scaled by {scale}"))
}

fn trial_length(summary: &Summary) -> String {
    show_seconds(summary.record.plan["trial_seconds"].as_f64().unwrap_or(0.0))
}

fn datasize(summary: &mut Summary) {
    summary.answer(format!(
        "KV cache{}: what the users offer in a trial of {}.",
        scale(summary),
        trial_length(summary)
    ));
    table(
        summary,
        &options(summary),
        &[
            ("Users", &of(metric::USERS)),
            ("Bytes a token", &|metrics| {
                Some(show_count(metrics.get(metric::BYTES_PER_TOKEN)? as u64))
            }),
            ("Mean object", &of(metric::OBJECT_MEAN_BYTES)),
            ("Largest object", &of(metric::OBJECT_MAX_BYTES)),
            ("One object for each user", &of(metric::WORKING_SET_BYTES)),
            ("Requests/s", &of(metric::OFFERED_REQUESTS_PER_SECOND)),
            ("Tokens/s", &of(metric::OFFERED_TOKENS_PER_SECOND)),
            ("New objects", &of(metric::OFFERED_WRITE_BYTES_PER_SECOND)),
            ("Files in a trial", &of(metric::FILES)),
            ("Data in a trial", &of(metric::BYTES)),
        ],
    );
    summary.wrap(
        "",
        "Users do not wait, so the storage writes only as much of this load as it can. To avoid evictions, it needs room for what it can write in one trial.",
    );
}

fn imported(summary: &mut Summary) {
    let columns = options(summary);
    let rate = |(name, metrics): &(String, &Metrics)| {
        Some(format!("{name} {} tokens/s", show_number(metrics.get(metric::TOKENS_PER_SECOND)?)))
    };
    let rates: Vec<String> = columns.iter().filter_map(rate).collect();
    summary.answer(format!("KV cache: {}.", rates.join(", ")));
    figures(summary, &columns);
}

fn dry_run(summary: &mut Summary) {
    for made in summary.record.plan["configurations"].as_array().into_iter().flatten() {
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
        summary.row(&format!("Option {}", made["option"]), joined(parts));
    }
    summary.row(
        "Trials",
        format!("{} of {}{}", summary.plan_count("trials"), trial_length(summary), scale(summary)),
    );
    let share = summary.record.plan["capacity"]["share_of_free"].as_f64();
    // Neither a bucket nor null:// has free space.
    let share = share.filter(|_| !summary.record.plan["storage"].to_string().contains("://"));
    let share = share.map(|share| format!("{}% of the free space", share * 100.0));
    summary.row(
        "Storage tier",
        joined([
            share,
            summary.worded(metric::STORAGE_CAPACITY_BYTES, |most| {
                format!("at most {}", show_size(most))
            }),
        ]),
    );
    trace_row(summary);
    summary.dry_run();
}

fn trace_row(summary: &mut Summary) {
    let row = joined([
        summary.worded(metric::TRACE_REQUESTS, |requests| show_plural(requests as u64, "request")),
        summary.worded(metric::TRACE_SECONDS, |seconds| format!("over {}", show_seconds(seconds))),
        summary.worded(metric::TRACE_SKIPPED_ROWS, |rows| {
            format!("{} skipped", show_plural(rows as u64, "row"))
        }),
    ]);
    summary.row("Trace", row);
}

fn share_of_offered(metrics: &Metrics, prefix: &'static str, count: Metric) -> Option<f64> {
    let offered =
        metrics.get(metric::REQUESTS_OFFERED.behind(prefix)).filter(|&count| count > 0.0)?;
    Some(metrics.get(count.behind(prefix))? / offered)
}

fn with_share(name: Metric) -> impl Fn(&Metrics) -> Option<String> {
    move |metrics| {
        Some(format!(
            "{} ({:.0}%)",
            metrics.shown(name)?,
            100.0 * share_of_offered(metrics, "", name)?
        ))
    }
}

/// Where some requests never ended, the percentile is only a lower bound.
fn latency(prefix: &'static str, percentile: Metric) -> impl Fn(&Metrics) -> Option<String> {
    move |metrics| {
        let cut = share_of_offered(metrics, prefix, metric::REQUESTS_COMPLETED)? < 0.95;
        Some(format!(
            "{}{}",
            if cut { "≥ " } else { "" },
            metrics.shown(percentile.behind(prefix))?
        ))
    }
}

fn if_any(metric: Metric) -> impl Fn(&Metrics) -> Option<String> {
    move |metrics| metrics.shown(metric).filter(|_| metrics.get(metric) > Some(0.0))
}

fn figures(summary: &mut Summary, columns: &[(String, &Metrics)]) {
    let [interactive, responsive, batch] =
        metric::CLASSES.map(|class| latency(class, metric::REQUEST_P95_SECONDS));
    table(
        summary,
        columns,
        &[
            ("Throughput, tokens/s", &of(metric::TOKENS_PER_SECOND)),
            ("Read bandwidth", &of(metric::READ_BYTES_PER_SECOND)),
            ("Write bandwidth", &of(metric::WRITE_BYTES_PER_SECOND)),
            ("P95 read latency", &of(metric::READ_P95_SECONDS)),
            ("", &|_| Some(String::new())),
            ("Users", &of(metric::USERS)),
            ("Requests completed", &with_share(metric::REQUESTS_COMPLETED)),
            ("Left in the queue", &with_share(metric::REQUESTS_DROPPED)),
            ("P95 queue wait", &latency("", metric::QUEUE_WAIT_P95_SECONDS)),
            ("P95 interactive request", &interactive),
            ("P95 responsive request", &responsive),
            ("P95 batch request", &batch),
            ("P95 device read", &of(metric::READ_DEVICE_P95_SECONDS)),
            ("P95 fsync", &of(metric::WRITE_DEVICE_P95_SECONDS)),
            ("Tokens a second of I/O", &of(metric::TOKENS_PER_IO_SECOND)),
            ("Reads from the GPU", &if_any(metric::GPU_READS)),
            ("Reads from memory", &if_any(metric::MEMORY_READS)),
            ("Reads from storage", &of(metric::STORAGE_READS)),
            ("Demoted to storage", &if_any(metric::DEMOTED_TO_STORAGE_BYTES)),
            ("Most stored", &of(metric::STORAGE_PEAK_BYTES)),
            ("Evicted objects", &if_any(metric::EVICTIONS)),
            ("Reads skipped", &if_any(metric::SKIPPED_READS)),
        ],
    );
    summary.row("Capacity", summary.shown(metric::STORAGE_CAPACITY_BYTES));
    trace_row(summary);
    if !summary.record.is_imported() {
        summary.client_row();
        summary.storage_row();
    }
}

fn run(summary: &mut Summary) {
    let columns = options(summary);
    let Some((name, first)) = columns.first() else { return };
    let saturated =
        share_of_offered(first, "", metric::REQUESTS_DROPPED).map(|share| match share {
            SATURATED_SHARE.. => {
                format!("saturated: {:.0}% of the requests never left the queue", 100.0 * share)
            }
            _ => format!(
                "p95 request latency {}",
                latency("", metric::REQUEST_P95_SECONDS)(first).unwrap_or_default()
            ),
        });
    let tokens =
        first.get(metric::TOKENS_PER_SECOND).map(|rate| format!("{} tokens/s", show_number(rate)));
    let answer = summary.unfinished().map(String::from).or(joined([tokens, saturated]));
    summary.answer(format!("{name}{}: {}.", scale(summary), answer.unwrap_or_default()));
    figures(summary, &columns);
    summary.evidence_rows();
}

fn search(summary: &mut Summary) {
    let record = summary.record;
    let target = &summary.record.plan["target"];
    let goal = format!(
        "a p95 {} latency of {}",
        target["latency"].as_str().unwrap_or_default(),
        show_seconds(target["p95_seconds"].as_f64().unwrap_or(0.0))
    );
    let range = summary.range([metric::MAX_USERS_LOW, metric::MAX_USERS_HIGH]);
    let answer = summary.worded(metric::MAX_USERS, |users| match users as u64 {
        0 => format!("not even one user has {goal}"),
        users => format!("up to {}{range} within {goal}", show_plural(users, "user")),
    });
    let model = record.plan["configurations"][0]["model"].as_str().unwrap_or_default();
    let answer =
        summary.unfinished().map(String::from).or(joined([answer, summary.limited_by(model, "")]));
    summary.answer(format!("{model}{}: {}.", scale(summary), answer.unwrap_or_default()));
    for trial in &record.trials {
        let row = joined([
            Some(if trial.passed { "met" } else { "missed" }.into()),
            trial
                .metrics
                .get(metric::JUDGED_P95_SECONDS)
                .map(|time| format!("p95 {}", show_seconds(time))),
            trial
                .metrics
                .get(metric::TOKENS_PER_SECOND)
                .map(|rate| format!("{} tokens/s", show_number(rate))),
        ]);
        summary
            .row(&show_plural(trial.metrics.get(metric::USERS).unwrap_or(0.0) as u64, "user"), row);
    }
    summary.gap();
    if let Some(users) = summary.metric(metric::USERS) {
        figures(summary, &[(show_plural(users as u64, "user"), &record.metrics)]);
    }
}
