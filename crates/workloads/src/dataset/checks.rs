//! What the bytes that a back end brings are held against.

use super::batches::Batches;
use super::classes::payload_of;
use super::plan::Load;
use crc_fast::CrcAlgorithm;
use feedbench_core::payload::first_difference;
use feedbench_core::{Error, Result, seed};
use feedbench_extents::Map;
use feedbench_harness::Job;
use feedbench_harness::volume::refusal;
use feedbench_io::Operation;
use feedbench_io::stream::SPOT_CHECK_BYTES;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone)]
pub enum Checks {
    None,
    /// With the payload's seed.
    Glance(u64),
    Payload(u64),
    /// For each file that is loaded, the sum of its transfers' digests by plain reads.
    Digests(Arc<Vec<u64>>),
}

/// Sums of these do not depend on the order in which transfers end.
fn digest(offset: u64, data: &[u8]) -> u64 {
    if data.is_empty() {
        0
    } else {
        seed::derive(crc_fast::checksum(CrcAlgorithm::Crc64Nvme, data), offset)
    }
}

fn digest_of_file(path: &Path, transfer_bytes: u64) -> std::io::Result<u64> {
    let file = std::fs::File::open(path)?;
    let mut data = Vec::new();
    let mut offset = 0;
    let mut sum = 0u64;
    while (&file).take(transfer_bytes).read_to_end(&mut data)? > 0 {
        sum = sum.wrapping_add(digest(offset, &data));
        offset += data.len() as u64;
        data.clear();
    }
    feedbench_host::page_cache::evict(path).map(|_| sum)
}

impl Checks {
    pub fn prepare(plan: &Load, map: &Map, batches: &Batches, job: &mut Job) -> Result<Self> {
        let folder = plan.data_dir.as_ref().filter(|_| plan.device.is_none());
        match (map.origin.payload_seed, plan.verify, folder) {
            (Some(seed), true, _) => Ok(Self::Payload(seed)),
            (Some(seed), false, _) => Ok(Self::Glance(seed)),
            (None, false, _) => Ok(Self::None),
            (None, true, None) => Err(Error::input(
                "on a filesystem that is not mounted, --verify needs a dataset of `dataset generate`",
            )),
            (None, true, Some(folder)) => {
                job.begin_stage("reading the files plainly, to compare with");
                let found = job.in_parallel(batches.different_files().collect(), |file| {
                    let path = folder.join(OsStr::from_bytes(map.index.names.name(file)));
                    let sum = digest_of_file(&path, batches.transfer_bytes);
                    Ok((file, sum.map_err(|error| refusal(Operation::Read, &path, &error))?))
                })?;
                let mut digests = vec![0; map.index.sizes.len()];
                found.into_iter().for_each(|(file, sum)| digests[file as usize] = sum);
                Ok(Self::Digests(digests.into()))
            }
        }
    }

    pub fn reads_every_byte(&self) -> bool {
        matches!(self, Self::Payload(_) | Self::Digests(_))
    }

    /// Adds to the file's `sum`. An error completes the sentence "the file …".
    #[inline]
    pub fn transfer(
        &self,
        name: &[u8],
        offset: u64,
        data: &[u8],
        sum: &mut u64,
    ) -> Result<(), String> {
        let (seed, data) = match self {
            Self::Payload(seed) => (*seed, data),
            Self::Glance(seed) if offset == 0 => (*seed, &data[..data.len().min(SPOT_CHECK_BYTES)]),
            Self::Digests(_) => {
                *sum = sum.wrapping_add(digest(offset, data));
                return Ok(());
            }
            Self::None | Self::Glance(_) => return Ok(()),
        };
        let payload = payload_of(seed, name);
        let differs = first_difference(offset, data, |at, out| payload.fill(at, out));
        differs.map_or(Ok(()), |at| {
            Err(format!("is corrupt: the byte at offset {at} is not what was written"))
        })
    }

    pub fn whole_file(&self, file: u64, sum: u64) -> Result<(), String> {
        match self {
            Self::Digests(all) if all[file as usize] != sum => {
                Err("came with other bytes than a plain read gives".into())
            }
            _ => Ok(()),
        }
    }
}
