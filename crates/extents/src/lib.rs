//! Where files lie on their device, for reading them without the filesystem. Internal: no stable API.

mod ext4;
mod fiemap;
mod map;
mod names;
mod on_disk;
mod saved;
mod xfs;

pub use fiemap::{Placed, resolve};
pub use map::{Extent, Index, Map, Origin};
pub use names::Names;
pub use on_disk::{Disk, Superblock};
