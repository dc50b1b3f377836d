//! Results and requirements as JUnit's XML, which CI servers show as tests.

use crate::entry::{grouped, pairs};
use crate::requirements::{Assessment, State};
use crate::words::status_word;
use crate::{Collection, Entry, terminal};
use feedbench_core::record::Status;
use minijinja::{Environment, Value, context};
use serde::Serialize;

#[derive(Default, Serialize)]
struct Case {
    class: String,
    name: String,
    seconds: f64,
    /// The element that says why it did not pass: `failure`, `error` or `skipped`.
    flaw: Option<&'static str>,
    message: String,
    output: String,
}

fn case_of(entry: &Entry) -> Case {
    let Entry { record, description, .. } = entry;
    let answer = terminal::answer(record, *description);
    let (flaw, message) = match (record.status, record.passed) {
        (Status::Completed, Some(false)) => (Some("failure"), answer),
        (Status::Completed, _) => (None, answer),
        _ => (Some("error"), record.error.clone().unwrap_or(status_word(record).into())),
    };
    let labels = pairs(&record.labels, &record.labels.keys().cloned().collect::<Vec<_>>());
    Case {
        class: entry.system_name(),
        name: [vec![entry.title()], labels].concat().join(", "),
        seconds: record.elapsed_seconds,
        flaw,
        message,
        output: format!("{}\n{}", entry.source, terminal::render(record, *description)),
    }
}

fn cases_of(assessment: &Assessment) -> impl Iterator<Item = Case> {
    assessment.outcomes.iter().map(|outcome| Case {
        class: outcome.system.clone(),
        name: assessment.name.clone(),
        seconds: 0.0,
        flaw: match outcome.state {
            State::Met => None,
            State::NotMet => Some("failure"),
            State::NotShown => Some("skipped"),
        },
        message: outcome.message.clone(),
        output: [std::slice::from_ref(&outcome.message), &outcome.commands].concat().join("\n"),
    })
}

/// A server follows a test by its name, so a name stays the same from night to night, and only a
/// second case of that name gets a number.
fn suite(name: &str, mut cases: Vec<Case>) -> Value {
    let mut counts = std::collections::HashMap::new();
    for case in &mut cases {
        let count = counts.entry((case.class.clone(), case.name.clone())).or_insert(0);
        *count += 1;
        if *count > 1 {
            case.name += &format!(" #{count}");
        }
    }
    let [failures, errors, skipped] = ["failure", "error", "skipped"]
        .map(|flaw| cases.iter().filter(|case| case.flaw == Some(flaw)).count());
    let seconds: f64 = cases.iter().map(|case| case.seconds).sum();
    context! { name, failures, errors, skipped, seconds, cases }
}

pub fn render(collection: &Collection, requirements: &[Assessment]) -> String {
    let systems = grouped(&collection.entries, Entry::system_name).into_iter();
    let mut suites: Vec<(String, Vec<Case>)> =
        systems.map(|(name, entries)| (name, entries.into_iter().map(case_of).collect())).collect();
    suites.push(("requirements".into(), requirements.iter().flat_map(cases_of).collect()));
    let unread = collection.problems.iter().map(|problem| Case {
        class: "feedbench".into(),
        name: "a result is readable".into(),
        flaw: Some("error"),
        message: problem.clone(),
        ..Case::default()
    });
    suites.push(("left out".into(), unread.collect()));
    suites.retain(|(_, cases)| !cases.is_empty());
    let suites: Vec<Value> = suites.into_iter().map(|(name, cases)| suite(&name, cases)).collect();
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_lstrip_blocks(true);
    // The name's ending has every value escaped.
    let xml = templates
        .render_named_str("junit.xml", include_str!("junit.xml"), context! { suites })
        .expect("the template is valid");
    // XML has no way to write these.
    terminal::printable(&xml).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}") + "\n"
}
