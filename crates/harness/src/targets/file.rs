//! Makes the file of a target that is a folder or a new name.

use super::access::Terms;
use super::layout::{FILL_BYTES, fill, known_data};
use super::mark::mark_as_own;
use super::target::{Place, Target, path_of};
use crate::Job;
use crate::owned::{Expected, Kind, OwnedFolder, Purpose, Recogniser, scratch_name};
use crate::probe::Abilities;
use crate::space::{self, Need};
use crate::volume::{Volume, refusal};
use feedbench_core::clock::Nanos;
use feedbench_core::units::GIB;
use feedbench_core::{Error, Result};
use feedbench_host::mounts::{Backing, Filesystem};
use feedbench_host::page_cache;
use feedbench_io::Operation;
use feedbench_io::reactor::Totals;
use feedbench_plan::io::Engine;
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use std::fs::File;
use std::io::Write;
use std::path::Path;

const USUAL_FILE_BYTES: u64 = GIB;
const SCRATCH_FILE: &str = ".feedbench-io";

/// A file that can be given this name later; `None` where the filesystem has no such files.
fn unnamed_beside(path: &Path) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let path = std::path::absolute(path).ok()?;
    rustix::fs::open(path.parent()?, flags, Mode::from_raw_mode(0o666)).ok().map(File::from)
}

/// The folder of a `Scratch`, which `clean` may find after a kill.
#[derive(serde::Serialize, serde::Deserialize)]
struct RawFile {}

pub(crate) const FOLDER: Kind = Kind::of::<RawFile>("raw_file");

impl Purpose for RawFile {
    fn recogniser(&self, _: &Path, _: &mut Job) -> Result<Recogniser> {
        // The file may hold what an outside program wrote.
        Ok(Box::new(|name| (name == SCRATCH_FILE).then_some(Expected::Draft)))
    }
}

/// A marked folder for one file, which goes when this is dropped.
pub struct Scratch(Option<OwnedFolder>);

impl Scratch {
    fn create(parent: &Path, job: &mut Job) -> Result<Self> {
        let path = parent.join(scratch_name("io"));
        let folder =
            OwnedFolder::create(&Volume::Mounted, &path, &FOLDER.marker(&RawFile {}), job)?;
        Ok(Self(Some(folder)))
    }

    fn path(&self) -> &Path {
        &self.0.as_ref().expect("it is taken only when dropped").path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // If this fails, the marker stays for `clean`.
        let _ = self.0.take().map(|folder| folder.remove(&mut Job::default(), false));
    }
}

/// Writes a new file from start to end through one descriptor, as a mounted bucket demands.
fn fill_in_order(mut file: File, name: &str, bytes: u64, job: &mut Job) -> Result<()> {
    job.begin_stage("filling");
    let mut piece = Vec::new();
    for offset in (0..bytes).step_by(FILL_BYTES as usize) {
        piece.resize((bytes - offset).min(FILL_BYTES) as usize, 0);
        known_data().fill(offset, &mut piece);
        file.write_all(&piece).map_err(|error| Operation::Write.error(name, &error))?;
        let done = Totals { written_bytes: offset, ..Totals::default() };
        job.report(done, Some(offset as f64 / bytes as f64));
        job.check_interrupt()?;
    }
    job.flushing(move || file.sync_all())?.map_err(|error| Operation::Sync.error(name, &error))
}

impl Target {
    /// Tries the filesystem of a file, and refuses writes if it cannot take them.
    fn check_filesystem(&self, writes: bool, job: &mut Job) -> Result<Abilities> {
        let path = std::path::absolute(&self.name).unwrap_or_default();
        let folder = match &self.place {
            Place::Folder(_) => Some(path.as_path()),
            Place::Missing(_) => path.parent(),
            Place::File(_) if writes => path.parent(),
            _ => None,
        };
        let is_served = |folder: &&Path| {
            let backing = Filesystem::holding(folder).map(|found| found.backing());
            matches!(backing, Ok(Backing::Network | Backing::Fuse))
        };
        let Some(folder) = folder.filter(is_served) else { return Ok(Abilities::ALL) };
        // The folder may be closed to this user and the file not, so an error is left to the run.
        let tried = Scratch::create(folder, job).and_then(|scratch| Abilities::of(scratch.path()));
        let abilities = tried.unwrap_or(Abilities::ALL);
        if writes && !abilities.overwrites {
            return Err(Error::input(format!(
                "{} is on a filesystem that cannot overwrite a file, so raw I/O can only read \
                 there; `checkpointing run` measures its writes",
                self.name
            )));
        }
        Ok(abilities)
    }

    /// Makes and fills the file of a target that has none yet. Returns whether it did.
    pub fn make_file(&mut self, terms: Terms, io_timeout: Nanos, job: &mut Job) -> Result<bool> {
        let abilities = self.check_filesystem(terms.writes, job)?;
        let (Place::Missing(path) | Place::Folder(path)) = &self.place else { return Ok(false) };
        let mut path = path.clone();
        let bytes = terms.size_bytes.unwrap_or(USUAL_FILE_BYTES);
        let name = self.name.clone();
        let refused = |error: std::io::Error| refusal(Operation::Create, name.as_ref(), &error);
        space::check(
            &Filesystem::holding(&path).map_err(refused)?,
            Need { bytes, files: 1 },
            "give a smaller --size",
        )?;
        let stays = matches!(self.place, Place::Missing(_));
        // A file without a name goes with the process, however that ends. So one that stays gets
        // its name only once it is whole.
        let unnamed = if stays {
            unnamed_beside(&path)
        } else if abilities.has_unnamed_files {
            Some(tempfile::tempfile_in(&path).map_err(refused)?)
        } else {
            path = self.scratch.insert(Scratch::create(&path, job)?).path().join(SCRATCH_FILE);
            None
        };
        let is_named = unnamed.is_none();
        let file = unnamed.map_or_else(|| File::create_new(&path), Ok).map_err(refused)?;
        let filled = if abilities.overwrites {
            self.hold(file);
            self.fill_held(bytes, terms, io_timeout, job)
        } else {
            fill_in_order(file, &name, bytes, job).and_then(|()| {
                let _ = page_cache::evict(&path);
                File::open(&path).map(|file| self.hold(file)).map_err(refused)
            })
        };
        if filled.is_err() && is_named {
            let _ = std::fs::remove_file(&path);
        }
        filled?;
        if let (Place::File(held), true) = (&self.place, stays) {
            mark_as_own(held);
            if !is_named {
                let named = rustix::fs::linkat(CWD, held, CWD, &path, AtFlags::SYMLINK_FOLLOW);
                named.map_err(|errno| refused(errno.into()))?;
            }
        }
        self.is_own_file = stays;
        Ok(true)
    }

    fn hold(&mut self, file: File) {
        self.place = Place::File(path_of(&file));
        self.held = Some(file);
    }

    fn fill_held(
        &mut self,
        bytes: u64,
        terms: Terms,
        io_timeout: Nanos,
        job: &mut Job,
    ) -> Result<()> {
        self.lock(true)?;
        let file = self.held.as_ref().expect("the file was just made");
        // The file lies in one piece where the filesystem can do that.
        let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes);
        file.set_len(bytes).map_err(|e| refusal(Operation::Create, self.name.as_ref(), &e))?;
        let access = self.open(Terms { engine: Engine::Psync, writes: true, ..terms })?;
        fill(&[access], Engine::Psync, io_timeout, job)
    }
}
