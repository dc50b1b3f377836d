//! The kinds of operation that are timed.

use super::metric::{self, Metric};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Stat,
    Open,
    List,
    Rename,
    Delete,
}

impl Operation {
    /// In the order in which they are done.
    pub const ALL: [Self; 6] =
        [Self::Create, Self::Stat, Self::Open, Self::List, Self::Rename, Self::Delete];

    /// What stands before the names of its metrics.
    pub fn prefix(self) -> &'static str {
        ["create_", "stat_", "open_", "list_", "rename_", "delete_"][self as usize]
    }

    /// The name of its phase, and the subject of its warnings.
    pub fn name(self) -> &'static str {
        self.prefix().trim_end_matches('_')
    }

    /// Its rate, with a label for that.
    pub fn rate(self) -> (&'static str, Metric) {
        match self {
            Self::Create => ("Creates/s", metric::CREATES_PER_SECOND),
            Self::Stat => ("Stats/s", metric::STATS_PER_SECOND),
            Self::Open => ("Opens/s", metric::OPENS_PER_SECOND),
            Self::List => ("Names listed/s", metric::LISTED_PER_SECOND),
            Self::Rename => ("Renames/s", metric::RENAMES_PER_SECOND),
            Self::Delete => ("Deletes/s", metric::DELETES_PER_SECOND),
        }
    }

    pub fn changes_files(self) -> bool {
        matches!(self, Self::Create | Self::Rename | Self::Delete)
    }
}
