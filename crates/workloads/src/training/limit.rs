//! What the diagnosis needs to know of training: its signs, its files and its settings.

use super::Catalog;
use super::epoch::TimeSplit;
use super::plan::{Format, Workload};
use feedbench_harness::diagnosis::{Direction, FileRig, FileSet, Knob, Subject};
use feedbench_harness::effort::Effort;
use feedbench_harness::signs::ClientSign;
use feedbench_harness::site::Site;
use std::sync::Arc;

const MOST_READ_THREADS: u64 = 1024;

struct Samples {
    catalog: Arc<Catalog>,
    used: u64,
    usual_bytes: u64,
}

impl FileSet for Samples {
    fn used(&self) -> u64 {
        self.used
    }

    fn count(&self) -> u64 {
        self.used.max(self.catalog.files_of(0..self.catalog.files_found).end)
    }

    fn name(&self, file: u64, out: &mut Vec<u8>) {
        self.catalog.name(file, out);
    }

    fn bytes(&self, file: u64) -> u64 {
        self.catalog.known_bytes(file).unwrap_or(self.usual_bytes)
    }
}

/// Returns `None` for a mapping. Probes make calls, and so miss what the kernel reads around a fault.
pub fn rig(
    workload: &Workload,
    catalog: Arc<Catalog>,
    request_bytes: usize,
    site: &Site,
) -> Option<FileRig> {
    let usual_bytes = workload.dataset.nominal_file_bytes() as u64;
    let used = catalog.files_of(0..workload.dataset.files).end;
    let samples = Samples { catalog, used, usual_bytes };
    (!workload.mmap).then(|| FileRig::reading(site, Arc::new(samples), request_bytes as u64, true))
}

/// Why a shortfall may be the client's and not the storage's.
pub fn client_sign(effort: &Effort, time: &TimeSplit, site: &Site) -> Option<ClientSign> {
    ClientSign::strongest([site.client_sign(effort), time.lateness().map(ClientSign::loss)])
}

pub fn subject<'a>(workload: &'a Workload, accelerators: u64, effort: &'a Effort) -> Subject<'a> {
    let threads = workload.read_threads;
    Subject {
        demand_bytes_per_second: workload.bytes_per_second(accelerators),
        concurrency: Some(Knob {
            arguments: &["-p", "reader.read_threads="],
            value: threads,
            most: MOST_READ_THREADS,
        }),
        request_size: (workload.dataset.format != Format::Tokens)
            .then_some(&["-p", "reader.transfer_size="]),
        ..Subject::new(&workload.model, effort, Direction::Reads)
    }
}
