//! What this process and the whole host have consumed.

use crate::procfs;
use feedbench_core::clock;
use rustix::time::{ClockId, clock_gettime};
use std::collections::HashMap;
use std::ffi::OsString;

fn cpu_clock(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// All threads, io_uring's workers and those that have ended included.
pub fn process_cpu_seconds() -> f64 {
    cpu_clock(ClockId::ProcessCPUTime)
}

pub fn thread_cpu_seconds() -> f64 {
    cpu_clock(ClockId::ThreadCPUTime)
}

/// Of the children that have been waited for: fields 16 and 17 of `/proc/self/stat`.
pub fn children_cpu_seconds() -> Option<f64> {
    let stat = procfs::text("/proc/self/stat")?;
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(13).take(2);
    let ticks: Option<f64> = ticks.map(|ticks| ticks.parse::<f64>().ok()).sum();
    Some(ticks? / rustix::param::clock_ticks_per_second() as f64)
}

/// The busy time in a line of `/proc/stat`, interrupts included.
fn busy_seconds(line: &str) -> Option<f64> {
    let ticks = procfs::numbers(line.split_once(' ')?.1);
    let [user, nice, system, _idle, _iowait, irq, softirq, ..] = ticks[..] else { return None };
    let busy = user + nice + system + irq + softirq;
    Some(busy as f64 / rustix::param::clock_ticks_per_second() as f64)
}

/// The busy time of all processors since boot.
pub fn host_cpu_seconds() -> Option<f64> {
    busy_seconds(procfs::text("/proc/stat")?.lines().next()?)
}

/// The busy time of each processor since boot.
pub(crate) fn busy_seconds_by_cpu() -> HashMap<usize, f64> {
    let of_line = |line: &str| {
        let cpu = line.strip_prefix("cpu")?.split_once(' ')?.0.parse().ok()?;
        Some((cpu, busy_seconds(line)?))
    };
    procfs::text("/proc/stat").unwrap_or_default().lines().filter_map(of_line).collect()
}

/// The processors that `host_cpu_seconds` covers.
pub fn host_processors() -> Option<usize> {
    let stat = procfs::text("/proc/stat")?;
    Some(stat.lines().skip(1).take_while(|line| line.starts_with("cpu")).count())
}

fn status(label: &str) -> Option<u64> {
    procfs::labelled(&procfs::text("/proc/self/status")?, label)
}

pub fn peak_rss_bytes() -> Option<u64> {
    status("VmHWM:").map(|kib| kib * 1024)
}

/// Makes `peak_rss_bytes` start again from what the process holds now.
pub fn forget_peak_rss() {
    // Where /proc is read-only, the peak stays and is merely too high.
    let _ = std::fs::write("/proc/self/clear_refs", "5");
}

pub fn threads() -> Option<u64> {
    status("Threads:")
}

/// The scheduler's account of one thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scheduled {
    pub running_seconds: f64,
    /// The time for which it could have run, and others had the processors.
    pub waiting_seconds: f64,
}

/// Only the oldest threads are looked at, since there can be thousands.
pub(crate) fn oldest_threads() -> impl Iterator<Item = std::fs::DirEntry> {
    const MOST_THREADS: usize = 256;
    std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten().take(MOST_THREADS)
}

/// The accounts of the oldest threads whose names begin with one of `prefixes`, by their ids.
pub fn scheduled(prefixes: &[&str]) -> HashMap<OsString, Scheduled> {
    let of_thread = |thread: std::fs::DirEntry| {
        let name = procfs::text(thread.path().join("comm"))?;
        prefixes.iter().find(|&prefix| name.starts_with(prefix))?;
        let nanoseconds = procfs::numbers(&procfs::text(thread.path().join("schedstat"))?);
        let [running_seconds, waiting_seconds] = nanoseconds.first_chunk()?.map(clock::seconds);
        Some((thread.file_name(), Scheduled { running_seconds, waiting_seconds }))
    };
    oldest_threads().filter_map(of_thread).collect()
}
