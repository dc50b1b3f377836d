//! `kvcache datasize --layout`: the hit rate and the bandwidth that each capacity would have.

use super::cache::Cache;
use super::curve::Curve;
use super::plan::{Datasize, Setup};
use super::source::{self, Request};
use crate::kvcache::metric;
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::stats::ratio;
use feedbench_core::units::show_size;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_io::reactor::Totals;

/// As many as Mooncake's trace of conversations has in its hour.
const GENERATED_REQUESTS: u64 = 12_000;
pub const DAY_SECONDS: f64 = 86_400.0;

/// One pass of a load, at its own speed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pass {
    pub requests: u64,
    pub seconds: f64,
    pub tokens: u64,
}

impl Pass {
    /// Goes through a trace once, or through an hour of sessions, or through the first `seconds` of either.
    fn of(
        setup: &Setup,
        seconds: Option<f64>,
        job: &mut Job,
        mut each: impl FnMut(&Request),
    ) -> Result<Self> {
        job.begin_stage("going through the requests");
        let mut once = setup.clone();
        once.load.cycles = 1;
        let is_endless = setup.load.sessions.is_some() && seconds.is_none();
        let mut pass = Self::default();
        for request in source::start(&once)?.take(if is_endless {
            GENERATED_REQUESTS as usize
        } else {
            usize::MAX
        }) {
            let request = request?;
            if seconds.is_some_and(|limit| request.seconds > limit) {
                break;
            }
            each(&request);
            pass = Self {
                requests: pass.requests + 1,
                seconds: request.seconds,
                tokens: pass.tokens + request.tokens,
            };
            if pass.requests.is_multiple_of(1024) {
                job.report(Totals::default(), None);
                job.check_interrupt()?;
            }
        }
        Ok(pass)
    }

    /// The factor on the load's own speed, which is 0 for no waits.
    pub fn speedup(&self, rate: Option<f64>, speedup: f64) -> Result<f64> {
        match rate {
            None => Ok(speedup),
            Some(rate) if self.seconds > 0.0 => {
                Ok(rate * self.seconds / (self.requests - 1) as f64)
            }
            Some(_) => Err(Error::input(
                "all of the trace's requests have one time, so it cannot be played at a rate",
            )),
        }
    }
}

/// Checks the whole load before a run. Returns it, with its hit rate in percent at this capacity.
pub fn survey(setup: &Setup, capacity: u64, job: &mut Job) -> Result<(Pass, Option<f64>)> {
    let mut cache = Cache::new(capacity, 0);
    let mut hits = 0;
    let mut references = 0;
    let pass = Pass::of(setup, None, job, |request| {
        hits += cache.serve(&request.chunks, true).reads.len();
        references += request.chunks.len();
    })?;
    Ok((pass, ratio(100.0 * hits as f64, references as f64)))
}

pub fn datasize(plan: &Datasize, job: &mut Job) -> Result<()> {
    let setup = &plan.setup;
    let chunk_bytes = setup.chunk_bytes();
    let memory = setup.memory_chunks();
    let given = setup.capacity.and_then(|capacity| capacity.most_bytes);
    let given = given.map(|bytes| setup.chunks_within(bytes)).transpose()?;
    let mut sizes: Vec<u64> = (0..62).map(|power| 1 << power).collect();
    sizes.retain(|bytes| bytes / chunk_bytes > memory);
    let mut curve = Curve::new(
        sizes.iter().map(|bytes| bytes / chunk_bytes).chain(given).chain([memory]).collect(),
    );
    let pass = Pass::of(setup, plan.duration_seconds, job, |request| curve.add(&request.chunks))?;
    let speedup = pass.speedup(setup.load.requests_per_second, setup.load.speedup)?;
    let seconds = ratio(pass.seconds, speedup).unwrap_or(0.0);
    let at = |capacity: Option<u64>| {
        let hits = curve.hits(capacity);
        let in_memory = curve.hits(Some(memory));
        let written = curve.references - hits;
        let stored = curve.distinct().min(capacity.unwrap_or(u64::MAX));
        let rate = |chunks: u64| ratio(chunks as f64 * chunk_bytes as f64, seconds);
        Metrics::default()
            .with(metric::PREFIX_HIT_PERCENT, ratio(100.0 * hits as f64, curve.references as f64))
            .with(metric::CHUNKS_READ, hits - in_memory)
            .with(metric::CHUNKS_FROM_MEMORY, in_memory)
            .with(metric::CHUNKS_WRITTEN, written)
            .with(metric::CHUNKS_EVICTED, written - stored)
            .with(metric::STORAGE_PEAK_BYTES, stored.saturating_mul(chunk_bytes))
            .with(metric::NEEDED_READ_BYTES_PER_SECOND, rate(hits - in_memory))
            .with(metric::NEEDED_WRITE_BYTES_PER_SECOND, rate(written))
            .with(metric::WRITTEN_BYTES_PER_DAY, rate(written).map(|rate| rate * DAY_SECONDS))
    };
    let enough = sizes.partition_point(|bytes| bytes / chunk_bytes < curve.distinct());
    for &bytes in sizes.iter().take(enough + 1) {
        let metrics = at(Some(bytes / chunk_bytes)).with(metric::STORAGE_CAPACITY_BYTES, bytes);
        let name = show_size(bytes as f64);
        job.record.phases.push(Phase {
            kind: "capacity".into(),
            name,
            counted: true,
            seconds,
            metrics,
        });
    }
    job.record.metrics = at(given)
        .with(metric::STORAGE_CAPACITY_BYTES, given.map(|chunks| chunks * chunk_bytes))
        .with(metric::CHUNK_BYTES, chunk_bytes)
        .with(metric::CHUNK_REFERENCES, curve.references)
        .with(metric::TRACE_REQUESTS, pass.requests)
        .with(metric::TRACE_CONTEXT_TOKENS, pass.tokens)
        .with(metric::TRACE_SECONDS, pass.seconds)
        .with(metric::OFFERED_REQUESTS_PER_SECOND, ratio(pass.requests as f64, seconds));
    Ok(())
}
