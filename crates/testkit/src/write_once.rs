//! What a mounted bucket refuses, after the documented semantics of Mountpoint for Amazon S3.
//!
//! Cloud Storage FUSE allows all that these rules allow, and streams only writes that keep them.

use rustix::io::Errno;
use std::collections::HashMap;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A file is written once, by the descriptor that made it, from its start and in order.
#[derive(Default)]
pub struct Uploads {
    /// The next offset of each file that is being written, by inode number.
    under_way: Mutex<HashMap<u64, u64>>,
    disorderly_writes: AtomicUsize,
}

impl Uploads {
    pub fn begin(&self, ino: u64) {
        self.under_way.lock().unwrap().insert(ino, 0);
    }

    pub fn write(&self, ino: u64, offset: u64, len: u64) -> io::Result<()> {
        match self.under_way.lock().unwrap().get_mut(&ino) {
            Some(next) if *next == offset => {
                *next += len;
                Ok(())
            }
            _ => {
                self.disorderly_writes.fetch_add(1, Ordering::Relaxed);
                Err(Errno::INVAL.into())
            }
        }
    }

    /// An fsync completes the upload, and so does the end of the last descriptor.
    pub fn complete(&self, ino: u64) {
        self.under_way.lock().unwrap().remove(&ino);
    }

    /// Closing any descriptor completes it too, unless nothing was written yet.
    pub fn close(&self, ino: u64) {
        self.under_way.lock().unwrap().retain(|&file, &mut written| file != ino || written == 0);
    }

    /// A file can be neither read nor deleted while it is being written.
    pub fn require_complete(&self, ino: u64) -> io::Result<()> {
        if self.under_way.lock().unwrap().contains_key(&ino) { Err(refusal()) } else { Ok(()) }
    }

    /// The writes that were refused for being out of order, or after the upload's end.
    pub fn disorderly_writes(&self) -> usize {
        self.disorderly_writes.load(Ordering::Relaxed)
    }
}

pub fn refusal() -> io::Error {
    Errno::PERM.into()
}
