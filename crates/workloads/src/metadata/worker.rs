//! One reactor's part of a phase: it takes the next file or folder whenever it has room.

use super::operation::Operation;
use super::tree::Tree;
use feedbench_core::clock::{NEVER, Nanos};
use feedbench_core::latency::Latencies;
use feedbench_core::{Error, Result};
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::{Action, Buffer, Completion, Object, Request, Tag, Then, Transfer};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// One host's work in one phase.
pub struct Pass {
    pub tree: Tree,
    pub operation: Operation,
    /// True if the files have their second names.
    pub is_renamed: bool,
    /// The numbers of its files, or of the folders that it lists.
    pub items: Range<u64>,
    /// Each file whose number is a multiple of this is left to the probe.
    pub probed_every: Option<u64>,
    /// What stands before a name in a message.
    pub prefix: String,
    pub taken: AtomicU64,
}

impl Pass {
    fn take(&self) -> Option<u64> {
        let numbers = std::iter::repeat_with(|| {
            self.items.start + self.taken.fetch_add(1, Ordering::Relaxed)
        });
        let mut own = numbers.take_while(|&item| item < self.items.end);
        own.find(|item| !self.probed_every.is_some_and(|stride| item.is_multiple_of(stride)))
    }

    pub fn name(&self, item: u64, out: &mut String) {
        match self.operation {
            Operation::List => self.tree.name_folder(self.tree.shape.depth, item, out),
            _ => self.tree.name_file(item, self.is_renamed, out),
        }
    }

    /// Makes the request for one file or folder. `names` is room for the names that it holds.
    pub fn request<'a>(
        &self,
        tag: Tag,
        item: u64,
        [name, new_name]: &'a mut [String; 2],
        take_buffer: impl FnOnce(usize) -> Buffer,
    ) -> Request<'a> {
        let Self { tree, operation, .. } = self;
        self.name(item, name);
        let name = name.as_bytes();
        let len = tree.shape.file_bytes as usize;
        let action = match operation {
            Operation::Create if len > 0 => {
                let mut buffer = take_buffer(len);
                // A store that holds no data has empty buffers.
                buffer.get_mut(..len).into_iter().for_each(|data| tree.contents(item).fill(data));
                Action::Write(Transfer { offset: 0, len, buffer })
            }
            Operation::Create | Operation::Open => Action::Nothing,
            Operation::Stat => Action::Stat,
            Operation::List => Action::List,
            Operation::Rename => {
                tree.name_file(item, true, new_name);
                Action::Rename { to: new_name.as_bytes() }
            }
            Operation::Delete => Action::Delete,
        };
        let object = match operation {
            Operation::Create => Object::New { name, reserve: 0 },
            Operation::List => Object::Existing { name, size_hint: tree.files_in(item) },
            _ => Object::Existing { name, size_hint: len as u64 },
        };
        Request { tag, object, action, then: Then::Close }
    }
}

pub struct Worker {
    pass: Arc<Pass>,
    most_in_flight: usize,
    /// By tag: each request's file or folder, and when it was made.
    requests: Vec<(u64, Nanos)>,
    free_tags: Vec<Tag>,
    names: [String; 2],
    /// When its first operation began, and its last one ended.
    pub began: Nanos,
    pub ended: Nanos,
    pub latencies: Latencies,
}

impl Worker {
    pub fn new(pass: Arc<Pass>, most_in_flight: usize) -> Self {
        Self {
            pass,
            most_in_flight,
            requests: Vec::new(),
            free_tags: Vec::new(),
            names: Default::default(),
            began: NEVER,
            ended: 0,
            latencies: Latencies::default(),
        }
    }

    fn in_flight(&self) -> usize {
        self.requests.len() - self.free_tags.len()
    }

    fn submit(&mut self, io: &mut Io, item: u64) {
        let tag = self.free_tags.pop().unwrap_or_else(|| {
            self.requests.push((0, 0));
            self.requests.len() as Tag - 1
        });
        self.requests[tag as usize] = (item, io.now());
        self.began = self.began.min(io.now());
        let take_buffer = |len| {
            io.spend(len);
            io.take_buffer()
        };
        let request = self.pass.request(tag, item, &mut self.names, take_buffer);
        io.submit(request);
    }
}

impl Task for Worker {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        while self.in_flight() < self.most_in_flight.min(io.capacity()) {
            if !io.has_time() {
                return Ok(Next::NOW);
            }
            match self.pass.take() {
                Some(item) => self.submit(io, item),
                None if self.in_flight() == 0 => return Ok(Next::Done),
                None => break,
            }
        }
        Ok(Next::WHEN_WOKEN)
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        if let Some(failure) = done.failure {
            return Err(failure.explain(&self.name_of(done.tag)));
        }
        let (item, began) = self.requests[done.tag as usize];
        let tree = &self.pass.tree;
        let (found, due, what) = match self.pass.operation {
            Operation::Stat => (done.size, tree.shape.file_bytes, "bytes"),
            Operation::List => (done.entries, tree.files_in(item), "names"),
            _ => (0, 0, ""),
        };
        if found != due {
            return Err(Error::failed(format!(
                "{} shows {found} {what}, and {due} were written; another program changed it, or the storage is not consistent",
                self.name_of(done.tag)
            )));
        }
        self.latencies.record(io.now() - began);
        self.ended = io.now();
        self.free_tags.push(done.tag);
        io.totals().files += if self.pass.operation == Operation::List { done.entries } else { 1 };
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        let mut name = String::new();
        self.pass.name(self.requests[tag as usize].0, &mut name);
        format!("{}{name}", self.pass.prefix)
    }
}
