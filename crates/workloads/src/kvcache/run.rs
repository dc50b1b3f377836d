//! `kvcache run`: each configuration's trials, and what is known of them.

use super::figures::Trials;
use super::folder::Folder;
use super::limit::{self, Leavings};
use super::metric;
use super::metric::COLUMNS;
use super::plan::{Configuration, Load, Run};
use super::replay::Replay;
use super::request::Source;
use super::rules::{self, Observed};
use super::search;
use super::sizing::{largest_object, option_phase};
use super::trace::Survey;
use super::trial::{self, Bench, Outcome};
use super::users::Users;
use feedbench_core::record::{Cause, Code, Metrics, Phase, Warning};
use feedbench_core::units::{show_number, show_plural, show_rate, show_size};
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::diagnosis::Subject;
use feedbench_harness::effort::Effort;
use feedbench_harness::evidence::{HARMLESS_CACHED_SHARE, Meters, Origin};
use feedbench_harness::measure::Measured;
use feedbench_harness::site::Site;

/// Below this many in a trial, a request more or less moves the figures by over 1%.
const ENOUGH_REQUESTS: u64 = 100;

/// The subject of `quick`'s trial.
pub const SAMPLE: &str = "KV cache";

pub fn run(plan: &Run, job: &mut Job) -> Result<()> {
    measure(plan, &mut Site::open(&plan.storage, "", job)?, job)
}

pub(super) fn measure(plan: &Run, site: &mut Site, job: &mut Job) -> Result<()> {
    let mut runner = Runner::start(plan, site, job)?;
    let result = match plan.target {
        Some(target) => search::find_users(&mut runner, target, job),
        None => runner.run_options(job),
    };
    let result = job.share_outcome(result);
    runner.record_totals(job);
    result.and(runner.folder.remove(job))
}

/// One trial of the plan's first configuration, for `quick`.
pub fn sample(plan: &Run, site: &mut Site, job: &mut Job) -> Result<Metrics> {
    let mut runner = Runner::start(plan, site, job)?;
    let (trials, result) = runner.run_trials(&plan.configurations[0], SAMPLE, false, job);
    let cause = result.and_then(|()| runner.diagnose_option(SAMPLE, &trials, job));
    let metrics = Trials(&trials).metrics().with(metric::FLATTERED, u64::from(runner.used_cache));
    let removed = runner.folder.remove(job);
    let by_client = cause?.is_of_the_client();
    removed.map(|()| metrics.with(metric::LIMITED_BY_CLIENT, u64::from(by_client)))
}

pub(super) fn survey_trace(plan: &Run, job: &mut Job) -> Result<Option<Survey>> {
    let Load::Trace(trace) = &plan.load else { return Ok(None) };
    Survey::of(trace, job).map(Some)
}

pub(super) struct Runner<'a> {
    pub plan: &'a Run,
    pub site: &'a Site,
    folder: Folder,
    trace: Option<Survey>,
    effort: Effort,
    early_evictions: u64,
    /// The worst of all trials' reads.
    origin: Origin,
    /// True if this host's memory did some of the storage's work in any trial.
    pub used_cache: bool,
    /// The same, of the latest trials.
    latest_used_cache: bool,
    left: Leavings,
}

impl<'a> Runner<'a> {
    /// Refuses what cannot work, before the first trial.
    fn start(plan: &'a Run, site: &'a mut Site, job: &mut Job) -> Result<Self> {
        let trace = survey_trace(plan, job)?;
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
            check_memory(configuration, buffer_bytes, site, job)?;
            most_bytes = most_bytes.max(largest_bytes);
        }
        let folder = Folder::create(plan.capacity, most_bytes, site, job)?;
        let effort = Effort::default();
        Ok(Self {
            plan,
            site,
            folder,
            trace,
            effort,
            early_evictions: 0,
            origin: Origin::Storage,
            used_cache: false,
            latest_used_cache: false,
            left: Leavings::default(),
        })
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

    fn run_options(&mut self, job: &mut Job) -> Result<()> {
        let plan = self.plan;
        let place = self.site.surroundings(job);
        job.announce_rules(rules::check(plan, &place, Observed::default()));
        job.notice(format!(
            "Storage tier: up to {}",
            show_size(self.folder.capacity_of_all_bytes as f64)
        ));
        job.expect_subjects(plan.configurations.len() as u64);
        let result =
            plan.configurations.iter().enumerate().try_for_each(|(place, configuration)| {
                let subject = format!("option {}", configuration.option);
                let (trials, result) = self.run_trials(configuration, &subject, place > 0, job);
                if !trials.is_empty() {
                    self.record_option(configuration, &subject, &trials, place == 0, job);
                }
                result.and_then(|()| self.diagnose_option(&subject, &trials, job).map(drop))
            });
        let observed = Observed {
            early_evictions: Some(self.early_evictions)
                .filter(|&count| count > 0 || result.is_ok()),
            reads_were_cold: self.origin.is_cold().filter(|&cold| !cold || result.is_ok()),
        };
        job.record.conformance = Some(rules::check(plan, &place, observed));
        result
    }

    /// A trial that was cut short is returned only if none before it was whole.
    pub fn run_trials(
        &mut self,
        configuration: &Configuration,
        subject: &str,
        pause_first: bool,
        job: &mut Job,
    ) -> (Vec<Outcome>, Result<()>) {
        let mut trials = Vec::new();
        let mut effort = Effort::default();
        let mut left = Leavings::default();
        let longest = self.trace.as_ref().map(|trace| trace.longest_context);
        let largest_bytes = largest_object(configuration, &self.plan.load, longest);
        let measured = job.measure(subject, Meters::of_site(self.site), |measurement, job| {
            measurement.leave_the_client_unjudged();
            let place = (self.site, &self.folder);
            let mut bench = Bench::new(self.plan, configuration, largest_bytes, place, job)?;
            if pause_first {
                // This comes first, so that the storage has the pause to recover from it too.
                measurement.leaving_out(|| self.folder.prepare(self.site, job))?;
                bench.pause(format!("waiting for {subject}"), job)?;
            }
            (1..=self.plan.trials).try_for_each(|number| {
                let name = match self.plan.trials {
                    1 => subject.into(),
                    count => format!("{subject}, trial {number} of {count}"),
                };
                let source = self.source(configuration, trial::seed_of(self.plan, job))?;
                measurement.leaving_out(|| self.folder.prepare(self.site, job))?;
                let (outcome, result) = bench.run(name.clone(), source, measurement, job)?;
                effort.add(&outcome.effort);
                left = Leavings {
                    transfer_bytes: bench.transfer_bytes,
                    files: std::mem::take(&mut bench.files_left),
                };
                record_trial(name, configuration, &outcome, result.is_ok(), job);
                if result.is_ok() || trials.is_empty() {
                    trials.push(outcome);
                }
                result
            })
        });
        self.effort.add(&effort);
        self.left = left;
        self.check_trials(subject, &trials, &measured, job);
        (trials, measured.result)
    }

    fn check_trials(
        &mut self,
        subject: &str,
        trials: &[Outcome],
        measured: &Measured<()>,
        job: &mut Job,
    ) {
        self.origin = self.origin.max(measured.reads);
        self.latest_used_cache = measured.used_cache();
        let cached = Trials(trials).total(|trial| trial.cached_bytes.unwrap_or(0));
        let checked = Trials(trials).total(|trial| trial.checked_bytes);
        let has_read = Trials(trials).effort().tally.totals.read_bytes > 0;
        if has_read
            && measured.reads != Origin::Cache
            && cached as f64 > HARMLESS_CACHED_SHARE * checked as f64
        {
            let cached = show_size(cached as f64);
            let message = format!(
                "{cached} stayed in the page cache after eviction, which inflates the read rate."
            );
            job.warn_once(Warning::new(Code::PageCache, message).about(subject));
            self.origin = Origin::Cache;
            self.latest_used_cache = true;
        }
        self.used_cache |= self.latest_used_cache;
        if Trials(trials).skipped_many_reads() {
            job.warn(
                Code::ReadsSkipped,
                "Objects were evicted while requests were decoding from them. Those reads were skipped but their tokens still count, as in MLPerf's reference, which inflates tokens/s; raise --storage-capacity.",
            );
        }
        let times_full = Trials(trials).total(|trial| trial.cache.times_full);
        if times_full > 0 {
            job.warn(
                Code::StorageFull,
                "The storage filled up before the tier reached its capacity, so writes were retried and older objects \
                 deleted. Something else may be using the space, or a quota applies; lower --storage-capacity.",
            );
        }
        if !self.folder.room.is_all && self.site.root().is_some() || times_full > 0 {
            self.early_evictions += Trials(trials).total(|trial| trial.cache.evictions);
        }
    }

    fn diagnose_option(&self, name: &str, trials: &[Outcome], job: &mut Job) -> Result<Cause> {
        let effort = Trials(trials).effort();
        let subject = Subject {
            used_cache: self.latest_used_cache,
            proven: limit::kept_up(trials, &self.plan.load),
            unless_client: limit::speed_change(trials),
            ..self.subject(name, &effort, job)
        };
        self.diagnose(&subject, job)
    }

    pub fn subject<'b>(&self, name: &'b str, effort: &'b Effort, job: &Job) -> Subject<'b> {
        Subject {
            used_cache: self.used_cache,
            client: self.site.client_sign(effort),
            cut: job.concurrency_cut(),
            ..Subject::new(name, effort, limit::direction(effort))
        }
    }

    /// Probes use the files that the latest trial left.
    pub fn diagnose(&self, subject: &Subject, job: &mut Job) -> Result<Cause> {
        let mut rig = limit::rig(subject.effort, &self.left, &self.folder, self.site);
        job.diagnose(subject, Some(&mut rig))
    }

    fn record_option(
        &self,
        configuration: &Configuration,
        subject: &str,
        trials: &[Outcome],
        leads: bool,
        job: &mut Job,
    ) {
        let metrics = Trials(trials).metrics();
        let prefix = metric::OPTIONS[configuration.option as usize - 1];
        if leads {
            job.record.metrics = metrics.clone();
        }
        for column in COLUMNS {
            job.record.metrics.set(column.behind(prefix), metrics.get(column));
        }
        Trials(trials).record_histograms(prefix, &mut job.record);
        let seconds = trials.iter().map(|trial| trial.seconds).sum();
        job.record.phases.push(option_phase(configuration, seconds, metrics));
        let completed = |trial: &Outcome| trial.server.sum(|class| class.completed);
        let cut_short = trials.iter().filter(|trial| completed(trial) < trial.server.offered());
        if let Some(fewest) =
            cut_short.map(completed).min().filter(|&fewest| fewest < ENOUGH_REQUESTS)
        {
            let message = format!(
                "A trial completed only {}, too few for steady figures; raise --duration, or \
                 shrink the objects with --scale.",
                show_plural(fewest, "request")
            );
            job.warn_once(Warning::new(Code::FewRequests, message).about(subject));
        }
        job.save();
    }

    fn record_totals(&self, job: &mut Job) {
        let totals = self.effort.tally.totals;
        let metrics = &mut job.record.metrics;
        metrics.set(metric::READ_BYTES, totals.read_bytes);
        metrics.set(metric::WRITE_BYTES, totals.written_bytes);
        metrics.set(metric::STORAGE_CAPACITY_BYTES, self.folder.capacity_of_all_bytes);
        metrics.extend("", self.trace.as_ref().map(Survey::metrics).unwrap_or_default());
        self.effort.record_histograms("", &mut job.record);
    }
}

fn check_memory(
    configuration: &Configuration,
    buffer_bytes: u64,
    site: &Site,
    job: &Job,
) -> Result<()> {
    let available = job.share.available_memory().map(|all| all.saturating_sub(buffer_bytes));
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
    job: &mut Job,
) {
    let metrics = Trials(std::slice::from_ref(outcome)).metrics();
    let [tokens, read, written] =
        [0, 1, 2].map(|column| metrics.get(COLUMNS[column]).unwrap_or(0.0));
    if whole {
        job.notice(format!(
            "{name}: {} tokens/s, read {}, wrote {}",
            show_number(tokens),
            show_rate(read),
            show_rate(written)
        ));
    }
    let metrics =
        metrics.with(metric::OPTION, configuration.option).with(metric::USERS, configuration.users);
    job.record.phases.push(Phase {
        kind: "trial".into(),
        name,
        counted: whole,
        seconds: outcome.seconds,
        metrics,
    });
    job.save();
}
