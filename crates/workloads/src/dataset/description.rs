//! What the renderers are told of the records of `dataset`.

use super::metric::{self, Table, Unit};
use feedbench_core::record::{Phase, Record};
use feedbench_core::units::show_number;
use feedbench_report::GENERATED;
use feedbench_report::charts::{self, Plot, Stack};
use feedbench_report::compare::{Ranked, Ranking, spread};
use feedbench_report::requirements::{Place, Requirement};
use feedbench_report::sheet::{PER_GIB, Row};
use feedbench_report::summary::Summary;
use feedbench_report::{Card, Description, Entry, Selector};

pub struct Records;

const SELECTORS: [Selector; 2] = [
    Selector::name("backend", "/backends/0"),
    Selector::amount("batch_size", "/batch_size", Unit::Number),
];

/// `backend` is `None` where the results have only one.
fn ranked(backend: Option<&str>) -> [Ranked; 4] {
    let label = |words: &str| backend.map_or(words.into(), |name| format!("{words} of {name}"));
    let prefix = backend.map_or("", metric::prefix_of);
    let [files, bytes, latency, cpu] = metric::RANKED.map(|metric| metric.behind(prefix));
    [
        Ranked::headline(label("Files/s"), files),
        Ranked::detail(label("Bandwidth"), bytes),
        Ranked::detail(label("P99 batch latency"), latency),
        Ranked::detail(label("CPU per file"), cpu),
    ]
}

impl Description for Records {
    fn metrics(&self) -> &'static [Table] {
        metric::TABLES
    }

    fn summarize(&self, summary: &mut Summary) {
        super::summary::summarize(summary);
    }

    fn parts(&self) -> Vec<(&'static str, &'static [Table])> {
        metric::BACKENDS.map(|prefix| (prefix, metric::TABLES)).into()
    }

    fn cards(&self, record: &Record) -> Vec<Card> {
        match backend_names(record).len() {
            _ if record.command == "generate" => {
                [&GENERATED[..], &[("Fragmented", metric::FRAGMENTED_PERCENT)]].concat()
            }
            // The figures are the first back end's, which would pass for those of all.
            2.. => vec![
                ("Files in the dataset", metric::DATASET_FILES),
                ("Its size", metric::DATASET_BYTES),
            ],
            _ => vec![
                ("Files/s", metric::FILES_PER_SECOND),
                ("Bandwidth", metric::READ_BYTES_PER_SECOND),
                ("IOPS", metric::IOPS),
                ("P99 batch latency", metric::BATCH_LATENCY_P99_SECONDS),
                ("CPU per file", metric::CPU_SECONDS_PER_FILE),
            ],
        }
    }

    /// The figures are the first back end's, and the others follow with their speed.
    fn columns(&self, row: &mut Row) {
        let record = row.record;
        row.metric("Write B/W (GiB/s)", metric::WRITE_BYTES_PER_SECOND, PER_GIB);
        row.metric("Fragmented (%)", metric::FRAGMENTED_PERCENT, 1.0);
        row.text("Back End", record.plan["backends"][0].as_str());
        row.text("Destination", record.plan["destination"].as_str());
        row.number("Batch Size", record.plan["batch_size"].as_f64());
        row.metric("Dataset Files", metric::DATASET_FILES, 1.0);
        row.extensive("Files per Sec", metric::FILES_PER_SECOND, 1.0);
        row.extensive("Read B/W (GiB/s)", metric::READ_BYTES_PER_SECOND, PER_GIB);
        row.extensive("IOPS", metric::IOPS, 1.0);
        row.metric("P99 Batch Latency (ms)", metric::BATCH_LATENCY_P99_SECONDS, 1e3);
        row.metric("CPU per File (µs)", metric::CPU_SECONDS_PER_FILE, 1e6);
        for phase in record.phases_of("backend").skip(1) {
            row.number(
                &format!("{}: Files per Sec", phase.name),
                phase.metrics.get(metric::FILES_PER_SECOND),
            );
        }
    }

    fn ranking(&self, entries: &[&Entry]) -> Ranking {
        let first = entries[0];
        let names = backend_names(&first.record);
        let mut ranking = Ranking::new([], &["batch_size"]);
        if first.record.command == "load" {
            ranking.metrics = match names.len() {
                2.. => names.iter().flat_map(|name| ranked(Some(name))).collect(),
                _ => ranked(None).into(),
            };
        }
        for entry in entries {
            let theirs = backend_names(&entry.record);
            if theirs != names && names.len().max(theirs.len()) > 1 {
                ranking.refusals.push(format!(
                    "{} and {} have different back ends; load both with the same back ends, or each with only one",
                    first.source, entry.source
                ));
            }
        }
        if [metric::DATASET_FILES, metric::DATASET_BYTES]
            .into_iter()
            .any(|size| spread(entries, size) > Some(0.0))
        {
            ranking.cautions.push("the datasets differ in size".into());
        }
        ranking
    }

    fn selectors(&self) -> &'static [Selector] {
        &SELECTORS
    }

    fn commands(&self, requirement: &Requirement, place: &Place) -> Vec<String> {
        vec![requirement.command("load", &place.flags_of_one_host())]
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        let latencies =
            charts::latencies(record, "Latency", "Further left is faster.", |name| Some(name));
        charts::throughput(record).into_iter().chain(latencies).collect()
    }

    fn stacks(&self, record: &Record) -> Vec<Stack> {
        let bar = |phase: &Phase| {
            let rate = phase.metrics.get(metric::FILES_PER_SECOND)?;
            Some((format!("{}: {} files/s", phase.name, show_number(rate)), vec![rate]))
        };
        let bars: Vec<_> = record.phases_of("backend").filter_map(bar).collect();
        let note = "Whole files a second, without the time to index them.";
        let stack = Stack::new("Back ends", note, vec!["Files/s"]);
        (bars.len() > 1).then(|| stack.with_bars(bars, show_number)).into_iter().collect()
    }
}

fn backend_names(record: &Record) -> Vec<&str> {
    let mut names: Vec<&str> =
        record.phases_of("backend").map(|phase| phase.name.as_str()).collect();
    names.sort_unstable();
    names
}
