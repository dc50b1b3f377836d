//! Sides that hold several benchmarks each, such as all results of two storage systems.

use super::{Comparison, Side};
use crate::Entry;
use feedbench_core::record::Status;
use std::collections::BTreeSet;

fn benchmark_of(Entry { record, .. }: &Entry) -> String {
    let model =
        ["/model", "/workload/model"].iter().find_map(|place| record.plan.pointer(place)?.as_str());
    let name = format!("{} {} {}", record.workload, record.command, model.unwrap_or_default());
    name.trim_end().into()
}

fn benchmarks_of(side: &Side) -> BTreeSet<String> {
    side.entries.iter().map(benchmark_of).collect()
}

impl Side {
    /// Leaves out the tries that did not complete, where one of the same benchmark did.
    pub fn new(name: String, mut entries: Vec<Entry>, mut problems: Vec<String>) -> Self {
        let is_whole = |entry: &Entry| entry.record.status == Status::Completed;
        let completed: BTreeSet<String> =
            entries.iter().filter(|entry| is_whole(entry)).map(benchmark_of).collect();
        let superseded = entries
            .extract_if(.., |entry| !is_whole(entry) && completed.contains(&benchmark_of(entry)));
        problems.extend(superseded.map(|entry| format!("{} did not complete", entry.source)));
        Self { name, entries, problems }
    }
}

/// Compares each benchmark of the first side by itself. `None` if no side holds several.
pub(super) fn compare(sides: &[Side]) -> Option<Comparison> {
    sides.iter().find(|side| benchmarks_of(side).len() > 1)?;
    let names = sides.iter().map(|side| side.name.clone()).collect();
    let mut all = Comparison { schema: 1, sides: names, ..Comparison::default() };
    let wanted = benchmarks_of(&sides[0]);
    for benchmark in &wanted {
        let only_it = |side: &Side| Side {
            name: side.name.clone(),
            entries: side
                .entries
                .iter()
                .filter(|entry| benchmark_of(entry) == *benchmark)
                .cloned()
                .collect(),
            problems: side.problems.clone(),
        };
        let parts: Vec<Side> = sides.iter().map(only_it).collect();
        match parts.iter().find(|part| part.entries.is_empty()) {
            Some(lacking) => all.refusals.push(format!("{} has no {benchmark}", lacking.name)),
            None => all.take_in(benchmark, Comparison::of_one_benchmark(&parts)),
        }
    }
    for side in &sides[1..] {
        let extra = &benchmarks_of(side) - &wanted;
        all.cautions.extend(extra.iter().map(|name| format!("left out: {name} of {}", side.name)));
    }
    Some(all)
}

impl Comparison {
    fn take_in(&mut self, benchmark: &str, mut part: Self) {
        part.figures.iter_mut().for_each(|figure| figure.benchmark = Some(benchmark.into()));
        self.figures.append(&mut part.figures);
        for (key, values) in part.differences {
            let is_taken = self.differences.get(&key).is_some_and(|known| *known != values);
            let key = if is_taken { format!("{key} of {benchmark}") } else { key };
            self.differences.insert(key, values);
        }
        part.cautions.retain(|caution| !self.cautions.contains(caution));
        self.cautions.append(&mut part.cautions);
        self.refusals.append(&mut part.refusals);
    }
}
