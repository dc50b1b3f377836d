//! What the renderers are told of training's records.

use super::metric::{self, Metric, Table, Unit};
use super::{checkpoints, plots, requirement};
use feedbench_core::record::Record;
use feedbench_report::GENERATED;
use feedbench_report::charts::{self, Plot};
use feedbench_report::compare::{Ranked, Ranking, repeats_in};
use feedbench_report::requirements::{Bound, Place, Requirement};
use feedbench_report::sheet::{PER_GIB, Row};
use feedbench_report::summary::Summary;
use feedbench_report::{Card, Description, Entry, Selector};

pub struct Records;

const SELECTORS: [Selector; 3] = [
    Selector::name("model", "/model"),
    Selector::name("accelerator_type", "/accelerator"),
    Selector::amount("num_accelerators", "/accelerators", Unit::Number),
];

/// Returns true if the first step, which MLPerf's formula leaves out, did so much of the reading
/// that the formula's rate is far above the measured one. In published runs it is up to a tenth above.
fn formula_misleads(record: &Record) -> bool {
    let rates = [metric::NOMINAL_BYTES_PER_SECOND, metric::READ_BYTES_PER_SECOND];
    let [nominal, measured] = rates.map(|rate| record.metrics.get(rate));
    measured.is_some_and(|measured| nominal > Some(1.25 * measured))
}

impl Description for Records {
    fn metrics(&self) -> &'static [Table] {
        metric::TABLES
    }

    fn summarize(&self, summary: &mut Summary) {
        super::summary::summarize(summary);
    }

    fn cards(&self, record: &Record) -> Vec<Card> {
        if record.command == "datagen" {
            return GENERATED.into();
        }
        // MLPerf's formula leaves out the first step, and so can exceed what was read.
        let whole = metric::SAMPLES_WHOLE_EPOCH_PER_SECOND;
        let is_known = record.metrics.get(whole).is_some();
        let samples =
            if is_known || formula_misleads(record) { whole } else { metric::SAMPLES_PER_SECOND };
        let cards = [
            ("Accelerators fed", metric::MAX_ACCELERATORS),
            ("Accelerator utilization", metric::AU_PERCENT),
            ("Samples/s", samples),
            ("Measured read rate", metric::READ_BYTES_PER_SECOND),
        ];
        cards.into_iter().chain(checkpoints::description::CARDS).collect()
    }

    fn columns(&self, row: &mut Row) {
        const COUNT: &str = "# Simulated Accelerators";
        let Record { command, plan, metrics, passed, .. } = row.record;
        if command == "datagen" {
            return row.metric("Write B/W (GiB/s)", metric::WRITE_BYTES_PER_SECOND, PER_GIB);
        }
        row.text("Accelerator Type", plan["accelerator"].as_str());
        if command == "search" {
            row.extensive(COUNT, metric::MAX_ACCELERATORS, 1.0);
        } else {
            let count = plan["accelerators"].as_f64();
            row.number(COUNT, count);
            row.extensive
                .extend(count.filter(|_| *passed == Some(true)).map(|fed| (COUNT.into(), fed)));
        }
        // MLPerf's formula leaves out the first step, so it stands only where it was also read.
        let rates = [metric::NOMINAL_BYTES_PER_SECOND, metric::READ_BYTES_PER_SECOND];
        let known = rates.into_iter().filter_map(|rate| Some((rate, metrics.get(rate)?)));
        if let Some((lower, _)) = known.min_by(|a, b| a.1.total_cmp(&b.1)) {
            row.extensive("Read B/W (GiB/s)", lower, PER_GIB);
        }
        row.metric("AU (%)", metric::AU_PERCENT, 1.0);
    }

    fn ranking(&self, entries: &[&Entry]) -> Ranking {
        let records = || entries.iter().map(|entry| &entry.record);
        let is_misled = records().any(formula_misleads) && !records().any(Record::is_imported);
        let Record { command, plan, .. } = &entries[0].record;
        let accelerator =
            plan["accelerator"].as_str().map_or("Accelerator".into(), str::to_uppercase);
        let utilization = Ranked::detail("Accelerator utilization", metric::AU_PERCENT);
        let metrics = match command.as_str() {
            "run" if is_misled => {
                vec![
                    Ranked::headline("Measured read rate", metric::READ_BYTES_PER_SECOND),
                    utilization,
                ]
            }
            "run" => {
                vec![
                    Ranked::headline("Samples/s by MLPerf's formula", metric::SAMPLES_PER_SECOND),
                    utilization,
                ]
            }
            "search" => {
                let fed = Ranked::headline(format!("{accelerator}s fed"), metric::MAX_ACCELERATORS);
                vec![fed.priced(1.0, format!("{accelerator} fed"))]
            }
            _ => Vec::new(),
        };
        let defining = [
            "accelerators",
            "accelerator",
            "format",
            "record_bytes",
            "samples_per_file",
            "document_tokens",
            "batch_size",
            "computation_seconds",
            "au_threshold",
            "checkpoint_mode",
            "checkpoint_interval",
            "stage_seconds",
            "layout",
        ];
        Ranking::new(metrics, &defining)
    }

    fn repeats(&self, record: &Record, metric: Metric) -> Vec<f64> {
        let kind = if record.plan["runs"].as_u64() > Some(1) { "run" } else { "epoch" };
        repeats_in(record.phases_of(kind), metric)
    }

    fn range(&self, record: &Record, metric: Metric) -> Option<[f64; 2]> {
        range_of_answer(record, metric)
    }

    fn shrinkage(&self, record: &Record, _: Option<&Requirement>) -> Option<String> {
        requirement::departure(record)
    }

    fn selectors(&self) -> &'static [Selector] {
        &SELECTORS
    }

    fn contradiction(&self, requirement: &Requirement) -> Option<&'static str> {
        requirement
            .bound_on(metric::MAX_ACCELERATORS)
            .and(requirement.setting("num_accelerators"))?;
        Some("max_accelerators is found by a search, so leave out num_accelerators")
    }

    fn reading(&self, record: &Record, bound: &Bound) -> Option<f64> {
        record.metrics.get(bound.metric).or_else(|| requirement::count_of_run(record, bound))
    }

    fn commands(&self, requirement: &Requirement, place: &Place) -> Vec<String> {
        requirement::commands(requirement, place)
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        let latencies =
            charts::latencies(record, "Latency", charts::REACTOR_NOTE, |name| Some(name));
        let utilization = plots::trials(record).or_else(|| plots::utilization(record));
        let first = [plots::searches(record), charts::throughput(record), utilization];
        let of_checkpoints = checkpoints::description::plots(record);
        first.into_iter().flatten().chain(of_checkpoints).chain(latencies).collect()
    }
}

/// A search tries whole counts, so the storage's capacity lies anywhere below the next one.
pub fn range_of_answer(record: &Record, answer: Metric) -> Option<[f64; 2]> {
    let ends = [metric::MAX_ACCELERATORS_LOW, metric::MAX_ACCELERATORS_HIGH];
    let [low, high] = ends.map(|end| record.metrics.get(end.behind(answer.prefix)));
    let high = high.map(|high| if high < 1.0 { high } else { high + 1.0 });
    (answer.name == metric::MAX_ACCELERATORS.name).then_some([low?, high?])
}
