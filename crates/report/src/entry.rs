//! A saved result, and what tells it from others.

use crate::Description;
use crate::compare::Ranked;
use feedbench_core::metric::Metric;
use feedbench_core::record::{Record, Status};
use feedbench_plan::system::System;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

/// A saved result.
#[derive(Clone)]
pub struct Entry {
    /// Where it was found.
    pub source: String,
    pub record: Record,
    pub description: &'static dyn Description,
    pub system: System,
}

/// Results to show together, and the files that could not be read.
#[derive(Default)]
pub struct Collection {
    pub entries: Vec<Entry>,
    pub problems: Vec<String>,
}

impl Entry {
    pub fn is_completed(&self) -> bool {
        self.record.status == Status::Completed && !self.record.dry_run
    }

    /// The name that the user gave to the storage.
    pub fn given_name(&self) -> Option<&str> {
        self.record.systemname.as_deref().or(self.system.name.as_deref())
    }

    /// Storage without a name goes by where it is.
    pub fn system_name(&self) -> String {
        let record = &self.record;
        let mount = record.hosts.first().and_then(|host| host.mounts.first());
        let device = record.devices.first().map(|device| device.name.as_str());
        let place = mount.map(|mount| mount.mount_point.as_str()).or(device).or(self.data_dir());
        match (self.given_name(), place.unwrap_or("unnamed"), self.server()) {
            (None, place, Some(server)) => format!("{place} on {server}"),
            (name, place, _) => name.unwrap_or(place).into(),
        }
    }

    /// What a shared filesystem or a bucket is served from. A local device's name is left out, since
    /// it can change with each boot.
    pub(crate) fn server(&self) -> Option<&str> {
        let source = &self.record.hosts.first()?.mounts.first()?.source;
        (source.contains(':') || source.starts_with("//")).then_some(source)
    }

    pub(crate) fn data_dir(&self) -> Option<&str> {
        self.record.plan["storage"]["data_dirs"][0].as_str()
    }

    /// Returns false if the work ran on `null://`.
    pub(crate) fn has_storage(&self) -> bool {
        let record = &self.record;
        record.hosts.first().is_some_and(|host| !host.mounts.is_empty())
            || record.devices.iter().any(|device| device.kind != "null")
            || record.plan["milvus"].is_object()
            || record.is_imported()
    }

    /// Such as `training search` or `checkpointing`.
    pub(crate) fn kind(&self) -> String {
        let kind = format!("{} {}", self.record.workload, self.record.command);
        kind.trim_end_matches(" run").into()
    }

    /// Such as `training search retinanet`.
    pub(crate) fn benchmark(&self) -> String {
        let Record { workload, command, plan, .. } = &self.record;
        let model = ["/model", "/workload/model"].iter().find_map(|at| plan.pointer(at)?.as_str());
        format!("{workload} {command} {}", model.unwrap_or_default()).trim_end().into()
    }

    /// The benchmark, with the settings that people would name with it.
    pub(crate) fn title(&self) -> String {
        let named = self.description.selectors().iter().filter(|selector| selector.is_in_title);
        let phrases = named.filter_map(|it| Some(format!("{} {}", it.words(), it.shown(self)?)));
        std::iter::once(self.benchmark()).chain(phrases).collect::<Vec<_>>().join(", ")
    }

    /// Its main settings and its labels, by the names of their options.
    pub(crate) fn traits(&self) -> BTreeMap<String, String> {
        let selectors = self.description.selectors().iter();
        let selected = selectors.filter_map(|it| Some((it.key.into(), it.shown(self)?)));
        selected.chain(self.record.labels.clone()).collect()
    }

    /// The figures by which this kind of result is judged.
    pub(crate) fn headlines(&self) -> Vec<Ranked> {
        let mut ranked = self.description.ranking(&[self]).metrics;
        ranked.retain(|it| it.is_headline && self.record.metrics.get(it.metric).is_some());
        ranked
    }

    /// The headlines and the other figures that stand out, each with its label.
    pub(crate) fn main_figures(&self) -> Vec<(String, Metric)> {
        let headlines = self.headlines().into_iter().map(|ranked| (ranked.label, ranked.metric));
        let mut figures: Vec<(String, Metric)> = headlines.collect();
        for (label, metric) in self.description.cards(&self.record) {
            let is_new = figures.iter().all(|known| known.0 != label && known.1 != metric);
            if is_new && self.record.metrics.get(metric).is_some() {
                figures.push((label.into(), metric));
            }
        }
        figures
    }

    /// What people call the metric, or else its name.
    pub(crate) fn label_of(&self, metric: Metric) -> String {
        let ranked = self.description.ranking(&[self]).metrics.into_iter();
        let cards = self.description.cards(&self.record).into_iter();
        let mut all =
            ranked.map(|it| (it.label, it.metric)).chain(cards.map(|it| (it.0.into(), it.1)));
        all.find(|known| known.1.key() == metric.key()).map_or(metric.key(), |known| known.0)
    }
}

/// Keeps the order within each group, and that in which the groups first appear.
pub(crate) fn grouped<'a, K: Clone + Eq + Hash>(
    entries: impl IntoIterator<Item = &'a Entry>,
    key_of: impl Fn(&Entry) -> K,
) -> Vec<(K, Vec<&'a Entry>)> {
    let mut places = HashMap::new();
    let mut groups = Vec::new();
    for entry in entries {
        let place = *places.entry(key_of(entry)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(entry);
    }
    groups
}

/// There is at least one.
pub(crate) fn latest<'a>(entries: &[&'a Entry]) -> &'a Entry {
    entries.iter().max_by_key(|entry| &entry.record.started_at).expect("a group is never empty")
}

/// The keys whose values are not the same in all the maps.
pub(crate) fn varying_keys(maps: &[&BTreeMap<String, String>]) -> Vec<String> {
    let mut keys: Vec<&String> = maps.iter().flat_map(|map| map.keys()).collect();
    keys.sort_unstable();
    keys.dedup();
    keys.retain(|key| maps.iter().any(|map| map.get(*key) != maps[0].get(*key)));
    keys.into_iter().cloned().collect()
}

/// Such as `block_size=4k`, for each of the keys that the map has.
pub(crate) fn pairs(map: &BTreeMap<String, String>, keys: &[String]) -> Vec<String> {
    keys.iter().filter_map(|key| Some(format!("{key}={}", map.get(key)?))).collect()
}
