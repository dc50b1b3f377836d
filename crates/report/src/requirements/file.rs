//! Reads `--requirements`.

use super::{Bound, Requirement};
use crate::words::listed;
use crate::{Description, Selector};
use feedbench_core::{Error, Result, suggest};
use feedbench_plan::settings;
use serde_json::Value;

const MOST_REQUIREMENTS: usize = 200;
const COMMON_KEYS: [&str; 4] = ["name", "workload", "at_least", "at_most"];

/// The workloads that can be named.
pub type Workloads = [(&'static str, &'static dyn Description)];

fn plain_key(key: &str) -> String {
    key.trim().to_lowercase().replace([' ', '-'], "_")
}

fn text_of(key: &str, value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.trim().into()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(Error::input(format!("{key} takes one value"))),
    }
}

/// A table's entries, with their keys as the manual spells them.
fn entries_of<'a>(table: &'a Value, expected: &str) -> Result<Vec<(String, &'a Value)>> {
    let table = table.as_object().ok_or_else(|| Error::input(expected))?;
    let mut entries: Vec<(String, &Value)> = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for (key, value) in table {
        let key = plain_key(key);
        if !seen.insert(key.clone()) {
            return Err(Error::input(format!("{key} is set twice; keep one")));
        }
        entries.push((key, value));
    }
    Ok(entries)
}

fn bounds_of(key: &str, table: &Value, description: &dyn Description) -> Result<Vec<Bound>> {
    let bound = |(name, value): (String, &Value)| {
        let metric = description.metric(&name).ok_or_else(|| {
            let names = description.metric_names();
            suggest::unknown("metric", &name, &names.iter().map(String::as_str).collect::<Vec<_>>())
        })?;
        let limit = metric.unit.parse(&text_of(&name, value)?).map_err(|it| it.within(&name))?;
        Ok(Bound { metric, limit, is_least: key == "at_least" })
    };
    let expected = format!("{key} takes lines of 'metric: figure'");
    entries_of(table, &expected)?.into_iter().map(bound).collect()
}

fn usual_name(requirement: &Requirement) -> String {
    let setting =
        |(selector, value): &(&Selector, String)| format!(", {} {value}", selector.words());
    let settings: String = requirement.settings.iter().map(setting).collect();
    let bounds = requirement.bounds.iter().map(|it| format!("{} {}", it.metric.key(), it.words()));
    format!("{}{settings}: {}", requirement.workload, listed(&bounds.collect::<Vec<_>>()))
}

fn requirement_of(item: &Value, workloads: &Workloads) -> Result<Requirement> {
    let entries = entries_of(item, "expected lines of 'key: value'")?;
    let text = |key: &str| {
        entries.iter().find(|entry| entry.0 == key).map(|entry| text_of(key, entry.1)).transpose()
    };
    let workload = text("workload")?.ok_or_else(|| Error::input("it needs a workload"))?;
    let workload = workload.to_lowercase();
    let &(_, description) =
        workloads.iter().find(|known| known.0 == workload).ok_or_else(|| {
            let names: Vec<&str> = workloads.iter().map(|known| known.0).collect();
            suggest::unknown("workload", &workload, &names)
        })?;
    let (name, settings, bounds) = Default::default();
    let mut requirement = Requirement { name, workload, description, settings, bounds };
    for (key, value) in &entries {
        if let Some(selector) = description.selectors().iter().find(|it| it.key == key) {
            let wanted = text_of(key, value)?;
            selector
                .unit
                .map(|unit| unit.parse(&wanted))
                .transpose()
                .map_err(|it| it.within(key))?;
            requirement.settings.push((selector, wanted));
        } else if key.starts_with("at_") && COMMON_KEYS.contains(&key.as_str()) {
            requirement.bounds.append(&mut bounds_of(key, value, description)?);
        } else if description.metric(key).is_some() {
            return Err(Error::input(format!("{key} belongs under at_least or at_most")));
        } else if !COMMON_KEYS.contains(&key.as_str()) {
            let own = description.selectors().iter().map(|selector| selector.key);
            let known: Vec<&str> = COMMON_KEYS.into_iter().chain(own).collect();
            return Err(suggest::unknown("key", key, &known));
        }
    }
    if requirement.bounds.is_empty() {
        return Err(Error::input("it needs a metric under at_least or at_most"));
    }
    if let Some(why) = description.contradiction(&requirement) {
        return Err(Error::input(why));
    }
    requirement.name = text("name")?.unwrap_or_else(|| usual_name(&requirement));
    Ok(requirement)
}

/// The file is a list, which may stand under the key `requirements`.
pub fn read(bytes: &[u8], workloads: &Workloads) -> Result<Vec<Requirement>> {
    let tree = settings::parse(bytes)?;
    let is_wrapped = tree.as_object().is_some_and(|table| table.len() == 1);
    let list = if is_wrapped { &tree["requirements"] } else { &tree };
    let items = list.as_array().filter(|items| !items.is_empty()).ok_or_else(|| {
        Error::input("expected a list of requirements, each beginning like '- workload: training'")
    })?;
    if items.len() > MOST_REQUIREMENTS {
        let why = format!("it has more than the limit of {MOST_REQUIREMENTS} requirements");
        return Err(Error::input(why));
    }
    let mut all: Vec<Requirement> = Vec::new();
    for (item, number) in items.iter().zip(1..) {
        let within = |error: Error| error.within(format!("requirement {number}"));
        let requirement = requirement_of(item, workloads).map_err(within)?;
        if all.iter().any(|earlier| earlier.name == requirement.name) {
            return Err(within(Error::input("an earlier one has the same name")));
        }
        all.push(requirement);
    }
    Ok(all)
}
