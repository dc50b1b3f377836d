//! BurstGPT's and Azure's tables: a row for each request, with its tokens and perhaps its time.

use super::text::{Text, plain};
use super::{LATEST_TIME, Row, Skip, advance};
use crate::kvcache::plan::MOST_TOKENS;
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result, stats};
use std::io::{BufRead, Read};
use std::ops::Range;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Titles and notes may stand above the header.
const LAST_HEADER_LINE: usize = 50;
/// The years 2000 to 2099, as spreadsheets number their days.
const SERIAL_DATES: Range<f64> = 36_526.0..73_051.0;
/// As days, this is over an hour between requests; as seconds, twenty requests in each.
const SHORT_GAP: f64 = 0.05;
const SHOWN_CHARACTERS: usize = 40;

struct Header {
    line: u64,
    separator: u8,
    columns: usize,
    /// Some time has a decimal comma, so points can only group thousands.
    decimal_comma: bool,
    timestamp: Option<usize>,
    /// The column's name says that its numbers are seconds.
    has_unit: bool,
    context: usize,
    output: usize,
}

fn records<R: Read>(separator: u8, from: R) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(from)
}

impl Header {
    fn find(head: &str) -> Result<Self> {
        let mut lines = head.lines().take(LAST_HEADER_LINE).zip(1..);
        let found = lines.find_map(|(text, line)| {
            SEPARATORS.iter().find_map(|&separator| Self::parse(text, line, separator))
        });
        found.unwrap_or_else(|| {
            let (text, line) = head.lines().zip(1..).find(|(text, _)| !text.trim().is_empty()).unwrap_or(("", 1));
            Err(Error::input(format!(
                "line {line}: expected a header with 'Request tokens' and 'Response tokens', or JSON, and found '{}'",
                shortened(text)
            )))
        })
    }

    fn parse(text: &str, line: u64, separator: u8) -> Option<Result<Self>> {
        let names: Vec<String> =
            records(separator, text.as_bytes()).records().next()?.ok()?.iter().map(plain).collect();
        let columns = |wanted: &[&str]| -> Vec<usize> {
            (0..names.len()).filter(|&place| wanted.contains(&names[place].as_str())).collect()
        };
        let [times, contexts, outputs] = [
            &["timestamp", "timestamps", "timestampseconds"][..],
            &["requesttokens", "contexttokens"],
            &["responsetokens", "generatedtokens"],
        ]
        .map(columns);
        let context = *contexts.first()?;
        let output = *outputs.first()?;
        Some(match times.len().max(contexts.len()).max(outputs.len()) {
            1 => Ok(Self {
                line,
                separator,
                columns: names.len(),
                decimal_comma: false,
                timestamp: times.first().copied(),
                has_unit: times.iter().any(|&place| names[place] != "timestamp"),
                context,
                output,
            }),
            _ => Err(Error::input(format!("line {line}: a column is there twice; keep one"))),
        })
    }

    /// A spreadsheet saves a date without its format as a number of days.
    fn refuse_serial_dates(&self, head: &str) -> Result<()> {
        let Some(column) = self.timestamp.filter(|_| !self.has_unit) else { return Ok(()) };
        let time_of = |record: csv::StringRecord| {
            parse_time(record.get(column)?.trim(), self.decimal_comma, self.separator)
        };
        let mut rows = records(self.separator, head.as_bytes());
        let times: Vec<f64> = rows.records().flatten().filter_map(time_of).collect();
        let gaps: Vec<f64> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let has_decimals = times.iter().any(|time| time.fract() != 0.0);
        let is_dense = stats::median(&gaps).is_some_and(|gap| gap < SHORT_GAP);
        match times.first().filter(|first| SERIAL_DATES.contains(first) && has_decimals && is_dense)
        {
            Some(first) => Err(Error::input(format!(
                "Timestamp {first} looks like a spreadsheet's serial date, which counts days; save the \
                 column as ISO dates, or call it 'Timestamp (seconds)' if it has seconds"
            ))),
            None => Ok(()),
        }
    }

    /// Whether the row stops early, in a number that is used.
    fn may_be_cut(&self, record: &csv::StringRecord) -> bool {
        let used = [self.timestamp, Some(self.context), Some(self.output)];
        record.len() < self.columns && used.contains(&Some(record.len() - 1))
    }

    /// `clock` is the latest time so far.
    fn row(&self, record: &csv::StringRecord, clock: &mut Option<f64>) -> Result<Row, String> {
        let tokens = |column: usize, name: &str, least: u64| {
            let text = record.get(column).unwrap_or_default().trim();
            match parse_tokens(text) {
                Some(count) if (least..=MOST_TOKENS).contains(&count) => Ok(count as u32),
                _ => Err(format!(
                    "{name} is '{}', not a count from {least} to {}",
                    shortened(text),
                    show_count(MOST_TOKENS)
                )),
            }
        };
        let context_tokens = tokens(self.context, "Request tokens", 1)?;
        let output_tokens = tokens(self.output, "Response tokens", 0)?;
        if record.iter().skip(self.columns).any(|field| !field.trim().is_empty()) {
            return Err(format!("it has {} fields, and the header {}", record.len(), self.columns));
        }
        let mut gap_seconds = 0.0;
        if let Some(text) =
            self.timestamp.map(|column| record.get(column).unwrap_or_default().trim())
        {
            let time = parse_time(text, self.decimal_comma, self.separator);
            let time = time.ok_or_else(|| {
                format!("Timestamp is '{}', not seconds or an ISO date", shortened(text))
            })?;
            gap_seconds = advance(clock, time)?;
        }
        Ok(Row { gap_seconds, context_tokens, output_tokens, ..Row::default() })
    }
}

fn shortened(text: &str) -> String {
    let more = if text.chars().count() > SHOWN_CHARACTERS { "…" } else { "" };
    text.chars().take(SHOWN_CHARACTERS).chain(more.chars()).collect()
}

/// The digits of "1,234" or "1 234 567", whatever stands between the thousands.
fn ungrouped(text: &str) -> Option<String> {
    let groups: Vec<&str> =
        text.split([',', '.', ' ', '\'', '’', '_', '\u{a0}', '\u{202f}']).collect();
    let in_threes =
        (1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|group| group.len() == 3);
    (in_threes && !text.starts_with('0')).then(|| groups.concat())
}

/// A count has no decimals, so three digits after a point are thousands.
fn parse_tokens(text: &str) -> Option<u64> {
    text.parse().ok().or_else(|| ungrouped(text)?.parse().ok()).or_else(|| {
        let number: f64 = text.trim_matches('"').replace(',', ".").parse().ok()?;
        (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
    })
}

/// Where commas do not separate the columns, a lone one marks the decimals.
fn parse_time(text: &str, decimal_comma: bool, separator: u8) -> Option<f64> {
    let plain = |text: &str| text.parse().ok().filter(|time: &f64| time.abs() <= LATEST_TIME);
    if let Some(digits) = ungrouped(text).filter(|_| decimal_comma && !text.contains(',')) {
        return plain(&digits);
    }
    let with_decimals = |mark: char| {
        let (whole, decimals) =
            text.rsplit_once(mark).filter(|(whole, _)| !whole.contains(mark))?;
        plain(&format!("{}.{decimals}", ungrouped(whole).unwrap_or(whole.into())))
    };
    let date = || {
        let time: jiff::Timestamp = text.parse().or_else(|_| format!("{text}Z").parse()).ok()?;
        Some(time.as_duration().as_secs_f64())
    };
    plain(text)
        .or_else(|| with_decimals(',').filter(|_| separator != b','))
        .or_else(|| with_decimals('.'))
        .or_else(|| plain(&ungrouped(text)?))
        .or_else(|| with_decimals(','))
        .or_else(date)
}

pub fn read(mut text: Text, mut each: impl FnMut(Result<Row, Skip>) -> Result<()>) -> Result<()> {
    if text.head.trim().is_empty() {
        return Ok(());
    }
    let mut header = Header::find(&text.head)?;
    header.decimal_comma = header.separator != b','
        && records(header.separator, text.head.as_bytes()).records().flatten().skip(1).any(
            |record| {
                let time =
                    header.timestamp.and_then(|column| record.get(column)).unwrap_or_default();
                time.rsplit_once(',')
                    .is_some_and(|(_, rest)| rest.trim().len() != 3 && !rest.contains('.'))
            },
        );
    header.refuse_serial_dates(&text.head)?;
    let clock = &mut None;
    let unreadable = |error: &dyn std::fmt::Display| Error::input(error.to_string());
    for _ in 0..header.line {
        text.stream.skip_until(b'\n').map_err(|error| unreadable(&error))?;
    }
    let mut reader = records(header.separator, text.stream.chain(&b"\n"[..]));
    let mut record = csv::StringRecord::new();
    let explain = |error: csv::Error| match error.kind() {
        csv::ErrorKind::Utf8 { pos: Some(position), .. } => {
            feedbench_plan::syntax::encoding_error(header.line + position.line())
        }
        _ => unreadable(&error),
    };
    while reader.read_record(&mut record).map_err(explain)? {
        text.length.reset();
        let is_blank = |field: &str| {
            field.trim_matches(|c: char| c.is_whitespace() || c.is_control()).is_empty()
        };
        if record.iter().all(is_blank) {
            continue;
        }
        // The record's own position is that of any blank lines before it, so count back from its end.
        let breaks = record.as_slice().matches('\n').count() as u64;
        let ends_in_quote = record.as_slice().ends_with('\n');
        let line = header.line + reader.position().line() - breaks - u64::from(!ends_in_quote);
        if ends_in_quote || breaks > 0 && record.len() != header.columns {
            return Err(Error::input(format!("line {line}: a quote is never closed")));
        }
        // The line end that was added above is reached only if the file has none of its own.
        let is_cut = reader.get_ref().get_ref().1.is_empty() && header.may_be_cut(&record);
        let row = if is_cut { Err("it is cut short".into()) } else { header.row(&record, clock) };
        each(row.map_err(|why| format!("line {line}: {why}")))?;
    }
    Ok(())
}
