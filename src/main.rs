//! The command line: parse, plan, run, show.

mod cli;
mod console;
mod launch;
mod metrics_file;
mod mpirun;
mod outputs;
mod publishing;
mod results;
mod saved;
mod supervisor;
mod workflow;

use cli::Cli;
use feedbench_core::record::{Code, Division, Record};
use feedbench_core::{Error, ErrorKind, Result, secrets};
use feedbench_harness::flags::{LAUNCHED_FLAG, Output, Printing, Requirement};
use feedbench_harness::hosts::Communicator;
use feedbench_harness::{Invocation, Job, Process, Workload};
use metrics_file::MetricsFile;
use publishing::Delivery;
use results::ResultFolder;
use std::process::ExitCode;

const EXIT_FAILED: u8 = 1;
const EXIT_BAD_INPUT: u8 = 2;
const EXIT_SHORT_OF_REQUIREMENT: u8 = 3;
const EXIT_INTERRUPTED: u8 = 130;

fn main() -> ExitCode {
    secrets::learn_from_process();
    feedbench_workflow::answer_prompt()
        .unwrap_or_else(|| launch::carry_out(Cli::from_arguments()))
        .into()
}

fn exit_code_of(error: &Error) -> u8 {
    match error.kind {
        ErrorKind::Failed => EXIT_FAILED,
        ErrorKind::Input => EXIT_BAD_INPUT,
        ErrorKind::Interrupted => EXIT_INTERRUPTED,
    }
}

/// Returns the exit code.
fn execute(workload: &'static Workload, invocation: Invocation, comm: Communicator) -> Result<u8> {
    let Invocation {
        plan,
        command,
        settings,
        printing,
        results,
        require,
        has_threshold,
        probing,
        ..
    } = invocation;
    let Printing { json, dry_run } = printing;
    let is_first = comm.rank() == 0;
    let is_launched = comm.is_launched;
    if !is_first {
        console::fall_silent();
    }
    let gpu = results.as_ref().map(|options| options.gpu).unwrap_or_default();
    let results = results.filter(|_| is_first);
    let output = console::reserve_output().map_err(|error| Error::cannot("print", error))?;
    let io_timeout = plan.io_timeout_seconds();
    let destination =
        results.as_ref().map(|options| options.output.resolve()).transpose()?.flatten();
    let stem = match workload.flags().has_subcommands() {
        true => format!("{}-{command}", workload.name),
        false => workload.name.into(),
    };
    let metrics_path = results.as_ref().and_then(|options| options.metrics_file.as_deref());
    let metrics_file = metrics_path.filter(|_| !dry_run).map(MetricsFile::claim).transpose()?;
    let create = |options| ResultFolder::create(options, destination.as_ref(), &stem);
    let folder = results.as_ref().filter(|_| !dry_run).map(create).transpose()?;
    let delivery = folder.as_ref().zip(destination.as_ref());
    let delivery = delivery.map(|(folder, destination)| prove(folder, destination)).transpose()?;
    let location = match (&delivery, &destination) {
        (Some(delivery), _) => Some(delivery.location().into()),
        (None, found) => found.as_ref().map(|found| found.destination.to_string()),
    };
    let results_folder = folder.as_ref().map(|folder| folder.path.clone());
    // The last save reports its failure; one on the way must not end the run.
    let save_snapshot = |record: &Record| {
        let _ = folder.as_ref().map(|folder| folder.save(record));
        let _ = metrics_file.as_ref().map(|file| file.save(record));
    };
    let (record, outcome) =
        supervisor::supervise(io_timeout, save_snapshot, is_launched, move |observer| {
            let workloads = feedbench_workloads::WORKLOADS;
            let mut job = Job::new(Process {
                workloads,
                observer,
                comm,
                results_folder,
                gpu: gpu.index,
                probing,
            });
            job.record = Record {
                workload: workload.name.into(),
                command,
                plan: settings,
                dry_run,
                labels: results.iter().flat_map(|options| &options.labels).map(masked).collect(),
                systemname: results.and_then(|options| options.systemname),
                output_location: location,
                ..job.record
            };
            introduce(&mut job.record, destination.as_ref());
            job.save();
            let telemetry = gpu.gpu_telemetry.filter(|_| !dry_run);
            let watched =
                telemetry.map_or(Ok(()), |source| job.watch_gpu(source, gpu.link_reference));
            let outcome = watched.and_then(|()| job.carry_out(&*plan));
            job.conclude(outcome)
        })?;
    if !is_first {
        return outcome.map(|()| 0);
    }

    // Shown even if it cannot be saved, so that the measurement is not lost.
    let saved = folder.as_ref().map(|folder| folder.save(&record)).transpose();
    let exported = metrics_file.map(|file| file.save(&record)).transpose();
    let shown = console::show(output, &record, workload.description, json);
    let page = folder.as_ref().map(|folder| folder.save_page(&record)).transpose();
    for (what, written) in [("Record", &saved), ("Report", &page)] {
        if let Ok(Some(path)) = written {
            console::tell(&format!("{what}: {}", path.display()));
        }
    }
    let published = delivery.filter(|_| saved.is_ok()).map_or(Ok(()), Delivery::after_run);
    let outcome = outcome.and(saved).and(page).and(exported).and(shown);
    if let (Err(_), Err(also)) = (&outcome, &published) {
        console::tell_error(also);
    }
    outcome.and(published)?;
    Ok(match require.and_then(|requirement| shortfall(&record, requirement, has_threshold)) {
        Some(shortfall) => {
            console::tell(&format!("Short of --require: {shortfall}."));
            EXIT_SHORT_OF_REQUIREMENT
        }
        None => 0,
    })
}

/// A label's value can be that of any option, and so a secret.
fn masked((key, value): &(String, String)) -> (String, String) {
    let is_secret = secrets::is_secret_name(key);
    (key.clone(), if is_secret { secrets::REDACTED.into() } else { secrets::mask(value) })
}

/// Fills in what the record says of the command line.
fn introduce(record: &mut Record, output: Option<&Output>) {
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let words = words.filter(|word| !word.starts_with(LAUNCHED_FLAG));
    record.command_line = feedbench_plan::uri::redact(words);
    for text in output.iter().flat_map(|output| &output.warnings) {
        console::warn(text);
        record.warn(Code::OutputLocation, text.clone());
    }
}

/// A run whose result could not be published does not begin, and leaves no folder.
fn prove(folder: &ResultFolder, output: &Output) -> Result<Delivery> {
    let proved = Delivery::new(&folder.path, output)
        .and_then(|mut delivery| delivery.prove().map(|()| delivery));
    proved.inspect_err(|_| {
        output.warnings.iter().for_each(|text| console::warn(text));
        let _ = std::fs::remove_dir(&folder.path);
    })
}

fn shortfall(
    record: &Record,
    requirement: Requirement,
    has_threshold: bool,
) -> Option<&'static str> {
    let division = match requirement {
        Requirement::Pass => None,
        Requirement::Open => Some(Division::Open),
        Requirement::Closed => Some(Division::Closed),
    };
    let reached = division.is_none_or(|division| {
        record.conformance.as_ref().is_some_and(|conformance| conformance.reaches(division))
    });
    match record.passed {
        _ if record.dry_run => None,
        None if has_threshold || division.is_none() => Some("the result has no verdict"),
        Some(false) => Some("the result did not pass"),
        _ => (!reached).then_some(
            "the run departs from the division's rules, or cannot show that it kept them",
        ),
    }
}
