//! The reactor task that walks many queries through the index at once.

use super::engine::Steps;
use feedbench_core::clock::Nanos;
use feedbench_core::{Error, Result};
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::{Action, Completion, Handle, Object, Request, Slab, Tag, Then, Transfer};
use feedbench_vectors::index::{Index, NodeCache};
use feedbench_vectors::query_run::{QueryRun, QueryStats};
use feedbench_vectors::walk::Walk;
use std::collections::VecDeque;
use std::sync::Arc;

/// What a byte of a code, and a value of a query, cost beside a byte of payload.
const LOOKUP_COST: usize = 8;
const TABLE_COST: usize = 1024;

/// What all searchers share.
pub struct Setting {
    pub index: Index,
    pub cache: NodeCache,
    /// All nodes, for an engine whose reads bring no data.
    pub image: Option<NodeCache>,
    /// Of the index, under the data directory.
    pub name: String,
    /// What stands before that in a message.
    pub prefix: String,
    pub file_bytes: u64,
    /// A multiple of this holds a whole node, and direct I/O can read it.
    pub block_bytes: u64,
    pub beam_width: usize,
}

#[derive(Default)]
struct Query {
    walk: Walk,
    /// `None` between two queries.
    number: Option<usize>,
    vector: Vec<f32>,
    began: Nanos,
    reads_out: usize,
    slowest_read: Nanos,
}

pub struct Searcher {
    setting: Arc<Setting>,
    query_run: Arc<QueryRun>,
    queries: Vec<Query>,
    /// Those with no read out.
    ready: VecDeque<usize>,
    retired: usize,
    /// The query and node of each read.
    requests: Slab<(usize, u32)>,
    beam: Vec<u32>,
    file: Option<Handle>,
    is_opening: bool,
    pub query_stats: QueryStats,
    pub steps: Steps,
}

impl Searcher {
    pub fn new(setting: Arc<Setting>, query_run: Arc<QueryRun>, queries: usize) -> Self {
        Self {
            setting,
            query_run,
            queries: (0..queries).map(|_| Query::default()).collect(),
            ready: VecDeque::new(),
            retired: 0,
            requests: Slab::default(),
            beam: Vec::new(),
            file: None,
            is_opening: false,
            query_stats: QueryStats::default(),
            steps: Steps::default(),
        }
    }

    /// Starts a query's next hop, or ends it and starts another.
    fn step(&mut self, io: &mut Io, slot: usize, file: Handle) -> Result<()> {
        let Setting { index, cache, block_bytes, beam_width, .. } = &*self.setting;
        let query_run = &self.query_run;
        let query = &mut self.queries[slot];
        if query.number.is_none() {
            query.number = query_run.next(io.exact_time());
            if let Some(number) = query.number {
                query_run.write_query(number, &mut query.vector);
                // Making a query is no part of answering it.
                query.began = io.exact_time();
                query.walk.begin(index, &query.vector, query_run.list_size, query_run.top_k);
                io.spend(TABLE_COST * index.dimension);
            }
        }
        let Some(number) = query.number else {
            self.retired += 1;
            return Ok(());
        };
        io.spend(LOOKUP_COST * query.walk.next_beam(index, *beam_width, &mut self.beam));
        if self.beam.is_empty() {
            let nearest = query.walk.nearest();
            query_run.check_distances(number, nearest)?;
            query_run.answer(
                &mut self.query_stats,
                number,
                [query.began, io.exact_time()],
                nearest.iter().map(|near| near.1),
            );
            query.number = None;
        }
        self.steps.hops += u64::from(!self.beam.is_empty());
        for &id in &self.beam {
            if let Some(node) = cache.get(id) {
                query.walk.visit(index, &query.vector, id, node)?;
                self.steps.cache_hits += 1;
                io.spend(node.len());
                continue;
            }
            let start = index.offset_of(id);
            let offset = start - start % block_bytes;
            let len = (start + index.node_bytes as u64).next_multiple_of(*block_bytes) - offset;
            let tag = self.requests.acquire();
            self.requests[tag] = (slot, id);
            query.reads_out += 1;
            let action =
                Action::Read(Transfer { offset, len: len as usize, buffer: io.take_buffer() });
            io.submit(Request { tag, object: Object::Open(file), action, then: Then::KeepOpen });
        }
        if query.reads_out == 0 {
            self.ready.push_back(slot);
        }
        Ok(())
    }
}

impl Task for Searcher {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        let Some(file) = self.file else {
            if !std::mem::replace(&mut self.is_opening, true) {
                let object = Object::Existing {
                    name: self.setting.name.as_bytes(),
                    size_hint: self.setting.file_bytes,
                };
                io.submit(Request {
                    tag: 0,
                    object,
                    action: Action::Nothing,
                    then: Then::KeepOpen,
                });
            }
            return Ok(Next::WHEN_WOKEN);
        };
        // At least one step a turn, however many completions there were.
        while let Some(slot) = self.ready.pop_front() {
            self.step(io, slot, file)?;
            if !io.has_time() {
                break;
            }
        }
        Ok(match self.ready.is_empty() {
            true if self.retired == self.queries.len() => Next::Done,
            true => Next::WHEN_WOKEN,
            false => Next::NOW,
        })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        if let Some(failure) = done.failure {
            return Err(failure.explain(&self.name_of(done.tag)));
        }
        let Some(buffer) = &done.buffer else {
            self.file = done.handle;
            self.ready.extend(0..self.queries.len());
            return Ok(());
        };
        let Setting { index, image, block_bytes, .. } = &*self.setting;
        let (slot, id) = self.requests[done.tag];
        self.requests.release(done.tag);
        let start = (index.offset_of(id) % block_bytes) as usize;
        if (done.read_bytes as usize) < start + index.node_bytes {
            return Err(Error::failed(format!(
                "{} is truncated: it ends before node {id}",
                self.name_of(done.tag)
            )));
        }
        let node = image.as_ref().and_then(|all| all.get(id)).unwrap_or_else(|| &buffer[start..]);
        let query = &mut self.queries[slot];
        query.walk.visit(index, &query.vector, id, node)?;
        io.spend(index.node_bytes);
        query.slowest_read = query.slowest_read.max(done.transfer_time.unwrap_or(0));
        query.reads_out -= 1;
        if query.reads_out == 0 {
            self.steps.storage_wait += std::mem::take(&mut query.slowest_read);
            self.ready.push_back(slot);
        }
        Ok(())
    }

    fn name_of(&self, _: Tag) -> String {
        format!("{}{}", self.setting.prefix, self.setting.name)
    }
}
