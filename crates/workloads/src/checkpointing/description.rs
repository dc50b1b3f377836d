//! What the renderers are told of checkpointing's records.

use super::goodput::Goodput;
use super::metric::{self, Metric, Table, Unit};
use super::plan::{Format, Layout, Selection};
use feedbench_core::record::Record;
use feedbench_core::stats;
use feedbench_core::units::show_seconds;
use feedbench_report::charts::{self, Axis, Plot, Scale};
use feedbench_report::compare::{Ranked, Ranking, repeats_in, spread};
use feedbench_report::requirements::Requirement;
use feedbench_report::sheet::{PER_GIB, Row};
use feedbench_report::summary::{Summary, joined};
use feedbench_report::{Card, Description, Entry, Selector};

pub struct Records;

const SELECTORS: [Selector; 4] = [
    Selector::name("model", "/model"),
    Selector::amount("num_processes", "/layout/ranks", Unit::Number),
    Selector::amount("mtbf", "/failures/mtbf_seconds", Unit::Seconds),
    Selector::amount("restart_time", "/failures/restart_seconds", Unit::Seconds),
];

/// `None` for a checkpoint of full size.
pub fn scale_of(record: &Record) -> Option<f64> {
    record.plan["layout"]["scale"].as_f64().filter(|&scale| scale > 0.0 && scale < 1.0)
}

pub fn format_of(record: &Record) -> Format {
    record.plan["layout"]["format"].as_str().and_then(|it| it.parse().ok()).unwrap_or_default()
}

/// The times that these repeats of a scaled checkpoint would take at the same rates, as a phrase.
pub fn at_full_size(records: &[&Record]) -> Option<String> {
    let scale = scale_of(records[0])?;
    joined([metric::WRITES, metric::READS].map(|of| {
        let times: Vec<f64> = records.iter().filter_map(|it| it.metrics.get(of.seconds)).collect();
        Some(format!("a {} would take {}", of.kind, show_seconds(stats::mean(&times)? / scale)))
    }))
}

impl Description for Records {
    fn metrics(&self) -> &'static [Table] {
        metric::TABLES
    }

    fn summarize(&self, summary: &mut Summary) {
        super::summary::summarize(summary);
    }

    fn cards(&self, _: &Record) -> Vec<Card> {
        vec![
            ("Write takes", metric::WRITE_SECONDS),
            ("Write rate", metric::WRITE_BYTES_PER_SECOND),
            ("Read takes", metric::READ_SECONDS),
            ("Read rate", metric::READ_BYTES_PER_SECOND),
            ("Checkpoint every", metric::BEST_CHECKPOINT_INTERVAL_SECONDS),
            ("Goodput", metric::GOODPUT_PERCENT),
        ]
    }

    fn columns(&self, row: &mut Row) {
        let layout = |key: &str| row.record.plan["layout"][key].as_f64();
        let all: Option<f64> = ["tensor_parallel", "pipeline_parallel", "data_parallel"]
            .map(layout)
            .into_iter()
            .product();
        let [ranks, groups, scale] = ["ranks", "data_parallel", "scale"].map(layout);
        row.scale = scale;
        row.text("Checkpoint Mode", Some(if ranks < all { "subset" } else { "default" }));
        row.number("DP Instances", groups);
        let format = format_of(row.record);
        if !format.is_default() {
            row.text("Checkpoint Layout", Some(format.name()));
            row.number("Reading Ranks", row.record.plan["reading_ranks"].as_f64().or(ranks));
        }
        for (word, of) in [("Write", metric::WRITES), ("Read", metric::READS)] {
            row.extensive(&format!("{word} B/W (GiB/s)"), of.bytes_per_second, PER_GIB);
            row.metric(&format!("{word} Duration (secs)"), of.seconds, 1.0);
            if let Some(scale) = scale_of(row.record) {
                let column = format!("Extrapolated Full {word} Duration (secs)");
                row.metric(&column, of.seconds, 1.0 / scale);
            }
            row.metric(&format!("Rank 0 {word} B/W (GiB/s)"), of.rank0_bytes_per_second, PER_GIB);
            row.metric(&format!("Rank 0 {word} Duration (secs)"), of.rank0_seconds, 1.0);
        }
    }

    fn ranking(&self, entries: &[&Entry]) -> Ranking {
        if entries[0].record.command != "run" {
            return Ranking::default();
        }
        let rates = [
            Ranked::headline("Write rate", metric::WRITE_BYTES_PER_SECOND),
            Ranked::headline("Read rate", metric::READ_BYTES_PER_SECOND),
        ];
        let mut ranking = Ranking::new(rates, &["layout", "reading_ranks", "accelerator"]);
        // The reference may tell only rank 0's figures.
        if entries.iter().any(|entry| entry.record.is_imported()) {
            ranking.metrics.retain(|ranked| spread(entries, ranked.metric).is_some());
            let is_headline = ranking.metrics.is_empty();
            for (label, rate) in [
                ("Rank 0's write rate", metric::WRITE_RANK0_BYTES_PER_SECOND),
                ("Rank 0's read rate", metric::READ_RANK0_BYTES_PER_SECOND),
            ] {
                let rank = if is_headline { Ranked::headline } else { Ranked::detail };
                ranking.metrics.extend(spread(entries, rate).map(|_| rank(label, rate)));
            }
        }
        ranking
    }

    fn repeats(&self, record: &Record, metric: Metric) -> Vec<f64> {
        let each = [metric::WRITES, metric::READS].map(|of| match metric {
            rate if rate == of.bytes_per_second => {
                repeats_in(record.phases_of(of.kind), metric::BYTES_PER_SECOND)
            }
            time if time == of.seconds => record.phases_of(of.kind).map(|it| it.seconds).collect(),
            _ => Vec::new(),
        });
        each.concat()
    }

    fn shrinkage(&self, record: &Record, asked: Option<&Requirement>) -> Option<String> {
        if let Some(scale) = scale_of(record) {
            return Some(format!("it is scaled by {scale}"));
        }
        let model = record.plan["model"].as_str()?;
        let has_ranks = asked.is_some_and(|asked| asked.setting("num_processes").is_some());
        let processes = record.plan["layout"]["ranks"].as_u64().filter(|_| has_ranks);
        let whole = Selection { processes, ..Selection::of(model) }.resolve().ok()?.layout;
        let whole = Layout { format: format_of(record), ..whole };
        whole.check().ok()?;
        let bytes = record.metrics.get(metric::CHECKPOINT_BYTES)?;
        (bytes < 0.99 * whole.size().1 as f64)
            .then(|| format!("it is only {} of {model}'s checkpoint", Unit::Bytes.show(bytes)))
    }

    fn extrapolation(&self, entries: &[&Entry]) -> Option<String> {
        let times = at_full_size(&entries.iter().map(|entry| &entry.record).collect::<Vec<_>>())?;
        Some(format!("At full size {times} (extrapolated)."))
    }

    fn selectors(&self) -> &'static [Selector] {
        &SELECTORS
    }

    fn contradiction(&self, requirement: &Requirement) -> Option<&'static str> {
        let of_failures = [metric::GOODPUT_PERCENT, metric::BEST_CHECKPOINT_INTERVAL_SECONDS];
        let is_asked = of_failures.into_iter().any(|it| requirement.bound_on(it).is_some());
        (is_asked && requirement.setting("mtbf").is_none()).then_some("that metric needs an mtbf")
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        let goodput = Goodput::of(record).and_then(|goodput| goodput.plot());
        goodput.into_iter().chain(ranks(record)).chain(charts::usual(record)).collect()
    }
}

fn ranks(record: &Record) -> Option<Plot> {
    let together = record.ranks.len().div_ceil(charts::MOST_POINTS).max(1);
    let line = |(name, metric): (&str, Metric)| {
        let slowest = record.ranks.chunks(together).enumerate().filter_map(|(group, ranks)| {
            let times = ranks
                .iter()
                .zip(group * together..)
                .filter_map(|(rank, number)| Some((number as f64, rank.get(metric)?)));
            times.max_by(|a, b| a.1.total_cmp(&b.1))
        });
        charts::series(name, slowest)
    };
    let lines = [
        ("Write", metric::WRITE_SECONDS),
        ("Read", metric::READ_SECONDS),
        ("Fsync, within the write", metric::FSYNC_SECONDS),
    ]
    .map(line);
    let axes = [
        Axis { label: "Rank", scale: Scale::Count, show: charts::count },
        Axis { label: "", scale: Scale::FromZero, show: show_seconds },
    ];
    let note = "Means over the checkpoints. If there are too many ranks to draw, each group of ranks is shown by its slowest.";
    Plot::new("Checkpoint time of each rank", note, axes, lines.into(), &[])
}
