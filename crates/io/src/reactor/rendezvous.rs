//! A barrier across reactors that nobody blocks on: arrive, go on serving I/O, and be woken.

use crate::Waker;
use feedbench_core::clock::Nanos;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

/// In each round every reactor brings a time, and all learn the latest.
#[derive(Debug)]
pub struct Rendezvous {
    wakers: Vec<Waker>,
    /// How many have arrived in this round, and the latest of their times.
    gathering: Mutex<(usize, Nanos)>,
    rounds: AtomicU64,
    latest: AtomicU64,
}

impl Rendezvous {
    pub(super) fn new(wakers: Vec<Waker>) -> Self {
        let (gathering, rounds, latest) = Default::default();
        Self { wakers, gathering, rounds, latest }
    }

    fn gathering(&self) -> MutexGuard<'_, (usize, Nanos)> {
        self.gathering.lock().expect("no holder of the count panics")
    }

    /// A reactor arrives for the next round only after it has seen the result of the last.
    pub fn arrive(&self, reactor: usize, time: Nanos) {
        let mut gathering = self.gathering();
        *gathering = (gathering.0 + 1, gathering.1.max(time));
        if gathering.0 == self.wakers.len() {
            self.latest.store(std::mem::take(&mut *gathering).1, Ordering::Relaxed);
            self.rounds.fetch_add(1, Ordering::Release);
            drop(gathering);
            let others = self.wakers.iter().enumerate().filter(|(index, _)| *index != reactor);
            others.for_each(|(_, waker)| waker.wake());
        }
    }

    /// The latest time of `round`, counted from 0, once all have arrived for it.
    #[inline]
    pub fn result(&self, round: u64) -> Option<Nanos> {
        (self.rounds.load(Ordering::Acquire) > round).then(|| self.latest.load(Ordering::Relaxed))
    }
}
