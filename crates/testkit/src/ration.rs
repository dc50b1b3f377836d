//! A server that carries out only so many calls of one kind, or bytes, a second.

use crate::fault::Answer;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

#[derive(Clone)]
pub(crate) struct Ration(Sender<(Instant, f64, Answer)>);

impl Ration {
    pub fn new(per_second: f64) -> Self {
        let (queue, calls) = mpsc::channel::<(Instant, f64, Answer)>();
        std::thread::spawn(move || {
            // The schedule follows the calls' arrival, so a late wake-up does not lower the rate.
            let mut free_at = Instant::now();
            for (came_at, amount, answer) in calls {
                free_at = free_at.max(came_at) + Duration::from_secs_f64(amount / per_second);
                std::thread::sleep(free_at.saturating_duration_since(Instant::now()));
                answer();
            }
        });
        Self(queue)
    }

    pub fn enqueue(&self, amount: f64, answer: Answer) {
        self.0.send((Instant::now(), amount, answer)).unwrap();
    }
}
