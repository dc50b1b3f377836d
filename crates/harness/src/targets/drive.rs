//! Runs the I/O threads to their end, while showing progress and checking for signals.

use crate::Job;
use crate::effort::Effort;
use crate::signs::Stopwatch;
use feedbench_core::Result;
use feedbench_core::clock::{self, MILLISECOND, NEVER, Nanos};
use feedbench_io::reactor::{Tally, Totals};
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

/// Takes the effort of the measured time, in which the queues are always full.
struct Timing {
    in_flight: u64,
    block_bytes: u64,
    /// With the time and the totals at its start.
    stopwatch: Option<(Stopwatch, Nanos, Totals)>,
    effort: Effort,
}

impl Timing {
    fn new(setup: &Setup) -> Self {
        Self {
            in_flight: (setup.queues * setup.depth) as u64,
            block_bytes: setup.load.block_bytes.into(),
            stopwatch: None,
            effort: Effort::default(),
        }
    }

    fn look(&mut self, is_measuring: bool, totals: Totals, job: &Job) {
        if is_measuring {
            let start = || (Stopwatch::start(job), clock::now(), totals);
            let (stopwatch, _, at_start) = self.stopwatch.get_or_insert_with(start);
            let moved = totals.since(*at_start);
            stopwatch.note_progress(moved.read_bytes + moved.written_bytes, self.in_flight);
            stopwatch.look_at_threads();
        } else if let Some((stopwatch, began, at_start)) = self.stopwatch.take() {
            self.effort =
                stopwatch.stop(self.tally(totals.since(at_start), clock::now() - began), None);
        }
    }

    /// The workers hand in their latencies only at their end, so each request has the mean here.
    fn tally(&self, totals: Totals, span: Nanos) -> Tally {
        let [reads, writes] =
            [totals.read_bytes, totals.written_bytes].map(|it| it / self.block_bytes);
        let request_time = u128::from(span) * u128::from(self.in_flight);
        let mean = (request_time / u128::from((reads + writes).max(1))) as Nanos;
        let mut tally = Tally {
            totals,
            span,
            request_time,
            most_in_flight: self.in_flight,
            ..Tally::default()
        };
        tally.read.record_times(mean, reads);
        tally.write.record_times(mean, writes);
        tally
    }
}

impl Job {
    /// Waits until all hosts are ready for a timed stretch. A host that sits it out calls this alone.
    pub fn meet_workers(&mut self) -> Result<()> {
        self.barrier()
    }

    /// Calls `look` with whether the time is being measured: at both ends of that, and between. The
    /// effort is this host's in that time.
    pub fn run_workers(
        &mut self,
        stage: &str,
        setup: Setup,
        length: Length,
        mut look: impl FnMut(bool),
    ) -> Result<(Workers, Effort, Result<()>)> {
        self.begin_stage(stage);
        let mut timing = Timing::new(&setup);
        let mut workers = Workers::new(setup)?;
        let mut window = None::<Range<Nanos>>;
        let mut began = NEVER;
        let mut shown = Totals::default();
        let result = loop {
            if window.is_none() && workers.is_ready() {
                if let Length::Timed { .. } = length {
                    self.meet_workers().unwrap_or_else(|error| workers.stop(error));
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
            let is_measuring = span.contains(&clock::now());
            look(is_measuring);
            let totals = workers.totals();
            if let Length::Timed { .. } = length {
                timing.look(is_measuring && ended.is_none(), totals, self);
                self.gauges().add(totals.since(std::mem::replace(&mut shown, totals)));
                self.set_timing(is_measuring && ended.is_none());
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
        Ok((workers, timing.effort, self.share_outcome(result)))
    }
}
