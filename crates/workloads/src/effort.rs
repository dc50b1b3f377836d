//! What a stretch of work moved and what it cost the client, the same for every workload.

use feedbench_core::clock;
use feedbench_core::latency::Latencies;
use feedbench_core::record::{Metrics, Record};
use feedbench_core::stats::ratio;
use feedbench_core::units::GIB;
use feedbench_host::usage;
use feedbench_io::reactor::Tally;

/// A processor that is this busy on average is saturated in its peaks.
const SATURATED: f64 = 0.85;

#[derive(Clone, Debug, Default)]
pub struct Effort {
    pub tally: Tally,
    pub cpu_seconds: f64,
    host_cpu_seconds: f64,
    most_threads: Option<u64>,
}

pub struct CpuClock {
    process: f64,
    host: Option<f64>,
}

impl CpuClock {
    pub fn start() -> Self {
        Self { process: usage::process_cpu_seconds(), host: usage::host_cpu_seconds() }
    }

    pub fn stop(self, tally: Tally, most_threads: Option<u64>) -> Effort {
        let host = usage::host_cpu_seconds().zip(self.host).map(|(now, start)| now - start);
        let cpu_seconds = usage::process_cpu_seconds() - self.process;
        Effort { tally, cpu_seconds, host_cpu_seconds: host.unwrap_or(0.0), most_threads }
    }
}

impl Effort {
    /// Adds a later stretch.
    pub fn add(&mut self, later: &Self) {
        self.tally.merge_after(&later.tally);
        self.cpu_seconds += later.cpu_seconds;
        self.host_cpu_seconds += later.host_cpu_seconds;
        self.most_threads = self.most_threads.max(later.most_threads);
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
            .with("cpu_cores", ratio(self.cpu_seconds, self.seconds()))
            .with("requests_in_flight_mean", self.tally.mean_in_flight())
            .with("requests_in_flight_max", self.tally.most_in_flight)
            .with("threads_max", self.most_threads);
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

    /// The sign that the client's processors were saturated, if there is one.
    pub fn saturation(&self, usable_cpus: usize) -> Option<String> {
        let busy = |cpu_seconds: f64, cpus: usize| ratio(cpu_seconds, self.seconds() * cpus as f64);
        let host = usage::host_processors().and_then(|cpus| busy(self.host_cpu_seconds, cpus));
        let signs = [
            ("feedbench's processors were", busy(self.cpu_seconds, usable_cpus)),
            ("a reactor thread was", Some(self.tally.busiest_reactor_share)),
            ("the host's processors were", host),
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
