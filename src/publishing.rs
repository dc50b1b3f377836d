//! Publishes a result folder, for `publish` and after a run, and shows how that goes.

use crate::console::{self, Display};
use feedbench_core::metric;
use feedbench_core::record::{Code, Metrics};
use feedbench_core::suggest::shell_word;
use feedbench_core::units::{show_plural, show_size};
use feedbench_core::{Error, ErrorKind, Result};
use feedbench_harness::flags::Output;
use feedbench_harness::{Job, Progress};
use feedbench_remote::publish::{File, Publisher, Watch, files_of};
use feedbench_report::Housekeeping;
use feedbench_report::summary::Summary;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Instant;

/// One folder on its way to one place.
pub struct Delivery {
    folder: PathBuf,
    publisher: Publisher,
    /// That name the destination.
    flags: String,
    /// The folder already lies where it should go.
    is_there: bool,
}

fn name_of(folder: &Path) -> Result<String> {
    let whole = folder
        .canonicalize()
        .map_err(|error| Error::input(format!("cannot open {}: {error}", folder.display())))?;
    let name = if whole.is_file() { whole.file_stem() } else { whole.file_name() };
    let name = name.and_then(|name| name.to_str());
    name.filter(|name| !name.contains(char::is_control)).map(String::from).ok_or_else(|| {
        Error::input(format!(
            "{} has a name that is not valid in a bucket; rename it",
            folder.display()
        ))
    })
}

fn total_bytes(files: &[File]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
}

/// Shows progress and retries, and turns a signal into an error.
fn watched<T>(stage: &str, bytes: u64, work: impl FnOnce(Watch) -> Result<T>) -> Result<T> {
    let signalled = crate::supervisor::catch_signals()?;
    let mut display = Display::new();
    let began = Instant::now();
    let mut retries = 0;
    work(&mut |sent, counters| {
        if std::mem::replace(&mut retries, counters.retries()) < retries {
            display
                .notice(&format!("Trying again: {}", counters.latest_retry().unwrap_or_default()));
        }
        let done = sent.bytes.load(Ordering::Relaxed);
        display.progress(&Progress {
            stage: stage.into(),
            elapsed_seconds: began.elapsed().as_secs_f64(),
            fraction: (bytes > 0).then(|| done as f64 / bytes as f64),
            bytes: done,
            files: sent.files.load(Ordering::Relaxed),
        });
        if signalled.load(Ordering::Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
    })
}

impl Delivery {
    pub fn new(folder: &Path, output: &Output) -> Result<Self> {
        Self::named(folder, name_of(folder)?, output)
    }

    /// The folder has that name at the destination.
    pub fn named(folder: &Path, name: String, output: &Output) -> Result<Self> {
        let destination = &output.destination;
        let copy = destination.path().and_then(|path| path.join(&name).canonicalize().ok());
        let whole = folder.canonicalize().ok();
        let parent = destination.path().and_then(|path| {
            let path = std::path::absolute(path).ok()?;
            path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok())
        });
        if parent.zip(whole.as_ref()).is_some_and(|(parent, whole)| parent.starts_with(whole)) {
            return Err(Error::input(format!(
                "{destination} lies within {}; choose a location outside it",
                folder.display()
            )));
        }
        Ok(Self {
            folder: folder.into(),
            publisher: Publisher::new(destination, &name, output.patience)?,
            flags: destination.as_flags(),
            is_there: copy.is_some() && copy == whole,
        })
    }

    pub fn location(&self) -> &str {
        self.publisher.location()
    }

    /// Before a run, so that it is not measured in vain.
    pub fn prove(&mut self) -> Result<()> {
        if self.is_there {
            return Ok(());
        }
        let proved =
            watched("checking the output location", 0, |watch| self.publisher.prove(watch));
        proved.map_err(|error| match error.kind {
            ErrorKind::Interrupted => error,
            _ => Error::input(error.to_string()),
        })
    }

    /// Returns the files that are now there.
    fn send(&mut self, mut files: Vec<File>) -> Result<Vec<File>> {
        if self.is_there {
            return Ok(files);
        }
        self.publisher.leave_out_refused(&mut files);
        let sent = watched("publishing", total_bytes(&files), |watch| {
            self.publisher.publish(&files, watch)
        });
        sent.map(|()| files).map_err(|error| self.with_advice(error))
    }

    fn with_advice(&self, mut error: Error) -> Error {
        let hint =
            if self.flags.contains("=REDACTED") { ", with the secrets put back" } else { "" };
        let folder = self.folder.components().as_path().to_string_lossy();
        let mut command = format!("feedbench publish {}", shell_word(&folder));
        if error.kind == ErrorKind::Input {
            let (stem, ending) = match folder.rfind('.').filter(|_| self.folder.is_file()) {
                Some(dot) => folder.split_at(dot),
                None => (&*folder, ""),
            };
            let renamed =
                shell_word(&format!("{stem}-{}{ending}", crate::results::unique_ending()));
            command =
                format!("mv {} {renamed} && feedbench publish {renamed}", shell_word(&folder));
            error.kind = ErrorKind::Failed;
        }
        error.and_then_say(format!(
            "The result stays in {folder}. To try again{hint}:\n  {command} {}",
            self.flags
        ))
    }

    pub fn after_run(mut self) -> Result<()> {
        let (files, left_out) = files_of(&self.folder)?;
        let sent = self.send(files);
        left_out.iter().chain(&self.publisher.warnings).for_each(|text| console::warn(text));
        sent.map(|_| console::tell(&format!("Published: {}", self.location())))
    }
}

/// The command `publish`.
pub fn execute(folder: &Path, output: &Output, json: bool, dry_run: bool) -> Result<u8> {
    let mut job = Job::default();
    crate::introduce(&mut job.record, Some(output));
    let outcome = publish(folder, output, dry_run, &mut job);
    let (record, outcome) = job.conclude(outcome);
    outcome
        .and(console::show(
            std::io::stdout(),
            &record,
            &Housekeeping { metrics: &[], summarize },
            json,
        ))
        .map(|()| 0)
}

fn publish(folder: &Path, output: &Output, dry_run: bool, job: &mut Job) -> Result<()> {
    let record = &mut job.record;
    record.workload = "publish".into();
    record.command = "run".into();
    record.dry_run = dry_run;
    record.plan = serde_json::json!({ "folder": folder.to_string_lossy() });
    record.output_location = Some(Publisher::describe(&output.destination, &name_of(folder)?));
    let (mut files, mut warnings) = files_of(folder)?;
    let mut metrics = Metrics::default();
    let mut delivery = Delivery::new(folder, output)?;
    if !dry_run {
        files = delivery.send(files)?;
        metrics.set(metric::RETRIES, delivery.publisher.counters().retries());
        warnings.append(&mut delivery.publisher.warnings);
    }
    record.metrics =
        metrics.with(metric::FILES, files.len() as u64).with(metric::BYTES, total_bytes(&files));
    for text in warnings {
        record.warn(Code::Publishing, text);
    }
    Ok(())
}

fn summarize(summary: &mut Summary) {
    let record = summary.record;
    if record.error.is_some() {
        return;
    }
    let figure = |name| record.metrics.get(name).unwrap_or(0.0);
    summary.line(format!(
        "{} {}, {}, to {}",
        if record.dry_run { "Would publish" } else { "Published" },
        show_plural(figure(metric::FILES) as u64, "file"),
        show_size(figure(metric::BYTES)),
        record.output_location.as_deref().unwrap_or_default()
    ));
}
