//! The loaders, and what turns each on in the inference servers.

use feedbench_plan::names::named;

named!("loader", Loader {
    Mmap = "mmap",
    Prefetch = "prefetch",
    Eager = "eager",
    Streamer = "streamer",
    Direct = "direct",
});

impl Loader {
    pub const EVERY: [Self; 5] =
        [Self::Mmap, Self::Prefetch, Self::Eager, Self::Streamer, Self::Direct];

    /// Returns true if its ranks take their tensors out of mappings.
    pub fn maps(self) -> bool {
        matches!(self, Self::Mmap | Self::Prefetch)
    }

    /// Returns true if it reads by direct I/O where the filesystem has that.
    pub fn bypasses_cache(self) -> bool {
        matches!(self, Self::Streamer | Self::Direct)
    }

    /// Why it cannot load from such a place or such files, if it cannot.
    pub fn hindrance(self, is_bucket: bool, is_gguf: bool) -> Option<&'static str> {
        match self {
            Self::Mmap | Self::Prefetch | Self::Eager if is_bucket => Some("needs a filesystem"),
            Self::Prefetch | Self::Eager | Self::Streamer if is_gguf => {
                Some("reads only safetensors")
            }
            _ => None,
        }
    }

    /// The arguments of vLLM and of SGLang. No server has `direct`.
    pub fn arguments(self, ranks: u64, concurrency: Option<u64>) -> Option<[String; 2]> {
        let both = match self {
            // vLLM would otherwise turn prefetching on by itself on NFS and Lustre.
            Self::Mmap => ["--safetensors-load-strategy lazy", "no flag: it is the default"],
            Self::Prefetch => {
                ["--safetensors-load-strategy prefetch", "--weight-loader-prefetch-checkpoints"]
            }
            Self::Eager => ["--safetensors-load-strategy eager", "--weight-loader-disable-mmap"],
            Self::Streamer => {
                let mut extra = Vec::new();
                extra.extend(concurrency.map(|count| format!("\"concurrency\":{count}")));
                extra.extend((ranks > 1).then(|| "\"distributed\":true".into()));
                let mut words = "--load-format runai_streamer".to_string();
                if !extra.is_empty() {
                    words += &format!(" --model-loader-extra-config '{{{}}}'", extra.join(","));
                }
                return Some([words.clone(), words]);
            }
            Self::Direct => return None,
        };
        Some(both.map(String::from))
    }
}
