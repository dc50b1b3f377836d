//! What the renderers are told of training's records.

use super::metric::{self, Metric, Table};
use feedbench_core::record::Record;
use feedbench_report::GENERATED;
use feedbench_report::charts::{self, Axis, Plot, Scale};
use feedbench_report::compare::{Ranking, repeats_in};
use feedbench_report::sheet::{PER_GIB, Row};
use feedbench_report::summary::Summary;
use feedbench_report::{Card, Description, Entry};

pub struct Records;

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
        vec![
            ("Accelerators fed", metric::MAX_ACCELERATORS),
            ("Accelerator utilization", metric::AU_PERCENT),
            ("Samples/s", samples),
            ("Measured read rate", metric::READ_BYTES_PER_SECOND),
        ]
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
        let metrics: &[Metric] = match entries[0].record.command.as_str() {
            "run" if is_misled => &[metric::READ_BYTES_PER_SECOND, metric::AU_PERCENT],
            "run" => &[metric::SAMPLES_PER_SECOND, metric::AU_PERCENT],
            "search" => &[metric::MAX_ACCELERATORS],
            _ => &[],
        };
        let defining = [
            "accelerators",
            "accelerator",
            "format",
            "record_bytes",
            "samples_per_file",
            "batch_size",
            "computation_seconds",
            "au_threshold",
        ];
        Ranking::new(metrics, &defining)
    }

    fn repeats(&self, record: &Record, metric: Metric) -> Vec<f64> {
        let kind = if record.plan["runs"].as_u64() > Some(1) { "run" } else { "epoch" };
        repeats_in(record.phases_of(kind), metric)
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        let latencies =
            charts::latencies(record, "Latency", charts::REACTOR_NOTE, |name| Some(name));
        [searches(record), charts::throughput(record), utilization(record), latencies]
            .into_iter()
            .flatten()
            .collect()
    }
}

const UTILIZATION: Axis = Axis { label: "AU", scale: Scale::Percent, show: charts::percent };

fn threshold(record: &Record) -> Option<f64> {
    record.plan["au_threshold"].as_f64().map(|share| 100.0 * share)
}

fn utilization(record: &Record) -> Option<Plot> {
    let shares = charts::slopes(record, |point| point.compute_seconds)
        .into_iter()
        .map(|(time, share)| (time, (100.0 * share).min(100.0)));
    let note = "The share of the time in which the simulated accelerators computed.";
    let line = charts::series("AU", shares);
    Plot::new(
        "Accelerator utilization over time",
        note,
        [charts::TIME, UTILIZATION],
        vec![line],
        threshold(record),
    )
}

pub fn searches(record: &Record) -> Option<Plot> {
    let mut models: Vec<&str> = record.trials.iter().map(|trial| trial.subject.as_str()).collect();
    models.dedup();
    let line = |model: &str| {
        let trials =
            record.trials.iter().filter(|trial| trial.subject == model).map(|trial| &trial.metrics);
        charts::series(model, charts::curve(trials, metric::ACCELERATORS, metric::AU_PERCENT))
    };
    let axes =
        [Axis { label: "Accelerators", scale: Scale::Log, show: charts::count }, UTILIZATION];
    let note = "Each point is a trial. Utilization falls once the accelerators ask for more than they get.";
    Plot::new(
        "The search",
        note,
        axes,
        models.into_iter().take(charts::MOST_LINES).map(line).collect(),
        threshold(record),
    )
}
