//! Whether results are whole, add up, and keep the rules.

use crate::mismatch;
use feedbench_core::metric::Metric;
use feedbench_core::record::{Code, Outcome, Phase, Record, Severity, Status};
use feedbench_core::stats::{mean, ratio};
use feedbench_plan::rules::Round;
use feedbench_report::Collection;
use feedbench_report::terminal::printable;
use feedbench_report::words::{division_words, status_word};
use feedbench_workloads::{checkpointing, description_of, kvcache, training, vectordb};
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
    /// The round whose rules it was held against.
    round: String,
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
fn recomputed(record: &Record) -> Vec<(Metric, Option<f64>)> {
    let over = |kind: &str, figure: &dyn Fn(&Phase) -> Option<f64>| {
        let own = record.phases_of(kind).filter(|phase| phase.counted);
        mean(&own.filter_map(figure).collect::<Vec<_>>())
    };
    match (record.workload.as_str(), record.command.as_str()) {
        ("training", "run") => {
            use training::metric::{AU_PERCENT, NOMINAL_BYTES_PER_SECOND, SAMPLES_PER_SECOND};
            let kind = if record.plan["duration_seconds"].is_null() { "epoch" } else { "run" };
            let of_phases = |metric| (metric, over(kind, &|phase| phase.metrics.get(metric)));
            let bytes = record.plan["dataset"]["record_bytes"].as_f64();
            let nominal =
                record.metrics.get(SAMPLES_PER_SECOND).zip(bytes).map(|(rate, bytes)| rate * bytes);
            vec![
                of_phases(AU_PERCENT),
                of_phases(SAMPLES_PER_SECOND),
                (NOMINAL_BYTES_PER_SECOND, nominal),
            ]
        }
        ("checkpointing", "run") => {
            use checkpointing::metric::{
                CHECKPOINT_BYTES, OfDirection, RANK0_SECONDS, READS, WRITES,
            };
            let bytes = record.metrics.get(CHECKPOINT_BYTES);
            let figures = |of: OfDirection| {
                let seconds = over(of.kind, &|phase| Some(phase.seconds));
                let by_rank0 =
                    over(of.kind, &|phase| ratio(bytes?, phase.metrics.get(RANK0_SECONDS)?));
                [
                    (of.seconds, seconds),
                    (
                        of.bytes_per_second,
                        bytes.zip(seconds).and_then(|(bytes, seconds)| ratio(bytes, seconds)),
                    ),
                    (of.rank0_bytes_per_second, by_rank0),
                ]
            };
            [WRITES, READS].into_iter().flat_map(figures).collect()
        }
        ("kvcache", "run") if record.trials.is_empty() => {
            use kvcache::metric::{COLUMNS, OPTIONS};
            let [tokens, read, written, _] = COLUMNS;
            let rates = OPTIONS
                .into_iter()
                .flat_map(|prefix| [tokens, read, written].map(|rate| rate.behind(prefix)));
            rates.map(|rate| (rate, mean(&description_of(record).repeats(record, rate)))).collect()
        }
        ("vectordb", "run") => {
            use vectordb::metric::{QUERIES_PER_SECOND, SEARCH_LIST};
            let list = record.metrics.get(SEARCH_LIST);
            let own = record
                .phases_of("run")
                .filter(|run| run.counted && run.metrics.get(SEARCH_LIST) == list);
            let rates: Vec<(f64, f64)> = own
                .filter_map(|run| Some((run.metrics.get(QUERIES_PER_SECOND)?, run.seconds)))
                .collect();
            let answered = rates.iter().map(|(rate, seconds)| rate * seconds).sum();
            vec![(QUERIES_PER_SECOND, ratio(answered, rates.iter().map(|run| run.1).sum()))]
        }
        _ => Vec::new(),
    }
}

fn verdict(source: &str, record: &Record) -> Verdict {
    let finding = |rule: &str, message: String| Finding { rule: rule.into(), message };
    let mut failures = Vec::new();
    let mut open = Vec::new();
    if record.status != Status::Completed {
        failures.push(finding("completed", format!("it is {}", status_word(record))));
    } else if !record.is_imported() {
        let has_headline =
            recomputed(record).iter().any(|&(name, _)| record.metrics.get(name).is_some());
        if has_headline && record.phases.is_empty() {
            failures
                .push(finding(Code::DoesNotAddUp.name(), "it has figures, and no phases".into()));
        }
        let found = recomputed(record).into_iter().filter_map(|(name, value)| {
            mismatch(&name.key(), record.metrics.get(name), value, EXACT)
        });
        failures.extend(found.map(|message| finding(Code::DoesNotAddUp.name(), message)));
    }
    let noted = record.warnings.iter().filter(|warning| warning.code == Code::DoesNotAddUp);
    failures.extend(noted.map(|warning| {
        finding(Code::DoesNotAddUp.name(), warning.message.trim_end_matches('.').into())
    }));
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
        round: record.plan["round"].as_str().unwrap_or(Round::V3.name()).into(),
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
        for verdict in &self.results {
            let Verdict { source, benchmark, round, parameters, failures, open, unchecked } =
                verdict;
            let word = if failures.is_empty() { "ok" } else { "FAILS" };
            let parameters = parameters.map(|words| format!(", {words} of {round}"));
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
