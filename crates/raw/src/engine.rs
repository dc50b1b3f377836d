//! The interface between the I/O loop and its engines.

use feedbench_core::{Error, Result};
use feedbench_io::{Buffer, BufferPool};
use feedbench_nvme::{Controller, Namespace};
use std::fs::File;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineKind {
    Null,
    Psync,
    Ring { polled: bool },
    Passthrough { polled: bool },
    Driver,
}

impl EngineKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Psync => "psync",
            Self::Ring { polled: false } => "io-uring",
            Self::Ring { polled: true } => "io-uring-polled",
            Self::Passthrough { polled: false } => "passthrough",
            Self::Passthrough { polled: true } => "passthrough-polled",
            Self::Driver => "userspace",
        }
    }
}

#[derive(Clone)]
pub enum Endpoint {
    Null,
    /// A regular file or a block device.
    File(Arc<File>),
    /// A namespace's character device.
    Generic {
        file: Arc<File>,
        namespace: u32,
        /// A larger command needs huge pages.
        most_scattered_bytes: u64,
    },
    Controller(Controller, Namespace),
}

#[derive(Clone)]
pub struct Device {
    pub name: String,
    pub endpoint: Endpoint,
    /// The size of the part of the device that is used.
    pub bytes: u64,
    pub block_bytes: u64,
}

impl Device {
    /// Returns the size of the largest command that needs no huge pages.
    pub fn most_scattered_bytes(&self) -> u64 {
        match self.endpoint {
            Endpoint::Generic { most_scattered_bytes, .. } => most_scattered_bytes,
            _ => u64::MAX,
        }
    }

    pub(crate) fn file(&self) -> &Arc<File> {
        match &self.endpoint {
            Endpoint::File(file) | Endpoint::Generic { file, .. } => file,
            _ => unreachable!("a device is opened for its engine"),
        }
    }
}

/// A thread's queues. Each has `depth` slots, which are numbered across all the queues.
pub struct QueueLayout<'a> {
    pub queues: Vec<&'a Device>,
    pub depth: usize,
    pub buffer_bytes: usize,
}

impl QueueLayout<'_> {
    pub fn slots(&self) -> usize {
        self.queues.len() * self.depth
    }

    /// Allocates a buffer for each slot. A buffer of a page or more is aligned to a page.
    pub fn buffers(&self) -> Result<(BufferPool, Vec<Buffer>)> {
        let page = rustix::param::page_size();
        let bytes =
            self.buffer_bytes.next_power_of_two().min(self.buffer_bytes.next_multiple_of(page));
        let mut pool = BufferPool::new(self.slots(), bytes).map_err(|error| {
            Error::failed(format!("cannot get memory for the buffers: {error}"))
        })?;
        let buffers = (0..self.slots()).map(|_| pool.take()).collect();
        Ok((pool, buffers))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Command {
    pub queue: u32,
    pub write: bool,
    pub len: u32,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    System(i32),
    Status(u16),
    Short(u32),
}

impl std::fmt::Display for Fault {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::System(errno) => std::io::Error::from_raw_os_error(errno).fmt(out),
            Self::Status(status) => feedbench_nvme::describe_status(status).fmt(out),
            Self::Short(bytes) => write!(out, "only {bytes} bytes were transferred"),
        }
    }
}

/// The slots whose commands have completed, and the first of them that failed.
#[derive(Default)]
pub struct Completions {
    pub slots: Vec<u32>,
    pub fault: Option<(u32, Fault)>,
}

impl Completions {
    #[inline]
    pub fn push(&mut self, slot: u32, fault: Option<Fault>) {
        self.slots.push(slot);
        if let Some(fault) = fault {
            self.fault.get_or_insert((slot, fault));
        }
    }
}

/// An engine may be dropped while commands are in flight.
pub trait Engine {
    /// Queues a command in a slot that is not in flight.
    fn submit(&mut self, slot: u32, command: Command);

    /// Sends the queued commands and appends those that have completed. It may wait for a
    /// completion, or return without one.
    fn poll(&mut self, completions: &mut Completions) -> std::io::Result<()>;

    /// Returns the buffer of a slot that is not in flight, which is empty if the engine moves no
    /// data.
    fn buffer(&mut self, slot: u32) -> &mut [u8];
}
