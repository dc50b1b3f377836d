//! One pass of the reactors over a dataset's files, and the sync after it.

use super::generator::{Assignment, Counts, Generator, Mode};
use super::{Files, demand};
use crate::Job;
use crate::effort::Effort;
use crate::evidence::Meters;
use crate::job::Driven;
use crate::measure::Measurement;
use crate::owned::MANIFEST;
use crate::owned::{Expected, OwnedFolder};
use crate::site::Site;
use feedbench_core::Result;
use feedbench_core::clock::{self, NEVER, Nanos};
use feedbench_core::metric;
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
    job: &mut Job,
) -> Result<Written> {
    let mut writer = Writer::new(files.clone(), Some(folder), None, site, job)?;
    let (written, _, result) = writer.write(Mode::Fresh, time_limit, files.need().bytes, job);
    result.map(|()| written)
}

pub(super) struct Writer<'a> {
    files: Arc<dyn Files>,
    folder: Option<&'a OwnedFolder>,
    site: &'a Site,
    reactors: Reactors,
    transfer_bytes: usize,
}

impl<'a> Writer<'a> {
    pub fn new(
        files: Arc<dyn Files>,
        folder: Option<&'a OwnedFolder>,
        writers: Option<u64>,
        site: &'a Site,
        job: &mut Job,
    ) -> Result<Self> {
        let demand = demand(&*files, writers, site.storage(), site.usable_cpus(), site.alignment());
        let reactors = site.reactors(&demand, job)?;
        Ok(Self { files, folder, site, reactors, transfer_bytes: demand.buffer_bytes })
    }

    /// Adds up what is missing.
    pub fn survey(&mut self, job: &mut Job) -> Result<Counts> {
        let tasks = self.tasks(Mode::Survey, NEVER, job);
        let stage = format!("checking {}", self.files.title());
        let objects = self.files.objects() as f64;
        let fraction = |done: Totals, _| done.files as f64 / objects;
        let driven = job.drive_unmeasured(stage, &mut self.reactors, tasks, fraction);
        let counts = counts_of(&driven, job);
        driven.result.and(job.check_hosts()).map(|()| counts)
    }

    fn tasks(&self, mode: Mode, time_limit: Nanos, job: &Job) -> Vec<Generator> {
        let assignment = Arc::new(Assignment::new(
            self.files.clone(),
            self.site.prefix(),
            mode,
            self.transfer_bytes,
            time_limit,
            job.comm.sharing(),
        ));
        (0..self.reactors.count()).map(|_| Generator::new(assignment.clone())).collect()
    }

    /// Every host does this, which also makes it forget what it knew of the files in them.
    pub fn make_folders(&self, job: &mut Job) -> Result<()> {
        job.begin_stage("making folders");
        self.files.folders().iter().try_for_each(|name| {
            job.report(Totals::default(), None);
            job.check_interrupt()?;
            self.site.make_folder(&Path::new(self.files.folder()).join(name))
        })
    }

    fn prepare_folder(&self, mode: Mode, changes: bool, job: &mut Job) -> Result<()> {
        if let Some(folder) = self.folder.filter(|_| changes) {
            folder.discard(MANIFEST, Expected::Note)?;
        }
        // A survey has made the folders already.
        if mode == Mode::Fresh { self.make_folders(job) } else { Ok(()) }
    }

    /// Returns the seconds that it took.
    fn sync(&self, job: &mut Job) -> Result<f64> {
        let Some(root) = self.site.root() else { return Ok(0.0) };
        job.begin_stage("syncing");
        let began = clock::now();
        let volume = self.site.volume();
        let folder = root.join(self.files.folder());
        let synced = job.flushing(move || volume.sync_filesystem(&folder)).flatten();
        job.share_outcome(synced)?;
        job.barrier()?;
        Ok(clock::seconds(clock::now() - began))
    }

    /// A limit of time is `quick`'s, to which the rate of writing is no answer.
    pub fn write(
        &mut self,
        mode: Mode,
        time_limit: Nanos,
        to_write: u64,
        job: &mut Job,
    ) -> (Written, Effort, Result<()>) {
        let title = self.files.title().to_owned();
        let meters = Meters::of_site(self.site);
        let mut counts = Counts::default();
        let mut effort = Effort::default();
        let work = |measurement: &mut Measurement, job: &mut Job| {
            self.prepare_folder(mode, to_write > 0, job)?;
            let objects = self.files.objects() as f64;
            let fraction = |done: Totals, seconds: f64| {
                let by_files = done.files as f64 / objects;
                let by_work = ratio(done.written_bytes as f64, to_write as f64).unwrap_or(by_files);
                by_work.max(seconds / clock::seconds(time_limit))
            };
            let tasks = self.tasks(mode, time_limit, job);
            let stage = format!("writing {title}");
            let driven = measurement.drive(stage, &mut self.reactors, tasks, fraction, job);
            counts = counts_of(&driven, job);
            effort = driven.effort;
            if time_limit != NEVER || to_write == 0 {
                measurement.leave_the_client_unjudged();
            }
            driven.result.and(job.check_hosts())?;
            self.sync(job)
        };
        let result = job.measure(&format!("{title} writes"), meters, work).result;
        let seconds = effort.seconds() + result.as_ref().unwrap_or(&0.0);
        let write_bytes = effort.tally.totals.written_bytes;
        let bytes_per_second = ratio(write_bytes as f64, seconds).filter(|_| write_bytes > 0);
        job.record.phases.push(Phase {
            kind: "datagen".into(),
            name: title,
            counted: result.is_ok(),
            seconds,
            metrics: Metrics::default()
                .with(metric::FILES, counts.files)
                .with(metric::WRITE_BYTES, write_bytes),
        });
        let Counts { files, bytes, files_kept, .. } = counts;
        (Written { files, bytes, files_kept, bytes_per_second }, effort, result.map(drop))
    }
}

/// Of all hosts that share the dataset.
fn counts_of(driven: &Driven<Generator>, job: &mut Job) -> Counts {
    job.add_delay(metric::BUSY_SECONDS, driven.own_span);
    let own = driven.tasks.iter().fold(Counts::default(), |sum, task| sum.plus(task.counts));
    // With local storage, each host has counted a whole dataset.
    let is_shared = job.comm.sharing().0 > 1;
    if is_shared { job.all_reduce(own, |all, more| *all = all.plus(more)) } else { own }
}
