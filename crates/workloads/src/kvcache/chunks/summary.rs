//! The summaries of a cache in an engine's layout.

use crate::kvcache::metric::{self, Metric};
use feedbench_core::record::Phase;
use feedbench_core::units::{show_number, show_plural, show_seconds, show_size};
use feedbench_report::summary::{Summary, grid, joined};

const CAPACITY_COLUMNS: [(&str, Metric); 4] = [
    ("Hit rate", metric::PREFIX_HIT_PERCENT),
    ("Reads", metric::NEEDED_READ_BYTES_PER_SECOND),
    ("Writes", metric::NEEDED_WRITE_BYTES_PER_SECOND),
    ("Written a day", metric::WRITTEN_BYTES_PER_DAY),
];
const CAPACITIES_SHOWN: usize = 10;
/// The answer names the smallest capacity that has this share of all possible hits.
const MOST_HITS: f64 = 0.9;

/// Each figure that is there, with its words behind it.
fn figures<const N: usize>(summary: &Summary, all: [(Metric, &str); N]) -> Option<String> {
    joined(all.map(|(metric, words)| Some(format!("{} {words}", summary.shown(metric)?))))
}

fn scale(summary: &Summary) -> Option<f64> {
    summary.record.plan["scale"].as_f64().filter(|&scale| scale < 1.0)
}

fn subject(summary: &Summary) -> String {
    let scale = scale(summary).map_or(String::new(), |scale| format!(", chunks scaled by {scale}"));
    format!("{} in the {} layout{scale}", summary.plan_text("model"), summary.plan_text("layout"))
}

fn chunk_rows(summary: &mut Summary) {
    let tokens = show_plural(summary.plan_count("chunk_tokens"), "token");
    let ranks = show_plural(summary.plan_count("tensor_parallel"), "rank");
    summary.row(
        "Chunk",
        summary.shown(metric::CHUNK_BYTES).map(|size| format!("{tokens}, {size} from {ranks}")),
    );
    let counts = [
        (metric::CHUNK_REFERENCES, "asked for"),
        (metric::CHUNKS_FROM_MEMORY, "in memory"),
        (metric::CHUNKS_READ, "read"),
        (metric::CHUNKS_WRITTEN, "written"),
        (metric::CHUNKS_EVICTED, "evicted"),
    ];
    summary.row("Chunks", figures(summary, counts));
    let space =
        [(metric::STORAGE_PEAK_BYTES, "stored"), (metric::STORAGE_CAPACITY_BYTES, "allowed")];
    summary.row("Space", figures(summary, space));
}

pub fn summarize(summary: &mut Summary) {
    if summary.record.command == "datasize" || summary.record.dry_run {
        datasize(summary)
    } else {
        run(summary)
    }
}

fn datasize(summary: &mut Summary) {
    let points: Vec<&Phase> = summary.record.phases_of("capacity").collect();
    let hits = |phase: &Phase| phase.metrics.get(metric::PREFIX_HIT_PERCENT).unwrap_or(0.0);
    let most = points.last().map_or(0.0, |last| hits(last));
    let enough = points.iter().find(|point| hits(point) >= MOST_HITS * most).filter(|_| most > 0.0);
    let answer =
        enough.map_or("no prefix is used twice, so a cache gains nothing".into(), |point| {
            format!(
                "{} give a hit rate of {:.1}%, and no capacity gives over {most:.1}%",
                point.name,
                hits(point)
            )
        });
    summary.answer(format!("{}: {answer}.", subject(summary)));
    let shown = points[points.len().saturating_sub(CAPACITIES_SHOWN)..].iter();
    summary.table(grid(
        &["Capacity"],
        &CAPACITY_COLUMNS,
        shown.map(|it| (vec![it.name.clone()], &it.metrics)).collect(),
    ));
    summary.gap();
    let span =
        summary.worded(metric::TRACE_SECONDS, |seconds| format!("over {}", show_seconds(seconds)));
    let rate = summary.worded(metric::OFFERED_REQUESTS_PER_SECOND, |rate| {
        format!("played at {} a second", show_number(rate))
    });
    summary.row("Requests", joined([summary.shown(metric::TRACE_REQUESTS), span, rate]));
    summary.row("Hit rate", summary.shown(metric::PREFIX_HIT_PERCENT));
    chunk_rows(summary);
}

fn run(summary: &mut Summary) {
    let target = summary.record.plan["target_p95_seconds"].as_f64().map(show_seconds);
    let is_cold = summary.record.has_warning(feedbench_core::record::Code::ColdCache);
    let caveat = if is_cold { ", but at a lower hit rate than the whole load's" } else { "" };
    let most =
        summary.metric(metric::MAX_REQUESTS_PER_SECOND).zip(target).map(
            |(rate, target)| match rate {
                0.0 => format!("no rate of requests has 95% of its loads within {target}"),
                rate => format!(
                    "serves {} requests a second with 95% of the loads within {target}{caveat}",
                    show_number(rate)
                ),
            },
        );
    let worth = summary.worded(metric::WORTH_READING_PERCENT, |share| {
        format!("reading beat computing again for {share:.0}% of the loads")
    });
    // A scale shrinks the time to compute, but not the latency of a file.
    let worth = worth.filter(|_| scale(summary).is_none());
    let hits =
        summary.shown(metric::PREFIX_HIT_PERCENT).map(|share| format!("{share} of the chunks hit"));
    let answer = summary.unfinished().map(String::from).or(most).or(joined([hits, worth]));
    summary.answer(format!(
        "{}: {}.",
        subject(summary),
        answer.unwrap_or("no request was served".into())
    ));
    let trial = |it: &feedbench_core::record::Trial| {
        let figures = [
            metric::OFFERED_REQUESTS_PER_SECOND,
            metric::LOAD_P95_SECONDS,
            metric::BACKLOG_SECONDS,
            metric::PREFIX_HIT_PERCENT,
        ];
        let verdict = if it.passed { "holds" } else { "falls short" };
        figures
            .map(|metric| it.metrics.shown(metric).unwrap_or("-".into()))
            .into_iter()
            .chain([verdict.into()])
            .collect()
    };
    if !summary.record.trials.is_empty() {
        let headings =
            ["Requests/s", "Load p95", "Backlog", "Hit rate", ""].map(String::from).into();
        summary
            .table([headings].into_iter().chain(summary.record.trials.iter().map(trial)).collect());
        summary.gap();
    }
    let served = [
        (metric::REQUESTS_COMPLETED, "served"),
        (metric::REQUESTS_PER_SECOND, "a second"),
        (metric::BACKLOG_SECONDS, "behind at the end"),
    ];
    summary.row("Requests", figures(summary, served));
    summary.row(
        "Hit rate",
        figures(
            summary,
            [
                (metric::PREFIX_HIT_PERCENT, "in this run"),
                (metric::WHOLE_LOAD_HIT_PERCENT, "over the whole load"),
            ],
        ),
    );
    summary.row(
        "Load",
        figures(
            summary,
            [(metric::LOAD_P50_SECONDS, "at the median"), (metric::LOAD_P95_SECONDS, "at p95")],
        ),
    );
    let recompute = figures(
        summary,
        [
            (metric::RECOMPUTE_P50_SECONDS, "at the median"),
            (metric::RECOMPUTE_P95_SECONDS, "at p95"),
        ],
    );
    let prefill =
        show_number(summary.record.plan["prefill_tokens_per_second"].as_f64().unwrap_or(0.0));
    let scaled = if summary.record.plan["scale"] == 1.0 { "" } else { ", times the scale" };
    summary.row(
        "Compute again",
        recompute.map(|times| format!("{times} ({prefill} tokens/s{scaled})")),
    );
    summary.row("Read", summary.shown(metric::READ_BYTES_PER_SECOND));
    let daily = summary
        .worded(metric::WRITTEN_BYTES_PER_DAY, |bytes| format!("{} a day", show_size(bytes)));
    summary.row("Written", joined([summary.shown(metric::WRITE_BYTES_PER_SECOND), daily]));
    chunk_rows(summary);
    if summary.record.hosts.len() > 1 {
        let shared = [
            (metric::CHUNKS_FROM_OTHER_HOSTS, "read that another host wrote"),
            (metric::CHUNKS_MISSED, "not there in time"),
        ];
        summary.row("Sharing", figures(summary, shared));
    }
    summary.client_row();
    summary.storage_row();
    summary.evidence_rows();
}
