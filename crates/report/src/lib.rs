//! Lays out what a workload's [`Description`] says of its records, and knows no workload by name.
//! Internal: no stable API.

pub mod charts;
pub mod compare;
mod description;
pub mod gpu;
pub mod html;
mod limits;
pub mod sheet;
pub mod summary;
pub mod sweep;
pub mod terminal;
pub mod text;
mod warnings;
pub mod words;

pub use description::{Card, Description, GENERATED, Housekeeping};

use feedbench_core::record::Record;
use feedbench_plan::system::System;

/// A saved result.
#[derive(Clone)]
pub struct Entry {
    /// Where it was found.
    pub source: String,
    pub record: Record,
    pub description: &'static dyn Description,
    pub system: System,
}

/// Results to show together, and the files that could not be read.
#[derive(Default)]
pub struct Collection {
    pub entries: Vec<Entry>,
    pub problems: Vec<String>,
}
