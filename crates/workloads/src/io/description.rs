//! What the renderers are told of the records of raw I/O.

use super::metric::{self, Table, Unit};
use super::summary::is_sweep;
use feedbench_core::record::{Record, Status};
use feedbench_report::charts::{self, Plot};
use feedbench_report::compare::{Ranked, Ranking};
use feedbench_report::requirements::{Place, Requirement};
use feedbench_report::sheet::{PER_GIB, Row};
use feedbench_report::summary::Summary;
use feedbench_report::sweep::{self, Settings};
use feedbench_report::{Card, Description, Entry, Selector};

pub struct Records;

/// From this size of block on, people quote the bandwidth and not the IOPS.
const LARGE_BLOCK_BYTES: u64 = 64 << 10;
const SELECTORS: [Selector; 3] = [
    Selector::name("pattern", "/pattern").in_title(),
    Selector::amount("block_size", "/block_bytes", Unit::Bytes).in_title(),
    Selector::amount("queue_depth", "/queue_depth", Unit::Number),
];

fn is_of_sweep(requirement: &Requirement) -> bool {
    metric::TABLES[0].metrics.iter().any(|&metric| requirement.bound_on(metric).is_some())
}

impl Description for Records {
    fn metrics(&self) -> &'static [Table] {
        metric::TABLES
    }

    fn summarize(&self, summary: &mut Summary) {
        super::summary::summarize(summary);
    }

    fn cards(&self, record: &Record) -> Vec<Card> {
        if is_sweep(record) {
            return vec![
                ("Points", metric::POINTS),
                ("Most IOPS", metric::MOST_IOPS),
                ("Most bandwidth", metric::BYTES_PER_SECOND),
                ("Its P99 latency", metric::LATENCY_P99_SECONDS),
                ("Its CPU per I/O", metric::CPU_SECONDS_PER_IO),
            ];
        }
        vec![
            ("IOPS", metric::IOPS),
            ("Bandwidth", metric::BYTES_PER_SECOND),
            ("Mean latency", metric::LATENCY_MEAN_SECONDS),
            ("P99 latency", metric::LATENCY_P99_SECONDS),
            ("CPU per I/O", metric::CPU_SECONDS_PER_IO),
        ]
    }

    /// A sweep has the settings and figures of its best point.
    fn columns(&self, row: &mut Row) {
        let record = row.record;
        let settings = match is_sweep(record) {
            true => sweep::best(&record.points).map(|best| &best.settings),
            false => record.plan.as_object(),
        };
        row.metric("Sweep Points", metric::POINTS, 1.0);
        for (column, key) in [("Engine", "engine"), ("Pattern", "pattern")] {
            row.text(column, settings.and_then(|all| all.get(key)?.as_str()));
        }
        for (column, key) in [
            ("Block Size (bytes)", "block_bytes"),
            ("Queue Depth", "queue_depth"),
            ("Queues", "queues"),
            ("CPUs", "cpus"),
            ("Devices", "devices"),
        ] {
            row.number(column, settings.and_then(|all| all.get(key)?.as_f64()));
        }
        row.extensive("IOPS", metric::IOPS, 1.0);
        row.extensive("B/W (GiB/s)", metric::BYTES_PER_SECOND, PER_GIB);
        row.metric("P99 Latency (µs)", metric::LATENCY_P99_SECONDS, 1e6);
        row.metric("CPU per I/O (µs)", metric::CPU_SECONDS_PER_IO, 1e6);
        row.number("Least Filled (%)", sweep::filled_percents(record).map(|range| range.0));
    }

    fn ranking(&self, entries: &[&Entry]) -> Ranking {
        if let Some(Entry { source, .. }) = entries.iter().find(|entry| is_sweep(&entry.record)) {
            let refusal = format!(
                "{source} is a sweep; overlay sweeps with `feedbench report DIR... -o sweeps.html`"
            );
            return Ranking { refusals: vec![refusal], ..Ranking::default() };
        }
        let is_large = entries[0].record.plan["block_bytes"].as_u64() >= Some(LARGE_BLOCK_BYTES);
        let metrics = [
            Ranked { is_headline: !is_large, ..Ranked::headline("IOPS", metric::IOPS) },
            Ranked {
                is_headline: is_large,
                ..Ranked::headline("Bandwidth", metric::BYTES_PER_SECOND)
            },
            Ranked::detail("P99 latency", metric::LATENCY_P99_SECONDS),
            Ranked::detail("CPU per I/O", metric::CPU_SECONDS_PER_IO),
        ];
        let mut ranking = Ranking::new(metrics, &["pattern", "block_bytes"]);
        ranking
            .defining
            .extend((entries[0].record.plan["pattern"] == "randrw").then_some("read_percent"));
        ranking
    }

    fn selectors(&self) -> &'static [Selector] {
        &SELECTORS
    }

    fn commands(&self, requirement: &Requirement, place: &Place) -> Vec<String> {
        let command = if is_of_sweep(requirement) { "sweep" } else { "run" };
        vec![requirement.command(command, &place.arguments())]
    }

    fn contradiction(&self, requirement: &Requirement) -> Option<&'static str> {
        let has_settings = SELECTORS.iter().any(|it| requirement.setting(it.key).is_some());
        (is_of_sweep(requirement) && has_settings)
            .then_some("a sweep has no single pattern, block_size or queue_depth; ask for iops")
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        let latencies =
            charts::latencies(record, "Latency", "Further left is faster.", |name| Some(name));
        charts::throughput(record).into_iter().chain(latencies).collect()
    }

    fn as_point<'a>(&self, record: &'a Record) -> Option<&'a Settings> {
        let is_whole_run =
            !is_sweep(record) && !record.dry_run && record.status == Status::Completed;
        record.plan.as_object().filter(|_| is_whole_run)
    }
}
