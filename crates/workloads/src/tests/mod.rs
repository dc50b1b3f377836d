//! Made-up records, against figures worked out by hand.

mod comparing;
mod dataset;
mod jobs;
mod raw_io;
mod requirements;

use feedbench_core::latency::Latencies;
use feedbench_core::record::{Host, Metrics, Mount, Phase, Point, Record, Status, Trial};
use feedbench_core::units::GIB;
use feedbench_plan::system::System;
use feedbench_report::compare::{Comparison, Gate, Side};
use feedbench_report::sheet::{Cell, Sheet};
use feedbench_report::{Collection, Entry, Findings, html, markdown, terminal, text};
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

/// Puts the record on a mount, as a system of this name.
fn on_system(name: &str, mut record: Record) -> Record {
    record.systemname = Some(name.into());
    record.hosts[0].mounts = vec![Mount { mount_point: "/mnt".into(), ..Mount::default() }];
    record
}

fn collected(records: impl IntoIterator<Item = Record>) -> Collection {
    Collection { entries: records.into_iter().map(entry).collect(), problems: Vec::new() }
}

fn compared(records: [Record; 2]) -> Comparison {
    let entries = records.map(entry);
    Comparison::of(&entries.each_ref().map(|entry| Side::new("side".into(), [entry])), &[])
}

/// The metrics that fail a gate on these, or with none on the headlines.
fn failing(comparison: &Comparison, share: f64, metrics: &[&str]) -> Vec<String> {
    let metrics = metrics.iter().map(|name| (name.to_string(), None)).collect();
    let checks = Gate { share: Some(share), metrics }.checks(comparison).into_iter();
    checks.filter(|check| check.fails()).map(|check| check.metric).collect()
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
    let quoted = sheet.columns.iter().position(|name| name == "EUR for each GiB/s of write rate");
    assert_eq!(sheet.rows[0][quoted.unwrap()], Cell::Number(50.0));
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
            && markdown::render(&hostile, &Findings::of(&hostile, &[]))
                .contains(r"\<img src=x\>\|\[a\](b)")
    );
}

#[test]
fn quicks_search_chart_has_each_models_threshold() {
    let trial = |model: &str| Trial {
        subject: model.into(),
        passed: true,
        metrics: Metrics::default().and("accelerators", 1).and("au_percent", 99),
    };
    let trials = ["retinanet", "unet3d"].map(trial).into();
    let page = html::render(&collected([Record { trials, ..record("quick", &[]) }]));
    assert!(page.contains(">retinanet 85%<") && page.contains(">unet3d 90%<"));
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
    assert!(
        summary.matches("<figure").count() == 3 && summary.len() < 500_000,
        "{}",
        summary.len()
    );
}
