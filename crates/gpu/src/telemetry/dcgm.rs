//! Samples from a `dcgmi dmon` that runs beside us.

use super::Feed;
use feedbench_core::{Error, Result};
use feedbench_host::child::end_with_us;
use feedbench_tools::dcgmi;
use std::io::{self, BufRead, BufReader, PipeReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// The program ends with the thread that calls this.
pub fn watch(index: u32, feed: &Feed) -> Result<()> {
    let (child, output) = start(index).map_err(|error| {
        Error::input(format!("cannot run dcgmi, which is part of NVIDIA's DCGM: {error}"))
    })?;
    feed.adopt(child);
    for line in BufReader::new(output).lines() {
        let line = line.map_err(|error| Error::failed(format!("cannot read dcgmi: {error}")))?;
        if dcgmi::parse_line(&line, index)?.is_some_and(|sample| !feed.push(&sample)) {
            return Ok(());
        }
    }
    Err(Error::failed("dcgmi ended; check that nv-hostengine is running"))
}

fn start(index: u32) -> io::Result<(Child, PipeReader)> {
    let (output, writer) = io::pipe()?;
    let mut command = Command::new("dcgmi");
    command.args(dcgmi::arguments(index)).stdin(Stdio::null());
    // In a group of its own, Ctrl-C does not end it before the run has wound down.
    command.stdout(writer.try_clone()?).stderr(writer).process_group(0);
    Ok((end_with_us(&mut command).spawn()?, output))
}
