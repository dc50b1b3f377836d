//! Runs an outside program to its end, showing progress and listening for signals.

use crate::Job;
use feedbench_core::clock::{self, SECOND};
use feedbench_core::stats::ratio;
use feedbench_core::suggest::shell_word;
use feedbench_core::{Error, Result};
use feedbench_host::child::end_with_us;
use feedbench_host::usage;
use feedbench_io::reactor::Totals;
use rustix::process::{Pid, Signal, kill_process};
use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

const LOOK_INTERVAL: Duration = Duration::from_millis(20);
const LARGEST_OUTPUT_BYTES: u64 = 64 << 20;
const LINES_QUOTED: usize = 6;

pub fn find(name: &str) -> Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let found =
        std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.ok_or_else(|| {
        Error::input(format!("{name} is not on the PATH; install it, or do without it"))
    })
}

/// An interrupt lets it shut its controllers down.
fn end(child: &mut Child) {
    let _ = kill_process(Pid::from_child(child), Signal::INT);
    let give_up_at = clock::now() + 3 * SECOND;
    while child.try_wait().is_ok_and(|status| status.is_none()) && clock::now() < give_up_at {
        std::thread::sleep(LOOK_INTERVAL);
    }
    let _ = child.kill();
}

pub struct Call<'a> {
    pub name: &'a str,
    pub arguments: Vec<String>,
    /// How long it should take, where that is known.
    pub seconds: Option<f64>,
    /// How much longer it may take; without a known length, how long it may print nothing.
    pub patience_seconds: f64,
}

impl Call<'_> {
    pub fn shown(&self) -> String {
        self.arguments
            .iter()
            .fold(self.name.into(), |line, word| format!("{line} {}", shell_word(word)))
    }

    fn wait(
        &self,
        child: &mut Child,
        log: &File,
        job: &mut Job,
        mut look: impl FnMut(f64),
    ) -> Result<ExitStatus> {
        let began = clock::now();
        let mut printed = 0;
        let mut due = 0.0;
        loop {
            let seconds = clock::seconds(clock::now() - began);
            if let Some(status) =
                child.try_wait().map_err(|error| Error::failed(error.to_string()))?
            {
                return Ok(status);
            }
            let len = log.metadata().map_or(0, |found| found.len());
            if std::mem::replace(&mut printed, len) < len {
                due = seconds;
            }
            if seconds > self.seconds.unwrap_or(due) + self.patience_seconds {
                return Err(Error::failed(
                    "it did not end in time; check the devices, or raise --io-timeout",
                ));
            }
            look(seconds);
            job.report(Totals::default(), self.seconds.map(|length| seconds / length));
            job.check_interrupt()?;
            std::thread::sleep(LOOK_INTERVAL);
        }
    }

    /// `look` gets the seconds so far. Returns what `parse` makes of its output, and the cores that it used.
    pub fn run<T>(
        &self,
        job: &mut Job,
        look: impl FnMut(f64),
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<(T, Option<f64>)> {
        let name = self.name;
        let failed = |error: std::io::Error| Error::failed(format!("cannot run {name}: {error}"));
        let mut log = tempfile::tempfile().map_err(failed)?;
        let mut command = Command::new(find(name)?);
        command.args(&self.arguments).stdin(Stdio::null());
        command.stdout(log.try_clone().map_err(failed)?).stderr(log.try_clone().map_err(failed)?);
        let began = clock::now();
        let cpu_before = usage::children_cpu_seconds();
        let mut child = end_with_us(&mut command).spawn().map_err(failed)?;
        let status = self.wait(&mut child, &log, job, look).inspect_err(|_| end(&mut child));
        let status = job.check_interrupt().and(status.map_err(|error| error.within(name)))?;
        let cpu = usage::children_cpu_seconds().zip(cpu_before).map(|(now, before)| now - before);
        let cores = cpu.and_then(|cpu| ratio(cpu, clock::seconds(clock::now() - began)));

        let mut output = Vec::new();
        log.rewind()
            .and_then(|()| log.take(LARGEST_OUTPUT_BYTES + 1).read_to_end(&mut output))
            .map_err(failed)?;
        if output.len() as u64 > LARGEST_OUTPUT_BYTES {
            let limit = LARGEST_OUTPUT_BYTES >> 20;
            return Err(Error::failed(format!("{name}'s output is over the limit of {limit} MiB")));
        }
        let output = String::from_utf8_lossy(&output);
        let parsed = if status.success() {
            parse(&output)
        } else {
            Err(Error::failed(format!("{name} ended with {status}")))
        };
        parsed.map(|parsed| (parsed, cores)).map_err(|error| {
            let lines: Vec<&str> = output.lines().collect();
            let last = lines[lines.len().saturating_sub(LINES_QUOTED)..].join("\n  ");
            error.and_then_say(format!("It was `{}`, and printed last:\n  {last}", self.shown()))
        })
    }
}
