//! Copies a result folder to where the user wants it, the record last.

mod bucket;
mod files;
mod folder;
mod github;

pub use files::{File, RECORD, files_of};

use crate::fault::{Fault, Kind, Outcome};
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

/// Whose record lies under the folder's name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holder {
    Nobody,
    ThisRun,
    AnotherRun,
    /// The destination does not say, so nothing there may be replaced.
    Unknown,
}

/// Credentials that may only write are good enough to publish with.
fn if_allowed<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(fault) if fault.kind == Kind::Denied => Ok(None),
        outcome => outcome.map(Some),
    }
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

    /// The start of the record, if one is there.
    async fn peek(&self) -> Outcome<Option<Vec<u8>>>;

    async fn holder(&self, record: &File) -> Outcome<Holder> {
        let ours = record.read(0, RECORD_START_BYTES as u64).await?;
        let began = start_time(&ours);
        Ok(match if_allowed(self.peek().await)? {
            None => Holder::Unknown,
            Some(None) => Holder::Nobody,
            Some(Some(theirs)) if theirs == ours => Holder::ThisRun,
            Some(Some(theirs)) if began.is_some() && start_time(&theirs) == began => {
                Holder::ThisRun
            }
            Some(Some(_)) => Holder::AnotherRun,
        })
    }

    /// Returns true if another file has the name, and nothing shows that it is a copy of this one,
    /// or an earlier one of this run's.
    async fn is_in_the_way(&self, file: &File, holder: Holder) -> Outcome<bool>;

    /// Returns the size that the destination then states, unless it may not be asked. With
    /// `only_new` it fails with `Kind::Exists` where it would replace a file.
    async fn store(&self, file: &File, only_new: bool, sent: &Sent) -> Outcome<Option<u64>>;

    async fn remove(&self, name: &str) -> Outcome<()>;

    /// Called once all files are stored.
    async fn finish(&self) -> Outcome<()> {
        Ok(())
    }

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
        let shown = Self::describe(destination, folder);
        let counters = policy.counters.clone();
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
                Box::new(folder::Folder::new(path, folder))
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
            self.warnings.push(format!(
                "{name} is left out, since the location does not accept empty files."
            ));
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
        let target = &self.target;
        let sent = Sent::default();
        let removed = self.drive(&sent, watch, async {
            target.open().await?;
            if if_allowed(target.peek().await)?.flatten().is_some() {
                return Err(Fault::fatal(
                    "a result of that name is there, and results are never overwritten; \
                     choose another --result-folder-name",
                ));
            }
            let probe = File::of_text(PROBE, PROBE_TEXT);
            if if_allowed(target.is_in_the_way(&probe, Holder::Nobody).await)? == Some(true) {
                return Err(in_the_way(&probe));
            }
            target.store(&probe, false, &sent).await?;
            Ok(target.remove(PROBE).await)
        })?;
        if let Err(fault) = removed {
            self.warnings.push(format!("{PROBE} stays in {}: {fault}.", self.shown));
        }
        Ok(())
    }

    /// `files` ends with the record, whose presence then says that the rest is whole. The error is
    /// one of input only if the name is taken.
    pub fn publish(&mut self, files: &[File], watch: Watch) -> Result<()> {
        let sent = Sent::default();
        let mut warnings = Vec::new();
        let work = send_all(&*self.target, files, &sent, &mut warnings);
        let outcome = self.drive(&sent, watch, async {
            match work.await {
                Err(fault) if fault.kind == Kind::Exists => Ok(Some(fault)),
                outcome => outcome.map(|()| None),
            }
        });
        self.warnings.append(&mut warnings);
        outcome?.map_or(Ok(()), |taken| {
            Err(Error::input(format!("cannot publish to {}: {taken}", self.shown)))
        })
    }
}

fn in_the_way(file: &File) -> Fault {
    let message =
        format!("another {} is there, and feedbench cannot confirm that it created it", file.name);
    Fault::new(Kind::Exists, message)
}

/// Finds, before anything is sent, a file that publishing would replace and that is not this run's.
async fn first_in_the_way<'a>(
    target: &dyn Target,
    files: &'a [File],
    holder: Holder,
) -> Outcome<Option<&'a File>> {
    for file in files.iter().filter(|file| file.name != RECORD) {
        if if_allowed(target.is_in_the_way(file, holder).await)? == Some(true) {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

async fn send_all(
    target: &dyn Target,
    files: &[File],
    sent: &Sent,
    warnings: &mut Vec<String>,
) -> Outcome<()> {
    let taken = |whose: &str| Fault::new(Kind::Exists, format!("{whose} is there under that name"));
    let Some(record) = files.last() else { return Ok(()) };
    target.check(files)?;
    target.open().await?;
    let holder = target.holder(record).await?;
    if holder == Holder::AnotherRun {
        return Err(taken("another run's result.json"));
    }
    let is_lone_report = record.name != RECORD;
    let may_replace = !is_lone_report && holder != Holder::Unknown;
    if may_replace && let Some(file) = first_in_the_way(target, files, holder).await? {
        // Another run may have been quicker.
        return Err(match target.holder(record).await? {
            Holder::AnotherRun => taken("another run's result.json"),
            _ => in_the_way(file),
        });
    }
    let mut unchecked = false;
    for file in files {
        let is_record = file.name == RECORD;
        let only_new = !may_replace || holder == Holder::Nobody && is_record;
        let within = |fault: Fault| Fault { message: format!("{}: {fault}", file.name), ..fault };
        let stated = match target.store(file, only_new, sent).await {
            // Another run was quicker, or the answer to an earlier try was lost.
            Err(fault) if fault.kind == Kind::Exists && is_record => {
                match target.holder(record).await? {
                    Holder::ThisRun => target.store(file, false, sent).await,
                    Holder::Unknown => return Err(taken("a result.json, perhaps this run's,")),
                    _ => return Err(taken("another run's result.json")),
                }
            }
            Err(fault) if fault.kind == Kind::Exists && is_lone_report => {
                return Err(taken("a report, perhaps this one,"));
            }
            Err(fault) if fault.kind == Kind::Exists && only_new => {
                target.tidy().await;
                warnings.push(format!("{} is there already, and stays as it is.", file.name));
                continue;
            }
            stored => stored,
        };
        match stated.map_err(within)? {
            Some(stated) if stated != file.bytes => {
                let _ = target.remove(&file.name).await;
                let [stated, bytes] = [stated, file.bytes].map(show_count);
                return Err(within(Fault::fatal(format!("{stated} of its {bytes} bytes arrived"))));
            }
            stated => unchecked |= stated.is_none(),
        }
        sent.files.fetch_add(1, Ordering::Relaxed);
    }
    if unchecked {
        warnings.push(
            "The sizes were not checked, since these credentials have no read permission.".into(),
        );
    }
    target.finish().await
}

impl Drop for Publisher {
    /// A copy to a dead mount must not keep the process.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
