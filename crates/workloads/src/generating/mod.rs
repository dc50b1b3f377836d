//! Writing a dataset: checks, then what is missing, and then the manifest.

mod generator;
mod job;

pub use job::write_for;

use crate::Session;
use crate::budget::Demand;
use crate::owned::{OwnedFolder, Purpose};
use crate::site::Site;
use crate::space::Need;
use crate::training::{Contents, Recipe};
use feedbench_core::clock::NEVER;
use feedbench_core::units::MIB;
use feedbench_core::{Error, Result, suggest};
use feedbench_plan::Storage;
use generator::Mode;
use job::Job;
use std::sync::Arc;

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

    fn purpose(&self) -> Purpose;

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
    session: &mut Session,
) -> Result<()> {
    let mut site = Site::open(storage, files.folder(), session)?;
    session.check_scope(&site, true)?;
    let is_keeper = session.fleet.keeps_folder();
    let claimed = if is_keeper { claim(&*files, &mut site, session)? } else { None };
    let resumes = claimed.as_ref().is_some_and(|(_, mode)| *mode == Mode::Resume);
    let resumes = session.agree(resumes, |any, more| *any |= more)?;
    let (folder, mode) =
        (claimed.map(|(folder, _)| folder), if resumes { Mode::Resume } else { Mode::Fresh });
    if !is_keeper {
        site.check_writing(files.folder(), session)?;
    }
    let mut job = Job::new(files.clone(), folder.as_ref(), writers, &site, session)?;
    let mut to_write = files.need().bytes;
    if mode == Mode::Resume {
        job.make_folders(session)?;
        let (missing, _, result) = job.pass(Mode::Survey, NEVER, 0, session);
        result?;
        let need = Need { bytes: missing.missing_bytes, files: missing.missing_objects };
        site.check_space(need, "clean, and generate fewer files")?;
        to_write = need.bytes;
    }
    let (written, effort, result) = job.write(mode, NEVER, to_write, session);
    effort.record_histograms("", &mut session.record);
    session.record.metrics = effort
        .metrics()
        .with("files", written.files)
        .with("bytes", written.bytes)
        .with("files_kept", written.files_kept)
        .with("write_bytes", effort.tally.totals.written_bytes)
        .with("write_bytes_per_second", written.bytes_per_second);
    result?;
    folder.map_or(Ok(()), |folder| files.write_manifest(&folder, written.bytes))
}

/// Takes the dataset's folder, and says whether an earlier datagen began it.
fn claim(
    files: &dyn Files,
    site: &mut Site,
    session: &mut Session,
) -> Result<Option<(OwnedFolder, Mode)>> {
    let Some(path) = site.root().map(|root| root.join(files.folder())) else { return Ok(None) };
    let purpose = files.purpose();
    let (folder, mode) = match OwnedFolder::open(&site.volume(), &path, session)? {
        Some(folder) if folder.purpose == purpose => (folder, Mode::Resume),
        Some(folder) => return Err(holds_another(&folder)),
        None => {
            OwnedFolder::check_unused(&site.volume(), &path)?;
            site.check_space(files.need(), files.remedy())?;
            (OwnedFolder::create(&site.volume(), &path, purpose, session)?, Mode::Fresh)
        }
    };
    match site.check_writing(files.folder(), session) {
        Err(error) if mode == Mode::Fresh => Err(folder.give_up(error, session)),
        probed => probed.map(|()| Some((folder, mode))),
    }
}

fn holds_another(folder: &OwnedFolder) -> Error {
    let path = suggest::shell_word(&folder.path.to_string_lossy());
    let what = match &folder.purpose {
        Purpose::TrainingDataset(Recipe { dataset, seed, .. }) => format!(
            "a dataset with other settings. To finish or mend it, give --seed {seed} --params {}. For a new one,",
            dataset.as_params()
        ),
        Purpose::Classes(shape) => {
            format!("{} with other settings or another --scale;", shape.name)
        }
        _ => "other data of feedbench;".into(),
    };
    Error::input(format!(
        "{path} holds {what} choose another --data-dir or run `feedbench clean {path}`"
    ))
}
