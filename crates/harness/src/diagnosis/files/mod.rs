//! The rig for any workload that reads or writes files or objects. It only reads the workload's
//! files. What it writes are files of its own, in a marked folder, which it removes again.

mod reader;
mod slope;
mod writer;

use super::rig::{Files, Rig, Sample, Setting, Shape, WorkingSet};
use crate::budget::Demand;
use crate::effort::Effort;
use crate::job::Driven;
use crate::site::Site;
use crate::{Job, probe};
use feedbench_core::Result;
use feedbench_core::units::{GIB, MIB};
use feedbench_host::mounts::Filesystem;
use feedbench_io::reactor::{Reactors, Task};
use reader::{Reader, Units};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use writer::Writer;

/// A probe's requests can be this many times the work's.
const MOST_GROWTH: u64 = 4;
/// FUSE makes no larger request by default, and block devices rarely a much larger one.
const USUAL_SPLIT_BYTES: u64 = MIB;
const LONG_FILE_REQUESTS: u64 = 8;
const LEAST_REQUEST_BYTES: u64 = 4096;
/// The files of a probe of writes take at most this much space for each host, and this part of what is free.
const MOST_SPACE_BYTES: u64 = 8 * GIB;
const FREE_SPACE_DIVISOR: u64 = 4;

/// The files that a workload has read.
pub trait FileSet: Send + Sync {
    /// The work read from the first so many.
    fn used(&self) -> u64;

    /// With those of the same kind that it left alone.
    fn count(&self) -> u64 {
        self.used()
    }

    /// Replaces `out` with a file's name under the data directory.
    fn name(&self, file: u64, out: &mut Vec<u8>);

    /// Where a file's size is not known, the usual size stands for it.
    fn bytes(&self, file: u64) -> u64;
}

impl FileSet for Vec<(String, u64)> {
    fn used(&self) -> u64 {
        self.len() as u64
    }

    fn name(&self, file: u64, out: &mut Vec<u8>) {
        self[file as usize].0.as_bytes().clone_into(out);
    }

    fn bytes(&self, file: u64) -> u64 {
        self[file as usize].1
    }
}

enum Work {
    Reads {
        files: Arc<dyn FileSet>,
        is_shared: bool,
        units: Option<Arc<Units>>,
    },
    Writes {
        folder: String,
        file_bytes: u64,
        /// True if the work's writes went to a cache, and waited for the storage at their syncs.
        is_written_back: bool,
        /// What a probe moves at the work's rate.
        probe_bytes: u64,
    },
}

pub struct FileRig {
    site: Site,
    request_bytes: u64,
    work: Work,
}

impl FileRig {
    /// Reads `files` in requests of this size. They are `is_shared` if all hosts have the same.
    pub fn reading(
        site: &Site,
        files: Arc<dyn FileSet>,
        request_bytes: u64,
        is_shared: bool,
    ) -> Self {
        let work = Work::Reads { files, is_shared, units: None };
        Self { site: site.clone(), request_bytes, work }
    }

    /// Writes files like those of `effort` in `folder`, which feedbench has marked.
    pub fn writing(site: &Site, folder: &str, effort: &Effort, request_bytes: u64) -> Self {
        let tally = &effort.tally;
        let file_bytes = (tally.totals.written_bytes / tally.creates.max(1)).max(1);
        let request_bytes = request_bytes.min(file_bytes);
        let work = Work::Writes {
            folder: folder.into(),
            file_bytes,
            is_written_back: 4.0 * tally.sync.total_seconds() > tally.write.total_seconds(),
            probe_bytes: 0,
        };
        Self { site: site.clone(), request_bytes, work }
    }

    /// `None` if this host cannot make probes.
    fn prepare_here(&mut self, bytes: f64, job: &Job) -> Option<Shape> {
        let was_buffered = self.site.is_buffered();
        match &self.work {
            _ if self.site.answers_at_once() => return None,
            Work::Reads { files, .. } if files.used() == 0 => return None,
            Work::Reads { files, .. } => {
                let mut name = Vec::new();
                files.name(0, &mut name);
                self.site.prepare_to_probe_reads(Path::new(OsStr::from_bytes(&name)));
            }
            Work::Writes { folder, .. } => self.site.prepare_to_probe_writes(folder),
        }
        let least_request_bytes = LEAST_REQUEST_BYTES.max(self.site.alignment() as u64);
        let request_bytes = self.request_bytes.next_multiple_of(least_request_bytes);
        let is_bucket = self.site.is_bucket();
        let mut shape = Shape {
            request_bytes,
            least_request_bytes,
            most_request_bytes: MOST_GROWTH * request_bytes,
            split_bytes: self.site.root().map(|_| USUAL_SPLIT_BYTES),
            is_split_known: is_bucket || self.site.root().is_none(),
            is_buffered: was_buffered,
            opens_files: !is_bucket,
            used_bytes: 0,
            least_working_set_bytes: 0,
            unused_bytes: 0,
        };
        match &mut self.work {
            Work::Reads { files, is_shared, units } => {
                let (hosts, place) = if *is_shared { job.comm.sharing() } else { (1, 0) };
                let cut = Units::new(files.clone(), &shape, bytes, (hosts, place));
                cut.describe(&mut shape);
                let copies = copies(*is_shared, job);
                shape.used_bytes *= copies;
                shape.unused_bytes *= copies;
                shape.least_working_set_bytes *= copies;
                if self.site.is_buffered() {
                    // This host's page cache would hold a small working set.
                    shape.used_bytes = 0;
                }
                if is_bucket {
                    shape.split_bytes = Some(feedbench_remote::RANGE_BYTES as u64);
                }
                *units = Some(Arc::new(cut));
            }
            Work::Writes { probe_bytes, .. } => {
                *probe_bytes = bytes as u64;
                shape.split_bytes = shape.split_bytes.filter(|_| !is_bucket);
            }
        }
        Some(shape)
    }

    /// Starts reactors for as much of the depth as this host's limits allow. Returns that depth.
    fn reactors(&self, setting: &Setting, job: &mut Job) -> Result<Option<(Reactors, u64)>> {
        let buffer_bytes = setting.request_bytes as usize;
        let demand = Demand {
            actors: setting.depth,
            requests_per_actor: 1,
            least_per_actor: 0,
            buffer_bytes,
        };
        let started = self.site.reactors_for_a_probe(&demand, job).ok();
        let own = started.as_ref().map(|started| started.1);
        let depth = job.try_all_reduce(own, |least, more| *least = more.min(*least))?;
        Ok(started.zip(depth).map(|((reactors, _), depth)| (reactors, depth)))
    }

    fn space_bytes(&self, job: &Job) -> u64 {
        let found =
            self.site.storage().location.paths().first().map(|root| Filesystem::holding(root));
        let free = found.and_then(|found| found.ok()?.mount.free_bytes).unwrap_or(u64::MAX);
        (free / FREE_SPACE_DIVISOR / job.comm.sharing().0).min(MOST_SPACE_BYTES)
    }
}

/// The number of separate sets of files that all hosts together read.
fn copies(is_shared: bool, job: &Job) -> u64 {
    job.comm.size() as u64 / if is_shared { job.comm.sharing().0 } else { 1 }
}

/// Gives each reactor its share of the depth, unless this host takes no part.
fn drive<T: Task>(
    stage: &str,
    (reactors, depth): &mut (Reactors, u64),
    setting: &Setting,
    task: impl Fn(usize) -> T,
    job: &mut Job,
) -> Result<Driven<T>> {
    let takes_part = setting.only_host.is_none_or(|rank| rank == job.comm.rank());
    let shares = reactors.share_out(0..if takes_part { *depth } else { 0 });
    let tasks = shares.map(|lanes| task(lanes.count())).collect();
    let driven =
        job.drive_unmeasured(stage, reactors, tasks, |_, seconds| seconds / setting.seconds);
    driven.result.clone().map(|()| driven)
}

/// `own` has this host's bytes and opens a second, or is `None` if a request failed.
fn sample_of<T>(
    driven: Driven<T>,
    depth: u64,
    own: Option<[f64; 2]>,
    job: &mut Job,
) -> Result<Option<Sample>> {
    let all: Option<Vec<[f64; 2]>> =
        job.try_all_reduce(vec![own], Extend::extend)?.into_iter().collect();
    Ok(all.map(|all| Sample {
        client: driven.effort.client.sign(),
        effort: driven.effort,
        depth,
        bytes_per_second: all.iter().map(|rates| rates[0]).collect(),
        opens_per_second: all.iter().map(|rates| rates[1]).sum(),
    }))
}

impl Rig for FileRig {
    fn has_virtual_time(&self) -> bool {
        self.site.has_virtual_time()
    }

    fn prepare(&mut self, bytes: f64, job: &mut Job) -> Result<Option<Shape>> {
        let own = self.prepare_here(bytes, job);
        job.try_all_reduce(own, |first, more| *first = first.filter(|_| more.is_some()))
    }

    fn run(&mut self, stage: &str, setting: &Setting, job: &mut Job) -> Result<Option<Sample>> {
        let Some(mut started) = self.reactors(setting, job)? else { return Ok(None) };
        let depth = started.1;
        let prefix = self.site.prefix();
        match &self.work {
            Work::Reads { units, is_shared, .. } => {
                let units = units.as_ref().expect("the rig was prepared");
                let mut working_set = setting.working_set;
                if let WorkingSet::Warmed(bytes) = working_set {
                    working_set = WorkingSet::Warmed(bytes / copies(*is_shared, job));
                    let order = units.order(working_set, true);
                    let warming = Setting { seconds: setting.warming_seconds, ..*setting };
                    let reader = |lanes| Reader::new(order.clone(), warming, lanes, &prefix);
                    drive(stage, &mut started, &warming, reader, job)?;
                    if !job.try_all_reduce(order.has_ended(), |all, more| *all &= more)? {
                        return Ok(None);
                    }
                }
                let order = units.order(working_set, false);
                let reader = |lanes| Reader::new(order.clone(), *setting, lanes, &prefix);
                let driven = drive(stage, &mut started, setting, reader, job)?;
                let own = reader::rates(&driven.tasks, driven.own_totals, driven.own_span);
                sample_of(driven, depth, own, job)
            }
            Work::Writes { folder, file_bytes, is_written_back, probe_bytes } => {
                let space_bytes = self.space_bytes(job) / depth;
                let fits = space_bytes >= setting.request_bytes;
                if !job.try_all_reduce(fits, |all, more| *all &= more)? {
                    return Ok(None);
                }
                let file_bytes = match setting.files {
                    Files::OpensAlone => 0,
                    // The parts of an upload cannot be small, so each request is an object.
                    _ if self.site.is_bucket() => setting.request_bytes,
                    Files::AlreadyOpen => space_bytes,
                    Files::AsInTheWork => *file_bytes,
                };
                // A cache takes writes far faster than the storage, and must be flushed in time.
                let may_be_cached =
                    *is_written_back && (self.site.is_buffered() || self.site.is_fuse());
                let most_cached = if setting.files == Files::AlreadyOpen {
                    4 * probe_bytes
                } else {
                    probe_bytes / 2
                };
                let file_bytes = match may_be_cached {
                    true => file_bytes.min((most_cached / depth).max(setting.request_bytes)),
                    false => file_bytes,
                };
                // Work with few, large files hardly waits for creates, and so a probe must not.
                let creates_first = !self.site.is_bucket()
                    && 2 * file_bytes * depth > *probe_bytes
                    && file_bytes >= LONG_FILE_REQUESTS * setting.request_bytes.min(MIB);
                let stem = Path::new(folder).join(probe::fresh_name()).display().to_string();
                let plan = Arc::new(writer::Plan::new(
                    stem,
                    setting,
                    file_bytes,
                    space_bytes,
                    creates_first,
                ));
                let writer = |lanes| Writer::new(plan.clone(), lanes, &prefix);
                let driven = drive(stage, &mut started, setting, writer, job);
                let removed = self.remove(plan.names_left(), job);
                let driven = driven.and_then(|driven| removed.map(|()| driven))?;
                let own = writer::rates(&driven.tasks, driven.own_totals);
                sample_of(driven, depth, own, job)
            }
        }
    }
}

impl FileRig {
    /// Goes on after a signal, so that none of the probe's files stays.
    fn remove(&self, names: Vec<String>, job: &mut Job) -> Result<()> {
        let Some(root) = self.site.root() else { return Ok(()) };
        let volume = self.site.volume();
        let remove = |name: String| volume.remove_file(&root.join(name));
        job.in_parallel(names.clone(), remove)
            .map(drop)
            .or_else(|error| names.into_iter().try_for_each(remove).and(Err(error)))
    }
}
