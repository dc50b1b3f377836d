//! An accelerator's pace, which is a step's time or a rate from which that follows.

use super::{Format, Workload};
use feedbench_core::{Error, Result, units};

pub(super) const STEP_TIME_KEY: &str = "train.computation_time";
/// Each of these replaces what an earlier layer of settings gave for any of them.
pub(super) const PACE_KEYS: [&str; 3] =
    [STEP_TIME_KEY, "train.samples_per_second", "train.tokens_per_second"];
const STEP_SECONDS: std::ops::RangeInclusive<f64> = 1e-6..=3600.0;

/// What one accelerator consumes in a second.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rate {
    SamplesPerSecond(f64),
    TokensPerSecond(f64),
}

impl Workload {
    pub(super) fn set_step_time(&mut self, text: &str) -> Result<()> {
        let seconds = units::parse_seconds(text)?;
        if seconds != 0.0 && !STEP_SECONDS.contains(&seconds) {
            return Err(Error::input(format!("'{text}' is out of range; give 0, or 1us to 1h")));
        }
        self.computation_seconds = seconds;
        self.pace = None;
        Ok(())
    }

    pub(super) fn set_rate(&mut self, rate: fn(f64) -> Rate, text: &str) -> Result<()> {
        let amount = units::parse_amount(text)?;
        if amount <= 0.0 {
            return Err(Error::input("it must be above 0"));
        }
        self.pace = Some(rate(amount));
        Ok(())
    }

    /// The rate of this kind, if the pace was given so.
    pub(super) fn show_rate(&self, rate: fn(f64) -> Rate) -> String {
        match self.pace {
            Some(given @ (Rate::SamplesPerSecond(amount) | Rate::TokensPerSecond(amount)))
                if given == rate(amount) =>
            {
                amount.to_string()
            }
            _ => "unset".into(),
        }
    }

    pub(super) fn settle_pace(&mut self) -> Result<()> {
        let (key, samples_per_second) = match self.pace {
            None => return Ok(()),
            Some(Rate::SamplesPerSecond(rate)) => (PACE_KEYS[1], rate),
            Some(Rate::TokensPerSecond(rate)) if self.dataset.format == Format::Tokens => {
                (PACE_KEYS[2], rate / self.dataset.sequence_tokens as f64)
            }
            Some(Rate::TokensPerSecond(_)) => {
                return Err(Error::input(format!(
                    "the pace is in tokens, and dataset.format={} does not say how many a sample \
                     has; give train.samples_per_second",
                    self.dataset.format
                )));
            }
        };
        self.computation_seconds = self.batch_size as f64 / samples_per_second;
        if !STEP_SECONDS.contains(&self.computation_seconds) {
            return Err(Error::input(format!(
                "{key} and reader.batch_size give a step of {:e} s; it must take 1us to 1h",
                self.computation_seconds
            )));
        }
        Ok(())
    }
}
