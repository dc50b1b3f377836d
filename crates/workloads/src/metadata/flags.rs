//! The flags of `feedbench metadata`.

use super::Plan;
use super::plan::{Run, Shape};
use clap::{Args, Parser};
use feedbench_core::{Result, units};
use feedbench_harness::flags::{
    DiagnosisFlags, EngineFlags, HostFlags, Printing, Remark, ResultOptions,
};
use feedbench_harness::{Flags, Invocation};
use feedbench_plan::IoMode;
use std::path::PathBuf;

/// Operations on small files: how many creates, stats, opens and deletes a second?
#[derive(Parser)]
pub enum Command {
    /// Create, stat, open, list, rename and delete files, and time each kind of operation
    #[command(
        after_help = "Example:\n  feedbench metadata run --data-dir /mnt/storage --files 100000 --depth 2",
        mut_arg("io_mode", |flag| flag.help("direct, or buffered through the page cache [default: buffered]"))
    )]
    Run(RunFlags),
}

#[derive(Args)]
pub struct RunFlags {
    /// Storage under test: a folder, a bucket URI or null://
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// Number of files to create, in total over the hosts that share the storage
    #[arg(long, value_name = "N", default_value = "100000", value_parser = units::parse_count)]
    files: u64,
    /// Size of each file, up to 1MiB
    #[arg(long, value_name = "SIZE", default_value = "0", value_parser = units::parse_size)]
    file_size: u64,
    /// Levels of folders above the files; 0 puts all files in one folder
    #[arg(long, value_name = "N", default_value = "0", value_parser = units::parse_count)]
    depth: u64,
    /// Subfolders per folder, when --depth is above 0
    #[arg(long, value_name = "N", default_value = "10", value_parser = units::parse_count)]
    branching: u64,
    /// Operations in flight on each host
    #[arg(long, value_name = "N", default_value = "64", value_parser = units::parse_count)]
    concurrency: u64,
    /// Empty the whole host's page and inode caches before stat, open and list (needs root)
    #[arg(long)]
    drop_caches: bool,
    #[command(flatten)]
    hosts: HostFlags,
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
        let Self::Run(flags) = self;
        let storage = flags.engine.with_dirs(vec![flags.data_dir], &flags.results, remarks)?;
        let run = Run {
            shape: Shape {
                files: flags.files,
                file_bytes: flags.file_size,
                depth: flags.depth,
                branching: flags.branching,
            },
            concurrency: flags.concurrency,
            drop_caches: flags.drop_caches,
            storage: storage.resolve(IoMode::Buffered)?,
        };
        let placing = flags.hosts.resolve()?;
        run.check(placing.hosts.count() as u64)?;
        Ok(Invocation::new(Plan::Run(run), flags.printing, Some(flags.results))
            .on(placing)
            .probing(flags.diagnosis.resolve(false)))
    }
}
