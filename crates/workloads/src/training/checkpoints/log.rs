//! When the steps of one host stopped for checkpoints, and how much they computed meanwhile.

use crate::checkpointing::saves::Saves;
use feedbench_core::clock::Nanos;
use std::collections::VecDeque;

/// Word that a checkpoint is durable comes within milliseconds, and so within this many steps.
const MARKS_KEPT: usize = 4096;

/// How far the training has come. As in MLPerf's AU, neither time counts an epoch's first step or
/// what lies between epochs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub elapsed: Nanos,
    pub computed: Nanos,
}

/// What the accelerators do from a time on.
#[derive(Clone, Copy, Debug)]
pub enum Activity {
    /// They compute for so long, and then wait.
    Step(Nanos),
    BetweenEpochs,
}

#[derive(Clone, Copy, Debug)]
pub struct Stop {
    pub at: Nanos,
    pub position: Position,
    /// Where the training was when this checkpoint became durable.
    pub when_durable: Option<Position>,
    /// True if its run ended first, and another followed.
    pub outlasts_run: bool,
}

#[derive(Default)]
pub struct Log {
    marks: VecDeque<(Nanos, Position, Activity)>,
    /// In the order of the checkpoints' numbers.
    pub stops: Vec<Stop>,
    settled: usize,
}

impl Log {
    fn position_at(&self, time: Nanos) -> Position {
        let latest = self.marks.iter().rfind(|mark| mark.0 <= time).or(self.marks.front());
        let Some(&(since, from, activity)) = latest else { return Position::default() };
        let Activity::Step(compute) = activity else { return from };
        let passed = time.saturating_sub(since);
        Position { elapsed: from.elapsed + passed, computed: from.computed + passed.min(compute) }
    }

    /// The time and the position of the latest mark.
    pub fn latest(&self) -> (Nanos, Position) {
        self.marks.back().map(|&(time, position, _)| (time, position)).unwrap_or_default()
    }

    pub fn mark(&mut self, time: Nanos, activity: Activity, saves: &Saves) {
        self.settle(time, saves);
        self.marks.push_back((time, self.position_at(time), activity));
        if self.marks.len() > MARKS_KEPT {
            self.marks.pop_front();
        }
    }

    pub fn stop(&mut self, at: Nanos) {
        let position = self.position_at(at);
        self.stops.push(Stop { at, position, when_durable: None, outlasts_run: false });
    }

    pub fn end_run(&mut self, saves: &Saves) {
        self.settle(self.latest().0, saves);
        self.stops.iter_mut().skip(self.settled).for_each(|stop| stop.outlasts_run = true);
    }

    /// Places the checkpoints that became durable until `time`.
    pub fn settle(&mut self, time: Nanos, saves: &Saves) {
        while self.settled < self.stops.len()
            && let Some(written) = saves.written(self.settled as u64 + 1)
            && written.durable <= time
        {
            self.stops[self.settled].when_durable = Some(self.position_at(written.durable));
            self.settled += 1;
        }
    }
}
