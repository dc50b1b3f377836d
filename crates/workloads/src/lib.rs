//! The workloads. They take a plan and fill a record; they never print. Internal: no stable API.

mod bracket;
mod budget;
mod caches;
mod checkpointing;
mod chores;
pub mod clean;
mod dataset;
pub mod doctor;
mod effort;
mod evidence;
mod fleet;
mod generating;
mod kvcache;
mod listing;
mod owned;
pub mod parsers;
mod probe;
mod program;
mod quick;
mod raw;
mod requests;
mod session;
mod site;
mod space;
#[cfg(test)]
mod testing;
mod training;
mod vectordb;
mod volume;
mod watching_gpu;

pub use feedbench_gpu::Source as TelemetrySource;
pub use feedbench_io::local::uring_availability;
pub use fleet::{Fleet, part_company};
pub use session::{Observer, Progress, Session};

use feedbench_core::Result;
use feedbench_plan::Plan;

/// Carries out the plan. Whatever was measured is in the session's record, even after an error.
pub fn run(plan: &Plan, session: &mut Session) -> Result<()> {
    feedbench_host::limits::raise();
    session.share_out(plan)?;
    session.introduce_hosts()?;
    match plan {
        Plan::CheckpointingDatasize(plan) => checkpointing::datasize(plan, session),
        Plan::CheckpointingRun(plan) => checkpointing::run::run(plan, session),
        Plan::KvCacheDatasize(plan) => kvcache::datasize(plan, session),
        Plan::Device(task) => raw::device::run(task, session),
        Plan::DatasetGenerate(plan) => dataset::generate::run(plan, session),
        Plan::DatasetLoad(plan) => dataset::load::run(plan, session),
        Plan::IoRun(plan) => raw::run::run(plan, session),
        Plan::IoSweep(plan) => raw::sweep::run(plan, session),
        Plan::KvCacheRun(plan) => kvcache::run::run(plan, session),
        Plan::Quick(plan) => quick::run(plan, session),
        Plan::TrainingDatasize(plan) => training::datasize(plan, session),
        Plan::TrainingDatagen(plan) => training::datagen::run(plan, session),
        Plan::TrainingRun(plan) => training::run::run(plan, session),
        Plan::TrainingSearch(plan) => training::search::run(plan, session),
        Plan::VectorDbDatasize(plan) => vectordb::sizing::datasize(plan, session),
        Plan::VectorDbDatagen(plan) => vectordb::datagen::run(plan, session),
        Plan::VectorDbRun(plan) => vectordb::run::run(plan, session),
    }
}

/// Records what the plan would take, without changing the storage.
pub fn preview(plan: &Plan, session: &mut Session) -> Result<()> {
    session.record.dry_run = true;
    session.share_out(plan)?;
    match plan {
        Plan::CheckpointingDatasize(plan) => checkpointing::datasize(plan, session),
        Plan::CheckpointingRun(plan) => checkpointing::run::preview(plan, session),
        Plan::KvCacheDatasize(plan) => kvcache::datasize(plan, session),
        Plan::Device(task) => raw::device::run(task, session),
        Plan::DatasetGenerate(plan) => dataset::generate::preview(plan, session),
        Plan::DatasetLoad(plan) => dataset::load::preview(plan, session),
        Plan::IoRun(plan) => raw::run::preview(plan, session),
        Plan::IoSweep(plan) => raw::sweep::preview(plan, session),
        Plan::KvCacheRun(plan) => kvcache::preview(plan, session),
        Plan::Quick(plan) => quick::preview(plan, session),
        Plan::TrainingDatasize(plan) => training::datasize(plan, session),
        Plan::TrainingDatagen(plan) => training::datagen::preview(plan, session),
        Plan::TrainingRun(plan) => training::run::preview(plan, session),
        Plan::TrainingSearch(plan) => training::search::preview(plan, session),
        Plan::VectorDbDatasize(plan) => vectordb::sizing::datasize(plan, session),
        Plan::VectorDbDatagen(plan) => vectordb::sizing::preview_datagen(plan, session),
        Plan::VectorDbRun(plan) => vectordb::sizing::preview_run(plan, session),
    }
}
