//! The command line as a contract.

use super::Cli;
use clap::{Arg, Command};
use std::collections::BTreeSet;

const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/command-line.txt");

/// Each command, with the words that lead to it.
fn commands(path: String, command: &Command) -> Vec<(String, Command)> {
    let below = command.get_subcommands().flat_map(|own| commands(format!("{path} {own}"), own));
    [(path.clone(), command.clone())].into_iter().chain(below).collect()
}

/// One line for each thing that a script may rely on.
fn promises(flag: &Arg) -> Vec<String> {
    let value = if flag.get_action().takes_values() { " VALUE" } else { "" };
    let longs = flag.get_long().into_iter().chain(flag.get_all_aliases().unwrap_or_default());
    let mut lines: Vec<String> = longs.map(|name| format!("--{name}{value}")).collect();
    lines.extend(flag.get_short().map(|letter| format!("-{letter}{value}")));
    let name = flag.get_long().map_or(format!("<{}>", flag.get_id()), |long| format!("--{long}"));
    lines.extend(flag.is_positional().then(|| name.clone()));
    let choices = flag.get_possible_values();
    lines.extend(choices.iter().map(|choice| format!("{name}={}", choice.get_name())));
    let defaults = flag.get_default_values().iter();
    lines.extend(defaults.map(|default| format!("{name} defaults to {}", default.display())));
    lines
}

#[test]
fn the_flags_are_consistent() {
    Cli::described().debug_assert();
}

/// `UPDATE_SNAPSHOT=1` adds what is new. Nothing is ever taken out.
#[test]
fn all_that_was_released_is_still_there() {
    let today =
        commands("feedbench".into(), &Cli::described()).into_iter().flat_map(|(path, own)| {
            let flags = own.get_arguments().flat_map(promises).map(|line| format!("{path} {line}"));
            flags.chain([path.clone()]).collect::<Vec<_>>()
        });
    let today: BTreeSet<String> = today.collect();
    let released = std::fs::read_to_string(SNAPSHOT).unwrap();
    let released: BTreeSet<String> = released.lines().map(Into::into).collect();
    let gone: Vec<_> = released.difference(&today).collect();
    assert!(gone.is_empty(), "scripts rely on {gone:#?}");
    if std::env::var_os("UPDATE_SNAPSHOT").is_some() {
        let lines: String = today.into_iter().map(|line| line + "\n").collect();
        return std::fs::write(SNAPSHOT, lines).unwrap();
    }
    let new: Vec<_> = today.difference(&released).collect();
    assert!(new.is_empty(), "run with UPDATE_SNAPSHOT=1 to promise {new:#?}");
}

#[test]
fn every_help_has_an_example_that_parses() {
    for (path, command) in commands("feedbench".into(), &Cli::described()) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let help = help.replace("\\\n", " ");
        let examples: Vec<&str> = help
            .lines()
            .filter_map(|line| {
                Some(
                    &line[line.find(&format!(" {path}")).or(line.find(&format!("({path}")))? + 1..],
                )
            })
            .collect();
        assert!(!examples.is_empty(), "{path} has no example");
        for example in examples {
            let words = shlex::split(example.split([')', '>']).next().unwrap()).unwrap();
            let parsed = Cli::described().try_get_matches_from(words);
            assert!(parsed.is_ok(), "{example}: {}", parsed.unwrap_err());
        }
    }
}

#[test]
fn short_help_fits_a_screen_and_only_publish_shows_omes_flags() {
    for (path, mut command) in commands("feedbench".into(), &Cli::described()) {
        command = command.term_width(100);
        let short = command.render_help().to_string();
        assert!(short.lines().count() <= 36, "{path}:\n{short}");
        let long = command.render_long_help().to_string();
        assert_eq!(long.contains("--storage-provider"), path == "feedbench publish", "{path}");
    }
}

#[test]
fn only_flags_about_hosts_stand_under_several_hosts() {
    for (path, command) in commands("feedbench".into(), &Cli::described()) {
        let is_there = |flag: &&Arg| flag.get_help_heading() == Some("Several hosts");
        for name in command.get_arguments().filter(is_there).filter_map(Arg::get_long) {
            let words =
                ["host", "mpi", "root", "oversubscribe", "scope", "launched", "read-back", "remap"];
            assert!(words.iter().any(|word| name.contains(word)), "{path} --{name}");
        }
    }
}
