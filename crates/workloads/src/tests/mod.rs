//! Made-up records, against figures worked out by hand.

mod dataset;
mod jobs;
mod raw_io;

use feedbench_core::latency::Latencies;
use feedbench_core::record::{Host, Metrics, Phase, Point, Record, Status};
use feedbench_core::units::GIB;
use feedbench_plan::system::System;
use feedbench_report::compare::{Comparison, Side};
use feedbench_report::sheet::{Cell, Sheet};
use feedbench_report::{Collection, Entry, html, terminal, text};
use serde_json::json;

fn render(record: &Record) -> String {
    terminal::render(record, crate::description_of(record))
}

/// Lets a test name its metrics as a stored record does, apart from their declarations.
trait ByName {
    fn and(self, name: &str, figure: impl serde::Serialize) -> Self;
}

impl ByName for Metrics {
    fn and(mut self, name: &str, figure: impl serde::Serialize) -> Self {
        self.extend("", serde_json::from_value(json!({ name: figure })).unwrap());
        self
    }
}

fn record(workload: &str, metrics: &[(&str, f64)]) -> Record {
    Record {
        workload: workload.into(),
        command: "run".into(),
        status: Status::Completed,
        plan: json!({"model": "m", "storage": {"io_mode": "direct"}}),
        hosts: vec![Host::default(); 2],
        metrics: metrics
            .iter()
            .fold(Metrics::default(), |all, (name, value)| all.and(name, *value)),
        ..Record::default()
    }
}

fn entry(record: Record) -> Entry {
    crate::entry("here".into(), record)
}

/// Each pair is a count and its microseconds.
fn with_times(mut record: Record, name: &str, times: &[(u64, u64)]) -> Record {
    let mut all = Latencies::default();
    times.iter().for_each(|&(count, micros)| (0..count).for_each(|_| all.record(1000 * micros)));
    record.histograms.insert(format!("{name}_latency"), all.summary().unwrap());
    record
}

fn checkpoints(rates: &[f64]) -> Record {
    let phase = |&rate: &f64| Phase {
        kind: "write".into(),
        name: String::new(),
        counted: true,
        seconds: 1.0,
        metrics: Metrics::default().and("bytes_per_second", rate),
    };
    let mean = rates.iter().sum::<f64>() / rates.len() as f64;
    Record {
        phases: rates.iter().map(phase).collect(),
        ..record("checkpointing", &[("write_bytes_per_second", mean)])
    }
}

fn compared(records: [Record; 2]) -> Comparison {
    Comparison::of(&records.map(|record| Side {
        name: "side".into(),
        entries: vec![entry(record)],
        problems: Vec::new(),
    }))
}

#[test]
fn a_system_divides_the_figures() {
    let system = System::from_file(
        b"rack_units: 4\nwatts: 500\ncapacity: 100 TiB\nprice: 1000\ncurrency: EUR",
        "f",
    )
    .unwrap();
    let sheet = Sheet::of(&[Entry { system, ..entry(checkpoints(&[20.0 * GIB as f64])) }]);
    for (unit, figure) in
        [("rack unit", 5.0), ("kW", 40.0), ("client", 10.0), ("TiB", 0.2), ("EUR", 0.02)]
    {
        let place =
            sheet.columns.iter().position(|name| *name == format!("Write B/W (GiB/s) per {unit}"));
        assert_eq!(sheet.rows[0][place.unwrap()], Cell::Number(figure));
    }
}

#[test]
fn a_ratio_carries_both_sides_uncertainty() {
    // Each side's deviation is 10% of its mean, and t is 4.30 for three samples.
    let comparison = compared([checkpoints(&[9.0, 10.0, 11.0]), checkpoints(&[18.0, 20.0, 22.0])]);
    let second = &comparison.figures[0].sides[1];
    assert_eq!(second.ratio, Some(2.0));
    assert!(
        (second.uncertainty.unwrap() - 2.0 * 2f64.sqrt() * 4.30 * 0.1 / 3f64.sqrt()).abs() < 1e-9
    );
    assert!(comparison.text().contains("2.000 ± 0.702 of A, better"));
    assert_eq!(
        compared([checkpoints(&[1.0]), checkpoints(&[1.0, 2.0])]).figures[0].sides[1].uncertainty,
        None
    );
}

#[test]
fn a_longer_time_or_a_missing_figure_is_a_regression() {
    let search = |figures: &[f64]| {
        let names = ["queries_per_second", "recall_percent", "latency_p99_seconds"];
        record("vectordb", &names.into_iter().zip(figures.iter().copied()).collect::<Vec<_>>())
    };
    let below = |second| compared([search(&[100.0, 90.0, 1.0]), search(second)]).below(0.95);
    assert!(below(&[95.0, 89.0, 1.05]).is_empty());
    assert_eq!(below(&[94.0, 90.0, 0.5]), ["queries_per_second of side"]);
    assert_eq!(below(&[200.0, 90.0, 1.06]), below(&[200.0, 90.0]));
    assert!(
        compared([search(&[100.0, 90.0]), search(&[900.0, 80.0])]).refusals[0]
            .contains("recall is 90.0%")
    );
}

#[test]
fn unlike_things_are_not_ranked() {
    let changed = |plan| Record { plan, ..checkpoints(&[1.0]) };
    for (other, why) in [
        (changed(json!({"model": "n", "storage": {"io_mode": "direct"}})), "model is m"),
        (
            changed(json!({"model": "m", "storage": {"io_mode": "buffered"}})),
            "storage.io_mode is direct",
        ),
        (record("training", &[]), "benchmark is checkpointing run"),
        (Record { status: Status::Failed, ..checkpoints(&[1.0]) }, "is failed"),
    ] {
        let comparison = compared([checkpoints(&[1.0]), other]);
        assert!(
            comparison.figures.is_empty()
                && comparison.check_alike().unwrap_err().to_string().contains(why),
            "{why}"
        );
    }
    let mixed = [None, Some("other".into())]
        .map(|systemname| entry(Record { systemname, ..checkpoints(&[1.0]) }));
    let side = |entries| Side { name: "side".into(), entries, problems: Vec::new() };
    assert!(
        Comparison::of(&[side(vec![entry(checkpoints(&[1.0]))]), side(mixed.into())]).refusals[0]
            .contains("not repeats")
    );
    let tuned = changed(json!({"model": "m", "buffers": 8, "storage": {"io_mode": "direct"}}));
    assert_eq!(compared([checkpoints(&[1.0]), tuned]).differences["buffers"], ["-", "8"]);
}

#[test]
fn users_text_stays_text() {
    let named = |name: &str| Collection {
        entries: vec![entry(Record { systemname: Some(name.into()), ..checkpoints(&[1.0]) })],
        problems: Vec::new(),
    };
    for (name, field) in [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", " '@SUM(A1)"),
        ("a;-2", "a;'-2"),
        ("a-b, \"c\"", "a-b, \"c\""),
    ] {
        let table = text::csv(&named(name));
        assert_eq!(
            &csv::Reader::from_reader(table.as_bytes()).records().next().unwrap().unwrap()[0],
            field
        );
    }
    let hostile = named("</title><img src=x>|[a](b)");
    assert!(
        !html::render(&hostile).contains("<img")
            && text::markdown(&hostile).contains(r"\<img src=x\>\|\[a\](b)")
    );
}

#[test]
fn a_day_long_run_of_many_ranks_makes_a_small_page() {
    let spread: Vec<(u64, u64)> = (0..3000).map(|step| (2, 1.005f64.powi(step) as u64)).collect();
    let mut day = ["read", "write", "open", "fsync"]
        .iter()
        .fold(checkpoints(&[1.0; 10_000]), |day, name| with_times(day, name, &spread));
    day.ranks = vec![Metrics::default().and("write_seconds", 1.0); 65_536];
    (0..432_000).for_each(|tick| {
        day.series.push(Point {
            seconds: tick as f64 / 5.0,
            write_bytes: tick << 20,
            ..Point::default()
        })
    });
    let summary = html::render(&Collection { entries: vec![entry(day)], problems: Vec::new() });
    assert!(summary.matches("<svg").count() == 3 && summary.len() < 500_000, "{}", summary.len());
}
