//! A folder's files, and the stretches of a device that hold each.

use crate::{Names, Placed};
use serde::{Deserialize, Serialize};

/// Files in the order of their names.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Index {
    pub names: Names,
    pub sizes: Vec<u64>,
}

impl Index {
    pub fn shown(&self, file: u64) -> String {
        String::from_utf8_lossy(self.names.name(file)).into()
    }
}

/// A file's extents follow each other without gaps, up to its last whole block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// From the start of the filesystem, or `Extent::ZEROS`.
    pub start: u64,
    /// In the file, where it ends.
    pub file_end: u64,
}

impl Extent {
    /// A hole, or space that was set aside and never written.
    pub const ZEROS: u64 = u64::MAX;
}

/// Makes a file's extents from the pieces that a filesystem lists, merging neighbours.
pub(crate) struct Builder {
    end: u64,
    extents: Vec<Extent>,
}

impl Builder {
    pub fn new(size: u64, block_bytes: u64) -> Self {
        Self { end: size.next_multiple_of(block_bytes), extents: Vec::new() }
    }

    fn extend(&mut self, start: u64, file_end: u64) {
        let ends = |back: usize| {
            self.extents.len().checked_sub(back).map_or(0, |index| self.extents[index].file_end)
        };
        let reached = ends(1);
        let last_len = ends(1) - ends(2);
        let file_end = file_end.min(self.end);
        match self.extents.last_mut() {
            _ if file_end <= reached => {}
            Some(last) if last.start.saturating_add(last_len) == start => last.file_end = file_end,
            _ => self.extents.push(Extent { start, file_end }),
        }
    }

    /// In the order of `offset`.
    pub fn add(&mut self, offset: u64, len: u64, start: u64, is_written: bool) {
        self.extend(Extent::ZEROS, offset);
        self.extend(if is_written { start } else { Extent::ZEROS }, offset.saturating_add(len));
    }

    pub fn finish(mut self) -> Vec<Extent> {
        self.extend(Extent::ZEROS, self.end);
        self.extents
    }
}

/// The filesystem that a map is of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub folder: String,
    pub device: String,
    pub uuid: String,
    /// Of its partition, on the whole device.
    pub start_bytes: u64,
    /// Known if feedbench made the files.
    pub payload_seed: Option<u64>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Map {
    pub origin: Origin,
    pub index: Index,
    /// For each file: where its extents end among all.
    pub(crate) ends: Vec<u32>,
    pub(crate) extents: Vec<Extent>,
    /// For each file: its number, and when it last changed, in nanoseconds.
    pub(crate) inodes: Vec<(u64, i64)>,
}

impl Map {
    /// Sets room aside for `files` at once, since growing by steps leaves smaller allocations behind.
    pub fn with_capacity(files: usize) -> Self {
        Self {
            origin: Origin::default(),
            index: Index { names: Names::default(), sizes: Vec::with_capacity(files) },
            ends: Vec::with_capacity(files),
            extents: Vec::with_capacity(files),
            inodes: Vec::with_capacity(files),
        }
    }

    /// For the next of the index's names.
    pub fn push(&mut self, placed: Placed) {
        self.index.sizes.push(placed.size);
        self.extents.extend(placed.extents);
        self.ends.push(
            self.extents.len().try_into().expect("so many extents would not fit into memory"),
        );
        self.inodes.push((placed.inode, placed.changed));
    }

    #[inline]
    pub fn extents(&self, file: u64) -> &[Extent] {
        let start = file.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.extents[start as usize..self.ends[file as usize] as usize]
    }

    /// Whether the file is where and as it was.
    pub fn agrees(&self, file: u64, now: &Placed) -> bool {
        (self.index.sizes[file as usize], self.inodes[file as usize], self.extents(file))
            == (now.size, (now.inode, now.changed), &now.extents[..])
    }

    /// The pieces of `len` bytes from `offset` of a file: each one's start and length.
    pub fn pieces(&self, file: u64, offset: u64, len: u64) -> impl Iterator<Item = (u64, u64)> {
        let all = self.extents(file);
        let end = offset + len;
        let first = all.partition_point(|extent| extent.file_end <= offset);
        let mut begins = first.checked_sub(1).map_or(0, |before| all[before].file_end);
        all[first..].iter().map_while(move |extent| {
            let begin = std::mem::replace(&mut begins, extent.file_end);
            let from = begin.max(offset);
            let to = extent.file_end.min(end);
            (from < to).then(|| (extent.start.saturating_add(from - begin), to - from))
        })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    const ZEROS: u64 = Extent::ZEROS;

    pub fn example() -> Map {
        let mut builder = Builder::new(75, 10);
        // Two neighbours, a hole, an unwritten piece, and one that reaches beyond the end.
        for (offset, len, start, is_written) in
            [(0, 10, 100, true), (10, 20, 110, true), (40, 10, 130, false), (50, 90, 500, true)]
        {
            builder.add(offset, len, start, is_written);
        }
        let mut map = Map::default();
        for (name, size, extents) in [("a", 0, Vec::new()), ("b", 75, builder.finish())] {
            map.index.names.push(name.as_bytes());
            map.push(Placed { size, extents, inode: 9, changed: -1 });
        }
        map
    }

    #[test]
    fn neighbours_merge_and_gaps_read_as_zeros() {
        let map = example();
        let pieces = |offset, len| map.pieces(1, offset, len).collect::<Vec<_>>();
        assert_eq!(pieces(0, 999), [(100, 30), (ZEROS, 20), (500, 30)]);
        assert_eq!(pieces(25, 30), [(125, 5), (ZEROS, 20), (500, 5)]);
        assert_eq!(pieces(35, 5), [(ZEROS, 5)]);
        assert_eq!(map.pieces(0, 0, 10).count(), 0);
    }
}
