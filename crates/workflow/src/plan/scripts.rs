//! A user's own script as a step.

use super::with::texts_of;
use feedbench_core::{Error, Result};
use serde_json::{Map, Value};
use std::io::Read;
use std::path::{Path, PathBuf};

const LARGEST_BYTES: u64 = 16 << 20;
/// From the workflow's folder. The last is AiSIO's.
const FOLDERS: [&str; 3] = ["", "scripts", "../scripts"];
const INTERPRETERS: [(&str, &str); 3] = [("sh", "sh"), ("bash", "bash"), ("py", "python3")];
/// The packages of CIJOE's own scripts.
const PACKAGES: [&str; 6] = ["core", "linux", "qemu", "fio", "gha", "system_imaging"];

#[derive(Clone, Debug)]
pub struct Script {
    pub path: PathBuf,
    /// With plain line ends.
    pub text: Vec<u8>,
    /// Whether the file itself can be run.
    pub is_as_saved: bool,
    /// Its words, which come before the path.
    pub interpreter: Vec<String>,
}

fn candidates(folder: Option<&Path>) -> impl Iterator<Item = PathBuf> {
    let folders = folder.into_iter().flat_map(|folder| FOLDERS.map(|below| folder.join(below)));
    folders.flat_map(|folder| {
        let mut paths: Vec<PathBuf> =
            folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        paths.into_iter().filter(|path| path.is_file())
    })
}

fn interpreter_of(path: &Path) -> Option<&'static str> {
    INTERPRETERS
        .iter()
        .find(|known| path.extension().is_some_and(|ending| ending == known.0))
        .map(|known| known.1)
}

pub fn names_in(folder: Option<&Path>) -> Vec<String> {
    let scripts = candidates(folder).filter(|path| interpreter_of(path).is_some());
    scripts.filter_map(|path| Some(path.file_stem()?.to_str()?.into())).collect()
}

fn needs_cijoe(text: &str) -> bool {
    text.lines().map(|line| line.split_whitespace().collect::<String>()).any(|line| {
        let is_entry = ["defmain(", "defscript_entry(", "defworklet_entry("]
            .iter()
            .any(|start| line.starts_with(start));
        line.starts_with("importcijoe")
            || line.starts_with("fromcijoe")
            || is_entry && line.contains(",cijoe")
    })
}

fn refusal(what: impl std::fmt::Display) -> Error {
    Error::input(format!(
        "{what} needs CIJOE's Python API, which feedbench does not have (it only shares that workflow tool's file format); make it a plain script, or use run"
    ))
}

impl Script {
    /// The comment or the docstring at its start.
    pub fn description(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.text);
        let body = text
            .strip_prefix("#!")
            .map_or(&*text, |rest| rest.split_once('\n').map_or("", |parts| parts.1))
            .trim_start();
        let comment = || {
            body.lines()
                .map_while(|line| Some(line.strip_prefix('#')?.trim()))
                .collect::<Vec<_>>()
                .join("\n")
        };
        let docstring = body.strip_prefix(r#"""""#).and_then(|rest| rest.split(r#"""""#).next());
        Some(docstring.map_or_else(comment, |text| text.trim().into()))
            .filter(|text| !text.is_empty())
    }

    /// By its file's name, with or without the ending.
    pub fn find(name: &str, folder: Option<&Path>) -> Result<Option<Self>> {
        let name = name.trim_start_matches("./");
        let by_path = folder.map(|folder| folder.join(name)).filter(|path| path.is_file());
        let is_named = |path: &PathBuf| {
            path.ends_with(name)
                || interpreter_of(path).is_some() && path.with_extension("").ends_with(name)
        };
        let Some(path) = by_path.or_else(|| candidates(folder).find(is_named)) else {
            let is_cijoes =
                name.split_once('.').is_some_and(|(package, _)| PACKAGES.contains(&package));
            let is_typo = super::built_in::listing()
                .any(|step| strsim::damerau_levenshtein(step.0, name) <= 2);
            return if is_cijoes && !is_typo { Err(refusal(name)) } else { Ok(None) };
        };
        let mut saved = Vec::new();
        let shown = path.display();
        let read = std::fs::File::open(&path)
            .and_then(|file| file.take(LARGEST_BYTES + 1).read_to_end(&mut saved));
        if read.map_err(|error| Error::input(format!("cannot read {shown}: {error}")))? as u64
            > LARGEST_BYTES
        {
            return Err(Error::input(format!("{shown} is larger than the limit of 16 MiB")));
        }
        // Only a file that was saved on Windows is changed.
        let first_line = saved.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let is_as_saved =
            !first_line.ends_with(b"\r") && encoding_rs::Encoding::for_bom(&saved).is_none();
        let text = if is_as_saved {
            saved
        } else {
            let decoded = feedbench_plan::syntax::decode(&saved);
            decoded.map_err(|error| error.within(&shown))?.as_bytes().into()
        };
        let readable = String::from_utf8_lossy(&text);
        if needs_cijoe(&readable) {
            return Err(refusal(shown));
        }
        let interpreter = match readable.lines().next().and_then(|line| line.strip_prefix("#!")) {
            Some(line) => {
                line.trim().splitn(2, [' ', '\t']).map(|word| word.trim().into()).collect()
            }
            None => vec![
                interpreter_of(&path)
                    .ok_or_else(|| {
                        Error::input(format!("{shown} needs a first line such as #!/bin/sh"))
                    })?
                    .into(),
            ],
        };
        Ok(Some(Self { path, text, is_as_saved, interpreter }))
    }
}

/// As CIJOE passes them: `--key`, and then each value.
pub fn arguments(with: &Map<String, Value>) -> Vec<String> {
    let set = with.iter().filter(|entry| !entry.1.is_null());
    set.flat_map(|(key, value)| std::iter::once(format!("--{key}")).chain(texts_of(value)))
        .collect()
}
