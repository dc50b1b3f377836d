//! Reads a mix's file, and checks its members and that they keep out of each other's folders.

use super::plan::{Member, Mix};
use clap::Args;
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use feedbench_core::{Error, Result, secrets, suggest, units};
use feedbench_harness::flags::{
    DiagnosisFlags, HostFlags, LAUNCHED_FLAG, Printing, Remark, ResultOptions,
};
use feedbench_harness::{Invocation, Job, Workload};
use feedbench_plan::BucketAccess;
use feedbench_plan::hosts::Hosts;
use feedbench_plan::storage::lies_within;
use feedbench_plan::uri::{self, Uri};
use serde_json::Value;
use std::path::PathBuf;

const KEYS: [&str; 3] = ["name", "command", "start"];

fn words_of(command: &str) -> Result<Vec<String>> {
    let mut words =
        shlex::split(command).ok_or_else(|| Error::input("its command has an unclosed quote"))?;
    if words.first().is_some_and(|word| word == "feedbench") {
        words.remove(0);
    }
    secrets::learn("", &words.clone().into());
    Ok(words)
}

fn parse(workload: &Workload, words: &[String]) -> Result<clap::ArgMatches> {
    workload.flags().try_get_matches_from(words).map_err(|error| {
        let stray = error.get(ContextKind::InvalidArg).map(ToString::to_string);
        let said = error.to_string();
        let before_usage = said.split("\n\nUsage:").next().unwrap_or_default();
        let cause = before_usage.split("\n\nFor more").next().unwrap_or_default();
        Error::input(match (error.kind(), cause.strip_prefix("error: ")) {
            // After a credential's flag, such a word may be a secret.
            (ErrorKind::UnknownArgument, _) if stray.is_some_and(|it| !it.starts_with("--")) => {
                "its command has a word that belongs to no flag".into()
            }
            (_, Some(cause)) => cause.split_whitespace().collect::<Vec<_>>().join(" "),
            (_, None) => {
                format!("give a whole command; `feedbench {} --help` has some", workload.name)
            }
        })
    })
}

fn innermost(matches: &clap::ArgMatches) -> &clap::ArgMatches {
    matches.subcommand().map_or(matches, |(_, inner)| innermost(inner))
}

/// Where the result goes and on which hosts it runs is one choice for all members.
fn refuse_flags_of_the_mix(matches: &clap::ArgMatches) -> Result<()> {
    let groups = [
        HostFlags::augment_args,
        ResultOptions::augment_args,
        Printing::augment_args,
        DiagnosisFlags::augment_args,
    ];
    let of_mix = groups.into_iter().fold(clap::Command::new("mix"), |all, add| add(all));
    let own = innermost(matches);
    let given =
        own.ids().filter(|id| own.value_source(id.as_str()) == Some(ValueSource::CommandLine));
    let long_of = |id: &clap::Id| match of_mix.get_arguments().find(|it| it.get_id() == id) {
        Some(flag) => flag.get_long(),
        None if id == "cpu_list" => Some("cpu-list"),
        None => (id == "require").then_some("require"),
    };
    match given.filter_map(long_of).next() {
        Some(flag) => Err(Error::input(format!(
            "a member takes no --{flag}; the mix itself has the hosts and the result, and divides the processors"
        ))),
        None => Ok(()),
    }
}

/// Resolves the command as each of the mix's hosts would.
fn resolve(
    words: &[String],
    hosts: &Hosts,
    remarks: &mut Vec<Remark>,
) -> Result<(&'static Workload, Invocation)> {
    let name = words.first().map_or("", String::as_str);
    let others = || crate::WORKLOADS.iter().filter(|it| it.name != super::WORKLOAD.name);
    let workload = others().find(|workload| workload.name == name).ok_or_else(|| {
        suggest::unknown("workload", name, &others().map(|it| it.name).collect::<Vec<_>>())
    })?;
    let mut matches = parse(workload, words)?;
    refuse_flags_of_the_mix(&matches)?;
    if innermost(&matches).ids().any(|id| id == "storage_scope") {
        let counts = vec!["0"; hosts.count()].join(",");
        let scope = hosts.storage_scope.name();
        let placing = [format!("{LAUNCHED_FLAG}={counts}"), format!("--storage-scope={scope}")];
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        matches = parse(workload, &[&words[..end], &placing, &words[end..]].concat())?;
    } else if hosts.count() > 1 {
        return Err(Error::input("its command runs on one host only"));
    }
    let mut invocation = workload.resolve(&matches, remarks)?;
    invocation.check_placing()?;
    Ok((workload, invocation))
}

/// The flags that name and reach the storage of the members whose commands have no `--data-dir`.
pub struct SharedStorage(Vec<String>);

impl SharedStorage {
    pub fn new(data_dir: &str, access: &BucketAccess) -> Self {
        let mut flags = vec![format!("--data-dir={data_dir}")];
        if Uri::without_credentials(data_dir).is_ok() {
            flags.extend(access.endpoints.iter().map(|url| format!("--data-endpoint={url}")));
            let given = uri::KEYS.iter().filter_map(|key| {
                Some(format!("--data-parameter={}={}", key.name, access.parameters.get(key.name)?))
            });
            flags.extend(given);
        }
        Self(flags)
    }

    fn lend_to(&self, words: &mut Vec<String>) {
        let workload = words.first().and_then(|name| crate::find(name));
        let Some(flags) = workload.map(Workload::flags) else { return };
        let all = flags.get_subcommands().flat_map(clap::Command::get_arguments);
        let spellings: Vec<&str> = (all.filter(|flag| flag.get_long() == Some("data-dir")))
            .flat_map(|flag| {
                flag.get_all_aliases().unwrap_or_default().into_iter().chain(["data-dir"])
            })
            .collect();
        let names_storage = |word: &String| {
            let name = word.strip_prefix("--").and_then(|flag| flag.split('=').next());
            name.is_some_and(|name| spellings.contains(&name))
        };
        // `io run` has no such flag, since its targets are plain arguments.
        if !spellings.is_empty() && !words.iter().any(names_storage) {
            words.extend_from_slice(&self.0);
        }
    }
}

/// Returns the member, and the places in which it works.
fn member_of(
    item: &Value,
    (hosts, storage): (&Hosts, Option<&SharedStorage>),
    remarks: &mut Vec<Remark>,
) -> Result<(Member, Vec<PathBuf>)> {
    let table = item.as_object().ok_or_else(|| Error::input("expected lines of 'key: value'"))?;
    if let Some(key) = table.keys().find(|key| !KEYS.contains(&key.as_str())) {
        return Err(suggest::unknown("key", key, &KEYS));
    }
    let text = |key: &str| match &item[key] {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.trim().to_string())),
        Value::Number(number) => Ok(Some(number.to_string())),
        _ => Err(Error::input(format!("{key} takes one value"))),
    };
    let mut words = words_of(&text("command")?.ok_or_else(|| Error::input("it needs a command"))?)?;
    storage.inspect(|storage| storage.lend_to(&mut words));
    let start = text("start")?.map(|time| units::parse_seconds(&time));
    let start_seconds = start.transpose().map_err(|error| error.within("start"))?.unwrap_or(0.0);
    let (workload, Invocation { plan, command, settings, .. }) = resolve(&words, hosts, remarks)?;
    let places = plan.places_in_mix().ok_or_else(|| {
        Error::input("a member must do fixed work that can be done twice: a run, not a search")
    })?;
    let member = Member {
        name: text("name")?.filter(|name| !name.is_empty()).unwrap_or(workload.name.into()),
        start_seconds,
        command_line: uri::redact(["feedbench".into()].into_iter().chain(words)),
        workload: workload.name.into(),
        command,
        plan: settings,
        resolved: Some(plan).into(),
    };
    Ok((member, places))
}

fn shared_place<'a>(own: &'a [PathBuf], theirs: &'a [PathBuf]) -> Option<&'a PathBuf> {
    let within = |inner: &'a [PathBuf], outer: &[PathBuf]| {
        inner.iter().find(|it| outer.iter().any(|other| lies_within(it, other)))
    };
    within(own, theirs).or(within(theirs, own))
}

/// The file is a list, which may stand under the key `members`.
pub fn read(
    tree: &Value,
    setting: (&Hosts, Option<&SharedStorage>),
    remarks: &mut Vec<Remark>,
) -> Result<Mix> {
    let is_wrapped = tree.as_object().is_some_and(|table| table.len() == 1);
    let items = if is_wrapped { &tree["members"] } else { tree }.as_array();
    let counts = 2..=Job::MOST_SIDE_BY_SIDE;
    let items = items.filter(|items| counts.contains(&items.len())).ok_or_else(|| {
        Error::input(format!(
            "expected a list of 2 to {} members, each like '- command: training run …'",
            counts.end()
        ))
    })?;
    let mut all: Vec<(Member, Vec<PathBuf>)> = Vec::new();
    for (item, number) in items.iter().zip(1..) {
        let who = item["name"].as_str().map_or(format!("member {number}"), String::from);
        let (member, places) =
            member_of(item, setting, remarks).map_err(|error| error.within(who))?;
        for (earlier, theirs) in &all {
            if let Some(place) = shared_place(&places, theirs) {
                return Err(Error::input(format!(
                    "{} and {} would share {}; give each a folder of its own",
                    earlier.name,
                    member.name,
                    place.display()
                )));
            }
            if earlier.name == member.name {
                let why = format!("two members are called {}; give each a name", member.name);
                return Err(Error::input(why));
            }
        }
        all.push((member, places));
    }
    Ok(Mix { members: all.into_iter().map(|(member, _)| member).collect() })
}
