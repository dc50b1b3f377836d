//! The flags of a run on several hosts.

use super::read_settings_file;
use clap::Args;
use feedbench_cluster::Launcher;
use feedbench_core::{Error, Result, units};
use feedbench_plan::hosts::{self, Hosts, Named, Scope};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

/// With it, feedbench tells the processes that it has launched each host's count, or 0.
pub const LAUNCHED_FLAG: &str = "--launched-with-counts";
pub const USUAL_HOST_TIMEOUT: Duration = Duration::from_secs(30);
const SHORTEST_HOST_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Args)]
#[command(next_help_heading = "Several hosts")]
pub struct HostFlags {
    /// Run on these hosts, such as a,b:4; a count is that host's accelerators or ranks
    #[arg(long, value_name = "LIST", num_args = 1.., group = "host_list")]
    hosts: Vec<String>,
    /// Run on the hosts of this file, which has NAME, NAME:4 or NAME slots=4 on each line
    #[arg(long, value_name = "FILE", group = "host_list")]
    hostfile: Option<PathBuf>,
    /// The launcher of Open MPI or MPICH [default: the mpirun installed with feedbench, or on the PATH]
    #[arg(long, value_name = "PROGRAM", requires = "host_list")]
    mpi_bin: Option<PathBuf>,
    /// More arguments for the launcher, in one word, such as "--mca btl tcp,self"
    #[arg(long, value_name = "WORDS", requires = "host_list", allow_hyphen_values = true)]
    mpi_params: Vec<String>,
    /// Let Open MPI run as root
    #[arg(long, requires = "host_list")]
    allow_run_as_root: bool,
    /// Let Open MPI start more processes than a host has slots
    #[arg(long, requires = "host_list")]
    oversubscribe: bool,
    /// shared, or local if each host has storage of its own at that path
    #[arg(long, value_name = "SCOPE", default_value = "shared", value_parser = Scope::from_str)]
    storage_scope: Scope,
    /// Fail when a host is silent this long [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    host_timeout: Option<f64>,
    #[arg(long = &LAUNCHED_FLAG[2..], hide = true, value_delimiter = ',')]
    launched_with_counts: Vec<u64>,
}

/// How the user wants the other hosts to be started.
pub struct Mpirun {
    pub program: PathBuf,
    pub hosts: Vec<Named>,
    pub parameters: Vec<String>,
    pub allow_run_as_root: bool,
    pub oversubscribe: bool,
}

/// On which hosts a command runs.
pub struct Placing {
    pub hosts: Hosts,
    pub timeout: Duration,
    /// If this process has yet to start the others.
    pub mpirun: Option<Mpirun>,
}

/// Returns the `mpirun` that was installed beside this program, if that is a Python environment's or
/// the only one. In a shared folder such as /usr/bin it may not be the one that the user has chosen.
pub fn usual_launcher() -> PathBuf {
    const NAME: &str = "mpirun";
    let beside = std::env::current_exe().map(|own| own.with_file_name(NAME));
    let is_preferred = |path: &PathBuf| {
        let marker = path.parent().map(|bin| bin.with_file_name("pyvenv.cfg"));
        marker.is_some_and(|file| file.exists()) || crate::program::find(NAME).is_err()
    };
    beside.ok().filter(|path| path.is_file() && is_preferred(path)).unwrap_or(NAME.into())
}

/// Only an address of this host can be bound. Nothing is sent.
pub fn is_this_host(name: &str) -> bool {
    std::net::UdpSocket::bind((name, 0)).is_ok()
}

/// Returns the hosts that `--hosts` or `--hostfile` names.
pub fn named_hosts(list: &[String], file: Option<&Path>) -> Result<Vec<Named>> {
    match file {
        Some(path) => hosts::from_file(&read_settings_file("--hostfile", path)?)
            .map_err(|error| error.within(path.display())),
        None if list.is_empty() => Ok(Vec::new()),
        None => hosts::from_list(list).map_err(|error| error.within("--hosts")),
    }
}

impl HostFlags {
    pub fn resolve(self) -> Result<Placing> {
        let timeout = self.host_timeout.map_or(USUAL_HOST_TIMEOUT, Duration::from_secs_f64);
        if timeout < SHORTEST_HOST_TIMEOUT {
            return Err(Error::input("--host-timeout must be at least 2 s"));
        }
        let processes = Launcher::detect().and_then(|launcher| launcher.size).unwrap_or(1);
        let placing = |counts, mpirun| {
            Ok(Placing {
                hosts: Hosts { counts, storage_scope: self.storage_scope },
                timeout,
                mpirun,
            })
        };
        if !self.launched_with_counts.is_empty() {
            let counts = self.launched_with_counts.iter();
            return placing(counts.map(|&count| Some(count).filter(|&n| n > 0)).collect(), None);
        }
        let named = named_hosts(&self.hosts, self.hostfile.as_deref())?;
        if named.is_empty() {
            return placing(vec![None; processes], None);
        }
        if processes > 1 {
            return Err(Error::input(
                "--hosts starts a launcher, and one has started this process; use only one of them",
            ));
        }
        let split = |words: &String| {
            shlex::split(words).ok_or_else(|| Error::input("--mpi-params has an unclosed quote"))
        };
        let parameters: Vec<Vec<String>> =
            self.mpi_params.iter().map(split).collect::<Result<_>>()?;
        let counts = named.iter().map(|host| host.count).collect();
        let mpirun = Mpirun {
            program: self.mpi_bin.unwrap_or_else(usual_launcher),
            hosts: named,
            parameters: parameters.concat(),
            allow_run_as_root: self.allow_run_as_root,
            oversubscribe: self.oversubscribe,
        };
        placing(counts, Some(mpirun))
    }
}
