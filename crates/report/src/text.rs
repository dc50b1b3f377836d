//! The table as CSV and JSON. What users typed stays text in both.

use crate::sheet::{Cell, Sheet};
use crate::terminal::printable;
use crate::{Collection, Findings};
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

pub fn json(collection: &Collection, findings: &Findings) -> String {
    let sheet = Sheet::of(&collection.entries);
    let rows = sheet.rows.iter().zip(&collection.entries).map(|(row, entry)| {
        let columns: Map<String, Value> =
            sheet.columns.iter().cloned().zip(row.iter().map(|cell| json!(cell))).collect();
        json!({"source": entry.source, "columns": columns, "metrics": entry.record.metrics})
    });
    let all = json!({
        "schema": 1,
        "results": rows.collect::<Vec<_>>(),
        "problems": collection.problems,
        "decisions": findings.sentences(),
        "requirements": findings.requirements,
    });
    format!("{all:#}\n")
}
