//! A second thread of one job's work, such as the checkpoints that are written during training.
//!
//! A companion has its own reactors, evidence and channel to the other hosts, on the processors of
//! the job that leads it. The leader shows the progress of both, and gets the companion's findings.

use crate::Job;
use crate::requests::Requests;
use feedbench_cluster::CHANNELS;
use feedbench_core::{Error, Result};
use feedbench_host::limits;
use feedbench_io::reactor::{Gauges, Totals};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const LOOK_INTERVAL: Duration = Duration::from_millis(2);

/// Shows that a companion is not stuck on a dead mount.
#[derive(Default)]
pub(crate) struct Pulse {
    has_beaten: AtomicBool,
    has_ended: AtomicBool,
}

impl Pulse {
    pub fn beat(&self) {
        self.has_beaten.store(true, Ordering::Relaxed);
    }
}

/// What a leader knows of its companion.
pub(crate) struct Companion {
    pulse: Arc<Pulse>,
    gauges: Arc<Gauges>,
    pub requests: Requests,
}

impl Companion {
    /// Returns true if it has shown life since the last call, or has ended.
    pub fn is_alive(&self) -> bool {
        let Pulse { has_beaten, has_ended } = &*self.pulse;
        has_beaten.swap(false, Ordering::Relaxed) || has_ended.load(Ordering::Relaxed)
    }

    pub fn moved(&self) -> Totals {
        let Totals { read_bytes, written_bytes, .. } = self.gauges.read();
        Totals { read_bytes, written_bytes, ..Totals::default() }
    }
}

impl Job {
    /// Does `own` here and `beside` on another thread, and returns once both have ended. A failure
    /// of either interrupts the other.
    pub fn with_companion<T>(
        &mut self,
        own: impl FnOnce(&mut Self) -> Result<T>,
        beside: impl FnOnce(&mut Self) -> Result<()> + Send,
    ) -> Result<T> {
        let pulse = Arc::<Pulse>::default();
        let mut companion = self.child(self.share.clone(), self.comm.channel + CHANNELS / 2);
        companion.usable_cpus = self.usable_cpus;
        companion.must_stop = self.must_stop.clone();
        companion.pulse = Some(pulse.clone());
        let gauges = companion.gauges();
        self.companion =
            Some(Companion { pulse: pulse.clone(), gauges, requests: Requests::default() });
        let outcome = std::thread::scope(|scope| {
            let work = || {
                let outcome = beside(&mut companion);
                let outcome = companion.stop_others_if(outcome);
                pulse.has_ended.store(true, Ordering::Relaxed);
                outcome
            };
            let thread = limits::spawn_in(scope, work);
            let thread = thread.map_err(|error| Error::failed(error.to_string()))?;
            let outcome = own(self);
            let outcome = self.stop_others_if(outcome);
            while !thread.is_finished() {
                self.report(Totals::default(), None);
                std::thread::sleep(LOOK_INTERVAL);
            }
            match thread.join() {
                Ok(Ok(())) => outcome,
                Ok(Err(error)) if error == Error::interrupted() => outcome.and(Err(error)),
                Ok(Err(error)) => Err(error),
                Err(_) => Err(Error::failed("a job panicked; please report this")),
            }
        });
        self.companion.iter_mut().for_each(|it| it.requests = companion.requests_so_far());
        let found = companion.record;
        found.warnings.into_iter().for_each(|warning| self.record.add_warning(warning));
        self.record.evidence.extend(found.evidence);
        self.record.histograms.extend(found.histograms);
        outcome
    }

    /// Passes a failure on at once to the other hosts, and to the jobs that work beside this one.
    pub fn stop_others_if<T>(&self, outcome: Result<T>) -> Result<T> {
        let outcome = self.share_outcome(outcome);
        self.must_stop.fetch_or(outcome.is_err(), Ordering::Relaxed);
        outcome
    }

    /// Waits until the leader or the companion, whichever this is not, has brought something about.
    pub fn wait_until(&mut self, stage: &str, is_done: impl Fn() -> bool) -> Result<()> {
        self.begin_stage(stage);
        while !is_done() {
            self.check_interrupt()?;
            self.report(Totals::default(), None);
            std::thread::sleep(LOOK_INTERVAL);
        }
        Ok(())
    }
}
