//! `doctor`: what this host can run, and how to fix what is missing.

mod run;

use clap::Parser;
use feedbench_core::Result;
use feedbench_core::record::Health;
use feedbench_harness::flags::{FolderFlags, Printing, Remark};
use feedbench_harness::{Flags, Invocation, Job, Workload};
use feedbench_report::Housekeeping;
use feedbench_report::summary::Summary;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const DESCRIPTION: Housekeeping = Housekeeping { metrics: &[], summarize };
pub const WORKLOAD: Workload = Workload::new::<Command>("doctor", &DESCRIPTION, &[]);

/// Say what this host can run, and how to fix what is missing
#[derive(Parser)]
#[command(after_help = "Example:\n  feedbench doctor /mnt/storage")]
struct Command {
    #[command(flatten)]
    folder: FolderFlags,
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
    },
}

impl Flags for Command {
    type Plan = Plan;

    fn resolve(self, _: &mut Vec<Remark>) -> Result<Invocation> {
        let printing = Printing { json: self.json, dry_run: false };
        Ok(Invocation::new(Plan::Run { folder: self.folder.given() }, printing, None))
    }
}

impl feedbench_harness::Plan for Plan {
    /// Looks at the host alone, since trying a folder writes there.
    fn preview(&self, job: &mut Job) -> Result<()> {
        run::run(None, job)
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        let Self::Run { folder } = self;
        run::run(folder.as_deref(), job)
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
        let lead = format!("{health:10}{:15}", diagnosis.subject);
        summary.wrap(&lead, &diagnosis.finding);
        if let Some(remedy) = &diagnosis.remedy {
            summary.wrap(&" ".repeat(lead.len()), remedy);
        }
    }
}
