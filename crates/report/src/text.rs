//! The table as CSV, Markdown and JSON. What users typed stays text in each.

use crate::Collection;
use crate::sheet::{Cell, Sheet};
use crate::terminal::printable;
use serde_json::{Map, Value, json};

pub const NOT_OFFICIAL: &str = "Made by feedbench. These are not official MLPerf results.";

/// A spreadsheet would run what starts like a formula, also behind blanks or a separator of its own.
fn inert(text: &str) -> String {
    let mut out = String::new();
    let mut at_start = true;
    for character in printable(text).chars() {
        if at_start && "=+-@＝＋－＠".contains(character) {
            out.push('\'');
        }
        at_start = ";\n".contains(character)
            || at_start && (character.is_whitespace() || character == '"');
        out.push(character);
    }
    out
}

pub fn csv(collection: &Collection) -> String {
    let sheet = Sheet::of(&collection.entries);
    let mut writer = csv::Writer::from_writer(Vec::new());
    let field = |cell: &Cell| match cell {
        Cell::Empty => String::new(),
        Cell::Text(text) => inert(text),
        Cell::Number(number) => number.to_string(),
    };
    let header = sheet.columns.iter().map(|name| inert(name)).collect();
    for row in std::iter::once(header)
        .chain(sheet.rows.iter().map(|row| row.iter().map(field).collect::<Vec<_>>()))
    {
        writer.write_record(row).expect("memory takes any row");
    }
    String::from_utf8(writer.into_inner().expect("memory takes any row"))
        .expect("the fields were text")
}

fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => vec![' '],
        _ if "\\`*_[]<>|&~$".contains(c) => vec!['\\', c],
        _ => vec![c],
    };
    printable(text).chars().flat_map(escape).collect()
}

pub fn markdown(collection: &Collection) -> String {
    let mut out = String::new();
    for (workload, sheet) in Sheet::by_workload(&collection.entries) {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));

        out += &format!("## {}\n\n", escaped(workload));
        out += &line(sheet.columns.iter().map(|name| escaped(name)).collect());
        out += &line(
            (0..sheet.columns.len())
                .map(|place| if sheet.is_numeric(place) { "--:" } else { "---" }.into())
                .collect(),
        );
        out.extend(
            sheet
                .rows
                .iter()
                .map(|row| line(row.iter().map(|cell| escaped(&cell.shown())).collect())),
        );
        out.push('\n');
    }
    out.extend(
        collection.problems.iter().map(|problem| format!("Left out: {}\n\n", escaped(problem))),
    );
    out + NOT_OFFICIAL + "\n"
}

pub fn json(collection: &Collection) -> String {
    let sheet = Sheet::of(&collection.entries);
    let rows = sheet.rows.iter().zip(&collection.entries).map(|(row, entry)| {
        let columns: Map<String, Value> =
            sheet.columns.iter().cloned().zip(row.iter().map(|cell| json!(cell))).collect();
        json!({"source": entry.source, "columns": columns, "metrics": entry.record.metrics})
    });
    format!(
        "{:#}\n",
        json!({"schema": 1, "results": rows.collect::<Vec<_>>(), "problems": collection.problems})
    )
}
