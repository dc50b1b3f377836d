//! What a workload says of its records. Every renderer works from this alone.

use crate::Entry;
use crate::charts::{self, Plot, Stack};
use crate::compare::Ranking;
use crate::sheet::Row;
use crate::summary::Summary;
use crate::sweep::Settings;
use feedbench_core::metric::{self, Metric, Table};
use feedbench_core::record::Record;

/// A figure that stands out on the page, with its label.
pub type Card = (&'static str, Metric);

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
