//! A command's output on its way to its file, without secrets and in constant memory.

use feedbench_core::secrets;
use feedbench_core::{Error, Result};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

const TAIL_BYTES: usize = 2000;
const LINES_QUOTED: usize = 8;

pub struct Log<'a> {
    file: File,
    path: PathBuf,
    show: &'a dyn Fn(&[u8]),
    masking: secrets::Stream,
    tail: Vec<u8>,
}

impl<'a> Log<'a> {
    pub fn create(path: &Path, show: &'a dyn Fn(&[u8])) -> Result<Self> {
        let file = File::create_new(path)
            .map_err(|error| Error::cannot(format!("write {}", path.display()), error))?;
        Ok(Self {
            file,
            path: path.into(),
            show,
            masking: secrets::Stream::default(),
            tail: Vec::new(),
        })
    }

    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        let ready = self.masking.push(bytes);
        self.pass_on(&ready)
    }

    fn pass_on(&mut self, ready: &[u8]) -> Result<()> {
        let written = self.file.write_all(ready);
        (self.show)(ready);
        self.tail.extend(&ready[ready.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        written.map_err(|error| Error::cannot(format!("write {}", self.path.display()), error))
    }

    /// Returns its last lines.
    pub fn finish(mut self) -> Result<Vec<String>> {
        let rest = self.masking.finish();
        self.pass_on(&rest)?;
        let tail = String::from_utf8_lossy(&self.tail);
        let lines: Vec<&str> = tail.lines().filter(|line| !line.trim().is_empty()).collect();
        Ok(lines[lines.len().saturating_sub(LINES_QUOTED)..]
            .iter()
            .map(|line| line.to_string())
            .collect())
    }
}
