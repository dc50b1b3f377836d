//! One connection of OpenSSH's, which all commands for a target share.

use super::{Login, Watch};
use feedbench_core::suggest::shell_word;
use feedbench_core::{Error, Result};
use feedbench_host::child::{end_with_us, in_own_session};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// For the feedbench that ssh starts to ask.
const ANSWERS: [&str; 2] = ["FEEDBENCH_ASKPASS_PASSWORD", "FEEDBENCH_ASKPASS_PASSPHRASE"];
/// A socket's path has at most 107 bytes, and ssh adds to it.
const LONGEST_FOLDER: usize = 50;
const LOOK_INTERVAL: Duration = Duration::from_millis(5);

/// If ssh started this process to answer a prompt, answers it, and returns the exit code.
pub fn answer_prompt() -> Option<u8> {
    let [password, passphrase] = ANSWERS.map(|name| std::env::var(name).ok());
    password.as_ref().or(passphrase.as_ref())?;
    // The ssh for a jump host asks here too, and must not get the target's password. Ours leads its session.
    let is_ours = rustix::process::getsid(None).ok() == rustix::process::getppid();
    let is_for_key =
        std::env::args().nth(1).is_some_and(|prompt| prompt.starts_with("Enter passphrase"));
    let answer = if is_for_key { passphrase.or(password) } else { password.filter(|_| is_ours) };
    Some(answer.map(|answer| println!("{answer}")).is_none().into())
}

fn cannot_start(error: std::io::Error) -> Error {
    Error::cannot("run ssh, which a transport needs", error)
}

pub struct Connection {
    master: Child,
    folder: TempDir,
}

impl Connection {
    pub fn open(login: &Login, via: Option<&Self>, watch: Watch) -> Result<Self> {
        let usual = std::env::temp_dir();
        let fits = usual
            .to_str()
            .is_some_and(|path| path.len() <= LONGEST_FOLDER && shell_word(path) == path);
        let folder = tempfile::tempdir_in(if fits { usual } else { "/tmp".into() })
            .map_err(|error| Error::cannot("make a temporary folder", error))?;
        let log = std::fs::File::create(folder.path().join("log"))
            .map_err(|error| Error::cannot("write a temporary file", error))?;
        let mut ssh = Command::new("ssh");
        let socket = folder.path().join("socket");
        ssh.args(login.options.iter().flat_map(|option| ["-o", option])).stdin(Stdio::null());
        ssh.args(["-M", "-N", "-o", "ControlPersist=no", "-o", "ClearAllForwardings=yes", "-S"])
            .arg(&socket);
        if let Some(via) = via {
            let options = via.client_options().map(|word| shell_word(&word)).join(" ");
            ssh.args(["-o", &format!("ProxyCommand=ssh {options} -W '[%h]:%p' jump")]);
        }
        if login.password.is_some() || login.passphrase.is_some() {
            let answers = [login.password.clone(), login.passphrase.clone()];
            ssh.envs(
                ANSWERS.into_iter().zip(answers).filter_map(|(name, value)| Some((name, value?))),
            );
            ssh.env("SSH_ASKPASS", std::env::current_exe().map_err(cannot_start)?)
                .env("SSH_ASKPASS_REQUIRE", "force");
            // Before OpenSSH 8.4, it asks only where there seems to be a display.
            ssh.env("DISPLAY", std::env::var_os("DISPLAY").unwrap_or("none".into()));
        }
        ssh.args(["--", &login.hostname]).stdout(Stdio::null()).stderr(log);
        let master = in_own_session(end_with_us(&mut ssh)).spawn().map_err(cannot_start)?;
        let mut connection = Self { master, folder };
        let began = Instant::now();
        // The socket appears once it has logged in.
        while !socket.exists() {
            if !connection.is_alive() || began.elapsed() > login.patience {
                return Err(connection.refusal(login));
            }
            watch()?;
            std::thread::sleep(LOOK_INTERVAL);
        }
        Ok(connection)
    }

    /// The last that ssh said.
    pub fn complaint(&self) -> String {
        let said = std::fs::read(self.folder.path().join("log")).unwrap_or_default();
        let said = String::from_utf8_lossy(&said);
        let lines: Vec<&str> =
            said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        lines[lines.len().saturating_sub(2)..].join(" ")
    }

    fn refusal(&self, login: &Login) -> Error {
        let said = Some(self.complaint())
            .filter(|said| !said.is_empty())
            .unwrap_or("it did not answer in time".into());
        let advice = match said.contains("host key is known") {
            true => {
                " Check its key once with ssh, or set accept_new_host_key = true in the transport."
            }
            false => "",
        };
        Error::failed(format!(
            "cannot connect to {} of the transport {}: {said}{advice}",
            login.hostname, login.name
        ))
    }

    pub fn is_alive(&mut self) -> bool {
        self.master.try_wait().is_ok_and(|status| status.is_none())
    }

    fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// With that ProxyCommand, ssh cannot fall back on a connection of its own.
    fn client_options(&self) -> [String; 7] {
        [
            "-F",
            "/dev/null",
            "-o",
            "ProxyCommand=false",
            "-T",
            "-S",
            &self.socket().to_string_lossy(),
        ]
        .map(String::from)
    }

    /// The user's login shell gets `line`.
    pub fn command(&self, line: &str) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(self.client_options()).args(["target", line]);
        ssh
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Both fail only if it is gone already.
        let _ = self.master.kill();
        let _ = self.master.wait();
    }
}
