//! One Python process that runs `loader.py`.

use feedbench_core::{Error, Result};
use feedbench_io::Waker;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// PyTorch's, in the first reply.
    pub version: Option<String>,
    /// For an epoch. Other replies are batches.
    pub is_ready: bool,
    pub read_bytes: u64,
    pub files: u64,
    pub cpu_nanos: u64,
    error: Option<String>,
}

pub struct Process {
    child: Child,
    requests: ChildStdin,
    replies: crossbeam_channel::Receiver<Reply>,
    /// Of the reactor that waits for its batches.
    waker: Arc<OnceLock<Waker>>,
    python: PathBuf,
    log: PathBuf,
}

impl Process {
    /// `folder` holds the script, and takes whatever the process leaves behind.
    pub fn start(python: &Path, folder: &Path, number: u64) -> Result<Self> {
        let log = folder.join(format!("{number}.log"));
        let start = || {
            let mut child = Command::new(python)
                .arg(folder.join(super::SCRIPT_NAME))
                .env("TMPDIR", folder)
                // Ctrl-C is feedbench's to handle, and the workers can be ended as one.
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(std::fs::File::create(&log)?)
                .spawn()?;
            let (requests, output) = child.stdin.take().zip(child.stdout.take()).expect("piped");
            let (sender, replies) = crossbeam_channel::unbounded();
            let waker = Arc::new(OnceLock::new());
            let python = python.into();
            let log = log.clone();
            let process = Self { child, requests, replies, waker: waker.clone(), python, log };
            std::thread::Builder::new().name("pytorch".into()).spawn(move || {
                // A wrapper or a site's start-up file may print before the script begins.
                let lines = BufReader::new(output).split(b'\n').map_while(std::io::Result::ok);
                for reply in lines.filter_map(|line| serde_json::from_slice(&line).ok()) {
                    let _ = sender.send(reply);
                    waker.get().map(Waker::wake);
                }
                drop(sender);
                waker.get().map(Waker::wake);
            })?;
            Ok(process)
        };
        start().map_err(|error: std::io::Error| {
            Error::input(format!(
                "cannot start {}: {error}; give --python an interpreter that has PyTorch",
                python.display()
            ))
        })
    }

    pub fn wake_with(&self, waker: Waker) {
        let _ = self.waker.set(waker);
    }

    pub fn ask(&self, request: &[u8]) -> Result<()> {
        (&self.requests).write_all(request).map_err(|_| self.death())
    }

    pub fn reply_within(&self, time: Duration) -> Result<Option<Reply>> {
        match self.replies.recv_timeout(time) {
            Ok(Reply { error: Some(error), .. }) => Err(Error::failed(error)),
            Ok(reply) => Ok(Some(reply)),
            Err(error) if error.is_timeout() => Ok(None),
            Err(_) => Err(self.death()),
        }
    }

    pub fn await_end(&self, deadline: Instant) {
        while self.replies.recv_deadline(deadline).is_ok() {}
    }

    fn death(&self) -> Error {
        let log = std::fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        // A traceback ends in its cause.
        let mut lines = log.lines().filter(|line| !line.trim().is_empty());
        let cause = lines.clone().rfind(|line| line.contains("Error: ")).or(lines.next_back());
        let python = self.python.display();
        Error::failed(format!("{python} ended: {}", cause.unwrap_or("it gave no reason")))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Until the child is waited for, no other group can have its number.
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}
