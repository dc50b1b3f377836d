//! What stopped a run from doing more, inferred from its record, with the evidence.

use crate::gpu;
use crate::mlperf::is_imported;
use crate::sweep::moves_no_data;
use feedbench_core::record::{Histogram, Metrics, Record, Status};
use feedbench_core::units::{show_number, show_plural, show_rate, show_seconds};
use serde::Serialize;

/// A median this many times the fastest transfer is mostly time in a queue.
const QUEUEING_FACTOR: f64 = 4.0;
/// The most requests that a local block device usually queues.
const FULL_DEVICE_QUEUE: f64 = 256.0;
/// With this many buffered streams, each with its read-ahead, latency is hidden.
const MANY_STREAMS: f64 = 16.0;
/// With this share of its reference, a GPU's link is full.
const FULL_LINK: f64 = 0.9;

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

/// The part of a record that is about one subject.
struct View<'a> {
    record: &'a Record,
    metrics: &'a Metrics,
    prefix: &'a str,
    /// `read` or `write`.
    direction: &'a str,
    /// How the client's warning about this subject starts.
    warned_as: &'a str,
}

pub fn limits(record: &Record) -> Vec<Limit> {
    let subjects: &[(&str, &str, &str, &str)] =
        match (record.workload.as_str(), record.command.as_str()) {
            _ if record.status != Status::Completed || record.dry_run || is_imported(record) => &[],
            ("io", "run") => return of_raw_io(record).into_iter().collect(),
            ("dataset", "load") => return of_backends(record),
            ("quick", _) => &[
                ("RetinaNet", "retinanet_", "read", ""),
                ("Unet3D", "unet3d_", "read", ""),
                ("Checkpoint", "checkpoint_", "write", ""),
                ("KV cache", "kvcache_", "read", ""),
                ("Vector search", "vectordb_", "read", ""),
            ],
            ("checkpointing", "run") => {
                &[("Writes", "", "write", "Writes"), ("Reads", "", "read", "Reads")]
            }
            ("kvcache", "run") if record.trials.is_empty() => return of_options(record),
            (_, "run" | "search") => &[("", "", "read", "")],
            _ => &[],
        };
    let limit = |&(subject, prefix, direction, warned_as)| {
        View { record, metrics: &record.metrics, prefix, direction, warned_as }.limit(subject)
    };
    subjects.iter().filter_map(limit).collect()
}

fn of_raw_io(record: &Record) -> Option<Limit> {
    let view =
        View { record, metrics: &record.metrics, prefix: "", direction: "read", warned_as: "" };
    let (iops, rate) = (view.metric("iops")?, view.metric("bytes_per_second")?);
    let cached = view.warning("page_cache", "").or(view.warning("memory_filesystem", ""));
    let only_writes = record.plan["pattern"].as_str().is_some_and(|name| name.ends_with("write"));
    let (cause, evidence) = match (cached, view.client()) {
        (Some(message), _) => (if only_writes { Cause::WriteCache } else { Cause::Cache }, message),
        (None, Some(client)) => client,
        _ if moves_no_data(record) => {
            (Cause::ClientCpu, "null:// moves no data, so this is the client's own cost.".into())
        }
        _ => {
            let (iops, rate) = (show_number(iops), show_rate(rate));
            let doubt = if record.has_warning("unfilled") {
                " Some blocks held no data, so this is an upper bound."
            } else {
                ""
            };
            let moved = format!("It did {iops} IOPS at {rate}, and the client was not saturated.");
            (Cause::Storage, moved + doubt)
        }
    };
    Some(Limit { subject: String::new(), cause, evidence })
}

fn of_backends(record: &Record) -> Vec<Limit> {
    let is_alone = gpu::backends(record).count() == 1;
    let limit = |phase: &feedbench_core::record::Phase| {
        let (name, metrics) = (phase.name.as_str(), &phase.metrics);
        let view = View { record, metrics, prefix: "", direction: "read", warned_as: "" };
        let files = show_number(view.metric("files_per_second")?);
        // Of several back ends, a warning is about the one that it names.
        let warning = |code: &str| {
            let mut own =
                record.warnings.iter().filter(|found| is_alone || found.message.contains(name));
            own.find(|found| found.code == code).map(|found| found.message.clone())
        };
        let cached = warning("page_cache").or(view.warning("memory_filesystem", ""));
        let link = view.metric("gpu_pcie_rx_bytes_per_second").zip(gpu::reference(record));
        let (cause, evidence) = match (cached, warning("client_limited"), link) {
            (Some(message), ..) => (Cause::Cache, message),
            (.., Some((received, most))) if received >= FULL_LINK * most => {
                let [received, most] = [received, most].map(show_rate);
                (Cause::GpuLink, format!("It carried {received}, and nvbandwidth got {most}."))
            }
            (_, Some(message), _) => (Cause::ClientCpu, message),
            _ if ["posix", "cufile"].contains(&name) => {
                (Cause::Serial, format!("Each read waited for the last, at {files} files/s."))
            }
            // What held an outside program back is not in the record.
            _ if name.starts_with("aisio") => return None,
            _ => {
                (Cause::Storage, format!("It gave {files} files/s, with no sign of another limit."))
            }
        };
        Some(Limit { subject: name.into(), cause, evidence })
    };
    gpu::backends(record).filter_map(limit).collect()
}

fn of_options(record: &Record) -> Vec<Limit> {
    let limit = |phase: &feedbench_core::record::Phase| {
        let warned_as = &format!("In option {}", phase.metrics.get("option")?);
        View { record, metrics: &phase.metrics, prefix: "", direction: "read", warned_as }
            .limit(&phase.name)
    };
    record.phases.iter().filter(|phase| phase.kind == "option").filter_map(limit).collect()
}

impl View<'_> {
    fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.get(&format!("{}{name}", self.prefix))
    }

    fn histogram(&self, name: &str) -> Option<&Histogram> {
        self.record.histograms.get(&format!("{}{name}_latency", self.prefix))
    }

    fn warning(&self, code: &str, start: &str) -> Option<String> {
        let mut warnings = self.record.warnings.iter().filter(|_| self.prefix.is_empty());
        warnings
            .find(|found| found.code == code && found.message.starts_with(start))
            .map(|found| found.message.clone())
    }

    fn limit(&self, subject: &str) -> Option<Limit> {
        self.diagnose().map(|(cause, evidence)| Limit { subject: subject.into(), cause, evidence })
    }

    fn diagnose(&self) -> Option<(Cause, String)> {
        let rate = self.metric(&format!("{}_bytes_per_second", self.direction));
        rate.or(self.metric("queries_per_second"))?;
        let cached = self
            .warning("page_cache", "")
            .or(self.warning("memory_filesystem", ""))
            .filter(|_| self.direction == "read");
        if cached.is_some() || self.metric("flattered") == Some(1.0) {
            return Some((Cause::Cache, cached.unwrap_or("See the warnings.".into())));
        }
        self.headroom()
            .or_else(|| self.client())
            .or_else(|| self.straggler())
            .or_else(|| self.storage(rate))
    }

    fn headroom(&self) -> Option<(Cause, String)> {
        let share = |part: &str, whole: &str| Some(self.metric(part)? / self.metric(whole)?);
        let never_failed = |what: &str| {
            self.metric(&format!("max_{what}")).is_some()
                && self.metric(&format!("failed_at_{what}")).is_none()
        };
        let evidence = match (self.record.workload.as_str(), self.record.command.as_str()) {
            _ if never_failed("accelerators") || never_failed("users") => {
                "The largest count that was tried still held.".into()
            }
            ("training", "run")
                if self.record.passed.is_none() && self.record.has_warning("read_ahead") =>
            {
                return Some((
                    Cause::ReadAhead,
                    "The epoch was too short to tell; see the warnings.".into(),
                ));
            }
            ("training", "run") if self.record.passed == Some(true) => {
                let [waited, computed] = ["storage_wait_seconds", "compute_seconds"]
                    .map(|name| self.metric(name).map(show_seconds));
                format!("An accelerator waited {} for data in {} of compute.", waited?, computed?)
            }
            ("kvcache", _)
                if self.record.plan["load"]["kind"] != "closed_loop"
                    && self.record.trials.is_empty() =>
            {
                let served = share("requests_completed", "requests_offered")
                    .filter(|&share| share >= 0.98)?;
                format!("{:.0}% of the requests that were offered completed.", 100.0 * served)
            }
            _ => return None,
        };
        Some((Cause::Nothing, evidence))
    }

    fn client(&self) -> Option<(Cause, String)> {
        if let Some(message) = self.warning("client_limited", self.warned_as) {
            return Some((Cause::ClientCpu, message));
        }
        if let Some(message) = self
            .warning("concurrency_cut", "")
            .filter(|_| self.metric("limited_by_client") != Some(0.0))
        {
            return Some((Cause::ClientLimits, message));
        }
        let cores = self
            .metric("cpu_cores")
            .map_or(String::new(), |cores| format!(" It used {} cores.", show_number(cores)));
        let evidence =
            format!("The client could not ask for more, so the storage may do better.{cores}");
        (self.metric("limited_by_client") == Some(1.0)).then_some((Cause::ClientCpu, evidence))
    }

    fn straggler(&self) -> Option<(Cause, String)> {
        let figure = |name: &str| self.metric(&format!("{}_{name}", self.direction));
        // Where many lag, they are sharing a full storage unevenly.
        let few = (self.record.ranks.len() as f64 / 20.0).max(1.0);
        let count = figure("stragglers").filter(|count| (1.0..=few).contains(count))?;
        let [slowest, median] =
            ["rank_max_seconds", "rank_median_seconds"].map(|name| figure(name).map(show_seconds));
        let ranks = show_plural(count as u64, "rank");
        Some((
            Cause::Straggler,
            format!("{ranks} lagged. The slowest took {}, and the median {}.", slowest?, median?),
        ))
    }

    fn storage(&self, rate: Option<f64>) -> Option<(Cause, String)> {
        let Some(transfers) = self.histogram(self.direction) else {
            let moved = rate.map_or("The client was not saturated.".into(), |rate| {
                format!("It moved {}, and the client was not saturated.", show_rate(rate))
            });
            return Some((Cause::Storage, moved));
        };
        let total = |times: &Histogram| times.count as f64 * times.mean_seconds;
        let syncing =
            self.histogram("fsync").filter(|_| self.direction == "write").map_or(0.0, total);
        // On io_uring, new requests wait in the ring behind a full device, and that counts as their open.
        let on_ring = self
            .record
            .hosts
            .first()
            .and_then(|host| host.engine.as_ref())
            .is_some_and(|engine| engine.name == "io-uring");
        if let Some(waiting) = self
            .metric("requests_in_flight_mean")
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
            && self.record.metrics.get("http_requests").is_none();
        let (fastest, median) = (transfers.buckets.first()?.0, transfers.p50_seconds);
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
            let (share, median) =
                (100.0 * total(opens) / (total(opens) + moving), show_seconds(opens.p50_seconds));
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
            let in_flight = self.metric("requests_in_flight_mean")?;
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
            self.direction,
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
