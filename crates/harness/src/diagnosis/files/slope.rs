//! The rate of a short probe, as the slope of its running total over time.
//!
//! A throttle lets a burst through at first, and then releases requests in waves. A count within
//! a window is off by a wave, and one over the whole probe by the burst. A fitted line is by neither.

use feedbench_core::stats::ratio;

#[derive(Clone, Copy, Debug, Default)]
pub struct Slope {
    total: f64,
    points: f64,
    first_seconds: f64,
    last_seconds: f64,
    /// The sums of least squares.
    times: f64,
    totals: f64,
    squares: f64,
    products: f64,
}

impl Slope {
    pub fn add(&mut self, seconds: f64, amount: u64) {
        if self.points == 0.0 {
            self.first_seconds = seconds;
        }
        self.last_seconds = seconds;
        self.total += amount as f64;
        self.points += 1.0;
        self.times += seconds;
        self.totals += self.total;
        self.squares += seconds * seconds;
        self.products += seconds * self.total;
    }

    /// `None` unless the points cover half of a window of this length, as slow requests do not.
    pub fn per_second(&self, window_seconds: f64) -> Option<f64> {
        let covariance = self.points * self.products - self.times * self.totals;
        let variance = self.points * self.squares - self.times * self.times;
        let covered = self.last_seconds - self.first_seconds;
        ratio(covariance, variance)
            .filter(|_| self.points >= 8.0 && covered >= window_seconds / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waves_give_their_true_rate_and_one_wave_gives_none() {
        let mut slope = Slope::default();
        (0..10).for_each(|_| slope.add(0.3, 6));
        assert_eq!(slope.per_second(1.0), None);
        (0..10).for_each(|_| slope.add(0.9, 6));
        assert!((slope.per_second(1.0).unwrap() - 100.0).abs() < 1e-9);
    }
}
