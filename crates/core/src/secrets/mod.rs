//! Keeps secrets out of everything that feedbench prints, records or publishes.
//!
//! A secret is recognised by the name that it is given (`names`), by its place or shape in a text
//! (`patterns`), or because this process has met its value before (`known`). A doubtful value is
//! masked, since a published secret cannot be taken back.

mod known;
mod names;
mod patterns;
mod stream;
#[cfg(test)]
mod tests;

pub use known::remember;
pub use names::is_secret_name;
pub use stream::Stream;

use patterns::Scanner;
use serde_json::{Map, Value};
use std::ops::Range;

pub const REDACTED: &str = "REDACTED";

/// Sorts the ranges, and joins those that overlap.
fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let overlaps = later.start <= earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    ranges
}

/// Appends `line` to `out`, with `REDACTED` in place of each of the merged `secrets`.
fn append_masked(line: &[u8], secrets: &[Range<usize>], out: &mut Vec<u8>) {
    let mut copied = 0;
    for secret in secrets {
        out.extend(&line[copied..secret.start]);
        out.extend(REDACTED.as_bytes());
        copied = secret.end;
    }
    out.extend(&line[copied..]);
}

/// A variable or a header may be written as a list of its name and its value.
fn is_secret_pair(words: &[&str]) -> bool {
    let is_name = |word: &str| word.chars().all(names::is_name_character);
    matches!(words, [name, value] if is_name(name) && names::is_secret(name, value))
}

/// Masks texts and trees of values, and collects what names and patterns showed to be secret.
#[derive(Default)]
struct Masker {
    ignores_known_values: bool,
    found: Vec<String>,
}

impl Masker {
    fn hide(&mut self, secret: &str) -> String {
        self.found.push(secret.into());
        REDACTED.into()
    }

    fn text(&mut self, text: &str) -> String {
        let mut scanner = Scanner::default();
        let mut out = Vec::new();
        for line in text.as_bytes().split_inclusive(|&byte| byte == b'\n') {
            let mut secrets = scanner.secrets_in(line);
            let values = secrets.iter().map(|secret| &line[secret.clone()]);
            self.found.extend(values.map(|value| String::from_utf8_lossy(value).into_owned()));
            if !self.ignores_known_values {
                secrets.extend(known::secrets_in(line));
            }
            append_masked(line, &merged(secrets), &mut out);
        }
        String::from_utf8_lossy(&out).into_owned()
    }

    /// A secret fills its argument to the end, whatever blanks and quotes it has.
    fn arguments<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut before = String::new();
        let mut shown = Vec::new();
        for word in words {
            let pair = word.split_once('=').filter(|(name, value)| {
                name.chars().all(names::is_name_character) && names::is_secret(name, value)
            });
            shown.push(match (patterns::argument_secret(&before, word), pair) {
                (Some(start), _) => format!("{}{}", &word[..start], self.hide(&word[start..])),
                (None, Some((name, value))) => format!("{name}={}", self.hide(value)),
                (None, None) => self.text(word),
            });
            before.push_str(word);
            before.push(' ');
        }
        shown
    }

    /// All that lies under a secret's name is secret, except names of files and the like.
    fn value(&mut self, name: &str, value: &Value, is_under_secret: bool) -> Value {
        let is_inherited = is_under_secret && !names::only_describes(name);
        match value {
            Value::Null | Value::Bool(_) => value.clone(),
            Value::Object(table) => self.table(table, is_inherited || is_secret_name(name)),
            Value::Array(all) => {
                let items = all.iter().map(|item| self.value(name, item, is_under_secret));
                let items: Vec<Value> = items.collect();
                // A list of texts may be a command's arguments.
                match items.iter().map(Value::as_str).collect::<Option<Vec<_>>>() {
                    Some(pair) if is_secret_pair(&pair) => {
                        [pair[0].into(), self.hide(pair[1])].into()
                    }
                    Some(words) => self.arguments(words).into(),
                    None => items.into(),
                }
            }
            _ => {
                let text = value.as_str().map_or_else(|| value.to_string(), String::from);
                // A password in a configuration may only look like a variable.
                let may_be_literal = text.starts_with('$') && is_secret_name(name);
                if is_inherited || may_be_literal || names::is_secret(name, &text) {
                    // It may hold a shorter secret that is also printed alone, as a URL does.
                    self.text(&text);
                    self.hide(&text).into()
                } else if value.is_string() {
                    self.text(&text).into()
                } else {
                    value.clone()
                }
            }
        }
    }

    fn table(&mut self, table: &Map<String, Value>, is_under_secret: bool) -> Value {
        // Kubernetes and others write a variable as {name: …, value: …}.
        let names_it = |key: &str| names::is_among("name key", &key.to_ascii_lowercase());
        let variable = table.iter().find(|entry| names_it(entry.0)).and_then(|it| it.1.as_str());
        let entries = table.iter().map(|(key, value)| {
            let name = variable.filter(|_| key.eq_ignore_ascii_case("value")).unwrap_or(key);
            (self.text(key), self.value(name, value, is_under_secret))
        });
        Value::Object(entries.collect())
    }
}

pub fn mask(text: &str) -> String {
    Masker::default().text(text)
}

/// Leaves known values alone, for a text that must come out the same in every process.
pub fn mask_patterns(text: &str) -> String {
    Masker { ignores_known_values: true, ..Masker::default() }.text(text)
}

/// Masks a command's arguments, as the program receives them.
pub fn mask_arguments(words: &[String]) -> Vec<String> {
    Masker::default().arguments(words.iter().map(String::as_str))
}

/// Masks a configuration, or another tree of named values.
pub fn mask_values(values: &Value) -> Value {
    Masker::default().value("", values, false)
}

/// Notes the secrets in a named value, so that they are also masked where they appear alone.
pub fn learn(name: &str, value: &Value) {
    let mut masker = Masker { ignores_known_values: true, ..Masker::default() };
    masker.value(name, value, false);
    masker.found.iter().for_each(|secret| known::suspect(secret));
}

/// Notes the secrets in this process's environment and arguments.
pub fn learn_from_process() {
    for (name, value) in std::env::vars_os() {
        learn(&name.to_string_lossy(), &value.to_string_lossy().into());
    }
    learn("", &std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect());
}
