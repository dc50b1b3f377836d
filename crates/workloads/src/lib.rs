//! The workloads, each in a folder of its own, and their registry. They take a plan and fill a
//! record; they never print. Internal: no stable API.

pub mod checkpointing;
mod clean;
pub mod dataset;
mod device;
mod doctor;
mod io;
pub mod kvcache;
mod metadata;
mod mix;
pub mod parsers;
mod quick;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
pub mod training;
pub mod vectordb;
pub mod weights;

use feedbench_core::Result;
use feedbench_core::record::Record;
use feedbench_harness::Workload;
use feedbench_report::requirements::{self, Requirement};
use feedbench_report::{Description, Entry, Housekeeping};

/// In the order in which the help lists them.
pub static WORKLOADS: &[Workload] = &[
    quick::WORKLOAD,
    training::WORKLOAD,
    checkpointing::WORKLOAD,
    weights::WORKLOAD,
    kvcache::WORKLOAD,
    vectordb::WORKLOAD,
    metadata::WORKLOAD,
    mix::WORKLOAD,
    io::WORKLOAD,
    dataset::WORKLOAD,
    device::WORKLOAD,
    clean::WORKLOAD,
    doctor::WORKLOAD,
];

const UNKNOWN: Housekeeping = Housekeeping {
    metrics: &[],
    summarize: |summary| {
        let name = &summary.record.workload;
        summary.answer(format!(
            "This feedbench does not know the workload {name}; upgrade to read its result."
        ));
    },
};

pub fn find(name: &str) -> Option<&'static Workload> {
    WORKLOADS.iter().find(|workload| workload.name == name)
}

pub fn description_of(record: &Record) -> &'static dyn Description {
    find(&record.workload).map_or(&UNKNOWN, |workload| workload.description)
}

/// Reads a file of requirements, which can name any workload whose results can be chosen.
pub fn requirements(bytes: &[u8]) -> Result<Vec<Requirement>> {
    let all = WORKLOADS.iter().map(|workload| (workload.name, workload.description));
    let measuring: Vec<_> = all.filter(|(_, it)| !it.selectors().is_empty()).collect();
    requirements::read(bytes, &measuring)
}

/// Makes a record, which was found at `source`, ready to be reported.
pub fn entry(source: String, record: Record) -> Entry {
    Entry { source, description: description_of(&record), record, system: Default::default() }
}
