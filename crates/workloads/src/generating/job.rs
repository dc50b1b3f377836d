//! One pass of the reactors over a dataset's files, and the sync after it.

use super::generator::{Assignment, Counts, Generator, Mode};
use super::{Files, demand};
use crate::Session;
use crate::effort::Effort;
use crate::evidence::Witness;
use crate::owned::{Expected, OwnedFolder};
use crate::site::Site;
use crate::training::MANIFEST;
use feedbench_core::Result;
use feedbench_core::clock::{self, Nanos};
use feedbench_core::record::{Metrics, Phase};
use feedbench_core::stats::ratio;
use feedbench_io::reactor::{Reactors, Totals};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Copy, Debug)]
pub struct Written {
    /// Whole sample files, and their bytes.
    pub files: u64,
    pub bytes: u64,
    pub(super) files_kept: u64,
    /// Until the data was durable.
    pub bytes_per_second: Option<f64>,
}

/// Writes the first files of a dataset, as many as can be begun within `time_limit`.
pub fn write_for(
    time_limit: Nanos,
    files: Arc<dyn Files>,
    folder: &OwnedFolder,
    site: &Site,
    session: &mut Session,
) -> Result<Written> {
    let mut job = Job::new(files.clone(), Some(folder), None, site, session)?;
    let (written, _, result) = job.write(Mode::Fresh, time_limit, files.need().bytes, session);
    result.map(|()| written)
}

pub(super) struct Job<'a> {
    files: Arc<dyn Files>,
    folder: Option<&'a OwnedFolder>,
    site: &'a Site,
    reactors: Reactors,
    transfer_bytes: usize,
}

impl<'a> Job<'a> {
    pub fn new(
        files: Arc<dyn Files>,
        folder: Option<&'a OwnedFolder>,
        writers: Option<u64>,
        site: &'a Site,
        session: &mut Session,
    ) -> Result<Self> {
        let demand = demand(&*files, writers, site.storage(), site.usable_cpus(), site.alignment());
        let reactors = site.reactors(&demand, session)?;
        Ok(Self { files, folder, site, reactors, transfer_bytes: demand.buffer_bytes })
    }

    pub fn pass(
        &mut self,
        mode: Mode,
        time_limit: Nanos,
        to_write: u64,
        session: &mut Session,
    ) -> (Counts, Effort, Result<()>) {
        let assignment = Arc::new(Assignment::new(
            self.files.clone(),
            self.site.prefix(),
            mode,
            self.transfer_bytes,
            time_limit,
            session.fleet.sharing(),
        ));
        let fraction = |done: Totals, seconds: f64| {
            let by_files = done.files as f64 / self.files.objects() as f64;
            let by_work = ratio(done.written_bytes as f64, to_write as f64).unwrap_or(by_files);
            by_work.max(seconds / clock::seconds(time_limit))
        };
        let tasks =
            (0..self.reactors.count()).map(|_| Generator::new(assignment.clone())).collect();
        let verb = if mode == Mode::Survey { "checking" } else { "writing" };
        let driven = session.drive(
            format!("{verb} {}", self.files.title()),
            &mut self.reactors,
            tasks,
            fraction,
        );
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

    /// Every host does this, which also makes it forget what it knew of the files in them.
    pub fn make_folders(&self, session: &mut Session) -> Result<()> {
        session.begin_stage("making folders");
        self.files.folders().iter().try_for_each(|name| {
            session.report(Totals::default(), None);
            session.check_interrupt()?;
            self.site.make_folder(&Path::new(self.files.folder()).join(name))
        })
    }

    fn prepare_folder(&self, mode: Mode, changes: bool, session: &mut Session) -> Result<()> {
        if let Some(folder) = self.folder.filter(|_| changes) {
            folder.discard(MANIFEST, Expected::Note)?;
        }
        // A survey has made the folders already.
        if mode == Mode::Fresh { self.make_folders(session) } else { Ok(()) }
    }

    pub fn write(
        &mut self,
        mode: Mode,
        time_limit: Nanos,
        to_write: u64,
        session: &mut Session,
    ) -> (Written, Effort, Result<()>) {
        let witness = Witness::start(self.site);
        let (counts, effort, mut result) = match self.prepare_folder(mode, to_write > 0, session) {
            Ok(()) => self.pass(mode, time_limit, to_write, session),
            Err(error) => (Counts::default(), Effort::default(), session.share_outcome(Err(error))),
        };
        let syncing = clock::now();
        if let (Ok(()), Some(root)) = (&result, self.site.root()) {
            session.begin_stage("syncing");
            let synced = self.site.volume().sync_filesystem(&root.join(self.files.folder()));
            result = session.share_outcome(synced).and_then(|()| session.meet());
        }
        let seconds = effort.seconds() + clock::seconds(clock::now() - syncing);
        let write_bytes = effort.tally.totals.written_bytes;
        let bytes_per_second = ratio(write_bytes as f64, seconds).filter(|_| write_bytes > 0);
        witness.testify_to_writes(
            &format!("{} writes", self.files.title()),
            &effort.tally,
            session,
        );
        session.record.phases.push(Phase {
            kind: "datagen".into(),
            name: self.files.title().into(),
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
