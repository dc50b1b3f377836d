//! Files read into GPU memory by cuFile, one blocking call at a time.

mod calls;
mod mode;
mod store;

use crate::cuda::Context;
use calls::Driver;
use feedbench_core::{Error, Result};
use feedbench_io::Backend;
use mode::Counter;
use rustix::fs::{Mode, OFlags};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A read-only storage. Its host buffers only name their twins on the GPU, and hold what was
/// read only with `copy_back`.
pub struct Cufile {
    source: Source,
    counted_before: Counter,
}

#[derive(Clone)]
struct Source {
    driver: Arc<Driver>,
    context: Arc<Context>,
    root: Arc<OwnedFd>,
    copy_back: bool,
    read_bytes: Arc<AtomicU64>,
}

impl Cufile {
    pub fn open(root: &Path, gpu: u32, copy_back: bool) -> Result<Self> {
        let context = Context::open(gpu)?;
        context.enter().map_err(|error| Error::input(error.to_string()))?;
        let driver = Driver::open(&context)?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = rustix::fs::open(root, flags, Mode::empty())
            .map_err(|error| Error::input(format!("cannot open {}: {error}", root.display())))?;
        let source =
            Source { driver, context, root: root.into(), copy_back, read_bytes: Arc::default() };
        Ok(Self { source, counted_before: Counter::now() })
    }

    pub fn backend(&self) -> Arc<dyn Backend> {
        Arc::new(self.source.clone())
    }

    /// How the reads so far went: `direct`, `compatibility` or `unknown`.
    pub fn mode(&self) -> &'static str {
        let bytes = self.source.read_bytes.load(Ordering::Relaxed);
        let may_bypass = mode::may_bypass_module() || self.source.driver.has_uncounted_paths();
        mode::judge(self.counted_before, Counter::now(), bytes, may_bypass)
    }
}
