//! The metrics of `quick`, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`quick`" {
        RETINANET_DATASET_BYTES = "retinanet_dataset_bytes", Bytes, Neither, "The size of the RetinaNet dataset that was written.";
        UNET3D_DATASET_BYTES = "unet3d_dataset_bytes", Bytes, Neither, "The size of the Unet3D dataset that was written.";
        CHECKPOINT_BYTES = "checkpoint_bytes", Bytes, Neither, "The size of the small checkpoint that was written.";
        CHECKPOINT_EXTRAPOLATED_SECONDS = "checkpoint_extrapolated_seconds", Seconds, Lower, "The stall that a whole 8B checkpoint would cause at the rate measured for the small checkpoint.";
        WEIGHTS_MMAP_SECONDS = "weights_mmap_seconds", Seconds, Lower, "The time that loading Llama 3 70B with mmap would take at the rate measured for a small model.";
        WEIGHTS_STREAMER_SECONDS = "weights_streamer_seconds", Seconds, Lower, "The time that loading Llama 3 70B with the streamer would take at the rate measured for a small model.";
        KVCACHE_SCALE = "kvcache_scale", Number, Neither, "The factor by which the KV cache's objects were shrunk.";
        KVCACHE_EXTRAPOLATED_TOKENS_PER_SECOND = "kvcache_extrapolated_tokens_per_second", PerSecond, Higher, "The tokens per second of the trial with small objects, multiplied by `kvcache_scale`.";
    }
}

// The record has the other workloads' own metrics behind these prefixes.
pub const RETINANET: &str = "retinanet_";
pub const UNET3D: &str = "unet3d_";
pub const CHECKPOINT: &str = "checkpoint_";
pub const WEIGHTS: &str = "weights_";
pub const KVCACHE: &str = "kvcache_";
pub const VECTORDB: &str = "vectordb_";
