//! The untimed work on a folder of checkpoints: claiming, sealing, checking, evicting, deleting.

use super::placement::Placement;
use super::plan::{Format, Layout, Run};
use super::recipe::FOLDER;
use super::recipe::{Recipe, Seal, expected_of, seal_name, step_folder};
use super::rules::Observed;
use super::run::beside::FOLDER_NAME;
use feedbench_core::clock::unix_seconds;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::evidence::FILES_SAMPLED;
use feedbench_harness::owned::{self, Expected, Lock, OwnedFolder};
use feedbench_harness::site::Site;
use feedbench_harness::space::{self, Need};
use feedbench_harness::volume::Volume;
use feedbench_host::lookups::distrust_absence;
use feedbench_host::page_cache;
use feedbench_io::Operation;
use feedbench_plan::hosts::Scope;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

/// The marker, and for each checkpoint a folder and a seal.
const OWN_FILES_EACH: u64 = 3;

enum Access {
    /// The engine holds no data, or another host keeps the folder.
    None,
    Writing(OwnedFolder),
    Reading {
        _lock: Lock,
    },
}

pub struct Folder {
    access: Access,
    volume: Volume,
    /// Through each mount.
    paths: Vec<PathBuf>,
    layout: Layout,
    /// The ranks whose files lie in the folder, those that this host writes, and those that it reads.
    held: Range<u64>,
    written: Vec<u64>,
    read: Vec<u64>,
    /// The ranks whose files this host may open as it reads. In PyTorch's layout those are all.
    opened: Vec<u64>,
    /// `None` if another program wrote the checkpoints.
    pub seed: Option<u64>,
    /// The checkpoints that can be read. Reads take them in turn.
    readable: RangeInclusive<u64>,
    /// What a read-only invocation learnt of the one that wrote.
    pub observed: Observed,
    /// As `Recipe::writers`, for a read-only invocation. Empty if they are not known.
    pub earlier_writers: Option<Vec<(String, u64)>>,
}

impl Folder {
    /// Takes the folder `name` under the data directory, to write or only to read.
    pub fn open(
        plan: &Run,
        name: &str,
        placement: &Placement,
        site: &mut Site,
        job: &mut Job,
    ) -> Result<Self> {
        let mut recipe = Recipe::new(plan);
        let writes = recipe.writes > 0;
        let is_shared = job.comm.hosts.storage_scope == Scope::Shared;
        let names = job.record.hosts.iter().map(|host| host.name.clone());
        recipe.writers = names.zip(placement.ends()).collect();
        recipe.seed = job.try_all_reduce(recipe.seed, |_, _| ())?;
        job.check_scope(site, writes)?;
        let writer_of = |rank| (rank + plan.workload.recovery_shift) % recipe.layout.ranks;
        let read: Vec<u64> = placement.sources().map(writer_of).collect();
        let mut folder = Self {
            held: if is_shared { 0..recipe.layout.ranks } else { placement.writers() },
            written: placement.writers().collect(),
            opened: match recipe.layout.format {
                Format::Deepspeed => read.clone(),
                Format::Pytorch => (0..recipe.layout.ranks).collect(),
            },
            read,
            access: Access::None,
            volume: site.volume(),
            paths: site.roots().iter().map(|root| root.join(name)).collect(),
            layout: recipe.layout.clone(),
            seed: writes.then_some(recipe.seed),
            readable: if writes { recipe.steps_kept() } else { 1..=plan.workload.reads },
            observed: Observed::default(),
            earlier_writers: None,
        };
        let Some(path) = folder.paths.first().cloned() else { return Ok(folder) };
        if !writes {
            // Before a remap, a host sees the files that it wrote.
            let ranks = if plan.remap_command.is_some() { &folder.written } else { &folder.opened };
            let shards = folder.shards_of(ranks.iter().copied());
            let first = shards[0].clone();
            folder.find_checkpoints(plan, &path, &shards, job)?;
            let first = Path::new(name).join(step_folder(folder.step_for_read(0))).join(first);
            site.check_reading(&first, job)?;
            site.holds_generated_data = folder.seed.is_some();
            return Ok(folder);
        }
        let is_keeper = job.comm.keeps_folder();
        let inspected =
            is_keeper.then(|| inspect(&path, name, &recipe, folder.held.clone(), site, job));
        let earlier = inspected.transpose()?.flatten();
        // Earlier checkpoints are replaced only once no host can refuse the run.
        job.barrier()?;
        if let Some(earlier) = earlier {
            let shown = path.display();
            job.notice(format!("Replacing the checkpoints of an earlier run in {shown}"));
            earlier.remove(job, true)?;
        }
        if is_keeper {
            let owned = OwnedFolder::create(&site.volume(), &path, &FOLDER.marker(&recipe), job)?;
            if let Err(error) = site.check_writing(name, job) {
                return Err(owned.give_up(error, job));
            }
            folder.access = Access::Writing(owned);
        }
        job.barrier()?;
        if !is_keeper {
            site.check_writing(name, job)?;
        }
        Ok(folder)
    }

    /// Fails unless every checkpoint that will be read is there and whole.
    fn find_checkpoints(
        &mut self,
        plan: &Run,
        path: &Path,
        shards: &[String],
        job: &mut Job,
    ) -> Result<()> {
        let volume = &self.volume;
        self.access = Access::Reading { _lock: Lock::for_reading(volume, path, job)? };
        let shown = path.display();
        self.earlier_writers = Some(Vec::new());
        match owned::read_purpose::<Recipe>(volume, path, &FOLDER)? {
            Some(recipe) => {
                if let Some(difference) = plan.workload.difference_from(&recipe.layout) {
                    return Err(Error::input(format!(
                        "the checkpoints in {shown} were written with {difference}; give the options that wrote them"
                    )));
                }
                // Writes that were cut short left earlier checkpoints than they meant to.
                let mut last = recipe.writes;
                while last > recipe.kept
                    && !volume.has_file(&path.join(seal_name(last)))?
                    && !volume.has_folder(&path.join(step_folder(last)))?
                {
                    last -= 1;
                }
                self.seed = Some(recipe.seed);
                self.readable = last - recipe.kept + 1..=last;
                let seal: Option<Seal> =
                    owned::read_note(volume, &path.join(seal_name(recipe.writes)))?;
                self.observed.gap_seconds =
                    seal.map(|seal| (unix_seconds() - seal.finished_at).max(0.0));
                self.observed.written_and_kept = Some((recipe.writes, recipe.kept));
                self.earlier_writers = Some(recipe.writers);
            }
            None if owned::read_marker(volume, path)?.is_some() => {
                return Err(Error::input(format!("{shown} holds no checkpoints; check --model")));
            }
            None if self.layout.format == Format::Pytorch && volume.has_folder(path)? => {
                return Err(Error::input(format!(
                    "--layout pytorch reads only checkpoints that feedbench wrote, and {shown} holds none"
                )));
            }
            None if plan.verify && volume.has_folder(path)? => {
                return Err(Error::input("--verify needs checkpoints that feedbench wrote"));
            }
            None => {}
        }
        for step in self.readable.clone().take(plan.workload.reads as usize) {
            let folder = path.join(step_folder(step));
            let unsealed = self.seed.is_some() && !volume.has_file(&path.join(seal_name(step)))?;
            job.begin_stage(format!("looking for checkpoint {step}"));
            let absent = job.in_parallel(shards.to_vec(), |shard| {
                Ok((!volume.has_file(&folder.join(&shard))?).then_some(shard))
            })?;
            let problem = match absent.into_iter().flatten().min() {
                None if !unsealed => continue,
                _ if !volume.has_folder(&folder)? => "is missing".into(),
                Some(shard) if !unsealed => format!("lacks {shard}"),
                _ => "is half-written".into(),
            };
            return Err(Error::input(format!(
                "checkpoint {step} ({}) {problem}; write the checkpoints with --num-checkpoints-write",
                folder.display()
            )));
        }
        Ok(())
    }

    pub fn read_only(&mut self, step: u64) {
        self.readable = step..=step;
    }

    /// Counted from 0.
    pub fn step_for_read(&self, read: u64) -> u64 {
        self.readable.start() + read % (self.readable.end() - self.readable.start() + 1)
    }

    /// Deletes the checkpoint that must make room, and makes the new one's folder.
    pub fn prepare(&self, step: u64, kept: u64, job: &mut Job) -> Result<()> {
        if let (Access::Writing(owned), Some(seed)) = (&self.access, self.seed) {
            if let Some(oldest) = step.checked_sub(kept).filter(|&oldest| oldest > 0) {
                self.delete(owned, seed, oldest, job)?;
            }
            // Another program may have begun to use the folder since the run did.
            OwnedFolder::check_unused(&self.volume, &owned.path.join(step_folder(step)))?;
        }
        self.paths
            .iter()
            .try_for_each(|path| self.volume.make_folder(&path.join(step_folder(step))))
    }

    fn delete(&self, owned: &OwnedFolder, seed: u64, step: u64, job: &mut Job) -> Result<()> {
        job.begin_stage(format!("deleting checkpoint {step}"));
        owned.discard(&seal_name(step), Expected::Note)?;
        let folder = step_folder(step);
        let shards = self.held.clone().flat_map(|rank| self.layout.shards(rank));
        job.in_parallel(shards.collect(), |shard| {
            owned.discard(&format!("{folder}/{}", shard.name), expected_of(seed, step, &shard))
        })?;
        self.volume.remove_folder(&owned.path.join(folder));
        // Some filesystems give the space back, or discard it, only at their next commit.
        let _ = self.volume.sync_folder(&owned.path);
        Ok(())
    }

    pub fn seal(&self, step: u64) -> Result<()> {
        let Access::Writing(owned) = &self.access else { return Ok(()) };
        self.volume.sync_folder(&owned.path.join(step_folder(step)))?;
        owned.write_note(&seal_name(step), &Seal { finished_at: unix_seconds() })
    }

    fn shards_of(&self, ranks: impl Iterator<Item = u64>) -> Vec<String> {
        ranks.flat_map(|rank| self.layout.shards(rank)).map(|shard| shard.name).collect()
    }

    fn files_of(
        &self,
        step: u64,
        ranks: impl Iterator<Item = u64>,
        mounts: &[PathBuf],
    ) -> Vec<PathBuf> {
        let shards = self.shards_of(ranks);
        let folders = mounts.iter().map(|path| path.join(step_folder(step)));
        folders.flat_map(|folder| shards.iter().map(move |shard| folder.join(shard))).collect()
    }

    /// Some of the files that this host reads first.
    pub fn sample_of_reads(&self) -> Vec<PathBuf> {
        let mounts = if self.volume.is_bucket() { &[] } else { &self.paths[..] };
        let mut files = self.files_of(self.step_for_read(0), self.read.iter().copied(), mounts);
        files.truncate(FILES_SAMPLED);
        files
    }

    /// The names and sizes of the files that this host reads in so many reads. `name` is the
    /// folder's, under the data directory.
    pub fn files_read(&self, name: &str, reads: u64) -> Vec<(String, u64)> {
        let of_step = |step: u64| {
            let shards = self.read.iter().flat_map(|&rank| self.layout.shards(rank));
            shards.map(move |shard| {
                (format!("{name}/{}/{}", step_folder(step), shard.name), shard.bytes)
            })
        };
        self.readable.clone().take(reads as usize).flat_map(of_step).collect()
    }

    /// Closes the marker, which would keep the filesystem from being unmounted.
    pub fn let_go(&mut self) {
        self.access = Access::None;
    }

    /// Evicts what this host writes, or what it reads. Returns the bytes that stay in the page
    /// cache, if the kernel tells.
    pub fn evict(&self, step: u64, written: bool, job: &mut Job) -> Result<Option<u64>> {
        let ranks = if written { &self.written } else { &self.opened }.iter().copied();
        if self.paths.is_empty() || self.volume.is_bucket() {
            return Ok(None);
        }
        job.begin_stage(format!("evicting checkpoint {step}"));
        let cached = job.in_parallel(self.files_of(step, ranks, &self.paths), |path| {
            distrust_absence(&path, || page_cache::evict(&path))
                .map(|file| page_cache::cached_bytes(&file))
                .map_err(|error| Operation::Open.error(path.display(), &error))
        })?;
        Ok(cached.into_iter().sum())
    }

    pub fn remove(self, job: &mut Job) -> Result<()> {
        match self.access {
            Access::Writing(owned) => owned.remove(job, false).map(drop),
            _ => Ok(()),
        }
    }
}

/// Fails if the folder cannot take the checkpoints. Returns those of an earlier run.
fn inspect(
    path: &Path,
    name: &str,
    recipe: &Recipe,
    held: Range<u64>,
    site: &mut Site,
    job: &mut Job,
) -> Result<Option<OwnedFolder>> {
    let earlier = OwnedFolder::open(&site.volume(), path, job)?;
    let reclaimed = match &earlier {
        Some(earlier) if earlier.marker.is(&FOLDER) => earlier.survey(job)?,
        _ => OwnedFolder::check_unused(&site.volume(), path).map(|()| Default::default())?,
    };
    if let Some(example) = &reclaimed.example_kept {
        return Err(owned::not_ours(path, example));
    }
    let shards = held.flat_map(|rank| recipe.layout.shards(rank));
    let (files, bytes) =
        shards.fold((0, 0u64), |sum, shard| (sum.0 + 1, sum.1.saturating_add(shard.bytes)));
    let need = Need {
        bytes: bytes.saturating_mul(recipe.kept),
        files: (files + OWN_FILES_EACH) * recipe.kept,
    };
    let flags = if name == FOLDER_NAME { "--checkpoint-scale" } else { "--keep or --scale" };
    let remedy = format!(
        "reduce these {} of {} with {flags}",
        feedbench_core::units::show_plural(recipe.kept, "checkpoint"),
        feedbench_core::units::show_size(bytes as f64)
    );
    if let Some(mut filesystem) = site.filesystems().first().cloned() {
        filesystem.mount.free_bytes =
            filesystem.mount.free_bytes.map(|free| free.saturating_add(reclaimed.bytes));
        filesystem.free_inodes =
            filesystem.free_inodes.map(|free| free.saturating_add(reclaimed.files));
        space::check(&filesystem, need, &remedy)?;
    }
    if earlier.is_some() {
        site.check_writing(name, job)?;
    }
    Ok(earlier)
}
