//! Results as one page that needs no other file. Charts are drawn here, so it needs no script either.
//! Only the sweep explorer does, and a table stands in for it.

mod explorer;
mod section;

use crate::Collection;
use crate::sheet::{Cell, Sheet};
use crate::text::NOT_OFFICIAL;
use minijinja::{Environment, Value, context};
use section::Section;

/// With more results than this, the page has only their table and the sweep explorer.
pub const MOST_SECTIONS: usize = 20;

fn number_in(cell: &Cell) -> Option<f64> {
    if let Cell::Number(number) = *cell { Some(number) } else { None }
}

/// Each cell's text, the number to sort it by, and for a rate or count its share of the best.
fn cells(sheet: &Sheet) -> Vec<Vec<Value>> {
    let best = |column: usize| {
        let numbers = sheet.rows.iter().filter_map(|row| number_in(&row[column]));
        numbers.reduce(f64::max).filter(|_| sheet.is_extensive[column] && sheet.rows.len() > 1)
    };
    let bests: Vec<Option<f64>> = (0..sheet.columns.len()).map(best).collect();
    let cell = |(cell, best): (&Cell, &Option<f64>)| {
        let share = number_in(cell).zip(*best).map(|(number, best)| (100.0 * number / best) as u8);
        context! { text => cell.shown(), number => number_in(cell), share }
    };
    sheet.rows.iter().map(|row| row.iter().zip(&bests).map(cell).collect()).collect()
}

pub fn render(collection: &Collection) -> String {
    render_below(None, "", collection)
}

/// `preface` is HTML, and is taken as it is.
pub fn render_below(title: Option<&str>, preface: &str, collection: &Collection) -> String {
    let entries = &collection.entries;
    let problems = &collection.problems;
    let sections: Vec<Section> =
        entries.iter().filter(|_| entries.len() <= MOST_SECTIONS).map(Section::of).collect();
    let tables = Sheet::by_workload(entries).into_iter().map(|(workload, sheet)| {
        let rows = cells(&sheet);
        let numeric: Vec<bool> =
            (0..sheet.columns.len()).map(|column| sheet.is_numeric(column)).collect();
        context! { workload, columns => sheet.columns, numeric, rows }
    });
    let own_title = if let [only] = &sections[..] {
        only.title.clone()
    } else {
        format!("{} results", entries.len())
    };
    let page = context! {
        title => title.unwrap_or(&own_title),
        heading => own_title,
        preface => Value::from_safe_string(preface.into()),
        tables => tables.collect::<Vec<_>>(),
        sections,
        explorer => explorer::of(entries),
        problems,
        has_system => entries.iter().any(|entry| entry.system != Default::default()),
        disclaimer => NOT_OFFICIAL,
        style => Value::from_safe_string(include_str!("../../page/style.css").into()),
        script => Value::from_safe_string(include_str!("../../page/controls.js").into()),
    };
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    // The name's ending has every value escaped.
    templates
        .render_named_str("page.html", include_str!("../../page/page.html"), page)
        .expect("the template is valid")
}
