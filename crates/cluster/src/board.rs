//! What the MPI thread has heard, for the other threads to read.

use feedbench_core::Error;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock};

/// Bytes read, bytes written and files.
pub type Progress = [u64; 3];

/// One host's value, as JSON. The label tells at which point of the work it was given.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub label: String,
    pub json: String,
}

/// Rank 0 hears from all, and the others from rank 0 alone.
#[derive(Default)]
pub struct Peer {
    pub name: String,
    pub parts: VecDeque<Part>,
    pub progress: Progress,
    /// It will give no more parts.
    pub is_gone: bool,
    /// It will say nothing at all.
    pub has_left: bool,
}

/// This host's wall clock less rank 0's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offset {
    pub seconds: f64,
    pub uncertainty_seconds: f64,
}

#[derive(Default)]
pub struct Notes {
    /// By rank, this host included.
    pub peers: Vec<Peer>,
    pub offset: Option<Offset>,
    /// A part is awaited, so the MPI thread should look often.
    pub is_awaited: bool,
}

#[derive(Default)]
pub struct Board {
    notes: Mutex<Notes>,
    pub changed: Condvar,
    /// Why the run ends, once some host has said so.
    pub trouble: OnceLock<Error>,
    pub is_orphaned: AtomicBool,
}

impl Board {
    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().expect("no holder of the notes panics")
    }
}
