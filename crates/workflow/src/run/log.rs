//! A command's output on its way to its file, without secrets and in constant memory.

use crate::secrets::Secrets;
use feedbench_core::{Error, Result};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

const TAIL_BYTES: usize = 2000;
const LINES_QUOTED: usize = 8;

pub struct Log<'a> {
    file: File,
    path: PathBuf,
    secrets: &'a Secrets,
    show: &'a dyn Fn(&[u8]),
    /// May be the start of a secret.
    held: Vec<u8>,
    tail: Vec<u8>,
}

impl<'a> Log<'a> {
    pub fn create(path: &Path, secrets: &'a Secrets, show: &'a dyn Fn(&[u8])) -> Result<Self> {
        let file = File::create(path)
            .map_err(|error| Error::cannot(format!("write {}", path.display()), error))?;
        Ok(Self { file, path: path.into(), secrets, show, held: Vec::new(), tail: Vec::new() })
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.held.extend(bytes);
        let ready = self.secrets.mask_stream(&mut self.held);
        self.pass_on(ready)
    }

    fn pass_on(&mut self, len: usize) -> Result<()> {
        let ready = &self.held[..len];
        let written = self.file.write_all(ready);
        (self.show)(ready);
        self.tail.extend(&ready[len.saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.held.drain(..len);
        written.map_err(|error| Error::cannot(format!("write {}", self.path.display()), error))
    }

    /// Returns its last lines.
    pub fn finish(mut self) -> Result<Vec<String>> {
        self.pass_on(self.held.len())?;
        let tail = String::from_utf8_lossy(&self.tail);
        let lines: Vec<&str> = tail.lines().filter(|line| !line.trim().is_empty()).collect();
        Ok(lines[lines.len().saturating_sub(LINES_QUOTED)..]
            .iter()
            .map(|line| line.to_string())
            .collect())
    }
}
