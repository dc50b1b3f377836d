//! The reactor task that goes through some lanes.

use super::lanes::{self, Lane};
use super::model::Model;
use feedbench_core::clock::Nanos;
use feedbench_core::units::show_count;
use feedbench_core::{Error, Result};
use feedbench_io::reactor::{Io, Next, Task};
use feedbench_io::stream::{Access, Spec, StreamId, Streams};
use feedbench_io::{BufferPool, Completion, Failure, Tag};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// One load, as all reactors of a host see it.
pub struct Load {
    pub model: Arc<Model>,
    /// What stands before a file's name in a message.
    pub prefix: String,
    /// The awaited lanes that have not ended.
    pub unfinished: AtomicUsize,
    /// No read begins after this long.
    pub time_limit: Nanos,
    /// False on `null://`, where no read touches memory.
    pub moves_data: bool,
}

#[derive(Default)]
struct Position {
    lane: usize,
    part: usize,
    read_bytes: u64,
}

/// How far a lane has come.
#[derive(Clone, Default)]
struct Progress {
    begun_parts: usize,
    open_parts: usize,
    requests: u64,
    /// The one part that has reads left to ask for.
    current: Option<StreamId>,
}

pub struct Reader {
    load: Arc<Load>,
    lanes: Vec<Lane>,
    progress: Vec<Progress>,
    streams: Streams<Position>,
    pub began: Option<Nanos>,
    /// When the first of its lanes had read the headers. Later ones wait behind its tensors.
    pub headers_ended: Option<Nanos>,
    /// When its last awaited lane had read all.
    pub ended: Option<Nanos>,
}

impl Reader {
    pub fn new(load: Arc<Load>, lanes: Vec<Lane>) -> Self {
        Self {
            streams: Streams::new(&load.prefix),
            load,
            progress: vec![Progress::default(); lanes.len()],
            lanes,
            began: None,
            headers_ended: None,
            ended: None,
        }
    }

    /// Queues the lane's next read, or begins its next part if that is due.
    fn go_on(&mut self, io: &Io, lane: usize) {
        let Progress { begun_parts, open_parts, current, .. } = self.progress[lane];
        if let Some(id) = current {
            self.streams.enqueue(id, false);
        } else if let Some(next) = self.lanes[lane].parts.get(begun_parts)
            && (next.overlaps || open_parts == 0)
            && !self.must_stop(io)
        {
            if begun_parts == self.lanes[lane].header_parts {
                self.headers_ended.get_or_insert(io.now());
            }
            self.begin_part(lane, begun_parts);
        }
    }

    fn begin_part(&mut self, lane: usize, nth: usize) {
        let part = &self.lanes[lane].parts[nth];
        let spec = Spec {
            access: Access::OpenReadClose,
            range: part.range.clone(),
            size_hint: self.load.model.shards[part.shard].file_bytes,
            transfer_bytes: part.transfer_bytes,
            depth: self.lanes[lane].depth as usize,
        };
        let name = lanes::name_of(&self.lanes[lane], part, &self.load.model);
        let position = Position { lane, part: nth, read_bytes: 0 };
        let id = self.streams.start(spec, position, |out| out.extend(name.as_bytes()));
        let progress = &mut self.progress[lane];
        progress.begun_parts += 1;
        progress.open_parts += 1;
        progress.current = Some(id);
        self.streams.enqueue(id, false);
    }

    /// Has the kernel clear as much new memory as the real loader's next read would make it. On a fast
    /// storage that limits the loader. The read itself goes to a buffer, so that our memory stays small.
    fn clear_fresh_memory(&mut self, io: &mut Io, id: StreamId) {
        let stream = &self.streams[id];
        let Spec { range, transfer_bytes, .. } = &stream.spec;
        let lane = &mut self.lanes[stream.state.lane];
        let bytes = (range.end - range.start).min(*transfer_bytes).min(lane.fresh_bytes);
        let reads_tensors = stream.is_open() && stream.state.part >= lane.header_parts;
        if bytes > 0 && reads_tensors && self.load.moves_data {
            lane.fresh_bytes -= bytes;
            drop(BufferPool::new(1, bytes as usize));
            io.spend(bytes as usize);
        }
    }

    fn must_stop(&self, io: &Io) -> bool {
        self.load.unfinished.load(Ordering::Relaxed) == 0
            || self.began.is_some_and(|began| io.now() - began > self.load.time_limit)
    }

    fn changed(&self, id: StreamId, size: u64, due: u64) -> Error {
        let [size, due] = [size, due].map(show_count);
        let name = self.streams.describe(id);
        Error::failed(format!(
            "{name} has {size} bytes, and had {due} when the run began; something is changing the model"
        ))
    }
}

impl Task for Reader {
    fn advance(&mut self, io: &mut Io) -> Result<Next> {
        if self.began.is_none() {
            self.began = Some(io.now());
            io.leave_read_bytes_to_the_task();
            (0..self.lanes.len()).for_each(|lane| self.begin_part(lane, 0));
        }
        while io.has_time()
            && self.streams.has_room(io)
            && let Some(id) = self.streams.dequeue()
        {
            if self.must_stop(io) {
                let range = &mut self.streams[id].spec.range;
                range.end = range.start;
            }
            let lane = self.streams[id].state.lane;
            // A close takes the place of the part's last read, and so always has room in its lane.
            let is_full = self.progress[lane].requests >= self.lanes[lane].depth;
            let must_wait = is_full && self.progress[lane].current == Some(id);
            if must_wait || !self.streams[id].can_submit() {
                continue;
            }
            self.clear_fresh_memory(io, id);
            self.streams.read(io, id);
            let progress = &mut self.progress[lane];
            progress.requests += 1;
            let stream = &self.streams[id];
            progress.current.take_if(|&mut it| it == id && stream.spec.range.is_empty());
            self.go_on(io, lane);
        }
        Ok(match self.streams.count() {
            0 => Next::Done,
            _ if self.streams.has_ready(io) => Next::NOW,
            _ => Next::WHEN_WOKEN,
        })
    }

    fn complete(&mut self, io: &mut Io, done: &mut Completion) -> Result<()> {
        let (id, _) = self.streams.complete(done);
        let position = &mut self.streams[id].state;
        let (lane, nth) = (position.lane, position.part);
        self.progress[lane].requests -= 1;
        let Lane { ref parts, is_awaited, .. } = self.lanes[lane];
        let part = &parts[nth];
        let all = u128::from(part.range.end - part.range.start).max(1);
        let share_of = |bytes: u64| (u128::from(bytes) * u128::from(part.share_bytes) / all) as u64;
        let before = position.read_bytes;
        position.read_bytes += done.read_bytes;
        io.totals().read_bytes += share_of(position.read_bytes) - share_of(before);
        let due = self.load.model.shards[part.shard].file_bytes;
        match done.failure {
            Some(Failure::EndedEarly { at }) => return Err(self.changed(id, at, due)),
            None if done.open_time.is_some() && done.size != due => {
                return Err(self.changed(id, done.size, due));
            }
            _ => self.streams.outcome(id, done)?,
        }
        if is_awaited && done.read_bytes > 0 {
            self.ended = Some(io.now());
        }
        if done.handle.is_some() {
            self.streams.enqueue(id, false);
        } else {
            self.streams.release(id);
            io.totals().files += 1;
            self.progress[lane].open_parts -= 1;
        }
        self.go_on(io, lane);
        if is_awaited && self.progress[lane].open_parts == 0 {
            self.load.unfinished.fetch_sub(1, Ordering::Relaxed);
        }
        Ok(())
    }

    fn name_of(&self, tag: Tag) -> String {
        self.streams.name_of(tag)
    }
}
