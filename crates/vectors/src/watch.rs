//! Progress reporting and cancellation for long work on other threads.

use feedbench_core::clock::{self, Nanos};
use feedbench_core::{Error, Result};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

#[derive(Default)]
pub struct Watch {
    stage: Mutex<String>,
    done: AtomicU64,
    /// This is 0 if the amount of work is not known.
    total: AtomicU64,
    is_cancelled: AtomicBool,
    calls_in_flight: AtomicU64,
    last_activity: AtomicU64,
}

impl Watch {
    fn stage(&self) -> MutexGuard<'_, String> {
        self.stage.lock().expect("no holder of the name panics")
    }

    pub fn begin(&self, stage: impl Into<String>, total: u64) {
        *self.stage() = stage.into();
        self.reach(0, total);
    }

    pub fn reach(&self, done: u64, total: u64) {
        self.done.store(done, Relaxed);
        self.total.store(total, Relaxed);
    }

    /// Returns the stage's name, and the fraction of it that is done if that is known.
    pub fn progress(&self) -> (String, Option<f64>) {
        let [done, total] = [&self.done, &self.total].map(|count| count.load(Relaxed) as f64);
        (self.stage().clone(), feedbench_core::stats::ratio(done, total))
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.is_cancelled.load(Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// Makes a call that a dead mount could block.
    pub fn blocking<T>(&self, call: impl FnOnce() -> T) -> T {
        self.note_activity();
        self.calls_in_flight.fetch_add(1, Relaxed);
        let result = call();
        self.note_activity();
        self.calls_in_flight.fetch_sub(1, Relaxed);
        result
    }

    pub fn note_activity(&self) {
        self.last_activity.store(clock::now(), Relaxed);
    }

    pub fn is_blocked_for(&self, time: Nanos) -> bool {
        self.calls_in_flight.load(Relaxed) > 0
            && clock::now() > self.last_activity.load(Relaxed) + time
    }

    /// Works through `0..count` in blocks. Each thread has a state of its own; all are returned.
    pub fn in_blocks<State: Default + Send>(
        &self,
        threads: usize,
        (count, block): (u64, u64),
        work: impl Fn(&mut State, Range<u64>) -> Result<()> + Sync,
    ) -> Result<Vec<State>> {
        let next = AtomicU64::new(0);
        self.reach(0, count);
        let one_thread = || {
            let mut state = State::default();
            loop {
                let start = next.fetch_add(block, Relaxed);
                if start >= count {
                    return Ok(state);
                }
                let end = count.min(start + block);
                let worked = self.check().and_then(|()| work(&mut state, start..end));
                worked.inspect_err(|_| next.store(count, Relaxed))?;
                self.done.fetch_add(end - start, Relaxed);
            }
        };
        std::thread::scope(|scope| {
            let threads = threads.min(count.div_ceil(block) as usize);
            let threads: Vec<_> = (0..threads).map(|_| scope.spawn(one_thread)).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("a block's work does not panic"))
                .collect()
        })
    }
}
