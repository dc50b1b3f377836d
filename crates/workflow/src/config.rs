//! The merged configuration.

use crate::template::{Templates, needs_resources};
use crate::transport::Login;
use crate::{Document, text_of, truth};
use feedbench_core::{Error, Result, secrets};
use feedbench_plan::io::DeviceConfig;
use feedbench_plan::syntax::{decode, parse_toml};
use serde_json::{Map, Value, json};

/// The name of this host among the transports.
pub const INITIATOR: &str = "initiator";

pub struct Config {
    pub values: Value,
    pub(crate) logins: Vec<Login>,
    pub(crate) fail_fast: bool,
    /// Set for every command.
    pub(crate) env: Vec<(String, String)>,
    pub(crate) devices: DeviceConfig,
    /// The dotted keys whose templates name CIJOE's `resources`, which feedbench does not have.
    pub(crate) left_out: Vec<String>,
}

/// feedbench reads these tables without a template, so it would not miss a value that is left out.
const OWN_TABLES: [&str; 5] = ["cijoe", "feedbench", "devices", "datasets", "xnvme.driver"];

/// Takes out the values that need `resources`, so that only a step that uses one fails.
fn leave_out_resources(table: &mut Value, path: &str, left_out: &mut Vec<String>) {
    let Value::Object(table) = table else { return };
    table.retain(|name, value| {
        let key = format!("{path}{name}");
        if OWN_TABLES.contains(&key.as_str()) || name == "repository" {
            return true;
        }
        if value.is_object() {
            leave_out_resources(value, &format!("{key}."), left_out);
            return true;
        }
        let is_kept = !needs_resources(value);
        left_out.extend((!is_kept).then_some(key));
        is_kept
    });
}

/// Tables merge, and all else is replaced.
fn merge(into: &mut Value, later: Value) {
    match (into, later) {
        (Value::Object(into), Value::Object(later)) => {
            later
                .into_iter()
                .for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (into, later) => *into = later,
    }
}

fn plain(value: toml::Value) -> Value {
    match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(all) => all.into_iter().map(plain).collect(),
        toml::Value::Table(table) => {
            Value::Object(table.into_iter().map(|(key, value)| (key, plain(value))).collect())
        }
        other => json!(other),
    }
}

/// TOML has no null.
pub fn as_toml(values: &Value) -> String {
    fn without_nulls(value: &Value) -> Value {
        match value {
            Value::Object(table) => {
                let set = table.iter().filter(|entry| !entry.1.is_null());
                Value::Object(set.map(|(key, value)| (key.clone(), without_nulls(value))).collect())
            }
            Value::Array(all) => {
                all.iter().filter(|item| !item.is_null()).map(without_nulls).collect()
            }
            other => other.clone(),
        }
    }
    toml::to_string(&without_nulls(values)).unwrap_or_default()
}

/// Names the last file, and its line, that has the key which an error begins with.
fn locate(error: Error, files: &[(String, Vec<u8>)]) -> Error {
    let said = error.to_string();
    let keys: Vec<&str> = said.split(": ").take_while(|part| !part.contains(' ')).collect();
    let path: Vec<&str> = keys.iter().flat_map(|key| key.split('.')).collect();
    let line_in = |bytes: &[u8]| {
        let (key, tables) = path.split_last()?;
        path.iter()
            .try_fold(&plain(parse_toml(bytes).ok()?.into()), |table, part| table.get(part))?;
        let text = decode(bytes).ok()?;
        let heading = text
            .lines()
            .position(|line| line.trim().starts_with(&format!("[{}]", tables.join("."))))
            .unwrap_or(0);
        let has_key = |line: &str| {
            line.split_once('=').is_some_and(|pair| pair.0.trim().rsplit('.').next() == Some(key))
        };
        Some(heading + text.lines().skip(heading).position(has_key).unwrap_or(0))
    };
    let place = files
        .iter()
        .rev()
        .find_map(|(name, bytes)| Some(format!("{name}:{}", line_in(bytes)? + 1)));
    error.within(place.unwrap_or("the configuration".into()))
}

impl Config {
    /// The workflow's own `config` lies below the files, which have their names.
    pub fn merge(document: &Document, files: &[(String, Vec<u8>)]) -> Result<Self> {
        let mut values = Value::Object(document.defaults.clone());
        secrets::learn("", &values);
        let mut devices = DeviceConfig::from_environment(|name| std::env::var(name).ok())?;
        for (name, bytes) in files {
            merge(
                &mut values,
                plain(parse_toml(bytes).map_err(|error| error.within(name))?.into()),
            );
        }
        // An error in a template may quote a value, so they are learnt before and after filling.
        secrets::learn("", &values);
        let mut left_out = Vec::new();
        leave_out_resources(&mut values, "", &mut left_out);
        let mut config = Templates::new(&values, &left_out)
            .value(&values)
            .and_then(Self::of)
            .map_err(|error| locate(error, files))?;
        devices
            .add_file(as_toml(&config.values).as_bytes())
            .map_err(|error| locate(error, files))?;
        config.devices = devices;
        config.left_out = left_out;
        Ok(config)
    }

    fn of(values: Value) -> Result<Self> {
        secrets::learn("", &values);
        let mut config = Self {
            values,
            logins: Vec::new(),
            fail_fast: false,
            env: Vec::new(),
            devices: DeviceConfig::default(),
            left_out: Vec::new(),
        };
        for key in ["cijoe.workflow.fail_fast", "cijoe.task.fail_fast"] {
            let refuse = || Error::input("give true or false").within(key);
            config.fail_fast = config
                .get(key)
                .map_or(Ok(config.fail_fast), |value| truth(&value).ok_or_else(refuse))?;
        }
        let cijoe = &config.values["cijoe"];
        if matches!(cijoe["run"]["shell"].as_str(), Some("cmd" | "pwsh")) {
            return Err(Error::input("a target must run Linux").within("cijoe.run.shell"));
        }
        for (name, value) in cijoe["run"]["env"].as_object().into_iter().flatten() {
            if name.starts_with(|c: char| c.is_ascii_digit())
                || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            {
                return Err(Error::input("this is not a valid variable name")
                    .within(format!("cijoe.run.env.{name}")));
            }
            config.env.push((name.clone(), text_of(value)));
        }
        config.logins = Login::all_of(cijoe["transport"].as_object().unwrap_or(&Map::new()))?;
        Ok(config)
    }

    /// For steps, as in CIJOE, the variable `A_B_C` overrides `a.b.c`.
    pub(crate) fn get(&self, key: &str) -> Option<Value> {
        let variable = std::env::var(key.replace('.', "_").to_uppercase())
            .ok()
            .filter(|text| !text.is_empty());
        variable.map(Value::from).or_else(|| {
            key.split('.').try_fold(&self.values, |table, part| table.get(part)).cloned()
        })
    }

    /// The default comes first.
    pub(crate) fn transports(&self) -> Vec<&str> {
        self.logins.iter().map(|login| login.name.as_str()).chain([INITIATOR]).collect()
    }

    /// What feedbench's commands read of it, which holds no secret; `None` if that is nothing.
    pub(crate) fn for_commands(&self) -> Option<String> {
        let tables = ["devices", "datasets"]
            .into_iter()
            .filter_map(|key| Some((key.into(), self.values.get(key)?.clone())));
        Some(as_toml(&Value::Object(tables.collect()))).filter(|text| !text.is_empty())
    }
}
