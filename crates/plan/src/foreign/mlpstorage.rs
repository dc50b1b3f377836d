//! mlpstorage's command lines, of v2 and v3, put into feedbench's words. A line of feedbench's own stays as it is.

use crate::hosts;
use feedbench_core::{Error, Result, units};
use std::ffi::OsString;

const WORKLOADS: [&str; 4] = ["training", "checkpointing", "kvcache", "vectordb"];
const COMMANDS: [&str; 6] = ["datasize", "datagen", "run", "search", "configview", "run-search"];
const NOT_HERE: [(&str, &str); 4] = [
    ("history", "each result.json has its command_line"),
    ("runs", "`feedbench report DIR` lists results"),
    ("lockfile", "feedbench is one binary, without Python"),
    ("rules-coverage", "each result's conformance lists the checks"),
];

const SHORT: [(&str, &str); 30] = [
    ("--param", "--params"),
    ("-rd", "--results-dir"),
    ("-sn", "--systemname"),
    ("-s", "--hosts"),
    ("-et", "--exec-type"),
    ("-at", "--accelerator-type"),
    ("-g", "--accelerator-type"),
    ("-cm", "--client-host-memory-in-gb"),
    ("-np", "--num-processes"),
    ("-aip", "--allow-invalid-params"),
    ("-dd", "--data-dir"),
    ("-na", "--num-accelerators"),
    ("-ma", "--max-accelerators"),
    ("-nc", "--num-client-hosts"),
    ("-cf", "--checkpoint-folder"),
    ("-ncw", "--num-checkpoints-write"),
    ("-ncr", "--num-checkpoints-read"),
    ("-dp", "--dlio-bin-path"),
    ("-dzl", "--deepspeed-zero-level"),
    ("-nu", "--num-users"),
    ("-d", "--duration"),
    ("--runtime", "--duration"),
    ("--num-query-processes", "--concurrency"),
    ("--benchmark-mode", "--mode"),
    ("--vdb-index", "--index-type"),
    ("--vector-dim", "--dimension"),
    ("--search-ef", "--search-list"),
    ("--num-query-vectors", "--num-queries"),
    ("--num-processes-per-client", "--npernode"),
    ("--what-if", "--dry-run"),
];

/// Flags that mean nothing wherever the command lacks them, and why.
const WITHOUT_EFFECT: [(&str, &str); 12] = [
    (
        "performance-profile",
        "it only sets mlpstorage's own limits, which are not part of the rules",
    ),
    (
        "gt-collection vdb-engine",
        "feedbench computes the ground truth itself, and supports only one server",
    ),
    (
        "distributed mpi-impl mpi-btl coordination rank-output-dir ready-timeout skip-ssh-check",
        "hosts meet over their launcher's MPI",
    ),
    (
        "closed open allow-invalid-params skip-validation skip-fs-separation-gate",
        "feedbench runs any parameters, and lists what departs from the rules",
    ),
    ("debug verbose quiet stream-log-level report-count", "there is one level of detail"),
    ("dlio-bin-path kvcache-bin-path verify-lockfile exec-type file", "feedbench is one program"),
    (
        "timeseries-interval max-timeseries-samples skip-timeseries",
        "every record has a bounded time series",
    ),
    ("client-host-memory-in-gb num-client-hosts", "hosts and their memory are measured"),
    ("mode", "--runtime or --queries ends a run, as in mlpstorage"),
    ("chunk-size batch-size vector-dtype", "feedbench chooses its own batches of 32-bit vectors"),
    ("results-dir systemname data-dir checkpoint-folder cache-dir", "this command stores nothing"),
    (
        "hosts mpi-bin mpi-params oversubscribe allow-run-as-root num-processes accelerator-type num-accelerators num-shards index-type",
        "this command does not use it",
    ),
];
const REFUSED: [&str; 2] = ["enable-autoscaling", "autoscaler-mode"];
const SWITCHES: &str = "closed open allow-invalid-params skip-validation skip-fs-separation-gate debug \
                        verbose quiet skip-timeseries file object subset o-direct distributed skip-ssh-check";
const OF_MPI: [&str; 5] = ["hosts", "mpi-bin", "mpi-params", "oversubscribe", "allow-run-as-root"];

/// A flag without its dashes, and the words up to the next.
struct Given {
    name: String,
    values: Vec<String>,
    words: Vec<String>,
}

struct Line<'a> {
    path: Vec<String>,
    flags: Vec<Given>,
    notes: Vec<String>,
    /// Something in it is mlpstorage's alone.
    is_foreign: bool,
    root: &'a clap::Command,
}

pub struct Translation {
    pub words: Vec<OsString>,
    pub notes: Vec<String>,
}

impl Given {
    fn new(name: &str, values: &[&str]) -> Self {
        let values: Vec<String> = values.iter().map(|value| value.to_string()).collect();
        Self {
            name: name.into(),
            words: [vec![format!("--{name}")], values.clone()].concat(),
            values,
        }
    }
}

impl Line<'_> {
    fn own(&self, name: &str) -> Option<&clap::Arg> {
        let command =
            self.path.iter().try_fold(self.root, |command, word| command.find_subcommand(word))?;
        command.get_arguments().find(|flag| {
            flag.get_long() == Some(name)
                || flag.get_all_aliases().is_some_and(|all| all.contains(&name))
        })
    }

    fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }

    fn take(&mut self, name: &str) -> Option<Vec<String>> {
        let place = self.flags.iter().position(|flag| flag.name == name)?;
        self.is_foreign = true;
        Some(self.flags.remove(place).values)
    }

    fn add(&mut self, name: &str, values: &[&str]) {
        self.flags.insert(0, Given::new(name, values));
    }

    fn is_switch(&self, name: &str) -> bool {
        self.own(name).map_or(SWITCHES.split(' ').any(|switch| switch == name), |own| {
            !own.get_action().takes_values()
        })
    }

    fn read_flags(&mut self, words: &[String]) {
        let is_vectordb = self.path[0] == "vectordb";
        for word in words {
            let awaits_value = self.flags.last().is_some_and(|last| {
                last.values.is_empty()
                    && self.own(&last.name).is_some_and(clap::Arg::is_allow_hyphen_values_set)
            });
            let (typed, value) = word
                .split_once('=')
                .map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
            let long = match typed {
                "-s" if is_vectordb => Some("--host"),
                "-p" if is_vectordb => Some("--port"),
                _ => SHORT.iter().find(|(short, _)| *short == typed).map(|found| found.1),
            };
            // These two may stand among the flags.
            let is_free = self.flags.last().is_some_and(|last| {
                self.is_switch(&last.name) || !last.values.is_empty() && last.name != "hosts"
            });
            match self.flags.last_mut() {
                _ if is_free && ["file", "object"].contains(&word.as_str()) => {
                    self.flags.push(Given::new(word, &[]))
                }
                Some(last) if awaits_value || !word.starts_with('-') => {
                    last.values.push(word.clone());
                    last.words.push(word.clone());
                }
                _ => {
                    self.is_foreign |= long.is_some();
                    let flag = long.unwrap_or(typed);
                    let words = vec![value.map_or(flag.into(), |value| format!("{flag}={value}"))];
                    self.flags.push(Given {
                        name: flag.trim_start_matches('-').into(),
                        values: value.map(String::from).into_iter().collect(),
                        words,
                    });
                }
            }
        }
    }

    fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let own = self.flags.iter().filter(move |flag| flag.name == name);
        own.flat_map(|flag| &flag.values).map(String::as_str)
    }

    fn hosts(&self) -> Result<Vec<hosts::Named>> {
        let words: Vec<String> = self.values("hosts").map(String::from).collect();
        if words.is_empty() {
            return Ok(Vec::new());
        }
        hosts::from_list(&words).map_err(|error| error.within("--hosts"))
    }

    /// Takes a key out of --params, and returns its last value.
    fn take_param(&mut self, key: &str) -> Option<String> {
        let value_of = |word: &String| Some(word.strip_prefix(key)?.strip_prefix('=')?.to_string());
        let mut found = None;
        self.flags.retain_mut(|flag| {
            let is_params = ["params", "p"].contains(&flag.name.as_str());
            let Some(value) = flag.values.iter().rev().find_map(value_of).filter(|_| is_params)
            else {
                return true;
            };
            found = Some(value);
            let others = flag.values.iter().filter(|word| value_of(word).is_none());
            *flag = Given::new("params", &others.map(String::as_str).collect::<Vec<_>>());
            !flag.values.is_empty()
        });
        self.is_foreign |= found.is_some();
        found
    }

    /// mlpstorage names a bucket and its server among --params. The bucket without its server would
    /// be one of Amazon's.
    fn substitute_bucket(&mut self) -> Result<()> {
        const PLACES: [&str; 2] = ["data-dir", "checkpoint-folder"];
        let params = || self.values("params").chain(self.values("p"));
        let has_bucket =
            params().any(|it| it.starts_with("storage.storage_root=") && it.contains("://"));
        let has_servers = params().any(|it| it.contains(".endpoint_uris="));
        if has_bucket
            && !PLACES.iter().any(|name| self.has(name))
            && let Some(bucket) = self.take_param("storage.storage_root")
        {
            self.add("data-dir", &[&bucket]);
        }
        let is_bucket =
            PLACES.iter().flat_map(|name| self.values(name)).any(|it| it.contains("://"));
        if !is_bucket || self.has("data-endpoint") || self.own("data-endpoint").is_none() {
            return Ok(());
        }
        if has_servers {
            return Err(Error::input("give each of endpoint_uris as a --data-endpoint"));
        }
        let keys = ["storage.storage_options.endpoint_url", "storage.endpoint_url"];
        if let Some(server) = keys.into_iter().find_map(|key| self.take_param(key)) {
            self.add("data-endpoint", &[&server]);
        }
        Ok(())
    }

    /// For vector search it names one of the reference's datasets. Elsewhere it is short for
    /// --config-file, but for the KV cache script's own file.
    fn substitute_config(&mut self) -> Result<()> {
        let Some(config) = self.take("config").map(|words| words.join(" ")) else { return Ok(()) };
        let preset = match (self.path[0].as_str(), config.as_str()) {
            ("training" | "checkpointing", _) => {
                self.add("config-file", &[&config]);
                return Ok(());
            }
            ("vectordb", "default") => "1m",
            ("vectordb", "10m") => "10m",
            _ => {
                return Err(Error::input(format!(
                    "mlpstorage's --config {config} is a file of its own scripts; give the \
                     settings as flags. `vectordb` knows the names default and 10m"
                )));
            }
        };
        // A run searches the collection as it is.
        if self.path[1] != "run" && !self.has("num-vectors") {
            self.add("preset", &[preset]);
        }
        if preset == "10m" && self.own("collection").is_some() && !self.has("collection") {
            self.add("collection", &["feedbench_vectors_10m"]);
        }
        Ok(())
    }

    /// Each of mlpstorage's processes is a client, and feedbench's one process on a host plays all.
    fn substitute_processes(&mut self) -> Result<()> {
        let count = |words: Vec<String>| units::parse_count(&words.join(""));
        let mut each = self.take("npernode").map(count).transpose()?;
        if self.path == ["kvcache", "run"]
            && let Some(all) = self.take("num-processes").map(count).transpose()?
        {
            if self.has("hostfile") {
                return Err(Error::input(
                    "with --hostfile, give --npernode in place of --num-processes",
                ));
            }
            let hosts = self.hosts()?;
            let count = hosts.len().max(1) as u64;
            let on_each = *each.get_or_insert(all / count);
            let is_even = hosts.iter().all(|host| host.count == hosts[0].count);
            if on_each.checked_mul(count) != Some(all) || !is_even {
                return Err(Error::input(
                    "--num-processes must be the same number on each of --hosts; give --npernode alone",
                ));
            }
        }
        match (self.path[0].as_str(), each.filter(|&each| each != 1)) {
            (_, None) => {}
            ("kvcache", Some(each)) => self.add("instances", &[&each.to_string()]),
            ("vectordb", Some(each)) if self.path[1] == "run" => {
                let clients = self.take("concurrency").map_or(Ok(1), count)?;
                self.add("concurrency", &[&clients.saturating_mul(each).to_string()]);
            }
            _ => self.notes.push("--npernode: no effect, since one process does this.".into()),
        }
        Ok(())
    }

    /// Flags that stand for others.
    fn substitute(&mut self) -> Result<()> {
        self.substitute_config()?;
        self.substitute_processes()?;
        if let Some(count) = self.take("rag-num-docs") {
            self.add("params", &[&format!("rag.documents={}", count.join(""))]);
        }
        self.substitute_bucket()?;
        if self.take("subset").is_some() {
            self.add("params", &["checkpoint.mode=subset"]);
        }
        if self.take("o-direct").is_some() {
            self.add("io-mode", &["direct"]);
        }
        if let Some(stage) = self.take("deepspeed-zero-level") {
            self.add("params", &[&format!("model.parallelism.zero_stage={}", stage.join(""))]);
        }
        match (
            self.take("loops").map(|count| count.join("").parse::<u64>()),
            self.path == ["training", "run"],
        ) {
            (None | Some(Ok(1)), _) => {}
            (Some(Ok(count @ 3..)), true) => {
                self.notes.push(format!("--loops {count} is a warm-up and --runs {}.", count - 1));
                self.add("runs", &[&(count - 1).to_string()]);
            }
            _ => {
                return Err(Error::input(
                    "--loops takes 1, or for `training run` 3 or more; repeat the command instead",
                ));
            }
        }
        if self.path == ["training", "datasize"]
            && self.has("hosts")
            && !self.has("num-client-hosts")
        {
            let count = self.hosts()?.len();
            while self.take("hosts").is_some() {}
            self.add("num-client-hosts", &[&count.to_string()]);
        }
        let host = self.take("host");
        let port = self.take("port");
        let needs_milvus =
            self.path[0] == "vectordb" && self.own("milvus").is_some() && !self.has("milvus");
        if needs_milvus
            && (host.is_some() || port.is_some() || self.is_foreign && !self.has("data-dir"))
        {
            let [host, port] = [(host, "127.0.0.1"), (port, "19530")]
                .map(|(given, usual)| given.map_or(usual.into(), |words| words.join("")));
            self.add("milvus", &[&format!("http://{host}:{port}")]);
            if !self.has("data-dir") {
                self.notes.push(
                    "The vectors and their ground truth are kept in ./feedbench-vectors.".into(),
                );
                self.add("data-dir", &["feedbench-vectors"]);
            }
        }
        Ok(())
    }

    /// Those that mlpstorage honours, and whose work feedbench would not do.
    fn refuse_unmet(&mut self) -> Result<()> {
        let value = |name: &str| {
            self.flags.iter().find(|flag| flag.name == name).map(|flag| flag.values.join(" "))
        };
        if value("mode").is_some_and(|mode| mode == "sweep") {
            return Err(Error::input(
                "mlpstorage's --mode sweep tunes the search by its own script; give \
                 --target-recall, or several sizes as --search-list",
            ));
        }
        let needs = [
            ("vectordb run", "vdb-engine", "milvus"),
            ("vectordb datasize", "index-type", "DISKANN"),
            ("vectordb datagen", "vector-dtype", "FLOAT_VECTOR"),
        ];
        let own = needs.into_iter().filter(|need| need.0 == self.path.join(" ")).chain([(
            "",
            "exec-type",
            "mpi",
        )]);
        if let Some((_, name, only)) = own.into_iter().find(|(_, name, only)| {
            value(name).is_some_and(|given| !given.eq_ignore_ascii_case(only))
        }) {
            return Err(Error::input(format!("mlpstorage's --{name} can only be {only} here")));
        }
        if let Some(name) = REFUSED.into_iter().find(|name| self.has(name)) {
            return Err(Error::input(format!(
                "mlpstorage's --{name} changes the users during a trial, which feedbench cannot; \
                 --find-users searches for the most"
            )));
        }
        let is_bucket = ["data-dir", "checkpoint-folder"]
            .into_iter()
            .filter_map(value)
            .any(|place| place.contains("://"));
        if self.take("object").is_some() && !is_bucket && self.own("data-dir").is_some() {
            return Err(Error::input(
                "for object storage, give the bucket as --data-dir s3://BUCKET/PREFIX",
            ));
        }
        Ok(())
    }

    fn drop_needless(&mut self) {
        let is_idle = |flag: &Given| {
            WITHOUT_EFFECT.iter().find(|(names, _)| names.split(' ').any(|name| name == flag.name))
        };
        self.is_foreign |=
            self.flags.iter().any(|flag| self.own(&flag.name).is_none() && is_idle(flag).is_some());
        let mut hosts =
            self.flags.iter().filter(|flag| flag.name == "hosts").flat_map(|flag| &flag.values);
        let is_alone = self.is_foreign
            && !self.has("hostfile")
            && hosts.clone().count() <= 1
            && hosts.all(|host| {
                ["127.0.0.1", "localhost"].iter().any(|here| host.split(':').next() == Some(here))
                    && !host.contains(',')
            });
        let mut dropped = Vec::<(&str, String)>::new();
        for flag in std::mem::take(&mut self.flags) {
            let why = match self.own(&flag.name) {
                Some(_) if is_alone && OF_MPI.contains(&flag.name.as_str()) => {
                    Some("one host needs no MPI")
                }
                Some(_) => None,
                None => is_idle(&flag).map(|found| found.1),
            };
            match why.map(|why| (why, dropped.iter().position(|known| known.0 == why))) {
                None => self.flags.push(flag),
                Some((_, Some(place))) => dropped[place].1 += &format!(", --{}", flag.name),
                Some((why, None)) => dropped.push((why, format!("--{}", flag.name))),
            }
        }
        self.notes.extend(
            dropped.into_iter().map(|(why, flags)| format!("{flags}: no effect, since {why}.")),
        );
    }
}

fn report(words: &[String]) -> Result<Vec<String>> {
    let mut results = "results".to_string();
    let mut output = None;
    let mut rest = words.iter().flat_map(|word| word.splitn(2, '='));
    while let Some(flag) = rest.next() {
        match (flag, rest.next()) {
            ("--results-dir" | "-rd", Some(folder)) => results = folder.into(),
            ("--output-dir", Some(folder)) => output = Some(folder.into()),
            _ => {
                return Err(Error::input(format!(
                    "reports reportgen takes --results-dir and --output-dir, not {flag}"
                )));
            }
        }
    }
    let output = output.unwrap_or(format!("{results}/mlperf"));
    Ok(vec![
        "report".into(),
        "--format=mlperf".into(),
        format!("--output={output}"),
        "--".into(),
        results,
    ])
}

fn benchmark(
    mode: Option<&str>,
    words: &[String],
    root: &clap::Command,
) -> Result<Option<(Vec<String>, Vec<String>)>> {
    let (plain, flags) =
        words.split_at(words.iter().position(|word| word.starts_with('-')).unwrap_or(words.len()));
    let Some(place) =
        plain.iter().position(|word| COMMANDS.contains(&word.as_str())).filter(|&place| place <= 2)
    else {
        return Ok(None);
    };
    let command = match plain[place].as_str() {
        "configview" | "run-search" => "run",
        own => own,
    };
    let is_foreign = mode.is_some() || plain.len() > 2 || command != plain[place];
    let mut line = Line {
        path: vec![plain[0].clone(), command.into()],
        flags: Vec::new(),
        notes: Vec::new(),
        is_foreign,
        root,
    };
    line.read_flags(flags);
    plain[1..place].iter().for_each(|model| line.add("model", &[model]));
    match plain[place + 1..].join(" ").as_str() {
        "" | "file" => {}
        "object" => line.add("object", &[]),
        _ => return Ok(None),
    }
    if plain[place] == "configview" {
        line.add("dry-run", &[]);
        if !line.has("data-dir") && !line.has("checkpoint-folder") {
            line.add("data-dir", &["null://"]);
        }
    }
    line.notes.extend(mode.map(|mode| {
        format!("{mode}: feedbench runs any parameters, and lists what departs from the rules.")
    }));
    let is_lost = |flag: &&Given| line.own(&flag.name).is_none() && line.is_switch(&flag.name);
    if let Some(flag) = line.flags.iter().filter(is_lost).find(|flag| !flag.values.is_empty()) {
        return Err(Error::input(format!("--{} takes no '{}'", flag.name, flag.values[0])));
    }
    line.substitute()?;
    line.refuse_unmet()?;
    line.drop_needless();
    let sets_mode = line.has("io-mode")
        || line.flags.iter().flat_map(|flag| &flag.values).any(|value| value.contains("odirect"));
    if line.is_foreign && line.path == ["training", "run"] && !sets_mode {
        line.notes
            .push("Reads are direct. For mlpstorage's default, give --io-mode buffered.".into());
    }
    let words = line.path.into_iter().chain(line.flags.into_iter().flat_map(|flag| flag.words));
    Ok(line.is_foreign.then(|| (words.collect(), line.notes)))
}

/// `root` has feedbench's own commands.
pub fn translate(given: Vec<OsString>, root: &clap::Command) -> Result<Translation> {
    let texts: Option<Vec<String>> =
        given.iter().skip(1).map(|word| word.to_str().map(String::from)).collect();
    let texts = texts.unwrap_or_default();
    let first: Vec<&str> = texts.iter().take(2).map(String::as_str).collect();
    let asks_help = texts.iter().any(|word| word == "--help" || word == "-h");
    let found = match first[..] {
        ["version"] => Some((vec!["--version".into()], Vec::new())),
        ["reports", "reportgen"] if asks_help => {
            Some((vec!["report".into(), "--help".into()], Vec::new()))
        }
        ["reports", "reportgen"] => Some((report(&texts[2..])?, Vec::new())),
        [mode @ ("closed" | "open" | "whatif"), workload] if WORKLOADS.contains(&workload) => {
            let lacks = || {
                Error::input(format!(
                    "after {mode} {workload} comes a model, and then datasize, datagen, run or configview"
                ))
            };
            let help = asks_help.then(|| (vec![workload.into(), "--help".into()], Vec::new()));
            Some(benchmark(Some(mode), &texts[1..], root)?.or(help).ok_or_else(lacks)?)
        }
        [workload, _] if WORKLOADS.contains(&workload) => benchmark(None, &texts, root)?,
        [command, ..] => match NOT_HERE.iter().find(|(name, _)| *name == command) {
            Some((_, instead)) => {
                return Err(Error::input(format!("mlpstorage's {command} is not here: {instead}")));
            }
            None => None,
        },
        [] => None,
    };
    Ok(match found {
        Some((words, notes)) => Translation {
            words: given.into_iter().take(1).chain(words.into_iter().map(OsString::from)).collect(),
            notes,
        },
        None => Translation { words: given, notes: Vec::new() },
    })
}
