//! The INI files in which AWS's and OCI's tools keep their profiles.

use crate::environment::variable;
use crate::fault::{Fault, Outcome};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub type Profile = HashMap<String, String>;

/// With a leading `~` as the home folder.
pub fn expand(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), variable("HOME")) {
        (Some(rest), Some(home)) => Path::new(&home).join(rest),
        _ => path.into(),
    }
}

pub fn read_text(path: &Path) -> Outcome<String> {
    let bytes = std::fs::read(path)
        .map_err(|error| Fault::fatal(format!("cannot read {}: {error}", path.display())))?;
    let text = feedbench_plan::syntax::decode(&bytes)
        .map_err(|error| Fault::fatal(format!("{}: {error}", path.display())))?;
    Ok(text.into_owned())
}

/// Plain INI, line for line. A setting that AWS nests under `s3 =` becomes `s3.NAME`, and a
/// heading loses its quotes and its comment.
fn flatten(text: &str) -> String {
    let mut parent: Option<(usize, &str)> = None;
    let mut flat = String::new();
    for whole in text.lines() {
        let line = whole.trim();
        let indent = whole.len() - whole.trim_start().len();
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let words: Vec<&str> = heading.split_whitespace().collect();
            flat += &format!("[{}]", words.join(" ").replace(['"', '\''], ""));
            parent = None;
        } else if !line.is_empty() && !line.starts_with(['#', ';']) {
            match parent {
                Some((outer, name)) if indent > outer => flat += &format!("{name}."),
                _ => parent = line.strip_suffix('=').map(|name| (indent, name.trim())),
            }
            flat += line;
        }
        flat.push('\n');
    }
    flat
}

/// `None` if the file has no such section. Keys are in lower case, and blank values left out.
pub fn read_section(path: &Path, section: &str) -> Outcome<Option<Profile>> {
    let literal = ini::ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        ..ini::ParseOption::default()
    };
    let text = read_text(path)?;
    // The parser's own message can quote the file.
    let file = ini::Ini::load_from_str_opt(&flatten(&text), literal).map_err(|error| {
        Fault::fatal(format!("{} is not an INI file: see line {}", path.display(), error.line))
    })?;
    Ok(file.section(Some(section)).map(|entries| {
        let filled = entries.iter().filter(|(_, value)| !value.is_empty());
        filled.map(|(key, value)| (key.to_lowercase(), value.into())).collect()
    }))
}
