//! The command line: the registry's workloads, and the commands that measure nothing. Names are a
//! contract: add, never rename.

mod compare;
mod help;
mod manuals;
mod mlperf;
mod reading;
mod reports;
#[cfg(test)]
mod tests;
pub mod workflow;

pub use reports::ReportFlags;

use crate::console;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{ArgMatches, Args, FromArgMatches, Subcommand};
use feedbench_cluster::Launcher;
use feedbench_core::secrets::{self, REDACTED};
use feedbench_core::{Error, Result};
use feedbench_harness::flags::{OutputFlags, Printing, Remark};
use feedbench_harness::{Invocation, Workload};
use feedbench_plan::foreign::{mlpstorage, ome};
use feedbench_plan::uri::redact;
use feedbench_workloads::WORKLOADS;
use std::ffi::OsString;
use std::path::PathBuf;

const ABOUT: &str =
    "How many accelerators can this storage keep busy, and what stops it from feeding more?";
const AFTER_HELP: &str = "\
Example:
  feedbench quick /mnt/storage

Exit codes: 0 completed, 1 failed, 2 bad input, 3 short of a requirement, 130 interrupted.";

pub struct Cli {
    matches: ArgMatches,
    /// If this is false, rank 0 does the work alone.
    pub needs_all_hosts: bool,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one in a process")]
enum Command {
    /// Run repeatable experiments from a YAML file, here or over SSH
    #[command(subcommand)]
    Workflow(workflow::Command),
    /// Merge saved results into one page or table
    #[command(after_help = "Example:\n  feedbench report results -o all.html")]
    Report(reports::ReportFlags),
    /// Compare results: which is better, by how much, and did a figure fall?
    #[command(
        after_help = "Example:\n  feedbench compare results/lustre results/nfs -o decision.html\n  feedbench compare results/before results/after --fail-below 0.95"
    )]
    Compare(compare::CompareFlags),
    /// Check results, feedbench's or mlpstorage's, against MLPerf's rules
    #[command(after_help = "Example:\n  feedbench validate results")]
    Validate(mlperf::ValidateFlags),
    /// Name the organization of a results folder, for `report --format mlperf`
    #[command(hide = true, after_help = "Example:\n  feedbench init Acme results")]
    Init(mlperf::InitFlags),
    /// Copy a result or a report to a bucket, a GitHub release or a folder
    #[command(
        after_help = "Example:\n  feedbench publish results/nightly --output-location s3://perf@us-west-2/runs"
    )]
    Publish(PublishFlags),
    /// Print the script with which a shell completes feedbench's commands
    #[command(after_help = "Example:\n  source <(feedbench completions bash)")]
    Completions(manuals::CompletionFlags),
    /// Write the manual pages
    #[command(after_help = "Example:\n  feedbench man-pages ~/.local/share/man/man1")]
    ManPages(manuals::ManPageFlags),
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

pub enum Action {
    /// A command that makes a record.
    Measure(&'static Workload, Box<Invocation>),
    /// Returns the exit code.
    Other(Box<dyn FnOnce() -> Result<u8>>),
}

fn other(work: impl FnOnce() -> Result<u8> + 'static) -> Result<Action> {
    Ok(Action::Other(Box::new(work)))
}

/// Clap quotes a word that it did not expect, and after a credential's flag that may be a secret.
fn without_secrets(mut error: clap::Error, words: &[OsString]) -> clap::Error {
    let words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into()).collect();
    let has_credentials = redact(words.clone()) != words
        || words.iter().any(|word| word.starts_with("--") && word.contains("parameter"));
    let stray = error.get(ContextKind::InvalidArg).map(ToString::to_string);
    if has_credentials
        && error.kind() == ErrorKind::UnknownArgument
        && stray.is_some_and(|word| !word.starts_with("--"))
    {
        error.insert(ContextKind::InvalidArg, ContextValue::String(REDACTED.into()));
        let tip =
            "it is hidden, as it may be a secret; each KEY=VALUE needs a --parameter of its own";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    // It also quotes a value that it refuses.
    let said = error.to_string();
    let masked = secrets::mask(&said);
    match masked.strip_prefix("error: ") {
        Some(message) if masked != said => clap::Error::raw(error.kind(), message),
        _ => error,
    }
}

impl Cli {
    fn described() -> clap::Command {
        let root =
            clap::Command::new("feedbench").version(env!("CARGO_PKG_VERSION")).max_term_width(100);
        let root =
            Command::augment_subcommands(root.subcommands(WORKLOADS.iter().map(Workload::flags)));
        let root = root.about(ABOUT).after_help(AFTER_HELP);
        help::arranged(root.subcommand_required(true).arg_required_else_help(true))
    }

    fn parse(words: impl IntoIterator<Item: Into<OsString> + Clone>) -> Result<Self, clap::Error> {
        let matches = Self::described().try_get_matches_from(words)?;
        let own = std::iter::successors(Some(&matches), |outer| Some(outer.subcommand()?.1));
        let own = own.last().unwrap_or(&matches);
        // This must be known before the flags are resolved, which can fail on some hosts alone.
        let needs_all_hosts = own.ids().any(|id| id == "storage_scope") && !own.get_flag("dry_run");
        Ok(Self { matches, needs_all_hosts })
    }

    /// Exits after help, and on one host after bad usage.
    pub fn from_arguments() -> Result<Self> {
        let translation = mlpstorage::translate(std::env::args_os().collect(), &Self::described())?;
        translation.notes.iter().for_each(|text| console::note(text));
        let words: Vec<_> = ome::disambiguate(translation.words.into_iter()).collect();
        Self::parse(&words).map_err(|error| {
            let error = without_secrets(error, &words);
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
        let (name, own) = self.matches.subcommand().expect("a command is required");
        if let Some(workload) = feedbench_workloads::find(name) {
            let mut remarks = Vec::new();
            let invocation = workload.resolve(own, &mut remarks);
            for remark in remarks {
                match remark {
                    Remark::Note(text) => console::note(&text),
                    Remark::Warning(text) => console::warn(&text),
                    Remark::Plain(text) => console::tell(&text),
                }
            }
            return Ok(Action::Measure(workload, Box::new(invocation?)));
        }
        match Command::from_arg_matches(&self.matches)
            .map_err(|error| Error::input(error.to_string()))?
        {
            Command::Report(flags) => other(|| flags.execute()),
            Command::Workflow(command) => other(|| crate::workflow::execute(command)),
            Command::Validate(flags) => other(|| flags.execute()),
            Command::Init(flags) => other(|| flags.execute()),
            Command::Completions(flags) => other(|| flags.execute()),
            Command::ManPages(flags) => other(|| flags.execute()),
            Command::Compare(flags) => other(|| flags.execute()),
            Command::Publish(flags) => {
                let missing = || Error::input("give --output-location, such as s3://BUCKET/PREFIX");
                let output = flags.output.resolve()?.ok_or_else(missing)?;
                let Printing { json, dry_run } = flags.printing;
                other(move || crate::publishing::execute(&flags.result_dir, &output, json, dry_run))
            }
        }
    }
}
