//! Renders result records, and reads nothing else. Internal: no stable API.

pub mod compare;
pub mod glossary;
mod gpu;
pub mod html;
mod limit;
pub mod mlperf;
pub mod sheet;
mod sweep;
pub mod terminal;
#[cfg(test)]
mod tests;
pub mod text;
mod words;

use feedbench_core::record::Record;
use feedbench_plan::system::System;

/// A saved result.
#[derive(Clone)]
pub struct Entry {
    /// Where it was found.
    pub source: String,
    pub record: Record,
    pub system: System,
}

/// Results to show together, and the files that could not be read.
#[derive(Default)]
pub struct Collection {
    pub entries: Vec<Entry>,
    pub problems: Vec<String>,
}
