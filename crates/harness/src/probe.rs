//! Finds out what a filesystem can do by doing it, with small files in a marked folder.

use crate::owned::{self, Expected};
use feedbench_core::payload::{BLOCK_BYTES, Payload, first_difference};
use feedbench_core::{Error, Result};
use feedbench_io::local::{Caching, Engine, Local, Tail};
use feedbench_io::{
    Action, Backend, Capacity, Completion, Object, Operation, Request, Store, Then, Transfer, Waker,
};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const PREFIX: &str = ".feedbench-probe-";
/// Most files end within a block, so the trial file does too.
const TAIL_BYTES: usize = 1000;

/// A kill can leave a trial file in any marked folder.
pub fn recognise(name: &str) -> Option<Expected> {
    name.starts_with(PREFIX).then_some(Expected::Payload)
}

pub(crate) fn fresh_name() -> String {
    format!("{PREFIX}{:016x}", owned::fresh_number())
}

fn payload() -> Payload {
    Payload::new(0, 0)
}

fn delete(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if owned::is_unsupported(&error) => Err(Error::input(format!(
            "cannot delete {}: {error}. feedbench writes only where it can remove its files; \
             for Mountpoint for Amazon S3, mount with --allow-delete",
            path.display()
        ))),
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Operation::Delete.error(path.display(), &error))
        }
        _ => Ok(()),
    }
}

/// Writes, syncs, reads back and deletes a file, with the calls that a run makes. Returns the way
/// of writing an unaligned end that worked.
pub fn try_writing(folder: &Path, caching: Caching) -> Result<Tail> {
    let mut first_failure = None;
    for tail in [Tail::SameDescriptor, Tail::Reopened] {
        let mut trial = Trial::new(folder, caching, tail)?;
        let outcome = trial.write_and_read_back();
        trial.store.close_all();
        let deleted = delete(&trial.path);
        match outcome {
            Ok(()) => return deleted.map(|()| tail).map_err(before_the_work),
            Err(error) => first_failure = first_failure.or(Some(error)),
        }
        if caching == Caching::Buffered {
            break;
        }
    }
    Err(before_the_work(first_failure.expect("the first way was tried")))
}

fn before_the_work(error: Error) -> Error {
    Error::input(error.to_string())
}

struct Trial {
    store: Box<dyn Store>,
    name: String,
    path: PathBuf,
    block_bytes: usize,
}

impl Trial {
    fn new(folder: &Path, caching: Caching, tail: Tail) -> Result<Self> {
        let block_bytes = match caching {
            Caching::Direct { alignment } => alignment,
            Caching::Buffered => BLOCK_BYTES,
        };
        let backend = Local {
            roots: vec![folder.into()],
            engine: Engine::Blocking,
            caching,
            tail,
            evict_on_close: true,
            remote: false,
        };
        let capacity = Capacity {
            requests: 1,
            workers: 1,
            buffers: 3,
            buffer_bytes: 3 * block_bytes,
            cpus: Vec::new(),
        };
        let store = Waker::new().and_then(|waker| backend.connect(&capacity, waker));
        let store = store.map_err(|error| Operation::Open.error(folder.display(), &error))?;
        let name = fresh_name();
        Ok(Self { store, path: folder.join(&name), name, block_bytes })
    }

    fn perform(&mut self, object: Object, action: Action, then: Then) -> Result<Completion> {
        self.store.submit(Request { tag: 0, object, action, then });
        let mut done = Vec::new();
        let polled = self.store.poll(0, &mut done);
        polled.map_err(|error| Operation::Write.error(self.path.display(), &error))?;
        let done = done.pop().expect("the blocking engine completes at once");
        match done.failure {
            Some(failure) => Err(failure.explain(&self.path.to_string_lossy())),
            None => Ok(done),
        }
    }

    fn write(&mut self, offset: usize, len: usize) -> Action<'static> {
        let mut buffer = self.store.buffers().take();
        payload().fill(offset as u64, &mut buffer[..len]);
        Action::Write(Transfer { offset: offset as u64, len, buffer })
    }

    fn write_and_read_back(&mut self) -> Result<()> {
        let name = self.name.clone().into_bytes();
        let block = self.block_bytes;
        let first = self.write(0, block);
        let opened =
            self.perform(Object::New { name: &name, reserve: 0 }, first, Then::KeepOpen)?;
        let file = Object::Open(opened.handle.expect("the file was kept open"));
        let last = self.write(block, block + TAIL_BYTES);
        self.perform(file, last, Then::Commit)?;

        let file = Object::Existing { name: &name, size_hint: 0 };
        let whole = Transfer { offset: 0, len: 3 * block, buffer: self.store.buffers().take() };
        let read = self.perform(file, Action::Read(whole), Then::Close)?;
        let found = &read.buffer.unwrap_or_default()[..read.read_bytes as usize];
        let is_intact = first_difference(0, found, |at, out| payload().fill(at, out)).is_none();
        if found.len() == 2 * block + TAIL_BYTES && is_intact {
            return Ok(());
        }
        Err(Error::failed(format!(
            "{} did not read back as it was written; check the storage",
            self.path.display()
        )))
    }
}

/// What a mounted bucket or an SMB share may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    /// A file that was closed can be opened again and changed in place.
    pub overwrites: bool,
    /// An open file can be used after its name is removed.
    pub has_unnamed_files: bool,
}

impl Abilities {
    pub const ALL: Self = Self { overwrites: true, has_unnamed_files: true };

    pub fn of(folder: &Path) -> Result<Self> {
        let path = folder.join(fresh_name());
        let mut data = vec![0; 2 * BLOCK_BYTES];
        payload().fill(0, &mut data);
        let create = || File::create_new(&path)?.write_all(&data);
        let overwrite = || {
            let file = File::options().read(true).write(true).open(&path)?;
            file.write_all_at(&data[BLOCK_BYTES..], BLOCK_BYTES as u64)?;
            file.sync_all().map(|()| file)
        };
        let opened = create().and_then(|()| match overwrite() {
            Err(error) if owned::is_unsupported(&error) => Ok(None),
            opened => opened.map(Some),
        });
        let deleted = delete(&path);
        let opened = opened.map_err(|error| Operation::Write.error(path.display(), &error));
        let opened = opened.and_then(|file| deleted.map(|()| file)).map_err(before_the_work)?;
        let reads_back = |file: &File| {
            fs::read(crate::targets::target::path_of(file)).is_ok_and(|it| it == data)
        };
        Ok(Self {
            overwrites: opened.is_some(),
            has_unnamed_files: opened.as_ref().is_some_and(reads_back),
        })
    }
}
