//! `--metrics-file`: the record so far, in the form that node_exporter's textfile collector reads.

use crate::outputs;
use feedbench_core::record::Record;
use feedbench_core::{Error, Result};
use feedbench_host::output;
use feedbench_report::openmetrics;
use std::path::{Path, PathBuf};

pub struct MetricsFile(PathBuf);

impl MetricsFile {
    /// Fails before anything is measured if the file is another program's, or cannot be written.
    pub fn claim(path: &Path) -> Result<Self> {
        let refuse = |why: &dyn std::fmt::Display| {
            Error::input(format!("cannot use --metrics-file {}: {why}", path.display()))
        };
        let name = path.file_name().and_then(|name| name.to_str());
        let (folder, name) = path.parent().zip(name).ok_or_else(|| refuse(&"name a file"))?;
        let is_own = |_: &str, text: &str| openmetrics::is_own(text);
        outputs::check(folder, name, "", is_own).map_err(|error| refuse(&error))?;
        let trial = path.with_file_name(output::draft_name());
        let tried = std::fs::File::create_new(&trial).and_then(|_| std::fs::remove_file(&trial));
        tried.map_err(|error| refuse(&error))?;
        Ok(Self(path.into()))
    }

    /// Replaces the file in one step, so that a scrape never sees half of it.
    pub fn save(&self, record: &Record) -> Result<()> {
        let entry = feedbench_workloads::entry(String::new(), record.clone());
        output::replace(&self.0, openmetrics::render(&[entry], &[]).as_bytes(), false)
            .map_err(|error| Error::cannot(format!("write {}", self.0.display()), error))
    }
}
