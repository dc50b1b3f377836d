//! Keeps the work on each chunk in the order in which the cache decided it.
//!
//! Loads may share a chunk. A write or an eviction has it alone, so nothing is read half-written.

use std::collections::{HashMap, VecDeque};

/// By its key in the schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claimant {
    Load(u32),
    Store(u32),
}

#[derive(Default)]
struct Gate {
    holders: u32,
    is_exclusive: bool,
    waiting: VecDeque<Claimant>,
}

impl Gate {
    fn admit(&mut self, claimant: Claimant) -> bool {
        let is_exclusive = matches!(claimant, Claimant::Store(_));
        let is_free = self.holders == 0 || !is_exclusive && !self.is_exclusive;
        if is_free {
            self.holders += 1;
            self.is_exclusive = is_exclusive;
        }
        is_free
    }
}

/// Only chunks that have work under way have a gate.
#[derive(Default)]
pub struct Gates(HashMap<u64, Gate>);

impl Gates {
    /// Returns false if the claimant must wait until a `leave` names it.
    pub fn enter(&mut self, chunk: u64, claimant: Claimant) -> bool {
        let gate = self.0.entry(chunk).or_default();
        let is_in = gate.waiting.is_empty() && gate.admit(claimant);
        gate.waiting.extend((!is_in).then_some(claimant));
        is_in
    }

    /// Adds to `admitted` those who have the chunk now.
    pub fn leave(&mut self, chunk: u64, admitted: &mut VecDeque<Claimant>) {
        let gate = self.0.get_mut(&chunk).expect("it has entered");
        gate.holders -= 1;
        while let Some(&next) = gate.waiting.front()
            && gate.admit(next)
        {
            admitted.extend(gate.waiting.pop_front());
        }
        if gate.holders == 0 {
            self.0.remove(&chunk);
        }
    }

    pub fn is_busy(&self, chunk: u64) -> bool {
        self.0.contains_key(&chunk)
    }
}
