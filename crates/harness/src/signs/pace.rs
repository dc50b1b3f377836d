//! Tells whether the storage's speed changed while it was asked for as much.

use feedbench_core::stats::{self, ratio};
use feedbench_core::units::show_rate;
use feedbench_io::reactor::Tally;
use serde::{Deserialize, Serialize};

/// Rates that differ by this factor are different speeds, and not noise.
pub const SPEED_CHANGE: f64 = 1.5;
/// With fewer requests in flight than this share of another time's, the work asked for less.
const AS_MUCH_IN_FLIGHT: f64 = 0.8;
const MOST_NOTES: usize = 256;

#[derive(Clone, Copy, Default)]
struct Note {
    /// These are totals since the start, so that notes can be dropped.
    seconds: f64,
    bytes: u64,
    request_seconds: f64,
}

pub(super) struct Timeline {
    notes: Vec<Note>,
    latest: Note,
    interval_seconds: f64,
    /// Counts are up to a tenth of a second old, and those of other hosts older.
    least_window_seconds: f64,
}

impl Timeline {
    pub fn new(hosts: usize) -> Self {
        Self {
            notes: Vec::new(),
            latest: Note::default(),
            interval_seconds: 0.0,
            least_window_seconds: if hosts > 1 { 3.0 } else { 1.0 },
        }
    }

    pub fn note(&mut self, seconds: f64, bytes: u64, in_flight: u64) {
        let request_seconds =
            self.latest.request_seconds + in_flight as f64 * (seconds - self.latest.seconds);
        self.latest = Note { seconds, bytes, request_seconds };
        if self.notes.last().is_none_or(|last| seconds - last.seconds >= self.interval_seconds) {
            self.notes.push(self.latest);
        }
        if self.notes.len() > MOST_NOTES {
            self.notes = self.notes.iter().copied().step_by(2).collect();
            self.interval_seconds = seconds / self.notes.len() as f64;
        }
    }

    pub fn pace(&self, tally: &Tally) -> Pace {
        // Slow requests come back in waves, of which a window must hold several.
        let latency =
            [&tally.read, &tally.write].map(|it| it.percentile_seconds(50.0).unwrap_or(0.0));
        let length = self.least_window_seconds.max(4.0 * latency[0].max(latency[1]));
        let mut windows = Vec::new();
        let mut from = Note::default();
        for &to in &self.notes {
            let seconds = to.seconds - from.seconds;
            if seconds >= length {
                let in_flight = (to.request_seconds - from.request_seconds) / seconds;
                windows.push((to.bytes.saturating_sub(from.bytes) as f64 / seconds, in_flight));
                from = to;
            }
        }
        // The first window fills the queues, and the last one drains them.
        let inner = windows.get(1..windows.len().saturating_sub(1)).unwrap_or_default();
        let spell = |pair: &[(f64, f64)]| Spell {
            least_rate: pair[0].0.min(pair[1].0),
            most_rate: pair[0].0.max(pair[1].0),
            in_flight: [pair[0].1.min(pair[1].1), pair[0].1.max(pair[1].1)],
        };
        Pace(inner.windows(2).map(spell).collect())
    }
}

/// Two windows in a row, since one alone may be a hiccup.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Spell {
    least_rate: f64,
    most_rate: f64,
    /// The lower and the higher of their means.
    in_flight: [f64; 2],
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pace(Vec<Spell>);

impl Pace {
    pub(crate) fn add(&mut self, later: &Self) {
        self.0.extend(&later.0);
        if self.0.len() > MOST_NOTES {
            self.0 = self.0.iter().copied().step_by(2).collect();
        }
    }

    /// The evidence that the speed changed. It holds for work whose requests are of one kind.
    pub fn speed_change(&self) -> Option<String> {
        let fast = self.0.iter().max_by(|a, b| a.least_rate.total_cmp(&b.least_rate))?;
        let is_as_busy = |it: &&Spell| it.in_flight[0] >= AS_MUCH_IN_FLIGHT * fast.in_flight[1];
        let slow = self.0.iter().filter(is_as_busy).map(|it| it.most_rate).reduce(f64::min)?;
        (fast.least_rate > SPEED_CHANGE * slow).then(|| {
            format!(
                "The storage gave {} at one time, and {} at another with as many requests in flight.",
                show_rate(fast.least_rate),
                show_rate(slow)
            )
        })
    }
}

/// The evidence that the speed changed between repeats of the same work, each given as its bytes
/// and seconds. `noun` is their plural.
pub fn speed_change_among(noun: &str, repeats: impl Iterator<Item = (u64, f64)>) -> Option<String> {
    // One hiccup decides the rate of a shorter one.
    const LEAST_SECONDS: f64 = 2.0;
    let (bytes, seconds): (Vec<u64>, Vec<f64>) = repeats.unzip();
    let rates = bytes.iter().zip(&seconds).filter_map(|(&bytes, &time)| ratio(bytes as f64, time));
    let rates: Vec<f64> = rates.collect();
    let [slow, fast] = [stats::min(&rates)?, stats::max(&rates)?];
    (fast > SPEED_CHANGE * slow && stats::max(&seconds)? >= LEAST_SECONDS).then(|| {
        format!("The {noun} did the same work at {} to {}.", show_rate(slow), show_rate(fast))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each second has its MiB and its requests in flight.
    fn change_in(seconds: &[(u64, u64)]) -> Option<String> {
        let mut timeline = Timeline::new(1);
        let mut bytes = 0;
        for (&(mib, in_flight), second) in seconds.iter().zip(1..) {
            bytes += mib << 20;
            timeline.note(f64::from(second), bytes, in_flight);
        }
        timeline.pace(&Tally::default()).speed_change()
    }

    #[test]
    fn a_lasting_fall_under_the_same_load_is_a_change() {
        let found = change_in(&[[(100, 8); 3], [(50, 8); 3]].concat()).unwrap();
        assert!(found.contains("100 MiB/s at one time, and 50.0 MiB/s"), "{found}");
    }

    #[test]
    fn a_hiccup_the_ends_and_a_lighter_load_are_none() {
        let steady = [(100, 8); 3];
        assert_eq!(change_in(&[&steady[..], &[(10, 8)], &steady].concat()), None);
        assert_eq!(change_in(&[&[(10, 8); 2][..], &steady, &[(10, 8); 2]].concat()), None);
        assert_eq!(change_in(&[steady, [(50, 4); 3]].concat()), None);
    }
}
