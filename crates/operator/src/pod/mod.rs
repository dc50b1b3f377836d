//! A pod's first process: runs datagen and the benchmark, and leaves the headline in its termination message.

mod access;
mod clients;

pub use clients::KEY_VARIABLE;

use crate::resource::Results;
use clap::Args;
use clients::Clients;
use feedbench_core::record::Record;
use feedbench_core::{Error, ErrorKind, Result};
use feedbench_report::terminal;
use rustix::process::{Pid, Signal, kill_process};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const TERMINATION_LOG: &str = "/dev/termination-log";
/// A termination message has at most 4,096 bytes.
const LONGEST_TEXT: usize = 700;
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// The status has these metrics wherever a record does, beside those of its workload's cards.
const HEADLINES: &str = "au_percent samples_per_second max_accelerators retinanet_max_accelerators unet3d_max_accelerators \
    read_bytes_per_second write_bytes_per_second read_seconds write_seconds tokens_per_second read_p95_seconds max_users \
    queries_per_second recall_percent latency_p99_seconds iops bytes_per_second files_per_second files bytes";

/// feedbench's advice for a shell, and the same for a BenchmarkJob.
const ADVICE: [(&str, &str); 3] = [
    ("; choose another --results-dir", ""),
    ("choose another --result-folder-name", "choose another resultFolderName"),
    ("`feedbench training datagen`", "workload.datagen"),
];

#[derive(Args)]
pub struct Flags {
    /// The claim that results are written to
    #[arg(long)]
    claim: Option<String>,
    /// A claim that is mounted, and where
    #[arg(long, value_name = "CLAIM=PATH")]
    mounted: Vec<access::Mounted>,
    /// One argument of the command that makes the data
    #[arg(long)]
    datagen: Vec<String>,
    #[command(flatten)]
    clients: clients::Flags,
    /// feedbench's
    #[arg(last = true, required = true)]
    arguments: Vec<String>,
}

/// The one beside this program.
pub fn feedbench() -> PathBuf {
    std::env::current_exe()
        .map(|own| own.with_file_name("feedbench"))
        .ok()
        .filter(|path| path.exists())
        .unwrap_or("feedbench".into())
}

/// Whether several clients share this datagen.
pub fn is_shared_work(datagen: &[String]) -> bool {
    datagen.first().is_some_and(|workload| workload == "training")
}

fn shortened(text: &str) -> String {
    crate::controller::shortened(&text.replace(char::is_control, " "), LONGEST_TEXT)
}

/// Passes feedbench's messages on, and notes its error and where it published.
fn relay(messages: impl Read) -> Results {
    let mut found = Results::default();
    for line in BufReader::new(messages).split(b'\n').map_while(Result::ok) {
        let _ = std::io::stderr().write_all(&[&line[..], b"\n"].concat());
        let line = String::from_utf8_lossy(&line);
        let trouble = line
            .strip_prefix("error: ")
            .or(line.starts_with("Short of --require").then_some(&line));
        found.error = trouble.map(shortened).or(found.error);
        found.location = line.strip_prefix("Published: ").map(shortened).or(found.location);
    }
    found
}

/// Returns its exit code.
fn benchmark(
    arguments: &[String],
    clients: Option<&Clients>,
    signalled: &AtomicBool,
) -> Result<(u8, Results)> {
    let mut command = Command::new(feedbench());
    let failed = |error| Error::cannot("run feedbench", error);
    command
        .args(arguments)
        .arg("--json")
        .env_remove(KEY_VARIABLE)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    clients.inspect(|clients| clients.spread(&mut command));
    let mut child = command.spawn().map_err(failed)?;
    let (output, messages) = child.stdout.take().zip(child.stderr.take()).expect("both are pipes");
    let printed = std::thread::spawn(|| std::io::read_to_string(output));
    let told = std::thread::spawn(|| relay(messages));
    let mut was_told = false;
    let status = loop {
        if let Some(status) = child.try_wait().map_err(failed)? {
            break status;
        }
        // Once, since a second signal would keep it from saving its record.
        if signalled.load(Ordering::Relaxed) && !std::mem::replace(&mut was_told, true) {
            let _ = kill_process(Pid::from_child(&child), Signal::TERM);
        }
        std::thread::sleep(LOOK_INTERVAL);
    };
    let printed = printed.join().ok().and_then(Result::ok).unwrap_or_default();
    let mut results = told.join().unwrap_or_default();
    if let Ok(record) = serde_json::from_str::<Record>(&printed) {
        let description = feedbench_workloads::description_of(&record);
        let _ = std::io::stdout().write_all(terminal::render(&record, description).as_bytes());
        results.summary = Some(shortened(&terminal::answer(&record, description)))
            .filter(|answer| !answer.is_empty());
        let cards = description.cards(&record).into_iter().map(|(_, metric)| metric.key());
        let names = HEADLINES.split(' ').map(String::from).chain(cards);
        results.metrics =
            names.filter_map(|name| Some((name.clone(), record.metrics.named(&name)?))).collect();
        results.warnings =
            record.warnings.iter().map(|warning| warning.code.name().into()).collect();
        results.warnings.sort();
        results.warnings.dedup();
        results.passed = record.passed;
    }
    if !status.success() {
        let error = results.error.get_or_insert(format!("feedbench ended with {status}"));
        *error = ADVICE
            .iter()
            .fold(error.clone(), |text, (of_shell, here)| text.replace(of_shell, here));
        if let Some(host) = clients.filter(|_| !was_told).and_then(Clients::lost) {
            *error = format!("the client {host} was lost: {error}");
        }
    }
    Ok((status.code().unwrap_or(1) as u8, results))
}

fn work(
    flags: &Flags,
    clients: Option<&Clients>,
    signalled: &AtomicBool,
) -> Result<Option<(u8, Results)>> {
    match clients {
        Some(clients) if !clients.is_first() => return clients.serve(signalled).map(|()| None),
        Some(clients) => clients.gather(signalled)?,
        None => {}
    }
    if !flags.datagen.is_empty() {
        let (code, results) = benchmark(
            &flags.datagen,
            clients.filter(|_| is_shared_work(&flags.datagen)),
            signalled,
        )?;
        if code != 0 {
            return Ok(Some((
                code,
                Results {
                    error: results.error.map(|why| format!("datagen: {why}")),
                    ..Results::default()
                },
            )));
        }
    }
    benchmark(&flags.arguments, clients, signalled).map(Some)
}

pub fn run(flags: &Flags) -> Result<u8> {
    let signalled = Arc::<AtomicBool>::default();
    for signal in [signal_hook::consts::SIGTERM, signal_hook::consts::SIGINT] {
        signal_hook::flag::register(signal, signalled.clone())
            .map_err(|error| Error::cannot("catch signals", error))?;
    }
    // Dismissed only after the message is written: lost ones can take longer than the grace period.
    let clients = Clients::start(&flags.clients);
    let started = clients.as_ref().map_err(Error::clone);
    let outcome = started.and_then(|clients| work(flags, clients.as_ref(), &signalled));
    let mut results = match &outcome {
        Ok(None) => return Ok(0),
        Ok(Some((_, results))) => results.clone(),
        Err(error) => Results { error: Some(shortened(&error.to_string())), ..Results::default() },
    };
    if let Some(error) = &mut results.error
        && let Some(explanation) = access::explain(error, &flags.mounted)
    {
        *error = format!("{}. The error was: {error}", shortened(&explanation));
    }
    if let Some(claim) = &flags.claim {
        results.location = results.location.map(|path| format!("pvc://{claim}{path}"));
    }
    let message = serde_json::to_string(&results).expect("it is plain data");
    // The kubelet has made the file. The result is published with or without it.
    let file = std::fs::File::options().write(true).truncate(true).open(TERMINATION_LOG);
    if let Err(error) = file.and_then(|mut file| file.write_all(message.as_bytes())) {
        crate::log(format!(
            "the status will have no figures: cannot write {TERMINATION_LOG}: {error}"
        ));
    }
    match outcome {
        Err(Error { kind: ErrorKind::Interrupted, .. }) => Ok(130),
        outcome => outcome.map(|ended| ended.map_or(0, |ended| ended.0)),
    }
}
