//! What a page or Markdown opens with: the comparison of systems, and the requirements.

use crate::Collection;
use crate::compare::{Comparison, Side, systems};
use crate::decision::Decision;
use crate::requirements::{Assessment, Requirement};
use crate::words::listed;
use feedbench_core::units::show_plural;
use serde::Serialize;

const MOST_NAMES_IN_TITLE: usize = 4;

#[derive(Serialize)]
pub struct Findings {
    pub title: String,
    pub decisions: Vec<Decision>,
    pub requirements: Vec<Assessment>,
}

fn compared(systems: &[Side]) -> String {
    match systems.len() {
        ..=MOST_NAMES_IN_TITLE => {
            listed(&systems.iter().map(|side| &side.title).collect::<Vec<_>>()) + " compared"
        }
        count => format!("{} compared", show_plural(count as u64, "system")),
    }
}

fn assess(requirements: &[Requirement], systems: &[Side]) -> Vec<Assessment> {
    requirements.iter().map(|requirement| Assessment::of(requirement, systems)).collect()
}

impl Findings {
    /// Tells the systems apart by their names.
    pub fn of(Collection { entries, .. }: &Collection, requirements: &[Requirement]) -> Self {
        let systems = systems::of(entries);
        let decisions = systems::decisions(entries);
        let count = show_plural(entries.len() as u64, "result");
        let title = match &systems[..] {
            [_, _, ..] if !decisions.is_empty() => compared(&systems),
            [only] if only.entries[0].given_name().is_some() => {
                format!("{}: {count}", only.title)
            }
            _ => count,
        };
        Self { title, decisions, requirements: assess(requirements, &systems) }
    }

    /// Takes the decisions out of a comparison of these sides.
    pub fn between(
        sides: &[Side],
        comparison: &mut Comparison,
        requirements: &[Requirement],
    ) -> Self {
        Self {
            title: compared(sides),
            decisions: std::mem::take(&mut comparison.decisions),
            requirements: assess(requirements, sides),
        }
    }

    /// Each decision's benchmark and sentence, for programs.
    pub fn sentences(&self) -> serde_json::Value {
        let sentence =
            |it: &Decision| serde_json::json!({"benchmark": it.title, "sentence": it.sentence});
        self.decisions.iter().map(sentence).collect()
    }
}
