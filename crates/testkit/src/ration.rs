//! A server that carries out only so many calls of one kind a second.

use crate::fault::Answer;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

pub(crate) struct Ration(Sender<(Instant, Answer)>);

impl Ration {
    pub fn new(per_second: f64) -> Self {
        let (queue, calls) = mpsc::channel::<(Instant, Answer)>();
        std::thread::spawn(move || {
            // The schedule follows the calls' arrival, so a late wake-up does not lower the rate.
            let mut free_at = Instant::now();
            for (came_at, answer) in calls {
                free_at = free_at.max(came_at) + Duration::from_secs_f64(1.0 / per_second);
                std::thread::sleep(free_at.saturating_duration_since(Instant::now()));
                answer();
            }
        });
        Self(queue)
    }

    pub fn enqueue(&self, answer: Answer) {
        self.0.send((Instant::now(), answer)).unwrap();
    }
}
