//! Runs the real binary, in a folder of its own.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Generous: it only keeps a broken test from waiting for ever.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Runs a program that must succeed, and returns what it printed.
#[track_caller]
pub fn run_tool(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

pub struct Feedbench {
    binary: PathBuf,
    home: TempDir,
    /// A command that runs its arguments, such as `setpriv …`.
    launcher: Vec<String>,
}

impl Feedbench {
    /// The working folder is made in `parent`.
    pub fn new(binary: impl Into<PathBuf>, parent: impl AsRef<Path>) -> Self {
        let home = tempfile::Builder::new().prefix("feedbench-test-").tempdir_in(parent).unwrap();
        Self { binary: binary.into(), home, launcher: Vec::new() }
    }

    pub fn launch_with<S: Into<String>>(&mut self, launcher: impl IntoIterator<Item = S>) {
        self.launcher = launcher.into_iter().map(Into::into).collect();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Arguments are split at white space.
    pub fn command(&self, arguments: &str) -> Command {
        let mut words = self.launcher.iter().map(PathBuf::from).chain([self.binary.clone()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(arguments.split_whitespace()).current_dir(self.home.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Ended {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs a command that must succeed, with `--json`.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> Ended {
        let ended = self.run(&format!("{arguments} --json"));
        assert_eq!(ended.code, Some(0), "{}", ended.stderr);
        ended
    }

    /// Starts a command, and sends it `signal` as soon as `ready` holds.
    pub fn signal_when(&self, arguments: &str, signal: Signal, ready: impl Fn() -> bool) -> Ended {
        self.meddle_when(arguments, ready, |pid| kill_process(pid, signal).unwrap())
    }

    /// Starts a command, and calls `meddle` as soon as `ready` holds.
    pub fn meddle_when(
        &self,
        arguments: &str,
        ready: impl Fn() -> bool,
        meddle: impl FnOnce(Pid),
    ) -> Ended {
        let mut child = self.command(arguments).spawn().unwrap();
        wait_until(&mut child, ready);
        meddle(Pid::from_child(&child));
        child.wait_with_output().unwrap().into()
    }
}

fn wait_until(child: &mut Child, ready: impl Fn() -> bool) {
    let began = Instant::now();
    while !ready() {
        if child.try_wait().unwrap().is_some() || began.elapsed() > LONGEST_WAIT {
            let _ = child.kill();
            panic!("the command ended or hung before the moment that the test waits for");
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Null unless standard output was JSON.
    pub json: Value,
}

impl From<Output> for Ended {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|b| String::from_utf8_lossy(&b).into_owned());
        let json = serde_json::from_str(&stdout).unwrap_or_default();
        Self { code: output.status.code(), stdout, stderr, json }
    }
}

impl Ended {
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let metrics = &self.json["metrics"];
        metrics[name].as_f64().unwrap_or_else(|| panic!("no {name} in {metrics}\n{}", self.stderr))
    }

    pub fn warns(&self, code: &str) -> bool {
        self.json["warnings"]
            .as_array()
            .is_some_and(|all| all.iter().any(|one| one["code"] == code))
    }

    /// Asserts the exit code, and that the error holds each of `parts`.
    #[track_caller]
    pub fn assert_error(&self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        for part in parts {
            assert!(self.stderr.contains(part), "'{part}' is not in: {}", self.stderr);
        }
    }

    #[track_caller]
    pub fn assert_near(&self, name: &str, expected: f64, tolerance: f64) {
        let found = self.metric(name);
        assert!((found / expected - 1.0).abs() <= tolerance, "{name} is {found}, not {expected}");
    }
}
