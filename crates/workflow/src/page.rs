//! The workflow's part of its report, which stands above the results.

use crate::output::ARTIFACTS;
use crate::state::{Command, Outcome, State};
use feedbench_core::units::{show_seconds, show_size};
use minijinja::{Environment, Value, context};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Of each output's start, and of its end.
const MOST_BYTES_SHOWN: u64 = 16 << 10;
const ALL_BYTES_SHOWN: u64 = 4 << 20;
const MOST_ARTIFACTS: usize = 500;

fn link(path: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');
    utf8_percent_encode(path, RESERVED).to_string()
}

/// Without colours, and with only the last of the lines that a terminal would have overwritten.
fn readable(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let mut parts = text.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    let rest = parts
        .map(|part| part.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |parts| parts.1));
    let text: String = std::iter::once(first).chain(rest).collect();
    let lines = text
        .lines()
        .map(|line| line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default());
    lines
        .collect::<Vec<_>>()
        .join("\n")
        .replace(|c: char| c.is_control() && !"\n\t".contains(c), "\u{fffd}")
}

fn output(path: &Path, half: u64) -> std::io::Result<String> {
    let file = File::open(path)?;
    let len = file.metadata()?.len();
    let part = |start: u64, len: u64| {
        let mut bytes = vec![0; len as usize];
        file.read_exact_at(&mut bytes, start).map(|()| readable(&bytes))
    };
    if len <= 2 * half {
        return part(0, len);
    }
    Ok(format!(
        "{}\n\n[{} more in the file]\n\n{}",
        part(0, half)?,
        show_size((len - 2 * half) as f64),
        part(len - half, half)?
    ))
}

/// HTML in which all that is the user's is escaped.
pub fn render(state: &State, config: &str, folder: &Path) -> String {
    let commands: usize = state.steps.iter().map(|step| step.commands.len()).sum();
    let half = MOST_BYTES_SHOWN.min(ALL_BYTES_SHOWN / 2 / commands.max(1) as u64);
    let command = |command: &Command| {
        let output = output(&folder.join(&command.output), half).unwrap_or_default();
        context! { text => command.cmd, code => command.err, time => show_seconds(command.elapsed), output, link => link(&command.output) }
    };
    let steps = state.steps.iter().map(|step| {
        let has_run = !matches!(step.outcome, Outcome::Waiting | Outcome::Skipped);
        context! {
            name => step.name, uses => step.uses, description => step.description, transport => step.transport, error => step.error, word => step.outcome.word(),
            class => match step.outcome { Outcome::Passed => "kept", _ if has_run => "broken", _ => "unknown" },
            time => has_run.then(|| show_seconds(step.status.elapsed)),
            commands => step.commands.iter().map(command).collect::<Vec<_>>(),
        }
    });
    let files =
        walkdir::WalkDir::new(folder.join(ARTIFACTS)).sort_by_file_name().into_iter().flatten();
    let artifacts = files.filter(|file| file.file_type().is_file()).take(MOST_ARTIFACTS).filter_map(|file| {
        let name = file.path().strip_prefix(folder).ok()?.to_string_lossy();
        Some(context! { name, link => link(&name), size => show_size(file.metadata().ok()?.len() as f64) })
    });
    let started = jiff::Timestamp::from_second(state.status.started as i64).unwrap_or_default();
    let page: Value = context! {
        workflow => state.workflow, tag => state.tag, doc => state.doc.trim(), summary => state.summary(), config,
        started => started.to_string(), time => show_seconds(state.status.elapsed),
        steps => steps.collect::<Vec<_>>(), artifacts => artifacts.collect::<Vec<_>>(),
    };
    Environment::new()
        .render_named_str("steps.html", include_str!("steps.html"), page)
        .expect("the template is valid")
}
