//! Names what limited a part of the work: from its own evidence where that proves a cause, and else
//! by probes that change one thing each. docs/diagnosis.md has the conditions.

mod ceiling;
mod concurrency;
mod files;
mod hosts;
mod lab;
mod opens;
mod rig;
mod working_set;

pub use files::{FileRig, FileSet};
pub use rig::{Files, Rig, Sample, Setting, Shape, WorkingSet};

use crate::Job;
use crate::effort::Effort;
use crate::signs::{ClientSign, LinkLoad, Strength};
use feedbench_core::record::{Cause, Code, Doubt, Limit, Probe, Warning};
use feedbench_core::units::{show_number, show_rate};
use feedbench_core::{Error, ErrorKind, Result, metric};
use lab::Lab;
use rig::Point;
use serde::{Deserialize, Serialize};

/// The most time that all probes of a command take.
pub const PROBING_SECONDS: f64 = 30.0;
/// A probe must get this many times as much to have got more. Short probes vary by about a tenth.
pub const NOTABLE_GAIN: f64 = 1.25;

/// When probes are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probing {
    Off,
    AfterShortfall,
    /// Also after work with which the storage kept up, to see whether a cache did that.
    Always,
}

/// The time that is left for probes, and the subjects that share it.
pub(crate) struct Allowance {
    seconds: f64,
    subjects: u64,
    /// After a probe has failed, no more are made.
    failure: Option<Error>,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { seconds: PROBING_SECONDS, subjects: 1, failure: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Reads,
    Writes,
}

/// The arguments that give a setting, of which the last ends where its value begins.
pub type Arguments = &'static [&'static str];

/// The setting that multiplies a workload's requests in flight.
#[derive(Clone, Copy, Debug)]
pub struct Knob {
    pub arguments: Arguments,
    pub value: u64,
    pub most: u64,
}

fn with_value(arguments: Arguments, value: u64) -> Vec<String> {
    let mut words: Vec<String> = arguments.iter().map(|&word| word.into()).collect();
    words.last_mut().into_iter().for_each(|last| *last += &value.to_string());
    words
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub cause: Cause,
    pub evidence: String,
    pub advice: String,
    pub arguments: Vec<String>,
    pub foretold_bytes_per_second: Option<f64>,
}

impl Finding {
    pub fn new(cause: Cause, evidence: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            cause,
            evidence: evidence.into(),
            advice: advice.into(),
            arguments: Vec::new(),
            foretold_bytes_per_second: None,
        }
    }

    /// For a search whose every trial held. `advice` says how to try more.
    pub fn never_failed(advice: &str) -> Self {
        Self::new(Cause::None, "The largest count that was tried still met the target.", advice)
    }

    pub fn unsteady(evidence: String) -> Self {
        let advice = "Find what else uses the storage, or whether it slows once a cache or a burst \
            credit is used up. Then measure again.";
        Self::new(Cause::Unsteady, evidence, advice)
    }

    fn of_client(sign: &ClientSign) -> Self {
        let evidence =
            format!("The client could not issue requests any faster: {}.", sign.evidence);
        Self::new(Cause::ClientCpu, evidence, &sign.advice)
    }

    fn of_full_link(link: &LinkLoad) -> Self {
        let evidence = format!("The link was full: {}.", link.describe());
        Self::new(Cause::Network, evidence, "Add client hosts, or give this one a faster link.")
    }

    fn add_evidence(&mut self, sentence: Option<String>) {
        self.evidence.extend(sentence.map(|sentence| format!(" {sentence}")));
    }
}

/// A part of the work that has been measured, and what its workload knows of it. With several
/// hosts, rank 0's signs and findings count, and the numbers must be the same on all.
#[derive(Clone)]
pub struct Subject<'a> {
    pub name: &'a str,
    pub effort: &'a Effort,
    pub direction: Direction,
    /// The rate in that direction, where it is not that of the whole effort.
    pub bytes_per_second: Option<f64>,
    /// The most that the work would take.
    pub demand_bytes_per_second: Option<f64>,
    /// True if this host's memory is known to have done some of the storage's work.
    pub used_cache: bool,
    /// What the workload's own figures prove, such as that the storage kept up.
    pub proven: Option<Finding>,
    pub client: Option<ClientSign>,
    /// What they show if the client was not the limit, such as a change of the storage's speed.
    pub unless_client: Option<Finding>,
    /// Why fewer requests were in flight than the work would make.
    pub cut: Option<Warning>,
    pub concurrency: Option<Knob>,
    /// The setting that gives the requests' size in bytes.
    pub request_size: Option<Arguments>,
    /// The command that would make probes, where that is not this one with `--diagnose`.
    pub probing_command: Option<String>,
}

impl<'a> Subject<'a> {
    pub fn new(name: &'a str, effort: &'a Effort, direction: Direction) -> Self {
        Self {
            name,
            effort,
            direction,
            bytes_per_second: None,
            demand_bytes_per_second: None,
            used_cache: false,
            proven: None,
            client: effort.client.sign(),
            unless_client: None,
            cut: None,
            concurrency: None,
            request_size: None,
            probing_command: None,
        }
    }

    fn of_own_cache(&self, warnings: &[Warning]) -> Option<Finding> {
        let is_its =
            |it: &&Warning| it.code.doubt() == Doubt::NotTheStorage && it.concerns(self.name);
        let warning = warnings.iter().find(is_its).filter(|_| self.used_cache);
        let evidence = warning
            .map_or("A client's memory served some of the I/O in place of the storage.", |it| {
                it.message.strip_prefix(&format!("{}: ", self.name)).unwrap_or(&it.message)
            });
        let advice = "Follow the advice in the warning, and measure again.";
        self.used_cache.then(|| Finding::new(Cause::Cache, evidence, advice))
    }

    /// What needs no probe, and what no probe can overrule.
    fn settled(&self) -> Option<Finding> {
        let saturated = self.client.as_ref().filter(|sign| sign.is_saturation());
        let link = self.effort.link.as_ref().filter(|link| link.is_full());
        let is_no_delays_doing =
            |found: &Finding| self.client.is_none() || found.cause == Cause::Metadata;
        (self.proven.clone())
            .or_else(|| link.map(Finding::of_full_link))
            .or_else(|| saturated.map(Finding::of_client))
            .or_else(|| self.unless_client.clone().filter(is_no_delays_doing))
    }
}

impl Job {
    /// Notes whether limits cut the requests in flight of the work that begins, and warns if so.
    pub fn note_cut(&mut self, cut: Option<Warning>) {
        cut.iter().for_each(|warning| self.record.add_warning(warning.clone()));
        self.latest_cut = cut;
    }

    /// The warning that limits have cut the latest work's requests in flight, if there is one.
    pub fn concurrency_cut(&self) -> Option<Warning> {
        self.latest_cut.clone()
    }

    /// Shares the time for probes among so many calls of `diagnose`.
    pub fn expect_subjects(&mut self, count: u64) {
        self.allowance.subjects = count;
    }

    /// Makes probes aside, within the next subject's share of the time, which `probe` gets in
    /// seconds. It returns its result, its probes and the seconds that they took.
    ///
    /// The work has been measured by then, so a failure on which all hosts agree only gives `None`.
    pub fn probe_aside<T>(
        &mut self,
        probe: impl FnOnce(f64, &mut Self) -> Result<(Option<T>, Vec<Probe>, f64)>,
    ) -> Result<Option<T>> {
        if self.allowance.failure.is_some() {
            return Ok(None);
        }
        if self.allowance.subjects <= 1 {
            self.record_gpu();
        }
        let share = self.allowance.seconds / self.allowance.subjects.max(1) as f64;
        let outcome = self.aside(|job| probe(share, job));
        // The next subject's telemetry begins here.
        self.gpu_stretch();
        let failure = outcome.as_ref().err().cloned();
        if failure.as_ref().is_some_and(|error| error.kind == ErrorKind::Interrupted) {
            return outcome.map(|_| None);
        }
        match self.try_all_reduce(failure, |first, more| *first = first.take().or(more)) {
            Err(trouble) => outcome.and(Err(trouble)),
            Ok(Some(failure)) => {
                self.notice(format!("A probe failed, so no more are made: {failure}"));
                self.allowance.failure = Some(failure);
                Ok(None)
            }
            Ok(None) => outcome.map(|(found, probes, seconds)| {
                self.allowance.seconds -= seconds;
                self.record.probes.extend(probes);
                found
            }),
        }
    }

    /// Adds the subject's limit to the record, and returns its cause. Without a rig, or unless
    /// probes are wanted, it names only what the subject's own evidence proves.
    pub fn diagnose(&mut self, subject: &Subject, rig: Option<&mut dyn Rig>) -> Result<Cause> {
        let own = (
            subject.of_own_cache(&self.record.warnings),
            subject.settled(),
            subject.client.clone(),
            subject.cut.clone(),
        );
        // The course of the probes depends on these, so all hosts must have the same.
        let (cached, settled, client, cut) =
            self.try_all_reduce(own, |first, more| first.3 = first.3.take().or(more.3))?;
        let subject = &Subject { client, cut, ..subject.clone() };
        let wants_probes = match (self.process.probing, settled.as_ref().map(|found| found.cause)) {
            (Probing::Off, _) | (_, Some(Cause::Unsteady | Cause::Unknown)) => false,
            (Probing::AfterShortfall, Some(Cause::None)) => false,
            _ => cached.is_none(),
        };
        let again = self.probing_command().filter(|_| rig.is_some());
        let probed = match rig.filter(|_| wants_probes) {
            Some(rig) => self.probe_aside(|seconds, job| {
                let Some(mut lab) = Lab::open(subject, rig, seconds, job)? else {
                    return Ok((None, Vec::new(), 0.0));
                };
                let found = lab.investigate(settled.clone())?;
                let (probes, seconds) = lab.close();
                Ok((Some(found), probes, seconds))
            })?,
            None => None,
        };
        self.allowance.subjects = self.allowance.subjects.saturating_sub(1);
        let (probed, cache) = probed.unzip();
        let is_unsettled = settled.is_none();
        let found = match (cached.or(probed).or(settled), &subject.client) {
            // A full storage overrules a sign of delay. Any other outcome may be the delay's doing.
            (Some(found), Some(sign))
                if is_unsettled && matches!(found.cause, Cause::Latency | Cause::Unknown) =>
            {
                Finding::of_client(sign)
            }
            (Some(found), _) => found,
            (None, Some(sign)) if sign.strength >= Strength::Loss => Finding::of_client(sign),
            (None, _) => self.unknown(subject, subject.probing_command.clone().or(again)),
        };
        self.warn_of_limit(subject, &found);
        if cache == Some(working_set::Side::Slow) {
            self.record.warnings.retain(|warning| warning.code != Code::SmallDataset);
        } else if cache == Some(working_set::Side::Fast) {
            let message = "The result depends on a cache below this host; see the diagnosis.";
            self.warn_once(Warning::new(Code::ServerCache, message).about(subject.name));
        }
        let Finding { cause, evidence, advice, arguments, foretold_bytes_per_second } = found;
        self.record.limits.push(Limit {
            subject: subject.name.into(),
            cause,
            evidence,
            advice,
            arguments,
            foretold_bytes_per_second,
        });
        self.save();
        Ok(cause)
    }

    fn warn_of_limit(&mut self, subject: &Subject, found: &Finding) {
        match (found.cause, &subject.client) {
            (Cause::ClientCpu, Some(sign)) => self.warn_of_client(subject.name, sign),
            (Cause::Unsteady, _) => {
                let message = "The storage's speed changed, so these figures may not repeat.";
                self.warn_once(Warning::new(Code::Unsteady, message).about(subject.name));
            }
            _ => {}
        }
    }

    /// This command with probes. `None` if it makes them already.
    pub fn probing_command(&self) -> Option<String> {
        let command = self.record.repeating_command().replace(" --no-diagnose", "");
        (self.process.probing == Probing::Off).then(|| format!("{command} --diagnose"))
    }

    fn unknown(&self, subject: &Subject, probing_command: Option<String>) -> Finding {
        let run = Point::of_run(subject, None);
        let moved = (run.bytes_per_second > 0.0).then(|| {
            let rate = show_rate(run.bytes_per_second);
            format!(
                "The workload transferred {rate} with {} requests in flight.",
                show_number(run.in_flight)
            )
        });
        let client = subject.client.as_ref().map_or("The client was not saturated.".into(), |it| {
            format!("The client was delayed, and may have been the limit: {}.", it.evidence)
        });
        let failure = self.allowance.failure.as_ref().map(|it| format!("A probe failed: {it}."));
        let sentences = [moved, Some(client), run.nfs_sentence(), failure];
        let evidence = sentences.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let advice = probing_command.map_or(
            "feedbench could not probe this workload; see the storage's own statistics.".into(),
            |command| format!("Probes would tell: `{command}`"),
        );
        Finding::new(Cause::Unknown, evidence, advice)
    }

    pub(crate) fn record_client_verdict(&mut self) {
        let limits = &self.record.limits;
        if !limits.is_empty() && !self.record.metrics.is_empty() {
            let by_client = limits.iter().any(|limit| limit.cause.is_of_the_client());
            self.record.metrics.set(metric::LIMITED_BY_CLIENT, u64::from(by_client));
        }
    }
}
