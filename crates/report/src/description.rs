//! What a workload says of its records. Every renderer works from this alone.

use crate::Entry;
use crate::charts::{self, Plot, Stack};
use crate::compare::Ranking;
use crate::requirements::{Bound, Place, Requirement};
use crate::sheet::Row;
use crate::summary::Summary;
use crate::sweep::Settings;
use feedbench_core::metric::{self, Metric, Table, Unit};
use feedbench_core::record::Record;

/// A figure that stands out on the page, with its label.
pub type Card = (&'static str, Metric);

/// A setting by which a requirement chooses its results.
#[derive(Debug)]
pub struct Selector {
    /// The name of its flag, with `_` for `-`.
    pub key: &'static str,
    /// Where the plan has it.
    pub pointer: &'static str,
    /// `None` for a name.
    pub unit: Option<Unit>,
    pub is_in_title: bool,
}

impl Selector {
    pub const fn name(key: &'static str, pointer: &'static str) -> Self {
        Self { key, pointer, unit: None, is_in_title: false }
    }

    pub const fn amount(key: &'static str, pointer: &'static str, unit: Unit) -> Self {
        Self { unit: Some(unit), ..Self::name(key, pointer) }
    }

    pub const fn in_title(self) -> Self {
        Self { is_in_title: true, ..self }
    }

    pub(crate) fn words(&self) -> String {
        self.key.trim_start_matches("num_").replace('_', " ")
    }

    pub(crate) fn shown(&self, entry: &Entry) -> Option<String> {
        let value = entry.record.plan.pointer(self.pointer)?;
        match self.unit {
            None => value.as_str().map(String::from),
            Some(Unit::Bytes) => value.as_u64().map(crate::sweep::exact_size),
            Some(unit) => value.as_f64().map(|amount| unit.show(amount)),
        }
    }
}

pub trait Description: Sync {
    /// The metrics that it declares, beside those that all workloads share.
    fn metrics(&self) -> &'static [Table];
    /// Gives the answer and the figures behind it, for the terminal and the page.
    fn summarize(&self, summary: &mut Summary);
    fn cards(&self, record: &Record) -> Vec<Card>;
    /// Adds its columns to a table of results.
    fn columns(&self, row: &mut Row);
    /// How `compare` ranks these results, which are all of this workload.
    fn ranking(&self, entries: &[&Entry]) -> Ranking;

    /// The metric in each of a record's repeats, from which `compare` takes its uncertainty.
    fn repeats(&self, _record: &Record, _metric: Metric) -> Vec<f64> {
        Vec::new()
    }

    /// Where a figure's true value lies, if the record tells that without repeats.
    fn range(&self, _record: &Record, _metric: Metric) -> Option<[f64; 2]> {
        None
    }

    /// How the work was less than what its name stands for, such as "it is scaled by 0.01". What a
    /// requirement asks for is left out.
    fn shrinkage(&self, _record: &Record, _asked: Option<&Requirement>) -> Option<String> {
        None
    }

    /// What these repeats of scaled work would come to at its full size, as a sentence.
    fn extrapolation(&self, _entries: &[&Entry]) -> Option<String> {
        None
    }

    fn selectors(&self) -> &'static [Selector] {
        &[]
    }

    /// Why no result could ever show this requirement.
    fn contradiction(&self, _requirement: &Requirement) -> Option<&'static str> {
        None
    }

    /// The figure that the record gives to hold against a requirement's bound.
    fn reading(&self, record: &Record, bound: &Bound) -> Option<f64> {
        record.metrics.get(bound.metric)
    }

    /// Why the storage may meet a requirement although this result does not.
    fn excuse(&self, _record: &Record, _requirement: &Requirement) -> Option<String> {
        None
    }

    /// The commands that would show whether the storage meets a requirement.
    fn commands(&self, requirement: &Requirement, place: &Place) -> Vec<String> {
        vec![requirement.command("run", &place.flags())]
    }

    /// The prefixes behind which the record has the metrics of a part of the work, each with the
    /// tables that declare those.
    fn parts(&self) -> Vec<(&'static str, &'static [Table])> {
        Vec::new()
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        charts::usual(record)
    }

    fn stacks(&self, _record: &Record) -> Vec<Stack> {
        Vec::new()
    }

    /// Its settings, if the record can stand as one point beside the points of a sweep.
    fn as_point<'a>(&self, _record: &'a Record) -> Option<&'a Settings> {
        None
    }

    /// Returns false if the command ended before there was anything to show.
    fn has_summary(&self, record: &Record) -> bool {
        !record.metrics.is_empty() || !record.points.is_empty()
    }

    /// The metric that has this name in a record.
    fn metric(&self, name: &str) -> Option<Metric> {
        let of_part = |(prefix, tables): (&'static str, &[Table])| {
            Some(Metric::find(name.strip_prefix(prefix)?, tables)?.behind(prefix))
        };
        Metric::find(name, self.metrics()).or_else(|| self.parts().into_iter().find_map(of_part))
    }
}

impl dyn Description + '_ {
    /// The names that `metric` knows.
    pub fn metric_names(&self) -> Vec<String> {
        let parts = [("", self.metrics())].into_iter().chain(self.parts());
        let names = parts.flat_map(|(prefix, tables)| {
            let metrics = tables.iter().chain(metric::TABLES).flat_map(|table| table.metrics);
            metrics.map(move |metric| metric.behind(prefix).key())
        });
        names.collect()
    }
}

/// The cards of a command that writes a dataset.
pub const GENERATED: [Card; 3] = [
    ("Files", metric::FILES),
    ("Data", metric::BYTES),
    ("Written at", metric::WRITE_BYTES_PER_SECOND),
];

/// Describes a command that measures nothing, and so has only a summary.
pub struct Housekeeping {
    pub metrics: &'static [Table],
    pub summarize: fn(&mut Summary),
}

impl Description for Housekeeping {
    fn metrics(&self) -> &'static [Table] {
        self.metrics
    }

    fn summarize(&self, summary: &mut Summary) {
        (self.summarize)(summary);
    }

    fn cards(&self, _: &Record) -> Vec<Card> {
        Vec::new()
    }

    fn columns(&self, _: &mut Row) {}

    fn ranking(&self, _: &[&Entry]) -> Ranking {
        Ranking::default()
    }

    fn has_summary(&self, _: &Record) -> bool {
        true
    }
}
