//! How large the rules want a dataset to be.

use super::{Format, MOST_ACCELERATORS, Workload};
use feedbench_core::units::GIB;
use feedbench_core::{Error, Result};
use feedbench_plan::keys::in_range;
use serde::{Deserialize, Serialize};

/// So that the clients' memory cannot hold the dataset.
const MEMORY_MULTIPLE: f64 = 5.0;
const BATCHES_PER_ACCELERATOR: u64 = 500;
const MOST_HOSTS: u64 = 100_000;
const MOST_HOST_MEMORY_GIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequiredFiles {
    pub for_memory: u64,
    pub for_batches: u64,
}

impl RequiredFiles {
    /// `memory_bytes` is that of all client hosts together.
    pub fn new(workload: &Workload, accelerators: u64, memory_bytes: f64) -> Self {
        let dataset = &workload.dataset;
        let samples = BATCHES_PER_ACCELERATOR * accelerators * workload.batch_size;
        Self {
            for_memory: (MEMORY_MULTIPLE * memory_bytes / dataset.nominal_file_bytes()).ceil()
                as u64,
            for_batches: samples.div_ceil(dataset.samples_per_file),
        }
    }

    /// As the rounds before v3.0 asked: their script rounds down, and is told whole GiB for each host.
    pub fn rounded_down(
        workload: &Workload,
        accelerators: u64,
        memory_bytes: u64,
        hosts: u64,
    ) -> Self {
        let dataset = &workload.dataset;
        let told_bytes = memory_bytes / hosts / GIB * GIB * hosts;
        let samples = BATCHES_PER_ACCELERATOR * accelerators * workload.batch_size;
        Self {
            for_memory: (MEMORY_MULTIPLE * told_bytes as f64 / dataset.nominal_file_bytes()) as u64,
            for_batches: samples / dataset.samples_per_file,
        }
    }

    pub fn files(self) -> u64 {
        self.for_memory.max(self.for_batches)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Datasize {
    #[serde(flatten)]
    pub workload: Workload,
    pub accelerators: u64,
    pub client_hosts: u64,
    /// This host's if `None`.
    pub host_memory_bytes: Option<u64>,
}

impl Datasize {
    pub fn new(
        workload: Workload,
        accelerators: u64,
        client_hosts: u64,
        host_memory_gib: Option<f64>,
    ) -> Result<Self> {
        if workload.dataset.format == Format::Files {
            return Err(Error::input(
                "datasize needs the size of a sample, which dataset.format=files leaves open",
            ));
        }
        workload.require_shape("datasize")?;
        in_range(accelerators, 1..=MOST_ACCELERATORS)
            .map_err(|e| e.within("--num-accelerators"))?;
        in_range(client_hosts, 1..=MOST_HOSTS).map_err(|e| e.within("--num-client-hosts"))?;
        if let Some(gib) = host_memory_gib {
            in_range(gib.ceil() as u64, 1..=MOST_HOST_MEMORY_GIB)
                .map_err(|error| error.within("--client-host-memory-in-gb"))?;
        }
        let host_memory_bytes = host_memory_gib.map(|gib| (gib * GIB as f64) as u64);
        Ok(Self { workload, accelerators, client_hosts, host_memory_bytes })
    }

    /// The files that the rules ask for, and their nominal bytes.
    pub fn required(&self, host_memory_bytes: u64) -> (RequiredFiles, u64) {
        let memory = self.client_hosts as f64 * host_memory_bytes as f64;
        let required = RequiredFiles::new(&self.workload, self.accelerators, memory);
        (required, (required.files() as f64 * self.workload.dataset.nominal_file_bytes()) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::training::plan::Selection;

    #[test]
    fn sizes_equal_those_of_mlpstorage() {
        for (model, accelerator, count, hosts, gib, files, bytes) in [
            ("unet3d", "b200", 8, 1, 64, 28_000, 4_104_817_584_000),
            ("unet3d", "b200", 2, 2, 512, 37_501, 5_497_670_150_628),
            ("unet3d", "b200", 8, 8, 184, 53_907, 7_902_800_053_596),
            ("retinanet", "b200", 32, 1, 372, 6_183_981, 1_997_159_951_817),
            ("retinanet", "b200", 256, 1, 128, 3_072_000, 992_123_904_000),
            ("resnet50", "h100", 16, 2, 128, 9582, 1_374_439_661_215),
        ] {
            let workload = Selection::of(model, accelerator).resolve().unwrap();
            let plan = Datasize::new(workload, count, hosts, None).unwrap();
            let (required, found_bytes) = plan.required(gib * GIB);
            assert_eq!((required.files(), found_bytes), (files, bytes), "{model}");
        }
    }
}
