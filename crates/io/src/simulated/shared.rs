//! One virtual time for several simulated stores, each on a thread of its own.
//!
//! Time passes only while all stores wait, and then one goes on at a time, so a simulation always
//! takes the same course. A store that is no longer used must be dropped, or time stands still.

use super::Queues;
use crate::Waker;
use feedbench_core::clock::Nanos;
use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

#[derive(Debug, Default)]
pub struct Clock {
    pub(super) queues: Arc<Mutex<Queues>>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    now: Nanos,
    joined: u64,
    /// For each store, its waker and, while it waits, until when. The newest goes on first.
    stores: BTreeMap<u64, (Waker, Option<Nanos>)>,
}

impl State {
    /// If all stores wait, lets the one go on that is due first.
    fn pass_turn(&mut self) {
        let now = self.now;
        if self.stores.values().any(|(_, until)| until.is_none()) {
            return;
        }
        for (waker, until) in self.stores.values_mut() {
            *until = until.map(|time| if waker.reset() { now } else { time.max(now) });
        }
        let first = self.stores.values_mut().rev().min_by_key(|(_, until)| *until);
        self.now = first.and_then(|(_, until)| until.take()).unwrap_or(now);
    }
}

impl Clock {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder of the clock panics")
    }

    pub(super) fn join(self: &Arc<Self>, waker: Waker) -> Seat {
        let mut state = self.state();
        state.joined += 1;
        let number = state.joined;
        state.stores.insert(number, (waker, None));
        Seat { clock: self.clone(), number }
    }
}

/// One store's part in a `Clock`.
pub(super) struct Seat {
    clock: Arc<Clock>,
    number: u64,
}

impl Seat {
    pub fn now(&self) -> Nanos {
        self.clock.state().now
    }

    /// Returns the time once it is this store's turn: at `until`, or when it was woken.
    pub fn wait_until(&self, until: Nanos) -> Nanos {
        let mut state = self.clock.state();
        state.stores.entry(self.number).and_modify(|store| store.1 = Some(until));
        state.pass_turn();
        self.clock.changed.notify_all();
        let waits = |state: &mut State| state.stores[&self.number].1.is_some();
        self.clock.changed.wait_while(state, waits).expect("no holder of the clock panics").now
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.clock.state();
        state.stores.remove(&self.number);
        state.pass_turn();
        self.clock.changed.notify_all();
    }
}
