//! `completions` and `man-pages`: the command line, described for shells and for `man`.

use super::Cli;
use crate::console;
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
    /// Gets one page for each command
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl ManPageFlags {
    pub fn execute(self) -> Result<u8> {
        std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Cli::described(), &self.folder))
            .map_err(|error| Error::cannot(format!("write to {}", self.folder.display()), error))?;
        Ok(0)
    }
}
