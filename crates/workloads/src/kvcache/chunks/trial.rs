//! One host's part of a trial, behind a lock that its reactors and flushers share.

use super::cache::Cache;
use super::schedule::{FileJob, Kind, Schedule};
use super::source::{Request, Source};
use feedbench_core::clock::{self, NEVER, Nanos};
use feedbench_core::latency::Latencies;
use feedbench_core::{Error, Result};
use feedbench_io::Waker;
use feedbench_io::reactor::Rendezvous;
use std::sync::{Arc, Mutex, MutexGuard};

/// With no waits, so many requests are under way at one time.
const UNPACED_REQUESTS: usize = 64;
/// Further ones wait outside, and their wait counts.
const MOST_REQUESTS: usize = 1024;
/// Hosts that share a cache stay within two rounds of each other, of so many requests for each host.
const ROUND_REQUESTS: u64 = 32;

/// The hosts, which take the requests in turn.
#[derive(Clone, Copy)]
pub struct Hosts {
    pub count: u64,
    pub rank: u64,
    pub share_cache: bool,
}

impl Hosts {
    pub const ALONE: Self = Self { count: 1, rank: 0, share_cache: false };

    /// Returns true if the request of this number is this host's.
    pub fn serves(&self, number: u64) -> bool {
        number % self.count == self.rank
    }
}

pub struct Trial {
    pub schedule: Schedule,
    pub cache: Cache,
    source: Source,
    hosts: Hosts,
    /// Where the hosts meet if they share the cache.
    meeting: Option<Arc<Rendezvous>>,
    speedup: f64,
    length: Nanos,
    /// The next request, and its number among those of all hosts.
    next: (Option<Request>, u64),
    last_arrival: Nanos,
    rounds_arrived: u64,
    began: Option<Nanos>,
    /// When the time was up, or the last request done.
    pub ended: Option<Nanos>,
    /// The age of the oldest request that was not done by then, or else of the last one.
    pub backlog: Nanos,
    /// When the latest read ended, and when the latest write had reached the storage.
    pub latest: [Nanos; 2],
    pub write_backs: Latencies,
    pub error: Option<Error>,
    wakers: Vec<Waker>,
    /// For each reactor, whether it had room for more jobs than there were.
    is_hungry: Vec<bool>,
}

pub type Shared = Arc<Mutex<Trial>>;

pub fn lock(trial: &Shared) -> MutexGuard<'_, Trial> {
    trial.lock().expect("no holder of the trial panics")
}

impl Trial {
    pub fn new(
        (schedule, cache): (Schedule, Cache),
        mut source: Source,
        (speedup, seconds): (f64, f64),
        (hosts, meeting): (Hosts, Option<Arc<Rendezvous>>),
        wakers: Vec<Waker>,
    ) -> Result<Self> {
        Ok(Self {
            next: (source.next().transpose()?, 0),
            length: clock::from_seconds(seconds),
            is_hungry: vec![false; wakers.len()],
            schedule,
            cache,
            source,
            hosts,
            meeting,
            speedup,
            last_arrival: 0,
            rounds_arrived: 0,
            began: None,
            ended: None,
            backlog: 0,
            latest: [0; 2],
            write_backs: Latencies::default(),
            error: None,
            wakers,
        })
    }

    /// The seconds from the start until a time, or until the end if that is later.
    pub fn seconds_until(&self, time: Nanos) -> f64 {
        clock::seconds(time.max(self.ended.unwrap_or(0)).saturating_sub(self.began.unwrap_or(0)))
    }

    fn round_of(&self, number: u64) -> u64 {
        number / (ROUND_REQUESTS * self.hosts.count)
    }

    /// Tells the other hosts of each round whose requests are all done here.
    fn report_rounds(&mut self, now: Nanos) {
        let Some(meeting) = &self.meeting else { return };
        let unfinished = self.schedule.oldest().map_or(self.next.1, |oldest| oldest.0);
        let round = self.rounds_arrived;
        if round < self.round_of(unfinished) && (round == 0 || meeting.result(round - 1).is_some())
        {
            self.wakers.iter().for_each(|_| meeting.release(now));
            self.rounds_arrived += 1;
        }
    }

    fn arrival_of_next(&self, began: Nanos) -> Option<Nanos> {
        let seconds = self.next.0.as_ref().filter(|_| self.speedup > 0.0)?.seconds / self.speedup;
        Some(began + clock::from_seconds(seconds.min(clock::seconds(self.length))))
    }

    /// Admits the requests that are due, and returns when the next one is.
    fn admit(&mut self, began: Nanos, now: Nanos) -> Result<Nanos> {
        let most = if self.speedup > 0.0 { MOST_REQUESTS } else { UNPACED_REQUESTS };
        // Requests that need no file are done at once, and must not keep the lock for ever.
        for _ in 0..most {
            let (Some(request), number) = &self.next else { return Ok(NEVER) };
            let number = *number;
            let is_own = self.hosts.serves(number);
            let arrival = self.arrival_of_next(began).unwrap_or(now);
            let awaited = self.meeting.as_ref().zip(self.round_of(number).checked_sub(2));
            if arrival > now {
                return Ok(arrival);
            } else if is_own && self.schedule.count_active() >= most
                || awaited.is_some_and(|(meeting, round)| meeting.result(round).is_none())
            {
                return Ok(NEVER);
            }
            self.last_arrival = arrival;
            if is_own {
                self.schedule.admit(number, arrival, self.cache.serve(&request.chunks, true), now);
            } else if self.hosts.share_cache {
                self.cache.serve(&request.chunks, false);
            }
            self.next = (self.source.next().transpose()?, number + 1);
        }
        Ok(now)
    }

    /// Does what is due, and returns when to come again.
    pub fn tick(&mut self, now: Nanos) -> Result<Nanos> {
        if let Some(error) = self.error.clone() {
            return Err(error);
        }
        let began = *self.began.get_or_insert(now);
        let deadline = began + self.length;
        if self.ended.is_some() {
            return Ok(NEVER);
        }
        let due = if now < deadline { self.admit(began, now)? } else { NEVER };
        self.report_rounds(now);
        if now >= deadline || self.next.0.is_none() && self.schedule.count_active() == 0 {
            let oldest =
                self.schedule.oldest().map(|oldest| oldest.1).or(self.arrival_of_next(began));
            self.backlog = now.saturating_sub(oldest.unwrap_or(self.last_arrival));
            self.ended = Some(now);
        }
        Ok(due.min(deadline))
    }

    /// Gives a reactor up to `room` jobs, and wakes another if there are more.
    pub fn take(&mut self, reactor: usize, room: usize, jobs: &mut Vec<FileJob>) {
        if self.ended.is_some() {
            return;
        }
        jobs.extend(std::iter::from_fn(|| self.schedule.take()).take(room));
        self.is_hungry[reactor] = jobs.len() < room;
        self.wake_one_if_needed();
    }

    fn wake_one_if_needed(&mut self) {
        if let Some(other) =
            self.is_hungry.iter().position(|&it| it).filter(|_| self.schedule.has_job())
        {
            self.is_hungry[other] = false;
            self.wakers[other].wake();
        }
    }

    pub fn finish(&mut self, job: FileJob, is_absent: bool, now: Nanos) {
        if job.kind == Kind::Read {
            self.latest[0] = now;
        }
        self.schedule.finish(job, is_absent, now);
    }

    pub fn settle(&mut self, job: FileJob, now: Nanos) {
        self.latest[1] = now;
        self.schedule.settle(job, now);
    }

    pub fn wake_all(&self) {
        self.wakers.iter().for_each(Waker::wake);
    }

    /// Jobs that had begun when the time was up are finished, so that all their bytes can count.
    pub fn is_over(&self) -> bool {
        self.ended.is_some() && self.schedule.is_still()
    }
}
