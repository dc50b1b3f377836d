//! The flags of `feedbench mix`.

use super::Plan;
use super::file::{self, SharedStorage};
use clap::Parser;
use feedbench_core::Result;
use feedbench_harness::flags::{
    BucketFlags, HostFlags, Printing, Remark, ResultOptions, read_settings_file,
};
use feedbench_harness::{Flags, Invocation};
use feedbench_plan::settings;
use serde_json::{Value, json};
use std::path::PathBuf;

/// Run workloads alone and then together: how much do they slow each other down?
#[derive(Parser)]
#[command(after_help = "Example:\n  feedbench mix cluster.yaml --hosts a,b")]
#[command(mut_arg("data_endpoint", |flag| flag.requires("data_dir")))]
#[command(mut_arg("data_parameter", |flag| flag.requires("data_dir")))]
pub struct Command {
    /// A YAML list of workloads, each with a name, a command and an optional start time
    #[arg(value_name = "FILE", required_unless_present = "member")]
    file: Option<PathBuf>,
    /// A member's command, in place of FILE; repeat it for each member
    #[arg(long, value_name = "COMMAND", conflicts_with = "file")]
    member: Vec<String>,
    /// The storage of the members whose commands have no --data-dir
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    #[command(flatten)]
    bucket: BucketFlags,
    #[command(flatten)]
    hosts: HostFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

/// As a file would list them. Members of one workload are told apart by their numbers.
fn members_of(commands: &[String]) -> Value {
    fn workload_of(command: &str) -> Option<&str> {
        command.split_whitespace().find(|&word| word != "feedbench")
    }
    let member = |(command, number): (&String, usize)| {
        let workload = workload_of(command);
        let alike = commands.iter().filter(|other| workload_of(other) == workload).count();
        let name = workload.filter(|_| alike > 1).map(|name| format!("{name}-{number}"));
        json!({ "command": command, "name": name })
    };
    commands.iter().zip(1..).map(member).collect()
}

impl Flags for Command {
    type Plan = Plan;

    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        let placing = self.hosts.resolve()?;
        let mut storage = None;
        if let Some(data_dir) = self.data_dir {
            let output = Some(&self.results.output);
            let access = self.bucket.resolve(&[data_dir.clone().into()], output, remarks)?;
            storage = Some(SharedStorage::new(&data_dir, &access));
        }
        let setting = (&placing.hosts, storage.as_ref());
        let mix = match &self.file {
            Some(path) => settings::parse(&read_settings_file("the mix", path)?)
                .and_then(|tree| file::read(&tree, setting, remarks))
                .map_err(|error| error.within(path.display())),
            None => file::read(&members_of(&self.member), setting, remarks)
                .map_err(|error| error.within("--member")),
        };
        let plan = Plan::Run(mix?);
        Ok(Invocation::new(plan, self.printing, Some(self.results)).on(placing))
    }
}
