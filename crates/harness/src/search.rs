//! A search that can be trusted: the trials that decide its answer are repeated, on both sides of
//! it, until they agree.

use crate::bracket::Bracket;

/// The trials of a count that must agree before it bounds the answer.
const AGREEING_TRIALS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    pub count: u64,
    pub passed: bool,
    /// How well it went, where more is better. On steady storage it does not rise with the count.
    pub score: Option<f64>,
    /// True if the client was short of processor time, so that a low score is not the storage's.
    pub was_starved: bool,
}

#[derive(Clone, Debug)]
pub struct Search {
    bracket: Bracket,
    outcomes: Vec<Outcome>,
    /// Scores that differ by this factor do not come from the same storage at the same speed.
    notable_change: f64,
    /// If true, a count that both passed and failed by a hair holds.
    is_for_first_failure: bool,
    /// False if the scores of failures at different counts say nothing against each other.
    failures_compare: bool,
}

impl Search {
    /// The search may end once its bracket is narrower than `precision` of the answer.
    pub fn new(first: u64, most: u64, precision: f64, notable_change: f64) -> Self {
        Self {
            bracket: Bracket::new(first, most, precision),
            outcomes: Vec::new(),
            notable_change,
            is_for_first_failure: false,
            failures_compare: true,
        }
    }

    /// For a search whose answer is the smallest count that fails, which must then always fail.
    pub fn for_first_failure(self) -> Self {
        Self { is_for_first_failure: true, ..self }
    }

    /// For scores such as a latency, which is erratic once the storage is overloaded.
    pub fn with_erratic_failures(self) -> Self {
        Self { failures_compare: false, ..self }
    }

    /// The largest count that holds, or 0.
    pub fn passed(&self) -> u64 {
        self.bracket.passed
    }

    /// The smallest count that does not.
    pub fn failed(&self) -> Option<u64> {
        self.bracket.failed
    }

    fn outcomes_of(&self, count: u64) -> impl Iterator<Item = &Outcome> + Clone {
        self.outcomes.iter().filter(move |outcome| outcome.count == count)
    }

    /// Returns true if `better` did far better than `worse` failed, at no smaller a count.
    fn contradicts(&self, better: &Outcome, worse: &Outcome) -> bool {
        let scores = better.score.zip(worse.score);
        !worse.passed
            && better.count >= worse.count
            && (better.passed || self.failures_compare)
            && scores.is_some_and(|(high, low)| high > self.notable_change * low)
    }

    /// Returns true if the count both passed, and failed by a hair.
    fn is_borderline(&self, count: u64) -> bool {
        let passes = self.outcomes_of(count).filter(|outcome| outcome.passed);
        let mut failures = self.outcomes_of(count).filter(|outcome| !outcome.passed);
        let is_stall = |failure| passes.clone().any(|pass| self.contradicts(pass, failure));
        passes.clone().count() > 0 && !failures.all(is_stall)
    }

    /// Whether the count holds; `None` if another trial must decide. A failure far below a pass
    /// was a stall, which later passes outvote.
    fn verdict(&self, count: u64) -> Option<bool> {
        let passes = self.outcomes_of(count).filter(|outcome| outcome.passed);
        let failures = self.outcomes_of(count).filter(|outcome| !outcome.passed);
        match [passes.clone().count(), failures.clone().count()] {
            [0, _] => Some(false),
            [_, 0] => Some(true),
            _ if self.is_borderline(count) => Some(self.is_for_first_failure),
            [passed, failed] => {
                let verdicts: Vec<bool> = self.outcomes_of(count).map(|it| it.passed).collect();
                match verdicts[..] {
                    [.., true, true] => Some(true),
                    [.., true] => (passed > failed).then_some(true),
                    _ => (failed > passed).then_some(false),
                }
            }
        }
    }

    /// One stall can strike the end of one trial and the start of the next. So a count's failures
    /// agree only if another trial lay between the first and the last.
    fn failures_lie_apart(&self, count: u64) -> bool {
        let is_failure = |outcome: &Outcome| outcome.count == count && !outcome.passed;
        let first = self.outcomes.iter().position(is_failure);
        let last = self.outcomes.iter().rposition(is_failure);
        first.zip(last).is_some_and(|(first, last)| last > first + 1)
    }

    /// The count to try, or `None` when the answer is known.
    pub fn next(&self) -> Option<u64> {
        let undecided = self.outcomes.last().map(|last| last.count);
        let undecided = undecided.filter(|&count| self.verdict(count).is_none());
        let is_repeated = |count| self.outcomes_of(count).count() >= AGREEING_TRIALS;
        let failed = self.failed().filter(|&count| match self.is_for_first_failure {
            true => !is_repeated(count),
            false => !self.failures_lie_apart(count) && !self.is_borderline(count),
        });
        let passed = Some(self.passed()).filter(|&count| count > 0 && !is_repeated(count));
        // The pass is repeated last, so that a storage that has slowed down since is noticed.
        let unconfirmed = || failed.or(passed);
        undecided.or_else(|| self.bracket.next()).or_else(unconfirmed)
    }

    /// `estimate` gets the counts that now bound the answer, and returns the count that this trial
    /// suggests, if it suggests one.
    pub fn add(
        &mut self,
        outcome: Outcome,
        estimate: impl FnOnce(u64, Option<u64>) -> Option<u64>,
    ) {
        self.outcomes.push(outcome);
        if self.verdict(outcome.count).is_none() {
            return;
        }
        let with_verdict = |holds: bool| {
            let counts = self.outcomes.iter().map(|outcome| outcome.count);
            counts.filter(|&count| self.verdict(count) == Some(holds)).collect::<Vec<_>>()
        };
        let failed = with_verdict(false).into_iter().min();
        let is_below = |&count: &u64| failed.is_none_or(|failed| count < failed);
        let passed = with_verdict(true).into_iter().filter(is_below).max().unwrap_or(0);
        if (passed, failed) == (self.passed(), self.failed()) {
            return;
        }
        self.bracket.passed = passed;
        self.bracket.failed = failed;
        let estimate = estimate(passed, failed);
        if failed == Some(outcome.count) {
            self.bracket.fail(outcome.count, estimate.unwrap_or(0));
        } else {
            self.bracket.pass(passed, estimate);
        }
    }

    /// The largest count that passed with no failure at or below it, or 0; and the largest that
    /// passed once or was not ruled out. The second is unknown if the last count tried still held.
    pub fn range(&self) -> (u64, Option<u64>) {
        let counts = |passed: bool| {
            self.outcomes.iter().filter(move |it| it.passed == passed).map(|it| it.count)
        };
        let first_failure = counts(false).min().unwrap_or(u64::MAX);
        let low = counts(true).filter(|&count| count < first_failure).max().unwrap_or(0);
        let high = self.failed().map(|failed| counts(true).fold(failed - 1, u64::max));
        (low, high)
    }

    /// The places, in the order of `add`, of two trials that show that the storage's speed changed:
    /// the better, and the worse.
    pub fn speed_change(&self) -> Option<[usize; 2]> {
        self.speed_change_unless(|_| false)
    }

    /// As `speed_change`, but passes over the pairs whose difference has another cause.
    pub fn speed_change_unless(
        &self,
        is_explained: impl Fn([usize; 2]) -> bool,
    ) -> Option<[usize; 2]> {
        let places = 0..self.outcomes.len();
        let pairs =
            places.clone().flat_map(|better| places.clone().map(move |worse| [better, worse]));
        let gap = |pair: &[usize; 2]| {
            let [high, low] = pair.map(|place| self.outcomes[place].score.unwrap_or(0.0));
            high / low
        };
        let is_change = |pair: &[usize; 2]| {
            let [better, worse] = pair.map(|place| &self.outcomes[place]);
            !worse.was_starved && self.contradicts(better, worse) && !is_explained(*pair)
        };
        pairs.filter(is_change).max_by(|a, b| gap(a).total_cmp(&gap(b)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `capacity` gives the count that the storage feeds in each trial, counted from 0.
    fn search(capacity: impl Fn(usize) -> f64) -> Search {
        let mut search = Search::new(1, 1000, 0.0, 1.25);
        while let Some(count) = search.next() {
            assert!(search.outcomes.len() < 60, "{search:?}");
            let fed = capacity(search.outcomes.len()).min(count as f64);
            let passed = fed == count as f64;
            let score = Some(fed / count as f64);
            let outcome = Outcome { count, passed, score, was_starved: false };
            search.add(outcome, |_, _| (!passed).then_some(fed as u64));
        }
        search
    }

    fn counts(search: &Search) -> Vec<u64> {
        search.outcomes.iter().map(|outcome| outcome.count).collect()
    }

    #[test]
    fn both_sides_of_the_answer_are_tried_twice() {
        let steady = search(|_| 7.5);
        assert_eq!(counts(&steady), [1, 8, 7, 8, 7]);
        assert_eq!((steady.range(), steady.speed_change()), ((7, Some(7)), None));
    }

    #[test]
    fn one_stall_is_outvoted_whichever_trial_it_strikes() {
        for stalled in 0..5 {
            let found = search(|trial| if trial == stalled { 0.5 } else { 7.5 });
            assert_eq!((found.passed(), found.failed()), (7, Some(8)), "{:?}", counts(&found));
            assert_eq!(found.speed_change().map(|pair| pair[1]), Some(stalled));
        }
    }

    #[test]
    fn a_stall_across_two_trials_is_outvoted_too() {
        for first in 0..5 {
            let stalled = first..first + 2;
            let found = search(|trial| if stalled.contains(&trial) { 0.5 } else { 7.5 });
            assert_eq!((found.passed(), found.failed()), (7, Some(8)), "{:?}", counts(&found));
            assert!(found.speed_change().is_some_and(|pair| stalled.contains(&pair[1])));
        }
        assert_eq!(counts(&search(|_| 0.5)), [1, 1, 1]);
    }

    #[test]
    fn storage_that_stays_slow_gets_the_slow_answer_and_the_whole_range() {
        let found = search(|trial| if trial < 3 { 7.5 } else { 2.5 });
        assert_eq!((found.passed(), found.range()), (2, (2, Some(7))));
        assert!(found.speed_change().is_some());
    }

    #[test]
    fn a_count_that_fails_once_by_a_hair_is_not_the_answer() {
        let found = search(|trial| if trial == 4 { 6.9 } else { 7.1 });
        assert_eq!((found.passed(), found.range(), found.speed_change()), (6, (6, Some(7)), None));
    }
}
