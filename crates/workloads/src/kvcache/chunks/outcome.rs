//! What a trial measured, on all hosts.

use super::schedule::Counts;
use super::sizing::DAY_SECONDS;
use super::trial::Trial;
use crate::kvcache::metric;
use feedbench_core::clock;
use feedbench_core::latency::Latencies;
use feedbench_core::record::{Cause, Code, Metrics, Record};
use feedbench_core::stats::ratio;
use feedbench_core::units::{show_count, show_plural, show_seconds};
use feedbench_harness::Job;
use feedbench_harness::diagnosis::Finding;
use feedbench_harness::effort::Effort;

/// A storage has fallen behind if a request is older at the end than this share of the trial.
const MOST_BACKLOG_SHARE: f64 = 0.03;
/// Below this share of the whole load's hit rate, a run has seen too little of it.
const WARM_SHARE: f64 = 0.8;
/// In percentage points. A smaller gap hardly changes the mix of reads and writes.
const NOTABLE_GAP: f64 = 1.0;
const LEAST_LOADS: u64 = 100;
const NOTABLE_MISSES: f64 = 0.01;

#[derive(Clone)]
pub struct Outcome {
    pub counts: Counts,
    pub effort: Effort,
    /// Until the time was up, until the last read ended, and until the last write had reached the storage.
    seconds: [f64; 3],
    /// `None` if the requests came without waits.
    backlog_seconds: Option<f64>,
    write_backs: Latencies,
    pub used_cache: bool,
    /// Some chunks whose files this host has left.
    pub stored: Vec<u64>,
}

impl Outcome {
    pub fn of(trial: &mut Trial, effort: Effort, is_paced: bool) -> Self {
        // A trial that failed has no end, and is taken up to its last transfer.
        let end = trial.ended.unwrap_or(trial.latest[0].max(trial.latest[1]));
        trial.schedule.abandon(end);
        let is_there = |chunk: &u64| trial.cache.holds(*chunk) && !trial.schedule.is_busy(*chunk);
        Self {
            counts: trial.schedule.counts.clone(),
            effort,
            seconds: [end, trial.latest[0].max(end), trial.latest[1].max(end)]
                .map(|time| trial.seconds_until(time)),
            backlog_seconds: is_paced.then(|| clock::seconds(trial.backlog)),
            write_backs: trial.write_backs.clone(),
            used_cache: false,
            stored: trial.schedule.recent.iter().copied().filter(is_there).collect(),
        }
    }

    pub fn combine_hosts(&mut self, job: &mut Job) {
        let own =
            (self.counts.clone(), self.seconds, self.backlog_seconds, self.write_backs.clone());
        (self.counts, self.seconds, self.backlog_seconds, self.write_backs) =
            job.all_reduce(own, |all, more| {
                all.0.add(&more.0);
                all.1 = [0, 1, 2].map(|it| all.1[it].max(more.1[it]));
                all.2 = all.2.zip(more.2).map(|(a, b)| a.max(b));
                all.3.merge(&more.3);
            });
    }

    pub fn is_keeping_up(&self) -> bool {
        self.backlog_seconds.is_some_and(|age| age <= MOST_BACKLOG_SHARE * self.seconds[0])
    }

    pub fn kept_up(&self) -> Option<Finding> {
        let age = show_seconds(self.backlog_seconds.filter(|_| self.is_keeping_up())?);
        let evidence = format!(
            "The requests were served as they came, and at the end the storage was {age} behind."
        );
        Some(Finding::new(
            Cause::None,
            evidence,
            "`--find-rate` finds how many a second it can serve.",
        ))
    }

    /// For the diagnosis, to which buffered writes would otherwise seem to take no time.
    pub fn effort_with_write_backs(&self) -> Effort {
        let mut effort = self.effort.clone();
        effort.tally.sync.merge(&self.write_backs);
        effort.tally.request_time += (self.write_backs.total_seconds() * 1e9) as u128;
        effort
    }

    fn hit_percent(&self) -> Option<f64> {
        ratio(
            100.0 * (self.counts.read + self.counts.from_memory) as f64,
            self.counts.references as f64,
        )
    }

    pub fn is_cold(&self, whole_hit_percent: Option<f64>) -> bool {
        let rates = self.hit_percent().zip(whole_hit_percent);
        rates.is_some_and(|(own, whole)| own < WARM_SHARE * whole && whole - own > NOTABLE_GAP)
    }

    pub fn metrics(&self) -> Metrics {
        let Self { counts, seconds, .. } = self;
        let totals = self.effort.tally.totals;
        let write_rate = ratio(totals.written_bytes as f64, seconds[2]);
        (self.effort.metrics())
            .with(metric::REQUESTS_COMPLETED, counts.requests)
            .with(
                metric::REQUESTS_PER_SECOND,
                ratio(counts.requests as f64, seconds[1].max(seconds[2])),
            )
            .with(metric::BACKLOG_SECONDS, self.backlog_seconds)
            .with(metric::CHUNK_REFERENCES, counts.references)
            .with(metric::PREFIX_HIT_PERCENT, self.hit_percent())
            .with(metric::CHUNKS_READ, counts.read)
            .with(metric::CHUNKS_FROM_MEMORY, counts.from_memory)
            .with(metric::CHUNKS_FROM_OTHER_HOSTS, counts.from_other_hosts)
            .with(metric::CHUNKS_MISSED, counts.missed)
            .with(metric::CHUNKS_WRITTEN, counts.written)
            .with(metric::CHUNKS_EVICTED, counts.evicted)
            .with(metric::LOAD_P50_SECONDS, counts.loads.percentile_seconds(50.0))
            .with(metric::LOAD_P95_SECONDS, counts.loads.percentile_seconds(95.0))
            .with(metric::RECOMPUTE_P50_SECONDS, counts.recomputes.percentile_seconds(50.0))
            .with(metric::RECOMPUTE_P95_SECONDS, counts.recomputes.percentile_seconds(95.0))
            .with(
                metric::WORTH_READING_PERCENT,
                ratio(100.0 * counts.worthwhile as f64, counts.loads.count() as f64),
            )
            .with(metric::READ_BYTES, totals.read_bytes)
            .with(metric::WRITE_BYTES, totals.written_bytes)
            .with(metric::READ_BYTES_PER_SECOND, ratio(totals.read_bytes as f64, seconds[1]))
            .with(metric::WRITE_BYTES_PER_SECOND, write_rate)
            .with(metric::WRITTEN_BYTES_PER_DAY, write_rate.map(|rate| rate * DAY_SECONDS))
            .with(metric::FLATTERED, u64::from(self.used_cache))
    }

    pub fn record_histograms(&self, record: &mut Record) {
        self.effort.record_histograms("", record);
        for (name, times) in [("load", &self.counts.loads), ("recompute", &self.counts.recomputes)]
        {
            record.histograms.extend(times.summary().map(|summary| (name.into(), summary)));
        }
    }

    pub fn warn(&self, whole_hit_percent: Option<f64>, job: &mut Job) {
        let Counts { loads, missed, read, .. } = &self.counts;
        if *missed as f64 > NOTABLE_MISSES * (missed + read) as f64 {
            let message = format!(
                "{} of {} hits were lost, because another host's files were not there yet, or any more. \
                 The hosts fell behind each other, or the storage shows new names late.",
                show_count(*missed),
                show_count(missed + read)
            );
            job.warn(Code::ChunksMissed, message);
        } else if let Some((own, whole)) =
            self.hit_percent().zip(whole_hit_percent).filter(|_| self.is_cold(whole_hit_percent))
        {
            let message = format!(
                "The hit rate was {own:.1}%, where the whole load has {whole:.1}%. So the run read less and \
                 wrote more than that load does; give a longer --duration."
            );
            job.warn(Code::ColdCache, message);
        }
        if loads.count() < LEAST_LOADS {
            let loads = show_plural(loads.count(), "request");
            job.warn(
                Code::FewRequests,
                format!("Only {loads} loaded a prefix, which is too few for percentiles."),
            );
        }
    }
}
