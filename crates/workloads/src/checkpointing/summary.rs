//! The checkpointing commands' summaries.

use super::description::format_of;
use super::goodput::Goodput;
use super::metric::OfDirection;
use super::metric::{self, Metric};
use super::plan::Format;
use feedbench_core::record::{Code, Metrics};
use feedbench_core::units::{show_count, show_plural, show_seconds, show_size};
use feedbench_report::summary::{Summary, joined};

const STRAGGLERS_NAMED: usize = 4;

pub fn summarize(summary: &mut Summary) {
    match summary.record.command.as_str() {
        _ if summary.record.is_imported() => imported(summary),
        "datasize" => datasize(summary),
        _ if summary.record.dry_run => summary.dry_run(),
        _ => run(summary),
    }
}

fn imported(summary: &mut Summary) {
    let pass = |of: OfDirection| {
        let seconds = summary.shown(of.rank0_seconds)?;
        Some(format!(
            "a {} takes {seconds} at {}",
            of.kind,
            summary.shown(of.rank0_bytes_per_second)?
        ))
    };
    let figures = joined([metric::WRITES, metric::READS].map(pass));
    let figures = figures.map_or("no figures".into(), |text| format!("by rank 0's clock, {text}"));
    let ranks = show_plural(layout(summary, "ranks"), "rank");
    summary.answer(format!("{} on {ranks}: {figures}.", summary.plan_text("model")));
    summary.row("Checkpoint", summary.shown(metric::CHECKPOINT_BYTES));
}

fn layout(summary: &Summary, key: &str) -> u64 {
    summary.record.plan["layout"][key].as_u64().unwrap_or(0)
}

fn is_pytorchs(summary: &Summary) -> bool {
    format_of(summary.record) == Format::Pytorch
}

fn subject(summary: &Summary) -> String {
    let all: u64 = ["tensor_parallel", "pipeline_parallel", "data_parallel"]
        .map(|key| layout(summary, key))
        .into_iter()
        .fold(1, u64::saturating_mul);
    let ranks = match layout(summary, "ranks") {
        ranks if ranks < all => format!("{ranks} of {} ranks", show_count(all)),
        ranks => show_plural(ranks, "rank"),
    };
    let scale = summary.record.plan["layout"]["scale"].as_f64().filter(|&scale| scale < 1.0);
    let scale = scale.map_or(String::new(), |scale| format!(", scaled by {scale}"));
    let format = if is_pytorchs(summary) { " in PyTorch's layout" } else { "" };
    format!("{} on {ranks}{format}{scale}", summary.plan_text("model"))
}

fn size(summary: &Summary, bytes: Metric) -> String {
    let files = show_plural(summary.metric(metric::FILES).unwrap_or(0.0) as u64, "file");
    format!("{} in {files}", summary.shown(bytes).unwrap_or_default())
}

fn datasize(summary: &mut Summary) {
    summary.answer(format!(
        "{}: one checkpoint is {}.",
        subject(summary),
        size(summary, metric::BYTES)
    ));
    summary.row("Bytes", summary.worded(metric::BYTES, |bytes| show_count(bytes as u64)));
    summary.row("Parameters", summary.worded(metric::PARAMETERS, |count| show_count(count as u64)));
    let [tensor, pipeline, data, zero] =
        ["tensor_parallel", "pipeline_parallel", "data_parallel", "zero_stage"]
            .map(|key| layout(summary, key));
    let sharding = if is_pytorchs(summary) { "FSDP2".into() } else { format!("ZeRO-{zero}") };
    summary
        .row("Layout", format!("tensor {tensor} x pipeline {pipeline} x data {data}, {sharding}"));
    let each = summary.shown(metric::RANK_MIN_BYTES).zip(summary.shown(metric::RANK_MAX_BYTES));
    summary.row(
        "Each rank",
        each.map(|(least, most)| if least == most { most } else { format!("{least} to {most}") }),
    );
    let writes = show_plural(summary.plan_count("writes"), "checkpoint");
    let space = summary.metric(metric::SPACE_BYTES).filter(|&bytes| bytes > 0.0);
    summary.row(
        "Space",
        space.map(|bytes| {
            format!("{} for {writes}; `run --keep` needs less space", show_size(bytes))
        }),
    );
}

fn run(summary: &mut Summary) {
    let scaled = summary.record.plan["layout"]["scale"].as_f64().is_some_and(|scale| scale < 1.0);
    let (write, read) = match scaled {
        true => ("a write of that size takes", "a read"),
        false => ("a checkpoint stalls training for", "a recovery"),
    };
    let answer = joined([
        summary
            .worded(metric::WRITE_SECONDS, |seconds| format!("{write} {}", show_seconds(seconds))),
        summary.worded(metric::READ_SECONDS, |seconds| {
            format!("{read} takes {}", show_seconds(seconds))
        }),
    ]);
    let answer = summary.unfinished().map(String::from).or(answer).unwrap_or_default();
    summary.answer(format!("{}: {answer}.", subject(summary)));
    summary.row("Checkpoint", size(summary, metric::CHECKPOINT_BYTES));
    let whole = super::description::at_full_size(&[summary.record]);
    summary.row("At full size", whole.map(|times| format!("{times} (extrapolated)")));
    goodput(summary);
    direction(summary, "Write", &metric::WRITES);
    summary.row(
        "  fsync",
        summary.worded(metric::FSYNC_SECONDS, |seconds| {
            format!("{} for the average rank", show_seconds(seconds))
        }),
    );
    let commit = summary.shown(metric::COMMIT_SECONDS);
    summary.row(
        "  commit",
        commit.map(|time| format!("{time} for .metadata, after the slowest rank")),
    );
    summary.row(
        "  payload",
        summary.worded(metric::PAYLOAD_STALL_PERCENT, |share| {
            format!("waited for {share:.2}% of the time")
        }),
    );
    summary.row("Remap", summary.shown(metric::REMAP_SECONDS));
    direction(summary, "Read", &metric::READS);
    let readers = summary.record.plan["reading_ranks"].as_u64();
    let readers = show_plural(readers.unwrap_or(layout(summary, "ranks")), "rank");
    let loaded = summary.shown(metric::LOADED_BYTES).filter(|_| summary.unfinished().is_none());
    summary.row(
        "  loaded",
        loaded.map(|bytes| format!("{bytes} by {readers}; the rate counts each byte once")),
    );
    let reader = match summary.plan_text("read_back") {
        "other-host" if summary.record.has_warning(Code::ReadByWriter) => {
            "in part the host that wrote"
        }
        "other-host" => "another host than wrote",
        _ => "the host that wrote",
    };
    let has_choice =
        summary.record.hosts.len() > 1 && summary.metric(metric::READ_SECONDS).is_some();
    summary.row("  by", has_choice.then(|| reader.to_string()));
    let cached = |bytes| format!("evicted before each read; at most {} stayed", show_size(bytes));
    summary.row("  page cache", summary.worded(metric::CACHED_BEFORE_READ_BYTES, cached));
    summary.client_row();
    summary.storage_row();
    summary.evidence_rows();
}

fn goodput(summary: &mut Summary) {
    let Some(goodput) = Goodput::of(summary.record) else { return };
    goodput.summarize(super::description::scale_of(summary.record), summary);
}

fn direction(summary: &mut Summary, label: &str, of: &OfDirection) {
    let Some(mean) = summary.shown(of.seconds) else { return };
    let count = summary.record.phases_of(of.kind).count();
    let spread = summary
        .shown(of.stdev_seconds)
        .map_or(String::new(), |stdev| format!(" ± {stdev} over {count}"));
    let has_commit = is_pytorchs(summary) && of.kind == metric::WRITES.kind;
    let end = if has_commit { "it is committed" } else { "the slowest rank ends" };
    let headline =
        joined([summary.shown(of.bytes_per_second), Some(format!("{mean}{spread}, until {end}"))]);
    let rank0 = joined([
        summary.shown(of.rank0_bytes_per_second),
        summary
            .shown(of.rank0_seconds)
            .map(|time| format!("{time}, as MLPerf's reference reports it")),
    ]);
    let ranks = [
        ("fastest", of.rank_min_seconds),
        ("median", of.rank_median_seconds),
        ("slowest", of.rank_max_seconds),
    ];
    let ranks =
        ranks.map(|(word, metric)| summary.shown(metric).map(|time| format!("{word} {time}")));
    let stragglers = stragglers(summary, of);
    summary.row(label, headline);
    summary.row("  rank 0", rank0.filter(|_| !is_pytorchs(summary)));
    summary.row("  ranks", joined(ranks));
    summary.row("  stragglers", stragglers);
}

fn stragglers(summary: &Summary, of: &OfDirection) -> Option<String> {
    let count = summary.metric(of.stragglers).filter(|&count| count > 0.0)? as usize;
    let figure = |rank: &Metrics, metric| rank.get(metric).unwrap_or(0.0);
    let ranks = summary.record.ranks.iter().enumerate();
    let lagging = ranks.filter(|(_, rank)| figure(rank, of.straggler) == 1.0);
    let mut slowest: Vec<(usize, f64)> =
        lagging.map(|(number, rank)| (number, figure(rank, of.seconds))).collect();
    slowest.sort_by(|a, b| b.1.total_cmp(&a.1));
    let named = slowest.iter().take(count.min(STRAGGLERS_NAMED));
    let named: Vec<String> =
        named.map(|(rank, time)| format!("rank {rank} ({})", show_seconds(*time))).collect();
    let more = count.checked_sub(STRAGGLERS_NAMED).filter(|&more| more > 0);
    joined([Some(named.join(", ")), more.map(|more| format!("and {more} more"))])
}
