//! What limited one system, what it costs, and how far its figures can be trusted.

use crate::Entry;
use crate::compare::{Figure, Side};
use crate::entry::latest;
use crate::limits;
use crate::words::listed;
use feedbench_core::record::{Cause, Doubt, Limit, Warning};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    pub name: String,
    /// Each cause, with its advice.
    pub limits: Vec<(String, String)>,
    /// A few words, and then the reasons.
    pub trust: &'static str,
    pub reasons: Vec<String>,
    /// Prices, and what scaled work would come to at its full size.
    pub notes: Vec<String>,
    pub is_doubted: bool,
    pub(super) is_not_the_storage: bool,
    pub(super) may_do_more: bool,
}

/// The first warning of each kind that casts doubt.
pub(crate) fn doubts_about<'a>(entries: &[&'a Entry]) -> Vec<&'a Warning> {
    let mut doubts: Vec<&Warning> = Vec::new();
    for warning in entries.iter().flat_map(|entry| &entry.record.warnings) {
        if warning.code.doubt() > Doubt::None && doubts.iter().all(|it| it.code != warning.code) {
            doubts.push(warning);
        }
    }
    doubts
}

fn limits_of(entry: &Entry) -> Vec<(String, String)> {
    let all = &entry.record.limits;
    if all.is_empty() {
        return vec![("Not recorded.".into(), String::new())];
    }
    let alike = all.chunk_by(|a, b| a.cause == b.cause && a.advice == b.advice);
    let worded = alike.map(|some| {
        let subjects: Vec<&str> = some.iter().map(|limit| limit.subject.as_str()).collect();
        let Limit { cause, advice, .. } = &some[0];
        let label = limits::label(*cause);
        let label = match some.len() == all.len() {
            true => format!("{label}."),
            false => format!("{label}, in {}.", listed(&subjects)),
        };
        (label, if *cause == Cause::None { String::new() } else { advice.clone() })
    });
    worded.collect()
}

fn basis(side: &Side, lead: &Figure, place: usize) -> String {
    let estimate = lead.sides[place].estimate;
    match (side.entries.len(), estimate.and_then(|estimate| estimate.repeats())) {
        (1, Some(repeats)) => format!(
            "The interval comes from {repeats} repeats within one run, which understate how shared \
             storage varies from hour to hour."
        ),
        (1, None) if estimate.is_some_and(|estimate| estimate.interval().is_some()) => {
            "The interval is the range of one search, up to the count that fell short.".into()
        }
        (1, None) => "It is one run without repeats; more runs would give an interval.".into(),
        (runs, _) => format!("It is the mean of {runs} runs."),
    }
}

impl Standing {
    /// The side has this place in each of the headlines, of which there is at least one.
    pub(super) fn of(side: &Side, place: usize, headlines: &[&Figure]) -> Self {
        let entry = latest(&side.entries);
        let doubts = doubts_about(&side.entries);
        let shrinkage = entry.description.shrinkage(&entry.record, None);
        let is_not_the_storage = !entry.has_storage()
            || doubts.iter().any(|warning| warning.code.doubt() == Doubt::NotTheStorage);
        let is_doubted = is_not_the_storage || !doubts.is_empty() || shrinkage.is_some();

        let mut reasons: Vec<String> = doubts.iter().map(|it| it.message.clone()).collect();
        reasons.extend((!entry.has_storage()).then(|| "null:// measures the client alone.".into()));
        reasons.extend(shrinkage.map(|how| format!("It is not the real workload: {how}.")));
        let evidence = &entry.record.evidence;
        let is_counted =
            !evidence.is_empty() && evidence.iter().all(|it| it.kernel_bytes.is_some());
        if is_counted && doubts.is_empty() {
            reasons.push("The kernel's counters confirm the bytes.".into());
        }
        reasons.push(basis(side, headlines[0], place));

        let price = |figure: &&Figure| {
            Some(figure.ranked.price_phrase(figure.sides[place].value?, &entry.system)? + ".")
        };
        let prices = headlines.iter().filter_map(price);
        Self {
            name: side.title.clone(),
            limits: limits_of(entry),
            trust: match (is_not_the_storage, is_doubted) {
                (true, _) => "Do not decide on it.",
                (false, true) => "Take care.",
                (false, false) => "Nothing casts doubt on it.",
            },
            reasons,
            notes: entry
                .description
                .extrapolation(&side.entries)
                .into_iter()
                .chain(prices)
                .collect(),
            is_doubted,
            is_not_the_storage,
            may_do_more: doubts.iter().any(|warning| warning.code.may_understate()),
        }
    }
}
