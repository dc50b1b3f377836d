//! `podOverride`, merged as OME merges it.

use feedbench_core::{Error, Result};
use k8s_openapi::api::core::v1::PodSpec;
use serde::Deserialize;
use serde_json::{Map, Value};

const OF_CONTAINER: [&str; 6] =
    ["image", "imagePullPolicy", "env", "envFrom", "volumeMounts", "resources"];

fn merge_by_key(into: &mut Value, given: &Value) {
    match (into.as_object_mut(), given.as_object()) {
        (Some(into), Some(given)) => given
            .iter()
            .for_each(|(key, value)| merge_by_key(into.entry(key).or_insert(Value::Null), value)),
        _ => *into = given.clone(),
    }
}

fn merge_list(into: &mut Value, given: &Value, key: &str, merge: fn(&mut Value, &Value)) {
    let mut all = into.as_array().cloned().unwrap_or_default();
    for item in given.as_array().into_iter().flatten() {
        match all.iter_mut().find(|own| own[key] == item[key]) {
            Some(own) => merge(own, item),
            None => all.push(item.clone()),
        }
    }
    *into = all.into();
}

pub fn apply(pod: &mut Value, given: &Map<String, Value>) {
    for (field, value) in given.iter().filter(|(_, value)| !value.is_null()) {
        let into = if OF_CONTAINER.contains(&field.as_str()) {
            &mut pod["containers"][0][field]
        } else {
            &mut pod[field]
        };
        match field.as_str() {
            // Merging their fields would give a variable or a volume two sources.
            "env" | "volumes" => merge_list(into, value, "name", |own, item| own.clone_from(item)),
            "volumeMounts" => merge_list(into, value, "mountPath", merge_by_key),
            "resources" | "nodeSelector" => merge_by_key(into, value),
            _ => into.clone_from(value),
        }
    }
}

/// The path of the first field of `given` that `kept` lacks.
fn dropped(given: &Value, kept: &Value) -> Option<String> {
    match given {
        Value::Object(fields) => {
            fields.iter().filter(|(_, value)| !value.is_null()).find_map(|(key, value)| match kept
                .get(key)
            {
                None => Some(format!(".{key}")),
                Some(kept) => dropped(value, kept).map(|below| format!(".{key}{below}")),
            })
        }
        Value::Array(all) => {
            all.iter().enumerate().find_map(|(index, item)| dropped(item, &kept[index]))
        }
        _ => None,
    }
}

/// The API server would drop a mistyped field of a Job without a word.
pub fn check(pod: &Value) -> Result<()> {
    let typed = PodSpec::deserialize(pod).map_err(|error| Error::input(error.to_string()))?;
    let unknown = dropped(pod, &serde_json::to_value(typed).unwrap_or_default());
    unknown.map_or(Ok(()), |path| {
        Err(Error::input(format!(
            "unknown field {}",
            path.trim_start_matches(".containers").trim_start_matches('.')
        )))
    })
}
