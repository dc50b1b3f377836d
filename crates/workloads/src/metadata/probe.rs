//! Finds out whether this host's kernel answers an operation by itself.
//!
//! No counter tells that on every filesystem. But a call that goes to a disk or a server gives up
//! the processor, and one that the kernel's cache answers does not. A busy host can take the
//! processor from either, so on NFS the client's own count of its calls decides first.

use super::worker::Pass;
use feedbench_core::stats::ratio;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::owned::is_unsupported;
use feedbench_harness::site::Site;
use feedbench_host::{procfs, traffic};
use feedbench_io::reactor::Totals;
use feedbench_io::{Failure, Operation, Store};

/// The number of each host's files that are kept out of the timed work, to be probed.
const SAMPLE: u64 = 16;

pub enum Probed {
    /// The share of the calls that the kernel answered by itself, if it tells.
    Cached(Option<f64>),
    Unsupported(Error),
}

/// At most a tenth of a host's files are probed, and at least one.
pub fn stride(files_a_host: u64) -> u64 {
    (files_a_host / SAMPLE).max(10)
}

/// A server on this host may take the processor before the caller sleeps, so both kinds count.
fn context_switches() -> Option<u64> {
    let status = procfs::text("/proc/thread-self/status")?;
    let count = |label| procfs::labelled(&status, label);
    Some(count("voluntary_ctxt_switches:")? + count("nonvoluntary_ctxt_switches:")?)
}

/// Does the operation on the files that `pass` leaves out, one at a time and on this thread.
pub fn run(
    pass: &Pass,
    stride: u64,
    store: &mut dyn Store,
    site: &Site,
    job: &mut Job,
) -> Result<Probed> {
    let nfs_calls = || site.filesystems().first().and_then(traffic::nfs_calls);
    let mut names: [String; 2] = Default::default();
    let mut completions = Vec::new();
    let mut cached = 0;
    let mut judged = 0;
    for file in (pass.items.start.next_multiple_of(stride)..pass.items.end).step_by(stride as usize)
    {
        let request = pass.request(0, file, &mut names, |_| store.buffers().take());
        let calls_before = nfs_calls();
        let before = context_switches();
        store.submit(request);
        if let Some((before, after)) = before.zip(context_switches()) {
            judged += 1;
            cached +=
                u64::from(before == after || calls_before.is_some() && calls_before == nfs_calls());
        }
        store.poll(0, &mut completions).map_err(|error| Error::cannot("probe the cache", error))?;
        let done = completions.pop().expect("a blocking store has finished what was submitted");
        done.buffer.into_iter().for_each(|buffer| store.buffers().give_back(buffer));
        if let Some(failure) = done.failure {
            let error = failure.explain(&format!("{}{}", pass.prefix, names[0]));
            return match failure {
                Failure::System(Operation::Rename, errno) if is_unsupported(&errno.into()) => {
                    Ok(Probed::Unsupported(error))
                }
                _ => Err(error),
            };
        }
        job.report(Totals::default(), None);
        job.check_interrupt()?;
    }
    Ok(Probed::Cached(ratio(cached as f64, f64::from(judged))))
}
