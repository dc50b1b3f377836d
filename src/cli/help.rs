//! What each command's help shows. `-h` fits one screen, and `--help` has every flag but OME's.

use clap::{Arg, Command};
use feedbench_harness::flags::OME_HEADING;

/// A command with no more flags than this shows them all under `-h`.
const FEW_FLAGS: usize = 9;
/// The flags that a first run may need, under whichever command has them. `-h` also shows those of
/// the command's first example.
const COMMON_FLAGS: &str = "help model data-dir num-accelerators num-processes duration params scale \
    hosts json dry-run layout loader tensor-parallel preset num-vectors dimension \
    search-list files pattern block-size queue-depth member";

/// A group of commands shows their examples as its own.
fn with_examples(command: Command) -> Command {
    let examples = command.get_subcommands().filter(|own| !own.is_hide_set()).filter_map(|own| {
        Some(
            own.get_after_help()?.to_string().split_once('\n')?.1.split("\n\n").next()?.to_string(),
        )
    });
    let examples = examples.collect::<Vec<_>>().join("\n");
    if examples.is_empty() { command } else { command.after_help(format!("Examples:\n{examples}")) }
}

fn abridged(command: Command) -> Command {
    let is_publish = command.get_name() == "publish";
    let shown = command.get_arguments().filter(|flag| !flag.is_hide_short_help_set());
    let has_few = shown.count() <= FEW_FLAGS;
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let first_example = examples.split("\n  feedbench").nth(1).unwrap_or_default();
    let in_example = first_example.split_whitespace().filter_map(|word| word.strip_prefix("--"));
    let common: Vec<&str> = COMMON_FLAGS.split(' ').chain(in_example).collect();
    let is_common = |flag: &Arg| flag.get_long().is_none_or(|name| common.contains(&name));
    let abridge = |flag: Arg| match flag.get_help_heading() {
        Some(OME_HEADING) => flag.hide(!is_publish),
        _ if has_few || is_common(&flag) => flag,
        _ => flag.hide_short_help(true),
    };
    command.mut_args(abridge).mut_subcommands(abridged)
}

pub fn arranged(root: Command) -> Command {
    root.mut_subcommands(|command| abridged(with_examples(command)))
}
