//! What a stretch of work moved and what it cost the client, the same for every workload.

use crate::signs::{ClientLoad, ClientSign, LinkLoad, Pace};
use feedbench_core::clock;
use feedbench_core::latency::Latencies;
use feedbench_core::metric::{self, Metric};
use feedbench_core::record::{Metrics, Record};
use feedbench_core::stats::ratio;
use feedbench_core::units::GIB;
use feedbench_host::transfers::Transfers;
use feedbench_io::reactor::Tally;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Effort {
    pub tally: Tally,
    pub cpu_seconds: f64,
    /// The time over which CPU was counted. Waking and collecting the reactors is part of it.
    pub(crate) watched_seconds: f64,
    pub(crate) most_threads: Option<u64>,
    pub client: ClientLoad,
    /// The kernel's count of the reads and the writes, where it has one.
    pub(crate) transfers: Option<[Transfers; 2]>,
    pub(crate) link: Option<LinkLoad>,
    /// That of all hosts, as rank 0 saw it.
    pub pace: Pace,
}

impl Effort {
    /// Adds a later stretch.
    pub fn add(&mut self, later: &Self) {
        self.tally.merge_after(&later.tally);
        self.watched_seconds += later.watched_seconds;
        self.client = self.client.then(&later.client);
        self.link = self.link.take().into_iter().chain(later.link.clone()).reduce(LinkLoad::then);
        self.pace.add(&later.pace);
        self.add_counts(later);
    }

    /// Adds another host's effort of the same stretch.
    pub fn add_beside(&mut self, other: &Self) {
        self.tally.merge_beside(&other.tally);
        self.watched_seconds = self.watched_seconds.max(other.watched_seconds);
        self.client = self.client.beside(&other.client);
        self.link = self.link.take().into_iter().chain(other.link.clone()).reduce(LinkLoad::fuller);
        self.add_counts(other);
    }

    fn add_counts(&mut self, other: &Self) {
        self.cpu_seconds += other.cpu_seconds;
        self.most_threads = self.most_threads.max(other.most_threads);
        let both = self.transfers.into_iter().chain(other.transfers);
        self.transfers = both.reduce(|own, more| [0, 1].map(|it| own[it].plus(more[it])));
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
    pub fn helper_saturation(&self, who: &str, helpers: u64) -> Option<ClientSign> {
        let busy = clock::seconds(self.tally.totals.helper_cpu_time) / helpers as f64;
        ClientSign::of_busy(&format!("{who} were"), ratio(busy, self.seconds())?)
    }
}
