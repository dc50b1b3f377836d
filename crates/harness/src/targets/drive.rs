//! Runs the I/O threads to their end, while showing progress and checking for signals.

use crate::Job;
use feedbench_core::Result;
use feedbench_core::clock::{self, MILLISECOND, NEVER, Nanos};
use feedbench_io::reactor::Totals;
use feedbench_raw::{Setup, Workers};
use std::ops::Range;

const LOOK_INTERVAL: Nanos = 100 * MILLISECOND;
/// Lets all threads wake before their time begins.
const WAKING_TIME: Nanos = 2 * MILLISECOND;

pub enum Length {
    /// After a warm-up, on all hosts at once.
    Timed { warm_up: Nanos, measured: Nanos },
    /// Until the load ends by itself, after about this many bytes.
    Bytes(u64),
}

impl Job {
    /// Calls `look` with whether the time is being measured: at both ends of that, and between.
    pub fn run_workers(
        &mut self,
        stage: &str,
        setup: Setup,
        length: Length,
        mut look: impl FnMut(bool),
    ) -> Result<(Workers, Result<()>)> {
        self.begin_stage(stage);
        let mut workers = Workers::new(setup)?;
        let mut window = None::<Range<Nanos>>;
        let mut began = NEVER;
        let mut shown = Totals::default();
        let result = loop {
            if window.is_none() && workers.is_ready() {
                if let Length::Timed { .. } = length {
                    self.barrier().unwrap_or_else(|error| workers.stop(error));
                }
                began = clock::now() + WAKING_TIME;
                let span = match length {
                    Length::Timed { warm_up, measured } => {
                        began + warm_up..began + warm_up + measured
                    }
                    Length::Bytes(_) => 0..NEVER,
                };
                workers.start(window.insert(span).clone());
            }
            let now = clock::now();
            let span = window.clone().unwrap_or(NEVER..NEVER);
            let edge = [span.start, span.end].into_iter().find(|&edge| edge > now);
            let ended = workers.wait(edge.unwrap_or(NEVER).min(now + LOOK_INTERVAL));
            look(span.contains(&clock::now()));
            let totals = workers.totals();
            if let Length::Timed { .. } = length {
                self.gauges().add(totals.since(std::mem::replace(&mut shown, totals)));
            }
            if let Some(result) = ended {
                break result;
            }
            let fraction = match length {
                Length::Timed { warm_up, measured } => {
                    now.saturating_sub(began) as f64 / (warm_up + measured) as f64
                }
                Length::Bytes(bytes) => {
                    (totals.read_bytes + totals.written_bytes) as f64 / bytes as f64
                }
            };
            self.report(totals, Some(fraction));
            self.check_interrupt().unwrap_or_else(|error| workers.stop(error));
        };
        Ok((workers, self.share_outcome(result)))
    }
}
