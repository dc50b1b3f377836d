//! A time series that stays small however long the run lasts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MOST_POINTS: usize = 1024;

/// Running totals over time; rates are the differences. At most 1,024 points, thinned evenly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    /// The least time between two points, but for the last, which is always the latest.
    pub interval_seconds: f64,
    pub points: Vec<Point>,
}

/// Totals since the command started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    pub seconds: f64,
    pub read_bytes: u64,
    pub write_bytes: u64,
    pub files: u64,
    /// Time that each simulated accelerator has computed; its slope is the utilization.
    pub compute_seconds: f64,
    /// The timed stage, counted from 1, in which the time before this point lies, such as an epoch
    /// or a checkpoint's write. It is absent for set-up and pauses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<u32>,
}

impl Series {
    pub fn push(&mut self, point: Point) {
        if let [.., before, last] = self.points[..]
            && last.seconds - before.seconds < self.interval_seconds
        {
            self.points.pop();
        }
        self.points.push(point);
        if self.points.len() > MOST_POINTS {
            // The points are totals, so dropping every other one loses no bytes.
            self.points = self.points.iter().copied().step_by(2).collect();
            self.interval_seconds = point.seconds / self.points.len() as f64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_stays_bounded_and_evenly_covered() {
        let mut series = Series::default();
        for tick in 0..4 * 86_400 {
            series.push(Point { seconds: f64::from(tick) / 4.0, ..Point::default() });
        }
        assert!((MOST_POINTS / 2..=MOST_POINTS).contains(&series.points.len()));
        assert!(series.points.windows(2).all(|pair| pair[1].seconds - pair[0].seconds < 300.0));
        assert_eq!(series.points.last().unwrap().seconds, 86_399.75);
    }
}
