//! The flags, and how they become a plan. Their names are a contract: add, never rename.

mod checkpointing;
mod common;
mod dataset;
mod device;
mod hosts;
mod io;
mod kvcache;
mod manuals;
mod mlperf;
mod mlpstorage;
mod output;
mod reports;
#[cfg(test)]
mod tests;
mod training;
mod vectordb;
pub mod workflow;

pub use common::{Requirement, ResultOptions, read_settings_file};
pub use hosts::{LAUNCHED_FLAG, Placing, USUAL_HOST_TIMEOUT};
pub use output::Output;
pub use reports::ReportFlags;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use common::{BucketFlags, EngineFlags, Printing};
use feedbench_cluster::Launcher;
use feedbench_core::{Error, Result, units};
use feedbench_plan::quick::Quick;
use feedbench_plan::training::DEFAULT_SEED;
use feedbench_plan::{IoMode, Plan, Storage, StorageOptions};
use output::OutputFlags;
use std::path::PathBuf;

/// How many accelerators can this storage keep busy, and what stops it from feeding more?
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Example:
  feedbench quick /mnt/storage

Exit codes: 0 completed, 1 failed, 2 bad input, 3 short of --require, 130 interrupted."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Otherwise rank 0 does the work alone.
    #[arg(skip)]
    pub needs_all_hosts: bool,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one in a process")]
enum Command {
    /// Estimate in a minute or two how many B200s a folder's storage can feed
    #[command(after_help = "Example:\n  feedbench quick /mnt/storage")]
    Quick(QuickFlags),
    /// MLPerf Storage's training workloads: size, generate, run, search
    #[command(subcommand)]
    Training(training::Command),
    /// MLPerf Storage's checkpointing workloads: how long does training stall?
    #[command(subcommand)]
    Checkpointing(checkpointing::Command),
    /// MLPerf Storage's KV cache workloads: how many conversations can the storage carry?
    #[command(subcommand)]
    Kvcache(kvcache::Command),
    /// MLPerf Storage's vector database workload: how many queries a second, at what recall?
    #[command(subcommand)]
    Vectordb(vectordb::Command),
    /// Raw I/O on files and devices: what can this path drive, per core?
    #[command(subcommand)]
    Io(io::Command),
    /// AiSIO's datasets: by which path do files reach host or GPU memory fastest?
    #[command(subcommand)]
    Dataset(dataset::Command),
    /// Set devices up for raw I/O: list, bind, format, fill, and undo
    #[command(subcommand)]
    Device(device::Command),
    /// Repeatable experiments in CIJOE's format, on this host or over SSH
    #[command(subcommand)]
    Workflow(workflow::Command),
    /// Merge saved results into one page or table
    #[command(after_help = "Example:\n  feedbench report results -o all.html")]
    Report(reports::ReportFlags),
    /// Set results side by side, with their ratios and what differs
    #[command(
        after_help = "Example:\n  feedbench compare results/before results/after --fail-below 0.95"
    )]
    Compare(reports::CompareFlags),
    /// Check results, feedbench's or the reference's, against their own figures and MLPerf's rules
    #[command(after_help = "Example:\n  feedbench validate results")]
    Validate(mlperf::ValidateFlags),
    /// Name the organization of a results folder, for `report --format mlperf`
    #[command(hide = true, after_help = "Example:\n  feedbench init Acme results")]
    Init(mlperf::InitFlags),
    /// Copy a result folder or a report to a bucket, a GitHub release or another folder
    #[command(
        after_help = "Example:\n  feedbench publish results/nightly --output-location s3://perf@us-west-2/runs"
    )]
    Publish(PublishFlags),
    /// Remove what feedbench made in a folder, and nothing else
    #[command(after_help = "Example:\n  feedbench clean /mnt/storage --dry-run")]
    Clean(CleanFlags),
    /// Say what this host can run, and how to mend what it can't
    #[command(after_help = "Example:\n  feedbench doctor /mnt/storage")]
    Doctor(DoctorFlags),
    /// Print the script with which a shell completes feedbench's commands
    #[command(after_help = "Example:\n  source <(feedbench completions bash)")]
    Completions(manuals::CompletionFlags),
    /// Write the manual pages
    #[command(after_help = "Example:\n  feedbench man-pages ~/.local/share/man/man1")]
    ManPages(manuals::ManPageFlags),
}

/// A folder, with or without its flag.
#[derive(Args)]
struct Folder {
    /// A folder on the storage
    #[arg(value_name = "DIR")]
    dir: Option<PathBuf>,
    /// The same as DIR
    #[arg(long, value_name = "DIR", conflicts_with = "dir")]
    data_dir: Option<PathBuf>,
}

impl Folder {
    fn given(self) -> Option<PathBuf> {
        self.dir.or(self.data_dir)
    }
}

#[derive(Args)]
#[command(mut_arg("dir", |dir| dir.required_unless_present("data_dir")))]
struct QuickFlags {
    #[command(flatten)]
    folder: Folder,
    /// The length of each trial [default: 3s]
    #[arg(long, value_name = "TIME", value_parser = units::parse_seconds)]
    duration: Option<f64>,
    /// Decides the files' contents and order
    #[arg(long, default_value_t = DEFAULT_SEED)]
    seed: u64,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    results: ResultOptions,
}

#[derive(Args)]
#[command(
    mut_arg("dir", |dir| dir.required_unless_present("data_dir").help("A folder on the storage, or a bucket's URI")),
    mut_arg("data_endpoint", |flag| flag.alias("storage-endpoint").help("A server of the bucket")),
    mut_arg("data_parameter", |flag| flag.alias("parameter").help("A setting or credential of the bucket"))
)]
struct CleanFlags {
    #[command(flatten)]
    folder: Folder,
    #[command(flatten)]
    bucket: BucketFlags,
    #[command(flatten)]
    printing: Printing,
}

#[derive(Args)]
struct PublishFlags {
    /// The folder of one run, which holds its result.json; or a page or table from `report`
    result_dir: PathBuf,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    printing: Printing,
}

#[derive(Args)]
struct DoctorFlags {
    #[command(flatten)]
    folder: Folder,
    /// Print the record as JSON in place of the summary
    #[arg(long)]
    json: bool,
}

pub enum Work {
    Plan(Box<Plan>),
    Clean(Box<Storage>),
    Doctor(Option<PathBuf>),
}

/// What to do, and what to do with the result.
pub struct Invocation {
    pub work: Work,
    pub json: bool,
    pub dry_run: bool,
    /// `None` for commands that save no record.
    pub results: Option<ResultOptions>,
    pub require: Option<Requirement>,
    /// `None` for commands that one host does alone.
    pub placing: Option<Placing>,
}

pub enum Action {
    /// A command that makes a record.
    Measure(Box<Invocation>),
    /// Returns the exit code.
    Other(Box<dyn FnOnce() -> Result<u8>>),
}

fn other(work: impl FnOnce() -> Result<u8> + 'static) -> Result<Action> {
    Ok(Action::Other(Box::new(work)))
}

impl Invocation {
    fn new(work: Work, Printing { json, dry_run }: Printing) -> Self {
        Self { work, json, dry_run, results: None, require: None, placing: None }
    }

    fn on(self, placing: Placing) -> Self {
        Self { placing: Some(placing), ..self }
    }

    fn of_plan(plan: Plan, printing: Printing, results: Option<ResultOptions>) -> Self {
        Self { results, ..Self::new(Work::Plan(Box::new(plan)), printing) }
    }
}

/// A group of commands shows their examples as its own.
fn with_examples(command: clap::Command) -> clap::Command {
    let examples = command.get_subcommands().filter(|own| !own.is_hide_set()).filter_map(|own| {
        Some(
            own.get_after_help()?.to_string().split_once('\n')?.1.split("\n\n").next()?.to_string(),
        )
    });
    let examples = examples.collect::<Vec<_>>().join("\n");
    if examples.is_empty() { command } else { command.after_help(format!("Examples:\n{examples}")) }
}

impl Cli {
    fn described() -> clap::Command {
        Self::command().mut_subcommands(with_examples)
    }

    /// Exits after help, and on one host after bad usage.
    pub fn from_arguments() -> Result<Self> {
        let translation = mlpstorage::translate(std::env::args_os().collect(), &Self::command())?;
        translation.notes.iter().for_each(|text| crate::console::note(text));
        let words: Vec<_> = output::disambiguate(translation.words.into_iter()).collect();
        let parsed = Self::described().try_get_matches_from(&words).and_then(|matches| {
            let own = std::iter::successors(Some(&matches), |outer| Some(outer.subcommand()?.1));
            let own = own.last().unwrap_or(&matches);
            let needs_all_hosts =
                own.ids().any(|id| id == "storage_scope") && !own.get_flag("dry_run");
            Ok(Self { needs_all_hosts, ..Self::from_arg_matches(&matches)? })
        });
        parsed.map_err(|error| {
            let error = output::without_secrets(error, &words);
            match Launcher::detect().filter(|launcher| !launcher.is_alone()) {
                Some(_) if error.use_stderr() => {
                    Error::input(error.to_string().trim_start_matches("error: "))
                }
                Some(launcher) if launcher.rank > 0 => std::process::exit(0),
                _ => error.exit(),
            }
        })
    }

    pub fn into_action(self) -> Result<Action> {
        let invocation = match self.command {
            Command::Report(flags) => return other(|| flags.execute()),
            Command::Workflow(command) => return other(|| crate::workflow::execute(command)),
            Command::Validate(flags) => return other(|| flags.execute()),
            Command::Init(flags) => return other(|| flags.execute()),
            Command::Completions(flags) => return other(|| flags.execute()),
            Command::ManPages(flags) => return other(|| flags.execute()),
            Command::Compare(flags) => return other(|| flags.execute()),
            Command::Quick(flags) => {
                let storage = flags
                    .engine
                    .with_dirs(flags.folder.given().into_iter().collect(), &flags.results)?;
                let plan = Plan::Quick(Quick::new(storage, flags.duration, flags.seed)?);
                Invocation::of_plan(plan, flags.printing, Some(flags.results))
            }
            Command::Training(command) => command.into_invocation()?,
            Command::Checkpointing(command) => command.into_invocation()?,
            Command::Kvcache(command) => command.into_invocation()?,
            Command::Vectordb(command) => command.into_invocation()?,
            Command::Io(command) => command.into_invocation()?,
            Command::Dataset(command) => command.into_invocation()?,
            Command::Device(command) => command.into_invocation()?,
            Command::Publish(flags) => {
                let missing = || Error::input("give --output-location, such as s3://BUCKET/PREFIX");
                let output = flags.output.resolve()?.ok_or_else(missing)?;
                let Printing { json, dry_run } = flags.printing;
                return other(move || {
                    crate::publishing::execute(&flags.result_dir, &output, json, dry_run)
                });
            }
            Command::Clean(flags) => {
                let data_dirs: Vec<PathBuf> = flags.folder.given().into_iter().collect();
                let access = flags.bucket.resolve(&data_dirs, None)?;
                let storage = StorageOptions { data_dirs, access, ..StorageOptions::default() };
                Invocation::new(
                    Work::Clean(Box::new(storage.resolve(IoMode::Buffered)?)),
                    flags.printing,
                )
            }
            Command::Doctor(DoctorFlags { folder, json }) => {
                Invocation::new(Work::Doctor(folder.given()), Printing { json, dry_run: false })
            }
        };
        Ok(Action::Measure(Box::new(invocation)))
    }
}
