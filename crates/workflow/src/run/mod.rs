//! Carries a plan out, step by step, and keeps its state.

mod actions;
mod log;
mod own_files;
mod results;

use crate::output::ARTIFACTS;
use crate::plan::{self, Plan};
use crate::state::{self, FORMAT, Outcome, State};
use crate::transport::Targets;
use crate::{Config, Document, Folder, config};
use feedbench_core::suggest::shell_word;
use feedbench_core::units::show_seconds;
use feedbench_core::{Error, ErrorKind, Result, clock, secrets, seed};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// What the command line does for a workflow.
pub trait Caller {
    fn tell(&self, text: &str);

    /// A command's output, as it comes.
    fn show(&self, output: &[u8]);

    fn is_interrupted(&self) -> bool;

    /// Writes the results under `places` in the format of the file's ending.
    fn report(&self, places: &[PathBuf], file: &Path) -> Result<()>;
}

pub struct Runner<'a> {
    plan: &'a Plan,
    config: &'a Config,
    folder: &'a Folder,
    caller: &'a dyn Caller,
    pub state: State,
    /// The first step to run.
    first: usize,
    targets: Targets,
    /// Of the step that runs.
    deadline: Option<(Instant, Duration)>,
    /// For one action, whatever its step's transport is.
    stays_here: bool,
    /// The action is its step's last, and the next step waits for the same target.
    may_reboot: bool,
    /// Holds files for commands on this host.
    scratch: tempfile::TempDir,
    /// Where the latest report found results of earlier runs.
    earlier_results: Option<PathBuf>,
}

/// All that decides what a step does.
fn work_of(step: &plan::Step, config: &Config) -> String {
    let login = config.logins.iter().find(|login| login.name == step.transport);
    let actions: String =
        step.actions.iter().flatten().map(|action| action.identity(config)).collect();
    let env: String = config.env.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
    format!("{}\n{env}{actions}", login.map_or("", |login| &login.identity))
}

fn checksum(work: &str) -> String {
    format!("{:016x}", seed::derive_from_text(0, work))
}

fn blank(config: &Config, (step, nr): (&plan::Step, usize)) -> state::Step {
    state::Step {
        nr,
        id: format!("{nr:03}_{}", step.name),
        name: step.name.clone(),
        uses: step.uses.clone(),
        description: step.description.as_deref().map(secrets::mask),
        transport: step.transport.clone(),
        // The state is published, and a secret could be guessed from a checksum that covers it.
        checksum: checksum(&secrets::mask(&work_of(step, config))),
        ..state::Step::default()
    }
}

impl<'a> Runner<'a> {
    /// `id` tells this run from others.
    pub fn new(
        plan: &'a Plan,
        config: &'a Config,
        folder: &'a Folder,
        caller: &'a dyn Caller,
        id: String,
    ) -> Result<Self> {
        let state = State {
            feedbench_workflow: FORMAT,
            id,
            doc: secrets::mask(&plan.doc),
            status: state::Status { started: clock::unix_seconds(), ..Default::default() },
            steps: plan.steps.iter().zip(1..).map(|step| blank(config, step)).collect(),
            ..State::default()
        };
        let scratch =
            tempfile::tempdir().map_err(|error| Error::cannot("make a temporary folder", error))?;
        let targets = Targets::new(&config.logins);
        Ok(Self {
            plan,
            config,
            folder,
            caller,
            state,
            first: 0,
            targets,
            deadline: None,
            stays_here: false,
            may_reboot: false,
            scratch,
            earlier_results: None,
        })
    }

    /// Goes on after the last step that passed.
    pub fn resume(&mut self, earlier: State) -> Result<()> {
        self.first = earlier
            .steps
            .iter()
            .rposition(|step| step.outcome == Outcome::Passed)
            .map_or(0, |last| last + 1);
        for (index, old) in earlier.steps.into_iter().enumerate() {
            let new = self.state.steps.get_mut(index).filter(|new| new.name == old.name);
            let planned = self.plan.steps.get(index);
            let is_left_out = planned.is_some_and(|step| step.actions.is_none());
            // The earlier run may have masked less: an older release, or another environment.
            let unmasked = planned.map(|step| checksum(&work_of(step, self.config)));
            match new {
                Some(new) if index >= self.first => new.results_begun = old.results_begun,
                Some(new)
                    if old.outcome != Outcome::Passed
                        || is_left_out
                        || new.checksum == old.checksum
                        || unmasked.as_ref() == Some(&old.checksum) =>
                {
                    *new = old.without_secrets()
                }
                None if index >= self.first => {}
                _ => {
                    return Err(Error::input(format!(
                        "the step {}, its target or its configuration has changed since it ran; run without --resume",
                        old.name
                    )));
                }
            }
        }
        self.take_over_files(earlier.written)?;
        self.state.id = earlier.id;
        self.state.tag = earlier.tag;
        self.state.status.started = earlier.status.started;
        self.caller.tell(&format!(
            "Resuming after {} of {} steps",
            self.first,
            self.state.steps.len()
        ));
        Ok(())
    }

    /// The merged configuration, without secrets.
    pub fn shown_config(&self) -> String {
        config::as_toml(&secrets::mask_values(&self.config.values))
    }

    /// An error tells of an interrupt, or of the steps that failed.
    pub fn run(&mut self, document: &Document) -> Result<()> {
        self.state.workflow = document.origin.clone();
        self.write_own(own_files::WORKFLOW_COPY, &secrets::mask(&document.text))?;
        self.write_own(own_files::CONFIG_COPY, &self.shown_config())?;
        std::fs::create_dir_all(self.folder.path.join(ARTIFACTS))
            .map_err(|error| Error::cannot("make the artifacts' folder", error))?;
        for (index, step) in self.plan.steps.iter().enumerate().skip(self.first) {
            if self.caller.is_interrupted() {
                return Err(Error::interrupted());
            }
            match self.step(index)? {
                Outcome::Interrupted => return Err(Error::interrupted()),
                Outcome::Failed if self.config.fail_fast || step.is_required => break,
                _ => {}
            }
        }
        let failed: Vec<&str> = self
            .state
            .steps
            .iter()
            .filter(|step| step.outcome == Outcome::Failed)
            .map(|step| step.name.as_str())
            .collect();
        if !failed.is_empty() {
            return Err(Error::failed(format!("failed: {}", failed.join(", "))));
        }
        // After a failure it stays, since a resumed sweep takes its points from there.
        for (target, cache) in self.targets.used() {
            let _ = target
                .ask(&format!("rm -rf -- {}", shell_word(&self.own_folder(cache))), &|| {
                    self.watch()
                });
        }
        Ok(())
    }

    fn own_folder(&self, cache: &str) -> String {
        format!("{cache}/runs/{}", self.state.id)
    }

    fn watch(&self) -> Result<()> {
        watcher(self.caller, self.deadline)()
    }

    fn step(&mut self, index: usize) -> Result<Outcome> {
        let step = &self.plan.steps[index];
        let began = Instant::now();
        let label = format!("[{}/{}] {}", index + 1, self.plan.steps.len(), step.name);
        let Some(actions) = &step.actions else {
            self.state.steps[index].outcome = Outcome::Skipped;
            self.caller.tell(&format!("{label}: skipped"));
            return self.folder.save(&mut self.state, false).map(|()| Outcome::Skipped);
        };
        self.caller.tell(&label);
        let own = &mut self.state.steps[index];
        own.outcome = Outcome::Running;
        own.status.started = clock::unix_seconds();
        self.deadline = step.timeout.map(|time| (began, time));
        let path = self.folder.path.join(&own.id);
        // An earlier try's output tells why it failed.
        let mut spare = (1..)
            .map(|number| self.folder.path.join(format!("{}.try{number}", own.id)))
            .filter(|place| !place.exists());
        let kept = if path.exists() {
            feedbench_host::output::move_to_new(&path, &spare.next().unwrap_or_default())
        } else {
            Ok(())
        };
        kept.and_then(|()| std::fs::create_dir(&path))
            .map_err(|error| Error::cannot(format!("make {}", path.display()), error))?;
        let next = self.plan.steps[index + 1..]
            .iter()
            .find_map(|next| Some((&next.transport, next.actions.as_ref()?.first()?)));
        let is_awaited = matches!(next, Some((transport, plan::Action::Wait { .. })) if *transport == step.transport);
        let result = actions.iter().zip(1..).try_for_each(|(action, number)| {
            self.may_reboot = is_awaited && number == actions.len();
            self.act(index, action)
        });
        self.deadline = None;

        let own = &mut self.state.steps[index];
        own.outcome = match &result {
            Ok(()) => Outcome::Passed,
            Err(error) if error.kind == ErrorKind::Interrupted => Outcome::Interrupted,
            Err(_) => Outcome::Failed,
        };
        own.status.elapsed = began.elapsed().as_secs_f64();
        own.error = result
            .err()
            .filter(|_| own.outcome == Outcome::Failed)
            .map(|error| secrets::mask(&error.to_string()));
        let outcome = own.outcome;
        let why = own.error.as_ref().map_or(String::new(), |why| format!(": {why}"));
        self.caller.tell(&format!(
            "{label}: {} after {}{why}",
            outcome.word(),
            show_seconds(own.status.elapsed)
        ));
        // The next step may reboot this host.
        self.folder.save(&mut self.state, true).map(|()| outcome)
    }
}

fn watcher(caller: &dyn Caller, deadline: Option<(Instant, Duration)>) -> impl Fn() -> Result<()> {
    move || match deadline {
        _ if caller.is_interrupted() => Err(Error::interrupted()),
        Some((began, time)) if began.elapsed() > time => {
            Err(Error::failed(format!("it timed out after {}", show_seconds(time.as_secs_f64()))))
        }
        _ => Ok(()),
    }
}
