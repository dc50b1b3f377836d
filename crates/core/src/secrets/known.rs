//! The secret values that this process has met, which are masked wherever they appear.

use super::names::is_placeholder;
use memchr::memmem::Finder;
use std::ops::Range;
use std::sync::{PoisonError, RwLock};

/// A shorter value, such as "root", is too often something else.
const SHORTEST_SUSPECT: usize = 6;

static KNOWN: RwLock<Vec<Finder<'static>>> = RwLock::new(Vec::new());

/// Notes a credential that is in use, however short, since a server may quote it in an error.
pub fn remember(secret: &str) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    // Texts are searched line by line.
    for line in secret.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let for_shell = line.replace('\'', r"'\''");
        let for_json = line.replace('\\', r"\\").replace('"', "\\\"");
        for spelling in [line, &for_shell, &for_json] {
            if known.iter().all(|other| other.needle() != spelling.as_bytes()) {
                known.push(Finder::new(spelling).into_owned());
            }
        }
    }
}

/// Notes a value that looks like a secret, unless it is too short to tell from other text.
pub(super) fn suspect(value: &str) {
    let lines = value.lines().map(str::trim);
    lines.filter(|line| line.len() >= SHORTEST_SUSPECT && !is_placeholder(line)).for_each(remember);
}

pub(super) fn secrets_in(line: &[u8]) -> Vec<Range<usize>> {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let is_whole_word = |found: &Range<usize>| {
        let neighbours = [line[..found.start].last(), line.get(found.end)];
        !neighbours.into_iter().flatten().any(u8::is_ascii_alphanumeric)
    };
    let found = known.iter().flat_map(|secret| {
        secret.find_iter(line).map(|start| start..start + secret.needle().len())
    });
    found.filter(|found| found.len() >= SHORTEST_SUSPECT || is_whole_word(found)).collect()
}
