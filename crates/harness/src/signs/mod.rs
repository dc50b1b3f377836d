//! What the kernel tells of a stretch of work, beside what feedbench counts itself.

mod client;
mod link;
mod pace;

pub use client::{ClientLoad, ClientSign, Strength};
pub use link::LinkLoad;
pub use pace::{Pace, SPEED_CHANGE, speed_change_among};

use crate::effort::Effort;
use crate::{Job, Share};
use client::Threads;
use feedbench_core::clock::{self, Nanos};
use feedbench_host::cgroup::{self, CpuQuota};
use feedbench_host::links::{self, Link};
use feedbench_host::traffic::{Bytes, Meter};
use feedbench_host::transfers::Transfers;
use feedbench_io::reactor::Tally;
use pace::Timeline;
use std::sync::Arc;

/// The storage of the latest measurement, as the kernel sees it.
#[derive(Clone, Default)]
pub(crate) struct Watched {
    pub meter: Option<Arc<Meter>>,
    /// True if it is, or may be, reached through a network.
    pub is_remote: bool,
}

/// Reads the kernel's figures at both ends of a stretch of work.
pub struct Stopwatch {
    share: Share,
    usable_cpus: usize,
    host: String,
    watched: Watched,
    transfers: Option<[Transfers; 2]>,
    links: Vec<(Link, Bytes)>,
    threads: Threads,
    quota: Option<CpuQuota>,
    timeline: Timeline,
    began: Nanos,
    cpu_seconds: f64,
}

impl Stopwatch {
    pub fn start(job: &Job) -> Self {
        Self {
            share: job.share.clone(),
            usable_cpus: job.usable_cpus,
            host: job.record.hosts[0].name.clone(),
            watched: job.watched.clone(),
            transfers: job.watched.meter.as_ref().and_then(|meter| meter.transfers()),
            links: links::traffic().unwrap_or_default(),
            threads: Threads::start(),
            quota: cgroup::cpu_quota(),
            timeline: Timeline::new(job.comm.size()),
            // These come last, so that reading the others is not counted.
            began: clock::now(),
            cpu_seconds: job.share.cpu_seconds(),
        }
    }

    fn seconds(&self) -> f64 {
        clock::seconds(clock::now() - self.began)
    }

    /// Notes the bytes that have moved since the start, and the requests that are in flight.
    pub fn note_progress(&mut self, bytes: u64, in_flight: u64) {
        self.timeline.note(self.seconds(), bytes, in_flight);
    }

    /// For threads that may have ended before `stop`.
    pub fn look_at_threads(&mut self) {
        self.threads.look(self.seconds());
    }

    pub fn stop(mut self, tally: Tally, most_threads: Option<u64>) -> Effort {
        let helpers = clock::seconds(tally.totals.helper_cpu_time);
        let cpu_seconds = self.share.cpu_seconds() - self.cpu_seconds + helpers;
        let watched_seconds = self.seconds();
        let quota = cgroup::cpu_quota().zip(self.quota).map(|(now, start)| CpuQuota {
            throttled_seconds: now.throttled_seconds - start.throttled_seconds,
            ..now
        });
        self.look_at_threads();
        let seconds = watched_seconds.max(clock::seconds(tally.span));
        let processors = (cpu_seconds, self.usable_cpus);
        let client = ClientLoad::new(seconds, processors, quota, &self.threads, &tally);
        let transfers = self.watched.meter.as_ref().and_then(|meter| meter.transfers());
        let transfers = transfers.zip(self.transfers);
        let moved = tally.totals.read_bytes + tally.totals.written_bytes;
        let link =
            LinkLoad::fullest(&self.host, &self.links, moved, self.watched.is_remote, seconds);
        Effort {
            cpu_seconds,
            watched_seconds,
            most_threads,
            client,
            transfers: transfers.map(|(now, start)| [0, 1].map(|it| now[it].since(start[it]))),
            link,
            pace: self.timeline.pace(&tally),
            tally,
        }
    }
}
