//! `kvcache run`: each configuration's trials, and what is known of them.

use super::figures::{COLUMNS, Trials};
use super::folder::Folder;
use super::replay::Replay;
use super::request::Source;
use super::search;
use super::sizing::{largest_object, option_phase};
use super::trace::Survey;
use super::trial::{self, Bench, Outcome};
use super::users::Users;
use crate::Session;
use crate::effort::{Effort, client_limit_message};
use crate::evidence::{HARMLESS_CACHED_SHARE, Origin, Witness};
use crate::site::Site;
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::units::{show_number, show_plural, show_rate, show_size};
use feedbench_core::{Error, Result};
use feedbench_host::memory;
use feedbench_plan::kvcache::{Configuration, Load, Run};
use feedbench_plan::rules::kvcache::{self as rules, Observed};

/// Below this many in a trial, a request more or less moves the figures by over 1%.
const ENOUGH_REQUESTS: u64 = 100;

pub fn run(plan: &Run, session: &mut Session) -> Result<()> {
    measure(plan, &mut Site::open(&plan.storage, "", session)?, session)
}

pub(super) fn measure(plan: &Run, site: &mut Site, session: &mut Session) -> Result<()> {
    let mut runner = Runner::start(plan, site, session)?;
    let result = match plan.target {
        Some(target) => search::find_users(&mut runner, target, session),
        None => runner.run_options(session),
    };
    let result = session.share_outcome(result);
    runner.record_totals(session);
    result.and(runner.folder.remove(session))
}

/// One trial of the plan's first configuration, for `quick`.
pub fn sample(plan: &Run, site: &mut Site, session: &mut Session) -> Result<Metrics> {
    let mut runner = Runner::start(plan, site, session)?;
    let (trials, result) = runner.run_trials(&plan.configurations[0], "KV cache", false, session);
    let by_client = runner.client_limit(&trials).is_some() || runner.site.answers_at_once();
    let metrics = Trials(&trials).metrics().with("limited_by_client", u64::from(by_client));
    let metrics = metrics.with("flattered", u64::from(runner.origin == Origin::Cache));
    result.and(runner.folder.remove(session)).map(|()| metrics)
}

pub(super) fn survey_trace(plan: &Run, session: &mut Session) -> Result<Option<Survey>> {
    let Load::Trace(trace) = &plan.load else { return Ok(None) };
    Survey::of(trace, session).map(Some)
}

pub(super) struct Runner<'a> {
    pub plan: &'a Run,
    pub site: &'a Site,
    folder: Folder,
    trace: Option<Survey>,
    effort: Effort,
    early_evictions: u64,
    /// The worst of all trials' reads.
    pub origin: Origin,
}

impl<'a> Runner<'a> {
    /// Refuses what cannot work, before the first trial.
    fn start(plan: &'a Run, site: &'a mut Site, session: &mut Session) -> Result<Self> {
        let trace = survey_trace(plan, session)?;
        let mut most_bytes = 0;
        for configuration in &plan.configurations {
            let longest = trace.as_ref().map(|trace| trace.longest_context);
            let largest_bytes = largest_object(configuration, &plan.load, longest);
            let buffer_bytes = site.check_budget(&trial::demand(
                plan,
                configuration,
                largest_bytes,
                site.alignment(),
            ))?;
            check_memory(configuration, buffer_bytes, site)?;
            most_bytes = most_bytes.max(largest_bytes);
        }
        let folder = Folder::create(plan.capacity, most_bytes, site, session)?;
        let effort = Effort::default();
        Ok(Self { plan, site, folder, trace, effort, early_evictions: 0, origin: Origin::Storage })
    }

    fn source(&self, configuration: &Configuration, seed: u64) -> Result<Box<dyn Source>> {
        Ok(match (&self.plan.load, &self.trace) {
            (Load::Trace(trace), Some(survey)) => Box::new(Replay::new(
                survey.rows(seed)?,
                trace,
                survey.has_timestamps,
                configuration,
                seed,
            )?),
            (load, _) => {
                Box::new(Users::new(configuration, seed, matches!(load, Load::ClosedLoop)))
            }
        })
    }

    fn run_options(&mut self, session: &mut Session) -> Result<()> {
        let (plan, place) = (self.plan, self.site.surroundings(session));
        session.announce_rules(rules::check(plan, &place, Observed::default()));
        session.notice(format!(
            "Storage tier: up to {}",
            show_size(self.folder.capacity_of_all_bytes as f64)
        ));
        let result =
            plan.configurations.iter().enumerate().try_for_each(|(place, configuration)| {
                let subject = format!("option {}", configuration.option);
                let (trials, result) = self.run_trials(configuration, &subject, place > 0, session);
                if !trials.is_empty() {
                    self.record_option(configuration, &subject, &trials, place == 0, session);
                }
                result
            });
        let observed = Observed {
            early_evictions: Some(self.early_evictions)
                .filter(|&count| count > 0 || result.is_ok()),
            reads_were_cold: self.origin.is_cold().filter(|&cold| !cold || result.is_ok()),
        };
        session.record.conformance = Some(rules::check(plan, &place, observed));
        result
    }

    /// A trial that was cut short is returned only if none before it was whole.
    pub fn run_trials(
        &mut self,
        configuration: &Configuration,
        subject: &str,
        pause_first: bool,
        session: &mut Session,
    ) -> (Vec<Outcome>, Result<()>) {
        let (mut witness, mut trials, mut effort) =
            (Witness::start(self.site), Vec::new(), Effort::default());
        let longest = self.trace.as_ref().map(|trace| trace.longest_context);
        let largest_bytes = largest_object(configuration, &self.plan.load, longest);
        let bench =
            Bench::new(self.plan, configuration, largest_bytes, (self.site, &self.folder), session);
        let result = bench.and_then(|mut bench| {
            let mut prepare = |session: &mut Session| {
                witness.leaving_out(|| self.folder.prepare(self.site, session))
            };
            if pause_first {
                // This comes first, so that the storage has the pause to recover from it too.
                prepare(session)?;
                bench.pause(format!("waiting for {subject}"), session)?;
            }
            (1..=self.plan.trials).try_for_each(|number| {
                let name = match self.plan.trials {
                    1 => subject.into(),
                    count => format!("{subject}, trial {number} of {count}"),
                };
                let source = self.source(configuration, trial::seed_of(self.plan, session))?;
                prepare(session)?;
                let (outcome, result) = bench.run(name.clone(), source, session)?;
                effort.add(&outcome.effort);
                record_trial(name, configuration, &outcome, result.is_ok(), session);
                if result.is_ok() || trials.is_empty() {
                    trials.push(outcome);
                }
                result
            })
        });
        let result = session.share_outcome(result);
        self.effort.add(&effort);
        self.check_trials(subject, &trials, &witness, &effort, session);
        (trials, result)
    }

    fn check_trials(
        &mut self,
        subject: &str,
        trials: &[Outcome],
        witness: &Witness,
        effort: &Effort,
        session: &mut Session,
    ) {
        if effort.tally.totals.written_bytes > 0 {
            witness.testify_to_writes(&format!("{subject} writes"), &effort.tally, session);
        }
        if effort.tally.totals.read_bytes > 0 {
            let mut origin = witness.testify_to_reads(
                &format!("{subject} reads"),
                &effort.tally,
                self.site,
                session,
            );
            let cached = Trials(trials).total(|trial| trial.cached_bytes.unwrap_or(0));
            let checked = Trials(trials).total(|trial| trial.checked_bytes);
            if origin != Origin::Cache && cached as f64 > HARMLESS_CACHED_SHARE * checked as f64 {
                let cached = show_size(cached as f64);
                session.warn(
                    "page_cache",
                    format!(
                        "{cached} stayed in the page cache after eviction, which flatters reads."
                    ),
                );
                origin = Origin::Cache;
            }
            self.origin = self.origin.max(origin);
        }
        if Trials(trials).skipped_many_reads() {
            session.warn(
                "reads_skipped",
                "Objects were evicted while requests were decoding from them. Those reads were not made and \
                 yet the tokens count, as in the reference, which flatters tokens/s; raise --storage-capacity.",
            );
        }
        let times_full = Trials(trials).total(|trial| trial.cache.times_full);
        if times_full > 0 {
            session.warn(
                "storage_full",
                "The storage was full before the tier's capacity was, so writes were repeated and older objects \
                 deleted. Something else may be using the space, or a quota applies; lower --storage-capacity.",
            );
        }
        if !self.folder.room.is_all && self.site.root().is_some() || times_full > 0 {
            self.early_evictions += Trials(trials).total(|trial| trial.cache.evictions);
        }
    }

    pub fn client_limit(&self, trials: &[Outcome]) -> Option<String> {
        Trials(trials).effort().saturation()
    }

    fn record_option(
        &self,
        configuration: &Configuration,
        subject: &str,
        trials: &[Outcome],
        leads: bool,
        session: &mut Session,
    ) {
        let (metrics, prefix) =
            (Trials(trials).metrics(), format!("option{}_", configuration.option));
        if leads {
            session.record.metrics = metrics.clone();
        }
        for column in COLUMNS {
            session.record.metrics.set(&format!("{prefix}{column}"), metrics.get(column));
        }
        Trials(trials).record_histograms(&prefix, &mut session.record);
        let seconds = trials.iter().map(|trial| trial.seconds).sum();
        session.record.phases.push(option_phase(configuration, seconds, metrics));
        if let Some(sign) = self.client_limit(trials) {
            session
                .warn("client_limited", format!("In {subject}: {}", client_limit_message(&sign)));
        }
        let completed = |trial: &Outcome| trial.server.sum(|class| class.completed);
        let cut_short = trials.iter().filter(|trial| completed(trial) < trial.server.offered());
        if let Some(fewest) =
            cut_short.map(completed).min().filter(|&fewest| fewest < ENOUGH_REQUESTS)
        {
            let message = format!(
                "In {subject}, a trial completed only {}, too few for steady figures; raise --duration, or \
                 shrink the objects with --scale.",
                show_plural(fewest, "request")
            );
            session.warn("few_requests", message);
        }
        session.save();
    }

    fn record_totals(&self, session: &mut Session) {
        let (totals, metrics) = (self.effort.tally.totals, &mut session.record.metrics);
        metrics.set("read_bytes", totals.read_bytes);
        metrics.set("write_bytes", totals.written_bytes);
        metrics.set("storage_capacity_bytes", self.folder.capacity_of_all_bytes);
        metrics.extend("", self.trace.as_ref().map(Survey::metrics).unwrap_or_default());
        self.effort.record_histograms("", &mut session.record);
    }
}

fn check_memory(configuration: &Configuration, buffer_bytes: u64, site: &Site) -> Result<()> {
    let available = memory::available_bytes().map(|all| all.saturating_sub(buffer_bytes));
    match available.filter(|_| site.root().is_some()) {
        Some(available) if configuration.memory_bytes > available => Err(Error::input(format!(
            "the memory tier of option {} takes {}, and {} is available beside the buffers; give a smaller --cpu-mem-gb, or --scale",
            configuration.option,
            show_size(configuration.memory_bytes as f64),
            show_size(available as f64)
        ))),
        _ => Ok(()),
    }
}

fn record_trial(
    name: String,
    configuration: &Configuration,
    outcome: &Outcome,
    whole: bool,
    session: &mut Session,
) {
    let metrics = Trials(std::slice::from_ref(outcome)).metrics();
    let [tokens, read, written] =
        [0, 1, 2].map(|column| metrics.get(COLUMNS[column]).unwrap_or(0.0));
    if whole {
        session.notice(format!(
            "{name}: {} tokens/s, read {}, wrote {}",
            show_number(tokens),
            show_rate(read),
            show_rate(written)
        ));
    }
    let metrics = metrics.with("option", configuration.option).with("users", configuration.users);
    session.record.phases.push(Phase {
        kind: "trial".into(),
        name,
        counted: whole,
        seconds: outcome.seconds,
        metrics,
    });
    session.save();
}
