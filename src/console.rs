//! The terminal. Results go to standard output; progress and messages go to standard error.

use feedbench_core::record::Record;
use feedbench_core::secrets::mask;
use feedbench_core::units::{show_plural, show_rate, show_seconds};
use feedbench_core::{Error, Result};
use feedbench_harness::Progress;
use feedbench_report::Description;
use feedbench_report::terminal::{self, printable};
use indicatif::{ProgressBar, ProgressStyle};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};

const BAR_STEPS: f64 = 1000.0;
/// Between two lines in a log.
const PLAIN_INTERVAL_SECONDS: f64 = 10.0;
/// The rate is that of the last few seconds.
const RATE_SPAN_SECONDS: f64 = 3.0;

static IS_SILENT: AtomicBool = AtomicBool::new(false);

/// For all hosts but the first. Errors are still told.
pub fn fall_silent() {
    IS_SILENT.store(true, Ordering::Relaxed);
}

pub fn silently<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_SILENT.swap(true, Ordering::Relaxed);
    let done = work();
    IS_SILENT.store(before, Ordering::Relaxed);
    done
}

/// Nobody may be reading any more, and that is no reason to stop.
fn write_line(text: &str) {
    let _ = std::io::stderr().write_all((printable(text) + "\n").as_bytes());
}

pub fn tell(text: &str) {
    if !IS_SILENT.load(Ordering::Relaxed) {
        write_line(text);
    }
}

pub fn tell_error(error: &Error) {
    write_line(format!("error: {}", mask(&error.to_string())).trim_end());
}

/// About the command line. The feedbench that started a launcher has told it already.
pub fn note(text: &str) {
    if feedbench_cluster::Launcher::detect().is_none_or(|launcher| launcher.rank == 0)
        && !crate::mpirun::has_starter()
    {
        tell(&format!("note: {}", mask(text)));
    }
}

pub fn warn(text: &str) {
    tell(&format!("warning: {}", mask(text)));
}

/// Takes standard output for the result alone. DiskANN prints dots there while it merges graphs.
pub fn reserve_output() -> std::io::Result<File> {
    let output = std::io::stdout().as_fd().try_clone_to_owned()?;
    if let Ok(nowhere) = File::options().write(true).open("/dev/null") {
        rustix::stdio::dup2_stdout(nowhere)?;
    }
    Ok(output.into())
}

pub fn show(
    output: impl Write,
    record: &Record,
    description: &dyn Description,
    json: bool,
) -> Result<()> {
    let text =
        if json { crate::results::json(record) } else { terminal::render(record, description) };
    print(output, &text)
}

pub fn print(mut output: impl Write, text: &str) -> Result<()> {
    match output.write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::cannot("print", error)),
        _ => Ok(()),
    }
}

/// One live line on a terminal; elsewhere a plain line now and then.
pub struct Display {
    bar: Option<ProgressBar>,
    stage: String,
    /// Seconds and bytes of the stage.
    recent: VecDeque<(f64, u64)>,
    next_plain_line: f64,
    said_something: bool,
}

impl Display {
    pub fn new() -> Self {
        let live =
            std::io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|t| t != "dumb");
        let bar = (live && !IS_SILENT.load(Ordering::Relaxed)).then(|| {
            let style =
                ProgressStyle::with_template("[{bar:20}] {wide_msg}").expect("a valid template");
            ProgressBar::new(BAR_STEPS as u64).with_style(style.progress_chars("=> "))
        });
        let (stage, recent) = Default::default();
        Self { bar, stage, recent, next_plain_line: 0.0, said_something: false }
    }

    pub fn notice(&mut self, text: &str) {
        self.said_something = true;
        match &self.bar {
            Some(bar) => bar.suspend(|| tell(text)),
            None => tell(text),
        }
    }

    pub fn progress(&mut self, progress: &Progress) {
        if self.stage != progress.stage {
            self.stage.clone_from(&progress.stage);
            self.recent.clear();
            self.next_plain_line = PLAIN_INTERVAL_SECONDS / 2.0;
        }
        let line = self.describe(progress);
        if let Some(bar) = &self.bar {
            bar.set_position((progress.fraction.unwrap_or(0.0) * BAR_STEPS) as u64);
            bar.set_message(printable(&line));
        } else if progress.elapsed_seconds >= self.next_plain_line {
            self.next_plain_line += PLAIN_INTERVAL_SECONDS;
            self.notice(&line);
        }
    }

    fn describe(&mut self, progress: &Progress) -> String {
        let Progress { elapsed_seconds: now, bytes, files, fraction, .. } = *progress;
        self.recent.retain(|&(then, _)| now - then <= RATE_SPAN_SECONDS && then < now);
        let rate = self
            .recent
            .front()
            .map(|&(then, before)| bytes.saturating_sub(before) as f64 / (now - then));
        self.recent.push_back((now, bytes));
        // Nothing ends during an fsync, or while accelerators work off what was read ahead.
        let show_recent = |rate: f64| match rate > 0.0 {
            true => show_rate(rate),
            false => format!("{} on average", show_rate(bytes as f64 / now)),
        };
        let left =
            fraction.filter(|&done| done > 0.0).map(|done| (now * (1.0 - done) / done).ceil());
        let parts = [
            fraction.map(|done| format!("{:.0}%", done * 100.0)),
            rate.filter(|_| bytes > 0).map(show_recent),
            (files > 0).then(|| show_plural(files, "file")),
            left.map(|left| {
                if left < 120.0 { format!("{left} s left") } else { show_seconds(left) + " left" }
            }),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        format!("{}: {}", self.stage, parts.join(", ")).trim_end_matches([':', ' ']).into()
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
        if self.said_something {
            tell("");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stage_in_which_nothing_ended_lately_shows_its_mean_rate() {
        let mut display = Display::new();
        let mut at = |elapsed_seconds: f64, mib: u64| {
            display.describe(&Progress { elapsed_seconds, bytes: mib << 20, ..Progress::default() })
        };
        at(0.0, 0);
        assert_eq!(at(1.0, 1000), ": 1,000 MiB/s");
        at(3.0, 1000);
        assert_eq!(at(5.0, 1000), ": 200 MiB/s on average");
    }
}
