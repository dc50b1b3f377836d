//! `clean`: removes what feedbench made in a folder, and nothing else.

mod metric;
mod run;

use clap::Parser;
use feedbench_core::Result;
use feedbench_core::record::Status;
use feedbench_core::units::show_plural;
use feedbench_harness::flags::{BucketFlags, FolderFlags, Printing, Remark};
use feedbench_harness::{Flags, Invocation, Job, Workload};
use feedbench_plan::{IoMode, Storage, StorageOptions};
use feedbench_report::Housekeeping;
use feedbench_report::summary::Summary;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const DESCRIPTION: Housekeeping = Housekeeping { metrics: metric::TABLES, summarize };
pub const WORKLOAD: Workload = Workload::new::<Command>("clean", &DESCRIPTION, &[]);

/// Remove what feedbench made in a folder, and nothing else
#[derive(Parser)]
#[command(
    after_help = "Example:\n  feedbench clean /mnt/storage --dry-run",
    mut_arg("dir", |dir| dir.required_unless_present("data_dir").help("A folder on the storage, or a bucket's URI")),
    mut_arg("data_endpoint", |flag| flag.alias("storage-endpoint").help("Endpoint of the bucket")),
    mut_arg("data_parameter", |flag| flag.alias("parameter").help("A setting or credential of the bucket"))
)]
struct Command {
    #[command(flatten)]
    folder: FolderFlags,
    #[command(flatten)]
    bucket: BucketFlags,
    #[command(flatten)]
    printing: Printing,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Plan {
    Run { storage: Storage },
}

impl Flags for Command {
    type Plan = Plan;

    fn resolve(self, remarks: &mut Vec<Remark>) -> Result<Invocation> {
        let data_dirs: Vec<PathBuf> = self.folder.given().into_iter().collect();
        let access = self.bucket.resolve(&data_dirs, None, remarks)?;
        let storage = StorageOptions { data_dirs, access, ..StorageOptions::default() };
        let plan = Plan::Run { storage: storage.resolve(IoMode::Buffered)? };
        Ok(Invocation::new(plan, self.printing, None))
    }
}

impl feedbench_harness::Plan for Plan {
    fn preview(&self, job: &mut Job) -> Result<()> {
        self.run(job)
    }

    fn run(&self, job: &mut Job) -> Result<()> {
        let Self::Run { storage } = self;
        run::run(storage, job)
    }

    fn io_timeout_seconds(&self) -> Option<f64> {
        None
    }
}

fn summarize(summary: &mut Summary) {
    let record = summary.record;
    if record.phases.is_empty() && record.status == Status::Completed {
        summary.line(format!("Nothing in {} was made by feedbench.", summary.plan_text("folder")));
    }
    for folder in &record.phases {
        let count = |name| folder.metrics.get(name).unwrap_or(0.0) as u64;
        let verb = if record.dry_run { "Would remove" } else { "Removed" };
        let kept = match count(metric::KEPT) {
            0 => String::new(),
            kept => format!(", leaving {} that may be someone else's", show_plural(kept, "item")),
        };
        summary.line(format!(
            "{verb} {} from {}{kept}.",
            show_plural(count(metric::FILES), "file"),
            folder.name
        ));
    }
}
