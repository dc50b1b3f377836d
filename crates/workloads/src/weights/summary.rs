//! The summaries of `weights`, and the choice of the best loader.

use super::loader::Loader;
use super::metric::{self, Metric};
use super::{datagen, presets};
use feedbench_core::record::{Metrics, Phase, Record};
use feedbench_core::stats::{self, ratio};
use feedbench_core::units::{show_plural, show_seconds, show_size};
use feedbench_report::summary::{Summary, grid, joined};

/// A loader must be this much faster than one before it to be worth a change. Loads vary by as much.
const NOTABLE_GAIN: f64 = 1.05;
const COLUMNS: [(&str, Metric); 4] = [
    ("Time", metric::LOAD_SECONDS),
    ("Rate", metric::READ_BYTES_PER_SECOND),
    ("From the storage", metric::STORAGE_BYTES),
    ("Cores", metric::CPU_CORES),
];

pub fn loads_of(record: &Record, loader: Loader) -> impl Iterator<Item = &Phase> {
    record.phases_of("loader").filter(move |phase| phase.name == loader.to_string())
}

/// In the order in which they ran.
pub fn loaders(record: &Record) -> Vec<Loader> {
    serde::Deserialize::deserialize(&record.plan["loaders"]).unwrap_or_default()
}

/// The means of a loader's loads.
pub fn figures_of(record: &Record, loader: Loader) -> Metrics {
    let mean = |metric| {
        let all: Option<Vec<f64>> =
            loads_of(record, loader).map(|it| it.metrics.get(metric)).collect();
        stats::mean(&all?)
    };
    let rate =
        mean(metric::READ_BYTES).zip(mean(metric::LOAD_SECONDS)).and_then(|(a, b)| ratio(a, b));
    let means =
        [metric::LOAD_SECONDS, metric::READ_BYTES, metric::STORAGE_BYTES, metric::CPU_CORES];
    let start = Metrics::default().with(metric::READ_BYTES_PER_SECOND, rate);
    means.into_iter().fold(start, |all, metric| all.with(metric, mean(metric)))
}

fn has_flag(record: &Record, loader: Loader, flag: Metric) -> bool {
    loads_of(record, loader).any(|phase| phase.metrics.get(flag) == Some(1.0))
}

/// The best of the servers' loaders, with its seconds. One that a cache helped is none, and without
/// storage no loader is.
pub fn best(record: &Record) -> Option<(Loader, f64)> {
    if record.plan["storage"]["data_dirs"][0] == "null://" {
        return None;
    }
    let is_fair = |it: &Loader| *it != Loader::Direct && !has_flag(record, *it, metric::FLATTERED);
    let timed = |loader| Some((loader, figures_of(record, loader).get(metric::LOAD_SECONDS)?));
    let all: Vec<(Loader, f64)> =
        Loader::EVERY.into_iter().filter(is_fair).filter_map(timed).collect();
    let least = all.iter().map(|it| it.1).reduce(f64::min)?;
    all.into_iter().find(|it| it.1 <= NOTABLE_GAIN * least)
}

/// The factor by which a generated model was shrunk, if it was.
pub fn scale_of(record: &Record) -> Option<f64> {
    record.plan["scale"].as_f64().filter(|&scale| scale < 1.0)
}

/// For each number of hosts, from the fewest, the first loader's seconds.
pub fn by_hosts(record: &Record) -> Vec<(f64, f64)> {
    let point = |it: &Metrics| it.get(metric::LOADING_HOSTS).zip(it.get(metric::LOAD_SECONDS));
    let mut points: Vec<_> =
        record.phases_of("scale-out").filter_map(|it| point(&it.metrics)).collect();
    let all = record.metrics.get(metric::LOAD_SECONDS).filter(|_| !points.is_empty());
    points.extend(all.map(|seconds| (record.hosts.len() as f64, seconds)));
    points
}

fn model(summary: &Summary, bytes: Metric) -> Option<String> {
    let count = |metric, noun| summary.worded(metric, |count| show_plural(count as u64, noun));
    joined([summary.shown(bytes), count(metric::FILES, "shard"), count(metric::TENSORS, "tensor")])
}

pub fn summarize(summary: &mut Summary) {
    let name = summary.plan_text("model");
    match summary.record.command.as_str() {
        "datasize" => summary
            .answer(format!("{name}: {}.", model(summary, metric::BYTES).unwrap_or_default())),
        _ if summary.record.dry_run => summary.dry_run(),
        "datagen" => summary.generated(name),
        _ => run(summary),
    }
}

fn answer(summary: &Summary) -> Option<String> {
    let record = summary.record;
    let first = *loaders(record).first()?;
    let time = summary.shown(metric::LOAD_SECONDS)?;
    let rivals = loaders(record).into_iter().filter(|&it| it != Loader::Direct).count();
    let verdict = match best(record).filter(|_| rivals > 1) {
        Some((best, _)) if best == first => ", which no other server's loader beats".into(),
        Some((best, seconds)) => {
            format!(", and in {} with {best}, the best loader", show_seconds(seconds))
        }
        None => String::new(),
    };
    Some(format!("loads in {time} with {first}{verdict}"))
}

/// A tensor keeps at least one row, so a small model has more than its scale's share of the bytes.
pub fn factor_to_full_size(model: &str, bytes: f64) -> Option<f64> {
    ratio(datagen::imagined(presets::find(model).ok()?, 1.0).tensor_bytes() as f64, bytes)
}

fn seconds_at_full_size(summary: &Summary) -> Option<f64> {
    scale_of(summary.record)?;
    let bytes = summary.metric(metric::MODEL_BYTES)?;
    let factor = factor_to_full_size(summary.plan_text("model"), bytes)?;
    // The whole model has no more shards, so reading their headers takes no longer.
    let first = summary.record.phases_of("loader").next()?;
    let headers = first.metrics.get(metric::HEADER_SECONDS).unwrap_or(0.0);
    Some(headers + (summary.metric(metric::LOAD_SECONDS)? - headers).max(0.0) * factor)
}

/// They are meant to be pasted, and so are not wrapped.
fn server_arguments(summary: &mut Summary) {
    let record = summary.record;
    let applies = record.plan["is_gguf"] != true && summary.unfinished().is_none();
    let Some((loader, _)) = best(record).filter(|_| applies) else { return };
    let ranks = summary.plan_count("tensor_parallel");
    if let Some([vllm, sglang]) = loader.arguments(ranks, record.plan["concurrency"].as_u64()) {
        summary.line(format!("  To use {loader} in vLLM:    {vllm}"));
        summary.line(format!("  To use {loader} in SGLang:  {sglang}"));
        summary.gap();
    }
}

fn run(summary: &mut Summary) {
    let record = summary.record;
    let ranks = summary.plan_count("tensor_parallel");
    let hosts =
        (record.hosts.len() > 1).then(|| format!(" of each of {} hosts", record.hosts.len()));
    let scale = scale_of(record).map(|scale| format!(" at a scale of {scale}"));
    let subject = format!(
        "{}{} on {}{}",
        summary.plan_text("model"),
        scale.unwrap_or_default(),
        show_plural(ranks, "rank"),
        hosts.unwrap_or_default()
    );
    summary.answer(match summary.unfinished() {
        Some(why) => format!("{subject}: {why}."),
        None => format!("{subject} {}.", answer(summary).unwrap_or_default()),
    });
    let measured = loaders(record).into_iter().filter(|&it| loads_of(record, it).next().is_some());
    let figures: Vec<(Loader, Metrics)> = measured.map(|it| (it, figures_of(record, it))).collect();
    let label = |loader| {
        let doubts =
            [(metric::FLATTERED, " (cached)"), (metric::LIMITED_BY_CLIENT, " (short of CPU)")];
        let doubt = doubts.iter().find(|doubt| has_flag(record, loader, doubt.0));
        vec![format!("{loader}{}", doubt.map_or("", |doubt| doubt.1))]
    };
    if !figures.is_empty() {
        summary.table(grid(
            &["Loader"],
            &COLUMNS,
            figures.iter().map(|(it, all)| (label(*it), all)).collect(),
        ));
        summary.gap();
    }
    server_arguments(summary);
    summary.row("Model", model(summary, metric::MODEL_BYTES));
    let whole = seconds_at_full_size(summary)
        .map(|seconds| format!("{} with the first loader (extrapolated)", show_seconds(seconds)));
    summary.row("At full size", whole);
    let growth = by_hosts(record)
        .into_iter()
        .map(|(hosts, seconds)| format!("{} on {hosts}", show_seconds(seconds)));
    summary.row("By hosts", growth.reduce(|all, more| format!("{all}, {more}")));
    let moved = summary.metric(metric::STORAGE_BYTES).zip(summary.metric(metric::READ_BYTES));
    let moved = moved.map(|(seen, needed)| {
        format!("{} for the {} that the first loader needed", show_size(seen), show_size(needed))
    });
    summary.row("Storage moved", moved);
    summary.delay_words = "its loads took";
    summary.client_row();
    summary.storage_row();
    summary.evidence_rows();
}
