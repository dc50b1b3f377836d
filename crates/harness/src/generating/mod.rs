//! Writing a dataset: checks, then what is missing, and then the manifest.

mod generator;
mod writer;

pub use writer::write_for;

use crate::Job;
use crate::budget::Demand;
use crate::contents::Contents;
use crate::owned::{Marker, OwnedFolder};
use crate::site::Site;
use crate::space::Need;
use feedbench_core::clock::NEVER;
use feedbench_core::metric;
use feedbench_core::units::MIB;
use feedbench_core::{Error, Result, suggest};
use feedbench_plan::Storage;
use generator::Mode;
use std::sync::Arc;
use writer::Writer;

const TRANSFER_BYTES: u64 = 2 * MIB;
const WRITERS_PER_CORE: u64 = 16;
/// For the marker, the manifest and their folder.
pub const OWN_FILES: u64 = 3;

/// A dataset whose every name and byte follows from a number.
pub trait Files: Send + Sync {
    /// For people.
    fn title(&self) -> &str;

    /// Under the data directory.
    fn folder(&self) -> &str;

    fn marker(&self) -> Marker;

    /// Within its folder, each after its parent.
    fn folders(&self) -> Vec<String>;

    fn samples(&self) -> u64;

    /// The samples come first, and then any other files.
    fn objects(&self) -> u64 {
        self.samples()
    }

    /// Replaces `out` with the name under the data directory.
    fn name(&self, object: u64, out: &mut Vec<u8>);

    fn contents(&self, object: u64) -> Contents;

    fn need(&self) -> Need;

    /// No file is larger.
    fn most_file_bytes(&self) -> u64;

    /// How to ask for less space.
    fn remedy(&self) -> &'static str;

    fn write_manifest(&self, folder: &OwnedFolder, bytes: u64) -> Result<()>;
}

pub fn demand(
    files: &dyn Files,
    writers: Option<u64>,
    storage: &Storage,
    cpus: usize,
    alignment: usize,
) -> Demand {
    let largest = files.most_file_bytes();
    let bytes = storage.write_size(TRANSFER_BYTES, largest).min(largest) as usize;
    let writers = writers.unwrap_or(WRITERS_PER_CORE * cpus as u64).min(files.samples());
    Demand {
        actors: writers,
        requests_per_actor: 1,
        least_per_actor: 0,
        buffer_bytes: bytes.next_multiple_of(alignment),
    }
}

pub fn generate(
    files: Arc<dyn Files>,
    storage: &Storage,
    writers: Option<u64>,
    job: &mut Job,
) -> Result<()> {
    let mut site = Site::open(storage, files.folder(), job)?;
    job.check_scope(&site, true)?;
    let is_keeper = job.comm.keeps_folder();
    let claimed = if is_keeper { claim(&*files, &mut site, job)? } else { None };
    let resumes = claimed.as_ref().is_some_and(|(_, mode)| *mode == Mode::Resume);
    let resumes = job.try_all_reduce(resumes, |any, more| *any |= more)?;
    let folder = claimed.map(|(folder, _)| folder);
    let mode = if resumes { Mode::Resume } else { Mode::Fresh };
    if !is_keeper {
        site.check_writing(files.folder(), job)?;
    }
    let mut writer = Writer::new(files.clone(), folder.as_ref(), writers, &site, job)?;
    let mut to_write = files.need().bytes;
    if mode == Mode::Resume {
        writer.make_folders(job)?;
        let missing = writer.survey(job)?;
        let need = Need { bytes: missing.missing_bytes, files: missing.missing_objects };
        site.check_space(need, "clean, and generate fewer files")?;
        to_write = need.bytes;
    }
    let (written, effort, result) = writer.write(mode, NEVER, to_write, job);
    effort.record_histograms("", &mut job.record);
    job.record.metrics = effort
        .metrics()
        .with(metric::FILES, written.files)
        .with(metric::BYTES, written.bytes)
        .with(metric::FILES_KEPT, written.files_kept)
        .with(metric::WRITE_BYTES, effort.tally.totals.written_bytes)
        .with(metric::WRITE_BYTES_PER_SECOND, written.bytes_per_second);
    result?;
    folder.map_or(Ok(()), |folder| files.write_manifest(&folder, written.bytes))
}

/// Takes the dataset's folder, and says whether an earlier datagen began it.
fn claim(files: &dyn Files, site: &mut Site, job: &mut Job) -> Result<Option<(OwnedFolder, Mode)>> {
    let Some(path) = site.root().map(|root| root.join(files.folder())) else { return Ok(None) };
    let marker = files.marker();
    let (folder, mode) = match OwnedFolder::open(&site.volume(), &path, job)? {
        Some(folder) if folder.marker == marker => (folder, Mode::Resume),
        Some(folder) => return Err(holds_another(&folder)),
        None => {
            OwnedFolder::check_unused(&site.volume(), &path)?;
            site.check_space(files.need(), files.remedy())?;
            (OwnedFolder::create(&site.volume(), &path, &marker, job)?, Mode::Fresh)
        }
    };
    match site.check_writing(files.folder(), job) {
        Err(error) if mode == Mode::Fresh => Err(folder.give_up(error, job)),
        probed => probed.map(|()| Some((folder, mode))),
    }
}

fn holds_another(folder: &OwnedFolder) -> Error {
    let path = suggest::shell_word(&folder.path.to_string_lossy());
    let what = folder.purpose.conflict();
    Error::input(format!(
        "{path} holds {what} choose another --data-dir or run `feedbench clean {path}`"
    ))
}
