//! The metrics of model loading, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`weights`; a run has those of its first loader, and a phase of the kind `loader` for each load" {
        TENSORS = "tensors", Number, Neither, "The number of tensors in the model.";
        MODEL_BYTES = "model_bytes", Bytes, Neither, "The size of the model's tensors.";
        LOAD_SECONDS = "load_seconds", Seconds, Lower, "The time until the slowest rank of any host had loaded its weights, averaged over the runs.";
        READ_BYTES = "read_bytes", Bytes, Neither, "The bytes that one load needs from the storage, which are the model's files once for each host.";
        READ_BYTES_PER_SECOND = "read_bytes_per_second", BytesPerSecond, Higher, "`read_bytes` divided by `load_seconds`.";
        STORAGE_BYTES = "storage_bytes", Bytes, Lower, "The bytes that the kernel saw come from the storage in one load; it is null without a counter.";
        BEST_LOAD_SECONDS = "best_load_seconds", Seconds, Lower, "The `load_seconds` of the fastest loader among those that inference servers offer.";
        HEADER_SECONDS = "header_seconds", Seconds, Lower, "The part of `load_seconds` in which `streamer` read the shards' headers, in its phases.";
        LOADING_HOSTS = "loading_hosts", Number, Neither, "The number of hosts that loaded at once, in a phase of the kind `loader` or `scale-out`.";
    }
}
