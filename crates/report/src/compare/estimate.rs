//! A side's figure with its uncertainty, and the 95% interval of the ratio of two.

use crate::Entry;
use feedbench_core::metric::Metric;
use feedbench_core::stats;

/// Degrees of freedom, and Student's t for 95% with at least as many.
#[rustfmt::skip]
const STUDENT: [(f64, f64); 15] = [
    (1.0, 12.706), (2.0, 4.303), (3.0, 3.182), (4.0, 2.776), (5.0, 2.571), (6.0, 2.447),
    (7.0, 2.365), (8.0, 2.306), (9.0, 2.262), (10.0, 2.228), (12.0, 2.179), (15.0, 2.131),
    (20.0, 2.086), (30.0, 2.042), (60.0, 2.000),
];

fn student(degrees: f64) -> f64 {
    STUDENT.iter().rfind(|row| row.0 <= degrees + 1e-9).unwrap_or(&STUDENT[0]).1
}

/// How two or more repeats vary.
#[derive(Clone, Copy, Debug)]
struct Spread {
    /// The sample variance, over the square of the mean.
    variance: f64,
    count: f64,
}

impl Spread {
    fn of(samples: &[f64]) -> Option<Self> {
        let count = samples.len() as f64;
        let share = stats::ratio(stats::stdev(samples)?, stats::mean(samples)?)?;
        (count > 1.0).then(|| Self { variance: share * share * count / (count - 1.0), count })
    }

    fn margin_of_mean(self) -> f64 {
        student(self.count - 1.0) * (self.variance / self.count).sqrt()
    }

    /// How far from the mean one more repeat can fall.
    fn margin_of_another(self) -> f64 {
        self.margin_of_mean() * (self.count + 1.0).sqrt()
    }

    /// Welch's margin for the difference of two means.
    fn margin_beside(self, other: Self) -> f64 {
        let [own, theirs] = [self, other].map(|it| it.variance / it.count);
        let weights = own * own / (self.count - 1.0) + theirs * theirs / (other.count - 1.0);
        let degrees = stats::ratio((own + theirs).powi(2), weights).unwrap_or(1.0);
        student(degrees) * (own + theirs).sqrt()
    }
}

/// Margins apply to the logarithm, so that A beside B has the same verdict as B beside A.
fn around(value: f64, margin: f64) -> [f64; 2] {
    [value / margin.exp(), value * margin.exp()]
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    /// True for the mean of several results. One result's spread is that of its own repeats.
    is_pooled: bool,
    spread: Option<Spread>,
    range: Option<[f64; 2]>,
}

impl Estimate {
    /// `None` unless all the repeats have the figure.
    pub fn of(entries: &[&Entry], metric: Metric) -> Option<Self> {
        let values = entries.iter().map(|entry| entry.record.metrics.get(metric));
        let values: Vec<f64> = values.collect::<Option<_>>()?;
        let value = stats::mean(&values)?;
        let [Entry { record, description, .. }] = entries else {
            return Some(Self { value, is_pooled: true, spread: Spread::of(&values), range: None });
        };
        let spread = Spread::of(&description.repeats(record, metric));
        Some(Self { value, is_pooled: false, spread, range: description.range(record, metric) })
    }

    /// The number of repeats that the spread is of.
    pub fn repeats(&self) -> Option<u64> {
        self.spread.map(|spread| spread.count as u64)
    }

    pub fn interval(&self) -> Option<[f64; 2]> {
        self.range.or(self.spread.map(|spread| around(self.value, spread.margin_of_mean())))
    }

    /// Returns true if not even a single repeat of `base` would fall as far from it as this figure.
    /// Storage that has turned erratic has a wide spread of its own, which must not excuse it.
    pub fn is_beyond(&self, base: &Self) -> bool {
        let spread = base.spread.filter(|_| self.range.is_none());
        let reach = spread.map(|spread| around(base.value, spread.margin_of_another()));
        reach.is_some_and(|[low, high]| self.value < low || self.value > high)
    }

    /// Of this figure over `base`. Where there are several ways to tell, it covers them all.
    pub fn interval_of_ratio(&self, base: &Self) -> Option<[f64; 2]> {
        let ratio = stats::ratio(self.value, base.value)?;
        let of_both = self.spread.zip(base.spread).map(|(own, theirs)| own.margin_beside(theirs));
        // Whole runs vary more than the repeats within one, and a lone run is taken to vary as they do.
        let of_lone = match (self.is_pooled, base.is_pooled) {
            (false, true) => base.spread.map(Spread::margin_of_another),
            (true, false) => self.spread.map(Spread::margin_of_another),
            _ => None,
        };
        let of_ranges = self.range.or(base.range).and(self.interval().zip(base.interval()));
        let of_ranges = of_ranges.map(|(own, theirs)| [own[0] / theirs[1], own[1] / theirs[0]]);
        let margins = of_both.into_iter().chain(of_lone);
        (margins.map(|margin| around(ratio, margin)).chain(of_ranges))
            .filter(|ends| ends.iter().all(|end| end.is_finite()))
            .reduce(|all, more| [all[0].min(more[0]), all[1].max(more[1])])
    }
}

/// Returns true if the interval of a ratio leaves no room for the figures to be equal.
pub fn is_clear([low, high]: [f64; 2]) -> bool {
    low > 1.0 || high < 1.0
}
