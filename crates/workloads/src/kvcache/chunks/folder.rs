//! The folder that all hosts keep their chunks in, and how many chunks it may hold.

use super::lru::MOST_CHUNKS;
use super::plan::Setup;
use crate::kvcache::folder::{FOLDER, Owner, WHAT, measure_room, remove_leftovers};
use crate::kvcache::plan::FULL_SHARE;
use feedbench_core::Result;
use feedbench_harness::Job;
use feedbench_harness::owned::{self, OwnedFolder, scratch_name};
use feedbench_harness::site::Site;
use feedbench_harness::volume::refusal;
use feedbench_host::mounts::Filesystem;
use feedbench_io::Operation;

/// The most chunks of the cache. On `null://` there is no limit unless the plan has one.
pub fn capacity(setup: &Setup, site: &Site, job: &mut Job) -> Result<u64> {
    if let Some(root) = site.root().filter(|_| job.comm.keeps_folder()) {
        remove_leftovers(&site.volume(), root, job)?;
    }
    job.barrier()?;
    let mount = site.root().filter(|_| !site.is_bucket());
    let inspect =
        |root| Filesystem::holding(root).map_err(|error| refusal(Operation::Open, root, &error));
    let filesystem = mount.map(inspect).transpose()?;
    let own = match setup.capacity {
        None if site.root().is_none() => MOST_CHUNKS,
        capacity => {
            let capacity = capacity.unwrap_or_default();
            let room = measure_room(capacity, setup.chunk_bytes(), filesystem.as_ref())?;
            // A file may come with a folder of its own.
            let inodes = filesystem.and_then(|found| found.free_inodes).map(|free| {
                (capacity.share_of_free.unwrap_or(FULL_SHARE) * free as f64) as u64
                    / 2
                    / setup.files_per_chunk()
            });
            setup.chunks_within(room.bytes)?.min(inodes.unwrap_or(u64::MAX)).clamp(1, MOST_CHUNKS)
        }
    };
    job.try_all_reduce(own, |least, more| *least = more.min(*least))
}

pub struct Folder {
    /// `None` if the engine holds no data, or another host keeps the folder.
    owned: Option<OwnedFolder>,
    pub name: String,
}

impl Folder {
    pub fn create(site: &mut Site, job: &mut Job) -> Result<Self> {
        let name = job.try_all_reduce(scratch_name(WHAT), |_, _| ())?;
        let marker = FOLDER.marker(&Owner { host: job.host().name.clone() });
        let root = site.root().filter(|_| job.comm.keeps_folder());
        let owned =
            root.map(|root| OwnedFolder::create(&site.volume(), &root.join(&name), &marker, job));
        let owned = owned.transpose()?;
        match (job.barrier().and_then(|()| site.check_writing(&name, job)), owned) {
            (Err(error), Some(owned)) => Err(owned.give_up(error, job)),
            (tried, owned) => tried.map(|()| Self { owned, name }),
        }
    }

    /// Removes an earlier trial's files.
    pub fn empty(&self, job: &mut Job) -> Result<()> {
        job.barrier()?;
        if let Some(owned) = &self.owned {
            if let Some(example) = owned.empty(job, true)?.example_kept {
                return Err(owned::not_ours(&owned.path, &example));
            }
            // Some filesystems give the space back, or discard it, only at their next commit.
            let _ = owned.volume.sync_folder(&owned.path);
        }
        job.barrier()
    }

    pub fn remove(self, job: &mut Job) -> Result<()> {
        self.owned.map_or(Ok(()), |owned| owned.remove(job, false).map(drop))
    }
}
