//! The metrics of `dataset`, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`dataset generate`" {
        EXTENTS_PER_FILE = "extents_per_file", Number, Lower, "The mean number of extents in a sample of the generated files.";
        FRAGMENTED_PERCENT = "fragmented_percent", Percent, Lower, "The share of the sampled files that have more than one extent.";
    }
    "`dataset load`" {
        FILES_PER_SECOND = "files_per_second", PerSecond, Higher, "The whole files loaded per second, from the start of the first batch to the end of the last.";
        IOPS = "iops", PerSecond, Higher, "The read calls per second, or for `extent` the commands sent to the device per second.";
        BATCH_LATENCY_P50_SECONDS = "batch_latency_p50_seconds", Seconds, Lower, "The median time from the end of one batch to the end of the next.";
        BATCH_LATENCY_P99_SECONDS = "batch_latency_p99_seconds", Seconds, Lower, "The 99th percentile of the time from the end of one batch to the end of the next.";
        BATCH_SIZE = "batch_size", Number, Neither, "The number of files in a batch.";
        CPU_SECONDS_PER_FILE = "cpu_seconds_per_file", Seconds, Lower, "The user and system time that the process spent for each file; it is null for filperf, and for a load of under 50 ms.";
        INDEX_SECONDS = "index_seconds", Seconds, Lower, "The time taken to list the files, and to resolve or check their extents.";
        DATASET_BYTES = "dataset_bytes", Bytes, Neither, "The size of all files that were taken from the folder.";
    }
}

/// With several back ends, the record has these of each, behind its prefix.
pub const RANKED: [Metric; 4] =
    [FILES_PER_SECOND, READ_BYTES_PER_SECOND, BATCH_LATENCY_P99_SECONDS, CPU_SECONDS_PER_FILE];
pub const BACKENDS: [&str; 7] =
    ["posix_", "io_uring_", "extent_", "cufile_", "aisio_cpu_", "aisio_gpu_", "aisio_p2p_"];

/// The prefix of the back end of this name.
pub fn prefix_of(backend: &str) -> &'static str {
    let prefix = backend.replace('-', "_") + "_";
    BACKENDS.into_iter().find(|known| *known == prefix).unwrap_or_default()
}
