//! A server's latency, which any number of calls wait out side by side.

use crate::fault::Answer;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// A sleep would overshoot by about this much, and make the latency longer than stated.
const LAST_STRETCH: Duration = Duration::from_micros(150);

#[derive(Default)]
pub(crate) struct Load {
    held: AtomicUsize,
    pub most_held: AtomicUsize,
    pub answered: AtomicUsize,
}

#[derive(Clone)]
pub(crate) struct Delay {
    calls: Sender<(Instant, Answer)>,
    pub load: Arc<Load>,
}

impl Delay {
    pub fn new(latency: Duration, jitter: Duration) -> Self {
        let (calls, arrivals) = mpsc::channel();
        let load = Arc::<Load>::default();
        let own_load = load.clone();
        std::thread::spawn(move || answer_when_due(&arrivals, [latency, jitter], &own_load));
        Self { calls, load }
    }

    pub fn hold(&self, answer: Answer) {
        let held = self.load.held.fetch_add(1, Ordering::Relaxed) + 1;
        self.load.most_held.fetch_max(held, Ordering::Relaxed);
        self.calls.send((Instant::now(), answer)).unwrap();
    }
}

fn answer_when_due(
    arrivals: &Receiver<(Instant, Answer)>,
    [latency, jitter]: [Duration; 2],
    load: &Load,
) {
    rustix::thread::set_current_timer_slack(std::num::NonZero::new(1)).unwrap();
    let mut waiting = BTreeMap::<(Instant, u64), Answer>::new();
    for number in 0.. {
        while let Some(first) =
            waiting.first_entry().filter(|first| first.key().0 <= Instant::now())
        {
            load.held.fetch_sub(1, Ordering::Relaxed);
            load.answered.fetch_add(1, Ordering::Relaxed);
            first.remove()();
        }
        let patience =
            waiting.first_key_value().map_or(Duration::from_secs(60), |((due, _), _)| {
                due.saturating_duration_since(Instant::now() + LAST_STRETCH)
            });
        match arrivals.recv_timeout(patience) {
            Ok((came_at, answer)) => {
                let draw = BuildHasherDefault::<DefaultHasher>::default().hash_one(number);
                let due = came_at + latency + jitter.mul_f64(draw as f64 / u64::MAX as f64);
                waiting.insert((due, number), answer);
            }
            Err(RecvTimeoutError::Timeout) => std::thread::yield_now(),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
