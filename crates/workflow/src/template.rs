//! Jinja templates in strings.

use feedbench_core::{Error, Result, secrets, suggest};
use feedbench_host::usage;
use minijinja::value::ValueKind;
use minijinja::{Environment, ErrorKind, UndefinedBehavior};
use serde_json::{Map, Value, json};
use std::sync::Arc;
use std::time::Duration;

/// About as many operations end a template that would loop for ever.
const FUEL: u64 = 1_000_000;
const LONGEST_TEXT: usize = 1 << 20;
const MOST_CPU_SECONDS: f64 = 3.0;
const MOST_MEMORY_BYTES: u64 = 256 << 20;

pub struct Templates {
    engine: Arc<Environment<'static>>,
    roots: Value,
    context: minijinja::Value,
}

struct Bounded(Vec<u8>);

impl std::io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.extend(bytes.iter().take(LONGEST_TEXT + 1));
        if self.0.len() > LONGEST_TEXT {
            Err(std::io::Error::other("too long"))
        } else {
            Ok(bytes.len())
        }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// One operation can cost any time or memory, and the engine cannot be stopped. So the work has a
/// thread, which on an excess is left to end with the process.
fn within_limits<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, minijinja::Error> + Send + 'static,
) -> Result<T, minijinja::Error> {
    let used = || (usage::process_cpu_seconds(), usage::peak_rss_bytes().unwrap_or(0));
    let (sender, done) = std::sync::mpsc::channel();
    let mut before = None;
    feedbench_host::limits::spawn(move || drop(sender.send(work())))
        .map_err(|error| minijinja::Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
    loop {
        match done.recv_timeout(Duration::from_millis(10)) {
            Err(std::sync::mpsc::RecvTimeoutError::Timeout) => {}
            ended => return ended.unwrap_or(Err(ErrorKind::InvalidOperation.into())),
        }
        let now = used();
        let before = *before.get_or_insert_with(used);
        if now.0 - before.0 > MOST_CPU_SECONDS || now.1.saturating_sub(before.1) > MOST_MEMORY_BYTES
        {
            return Err(ErrorKind::OutOfFuel.into());
        }
    }
}

/// An error quotes its template, which for a secret it must not.
pub fn discreet(key: &str, error: Error) -> Error {
    let is_quoted =
        secrets::is_secret_name(key) && error.to_string().starts_with("in the template");
    if is_quoted {
        Error::input("it is not a valid template; put {% raw %} and {% endraw %} around a plain {{")
    } else {
        error
    }
}

pub fn is_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|mark| text.contains(mark))
}

/// Returns true if a template in the value names CIJOE's `resources`.
pub fn needs_resources(value: &Value) -> bool {
    match value {
        Value::String(text) if is_template(text) && text.contains("resources") => {
            let text = text.clone();
            let names = move || {
                Ok(Environment::new().template_from_str(&text)?.undeclared_variables(false))
            };
            within_limits(names).is_ok_and(|names| names.contains("resources"))
        }
        Value::Array(all) => all.iter().any(needs_resources),
        Value::Object(table) => table.values().any(needs_resources),
        _ => false,
    }
}

/// Puts an error in the place of each value that is left out. Were it undefined, `default` and
/// `is defined` would pass over it in silence.
fn with_left_out(value: &Value, path: &str, left_out: &[String]) -> minijinja::Value {
    let below: Vec<&str> = left_out.iter().filter_map(|key| key.strip_prefix(path)).collect();
    let Some(table) = value.as_object().filter(|_| !below.is_empty()) else {
        return minijinja::Value::from_serialize(value);
    };
    let kept = table.iter().map(|(name, value)| {
        (name.as_str(), with_left_out(value, &format!("{path}{name}."), left_out))
    });
    let errors = below.into_iter().filter(|name| !name.contains('.')).map(|name| {
        let why = format!(
            "{path}{name} needs CIJOE's resources, which feedbench does not have; give it a path"
        );
        (name, minijinja::Error::new(ErrorKind::InvalidOperation, why).into())
    });
    kept.chain(errors).collect()
}

impl Templates {
    /// `left_out` has the keys that were taken out of `config` because they need `resources`.
    pub fn new(config: &Value, left_out: &[String]) -> Self {
        let mut engine = Environment::new();
        engine.set_undefined_behavior(UndefinedBehavior::Strict);
        engine.set_fuel(Some(FUEL));
        engine.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        engine.add_filter("quote", |value: minijinja::Value| match value.is_undefined() {
            true => Err(minijinja::Error::from(ErrorKind::UndefinedError)),
            false => Ok(suggest::shell_word(&value.to_string())),
        });
        // As Python spells them.
        engine.set_formatter(|out, state, value| match value.kind() {
            ValueKind::Bool => Ok(out.write_str(if value.is_true() { "True" } else { "False" })?),
            _ => minijinja::escape_formatter(out, state, value),
        });
        let text = |word: std::ffi::OsString| word.to_string_lossy().into_owned();
        let env: Map<String, Value> =
            std::env::vars_os().map(|(name, value)| (text(name), text(value).into())).collect();
        let roots = json!({"config": config, "local": {"env": env, "hostname": feedbench_host::inventory::host_name()}});
        let left_out: Vec<String> = left_out.iter().map(|key| format!("config.{key}")).collect();
        Self { engine: engine.into(), context: with_left_out(&roots, "", &left_out), roots }
    }

    /// The first dotted name in the template that leads nowhere, with the nearest that does.
    fn missing(&self, template: &str) -> Option<Error> {
        let mut names: Vec<String> = self
            .engine
            .template_from_str(template)
            .ok()?
            .undeclared_variables(true)
            .into_iter()
            .collect();
        names.sort();
        names.iter().find_map(|name| {
            let mut table = self.roots.as_object()?;
            let mut path = String::new();
            for part in name.split('.') {
                let Some(below) = table.get(part) else {
                    let known: Vec<&str> = table.keys().map(String::as_str).collect();
                    let guess = suggest::nearest(part, &known)
                        .map(|near| format!("; did you mean {path}{near}?"));
                    let advice = if name.starts_with("config.") {
                        "; set it in a file given with -c"
                    } else {
                        ""
                    };
                    return Some(Error::input(format!(
                        "{name} is not defined{}",
                        guess.unwrap_or(advice.into())
                    )));
                };
                table = below.as_object()?;
                path = format!("{path}{part}.");
            }
            None
        })
    }

    fn explain(&self, template: &str, error: minijinja::Error) -> Error {
        let missing =
            (error.kind() == ErrorKind::UndefinedError).then(|| self.missing(template)).flatten();
        missing.unwrap_or_else(|| {
            let why = match error.kind() {
                ErrorKind::OutOfFuel | ErrorKind::WriteFailure => {
                    "it is beyond the limits of a million operations, 3 s, 256 MiB of memory and 1 MiB of text".into()
                }
                kind => {
                    error.detail().map_or(kind.to_string(), |detail| format!("{kind}: {detail}"))
                }
            };
            Error::input(format!(
                "in the template '{}': {why}",
                secrets::mask(template).chars().take(100).collect::<String>()
            ))
        })
    }

    pub fn text(&self, template: &str) -> Result<String> {
        if !is_template(template) {
            return Ok(template.into());
        }
        let engine = self.engine.clone();
        let context = self.context.clone();
        let source = template.to_string();
        let render = move || {
            let mut out = Bounded(Vec::new());
            engine.template_from_str(&source)?.render_captured_to(&context, &mut out)?;
            Ok(String::from_utf8_lossy(&out.0).into())
        };
        within_limits(render).map_err(|error| self.explain(template, error))
    }

    /// What a string that is one expression stands for, if that is a list or none.
    fn list(&self, template: &str) -> Option<Value> {
        let inner = template
            .trim()
            .strip_prefix("{{")?
            .strip_suffix("}}")
            .filter(|inner| !inner.contains("{{"))?;
        let value = self.engine.compile_expression(inner).ok()?.eval(&self.context).ok()?;
        let is_list =
            matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::None);
        is_list.then(|| serde_json::to_value(value).ok())?
    }

    /// Fills in every string, at any depth.
    pub fn value(&self, value: &Value) -> Result<Value> {
        Ok(match value {
            Value::String(template) => {
                let text = self.text(template)?;
                self.list(template).unwrap_or(text.into())
            }
            Value::Array(all) => {
                let filled: Vec<Value> =
                    all.iter().map(|item| self.value(item)).collect::<Result<_>>()?;
                let spliced = filled.into_iter().zip(all).flat_map(|pair| match pair {
                    (Value::Array(items), Value::String(_)) => items,
                    (item, _) => vec![item],
                });
                spliced.filter(|item| !item.is_null()).collect()
            }
            Value::Object(table) => {
                let entry = |(key, value): (&String, _)| {
                    Ok((
                        key.clone(),
                        self.value(value).map_err(|error| discreet(key, error).within(key))?,
                    ))
                };
                Value::Object(table.iter().map(entry).collect::<Result<_>>()?)
            }
            other => other.clone(),
        })
    }
}
