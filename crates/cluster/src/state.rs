//! The state that the MPI thread shares with the other threads.

use feedbench_core::Error;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock};

/// Bytes read, bytes written and files.
pub type Progress = [u64; 3];

/// One host's value, as JSON. The place tells at which point of the work it was given.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contribution {
    pub channel: usize,
    pub place: String,
    pub json: String,
}

/// What is known of one host. Rank 0 receives from all hosts, and the others only from rank 0.
#[derive(Default)]
pub struct Peer {
    pub name: String,
    pub contributions: VecDeque<Contribution>,
    pub progress: Progress,
    /// The host will send no more contributions.
    pub is_finished: bool,
    /// The host will send no more messages of any kind.
    pub has_left: bool,
}

/// This host's wall clock minus rank 0's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offset {
    pub seconds: f64,
    pub uncertainty_seconds: f64,
}

#[derive(Default)]
pub struct Inbox {
    /// The peers are indexed by rank, and include this host.
    pub peers: Vec<Peer>,
    pub offset: Option<Offset>,
    /// The number of threads that wait for a message. The MPI thread polls often while one does.
    pub waiting_threads: usize,
}

#[derive(Default)]
pub struct SharedState {
    inbox: Mutex<Inbox>,
    pub changed: Condvar,
    /// This is set once some host has aborted the run.
    pub abort_reason: OnceLock<Error>,
    pub has_lost_rank_0: AtomicBool,
}

impl SharedState {
    pub fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().expect("no holder of the inbox panics")
    }
}
