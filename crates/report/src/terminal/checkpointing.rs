//! The checkpointing commands' summaries.

use super::page::{Page, joined};
use super::unfinished;
use feedbench_core::record::Metrics;
use feedbench_core::units::{show_count, show_plural, show_rate, show_seconds, show_size};

const STRAGGLERS_NAMED: usize = 4;

fn layout(page: &Page, key: &str) -> u64 {
    page.record.plan["layout"][key].as_u64().unwrap_or(0)
}

fn subject(page: &Page) -> String {
    let all: u64 = ["tensor_parallel", "pipeline_parallel", "data_parallel"]
        .map(|key| layout(page, key))
        .into_iter()
        .fold(1, u64::saturating_mul);
    let ranks = match layout(page, "ranks") {
        ranks if ranks < all => format!("{ranks} of {} ranks", show_count(all)),
        ranks => show_plural(ranks, "rank"),
    };
    let scale = page.record.plan["layout"]["scale"].as_f64().filter(|&scale| scale < 1.0);
    let scale = scale.map_or(String::new(), |scale| format!(", scaled by {scale}"));
    format!("{} on {ranks}{scale}", page.plan_text("model"))
}

fn size(page: &Page, bytes: &str) -> String {
    let files = show_plural(page.metric("files").unwrap_or(0.0) as u64, "file");
    format!("{} in {files}", page.shown(bytes, show_size).unwrap_or_default())
}

pub fn datasize(page: &mut Page) {
    page.line(format!("{}: one checkpoint is {}.", subject(page), size(page, "bytes")));
    page.gap();
    page.row("Bytes", page.shown("bytes", |bytes| show_count(bytes as u64)));
    page.row("Parameters", page.shown("parameters", |count| show_count(count as u64)));
    let [tensor, pipeline, data, zero] =
        ["tensor_parallel", "pipeline_parallel", "data_parallel", "zero_stage"]
            .map(|key| layout(page, key));
    page.row("Layout", format!("tensor {tensor} x pipeline {pipeline} x data {data}, ZeRO-{zero}"));
    let each = page.shown("rank_min_bytes", show_size).zip(page.shown("rank_max_bytes", show_size));
    page.row(
        "Each rank",
        each.map(|(least, most)| if least == most { most } else { format!("{least} to {most}") }),
    );
    let writes = show_plural(page.plan_count("writes"), "checkpoint");
    let space = page.metric("space_bytes").filter(|&bytes| bytes > 0.0);
    page.row(
        "Space",
        space.map(|bytes| format!("{} for {writes}; `run --keep` takes less", show_size(bytes))),
    );
}

pub fn run(page: &mut Page) {
    let scaled = page.record.plan["layout"]["scale"].as_f64().is_some_and(|scale| scale < 1.0);
    let (write, read) = match scaled {
        true => ("a write of that size takes", "a read"),
        false => ("a checkpoint stalls training for", "a recovery"),
    };
    let answer = joined([
        page.shown("write_seconds", |seconds| format!("{write} {}", show_seconds(seconds))),
        page.shown("read_seconds", |seconds| format!("{read} takes {}", show_seconds(seconds))),
    ]);
    let answer = unfinished(page.record).map(String::from).or(answer).unwrap_or_default();
    page.line(format!("{}: {answer}.", subject(page)));
    page.gap();
    page.row("Checkpoint", size(page, "checkpoint_bytes"));
    direction(page, "Write", "write");
    page.row(
        "  fsync",
        page.shown("fsync_seconds", |seconds| {
            format!("{} for the average rank", show_seconds(seconds))
        }),
    );
    page.row(
        "  payload",
        page.shown("payload_stall_percent", |share| format!("waited for {share:.2}% of the time")),
    );
    page.row("Remap", page.shown("remap_seconds", show_seconds));
    direction(page, "Read", "read");
    let reader = match page.plan_text("read_back") {
        "other-host" if page.record.has_warning("read_by_writer") => "in part the host that wrote",
        "other-host" => "another host than wrote",
        _ => "the host that wrote",
    };
    let has_choice = page.record.hosts.len() > 1 && page.metric("read_seconds").is_some();
    page.row("  by", has_choice.then(|| reader.to_string()));
    let cached = |bytes| format!("evicted before each read; at most {} stayed", show_size(bytes));
    page.row("  page cache", page.shown("cached_before_read_bytes", cached));
    page.client_row();
    page.storage_row();
    page.evidence_rows();
}

fn direction(page: &mut Page, label: &str, direction: &str) {
    let seconds = |name: &str| page.shown(&format!("{direction}_{name}"), show_seconds);
    let rate = |name: &str| page.shown(&format!("{direction}_{name}"), show_rate);
    let Some(mean) = seconds("seconds") else { return };
    let count = page.record.phases.iter().filter(|phase| phase.kind == direction).count();
    let spread =
        seconds("stdev_seconds").map_or(String::new(), |stdev| format!(" ± {stdev} over {count}"));
    let headline = joined([
        rate("bytes_per_second"),
        Some(format!("{mean}{spread}, until the slowest rank ends")),
    ]);
    let rank0 = joined([
        rate("rank0_bytes_per_second"),
        seconds("rank0_seconds").map(|time| format!("{time}, as MLPerf's reference reports it")),
    ]);
    let ranks =
        [("fastest", "min"), ("median", "median"), ("slowest", "max")].map(|(word, name)| {
            seconds(&format!("rank_{name}_seconds")).map(|time| format!("{word} {time}"))
        });
    let stragglers = stragglers(page, direction);
    page.row(label, headline);
    page.row("  rank 0", rank0);
    page.row("  ranks", joined(ranks));
    page.row("  stragglers", stragglers);
}

fn stragglers(page: &Page, direction: &str) -> Option<String> {
    let count =
        page.metric(&format!("{direction}_stragglers")).filter(|&count| count > 0.0)? as usize;
    let figure = |rank: &Metrics, name| rank.get(&format!("{direction}_{name}")).unwrap_or(0.0);
    let ranks = page.record.ranks.iter().enumerate();
    let lagging = ranks.filter(|(_, rank)| figure(rank, "straggler") == 1.0);
    let mut slowest: Vec<(usize, f64)> =
        lagging.map(|(number, rank)| (number, figure(rank, "seconds"))).collect();
    slowest.sort_by(|a, b| b.1.total_cmp(&a.1));
    let named = slowest.iter().take(count.min(STRAGGLERS_NAMED));
    let named: Vec<String> =
        named.map(|(rank, time)| format!("rank {rank} ({})", show_seconds(*time))).collect();
    let more = count.checked_sub(STRAGGLERS_NAMED).filter(|&more| more > 0);
    joined([Some(named.join(", ")), more.map(|more| format!("and {more} more"))])
}
