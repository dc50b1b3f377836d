//! A workload's parameters as a table: how each is read, shown, and judged by the rules.

use crate::names::choose;
use crate::settings::Setting;
use feedbench_core::record::Division;
use feedbench_core::{Error, Result, suggest, units};
use std::ops::RangeInclusive;

pub struct Key<W> {
    pub name: &'static str,
    /// The strictest division in which it may differ from the preset.
    pub free_in: Division,
    pub get: fn(&W) -> String,
    pub set: fn(&mut W, &str) -> Result<()>,
}

/// A table row for a field whose text is read by `$parse`.
#[macro_export]
macro_rules! key {
    ($name:literal, $division:ident, $($field:ident).+, $parse:expr) => {
        $crate::keys::Key {
            name: $name,
            free_in: feedbench_core::record::Division::$division,
            get: |workload| workload.$($field).+.to_string(),
            set: |workload, text| {
                workload.$($field).+ = $parse(text)?;
                Ok(())
            },
        }
    };
}
pub use key;

pub fn find<'a, W>(keys: &'a [Key<W>], name: &str) -> Result<&'a Key<W>> {
    keys.iter().find(|key| key.name == name).ok_or_else(|| {
        suggest::unknown("key", name, &keys.iter().map(|key| key.name).collect::<Vec<_>>())
    })
}

pub fn apply<W>(keys: &[Key<W>], workload: &mut W, setting: &Setting) -> Result<()> {
    let key = find(keys, &setting.key).map_err(|error| error.within(&setting.origin))?;
    (key.set)(workload, &setting.value)
        .map_err(|error| error.within(key.name).within(&setting.origin))
}

pub fn in_range(count: u64, range: RangeInclusive<u64>) -> Result<u64> {
    if range.contains(&count) {
        return Ok(count);
    }
    let [count, least, most] = [count, *range.start(), *range.end()].map(units::show_count);
    Err(Error::input(format!("{count} is out of range; give {least} to {most}")))
}

pub fn count(range: RangeInclusive<u64>) -> impl Fn(&str) -> Result<u64> {
    move |text| in_range(units::parse_count(text)?, range.clone())
}

pub fn size(range: RangeInclusive<u64>) -> impl Fn(&str) -> Result<u64> {
    move |text| in_range(units::parse_size(text)?, range.clone())
}

/// The bytes of one value, by the type's name or as a number.
pub fn parse_datatype(text: &str) -> Result<u64> {
    let types = [("fp8", 1), ("int8", 1), ("fp16", 2), ("bf16", 2), ("fp32", 4), ("fp64", 8)];
    count(1..=8)(text).or_else(|_| choose("data type", text, &types))
}

/// A name that is safe as part of a file's name.
pub fn plain_name(text: &str) -> Result<String> {
    let allowed = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    if (1..=64).contains(&text.len()) && text.chars().all(allowed) && !text.starts_with('.') {
        return Ok(text.into());
    }
    Err(Error::input(format!(
        "'{text}' cannot name a file; use letters, digits, '-', '_' and '.', up to 64 bytes"
    )))
}

pub fn positive_seconds(flag: &str, seconds: f64) -> Result<f64> {
    if seconds > 0.0 { Ok(seconds) } else { Err(Error::input(format!("{flag} must be above 0"))) }
}
