//! Where a stage of a build finds the files of earlier stages, and where it writes its own.

use std::path::PathBuf;

/// A stage writes only drafts, so that a file in the dataset's folder is always a whole one.
#[derive(Clone, Debug)]
pub struct Workspace {
    pub finished: PathBuf,
    pub drafts: PathBuf,
}

impl Workspace {
    /// Uses one folder for both, which suits work that only reads or whose files are temporary.
    pub fn in_place(folder: impl Into<PathBuf>) -> Self {
        let finished = folder.into();
        Self { drafts: finished.clone(), finished }
    }
}
