//! Holds a map against the inodes of a filesystem that is not mounted.
//!
//! Every write, rename and removal changes an inode's time. Defragmenting does not, but it changes
//! the extents in the inode, or their number.

use crate::map::Builder;
use crate::{Extent, Map, ext4, xfs};
use feedbench_core::{Error, Result};

/// Gives the cluster at an offset from the filesystem's start. The device's last may be short.
pub struct Disk<'a> {
    read: Box<dyn FnMut(u64) -> Result<Vec<u8>> + 'a>,
    last: Option<(u64, Vec<u8>)>,
}

impl<'a> Disk<'a> {
    /// Reads are of this size, and aligned to it.
    pub const CLUSTER_BYTES: u64 = 64 << 10;

    pub fn new(read: impl FnMut(u64) -> Result<Vec<u8>> + 'a) -> Self {
        Self { read: Box::new(read), last: None }
    }

    /// They lie within one cluster.
    pub(crate) fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        let start = offset / Self::CLUSTER_BYTES * Self::CLUSTER_BYTES;
        if self.last.as_ref().is_none_or(|last| last.0 != start) {
            self.last = Some((start, (self.read)(start)?));
        }
        let cluster =
            self.last.as_ref().and_then(|last| last.1.get((offset - start) as usize..)?.get(..len));
        cluster.ok_or_else(|| Error::input("the filesystem is damaged, or larger than its device"))
    }
}

/// What an inode that is in use says.
pub(crate) struct Inode {
    pub size: u64,
    pub changed: i64,
    /// `None` if they are in a tree outside it.
    pub extents: Option<Builder>,
    /// Before neighbours are merged, where it tells.
    pub pieces: Option<u64>,
}

enum Layout {
    Xfs(xfs::Layout),
    Ext4(ext4::Layout),
}

pub struct Superblock {
    pub uuid: String,
    layout: Layout,
}

impl Superblock {
    pub fn read(disk: &mut Disk) -> Result<Self> {
        let start = disk.bytes(0, 2048)?;
        let (uuid, layout) = match (xfs::Layout::of(start), ext4::Layout::of(&start[1024..])) {
            (Some(layout), _) => (&start[32..48], Layout::Xfs(layout)),
            (_, Some(layout)) => (&start[1128..1144], Layout::Ext4(layout)),
            _ => return Err(Error::input("it holds neither XFS nor ext4")),
        };
        Ok(Self { uuid: uuid.iter().map(|byte| format!("{byte:02x}")).collect(), layout })
    }

    /// The first file that is no longer as the map has it. `tick` is told how many were checked.
    pub fn first_stale(
        &mut self,
        map: &Map,
        disk: &mut Disk,
        mut tick: impl FnMut(u64) -> Result<()>,
    ) -> Result<Option<u64>> {
        match &self.layout {
            Layout::Xfs(layout) => layout.check_clean(disk)?,
            Layout::Ext4(layout) => layout.check_clean()?,
        }
        let mut files: Vec<u32> = (0..map.inodes.len() as u32).collect();
        // Which is also their order on the device.
        files.sort_unstable_by_key(|&file| map.inodes[file as usize].0);
        for (file, checked) in files.into_iter().map(u64::from).zip(0..) {
            let (number, changed) = map.inodes[file as usize];
            let extents = map.extents(file);
            let found = match &mut self.layout {
                Layout::Xfs(layout) => layout.inode(number, disk)?,
                Layout::Ext4(layout) => layout.inode(number, disk)?,
            };
            let written =
                extents.iter().filter(|extent| extent.start != Extent::ZEROS).count() as u64;
            let agrees = found.is_some_and(|inode| {
                (inode.size, inode.changed) == (map.index.sizes[file as usize], changed)
                    && inode.pieces.is_none_or(|pieces| pieces >= written)
                    && inode.extents.is_none_or(|builder| builder.finish() == extents)
            });
            if !agrees {
                return Ok(Some(file));
            }
            tick(checked)?;
        }
        Ok(None)
    }
}
