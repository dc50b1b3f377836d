//! The one way to measure. It always holds both directions against the kernel's counters, and
//! always judges the client, so that no workload can leave a check out.

use crate::Job;
use crate::effort::Effort;
use crate::evidence::{Meters, Origin};
use crate::job::Driven;
use crate::signs::ClientSign;
use feedbench_core::Result;
use feedbench_core::record::{Code, Warning};
use feedbench_io::reactor::{Reactors, Task, Totals};

/// A measurement under way. Timed work can be done only through one.
pub struct Measurement {
    meters: Meters,
    effort: Effort,
    is_client_unjudged: bool,
}

/// What was measured, even if the work failed.
pub struct Measured<T> {
    /// An error on any host is an error on all.
    pub result: Result<T>,
    pub reads: Origin,
    pub writes: Origin,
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
        let driven = job.drive(stage.into(), reactors, tasks, fraction, true);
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

    /// Leaves the verdict on the client to `Job::diagnose`, or to a workload that knows that the
    /// processors' load says nothing.
    pub fn leave_the_client_unjudged(&mut self) {
        self.is_client_unjudged = true;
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
        self.watched = meters.watched();
        let mut measurement =
            Measurement { meters, effort: Effort::default(), is_client_unjudged: false };
        let result = work(&mut measurement, self);
        let result = self.share_outcome(result);
        let own = self.gauges().read().since(before);
        let Measurement { meters, effort, is_client_unjudged } = measurement;
        let [reads, writes] = meters.check(subject, own, &effort.tally, result.is_ok(), self);
        if let Some(sign) = effort.client.sign().filter(|_| !is_client_unjudged) {
            self.warn_of_client(subject, &sign);
        }
        Measured { result: self.share_outcome(result), reads, writes }
    }

    pub(crate) fn warn_of_client(&mut self, subject: &str, sign: &ClientSign) {
        let message = format!(
            "The client was the limit: {}. The storage may be able to do more.",
            sign.evidence
        );
        self.warn_once(Warning::new(Code::ClientLimited, message).about(subject));
    }
}
