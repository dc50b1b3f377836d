//! Runs the work on a thread of its own, and stays free to show it, save it and give up on it.
//!
//! A call on a dead mount can block for ever. The supervisor never waits for that thread, so the
//! record is written and the process ends all the same.

use crate::console::Display;
use feedbench_core::record::Record;
use feedbench_core::units::show_seconds;
use feedbench_core::{Error, Result};
use feedbench_harness::{Observer, Progress};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);
const DEFAULT_PATIENCE: Duration = Duration::from_secs(300);
/// Lets the workload's own time-out, which can name the file, come first.
const GRACE: Duration = Duration::from_secs(2);
const PATIENCE_AFTER_SIGNAL: Duration = Duration::from_secs(5);
/// A terminal and a wrapper such as cargo or timeout may each pass on the same Ctrl-C.
pub const ECHO_OF_SIGNAL: Duration = Duration::from_secs(1);

type Ending = (Record, Result<()>);

enum Event {
    Progress(Progress),
    Notice(String),
    Snapshot(Box<Record>),
    Ended(Box<Ending>),
}

struct Line {
    events: Sender<Event>,
    interrupted: Arc<AtomicBool>,
}

impl Observer for Line {
    fn progress(&self, progress: Progress) {
        let _ = self.events.send(Event::Progress(progress));
    }

    fn notice(&self, text: String) {
        let _ = self.events.send(Event::Notice(text));
    }

    fn snapshot(&self, record: Record) {
        let _ = self.events.send(Event::Snapshot(Box::new(record)));
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }
}

/// `nohup` asks for hang-ups to be ignored, which a handler would undo.
fn hang_ups_are_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_none_or(|ignored| ignored & 1 << (SIGHUP - 1) != 0)
}

/// The flag is set by each signal that asks to stop.
pub fn catch_signals() -> Result<Arc<AtomicBool>> {
    let signalled = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM].into_iter().chain((!hang_ups_are_ignored()).then_some(SIGHUP)) {
        signal_hook::flag::register(signal, signalled.clone())
            .map_err(|error| Error::cannot("catch signals", error))?;
    }
    // It would kill us. Once it is caught, the write that exceeds `ulimit -f` fails instead.
    signal_hook::flag::register(SIGXFSZ, Arc::default())
        .map_err(|error| Error::cannot("catch signals", error))?;
    Ok(signalled)
}

pub fn supervise(
    io_timeout_seconds: Option<f64>,
    save: impl Fn(&Record),
    is_launched: bool,
    work: impl FnOnce(Box<dyn Observer>) -> Ending + Send + 'static,
) -> Result<Ending> {
    let signalled = catch_signals()?;
    let interrupted = Arc::<AtomicBool>::default();
    let (events, inbox) = mpsc::channel();
    let line = Box::new(Line { events: events.clone(), interrupted: interrupted.clone() });
    std::thread::Builder::new()
        .name("workload".into())
        .spawn(move || drop(events.send(Event::Ended(Box::new(work(line))))))
        .map_err(|error| Error::failed(feedbench_host::limits::no_thread(error).to_string()))?;

    let io_timeout = io_timeout_seconds.map_or(DEFAULT_PATIENCE, Duration::from_secs_f64);
    let mut display = Display::new();
    let mut latest = Record::default();
    let mut last_heard = Instant::now();
    let mut first_signal = None::<Instant>;
    let error = loop {
        let event = inbox.recv_timeout(TICK);
        if event.is_ok() {
            last_heard = Instant::now();
        }
        match event {
            Ok(Event::Ended(ending)) => return Ok(*ending),
            Ok(Event::Progress(progress)) => display.progress(&progress),
            Ok(Event::Notice(text)) => display.notice(&text),
            Ok(Event::Snapshot(record)) => {
                latest = *record;
                if is_launched && first_signal.is_some() {
                    latest.conclude(&Err(Error::interrupted()));
                }
                save(&latest);
            }
            Err(RecvTimeoutError::Timeout) if first_signal.is_some() => {
                if last_heard.elapsed() > PATIENCE_AFTER_SIGNAL {
                    break Error::interrupted();
                }
            }
            Err(RecvTimeoutError::Timeout) if last_heard.elapsed() > io_timeout + GRACE => {
                break Error::failed(format!(
                    "the storage did not answer within {}; check it, or raise --io-timeout",
                    show_seconds(io_timeout.as_secs_f64())
                ));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                break Error::failed("the workload panicked; please report this");
            }
        }
        if signalled.swap(false, Ordering::Relaxed) {
            if first_signal.is_some_and(|first| first.elapsed() > ECHO_OF_SIGNAL) {
                break Error::interrupted();
            }
            if !interrupted.swap(true, Ordering::Relaxed) {
                first_signal = Some(Instant::now());
                last_heard = Instant::now();
                // A launcher kills within a second of its signal.
                if is_launched {
                    latest.conclude(&Err(Error::interrupted()));
                    save(&latest);
                }
                display.notice(
                    "Stopping. Ctrl-C again stops at once; `feedbench clean` removes what is left.",
                );
            }
        }
    };
    let outcome = Err(error);
    latest.conclude(&outcome);
    Ok((latest, outcome))
}
