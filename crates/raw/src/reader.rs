//! Uses an engine to read a device into the caller's buffers.

use crate::driver::Driver;
use crate::engine::{Command, Completions, Engine, Fault};
use feedbench_io::Buffer;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// A buffer that several reads fill at once.
///
/// An engine holds a clone for as long as the kernel may write to the buffer. That keeps the memory
/// mapped, and keeps everybody from making a reference to it.
#[derive(Clone)]
pub struct SharedBuffer {
    buffer: Rc<Buffer>,
    /// The address and length are kept here, since asking the buffer would borrow its memory.
    address: *mut u8,
    len: usize,
}

impl SharedBuffer {
    pub fn new(mut buffer: Buffer) -> Self {
        let address = buffer.as_mut_ptr();
        let len = buffer.len();
        Self { buffer: Rc::new(buffer), address, len }
    }

    /// Returns `None` while a read into the buffer is in flight.
    pub fn bytes(&mut self) -> Option<&mut [u8]> {
        Rc::get_mut(&mut self.buffer).map(|buffer| &mut buffer[..])
    }

    /// Returns `None` while a read into the buffer is in flight.
    pub fn into_buffer(self) -> Option<Buffer> {
        Rc::into_inner(self.buffer)
    }

    /// Returns the address at which `range` starts. Panics if the range is not inside the buffer.
    pub fn address_of(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len);
        self.address.wrapping_add(range.start)
    }

    pub fn region_number(&self) -> u16 {
        self.buffer.region_number()
    }
}

pub trait Reader {
    /// Starts a read from the device's `offset` into `range` of the buffer. The slot must be free.
    fn start(&mut self, slot: u32, offset: u64, buffer: &mut SharedBuffer, range: Range<usize>);

    fn wait(&mut self, timeout: Duration, completions: &mut Completions) -> std::io::Result<()>;

    /// Copies a completed read to the buffer, if the engine can read only into memory of its own.
    fn copy_out(&mut self, _slot: u32, _buffer: &mut SharedBuffer, _range: Range<usize>) {}
}

pub fn read_command(offset: u64, len: usize) -> Command {
    Command { queue: 0, write: false, len: len as u32, offset }
}

/// Reads within `start`, with `pread`.
pub struct Blocking {
    file: Arc<File>,
    completions: Completions,
}

impl Blocking {
    pub fn new(file: Arc<File>) -> Self {
        Self { file, completions: Completions::default() }
    }
}

impl Reader for Blocking {
    fn start(&mut self, slot: u32, offset: u64, buffer: &mut SharedBuffer, range: Range<usize>) {
        let bytes = buffer.bytes().expect("this engine keeps no clone of a buffer");
        let error = self.file.read_exact_at(&mut bytes[range], offset).err();
        let fault = error.map(|error| error.raw_os_error().map_or(Fault::Short(0), Fault::System));
        self.completions.push(slot, fault);
    }

    fn wait(&mut self, _: Duration, completions: &mut Completions) -> std::io::Result<()> {
        std::mem::swap(&mut self.completions, completions);
        Ok(())
    }
}

impl Reader for Driver {
    fn start(&mut self, slot: u32, offset: u64, _: &mut SharedBuffer, range: Range<usize>) {
        self.submit(slot, read_command(offset, range.len()));
    }

    fn wait(&mut self, timeout: Duration, completions: &mut Completions) -> std::io::Result<()> {
        let began = std::time::Instant::now();
        loop {
            self.poll(completions)?;
            if !completions.slots.is_empty() || began.elapsed() >= timeout {
                return Ok(());
            }
        }
    }

    fn copy_out(&mut self, slot: u32, buffer: &mut SharedBuffer, range: Range<usize>) {
        let bytes = buffer.bytes().expect("this engine keeps no clone of a buffer");
        let data = &self.buffer(slot)[..range.len()];
        bytes[range].copy_from_slice(data);
    }
}
