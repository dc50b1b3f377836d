//! What this process and the whole host have consumed.

use crate::procfs;
use rustix::time::{ClockId, clock_gettime};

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

/// The busy time of these processors since boot.
pub fn busy_seconds_of(cpus: &[usize]) -> f64 {
    let stat = procfs::text("/proc/stat").unwrap_or_default();
    let line_of = |cpu| stat.lines().find(|line| line.starts_with(&format!("cpu{cpu} ")));
    cpus.iter().filter_map(|cpu| busy_seconds(line_of(cpu)?)).sum()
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

pub fn threads() -> Option<u64> {
    status("Threads:")
}
