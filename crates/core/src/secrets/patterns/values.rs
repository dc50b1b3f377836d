//! Secrets that are assigned to a name: `name=value`, `name: value` and `<name>value</name>`.

use crate::secrets::names::{is_name_character, is_secret, may_be_secret, reference_len};
use std::ops::Range;

const QUOTES: [char; 2] = ['"', '\''];

/// The length of a word of the shell's, which an unquoted character of `ends` ends.
fn word_len(text: &str, ends: &str) -> usize {
    let mut open = None;
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        let is_last = text[at + 1..].chars().next().is_none_or(|next| " ,;)]}".contains(next));
        match (open, character) {
            (Some('"') | None, '\\') => drop(characters.next()),
            (Some(quote), _) if quote == character => open = None,
            (Some(_), _) => {}
            // This quote closes a longer text, of which the value is the end.
            (None, '"' | '\'') if at > 0 && is_last => return at,
            (None, '"' | '\'') => open = Some(character),
            (None, _) if ends.contains(character) => return at,
            (None, _) => {}
        }
    }
    text.len()
}

/// Where the value lies that begins at `start`, without the quotes and punctuation around it.
pub(super) fn value_at(line: &str, start: usize, ends: &str) -> Range<usize> {
    let rest = &line[start..];
    let skipped = reference_len(rest).unwrap_or(0);
    let bracketed_len = |closing: char| {
        rest.rfind(closing).map_or(rest.len(), |end| end + 1).max(word_len(rest, ends))
    };
    let len = match rest.as_bytes() {
        [b'[', ..] => bracketed_len(']'),
        [b'{', ..] if skipped == 0 => bracketed_len('}'),
        // JSON within a string has its quotes escaped.
        [b'\\', b'"', ..] => {
            return start + 2..rest[2..].find("\\\"").map_or(line.len(), |end| start + 2 + end);
        }
        [b'"' | b'\'', ..] if skipped == 0 => word_len(rest, ends),
        _ if skipped > 0 && rest[skipped..].starts_with(QUOTES) => skipped,
        _ => skipped + word_len(&rest[skipped..], ends),
    };
    let value = rest[..len].trim_end_matches([' ', ',', ';']);
    let is_quoted = value.len() >= 2
        && QUOTES.iter().any(|&quote| value.starts_with(quote) && value.ends_with(quote));
    let quotes = usize::from(is_quoted);
    start + quotes..start + value.len() - quotes
}

/// The shell expands nothing between single quotes, so a `$` there starts no reference.
pub(super) fn is_literal(line: &str, value: &Range<usize>) -> bool {
    line[..value.start].ends_with('\'') && line[value.clone()].starts_with('$')
}

/// The name before a separator, and how it is written.
struct Name<'a> {
    text: &'a str,
    /// All of the line before it, with its opening quote if it has one.
    before: &'a str,
    is_quoted: bool,
    has_blank_after: bool,
}

impl<'a> Name<'a> {
    fn at_end_of(head: &'a str) -> Self {
        let trimmed = head.trim_end();
        let unquoted = trimmed.trim_end_matches(['"', '\'', '\\', ']']);
        let before = unquoted.trim_end_matches(is_name_character);
        Self {
            text: &unquoted[before.len()..],
            before,
            is_quoted: unquoted.len() < trimmed.len(),
            has_blank_after: trimmed.len() < head.len(),
        }
    }

    /// The quote that holds the name and its value together, as in `-H "Cookie: a b"`.
    fn enclosing_quote(&self) -> Option<char> {
        self.before.chars().next_back().filter(|last| QUOTES.contains(last) && !self.is_quoted)
    }
}

/// Returns true if what follows a colon is the rest of a sentence, as in an error's cause.
fn is_prose(name: &Name, rest: &str) -> bool {
    let first = rest.split_once(' ').map(|(first, _)| first.trim_end_matches([',', ';', ':']));
    ["key", "keys", "pass"].contains(&name.text)
        || first.is_some_and(|word| word.chars().all(|c| c.is_ascii_alphabetic()))
}

/// Finds the value that follows the separator at `at`, if that assigns one.
fn value_after(line: &str, at: usize, name: &Name) -> Option<Range<usize>> {
    let separator = line.as_bytes()[at];
    let after = line[at + 1..].trim_start_matches('>');
    let rest = after.trim_start();
    let start = line.len() - rest.len();
    let is_spaced = rest.len() < after.len();
    if separator == b'>' {
        return rest
            .find("</")
            .filter(|_| name.before.ends_with('<'))
            .map(|len| start..start + len);
    }
    if let Some(quote) = name.enclosing_quote().filter(|_| !rest.starts_with(QUOTES)) {
        return Some(start..rest.find(quote).map_or(line.len(), |len| start + len));
    }
    let ends = match (separator, name.before.chars().next_back()) {
        // `TOKEN= command` assigns nothing.
        (b'=', _) if is_spaced && !name.has_blank_after => return None,
        (b'=', _) if is_spaced && name.before.trim().is_empty() => "",
        (b'=', Some('?' | '&')) => " &",
        (b'=', Some(';')) => " ;",
        // A usage message has <KEY=VALUE>.
        (b'=', Some('<')) => " >",
        (b'=', _) => " ",
        _ if rest.trim_matches(['|', '>', '-', '+']).is_empty() => return None,
        _ if name.is_quoted || name.before.trim_end().ends_with(['{', ',']) => ",}",
        // These are a host with its port or path, a scheme, and a path in source code.
        _ if !is_spaced && rest.starts_with(['/', ':']) => return None,
        _ if !is_spaced && rest.split([' ', '/']).next()?.parse::<u16>().is_ok() => return None,
        _ if name.before.chars().all(|c| " -<>#".contains(c)) => "",
        // A scheme's name comes first, and looks like prose.
        _ if name.text.to_ascii_lowercase().ends_with("authorization") => "",
        _ if is_spaced && is_prose(name, rest) => return None,
        _ => " ",
    };
    Some(value_at(line, start, ends))
}

pub(super) fn assigned_secrets(line: &str) -> Vec<Range<usize>> {
    let mut secrets: Vec<Range<usize>> = Vec::new();
    for at in memchr::memchr3_iter(b'=', b':', b'>', line.as_bytes()) {
        if secrets.last().is_some_and(|last| at < last.end) {
            continue;
        }
        let name = Name::at_end_of(&line[..at]);
        // OAuth and Azure Functions put a credential in this query parameter.
        let is_code = name.text == "code" && name.before.ends_with(['?', '&']);
        let judged_as = if is_code { "token" } else { name.text };
        if may_be_secret(judged_as) {
            let is_hidden = |value: &Range<usize>| {
                is_secret(judged_as, &line[value.clone()]) || is_literal(line, value)
            };
            secrets.extend(value_after(line, at, &name).filter(is_hidden));
        }
    }
    secrets
}
