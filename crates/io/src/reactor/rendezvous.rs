//! A barrier across reactors that nobody blocks on: arrive, go on serving I/O, and be woken.

use crate::Waker;
use feedbench_core::clock::Nanos;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

/// Takes the latest time of this host's reactors to other hosts, and has `open` called later.
pub type Relay = Box<dyn Fn(Nanos) + Send + Sync>;

/// In each round every reactor brings a time, and all learn the latest.
pub struct Rendezvous {
    relay: Option<Relay>,
    wakers: Vec<Waker>,
    /// How many have arrived in this round, and the latest of their times.
    gathering: Mutex<(isize, Nanos)>,
    rounds: AtomicU64,
    latest: AtomicU64,
}

impl Rendezvous {
    pub fn new(wakers: Vec<Waker>, relay: Option<Relay>) -> Self {
        let (gathering, rounds, latest) = Default::default();
        Self { relay, wakers, gathering, rounds, latest }
    }

    fn gathering(&self) -> MutexGuard<'_, (isize, Nanos)> {
        self.gathering.lock().expect("no holder of the count panics")
    }

    /// A reactor arrives for the next round only after it has seen the result of the last.
    pub fn arrive(&self, reactor: usize, time: Nanos) {
        self.count_arrival(Some(reactor), time);
    }

    /// Has the first round also wait for `release`. Call it before any reactor arrives.
    pub fn hold(&self) {
        self.gathering().0 -= 1;
    }

    pub fn release(&self, time: Nanos) {
        self.count_arrival(None, time);
    }

    fn count_arrival(&self, reactor: Option<usize>, time: Nanos) {
        let mut gathering = self.gathering();
        *gathering = (gathering.0 + 1, gathering.1.max(time));
        if gathering.0 == self.wakers.len() as isize {
            let (_, latest) = std::mem::take(&mut *gathering);
            drop(gathering);
            match &self.relay {
                Some(relay) => relay(latest),
                None => self.open(latest, reactor),
            }
        }
    }

    /// Ends the round, and wakes all reactors but the one that calls.
    pub fn open(&self, latest: Nanos, caller: Option<usize>) {
        self.latest.store(latest, Ordering::Relaxed);
        self.rounds.fetch_add(1, Ordering::Release);
        let others = self.wakers.iter().enumerate().filter(|(index, _)| Some(*index) != caller);
        others.for_each(|(_, waker)| waker.wake());
    }

    /// The latest time of `round`, counted from 0, once all have arrived for it.
    #[inline]
    pub fn result(&self, round: u64) -> Option<Nanos> {
        (self.rounds.load(Ordering::Acquire) > round).then(|| self.latest.load(Ordering::Relaxed))
    }
}
