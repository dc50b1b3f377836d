//! What the renderers are told of the records of `weights`.

use super::metric::{self, Metric, Table, Unit};
use super::summary::{by_hosts, loaders, loads_of, scale_of};
use feedbench_core::record::Record;
use feedbench_core::units::show_seconds;
use feedbench_report::charts::{self, Axis, Plot, Scale};
use feedbench_report::compare::{Ranked, Ranking, repeats_in, spread};
use feedbench_report::requirements::{Place, Requirement};
use feedbench_report::sheet::{PER_GIB, Row};
use feedbench_report::summary::Summary;
use feedbench_report::{Card, Description, Entry, GENERATED, Selector};

const SELECTORS: [Selector; 3] = [
    Selector::name("model", "/model"),
    Selector::name("loader", "/loaders/0"),
    Selector::amount("tensor_parallel", "/tensor_parallel", Unit::Number),
];

pub struct Records;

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
        vec![
            ("Load, first loader", metric::LOAD_SECONDS),
            ("Load, best loader", metric::BEST_LOAD_SECONDS),
            ("Model", metric::MODEL_BYTES),
            ("From the storage", metric::STORAGE_BYTES),
        ]
    }

    fn columns(&self, row: &mut Row) {
        let Record { command, plan, .. } = row.record;
        if command == "datagen" {
            return row.metric("Write B/W (GiB/s)", metric::WRITE_BYTES_PER_SECOND, PER_GIB);
        }
        row.text("Loader", plan["loaders"][0].as_str());
        row.number("Tensor Parallel", plan["tensor_parallel"].as_f64());
        row.metric("Load (secs)", metric::LOAD_SECONDS, 1.0);
        row.metric("Best Load (secs)", metric::BEST_LOAD_SECONDS, 1.0);
        row.extensive("Read B/W (GiB/s)", metric::READ_BYTES_PER_SECOND, PER_GIB);
    }

    fn ranking(&self, entries: &[&Entry]) -> Ranking {
        let metrics = [
            Ranked::headline("Load time, first loader", metric::LOAD_SECONDS),
            Ranked::headline("Load time, best loader", metric::BEST_LOAD_SECONDS),
            Ranked::detail("Read rate, first loader", metric::READ_BYTES_PER_SECOND),
        ];
        let is_run = entries[0].record.command == "run";
        let mut ranking = Ranking::new(
            metrics.into_iter().filter(|_| is_run),
            &["loaders", "tensor_parallel", "scale"],
        );
        if spread(entries, metric::READ_BYTES).is_some_and(|spread| spread > 0.0) {
            ranking
                .refusals
                .push("the loads differ in their model's size or their number of hosts".into());
        }
        ranking
    }

    fn repeats(&self, record: &Record, metric: Metric) -> Vec<f64> {
        let first = loaders(record).first().copied();
        first.map_or(Vec::new(), |loader| repeats_in(loads_of(record, loader), metric))
    }

    fn shrinkage(&self, record: &Record, _: Option<&Requirement>) -> Option<String> {
        scale_of(record).map(|scale| format!("it is scaled by {scale}"))
    }

    fn selectors(&self) -> &'static [Selector] {
        &SELECTORS
    }

    fn commands(&self, requirement: &Requirement, place: &Place) -> Vec<String> {
        let flags = place.flags();
        let datagen =
            requirement.command_without("datagen", &["loader", "tensor_parallel"], &flags);
        vec![datagen, requirement.command("run", &flags)]
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        let axes = [
            Axis { label: "Hosts that load at once", scale: Scale::Count, show: charts::count },
            Axis { label: "Load time", scale: Scale::FromZero, show: show_seconds },
        ];
        let note = "Each host loads the whole model with the first loader. The time grows once they share what the storage can give.";
        let line = charts::series("Load time", by_hosts(record));
        let growth = Plot::new("Scaling out", note, axes, vec![line], &[]);
        growth.into_iter().chain(charts::usual(record)).collect()
    }
}
