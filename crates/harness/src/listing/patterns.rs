//! `--include` and `--exclude`, which choose among a user's own files.

use feedbench_core::{Error, Result};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
pub struct Patterns {
    /// With your own dataset, use only matching files, such as '*.jpg' or train; can be repeated
    #[arg(long, value_name = "PATTERN")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    include: Vec<String>,
    /// With your own dataset, skip matching files; can be repeated
    #[arg(long, value_name = "PATTERN")]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    exclude: Vec<String>,
}

pub struct Filter {
    include: GlobSet,
    exclude: GlobSet,
}

/// As in a `.gitignore`, a pattern matches a file or a folder at any depth, unless it begins with `/`.
fn compile(flag: &str, patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let refuse =
            |why: &dyn std::fmt::Display| Error::input(format!("{flag} '{pattern}': {why}"));
        let path = pattern.trim_end_matches('/');
        let anchored = path.strip_prefix('/').or(path.strip_prefix("./"));
        if anchored.unwrap_or(path).is_empty() {
            return Err(refuse(&"it names no file or folder"));
        }
        let path = anchored.map_or(format!("**/{path}"), String::from);
        for glob in [format!("{path}/**"), path] {
            let glob = GlobBuilder::new(&glob).literal_separator(true).build();
            set.add(glob.map_err(|error| refuse(error.kind()))?);
        }
    }
    set.build().map_err(|error| Error::input(format!("{flag}: {}", error.kind())))
}

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.include.is_empty() && self.exclude.is_empty()
    }

    pub fn filter(&self) -> Result<Filter> {
        Ok(Filter {
            include: compile("--include", &self.include)?,
            exclude: compile("--exclude", &self.exclude)?,
        })
    }
}

impl Filter {
    /// `name` is a file's, under the data directory.
    pub fn takes(&self, name: &Path) -> bool {
        (self.include.is_empty() || self.include.is_match(name)) && !self.exclude.is_match(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_files_and_folders_at_any_depth() {
        let names = ["a.jpg", "train/b.jpg", "train/b.txt", "old/train/c.png", "trainer.jpg"];
        for (include, exclude, taken) in [
            ("*.jpg", "trainer*", "a.jpg train/b.jpg"),
            ("train/", "*.txt", "train/b.jpg old/train/c.png"),
            ("./train", "old", "train/b.jpg train/b.txt"),
            ("*.{jpg,png}", "/*.jpg", "train/b.jpg old/train/c.png"),
        ] {
            let patterns =
                Patterns { include: vec![include.into()], exclude: vec![exclude.into()] };
            let filter = patterns.filter().unwrap();
            let found: Vec<_> = names.into_iter().filter(|it| filter.takes(it.as_ref())).collect();
            assert_eq!(found.join(" "), taken);
        }
    }
}
