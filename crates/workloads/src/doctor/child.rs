//! Programs that `doctor` starts side by side, and whose answers it reads.

use feedbench_core::Result;
use feedbench_harness::Job;
use feedbench_host::child::end_with_us;
use feedbench_io::reactor::Totals;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// cuFile gets a minute to start, and its own error says more than a time-out would.
const PATIENCE: Duration = Duration::from_secs(75);
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
const LARGEST_ANSWER_BYTES: u64 = 16 << 20;

pub struct Running {
    child: Child,
    output: [File; 2],
}

pub struct Answer {
    /// `None` if it was killed, or did not end in time.
    pub code: Option<i32>,
    pub printed: String,
    /// feedbench's error, or else the last line that it wrote to its standard error.
    pub complaint: String,
}

impl Running {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let output = [tempfile::tempfile()?, tempfile::tempfile()?];
        command.stdin(Stdio::null()).stdout(output[0].try_clone()?).stderr(output[1].try_clone()?);
        Ok(Self { child: end_with_us(command).spawn()?, output })
    }

    pub fn wait_for_all(all: &mut [Self], job: &mut Job) -> Result<()> {
        let began = Instant::now();
        let is_running = |one: &mut Self| matches!(one.child.try_wait(), Ok(None));
        while all.iter_mut().any(is_running) && began.elapsed() < PATIENCE {
            job.report(Totals::default(), None);
            job.check_interrupt()?;
            std::thread::sleep(LOOK_INTERVAL);
        }
        Ok(())
    }

    pub fn answer(mut self) -> io::Result<Answer> {
        let status = self.child.try_wait()?;
        let read = |mut file: &File| {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.take(LARGEST_ANSWER_BYTES).read_to_end(&mut bytes)?;
            io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        let errors = read(&self.output[1])?;
        let error = errors.lines().find_map(|line| line.strip_prefix("error: "));
        let complaint = match (status, error.or(errors.lines().last())) {
            (None, _) => format!("no answer came within {} s", PATIENCE.as_secs()),
            (Some(status), Some(line)) if status.code().is_some() => line.into(),
            (Some(status), _) => format!("it ended with {status}"),
        };
        let code = status.and_then(|status| status.code());
        Ok(Answer { code, printed: read(&self.output[0])?, complaint })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It may be stuck on a dead mount, and so is waited for only briefly.
        let _ = self.child.kill();
        for _ in (0..10).take_while(|_| matches!(self.child.try_wait(), Ok(None))) {
            std::thread::sleep(LOOK_INTERVAL);
        }
    }
}
