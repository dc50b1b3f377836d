//! The hosts that steps run on: this one, and targets over SSH.

mod files;
mod login;
mod ssh;
mod tether;

pub use login::Login;
pub use ssh::answer_prompt;

use crc_fast::{CrcAlgorithm, Digest};
use feedbench_core::suggest::shell_word;
use feedbench_core::{Error, Result};
use ssh::Connection;
use std::fs::File;
use std::process::Command;
use std::time::{Duration, Instant};

/// Is called often during a wait. An error ends it.
pub type Watch<'a> = &'a dyn Fn() -> Result<()>;

const VERSION: &str = concat!("feedbench ", env!("CARGO_PKG_VERSION"));
/// ssh's own exit code.
const SSH_FAILED: i32 = 255;

pub enum Ending {
    Code(i32),
    /// With what ssh said.
    Lost(String),
}

#[derive(Default)]
pub struct Target {
    /// `None` for this host.
    login: Option<Login>,
    connection: Option<Connection>,
    cache: Option<String>,
    binary: Option<String>,
}

pub struct Targets(Vec<Target>);

impl Targets {
    pub fn new(logins: &[Login]) -> Self {
        let remote =
            logins.iter().map(|login| Target { login: Some(login.clone()), ..Target::default() });
        Self(remote.chain([Target::default()]).collect())
    }

    fn place_of(&self, name: &str) -> usize {
        self.0
            .iter()
            .position(|target| target.login.as_ref().is_none_or(|login| login.name == name))
            .expect("this host is the last")
    }

    /// Connects, if it is not connected.
    pub fn reach(&mut self, name: &str, watch: Watch) -> Result<&mut Target> {
        let place = self.place_of(name);
        if let (false, Some(login)) = (self.0[place].is_connected(), self.0[place].login.clone()) {
            let via = login.via.as_ref().map(|via| self.reach(via, watch)).transpose()?;
            let connection =
                Connection::open(&login, via.and_then(|via| via.connection.as_ref()), watch)?;
            // After a reboot, the binary may be gone.
            self.0[place] =
                Target { login: Some(login), connection: Some(connection), ..Target::default() };
        }
        Ok(&mut self.0[place])
    }

    /// Whether a new connection can run a command.
    pub fn answers(&mut self, name: &str, watch: Watch) -> Result<()> {
        let place = self.place_of(name);
        if self.0[place].login.is_none() {
            return Err(Error::input(
                "there is no target to wait for; the configuration names no transport",
            ));
        }
        self.0[place].connection = None;
        self.reach(name, watch)?.ask(":", watch).map(drop)
    }

    /// Those on which this run has made a folder, and that are still there.
    pub fn used(&self) -> impl Iterator<Item = (&Target, &str)> {
        self.0.iter().filter_map(|target| Some((target, target.cache.as_deref()?)))
    }
}

impl Target {
    pub fn is_here(&self) -> bool {
        self.login.is_none()
    }

    fn is_connected(&mut self) -> bool {
        self.connection.as_mut().is_some_and(Connection::is_alive)
    }

    fn shell(&self) -> Command {
        self.connection
            .as_ref()
            .map_or_else(|| Command::new("/bin/sh"), |connection| connection.command("exec sh"))
    }

    fn shell_with(&self, code: &str) -> Command {
        self.connection.as_ref().map_or_else(
            || {
                let mut shell = Command::new("/bin/sh");
                shell.args(["-c", code]);
                shell
            },
            |connection| connection.command(&format!("exec sh -c {}", shell_word(code))),
        )
    }

    /// `body` is shell code whose last command is the one to run.
    pub fn run(
        &mut self,
        body: &str,
        sink: &mut dyn FnMut(&[u8]) -> Result<()>,
        watch: Watch,
    ) -> Result<Ending> {
        let code = tether::run(
            self.shell(),
            body,
            self.login.as_ref().map(|login| login.lost_after),
            sink,
            watch,
        )?;
        if let Some(connection) = self.connection.as_mut().filter(|_| code == SSH_FAILED) {
            // A command may exit with that code too. The connection ends a moment after its clients.
            let began = Instant::now();
            while began.elapsed() < Duration::from_millis(300) {
                if !connection.is_alive() {
                    return Ok(Ending::Lost(connection.complaint()));
                }
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        Ok(Ending::Code(code))
    }

    /// A folder of a target's for what feedbench needs there.
    pub fn cache(&mut self, watch: Watch) -> Result<String> {
        if self.cache.is_none() {
            self.cache =
                Some(self.ask(r#"printf %s "${XDG_CACHE_HOME:-$HOME/.cache}/feedbench""#, watch)?);
        }
        Ok(self.cache.clone().unwrap_or_default())
    }

    /// The path of a feedbench there.
    pub fn binary(&mut self, watch: Watch) -> Result<String> {
        if self.binary.is_none() {
            let own = || {
                std::env::current_exe()
                    .map(|path| path.to_string_lossy().into())
                    .map_err(|error| Error::cannot("find feedbench", error))
            };
            self.binary = Some(match &self.login {
                None => own()?,
                Some(Login { binary: Some(path), .. }) => path.clone(),
                Some(_) => self.find_or_copy(watch)?,
            });
        }
        Ok(self.binary.clone().unwrap_or_default())
    }

    fn find_or_copy(&mut self, watch: Watch) -> Result<String> {
        let installed = self.ask(
            &format!("[ \"$(feedbench --version 2>&1)\" != '{VERSION}' ] || command -v feedbench"),
            watch,
        )?;
        if !installed.is_empty() {
            return Ok(installed);
        }
        let open = || File::open("/proc/self/exe");
        let unreadable = |error| Error::cannot("read feedbench's own binary", error);
        let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
        let len = open()
            .and_then(|mut file| std::io::copy(&mut file, &mut digest))
            .map_err(unreadable)?;
        let path = format!("{}/{:016x}/feedbench", self.cache(watch)?, digest.finalize());
        let version = |target: &Self| {
            target.ask(&format!("{} --version 2>&1 || :", shell_word(&path)), watch)
        };
        if version(self)? != VERSION {
            self.write(&path, (open().map_err(unreadable)?, len), watch)?;
        }
        match version(self)? {
            found if found == VERSION => Ok(path),
            found => Err(Error::failed(format!(
                "this feedbench does not run on the target: {found}\nBuild one for it, and name that as binary in the transport."
            ))),
        }
    }
}
