//! Work on a thread that is never joined, since it may be stuck on a dead mount.

use feedbench_core::{Error, Result};
use feedbench_host::limits;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub struct Background<T> {
    thread: Detached,
    value: Arc<Mutex<Option<T>>>,
}

/// Threads and channels take long to compile, so they do not know the type of the value.
struct Detached {
    /// Closes when the thread ends.
    ended: Receiver<()>,
}

impl Detached {
    fn start(name: &str, work: Box<dyn FnOnce() + Send>) -> Result<Self> {
        let (alive, ended) = mpsc::channel();
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            let _alive = alive;
            work();
        });
        thread.map_err(|error| Error::failed(limits::no_thread(error).to_string()))?;
        Ok(Self { ended })
    }

    fn ends_within(&self, patience: Duration) -> bool {
        self.ended.recv_timeout(patience) == Err(RecvTimeoutError::Disconnected)
    }
}

impl<T: Send + 'static> Background<T> {
    pub fn start(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<Self> {
        let value = Arc::new(Mutex::new(None));
        let place = value.clone();
        let work = move || {
            let value = work();
            *place.lock().expect("no holder of the value panics") = Some(value);
        };
        Ok(Self { thread: Detached::start(name, Box::new(work))?, value })
    }

    /// Returns the work's value, or `None` if it has not ended in this time.
    pub fn wait(&self, patience: Duration) -> Result<Option<T>> {
        if !self.thread.ends_within(patience) {
            return Ok(None);
        }
        let value = self.value.lock().expect("no holder of the value panics").take();
        value.map(Some).ok_or_else(|| Error::failed("a thread panicked; please report this"))
    }
}
