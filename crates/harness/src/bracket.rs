//! Finds the largest count that passes in few trials, by using what a failed trial delivered.

/// Until a trial fails there is nothing to estimate from.
const GROWTH: u64 = 8;

#[derive(Clone, Debug)]
pub struct Bracket {
    most: u64,
    /// The search may end once the bracket is narrower than this share of the answer.
    precision: f64,
    /// The largest count that passed, or 0; and the smallest that failed.
    pub passed: u64,
    pub failed: Option<u64>,
    /// How far the next guess moves at least. It doubles while the outcome stays the same.
    stride: u64,
    last_passed: Option<bool>,
    next: u64,
}

impl Bracket {
    pub fn new(first: u64, most: u64, precision: f64) -> Self {
        Self { most, precision, passed: 0, failed: None, stride: 0, last_passed: None, next: first }
    }

    fn resolution(&self, count: u64) -> u64 {
        ((count as f64 * self.precision) as u64).max(1)
    }

    /// The count to try, or `None` when the answer is known.
    pub fn next(&self) -> Option<u64> {
        match self.failed {
            None => (self.passed < self.most).then_some(self.next),
            Some(failed) => {
                (failed - self.passed > self.resolution(self.passed)).then_some(self.next)
            }
        }
    }

    /// `estimate` is as for `fail`, if the trial already showed the storage's limit.
    pub fn pass(&mut self, count: u64, estimate: Option<u64>) {
        self.passed = count;
        if estimate.is_some() || self.failed.is_some() {
            self.widen_stride(true, count);
        }
        self.aim(match (estimate, self.failed) {
            (None, None) => count * GROWTH,
            _ => estimate.unwrap_or(0).max(count + self.stride),
        });
    }

    /// `estimate` is the count that the rate delivered in this trial would have passed.
    pub fn fail(&mut self, count: u64, estimate: u64) {
        self.failed = Some(count);
        self.widen_stride(false, count);
        let guess = estimate.min(count.saturating_sub(self.stride));
        // Landing on the count that passed says that it is the answer, which one trial confirms.
        let confirming = self.passed + self.resolution(self.passed);
        self.aim(if guess == self.passed { confirming } else { guess });
    }

    fn widen_stride(&mut self, passed: bool, count: u64) {
        let again = self.last_passed.replace(passed) == Some(passed);
        self.stride = if again { 2 * self.stride } else { self.resolution(count) };
    }

    fn aim(&mut self, guess: u64) {
        self.next = match self.failed {
            None => guess.min(self.most),
            Some(failed) if (self.passed + 1..failed).contains(&guess) => guess,
            Some(failed) => self.passed.midpoint(failed).max(self.passed + 1),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the answer and the number of trials.
    fn search(truth: u64, estimate: impl Fn(u64) -> u64) -> (u64, u32) {
        let mut bracket = Bracket::new(1, 100_000, 0.0);
        let mut trials = 0;
        while let Some(count) = bracket.next() {
            trials += 1;
            if count <= truth {
                bracket.pass(count, None)
            } else {
                bracket.fail(count, estimate(count))
            }
        }
        (bracket.passed, trials)
    }

    #[test]
    fn a_steady_storage_takes_two_trials_after_the_first_failure() {
        for truth in (0..600).chain([99_999, 100_000]) {
            let (found, trials) = search(truth, |_| truth);
            let until_failure = truth.checked_ilog(GROWTH).map_or(1, |log| log + 2);
            assert!(found == truth && trials <= until_failure + 2, "{truth}: {found} in {trials}");
        }
    }

    #[test]
    fn a_pass_that_shows_the_limit_saves_the_overshoot() {
        let mut bracket = Bracket::new(64, 100_000, 0.0);
        bracket.pass(64, Some(70));
        assert_eq!(bracket.next(), Some(70));
        bracket.pass(70, Some(70));
        assert_eq!(bracket.next(), Some(72));
    }

    #[test]
    fn misleading_estimates_still_give_the_answer() {
        for truth in 0..600 {
            for (found, trials) in
                [search(truth, |_| 0), search(truth, |count| count), search(truth, |_| truth / 2)]
            {
                assert!(found == truth && trials <= 45, "{truth}: {found} in {trials}");
            }
        }
    }
}
