//! `workload` as command lines of feedbench.

use crate::resource::Workload;
use feedbench_core::{Error, Result, suggest};
use feedbench_plan::uri::{KEYS, redact};
use serde_json::{Map, Value};

const TRAINING_OPTIONS: &[&str] = &["model", "seed", "config-file", "io-mode", "storage-scope"];

/// The commands that need data, each with the command that makes it, and the options that the two
/// must agree on.
const DATAGENS: [(&str, &str, &[&str]); 5] = [
    ("training run", "training datagen", TRAINING_OPTIONS),
    ("training search", "training datagen", TRAINING_OPTIONS),
    (
        "vectordb run",
        "vectordb datagen",
        &["preset", "num-vectors", "dimension", "collection", "milvus", "milvus-ca", "io-mode"],
    ),
    ("dataset load", "dataset generate", &["io-mode"]),
    ("weights run", "weights datagen", &["model", "scale", "storage-scope"]),
];

/// Options that other fields stand for.
const RESERVED: [(&str, &str); 5] = [
    ("data-dir checkpoint-folder cache-dir data-parameter data-endpoint", "target"),
    (
        "output-location parameter storage-endpoint results-dir experiment-base-dir upload-results storage-provider \
         namespace storage-bucket storage-prefix github-owner github-repo github-tag",
        "outputLocation",
    ),
    ("result-folder-name", "resultFolderName"),
    ("hosts hostfile mpi-bin launched-with-counts", "clients"),
    ("json dry-run help", "kubectl"),
];

pub struct Lines {
    pub datagen: Option<Vec<String>>,
    pub run: Vec<String>,
}

/// Returns the commands that save a record, which are those that a job can run.
fn commands() -> Vec<String> {
    let saves = |flags: &clap::Command| {
        flags.get_arguments().any(|flag| flag.get_long() == Some("results-dir"))
    };
    let mut found = Vec::new();
    for workload in feedbench_workloads::WORKLOADS {
        let flags = workload.flags();
        found.extend(saves(&flags).then(|| workload.name.into()));
        let own = flags.get_subcommands().filter(|command| saves(command));
        found.extend(own.map(|command| format!("{} {}", workload.name, command.get_name())));
    }
    found
}

/// From `numAccelerators`, `num_accelerators` or `num-accelerators`.
fn flag_of(key: &str) -> String {
    let parts = key.trim_start_matches('-').chars().flat_map(|c| match c {
        '_' => vec!['-'],
        _ if c.is_ascii_uppercase() => vec!['-', c.to_ascii_lowercase()],
        _ => vec![c],
    });
    parts.collect()
}

fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn option(key: &str, value: &Value) -> Result<Vec<String>> {
    let flag = flag_of(key);
    if flag.is_empty() || !flag.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(Error::input(format!("'{key}' is not a valid option name")));
    }
    let is_parameter = KEYS.iter().any(|key| key.flag == flag && key.name != "config_file");
    let reserved = RESERVED
        .iter()
        .find(|(flags, _)| flags.split(' ').any(|own| own == flag))
        .map(|found| found.1);
    if let Some(field) = reserved.or(is_parameter.then_some("outputLocation")) {
        return Err(Error::input(format!("{key} is not allowed as an option here; use {field}")));
    }
    let values: Option<Vec<String>> = match value {
        Value::Null | Value::Bool(false) => Some(Vec::new()),
        Value::Bool(true) => return Ok(vec![format!("--{flag}")]),
        Value::Array(all) => all.iter().map(text_of).collect(),
        Value::Object(pairs) => {
            pairs.iter().map(|(key, value)| Some(format!("{key}={}", text_of(value)?))).collect()
        }
        one => text_of(one).map(|text| vec![text]),
    };
    let values = values.ok_or_else(|| {
        Error::input(format!("{key} takes a value, a list of values, or keys with values"))
    })?;
    let words: Vec<String> = values.iter().map(|value| format!("--{flag}={value}")).collect();
    if redact(words.clone()) != words {
        return Err(Error::input(format!(
            "{key} seems to hold a credential; pass that by a secretKeyRef in podOverride.env"
        )));
    }
    Ok(words)
}

fn line(
    command: &str,
    options: &Map<String, Value>,
    place: &str,
    access: &[String],
) -> Result<Vec<String>> {
    let mut words: Vec<String> = command.split(' ').map(String::from).collect();
    words.push(if command.starts_with("io ") {
        place.into()
    } else {
        format!("--data-dir={place}")
    });
    for (key, value) in options {
        words.extend(option(key, value)?);
    }
    Ok([&words, access].concat())
}

/// `place` is the storage under test, and `access` the options that reach it.
pub fn lines(workload: &Workload, place: &str, access: &[String]) -> Result<Lines> {
    let typed = workload.command.replace('.', " ").split_whitespace().collect::<Vec<_>>().join(" ");
    let commands = commands();
    let known: Vec<&str> = commands.iter().map(String::as_str).collect();
    let found = known.iter().find(|&&command| command == typed);
    let &command = found.ok_or_else(|| suggest::unknown("command", &workload.command, &known))?;
    let Some(own) = &workload.datagen else {
        return line(command, &workload.options, place, access)
            .map(|run| Lines { datagen: None, run });
    };
    let Some(&(_, maker, shared)) = DATAGENS.iter().find(|known| known.0 == command) else {
        return Err(Error::input(format!("{command} needs no datagen")));
    };
    let inherited =
        workload.options.iter().filter(|(key, _)| shared.contains(&flag_of(key).as_str()));
    let options: Map<String, Value> =
        inherited.chain(own).map(|(key, value)| (flag_of(key), value.clone())).collect();
    let datagen = line(maker, &options, place, access).map_err(|error| error.within("datagen"))?;
    let place = match options.get("preset").and_then(Value::as_str) {
        Some(preset) if command == "dataset load" => format!("{place}/{}", preset.to_lowercase()),
        _ => place.into(),
    };
    Ok(Lines { datagen: Some(datagen), run: line(command, &workload.options, &place, access)? })
}
