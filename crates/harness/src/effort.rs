//! What a stretch of work moved and what it cost the client, the same for every workload.

use crate::{Job, Share};
use feedbench_core::clock::{self, Nanos};
use feedbench_core::latency::Latencies;
use feedbench_core::metric::{self, Metric};
use feedbench_core::record::{Metrics, Record};
use feedbench_core::stats::ratio;
use feedbench_core::units::GIB;
use feedbench_host::usage;
use feedbench_io::reactor::Tally;
use serde::{Deserialize, Serialize};

/// A processor that is this busy on average is saturated in its peaks.
const SATURATED: f64 = 0.85;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Effort {
    pub tally: Tally,
    pub cpu_seconds: f64,
    /// The time over which CPU was counted. Waking and collecting the reactors is part of it.
    watched_seconds: f64,
    /// On the busiest host, the busy time of the average processor: of feedbench's, and of all.
    own_busy_seconds: f64,
    host_busy_seconds: f64,
    most_threads: Option<u64>,
}

pub struct CpuClock {
    share: Share,
    usable_cpus: usize,
    began: Nanos,
    own: f64,
    host: Option<f64>,
}

impl CpuClock {
    pub fn start(job: &Job) -> Self {
        Self {
            share: job.share.clone(),
            usable_cpus: job.usable_cpus,
            began: clock::now(),
            own: job.share.cpu_seconds(),
            host: usage::host_cpu_seconds(),
        }
    }

    pub fn stop(self, tally: Tally, most_threads: Option<u64>) -> Effort {
        let host = usage::host_cpu_seconds().zip(self.host).map(|(now, start)| now - start);
        let host = host.zip(usage::host_processors()).map(|(seconds, cpus)| seconds / cpus as f64);
        let helpers = clock::seconds(tally.totals.helper_cpu_time);
        let cpu_seconds = self.share.cpu_seconds() - self.own + helpers;
        Effort {
            tally,
            cpu_seconds,
            watched_seconds: clock::seconds(clock::now() - self.began),
            own_busy_seconds: cpu_seconds / self.usable_cpus as f64,
            host_busy_seconds: host.unwrap_or(0.0),
            most_threads,
        }
    }
}

impl Effort {
    /// Adds a later stretch.
    pub fn add(&mut self, later: &Self) {
        self.tally.merge_after(&later.tally);
        self.cpu_seconds += later.cpu_seconds;
        self.watched_seconds += later.watched_seconds;
        self.own_busy_seconds += later.own_busy_seconds;
        self.host_busy_seconds += later.host_busy_seconds;
        self.most_threads = self.most_threads.max(later.most_threads);
    }

    /// Adds another host's effort of the same stretch.
    pub fn add_beside(&mut self, other: &Self) {
        self.tally.merge_beside(&other.tally);
        self.cpu_seconds += other.cpu_seconds;
        self.watched_seconds = self.watched_seconds.max(other.watched_seconds);
        self.own_busy_seconds = self.own_busy_seconds.max(other.own_busy_seconds);
        self.host_busy_seconds = self.host_busy_seconds.max(other.host_busy_seconds);
        self.most_threads = self.most_threads.max(other.most_threads);
    }

    pub fn seconds(&self) -> f64 {
        clock::seconds(self.tally.span)
    }

    /// Returns the number of processors that so much CPU time kept busy.
    fn load(&self, cpu_seconds: f64) -> Option<f64> {
        ratio(cpu_seconds, self.seconds().max(self.watched_seconds))
    }

    pub fn per_second(&self, count: u64) -> Option<f64> {
        ratio(count as f64, self.seconds())
    }

    /// Each distribution that has values: its name, and the metrics of its median and 99th percentile.
    fn histograms(&self) -> impl Iterator<Item = (&'static str, &Latencies, [Metric; 2])> {
        let Tally { open, read, write, sync, first_byte, lag, .. } = &self.tally;
        let named = [
            (
                "open_latency",
                open,
                [metric::OPEN_LATENCY_P50_SECONDS, metric::OPEN_LATENCY_P99_SECONDS],
            ),
            (
                "read_latency",
                read,
                [metric::READ_LATENCY_P50_SECONDS, metric::READ_LATENCY_P99_SECONDS],
            ),
            (
                "write_latency",
                write,
                [metric::WRITE_LATENCY_P50_SECONDS, metric::WRITE_LATENCY_P99_SECONDS],
            ),
            (
                "fsync_latency",
                sync,
                [metric::FSYNC_LATENCY_P50_SECONDS, metric::FSYNC_LATENCY_P99_SECONDS],
            ),
            (
                "first_byte",
                first_byte,
                [metric::FIRST_BYTE_P50_SECONDS, metric::FIRST_BYTE_P99_SECONDS],
            ),
            (
                "reactor_lag",
                lag,
                [metric::REACTOR_LAG_P50_SECONDS, metric::REACTOR_LAG_P99_SECONDS],
            ),
        ];
        named.into_iter().filter(|(_, latencies, _)| latencies.count() > 0)
    }

    /// Latency percentiles, concurrency and client cost.
    pub fn metrics(&self) -> Metrics {
        let totals = self.tally.totals;
        let gib = (totals.read_bytes + totals.written_bytes) as f64 / GIB as f64;
        let mut metrics = Metrics::default()
            .with(metric::CPU_SECONDS_PER_GIB, ratio(self.cpu_seconds, gib))
            .with(metric::CPU_CORES, self.load(self.cpu_seconds));
        // The requests and threads of other processes are not seen.
        let is_seen = totals.helper_cpu_time == 0;
        metrics
            .set(metric::REQUESTS_IN_FLIGHT_MEAN, self.tally.mean_in_flight().filter(|_| is_seen));
        metrics.set(metric::REQUESTS_IN_FLIGHT_MAX, is_seen.then_some(self.tally.most_in_flight));
        metrics.set(metric::THREADS_MAX, self.most_threads.filter(|_| is_seen));
        for (_, latencies, [median, p99]) in self.histograms() {
            metrics.set(median, latencies.percentile_seconds(50.0));
            metrics.set(p99, latencies.percentile_seconds(99.0));
        }
        metrics
    }

    pub fn record_histograms(&self, prefix: &str, record: &mut Record) {
        let summaries = self.histograms().filter_map(|(name, latencies, _)| {
            Some((format!("{prefix}{name}"), latencies.summary()?))
        });
        record.histograms.extend(summaries);
    }

    /// The sign that helper processes, of one thread each, were saturated.
    pub fn helper_saturation(&self, who: &str, helpers: u64) -> Option<String> {
        let busy = clock::seconds(self.tally.totals.helper_cpu_time) / helpers as f64;
        saturation(&format!("{who} were"), ratio(busy, self.seconds())?)
    }

    /// The sign that the client's processors were saturated, if there is one.
    pub fn saturation(&self) -> Option<String> {
        let signs = [
            ("feedbench's processors were", self.load(self.own_busy_seconds)),
            ("a reactor thread was", Some(self.tally.busiest_reactor_share)),
            ("the host's processors were", self.load(self.host_busy_seconds)),
        ];
        signs.into_iter().find_map(|(who, share)| saturation(who, share?))
    }
}

/// The sign that processors were saturated, if this share of busy time is one.
pub fn saturation(who_were: &str, share: f64) -> Option<String> {
    (share >= SATURATED).then(|| format!("{who_were} {:.0}% busy", share.min(1.0) * 100.0))
}

pub fn client_limit_message(sign: &str) -> String {
    format!(
        "The client was the limit: {sign}. The storage may be able to do more; use more cores, \
         more client hosts or an idle machine."
    )
}
