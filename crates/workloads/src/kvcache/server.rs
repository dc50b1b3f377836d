//! The inference server: a queue by priority, and workers that take each request through its steps.

use super::account::ServerAccount;
use super::cache::{Cache, ObjectId};
use super::conversations::Conversations;
use super::documents::{self, Document};
use super::moves::Worker;
use super::plan::{Configuration, Load, Span};
use super::request::{Request, Rng, Source, Subject};
use feedbench_core::Result;
use feedbench_core::clock::{self, NEVER, Nanos};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

const TRACKED_CONVERSATIONS: usize = 1000;
const CHANCE_OF_PREFIX: f64 = 0.2;
const PREFIX_TOKENS: Span<u64> = Span(5, 9);
const CHANCE_OF_RETRIEVAL: f64 = 0.1;
const TOKENS_PER_DECODE_READ: u32 = 32;
/// The reference's own users do not decode from a context this long. Any other load does.
const UNDECODED_TOKENS: u32 = 10_000;
/// For each class. Beyond it a request is dropped as it arrives, which bounds the memory.
const LONGEST_QUEUE: usize = 250_000;
/// Arrivals, and steps of workers, in one call of `advance`.
const EVENTS_PER_CALL: usize = 256;

/// What a worker waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Idle,
    /// Writing a document's chunk, before the clock starts.
    Ingesting(usize, usize),
    Recalling,
    Replacing,
    Permit,
    Writing,
    Retrieving,
    Decoding,
    Generating,
}

#[derive(Default)]
struct Job {
    stage: Stage,
    request: Request,
    rng: Rng,
    tokens: u64,
    document: Option<usize>,
    own: ObjectId,
    /// The last comes first.
    to_read: Vec<ObjectId>,
    decode_reads: u32,
    has_decoded: bool,
    waited: Nanos,
    waiting_since: Nanos,
    latency: Nanos,
}

pub struct Server {
    pub cache: Cache,
    pub account: ServerAccount,
    configuration: Configuration,
    closed_loop: bool,
    skips_long_contexts: bool,
    source: Box<dyn Source>,
    queues: [VecDeque<Request>; 3],
    jobs: Vec<Job>,
    idle: Vec<Worker>,
    permits: u64,
    waiting_for_permit: VecDeque<Worker>,
    generating: BinaryHeap<Reverse<(Nanos, Worker)>>,
    conversations: Conversations,
    documents: Vec<Document>,
    to_ingest: Vec<(usize, usize)>,
    /// On the reactors' clock; all other times count from it.
    started: Option<Nanos>,
    length: Nanos,
    now: Nanos,
    is_over: bool,
}

impl Server {
    pub fn new(
        configuration: &Configuration,
        load: &Load,
        seed: u64,
        length: Nanos,
        source: Box<dyn Source>,
        cache: Cache,
    ) -> Self {
        let closed_loop = matches!(load, Load::ClosedLoop);
        let workers = configuration.workers() as Worker;
        let documents = documents::draw_all(configuration, seed);
        let chunks = documents.iter().enumerate().flat_map(|(number, document)| {
            (0..document.chunks.len()).map(move |chunk| (number, chunk))
        });
        Self {
            cache,
            account: ServerAccount::default(),
            configuration: configuration.clone(),
            closed_loop,
            skips_long_contexts: matches!(load, Load::OpenLoop)
                && configuration.personas.have_usual_contexts(),
            source,
            queues: Default::default(),
            jobs: (0..workers).map(|_| Job::default()).collect(),
            idle: (0..workers).rev().collect(),
            permits: if configuration.allocations == 0 {
                u64::MAX
            } else {
                configuration.allocations
            },
            waiting_for_permit: VecDeque::new(),
            generating: BinaryHeap::new(),
            conversations: Conversations::new(if closed_loop {
                usize::MAX
            } else {
                TRACKED_CONVERSATIONS
            }),
            to_ingest: chunks.rev().collect(),
            documents,
            started: None,
            length,
            now: 0,
            is_over: false,
        }
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// How long the clock has run.
    pub fn elapsed(&self) -> Nanos {
        self.now
    }

    /// Whether the trial's time ran out before `time`.
    pub fn is_late(&self, time: Nanos) -> bool {
        self.is_over || self.started.is_some_and(|started| time > started + self.length)
    }

    /// Does what is due by `time`, and returns when more will be.
    pub fn advance(&mut self, time: Nanos) -> Result<Nanos> {
        if self.started.is_none() && !self.ingest() {
            return Ok(NEVER);
        }
        let started = *self.started.get_or_insert(time);
        self.now = time.saturating_sub(started).clamp(self.now, self.length);
        for _ in 0..EVENTS_PER_CALL {
            if self.next_arrival() > self.now {
                break;
            }
            self.admit()?;
        }
        let busy = (0..EVENTS_PER_CALL).all(|_| self.step());
        let drained = self.source.is_exhausted() && self.idle.len() == self.jobs.len() && !busy;
        if self.now == self.length || drained {
            self.stop(time)?;
            return Ok(NEVER);
        }
        let generated = self.generating.peek().map_or(NEVER, |next| next.0.0);
        Ok(started
            + if busy { self.now } else { self.next_arrival().min(generated).min(self.length) })
    }

    /// Returns whether all documents are in the cache.
    fn ingest(&mut self) -> bool {
        loop {
            while self.permits > 0
                && let (Some(&worker), Some(&(document, chunk))) =
                    (self.idle.last(), self.to_ingest.last())
            {
                (_, _, self.permits) = (self.idle.pop(), self.to_ingest.pop(), self.permits - 1);
                self.jobs[worker as usize].stage = Stage::Ingesting(document, chunk);
                let tokens = self.documents[document].chunks[chunk].tokens;
                self.cache.create(worker, self.configuration.object_bytes(tokens));
            }
            let Some((worker, object)) = self.cache.next_answer() else { break };
            self.answered(worker, object);
        }
        let whole = self.idle.len() == self.jobs.len();
        if whole {
            self.cache.restart_account();
        }
        whole
    }

    fn next_arrival(&self) -> Nanos {
        if self.source.is_paced() || self.source.is_exhausted() {
            return self.source.due();
        }
        // Enough of a backlog that no worker idles, and that priorities matter.
        let queued: usize = self.queues.iter().map(VecDeque::len).sum();
        if queued < self.jobs.len() { self.now } else { NEVER }
    }

    fn admit(&mut self) -> Result<()> {
        let request = Request { arrived: self.next_arrival(), ..self.source.take()? };
        self.account.offered_tokens += u64::from(request.output_tokens);
        if let Subject::Turn { conversation, first } = request.subject {
            self.conversations.hear(conversation, first);
        }
        match &mut self.queues[request.qos as usize] {
            queue if queue.len() < LONGEST_QUEUE => queue.push_back(request),
            _ => self.drop_request(&request, self.length - request.arrived),
        }
        Ok(())
    }

    fn drop_request(&mut self, request: &Request, age: Nanos) {
        let class = &mut self.account.classes[request.qos as usize];
        class.dropped += 1;
        class.latency.record(age);
        self.account.wait.record(age);
    }

    /// Takes one worker a step further, if any can go on.
    fn step(&mut self) -> bool {
        if let Some((worker, object)) = self.cache.next_answer() {
            self.answered(worker, object);
        } else if let Some(&Reverse((_, worker))) =
            self.generating.peek().filter(|next| next.0.0 <= self.now)
        {
            self.generating.pop();
            self.complete(worker);
        } else if let Some(&worker) = self.idle.last()
            && let Some(request) = self.queues.iter_mut().find_map(VecDeque::pop_front)
        {
            self.idle.pop();
            self.take_up(worker, request);
        } else {
            return false;
        }
        true
    }

    fn take_up(&mut self, worker: Worker, request: Request) {
        let job = &mut self.jobs[worker as usize];
        job.request = request;
        job.rng = Rng(request.seed);
        job.document = None;
        job.tokens = request.context_tokens.into();
        job.own = ObjectId::default();
        job.waited = self.now - request.arrived;
        job.has_decoded = false;
        let batches = request.output_tokens.div_ceil(TOKENS_PER_DECODE_READ).max(1);
        job.decode_reads = match request.context_tokens {
            _ if self.closed_loop => batches,
            UNDECODED_TOKENS.. if self.skips_long_contexts => 0,
            _ => 1 + batches,
        };
        let follows = matches!(request.subject, Subject::Turn { first: false, .. });
        if request.subject == Subject::Document {
            let number = Span(0, self.documents.len() as u64 - 1).draw(job.rng.bits()) as usize;
            let document = &self.documents[number];
            job.tokens = document.retrieve(&mut job.rng).map(|chunk| chunk.tokens).sum();
            job.document = Some(number);
            job.own = document.retrieved;
        }
        // A system prompt's state is shared, so it is no part of the object.
        if self.configuration.prefix_cache && job.rng.chance(CHANCE_OF_PREFIX) {
            job.tokens = job.tokens.saturating_sub(PREFIX_TOKENS.draw(job.rng.bits())).max(1);
            self.account.prefix_hits += 1;
        }
        if let (Subject::Turn { conversation, .. }, true) = (request.subject, follows)
            && let Some(turns) = self.conversations.turns(conversation)
        {
            if self.closed_loop {
                job.own = turns.last().copied().unwrap_or_default();
            }
            job.to_read.extend(turns.iter().rev());
            turns.retain(|&turn| !self.closed_loop && self.cache.contains(turn));
        }
        self.recall(worker);
    }

    fn answered(&mut self, worker: Worker, object: Option<ObjectId>) {
        let job = &mut self.jobs[worker as usize];
        if job.stage == Stage::Decoding && object.is_none() && job.document.is_none() {
            let forgone = if job.has_decoded { 0 } else { job.decode_reads };
            self.account.skipped_reads += 1 + u64::from(forgone);
        }
        match job.stage {
            Stage::Ingesting(document, chunk) => {
                self.documents[document].chunks[chunk].object = object.unwrap_or_default();
                job.stage = Stage::Idle;
                self.permits += 1;
                self.idle.push(worker);
            }
            Stage::Recalling => {
                self.account.history_reads += u64::from(object.is_some());
                self.recall(worker);
            }
            Stage::Replacing => self.write(worker),
            Stage::Writing => self.written(worker, object.unwrap_or_default()),
            Stage::Retrieving => {
                self.account.retrieval_reads += u64::from(object.is_some());
                self.retrieve(worker);
            }
            // As in the reference, an object that is gone by its first read is made again.
            Stage::Decoding
                if !std::mem::replace(&mut job.has_decoded, true) && object.is_none() =>
            {
                self.write(worker);
            }
            Stage::Decoding => self.decode(worker),
            Stage::Idle | Stage::Permit | Stage::Generating => {
                unreachable!("it asked the cache nothing")
            }
        }
    }

    /// Starts the worker's next read, if it has one.
    fn read_next(&mut self, worker: Worker, stage: Stage) -> bool {
        let job = &mut self.jobs[worker as usize];
        job.stage = stage;
        job.to_read.pop().map(|object| self.cache.read(worker, object)).is_some()
    }

    fn recall(&mut self, worker: Worker) {
        if self.read_next(worker, Stage::Recalling) {
            return;
        }
        let job = &mut self.jobs[worker as usize];
        if job.document.is_some() {
            self.choose_chunks(worker);
        } else if self.cache.contains(job.own) {
            job.stage = Stage::Replacing;
            self.cache.discard(worker, job.own);
        } else {
            self.write(worker);
        }
    }

    fn write(&mut self, worker: Worker) {
        let job = &mut self.jobs[worker as usize];
        if self.permits == 0 {
            job.stage = Stage::Permit;
            job.waiting_since = self.now;
            return self.waiting_for_permit.push_back(worker);
        }
        job.stage = Stage::Writing;
        self.permits -= 1;
        self.cache.create(worker, self.configuration.object_bytes(job.tokens));
    }

    fn written(&mut self, worker: Worker, object: ObjectId) {
        self.permits += 1;
        if let Some(next) = self.waiting_for_permit.pop_front() {
            let job = &mut self.jobs[next as usize];
            job.waited += self.now - job.waiting_since;
            self.write(next);
        }
        let job = &mut self.jobs[worker as usize];
        job.own = object;
        if let Some(document) = job.document {
            self.documents[document].retrieved = object;
        } else if let Subject::Turn { conversation, .. } = job.request.subject
            && let Some(turns) = self.conversations.turns(conversation)
        {
            turns.push(object);
        }
        if job.has_decoded { self.generate(worker) } else { self.choose_chunks(worker) }
    }

    fn choose_chunks(&mut self, worker: Worker) {
        let job = &mut self.jobs[worker as usize];
        if !self.documents.is_empty() && job.rng.chance(CHANCE_OF_RETRIEVAL) {
            let number = Span(0, self.documents.len() as u64 - 1).draw(job.rng.bits());
            let chunks = self.documents[number as usize].retrieve(&mut job.rng);
            job.to_read.extend(chunks.map(|chunk| chunk.object));
        }
        self.retrieve(worker);
    }

    fn retrieve(&mut self, worker: Worker) {
        if !self.read_next(worker, Stage::Retrieving) {
            self.decode(worker);
        }
    }

    fn decode(&mut self, worker: Worker) {
        let job = &mut self.jobs[worker as usize];
        if job.decode_reads == 0 {
            return self.generate(worker);
        }
        (job.stage, job.decode_reads) = (Stage::Decoding, job.decode_reads - 1);
        self.cache.read(worker, job.own);
    }

    fn generate(&mut self, worker: Worker) {
        let job = &mut self.jobs[worker as usize];
        (job.stage, job.latency) = (Stage::Generating, self.now - job.request.arrived);
        let seconds = f64::from(job.request.output_tokens) * self.configuration.seconds_per_token;
        match clock::from_seconds(seconds) {
            0 => self.complete(worker),
            time => self.generating.push(Reverse((self.now + time, worker))),
        }
    }

    fn complete(&mut self, worker: Worker) {
        let job = &mut self.jobs[worker as usize];
        let class = &mut self.account.classes[job.request.qos as usize];
        class.completed += 1;
        class.within_target += u64::from(job.latency <= job.request.qos.target());
        class.latency.record(job.latency);
        self.account.wait.record(job.waited);
        self.account.tokens += u64::from(job.request.output_tokens);
        self.source.replied(&job.request, self.now);
        job.stage = Stage::Idle;
        self.idle.push(worker);
    }

    /// Stops the clock, and counts what was not served.
    pub fn stop(&mut self, time: Nanos) -> Result<()> {
        let (false, Some(started)) = (std::mem::replace(&mut self.is_over, true), self.started)
        else {
            return Ok(());
        };
        self.now = time.saturating_sub(started).clamp(self.now, self.length);
        // A client that fell behind still owes these, unless there is no end to them.
        for _ in 0..if self.source.is_paced() { LONGEST_QUEUE } else { 0 } {
            if self.source.due() > self.now {
                break;
            }
            self.admit()?;
        }
        for request in std::mem::take(&mut self.queues).iter().flatten() {
            self.drop_request(request, self.now - request.arrived);
        }
        for job in &self.jobs {
            let (latency, waiting) = match job.stage {
                Stage::Idle | Stage::Ingesting(..) => continue,
                Stage::Generating => (job.latency, 0),
                Stage::Permit => (self.now - job.request.arrived, self.now - job.waiting_since),
                _ => (self.now - job.request.arrived, 0),
            };
            let class = &mut self.account.classes[job.request.qos as usize];
            class.unfinished += 1;
            class.latency.record(latency);
            self.account.wait.record(job.waited + waiting);
        }
        Ok(())
    }
}
