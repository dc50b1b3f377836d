//! What stopped a run from doing more, inferred from its record, with the evidence.

use crate::Description;
use feedbench_core::metric::{self, Metric};
use feedbench_core::record::{Code, Doubt, Histogram, Metrics, Record, Status, Warning};
use feedbench_core::units::{show_number, show_rate, show_seconds};
use serde::Serialize;

/// A median this many times the fastest transfer is mostly time in a queue.
const QUEUEING_FACTOR: f64 = 4.0;
/// The most requests that a local block device usually queues.
const FULL_DEVICE_QUEUE: f64 = 256.0;
/// With this many buffered streams, each with its read-ahead, latency is hidden.
const MANY_STREAMS: f64 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Cause {
    #[serde(rename = "Nothing: the storage kept up")]
    Nothing,
    #[serde(rename = "Unknown: reads came from memory")]
    Cache,
    #[serde(rename = "Unknown: writes went to memory")]
    WriteCache,
    #[serde(rename = "Unknown: read-ahead hid the storage")]
    ReadAhead,
    #[serde(rename = "Client CPU")]
    ClientCpu,
    #[serde(rename = "The client's memory or limits")]
    ClientLimits,
    #[serde(rename = "A straggler")]
    Straggler,
    #[serde(rename = "The GPU's link")]
    GpuLink,
    #[serde(rename = "One read at a time")]
    Serial,
    #[serde(rename = "Metadata")]
    Metadata,
    #[serde(rename = "Storage latency")]
    Latency,
    #[serde(rename = "Storage bandwidth")]
    Bandwidth,
    /// Where the record has too little to tell more.
    #[serde(rename = "The storage")]
    Storage,
}

#[derive(Debug, Serialize)]
pub struct Limit {
    /// Empty where the record has one subject.
    pub subject: String,
    pub cause: Cause,
    pub evidence: String,
}

/// A cause, and the evidence for it.
pub type Finding = (Cause, String);

impl Limit {
    pub fn new(subject: &str, (cause, evidence): Finding) -> Self {
        Self { subject: subject.into(), cause, evidence }
    }
}

/// The signs of a limit in the part of a record that is about one subject.
#[derive(Clone, Copy)]
pub struct Signs<'a> {
    pub record: &'a Record,
    pub metrics: &'a Metrics,
    /// What stands before the names of the subject's metrics and histograms.
    pub prefix: &'static str,
    pub is_of_writes: bool,
    /// The subject of its warnings, or empty if all warnings are about it.
    pub subject: &'a str,
}

pub fn limits(record: &Record, description: &dyn Description) -> Vec<Limit> {
    let is_measured =
        record.status == Status::Completed && !record.dry_run && !record.is_imported();
    if is_measured { description.limits(record) } else { Vec::new() }
}

impl<'a> Signs<'a> {
    /// The signs of the whole record's reads.
    pub fn of(record: &'a Record) -> Self {
        Self { record, metrics: &record.metrics, prefix: "", is_of_writes: false, subject: "" }
    }

    pub fn metric(&self, metric: Metric) -> Option<f64> {
        self.metrics.get(metric.behind(self.prefix))
    }

    pub fn rate(&self) -> Option<f64> {
        self.metric(if self.is_of_writes {
            metric::WRITE_BYTES_PER_SECOND
        } else {
            metric::READ_BYTES_PER_SECOND
        })
    }

    /// Tries each cause in turn. `headroom` is the workload's own sign that the storage kept up.
    pub fn diagnose(&self, headroom: Option<Finding>) -> Option<Finding> {
        self.cache().or(headroom).or_else(|| self.client()).or_else(|| self.storage())
    }

    /// The sign that a search has found a count that held, and none that did not.
    pub fn never_failed(&self, most: Metric, failed_at: Metric) -> Option<Finding> {
        let never_failed = self.metric(most).is_some() && self.metric(failed_at).is_none();
        never_failed
            .then(|| (Cause::Nothing, "The largest count that was tried still held.".into()))
    }

    fn direction(&self) -> &'static str {
        if self.is_of_writes { "write" } else { "read" }
    }

    fn histogram(&self, name: &str) -> Option<&Histogram> {
        self.record.histograms.get(&format!("{}{name}_latency", self.prefix))
    }

    /// A part of `quick` has its verdicts among its metrics instead.
    fn warnings(&self) -> impl Iterator<Item = &Warning> {
        self.record.warnings.iter().filter(|it| self.prefix.is_empty() && it.concerns(self.subject))
    }

    pub fn warning(&self, code: Code) -> Option<String> {
        self.warnings().find(|found| found.code == code).map(|found| found.message.clone())
    }

    pub fn cache(&self) -> Option<Finding> {
        let warning = self.warnings().find(|it| it.code.doubt() == Doubt::NotTheStorage);
        let is_of_writes =
            self.is_of_writes || warning.is_some_and(|it| it.code == Code::WriteCache);
        let cause = if is_of_writes { Cause::WriteCache } else { Cause::Cache };
        let used_cache =
            (self.metric(metric::FLATTERED) == Some(1.0)).then(|| "See the warnings.".into());
        warning.map(|it| it.message.clone()).or(used_cache).map(|evidence| (cause, evidence))
    }

    pub fn client(&self) -> Option<Finding> {
        if let Some(message) = self.warning(Code::ClientLimited) {
            return Some((Cause::ClientCpu, message));
        }
        if let Some(message) = self
            .warning(Code::ConcurrencyCut)
            .filter(|_| self.metric(metric::LIMITED_BY_CLIENT) != Some(0.0))
        {
            return Some((Cause::ClientLimits, message));
        }
        let cores = self
            .metric(metric::CPU_CORES)
            .map_or(String::new(), |cores| format!(" It used {} cores.", show_number(cores)));
        let evidence =
            format!("The client could not ask for more, so the storage may do better.{cores}");
        (self.metric(metric::LIMITED_BY_CLIENT) == Some(1.0))
            .then_some((Cause::ClientCpu, evidence))
    }

    pub fn storage(&self) -> Option<Finding> {
        let rate = self.rate();
        let Some(transfers) = self.histogram(self.direction()) else {
            let moved = rate.map_or("The client was not saturated.".into(), |rate| {
                format!("It moved {}, and the client was not saturated.", show_rate(rate))
            });
            return Some((Cause::Storage, moved));
        };
        let total = |times: &Histogram| times.count as f64 * times.mean_seconds;
        let syncing = self.histogram("fsync").filter(|_| self.is_of_writes).map_or(0.0, total);
        // On io_uring, new requests wait in the ring behind a full device, and that counts as their open.
        let on_ring = self
            .record
            .hosts
            .first()
            .and_then(|host| host.engine.as_ref())
            .is_some_and(|engine| engine.name == "io-uring");
        if let Some(waiting) = self
            .metric(metric::REQUESTS_IN_FLIGHT_MEAN)
            .filter(|&count| on_ring && count >= FULL_DEVICE_QUEUE)
        {
            let evidence = format!(
                "At {}, {} requests were waiting on average.",
                show_rate(rate?),
                show_number(waiting)
            );
            return Some((Cause::Bandwidth, evidence));
        }
        // The fastest buffered transfer only met the page cache, and says nothing of the storage.
        let is_buffered = self.record.plan["storage"]["io_mode"] == "buffered"
            && self.record.metrics.get(metric::HTTP_REQUESTS).is_none();
        let fastest = transfers.buckets.first()?.0;
        let median = transfers.p50_seconds;
        let has_queued = !is_buffered && median > QUEUEING_FACTOR * fastest;
        // Behind queued transfers, opens are slow too, and not the cause.
        // They are not kept by direction, so they are held against all transfers.
        let moving: f64 = ["read", "write", "fsync"]
            .iter()
            .filter_map(|name| self.histogram(name))
            .map(total)
            .sum();
        if let Some(opens) =
            self.histogram("open").filter(|opens| !has_queued && total(opens) > moving)
        {
            let share = 100.0 * total(opens) / (total(opens) + moving);
            let median = show_seconds(opens.p50_seconds);
            return Some((
                Cause::Metadata,
                format!(
                    "Opening files took {share:.0}% of the requests' time, {median} at the median."
                ),
            ));
        }
        let rate = show_rate(rate?);
        if syncing > total(transfers) {
            let share = 100.0 * syncing / (syncing + total(transfers));
            return Some((
                Cause::Bandwidth,
                format!("At {rate}, {share:.0}% of the time went into waiting for fsync."),
            ));
        }
        if is_buffered {
            let in_flight = self.metric(metric::REQUESTS_IN_FLIGHT_MEAN)?;
            let cause = if in_flight >= MANY_STREAMS { Cause::Bandwidth } else { Cause::Storage };
            let in_flight = show_number(in_flight);
            return Some((
                cause,
                format!(
                    "It moved {rate} with {in_flight} requests waiting on average, and the client was not saturated."
                ),
            ));
        }
        let times = format!(
            "At {rate}, the median {} took {} and the fastest {}",
            self.direction(),
            show_seconds(median),
            show_seconds(fastest)
        );
        Some(match has_queued {
            true => (
                Cause::Bandwidth,
                format!("{times}: requests queued, so more of them would only wait longer."),
            ),
            false => (
                Cause::Latency,
                format!("{times}: little queued, so more requests in flight may get more."),
            ),
        })
    }
}
