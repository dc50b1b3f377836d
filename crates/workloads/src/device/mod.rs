//! Setting devices up for raw I/O.

mod flags;
mod mkfs;
mod plan;
mod run;
mod summary;

use feedbench_core::Result;
use feedbench_devices::metric;
use feedbench_harness::{Job, Plan, Workload};
use feedbench_report::Housekeeping;

const DESCRIPTION: Housekeeping =
    Housekeeping { metrics: metric::TABLES, summarize: summary::summarize };
pub const WORKLOAD: Workload = Workload::new::<flags::Command>("device", &DESCRIPTION, &[]);

impl Plan for plan::DeviceTask {
    fn preview(&self, job: &mut Job) -> Result<()> {
        run::run(self, job)
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        run::run(self, job)
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        None
    }
}
