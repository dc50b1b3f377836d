//! The metrics of `metadata`, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`metadata run`" {
        CREATES_PER_SECOND = "creates_per_second", PerSecond, Higher, "The files created, written and closed per second, without an fsync.";
        STATS_PER_SECOND = "stats_per_second", PerSecond, Higher, "The stat operations per second; each looks up the size of a file by name.";
        OPENS_PER_SECOND = "opens_per_second", PerSecond, Higher, "The files opened for reading and closed per second.";
        LISTED_PER_SECOND = "listed_per_second", PerSecond, Higher, "The names returned per second when each folder is listed once.";
        RENAMES_PER_SECOND = "renames_per_second", PerSecond, Higher, "The files renamed within their folder per second; it is null where the storage cannot rename.";
        DELETES_PER_SECOND = "deletes_per_second", PerSecond, Higher, "The files deleted per second.";
        OPEN_LATENCY_P50_SECONDS = "open_latency_p50_seconds", Seconds, Lower, "The median time to open a file and close it.";
        OPEN_LATENCY_P99_SECONDS = "open_latency_p99_seconds", Seconds, Lower, "The 99th percentile of the time to open a file and close it.";
    }
    "`metadata run`, in each phase and behind `create_`, `stat_`, `open_`, `list_`, `rename_` and `delete_`" {
        OPERATIONS = "operations", Number, Neither, "The number of operations that were timed; for `list` it is the number of names.";
        LATENCY_P50_SECONDS = "latency_p50_seconds", Seconds, Lower, "The median time of one operation; for `list`, one operation lists a whole folder.";
        LATENCY_P99_SECONDS = "latency_p99_seconds", Seconds, Lower, "The 99th percentile of the time of one operation.";
        CPU_SECONDS_PER_OPERATION = "cpu_seconds_per_operation", Seconds, Lower, "The user and system time that feedbench spent for each operation.";
        CACHED_PERCENT = "cached_percent", Percent, Neither, "The share of the sampled operations that the client's kernel answered without asking the storage, on the host where that share was highest.";
    }
}
