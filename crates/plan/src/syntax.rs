//! The files that users write, as text, YAML or TOML, within the limits that hold for all of them.

use feedbench_core::{Error, Result, units};
use serde::de::{Deserialize, DeserializeOwned};
use toml::Table;
use toml::de::{DeTable, DeValue};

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

/// Text as editors save it: UTF-8, UTF-16 with a byte order mark, or Windows' Western code page,
/// with any line ends.
pub fn decode_exactly(bytes: &[u8]) -> String {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = if malformed { encoding_rs::WINDOWS_1252.decode(bytes).0 } else { text };
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Also changes back the spaces and quotes that a web page or word processor changed.
pub fn decode(bytes: &[u8]) -> String {
    let text = decode_exactly(bytes);
    let plain = text.chars().filter_map(|character| match character {
        '\u{feff}' | '\u{200b}' => None,
        '\u{a0}' | '\u{202f}' => Some(' '),
        '“' | '”' => Some('"'),
        '‘' | '’' => Some('\''),
        other => Some(other),
    });
    plain.collect()
}

pub fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    let mut options = serde_saphyr::Options::default();
    // "off" and "no" are values of their own here, and "010" is ten.
    (options.strict_booleans, options.leading_zero_numbers_as_strings) = (true, true);
    options.with_snippet = false;
    if let Some(budget) = &mut options.budget {
        (budget.max_depth, budget.max_nodes) = (DEEPEST_NESTING, MOST_NODES);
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
    // A password may well have a curly quote, so those are mended only if the file needs it.
    table_of(&decode_exactly(bytes)).or_else(|_| table_of(&decode(bytes)))
}

fn table_of(text: &str) -> Result<Table> {
    let refuse = |error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        Error::input(format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
    };
    let table = DeTable::parse(text).map_err(refuse)?;
    // The library limits brackets and dots each alone. Together they can exhaust the stack.
    if table.get_ref().values().any(|value| is_deeper(value.get_ref(), DEEPEST_NESTING - 1)) {
        return Err(Error::input(format!("it is beyond the limit of {DEEPEST_NESTING} levels")));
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
