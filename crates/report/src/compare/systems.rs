//! Finds among any results those that can be set side by side: of several systems, or of the cells
//! of a matrix.

use super::likeness::{latest_repeats, work_of};
use super::{Comparison, Side};
use crate::Entry;
use crate::decision::Decision;
use crate::entry::{grouped, pairs, varying_keys};
use crate::words::listed;
use feedbench_core::units::show_plural;

/// The results by system. A system counts only if it has a benchmark's result, unless none has.
pub fn of(entries: &[Entry]) -> Vec<Side<'_>> {
    let systems = grouped(entries, Entry::system_name).into_iter();
    let mut all: Vec<Side> = systems.map(|(name, entries)| Side::new(name, entries)).collect();
    let has_benchmark = |side: &Side| side.entries.iter().any(|entry| super::is_comparable(entry));
    if all.iter().any(has_benchmark) {
        all.retain(has_benchmark);
    }
    all
}

/// Groups results by their system and their labels, and names each group by what sets it apart.
pub fn parties<'a>(entries: &[&'a Entry]) -> Vec<Side<'a>> {
    let groups = grouped(entries.iter().copied(), |entry| {
        (entry.system_name(), entry.record.labels.clone())
    });
    let mut keys = varying_keys(&groups.iter().map(|(key, _)| &key.1).collect::<Vec<_>>());
    keys.retain(|key| key != "systemname");
    let has_several_systems = groups.iter().any(|(key, _)| key.0 != groups[0].0.0);
    let side = |((system, labels), entries): &((String, _), Vec<&'a Entry>)| {
        let mut parts = pairs(labels, &keys);
        if has_several_systems || parts.is_empty() {
            parts.insert(0, system.clone());
        }
        Side::new(parts.join(", "), entries.iter().copied())
    };
    groups.iter().map(side).collect()
}

fn decide(mut sides: Vec<Side>) -> Decision {
    for side in &mut sides {
        let repeats = latest_repeats(&side.entries);
        let others = (side.entries.len() - repeats.len()) as u64;
        if others > 0 {
            let results = show_plural(others, "earlier result");
            side.problems.push(format!("{results} of {}, with other settings", side.name));
        }
        side.entries = repeats;
    }
    Comparison::of_one_benchmark(&sides, &[]).decisions.remove(0)
}

fn decide_benchmark(entries: &[&Entry]) -> Vec<Decision> {
    let everyone = parties(entries);
    if everyone.len() < 2 {
        return Vec::new();
    }
    let systems = grouped(entries.iter().copied(), Entry::system_name);
    let mut works = grouped(entries.iter().copied(), work_of);
    works.retain(|(_, entries)| parties(entries).len() > 1);
    if works.is_empty() {
        // The comparison then says in what the systems' work differs.
        return (systems.len() > 1).then(|| decide(everyone)).into_iter().collect();
    }
    let traits: Vec<_> = works.iter().map(|(_, entries)| entries[0].traits()).collect();
    let works_differ = varying_keys(&works.iter().map(|work| &work.0).collect::<Vec<_>>());
    let traits_differ = varying_keys(&traits.iter().collect::<Vec<_>>());
    let decision = |((work, entries), traits): (&(_, Vec<&Entry>), _)| {
        let mut decision = decide(parties(entries));
        if works.len() > 1 {
            let told = Some(pairs(traits, &traits_differ)).filter(|told| !told.is_empty());
            let told = told.unwrap_or_else(|| pairs(work, &works_differ));
            decision.title = [vec![entries[0].benchmark()], told].concat().join(", ");
        }
        let names = systems.iter().map(|system| &system.0);
        let absent: Vec<_> =
            names.filter(|name| entries.iter().all(|it| it.system_name() != **name)).collect();
        if !absent.is_empty() {
            decision.cautions.push(format!("left out: {}, for other work", listed(&absent)));
        }
        decision
    };
    works.iter().zip(&traits).map(decision).collect()
}

/// One for each benchmark that several systems or cells have completed.
pub fn decisions(entries: &[Entry]) -> Vec<Decision> {
    let ranked = entries.iter().filter(|it| it.is_completed() && !it.headlines().is_empty());
    let mut benchmarks = grouped(ranked, Entry::benchmark);
    benchmarks.sort_by(|a, b| a.0.cmp(&b.0));
    benchmarks.iter().flat_map(|(_, entries)| decide_benchmark(entries)).collect()
}
