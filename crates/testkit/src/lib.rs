//! Storage of known behaviour for tests and benchmarks. Each rig removes itself when dropped.

mod disk;
mod fuse;
mod program;
mod recall;
mod throttle;

pub use disk::{Disk, Mounted};
pub use fuse::{Behaviour, SlowMount};
pub use program::{Ended, Feedbench, run_tool};
pub use recall::recall_of_answers;
pub use throttle::Throttle;
