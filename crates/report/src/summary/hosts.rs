//! Each client host's share of a run, and the slowest among them.

use super::{Summary, joined};
use feedbench_core::metric;
use feedbench_core::record::{Host, Straggler};
use feedbench_core::units::{show_number, show_plural, show_seconds, show_size};

const MOST_LISTED: usize = 8;
const NOTABLE_FACTOR: f64 = 1.2;

pub fn share(host: &Host) -> Option<String> {
    let figure = |metric| host.share.get(metric).filter(|&value| value > 0.0);
    joined([
        figure(metric::ACCELERATORS).map(|count| show_plural(count as u64, "accelerator")),
        figure(metric::RANKS).map(|count| show_plural(count as u64, "rank")),
        figure(metric::READ_BYTES).map(|bytes| format!("read {}", show_size(bytes))),
        figure(metric::WRITE_BYTES).map(|bytes| format!("wrote {}", show_size(bytes))),
        figure(metric::CPU_SECONDS).map(|seconds| format!("{} CPU-s", show_number(seconds))),
    ])
}

fn describe(straggler: &Straggler, what: &str) -> String {
    let [value, median] = [straggler.value, straggler.median].map(show_seconds);
    let lead = if straggler.value > NOTABLE_FACTOR * straggler.median {
        ""
    } else {
        "none stands out. The slowest is "
    };
    format!("{lead}{}: {what} {value}, against a median of {median}", straggler.host)
}

pub fn rows(summary: &mut Summary) {
    let record = summary.record;
    if record.hosts.len() < 2 {
        return;
    }
    let scope = record.plan["hosts"]["storage_scope"].as_str();
    let scope = scope.filter(|_| !record.hosts[0].mounts.is_empty());
    let count = show_plural(record.hosts.len() as u64, "host");
    let users = summary.of_each_host.map(String::from);
    summary
        .row("Hosts", joined([Some(count), scope.map(|scope| format!("{scope} storage")), users]));
    for (rank, host) in record.hosts.iter().enumerate().take(MOST_LISTED) {
        summary.row(&format!("  {rank}"), joined([Some(host.name.clone()), share(host)]));
    }
    let more = record.hosts.len().checked_sub(MOST_LISTED).filter(|&more| more > 0);
    summary.row("", more.map(|more| format!("and {more} more, among the report's hosts")));
    let straggler = record.straggler.as_ref().map(|found| describe(found, summary.delay_words));
    summary.row("Straggler", straggler);
}

/// A result tree of the reference's tells less of its hosts than a record does.
pub fn imported_rows(summary: &mut Summary) {
    let record = summary.record;
    let memory: Option<u64> = record
        .hosts
        .iter()
        .try_fold(0u64, |sum, host| Some(sum.saturating_add(host.memory_bytes?)));
    let memory = memory.map(|bytes| format!("{} of memory in all", show_size(bytes as f64)));
    summary.row("Clients", joined([Some(show_plural(record.hosts.len() as u64, "host")), memory]));
    let maker = if record.exported_from().is_some() {
        "feedbench's export"
    } else {
        "the reference's files"
    };
    summary.row("Read from", String::from(maker));
}
