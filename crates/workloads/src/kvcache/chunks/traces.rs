//! Traces with block hashes: Mooncake's and Qwen-Bailian's JSON Lines, and the coding agents' JSON.

use super::plan::Load;
use super::source::{Prompt, Sink};
use crate::kvcache::plan::MOST_TOKENS;
use crate::kvcache::trace::text::Text;
use crate::kvcache::trace::{LATEST_TIME, list_files};
use feedbench_core::units::{MIB, show_count, show_size};
use feedbench_core::{Error, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use std::collections::VecDeque;
use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};

const MOONCAKE_BLOCK_TOKENS: u64 = 512;
const BAILIAN_BLOCK_TOKENS: u64 = 16;
/// As many as MLPerf's first option has users.
const USUAL_CONVERSATIONS: u64 = 200;
/// A conversation is one JSON value, and is read whole.
const LARGEST_CONVERSATION_BYTES: u64 = 256 * MIB;

#[derive(Deserialize)]
struct Line {
    timestamp: f64,
    input_length: Length,
    #[serde(rename = "output_length")]
    _output_length: Length,
    hash_ids: Vec<u64>,
    /// Only Bailian's requests have it, and their times are in seconds. Mooncake's are milliseconds.
    chat_id: Option<IgnoredAny>,
}

/// A number of tokens. A program that holds its columns as floats writes 700 as 700.0.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "f64")]
struct Length(u64);

impl TryFrom<f64> for Length {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        let is_count = number >= 0.0 && number.fract() == 0.0;
        is_count
            .then_some(Self(number as u64))
            .ok_or_else(|| format!("{number} is no number of tokens"))
    }
}

#[derive(Deserialize)]
struct Conversation<'a> {
    block_size: u64,
    #[serde(borrow)]
    requests: Vec<Turn<'a>>,
}

/// A request, or a subagent with requests of its own. It is checked as it is read, so that an
/// error gets its line and column.
#[derive(Deserialize)]
#[serde(try_from = "RawTurn<'a>", bound = "'de: 'a")]
struct Turn<'a>(RawTurn<'a>);

#[derive(Deserialize)]
struct RawTurn<'a> {
    /// Its place in the file gives later errors their line.
    #[serde(borrow)]
    t: &'a RawValue,
    #[serde(rename = "in")]
    tokens: Option<Length>,
    hash_ids: Option<Vec<u64>>,
    #[serde(borrow)]
    requests: Option<Vec<Turn<'a>>>,
}

impl<'a> TryFrom<RawTurn<'a>> for Turn<'a> {
    type Error = &'static str;

    fn try_from(turn: RawTurn<'a>) -> Result<Self, Self::Error> {
        match (&turn.requests, turn.tokens, &turn.hash_ids) {
            (None, None, _) => Err("missing field `in`"),
            (None, _, None) => Err("missing field `hash_ids`"),
            _ => Ok(Self(turn)),
        }
    }
}

fn check_time(time: f64, latest: Option<f64>) -> Result<(), String> {
    match latest {
        _ if time.abs() > LATEST_TIME => Err(format!("{time:e} is no time")),
        Some(latest) if time < latest => {
            Err(format!("its time {time} comes after {latest}; sort the requests by time"))
        }
        _ => Ok(()),
    }
}

/// A last block that is not full may have a hash, or none.
fn check_hashes(prompt: &Prompt) -> Result<(), String> {
    let Prompt { tokens, block_tokens, .. } = *prompt;
    if tokens > MOST_TOKENS || !(1..=MOST_TOKENS).contains(&block_tokens) {
        return Err(format!(
            "its input and its blocks must have up to {} tokens",
            show_count(MOST_TOKENS)
        ));
    }
    let count = prompt.hashes.len() as u64;
    if (tokens / block_tokens..=tokens.div_ceil(block_tokens)).contains(&count) {
        return Ok(());
    }
    Err(format!(
        "its {count} hash_ids do not fit {tokens} tokens in blocks of {block_tokens}; if the trace has \
         other blocks, give --block-tokens"
    ))
}

fn read_lines(mut text: Text, path: &Path, block_tokens: Option<u64>, sink: Sink) -> Result<()> {
    let mut times = None;
    let mut bytes = Vec::new();
    for number in 1u64.. {
        let refuse =
            |why: String| Error::input(format!("{}, line {number}: {why}", path.display()));
        bytes.clear();
        text.length.reset();
        if text.stream.read_until(b'\n', &mut bytes).map_err(|error| refuse(error.to_string()))?
            == 0
        {
            break;
        }
        if bytes.trim_ascii().is_empty() {
            continue;
        }
        let line: Line = serde_json::from_slice(bytes.trim_ascii_end()).map_err(|error| {
            refuse(error.to_string().replace(" at line 1 column", " at column"))
        })?;
        check_time(line.timestamp, times.map(|(_, latest)| latest)).map_err(refuse)?;
        let first = times.map_or(line.timestamp, |(first, _)| first);
        times = Some((first, line.timestamp));
        let (per_second, usual) = match line.chat_id {
            Some(_) => (1.0, BAILIAN_BLOCK_TOKENS),
            None => (1e3, MOONCAKE_BLOCK_TOKENS),
        };
        let prompt = Prompt {
            seconds: (line.timestamp - first) / per_second,
            tokens: line.input_length.0,
            block_tokens: block_tokens.unwrap_or(usual),
            scope: 0,
            hashes: line.hash_ids,
        };
        check_hashes(&prompt).map_err(refuse)?;
        sink(prompt)?;
    }
    Ok(())
}

/// Adds the prompts of these turns, and of their subagents, which begin at `start`. An error comes
/// with the text of its turn's time.
fn flatten<'a>(
    turns: Vec<Turn<'a>>,
    start: f64,
    block_tokens: u64,
    all: &mut Vec<Prompt>,
) -> Result<(), (&'a str, String)> {
    let mut offset = None;
    let mut latest = None;
    for Turn(turn) in turns {
        let within = |why: String| (turn.t.get(), why);
        let time =
            turn.t.get().parse::<f64>().map_err(|_| within("its `t` is no number".into()))?;
        check_time(time, latest).map_err(within)?;
        // Some traces count a subagent's times from its own start, and some from the conversation's.
        let offset = *offset.get_or_insert(if time < start { start } else { 0.0 });
        let seconds = (offset + time).max(0.0);
        if let Some(nested) = turn.requests {
            flatten(nested, seconds, block_tokens, all)?;
            continue;
        }
        latest = Some(time);
        let tokens = turn.tokens.unwrap_or_default().0;
        let prompt = Prompt {
            seconds,
            tokens,
            block_tokens,
            scope: 0,
            hashes: turn.hash_ids.unwrap_or_default(),
        };
        check_hashes(&prompt).map_err(within)?;
        all.push(prompt);
    }
    Ok(())
}

fn read_conversation(path: &Path, block_tokens: Option<u64>) -> Result<VecDeque<Prompt>> {
    let refuse = |why: String| Error::input(format!("{}: {why}", path.display()));
    let mut text = Text::open(path)?;
    let mut bytes = Vec::new();
    while text
        .stream
        .by_ref()
        .take(MIB)
        .read_to_end(&mut bytes)
        .map_err(|it| refuse(it.to_string()))?
        > 0
    {
        text.length.reset();
        if bytes.len() as u64 > LARGEST_CONVERSATION_BYTES {
            return Err(refuse(format!(
                "it is over the limit of {}",
                show_size(LARGEST_CONVERSATION_BYTES as f64)
            )));
        }
    }
    let found: Conversation =
        serde_json::from_slice(&bytes).map_err(|error| refuse(error.to_string()))?;
    let mut prompts = Vec::new();
    flatten(found.requests, 0.0, block_tokens.unwrap_or(found.block_size), &mut prompts).map_err(
        |(place, why)| {
            let before = &bytes[..place.as_ptr().addr() - bytes.as_ptr().addr()];
            let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
            Error::input(format!("{}, line {line}: {why}", path.display()))
        },
    )?;
    prompts.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(prompts.into())
}

/// So many conversations go on at once, and the next file's begins when one has ended.
fn interleave(
    files: &[PathBuf],
    block_tokens: Option<u64>,
    at_once: u64,
    sink: Sink,
) -> Result<()> {
    let mut left = files.iter().zip(0..);
    let mut going = Vec::<VecDeque<Prompt>>::new();
    let mut now = 0.0;
    loop {
        while (going.len() as u64) < at_once
            && let Some((path, scope)) = left.next()
        {
            let mut prompts = read_conversation(path, block_tokens)?;
            for prompt in &mut prompts {
                prompt.seconds += now;
                prompt.scope = scope;
            }
            going.extend((!prompts.is_empty()).then_some(prompts));
        }
        let next = going.iter_mut().min_by(|a, b| a[0].seconds.total_cmp(&b[0].seconds));
        let Some(prompt) = next.and_then(VecDeque::pop_front) else { return Ok(()) };
        going.retain(|prompts| !prompts.is_empty());
        now = prompt.seconds;
        sink(prompt)?;
    }
}

pub fn read(load: &Load, sink: Sink) -> Result<()> {
    read_files(&list_files(&load.traces)?, load.block_tokens, load.conversations, sink)
}

/// The first file tells the format. Hashes hold only within their file.
pub fn read_files(
    files: &[PathBuf],
    block_tokens: Option<u64>,
    at_once: Option<u64>,
    sink: Sink,
) -> Result<()> {
    let first = Text::open(&files[0])?;
    if !first.head.trim_start().starts_with('{') && !first.head.trim().is_empty() {
        return Err(Error::input(format!(
            "{} has no hash_ids; --layout takes the traces of Mooncake, Qwen-Bailian or the coding agents",
            files[0].display()
        )));
    }
    if ["\"requests\"", "\"block_size\""].iter().any(|key| first.head.contains(key)) {
        return interleave(files, block_tokens, at_once.unwrap_or(USUAL_CONVERSATIONS), sink);
    }
    if at_once.is_some() {
        return Err(Error::input(format!(
            "--num-users does not apply to {}, which has the time of every request; give \
             --trace-speedup or --request-rate",
            files[0].display()
        )));
    }
    let mut latest = 0.0;
    for (path, scope) in files.iter().zip(0..) {
        let start = latest;
        read_lines(Text::open(path)?, path, block_tokens, &mut |prompt| {
            latest = start + prompt.seconds;
            sink(Prompt { seconds: latest, scope, ..prompt })
        })?;
    }
    Ok(())
}
