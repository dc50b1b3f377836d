//! The files that a run writes under fixed names. It replaces one only if its state shows, by size
//! and checksum, that the run wrote it.

use super::Runner;
use crate::output::{ARTIFACTS, PAGE};
use crate::plan::{Action, REPORT_STEM};
use crc_fast::{CrcAlgorithm, Digest};
use feedbench_core::{Error, Result};
use feedbench_host::output;
use std::io::{self, Read};
use std::path::Path;

pub(super) const WORKFLOW_COPY: &str = "task.orig";
pub(super) const CONFIG_COPY: &str = "config.orig";
const RECORD: &str = "result.json";

fn fingerprint(mut content: impl Read) -> io::Result<String> {
    let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
    let bytes = io::copy(&mut content, &mut digest)?;
    Ok(format!("{bytes}:{:016x}", digest.finalize()))
}

/// The name in the output folder of a step's report, unless the user chose it and so may replace it.
pub(super) fn default_report(to: &Path) -> Option<String> {
    let is_default = to.with_extension("") == Path::new(REPORT_STEM);
    is_default.then(|| format!("{ARTIFACTS}/{}", to.display()))
}

fn refusal(error: io::Error) -> Error {
    Error::input(format!("{error}; move it away, or choose another --output"))
}

impl Runner<'_> {
    /// The fingerprint of the file that has this name in the output folder.
    fn found(&self, name: &str) -> Result<Option<String>> {
        let path = output::existing_file(&self.folder.path, name).map_err(refusal)?;
        let found = path.map(|path| std::fs::File::open(path).and_then(fingerprint)).transpose();
        found.map_err(|error| Error::cannot(format!("read {name}"), error))
    }

    /// Fails if a file has this name that the run did not write.
    pub(super) fn check_own(&self, name: &str) -> Result<()> {
        match self.found(name)? {
            Some(found) if !self.state.written.contains(&found) => {
                Err(refusal(output::foreign(&self.folder.path.join(name))))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn note_as_own(&mut self, name: &str) -> Result<()> {
        let found = self.found(name)?;
        self.state.written.extend(found);
        Ok(())
    }

    /// Takes over an earlier run's files, and fails if one that is to be replaced has changed since.
    pub(super) fn take_over_files(&mut self, written: Vec<String>) -> Result<()> {
        let steps = self.plan.steps.iter().skip(self.first);
        let actions = steps.flat_map(|step| step.actions.iter().flatten());
        let reports = actions.filter_map(|action| match action {
            Action::Report { to, .. } => default_report(to),
            _ => None,
        });
        let fixed = [WORKFLOW_COPY, CONFIG_COPY, PAGE, RECORD].map(String::from);
        let has_fingerprints = !written.is_empty();
        self.state.written = written;
        for name in fixed.into_iter().chain(reports) {
            if has_fingerprints { self.check_own(&name) } else { self.note_as_own(&name) }?;
        }
        Ok(())
    }

    /// The state is saved first, so that a kill never leaves a file which it does not know.
    pub(super) fn write_own(&mut self, name: &str, text: &str) -> Result<()> {
        self.check_own(name)?;
        self.state.written.push(fingerprint(text.as_bytes()).expect("memory can be read"));
        self.folder.save(&mut self.state, true)?;
        self.folder.write(name, text.as_bytes(), true)
    }

    /// Saves the run's report and its record.
    pub fn conclude(&mut self, page: &str, record: &str) -> Result<()> {
        let saved = self.write_own(PAGE, page);
        saved.and(self.write_own(RECORD, record))
    }
}
