//! The page's tables of results: a brief one for each command, and a whole one for each workload.

use super::Definition;
use crate::entry::{grouped, pairs};
use crate::sheet::{self, Cell, Sheet};
use crate::words::status_word;
use crate::{Entry, limits};
use feedbench_core::record::Status;
use feedbench_core::units::show_number;
use serde::Serialize;

/// More figures than these would not fit beside the names and the warnings.
const MOST_FIGURES: usize = 6;

#[derive(Serialize)]
pub struct Column {
    label: String,
    is_numeric: bool,
    pub definition: Option<Definition>,
}

/// A cell's text, and the number to sort it by.
type Field = (String, Option<f64>);

#[derive(Serialize)]
pub struct Table {
    heading: String,
    pub columns: Vec<Column>,
    rows: Vec<Vec<Field>>,
}

impl Table {
    fn new(heading: &str) -> Self {
        Self { heading: heading.into(), columns: Vec::new(), rows: Vec::new() }
    }

    /// Adds a column, unless it is empty.
    fn add(&mut self, label: &str, fields: Vec<Field>, definition: Option<Definition>) {
        if fields.iter().any(|field| !field.0.is_empty()) {
            let is_numeric = fields.iter().any(|field| field.1.is_some());
            self.columns.push(Column { label: label.into(), is_numeric, definition });
            self.rows.resize(fields.len(), Vec::new());
            self.rows.iter_mut().zip(fields).for_each(|(row, field)| row.push(field));
        }
    }

    fn add_text(&mut self, label: &str, entries: &[&Entry], text: fn(&Entry) -> String) {
        self.add(label, entries.iter().map(|entry| (text(entry), None)).collect(), None);
    }

    fn add_figures(&mut self, entries: &[&Entry]) {
        let mut figures = Vec::new();
        for entry in entries {
            for (label, metric) in entry.main_figures() {
                if figures.len() < MOST_FIGURES && figures.iter().all(|(it, _)| *it != metric) {
                    figures.push((metric, Definition::of(entry, &label, metric)));
                }
            }
        }
        for (metric, mut definition) in figures {
            // A label can name what only some of the rows are of, such as their accelerator.
            let mut others = entries.iter().filter(|it| it.record.metrics.get(metric).is_some());
            if others.any(|entry| entry.label_of(metric) != definition.label) {
                let cards = entries[0].description.cards(&entries[0].record);
                let plain = cards.iter().find(|card| card.1 == metric);
                definition.label = plain.map_or(metric.key(), |card| card.0.into());
            }
            let field = |entry: &&Entry| {
                let value = entry.record.metrics.get(metric);
                (value.map(|value| metric.show(value)).unwrap_or_default(), value)
            };
            let label = definition.label.clone();
            self.add(&label, entries.iter().map(field).collect(), Some(definition));
        }
    }

    fn add_price(&mut self, entries: &[&Entry]) {
        let field = |entry: &&Entry| match sheet::prices(entry).first() {
            Some((price, words)) => {
                let words = words.trim_start_matches("price ");
                (format!("{} {words}", show_number(*price)), Some(*price))
            }
            None => Field::default(),
        };
        self.add("Price", entries.iter().map(field).collect(), None);
    }

    fn brief(kind: &str, entries: &[&Entry]) -> Self {
        let mut table = Self::new(kind);
        table.add_text("System", entries, Entry::system_name);
        table.add_text("Work", entries, work);
        table.add_figures(entries);
        table.add_price(entries);
        table.add_text("Outcome", entries, outcome);
        table.add_text("Limited by", entries, causes);
        table.add_text("Warnings", entries, warnings);
        table.add_text("Started", entries, |entry| super::section::minute(&entry.record));
        table
    }

    fn whole(workload: &str, sheet: Sheet) -> Self {
        let mut table = Self::new(workload);
        for (place, label) in sheet.columns.iter().enumerate() {
            let field = |row: &Vec<Cell>| match row[place] {
                Cell::Number(number) => (row[place].shown(), Some(number)),
                _ => (row[place].shown(), None),
            };
            table.add(label, sheet.rows.iter().map(field).collect(), None);
        }
        table
    }
}

fn work(entry: &Entry) -> String {
    let title = entry.title();
    let named = title.splitn(3, ' ').nth(2).map(String::from);
    let labels = &entry.record.labels;
    let labels = pairs(labels, &labels.keys().cloned().collect::<Vec<_>>());
    let shrinkage = entry.description.shrinkage(&entry.record, None);
    let shrinkage = shrinkage.map(|how| how.trim_start_matches("it is ").into());
    named.into_iter().chain(labels).chain(shrinkage).collect::<Vec<_>>().join(", ")
}

fn outcome(Entry { record, .. }: &Entry) -> String {
    match (record.status, record.passed) {
        (Status::Completed, Some(true)) => "passed",
        (Status::Completed, Some(false)) => "not passed",
        (Status::Completed, None) => "",
        _ => status_word(record),
    }
    .into()
}

fn distinct<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let mut all = Vec::new();
    words.for_each(|word| all.extend((!all.contains(&word)).then_some(word)));
    all.join(", ")
}

fn causes(entry: &Entry) -> String {
    distinct(entry.record.limits.iter().map(|limit| limits::label(limit.cause)))
}

fn warnings(entry: &Entry) -> String {
    distinct(entry.record.warnings.iter().map(|warning| warning.code.name()))
}

pub fn brief(entries: &[Entry]) -> Vec<Table> {
    let mut kinds = grouped(entries, Entry::kind);
    kinds.sort_by(|a, b| a.0.cmp(&b.0));
    kinds.iter().map(|(kind, entries)| Table::brief(kind, entries)).collect()
}

pub fn whole(entries: &[Entry]) -> Vec<Table> {
    let sheets = Sheet::by_workload(entries).into_iter();
    sheets.map(|(workload, sheet)| Table::whole(workload, sheet)).collect()
}
