//! The plans of a cache in an engine's layout.

use super::layout::Layout;
use crate::kvcache::plan::{Architecture, Capacity};
use feedbench_core::units::{GIB, KIB, show_size};
use feedbench_core::{Error, Result};
use feedbench_plan::Storage;
use feedbench_plan::names::named;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A file is moved in one call, as the engines do, and no buffer is larger.
const LARGEST_FILE_BYTES: u64 = GIB;

named!("kind of session", Sessions {
    Chat = "chat",
    Agent = "agent",
});

/// Where requests come from, and how fast.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    /// Files, or folders of them. Without any, sessions are generated.
    #[serde(serialize_with = "feedbench_plan::storage::serialize_paths")]
    pub traces: Vec<PathBuf>,
    pub sessions: Option<Sessions>,
    /// The tokens that one hash of a trace stands for, if not its format's usual number.
    pub block_tokens: Option<u64>,
    /// The coding agents' conversations that go on at one time, if not the usual number.
    pub conversations: Option<u64>,
    /// Divides the gaps between requests; 0 is no waits.
    pub speedup: f64,
    /// Takes the place of the speed-up. The gaps keep their proportions.
    pub requests_per_second: Option<f64>,
    /// 0 repeats a trace until the time is up.
    pub cycles: u64,
    pub seed: u64,
}

/// What `datasize` and `run` have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub layout: Layout,
    pub model: String,
    pub architecture: Architecture,
    pub scale: f64,
    pub chunk_tokens: u64,
    pub tensor_parallel: u64,
    /// Of each host.
    pub memory_bytes: u64,
    pub capacity: Option<Capacity>,
    pub load: Load,
}

impl Setup {
    pub fn files_per_chunk(&self) -> u64 {
        let is_shared = self.architecture.latent_dim > 0 && self.layout.shares_latents();
        if is_shared { 1 } else { self.tensor_parallel }
    }

    /// Ranks divide the KV heads, and where they outnumber those, several keep the same one.
    pub fn file_bytes(&self) -> u64 {
        let architecture = &self.architecture;
        let parts = if architecture.latent_dim > 0 {
            1
        } else {
            self.tensor_parallel.min(architecture.kv_heads)
        };
        let whole = self.chunk_tokens * architecture.bytes_per_token() / parts;
        if self.scale == 1.0 {
            whole
        } else {
            ((whole as f64 * self.scale).ceil() as u64).next_multiple_of(4 * KIB)
        }
    }

    pub fn chunk_bytes(&self) -> u64 {
        self.file_bytes() * self.files_per_chunk()
    }

    pub fn memory_chunks(&self) -> u64 {
        self.memory_bytes / self.chunk_bytes()
    }

    pub fn check(&self) -> Result<()> {
        let Architecture { kv_heads, latent_dim, .. } = self.architecture;
        let ranks = self.tensor_parallel;
        if latent_dim == 0 && !kv_heads.is_multiple_of(ranks) && !ranks.is_multiple_of(kv_heads) {
            return Err(Error::input(format!(
                "--tensor-parallel {ranks} does not fit the {kv_heads} KV heads of {}; give a divisor or a multiple",
                self.model
            )));
        }
        if self.file_bytes() > LARGEST_FILE_BYTES {
            let [size, most] =
                [self.file_bytes(), LARGEST_FILE_BYTES].map(|it| show_size(it as f64));
            return Err(Error::input(format!(
                "a chunk's file would have {size}, and {most} is the most; lower --chunk-tokens"
            )));
        }
        Ok(())
    }

    /// Returns how many chunks fit so many bytes, which must be more than the memory tier holds.
    pub fn chunks_within(&self, bytes: u64) -> Result<u64> {
        let chunks = bytes / self.chunk_bytes();
        if chunks > self.memory_chunks() {
            return Ok(chunks);
        }
        let [capacity, chunk, memory] =
            [bytes, self.chunk_bytes(), self.memory_bytes].map(|it| show_size(it as f64));
        Err(Error::input(format!(
            "the storage may hold {capacity}, which must be a chunk of {chunk} more than the memory tier's \
             {memory}; raise --storage-capacity, or shrink the chunks with --scale"
        )))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Datasize {
    #[serde(flatten)]
    pub setup: Setup,
    /// Only the requests that arrive within this time count.
    pub duration_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    #[serde(flatten)]
    pub setup: Setup,
    pub trial_seconds: f64,
    /// Of each rank, for reading and as many again for writing.
    pub threads: u64,
    /// How fast the engine would compute a prefix again.
    pub prefill_tokens_per_second: f64,
    /// With it, the run searches for the most requests a second whose loads meet it.
    pub target_p95_seconds: Option<f64>,
    pub verify: bool,
    pub storage: Storage,
}
