//! The files of a result folder.

use crate::fault::{Fault, Kind, Outcome};
use bytes::Bytes;
use feedbench_core::units::MIB;
use feedbench_core::{Error, Result};
use ring::digest::{Context, Digest, SHA256};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub const RECORD: &str = "result.json";
const REMEDY: &str =
    "name the folder of one run, or a file made by `feedbench report DIR -o all.html`";

#[derive(Clone, Debug)]
enum Source {
    Disk(PathBuf),
    Text(&'static str),
}

#[derive(Clone, Debug)]
pub struct File {
    /// In the folder, with `/` between folders.
    pub name: String,
    pub bytes: u64,
    source: Source,
}

impl File {
    pub(super) fn of_text(name: &str, text: &'static str) -> Self {
        Self { name: name.into(), bytes: text.len() as u64, source: Source::Text(text) }
    }

    pub(super) async fn on_disk(name: &str, path: PathBuf) -> Outcome<Self> {
        let name = name.into();
        blocking(move || {
            Ok(Self { name, bytes: path.metadata()?.len(), source: Source::Disk(path) })
        })
        .await
    }

    pub(super) async fn sha256(&self) -> Outcome<Digest> {
        let mut digest = Context::new(&SHA256);
        for offset in (0..self.bytes).step_by(MIB as usize) {
            digest.update(&self.read(offset, MIB).await?);
        }
        Ok(digest.finish())
    }

    /// At most `most` bytes.
    pub(super) async fn read(&self, offset: u64, most: u64) -> Outcome<Bytes> {
        let len = most.min(self.bytes - offset) as usize;
        let path = match &self.source {
            Source::Text(text) => return Ok(text.as_bytes()[offset as usize..][..len].into()),
            Source::Disk(path) => path.clone(),
        };
        let read = move || {
            let mut data = vec![0; len];
            std::fs::File::open(path)?.read_exact_at(&mut data, offset).map(|()| data.into())
        };
        blocking(read).await.map_err(|fault| Fault::fatal(format!("cannot read it: {fault}")))
    }

    /// So that a browser shows the page, where it would otherwise save it.
    pub(super) fn content_type(&self) -> &'static str {
        match self.name.rsplit_once('.').map(|(_, extension)| extension) {
            Some("json") => "application/json",
            Some("html") => "text/html; charset=utf-8",
            Some("csv") => "text/csv; charset=utf-8",
            Some("txt" | "log" | "yaml") => "text/plain; charset=utf-8",
            _ => "application/octet-stream",
        }
    }
}

/// Makes a call on a filesystem in such a way that signals are still heard.
pub(super) async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> Outcome<T> {
    let outcome = tokio::task::spawn_blocking(call).await.unwrap_or_else(|error| Err(error.into()));
    outcome.map_err(|error| {
        let is_taken = error.kind() == std::io::ErrorKind::AlreadyExists;
        Fault::new(if is_taken { Kind::Exists } else { Kind::Fatal }, error.to_string())
    })
}

/// A page or table that merges results. It goes into a folder of its own, under a name that no run uses.
fn merged_report(path: &Path, bytes: u64) -> Result<File> {
    match path.extension().and_then(|ending| ending.to_str()) {
        Some(ending @ ("html" | "csv" | "md")) => {
            Ok(File { name: format!("merged.{ending}"), bytes, source: Source::Disk(path.into()) })
        }
        _ => Err(Error::input(format!(
            "{} is not a .html, .csv or .md file; {REMEDY}",
            path.display()
        ))),
    }
}

/// The regular files at any depth, the record last; and a warning for each entry that is left out.
pub fn files_of(folder: &Path) -> Result<(Vec<File>, Vec<String>)> {
    if let Some(found) = folder.metadata().ok().filter(|found| found.is_file()) {
        return Ok((vec![merged_report(folder, found.len())?], Vec::new()));
    }
    let unreadable =
        |error: walkdir::Error| Error::input(format!("cannot read the results: {error}"));
    let mut files = Vec::new();
    let mut warnings = Vec::new();
    for entry in walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let entry = entry.map_err(unreadable)?;
        let shown = entry.path().display();
        let name = entry.path().strip_prefix(folder).ok().and_then(Path::to_str);
        match name.filter(|name| !name.contains(char::is_control)) {
            _ if entry.file_type().is_dir() => {}
            // A link could lead to a file that was never meant to leave the host.
            _ if !entry.file_type().is_file() => {
                warnings.push(format!("{shown} is left out, since it is not a regular file."));
            }
            None => {
                return Err(Error::input(format!(
                    "{shown} has a name that is not valid in a bucket; rename it"
                )));
            }
            Some(name) => files.push(File {
                name: name.into(),
                bytes: entry.metadata().map_err(unreadable)?.len(),
                source: Source::Disk(entry.path().into()),
            }),
        }
    }
    files.sort_by_key(|file| file.name == RECORD);
    if files.last().is_none_or(|file| file.name != RECORD) {
        return Err(Error::input(format!("{} holds no {RECORD}; {REMEDY}", folder.display())));
    }
    Ok((files, warnings))
}
