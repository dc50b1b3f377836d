//! One io_uring for a thread's queues, with registered files and buffers.
#![allow(unsafe_code)]

use crate::path::{Command, Ended, Fault, Path, Shape};
use crate::pipe::{Pipe, read_of};
use feedbench_core::{Error, Result};
use feedbench_io::local::build_ring;
use feedbench_io::{Buffer, BufferPool};
use io_uring::{IoUring, cqueue, opcode, squeue, types};
use std::os::fd::AsRawFd;
use std::time::Duration;

/// The kernel's limit.
const MOST_ENTRIES: usize = 32_768;

/// A slot's buffer, and its number among those registered.
pub struct Memory {
    pub address: *mut u8,
    pub registered_as: Option<u16>,
}

/// The kind of command that goes through a ring.
pub trait Dialect {
    type Entry: squeue::EntryMarker;
    type Completion: cqueue::EntryMarker;

    /// The queue's number is that of its registered file.
    fn entry(&self, command: Command, memory: Memory, user_data: u64) -> Self::Entry;

    /// Whether a pool can be registered as a whole, and not only buffer by buffer.
    const TAKES_REGIONS: bool = true;

    fn takes_registered_buffers(_shape: &Shape) -> bool {
        true
    }

    /// For a result that is no error of the system.
    fn fault(result: u32, len: u32) -> Option<Fault>;
}

pub struct ReadWrite;

impl Dialect for ReadWrite {
    type Entry = squeue::Entry;
    type Completion = cqueue::Entry;

    #[inline]
    fn entry(&self, command: Command, memory: Memory, user_data: u64) -> Self::Entry {
        let (Command { len, offset, .. }, file, at) =
            (command, types::Fixed(command.queue), memory.address);
        match (command.write, memory.registered_as) {
            (false, Some(region)) => {
                opcode::ReadFixed::new(file, at, len, region).offset(offset).build()
            }
            (true, Some(region)) => {
                opcode::WriteFixed::new(file, at, len, region).offset(offset).build()
            }
            (false, None) => opcode::Read::new(file, at, len).offset(offset).build(),
            (true, None) => opcode::Write::new(file, at, len).offset(offset).build(),
        }
        .user_data(user_data)
    }

    #[inline]
    fn fault(moved: u32, len: u32) -> Option<Fault> {
        (moved < len).then_some(Fault::Short(moved))
    }
}

pub struct Ring<D: Dialect> {
    ring: IoUring<D::Entry, D::Completion>,
    dialect: D,
    buffers: Vec<Buffer>,
    pub has_registered_buffers: bool,
}

impl<D: Dialect> Drop for Ring<D> {
    /// Closing alone frees the buffers only later, when the next ones may be there already.
    fn drop(&mut self) {
        let _ = self.ring.submitter().unregister_buffers();
    }
}

impl<D: Dialect> Ring<D> {
    pub fn new(dialect: D, shape: &Shape, polled: bool) -> Result<Self> {
        let (pool, buffers) = shape.buffers()?;
        let alone = |buffer: &Buffer| libc::iovec {
            iov_base: buffer.as_ptr().cast_mut().cast(),
            iov_len: buffer.len(),
        };
        let registered =
            if D::TAKES_REGIONS { pool.regions() } else { buffers.iter().map(alone).collect() };
        let registered = D::takes_registered_buffers(shape).then_some(registered);
        let mut ring = Self::set_up(registered, dialect, shape, polled)?;
        ring.buffers = buffers;
        Ok(ring)
    }

    /// Has no buffers of its own, and so serves as a `Pipe` only.
    pub fn reading_into(
        pool: &BufferPool,
        dialect: D,
        shape: &Shape,
        polled: bool,
    ) -> Result<Self> {
        Self::set_up(D::TAKES_REGIONS.then(|| pool.regions()), dialect, shape, polled)
    }

    fn set_up(
        registered: Option<Vec<libc::iovec>>,
        dialect: D,
        shape: &Shape,
        polled: bool,
    ) -> Result<Self> {
        if shape.slots() > MOST_ENTRIES {
            return Err(Error::input(format!(
                "io_uring takes {MOST_ENTRIES} requests on a processor; give more --cpus, or less depth"
            )));
        }
        let failed = |error| Error::input(format!("cannot set up io_uring: {error}"));
        let (mut plain, entries) = (IoUring::builder(), shape.slots() as u32);
        if polled {
            plain.setup_iopoll();
        }
        let ring = build_ring(&plain, entries).map_err(failed)?;
        let files: Vec<_> = shape.queues.iter().map(|device| device.file().as_raw_fd()).collect();
        let submitter = ring.submitter();
        submitter.register_files(&files).map_err(failed)?;
        // Where a request blocks, the default of four workers a core would cap the depth.
        submitter.register_iowq_max_workers(&mut [entries; 2]).map_err(failed)?;
        // SAFETY: the kernel pins the pages, and touches them only for a slot that is in flight.
        let register = |memory: Vec<_>| unsafe { submitter.register_buffers(&memory) }.is_ok();
        let has_registered_buffers = registered.is_some_and(register);
        Ok(Self { ring, dialect, buffers: Vec::new(), has_registered_buffers })
    }

    #[inline]
    fn push(&mut self, slot: u32, command: Command, address: *mut u8, region: u16) {
        let memory =
            Memory { address, registered_as: self.has_registered_buffers.then_some(region) };
        let entry =
            self.dialect.entry(command, memory, u64::from(command.len) << 32 | u64::from(slot));
        // SAFETY: nothing else uses the memory until the slot has ended. The loop never drops a ring
        // that is in flight, and a pipe's direct reads pin their pages.
        unsafe { self.ring.submission().push(&entry) }.expect("there is an entry for each slot");
    }

    #[inline]
    fn reap(&mut self, entered: std::io::Result<usize>, ended: &mut Ended) -> std::io::Result<()> {
        for done in self.ring.completion().map(Into::<cqueue::Entry>::into) {
            let (slot, len) = (done.user_data() as u32, (done.user_data() >> 32) as u32);
            let fault = u32::try_from(done.result())
                .map_or(Some(Fault::System(-done.result())), |result| D::fault(result, len));
            ended.push(slot, fault);
        }
        match entered {
            Err(error)
                if !matches!(
                    error.raw_os_error(),
                    Some(libc::EINTR | libc::EAGAIN | libc::ETIME)
                ) =>
            {
                Err(error)
            }
            _ => Ok(()),
        }
    }
}

impl<D: Dialect> Path for Ring<D> {
    const CAN_CANCEL: bool = false;

    #[inline]
    fn submit(&mut self, slot: u32, command: Command) {
        let buffer = &mut self.buffers[slot as usize];
        let region = if D::TAKES_REGIONS { buffer.region_number() } else { slot as u16 };
        let address = buffer[..command.len as usize].as_mut_ptr();
        self.push(slot, command, address, region);
    }

    #[inline]
    fn exchange(&mut self, ended: &mut Ended) -> std::io::Result<()> {
        let entered = self.ring.submit_and_wait(1);
        self.reap(entered, ended)
    }

    fn buffer(&mut self, slot: u32) -> &mut [u8] {
        &mut self.buffers[slot as usize]
    }
}

impl<D: Dialect> Pipe for Ring<D> {
    fn start(&mut self, slot: u32, offset: u64, out: &mut [u8], region: u16) {
        self.push(slot, read_of(offset, out), out.as_mut_ptr(), region);
    }

    fn wait(&mut self, longest: Duration, ended: &mut Ended) -> std::io::Result<()> {
        let timeout = longest.into();
        let entered =
            self.ring.submitter().submit_with_args(1, &types::SubmitArgs::new().timespec(&timeout));
        self.reap(entered, ended)
    }
}
