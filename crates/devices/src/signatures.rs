//! Filesystems, partition tables and volume labels, by the marks at a device's start.

use crate::Block;
use std::io::Read;
use std::path::Path;

/// All marks lie within this many bytes.
pub const START_BYTES: usize = 256 << 10;

const MARKS: &[(&str, usize, &[u8])] = &[
    ("XFS", 0, b"XFSB"),
    ("ext2, ext3 or ext4", 1080, &[0x53, 0xef]),
    ("Btrfs", 65_600, b"_BHRfS_M"),
    ("F2FS", 1024, &[0x10, 0x20, 0xf5, 0xf2]),
    ("NTFS", 3, b"NTFS    "),
    ("GPT", 512, b"EFI PART"),
    ("GPT", 4096, b"EFI PART"),
    ("MBR or boot sector", 510, &[0x55, 0xaa]),
    ("LVM", 512, b"LABELONE"),
    ("LUKS", 0, b"LUKS\xba\xbe"),
    ("swap", 4086, b"SWAPSPACE2"),
    ("swap", 65_526, b"SWAPSPACE2"),
    ("RAID member", 0, &[0xfc, 0x4e, 0x2b, 0xa9]),
    ("RAID member", 4096, &[0xfc, 0x4e, 0x2b, 0xa9]),
    ("Ceph BlueStore", 0, b"bluestore block device"),
    // The checksum's mark at the end of the first label's configuration.
    ("ZFS", 131_032, &[0x11, 0x7a, 0x0c, 0xb1, 0x7a, 0xda, 0x10, 0x02]),
];

pub fn found_in(start: &[u8]) -> Vec<String> {
    let found = MARKS.iter().filter(|(_, at, mark)| start.get(*at..at + mark.len()) == Some(mark));
    found.map(|mark| mark.0.into()).collect()
}

/// None if it cannot be read.
pub fn of_file(path: &Path) -> Vec<String> {
    // Passthrough and formats change a device behind the page cache.
    let _ = feedbench_host::page_cache::evict(path);
    let mut start = Vec::new();
    let _ = std::fs::File::open(path)
        .and_then(|file| file.take(START_BYTES as u64).read_to_end(&mut start));
    found_in(&start)
}

/// With those of its partitions.
pub fn of_block(block: &Block) -> Vec<String> {
    let of_part = |part: Block| {
        of_file(&part.node()).into_iter().map(move |found| format!("{found} on {}", part.name))
    };
    of_file(&block.node())
        .into_iter()
        .chain(block.partitions().into_iter().flat_map(of_part))
        .collect()
}
