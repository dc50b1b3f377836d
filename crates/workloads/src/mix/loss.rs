//! What a member lost beside the others, from the time series of its two runs on one host.

use feedbench_core::record::{Point, Record};
use feedbench_core::stats::ratio;
use serde::{Deserialize, Serialize};
use std::ops::Range;

type Total = fn(&Point) -> f64;

const BYTES: Total = |point| point.read_bytes as f64 + point.write_bytes as f64;
/// A stage's work is counted by the first of these that grows in it. Training's bytes run ahead of
/// its steps, and operations on names move none.
const MEASURES: [Total; 3] = [|point| point.compute_seconds, BYTES, |point| point.files as f64];

/// The points of one timed stage, and before them the one at which it began.
#[derive(Clone, Copy)]
struct Stage<'a>(&'a [Point]);

impl Stage<'_> {
    fn number(&self) -> Option<u32> {
        self.0[1].stage
    }

    fn span(&self) -> Range<f64> {
        self.0[0].seconds..self.0[self.0.len() - 1].seconds
    }

    fn total_at(&self, seconds: f64, total: Total) -> f64 {
        let next = self.0.partition_point(|it| it.seconds < seconds).clamp(1, self.0.len() - 1);
        let [before, after] = [&self.0[next - 1], &self.0[next]];
        let share = ratio(seconds - before.seconds, after.seconds - before.seconds).unwrap_or(1.0);
        total(before) + share * (total(after) - total(before))
    }

    fn growth(&self, span: &Range<f64>, total: Total) -> f64 {
        self.total_at(span.end, total) - self.total_at(span.start, total)
    }

    /// The time in which the stage had done just this much work. It has a length where the total
    /// stood still, as bytes do during an fsync. Past its end, the stage goes on at its mean rate.
    fn time_at(&self, work: f64, total: Total) -> Range<f64> {
        let span = self.span();
        let whole = self.growth(&span, total);
        // Sums of steps' times differ in their last digits.
        let slack = 1e-9 * whole;
        let level = total(&self.0[0]) + work;
        let reached = self.0.partition_point(|point| total(point) < level - slack);
        let passed = self.0.partition_point(|point| total(point) <= level + slack);
        if reached < passed {
            return self.0[reached].seconds..self.0[passed - 1].seconds;
        }
        let seconds = match self.0.get(reached.max(1) - 1..=reached) {
            Some([before, after]) => {
                let share = (level - total(before)) / (total(after) - total(before));
                before.seconds + share * (after.seconds - before.seconds)
            }
            _ => span.start + length(&span) * work / whole,
        };
        seconds..seconds
    }

    /// The moment of `alone` at which that had come as far as this stage has at `seconds`.
    fn moment_in(&self, alone: &Self, seconds: f64, total: Total) -> f64 {
        let work = self.growth(&(self.span().start..seconds), total);
        let standing = (seconds - self.time_at(work, total).start).max(0.0);
        let theirs = alone.time_at(work, total);
        theirs.end.min(theirs.start + standing)
    }
}

fn stages(record: &Record) -> Vec<Stage<'_>> {
    let points = &record.series.points;
    let mut all = Vec::new();
    let mut start = 0;
    for alike in points.chunk_by(|a, b| a.stage == b.stage) {
        if alike[0].stage.is_some() && start > 0 {
            all.push(Stage(&points[start - 1..start + alike.len()]));
        }
        start += alike.len();
    }
    all
}

fn length(span: &Range<f64>) -> f64 {
    span.end - span.start
}

/// The time in which all of these runs, which started together, had begun their timed work and
/// none had ended it. One that has none on this host is passed over.
pub fn overlap<'a>(runs: impl Iterator<Item = &'a Record>) -> Option<Range<f64>> {
    let span = |run| {
        let all = stages(run);
        Some(all.first()?.span().start..all.last()?.span().end)
    };
    let common = runs.filter_map(span).reduce(|a, b| a.start.max(b.start)..a.end.min(b.end))?;
    (!common.is_empty()).then_some(common)
}

/// Sums, which can be added over the hosts.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Loss {
    /// The member's timed work in the overlap took this long, and alone it took that.
    pub seconds: f64,
    seconds_alone: f64,
    pub alone_bytes_per_second: f64,
    pub together_bytes_per_second: f64,
}

impl Loss {
    pub fn of(alone: &Record, together: &Record, overlap: &Range<f64>) -> Self {
        let alone = stages(alone);
        let mut sum = Self::default();
        let mut bytes = [0.0; 2];
        for stage in stages(together) {
            let span = stage.span();
            let part = span.start.max(overlap.start)..span.end.min(overlap.end);
            let same = alone.iter().find(|it| it.number() == stage.number()).or(alone.last());
            let Some(same) = same.filter(|_| !part.is_empty()) else { continue };
            let grows = |total: &Total| same.growth(&same.span(), *total) > 0.0;
            let Some(total) = MEASURES.into_iter().find(grows) else { continue };
            let theirs =
                stage.moment_in(same, part.start, total)..stage.moment_in(same, part.end, total);
            sum.seconds += length(&part);
            sum.seconds_alone += length(&theirs);
            bytes[0] += same.growth(&theirs, BYTES);
            bytes[1] += stage.growth(&part, BYTES);
        }
        sum.alone_bytes_per_second = ratio(bytes[0], sum.seconds_alone).unwrap_or(0.0);
        sum.together_bytes_per_second = ratio(bytes[1], sum.seconds).unwrap_or(0.0);
        sum
    }

    pub fn add(&mut self, more: Self) {
        self.seconds += more.seconds;
        self.seconds_alone += more.seconds_alone;
        self.alone_bytes_per_second += more.alone_bytes_per_second;
        self.together_bytes_per_second += more.together_bytes_per_second;
    }

    /// `None` if it did no timed work in the overlap.
    pub fn kept_percent(&self) -> Option<f64> {
        ratio(100.0 * self.seconds_alone, self.seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stretch has its seconds, its stage (0 for a pause) and the bytes that it reads.
    fn run(stretches: &[(f64, u32, u64)]) -> Record {
        let mut record = Record::default();
        let mut point = Point::default();
        record.series.push(point);
        for &(seconds, stage, bytes) in stretches {
            point.seconds += seconds;
            point.read_bytes += bytes;
            point.stage = (stage > 0).then_some(stage);
            record.series.push(point);
        }
        record
    }

    #[test]
    fn only_the_time_in_which_all_ran_counts() {
        let alone = run(&[(10.0, 1, 1000)]);
        let together = run(&[(4.0, 1, 400), (4.0, 1, 100), (5.0, 1, 500)]);
        let neighbour = run(&[(4.0, 0, 0), (4.0, 1, 300)]);
        let overlap = overlap([&together, &neighbour].into_iter()).unwrap();
        let loss = Loss::of(&alone, &together, &overlap);
        assert_eq!((overlap, loss.kept_percent()), (4.0..8.0, Some(25.0)));
        assert_eq!([loss.alone_bytes_per_second, loss.together_bytes_per_second], [100.0, 25.0]);
    }

    #[test]
    fn each_stage_is_held_against_its_own_and_pauses_are_left_out() {
        let alone = run(&[(1.0, 1, 100), (5.0, 0, 0), (1.0, 2, 900), (1.0, 3, 50)]);
        let together = run(&[(2.0, 1, 100), (5.0, 0, 0), (3.0, 2, 900), (9.0, 3, 50)]);
        // Two seconds of work took five.
        assert_eq!(Loss::of(&alone, &together, &(0.0..10.0)).kept_percent(), Some(40.0));
        assert_eq!(Loss::of(&alone, &together, &(3.0..6.0)).kept_percent(), None);
    }

    #[test]
    fn an_uneven_stage_that_nothing_harmed_keeps_all_its_speed_wherever_it_is_cut() {
        let uneven =
            run(&[(1.0, 1, 0), (1.0, 1, 10), (1.0, 1, 900), (3.0, 1, 0), (1.0, 1, 5), (2.0, 1, 0)]);
        for overlap in [0.0..9.0, 0.2..0.7, 0.5..2.5, 2.5..4.0, 3.5..5.0, 4.0..8.0, 7.5..8.5] {
            let kept = Loss::of(&uneven, &uneven, &overlap).kept_percent().unwrap();
            assert!((kept - 100.0).abs() < 1e-6, "{kept} in {overlap:?}");
        }
    }

    #[test]
    fn a_stall_and_a_longer_fsync_are_losses_and_more_work_is_a_gain() {
        let alone = run(&[(2.0, 1, 200), (1.0, 1, 0)]);
        let kept = |stretches, overlap| Loss::of(&alone, &run(stretches), &overlap).kept_percent();
        assert_eq!(kept(&[(1.0, 1, 100), (5.0, 1, 0), (1.0, 1, 100)], 2.0..4.0), Some(0.0));
        assert_eq!(kept(&[(2.0, 1, 200), (4.0, 1, 0)], 0.0..6.0), Some(50.0));
        assert_eq!(kept(&[(3.0, 1, 400)], 0.0..3.0), Some(200.0));
    }

    #[test]
    fn runs_one_after_the_other_have_no_overlap() {
        let runs = [run(&[(1.0, 1, 1)]), run(&[(2.0, 0, 0), (1.0, 1, 1)])];
        assert_eq!(overlap(runs.iter()), None);
    }
}
