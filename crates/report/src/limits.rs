//! A record's limits in words, and its probes as a table and a chart.

use crate::charts::{self, Axis, Plot, Scale};
use crate::summary::grid;
use feedbench_core::metric::{self, Metric};
use feedbench_core::record::{Cause, Change, Probe, Record};
use feedbench_core::units::{show_rate, show_size};

const COLUMNS: [(&str, Metric); 8] = [
    ("In flight", metric::REQUESTS_IN_FLIGHT_MAX),
    ("Request", metric::REQUEST_BYTES),
    ("Working set", metric::WORKING_SET_BYTES),
    ("Rate", metric::BYTES_PER_SECOND),
    ("Operations/s", metric::IOPS),
    ("Files/s", metric::FILES_PER_SECOND),
    ("NFS queue", metric::NFS_QUEUE_SECONDS),
    ("NFS round trip", metric::NFS_ROUND_TRIP_SECONDS),
];

/// The cause as a heading.
pub fn label(cause: Cause) -> &'static str {
    match cause {
        Cause::None => "Nothing: the storage kept up",
        Cause::Bandwidth => "Bandwidth",
        Cause::Iops => "IOPS",
        Cause::Metadata => "Metadata",
        Cause::Latency => "Latency",
        Cause::Network => "The network",
        Cause::ClientCpu => "The client's processors",
        Cause::ClientLimits => "The client's limits",
        Cause::Cache => "A cache",
        Cause::Straggler => "A straggler",
        Cause::Unsteady => "Unsteady storage",
        Cause::GpuLink => "The GPU's link",
        Cause::Unknown => "Unknown",
    }
}

/// The cause as the end of an answer, if it adds to one.
pub fn clause(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::None | Cause::Unknown => return None,
        Cause::Bandwidth => "limited by the storage's bandwidth",
        Cause::Iops => "limited by the storage's IOPS",
        Cause::Metadata => "limited by the storage's metadata",
        Cause::Latency => "limited by the storage's latency",
        Cause::Network => "limited by the network",
        Cause::ClientCpu | Cause::ClientLimits => "limited by this client",
        Cause::Cache => "but from a cache",
        Cause::Straggler => "limited by a straggler",
        Cause::Unsteady => "but the storage's speed changed",
        Cause::GpuLink => "limited by the GPU's link",
    })
}

fn name(change: Change) -> &'static str {
    match change {
        Change::Nothing => "as the work",
        Change::FewerInFlight => "fewer in flight",
        Change::MoreInFlight => "more in flight",
        Change::SmallerRequests => "smaller requests",
        Change::LargerRequests => "larger requests",
        Change::OpensAlone => "opens alone",
        Change::FilesAlreadyOpen => "files already open",
        Change::OneHostAlone => "one host alone",
        Change::WorkingSet => "a working set",
        Change::UnusedFiles => "unused files",
        Change::Other => "another probe",
    }
}

/// The headings and a row for each probe; nothing if there were none.
pub(crate) fn probe_table(record: &Record) -> Vec<Vec<String>> {
    let rows = record
        .probes
        .iter()
        .map(|probe| (vec![format!("{}: {}", probe.subject, name(probe.change))], &probe.metrics));
    if record.probes.is_empty() { Vec::new() } else { grid(&["Probe"], &COLUMNS, rows.collect()) }
}

pub(crate) fn working_sets(record: &Record) -> Option<Plot> {
    let line = |subject: &str| {
        let own = || record.probes.iter().filter(move |probe| probe.subject == subject);
        let depth = |probe: &Probe| probe.metrics.get(metric::REQUESTS_IN_FLIGHT_MAX);
        let sized = own().find(|probe| probe.change == Change::WorkingSet)?;
        let is_alike = |probe: &&Probe| {
            matches!(probe.change, Change::WorkingSet | Change::Nothing | Change::FewerInFlight)
                && depth(probe) == depth(sized)
        };
        let alike = own().filter(is_alike).map(|probe| &probe.metrics);
        Some(charts::series(
            subject,
            charts::curve(alike, metric::WORKING_SET_BYTES, metric::BYTES_PER_SECOND),
        ))
    };
    let lines = record.limits.iter().filter_map(|limit| line(&limit.subject));
    let axes = [
        Axis { label: "Working set", scale: Scale::LogBytes, show: show_size },
        Axis { label: "", scale: Scale::Bytes, show: show_rate },
    ];
    let note = "Each point is a probe. The rate falls where a cache below this host no longer holds the data.";
    Plot::new(
        "Read rate by size of working set",
        note,
        axes,
        lines.take(charts::MOST_LINES).collect(),
        &[],
    )
}
