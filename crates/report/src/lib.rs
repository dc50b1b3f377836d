//! Lays out what a workload's [`Description`] says of its records, and knows no workload by name.
//! Internal: no stable API.

pub mod charts;
pub mod compare;
mod decision;
mod description;
mod entry;
mod findings;
pub mod gpu;
pub mod html;
pub mod junit;
mod limits;
pub mod markdown;
pub mod openmetrics;
pub mod requirements;
pub mod sheet;
pub mod summary;
pub mod sweep;
pub mod terminal;
pub mod text;
mod warnings;
pub mod words;

pub use description::{Card, Description, GENERATED, Housekeeping, Selector};
pub use entry::{Collection, Entry};
pub use findings::Findings;
