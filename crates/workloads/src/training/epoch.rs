//! An epoch's figures, from the timelines of its reactors.

use super::metric;
use super::plan::Workload;
use super::steps::Timeline;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::Metrics;
use feedbench_core::stats::ratio;
use feedbench_harness::Job;
use serde::{Deserialize, Serialize};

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
    pub checkpoint: f64,
    /// Steps began late because word from the other hosts had not come. `None` on one host.
    pub host_barrier: Option<f64>,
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
            checkpoint: self.checkpoint + other.checkpoint,
            host_barrier: other.host_barrier.map(|more| more + self.host_barrier.unwrap_or(0.0)),
        }
    }

    pub fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::default();
        self.host_barrier
            .into_iter()
            .for_each(|cost| metrics.set(metric::HOST_BARRIER_SECONDS, cost));
        if self.checkpoint > 0.0 {
            metrics.set(metric::CHECKPOINT_WAIT_SECONDS, self.checkpoint);
        }
        metrics
            .with(metric::AU_WHOLE_EPOCH_PERCENT, ratio(100.0 * self.compute, self.wall))
            .with(metric::COMPUTE_SECONDS, self.compute)
            .with(metric::FIRST_BATCH_WAIT_SECONDS, self.first_batch)
            .with(metric::STORAGE_WAIT_SECONDS, self.storage)
            .with(metric::BARRIER_WAIT_SECONDS, self.barrier)
            .with(metric::CLIENT_DELAY_SECONDS, self.client)
    }

    /// The sign that late reactors cost the accelerators time, if there is one.
    pub fn lateness(&self) -> Option<String> {
        let late = self.client + self.host_barrier.unwrap_or(0.0);
        let share = ratio(late, self.wall)?;
        // Most of the wait for a slow storage is spent at the barrier, behind whoever got data last.
        let for_storage = self.storage + self.barrier + self.checkpoint;
        let notable = share >= NOTABLE_CLIENT_DELAY && late >= for_storage;
        let cause = if late > 2.0 * self.client { ", waiting for the other hosts" } else { "" };
        notable.then(|| format!("steps began late for {:.1}% of the time{cause}", share * 100.0))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Epoch {
    pub steps: u64,
    /// By MLPerf Storage v3.0's formula; `None` without a second step, or without compute.
    pub au_percent: Option<f64>,
    pub samples_per_second: Option<f64>,
    /// With the first step, which the formula leaves out.
    pub samples_whole_epoch_per_second: Option<f64>,
    pub time: TimeSplit,
}

/// One accelerator's steps per second. The first step, its wait and its compute, is left out.
fn steps_per_second(steps: u64, wall: f64, first_step: f64) -> Option<f64> {
    ratio(steps.checked_sub(1).filter(|&later| later > 0)? as f64, wall - first_step)
}

/// Over accelerators, so that what a host sends does not grow with them.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Sums {
    /// Of those that took a first batch.
    started: u64,
    steps_per_second: Option<f64>,
    /// In nanoseconds.
    first_batch: u128,
    storage: u128,
    barrier: u128,
    client: u128,
    checkpoint: u128,
    host_barrier: u128,
}

impl Sums {
    fn add(&mut self, more: Self) {
        self.started += more.started;
        self.steps_per_second =
            self.steps_per_second.zip(more.steps_per_second).map(|(a, b)| a + b);
        self.first_batch += more.first_batch;
        self.storage += more.storage;
        self.barrier += more.barrier;
        self.client += more.client;
        self.checkpoint += more.checkpoint;
        self.host_barrier += more.host_barrier;
    }
}

impl Epoch {
    /// Of all hosts. `barrier_cost` is what this one lost waiting for word from the others.
    pub fn of(
        timelines: &[&Timeline],
        barrier_cost: Nanos,
        (workload, accelerators): (&Workload, u64),
        job: &mut Job,
    ) -> Self {
        let most = |of: fn(&Timeline) -> u64| timelines.iter().map(|t| of(t)).max().unwrap_or(0);
        let longest = |all: &mut (u64, Nanos), more: (u64, Nanos)| {
            *all = (all.0.max(more.0), all.1.max(more.1));
        };
        let (steps, wall) = job.all_reduce((most(|t| t.steps), most(|t| t.wall)), longest);
        let wall = clock::seconds(wall);
        let compute = workload.computation_seconds;
        let first_waits = || timelines.iter().flat_map(|timeline| &timeline.first_waits);
        let idle = |part: fn(&Timeline) -> u128| timelines.iter().map(|t| part(t)).sum::<u128>();
        let started = first_waits().count() as u64;
        let late = idle(|t| t.idle.client);
        // The reactors saw it as their own lateness.
        let host_barrier = late.min(u128::from(barrier_cost) * u128::from(started));
        let own = Sums {
            started,
            steps_per_second: first_waits()
                .map(|&wait| steps_per_second(steps, wall, clock::seconds(wait) + compute))
                .sum(),
            first_batch: first_waits().map(|&wait| u128::from(wait)).sum(),
            storage: idle(|timeline| timeline.idle.storage),
            barrier: idle(|timeline| timeline.idle.barrier),
            client: late - host_barrier,
            checkpoint: idle(|timeline| timeline.idle.checkpoint),
            host_barrier,
        };
        let own_wait = (own.first_batch + own.storage + own.client).checked_div(started.into());
        if let Some(wait) = own_wait {
            job.add_delay(metric::OWN_WAIT_SECONDS, wait as Nanos);
        }
        let all = job.all_reduce(own, Sums::add);

        let rate = all.steps_per_second.and_then(|sum| ratio(sum, all.started as f64));
        let whole_rate = ratio(steps as f64, wall).filter(|_| steps > 0);
        let samples = |steps: f64| steps * (workload.batch_size * accelerators) as f64;
        let each = |total: u128| total as f64 / 1e9 / accelerators as f64;
        Self {
            steps,
            au_percent: rate.filter(|_| compute > 0.0).map(|rate| 100.0 * rate * compute),
            // Without compute, the later steps only take what was read ahead during the first.
            samples_per_second: if compute > 0.0 { rate } else { whole_rate }.map(samples),
            samples_whole_epoch_per_second: whole_rate.map(samples),
            time: TimeSplit {
                wall,
                compute: steps as f64 * compute,
                first_batch: if steps == 0 { wall } else { each(all.first_batch) },
                storage: each(all.storage),
                barrier: if steps == 0 { 0.0 } else { each(all.barrier) },
                client: each(all.client),
                checkpoint: each(all.checkpoint),
                host_barrier: (job.comm.size() > 1).then(|| each(all.host_barrier)),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::training::plan::Selection;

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
            let au =
                Epoch::of(&[&timeline], 0, (&workload, 1), &mut Job::default()).au_percent.unwrap();
            assert!((au / reported - 1.0).abs() < 1e-4, "{au} against {reported}");
        }
    }
}
