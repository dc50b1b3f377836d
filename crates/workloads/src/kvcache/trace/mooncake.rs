//! Mooncake's and Qwen-Bailian's JSON Lines: one line a request, with its tokens and its time.

use super::text::Text;
use super::{Row, Skip, advance};
use crate::kvcache::plan::MOST_TOKENS;
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::io::BufRead;

#[derive(Deserialize)]
struct Request {
    timestamp: Option<f64>,
    input_length: u64,
    output_length: u64,
    /// Only Bailian's requests have it, and their times are in seconds. Mooncake's are milliseconds.
    chat_id: Option<IgnoredAny>,
}

impl Request {
    /// `clock` is the latest time so far.
    fn row(&self, clock: &mut Option<f64>) -> Result<Row, String> {
        if self.input_length == 0 || self.input_length.max(self.output_length) > MOST_TOKENS {
            return Err(format!("its lengths are not from 1 to {}", show_count(MOST_TOKENS)));
        }
        if self.timestamp.is_none() && clock.is_some() {
            return Err("it has no timestamp, and earlier lines have".into());
        }
        let per_second = if self.chat_id.is_some() { 1.0 } else { 1e3 };
        let gap = self.timestamp.map(|time| advance(clock, time / per_second));
        Ok(Row {
            gap_seconds: gap.transpose()?.unwrap_or(0.0),
            context_tokens: self.input_length as u32,
            output_tokens: self.output_length as u32,
            ..Row::default()
        })
    }
}

/// Returns true if the text's first line is such a request.
pub fn is_its(text: &Text) -> bool {
    let first = text.head.trim_start().lines().next().unwrap_or_default();
    first.starts_with('{') && first.contains("\"input_length\":")
}

pub fn read(mut text: Text, mut each: impl FnMut(Result<Row, Skip>) -> Result<()>) -> Result<()> {
    let mut clock = None;
    let mut bytes = Vec::new();
    for line in 1u64.. {
        bytes.clear();
        text.length.reset();
        let read = text.stream.read_until(b'\n', &mut bytes);
        if read.map_err(|error| Error::input(error.to_string()))? == 0 {
            break;
        }
        if bytes.trim_ascii().is_empty() {
            continue;
        }
        let request = serde_json::from_slice::<Request>(&bytes).map_err(|error| {
            let is_json = error.is_data();
            let why = "it lacks a count as input_length or output_length, or a number as timestamp";
            String::from(if is_json { why } else { "it is not valid JSON" })
        });
        let row = request.and_then(|request| request.row(&mut clock));
        each(row.map_err(|why| format!("line {line}: {why}")))?;
    }
    Ok(())
}
