//! `--drop-caches`.

use crate::Job;
use feedbench_core::{Error, Result};
use feedbench_host::memory;

pub fn check_dropping(is_asked_for: bool) -> Result<()> {
    if is_asked_for && !memory::may_drop_caches() {
        return Err(Error::input("--drop-caches needs root and a writable /proc/sys"));
    }
    Ok(())
}

pub fn drop_all(job: &mut Job) -> Result<()> {
    job.begin_stage("dropping the caches");
    // The kernel keeps pages that are not written yet.
    job.flushing(rustix::fs::sync)?;
    memory::drop_caches().map_err(|error| Error::failed(format!("cannot drop the caches: {error}")))
}
