//! The files that users write, as text, YAML or TOML, within the limits that hold for all of them.

use feedbench_core::{Error, Result, units};
use serde::de::{Deserialize, DeserializeOwned};
use serde_json::Value;
use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table};

pub const LARGEST_FILE_BYTES: u64 = 1 << 20;
const DEEPEST_NESTING: usize = 16;
/// Of YAML, with every alias written out.
const MOST_NODES: usize = 200_000;
const MOST_TEXT_BYTES: usize = 16 << 20;

pub fn check_size(bytes: &[u8]) -> Result<()> {
    if bytes.len() as u64 > LARGEST_FILE_BYTES {
        let limit = units::show_size(LARGEST_FILE_BYTES as f64);
        return Err(Error::input(format!("it is larger than the limit of {limit}")));
    }
    Ok(())
}

/// Decodes UTF-8, or UTF-16 with a byte order mark, and makes every line end `\n`.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (mut text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n").into();
    }
    if is_malformed {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(encoding_error(before.matches('\n').count() as u64 + 1));
    }
    Ok(text)
}

pub fn encoding_error(line: u64) -> Error {
    Error::input(format!("line {line} is not valid UTF-8; save the file as UTF-8"))
}

pub fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    let mut options = serde_saphyr::Options::default();
    // "off" and "no" are values of their own here, and "010" is ten.
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.with_snippet = false;
    if let Some(budget) = &mut options.budget {
        budget.max_depth = DEEPEST_NESTING;
        budget.max_nodes = MOST_NODES;
        budget.max_total_scalar_bytes = MOST_TEXT_BYTES;
        // A workflow's thousand steps may well share one anchor.
        budget.enforce_alias_anchor_ratio = false;
    }
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let limits = format!(
            " within the limits of {DEEPEST_NESTING} levels and, with aliases written out, of {} \
             values and {} of text",
            units::show_count(MOST_NODES as u64),
            units::show_size(MOST_TEXT_BYTES as f64)
        );
        let said = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        Error::input(format!(
            "not valid YAML{}: {said}",
            if is_excess(&error) { &limits } else { "" }
        ))
    })
}

/// YAML reads `50.000` as 50, where a person may mean 50,000. Only a key's own parser knows whether
/// decimals make sense, so in these parts of `text` such a number becomes the text that was written.
/// An equal number elsewhere in them gets that spelling too, which at worst is refused.
pub fn restore_three_decimals<'a>(parts: impl IntoIterator<Item = &'a mut Value>, text: &str) {
    let written: HashSet<&str> = text.split(|c: char| !c.is_ascii_digit() && c != '.').collect();
    let mut waiting: Vec<&mut Value> = parts.into_iter().collect();
    while let Some(value) = waiting.pop() {
        let number = value.as_f64().filter(|_| value.is_f64());
        let spelling = number
            .map(|number| format!("{number:.3}"))
            .filter(|spelling| written.contains(&**spelling) && spelling.parse().ok() == number);
        match (value, spelling) {
            (value, Some(spelling)) => *value = spelling.into(),
            (Value::Array(items), _) => waiting.extend(items),
            (Value::Object(table), _) => waiting.extend(table.values_mut()),
            _ => {}
        }
    }
}

fn is_excess(error: &serde_saphyr::Error) -> bool {
    use serde_saphyr::Error::*;
    match error {
        AliasError { error, .. } => is_excess(error),
        Budget { .. }
        | AliasReplayLimitExceeded { .. }
        | AliasExpansionLimitExceeded { .. }
        | AliasReplayStackDepthExceeded { .. } => true,
        _ => false,
    }
}

pub fn parse_toml(bytes: &[u8]) -> Result<Table> {
    check_size(bytes)?;
    let text = &*decode(bytes)?;
    let refuse = |error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        Error::input(format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
    };
    let table = DeTable::parse(text).map_err(refuse)?;
    // The library limits brackets and dots each alone. Together they can exhaust the stack.
    if table.get_ref().values().any(|value| is_deeper(value.get_ref(), DEEPEST_NESTING - 1)) {
        return Err(Error::input(format!("it is beyond the limit of {DEEPEST_NESTING} levels")));
    }
    if let Some(number) = table.get_ref().values().find_map(grouped_number) {
        let line = text[..number.start].matches('\n').count() + 1;
        let number = &text[number];
        return Err(Error::input(format!(
            "line {line}: {number} is ambiguous; write it without the point, or with fewer zeros"
        )));
    }
    Table::deserialize(toml::Deserializer::from(table)).map_err(refuse)
}

fn is_deeper(value: &DeValue, levels: usize) -> bool {
    let inner: Vec<_> = match value {
        DeValue::Table(table) => table.values().collect(),
        DeValue::Array(array) => array.iter().collect(),
        _ => return false,
    };
    levels == 0 || inner.iter().any(|value| is_deeper(value.get_ref(), levels - 1))
}

/// The place of a number such as `50.000`, which TOML reads as 50.
fn grouped_number(value: &Spanned<DeValue>) -> Option<Range<usize>> {
    match value.get_ref() {
        DeValue::Table(table) => table.values().find_map(grouped_number),
        DeValue::Array(array) => array.iter().find_map(grouped_number),
        DeValue::Float(number) => {
            let whole = number.as_str().strip_suffix(".000")?;
            (whole.len() <= 3 && whole != "0").then(|| value.span())
        }
        _ => None,
    }
}
