//! The flags of `feedbench mix`.

use super::{Plan, file};
use clap::Parser;
use feedbench_core::Result;
use feedbench_harness::flags::{HostFlags, Printing, Remark, ResultOptions, read_settings_file};
use feedbench_harness::{Flags, Invocation};
use std::path::PathBuf;

/// Run workloads each alone and then all at once: what does each lose to the others?
#[derive(Parser)]
#[command(after_help = "Example:\n  feedbench mix cluster.yaml --hosts a,b")]
pub struct Command {
    /// A YAML list of the members, each with a name, a command and perhaps a start
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

impl Flags for Command {
    type Plan = Plan;

    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        let placing = self.hosts.resolve()?;
        let bytes = read_settings_file("the mix", &self.file)?;
        let mix = file::read(&bytes, &placing.hosts, remarks);
        let plan = Plan::Run(mix.map_err(|error| error.within(self.file.display()))?);
        Ok(Invocation::new(plan, self.printing, Some(self.results)).on(placing))
    }
}
