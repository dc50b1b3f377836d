//! The store interface: all that a workload can ask of a storage.
//!
//! One request can open, transfer and close. A small file then costs one round trip to an
//! engine, and maps onto one GET or PUT of an object store.

use crate::{Buffer, BufferPool, Failure, Operation, Waker};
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
    /// Open for reading, unless the action goes by name. Engines that hold no data take
    /// `size_hint` as a file's size, or as a folder's number of entries.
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

/// `Delete` and the actions after it go by name: they take an `Object::Existing`, leave nothing
/// open whatever `Then` says, and are timed in `Completion::metadata_time`.
#[derive(Debug)]
pub enum Action<'a> {
    /// Only opens, creates or closes. A file that is closed at once is not asked for its size.
    Nothing,
    /// Reads `len` bytes, or to the end of the object.
    Read(Transfer),
    Write(Transfer),
    /// Opens an `Object::Existing` and gives its size. A network filesystem asks its server at an
    /// open, whereas the client's cache may answer a `Stat`.
    Fstat,
    /// Makes an open file durable. An `Object::Existing`, which may be a folder, is opened for
    /// this and always closed again.
    Sync,
    /// Removes a file. A bucket reports success even if there was none.
    Delete,
    /// Gives the size without opening the file.
    Stat,
    /// Replaces any file that is called `to`.
    Rename {
        to: &'a [u8],
    },
    MakeDir,
    /// Removes an empty folder.
    RemoveDir,
    /// Counts the files and folders directly in a folder. The empty name is the storage's root.
    List,
}

impl Action<'_> {
    #[inline]
    pub fn goes_by_name(&self) -> bool {
        !matches!(self, Self::Nothing | Self::Read(_) | Self::Write(_) | Self::Fstat | Self::Sync)
    }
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
    pub action: Action<'a>,
    pub then: Then,
}

impl Request<'_> {
    /// The operation that the request is chiefly for, as a message would name it.
    pub fn operation(&self) -> Operation {
        match (&self.action, self.object, self.then) {
            (Action::Read(_), ..) => Operation::Read,
            (Action::Write(_), ..) => Operation::Write,
            (Action::Stat | Action::Fstat, ..) => Operation::Stat,
            (Action::Rename { .. }, ..) => Operation::Rename,
            (Action::MakeDir, ..) => Operation::MakeDir,
            (Action::RemoveDir, ..) => Operation::RemoveDir,
            (Action::List, ..) => Operation::List,
            (Action::Nothing, Object::New { .. }, _) => Operation::Create,
            (Action::Delete, ..) | (Action::Nothing, _, Then::Abort) => Operation::Delete,
            (Action::Sync, ..) | (Action::Nothing, _, Then::Commit) => Operation::Sync,
            (Action::Nothing, Object::Existing { .. }, _) => Operation::Open,
            (Action::Nothing, Object::Open(_), _) => Operation::Close,
        }
    }

    /// Returns true if the action applies to this kind of object. No store serves other requests.
    #[inline]
    pub fn is_well_formed(&self) -> bool {
        match self.action {
            Action::Nothing | Action::Sync => true,
            Action::Read(_) => !matches!(self.object, Object::New { .. }),
            Action::Write(_) => !matches!(self.object, Object::Existing { .. }),
            _ => matches!(self.object, Object::Existing { .. }),
        }
    }

    /// Returns true if a store that can only open, read and close can serve the request.
    pub fn only_reads(&self) -> bool {
        matches!(self.action, Action::Nothing | Action::Read(_) | Action::Fstat)
            && !matches!(self.object, Object::New { .. })
            && !matches!(self.then, Then::Commit | Then::Abort)
    }

    /// Fails the request without doing any of it: its buffer comes back, and its object stays open.
    #[cold]
    pub fn refuse(self, why: &'static str) -> Completion {
        let failure = Some(Failure::Unsupported(self.operation(), why));
        let handle = if let Object::Open(handle) = self.object { Some(handle) } else { None };
        let buffer = match self.action {
            Action::Read(transfer) | Action::Write(transfer) => Some(transfer.buffer),
            _ => None,
        };
        Completion { tag: self.tag, failure, handle, buffer, ..Completion::default() }
    }

    /// Refuses a request that is not well formed.
    pub fn refuse_as_malformed(self) -> Completion {
        self.refuse("the action does not apply to that kind of object; please report this")
    }
}

#[derive(Debug, Default)]
pub struct Completion {
    pub tag: Tag,
    pub failure: Option<Failure>,
    /// Set while the object is still open.
    pub handle: Option<Handle>,
    /// The size of an existing object when it was opened, or the answer to a `Stat`.
    pub size: u64,
    /// The number of files and folders that a `List` found.
    pub entries: u64,
    /// This request opened an object that takes up much less space than its size.
    pub sparse: bool,
    pub read_bytes: u64,
    pub written_bytes: u64,
    pub buffer: Option<Buffer>,
    /// Covers asking for the size too. If the request only opens or creates a file and closes it,
    /// this covers the close, which is when some filesystems first tell their server.
    pub open_time: Option<Nanos>,
    pub transfer_time: Option<Nanos>,
    pub sync_time: Option<Nanos>,
    /// The time of an action that goes by name. It is `None` if the storage had nothing to do.
    pub metadata_time: Option<Nanos>,
    /// Until a server began to answer a read.
    pub first_byte_time: Option<Nanos>,
}

/// One reactor's connection to a storage. It owns the buffers and the clock.
pub trait Store {
    fn now(&self) -> Nanos;

    fn buffers(&mut self) -> &mut BufferPool;

    /// Never waits for the storage. At most `Capacity::requests` may be in flight. A request that
    /// the store cannot serve completes with `Failure::Unsupported`.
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

    /// Returns true if its stores have a clock of their own.
    fn has_virtual_time(&self) -> bool {
        false
    }
}
