//! What a training's steps and the writer of its checkpoints tell each other, on one host.
//!
//! Checkpoints are numbered from 1. Times are those of the stores' clock.

use feedbench_core::clock::Nanos;
use feedbench_io::Waker;
use feedbench_io::reactor::Rendezvous;
use std::sync::{Arc, Mutex, MutexGuard};

/// A checkpoint that all ranks of all hosts have made durable.
#[derive(Clone, Copy, Debug)]
pub struct Written {
    pub began: Nanos,
    pub durable: Nanos,
}

/// What the writer knows once the training is over.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// True if this host's memory is known to have done some of the storage's work.
    pub used_cache: bool,
    /// The sign that the client held the writes back, if there is one.
    pub client: Option<feedbench_harness::signs::ClientSign>,
    pub restore_seconds: Option<f64>,
}

#[derive(Default)]
struct State {
    is_ready: bool,
    is_closed: bool,
    /// When the steps handed each checkpoint over.
    handed_over: Vec<Nanos>,
    /// The barrier at which the ranks wait with the next checkpoint.
    held: Option<Arc<Rendezvous>>,
    written: Vec<Written>,
    writers: Vec<Waker>,
    steps: Vec<Waker>,
    findings: Findings,
}

#[derive(Default)]
pub struct Saves(Mutex<State>);

impl Saves {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("no holder of the saves panics")
    }

    /// Returns true once the folder is prepared and the buffers are there.
    pub fn is_ready(&self) -> bool {
        self.state().is_ready
    }

    /// These reactors are woken whenever a checkpoint has become durable.
    pub fn subscribe(&self, steps: Vec<Waker>) {
        self.state().steps = steps;
    }

    /// Has the checkpoint written from `time` on. Only the first call for a number counts.
    pub fn hand_over(&self, number: u64, time: Nanos) {
        let mut state = self.state();
        if number == state.handed_over.len() as u64 + 1 {
            state.handed_over.push(time);
            state.held.take().inspect(|barrier| barrier.release(time));
        }
    }

    pub fn count_handed_over(&self) -> u64 {
        self.state().handed_over.len() as u64
    }

    pub fn written(&self, number: u64) -> Option<Written> {
        self.state().written.get(number.checked_sub(1)? as usize).copied()
    }

    /// Tells the writer that no more will come. All hosts must have handed over as many.
    pub fn close(&self) {
        let mut state = self.state();
        state.is_closed = true;
        state.writers.iter().for_each(Waker::wake);
    }

    pub fn findings(&self) -> Findings {
        self.state().findings.clone()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state().is_closed
    }

    pub(super) fn is_cancelled(&self, number: u64) -> bool {
        let state = self.state();
        state.is_closed && number > state.handed_over.len() as u64
    }

    /// Keeps the ranks' barrier shut until the checkpoint is handed over.
    pub(super) fn hold(&self, number: u64, barrier: &Arc<Rendezvous>, writers: Vec<Waker>) {
        let mut state = self.state();
        state.is_ready = true;
        state.writers = writers;
        barrier.hold();
        match state.handed_over.get(number as usize - 1) {
            Some(&time) => barrier.release(time),
            None => state.held = Some(barrier.clone()),
        }
    }

    pub(super) fn add(&self, written: Written) {
        let mut state = self.state();
        state.written.push(written);
        state.steps.iter().for_each(Waker::wake);
    }

    pub(super) fn conclude(&self, findings: Findings) {
        self.state().findings = findings;
    }
}
