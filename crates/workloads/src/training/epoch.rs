//! An epoch's figures, from the timelines of its reactors.

use super::steps::Timeline;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::Metrics;
use feedbench_core::stats::{self, ratio};
use feedbench_plan::training::Workload;

/// A client delay of this share of the time is worth a warning.
const NOTABLE_CLIENT_DELAY: f64 = 0.02;

/// Where the time went, in seconds, for the average accelerator. The parts add up to `wall`.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeSplit {
    pub wall: f64,
    pub compute: f64,
    pub first_batch: f64,
    pub storage: f64,
    pub barrier: f64,
    pub client: f64,
}

impl TimeSplit {
    pub fn plus(self, other: Self) -> Self {
        Self {
            wall: self.wall + other.wall,
            compute: self.compute + other.compute,
            first_batch: self.first_batch + other.first_batch,
            storage: self.storage + other.storage,
            barrier: self.barrier + other.barrier,
            client: self.client + other.client,
        }
    }

    pub fn metrics(&self) -> Metrics {
        Metrics::default()
            .with("au_whole_epoch_percent", ratio(100.0 * self.compute, self.wall))
            .with("compute_seconds", self.compute)
            .with("first_batch_wait_seconds", self.first_batch)
            .with("storage_wait_seconds", self.storage)
            .with("barrier_wait_seconds", self.barrier)
            .with("client_delay_seconds", self.client)
    }

    /// The sign that late reactors cost the accelerators time, if there is one.
    pub fn lateness(&self) -> Option<String> {
        let share = ratio(self.client, self.wall)?;
        // Most of the wait for a slow storage is spent at the barrier, behind whoever got data last.
        let for_storage = self.storage + self.barrier;
        let notable = share >= NOTABLE_CLIENT_DELAY && self.client >= for_storage / 4.0;
        notable.then(|| format!("steps began late for {:.1}% of the time", share * 100.0))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Epoch {
    pub steps: u64,
    /// By MLPerf Storage v3.0's formula; `None` without a second step, or without compute.
    pub au_percent: Option<f64>,
    pub samples_per_second: Option<f64>,
    pub time: TimeSplit,
}

/// One accelerator's steps per second. The first step, its wait and its compute, is left out.
fn steps_per_second(steps: u64, wall: f64, first_step: f64) -> Option<f64> {
    ratio(steps.checked_sub(1).filter(|&later| later > 0)? as f64, wall - first_step)
}

impl Epoch {
    pub fn of(timelines: &[&Timeline], workload: &Workload, accelerators: u64) -> Self {
        let steps = timelines.iter().map(|timeline| timeline.steps).max().unwrap_or(0);
        let wall =
            clock::seconds(timelines.iter().map(|timeline| timeline.wall).max().unwrap_or(0));
        let compute = workload.computation_seconds;
        let first_waits: Vec<Nanos> =
            timelines.iter().flat_map(|t| t.first_waits.clone()).collect();
        let rates: Option<Vec<f64>> = first_waits
            .iter()
            .map(|&wait| steps_per_second(steps, wall, clock::seconds(wait) + compute))
            .collect();
        let rate = rates.and_then(|rates| stats::mean(&rates));
        let each = |total: u128| total as f64 / 1e9 / accelerators as f64;
        let idle = |part: fn(&Timeline) -> u128| each(timelines.iter().map(|t| part(t)).sum());
        let first_batch = each(first_waits.iter().map(|&wait| u128::from(wait)).sum());
        Self {
            steps,
            au_percent: rate.filter(|_| compute > 0.0).map(|rate| 100.0 * rate * compute),
            samples_per_second: rate.map(|rate| rate * (workload.batch_size * accelerators) as f64),
            time: TimeSplit {
                wall,
                compute: steps as f64 * compute,
                first_batch: if steps == 0 { wall } else { first_batch },
                storage: idle(|timeline| timeline.idle.storage),
                barrier: if steps == 0 { 0.0 } else { idle(|timeline| timeline.idle.barrier) },
                client: idle(|timeline| timeline.idle.client),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use feedbench_plan::training::Selection;

    /// Rank 0 of WEKA's Unet3D run on 24 A100s, from MLCommons' storage_results_v1.0: for each
    /// epoch its wall time, the whole of its first step, and the AU that DLIO reported.
    #[test]
    fn the_formula_reproduces_a_published_trace() {
        let workload = Selection::of("unet3d", "a100").resolve().unwrap();
        for (wall, first_step, reported) in [
            (418.262_032, 40.784_487, 90.983_110),
            (407.162_217, 34.469_267, 92.150_958),
            (406.535_980, 24.568_329, 89.913_398),
            (405.995_022, 31.744_390, 91.767_408),
            (405.962_720, 16.391_619, 88.158_055),
        ] {
            let first_waits = vec![clock::from_seconds(first_step - 0.636)];
            let wall = clock::from_seconds(wall);
            let timeline = Timeline { steps: 541, wall, first_waits, ..Timeline::default() };
            let au = Epoch::of(&[&timeline], &workload, 1).au_percent.unwrap();
            assert!((au / reported - 1.0).abs() < 1e-4, "{au} against {reported}");
        }
    }
}
