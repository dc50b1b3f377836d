//! Each client host's share of a run, and the slowest among them.

use super::page::{Page, joined};
use feedbench_core::record::{Host, Straggler};
use feedbench_core::units::{show_number, show_plural, show_seconds, show_size};

const MOST_LISTED: usize = 8;
const NOTABLE_FACTOR: f64 = 1.2;

pub fn share(host: &Host) -> Option<String> {
    let figure = |name| host.share.get(name).filter(|&value| value > 0.0);
    joined([
        figure("accelerators").map(|count| show_plural(count as u64, "accelerator")),
        figure("ranks").map(|count| show_plural(count as u64, "rank")),
        figure("read_bytes").map(|bytes| format!("read {}", show_size(bytes))),
        figure("write_bytes").map(|bytes| format!("wrote {}", show_size(bytes))),
        figure("cpu_seconds").map(|seconds| format!("{} CPU-s", show_number(seconds))),
    ])
}

fn describe(straggler: &Straggler) -> String {
    let what = match straggler.metric.as_str() {
        "own_wait_seconds" => "its accelerators waited",
        "request_p95_seconds" => "its requests' p95 was",
        "latency_p99_seconds" => "its queries' p99 was",
        _ => "it took",
    };
    let [value, median] = [straggler.value, straggler.median].map(show_seconds);
    let lead = if straggler.value > NOTABLE_FACTOR * straggler.median {
        ""
    } else {
        "none stands out. The slowest is "
    };
    format!("{lead}{}: {what} {value}, against a median of {median}", straggler.host)
}

pub fn rows(page: &mut Page) {
    let record = page.record;
    if record.hosts.len() < 2 {
        return;
    }
    let scope = record.plan["hosts"]["storage_scope"].as_str();
    let scope = scope.filter(|_| !record.hosts[0].mounts.is_empty());
    let count = show_plural(record.hosts.len() as u64, "host");
    let users = (record.workload == "kvcache").then(|| "each with that many users".into());
    page.row("Hosts", joined([Some(count), scope.map(|scope| format!("{scope} storage")), users]));
    for (rank, host) in record.hosts.iter().enumerate().take(MOST_LISTED) {
        page.row(&format!("  {rank}"), joined([Some(host.name.clone()), share(host)]));
    }
    let more = record.hosts.len().checked_sub(MOST_LISTED).filter(|&more| more > 0);
    page.row("", more.map(|more| format!("and {more} more, among the report's hosts")));
    page.row("Straggler", record.straggler.as_ref().map(describe));
}
