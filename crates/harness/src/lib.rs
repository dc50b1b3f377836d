//! All that every benchmark needs: the storage's preflight, budgets, owned folders, other hosts,
//! progress, measuring, evidence, searching and diagnosis. It knows no workload by name.
//! Internal: no stable API.

pub mod background;
mod bracket;
pub mod budget;
pub mod caches;
pub mod chores;
mod companion;
pub mod contents;
pub mod diagnosis;
pub mod effort;
pub mod evidence;
pub mod flags;
pub mod generating;
pub mod hosts;
pub mod job;
pub mod listing;
pub mod measure;
pub mod owned;
pub mod probe;
mod process;
pub mod program;
mod requests;
pub mod search;
mod share;
pub mod signs;
pub mod site;
pub mod space;
pub mod targets;
mod telemetry;
pub mod volume;
mod workload;

pub use job::Job;
pub use process::{Observer, Process, Progress};
pub use share::Share;
pub use workload::{Actors, Flags, Invocation, Plan, Workload};
