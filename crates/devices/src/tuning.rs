//! The processors' governor, frequency, turbo and SMT. What the host lacks is an error.

use crate::journal::Journal;
use crate::{refusal, set, setting};
use feedbench_core::{Error, Result, stats};
use feedbench_host::procfs;
use std::path::{Path, PathBuf};

const JOURNAL: &str = "processors";
const SMT: &str = "smt/control";

/// Tests put a folder of their own in its place.
pub(crate) fn cpu_folder() -> PathBuf {
    std::env::var_os("FEEDBENCH_CPU_SYSFS").unwrap_or("/sys/devices/system/cpu".into()).into()
}

fn of_cpu(cpu: usize, name: &str) -> PathBuf {
    cpu_folder().join(format!("cpu{cpu}/cpufreq/{name}"))
}

/// A file of `/sys`, and what it is to hold.
pub struct Change(PathBuf, String);

fn change(path: PathBuf, value: &str) -> Result<Option<Change>> {
    if setting(&path).as_deref() == Some(value) {
        return Ok(None);
    }
    std::fs::File::options().write(true).open(&path).map_err(|error| refusal(&path, &error))?;
    Ok(Some(Change(path, value.into())))
}

pub fn smt_is_on() -> bool {
    setting(cpu_folder().join(SMT)).as_deref() == Some("on")
}

pub fn smt(on: bool) -> Result<Option<Change>> {
    let state = setting(cpu_folder().join(SMT)).unwrap_or("absent".into());
    match state.as_str() {
        "on" | "off" => change(cpu_folder().join(SMT), if on { "on" } else { "off" }),
        "forceoff" | "notsupported" if !on => Ok(None),
        _ => Err(Error::input(format!(
            "this host cannot switch SMT: its control is {state}; leave out --smt"
        ))),
    }
}

/// The file, and the value that means on.
fn turbo_control() -> Option<(PathBuf, &'static str)> {
    let controls = [("intel_pstate/no_turbo", "0"), ("cpufreq/boost", "1")];
    controls
        .into_iter()
        .map(|(name, on)| (cpu_folder().join(name), on))
        .find(|control| control.0.exists())
}

pub fn turbo(on: bool) -> Result<Option<Change>> {
    let (path, when_on) = turbo_control()
        .ok_or_else(|| Error::input("this host has no control of turbo; leave out --turbo"))?;
    change(path, if on == (when_on == "1") { "1" } else { "0" })
}

fn no_scaling() -> Error {
    Error::input("this host has no control of its processors' frequency; leave out --frequency")
}

pub fn governor(cpu: usize, name: &str) -> Result<Option<Change>> {
    let available = setting(of_cpu(cpu, "scaling_available_governors")).ok_or_else(no_scaling)?;
    if !available.split_whitespace().any(|known| known == name) {
        return Err(Error::input(format!("this host has no governor {name}; it has {available}")));
    }
    change(of_cpu(cpu, "scaling_governor"), name)
}

/// By its limits, since `intel_pstate` has no governor for a fixed frequency.
pub fn frequency(cpu: usize, kilohertz: u64) -> Result<Vec<Change>> {
    let [least, most] =
        ["cpuinfo_min_freq", "cpuinfo_max_freq"].map(|name| procfs::number(of_cpu(cpu, name)));
    let (least, most) = least.zip(most).ok_or_else(no_scaling)?;
    let steps =
        setting(of_cpu(cpu, "scaling_available_frequencies")).map(|text| procfs::numbers(&text));
    if !(least..=most).contains(&kilohertz)
        || steps.as_ref().is_some_and(|steps| !steps.contains(&kilohertz))
    {
        let gigahertz = |kilohertz: &u64| (*kilohertz as f64 / 1e6).to_string();
        let range = format!("{} to {}", gigahertz(&least), gigahertz(&most));
        let can =
            steps.map_or(range, |steps| steps.iter().map(gigahertz).collect::<Vec<_>>().join(", "));
        return Err(Error::input(format!(
            "processor {cpu} cannot run at {} GHz, but at {can}",
            gigahertz(&kilohertz)
        )));
    }
    let limits = ["scaling_max_freq", "scaling_min_freq"].into_iter();
    limits
        .filter_map(|name| change(of_cpu(cpu, name), &kilohertz.to_string()).transpose())
        .collect()
}

/// The mean over these processors, where the kernel tells.
pub fn hertz(cpus: &[usize]) -> Option<f64> {
    let each =
        cpus.iter().map(|&cpu| Some(procfs::number(of_cpu(cpu, "scaling_cur_freq"))? as f64 * 1e3));
    stats::mean(&each.collect::<Option<Vec<f64>>>()?)
}

/// How the host is set now, to tell whether earlier points are comparable.
pub fn present() -> Vec<Option<String>> {
    let files =
        ["scaling_governor", "scaling_min_freq", "scaling_max_freq"].map(|name| of_cpu(0, name));
    let files = files
        .into_iter()
        .chain([cpu_folder().join(SMT)])
        .chain(turbo_control().map(|control| control.0));
    files.map(setting).collect()
}

fn undo(path: &str, before: &str) -> Result<String> {
    let name = Path::new(path)
        .strip_prefix(cpu_folder())
        .map_err(|_| Error::input(format!("{path} is not a CPU setting")))?;
    set(path, before).map(|()| format!("{} to {before}", name.display()))
}

/// After a kill.
pub fn restore(dry_run: bool, done: &mut Vec<String>) -> Result<()> {
    Journal::undo(JOURNAL, dry_run, done, |path, before| {
        if dry_run { Ok(format!("{path} to {before}")) } else { undo(path, before) }
    })
}

pub fn has_changes() -> bool {
    Journal::has_changes(JOURNAL)
}

/// Undoes its changes when dropped.
#[derive(Default)]
pub struct Tuner(Option<Journal>);

impl Tuner {
    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        for Change(path, value) in changes {
            let journal = match &mut self.0 {
                Some(journal) => journal,
                none => none.insert(Journal::open(JOURNAL)?),
            };
            journal.note(&path.to_string_lossy(), &setting(&path).unwrap_or_default())?;
            set(&path, &value)?;
            // The kernel takes a moment to apply a limit of frequency.
            let holds = |tries| {
                std::thread::sleep(std::time::Duration::from_millis(tries));
                setting(&path).as_deref() == Some(&value)
            };
            if !(0..20).any(holds) {
                return Err(Error::failed(format!(
                    "{} did not take the value {value}",
                    path.display()
                )));
            }
        }
        Ok(())
    }

    pub fn restore(&mut self) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), |journal| journal.undo_all(false, &mut Vec::new(), undo))
    }
}

impl Drop for Tuner {
    fn drop(&mut self) {
        let _ = self.restore();
    }
}
