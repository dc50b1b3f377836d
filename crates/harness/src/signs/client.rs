//! Judges the client by its own threads: their use of the processors, their wait for one, and the
//! cgroup's throttling. What other programs use says nothing by itself.

use feedbench_core::stats::ratio;
use feedbench_core::units::show_number;
use feedbench_host::cgroup::CpuQuota;
use feedbench_host::usage::{self, Scheduled};
use feedbench_io::reactor::Tally;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ffi::OsString;

/// A processor that is this busy on average is saturated in its peaks.
const SATURATED: f64 = 0.85;
/// A quota that runs out in this share of its periods stops the work for much of the time.
const MOSTLY_THROTTLED: f64 = 0.5;
/// A thread that waits less than this share of the time is busy, and not crowded out.
const NOTABLE_WAIT: f64 = 0.25;
/// The threads that submit requests: the reactors, and those of raw I/O.
const THREAD_NAMES: [&str; 2] = ["reactor-", "io-"];

/// What a sign proves.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Strength {
    /// Requests that are queued at a full storage hide a delay, so only probes can tell.
    Delay,
    /// The work lost time by it. Probes that find the storage full still overrule it.
    Loss,
    Saturation,
}

/// A sign that feedbench lacked processor time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClientSign {
    /// A clause, such as "a reactor thread was 98% busy".
    pub evidence: String,
    pub advice: String,
    pub strength: Strength,
}

impl ClientSign {
    /// The sign that processors were saturated, if this share of busy time is one.
    pub fn of_busy(who_were: &str, share: f64) -> Option<Self> {
        let evidence = format!("{who_were} {} busy", percent(share));
        (share >= SATURATED).then(|| Self::saturation(evidence))
    }

    pub fn saturation(evidence: impl Into<String>) -> Self {
        Self {
            evidence: evidence.into(),
            advice: "Use more cores or more client hosts.".into(),
            strength: Strength::Saturation,
        }
    }

    pub fn delay(evidence: String) -> Self {
        Self {
            evidence,
            advice: "Use an idle machine, more cores or more client hosts.".into(),
            strength: Strength::Delay,
        }
    }

    pub fn loss(evidence: String) -> Self {
        Self { strength: Strength::Loss, ..Self::delay(evidence) }
    }

    /// Of equally strong signs, the first.
    pub fn strongest(signs: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        signs
            .into_iter()
            .flatten()
            .reduce(|best, it| if it.strength > best.strength { it } else { best })
    }

    pub fn is_saturation(&self) -> bool {
        self.strength == Strength::Saturation
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share.min(1.0) * 100.0)
}

/// Follows the submitting threads through a stretch of work.
pub(super) struct Threads {
    at_start: HashMap<OsString, Scheduled>,
    /// For each thread, the shares of the time so far in which it ran and waited.
    shares: HashMap<OsString, [f64; 2]>,
}

impl Threads {
    pub fn start() -> Self {
        Self { at_start: usage::scheduled(&THREAD_NAMES), shares: HashMap::new() }
    }

    pub fn look(&mut self, seconds: f64) {
        for (thread, now) in usage::scheduled(&THREAD_NAMES) {
            let start = self.at_start.get(&thread).copied().unwrap_or_default();
            let ran = now.running_seconds - start.running_seconds;
            let waited = now.waiting_seconds - start.waiting_seconds;
            self.shares
                .insert(thread, [ran, waited].map(|time| ratio(time, seconds).unwrap_or(0.0)));
        }
    }

    /// The shares of the thread that slept least.
    fn busiest(&self) -> [f64; 2] {
        let awake = |[ran, waited]: &[f64; 2]| ran + waited;
        self.shares
            .values()
            .copied()
            .max_by(|a, b| awake(a).total_cmp(&awake(b)))
            .unwrap_or_default()
    }
}

/// Shares of a stretch's time. Of several hosts, each is the highest.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ClientLoad {
    seconds: f64,
    /// What feedbench used of its processors, of its busiest reactor's time, and of its quota.
    of_processors: f64,
    of_reactor: f64,
    of_quota: f64,
    quota_cores: f64,
    /// The periods in which the quota ran out.
    throttled: f64,
    /// The time in which the thread that slept least was awake, and the part in which it waited.
    awake: f64,
    waiting: f64,
}

impl ClientLoad {
    pub(super) fn new(
        seconds: f64,
        (cpu_seconds, usable_cpus): (f64, usize),
        quota: Option<CpuQuota>,
        threads: &Threads,
        tally: &Tally,
    ) -> Self {
        let share = |time: f64| ratio(time, seconds).unwrap_or(0.0);
        let [ran, waiting] = threads.busiest();
        Self {
            seconds,
            of_processors: share(cpu_seconds / usable_cpus as f64),
            of_reactor: tally.busiest_reactor_share,
            of_quota: quota.map_or(0.0, |quota| share(cpu_seconds / quota.cores)),
            quota_cores: quota.map_or(0.0, |quota| quota.cores),
            throttled: quota.map_or(0.0, |quota| share(quota.throttled_seconds)),
            awake: ran + waiting,
            waiting,
        }
    }

    fn combine(&self, other: &Self, seconds: f64, of: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            seconds,
            of_processors: of(self.of_processors, other.of_processors),
            of_reactor: of(self.of_reactor, other.of_reactor),
            of_quota: of(self.of_quota, other.of_quota),
            quota_cores: self.quota_cores.max(other.quota_cores),
            throttled: of(self.throttled, other.throttled),
            awake: of(self.awake, other.awake),
            waiting: of(self.waiting, other.waiting),
        }
    }

    pub(crate) fn then(&self, later: &Self) -> Self {
        let seconds = self.seconds + later.seconds;
        let mean = |a, b| ratio(a * self.seconds + b * later.seconds, seconds).unwrap_or(0.0);
        self.combine(later, seconds, mean)
    }

    pub(crate) fn beside(&self, other: &Self) -> Self {
        self.combine(other, self.seconds.max(other.seconds), f64::max)
    }

    /// How many times as much the client could do before it is saturated.
    pub fn headroom(&self) -> Option<f64> {
        ratio(1.0, self.of_processors.max(self.of_reactor).max(self.of_quota))
    }

    /// The sign that the processors were saturated by feedbench or by others, if there is one.
    pub fn sign(&self) -> Option<ClientSign> {
        ClientSign::strongest([
            self.quota_sign(),
            ClientSign::of_busy("feedbench's processors were", self.of_processors),
            ClientSign::of_busy("an I/O thread was", self.of_reactor),
            self.waiting_sign(),
        ])
    }

    /// It holds for a thread that polls too, whose being busy says nothing.
    pub fn quota_sign(&self) -> Option<ClientSign> {
        let is_saturation = self.of_quota >= SATURATED;
        (is_saturation || self.throttled >= MOSTLY_THROTTLED).then(|| ClientSign {
            evidence: format!(
                "feedbench used {} of its cgroup's quota of {} cores, which ran out in {} of the periods",
                percent(self.of_quota),
                show_number(self.quota_cores),
                percent(self.throttled)
            ),
            advice: "Raise the CPU limit of the container or the job.".into(),
            strength: if is_saturation { Strength::Saturation } else { Strength::Delay },
        })
    }

    pub fn waiting_sign(&self) -> Option<ClientSign> {
        (self.awake >= SATURATED && self.waiting >= NOTABLE_WAIT).then(|| {
            ClientSign::delay(format!(
                "one of feedbench's threads waited for a processor for {} of the time, and ran for {}",
                percent(self.waiting),
                percent(self.awake - self.waiting)
            ))
        })
    }
}
