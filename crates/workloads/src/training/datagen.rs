//! `training datagen`: checks, writes what is missing, and then the manifest.

use super::generator::{Assignment, Counts, Generator, Mode};
use super::{MANIFEST, Recipe};
use crate::Session;
use crate::budget::Demand;
use crate::effort::Effort;
use crate::evidence::Witness;
use crate::owned::{MARKER, OwnedFolder, Purpose};
use crate::site::Site;
use crate::space::Need;
use feedbench_core::clock::{self, NEVER, Nanos};
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::stats::ratio;
use feedbench_core::units::MIB;
use feedbench_core::{Error, Result, suggest};
use feedbench_io::reactor::{Reactors, Totals};
use feedbench_plan::Storage;
use feedbench_plan::training::Datagen;
use std::path::Path;
use std::sync::Arc;

const TRANSFER_BYTES: u64 = 2 * MIB;
/// No file is this many times the usual size.
const LARGEST_FILE_FACTOR: u64 = 16;
const WRITERS_PER_CORE: u64 = 16;
/// For the marker, the manifest and their folder.
const OWN_FILES: u64 = 3;
const INDEX_LINE_BYTES: u64 = 20;
const ASK_FOR_LESS: &str = "generate fewer files with --params dataset.num_files_train=N";

fn demand(
    recipe: &Recipe,
    writers: Option<u64>,
    storage: &Storage,
    cpus: usize,
    alignment: usize,
) -> Demand {
    let transfer = storage.write_size(
        TRANSFER_BYTES,
        LARGEST_FILE_FACTOR * recipe.dataset.nominal_file_bytes() as u64,
    );
    let bytes = recipe.common_file_bytes().unwrap_or(transfer).min(transfer) as usize;
    let writers = writers.unwrap_or(WRITERS_PER_CORE * cpus as u64).min(recipe.dataset.files);
    let buffer_bytes = bytes.next_multiple_of(alignment);
    Demand { actors: writers, requests_per_actor: 1, least_per_actor: 0, buffer_bytes }
}

fn need(recipe: &Recipe) -> Need {
    let indexes = if recipe.has_indexes() { recipe.dataset.files } else { 0 };
    let index_bytes = indexes.saturating_mul(recipe.dataset.samples_per_file * INDEX_LINE_BYTES);
    Need {
        bytes: recipe.total_bytes().saturating_add(index_bytes),
        files: recipe.dataset.files + indexes + recipe.folders().len() as u64 + OWN_FILES,
    }
}

pub fn preview(plan: &Datagen, session: &mut Session) -> Result<()> {
    let recipe = Recipe::new(&plan.dataset, plan.seed, &plan.model);
    let demand =
        demand(&recipe, plan.writers, &plan.storage, session.host().usable_cpus as usize, 1);
    session.record.metrics = Metrics::default()
        .with("files", plan.dataset.files)
        .with("bytes", recipe.total_bytes())
        .with("buffer_bytes", demand.memory_bytes());
    Ok(())
}

pub fn run(plan: &Datagen, session: &mut Session) -> Result<()> {
    let mut site = Site::open(&plan.storage, &plan.model, session)?;
    let recipe = Recipe::new(&plan.dataset, plan.seed, &plan.model);
    session.check_scope(&site, true)?;
    let is_keeper = session.fleet.keeps_folder();
    let claimed = if is_keeper { claim(&recipe, &mut site, session)? } else { None };
    let resumes = claimed.as_ref().is_some_and(|(_, mode)| *mode == Mode::Resume);
    let resumes = session.agree(resumes, |any, more| *any |= more)?;
    let (folder, mode) =
        (claimed.map(|(folder, _)| folder), if resumes { Mode::Resume } else { Mode::Fresh });
    if !is_keeper {
        site.probe(&Path::new(&recipe.model).join(MARKER))?;
    }
    let mut job = Job::new(&recipe, &plan.model, folder.as_ref(), plan.writers, &site, session)?;
    let mut to_write = need(&recipe).bytes;
    if mode == Mode::Resume {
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
    folder.map_or(Ok(()), |folder| recipe.write_manifest(&folder, written.bytes))
}

/// Takes the dataset's folder, and says whether an earlier datagen began it.
fn claim(
    recipe: &Recipe,
    site: &mut Site,
    session: &mut Session,
) -> Result<Option<(OwnedFolder, Mode)>> {
    let Some(path) = site.root().map(|root| root.join(&recipe.model)) else { return Ok(None) };
    let purpose = Purpose::TrainingDataset(recipe.clone());
    let (folder, mode) = match OwnedFolder::open(&site.volume(), &path)? {
        Some(folder) if folder.purpose == purpose => (folder, Mode::Resume),
        Some(folder) => return Err(holds_another(&folder)),
        None => {
            OwnedFolder::check_unused(&site.volume(), &path)?;
            site.check_space(need(recipe), ASK_FOR_LESS)?;
            (OwnedFolder::create(&site.volume(), &path, purpose)?, Mode::Fresh)
        }
    };
    match site.probe(&Path::new(&recipe.model).join(MARKER)) {
        Err(error) if mode == Mode::Fresh => folder.remove(session, false).and(Err(error)),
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
        _ => "other data of feedbench;".into(),
    };
    Error::input(format!(
        "{path} holds {what} choose another --data-dir or run `feedbench clean {path}`"
    ))
}

#[derive(Clone, Copy, Debug)]
pub struct Written {
    /// Whole sample files, and their bytes.
    pub files: u64,
    pub bytes: u64,
    files_kept: u64,
    /// Until the data was durable.
    pub bytes_per_second: Option<f64>,
}

/// Writes the first files of a dataset, as many as can be begun within `time_limit`.
pub fn write_for(
    time_limit: Nanos,
    recipe: &Recipe,
    name: &str,
    folder: &OwnedFolder,
    site: &Site,
    session: &mut Session,
) -> Result<Written> {
    let mut job = Job::new(recipe, name, Some(folder), None, site, session)?;
    let (written, _, result) = job.write(Mode::Fresh, time_limit, recipe.total_bytes(), session);
    result.map(|()| written)
}

struct Job<'a> {
    recipe: &'a Recipe,
    name: &'a str,
    folder: Option<&'a OwnedFolder>,
    site: &'a Site,
    reactors: Reactors,
    transfer_bytes: usize,
}

impl<'a> Job<'a> {
    fn new(
        recipe: &'a Recipe,
        name: &'a str,
        folder: Option<&'a OwnedFolder>,
        writers: Option<u64>,
        site: &'a Site,
        session: &mut Session,
    ) -> Result<Self> {
        let demand = demand(recipe, writers, site.storage(), site.usable_cpus(), site.alignment());
        let reactors = site.reactors(&demand, session)?;
        Ok(Self { recipe, name, folder, site, reactors, transfer_bytes: demand.buffer_bytes })
    }

    fn pass(
        &mut self,
        mode: Mode,
        time_limit: Nanos,
        to_write: u64,
        session: &mut Session,
    ) -> (Counts, Effort, Result<()>) {
        let Self { recipe, name, transfer_bytes, .. } = *self;
        let assignment = Arc::new(Assignment::new(
            recipe,
            name,
            self.site.prefix(),
            mode,
            transfer_bytes,
            time_limit,
            session.fleet.sharing(),
        ));
        let fraction = |done: Totals, seconds: f64| {
            let by_files = done.files as f64 / assignment.objects() as f64;
            let by_work = ratio(done.written_bytes as f64, to_write as f64).unwrap_or(by_files);
            by_work.max(seconds / clock::seconds(time_limit))
        };
        let tasks =
            (0..self.reactors.count()).map(|_| Generator::new(assignment.clone())).collect();
        let verb = if mode == Mode::Survey { "checking" } else { "writing" };
        let driven =
            session.drive(format!("{verb} {}", recipe.model), &mut self.reactors, tasks, fraction);
        let counts = driven.tasks.iter().fold(Counts::default(), |sum, task| sum.plus(task.counts));
        session.add_delay("busy_seconds", driven.own_span);
        // With local storage, each host has counted a whole dataset.
        let is_shared = session.fleet.sharing().0 > 1;
        let counts = if is_shared {
            session.combine(counts, |all, more| *all = all.plus(more))
        } else {
            counts
        };
        (counts, driven.effort, driven.result.and(session.trouble()))
    }

    fn prepare_folder(&self, session: &mut Session, changes: bool) -> Result<()> {
        let Some(folder) = self.folder else { return Ok(()) };
        if changes {
            folder.volume.remove_file(&folder.path.join(MANIFEST))?;
        }
        session.begin_stage("making folders");
        self.recipe.folders().iter().try_for_each(|name| {
            session.report(Totals::default(), None);
            session.check_interrupt().and_then(|()| folder.make_folder(name))
        })
    }

    fn write(
        &mut self,
        mode: Mode,
        time_limit: Nanos,
        to_write: u64,
        session: &mut Session,
    ) -> (Written, Effort, Result<()>) {
        let witness = Witness::start(self.site);
        let (counts, effort, mut result) = match self.prepare_folder(session, to_write > 0) {
            Ok(()) => self.pass(mode, time_limit, to_write, session),
            Err(error) => (Counts::default(), Effort::default(), session.share_outcome(Err(error))),
        };
        let syncing = clock::now();
        if let (Ok(()), Some(root)) = (&result, self.site.root()) {
            session.begin_stage("syncing");
            let synced = self.site.volume().sync_filesystem(&root.join(self.name));
            result = session.share_outcome(synced).and_then(|()| session.meet());
        }
        let seconds = effort.seconds() + clock::seconds(clock::now() - syncing);
        let write_bytes = effort.tally.totals.written_bytes;
        let bytes_per_second = ratio(write_bytes as f64, seconds).filter(|_| write_bytes > 0);
        witness.testify_to_writes(&format!("{} writes", self.recipe.model), &effort.tally, session);
        session.record.phases.push(Phase {
            kind: "datagen".into(),
            name: self.recipe.model.clone(),
            counted: result.is_ok(),
            seconds,
            metrics: Metrics::default()
                .with("files", counts.files)
                .with("write_bytes", write_bytes),
        });
        let Counts { files, bytes, files_kept, .. } = counts;
        (Written { files, bytes, files_kept, bytes_per_second }, effort, result)
    }
}
