//! The flags of `feedbench workflow`, and the other commands as its steps.

use super::{Action, Cli};
use clap::{ArgAction, Args, Subcommand};
use feedbench_core::{Error, Result};
use feedbench_harness::flags::{Output, OutputFlags};
use feedbench_workflow::{Catalog, Flag, Kind};
use std::path::{Path, PathBuf};

/// These name files that are read before anything runs, and that may be on the target alone.
const FILE_FLAGS: [&str; 2] = ["--config-file=", "--hostfile="];

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one in a process")]
pub enum Command {
    /// Run a workflow's steps, on this host or over SSH
    #[command(
        after_help = "Examples:\n  feedbench workflow run example\n  feedbench workflow run -c target.toml -c devices.toml bench_io.yaml run combine"
    )]
    Run(RunFlags),
    /// Check a workflow without running it
    #[command(after_help = "Example:\n  feedbench workflow lint -c target.toml nightly.yaml")]
    Lint(Source),
    /// List the shipped workflows and everything a step can use, or describe one workflow
    #[command(after_help = "Example:\n  feedbench workflow list setup_dataset")]
    List {
        #[arg(value_name = "FILE")]
        workflow: Option<PathBuf>,
    },
    /// Print a shipped workflow, as a starting point for your own
    #[command(after_help = "Example:\n  feedbench workflow show bench_io > mine.yaml")]
    Show {
        /// The name of a shipped workflow, as `workflow list` gives it
        name: String,
    },
    /// Say whether a command would take these arguments, and read no file. For the operator's webhook
    #[command(hide = true, after_help = "Example:\n  feedbench workflow check -- io run null://")]
    Check {
        #[arg(last = true)]
        words: Vec<String>,
    },
}

#[derive(Args)]
pub struct Source {
    /// A YAML file, or the name of a shipped workflow
    #[arg(value_name = "FILE")]
    pub workflow: PathBuf,
    /// Steps to select; they keep the order of the workflow file
    #[arg(value_name = "STEP")]
    pub steps: Vec<String>,
    /// A TOML configuration file; later files override earlier ones [default: $CIJOE_DEFAULT_CONFIG, else cijoe-config.toml if it exists]
    #[arg(long, short, alias = "config-file", value_name = "FILE")]
    pub config: Vec<PathBuf>,
}

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    pub source: Source,
    /// Folder for command output, results and the report; earlier contents are archived
    #[arg(long, short, value_name = "DIR", default_value = "cijoe-output")]
    pub output: PathBuf,
    /// Show the commands' output as it comes
    #[arg(long, short)]
    pub monitor: bool,
    /// Resume after the last step that passed in the --output folder
    #[arg(long)]
    pub resume: bool,
    /// Name of this run in its report, and later in the archive
    #[arg(long, short, value_parser = feedbench_plan::plain_name)]
    pub tag: Option<String>,
    /// Print the result as JSON instead of the summary
    #[arg(long)]
    pub json: bool,
    /// CIJOE's flag; feedbench never opens a browser
    #[arg(long = "skip-report", short = 's', hide = true)]
    _skip_report: bool,
    /// CIJOE's flag; the report is always written
    #[arg(long = "no-report", short = 'n', hide = true)]
    _no_report: bool,
    /// CIJOE's flag; feedbench has one level
    #[arg(long = "log-level", short = 'l', action = ArgAction::Count, hide = true)]
    _log_level: u8,
    #[command(flatten)]
    publishing: OutputFlags,
}

impl RunFlags {
    pub fn destination(&self) -> Result<Option<Output>> {
        self.publishing.resolve()
    }
}

fn flag_of(argument: &clap::Arg) -> Flag {
    let name =
        argument.get_long().map_or(argument.get_id().as_str().replace('_', "-"), String::from);
    let aliases = argument.get_all_aliases().into_iter().flatten().map(String::from);
    let kind = match argument.get_action() {
        _ if argument.is_positional() => Kind::Positional,
        ArgAction::Append => Kind::Many,
        ArgAction::Set => Kind::One,
        _ => Kind::Switch,
    };
    Flag { names: std::iter::once(name).chain(aliases).collect(), kind }
}

fn add_commands(
    command: &clap::Command,
    path: &[String],
    all: &mut Vec<feedbench_workflow::Command>,
) {
    for below in command
        .get_subcommands()
        .filter(|below| !["workflow", "help", "init"].contains(&below.get_name()))
    {
        let path = [path, &[below.get_name().into()]].concat();
        if below.has_subcommands() {
            add_commands(below, &path, all);
            continue;
        }
        let flags = below
            .get_arguments()
            .filter(|argument| argument.get_id() != "help")
            .map(flag_of)
            .collect();
        all.push(feedbench_workflow::Command {
            path,
            about: below.get_about().map(ToString::to_string).unwrap_or_default(),
            flags,
        });
    }
}

pub fn check(words: &[String], own_file: Option<&Path>) -> Result<()> {
    let cli = Cli::parse(std::iter::once("feedbench").chain(words.iter().map(String::as_str)))
        .map_err(|error| {
            let said = error.to_string();
            let tip =
                said.lines().find(|line| line.contains("a similar")).map(|line| format!(";{line}"));
            let cause = said
                .split("\n\n")
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ")
                .to_string()
                + &tip.unwrap_or_default();
            Error::input(cause.split_whitespace().collect::<Vec<_>>().join(" "))
        })?;
    let mut files =
        words.iter().filter_map(|word| FILE_FLAGS.iter().find_map(|flag| word.strip_prefix(flag)));
    if files.any(|file| Some(Path::new(file)) != own_file) {
        return Ok(());
    }
    let Action::Measure(_, mut invocation) = crate::console::silently(|| cli.into_action())? else {
        return Ok(());
    };
    invocation.results.as_ref().map(|options| options.output.resolve()).transpose()?;
    invocation.check_placing()
}

pub fn catalog() -> Catalog {
    let mut root = Cli::described();
    let mut commands = Vec::new();
    root.build();
    add_commands(&root, &[], &mut commands);
    Catalog { commands, check }
}
