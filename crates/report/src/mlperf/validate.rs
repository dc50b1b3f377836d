//! Whether results are whole, add up, and keep the rules.

use super::{MISMATCH, is_imported, mismatch};
use crate::Collection;
use crate::terminal::printable;
use crate::words::{division_words, status_word};
use feedbench_core::record::{Outcome, Phase, Record, Severity, Status};
use feedbench_core::stats::{mean, ratio};
use serde::Serialize;

const EXACT: f64 = 1e-6;

#[derive(Serialize)]
struct Finding {
    rule: String,
    message: String,
}

#[derive(Serialize)]
struct Verdict {
    source: String,
    benchmark: String,
    parameters: Option<&'static str>,
    failures: Vec<Finding>,
    /// What only the OPEN division allows.
    open: Vec<Finding>,
    /// The rules of which the result tells too little.
    unchecked: Vec<String>,
}

#[derive(Serialize)]
pub struct Validation {
    schema: u32,
    pub is_valid: bool,
    results: Vec<Verdict>,
    /// Files that could not be read.
    problems: Vec<String>,
}

/// The headline figures of one of feedbench's records, from its phases.
fn recomputed(record: &Record) -> Vec<(String, Option<f64>)> {
    let over = |kind: &str, figure: &dyn Fn(&Phase) -> Option<f64>| {
        let own = record.phases.iter().filter(|phase| phase.counted && phase.kind == kind);
        mean(&own.filter_map(figure).collect::<Vec<_>>())
    };
    let named =
        |kind: &str, name: &str| (name.to_string(), over(kind, &|phase| phase.metrics.get(name)));
    match (record.workload.as_str(), record.command.as_str()) {
        ("training", "run") => {
            let kind = if record.plan["duration_seconds"].is_null() { "epoch" } else { "run" };
            let nominal = record
                .metrics
                .get("samples_per_second")
                .zip(record.plan["dataset"]["record_bytes"].as_f64())
                .map(|(rate, bytes)| rate * bytes);
            vec![
                named(kind, "au_percent"),
                named(kind, "samples_per_second"),
                ("nominal_bytes_per_second".into(), nominal),
            ]
        }
        ("checkpointing", "run") => {
            let bytes = record.metrics.get("checkpoint_bytes");
            let of = |kind: &str| {
                let seconds = over(kind, &|phase| Some(phase.seconds));
                [
                    (format!("{kind}_seconds"), seconds),
                    (
                        format!("{kind}_bytes_per_second"),
                        bytes.zip(seconds).and_then(|(bytes, seconds)| ratio(bytes, seconds)),
                    ),
                    (
                        format!("{kind}_rank0_bytes_per_second"),
                        over(kind, &|phase| ratio(bytes?, phase.metrics.get("rank0_seconds")?)),
                    ),
                ]
            };
            ["write", "read"].into_iter().flat_map(of).collect()
        }
        ("kvcache", "run") if record.trials.is_empty() => {
            let columns = (1..=3).flat_map(|option| {
                ["tokens_per_second", "read_bytes_per_second", "write_bytes_per_second"]
                    .map(|name| (option, name))
            });
            let of = |(option, name): (u8, &str)| {
                let figure = |trial: &Phase| {
                    trial
                        .metrics
                        .get(name)
                        .filter(|_| trial.metrics.get("option") == Some(option.into()))
                };
                (format!("option{option}_{name}"), over("trial", &figure))
            };
            columns.map(of).collect()
        }
        ("vectordb", "run") => {
            let own = record.phases.iter().filter(|run| {
                run.counted && run.metrics.get("search_list") == record.metrics.get("search_list")
            });
            let rates: Vec<(f64, f64)> = own
                .filter(|run| run.kind == "run")
                .filter_map(|run| Some((run.metrics.get("queries_per_second")?, run.seconds)))
                .collect();
            let answered = rates.iter().map(|(rate, seconds)| rate * seconds).sum();
            vec![(
                "queries_per_second".into(),
                ratio(answered, rates.iter().map(|run| run.1).sum()),
            )]
        }
        _ => Vec::new(),
    }
}

fn verdict(source: &str, record: &Record) -> Verdict {
    let finding = |rule: &str, message: String| Finding { rule: rule.into(), message };
    let (mut failures, mut open) = (Vec::new(), Vec::new());
    if record.status != Status::Completed {
        failures.push(finding("completed", format!("it is {}", status_word(record))));
    } else if !is_imported(record) {
        let has_headline =
            recomputed(record).iter().any(|(name, _)| record.metrics.get(name).is_some());
        if has_headline && record.phases.is_empty() {
            failures.push(finding(MISMATCH, "it has figures, and no phases".into()));
        }
        let found = recomputed(record)
            .into_iter()
            .filter_map(|(name, value)| mismatch(&name, record.metrics.get(&name), value, EXACT));
        failures.extend(found.map(|message| finding(MISMATCH, message)));
    }
    let noted = record.warnings.iter().filter(|warning| warning.code == MISMATCH);
    failures.extend(
        noted.map(|warning| finding(MISMATCH, warning.message.trim_end_matches('.').into())),
    );
    for departure in record.conformance.iter().flat_map(|found| &found.departures) {
        if departure.severity == Severity::Open { &mut open } else { &mut failures }
            .push(finding(&departure.rule, departure.message.clone()));
    }
    let checks = record.conformance.iter().flat_map(|found| &found.checks);
    Verdict {
        source: source.into(),
        benchmark: [
            &record.workload,
            &record.command,
            record.plan["model"].as_str().unwrap_or_default(),
        ]
        .join(" ")
        .trim_end()
        .into(),
        parameters: division_words(record),
        unchecked: checks
            .filter(|check| check.outcome == Outcome::Unknown)
            .map(|check| check.rule.clone())
            .collect(),
        failures,
        open,
    }
}

impl Validation {
    pub fn of(collection: &Collection) -> Self {
        let results: Vec<Verdict> =
            collection.entries.iter().map(|entry| verdict(&entry.source, &entry.record)).collect();
        let is_valid = collection.problems.is_empty()
            && results.iter().all(|result| result.failures.is_empty());
        Self { schema: 1, is_valid, results, problems: collection.problems.clone() }
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for Verdict { source, benchmark, parameters, failures, open, unchecked } in &self.results {
            let (word, parameters) = (
                if failures.is_empty() { "ok" } else { "FAILS" },
                parameters.map(|words| format!(", {words}")),
            );
            lines.push(format!("{word:<7}{source}: {benchmark}{}", parameters.unwrap_or_default()));
            lines.extend(
                failures.iter().map(|found| format!("         {}: {}", found.rule, found.message)),
            );
            lines.extend(open.iter().map(|found| format!("         OPEN only: {}", found.message)));
            lines.extend(
                (!unchecked.is_empty())
                    .then(|| format!("         not checked: {}", unchecked.join(", "))),
            );
        }
        lines.extend(self.problems.iter().map(|problem| format!("FAILS  {problem}")));
        printable(&(lines.join("\n") + "\n"))
    }
}
