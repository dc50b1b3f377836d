//! Writes files whose names feedbench chooses into a folder that the user named.

use feedbench_core::{Error, Result};
use feedbench_host::output;
use std::io::{self, Read};
use std::path::Path;

/// No file that is written here is larger, so a larger one is another program's.
const LARGEST_BYTES: u64 = 64 << 20;

/// Tells from a file's name and text whether an earlier run of the command wrote it.
pub type IsOwn = fn(&str, &str) -> bool;

/// Fails if a file of that name is there that is neither `text` nor feedbench's own.
pub fn check(folder: &Path, name: &str, text: &str, is_own: IsOwn) -> io::Result<()> {
    let Some(path) = output::existing_file(folder, name)? else { return Ok(()) };
    let mut found = Vec::new();
    std::fs::File::open(&path)?.take(LARGEST_BYTES).read_to_end(&mut found)?;
    match String::from_utf8(found) {
        Ok(found) if found == text || is_own(name, &found) => Ok(()),
        _ => Err(output::foreign(&path)),
    }
}

/// Writes each text under its name, or nothing if another program's file is in the way.
pub fn write_all(folder: &Path, files: &[(String, String)], is_own: IsOwn) -> Result<()> {
    let failed =
        |name: &str, error| Error::cannot(format!("write {}", folder.join(name).display()), error);
    for (name, text) in files {
        check(folder, name, text, is_own).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => {
                Error::input(format!("{error}; move it away, or choose another folder"))
            }
            _ => failed(name, error),
        })?;
    }
    for (name, text) in files {
        let path = folder.join(name);
        let parent = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = parent.and_then(|()| output::replace(&path, text.as_bytes(), true));
        written.map_err(|error| failed(name, error))?;
    }
    Ok(())
}
