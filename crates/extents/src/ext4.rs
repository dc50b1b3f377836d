//! ext4's superblock and inodes, as far as it takes to find a file's extents.

use crate::map::Builder;
use crate::on_disk::{Disk, Inode};
use feedbench_core::{Error, Result};

const MAGIC: u64 = 0xef53;
const NEEDS_RECOVERY: u64 = 0x4;
const SCATTERED_DESCRIPTORS: u64 = 0x10;
const WIDE_BLOCKS: u64 = 0x80;
const EXTENT_MAGIC: u64 = 0xf30a;
/// A length beyond this is that of an unwritten extent, plus this.
const LONGEST_EXTENT: u64 = 32_768;

fn number(bytes: &[u8], at: usize, len: usize) -> u64 {
    bytes[at..at + len].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub struct Layout {
    block_bytes: u64,
    group_inodes: u64,
    inode_bytes: usize,
    descriptor_bytes: usize,
    features: u64,
    /// The latest group, and where its inodes lie.
    table: Option<(u64, u64)>,
}

impl Layout {
    pub fn of(superblock: &[u8]) -> Option<Self> {
        let features = number(superblock, 96, 4);
        let layout = Self {
            block_bytes: 1024 << number(superblock, 24, 4).min(6),
            group_inodes: number(superblock, 40, 4),
            inode_bytes: number(superblock, 88, 2) as usize,
            descriptor_bytes: if features & WIDE_BLOCKS == 0 {
                32
            } else {
                number(superblock, 254, 2).max(64) as usize
            },
            features,
            table: None,
        };
        (number(superblock, 56, 2) == MAGIC && layout.group_inodes > 0 && layout.inode_bytes >= 128)
            .then_some(layout)
    }

    fn table_of(&mut self, group: u64, disk: &mut Disk) -> Result<u64> {
        if let Some((_, table)) = self.table.filter(|table| table.0 == group) {
            return Ok(table);
        }
        // In the block after the superblock's.
        let descriptors = 2048u64.next_multiple_of(self.block_bytes);
        let bytes =
            disk.bytes(descriptors + group * self.descriptor_bytes as u64, self.descriptor_bytes)?;
        let high = if bytes.len() > 32 { number(bytes, 40, 4) } else { 0 };
        Ok(self
            .table
            .insert((group, (high << 32 | number(bytes, 8, 4)).saturating_mul(self.block_bytes)))
            .1)
    }

    pub fn check_clean(&self) -> Result<()> {
        if self.features & NEEDS_RECOVERY != 0 {
            return Err(Error::input("its ext4 was not unmounted cleanly; mount and unmount it"));
        }
        if self.features & SCATTERED_DESCRIPTORS != 0 {
            return Err(Error::input(
                "its ext4 has meta_bg, so a map can be checked only while it is mounted",
            ));
        }
        Ok(())
    }

    pub fn inode(&mut self, inode: u64, disk: &mut Disk) -> Result<Option<Inode>> {
        let index = u64::from((inode as u32).saturating_sub(1));
        let table = self.table_of(index / self.group_inodes, disk)?;
        let within = index % self.group_inodes * self.inode_bytes as u64;
        let bytes = disk.bytes(table.saturating_add(within), self.inode_bytes)?;
        if number(bytes, 26, 2) == 0 {
            return Ok(None);
        }
        // Two more bits of the seconds, and the nanoseconds.
        let extra = if bytes.len() >= 136 && number(bytes, 128, 2) >= 8 {
            number(bytes, 132, 4)
        } else {
            0
        };
        let seconds = i64::from(number(bytes, 12, 4) as i32) + ((extra as i64 & 3) << 32);
        let size = (number(bytes, 108, 4) << 32 | number(bytes, 4, 4)).min(1 << 62);
        let root = &bytes[40..100];
        let extents = (number(root, 0, 2) == EXTENT_MAGIC && number(root, 6, 2) == 0).then(|| {
            let mut builder = Builder::new(size, self.block_bytes);
            for record in root[12..].chunks(12).take(number(root, 2, 2) as usize) {
                let len = number(record, 4, 2);
                let start = number(record, 6, 2) << 32 | number(record, 8, 4);
                let is_written = len <= LONGEST_EXTENT;
                let blocks = [
                    number(record, 0, 4),
                    if is_written { len } else { len - LONGEST_EXTENT },
                    start,
                ];
                let [offset, len, start] = blocks.map(|blocks| blocks * self.block_bytes);
                builder.add(offset, len, start, is_written);
            }
            builder
        });
        let changed = seconds.saturating_mul(1_000_000_000).saturating_add((extra >> 2) as i64);
        Ok(Some(Inode { size, changed, extents, pieces: None }))
    }
}
