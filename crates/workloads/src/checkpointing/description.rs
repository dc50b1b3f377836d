//! What the renderers are told of checkpointing's records.

use super::metric::{self, Metric, Table};
use feedbench_core::record::Record;
use feedbench_core::units::show_seconds;
use feedbench_report::charts::{self, Axis, Plot, Scale};
use feedbench_report::compare::{Ranking, repeats_in, spread};
use feedbench_report::sheet::{PER_GIB, Row};
use feedbench_report::summary::Summary;
use feedbench_report::{Card, Description, Entry};

pub struct Records;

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
        for (word, of) in [("Write", metric::WRITES), ("Read", metric::READS)] {
            row.extensive(&format!("{word} B/W (GiB/s)"), of.bytes_per_second, PER_GIB);
            row.metric(&format!("{word} Duration (secs)"), of.seconds, 1.0);
            row.metric(&format!("Rank 0 {word} B/W (GiB/s)"), of.rank0_bytes_per_second, PER_GIB);
            row.metric(&format!("Rank 0 {word} Duration (secs)"), of.rank0_seconds, 1.0);
        }
    }

    fn ranking(&self, entries: &[&Entry]) -> Ranking {
        if entries[0].record.command != "run" {
            return Ranking::default();
        }
        let rates = [metric::WRITE_BYTES_PER_SECOND, metric::READ_BYTES_PER_SECOND];
        let mut ranking = Ranking::new(&rates, &["layout", "accelerator"]);
        // The reference may tell only rank 0's figures.
        if entries.iter().any(|entry| entry.record.is_imported()) {
            ranking.metrics.extend([
                metric::WRITE_RANK0_BYTES_PER_SECOND,
                metric::READ_RANK0_BYTES_PER_SECOND,
            ]);
            ranking.metrics.retain(|&metric| spread(entries, metric).is_some());
        }
        ranking
    }

    fn repeats(&self, record: &Record, rate: Metric) -> Vec<f64> {
        let of = [metric::WRITES, metric::READS].into_iter().find(|of| of.bytes_per_second == rate);
        of.map(|of| repeats_in(record.phases_of(of.kind), metric::BYTES_PER_SECOND))
            .unwrap_or_default()
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        ranks(record).into_iter().chain(charts::usual(record)).collect()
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
        Axis { label: "Rank", scale: Scale::FromZero, show: charts::count },
        Axis { label: "", scale: Scale::FromZero, show: show_seconds },
    ];
    let note = "Means over the checkpoints. Where ranks are too many to draw, the slowest of each few stands for them.";
    Plot::new("Checkpoint time of each rank", note, axes, lines.into(), None)
}
