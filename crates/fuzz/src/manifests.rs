//! Markers and manifests. The reader's name is the file's.

use crate::{reader_and_file, with_file};
use feedbench_core::Result;
use feedbench_workloads::parsers;
use serde_json::Value;

const NAMES: [&str; 3] = [".feedbench.json", "feedbench-manifest.json", "feedbench-vectors.json"];

pub fn read(name: &str, file: &[u8]) -> Result<Option<Value>> {
    with_file(name, file, |path| parsers::note(path.parent().expect("it is in a folder")))
}

pub fn check(input: &[u8]) -> Option<()> {
    let (name, file) = reader_and_file(input).filter(|(name, _)| NAMES.contains(name))?;
    let note = read(name, file).ok()??;
    let mut stored = note.clone();
    stored["format"] = 1.into();
    stored["bytes"] = 0.into();
    assert_eq!(read(name, stored.to_string().as_bytes()), Ok(Some(note)));
    Some(())
}
