//! The vector database commands' summaries.

use super::page::{Page, joined};
use super::unfinished;
use feedbench_core::record::Metrics;
use feedbench_core::units::{
    show_count, show_number, show_plural, show_rate, show_seconds, show_size,
};

fn shape(page: &Page) -> String {
    let [vectors, dimension] = ["vectors", "dimension"]
        .map(|name| page.shown(name, |count| show_count(count as u64)).unwrap_or_default());
    format!("{vectors} vectors of {dimension} dimensions")
}

/// The two are never shown apart.
pub fn speed_and_recall(metrics: &Metrics, prefix: &str) -> Option<String> {
    let figure = |name: &str| metrics.get(&format!("{prefix}{name}"));
    Some(format!(
        "{} queries/s at {:.1}% recall",
        show_number(figure("queries_per_second")?),
        figure("recall_percent")?
    ))
}

pub fn datasize(page: &mut Page) {
    page.line(format!(
        "{} take {}.",
        shape(page),
        page.shown("bytes", show_size).unwrap_or_default()
    ));
    page.gap();
    page.row("Vectors", page.shown("vector_bytes", show_size));
    let each_read =
        page.shown("node_read_bytes", |bytes| format!("read {} at a time", show_size(bytes)));
    page.row("Index", joined([page.shown("index_bytes", show_size), each_read]));
    page.row(
        "Space",
        page.shown("space_bytes", |bytes| format!("{} at the peak of datagen", show_size(bytes))),
    );
    let building = joined([
        page.shown("build_memory_ample_bytes", |bytes| {
            format!("{} of memory in one piece", show_size(bytes))
        }),
        page.shown("build_memory_least_bytes", |bytes| format!("at least {}", show_size(bytes))),
        page.shown("build_memory_bytes", |bytes| format!("{} on this host", show_size(bytes))),
    ]);
    page.row("Building", building);
    page.row(
        "Searching",
        page.shown("compressed_bytes", |bytes| {
            format!("{} of compressed vectors in memory", show_size(bytes))
        }),
    );
}

pub fn datagen(page: &mut Page) {
    let record = page.record;
    if page.metric("files") == Some(0.0) {
        return;
    }
    let outcome = unfinished(record)
        .map_or("ready", |_| "not finished; the same command goes on from the last whole stage");
    page.wrap("", &format!("{}, {}: {outcome}.", page.plan_text("collection"), shape(page)));
    page.gap();
    for phase in &record.phases {
        page.row(&phase.name, show_seconds(phase.seconds));
    }
    page.row("On storage", page.shown("bytes", show_size));
    page.client_row();
}

pub fn run(page: &mut Page) {
    let (record, plan) = (page.record, &page.record.plan);
    let engine = match plan["milvus"]["version"].as_str() {
        Some(version) => format!("Milvus {version}, {}", page.plan_text("index_type")),
        None => "Embedded DiskANN".into(),
    };
    let p99 = page.shown("latency_p99_seconds", |seconds| format!("p99 {}", show_seconds(seconds)));
    let missed = plan["target_recall_percent"].as_f64().filter(|_| record.passed == Some(false));
    let missed = missed.map(|percent| format!("short of the target of {percent}%"));
    let answer = joined([
        unfinished(record).map(String::from),
        speed_and_recall(&record.metrics, ""),
        p99,
        missed,
    ]);
    page.wrap("", &format!("{engine}: {}.", answer.unwrap_or_default()));
    page.gap();
    if record.trials.len() > 1 {
        let mut trials: Vec<_> = record.trials.iter().collect();
        trials.sort_by_key(|trial| trial.metrics.get("search_list").unwrap_or(0.0) as u64);
        for (point, subject) in trials.into_iter().map(|trial| (&trial.metrics, &trial.subject)) {
            let row = joined([
                speed_and_recall(point, ""),
                point
                    .get("latency_p99_seconds")
                    .map(|seconds| format!("p99 {}", show_seconds(seconds))),
                point
                    .get("reads_per_query")
                    .map(|reads| format!("{} reads a query", show_number(reads))),
                (subject != "timed").then(|| subject.clone()),
            ]);
            page.row(&format!("List {}", point.get("search_list").unwrap_or(0.0)), row);
        }
        page.gap();
    }
    let kind = plan["dataset"]["distribution"].as_str().unwrap_or("imported");
    page.row("Data", format!("{}, {kind}", shape(page)));
    let search = joined([
        Some(format!("top {}", page.plan_count("top_k"))),
        page.shown("search_list", |size| format!("list {size}")),
        plan["milvus"].is_null().then(|| format!("beam {}", page.plan_count("beam_width"))),
        Some(format!("{} in flight", show_count(page.plan_count("concurrency")))),
    ]);
    page.row("Search", search);
    let runs = |stdev| {
        format!(
            "± {} queries/s over {}",
            show_number(stdev),
            show_plural(page.plan_count("runs"), "run")
        )
    };
    page.row("Spread", page.shown("queries_stdev_per_second", runs));
    page.latency_row("Latency", "query_latency");
    let reads = joined([
        page.shown("read_bytes_per_second", show_rate),
        page.shown("read_iops", |rate| format!("{} IOPS", show_number(rate))),
    ]);
    page.row(
        "Reads",
        reads.unwrap_or("unknown; on the server's host, --device counts them".into()),
    );
    let each = |name: &str, what: &str| {
        page.metric(name)
            .filter(|&count| count > 0.0)
            .map(|count| format!("{} {what}", show_number(count)))
    };
    let each = joined([
        each("reads_per_query", "reads"),
        each("hops_per_query", "hops"),
        each("cache_hits_per_query", "cached nodes"),
    ]);
    page.row("Each query", each);
    page.latency_row("Read latency", "read_latency");
    let working_set = |bytes| {
        format!("at most {} of the index, which a server's cache may hold", show_size(bytes))
    };
    page.row(
        "Working set",
        page.metric("working_set_bytes").filter(|&bytes| bytes > 0.0).map(working_set),
    );
    page.client_row();
    page.storage_row();
    page.evidence_rows();
}
