//! An engine as a way to read a device into the caller's memory.

use crate::driver::Driver;
use crate::path::{Command, Ended, Fault, Path};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

pub trait Pipe {
    /// `out` lies in the pool's region of that number, and is left alone until the slot has ended.
    fn start(&mut self, slot: u32, offset: u64, out: &mut [u8], region: u16);

    fn wait(&mut self, longest: Duration, ended: &mut Ended) -> std::io::Result<()>;

    /// For an engine that can read only into memory of its own.
    fn deliver(&mut self, _slot: u32, _out: &mut [u8]) {}
}

pub fn read_of(offset: u64, out: &[u8]) -> Command {
    Command { queue: 0, write: false, len: out.len() as u32, offset }
}

/// Reads at once, with `pread`.
pub struct Blocking(pub Arc<File>, pub Ended);

impl Pipe for Blocking {
    fn start(&mut self, slot: u32, offset: u64, out: &mut [u8], _: u16) {
        let error = self.0.read_exact_at(out, offset).err();
        self.1.push(
            slot,
            error.map(|error| error.raw_os_error().map_or(Fault::Short(0), Fault::System)),
        );
    }

    fn wait(&mut self, _: Duration, ended: &mut Ended) -> std::io::Result<()> {
        std::mem::swap(&mut self.1, ended);
        Ok(())
    }
}

impl Pipe for Driver {
    fn start(&mut self, slot: u32, offset: u64, out: &mut [u8], _: u16) {
        self.submit(slot, read_of(offset, out));
    }

    fn wait(&mut self, longest: Duration, ended: &mut Ended) -> std::io::Result<()> {
        let began = std::time::Instant::now();
        loop {
            self.exchange(ended)?;
            if !ended.slots.is_empty() || began.elapsed() >= longest {
                return Ok(());
            }
        }
    }

    fn deliver(&mut self, slot: u32, out: &mut [u8]) {
        out.copy_from_slice(&self.buffer(slot)[..out.len()]);
    }
}
