//! Results as one table, with the columns of MLPerf's and figures for each unit of the system.

mod row;

pub(crate) use row::prices;
pub use row::{PER_GIB, Row};

use crate::Entry;
use feedbench_core::units::show_count;
use row::{Part, row_of};
use serde::Serialize;

const SIGNIFICANT_DIGITS: i32 = 4;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Cell {
    Empty,
    Text(String),
    Number(f64),
}

impl Cell {
    /// For people; programs get all digits.
    pub fn shown(&self) -> String {
        match *self {
            Self::Empty => String::new(),
            Self::Text(ref text) => text.clone(),
            Self::Number(number) if number.fract() == 0.0 || number >= 1000.0 => {
                show_count(number.round() as u64)
            }
            Self::Number(number) => {
                let decimals = SIGNIFICANT_DIGITS - 1 - number.abs().log10().floor() as i32;
                let digits = format!("{number:.*}", decimals.clamp(1, 15) as usize);
                if number < 0.01 { digits.trim_end_matches('0').into() } else { digits }
            }
        }
    }
}

pub struct Sheet {
    /// Only those in which some row has a value.
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Sheet {
    pub fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        Self::of_rows(entries.into_iter().map(row_of).collect())
    }

    fn of_rows(rows: Vec<Row>) -> Self {
        let mut columns: Vec<(Part, &String)> = Vec::new();
        for (part, name, _) in rows.iter().flat_map(|row| &row.cells) {
            if !columns.iter().any(|known| known.1 == name) {
                columns.push((*part, name));
            }
        }
        columns.sort_by_key(|column| column.0);
        let spread = |row: &Row| {
            let cell = |column: &(Part, &String)| {
                row.cells
                    .iter()
                    .find(|cell| cell.1 == *column.1)
                    .map_or(Cell::Empty, |cell| cell.2.clone())
            };
            columns.iter().map(cell).collect()
        };
        Self {
            rows: rows.iter().map(spread).collect(),
            columns: columns.into_iter().map(|column| column.1.clone()).collect(),
        }
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        self.rows.iter().any(|row| matches!(row[column], Cell::Number(_)))
    }

    /// For people: one for each workload, since they share few columns.
    pub fn by_workload(entries: &[Entry]) -> Vec<(&str, Self)> {
        let mut workloads: Vec<&str> =
            entries.iter().map(|entry| entry.record.workload.as_str()).collect();
        workloads.sort_unstable();
        workloads.dedup();
        let sheet = |workload| {
            let own = entries.iter().filter(|entry| entry.record.workload == workload);
            let mut rows: Vec<Row> = own.map(row_of).collect();
            rows.iter_mut().for_each(|row| row.cells.retain(|cell| cell.0 != Part::PerPrice));
            (workload, Self::of_rows(rows))
        };
        workloads.into_iter().map(sheet).collect()
    }
}
