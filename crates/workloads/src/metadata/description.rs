//! What the renderers are told of the records of `metadata`.

use super::metric::{self, Metric, Table, Unit};
use super::operation::Operation;
use feedbench_core::record::Record;
use feedbench_core::units::{show_count, show_number, show_plural, show_size};
use feedbench_report::charts::{self, Plot};
use feedbench_report::compare::{Ranked, Ranking};
use feedbench_report::sheet::Row;
use feedbench_report::summary::{Summary, grid, joined};
use feedbench_report::{Card, Description, Entry, Selector};

const COLUMNS: [(&str, Metric); 4] = [
    ("Median", metric::LATENCY_P50_SECONDS),
    ("P99", metric::LATENCY_P99_SECONDS),
    ("CPU each", metric::CPU_SECONDS_PER_OPERATION),
    ("From the cache", metric::CACHED_PERCENT),
];
const SELECTORS: [Selector; 4] = [
    Selector::amount("files", "/files", Unit::Number),
    Selector::amount("file_size", "/file_bytes", Unit::Bytes),
    Selector::amount("depth", "/depth", Unit::Number),
    Selector::amount("concurrency", "/concurrency", Unit::Number),
];

pub struct Records;

fn layout(summary: &Summary) -> String {
    let files = show_count(summary.plan_count("files"));
    let files = match summary.plan_count("file_bytes") {
        0 => format!("{files} empty files"),
        bytes => format!("{files} files of {}", show_size(bytes as f64)),
    };
    let leaves = summary.plan_count("branching").saturating_pow(summary.plan_count("depth") as u32);
    format!("{files} in {}", show_plural(leaves, "folder"))
}

impl Description for Records {
    fn metrics(&self) -> &'static [Table] {
        metric::TABLES
    }

    fn parts(&self) -> Vec<(&'static str, &'static [Table])> {
        Operation::ALL.map(|operation| (operation.prefix(), metric::TABLES)).into()
    }

    fn summarize(&self, summary: &mut Summary) {
        let record = summary.record;
        if record.dry_run {
            summary.row("Layout", layout(summary));
            return summary.dry_run();
        }
        let rate = |operation: Operation| summary.worded(operation.rate().1, show_number);
        let rates = [Operation::Create, Operation::Stat, Operation::Open, Operation::Delete]
            .map(|operation| Some(format!("{} {}s", rate(operation)?, operation.name())));
        let answer = summary
            .unfinished()
            .map(String::from)
            .or(joined(rates).map(|rates| rates + " a second"));
        let rows = Operation::ALL.into_iter().filter_map(|operation| {
            let phase = record.phases.iter().find(|phase| phase.name == operation.name())?;
            Some((vec![phase.name.clone(), rate(operation)?], &phase.metrics))
        });
        let table = grid(&["Operation", "Per second"], &COLUMNS, rows.collect());
        summary.answer(format!("{}: {}.", layout(summary), answer.unwrap_or_default()));
        summary.table(table);
        summary.gap();
        summary.row(
            "In flight",
            format!("{} on each host", show_count(summary.plan_count("concurrency"))),
        );
        summary.client_row();
        summary.storage_row();
        summary.evidence_rows();
    }

    fn cards(&self, _: &Record) -> Vec<Card> {
        Operation::ALL.map(Operation::rate).into()
    }

    fn columns(&self, row: &mut Row) {
        for (column, key) in [
            ("Files", "files"),
            ("File Size (bytes)", "file_bytes"),
            ("Depth", "depth"),
            ("Concurrency", "concurrency"),
        ] {
            row.number(column, row.record.plan[key].as_f64());
        }
        for (label, rate) in Operation::ALL.map(Operation::rate) {
            row.extensive(label, rate, 1.0);
        }
    }

    fn ranking(&self, _: &[&Entry]) -> Ranking {
        let rates = Operation::ALL.map(Operation::rate);
        let rates = rates.map(|(label, rate)| Ranked::headline(label, rate));
        Ranking::new(rates, &["files", "file_bytes", "depth", "branching", "drop_caches"])
    }

    fn selectors(&self) -> &'static [Selector] {
        &SELECTORS
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        let note = "Further left is faster. The latency of a listing covers a whole folder.";
        charts::latencies(record, "Latency", note, |name| Some(name)).into_iter().collect()
    }
}
