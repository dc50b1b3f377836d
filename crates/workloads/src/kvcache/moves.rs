//! What the cache orders from a reactor: work on one whole object.

use feedbench_core::Error;
use feedbench_core::clock::Nanos;
use feedbench_io::Buffer;

/// A worker's number. Each has one move under way at most.
pub type Worker = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Reads the file.
    #[default]
    Load,
    /// Writes the file and syncs it: from `blocks`, or new payload if there are none.
    Store,
    Delete,
    /// Copies `blocks` out.
    Recall,
    /// Puts new payload into `blocks`.
    Fill,
}

#[derive(Debug, Default)]
pub struct Move {
    pub worker: Worker,
    pub kind: Kind,
    /// Names the file, and decides its contents.
    pub serial: u64,
    pub bytes: u64,
    /// The object's place in the memory tier, lent for as long as the move lasts.
    pub blocks: Vec<Buffer>,
}

#[derive(Debug, Default)]
pub struct Moved {
    pub order: Move,
    pub time: Nanos,
    /// Of a load, all but closing and evicting; of a store, the fsync.
    pub device_time: Nanos,
    /// A store found the storage full, and left no file.
    pub out_of_space: Option<Error>,
}
