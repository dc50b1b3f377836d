//! The folder that holds a run's record.

use feedbench_core::record::{Record, Status};
use feedbench_core::{Error, Result};
use feedbench_harness::flags::{Output, ResultOptions};
use feedbench_host::output;
pub use feedbench_remote::publish::RECORD;
use feedbench_report::{Collection, html};
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

const DEFAULT_RESULTS_DIR: &str = "results";
const PAGE: &str = "report.html";

pub fn json(record: &Record) -> String {
    serde_json::to_string_pretty(record).expect("a record is plain data") + "\n"
}

pub struct ResultFolder {
    pub path: PathBuf,
}

impl ResultFolder {
    /// It is made before anything is measured, so that a bad path fails at once. By default it is
    /// called by `name` and the time.
    pub fn create(options: &ResultOptions, output: Option<&Output>, name: &str) -> Result<Self> {
        let claim =
            output.filter(|output| output.is_home).and_then(|output| output.destination.path());
        let chosen = options
            .results_dir
            .as_ref()
            .or(options.output.base_dir())
            .or(claim.filter(|path| path.is_dir()));
        let parent = chosen.cloned().unwrap_or(DEFAULT_RESULTS_DIR.into());
        let made = match make(&parent, options, name, output) {
            Err(error) if options.may_fall_back && chosen.is_none() => {
                let spare = tempfile::Builder::new().prefix("feedbench-results-").tempdir();
                let spare = spare.map_err(|_| refusal(&parent, options, &error))?.keep();
                crate::console::tell(&format!(
                    "Cannot write to ./results, so using {}",
                    spare.display()
                ));
                make(&spare, options, name, output)
            }
            made => made,
        };
        made.map(|path| Self { path }).map_err(|error| refusal(&parent, options, &error))
    }

    /// Replaces the record in one step, so that a reader never sees half of it.
    pub fn save(&self, record: &Record) -> Result<PathBuf> {
        let path = self.path.join(RECORD);
        // During the run, a sync could disturb the storage under test.
        let is_durable = record.status != Status::Running;
        let written = output::replace(&path, json(record).as_bytes(), is_durable);
        written.map_err(|error| Error::cannot(format!("write {}", path.display()), error))?;
        Ok(path)
    }

    pub fn save_page(&self, record: &Record) -> Result<PathBuf> {
        let entry = feedbench_workloads::entry(self.path.display().to_string(), record.clone());
        let path = self.path.join(PAGE);
        let page = html::render(&Collection { entries: vec![entry], problems: Vec::new() });
        output::create(&path, page.as_bytes())
            .map_err(|error| Error::cannot(format!("write {}", path.display()), error))?;
        Ok(path)
    }
}

/// Tells apart runs that began in the same second on different machines.
pub fn unique_ending() -> String {
    format!("{:06x}", RandomState::new().hash_one(()) >> 40)
}

fn make(
    parent: &Path,
    options: &ResultOptions,
    name: &str,
    output: Option<&Output>,
) -> io::Result<PathBuf> {
    fs::create_dir_all(parent).map_err(io::Error::other)?;
    if let Some(name) = &options.result_folder_name {
        return fs::create_dir(parent.join(name)).map(|()| parent.join(name));
    }
    let time = jiff::Timestamp::now().strftime("%Y%m%d_%H%M%S");
    let mut stem = format!("{name}-{time}");
    stem.extend(output.map(|_| format!("-{}", unique_ending())));
    let mut path = parent.join(&stem);
    for number in 2.. {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                path = parent.join(format!("{stem}-{number}"));
            }
            made => return made.map(|()| path),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

fn refusal(parent: &Path, options: &ResultOptions, error: &io::Error) -> Error {
    Error::input(match &options.result_folder_name {
        Some(name) if error.kind() == ErrorKind::AlreadyExists => format!(
            "{} exists, and results are never overwritten; choose another --result-folder-name",
            parent.join(name).display()
        ),
        _ => format!(
            "cannot save results in {}: {error}; choose another --results-dir",
            parent.display()
        ),
    })
}
