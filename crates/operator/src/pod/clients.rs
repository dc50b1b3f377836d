//! Several clients: each pod runs an sshd without root, through which the first one's mpirun reaches it.
//!
//! One key, made for this Job, is every pod's host key and the only one that may log in.

use super::LOOK_INTERVAL;
use crate::log;
use clap::Args;
use feedbench_core::{Error, Result};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Not `FEEDBENCH_…`, which mpirun would pass on.
pub const KEY_VARIABLE: &str = "BENCHMARK_SSH_KEY";
const PORT: u16 = 2222;
/// The same in every pod, on a volume of its own.
const FOLDER: &str = "/tmp/feedbench-ssh";
/// For the other pods to be scheduled, and their image pulled.
const GATHERING_TIME: Duration = Duration::from_secs(15 * 60);
const AT_ONCE: usize = 32;

#[derive(Args)]
#[group(id = "several")]
pub struct Flags {
    #[arg(long, requires_all = ["job", "service"])]
    clients: Option<usize>,
    #[arg(long)]
    job: Option<String>,
    #[arg(long)]
    service: Option<String>,
}

pub struct Clients {
    hosts: Vec<String>,
    is_first: bool,
    server: std::cell::RefCell<Child>,
}

fn path(name: &str) -> PathBuf {
    Path::new(FOLDER).join(name)
}

fn write(name: &str, text: &str) -> Result<()> {
    let file = std::fs::create_dir_all(FOLDER).and_then(|()| {
        std::fs::File::options().write(true).create_new(true).mode(0o600).open(path(name))
    });
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| Error::cannot(format!("write {}", path(name).display()), error))
}

fn configure() -> Result<()> {
    write(
        "key",
        &std::env::var(KEY_VARIABLE)
            .map_err(|error| Error::cannot(format!("read {KEY_VARIABLE}"), error))?,
    )?;
    let derived = Command::new("ssh-keygen")
        .arg("-yf")
        .arg(path("key"))
        .output()
        .map_err(|error| Error::cannot("run ssh-keygen", error))?;
    if !derived.status.success() {
        let said = String::from_utf8_lossy(&derived.stderr);
        return Err(Error::failed(format!(
            "ssh-keygen failed: {}. Several clients need a user that the image knows.",
            said.trim()
        )));
    }
    let public = String::from_utf8_lossy(&derived.stdout);
    write("authorized", &public)?;
    write("known", &format!("* {public}"))?;
    // A session gets nothing of the pod's environment.
    let search_path = std::env::var("PATH").unwrap_or_default();
    write(
        "server",
        &format!(
            "Port {PORT}\nHostKey {FOLDER}/key\nAuthorizedKeysFile {FOLDER}/authorized\nAuthenticationMethods publickey\n\
             DisableForwarding yes\nStrictModes no\nUsePAM no\nPidFile none\nLogLevel ERROR\nSetEnv \"PATH={search_path}\"\n"
        ),
    )?;
    write(
        "client",
        &format!(
            "Port {PORT}\nIdentityFile {FOLDER}/key\nIdentitiesOnly yes\nUserKnownHostsFile {FOLDER}/known\nStrictHostKeyChecking yes\n\
             UpdateHostKeys no\nBatchMode yes\nConnectTimeout 10\nServerAliveInterval 15\nLogLevel ERROR\n"
        ),
    )
}

/// Returns those on which it failed, with what ssh said.
fn on_each(hosts: &[String], command: &str) -> Vec<(String, String)> {
    let start = |host: &String| {
        let mut ssh = Command::new("ssh");
        ssh.arg("-F")
            .arg(path("client"))
            .args([host, command])
            .stdin(Stdio::null())
            .stderr(Stdio::piped());
        (host.clone(), ssh.spawn())
    };
    let end = |(host, child): (String, std::io::Result<Child>)| match child
        .and_then(Child::wait_with_output)
    {
        Ok(ended) if ended.status.success() => None,
        Ok(ended) => Some((host, String::from_utf8_lossy(&ended.stderr).trim().into())),
        Err(error) => Some((host, format!("cannot run ssh: {error}"))),
    };
    hosts
        .chunks(AT_ONCE)
        .flat_map(|some| some.iter().map(start).collect::<Vec<_>>().into_iter().filter_map(end))
        .collect()
}

impl Clients {
    /// `None` for a single client.
    pub fn start(flags: &Flags) -> Result<Option<Self>> {
        let Flags { clients: Some(count), job: Some(job), service: Some(service) } = flags else {
            return Ok(None);
        };
        configure()?;
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.args(["-D", "-e", "-f"])
            .arg(path("server"))
            .env_remove(KEY_VARIABLE)
            .stdin(Stdio::null());
        let server = feedbench_host::child::end_with_us(&mut sshd)
            .spawn()
            .map_err(|error| Error::cannot("run sshd", error))?;
        let index = std::env::var("JOB_COMPLETION_INDEX")
            .map_err(|error| Error::cannot("read JOB_COMPLETION_INDEX", error))?;
        let hosts = (0..*count).map(|index| format!("{job}-{index}.{service}")).collect();
        Ok(Some(Self { hosts, is_first: index == "0", server: server.into() }))
    }

    pub fn is_first(&self) -> bool {
        self.is_first
    }

    fn pause(&self, time: Duration, signalled: &AtomicBool) -> Result<()> {
        std::thread::sleep(time);
        if let Ok(Some(status)) = self.server.borrow_mut().try_wait() {
            return Err(Error::failed(format!("sshd ended with {status}")));
        }
        if signalled.load(Ordering::Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// Until the first pod says that the run has ended.
    pub fn serve(&self, signalled: &AtomicBool) -> Result<()> {
        log(format!("serving {}, whose log has the run", self.hosts[0]));
        while !path("done").exists() {
            match self.pause(LOOK_INTERVAL, signalled) {
                Err(_) if signalled.load(Ordering::Relaxed) => break,
                paused => paused?,
            }
        }
        // So that the command which said so can end.
        std::thread::sleep(10 * LOOK_INTERVAL);
        Ok(())
    }

    /// Waits until every pod can be reached.
    pub fn gather(&self, signalled: &AtomicBool) -> Result<()> {
        let began = Instant::now();
        let mut missing = self.hosts.clone();
        let mut told = 0;
        loop {
            let failed = on_each(&missing, "true");
            let Some((host, why)) = failed.first() else { return Ok(()) };
            if began.elapsed() > GATHERING_TIME {
                return Err(Error::failed(format!(
                    "{host} did not come up in 15 minutes; each client needs a node of its own. {why}"
                )));
            }
            if std::mem::replace(&mut told, failed.len()) != failed.len() {
                log(format!("waiting for {told} of {} clients: {why}", self.hosts.len()));
            }
            missing = failed.into_iter().map(|failure| failure.0).collect();
            self.pause(10 * LOOK_INTERVAL, signalled)?;
        }
    }

    /// One that can no longer be reached.
    pub fn lost(&self) -> Option<String> {
        on_each(&self.hosts[1..], "true").into_iter().next().map(|failure| failure.0)
    }

    /// Has feedbench start mpirun on all pods.
    pub fn spread(&self, feedbench: &mut Command) {
        let agent = format!("ssh -F {FOLDER}/client");
        feedbench.arg(format!("--hosts={}", self.hosts.join(",")));
        // By the names of Open MPI 4 and 5.
        feedbench.envs([("OMPI_MCA_plm_rsh_agent", &agent), ("PRTE_MCA_plm_ssh_agent", &agent)]);
        let switches = [
            "OMPI_MCA_orte_keep_fqdn_hostnames",
            "PRTE_MCA_prte_keep_fqdn_hostnames",
            "OMPI_MCA_plm_rsh_no_tree_spawn",
            "PRTE_MCA_plm_ssh_no_tree_spawn",
        ];
        feedbench.envs(switches.map(|name| (name, "1")));
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        if self.is_first {
            on_each(&self.hosts[1..], &format!("touch {FOLDER}/done"));
        }
        let server = self.server.get_mut();
        let _ = server.kill().and_then(|()| server.wait());
    }
}
