//! How each engine names its files, and which calls it makes for them.

use super::plan::Setup;
use feedbench_core::seed;
use feedbench_harness::owned::Expected;
use feedbench_plan::IoMode;
use feedbench_plan::names::named;
use std::fmt::Write;

named!("layout", Layout {
    Lmcache = "lmcache",
    Vllm = "vllm",
    Sglang = "sglang",
});

impl Layout {
    /// SGLang's own default is one token, with which nobody keeps pages on a storage.
    pub fn chunk_tokens(self) -> u64 {
        if self == Self::Lmcache { 256 } else { 64 }
    }

    /// Of each rank, for reading and as many again for writing.
    pub fn threads(self) -> u64 {
        match self {
            Self::Lmcache => 4,
            Self::Vllm => 16,
            Self::Sglang => 1,
        }
    }

    pub fn io_mode(self) -> IoMode {
        if self == Self::Vllm { IoMode::Direct } else { IoMode::Buffered }
    }

    /// With latent attention all ranks have the same chunk. Returns true if it is then kept once.
    pub fn shares_latents(self) -> bool {
        self != Self::Vllm
    }
}

/// A layout on one storage.
#[derive(Clone, Debug)]
pub struct Naming {
    layout: Layout,
    /// Under the data directory; ends in a slash.
    folder: String,
    model: String,
    datatype: &'static str,
    ranks: u64,
    files_per_chunk: u64,
    /// LMCache's back end for a local disk keeps its index in memory, so hosts that share a cache
    /// use its `fs` connector.
    is_local_disk: bool,
    is_bucket: bool,
}

impl Naming {
    pub fn new(setup: &Setup, folder: &str, is_shared: bool, is_bucket: bool) -> Self {
        Self {
            layout: setup.layout,
            folder: format!("{folder}/"),
            model: setup.model.clone(),
            datatype: match setup.architecture.value_bytes {
                1 => "uint8",
                2 => "bfloat16",
                4 => "float",
                _ => "double",
            },
            ranks: setup.tensor_parallel,
            files_per_chunk: setup.files_per_chunk(),
            is_local_disk: setup.layout == Layout::Lmcache && !is_shared,
            is_bucket,
        }
    }

    /// How many of a chunk's files a lookup asks the storage for. vLLM's scheduler asks for all ranks.
    pub fn lookups_per_chunk(&self) -> u64 {
        match self.layout {
            _ if self.is_local_disk => 0,
            Layout::Vllm => 1,
            _ => self.files_per_chunk,
        }
    }

    pub fn tests_before_writing(&self) -> bool {
        self.layout != Layout::Lmcache
    }

    /// An object appears whole, and so needs no other name while it is written.
    pub fn renames(&self) -> bool {
        !self.is_local_disk && !self.is_bucket
    }

    /// How many levels of folders a write may have to make.
    pub fn levels(&self) -> usize {
        if self.layout == Layout::Vllm && !self.is_bucket { 3 } else { 0 }
    }

    /// Replaces `out` with the name of a rank's file of a chunk.
    pub fn file(&self, chunk: u64, rank: u64, out: &mut String) {
        let Self { folder, model, ranks, datatype, .. } = self;
        // These engines name a chunk by 256 bits.
        let long = |out: &mut String| {
            let more = (0..3).map(|word| seed::derive(chunk, word));
            std::iter::once(chunk).chain(more).try_for_each(|word| write!(out, "{word:016x}"))
        };
        folder.clone_into(out);
        let _ = match self.layout {
            Layout::Lmcache => {
                let ending = if self.is_local_disk { "pt" } else { "data" };
                write!(out, "{model}@{ranks}@{rank}@{chunk:x}@{datatype}.{ending}")
            }
            Layout::Vllm => {
                let digest = seed::derive_from_text(*ranks, model) >> 16;
                let [outer, inner] = [chunk >> 52, chunk >> 44 & 0xff];
                let _ = write!(out, "{model}_{digest:012x}_r{rank}/{outer:03x}/{inner:02x}_g0/");
                long(out).and_then(|()| write!(out, ".bin"))
            }
            Layout::Sglang if self.files_per_chunk < *ranks => {
                long(out).and_then(|()| write!(out, "_{model}.bin"))
            }
            Layout::Sglang => long(out).and_then(|()| write!(out, "_{model}_{rank}_{ranks}.bin")),
        };
    }

    /// Turns a file's name into the one under which this writer writes it.
    pub fn make_temporary(&self, writer: u64, name: &mut String) {
        let _ = write!(name, "_{writer}.tmp");
    }
}

/// What a run makes under a name in its marked folder.
pub fn recognise(name: &str) -> Option<Expected> {
    if [".pt", ".data", ".bin", ".tmp"].iter().any(|ending| name.ends_with(ending)) {
        return Some(Expected::Payload);
    }
    let is_hex = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut parts = name.split('/');
    let (_, rank) = parts.next()?.rsplit_once("_r")?;
    (is_hex(rank) && parts.all(|part| is_hex(part.trim_end_matches("_g0"))))
        .then_some(Expected::Folder)
}
