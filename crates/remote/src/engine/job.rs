//! One request of the store interface, as the HTTP requests that carry it out.

use crate::client::Client;
use crate::fault::{Fault, Kind, Outcome};
use bytes::Bytes;
use feedbench_core::clock::{self, Nanos};
use feedbench_io::{
    Action, Buffer, BufferPool, Completion, Failure, Handle, Object, Operation, Tag, Then, Transfer,
};
use rustix::io::Errno;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// One connection carries only so much, so a longer read is cut into ranges that go side by side.
pub const RANGE_BYTES: usize = 8 << 20;

pub struct OpenObject {
    name: String,
    /// A guess until a server has told.
    size: AtomicU64,
    pub is_new: bool,
    /// The endpoint of the whole upload, since not every gateway knows another's.
    home: usize,
    upload: OnceLock<String>,
    receipts: Mutex<Vec<String>>,
}

impl OpenObject {
    pub fn new(name: String, size: u64, is_new: bool, home: usize) -> Self {
        let (upload, receipts) = Default::default();
        Self { name, size: size.into(), is_new, home, upload, receipts }
    }

    pub async fn abandon(&self, clients: &[Client]) {
        if let Some(upload) = self.upload.get() {
            clients[self.home].abandon_upload(&self.name, upload).await;
        }
    }

    async fn abort(&self, clients: &[Client]) -> Outcome<()> {
        let Some(upload) = self.upload.get() else { return Ok(()) };
        clients[self.home].abort_upload(&self.name, upload).await
    }

    fn receipts(&self) -> std::sync::MutexGuard<'_, Vec<String>> {
        self.receipts.lock().expect("no holder of the receipts panics")
    }
}

/// An `Action` that owns its names, so that it can outlive the request.
pub enum Work {
    Nothing,
    Read(Transfer),
    Write(Transfer),
    /// Learns the size of the object that is being opened.
    Open,
    /// Puts an empty object.
    Create,
    Delete,
    Stat,
    Rename {
        to: String,
    },
    List,
}

impl Work {
    pub fn of(action: Action<'_>, object: Object<'_>, then: Then) -> Self {
        match (action, object) {
            (Action::Read(transfer), _) => Self::Read(transfer),
            (Action::Write(transfer), _) => Self::Write(transfer),
            (Action::Delete, _) => Self::Delete,
            (Action::Stat, _) => Self::Stat,
            (Action::Rename { to }, _) => Self::Rename { to: String::from_utf8_lossy(to).into() },
            (Action::List, _) => Self::List,
            (Action::Nothing | Action::Fstat, Object::Existing { .. }) => Self::Open,
            (Action::Nothing | Action::Sync, Object::New { .. }) if then != Then::Abort => {
                Self::Create
            }
            // A folder exists only through its objects, and a finished object is durable already.
            (
                Action::Nothing
                | Action::Fstat
                | Action::Sync
                | Action::MakeDir
                | Action::RemoveDir,
                _,
            ) => Self::Nothing,
        }
    }
}

pub struct Job {
    pub clients: Arc<[Client]>,
    pub turn: usize,
    pub part_bytes: usize,
    pub object: Arc<OpenObject>,
    pub handle: Handle,
    /// It is the object's first request.
    pub opens: bool,
    pub then: Then,
    pub began: Nanos,
}

pub struct Finished {
    pub done: Completion,
    pub handle: Handle,
    pub stays_open: bool,
}

/// A buffer's first bytes, while a connection sends them.
struct Lent(Arc<Buffer>, usize);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0[..self.1]
    }
}

fn failure(operation: Operation) -> impl Fn(Fault) -> Failure {
    move |fault| match (fault.kind, operation) {
        (
            Kind::Missing,
            Operation::Open | Operation::Read | Operation::Stat | Operation::Rename,
        ) => Failure::System(operation, Errno::NOENT),
        (Kind::OutOfSpace, _) => Failure::System(operation, Errno::NOSPC),
        // Such a failure ends the run, so few are ever kept.
        _ => Failure::Remote(operation, fault.message.leak()),
    }
}

impl Job {
    pub async fn run(self, tag: Tag, work: Work) -> Finished {
        let mut done = Completion { tag, ..Completion::default() };
        let name = &self.object.name;
        let client = &self.clients[self.turn];
        let mut at_end = false;
        let goes_by_name =
            matches!(work, Work::Delete | Work::Stat | Work::Rename { .. } | Work::List);
        let has_size = matches!(work, Work::Read(_) | Work::Open | Work::Stat) || !self.opens;
        let mut result = match work {
            Work::Read(mut transfer) => {
                let read = self.read(&mut transfer, &mut done).await;
                at_end = transfer.offset + done.read_bytes >= self.size();
                done.buffer = Some(transfer.buffer);
                read
            }
            Work::Write(transfer) => self.write(transfer, &mut done).await,
            Work::Open => {
                let found = self.learn_size().await;
                done.open_time = Some(clock::now() - self.began);
                found.map_err(failure(Operation::Open))
            }
            Work::Create => {
                let put = client.put(name, Bytes::new(), Default::default()).await;
                done.open_time = Some(clock::now() - self.began);
                put.map_err(failure(Operation::Create))
            }
            Work::Delete => client.delete(name).await.map_err(failure(Operation::Delete)),
            Work::Stat => self.learn_size().await.map_err(failure(Operation::Stat)),
            Work::Rename { to } => {
                client.rename(name, &to).await.map_err(failure(Operation::Rename))
            }
            Work::List => {
                let counted = client.count_entries(name).await;
                counted.map(|entries| done.entries = entries).map_err(failure(Operation::List))
            }
            Work::Nothing => Ok(()),
        };
        if goes_by_name && result.is_ok() {
            done.metadata_time = Some(clock::now() - self.began);
        }
        let keeps = self.then == Then::KeepOpen || self.then == Then::CloseAtEnd && !at_end;
        let stays_open = keeps && (result.is_ok() || !self.opens);
        if self.object.is_new && !stays_open {
            if result.is_ok() && self.then != Then::Abort {
                result = self.complete(&mut done).await.map_err(failure(Operation::Commit));
            }
            if result.is_err() || self.then == Then::Abort {
                result = result.and(
                    self.object.abort(&self.clients).await.map_err(failure(Operation::Delete)),
                );
            }
        }
        if result.is_ok() && !self.object.is_new && self.then == Then::Abort {
            result = client.delete(name).await.map_err(failure(Operation::Delete));
        }
        if result.is_ok() && !self.object.is_new && has_size {
            done.size = self.size();
        }
        done.failure = result.err();
        Finished { done, handle: self.handle, stays_open }
    }

    fn size(&self) -> u64 {
        self.object.size.load(Ordering::Relaxed)
    }

    async fn learn_size(&self) -> Outcome<()> {
        let size = self.clients[self.turn].size(&self.object.name).await?;
        self.object.size.store(size, Ordering::Relaxed);
        Ok(())
    }

    async fn read(&self, transfer: &mut Transfer, done: &mut Completion) -> Result<(), Failure> {
        let offset = transfer.offset;
        let known_size = self.size();
        // Where the size is a guess, the last range goes on to the buffer's end.
        let expected = known_size.saturating_sub(offset).min(transfer.len as u64) as usize;
        let last_start = expected.saturating_sub(1) / RANGE_BYTES * RANGE_BYTES;
        let (whole, last) = transfer.buffer[..transfer.len].split_at_mut(last_start);
        let ranges = whole.chunks_mut(RANGE_BYTES).chain([last]).enumerate().map(|(index, out)| {
            let client = &self.clients[(self.turn + index) % self.clients.len()];
            client.read(&self.object.name, offset + (index * RANGE_BYTES) as u64, out)
        });
        let ranges: Vec<_> = ranges.collect();
        let pieces =
            futures_util::future::try_join_all(ranges).await.map_err(failure(Operation::Read))?;
        done.read_bytes = pieces.iter().map(|piece| piece.len as u64).sum();
        done.transfer_time = Some(clock::now() - self.began);
        done.first_byte_time = pieces[0].first_byte;
        let size = if self.opens { pieces[0].object_bytes } else { known_size };
        self.object.size.store(size, Ordering::Relaxed);
        if done.read_bytes < size.saturating_sub(offset).min(transfer.len as u64) {
            return Err(Failure::EndedEarly { at: offset + done.read_bytes });
        }
        Ok(())
    }

    async fn write(&self, transfer: Transfer, done: &mut Completion) -> Result<(), Failure> {
        let Transfer { offset, len, buffer } = transfer;
        let buffer = Arc::new(buffer);
        let sent = self.send(offset, Bytes::from_owner(Lent(buffer.clone(), len)), done).await;
        // A connection that was answered early may still be sending from the buffer.
        let spare = || BufferPool::new(1, self.part_bytes).map(|mut pool| pool.take()).ok();
        done.buffer = Arc::into_inner(buffer).or_else(spare);
        sent.map_err(failure(Operation::Write))?;
        done.written_bytes = len as u64;
        done.transfer_time = Some(clock::now() - self.began - done.open_time.unwrap_or(0));
        done.buffer.as_ref().map(drop).ok_or(Failure::System(Operation::Write, Errno::NOMEM))
    }

    async fn send(&self, offset: u64, data: Bytes, done: &mut Completion) -> Outcome<()> {
        let OpenObject { name, upload, size, home, .. } = &*self.object;
        let client = &self.clients[*home];
        let len = data.len() as u64;
        if self.opens && self.then != Then::KeepOpen {
            return client.put(name, data, Default::default()).await;
        }
        if self.opens {
            let _ = upload.set(client.begin_upload(name).await?);
            done.open_time = Some(clock::now() - self.began);
        }
        let upload = upload.get().filter(|_| offset.is_multiple_of(self.part_bytes as u64));
        let upload =
            upload.ok_or_else(|| Fault::fatal("a write is no whole part; please report this"))?;
        let index = (offset / self.part_bytes as u64) as usize;
        let receipt = client.put_part(name, upload, index, data).await?;
        size.fetch_add(len, Ordering::Relaxed);
        let mut receipts = self.object.receipts();
        let count = receipts.len().max(index + 1);
        receipts.resize(count, String::new());
        receipts[index] = receipt;
        Ok(())
    }

    /// An object of one PUT was durable with its answer.
    async fn complete(&self, done: &mut Completion) -> Outcome<()> {
        let OpenObject { name, upload, home, .. } = &*self.object;
        let Some(upload) = upload.get() else { return Ok(()) };
        let began = clock::now();
        let receipts = std::mem::take(&mut *self.object.receipts());
        self.clients[*home].complete_upload(name, upload, &receipts, self.size()).await?;
        done.sync_time = Some(clock::now() - began);
        Ok(())
    }
}
