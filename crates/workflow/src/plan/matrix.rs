//! A step's `matrix`: the step is done once for each combination of its options' values.

use super::with::{Checked, Mistake, texts_of};
use feedbench_core::Error;
use serde_json::{Map, Value};

const MOST_CELLS: usize = 256;

/// One combination.
#[derive(Clone, Default)]
pub struct Cell {
    /// All of the step's options.
    pub options: Map<String, Value>,
    /// As `KEY=VALUE`, what sets it apart from the others.
    pub labels: Vec<String>,
}

fn plain(key: &str) -> String {
    key.trim_start_matches('-').replace('-', "_")
}

impl Cell {
    /// A dotted key is one of `params`, as the command line has it.
    fn with(&self, key: &str, value: &str) -> Self {
        let mut cell = self.clone();
        let key = plain(key);
        let label = match key.as_str() {
            "params" => value.to_string(),
            _ => format!("{key}={value}"),
        };
        if key == "params" || key.contains('.') {
            let mut params = texts_of(cell.options.get("params").unwrap_or(&Value::Null));
            params.push(label.clone());
            cell.options.insert("params".into(), params.into());
        } else {
            cell.options.insert(key.clone(), value.into());
        }
        let label = label.trim_start_matches('+').to_string();
        // Runs that differ only in their seeds are repeats.
        cell.labels.extend((key != "seed").then_some(label));
        cell
    }
}

/// The last option changes fastest. Without a matrix there is one cell.
pub fn cells(options: Map<String, Value>, matrix: &Map<String, Value>) -> Checked<Vec<Cell>> {
    let refuse = |key: &str, why: String| Err(Mistake::at(key, Error::input(why)));
    let mut taken: Vec<String> = options.keys().map(|key| plain(key)).collect();
    if !matrix.is_empty() && taken.iter().any(|key| key == "result_folder_name") {
        return refuse(
            "matrix",
            "the cells of a matrix cannot share one result_folder_name".into(),
        );
    }
    let mut cells = vec![Cell { options, ..Cell::default() }];
    for (key, values) in matrix {
        let values = texts_of(values);
        if plain(key) != "params" && taken.contains(&plain(key)) {
            return refuse(key, format!("{key} is set twice, by with and matrix; keep one"));
        }
        if plain(key).starts_with("transport") {
            return refuse(key, "a step has one transport; write a step for each".into());
        }
        if values.is_empty() {
            return refuse(key, format!("{key} has no value in the matrix"));
        }
        if cells.len() * values.len() > MOST_CELLS {
            return refuse("matrix", format!("it has more than the limit of {MOST_CELLS} cells"));
        }
        taken.push(plain(key));
        let each = cells.iter().flat_map(|cell| values.iter().map(|value| cell.with(key, value)));
        cells = each.collect();
    }
    Ok(cells)
}
