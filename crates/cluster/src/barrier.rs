//! The barrier between steps, across hosts: one small reduction a step, beside the compute.
//!
//! Hosts exchange only how long after the last opening they arrived, so each keeps the same
//! timeline on its own clock. A host needs the result no sooner than one step after it arrived.

use crate::mpi::Values;
use feedbench_core::clock::{MILLISECOND, Nanos};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Clocks differ in rate by less than one part in this many.
const DRIFT_DIVISOR: u64 = 10_000;
const POLLS_IN_A_STEP: u64 = 32;
const SHORTEST_PAUSE: Nanos = 50_000;
/// Within this of a step's end, a result that is still missing is polled for without a pause.
const BUSY_POLLING: Nanos = 200_000;
/// A host contributes this to a value that it must not influence.
const ABSENT: i64 = i64::MIN;

/// The values of a round. The largest of each wins.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    since_opening: i64,
    /// The time from the last opening until the host learnt of it, negated. The host for which
    /// that is shortest is the one whose timeline runs latest.
    negated_lead: i64,
    /// Some host will not come to this barrier again.
    quits: bool,
    /// Some host has yet to leave the cluster.
    pub stays: bool,
}

impl Round {
    pub const LEAVING: Self =
        Self { since_opening: ABSENT, negated_lead: ABSENT, quits: true, stays: false };
}

impl From<Values> for Round {
    fn from([since_opening, negated_lead, quits, stays]: Values) -> Self {
        Self { since_opening, negated_lead, quits: quits != 0, stays: stays != 0 }
    }
}

impl From<Round> for Values {
    fn from(round: Round) -> Self {
        [round.since_opening, round.negated_lead, round.quits.into(), round.stays.into()]
    }
}

/// A function that is called with the time, on this host's clock, at which the barrier opened.
pub type Opener = Box<dyn Fn(Nanos) + Send>;

/// One host's side of a barrier, through all its rounds.
pub struct Rounds {
    step: Nanos,
    /// This is `None` for a host without accelerators, which arrives at once.
    opener: Option<Opener>,
    /// The total time by which results came after the end of their step.
    lateness: Arc<AtomicU64>,
    opened_at: Option<Nanos>,
    lead: i64,
    /// The time of an arrival that has not yet been contributed to a round.
    pub arrival: Option<Nanos>,
    arrived_at: Nanos,
    pub is_closed: bool,
}

impl Rounds {
    pub fn new(step: Nanos, opener: Option<Opener>, lateness: Arc<AtomicU64>) -> Self {
        Self {
            step,
            opener,
            lateness,
            opened_at: None,
            lead: 0,
            arrival: None,
            arrived_at: 0,
            is_closed: false,
        }
    }

    /// Returns this host's contribution to the next round, once it has one.
    pub fn next(&mut self) -> Option<Round> {
        let neutral = Round { quits: false, stays: true, ..Round::LEAVING };
        if self.opener.is_none() {
            return Some(neutral);
        }
        let Some(arrival) = self.arrival.take() else {
            return self.is_closed.then_some(Round { quits: true, ..neutral });
        };
        self.arrived_at = arrival;
        let since_opening = arrival.saturating_sub(self.opened_at.unwrap_or(arrival)) as i64;
        Some(Round { since_opening, negated_lead: -self.lead, ..neutral })
    }

    /// Applies the result of a round. Returns true if there are more rounds.
    pub fn complete(&mut self, all: Round, now: Nanos) -> bool {
        let Some(opener) = self.opener.as_ref().filter(|_| !all.quits) else { return !all.quits };
        let opening = self.opened_at.map_or(now, |last| {
            // A host whose clock runs fast holds back, by no more than a clock can drift.
            let span = all.since_opening as Nanos;
            let ahead = self.lead + all.negated_lead;
            let opening = last + span + (ahead as Nanos).min(span / DRIFT_DIVISOR);
            self.lateness.fetch_add(now.saturating_sub(opening + self.step), Ordering::Relaxed);
            opening
        });
        self.opened_at = Some(opening);
        self.lead = now as i64 - opening as i64;
        opener(opening);
        true
    }

    /// Returns how long to sleep while a round is under way.
    pub fn pause(&self, now: Nanos) -> Nanos {
        let relaxed = (self.step / POLLS_IN_A_STEP).clamp(SHORTEST_PAUSE, MILLISECOND);
        let due = self.arrived_at + self.step;
        match self.opened_at {
            // All clocks start on this round, unless another host keeps everybody waiting.
            None => (now.saturating_sub(self.arrived_at) / 64).clamp(SHORTEST_PAUSE, MILLISECOND),
            // Later than that, a host is late, and the step ends that much later too.
            Some(_) if now > due + BUSY_POLLING => relaxed,
            Some(_) => relaxed.min(due.saturating_sub(now + BUSY_POLLING)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use feedbench_core::clock::SECOND;

    const STEP: Nanos = 10 * MILLISECOND;
    const LATENCY: Nanos = 100_000;

    struct Host {
        rounds: Rounds,
        lateness: Arc<AtomicU64>,
        /// Its clock's reading at the true time 0, and its rate.
        clock: (Nanos, f64),
    }

    impl Host {
        fn new(origin: Nanos, rate: f64) -> Self {
            let lateness = Arc::<AtomicU64>::default();
            let rounds = Rounds::new(STEP, Some(Box::new(|_| ())), lateness.clone());
            Self { rounds, lateness, clock: (origin, rate) }
        }

        fn true_time(&self, reading: Nanos) -> f64 {
            (reading - self.clock.0) as f64 / self.clock.1
        }

        fn opening(&self) -> f64 {
            self.true_time(self.rounds.opened_at.unwrap())
        }
    }

    /// Each host gets its batch `waits` after its step began.
    fn run_round(hosts: &mut [Host; 2], waits: [Nanos; 2], latency: Nanos) {
        let mut all = Values::from(Round::LEAVING).map(|_| ABSENT);
        let mut last = 0.0f64;
        for (host, wait) in hosts.iter_mut().zip(waits) {
            let arrival = host.rounds.opened_at.map_or(host.clock.0, |at| at + STEP) + wait;
            host.rounds.arrival = Some(arrival);
            let own = Values::from(host.rounds.next().unwrap());
            all = std::array::from_fn(|index| all[index].max(own[index]));
            last = last.max(host.true_time(arrival));
        }
        for host in hosts {
            let now = host.clock.0 + (last * host.clock.1) as Nanos + latency;
            assert!(host.rounds.complete(all.into(), now));
        }
    }

    #[test]
    fn the_slowest_host_holds_all_whatever_their_clocks_read() {
        let mut hosts = [Host::new(0, 1.0), Host::new(3600 * SECOND, 1.0)];
        for waits in [[0, 0], [0, 7 * MILLISECOND], [2 * MILLISECOND, MILLISECOND]] {
            run_round(&mut hosts, waits, LATENCY);
        }
        for host in &hosts {
            assert_eq!(host.opening(), (LATENCY + 2 * STEP + 9 * MILLISECOND) as f64);
            assert_eq!(host.lateness.load(Ordering::Relaxed), 0);
        }
    }

    #[test]
    fn a_fast_clock_does_not_run_away() {
        let mut hosts = [Host::new(0, 1.0), Host::new(0, 1.000_05)];
        (0..100_000).for_each(|_| run_round(&mut hosts, [0, 0], LATENCY));
        // Unchecked, it would gain 50 ms in these 1,000 s.
        assert!((hosts[0].opening() - hosts[1].opening()).abs() < 10_000.0);
        assert!(hosts[0].opening() < 1000.1e9);
    }

    #[test]
    fn a_result_after_the_steps_end_is_the_barriers_cost() {
        let mut hosts = [Host::new(0, 1.0), Host::new(0, 1.0)];
        run_round(&mut hosts, [0, 0], 0);
        run_round(&mut hosts, [0, 0], STEP + MILLISECOND);
        assert_eq!(hosts[0].lateness.load(Ordering::Relaxed), MILLISECOND);
    }
}
