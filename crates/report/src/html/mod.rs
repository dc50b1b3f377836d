//! Results as one page that needs no other file. Charts are drawn here, so it needs no script either.
//! Only the explorer does, and a table stands in for it.

mod definition;
mod explorer;
mod section;
mod tables;

pub(crate) use definition::Definition;

use crate::charts::trend;
use crate::text::NOT_OFFICIAL;
use crate::{Collection, Findings};
use minijinja::{Environment, Value, context};
use section::Section;

/// With more results than this, the page lacks each one's own report.
pub const MOST_SECTIONS: usize = 20;

/// The names' ending has every value escaped.
const TEMPLATES: [(&str, &str); 4] = [
    ("page.html", include_str!("../../page/page.html")),
    ("parts.html", include_str!("../../page/parts.html")),
    ("findings.html", include_str!("../../page/findings.html")),
    ("result.html", include_str!("../../page/result.html")),
];

pub fn render(collection: &Collection) -> String {
    render_below(None, "", collection, &Findings::of(collection, &[]))
}

/// `preface` is HTML, and is taken as it is.
pub fn render_below(
    title: Option<&str>,
    preface: &str,
    Collection { entries, problems }: &Collection,
    findings: &Findings,
) -> String {
    let sections: Vec<Section> =
        entries.iter().filter(|_| entries.len() <= MOST_SECTIONS).map(Section::of).collect();
    let brief = if entries.len() > 1 { tables::brief(entries) } else { Vec::new() };
    let charts = findings.decisions.iter().flat_map(|it| it.charts.iter().chain(&it.details));
    let columns = brief.iter().flat_map(|table| &table.columns);
    let cards = sections.iter().flat_map(|section| &section.cards);
    let definitions = (charts.map(|chart| &chart.definition))
        .chain(columns.flat_map(|column| &column.definition))
        .chain(cards.map(|card| &card.definition));
    let own_title = if let [only] = &sections[..] { &only.title } else { &findings.title };
    let page = context! {
        title => title.unwrap_or(own_title),
        preface => Value::from_safe_string(preface.into()),
        findings,
        definitions => Definition::merged(definitions),
        brief,
        whole => tables::whole(entries),
        trends => trend::charts(entries),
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
    for (name, source) in TEMPLATES {
        templates.add_template(name, source).expect("the template is valid");
    }
    let template = templates.get_template("page.html").expect("it was just added");
    template.render(page).expect("the template is valid")
}
