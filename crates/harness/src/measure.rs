//! The one way to measure. It always holds both directions against the kernel's counters, and
//! always judges the client, so that no workload can leave a check out.

use crate::Job;
use crate::effort::{Effort, client_limit_message};
use crate::evidence::{Meters, Origin};
use crate::job::Driven;
use feedbench_core::Result;
use feedbench_core::record::{Code, Warning};
use feedbench_io::reactor::{Reactors, Task, Totals};

/// A measurement under way. Timed work can be done only through one.
pub struct Measurement {
    meters: Meters,
    effort: Effort,
    /// The workload's own verdict on the client, in place of the usual one.
    client_limit: Option<Option<String>>,
}

/// What was measured, even if the work failed.
pub struct Measured<T> {
    /// An error on any host is an error on all.
    pub result: Result<T>,
    pub reads: Origin,
    pub writes: Origin,
    /// The sign that the client was the limit, if there is one.
    pub client_limit: Option<String>,
}

impl<T> Measured<T> {
    /// Returns true if this host's memory is known to have done some of the storage's work.
    pub fn used_cache(&self) -> bool {
        self.reads.max(self.writes) == Origin::Cache
    }
}

impl Measurement {
    /// Runs tasks as one stage, at the same time on all hosts. `fraction` gets what they have
    /// done, and the seconds so far.
    pub fn drive<T: Task>(
        &mut self,
        stage: impl Into<String>,
        reactors: &mut Reactors,
        tasks: Vec<T>,
        fraction: impl Fn(Totals, f64) -> f64,
        job: &mut Job,
    ) -> Driven<T> {
        let driven = job.drive_unmeasured(stage, reactors, tasks, fraction);
        self.add(&driven.effort);
        driven
    }

    /// Counts a stretch of work that was not done on reactors.
    pub fn add(&mut self, effort: &Effort) {
        self.effort.add(effort);
    }

    /// Of all stages so far, on all hosts.
    pub fn effort(&self) -> &Effort {
        &self.effort
    }

    /// Does untimed work whose reads must not vouch for the measured ones.
    pub fn leaving_out<T>(&mut self, chore: impl FnOnce() -> T) -> T {
        self.meters.leaving_out(chore)
    }

    /// For a workload that knows better than the processors' load whether the client held it back.
    /// `None` says that it did not, as when the work kept up with its demand.
    pub fn judge_client(&mut self, sign: Option<String>) {
        self.client_limit = Some(sign);
    }
}

impl Job {
    /// Measures `work` on all hosts. `subject` names it in evidence and warnings, and is empty if
    /// the command has only one.
    pub fn measure<T>(
        &mut self,
        subject: &str,
        meters: Meters,
        work: impl FnOnce(&mut Measurement, &mut Self) -> Result<T>,
    ) -> Measured<T> {
        let before = self.gauges().read();
        let mut measurement = Measurement { meters, effort: Effort::default(), client_limit: None };
        let result = work(&mut measurement, self);
        let result = self.share_outcome(result);
        let own = self.gauges().read().since(before);
        let Measurement { meters, effort, client_limit } = measurement;
        let [reads, writes] = meters.check(subject, own, &effort.tally, result.is_ok(), self);
        let client_limit = client_limit.unwrap_or_else(|| effort.saturation());
        if let Some(sign) = &client_limit {
            self.warn_of_client(subject, sign);
        }
        Measured { result: self.share_outcome(result), reads, writes, client_limit }
    }

    /// For a search, which learns only at its end which of its measurements bounds the answer.
    pub fn warn_of_client(&mut self, subject: &str, sign: &str) {
        self.warn_once(
            Warning::new(Code::ClientLimited, client_limit_message(sign)).about(subject),
        );
    }
}
