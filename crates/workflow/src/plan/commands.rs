//! feedbench's commands as steps: a step's `with` becomes their options.

use super::Invocation;
use super::with::{Checked, Mistake, switch, texts_of};
use feedbench_core::{Error, Result, suggest};
use feedbench_plan::settings;
use serde_json::{Map, Value};
use std::collections::HashMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Switch,
    One,
    /// Can be repeated.
    Many,
    Positional,
}

pub struct Flag {
    /// The long name first, and then its aliases.
    pub names: Vec<String>,
    pub kind: Kind,
}

pub struct Command {
    /// Such as `io`, `run`.
    pub path: Vec<String>,
    pub about: String,
    pub flags: Vec<Flag>,
}

/// What the command line offers.
pub struct Catalog {
    pub commands: Vec<Command>,
    /// Whether these arguments would be taken. Of the files that they name, only `own_file` is here.
    pub check: fn(words: &[String], own_file: Option<&std::path::Path>) -> Result<()>,
}

fn plain(name: &str) -> String {
    name.trim_start_matches('-').replace('_', "-")
}

/// A key to which these `KEY=VALUE` give different values, of which only the last would count.
fn key_set_twice(params: &[String]) -> Option<String> {
    let mut values = HashMap::new();
    params.iter().filter_map(|param| settings::from_param(param).ok()).find_map(|setting| {
        let earlier = values.insert(setting.key.clone(), setting.value.clone());
        earlier.filter(|earlier| *earlier != setting.value).map(|_| setting.key)
    })
}

impl Catalog {
    /// `io.run`, also with `feedbench.` before it, or a space or `_` for the dot.
    pub fn find(&self, name: &str) -> Option<&Command> {
        let name = name.replace([' ', '_'], ".");
        self.commands
            .iter()
            .find(|command| command.name() == name.strip_prefix("feedbench.").unwrap_or(&name))
    }

    /// For steps that stand for a command.
    pub(super) fn invoke(&self, name: &str, options: Value) -> Checked<Invocation> {
        let command = self.find(name).expect("the command line has it");
        command.invocation(options.as_object().cloned().unwrap_or_default())
    }
}

impl Command {
    pub fn name(&self) -> String {
        self.path.join(".")
    }

    pub(super) fn saves_results(&self) -> bool {
        self.flag("results-dir").is_some()
    }

    fn flag(&self, key: &str) -> Option<&Flag> {
        self.flags.iter().find(|flag| flag.names.contains(&plain(key)))
    }

    pub(super) fn invocation(&self, with: Map<String, Value>) -> Checked<Invocation> {
        if let Some(key) = with.keys().find(|key| self.flag(key).is_none()) {
            let known: Vec<String> =
                self.flags.iter().map(|flag| flag.names[0].replace('-', "_")).collect();
            let error = suggest::unknown(
                "option",
                key,
                &known.iter().map(String::as_str).collect::<Vec<_>>(),
            );
            return Err(Mistake::of_name(key, error.within(self.name())));
        }
        let mut invocation = Invocation { words: self.path.clone(), ..Invocation::default() };
        let mut positional = Vec::new();
        for (key, value, flag) in
            with.iter().filter_map(|(key, value)| Some((key, value, self.flag(key)?)))
        {
            let name = flag.names[0].as_str();
            let values = texts_of(value);
            if values.len() > 1
                && matches!(flag.kind, Kind::Switch | Kind::One)
                && !name.ends_with("-list")
            {
                return Err(Mistake::at(
                    key,
                    Error::input(format!("{key} takes one value, not a list")),
                ));
            }
            if let Some(twice) = key_set_twice(&values).filter(|_| name == "params") {
                let why = format!(
                    "{key} sets {twice} more than once; a list does not make a sweep, so use a matrix"
                );
                return Err(Mistake::at(key, Error::input(why)));
            }
            match (flag.kind, name) {
                _ if values.is_empty() => {}
                (_, "results-dir") => invocation.results_dir = values.first().cloned(),
                (_, "result-folder-name") => invocation.folder_name = values.first().cloned(),
                (Kind::Positional, _) => positional.extend(values),
                (Kind::Switch, _) => {
                    invocation.words.extend(switch(key, &values[0])?.then(|| format!("--{name}")))
                }
                (Kind::One, _) => invocation.words.push(format!("--{name}={}", values.join(","))),
                (Kind::Many, _) => {
                    invocation.words.extend(values.iter().map(|value| format!("--{name}={value}")))
                }
            }
        }
        let has =
            |name: &str| invocation.words.iter().any(|word| word.split('=').next() == Some(name));
        invocation.has_result = self.saves_results() && !has("--dry-run");
        invocation.takes_config = ["io", "device", "dataset"].contains(&self.path[0].as_str())
            && self.flag("config-file").is_some()
            && !has("--config-file");
        // So that a value which begins with a dash stays a value.
        invocation
            .words
            .extend((!positional.is_empty()).then(|| "--".into()).into_iter().chain(positional));
        Ok(invocation)
    }
}

impl Invocation {
    /// With more options, which come before any `--`.
    pub fn words_with(&self, options: impl IntoIterator<Item = String>) -> Vec<String> {
        let mut words = self.words.clone();
        let end = self.words.iter().position(|word| word == "--").unwrap_or(self.words.len());
        words.splice(end..end, options);
        words
    }

    /// `config` is a file here that has the configuration's devices and datasets.
    pub(super) fn check(&self, catalog: &Catalog, config: Option<&std::path::Path>) -> Checked<()> {
        let option = config
            .filter(|_| self.takes_config)
            .map(|path| format!("--config-file={}", path.display()));
        let name = self.folder_name.iter().map(|name| format!("--result-folder-name={name}"));
        (catalog.check)(&self.words_with(option.into_iter().chain(name)), config).map_err(|error| {
            let said = error.to_string();
            if said.contains("--config-file that has") {
                return Mistake::lacking("[[devices]] or [datasets], and the step names none");
            }
            let flag = said
                .split("--")
                .nth(1)
                .and_then(|rest| rest.split([' ', '\'', ':', '=', ',']).next());
            Mistake::at(&flag.unwrap_or("uses").replace('-', "_"), error)
        })
    }
}
