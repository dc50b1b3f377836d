//! The flags of `feedbench quick`.

use super::Plan;
use super::plan::Quick;
use clap::Parser;
use feedbench_core::{Result, units};
use feedbench_harness::flags::{
    DiagnosisFlags, EngineFlags, FolderFlags, Printing, Remark, ResultOptions,
};
use feedbench_harness::{Flags, Invocation};
use feedbench_plan::DEFAULT_SEED;

/// Estimate in a minute or two how many B200s a folder's storage can feed
#[derive(Parser)]
#[command(
    after_help = "Example:\n  feedbench quick /mnt/storage",
    mut_arg("dir", |dir| dir.required_unless_present("data_dir"))
)]
pub struct Command {
    #[command(flatten)]
    folder: FolderFlags,
    /// The length of each trial [default: 3s]
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    duration: Option<f64>,
    /// Random seed for the files' contents and order
    #[arg(long, default_value_t = DEFAULT_SEED)]
    seed: u64,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    diagnosis: DiagnosisFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

impl Flags for Command {
    type Plan = Plan;

    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        let data_dirs = self.folder.given().into_iter().collect();
        let storage = self.engine.with_dirs(data_dirs, &self.results, remarks)?;
        let plan = Plan::Run(Quick::new(storage, self.duration, self.seed)?);
        // A first try should not fail because of where it was started from.
        let results = ResultOptions { may_fall_back: true, ..self.results };
        Ok(Invocation::new(plan, self.printing, Some(results))
            .probing(self.diagnosis.resolve(true)))
    }
}
