//! Recorded requests, as tables or as conversations, checked whole before the first trial.

mod burstgpt;
mod mooncake;
mod sharegpt;
#[cfg(test)]
mod tests;
pub(super) mod text;

use crate::kvcache::metric;
use crate::kvcache::plan::Trace;
use feedbench_core::record::{Code, Metrics};
use feedbench_core::seed::{self, Permutation};
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::volume::refusal;
use feedbench_io::Operation;
use feedbench_io::reactor::Totals;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use text::Text;

const EXTENSIONS: [&str; 5] = ["csv", "tsv", "json", "jsonl", "ndjson"];
/// Logs are written a little out of order. Such a row is replayed at once.
const LONGEST_STEP_BACK_SECONDS: f64 = 5.0;
/// Nanoseconds since 1970 fit, and no sum of gaps is infinite.
pub(super) const LATEST_TIME: f64 = 1e19;
const SKIPS_NAMED: usize = 3;
/// A thread of its own reads this far ahead, so that no reactor waits for the trace's disk.
const ROWS_AHEAD: usize = 16_384;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Row {
    /// Since the row before it.
    pub gap_seconds: f64,
    pub context_tokens: u32,
    pub output_tokens: u32,
    /// `None` for a request that is part of no conversation.
    pub starts_conversation: Option<bool>,
    pub ends_cycle: bool,
}

/// The trace's rows, over and over.
pub type Rows = Box<dyn Iterator<Item = Result<Row>> + Send>;

/// A row that cannot be replayed: where it is, and why.
type Skip = String;

/// Moves `clock`, the latest time so far, on to a row's time, and returns the gap.
fn advance(clock: &mut Option<f64>, time: f64) -> Result<f64, String> {
    let latest = clock.unwrap_or(time);
    if time.abs() > LATEST_TIME {
        return Err(format!("Timestamp {time:e} is no time"));
    }
    if time < latest - LONGEST_STEP_BACK_SECONDS {
        return Err(format!("Timestamp {time} comes after {latest}; sort the rows by time"));
    }
    *clock = Some(time.max(latest));
    Ok((time - latest).max(0.0))
}

fn read_table(text: Text, each: impl FnMut(Result<Row, Skip>) -> Result<()>) -> Result<()> {
    if mooncake::is_its(&text) { mooncake::read(text, each) } else { burstgpt::read(text, each) }
}

#[derive(Default)]
pub struct Survey {
    /// Streamed in each cycle.
    tables: Vec<PathBuf>,
    /// Kept as counts of tokens, since they are shuffled.
    conversations: Arc<Vec<Vec<Row>>>,
    rows: u64,
    skipped: u64,
    first_skips: Vec<String>,
    span_seconds: f64,
    context_tokens: u64,
    output_tokens: u64,
    pub has_timestamps: bool,
    pub longest_context: u64,
}

impl Survey {
    pub fn of(trace: &Trace, job: &mut Job) -> Result<Self> {
        job.begin_stage("reading the trace");
        let mut survey = Self::default();
        let mut conversations = Vec::new();
        for path in list_files(&trace.paths)? {
            let shown = path.display().to_string();
            let note = |row: Result<Row, Skip>| {
                survey.note(row.map_err(|skip| format!("{shown}, {skip}")));
                if (survey.rows + survey.skipped).is_multiple_of(1024) {
                    job.report(Totals::default(), None);
                }
                job.check_interrupt()
            };
            let has_conversations =
                read_file(&path, trace.most_conversations, &mut conversations, note)?;
            survey.tables.extend((!has_conversations).then_some(path));
        }
        if !survey.tables.is_empty() && !conversations.is_empty() {
            return Err(Error::input(
                "--trace takes either tables of requests or conversations, not both",
            ));
        }
        let skips = survey.first_skips.join("; ");
        if survey.rows == 0 {
            let why = if skips.is_empty() { "it is empty".into() } else { skips };
            return Err(Error::input(format!("the trace has no request to replay: {why}")));
        }
        if survey.skipped > 0 {
            let [skipped, all] = [survey.skipped, survey.skipped + survey.rows].map(show_count);
            let more = if survey.skipped > SKIPS_NAMED as u64 { "; and more" } else { "" };
            job.warn(
                Code::RowsSkipped,
                format!("{skipped} of the trace's {all} rows were skipped: {skips}{more}."),
            );
        }
        (survey.conversations, survey.has_timestamps) =
            (Arc::new(conversations), survey.span_seconds > 0.0);
        Ok(survey)
    }

    fn note(&mut self, row: Result<Row, Skip>) {
        match row {
            Ok(row) => {
                self.rows += 1;
                self.span_seconds += row.gap_seconds;
                self.longest_context = self.longest_context.max(row.context_tokens.into());
                self.context_tokens += u64::from(row.context_tokens);
                self.output_tokens += u64::from(row.output_tokens);
            }
            Err(skip) => {
                self.skipped += 1;
                self.first_skips.extend((self.first_skips.len() < SKIPS_NAMED).then_some(skip));
            }
        }
    }

    pub fn metrics(&self) -> Metrics {
        Metrics::default()
            .with(metric::TRACE_REQUESTS, self.rows)
            .with(metric::TRACE_SKIPPED_ROWS, self.skipped)
            .with(metric::TRACE_CONTEXT_TOKENS, self.context_tokens)
            .with(metric::TRACE_OUTPUT_TOKENS, self.output_tokens)
            .with(metric::TRACE_SECONDS, self.has_timestamps.then_some(self.span_seconds))
    }

    pub fn rows(&self, seed: u64) -> Result<Rows> {
        let count = self.rows;
        let mean_gap = self.span_seconds / (self.rows - 1).max(1) as f64;
        let rows = if self.tables.is_empty() { self.shuffled(seed) } else { self.streamed()? };
        Ok(Box::new(rows.zip(0..).map(move |(row, number)| {
            let row = row?;
            // Without a gap between cycles, a short trace would come faster than it was recorded.
            let gap_seconds = if number % count == 0 { mean_gap } else { row.gap_seconds };
            Ok(Row { gap_seconds, ends_cycle: (number + 1) % count == 0, ..row })
        })))
    }

    fn shuffled(&self, seed: u64) -> Rows {
        let all = self.conversations.clone();
        let count = self.conversations.len() as u64;
        let order = (0..).flat_map(move |cycle| {
            let shuffle = Permutation::new(count, seed::derive(seed, cycle));
            (0..count).map(move |place| shuffle.at(place) as usize)
        });
        Box::new(order.flat_map(move |number| all[number].clone()).map(Ok))
    }

    /// The thread ends when its rows are dropped.
    fn streamed(&self) -> Result<Rows> {
        let (sender, rows) = mpsc::sync_channel(ROWS_AHEAD);
        let paths = self.tables.clone();
        let count = self.rows;
        let cycle = move |sender: &mpsc::SyncSender<Result<Row>>| {
            let mut sent = 0;
            for path in &paths {
                read_table(Text::open(path)?, |row| {
                    let Ok(row) = row else { return Ok(()) };
                    sent += 1;
                    sender.send(Ok(row)).map_err(|_| Error::interrupted())
                })?;
            }
            if sent == count { Ok(()) } else { Err(Error::failed("its length differs")) }
        };
        let thread = std::thread::Builder::new().name("trace".into()).spawn(move || {
            let error = std::iter::repeat_with(|| cycle(&sender)).find_map(Result::err);
            let changed =
                |error| Error::failed(format!("the trace changed during the run: {error}"));
            error.map(|error| sender.send(Err(changed(error))))
        });
        thread.map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?;
        Ok(Box::new(rows.into_iter()))
    }
}

/// Hands each row to `note`, and tells whether the file has conversations. If so, it adds to `conversations`.
pub fn read_file(
    path: &Path,
    most_conversations: u64,
    conversations: &mut Vec<Vec<Row>>,
    note: impl FnMut(Result<Row, Skip>) -> Result<()>,
) -> Result<bool> {
    let text = Text::open(path)?;
    let has_conversations = text.is_json() && !mooncake::is_its(&text);
    let read = match has_conversations {
        true => sharegpt::read(text, most_conversations, conversations, note),
        false => read_table(text, note),
    };
    read.map(|()| has_conversations).map_err(|error| error.within(path.display()))
}

pub(super) fn list_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries = std::fs::read_dir(path).map_err(|e| refusal(Operation::Open, path, &e))?;
        let is_trace = |file: &PathBuf| {
            let hidden =
                file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            let known = |found: &std::ffi::OsStr| {
                EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known))
            };
            !hidden && file.extension().is_some_and(known)
        };
        let mut found: Vec<PathBuf> =
            entries.flatten().map(|entry| entry.path()).filter(is_trace).collect();
        if found.is_empty() {
            return Err(Error::input(format!("{} holds no .csv or .json file", path.display())));
        }
        found.sort();
        files.extend(found);
    }
    Ok(files)
}
