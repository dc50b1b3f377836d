//! `doctor --hosts`: what a run on several hosts needs, checked on each through ssh.
//!
//! It does not go through MPI, whose launcher says little when one host of many is wrong.

use super::child::{Answer, Running};
use feedbench_core::record::{Diagnosis, Health};
use feedbench_core::suggest::shell_word;
use feedbench_core::{Error, Result};
use feedbench_harness::flags::{is_this_host, usual_launcher};
use feedbench_harness::owned::{MARKER, Marker, OwnedFolder, scratch_name};
use feedbench_harness::volume::{Volume, require_folder};
use feedbench_harness::{Job, program};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

const HOSTS_AT_ONCE: usize = 32;
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A host prints these before its record. A login may print other lines before them.
const LOGGED_IN: &str = "feedbench:logged-in";
const HAS_LAUNCHER: &str = "feedbench:has-launcher";
const SEES_TOKEN: &str = "feedbench:sees-token";
const RECORD_FOLLOWS: &str = "feedbench:record";

/// The part of a record that every version of `doctor` has.
#[derive(Deserialize)]
struct Findings {
    version: String,
    diagnoses: Vec<Diagnosis>,
}

struct Questions {
    program: PathBuf,
    launcher: Option<PathBuf>,
    folder: Option<PathBuf>,
    /// A file that this host has just written in the folder.
    token: Option<PathBuf>,
}

fn start_on(host: &str, script: &str) -> io::Result<Running> {
    // A launcher needs no ssh to the host that it runs on.
    if is_this_host(host) {
        return Running::start(Command::new("sh").args(["-c", script]));
    }
    let options = ["-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "--"];
    Running::start(Command::new("ssh").args(options).args([host, script]))
}

impl Questions {
    /// In words that every login shell takes.
    fn script(&self) -> String {
        let word = |path: &PathBuf| shell_word(&path.to_string_lossy()).to_string();
        let mut script = format!("echo {LOGGED_IN}; ");
        for (path, sign) in [(&self.launcher, HAS_LAUNCHER), (&self.token, SEES_TOKEN)] {
            script.extend(path.as_ref().map(|it| format!("test -e {} && echo {sign}; ", word(it))));
        }
        let folder = self.folder.as_ref().map(word).unwrap_or_default();
        format!("{script}echo {RECORD_FOLLOWS}; {} doctor --json {folder}", word(&self.program))
    }

    fn judge(&self, host: &str, Answer { code, printed, complaint }: Answer) -> Vec<Diagnosis> {
        let unusable = |finding: String, remedy: &str| Diagnosis::unusable(host, finding, remedy);
        if !printed.contains(LOGGED_IN) {
            let remedy = "ssh must log in to every host without a question. Set up a key, and accept \
                          each host's key once.";
            return vec![unusable(format!("ssh failed: {complaint}"), remedy)];
        }
        let install =
            "Install the same feedbench at the same path on every host, or in a shared folder.";
        let record = printed.split_once(RECORD_FOLLOWS).map_or("", |(_, record)| record);
        let Ok(found) = serde_json::from_str::<Findings>(record) else {
            let finding = format!("{} did not answer: {complaint}", self.program.display());
            let remedy = if code.is_some() { install } else { "Check that host's mounts." };
            return vec![unusable(finding, remedy)];
        };
        let mut troubles = Vec::new();
        if found.version != VERSION {
            let finding =
                format!("it has feedbench {}, and this host has {VERSION}", found.version);
            troubles.push(unusable(finding, install));
        }
        if let Some(launcher) = self.launcher.as_ref().filter(|_| !printed.contains(HAS_LAUNCHER)) {
            let remedy = "Install the same MPI at the same path on every host.";
            troubles.push(unusable(format!("it has no {}", launcher.display()), remedy));
        }
        let has_folder = found.diagnoses.iter().all(|it| it.health != Health::Unusable);
        if self.token.is_some() && has_folder && !printed.contains(SEES_TOKEN) {
            let finding = "the folder does not show what this host wrote there";
            let remedy = "Mount the same storage on all hosts, or give --storage-scope local.";
            troubles.push(unusable(finding.into(), remedy));
        }
        let of_host = |it: Diagnosis| Diagnosis {
            subject: host.into(),
            finding: format!("{}: {}", it.subject, it.finding),
            ..it
        };
        troubles.extend(
            found.diagnoses.into_iter().filter(|it| it.health != Health::Good).map(of_host),
        );
        let folder = match (&self.folder, &self.token) {
            (None, _) => "",
            (_, None) => ", the folder",
            _ => ", the same folder",
        };
        let fine =
            Diagnosis::good(host, format!("it has feedbench {VERSION}{folder} and ample limits"));
        if troubles.is_empty() { vec![fine] } else { troubles }
    }

    fn ask(&self, hosts: &[String], job: &mut Job) -> Result<()> {
        let failed = |error| Error::cannot("run ssh", error);
        let script = self.script();
        for group in hosts.chunks(HOSTS_AT_ONCE) {
            let visits = group.iter().map(|host| start_on(host, &script));
            let mut visits = visits.collect::<io::Result<Vec<_>>>().map_err(failed)?;
            Running::wait_for_all(&mut visits, job)?;
            for (host, visit) in group.iter().zip(visits) {
                job.record.diagnoses.extend(self.judge(host, visit.answer().map_err(failed)?));
            }
        }
        Ok(())
    }
}

/// The hosts, and how a run would be started on them.
#[derive(Serialize, Deserialize)]
pub struct Cluster {
    pub hosts: Vec<String>,
    pub launcher: Option<String>,
    pub is_storage_shared: bool,
}

pub fn examine(cluster: &Cluster, folder: Option<&Path>, job: &mut Job) -> Result<()> {
    let Cluster { hosts, launcher, is_storage_shared } = cluster;
    let name = launcher.clone().unwrap_or_else(|| usual_launcher().to_string_lossy().into());
    let launcher = program::find(&name).ok();
    job.record.diagnoses.push(match &launcher {
        Some(path) => Diagnosis::good("MPI launcher", path.display().to_string()),
        None => Diagnosis::unusable(
            "MPI launcher",
            format!("there is no {name}"),
            "Install feedbench's wheel with its extra `mpi`, load your site's MPI, or give --mpi-bin.",
        ),
    });
    let folder = folder.map(std::path::absolute).transpose();
    let folder = folder.map_err(|error| Error::cannot("find the folder", error))?;
    let create = |folder: &PathBuf| {
        require_folder(folder)?;
        let path = folder.join(scratch_name("token"));
        OwnedFolder::create(&Volume::Mounted, &path, &Marker::scratch(), job)
    };
    let token = folder
        .as_ref()
        .filter(|_| *is_storage_shared)
        .map(create)
        .transpose()
        .unwrap_or_else(|error| {
            let finding = format!("not checked, since this host cannot write there: {error}");
            let remedy = "Run doctor on a host that has the storage mounted.";
            job.record.diagnoses.push(Diagnosis::good("sharing", finding).limited_if(true, remedy));
            None
        });
    job.begin_stage("asking the hosts");
    let asked = std::env::current_exe()
        .map_err(|error| Error::cannot("find this program", error))
        .and_then(|program| {
            let token = token.as_ref().map(|token| token.path.join(MARKER));
            Questions { program, launcher, folder, token }.ask(hosts, job)
        });
    asked.and(token.map_or(Ok(()), |token| token.remove(job, false).map(drop)))
}
