//! Reads files through shared mappings, so that page faults fetch the data and no `read` is called.
//!
//! A file is opened and mapped once for all reactors. The kernel reads around each fault, and on a
//! small dataset later reads would find those pages. So a read first drops its surroundings from
//! the page cache, and costs what it would in a dataset far larger than the memory.
#![allow(unsafe_code)]

use super::job::{Job, Step};
use super::mapping::Mapping;
use super::{Local, calls, threads};
use crate::{Backend, BufferPool, Capacity, Failure, Operation, Store, Waker};
use rustix::io::Errno;
use rustix::mm::{Advice, MapFlags};
use std::collections::HashMap;
use std::io;
use std::num::NonZeroU64;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard};

/// A quarter of the kernel's default limit, which the threads' stacks also count against.
const MOST_MAPPINGS: u64 = 16_384;
/// Pages are dropped this far to each side of a read, and in units of this size. The page cache
/// keeps a large folio unless all of it is covered, and this is the largest on x86-64.
const SURROUNDINGS_BYTES: usize = 2 << 20;

struct MappedFile {
    file: OwnedFd,
    memory: Mapping,
}

impl MappedFile {
    /// Gives the file back if it cannot be mapped.
    fn new(file: OwnedFd, len: usize) -> Result<Self, (OwnedFd, Errno)> {
        match Mapping::new(&file, len, MapFlags::SHARED) {
            Ok(memory) => Ok(Self { file, memory }),
            Err(errno) => Err((file, errno)),
        }
    }

    /// Fills `out` from `offset` on, which must lie within the file.
    fn copy(&self, offset: usize, out: &mut [u8]) -> Result<(), Errno> {
        let end = offset + out.len();
        let first = (offset - offset % SURROUNDINGS_BYTES).saturating_sub(SURROUNDINGS_BYTES);
        let last = end.next_multiple_of(SURROUNDINGS_BYTES) + SURROUNDINGS_BYTES;
        let surroundings = first..last.min(self.memory.size());
        // A filesystem that takes no advice shows in the evidence.
        let len = NonZeroU64::new((last - first) as u64);
        let _ = rustix::fs::fadvise(&self.file, first as u64, len, rustix::fs::Advice::DontNeed);
        self.memory.copy(offset, out)?;
        // Pages that stayed mapped could not be evicted, and would count as this process's memory.
        self.memory.advise(&surroundings, Advice::LinuxDontNeed)
    }

    fn was_cut(&self) -> bool {
        rustix::fs::fstat(&self.file)
            .is_ok_and(|found| (found.st_size as usize) < self.memory.size())
    }
}

/// The files that are mapped, by their paths.
struct Mappings {
    by_path: Mutex<HashMap<Vec<u8>, Arc<MappedFile>>>,
    most: usize,
}

impl Mappings {
    fn lock(&self) -> MutexGuard<'_, HashMap<Vec<u8>, Arc<MappedFile>>> {
        self.by_path.lock().expect("no holder of the mappings panics")
    }

    /// Unmaps any one file. Returns false if none is mapped.
    fn make_room(&self) -> bool {
        let removed = self.lock().extract_if(|_, _| true).next();
        removed.is_some()
    }

    fn add(&self, path: &[u8], mut file: OwnedFd, len: usize) -> Result<Arc<MappedFile>, Failure> {
        if self.lock().len() >= self.most {
            self.make_room();
        }
        let mapping = loop {
            let why = match MappedFile::new(file, len) {
                Ok(mapping) => break Arc::new(mapping),
                Err((unmapped, Errno::NOMEM)) if self.make_room() => {
                    file = unmapped;
                    continue;
                }
                Err((_, Errno::NOMEM)) => {
                    "it does not fit the address space; raise ulimit -v, or give --params reader.mmap=false"
                }
                Err((_, Errno::NODEV)) => {
                    "its filesystem cannot map files; give --params reader.mmap=false"
                }
                Err((_, errno)) => return Err(Failure::System(Operation::Open, errno)),
            };
            return Err(Failure::Unsupported(Operation::Read, why));
        };
        Ok(self.lock().entry(path.into()).or_insert(mapping).clone())
    }

    /// Returns `None` if the job has ended, or has nothing to read and only its file to close.
    fn of(&self, job: &mut Job) -> Option<Arc<MappedFile>> {
        if let Some(mapping) = self.lock().get(&job.file.path).cloned() {
            job.skip_open(mapping.memory.size() as u64);
            return Some(mapping).filter(|_| job.step == Step::Read);
        }
        while matches!(job.step, Step::Open | Step::Fstat) {
            calls::perform_step(job);
        }
        let fd = job.file.fd.take_if(|_| job.step == Step::Read)?;
        // SAFETY: the job has just opened the descriptor, and no longer has it.
        let file = unsafe { OwnedFd::from_raw_fd(fd) };
        let added = self.add(&job.file.path, file, job.file.size as usize);
        added.map_err(|failure| job.step = job.fail(failure)).ok()
    }

    fn perform(&self, job: &mut Job) {
        if !job.is_one_read() {
            let why = "a mapping serves only single reads; please report this";
            job.step = job.fail(Failure::Unsupported(Operation::Read, why));
        } else if let Some(mapping) = self.of(job) {
            let (offset, memory) = job.extent();
            let len = memory.len();
            let copied = mapping.copy(offset as usize, memory);
            job.advance(match copied {
                Ok(()) => Ok(len),
                Err(Errno::FAULT) if mapping.was_cut() => Ok(0),
                Err(Errno::FAULT) => Err(Errno::IO),
                Err(errno) => Err(errno),
            });
        }
        calls::perform_all(job);
    }
}

/// Serves only requests that open a file, read once and close it.
pub struct Mapped {
    local: Local,
    mappings: Arc<Mappings>,
}

impl Mapped {
    pub fn new(local: &Local) -> Self {
        // Each mapping keeps its file open.
        let descriptors = feedbench_host::limits::open_files().map_or(u64::MAX, |limit| limit / 4);
        let most = MOST_MAPPINGS.min(descriptors) as usize;
        let local = Local { caching: super::Caching::Buffered, ..local.clone() };
        Self { local, mappings: Arc::new(Mappings { by_path: Mutex::default(), most }) }
    }
}

impl Backend for Mapped {
    fn connect(&self, capacity: &Capacity, waker: Waker) -> io::Result<Box<dyn Store>> {
        let mappings = self.mappings.clone();
        let pool = threads::Pool::new(capacity, waker, move |job| mappings.perform(job));
        let buffers = BufferPool::new(capacity.buffers, capacity.buffer_bytes)?;
        self.local.store(Box::new(pool), buffers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::local::{Caching, Engine, Tail};
    use crate::{Action, Completion, Object, Request, Then, Transfer};
    use feedbench_core::clock::NEVER;
    use std::fs;
    use std::path::Path;

    fn store(folder: &Path, most: usize) -> Box<dyn Store> {
        let local = Local {
            roots: vec![folder.into()],
            engine: Engine::Threads,
            caching: Caching::Buffered,
            tail: Tail::default(),
            evict_on_close: true,
            remote: false,
        };
        let mappings = Arc::new(Mappings { by_path: Mutex::default(), most });
        let capacity =
            Capacity { requests: 1, workers: 1, buffers: 8, buffer_bytes: 8192, cpus: Vec::new() };
        Mapped { local, mappings }.connect(&capacity, Waker::new().unwrap()).unwrap()
    }

    fn read(store: &mut dyn Store, name: &str, offset: u64) -> Completion {
        let action = Action::Read(Transfer { offset, len: 5000, buffer: store.buffers().take() });
        let object = Object::Existing { name: name.as_bytes(), size_hint: 0 };
        store.submit(Request { tag: 0, object, action, then: Then::Close });
        let mut done = Vec::new();
        while done.is_empty() {
            store.poll(NEVER, &mut done).unwrap();
        }
        done.remove(0)
    }

    #[test]
    fn a_file_is_opened_once_while_there_is_room_for_its_mapping() {
        let folder = tempfile::tempdir().unwrap();
        let bytes: Vec<u8> = (0..20_000).map(|at| (at % 251) as u8).collect();
        for name in ["a", "b"] {
            fs::write(folder.path().join(name), &bytes).unwrap();
        }
        let mut store = store(folder.path(), 1);
        for (name, range, opens) in [
            ("a", 7..5007, true),
            ("a", 18_000..20_000, false),
            ("a", 20_000..20_000, false),
            ("b", 0..5000, true),
            ("a", 9..5009, true),
        ] {
            let done = read(&mut *store, name, range.start as u64);
            assert_eq!((done.failure, done.size, done.open_time.is_some()), (None, 20_000, opens));
            assert_eq!(done.buffer.unwrap()[..done.read_bytes as usize], bytes[range]);
        }
        assert!(read(&mut *store, "c", 0).failure.unwrap().is_missing());
    }

    #[test]
    fn a_file_that_is_cut_under_its_mapping_fails_the_read_without_a_signal() {
        let folder = tempfile::tempdir().unwrap();
        let file = fs::File::create(folder.path().join("a")).unwrap();
        file.set_len(100_000).unwrap();
        let mut store = store(folder.path(), 1);
        assert_eq!(read(&mut *store, "a", 0).failure, None);
        file.set_len(10_000).unwrap();
        let failure = read(&mut *store, "a", 50_000).failure;
        assert_eq!(failure, Some(Failure::EndedEarly { at: 50_000 }));
    }
}
