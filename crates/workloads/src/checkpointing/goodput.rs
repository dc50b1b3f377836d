//! How often to checkpoint, and what share of the time is then useful, from the measured times.

use super::metric;
use feedbench_core::record::{Metrics, Record};
use feedbench_core::units::show_seconds;
use feedbench_core::{Error, Result};
use feedbench_report::charts::{self, Axis, Plot, Scale};
use feedbench_report::summary::Summary;
use serde::{Deserialize, Serialize};

/// The curve reaches from an eighth of the best interval to eight times it.
const CURVE_STEPS: std::ops::RangeInclusive<i32> = -12..=12;

/// What the user says of the job's failures.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Failures {
    /// The whole job's mean time between failures.
    pub mtbf_seconds: f64,
    /// From a failure until the checkpoint begins to be read.
    pub restart_seconds: f64,
}

impl Failures {
    pub fn new(mtbf_seconds: f64, restart_seconds: f64) -> Result<Self> {
        if mtbf_seconds <= restart_seconds {
            return Err(Error::input("--mtbf must be above 0, and above --restart-time"));
        }
        Ok(Self { mtbf_seconds, restart_seconds })
    }
}

/// A job that stops for each checkpoint, and after a failure restarts and reads the last one.
#[derive(Clone, Copy)]
pub struct Goodput {
    pub failures: Failures,
    stall_seconds: f64,
    /// For how long the write goes on after the steps have resumed.
    drain_seconds: f64,
    restore_seconds: f64,
}

impl Goodput {
    /// `None` unless both a write and a read were measured.
    pub fn new(failures: Failures, measured: &Metrics) -> Option<Self> {
        let stall_seconds = measured.get(metric::WRITE_SECONDS).filter(|&time| time > 0.0)?;
        Some(Self::of_times(failures, stall_seconds, 0.0, measured.get(metric::READ_SECONDS)?))
    }

    pub fn of_times(
        failures: Failures,
        stall_seconds: f64,
        drain_seconds: f64,
        restore_seconds: f64,
    ) -> Self {
        Self { failures, stall_seconds, drain_seconds, restore_seconds }
    }

    pub fn of(record: &Record) -> Option<Self> {
        Self::new(Failures::deserialize(&record.plan["failures"]).ok()?, &record.metrics)
    }

    /// For the whole of a checkpoint that was scaled, at the same rates.
    pub fn at_full_size(self, scale: f64) -> Self {
        let [stall_seconds, drain_seconds, restore_seconds] =
            [self.stall_seconds, self.drain_seconds, self.restore_seconds].map(|time| time / scale);
        Self { stall_seconds, drain_seconds, restore_seconds, ..self }
    }

    /// By Young (1974), unless one checkpoint would then not have drained before the next.
    pub fn best_interval_seconds(&self) -> f64 {
        (2.0 * self.stall_seconds * self.failures.mtbf_seconds).sqrt().max(self.drain_seconds)
    }

    /// By equation 10 of arXiv 2410.21680: a failure costs the restart, the read and half an interval.
    /// It also costs the drain, during which the newest checkpoint is not yet of use.
    pub fn percent_at(&self, interval_seconds: f64) -> f64 {
        let recovery = self.failures.restart_seconds + self.restore_seconds;
        let lost = recovery + self.drain_seconds + interval_seconds / 2.0;
        let surviving = (1.0 - lost / self.failures.mtbf_seconds).max(0.0);
        100.0 * surviving / (1.0 + self.stall_seconds / interval_seconds)
    }

    pub fn metrics(&self) -> Metrics {
        let best = self.best_interval_seconds();
        Metrics::default()
            .with(metric::BEST_CHECKPOINT_INTERVAL_SECONDS, best)
            .with(metric::GOODPUT_PERCENT, self.percent_at(best))
    }

    /// Adds its rows. `scale` is that of a checkpoint that was shrunk.
    pub fn summarize(self, scale: Option<f64>, summary: &mut Summary) {
        let Failures { mtbf_seconds, restart_seconds } = self.failures;
        let [mtbf, restart] = [mtbf_seconds, restart_seconds].map(show_seconds);
        let is_by_drain = self.best_interval_seconds() == self.drain_seconds;
        let rule = if is_by_drain { "as often as one drains" } else { "by Young's interval" };
        let terms = format!("{rule}, for a failure every {mtbf} and a restart of {restart}");
        summary.row("Goodput", format!("{} ({terms})", self.phrase()));
        let whole = scale.map(|scale| self.at_full_size(scale));
        summary.row("  full size", whole.map(|whole| format!("{} (extrapolated)", whole.phrase())));
    }

    fn phrase(&self) -> String {
        let best = self.best_interval_seconds();
        match self.percent_at(best) {
            0.0 => "the job would fail faster than it can save and restore".into(),
            percent => format!("{percent:.1}% with a checkpoint every {}", show_seconds(best)),
        }
    }

    pub fn plot(&self) -> Option<Plot> {
        let best = self.best_interval_seconds();
        let intervals = CURVE_STEPS.map(|step| best * 2f64.powf(f64::from(step) / 4.0));
        let intervals = intervals.filter(|&interval| interval >= self.drain_seconds);
        let line = charts::series("Goodput", intervals.map(|it| (it, self.percent_at(it))));
        let axes = [
            Axis {
                label: "Training between two checkpoints",
                scale: Scale::Log,
                show: show_seconds,
            },
            Axis { label: "Useful time", scale: Scale::Percent, show: charts::percent },
        ];
        let note = if self.drain_seconds > 0.0 {
            "(1 − (restart + read + drain + interval / 2) / MTBF) / (1 + stall / interval), with the measured drain and read. The best is Young's interval, √(2 × stall × MTBF), or the drain if that is longer."
        } else {
            "(1 − (restart + read + interval / 2) / MTBF) / (1 + write / interval), with the measured write and read. The middle point is Young's interval, √(2 × write × MTBF)."
        };
        Plot::new("Goodput by interval", note, axes, vec![line], &[])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Llama 3 405B failed every 3.1 hours. Each recovery is taken to last ten minutes.
    #[test]
    fn the_figures_are_those_worked_out_by_hand() {
        let failures = Failures::new(3.1 * 3600.0, 540.0).unwrap();
        for (write, minutes, percent) in [(168.0, 32.0, 79.0), (10.0, 8.0, 91.0)] {
            let measured = Metrics::default()
                .with(metric::WRITE_SECONDS, write)
                .with(metric::READ_SECONDS, 60.0);
            let goodput = Goodput::new(failures, &measured).unwrap();
            let best = goodput.best_interval_seconds();
            assert_eq!([best / 60.0, goodput.percent_at(best)].map(f64::round), [minutes, percent]);
            assert_eq!(goodput.at_full_size(0.001).percent_at(best), 0.0);
        }
    }
}
