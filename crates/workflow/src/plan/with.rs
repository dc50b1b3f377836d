//! A step's `with`, with its templates filled in.

use crate::{text_of, truth};
use feedbench_core::{Error, suggest, units};
use serde_json::{Map, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// A key or step that is unknown, whatever the values are.
    Name,
    Value,
    /// It lacks something.
    Configuration,
}

/// An error, and the key on whose line it is.
pub struct Mistake {
    pub key: String,
    pub error: Error,
    pub cause: Cause,
}

impl Mistake {
    pub fn at(key: &str, error: Error) -> Self {
        Self { key: key.into(), error, cause: Cause::Value }
    }

    pub fn of_name(key: &str, error: Error) -> Self {
        Self { cause: Cause::Name, ..Self::at(key, error) }
    }

    pub fn lacking(what: &str) -> Self {
        Self {
            cause: Cause::Configuration,
            ..Self::at("uses", Error::input(format!("the configuration has no {what}")))
        }
    }
}

pub type Checked<T> = Result<T, Mistake>;

/// One value stands for a list of one, and none for an empty one.
pub fn texts_of(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(all) => all.iter().map(text_of).collect(),
        one => vec![text_of(one)],
    }
}

pub fn switch(key: &str, text: &str) -> Checked<bool> {
    truth(&text.into()).ok_or_else(|| {
        Mistake::at(key, Error::input(format!("{key} takes true or false, not '{text}'")))
    })
}

/// Each key is taken once.
pub struct With(Map<String, Value>);

impl With {
    pub fn new(values: Map<String, Value>) -> Self {
        Self(values)
    }

    pub fn allow_only(&self, keys: &[&str]) -> Checked<()> {
        let known = [keys, &["transport"]].concat();
        let unknown = self.0.keys().find(|key| !keys.contains(&key.as_str()));
        unknown
            .map_or(Ok(()), |key| Err(Mistake::of_name(key, suggest::unknown("key", key, &known))))
    }

    pub fn take_rest(&mut self) -> Map<String, Value> {
        std::mem::take(&mut self.0)
    }

    pub fn list(&mut self, key: &str) -> Vec<String> {
        texts_of(&self.0.shift_remove(key).unwrap_or_default())
    }

    pub fn counts(&mut self, key: &str) -> Checked<Vec<u64>> {
        self.list(key)
            .iter()
            .map(|text| {
                units::parse_count(text).map_err(|error| Mistake::at(key, error.within(key)))
            })
            .collect()
    }

    pub fn text(&mut self, key: &str) -> Checked<Option<String>> {
        let mut all = self.list(key);
        if all.len() > 1 {
            Err(Mistake::at(key, Error::input(format!("{key} takes one value, not a list"))))
        } else {
            Ok(all.pop())
        }
    }

    pub fn or(&mut self, key: &str, usual: &str) -> Checked<String> {
        Ok(self.text(key)?.unwrap_or(usual.into()))
    }

    pub fn needed(&mut self, key: &str) -> Checked<String> {
        self.text(key)?
            .ok_or_else(|| Mistake::at("with", Error::input(format!("with needs {key}"))))
    }

    pub fn switch(&mut self, key: &str) -> Checked<bool> {
        self.text(key)?.map_or(Ok(false), |text| switch(key, &text))
    }
}
