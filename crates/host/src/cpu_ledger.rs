//! Divides this process's CPU time among processors, for jobs that each keep to some of them.
//!
//! The kernel has no such account. It has each thread's time, but forgets a thread that ends, and
//! each processor's busy time, which includes other programs.

use crate::{procfs, usage};
use std::collections::HashMap;
use std::ffi::OsString;

/// The kernel's counters at one moment.
#[derive(Debug, Default)]
struct Counters {
    process_seconds: f64,
    /// Each thread's CPU time, and the processor on which it last ran.
    threads: HashMap<OsString, (f64, usize)>,
    busy_seconds: HashMap<usize, f64>,
}

impl Counters {
    fn now() -> Self {
        let of_thread = |thread: std::fs::DirEntry| {
            let stat = procfs::text(thread.path().join("stat"))?;
            // What follows the name begins with the third field. See proc_pid_stat(5).
            let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
            let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
            let ticks = (field(14)? + field(15)?) as f64;
            let seconds = ticks / rustix::param::clock_ticks_per_second() as f64;
            Some((thread.file_name(), (seconds, field(39)? as usize)))
        };
        Self {
            process_seconds: usage::process_cpu_seconds(),
            threads: usage::oldest_threads().filter_map(of_thread).collect(),
            busy_seconds: usage::busy_seconds_by_cpu(),
        }
    }

    /// The part of the process's time since `then` that went to these processors. The time of
    /// threads that are not listed both times is divided like the busy time that the others leave
    /// over, so other programs can shift it, but never add to it.
    fn seconds_since(&self, then: &Self, cpus: &[usize]) -> f64 {
        let mut left_over: HashMap<usize, f64> = (self.busy_seconds.iter())
            .map(|(&cpu, busy)| (cpu, busy - then.busy_seconds.get(&cpu).unwrap_or(busy)))
            .collect();
        let mut unlisted = self.process_seconds - then.process_seconds;
        let mut own = 0.0;
        for (thread, (seconds, cpu)) in &self.threads {
            let Some((before, _)) = then.threads.get(thread) else { continue };
            let gain = (seconds - before).max(0.0);
            unlisted -= gain;
            own += if cpus.contains(cpu) { gain } else { 0.0 };
            left_over.entry(*cpu).and_modify(|left| *left = (*left - gain).max(0.0));
        }
        let own_left: f64 = cpus.iter().filter_map(|cpu| left_over.get(cpu)).sum();
        let share = feedbench_core::stats::ratio(own_left, left_over.values().sum());
        own + unlisted.max(0.0) * share.unwrap_or(0.0)
    }
}

/// A clock of the time that this process spends on some processors.
#[derive(Debug)]
pub struct CpuLedger {
    cpus: Vec<usize>,
    latest: Counters,
    seconds: f64,
}

impl CpuLedger {
    pub fn start(cpus: &[usize]) -> Self {
        Self { cpus: cpus.into(), latest: Counters::now(), seconds: 0.0 }
    }

    pub fn seconds(&mut self) -> f64 {
        let then = std::mem::replace(&mut self.latest, Counters::now());
        self.seconds += self.latest.seconds_since(&then, &self.cpus);
        self.seconds
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counters(process_seconds: f64, threads: &[(f64, usize)], busy: [f64; 2]) -> Counters {
        let threads = threads.iter().enumerate().map(|(id, it)| (id.to_string().into(), *it));
        let busy_seconds = busy.into_iter().enumerate().collect();
        Counters { process_seconds, threads: threads.collect(), busy_seconds }
    }

    #[test]
    fn another_programs_time_is_not_ours() {
        let then = counters(1.0, &[(0.5, 0), (0.5, 1)], [100.0, 100.0]);
        let now = counters(10.0, &[(8.5, 0), (1.5, 1)], [108.0, 110.0]);
        assert_eq!([0, 1].map(|cpu| now.seconds_since(&then, &[cpu])), [8.0, 1.0]);
    }

    #[test]
    fn an_old_thread_that_comes_into_the_list_does_not_bring_its_past() {
        let then = counters(50.0, &[], [50.0, 0.0]);
        let now = counters(52.0, &[(52.0, 0)], [52.0, 0.0]);
        assert_eq!(now.seconds_since(&then, &[0]), 2.0);
    }

    #[test]
    fn a_thread_that_has_ended_counts_where_a_processor_was_busy() {
        let then = counters(0.0, &[(0.0, 0)], [0.0, 0.0]);
        let now = counters(9.0, &[(4.0, 0)], [4.0, 5.0]);
        assert_eq!([0, 1].map(|cpu| now.seconds_since(&then, &[cpu])), [4.0, 5.0]);
    }
}
