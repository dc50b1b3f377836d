//! A `compare` step whose places are the names of earlier steps.

use super::with::{Checked, Mistake, texts_of};
use super::{Action, Invocation, Step};
use crate::document::{self, Body, Document};
use feedbench_core::{Error, suggest};
use std::path::Path;

/// One side of the comparison.
#[derive(Clone, Debug)]
pub struct Party {
    pub name: String,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub enum Source {
    /// On the initiator.
    Folder,
    /// The results of the step at this place in the plan: all, or those of some cells of its matrix.
    Step { place: usize, cells: Option<Vec<usize>> },
}

/// What a step says that could name a folder which it makes.
fn paths_of(step: &document::Step) -> Vec<String> {
    let is_path =
        |key: &str| ["dir", "dst", "folder", "output", "path"].iter().any(|it| key.contains(it));
    match &step.body {
        Body::Run(commands) => vec![commands.clone()],
        Body::Uses(_) => {
            let options = step.with.iter().chain(&step.matrix);
            options.filter(|(key, _)| is_path(key)).flat_map(|(_, value)| texts_of(value)).collect()
        }
    }
}

/// A plain name is a folder's if that exists, or if one of the first `earlier` steps may make it.
fn may_be_folder(name: &str, document: &Document, earlier: usize) -> bool {
    let mut texts = document.steps[..earlier].iter().flat_map(paths_of);
    !name.chars().all(is_of_name)
        || Path::new(name).exists()
        || texts.any(|text| text.split(|c| !is_of_name(c)).any(|word| word == name))
}

fn is_of_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

fn party(name: &str, earlier: &[Step], document: &Document) -> Checked<Party> {
    let has_results = |step: &Step| step.name == name && !step.cells.is_empty();
    if let Some(place) = earlier.iter().position(has_results) {
        return Ok(Party { name: name.into(), source: Source::Step { place, cells: None } });
    }
    if may_be_folder(name, document, earlier.len()) {
        return Ok(Party { name: name.into(), source: Source::Folder });
    }
    let error = match document.steps.iter().position(|step| step.name == name) {
        Some(place) if place < earlier.len() => {
            Error::input(format!("the step {name} saves no result."))
        }
        Some(_) => Error::input(format!("the step {name} does not come before this one.")),
        None => {
            let known = earlier.iter().filter(|step| !step.cells.is_empty());
            let known: Vec<&str> = known.map(|step| step.name.as_str()).collect();
            suggest::unknown("step", name, &known)
        }
    };
    let error = Error::input(format!("{error} For a folder, write ./{name}"));
    Err(Mistake::of_name("places", error))
}

/// The cells of one name are repeats, and so one side.
fn cells_of(place: usize, step: &Step) -> Vec<Party> {
    let mut names: Vec<&String> = Vec::new();
    step.cells.iter().for_each(|name| names.extend((!names.contains(&name)).then_some(name)));
    let party = |name: &String| {
        let cells = (0..step.cells.len()).filter(|&cell| step.cells[cell] == *name).collect();
        Party { name: name.clone(), source: Source::Step { place, cells: Some(cells) } }
    };
    names.into_iter().map(party).collect()
}

/// Leaves the command as it is unless it names a step. One step alone stands for its matrix's cells.
pub fn action(
    mut invocation: Invocation,
    earlier: &[Step],
    document: &Document,
) -> Checked<Action> {
    let words = &invocation.words;
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    let names = words.iter().skip(end + 1);
    let mut parties: Vec<Party> =
        names.map(|name| party(name, earlier, document)).collect::<Checked<_>>()?;
    if parties.iter().all(|party| matches!(party.source, Source::Folder)) {
        return Ok(Action::Feedbench(invocation));
    }
    if let [Party { source: Source::Step { place, .. }, .. }] = parties[..] {
        parties = cells_of(place, &earlier[place]);
    }
    if parties.iter().all(|party| party.name == parties[0].name) {
        let why = "places needs two steps or folders, or one step with a matrix";
        return Err(Mistake::at("places", Error::input(why)));
    }
    invocation.words.truncate(end);
    Ok(Action::Compare(invocation, parties))
}
