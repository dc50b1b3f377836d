//! The form of markers and manifests: small JSON files that state their format.

use super::OwnedFolder;
use crate::volume::{Volume, name_in};
use feedbench_core::{Error, Result};
use feedbench_io::Operation;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::Write;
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

/// Reads a marker or a manifest. An empty file was left by a kill, and counts as absent.
pub fn read_note<T: DeserializeOwned>(volume: &Volume, path: &Path) -> Result<Option<T>> {
    let text = volume.read_start(path, LARGEST_NOTE_BYTES + 1)?;
    let Some(text) = text.filter(|text| !text.is_empty()) else { return Ok(None) };
    if text.len() > LARGEST_NOTE_BYTES {
        let (path, limit) = (path.display(), LARGEST_NOTE_BYTES >> 20);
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
        let (draft, path) = (self.path.join(format!("{name}{DRAFT_SUFFIX}")), self.path.join(name));
        if let Volume::Bucket(remote) = &self.volume {
            return remote.write(&name_in(remote, &path), note_text(note));
        }
        let _ = fs::remove_file(&draft);
        let written = File::create_new(&draft).and_then(|mut file| {
            file.write_all(note_text(note).as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)
        });
        written.map_err(|error| Operation::Write.error(path.display(), &error))?;
        self.volume.sync_folder(&self.path)
    }
}
