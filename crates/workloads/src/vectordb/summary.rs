//! The vector database commands' summaries.

use super::metric::{self, Metric};
use feedbench_core::record::Metrics;
use feedbench_core::units::{show_count, show_number, show_plural, show_seconds, show_size};
use feedbench_report::summary::{Summary, joined};

pub fn summarize(summary: &mut Summary) {
    match summary.record.command.as_str() {
        "datasize" => datasize(summary),
        "datagen" if summary.record.dry_run => datasize(summary),
        "datagen" => datagen(summary),
        _ if summary.record.is_imported() => imported(summary),
        _ if summary.record.dry_run => summary.dry_run(),
        _ => run(summary),
    }
}

fn shape(summary: &Summary) -> String {
    let [vectors, dimension] = [metric::VECTORS, metric::DIMENSION]
        .map(|metric| summary.shown(metric).unwrap_or_default());
    format!("{vectors} vectors of {dimension} dimensions")
}

/// The two are never shown apart.
pub fn speed_and_recall(metrics: &Metrics, prefix: &'static str) -> Option<String> {
    let figure = |metric: Metric| metrics.get(metric.behind(prefix));
    Some(format!(
        "{} queries/s at {:.1}% recall",
        show_number(figure(metric::QUERIES_PER_SECOND)?),
        figure(metric::RECALL_PERCENT)?
    ))
}

fn datasize(summary: &mut Summary) {
    summary.answer(format!(
        "{} take {}.",
        shape(summary),
        summary.shown(metric::BYTES).unwrap_or_default()
    ));
    summary.row("Vectors", summary.shown(metric::VECTOR_BYTES));
    let each_read = summary
        .worded(metric::NODE_READ_BYTES, |bytes| format!("read {} at a time", show_size(bytes)));
    summary.row("Index", joined([summary.shown(metric::INDEX_BYTES), each_read]));
    summary.row(
        "Space",
        summary.worded(metric::SPACE_BYTES, |bytes| {
            format!("{} at the peak of datagen", show_size(bytes))
        }),
    );
    let building = joined([
        summary.worded(metric::BUILD_MEMORY_AMPLE_BYTES, |bytes| {
            format!("{} of memory in one piece", show_size(bytes))
        }),
        summary.worded(metric::BUILD_MEMORY_LEAST_BYTES, |bytes| {
            format!("at least {}", show_size(bytes))
        }),
        summary.worded(metric::BUILD_MEMORY_BYTES, |bytes| {
            format!("{} on this host", show_size(bytes))
        }),
    ]);
    summary.row("Building", building);
    summary.row(
        "Searching",
        summary.worded(metric::COMPRESSED_BYTES, |bytes| {
            format!("{} of compressed vectors in memory", show_size(bytes))
        }),
    );
}

fn datagen(summary: &mut Summary) {
    let record = summary.record;
    if summary.metric(metric::FILES) == Some(0.0) {
        return;
    }
    let outcome = summary.unfinished().map_or(
        "ready",
        |_| "not finished; the same command resumes after the last completed stage",
    );
    summary.answer(format!("{}, {}: {outcome}.", summary.plan_text("collection"), shape(summary)));
    for phase in &record.phases {
        summary.row(&phase.name, show_seconds(phase.seconds));
    }
    summary.row("On storage", summary.shown(metric::BYTES));
    summary.client_row();
}

fn imported(summary: &mut Summary) {
    let p99 = summary.shown(metric::LATENCY_P99_SECONDS).map(|time| format!("p99 {time}"));
    let figures = joined([speed_and_recall(&summary.record.metrics, ""), p99]);
    let runs = show_plural(summary.plan_count("runs"), "run");
    summary.answer(format!("Milvus, over {runs}: {}.", figures.unwrap_or("no figures".into())));
    summary.row("Index", summary.record.plan["index_type"].as_str().map(String::from));
    summary.row("Reads", summary.shown(metric::READ_BYTES_PER_SECOND));
}

fn run(summary: &mut Summary) {
    let record = summary.record;
    let plan = &summary.record.plan;
    let engine = match plan["milvus"]["version"].as_str() {
        Some(version) => format!("Milvus {version}, {}", summary.plan_text("index_type")),
        None => "Embedded DiskANN".into(),
    };
    let p99 = summary
        .worded(metric::LATENCY_P99_SECONDS, |seconds| format!("p99 {}", show_seconds(seconds)));
    let missed = plan["target_recall_percent"].as_f64().filter(|_| record.passed == Some(false));
    let missed = missed.map(|percent| format!("short of the target of {percent}%"));
    let answer = joined([
        summary.unfinished().map(String::from),
        speed_and_recall(&record.metrics, ""),
        p99,
        missed,
    ]);
    summary.answer(format!("{engine}: {}.", answer.unwrap_or_default()));
    if record.trials.len() > 1 {
        let mut trials: Vec<_> = record.trials.iter().collect();
        trials.sort_by_key(|trial| trial.metrics.get(metric::SEARCH_LIST).unwrap_or(0.0) as u64);
        for (point, subject) in trials.into_iter().map(|trial| (&trial.metrics, &trial.subject)) {
            let row = joined([
                speed_and_recall(point, ""),
                point
                    .get(metric::LATENCY_P99_SECONDS)
                    .map(|seconds| format!("p99 {}", show_seconds(seconds))),
                point
                    .get(metric::READS_PER_QUERY)
                    .map(|reads| format!("{} reads a query", show_number(reads))),
                (subject != "timed").then(|| subject.clone()),
            ]);
            summary.row(&format!("List {}", point.get(metric::SEARCH_LIST).unwrap_or(0.0)), row);
        }
        summary.gap();
    }
    summary.delay_words = "its queries' p99 was";
    let kind = plan["dataset"]["distribution"].as_str().unwrap_or("imported");
    summary.row("Data", format!("{}, {kind}", shape(summary)));
    let search = joined([
        Some(format!("top {}", summary.plan_count("top_k"))),
        summary.worded(metric::SEARCH_LIST, |size| {
            format!("list {size}{}", summary.range([metric::SEARCH_LIST_LOW, metric::SEARCH_LIST]))
        }),
        plan["milvus"].is_null().then(|| format!("beam {}", summary.plan_count("beam_width"))),
        Some(format!("{} in flight", show_count(summary.plan_count("concurrency")))),
    ]);
    summary.row("Search", search);
    let runs = |stdev| {
        format!(
            "± {} queries/s over {}",
            show_number(stdev),
            show_plural(summary.plan_count("runs"), "run")
        )
    };
    summary.row("Spread", summary.worded(metric::QUERIES_STDEV_PER_SECOND, runs));
    summary.latency_row("Latency", "query_latency");
    let reads = joined([
        summary.shown(metric::READ_BYTES_PER_SECOND),
        summary.worded(metric::READ_IOPS, |rate| format!("{} IOPS", show_number(rate))),
    ]);
    summary.row(
        "Reads",
        reads.unwrap_or("unknown; on the server's host, --device counts them".into()),
    );
    let each = |name: Metric, what: &str| {
        summary
            .metric(name)
            .filter(|&count| count > 0.0)
            .map(|count| format!("{} {what}", show_number(count)))
    };
    let each = joined([
        each(metric::READS_PER_QUERY, "reads"),
        each(metric::HOPS_PER_QUERY, "hops"),
        each(metric::CACHE_HITS_PER_QUERY, "cached nodes"),
    ]);
    summary.row("Each query", each);
    summary.latency_row("Read latency", "read_latency");
    let working_set = |bytes| {
        format!("at most {} of the index, which a server's cache may hold", show_size(bytes))
    };
    summary.row(
        "Working set",
        summary.metric(metric::WORKING_SET_BYTES).filter(|&bytes| bytes > 0.0).map(working_set),
    );
    summary.client_row();
    summary.storage_row();
    summary.evidence_rows();
}
