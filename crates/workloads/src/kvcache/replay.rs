//! A trace's rows as requests, each at its time.

use super::plan::{Configuration, Qos, Trace};
use super::request::{Request, Source, Subject};
use super::trace::{Row, Rows};
use feedbench_core::clock::{self, NEVER, Nanos};
use feedbench_core::{Result, seed};

enum Pace {
    Timestamps { speedup: f64 },
    Even { gap_seconds: f64 },
    AsServed,
}

pub struct Replay {
    rows: Rows,
    next: Option<Row>,
    pace: Pace,
    due_seconds: f64,
    cycles_left: Option<u64>,
    multi_turn: bool,
    seed: u64,
    requests: u64,
    conversations: u64,
}

impl Replay {
    pub fn new(
        mut rows: Rows,
        trace: &Trace,
        has_timestamps: bool,
        configuration: &Configuration,
        seed: u64,
    ) -> Result<Self> {
        let pace = match trace.requests_per_second {
            Some(rate) => Pace::Even { gap_seconds: 1.0 / rate },
            None if has_timestamps && trace.speedup > 0.0 => {
                Pace::Timestamps { speedup: trace.speedup }
            }
            None => Pace::AsServed,
        };
        Ok(Self {
            next: rows.next().transpose()?,
            rows,
            pace,
            due_seconds: 0.0,
            cycles_left: (trace.cycles > 0).then_some(trace.cycles),
            multi_turn: configuration.multi_turn,
            seed,
            requests: 0,
            conversations: 0,
        })
    }
}

impl Source for Replay {
    fn due(&self) -> Nanos {
        if self.next.is_some() { clock::from_seconds(self.due_seconds) } else { NEVER }
    }

    fn take(&mut self) -> Result<Request> {
        let row = self.next.expect("a request is due");
        let arrived = self.due();
        self.requests += 1;
        self.conversations += u64::from(row.starts_conversation == Some(true));
        if row.ends_cycle {
            self.cycles_left = self.cycles_left.map(|left| left - 1);
        }
        self.next =
            if self.cycles_left == Some(0) { None } else { self.rows.next().transpose()? };
        self.due_seconds += match (&self.pace, self.next) {
            (Pace::Timestamps { speedup }, Some(next)) => next.gap_seconds / speedup,
            (Pace::Even { gap_seconds }, _) => *gap_seconds,
            _ => 0.0,
        };
        let turn = row.starts_conversation.filter(|_| self.multi_turn);
        Ok(Request {
            arrived,
            user: 0,
            qos: Qos::of(self.seed, turn.map_or(self.requests, |_| self.conversations)),
            context_tokens: row.context_tokens,
            output_tokens: row.output_tokens,
            subject: turn.map_or(Subject::Alone, |first| Subject::Turn {
                conversation: self.conversations,
                first,
            }),
            seed: seed::derive(self.seed, self.requests),
        })
    }

    fn is_paced(&self) -> bool {
        !matches!(self.pace, Pace::AsServed)
    }

    fn is_exhausted(&self) -> bool {
        self.next.is_none()
    }
}
