//! One io_uring for a thread's queues, with registered files and buffers.
#![allow(unsafe_code)]

use crate::engine::{Command, Completions, Engine, Fault, QueueLayout};
use crate::reader::{Reader, SharedBuffer, read_command};
use feedbench_core::{Error, Result};
use feedbench_io::local::build_ring;
use feedbench_io::{Buffer, BufferPool};
use io_uring::{IoUring, cqueue, opcode, squeue, types};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::Duration;

/// The kernel allows a ring this many entries.
const MOST_ENTRIES: usize = 32_768;

/// A slot's buffer, and its number among those registered.
pub struct Memory {
    pub address: *mut u8,
    pub registered_as: Option<u16>,
}

/// The kind of command that goes through a ring.
pub trait CommandSet {
    type Entry: squeue::EntryMarker;
    type Completion: cqueue::EntryMarker;

    /// Builds a submission entry. The command's queue number is the index of its registered file.
    fn entry(&self, command: Command, memory: Memory, user_data: u64) -> Self::Entry;

    /// This is true if a pool can be registered as a whole, and not only buffer by buffer.
    const TAKES_REGIONS: bool = true;

    fn takes_registered_buffers(_shape: &QueueLayout) -> bool {
        true
    }

    /// Interprets a completion's result that is not an errno.
    fn fault(result: u32, len: u32) -> Option<Fault>;
}

pub struct ReadWrite;

impl CommandSet for ReadWrite {
    type Entry = squeue::Entry;
    type Completion = cqueue::Entry;

    #[inline]
    fn entry(&self, command: Command, memory: Memory, user_data: u64) -> Self::Entry {
        let Command { len, offset, .. } = command;
        let file = types::Fixed(command.queue);
        let at = memory.address;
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

/// Records which memory the kernel may be using for a slot.
#[derive(Clone)]
enum Slot {
    Free,
    /// A command on the ring's own buffer of this slot is in flight.
    OwnBuffer,
    /// A read into a caller's buffer is in flight.
    CallersBuffer {
        _keep_alive: SharedBuffer,
    },
}

impl Slot {
    #[inline]
    fn is_free(&self) -> bool {
        matches!(self, Self::Free)
    }
}

pub struct Ring<D: CommandSet> {
    ring: IoUring<D::Entry, D::Completion>,
    command_set: D,
    slots: Vec<Slot>,
    buffers: Vec<Buffer>,
    pub has_registered_buffers: bool,
}

impl<D: CommandSet> Drop for Ring<D> {
    fn drop(&mut self) {
        if self.slots.iter().all(Slot::is_free) {
            // Closing the ring unpins the buffers only later, when the next ring's may already
            // count against the limit of locked memory.
            let _ = self.ring.submitter().unregister_buffers();
        } else {
            // Closing the ring does not wait for its commands, and a dead device may never complete
            // them. Their memory is leaked, so that the kernel cannot write to memory in other use.
            std::mem::forget(std::mem::take(&mut self.slots));
            std::mem::forget(std::mem::take(&mut self.buffers));
        }
    }
}

impl<D: CommandSet> Ring<D> {
    pub fn new(command_set: D, layout: &QueueLayout, polled: bool) -> Result<Self> {
        let (pool, buffers) = layout.buffers()?;
        let to_iovec = |buffer: &Buffer| libc::iovec {
            iov_base: buffer.as_ptr().cast_mut().cast(),
            iov_len: buffer.len(),
        };
        let registered =
            if D::TAKES_REGIONS { pool.regions() } else { buffers.iter().map(to_iovec).collect() };
        let registered = D::takes_registered_buffers(layout).then_some(registered);
        let mut ring = Self::set_up(registered, command_set, layout, polled)?;
        ring.buffers = buffers;
        Ok(ring)
    }

    /// Makes a ring that has no buffers of its own, and so serves only as a `Reader`.
    pub fn reading_into(
        pool: &BufferPool,
        command_set: D,
        layout: &QueueLayout,
        polled: bool,
    ) -> Result<Self> {
        Self::set_up(D::TAKES_REGIONS.then(|| pool.regions()), command_set, layout, polled)
    }

    fn set_up(
        registered: Option<Vec<libc::iovec>>,
        command_set: D,
        layout: &QueueLayout,
        polled: bool,
    ) -> Result<Self> {
        if layout.slots() > MOST_ENTRIES {
            return Err(Error::input(format!(
                "io_uring takes {MOST_ENTRIES} requests on a processor; give more --cpus, or less depth"
            )));
        }
        let failed = |error| Error::input(format!("cannot set up io_uring: {error}"));
        let entries = layout.slots() as u32;
        let mut builder = IoUring::builder();
        if polled {
            builder.setup_iopoll();
        }
        let ring = build_ring(&builder, entries).map_err(failed)?;
        let files: Vec<_> = layout.queues.iter().map(|device| device.file().as_raw_fd()).collect();
        let submitter = ring.submitter();
        submitter.register_files(&files).map_err(failed)?;
        // Where a request blocks, the default of four workers a core would cap the depth.
        submitter.register_iowq_max_workers(&mut [entries; 2]).map_err(failed)?;
        // SAFETY: the kernel pins the pages, and touches them only for a slot that is in flight.
        let register = |memory: Vec<_>| unsafe { submitter.register_buffers(&memory) }.is_ok();
        let has_registered_buffers = registered.is_some_and(register);
        let slots = vec![Slot::Free; layout.slots()];
        Ok(Self { ring, command_set, slots, buffers: Vec::new(), has_registered_buffers })
    }

    /// # Safety
    ///
    /// `address` must point to `command.len` bytes of the buffer that `holder` stands for.
    #[inline]
    unsafe fn push(
        &mut self,
        slot: u32,
        holder: Slot,
        command: Command,
        address: *mut u8,
        region: u16,
    ) {
        assert!(self.slots[slot as usize].is_free());
        self.slots[slot as usize] = holder;
        let memory =
            Memory { address, registered_as: self.has_registered_buffers.then_some(region) };
        let user_data = u64::from(command.len) << 32 | u64::from(slot);
        let entry = self.command_set.entry(command, memory, user_data);
        // SAFETY: until `reap` frees the slot, no reference to its buffer is handed out, and
        // dropping the ring leaks that buffer.
        unsafe { self.ring.submission().push(&entry) }.expect("there is an entry for each slot");
    }

    #[inline]
    fn reap(
        &mut self,
        entered: std::io::Result<usize>,
        completions: &mut Completions,
    ) -> std::io::Result<()> {
        for done in self.ring.completion().map(Into::<cqueue::Entry>::into) {
            let slot = done.user_data() as u32;
            let len = (done.user_data() >> 32) as u32;
            self.slots[slot as usize] = Slot::Free;
            let fault = u32::try_from(done.result())
                .map_or(Some(Fault::System(-done.result())), |result| D::fault(result, len));
            completions.push(slot, fault);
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

impl<D: CommandSet> Engine for Ring<D> {
    #[inline]
    fn submit(&mut self, slot: u32, command: Command) {
        let address = self.buffer(slot)[..command.len as usize].as_mut_ptr();
        let region = if D::TAKES_REGIONS {
            self.buffers[slot as usize].region_number()
        } else {
            slot as u16
        };
        // SAFETY: the address is that of `command.len` bytes of the slot's own buffer.
        unsafe { self.push(slot, Slot::OwnBuffer, command, address, region) };
    }

    #[inline]
    fn poll(&mut self, completions: &mut Completions) -> std::io::Result<()> {
        let entered = self.ring.submit_and_wait(1);
        self.reap(entered, completions)
    }

    #[inline]
    fn buffer(&mut self, slot: u32) -> &mut [u8] {
        assert!(self.slots[slot as usize].is_free());
        &mut self.buffers[slot as usize]
    }
}

impl<D: CommandSet> Reader for Ring<D> {
    fn start(&mut self, slot: u32, offset: u64, buffer: &mut SharedBuffer, range: Range<usize>) {
        let holder = Slot::CallersBuffer { _keep_alive: buffer.clone() };
        let command = read_command(offset, range.len());
        let address = buffer.address_of(&range);
        // SAFETY: `address_of` has checked that the range lies in the buffer that the holder has.
        unsafe { self.push(slot, holder, command, address, buffer.region_number()) };
    }

    fn wait(&mut self, timeout: Duration, completions: &mut Completions) -> std::io::Result<()> {
        let timeout = timeout.into();
        let entered =
            self.ring.submitter().submit_with_args(1, &types::SubmitArgs::new().timespec(&timeout));
        self.reap(entered, completions)
    }
}
