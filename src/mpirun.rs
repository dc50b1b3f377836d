//! Starts this same command on the hosts that the user named, through their launcher.

use crate::supervisor::ECHO_OF_SIGNAL;
use crate::{EXIT_INTERRUPTED, console};
use feedbench_core::suggest::shell_word;
use feedbench_core::{Error, Result};
use feedbench_harness::flags::{LAUNCHED_FLAG, Mpirun, is_this_host};
use feedbench_plan::hosts::Named;
use feedbench_plan::uri::redact;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// Open MPI gives other hosts only the variables that it is told to. MPICH gives them all.
const FORWARDED: &str = "FEEDBENCH_ LD_LIBRARY_PATH AWS_ AZURE_ IDENTITY_ GOOGLE_ GCP_ OCI_ GITHUB_TOKEN \
    GITHUB_API_URL GH_TOKEN MILVUS_ SSL_CERT_ HTTP_PROXY HTTPS_PROXY NO_PROXY";

const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// After the run has ended, or a signal. A launcher can wait for ever for a host that was cut off.
const ENDING_TIME: Duration = Duration::from_secs(20);

/// Rank 0's first line, before its process id and where that id holds. The user does not see it.
const FIRST_WORDS: &str = "\u{1e}feedbench has begun as ";
/// Its last line, before its exit code.
const LAST_WORDS: &str = "\u{1e}feedbench has ended with ";

#[derive(Default)]
struct Heard {
    /// If it runs on this host.
    rank_0: OnceLock<Pid>,
    /// When the run ended, and its exit code.
    ending: OnceLock<(Instant, u8)>,
}

pub fn has_starter() -> bool {
    std::env::args_os().any(|word| word.to_string_lossy().starts_with(LAUNCHED_FLAG))
}

fn tell_starter(line: String) {
    if has_starter() {
        let _ = std::io::stderr().write_all((line + "\n").as_bytes());
    }
}

/// Equal for two processes only if a process id means the same to both.
fn process_id_space() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{} {}", boot.trim(), std::fs::read_link("/proc/self/ns/pid").ok()?.display()))
}

/// Tells the feedbench that started the launcher, if one did, whom to pass a signal to.
pub fn tell_beginning() {
    if let Some(space) = process_id_space() {
        tell_starter(format!("{FIRST_WORDS}{} {space}", std::process::id()));
    }
}

pub fn tell_ending(exit_code: u8) {
    tell_starter(format!("{LAST_WORDS}{exit_code}"));
}

fn local_process(words: &str) -> Option<Pid> {
    let (id, space) = words.trim().split_once(' ')?;
    let id = id.parse().ok().filter(|&id| id > 0)?;
    Pid::from_raw(id).filter(|_| process_id_space().is_some_and(|own| own == space))
}

/// Passes messages on, but for those that are meant for the starter.
fn relay(messages: impl Read, heard: &Heard) {
    for line in BufReader::new(messages).split(b'\n').map_while(Result::ok) {
        let text = String::from_utf8_lossy(&line);
        let after = |words| text.split_once(words).map(|(_, rest)| rest);
        if let Some(code) = after(LAST_WORDS).and_then(|code| code.parse().ok()) {
            let _ = heard.ending.set((Instant::now(), code));
        } else if let Some(words) = after(FIRST_WORDS) {
            let _ = local_process(words).map(|pid| heard.rank_0.set(pid));
        } else {
            let _ = std::io::stderr().write_all(&[&line[..], b"\n"].concat());
        }
    }
}

/// Open MPI makes this host rank 0 wherever it stands in the list. Put first, it is so under any
/// launcher, and the results are saved here.
pub fn put_this_host_first(hosts: &mut [Named]) {
    if let Some(place) = hosts.iter().position(|host| is_this_host(&host.name)) {
        hosts[..=place].rotate_right(1);
    }
}

/// The launcher's own arguments: one process on each host, free to use all its processors.
fn options(mpirun: &Mpirun) -> Result<Vec<String>> {
    let shown = mpirun.program.display();
    let version = Command::new(&mpirun.program).arg("--version").stdin(Stdio::null()).output();
    let version = version.map_err(|error| {
        Error::input(format!(
            "cannot start {shown}: {error}; install MPI, as feedbench's wheel does with its extra \
             `mpi`, or give --mpi-bin"
        ))
    })?;
    let version = String::from_utf8_lossy(&version.stdout);
    let names: Vec<&str> = mpirun.hosts.iter().map(|host| host.name.as_str()).collect();
    let count = names.len();
    let names = names.join(",");
    let mut words = if ["Open MPI", "OpenRTE"].iter().any(|name| version.contains(name)) {
        let mut words = format!("-np {count} --host {names} --bind-to none");
        words.extend(mpirun.allow_run_as_root.then_some(" --allow-run-as-root"));
        words.extend(mpirun.oversubscribe.then_some(" --oversubscribe"));
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let is_wanted = |name: &String| {
            FORWARDED.split(' ').any(|start| name.to_uppercase().starts_with(start))
        };
        words.extend(names.filter(is_wanted).map(|name| format!(" -x {name}")));
        words
    } else if version.contains("Intel") {
        format!("-np {count} -hosts {names} -ppn 1 -genv I_MPI_PIN off")
    } else if version.contains("HYDRA") {
        format!("-np {count} -hosts {names} -ppn 1 --bind-to none")
    } else {
        return Err(Error::input(format!(
            "{shown} is neither Open MPI's launcher nor MPICH's; start feedbench with it \
                 yourself, without --hosts"
        )));
    }
    .split(' ')
    .map(String::from)
    .collect::<Vec<_>>();
    words.extend(mpirun.parameters.iter().cloned());
    Ok(words)
}

fn arguments(mpirun: &Mpirun) -> Result<Vec<OsString>> {
    let own = std::env::current_exe().map_err(|error| Error::cannot("find this program", error))?;
    let counts = mpirun.hosts.iter().map(|host| host.count.unwrap_or(0).to_string());
    let counts = format!("{LAUNCHED_FLAG}={}", counts.collect::<Vec<_>>().join(","));
    let options = options(mpirun)?.into_iter().map(OsString::from);
    let words = options.chain([own.into()]).chain(std::env::args_os().skip(1));
    Ok(words.chain([counts.into()]).collect())
}

/// For a shell, and without secrets.
pub fn shown(mpirun: &Mpirun) -> Result<String> {
    let words = [mpirun.program.clone().into()].into_iter().chain(arguments(mpirun)?);
    let words = redact(words.map(|word| word.to_string_lossy().into()));
    Ok(words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "))
}

/// Returns the exit code, which is rank 0's unless the launcher failed.
pub fn run(mpirun: &Mpirun) -> Result<u8> {
    let signalled = crate::supervisor::catch_signals()?;
    // In a group of its own, or it would get each Ctrl-C twice, and kill all at once.
    let mut launcher = Command::new(&mpirun.program);
    launcher.args(arguments(mpirun)?).stdin(Stdio::null()).process_group(0);
    let spawned = feedbench_host::child::end_with_us(&mut launcher).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|error| Error::cannot("start the launcher", error))?;
    let messages = child.stderr.take();
    let heard = Arc::<Heard>::default();
    let told = heard.clone();
    let ending = &heard.ending;
    let relay = feedbench_host::limits::spawn(move || messages.map(|from| relay(from, &told)))
        .map_err(|error| Error::cannot("start the launcher", error))?;
    let pid = Pid::from_child(&child);
    let status = loop {
        if let Some(status) = child.try_wait().map_err(|error| Error::cannot("wait", error))? {
            break status;
        }
        if signalled.swap(false, Ordering::Relaxed) {
            // The launcher would kill rank 0 within a second, before it has shown and published.
            let is_first = ending.set((Instant::now(), EXIT_INTERRUPTED)).is_ok();
            let rank_0 = heard.rank_0.get().filter(|_| is_first);
            let is_echo = ending.get().is_some_and(|(since, _)| since.elapsed() < ECHO_OF_SIGNAL);
            if is_first || !is_echo {
                let _ = kill_process(rank_0.copied().unwrap_or(pid), Signal::INT);
            }
        }
        if ending.get().is_some_and(|(since, _)| since.elapsed() > ENDING_TIME) {
            console::warn("The launcher outlived the run, and is killed.");
            let _ = kill_process_group(pid, Signal::KILL);
        }
        std::thread::sleep(LOOK_INTERVAL);
    };
    // A stray ssh can keep the pipe open.
    for _ in (0..50).take_while(|_| !relay.is_finished()) {
        std::thread::sleep(LOOK_INTERVAL);
    }
    match (ending.get(), status.code()) {
        (Some(&(_, code)), _) => Ok(code),
        (None, Some(code @ 0..=3)) => Ok(code as u8),
        _ => Err(Error::failed(format!("{} ended with {status}", mpirun.program.display()))),
    }
}
