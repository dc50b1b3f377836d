//! XFS's superblock and inodes, as far as it takes to find a file's extents.

use crate::map::Builder;
use crate::on_disk::{Disk, Inode};
use feedbench_core::{Error, Result};

const BIG_TIME: u64 = 1 << 3;
const WIDE_COUNTS: u64 = 1 << 4;
const EXTENT_LIST: u8 = 2;
const SECTOR_BYTES: u64 = 512;
const RECORD_MAGIC: u64 = 0xfeed_babe;
const UNMOUNT: u8 = 0x20;
/// A record of the log is at most 256 KiB, behind its heading.
const MOST_RECORD_SECTORS: u64 = 520;

fn number(bytes: &[u8], at: usize, len: usize) -> u64 {
    bytes[at..at + len].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub struct Layout {
    block_bytes: u64,
    group_blocks: u64,
    group_bits: u32,
    inode_bytes: usize,
    /// Of the inodes in a block.
    inode_bits: u32,
    /// 0 if the log is on another device.
    log_block: u64,
    log_blocks: u64,
}

impl Layout {
    pub fn of(start: &[u8]) -> Option<Self> {
        let layout = Self {
            block_bytes: number(start, 4, 4),
            group_blocks: number(start, 84, 4),
            group_bits: start[124].into(),
            inode_bytes: number(start, 104, 2) as usize,
            inode_bits: start[123].into(),
            log_block: number(start, 48, 8),
            log_blocks: number(start, 96, 4),
        };
        let is_sane = (512..=65_536).contains(&layout.block_bytes)
            && layout.inode_bytes >= 256
            && layout.group_bits < 32
            && layout.inode_bits < 9;
        (start.starts_with(b"XFSB") && is_sane).then_some(layout)
    }

    /// A block's number has its group's in the high bits.
    fn offset_of(&self, block: u64) -> u64 {
        let group = block >> self.group_bits;
        let within = block & ((1 << self.group_bits) - 1);
        group
            .saturating_mul(self.group_blocks)
            .saturating_add(within)
            .saturating_mul(self.block_bytes)
    }

    /// Fails unless the log's last record is an unmount: else the inodes may be out of date.
    pub fn check_clean(&self, disk: &mut Disk) -> Result<()> {
        let start = self.offset_of(self.log_block);
        let sectors = self.log_blocks * self.block_bytes / SECTOR_BYTES;
        if self.log_block == 0 || sectors == 0 {
            return Err(Error::input(
                "its XFS has an external log, so a map can be checked only while it is mounted",
            ));
        }
        let mut sector = |index: u64| {
            disk.bytes(start.saturating_add(index % sectors * SECTOR_BYTES), SECTOR_BYTES as usize)
                .map(<[u8]>::to_vec)
        };
        // The log is a ring, and each sector bears the number of the round that wrote it.
        let is_heading = |bytes: &[u8]| number(bytes, 0, 4) == RECORD_MAGIC;
        let round = |bytes: Vec<u8>| number(&bytes, if is_heading(&bytes) { 4 } else { 0 }, 4);
        let latest = round(sector(0)?);
        let mut last = 0;
        let mut beyond = sectors;
        while beyond - last > 1 {
            let middle = last.midpoint(beyond);
            *(if round(sector(middle)?) == latest { &mut last } else { &mut beyond }) = middle;
        }
        for index in (0..MOST_RECORD_SECTORS.min(sectors)).map(|back| last + sectors - back) {
            let heading = sector(index)?;
            if is_heading(&heading) {
                let first_operation =
                    sector(index + number(&heading, 320, 4).div_ceil(32 << 10).max(1))?;
                if number(&heading, 40, 4) == 1 && first_operation[9] & UNMOUNT != 0 {
                    return Ok(());
                }
                break;
            }
        }
        Err(Error::input("its XFS was not unmounted cleanly; mount and unmount it"))
    }

    pub fn inode(&self, inode: u64, disk: &mut Disk) -> Result<Option<Inode>> {
        let within = (inode & ((1 << self.inode_bits) - 1)) * self.inode_bytes as u64;
        let bytes = disk.bytes(
            self.offset_of(inode >> self.inode_bits).saturating_add(within),
            self.inode_bytes,
        )?;
        if !bytes.starts_with(b"IN") || number(bytes, 2, 2) == 0 {
            return Ok(None);
        }
        let (flags, fork) = if bytes[4] >= 3 { (number(bytes, 120, 8), 176) } else { (0, 100) };
        let changed = match flags & BIG_TIME {
            0 => {
                i64::from(number(bytes, 48, 4) as i32) * 1_000_000_000 + number(bytes, 52, 4) as i64
            }
            // Nanoseconds since the earliest time that 32 bits of seconds can hold.
            _ => number(bytes, 48, 8).wrapping_sub((1 << 31) * 1_000_000_000) as i64,
        };
        let pieces =
            if flags & WIDE_COUNTS == 0 { number(bytes, 76, 4) } else { number(bytes, 24, 8) };
        let size = number(bytes, 56, 8).min(1 << 62);
        let extents = (bytes[5] == EXTENT_LIST).then(|| {
            let mut builder = Builder::new(size, self.block_bytes);
            for record in bytes[fork..].as_chunks::<16>().0.iter().take(pieces as usize) {
                let record = u128::from_be_bytes(*record);
                let field = |shift: u32, bits: u32| (record >> shift) as u64 & ((1 << bits) - 1);
                let [offset, len] = [field(73, 54), field(0, 21)]
                    .map(|blocks| blocks.saturating_mul(self.block_bytes));
                builder.add(offset, len, self.offset_of(field(21, 52)), record >> 127 == 0);
            }
            builder
        });
        Ok(Some(Inode { size, changed, extents, pieces: Some(pieces) }))
    }
}
