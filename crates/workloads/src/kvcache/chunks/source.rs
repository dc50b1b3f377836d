//! Requests as lists of chunks, from a trace or from generated sessions, made on a thread of their own.

use super::plan::Setup;
use super::{sessions, traces};
use feedbench_core::{Error, Result, seed};
use feedbench_host::limits;
use std::sync::mpsc;

const BATCH: usize = 128;
const BATCHES_AHEAD: usize = 8;

/// A prompt as a trace has it: a hash for each block of its tokens.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub seconds: f64,
    pub tokens: u64,
    pub block_tokens: u64,
    /// Prompts share blocks only if they have the same scope.
    pub scope: u64,
    pub hashes: Vec<u64>,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Since the first request, before any speed-up.
    pub seconds: f64,
    pub tokens: u64,
    /// Each stands for all tokens up to its end, so two requests share only a prefix of them.
    pub chunks: Vec<u64>,
}

impl Prompt {
    /// A chunk goes by the block that holds its last token. A last one that is not full counts as whole.
    pub fn into_request(mut self, chunk_tokens: u64) -> Request {
        // Some traces hash each block by itself, so the hashes are chained.
        let mut prefix = seed::mix(self.scope);
        for hash in &mut self.hashes {
            prefix = seed::derive(prefix, *hash);
            *hash = prefix;
        }
        let hashed = self.tokens.min(self.hashes.len() as u64 * self.block_tokens);
        let chunk = |place: u64| {
            let last_token = ((place + 1) * chunk_tokens).min(hashed) - 1;
            seed::mix(self.hashes[(last_token / self.block_tokens) as usize].wrapping_add(place))
        };
        let chunks = (0..hashed.div_ceil(chunk_tokens)).map(chunk).collect();
        Request { seconds: self.seconds, tokens: self.tokens, chunks }
    }
}

/// Takes the next prompt. An error ends the source.
pub type Sink<'a> = &'a mut dyn FnMut(Prompt) -> Result<()>;

/// A trace goes round as often as the plan says, each time with prompts that the cache has not seen.
fn produce(setup: &Setup, sink: Sink) -> Result<()> {
    let load = &setup.load;
    if let Some(kind) = load.sessions {
        return sessions::generate(kind, load.seed, sink);
    }
    let mut start = 0.0;
    for cycle in (0..).take_while(|&cycle| load.cycles == 0 || cycle < load.cycles) {
        let mut span = (0.0, 0u64);
        traces::read(load, &mut |prompt| {
            span = (prompt.seconds, span.1 + 1);
            sink(Prompt {
                seconds: start + prompt.seconds,
                scope: seed::derive(cycle, prompt.scope),
                ..prompt
            })
        })?;
        if span.1 == 0 {
            return Err(Error::input("the trace has no request to replay"));
        }
        start += span.0 + span.0 / span.1 as f64;
    }
    Ok(())
}

pub type Source = Box<dyn Iterator<Item = Result<Request>> + Send>;

/// The thread ends once the source is dropped.
pub fn start(setup: &Setup) -> Result<Source> {
    let (sender, receiver) = mpsc::sync_channel(BATCHES_AHEAD);
    let setup = setup.clone();
    let work = move || {
        let mut batch = Vec::new();
        let outcome = produce(&setup, &mut |prompt| {
            batch.push(Ok(prompt.into_request(setup.chunk_tokens)));
            if batch.len() < BATCH {
                return Ok(());
            }
            sender.send(std::mem::take(&mut batch)).map_err(|_| Error::interrupted())
        });
        batch.extend(outcome.err().map(Err));
        let _ = sender.send(batch);
    };
    let thread = std::thread::Builder::new().name("requests".into()).spawn(work);
    thread.map_err(|error| Error::failed(limits::no_thread(error).to_string()))?;
    Ok(Box::new(receiver.into_iter().flatten()))
}

/// The requests of one file, for the fuzz target.
pub fn requests_of(path: &std::path::Path, chunk_tokens: u64) -> Result<Vec<Request>> {
    let mut all = Vec::new();
    traces::read_files(&[path.into()], None, None, &mut |prompt| {
        all.push(prompt.into_request(chunk_tokens));
        Ok(())
    })?;
    Ok(all)
}
