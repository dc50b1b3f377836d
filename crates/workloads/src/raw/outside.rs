//! Runs an outside program for one measurement.

use super::figures::{self, Sample};
use super::processors::Meter;
use crate::Session;
use feedbench_core::clock::{self, SECOND};
use feedbench_core::stats::ratio;
use feedbench_core::suggest::shell_word;
use feedbench_core::{Error, Result};
use feedbench_host::usage;
use feedbench_io::reactor::Totals;
use feedbench_tools::{CONFIG, Order};
use rustix::process::{Pid, Signal, kill_process};
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

const LOOK_INTERVAL: Duration = Duration::from_millis(20);
const LARGEST_OUTPUT_BYTES: u64 = 64 << 20;
const LINES_QUOTED: usize = 6;

pub fn find_program(name: &str) -> Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let found =
        std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.ok_or_else(|| {
        Error::input(format!("{name} is not on the PATH; install it, or choose another --engine"))
    })
}

pub fn command_line(order: &Order) -> Result<String> {
    let words = order
        .point
        .engine
        .program()
        .map(String::from)
        .into_iter()
        .chain(order.invocation()?.arguments);
    Ok(words.map(|word| shell_word(&word)).collect::<Vec<_>>().join(" "))
}

/// An interrupt lets it shut its controllers down.
fn end(child: &mut Child) {
    let _ = kill_process(Pid::from_child(child), Signal::INT);
    let give_up_at = clock::now() + 3 * SECOND;
    while child.try_wait().is_ok_and(|status| status.is_none()) && clock::now() < give_up_at {
        std::thread::sleep(LOOK_INTERVAL);
    }
    let _ = child.kill();
}

fn wait(
    child: &mut Child,
    order: &Order,
    meter: &mut Meter,
    session: &mut Session,
) -> Result<ExitStatus> {
    let (began, job) = (clock::now(), order.job);
    let length = job.warm_up_seconds + job.seconds;
    loop {
        let seconds = clock::seconds(clock::now() - began);
        if let Some(status) = child.try_wait().map_err(|error| Error::failed(error.to_string()))? {
            return Ok(status);
        }
        if seconds > length + job.io_timeout_seconds {
            return Err(Error::failed(
                "it did not end in time; check the devices, or raise --io-timeout",
            ));
        }
        meter.look((job.warm_up_seconds..length).contains(&seconds));
        session.report(Totals::default(), Some(seconds / length));
        session.check_interrupt()?;
        std::thread::sleep(LOOK_INTERVAL);
    }
}

pub fn measure(
    stage: &str,
    order: &Order,
    mut meter: Meter,
    session: &mut Session,
) -> Result<Sample> {
    let (name, invocation) =
        (order.point.engine.program().unwrap_or_default(), order.invocation()?);
    let failed = |error: std::io::Error| Error::failed(format!("cannot run {name}: {error}"));
    let (mut config, mut log) =
        (tempfile::NamedTempFile::new().map_err(failed)?, tempfile::tempfile().map_err(failed)?);
    config.write_all(invocation.config.unwrap_or_default().as_bytes()).map_err(failed)?;
    let mut command = Command::new(find_program(name)?);
    command.args(
        invocation
            .arguments
            .iter()
            .map(|word| if word == CONFIG { config.path() } else { word.as_ref() }),
    );
    command
        .stdin(Stdio::null())
        .stdout(log.try_clone().map_err(failed)?)
        .stderr(log.try_clone().map_err(failed)?);

    session.begin_stage(stage);
    let (began, cpu_before) = (clock::now(), usage::children_cpu_seconds());
    let mut child = feedbench_host::child::end_with_us(&mut command).spawn().map_err(failed)?;
    let status = wait(&mut child, order, &mut meter, session).inspect_err(|_| end(&mut child));
    let status = session.check_interrupt().and(status.map_err(|error| error.within(name)))?;
    let cpu = usage::children_cpu_seconds().zip(cpu_before).map(|(now, before)| now - before);
    let whole_cores = cpu.and_then(|cpu| ratio(cpu, clock::seconds(clock::now() - began)));

    let mut output = Vec::new();
    log.rewind()
        .and_then(|()| log.take(LARGEST_OUTPUT_BYTES).read_to_end(&mut output))
        .map_err(failed)?;
    let output = String::from_utf8_lossy(&output);
    let ended_well = status
        .success()
        .then_some(())
        .ok_or_else(|| Error::failed(format!("{name} ended with {status}")));
    let found = ended_well.and_then(|()| order.parse(&output)).map_err(|error| {
        let lines: Vec<&str> = output.lines().collect();
        let last = lines[lines.len().saturating_sub(LINES_QUOTED)..].join("\n  ");
        error.and_then_say(format!(
            "It was `{}`, and printed last:\n  {last}",
            command_line(order).unwrap_or_default()
        ))
    })?;
    let rates = |iops: f64| figures::rates(Some(iops), order.point.block_bytes);
    let metrics = rates(found.iops)
        .with("operations", (found.iops * order.job.seconds).round() as u64)
        .with("latency_mean_seconds", found.latency_mean_seconds)
        .with("latency_p50_seconds", found.latency_p50_seconds)
        .with("latency_p99_seconds", found.latency_p99_seconds);
    Ok(Sample {
        metrics: figures::with_cost(metrics, found.cpu_cores.or(whole_cores), meter.hertz()),
        of_devices: found.iops_of_targets.into_iter().map(rates).collect(),
        account: None,
        seconds: order.job.seconds,
    })
}
