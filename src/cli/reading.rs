//! What `report` and `compare` share: the files that describe systems and requirements, and the
//! file that they write.

use crate::{EXIT_SHORT_OF_REQUIREMENT, console, saved};
use clap::Args;
use feedbench_core::{Error, Result};
use feedbench_harness::flags::read_settings_file;
use feedbench_plan::system::System;
use feedbench_report::requirements::{Assessment, Requirement, State};
use feedbench_report::words::listed;
use feedbench_report::{Collection, Entry};
use std::path::{Path, PathBuf};

#[derive(Args, Default)]
pub struct SharedFlags {
    /// A YAML file of a system's rack units, watts, capacity and price; repeat it for several systems
    #[arg(long, value_name = "FILE")]
    system: Vec<PathBuf>,
    /// A YAML file of the cluster's requirements; exit with code 3 if a system misses one
    #[arg(long, value_name = "FILE")]
    requirements: Option<PathBuf>,
}

/// A system with a name describes the results of that `--systemname`; one without, all others.
fn describe_systems(paths: &[PathBuf], collection: &mut Collection) -> Result<()> {
    let mut systems: Vec<System> = Vec::new();
    for path in paths {
        let mut system =
            System::from_file(&read_settings_file("--system", path)?, &path.to_string_lossy())?;
        let stem = path.file_stem().map(|stem| stem.to_string_lossy().into_owned());
        let has_results = |name: &Option<String>| {
            collection.entries.iter().any(|entry| entry.record.systemname == *name)
        };
        if system.goes_by_file_name && !has_results(&system.name) && has_results(&stem) {
            system.name = stem;
        }
        if systems.iter().any(|known| known.name == system.name) {
            return Err(Error::input(format!(
                "{} describes the same results as an earlier --system; give each a name",
                path.display()
            )));
        }
        systems.push(system);
    }
    for entry in &mut collection.entries {
        let named = systems.iter().find(|system| system.name == entry.record.systemname);
        entry.system = named
            .or(systems.iter().find(|system| system.name.is_none()))
            .cloned()
            .unwrap_or_default();
    }
    let is_used = |system: &System| collection.entries.iter().any(|entry| entry.system == *system);
    match systems.iter().zip(paths).find(|(system, _)| !is_used(system)) {
        Some((_, path)) => Err(Error::input(format!(
            "{} describes none of the results; its name must be their --systemname",
            path.display()
        ))),
        None => Ok(()),
    }
}

/// A setting that no result has may be misspelt, which the command line can tell.
fn check_commands(requirement: &Requirement, entries: &[Entry]) -> Result<()> {
    if entries.iter().any(|entry| requirement.is_about(entry)) {
        return Ok(());
    }
    requirement.plain_commands().iter().try_for_each(|command| {
        let words = shlex::split(command).unwrap_or_default();
        super::workflow::check(words.get(1..).unwrap_or_default(), None)
            .map_err(|error| error.within(&requirement.name))
    })
}

impl SharedFlags {
    /// Gives each result its system, and returns the requirements.
    pub fn apply(&self, collection: &mut Collection) -> Result<Vec<Requirement>> {
        describe_systems(&self.system, collection)?;
        let Some(path) = &self.requirements else { return Ok(Vec::new()) };
        let bytes = read_settings_file("--requirements", path)?;
        let checked = feedbench_workloads::requirements(&bytes).and_then(|all| {
            all.iter().try_for_each(|it| check_commands(it, &collection.entries)).map(|()| all)
        });
        checked.map_err(|error| error.within(path.display()))
    }

    /// Replaces the file, unless it is one of the command's inputs or a record.
    pub fn write(&self, path: &Path, text: &str, places: &[PathBuf]) -> Result<()> {
        let is_same = |other: &PathBuf| {
            other
                .canonicalize()
                .is_ok_and(|other| path.canonicalize().is_ok_and(|own| own == other))
        };
        if self.system.iter().chain(&self.requirements).chain(places).any(is_same)
            || path.ends_with(crate::results::RECORD)
            || path.is_file() && saved::read(path, false).is_ok()
        {
            return Err(Error::input(format!(
                "{} is an input or a saved result, and stays unchanged; give another --output",
                path.display()
            )));
        }
        std::fs::write(path, text)
            .map_err(|error| Error::cannot(format!("write {}", path.display()), error))
    }
}

/// Tells what is not met or not shown, and returns the exit code.
pub fn conclude(requirements: &[Assessment]) -> u8 {
    let tell_of = |heading: &str, state: State, word: &str| {
        let of_one = |it: &Assessment| {
            let systems = it.outcomes.iter().filter(|outcome| outcome.state == state);
            let systems: Vec<_> = systems.map(|outcome| &outcome.system).collect();
            (!systems.is_empty()).then(|| format!("{} {word} {}", it.name, listed(&systems)))
        };
        let all: Vec<String> = requirements.iter().filter_map(of_one).collect();
        if !all.is_empty() {
            console::tell(&format!("{heading}: {}.", all.join("; ")));
        }
        all.len()
    };
    tell_of("Not shown", State::NotShown, "for");
    match tell_of("Not met", State::NotMet, "by") {
        0 => 0,
        _ => EXIT_SHORT_OF_REQUIREMENT,
    }
}
