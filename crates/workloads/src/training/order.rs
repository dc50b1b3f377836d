//! Which file each read thread reads next, and how many samples each step needs of it.
//!
//! A file here is any of `Dataset::entries`, so it can also be a sample of tokens or a row group.

use super::plan::{Loader, Workload};
use feedbench_core::seed::{self, Permutation};
use std::ops::Range;

/// Far more files than any trial gets through, and far from overflowing.
const ENDLESS_FILES: u64 = 1 << 40;

#[derive(Clone, Debug)]
pub struct Order {
    accelerators: u64,
    threads: u64,
    batch: u64,
    samples_per_file: u64,
    /// Threads take turns to make whole batches. Otherwise they take turns to give a sample.
    whole_batches: bool,
    files_per_accelerator: u64,
    pub steps: u64,
    /// The files of one pass; a remainder that cannot be shared out evenly is not used.
    files: u64,
    seed: u64,
    first_pass: Option<Permutation>,
}

impl Order {
    pub fn epoch(workload: &Workload, accelerators: u64, seed: u64) -> Self {
        let each = workload.dataset.entries() / accelerators;
        Self::new(workload, accelerators, seed, each * accelerators, each)
    }

    /// Pass after pass over all files with no pause, each in a new order.
    pub fn endless(workload: &Workload, accelerators: u64, seed: u64) -> Self {
        Self::new(workload, accelerators, seed, workload.dataset.entries(), ENDLESS_FILES)
    }

    fn new(workload: &Workload, accelerators: u64, seed: u64, files: u64, each: u64) -> Self {
        let samples_per_file = workload.dataset.samples_per_entry();
        Self {
            accelerators,
            threads: workload.read_threads,
            batch: workload.batch_size,
            samples_per_file,
            whole_batches: samples_per_file == 1 && workload.loader() != Loader::Records,
            files_per_accelerator: each,
            steps: each * samples_per_file / workload.batch_size,
            files,
            seed,
            first_pass: workload.shuffle.then(|| Permutation::new(files, seed)),
        }
    }

    /// The dataset's index of a thread's `nth` file.
    #[inline]
    pub fn file(&self, accelerator: u64, thread: u64, nth: u64) -> u64 {
        let run = self.files_per_turn();
        self.file_at(accelerator, (nth / run * self.threads + thread) * run + nth % run)
    }

    /// The dataset's index of the file at a position among all of an accelerator's.
    #[inline]
    pub fn file_at(&self, accelerator: u64, position: u64) -> u64 {
        let position = position * self.accelerators + accelerator;
        match &self.first_pass {
            Some(shuffle) if position < self.files => shuffle.at(position),
            Some(_) => Permutation::new(self.files, seed::derive(self.seed, position / self.files))
                .at(position % self.files),
            None => position % self.files,
        }
    }

    /// The files that a thread gives before the next thread has its turn.
    #[inline]
    pub fn files_per_turn(&self) -> u64 {
        if self.whole_batches { self.batch } else { 1 }
    }

    /// The threads that have a part in a step's batch.
    pub fn threads_of(&self, step: u64) -> Range<u64> {
        let own = step % self.threads;
        if self.whole_batches { own..own + 1 } else { 0..self.threads }
    }

    /// The samples that a thread gives to the first `steps` batches.
    pub fn samples(&self, thread: u64, steps: u64) -> u64 {
        let share = |count: u64, among: u64| (count + among - 1 - thread) / among;
        let steps = steps.min(self.steps);
        if self.whole_batches {
            return share(steps, self.threads) * self.batch;
        }
        // In the last round of files, only some threads still have one.
        let in_full_rounds = self.files_per_accelerator / self.threads * self.samples_per_file;
        let still_reading = self.files_per_accelerator % self.threads;
        match (steps * self.batch).checked_sub(in_full_rounds * self.threads) {
            None => share(steps * self.batch, self.threads),
            Some(rest) if thread < still_reading => in_full_rounds + share(rest, still_reading),
            Some(_) => in_full_rounds,
        }
    }

    pub fn all_samples(&self, thread: u64) -> u64 {
        self.samples(thread, self.steps)
    }
}
