//! Words that the renderers share.

use feedbench_core::record::{Division, Record, Status};

pub fn status_word(record: &Record) -> &'static str {
    match record.status {
        Status::Completed => "completed",
        Status::Running => "unfinished",
        Status::Failed => "failed",
        Status::Interrupted => "interrupted",
    }
}

pub fn division_words(record: &Record) -> Option<&'static str> {
    Some(match record.conformance.as_ref()?.parameters {
        Division::Closed => "CLOSED parameters",
        Division::Open => "OPEN parameters",
        Division::Custom => "custom parameters",
    })
}

/// "a", "a and b" or "a, b and c".
pub fn listed(items: &[impl AsRef<str>]) -> String {
    let items: Vec<&str> = items.iter().map(AsRef::as_ref).collect();
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// A label within a sentence: "Write rate" becomes "write rate", and "IOPS" stays.
pub fn in_sentence(label: &str) -> String {
    let first_word = label.split([' ', ',', ':']).next().unwrap_or_default();
    if first_word.chars().skip(1).all(|c| c.is_lowercase() || c == '/') {
        return first_word.to_lowercase() + &label[first_word.len()..];
    }
    label.into()
}

/// A share as "4.2%" or "42%".
pub fn percentage(share: f64) -> String {
    let decimals = usize::from(share.abs() < 0.0995);
    format!("{:.decimals$}%", 100.0 * share)
}
