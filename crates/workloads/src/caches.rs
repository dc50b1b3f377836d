//! `--drop-caches`.

use feedbench_core::{Error, Result};
use feedbench_host::memory;

pub fn check_dropping(is_asked_for: bool) -> Result<()> {
    if is_asked_for && !memory::may_drop_caches() {
        return Err(Error::input("--drop-caches needs root and a writable /proc/sys"));
    }
    Ok(())
}

pub fn drop_all() -> Result<()> {
    // The kernel keeps pages that are not written yet.
    rustix::fs::sync();
    memory::drop_caches().map_err(|error| Error::failed(format!("cannot drop the caches: {error}")))
}
