//! Copies a result folder to where the user wants it, the record last.

mod bucket;
mod files;
mod folder;
mod github;

pub use files::{File, RECORD, files_of};

use crate::fault::{Fault, Outcome};
use crate::link::{Counters, Policy};
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_plan::uri::Destination;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tokio::runtime::Runtime;

const TRIES: u32 = 5;
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// For aborting an upload, after a failure or a signal.
const TIDYING_TIME: Duration = Duration::from_secs(5);
const PROBE: &str = "feedbench-probe.txt";
const PROBE_TEXT: &str = "feedbench checked that it can write here. This file can be deleted.\n";
/// A record tells when its run began within this many bytes.
const RECORD_START_BYTES: usize = 1 << 20;

/// How far publishing has come.
#[derive(Debug, Default)]
pub struct Sent {
    pub bytes: AtomicU64,
    pub files: AtomicU64,
}

/// One kind of destination. `name` is a file's path in the result folder.
#[async_trait::async_trait(?Send)]
trait Target {
    /// Refuses files that the destination cannot hold. Touches nothing.
    fn check(&self, _files: &[File]) -> Outcome<()> {
        Ok(())
    }

    fn takes_empty_files(&self) -> bool {
        true
    }

    async fn open(&self) -> Outcome<()>;

    /// The start of the file, if it is there and may be read. Empty where only its presence is known.
    async fn peek(&self, name: &str) -> Outcome<Option<Vec<u8>>>;

    /// Whether the record that is there is not this one's run's.
    async fn holds_another_run(&self, record: &File) -> Outcome<bool> {
        let theirs = self.peek(RECORD).await?.and_then(|start| start_time(&start));
        let ours = start_time(&record.read(0, RECORD_START_BYTES as u64).await?);
        Ok(theirs.is_some() && theirs != ours)
    }

    /// Returns the size that the destination then states, unless it may not be asked.
    async fn store(&self, file: &File, sent: &Sent) -> Outcome<Option<u64>>;

    async fn remove(&self, name: &str) -> Outcome<()>;

    /// Removes what a `store` that was cut short has left.
    async fn tidy(&self) {}
}

/// Is told how far the work has come. An error stops it.
pub type Watch<'a> = &'a mut dyn FnMut(&Sent, &Counters) -> Result<()>;

pub struct Publisher {
    target: Box<dyn Target>,
    shown: String,
    counters: Arc<Counters>,
    runtime: Option<Runtime>,
    pub warnings: Vec<String>,
}

/// The line of a record that tells one run from another.
fn start_time(record: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(record);
    let (_, rest) = text.split_once("\"started_at\"")?;
    rest.split('"').nth(1).map(String::from)
}

impl Publisher {
    /// For the result folder named `folder`. Reads credentials, but does not use the network.
    pub fn new(destination: &Destination, folder: &str, patience: Duration) -> Result<Self> {
        let policy = Policy { tries: TRIES, patience, counters: Arc::default() };
        let (shown, counters) = (Self::describe(destination, folder), policy.counters.clone());
        let refused =
            |fault: Fault| Error::input(format!("cannot publish to {destination}: {fault}"));
        let target: Box<dyn Target> = match destination {
            Destination::Bucket(place) => {
                Box::new(bucket::Prefix::new(place, folder, policy).map_err(refused)?)
            }
            Destination::Release(place) => {
                Box::new(github::Assets::new(place, folder, &policy).map_err(refused)?)
            }
            Destination::Claim { name, mounted_at } if !mounted_at.is_dir() => {
                let path = mounted_at.display();
                return Err(refused(Fault::fatal(format!(
                    "the claim {name} is not mounted at {path}"
                ))));
            }
            Destination::Folder(path) | Destination::Claim { mounted_at: path, .. } => {
                Box::new(folder::Folder(path.join(folder)))
            }
        };
        let runtime = crate::runtime().map_err(|error| refused(Fault::fatal(error.to_string())))?;
        Ok(Self { target, shown, counters, runtime: Some(runtime), warnings: Vec::new() })
    }

    /// Where the folder's files end up.
    pub fn describe(destination: &Destination, folder: &str) -> String {
        match destination {
            Destination::Release(_) => destination.to_string(),
            _ => format!("{}/{folder}", destination.to_string().trim_end_matches('/')),
        }
    }

    pub fn location(&self) -> &str {
        &self.shown
    }

    pub fn leave_out_refused(&mut self, files: &mut Vec<File>) {
        let refused = |file: &mut File| file.bytes == 0 && !self.target.takes_empty_files();
        for File { name, .. } in files.extract_if(.., refused) {
            self.warnings
                .push(format!("{name} is left out, since the location takes no empty file."));
        }
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    fn drive<T>(
        &self,
        sent: &Sent,
        watch: Watch,
        work: impl Future<Output = Outcome<T>>,
    ) -> Result<T> {
        self.runtime.as_ref().expect("it is taken only on drop").block_on(async {
            let mut ticks = tokio::time::interval(WATCH_INTERVAL);
            let stopped = async {
                loop {
                    ticks.tick().await;
                    if let Err(error) = watch(sent, &self.counters) {
                        return error;
                    }
                }
            };
            let result = tokio::select! {
                outcome = work => outcome.map_err(|fault| Error::failed(format!("cannot publish to {}: {fault}", self.shown))),
                error = stopped => Err(error),
            };
            if result.is_err() {
                let _ = tokio::time::timeout(TIDYING_TIME, self.target.tidy()).await;
            }
            result
        })
    }

    /// Proves, before a run, that its result can be published.
    pub fn prove(&mut self, watch: Watch) -> Result<()> {
        let (target, sent) = (&self.target, Sent::default());
        let removed = self.drive(&sent, watch, async {
            target.open().await?;
            if target.peek(RECORD).await?.is_some() {
                return Err(Fault::fatal(
                    "a result of that name is there, and results are never overwritten; \
                     choose another --result-folder-name",
                ));
            }
            target.store(&File::of_text(PROBE, PROBE_TEXT), &sent).await?;
            Ok(target.remove(PROBE).await)
        })?;
        if let Err(fault) = removed {
            self.warnings.push(format!("{PROBE} stays in {}: {fault}.", self.shown));
        }
        Ok(())
    }

    /// `files` ends with the record, whose presence then says that the rest is whole.
    pub fn publish(&mut self, files: &[File], watch: Watch) -> Result<()> {
        let (target, sent) = (&self.target, Sent::default());
        let unchecked = self.drive(&sent, watch, async {
            target.check(files)?;
            target.open().await?;
            if let Some(record) = files.last()
                && target.holds_another_run(record).await?
            {
                return Err(Fault::fatal(
                    "another run's result.json is there under that name; rename the folder",
                ));
            }
            let mut unchecked = false;
            for file in files {
                let within =
                    |fault: Fault| Fault { message: format!("{}: {fault}", file.name), ..fault };
                let stated = target.store(file, &sent).await.map_err(within)?;
                if let Some(stated) = stated.filter(|&stated| stated != file.bytes) {
                    let _ = target.remove(&file.name).await;
                    let [stated, bytes] = [stated, file.bytes].map(show_count);
                    return Err(within(Fault::fatal(format!(
                        "{stated} of its {bytes} bytes arrived"
                    ))));
                }
                unchecked |= stated.is_none();
                sent.files.fetch_add(1, Ordering::Relaxed);
            }
            Ok(unchecked)
        })?;
        if unchecked {
            self.warnings
                .push("The sizes were not checked, since these credentials may not read.".into());
        }
        Ok(())
    }
}

impl Drop for Publisher {
    /// A copy to a dead mount must not keep the process.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
