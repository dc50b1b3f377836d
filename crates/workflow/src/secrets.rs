//! Keeps secrets out of all that a workflow shows and saves.

use crate::text_of;
use feedbench_plan::uri::REDACTED;
use serde_json::Value;

/// A shorter one, such as "root", is too often something else in a command's output.
const SHORTEST_SOUGHT: usize = 6;

pub fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase().replace('-', "_");
    let parts =
        ["password", "passwd", "passphrase", "secret", "credential", "connection_string", "apikey"];
    let last = name.rsplit(['_', '.']).next().unwrap_or_default();
    let is_elsewhere = ["file", "filename", "path"].contains(&last);
    let is_key = last == "key" && !name.ends_with("host_key");
    !is_elsewhere
        && (is_key
            || ["token", "pass", "pw", "sas"].contains(&last)
            || parts.iter().any(|part| name.contains(part)))
}

fn url_password(text: &str) -> Option<&str> {
    Some(text.split_once("://")?.1.split('/').next()?.rsplit_once('@')?.0.split_once(':')?.1)
}

fn without_url_password(text: &str) -> String {
    url_password(text).map_or(text.into(), |password| {
        text.replacen(&format!(":{password}@"), &format!(":{REDACTED}@"), 1)
    })
}

/// Of the value at the start of a line's rest, within braces.
fn scalar_len(line: &str) -> usize {
    let mut quote = None;
    let ends = |&(_, c): &(usize, char)| {
        quote = if quote == Some(c) { None } else { quote.or("'\"".contains(c).then_some(c)) };
        quote.is_none() && ",}".contains(c)
    };
    line.char_indices().find(ends).map_or(line.len(), |end| end.0)
}

#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    fn add(&mut self, secret: &str) {
        // One of several lines is printed line by line.
        let parts = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SOUGHT);
        self.0.extend(parts.flat_map(|line| [line.into(), line.replace('\'', r"'\''")]));
        self.0.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        self.0.dedup();
    }

    /// Also of `NAME=VALUE`, as in `--parameter`.
    pub fn learn(&mut self, name: &str, value: &Value) {
        match value {
            Value::Object(table) => table.iter().for_each(|(name, value)| self.learn(name, value)),
            Value::Array(all) => all.iter().for_each(|item| self.learn(name, item)),
            Value::Null => {}
            _ if is_secret(name) => self.add(&text_of(value)),
            Value::String(text) => {
                let pair =
                    text.split_once('=').filter(|pair| is_secret(pair.0) && !pair.0.contains(' '));
                pair.map(|pair| pair.1)
                    .into_iter()
                    .chain(url_password(text))
                    .for_each(|secret| self.add(secret));
            }
            _ => {}
        }
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text: String, secret| text.replace(secret, REDACTED))
    }

    /// Also masks what follows a secret's key, however short it is or however it is spelt.
    pub fn mask_yaml(&self, text: &str) -> String {
        let (masked, mut out) = (self.mask(text), String::new());
        let mut rest = masked.as_str();
        while let Some((before, after)) = rest.split_once(": ") {
            out += &format!("{before}: ");
            let key = before
                .trim_end_matches(['"', '\''])
                .rsplit(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
                .next();
            let line = after.lines().next().unwrap_or_default();
            let is_in_braces = out
                .rsplit('\n')
                .next()
                .is_some_and(|start| start.matches('{').count() > start.matches('}').count());
            let len = if is_in_braces { scalar_len(line) } else { line.len() };
            let is_plain = !line[..len].contains("{{") && !line.starts_with(['|', '>', '*']);
            rest = after;
            if key.is_some_and(is_secret) && is_plain && len > 0 {
                (out, rest) = (out + REDACTED, &after[len..]);
            }
        }
        (out + rest).split_inclusive(char::is_whitespace).map(without_url_password).collect()
    }

    /// Whatever their length.
    pub fn mask_values(&self, name: &str, value: &Value) -> Value {
        match value {
            Value::Object(table) => Value::Object(
                table
                    .iter()
                    .map(|(name, value)| (name.clone(), self.mask_values(name, value)))
                    .collect(),
            ),
            Value::Array(all) => all.iter().map(|item| self.mask_values(name, item)).collect(),
            _ if is_secret(name) => REDACTED.into(),
            Value::String(text) => without_url_password(&self.mask(text)).into(),
            other => other.clone(),
        }
    }

    /// Masks a stream's latest bytes, and returns how many can be passed on: the rest may begin a secret.
    pub fn mask_stream(&self, bytes: &mut Vec<u8>) -> usize {
        for secret in &self.0 {
            let (mut masked, mut copied) = (Vec::new(), 0);
            for at in memchr::memmem::find_iter(bytes, secret) {
                masked.extend([&bytes[copied..at], REDACTED.as_bytes()].concat());
                copied = at + secret.len();
            }
            bytes.splice(..copied, masked);
        }
        let begun = |secret: &String| {
            (1..secret.len()).rev().find(|&len| bytes.ends_with(&secret.as_bytes()[..len]))
        };
        bytes.len() - self.0.iter().filter_map(begun).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_secret_is_masked_wherever_the_stream_is_cut() {
        let mut secrets = Secrets::default();
        secrets.learn("", &json!({"a": {"password": "hunter2", "key_filename": "/my/file"}, "url": "https://me:opensesame@host/"}));
        let text = b"/my/file hunter2 hunt opensesame";
        for piece in 1..text.len() {
            let (mut held, mut out) = (Vec::new(), Vec::new());
            for bytes in text.chunks(piece) {
                held.extend(bytes);
                let ready = secrets.mask_stream(&mut held);
                out.extend(held.drain(..ready));
            }
            assert_eq!([out, held].concat(), b"/my/file REDACTED hunt REDACTED");
        }
    }
}
