//! `completions` and `man-pages`: the command line, described for shells and for `man`.

use super::Cli;
use crate::{console, outputs};
use clap::Args;
use feedbench_core::{Error, Result};
use std::path::PathBuf;

#[derive(Args)]
pub struct CompletionFlags {
    shell: clap_complete::Shell,
}

impl CompletionFlags {
    pub fn execute(self) -> Result<u8> {
        // The generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::described(), "feedbench", &mut script);
        console::print(std::io::stdout(), &String::from_utf8_lossy(&script)).map(|()| 0)
    }
}

#[derive(Args)]
pub struct ManPageFlags {
    /// Folder to write the man pages to, one for each command
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl ManPageFlags {
    pub fn execute(self) -> Result<u8> {
        let pages = pages().map_err(|error| Error::cannot("make the manual pages", error))?;
        outputs::write_all(&self.folder, &pages, is_generated).map(|()| 0)
    }
}

/// Each page's name and text. The generator writes only to a folder, and replaces what it finds there.
fn pages() -> std::io::Result<Vec<(String, String)>> {
    let scratch = tempfile::tempdir()?;
    clap_mangen::generate_to(Cli::described(), scratch.path())?;
    let mut pages = Vec::new();
    for entry in scratch.path().read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        pages.push((name, std::fs::read_to_string(entry.path())?));
    }
    Ok(pages)
}

/// The generator defines the string `Aq` first, and then gives the page its title.
fn is_generated(name: &str, text: &str) -> bool {
    let title = format!("\n.TH {} 1 ", name.trim_end_matches(".1"));
    text.starts_with(r".ie \n(.g .ds Aq") && text.contains(&title)
}
