//! What a stretch of work moved and what it cost the client, the same for every workload.

use feedbench_core::clock;
use feedbench_core::latency::Latencies;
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
    /// On the busiest host, the busy time of the average processor: of feedbench's, and of all.
    own_busy_seconds: f64,
    host_busy_seconds: f64,
    most_threads: Option<u64>,
}

pub struct CpuClock {
    usable_cpus: usize,
    process: f64,
    host: Option<f64>,
}

impl CpuClock {
    pub fn start(usable_cpus: usize) -> Self {
        Self { usable_cpus, process: usage::process_cpu_seconds(), host: usage::host_cpu_seconds() }
    }

    pub fn stop(self, tally: Tally, most_threads: Option<u64>) -> Effort {
        let host = usage::host_cpu_seconds().zip(self.host).map(|(now, start)| now - start);
        let host = host.zip(usage::host_processors()).map(|(seconds, cpus)| seconds / cpus as f64);
        let helpers = clock::seconds(tally.totals.helper_cpu_time);
        let cpu_seconds = usage::process_cpu_seconds() - self.process + helpers;
        Effort {
            tally,
            cpu_seconds,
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
        self.own_busy_seconds += later.own_busy_seconds;
        self.host_busy_seconds += later.host_busy_seconds;
        self.most_threads = self.most_threads.max(later.most_threads);
    }

    /// Adds another host's effort of the same stretch.
    pub fn add_beside(&mut self, other: &Self) {
        self.tally.merge_beside(&other.tally);
        self.cpu_seconds += other.cpu_seconds;
        self.own_busy_seconds = self.own_busy_seconds.max(other.own_busy_seconds);
        self.host_busy_seconds = self.host_busy_seconds.max(other.host_busy_seconds);
        self.most_threads = self.most_threads.max(other.most_threads);
    }

    pub fn seconds(&self) -> f64 {
        clock::seconds(self.tally.span)
    }

    pub fn per_second(&self, count: u64) -> Option<f64> {
        ratio(count as f64, self.seconds())
    }

    fn histograms(&self) -> impl Iterator<Item = (&'static str, &Latencies)> {
        let Tally { open, read, write, sync, first_byte, lag, .. } = &self.tally;
        let named = [
            ("open_latency", open),
            ("read_latency", read),
            ("write_latency", write),
            ("fsync_latency", sync),
            ("first_byte", first_byte),
            ("reactor_lag", lag),
        ];
        named.into_iter().filter(|(_, latencies)| latencies.count() > 0)
    }

    /// Latency percentiles, concurrency and client cost.
    pub fn metrics(&self) -> Metrics {
        let totals = self.tally.totals;
        let gib = (totals.read_bytes + totals.written_bytes) as f64 / GIB as f64;
        let mut metrics = Metrics::default()
            .with("cpu_seconds_per_gib", ratio(self.cpu_seconds, gib))
            .with("cpu_cores", ratio(self.cpu_seconds, self.seconds()));
        // The requests and threads of other processes are not seen.
        let is_seen = totals.helper_cpu_time == 0;
        metrics.set("requests_in_flight_mean", self.tally.mean_in_flight().filter(|_| is_seen));
        metrics.set("requests_in_flight_max", is_seen.then_some(self.tally.most_in_flight));
        metrics.set("threads_max", self.most_threads.filter(|_| is_seen));
        for (name, latencies) in self.histograms() {
            for percent in [50, 99] {
                let seconds = latencies.percentile_seconds(percent.into());
                metrics.set(&format!("{name}_p{percent}_seconds"), seconds);
            }
        }
        metrics
    }

    pub fn record_histograms(&self, prefix: &str, record: &mut Record) {
        let summaries = self.histograms().filter_map(|(name, latencies)| {
            Some((format!("{prefix}{name}"), latencies.summary()?))
        });
        record.histograms.extend(summaries);
    }

    /// The sign that helper processes, of one thread each, were saturated.
    pub fn helper_saturation(&self, who: &str, helpers: u64) -> Option<String> {
        let busy = clock::seconds(self.tally.totals.helper_cpu_time) / helpers as f64;
        let share = ratio(busy, self.seconds()).filter(|&share| share >= SATURATED)?;
        Some(format!("{who} were {:.0}% busy", share.min(1.0) * 100.0))
    }

    /// The sign that the client's processors were saturated, if there is one.
    pub fn saturation(&self) -> Option<String> {
        let signs = [
            ("feedbench's processors were", ratio(self.own_busy_seconds, self.seconds())),
            ("a reactor thread was", Some(self.tally.busiest_reactor_share)),
            ("the host's processors were", ratio(self.host_busy_seconds, self.seconds())),
        ];
        signs.into_iter().find_map(|(who, share)| {
            let share = share.filter(|&share| share >= SATURATED)?;
            Some(format!("{who} {:.0}% busy", share.min(1.0) * 100.0))
        })
    }
}

pub fn client_limit_message(sign: &str) -> String {
    format!(
        "The client was the limit: {sign}. The storage may be able to do more; use more cores, \
         more client hosts or an idle machine."
    )
}
