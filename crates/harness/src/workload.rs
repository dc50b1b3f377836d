//! What a workload is: flags that resolve into a plan, a plan that runs as a job, and a
//! description of the record that the job leaves.

use crate::Job;
use crate::diagnosis::Probing;
use crate::flags::{Placing, Printing, Remark, Requirement, ResultOptions};
use crate::owned::Kind;
use clap::ArgMatches;
use feedbench_core::metric::Metric;
use feedbench_core::{Error, Result};
use feedbench_report::Description;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::path::PathBuf;

/// A workload's entry in the registry.
pub struct Workload {
    /// Its command, and the `workload` of its records.
    pub name: &'static str,
    pub description: &'static dyn Description,
    /// The kinds of marked folder that it makes.
    pub folders: &'static [Kind],
    flags: fn() -> clap::Command,
    resolve: fn(&ArgMatches, &mut Vec<Remark>) -> Result<Invocation>,
    read_plan: fn(Value) -> serde_json::Result<Invocation>,
}

/// A workload's command line.
pub trait Flags: clap::Parser {
    /// An enum with a variant for each command, which serde names as the command is named.
    type Plan: Plan + Serialize + DeserializeOwned;

    /// Checks the flags, and reads the files that they name.
    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Invocation>;
}

/// A validated request. Every way of starting a benchmark builds one.
pub trait Plan: Send + 'static {
    /// Records what the plan would take, without changing the storage.
    fn preview(&self, job: &mut Job) -> Result<()>;
    /// Whatever was measured is in the job's record, even after an error.
    fn run(&self, job: &mut Job) -> Result<()>;
    /// How long the storage may leave a request unanswered, if the plan says.
    fn io_timeout_seconds(&self) -> Option<f64>;

    /// `None` if the plan has no fixed number of accelerators or ranks.
    fn actors(&self) -> Option<Actors> {
        None
    }

    /// The folders or devices that it works in, if it can be a member of a mix: it does fixed work
    /// that can be done again, as a search or the writing of a dataset does not.
    fn places_in_mix(&self) -> Option<Vec<PathBuf>> {
        None
    }

    /// Fills in, after reading, the fields that are not stored because they follow from others.
    fn restore(&mut self) {}
}

/// What the hosts share out among them.
#[derive(Clone, Copy)]
pub struct Actors {
    pub count: u64,
    pub noun: &'static str,
    /// Counts them in each host's share.
    pub metric: Metric,
}

/// What to do, and what to do with the result.
pub struct Invocation {
    pub plan: Box<dyn Plan>,
    /// The record's `command` and `plan`.
    pub command: String,
    pub settings: Value,
    pub printing: Printing,
    /// `None` for commands that save no record.
    pub results: Option<ResultOptions>,
    pub require: Option<Requirement>,
    /// True if a division's rules include the workload's own threshold.
    pub has_threshold: bool,
    /// `None` for commands that one host does alone.
    pub placing: Option<Placing>,
    pub probing: Probing,
}

impl Workload {
    pub const fn new<F: Flags>(
        name: &'static str,
        description: &'static dyn Description,
        folders: &'static [Kind],
    ) -> Self {
        Self {
            name,
            description,
            folders,
            flags: F::command,
            resolve: |matches, remarks| {
                let flags = F::from_arg_matches(matches);
                flags.map_err(|error| Error::input(error.to_string()))?.resolve(remarks)
            },
            read_plan: |stored| {
                let mut plan: F::Plan = serde_json::from_value(stored)?;
                plan.restore();
                Ok(Invocation::new(plan, Printing::default(), None))
            },
        }
    }

    pub fn flags(&self) -> clap::Command {
        (self.flags)().name(self.name)
    }

    pub fn resolve(&self, matches: &ArgMatches, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        (self.resolve)(matches, remarks)
    }

    /// Reads back the `command` and `plan` of a record. A bucket's endpoints and credentials are
    /// never stored, so they come from the environment.
    pub fn read_plan(&self, command: &str, settings: &Value) -> Result<Invocation> {
        (self.read_plan)(json!({ command: settings })).map_err(|error| {
            Error::input(format!("this is no plan of `{} {command}`: {error}", self.name))
        })
    }
}

impl Invocation {
    pub fn new(
        plan: impl Plan + Serialize,
        printing: Printing,
        results: Option<ResultOptions>,
    ) -> Self {
        let Ok(Value::Object(tagged)) = serde_json::to_value(&plan) else {
            unreachable!("a plan is an enum of plain data");
        };
        let (command, settings) = tagged.into_iter().next().expect("an enum has its variant");
        let plan = Box::new(plan);
        Self {
            plan,
            command,
            settings,
            printing,
            results,
            require: None,
            has_threshold: false,
            placing: None,
            probing: Probing::Off,
        }
    }

    pub fn on(self, placing: Placing) -> Self {
        Self { placing: Some(placing), ..self }
    }

    pub fn probing(self, probing: Probing) -> Self {
        Self { probing, ..self }
    }

    pub fn requiring(self, require: Option<Requirement>) -> Self {
        Self { require, ..self }
    }

    /// Fails unless every host gets some of the plan's accelerators or ranks.
    pub fn check_placing(&mut self) -> Result<()> {
        if let (Some(actors), Some(Placing { hosts, mpirun: Some(mpirun), .. })) =
            (self.plan.actors(), &mut self.placing)
        {
            feedbench_plan::hosts::fit_to_slots(&mut mpirun.hosts, actors.count);
            hosts.counts = mpirun.hosts.iter().map(|host| host.count).collect();
        }
        match (self.plan.actors(), &self.placing) {
            (Some(actors), Some(placing)) => placing.hosts.check(actors.count, actors.noun),
            _ => Ok(()),
        }
    }
}

impl Job {
    /// Takes a plan through its whole life, or in a dry run only previews it.
    pub fn carry_out(&mut self, plan: &dyn Plan) -> Result<()> {
        self.share_out(plan.actors())?;
        if self.record.dry_run {
            return plan.preview(self);
        }
        feedbench_host::limits::raise();
        self.introduce_hosts()?;
        plan.run(self)
    }
}
