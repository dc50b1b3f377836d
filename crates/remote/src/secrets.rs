//! The credentials in use, so that none is repeated when a server quotes it in an error.

use feedbench_plan::uri::REDACTED;
use std::sync::Mutex;

static KNOWN: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn remember(secret: &str) {
    let mut known = KNOWN.lock().expect("no holder of the secrets panics");
    if !secret.is_empty() && !known.iter().any(|other| other == secret) {
        known.push(secret.into());
        // One secret can hold another.
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

pub fn scrub(text: &str) -> String {
    let known = KNOWN.lock().expect("no holder of the secrets panics");
    // A SAS comes back escaped in one way or another.
    let mut pieces = text.split("sig=");
    let start = pieces.next().unwrap_or_default().to_string();
    let text = pieces.fold(start, |text, piece| {
        format!("{text}sig={REDACTED}{}", piece.trim_start_matches(|c| c != '&' && c != ' '))
    });
    known.iter().fold(text, |text, secret| text.replace(secret, REDACTED))
}

/// A variable of the environment; a blank one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_string()).filter(|value| !value.is_empty())
}
