//! The store interface: all that a workload can ask of a storage.
//!
//! One request can open, transfer and close. A small file then costs one round trip to an
//! engine, and maps onto one GET or PUT of an object store.

use crate::{Buffer, BufferPool, Failure, Waker};
use feedbench_core::clock::Nanos;
use std::io;

/// The caller's name for a request in flight: a small number, not in use by another request.
pub type Tag = u32;

/// An open object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(pub u32);

/// Names are relative to the storage's root, with `/` between folders.
#[derive(Clone, Copy, Debug)]
pub enum Object<'a> {
    /// Open for reading. Engines that hold no data take `size_hint` as the size.
    Existing {
        name: &'a [u8],
        size_hint: u64,
    },
    /// Create, or replace. Space for `reserve` bytes is set aside in one piece where possible.
    New {
        name: &'a [u8],
        reserve: u64,
    },
    Open(Handle),
}

/// With direct I/O, `offset` is aligned, and so is `len` unless the object ends there. A write
/// of such an end must be the only request in flight on its object.
#[derive(Debug)]
pub struct Transfer {
    pub offset: u64,
    pub len: usize,
    pub buffer: Buffer,
}

#[derive(Debug)]
pub enum Action {
    Nothing,
    /// Reads `len` bytes, or to the end of the object.
    Read(Transfer),
    Write(Transfer),
    /// Removes an `Object::Existing` without opening it.
    Delete,
}

/// What becomes of the object afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    KeepOpen,
    /// Close if the read reached the end.
    CloseAtEnd,
    Close,
    /// Make it durable, then close.
    Commit,
    /// Close and remove it.
    Abort,
}

#[derive(Debug)]
pub struct Request<'a> {
    pub tag: Tag,
    pub object: Object<'a>,
    pub action: Action,
    pub then: Then,
}

#[derive(Debug, Default)]
pub struct Completion {
    pub tag: Tag,
    pub failure: Option<Failure>,
    /// Set while the object is still open.
    pub handle: Option<Handle>,
    /// The size of an existing object when it was opened.
    pub size: u64,
    /// This request opened an object that takes up much less space than its size.
    pub sparse: bool,
    pub read_bytes: u64,
    pub written_bytes: u64,
    pub buffer: Option<Buffer>,
    /// Covers asking for the size too.
    pub open_time: Option<Nanos>,
    pub transfer_time: Option<Nanos>,
    pub sync_time: Option<Nanos>,
    /// Until a server began to answer a read.
    pub first_byte_time: Option<Nanos>,
}

/// One reactor's connection to a storage. It owns the buffers and the clock.
pub trait Store {
    fn now(&self) -> Nanos;

    fn buffers(&mut self) -> &mut BufferPool;

    /// Never waits for the storage. At most `Capacity::requests` may be in flight.
    fn submit(&mut self, request: Request<'_>);

    /// Starts what was submitted and appends what has finished to `done`. Waits for the first
    /// completion, but no longer than `until` or a call of the waker.
    fn poll(&mut self, until: Nanos, done: &mut Vec<Completion>) -> io::Result<()>;

    /// Closes what is still open. Nothing may be in flight, unless the store can cancel.
    fn close_all(&mut self);

    /// A request on a hung mount cannot be taken back; one on a connection can.
    fn can_cancel(&self) -> bool {
        false
    }

    fn has_registered_buffers(&self) -> bool {
        false
    }
}

/// What one store must be ready for.
#[derive(Clone, Debug)]
pub struct Capacity {
    pub requests: usize,
    /// The most threads that the kernel may start for calls that block.
    pub workers: usize,
    /// At least `requests`.
    pub buffers: usize,
    pub buffer_bytes: usize,
    /// Where helper threads may run.
    pub cpus: Vec<usize>,
}

/// A storage and the engine that reaches it.
pub trait Backend: Send + Sync {
    /// Called on the reactor's own thread, so that its buffers are local to it.
    fn connect(&self, capacity: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>>;
}
