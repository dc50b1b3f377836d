//! Sees a team of I/O threads through, showing progress and listening for signals.

use crate::Session;
use feedbench_core::Result;
use feedbench_core::clock::{self, MILLISECOND, NEVER, Nanos};
use feedbench_io::reactor::Totals;
use feedbench_raw::{Setup, Team};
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

impl Session {
    /// Calls `look` with whether the time is being measured: at both ends of that, and between.
    pub(super) fn see_through(
        &mut self,
        stage: &str,
        setup: Setup,
        length: Length,
        mut look: impl FnMut(bool),
    ) -> Result<(Team, Result<()>)> {
        self.begin_stage(stage);
        let mut team = Team::new(setup)?;
        let (mut window, mut began, mut shown) = (None::<Range<Nanos>>, NEVER, Totals::default());
        let result = loop {
            if window.is_none() && team.is_ready() {
                if let Length::Timed { .. } = length {
                    self.meet().unwrap_or_else(|error| team.stop(error));
                }
                began = clock::now() + WAKING_TIME;
                let span = match length {
                    Length::Timed { warm_up, measured } => {
                        began + warm_up..began + warm_up + measured
                    }
                    Length::Bytes(_) => 0..NEVER,
                };
                team.start(window.insert(span).clone());
            }
            let (now, span) = (clock::now(), window.clone().unwrap_or(NEVER..NEVER));
            let edge = [span.start, span.end].into_iter().find(|&edge| edge > now);
            let ended = team.wait(edge.unwrap_or(NEVER).min(now + LOOK_INTERVAL));
            look(span.contains(&clock::now()));
            let totals = team.totals();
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
            self.check_interrupt().unwrap_or_else(|error| team.stop(error));
        };
        Ok((team, self.share_outcome(result)))
    }
}
