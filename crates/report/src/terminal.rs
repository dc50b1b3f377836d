//! A record as a few lines of plain text: the answer first, then the figures behind it.

use crate::Description;
use crate::summary::{Block, Summary};
use feedbench_core::record::{Division, Limit, Record};

const WIDTH: usize = 96;
const LABEL_WIDTH: usize = 14;

/// File names can hold escape sequences, which a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

pub fn render(record: &Record, description: &dyn Description) -> String {
    let Some(mut summary) = Summary::of(record, description) else { return String::new() };
    add_limits(&mut summary);
    add_rules(&mut summary);
    if !record.warnings.is_empty() {
        summary.gap();
        summary.line("Warnings");
        crate::warnings::messages_of(&record.warnings)
            .iter()
            .for_each(|message| summary.bullet(message));
    }
    if !summary.next_commands.is_empty() {
        summary.gap();
        summary.line("For figures to decide on:");
        for command in summary.next_commands.clone() {
            summary.line(format!("  {command}"));
        }
    }
    let mut lines: Vec<String> = [summary.answer.as_str()]
        .into_iter()
        .chain(summary.caveat)
        .filter(|line| !line.is_empty())
        .map(String::from)
        .collect();
    for block in [&Block::Gap].into_iter().chain(&summary.blocks) {
        match block {
            Block::Gap if lines.last().is_none_or(String::is_empty) => {}
            Block::Gap => lines.push(String::new()),
            Block::Text { lead, text } => wrap(lead, text, &mut lines),
            Block::Row { label, value } => {
                wrap(&format!("  {label:LABEL_WIDTH$}"), value, &mut lines)
            }
            Block::Table { rows, left, .. } => align(rows, *left, &mut lines),
        }
    }
    lines.pop_if(|line| line.is_empty());
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// The result in one sentence, which is empty if nothing was measured.
pub fn answer(record: &Record, description: &dyn Description) -> String {
    Summary::of(record, description)
        .map(|summary| printable(&summary.sentence()))
        .unwrap_or_default()
}

fn add_limits(summary: &mut Summary) {
    let limits = &summary.record.limits;
    if limits.is_empty() {
        return;
    }
    summary.gap();
    summary.line("What limited it");
    for alike in limits.chunk_by(|a, b| a.advice == b.advice) {
        for Limit { subject, cause, evidence, .. } in alike {
            summary.bullet(&format!("{subject}: {}. {evidence}", crate::limits::label(*cause)));
        }
        summary.wrap("    ", &alike[0].advice);
    }
}

fn add_rules(summary: &mut Summary) {
    let Some(conformance) = &summary.record.conformance else { return };
    summary.gap();
    if let Some(why) = conformance.plainly_custom().filter(|_| !summary.record.has_requirement()) {
        return summary
            .wrap("", &format!("MLPerf Storage rules: custom work, since {}.", why.message));
    }
    summary.line(match conformance.parameters {
        Division::Closed => "MLPerf Storage rules: CLOSED parameters kept (not an official result)",
        Division::Open => "MLPerf Storage rules: OPEN parameters (not an official result)",
        Division::Custom => "MLPerf Storage rules: custom parameters",
    });
    for departure in &conformance.departures {
        summary.bullet(&format!("{}; {}", departure.message, departure.remedy));
    }
}

/// The text as lines of the terminal's width, the first of them behind `lead`.
pub(crate) fn wrapped(lead: &str, text: &str) -> String {
    let mut lines = Vec::new();
    wrap(lead, text, &mut lines);
    lines.join("\n") + "\n"
}

fn wrap(lead: &str, text: &str, lines: &mut Vec<String>) {
    let indent = lead.chars().count();
    let mut line = lead.to_string();
    // A command stays on one line, so that it can be pasted.
    let mut is_code = false;
    let is_break = |c: char| {
        is_code ^= c == '`';
        c == ' ' && !is_code
    };
    for word in text.split(is_break) {
        let length = line.chars().count();
        if length > indent && length + word.chars().count() > WIDTH {
            lines.push(line.trim_end().into());
            line = " ".repeat(indent);
        }
        line += word;
        line.push(' ');
    }
    lines.push(line.trim_end().into());
}

/// Aligns the first `left` columns to the left, and the others to the right.
fn align(rows: &[Vec<String>], left: usize, lines: &mut Vec<String>) {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).filter_map(width).collect();
    for row in rows {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            if column < left { format!("  {cell:width$}") } else { format!("  {cell:>width$}") }
        });
        lines.push(cells.collect::<String>().replace('\n', " ").trim_end().into());
    }
}
