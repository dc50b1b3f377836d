//! The form of markers and manifests: small JSON files that state their format.

use super::{Expected, OwnedFolder};
use crate::volume::{Volume, name_in};
use feedbench_core::{Error, Result};
use feedbench_io::Operation;
use rustix::io::Errno;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

const FORMAT: u32 = 1;
const LARGEST_NOTE_BYTES: usize = 2 << 20;
pub const DRAFT_SUFFIX: &str = ".part";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    note: T,
}

pub(super) fn note_text(note: &impl Serialize) -> String {
    let text = serde_json::to_string_pretty(&Versioned { format: FORMAT, note });
    text.expect("a note is plain data") + "\n"
}

/// Whether a file starts as `note_text` does, or was cut off within that start.
pub(super) fn starts_like_one(start: &[u8]) -> bool {
    let text = start.iter().filter(|byte| !byte.is_ascii_whitespace());
    start[0] == b'{' && text.zip(b"{\"format\":").all(|(found, due)| found == due)
}

/// Writes a new file in one go and durably, which is all that a mounted bucket allows.
pub(super) fn write_whole(mut file: File, text: &str) -> io::Result<()> {
    file.write_all(text.as_bytes())?;
    file.sync_all()
}

/// Whether the error says that the filesystem has no such operation.
pub fn is_unsupported(error: &io::Error) -> bool {
    const REFUSALS: [Errno; 6] =
        [Errno::NOSYS, Errno::OPNOTSUPP, Errno::PERM, Errno::INVAL, Errno::SPIPE, Errno::XDEV];
    Errno::from_io_error(error).is_some_and(|errno| REFUSALS.contains(&errno))
}

/// Reads a marker or a manifest. An empty file was left by a kill, and counts as absent.
pub fn read_note<T: DeserializeOwned>(volume: &Volume, path: &Path) -> Result<Option<T>> {
    let text = volume.read_start(path, LARGEST_NOTE_BYTES + 1)?;
    let Some(text) = text.filter(|text| !text.is_empty()) else { return Ok(None) };
    if text.len() > LARGEST_NOTE_BYTES {
        let path = path.display();
        let limit = LARGEST_NOTE_BYTES >> 20;
        return Err(Error::input(format!("{path} is over the limit of {limit} MiB")));
    }
    let damaged = |error: serde_json::Error| {
        Error::input(format!("{} is damaged: {error}; restore or remove it", path.display()))
    };
    let Versioned::<serde_json::Value> { format, note } =
        serde_json::from_slice(&text).map_err(damaged)?;
    if format > FORMAT {
        return Err(Error::input(format!(
            "{} has format {format}, from a newer feedbench; upgrade to use it",
            path.display()
        )));
    }
    serde_json::from_value(note).map(Some).map_err(damaged)
}

impl OwnedFolder {
    /// Writes a manifest or the like, whole or not at all, and durably.
    pub fn write_note(&self, name: &str, note: &impl Serialize) -> Result<()> {
        let path = self.path.join(name);
        let text = note_text(note);
        self.check_replaceable(name, Expected::Note)?;
        if let Volume::Bucket(remote) = &self.volume {
            return remote.write(&name_in(remote, &path), text);
        }
        let draft = format!("{name}{DRAFT_SUFFIX}");
        self.discard(&draft, Expected::Note)?;
        let draft = self.path.join(draft);
        let failed = |error| Operation::Write.error(path.display(), &error);
        let write = |path| File::create_new(path).and_then(|file| write_whole(file, &text));
        write(&draft).map_err(failed)?;
        match fs::rename(&draft, &path) {
            // A mounted bucket may have no rename, and shows a file only once it is whole anyway.
            Err(error) if is_unsupported(&error) => {
                self.volume.remove_file(&draft)?;
                self.volume.remove_file(&path)?;
                write(&path).map_err(failed)?;
            }
            renamed => renamed.map_err(failed)?,
        }
        self.volume.sync_folder(&self.path)
    }
}
