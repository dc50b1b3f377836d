//! Sides that hold several benchmarks each, such as all results of two storage systems.

use super::{Comparison, Side};
use crate::Entry;
use crate::decision::Decision;
use crate::entry::{grouped, pairs, varying_keys};
use std::collections::BTreeMap;

/// The side's results by benchmark. `keys` has for each benchmark the traits that tell its runs apart.
fn by_benchmark<'a>(
    side: &Side<'a>,
    keys: &BTreeMap<String, Vec<String>>,
) -> BTreeMap<String, Vec<&'a Entry>> {
    let name = |entry: &Entry| {
        let benchmark = entry.benchmark();
        let traits = pairs(&entry.traits(), &keys[&benchmark]);
        [vec![benchmark], traits].concat().join(", ")
    };
    grouped(side.entries.iter().copied(), name).into_iter().collect()
}

/// For each benchmark, the traits that vary within a side, such as the options of a matrix.
fn telling_traits(sides: &[Side]) -> BTreeMap<String, Vec<String>> {
    let mut all = BTreeMap::<String, Vec<String>>::new();
    for side in sides {
        for (benchmark, entries) in grouped(side.entries.iter().copied(), Entry::benchmark) {
            let traits: Vec<_> = entries.iter().map(|entry| entry.traits()).collect();
            let keys = all.entry(benchmark).or_default();
            keys.extend(varying_keys(&traits.iter().collect::<Vec<_>>()));
            keys.sort_unstable();
            keys.dedup();
        }
    }
    all
}

/// Compares each benchmark of the first side by itself. `None` if no side holds several.
pub(super) fn compare(sides: &[Side], more: &[&str]) -> Option<Comparison> {
    let keys = telling_traits(sides);
    let each: Vec<_> = sides.iter().map(|side| by_benchmark(side, &keys)).collect();
    each.iter().find(|benchmarks| benchmarks.len() > 1)?;
    let mut all = Comparison::between(sides);
    for benchmark in each[0].keys() {
        let mut parts = sides.to_vec();
        for (part, own) in parts.iter_mut().zip(&each) {
            part.entries = own.get(benchmark).cloned().unwrap_or_default();
        }
        match parts.iter().find(|part| part.entries.is_empty()) {
            Some(lacking) => {
                let why = format!("{} has no {benchmark}", lacking.name);
                all.decisions.push(Decision::refused(benchmark.clone(), &why));
                all.refusals.push(why);
            }
            None => all.take_in(benchmark, Comparison::of_one_benchmark(&parts, more)),
        }
    }
    for (side, own) in sides.iter().zip(&each).skip(1) {
        let extra = own.keys().filter(|benchmark| !each[0].contains_key(*benchmark));
        all.cautions.extend(extra.map(|name| format!("left out: {name} of {}", side.name)));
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
        // Only such a name tells the runs of one benchmark apart.
        if benchmark.contains('=') {
            part.decisions.iter_mut().for_each(|decision| decision.title = benchmark.into());
        }
        self.decisions.append(&mut part.decisions);
    }
}
