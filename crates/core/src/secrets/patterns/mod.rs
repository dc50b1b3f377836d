//! Finds secrets in a text by their place or their shape, line by line.

mod values;
mod words;

pub(super) use words::argument_secret;

use super::names::is_secret_name;
use std::ops::Range;

/// Of a longer command, only the end decides about its next line, so that the work stays linear.
const MOST_CONTINUED_BYTES: usize = 4096;

/// A secret that goes on over the following lines.
#[derive(Clone, Copy)]
enum Block {
    PrivateKey,
    /// What YAML has below a secret's name, which stands at this indentation.
    Indented(usize),
}

#[derive(Default)]
pub(super) struct Scanner {
    block: Option<Block>,
    /// The start of a command whose lines so far end in a backslash.
    continued: String,
}

/// A byte as a character of ASCII, so that offsets in the text are those in any encoding.
fn plain(byte: u8) -> char {
    match byte {
        b' '..=b'~' => byte.into(),
        0x80.. => '~',
        _ => ' ',
    }
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Returns true for YAML's `password:` or `password: |`, whose value is on the next lines.
fn opens_indented_secret(line: &str) -> bool {
    let start = line.trim_end_matches(['|', '>', '-', '+', ' ']).trim_start_matches([' ', '-']);
    let name = start.strip_suffix(':').filter(|name| !name.contains(' '));
    name.is_some_and(is_secret_name)
}

impl Scanner {
    /// Must be given the lines of a text in their order. The ranges may overlap.
    pub fn secrets_in(&mut self, line: &[u8]) -> Vec<Range<usize>> {
        let line: String = line.iter().copied().map(plain).collect();
        let line = line.trim_end();
        if line.is_empty() {
            self.continued.clear();
            return Vec::new();
        }
        let mut secrets = values::assigned_secrets(line);
        secrets.extend(self.secret_words(line));
        secrets.extend(self.indented_secret(line));
        secrets.extend(self.private_keys(line));
        if self.block.is_none() && opens_indented_secret(line) {
            let name_start = line.len() - line.trim_start_matches([' ', '-']).len();
            self.block = Some(Block::Indented(name_start));
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets
    }

    /// A flag may stand on one line of a command and its secret on the next.
    fn secret_words(&mut self, line: &str) -> Vec<Range<usize>> {
        let mut command = std::mem::take(&mut self.continued);
        let start = command.len();
        let goes_on = line.strip_suffix('\\').filter(|rest| rest.is_empty() || rest.ends_with(' '));
        command.push_str(goes_on.unwrap_or(line));
        let found = words::secret_words(&command).into_iter().filter(|secret| secret.end > start);
        let secrets = found.map(|it| it.start.saturating_sub(start)..it.end - start).collect();
        if goes_on.is_some() {
            self.continued = command.split_off(command.len().saturating_sub(MOST_CONTINUED_BYTES));
        }
        secrets
    }

    fn indented_secret(&mut self, line: &str) -> Option<Range<usize>> {
        let Some(Block::Indented(of_name)) = self.block else { return None };
        let start = indentation(line);
        let is_item = line[start..].starts_with("- ");
        if start > of_name || start == of_name && is_item {
            return Some(start + if is_item { 2 } else { 0 }..line.len());
        }
        self.block = None;
        None
    }

    /// The parts of the line that lie between the markers of a private key in PEM's format.
    fn private_keys(&mut self, line: &str) -> Vec<Range<usize>> {
        let mut secrets = Vec::new();
        let mut start = indentation(line);
        loop {
            if matches!(self.block, Some(Block::PrivateKey)) {
                let end = line[start..].find("-----END").map(|at| start + at);
                secrets.push(start..end.unwrap_or(line.len()));
                let Some(end) = end else { return secrets };
                self.block = None;
                start = end;
            }
            let begun = line[start..].split_once("-----BEGIN ");
            let Some((label, body)) = begun.and_then(|(_, rest)| rest.split_once("-----")) else {
                return secrets;
            };
            if label.contains("PRIVATE KEY") {
                self.block = Some(Block::PrivateKey);
            }
            start = line.len() - body.len();
        }
    }
}
