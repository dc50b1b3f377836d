//! `doctor`: what this host can run, and how to fix what is missing.

mod child;
mod gpu;
mod hosts;
mod run;

use clap::Parser;
use feedbench_core::record::Health;
use feedbench_core::units::show_plural;
use feedbench_core::{Error, Result};
use feedbench_harness::flags::{FolderFlags, Printing, Remark, named_hosts};
use feedbench_harness::{Flags, Invocation, Job, Workload};
use feedbench_plan::hosts::Scope;
use feedbench_report::Housekeeping;
use feedbench_report::summary::Summary;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::str::FromStr;

const DESCRIPTION: Housekeeping = Housekeeping { metrics: &[], summarize };
pub const WORKLOAD: Workload = Workload::new::<Command>("doctor", &DESCRIPTION, &[]);

/// Say what this host can run, and how to fix what is missing
#[derive(Parser)]
#[command(
    after_help = "Example:\n  feedbench doctor /mnt/storage\n  feedbench doctor /mnt/storage --hosts a,b"
)]
struct Command {
    #[command(flatten)]
    folder: FolderFlags,
    /// Check these hosts through ssh, in place of this one: such as a,b or 'gpu[01-04]'
    #[arg(long, value_name = "LIST", num_args = 1.., group = "subject")]
    hosts: Vec<String>,
    /// Check the hosts of this file, which has a name on each line
    #[arg(long, value_name = "FILE", group = "subject")]
    hostfile: Option<PathBuf>,
    /// The launcher that runs on those hosts would use [default: as in a run]
    #[arg(long, value_name = "PROGRAM", requires = "subject", conflicts_with = "check_gpu")]
    mpi_bin: Option<String>,
    /// shared, or local if each host has storage of its own at that path [default: shared]
    #[arg(long = "storage-scope", value_name = "SCOPE", requires = "subject", conflicts_with = "check_gpu", value_parser = Scope::from_str)]
    scope: Option<Scope>,
    /// Check reads into GPU N and its telemetry against known answers, with 1.2 GiB of files in DIR
    #[arg(long, value_name = "N", group = "subject", num_args = 0..=1, require_equals = true, default_missing_value = "0")]
    check_gpu: Option<u32>,
    /// Print the record as JSON in place of the summary
    #[arg(long)]
    json: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Plan {
    Run {
        #[serde(serialize_with = "feedbench_plan::storage::serialize_path")]
        folder: Option<PathBuf>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cluster: Option<hosts::Cluster>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        gpu: Option<u32>,
    },
}

impl Flags for Command {
    type Plan = Plan;

    fn resolve(self, _: &mut Vec<Remark>) -> Result<Invocation> {
        let printing = Printing { json: self.json, dry_run: false };
        let hosts = named_hosts(&self.hosts, self.hostfile.as_deref())?;
        let cluster = (!hosts.is_empty()).then(|| hosts::Cluster {
            hosts: hosts.into_iter().map(|host| host.name).collect(),
            launcher: self.mpi_bin,
            is_storage_shared: self.scope.is_none_or(|scope| scope == Scope::Shared),
        });
        let folder = self.folder.given();
        if folder.as_ref().is_some_and(|folder| folder.to_string_lossy().contains("://")) {
            return Err(Error::input(
                "doctor takes a folder; try a bucket with a small training datagen",
            ));
        }
        Ok(Invocation::new(Plan::Run { folder, cluster, gpu: self.check_gpu }, printing, None))
    }
}

impl feedbench_harness::Plan for Plan {
    /// Looks at the host alone, since trying a folder writes there.
    fn preview(&self, job: &mut Job) -> Result<()> {
        run::run(None, job)
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        let Self::Run { folder, cluster, gpu } = self;
        let folder = folder.as_deref();
        match (gpu, cluster) {
            (Some(gpu), _) => gpu::examine(*gpu, folder.unwrap_or(".".as_ref()), job)?,
            (_, Some(cluster)) => hosts::examine(cluster, folder, job)?,
            (None, None) => return run::run(folder, job),
        }
        let unusable = job.record.diagnoses.iter().filter(|it| it.health == Health::Unusable);
        match unusable.count() {
            0 => Ok(()),
            count => Err(Error::failed(format!("{} failed", show_plural(count as u64, "check")))),
        }
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        None
    }
}

fn summarize(summary: &mut Summary) {
    for diagnosis in &summary.record.diagnoses {
        let health = match diagnosis.health {
            Health::Good => "ok",
            Health::Limited => "limited",
            Health::Unusable => "unusable",
        };
        let lead = format!("{health:10}{:14} ", diagnosis.subject);
        summary.wrap(&lead, &diagnosis.finding);
        if let Some(remedy) = &diagnosis.remedy {
            summary.wrap(&" ".repeat(lead.len()), remedy);
        }
    }
}
