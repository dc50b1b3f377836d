//! A workflow file, checked for its form. Its templates are not yet filled in.

use feedbench_core::{Error, Result, suggest};
use feedbench_plan::syntax::{self, parse_yaml};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;
use std::path::PathBuf;

const MOST_STEPS: usize = 5000;
const LONGEST_NAME: usize = 100;
const TOP_KEYS: [&str; 3] = ["doc", "steps", "config"];
const STEP_KEYS: [&str; 7] = ["name", "run", "uses", "with", "matrix", "when", "timeout"];

pub enum Body {
    Run(String),
    Uses(String),
}

pub struct Step {
    pub name: String,
    pub body: Body,
    pub with: Map<String, Value>,
    /// Options with the values that each takes in turn.
    pub matrix: Map<String, Value>,
    pub when: Option<Value>,
    pub timeout: Option<Value>,
    /// Counted from 1.
    pub lines: std::ops::Range<usize>,
}

pub struct Document {
    /// For messages.
    pub origin: String,
    /// Where its scripts are; none for a shipped workflow.
    pub folder: Option<PathBuf>,
    pub text: String,
    pub doc: String,
    pub defaults: Map<String, Value>,
    pub steps: Vec<Step>,
}

/// A step's name becomes part of a folder's.
fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if is_plain && name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.len() <= LONGEST_NAME
    {
        return Ok(());
    }
    Err(Error::input(format!(
        "a step's name starts with a letter, and has up to {LONGEST_NAME} letters, digits, dots, - and _"
    )))
}

impl Document {
    pub fn read(bytes: &[u8], origin: &str, folder: Option<PathBuf>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Places {
            steps: Vec<Spanned<IgnoredAny>>,
        }
        syntax::check_size(bytes).map_err(|error| error.within(origin))?;
        let text = syntax::decode(bytes).map_err(|error| error.within(origin))?.into_owned();
        let mut tree: Value = parse_yaml(&text).map_err(|error| error.within(origin))?;
        let steps = tree.get_mut("steps").and_then(Value::as_array_mut).into_iter().flatten();
        let parts = steps.filter_map(Value::as_object_mut).flatten();
        let options = parts.filter(|(key, _)| ["with", "matrix"].contains(&key.as_str()));
        syntax::restore_three_decimals(options.map(|(_, options)| options), &text);
        let (doc, defaults, steps) = Default::default();
        let mut document = Self { origin: origin.into(), folder, text, doc, defaults, steps };
        let whole = 1..usize::MAX;
        if let Some(key) = tree
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .find(|key| !TOP_KEYS.contains(&key.as_str()))
        {
            return Err(document.at(&whole, key, suggest::unknown("key", key, &TOP_KEYS)));
        }
        let (Some(doc), Some(steps)) =
            (tree.get("doc"), tree["steps"].as_array().filter(|steps| !steps.is_empty()))
        else {
            return Err(document.at(
                &whole,
                "steps",
                Error::input("a workflow needs a doc, and a list of steps"),
            ));
        };
        if steps.len() > MOST_STEPS {
            return Err(document.at(
                &whole,
                "steps",
                Error::input(format!("it has more than the limit of {MOST_STEPS} steps")),
            ));
        }
        document.doc = doc.as_str().unwrap_or_default().into();
        document.defaults = tree["config"].as_object().cloned().unwrap_or_default();
        let places = parse_yaml::<Places>(&document.text).map_or(Vec::new(), |places| places.steps);
        let line = |index: usize| places.get(index).map(|place| place.referenced.line() as usize);
        for (index, step) in steps.iter().enumerate() {
            let step = document
                .step(step, line(index).unwrap_or(1)..line(index + 1).unwrap_or(usize::MAX))?;
            document.steps.push(step);
        }
        Ok(document)
    }

    fn step(&self, step: &Value, lines: std::ops::Range<usize>) -> Result<Step> {
        let refuse = |key: &str, why: &str| Err(self.at(&lines, key, Error::input(why)));
        let mut keys = step.as_object().into_iter().flat_map(Map::keys);
        if let Some(key) = keys.find(|key| !STEP_KEYS.contains(&key.as_str())) {
            return Err(self.at(&lines, key, suggest::unknown("key", key, &STEP_KEYS)));
        }
        let Some(name) = step["name"].as_str() else {
            return refuse("name", "a step needs a name");
        };
        check_name(name).map_err(|error| self.at(&lines, "name", error))?;
        if self.steps.iter().any(|earlier| earlier.name == name) {
            return refuse("name", &format!("an earlier step is named {name} too"));
        }
        let body = match (&step["run"], &step["uses"]) {
            (Value::Array(all), Value::Null) if all.iter().all(Value::is_string) => {
                Body::Run(all.iter().map(crate::text_of).collect::<Vec<_>>().join("\n"))
            }
            (run @ (Value::String(_) | Value::Bool(_)), Value::Null) => {
                Body::Run(crate::text_of(run))
            }
            (Value::Null, Value::String(uses)) => Body::Uses(uses.trim().into()),
            _ => {
                return refuse(
                    "run",
                    &format!(
                        "the step {name} needs either run, with commands, or uses, with a name"
                    ),
                );
            }
        };
        let with = match &step["with"] {
            Value::Null => Map::new(),
            Value::Object(with) => with.clone(),
            _ => return refuse("with", "with takes lines of 'key: value'"),
        };
        let matrix = match (&step["matrix"], &body) {
            (Value::Null, _) => Map::new(),
            (Value::Object(matrix), Body::Uses(_)) => matrix.clone(),
            (_, Body::Run(_)) => {
                return refuse("matrix", "a matrix needs uses, since run has no options");
            }
            _ => return refuse("matrix", "matrix takes lines of 'option: [value, value]'"),
        };
        let is_flat = |value: &Value| {
            !value.is_object()
                && value
                    .as_array()
                    .is_none_or(|all| all.iter().all(|item| !item.is_object() && !item.is_array()))
        };
        if let Some((key, _)) = with.iter().chain(&matrix).find(|(_, value)| !is_flat(value)) {
            return refuse(
                key,
                &format!(
                    "{key} takes a value or a flat list; a template at a value's start needs quotes"
                ),
            );
        }
        let [when, timeout] = ["when", "timeout"].map(|key| step.get(key).cloned());
        Ok(Step { name: name.into(), body, with, matrix, when, timeout, lines })
    }

    /// Names the file, and the line among `lines` that has the key; or else the first.
    pub(crate) fn at(&self, lines: &std::ops::Range<usize>, key: &str, error: Error) -> Error {
        let has_key = |line: &str| {
            line.trim() == key
                || key.contains('{') && line.contains(key)
                || line
                    .split([',', '{'])
                    .any(|part| part.trim_start_matches([' ', '-']).split(':').next() == Some(key))
        };
        let mut own = (1..).zip(self.text.lines()).filter(|(number, _)| lines.contains(number));
        let line = own.find(|(_, line)| has_key(line)).map_or(lines.start, |found| found.0);
        error.within(format!("{}:{line}", self.origin))
    }
}

/// Each line that is not blank, unless the one before it ends in a backslash.
pub fn commands_of(run: &str) -> Vec<String> {
    let mut commands: Vec<String> = Vec::new();
    for line in run.lines().map(str::trim).filter(|line| !line.is_empty()) {
        match commands.last_mut() {
            Some(last) if last.ends_with('\\') => *last += &format!("\n{line}"),
            _ => commands.push(line.into()),
        }
    }
    commands
}
