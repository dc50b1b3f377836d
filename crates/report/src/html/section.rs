//! What the page says of one result, in the order in which it is read.

use super::Definition;
use crate::Entry;
use crate::charts::{Plot, Stack};
use crate::gpu::link_chart;
use crate::limits;
use crate::summary::{self, Block, Summary};
use crate::words::{division_words, status_word};
use feedbench_core::metric::{Metric, Unit};
use feedbench_core::record::{Host, Outcome, Record};
use feedbench_core::units::{show_seconds, show_size};
use serde::Serialize;

#[derive(Serialize)]
pub struct Card {
    value: String,
    pub definition: Definition,
}

#[derive(Serialize)]
struct Figure {
    name: String,
    /// What a card calls it.
    label: Option<&'static str>,
    value: String,
    definition: String,
}

#[derive(Serialize)]
struct Rule<'a> {
    requirement: &'a str,
    outcome: Outcome,
    departures: Vec<String>,
}

#[derive(Serialize)]
struct Limit<'a> {
    subject: &'a str,
    cause: &'static str,
    evidence: &'a str,
    advice: &'a str,
}

type Rows = Vec<(String, String)>;

/// A stretch of the summary.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Figures {
    Facts(Rows),
    Grid(Vec<Vec<String>>),
}

fn figures(blocks: Vec<Block>) -> Vec<Figures> {
    let mut all = Vec::new();
    for block in blocks {
        match (block, all.last_mut()) {
            (Block::Row { label, value }, Some(Figures::Facts(rows))) => rows.push((label, value)),
            (Block::Row { label, value }, _) => all.push(Figures::Facts(vec![(label, value)])),
            (Block::Table { mut rows, is_on_page: true, .. }, _) => {
                rows.retain(|row| !row.iter().all(String::is_empty));
                all.push(Figures::Grid(rows));
            }
            _ => {}
        }
    }
    all
}

#[derive(Serialize)]
pub struct Section<'a> {
    pub title: String,
    status: &'static str,
    started: String,
    error: Option<&'a str>,
    answer: String,
    pub cards: Vec<Card>,
    limits: Vec<Limit<'a>>,
    probes: Vec<Vec<String>>,
    next_commands: Vec<String>,
    figures: Vec<Figures>,
    stacks: Vec<Stack>,
    warnings: Vec<String>,
    division: Option<&'static str>,
    rules: Vec<Rule<'a>>,
    plots: Vec<Plot>,
    metrics: Vec<Figure>,
    hosts: Vec<Rows>,
    command: String,
    source: &'a str,
    version: &'a str,
}

fn host_rows(host: &Host) -> Rows {
    let size = |bytes: Option<u64>| bytes.map_or("unknown".into(), |bytes| show_size(bytes as f64));
    let mut rows = vec![
        ("Host".into(), format!("{}, Linux {} on {}", host.name, host.kernel, host.architecture)),
        (
            "Processors".into(),
            format!(
                "{} of {}",
                host.usable_cpus,
                host.cpu_model.as_deref().unwrap_or("an unknown model")
            ),
        ),
        ("Memory".into(), size(host.memory_limit_bytes.or(host.memory_bytes))),
    ];
    rows.extend(summary::hosts::share(host).map(|share| ("Share".into(), share)));
    let clock = host.clock_offset_seconds.zip(host.clock_uncertainty_seconds);
    rows.extend(clock.filter(|&(_, error)| error > 0.0).map(|(offset, error)| {
        let side = if offset < 0.0 { "behind" } else { "ahead of" };
        let error = show_seconds(error);
        ("Clock".into(), format!("{} ± {error} {side} rank 0's", show_seconds(offset.abs())))
    }));
    rows.extend(
        host.engine
            .iter()
            .map(|engine| ("Engine".into(), format!("{}: {}", engine.name, engine.reason))),
    );
    rows.extend(host.mounts.iter().map(|mount| {
        let free = size(mount.free_bytes);
        let total = size(mount.total_bytes);
        let place = format!("{} on {} at {}", mount.filesystem, mount.source, mount.mount_point);
        ("Mount".into(), format!("{place}, {free} of {total} free ({})", mount.options))
    }));
    rows
}

pub fn minute(record: &Record) -> String {
    record.started_at.get(..16).unwrap_or(&record.started_at).replace('T', " ")
}

/// So that no line breaks between a number and its unit.
fn with_units_attached(sentence: &str) -> String {
    let is_number = |word: &str| word.chars().all(|c| c.is_ascii_digit() || ",.".contains(c));
    let words =
        sentence.split(' ').flat_map(|word| [word, if is_number(word) { "\u{a0}" } else { " " }]);
    words.collect::<String>().trim().into()
}

impl<'a> Section<'a> {
    pub fn of(entry: &'a Entry) -> Self {
        let Entry { record, description, .. } = entry;
        let cards = description.cards(record);
        let card = |&(label, metric): &(&str, Metric)| {
            let value = record.metrics.shown(metric)?;
            Some(Card { value, definition: Definition::of(entry, label, metric) })
        };
        let figure = |name: &str| {
            let metric = description.metric(name);
            let unit = metric.map_or(Unit::Number, |metric| metric.unit);
            Figure {
                name: name.into(),
                label: cards.iter().find(|card| card.1.key() == name).map(|card| card.0),
                value: record
                    .metrics
                    .named(name)
                    .map_or("unknown".into(), |value| unit.show(value)),
                definition: metric.map_or("", |metric| metric.definition).replace('`', ""),
            }
        };
        let rules = record.conformance.iter().flat_map(|conformance| {
            conformance.checks.iter().map(|check| {
                let departures =
                    conformance.departures.iter().filter(|departure| departure.rule == check.rule);
                let departures = departures
                    .map(|departure| format!("{}; {}", departure.message, departure.remedy))
                    .collect();
                Rule { requirement: &check.requirement, outcome: check.outcome, departures }
            })
        });
        let limits = record.limits.iter().map(|limit| Limit {
            subject: &limit.subject,
            cause: limits::label(limit.cause),
            evidence: &limit.evidence,
            advice: &limit.advice,
        });
        let kind = entry.kind();
        let summary = Summary::of(record, *description);
        let answer = summary.as_ref().map(Summary::sentence).unwrap_or_default();
        let stacks = description.stacks(record).into_iter().chain([link_chart(record)]);
        let plots = description.plots(record).into_iter().chain(limits::working_sets(record));
        // The reference notes neither its time zone, nor its command, nor much of its hosts.
        let is_own = !record.is_imported();
        let zone = if is_own { " UTC" } else { "" };
        Self {
            title: record
                .systemname
                .as_ref()
                .map_or(kind.clone(), |name| format!("{name}: {kind}")),
            status: status_word(record),
            started: format!("{}{zone}, {}", minute(record), show_seconds(record.elapsed_seconds)),
            error: record.error.as_deref(),
            answer: with_units_attached(&crate::terminal::printable(&answer)),
            stacks: stacks.filter(|stack| !stack.is_empty()).collect(),
            cards: cards.iter().filter_map(card).collect(),
            limits: limits.collect(),
            probes: limits::probe_table(record),
            next_commands: summary.as_ref().map(|it| it.next_commands.clone()).unwrap_or_default(),
            figures: figures(summary.map(|summary| summary.blocks).unwrap_or_default()),
            warnings: crate::warnings::messages_of(&record.warnings),
            division: division_words(record),
            rules: rules.collect(),
            plots: if is_own { plots.collect() } else { Vec::new() },
            metrics: record.metrics.names().map(figure).collect(),
            hosts: record.hosts.iter().filter(|_| is_own).map(host_rows).collect(),
            command: record.repeating_command(),
            source: &entry.source,
            version: &record.version,
        }
    }
}
