//! `mix`: workloads that run each alone and then all at once, to show what each loses to the others.

mod description;
mod file;
mod flags;
mod loss;
mod metric;
mod plan;
mod run;

use feedbench_core::Result;
use feedbench_harness::{Job, Workload};
use serde::{Deserialize, Serialize};

pub const WORKLOAD: Workload = Workload::new::<flags::Command>("mix", &description::Records, &[]);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plan {
    Run(plan::Mix),
}

impl feedbench_harness::Plan for Plan {
    fn preview(&self, job: &mut Job) -> Result<()> {
        let Self::Run(mix) = self;
        run::preview(mix, job)
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        let Self::Run(mix) = self;
        run::run(mix, job)
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        let Self::Run(mix) = self;
        let timeout =
            |member: &plan::Member| member.with_plan(|it| Ok(it.io_timeout_seconds())).ok()?;
        mix.members.iter().filter_map(timeout).reduce(f64::max)
    }
}
