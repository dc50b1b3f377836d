//! The names and contents of a run's files. Its marker stores all that they follow from.

use super::plan::Shape;
use feedbench_core::Result;
use feedbench_core::payload::Payload;
use feedbench_harness::Job;
use feedbench_harness::contents::{Contents, Framing};
use feedbench_harness::owned::{Expected, Kind, Purpose, Recogniser};
use serde::{Deserialize, Serialize};
use std::fmt::Write;
use std::path::Path;

/// The marked folder, under the data directory.
pub const NAME: &str = "feedbench-metadata";
/// The tree lies apart from the marker, so that a listing finds the files alone.
const TOP: &str = "files";
/// A name keeps its length when it is changed, or folders would grow and slow the deletes.
const FIRST_LETTERS: [char; 2] = ['f', 'r'];

pub const FOLDER: Kind = Kind::of::<Tree>("metadata");

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tree {
    #[serde(flatten)]
    pub shape: Shape,
    pub seed: u64,
}

impl Tree {
    /// Replaces `out` with the name, under the data directory, of a folder at this level.
    pub fn name_folder(&self, level: u64, number: u64, out: &mut String) {
        out.clear();
        out.extend([NAME, "/", TOP]);
        let mut rest = number;
        for _ in 0..level {
            let _ = write!(out, "/d{}", rest % self.shape.branching);
            rest /= self.shape.branching;
        }
    }

    /// Files go to the folders in turn, so that operations in flight rarely share a folder's lock.
    pub fn name_file(&self, file: u64, is_renamed: bool, out: &mut String) {
        self.name_folder(self.shape.depth, file % self.shape.leaves(), out);
        out.extend(['/', FIRST_LETTERS[usize::from(is_renamed)]]);
        let _ = write!(out, "{file}");
    }

    pub fn files_in(&self, leaf: u64) -> u64 {
        (self.shape.files - leaf).div_ceil(self.shape.leaves())
    }

    pub fn contents(&self, file: u64) -> Contents {
        Contents::new(Payload::new(self.seed, file), Framing::plain(self.shape.file_bytes))
    }

    /// `name` is relative to the marked folder.
    pub fn expected_at(&self, name: &str) -> Option<Expected> {
        let last = name.rsplit('/').next()?;
        let Some(number) = last.strip_prefix(FIRST_LETTERS).filter(|_| name != TOP) else {
            let is_branch = |part: &str| {
                let number = part.strip_prefix('d').and_then(|number| number.parse::<u64>().ok());
                number.is_some_and(|number| {
                    number < self.shape.branching && part == format!("d{number}")
                })
            };
            let mut parts = name.split('/');
            let is_within =
                parts.next() == Some(TOP) && parts.clone().count() as u64 <= self.shape.depth;
            return (is_within && parts.all(is_branch)).then_some(Expected::Folder);
        };
        let file = number.parse().ok().filter(|&file| file < self.shape.files)?;
        let mut own = String::new();
        self.name_file(file, last.starts_with(FIRST_LETTERS[1]), &mut own);
        (own[NAME.len() + 1..] == *name).then(|| self.contents(file).into())
    }
}

impl Purpose for Tree {
    fn recogniser(&self, _: &Path, _: &mut Job) -> Result<Recogniser> {
        let tree = *self;
        Ok(Box::new(move |name| tree.expected_at(name)))
    }

    fn check(&self) -> Result<()> {
        self.shape.check()
    }
}
