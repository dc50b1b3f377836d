//! Runs a command so that it cannot outlive the workflow, here or on a target.
//!
//! A shell gets the command on its standard input, which then stays open. When that closes or falls
//! silent, be it by Ctrl-C, a kill or a lost connection, the shell ends its whole process group.

use super::Watch;
use super::login::BEATS;
use feedbench_core::{Error, Result};
use feedbench_host::child::in_own_session;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

/// From SIGTERM to SIGKILL. feedbench needs up to five seconds to save its record.
const GRACE: Duration = Duration::from_secs(10);
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
const CHUNK_BYTES: usize = 256 << 10;

/// `body` is shell code whose last command is the one to run.
fn script(body: &str, lost_after: Option<Duration>) -> String {
    let listen = match lost_after {
        Some(time) => format!(
            "while [ -n \"$(timeout {} head -c 1 <&3)\" ]; do :; done",
            time.as_secs_f64().ceil()
        ),
        None => "cat <&3".into(),
    };
    let grace = GRACE.as_secs();
    // All in one brace, so that the shell has read it before anything else reads the input.
    format!(
        "{{ exec 3<&0 </dev/null 2>&1; stopped=; trap stopped=1 TERM
({listen}; trap '' TERM; kill -TERM 0; sleep {grace}; kill -KILL 0) >/dev/null 2>&1 &
tether=$!; exec 3<&-
{body}
code=$?
if [ \"$stopped\" ]; then echo 'Stopped: by a signal, by the workflow, or since the connection was lost.'; else kill -KILL $tether; fi
exit $code; }}\n"
    )
}

/// Sends the script, and then signs of life until the result is dropped. That has a thread, since
/// showing the output can block.
fn hold(
    mut line: ChildStdin,
    script: String,
    lost_after: Option<Duration>,
) -> std::io::Result<Sender<()>> {
    let (tether, released) = channel();
    let interval = lost_after.map_or(Duration::MAX, |time| time / BEATS);
    // If nobody reads the line, the exit code tells why.
    feedbench_host::limits::spawn(move || -> std::io::Result<()> {
        line.write_all(script.as_bytes())?;
        while released.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            line.write_all(b".")?;
        }
        Ok(())
    })?;
    Ok(tether)
}

/// `shell` starts a `sh`. Returns the exit code; if `watch` or `sink` fails, stops the command first.
pub fn run(
    mut shell: Command,
    body: &str,
    lost_after: Option<Duration>,
    sink: &mut dyn FnMut(&[u8]) -> Result<()>,
    watch: Watch,
) -> Result<i32> {
    let failed = |error| Error::cannot("run a shell", error);
    let (mut output, writer) = std::io::pipe().map_err(failed)?;
    shell.stdin(Stdio::piped()).stdout(writer.try_clone().map_err(failed)?).stderr(writer);
    let mut child = in_own_session(&mut shell).spawn().map_err(failed)?;
    drop(shell);
    let line = child.stdin.take().expect("it is a pipe");
    let tether = hold(line, script(body, lost_after), lost_after).map_err(failed)?;
    let mut tether = Some(tether);
    let mut chunk = vec![0; CHUNK_BYTES];
    let mut stop = None;
    let status = loop {
        let ended = child.try_wait().map_err(failed)?;
        let wait = if ended.is_some() { Timespec::default() } else { TICK };
        let is_ready = poll(&mut [PollFd::new(&output, PollFlags::IN)], Some(&wait))
            .is_ok_and(|ready| ready > 0);
        let len = if is_ready { output.read(&mut chunk).map_err(failed)? } else { 0 };
        let outcome = sink(&chunk[..len]).and_then(|()| watch());
        if let (Err(error), None) = (outcome, &stop) {
            tether.take();
            stop = Some((error, Instant::now()));
        }
        // One read empties the pipe. More would come only from what it left running.
        match ended {
            Some(status) => break status,
            None if is_ready && len == 0 => std::thread::sleep(Duration::from_micros(200)),
            None => {}
        }
        if stop.as_ref().is_some_and(|(_, since)| since.elapsed() > GRACE + Duration::from_secs(2))
        {
            let _ = child.kill();
        }
    };
    stop.map_or(Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0))), |(error, _)| {
        Err(error)
    })
}
