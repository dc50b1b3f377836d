//! The pool of huge pages, from which user-space drivers take their memory.

use crate::journal::Journal;
use crate::metric;
use crate::{set, setting};
use feedbench_core::record::Metrics;
use feedbench_core::units::{KIB, show_count, show_size};
use feedbench_core::{Error, Result};
use feedbench_host::{memory, procfs};

const COUNT: &str = "/proc/sys/vm/nr_hugepages";
const JOURNAL: &str = "huge-pages";

fn figure(label: &str) -> Option<u64> {
    procfs::labelled(&procfs::text("/proc/meminfo")?, label)
}

pub fn metrics() -> Metrics {
    Metrics::default()
        .with(metric::HUGE_PAGES, figure("HugePages_Total:"))
        .with(metric::HUGE_PAGES_FREE, figure("HugePages_Free:"))
        .with(metric::HUGE_PAGE_BYTES, figure("Hugepagesize:").map(|kib| kib * KIB))
}

/// Whether ordinary memory gets huge pages when it asks.
pub fn are_transparent() -> bool {
    memory::transparent_huge_pages().is_some_and(|mode| mode != "never")
}

/// Refuses a count that would starve the host.
pub fn check(count: u64) -> Result<()> {
    let summary = figure("Hugepagesize:");
    let present = figure("HugePages_Total:").unwrap_or(0);
    let summary = summary.ok_or_else(|| Error::input("this kernel has no huge pages"))? * KIB;
    let room = memory::available_bytes().unwrap_or(0) / 10 * 9;
    if count.saturating_sub(present) > room / summary {
        return Err(Error::input(format!(
            "{} pages of {} do not fit into the available memory; give at most {}",
            show_count(count),
            show_size(summary as f64),
            present + room / summary
        )));
    }
    Ok(())
}

pub fn reserve(count: u64) -> Result<()> {
    let mut journal = Journal::open(JOURNAL)?;
    journal.note(COUNT, &setting(COUNT).unwrap_or_default())?;
    set(COUNT, &count.to_string())?;
    match procfs::number(COUNT).filter(|&found| found < count) {
        Some(found) => Err(Error::failed(format!(
            "the kernel found only {found} of {count} huge pages; its memory is fragmented, so reserve them at boot"
        ))),
        None => Ok(()),
    }
}

pub fn restore(dry_run: bool, done: &mut Vec<String>) -> Result<()> {
    Journal::undo(JOURNAL, dry_run, done, |_, count| {
        if dry_run { Ok(()) } else { set(COUNT, count) }.map(|()| format!("huge pages to {count}"))
    })
}
