//! A file's size and checksum, by which a manifest identifies it.

use crate::Watch;
use feedbench_core::{Result, seed};
use feedbench_io::Operation;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Manifests depend on this, and on how the pieces' sums are combined.
const PIECE_BYTES: u64 = 4 << 20;
/// Manifests depend on this too.
pub const START_BYTES: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    pub bytes: u64,
    pub checksum: u64,
    /// The checksum of the first `START_BYTES` identifies a file that is not read whole. Manifests
    /// of 0.1.0 lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_checksum: Option<u32>,
}

pub fn checksum_of_start(start: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&start[..start.len().min(START_BYTES)])
}

impl Seal {
    pub fn is_of_same_file(&self, other: &Self) -> bool {
        self.bytes == other.bytes && self.checksum == other.checksum
    }

    pub fn of(path: &Path, threads: usize, watch: &Watch) -> Result<Self> {
        let failed = |error| Operation::Read.error(path.display(), &error);
        let file = watch.blocking(|| File::open(path)).map_err(failed)?;
        let bytes = file.metadata().map_err(failed)?.len();
        let mut start = vec![0; bytes.min(START_BYTES as u64) as usize];
        watch.blocking(|| file.read_exact_at(&mut start, 0)).map_err(failed)?;
        let sums = watch.in_blocks(
            threads,
            (bytes, PIECE_BYTES),
            |(piece, sum): &mut (Vec<u8>, u64), range| {
                piece.resize((range.end - range.start) as usize, 0);
                watch.blocking(|| file.read_exact_at(piece, range.start)).map_err(failed)?;
                *sum = sum
                    .wrapping_add(seed::derive(crc_fast::crc32_iscsi(piece).into(), range.start));
                Ok(())
            },
        )?;
        // The checksum is cut to 53 bits, so that any reader of JSON keeps it exactly.
        let checksum = sums.iter().fold(0u64, |all, (_, sum)| all.wrapping_add(*sum)) >> 11;
        Ok(Self { bytes, checksum, start_checksum: Some(checksum_of_start(&start)) })
    }
}
