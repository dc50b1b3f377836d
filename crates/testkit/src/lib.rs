//! Storage of known behaviour for tests and benchmarks. Each rig removes itself when dropped.

mod cgroup;
mod delay;
mod disk;
mod fault;
mod fuse;
mod program;
mod ration;
mod recall;
mod seccomp;
mod write_once;

pub use cgroup::Cgroup;
pub use disk::{Disk, Mounted};
pub use fault::{Call, Effect, Fault, FaultInjector};
pub use fuse::{Behaviour, SlowMount};
pub use program::{Ended, Feedbench, run_tool};
pub use recall::recall_of_answers;
pub use seccomp::forbid_io_uring;
