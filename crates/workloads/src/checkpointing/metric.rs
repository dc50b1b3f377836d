//! The metrics of checkpointing, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`checkpointing datasize`" {
        PARAMETERS = "parameters", Number, Neither, "The number of parameters in the model.";
        RANK_MIN_BYTES = "rank_min_bytes", Bytes, Neither, "The fewest bytes that a rank writes for one checkpoint.";
        RANK_MAX_BYTES = "rank_max_bytes", Bytes, Neither, "The most bytes that a rank writes for one checkpoint.";
    }
    "`checkpointing run`" {
        CHECKPOINT_BYTES = "checkpoint_bytes", Bytes, Neither, "The size of one checkpoint.";
        WRITE_SECONDS = "write_seconds", Seconds, Lower, "The mean time to write one checkpoint, from the barrier until the slowest rank finished.";
        WRITE_STDEV_SECONDS = "write_stdev_seconds", Seconds, Neither, "The standard deviation of the checkpoints' write times.";
        WRITE_BYTES_PER_SECOND = "write_bytes_per_second", BytesPerSecond, Higher, "The bytes of all checkpoints that were written, divided by the time of all their writes.";
        WRITE_STDEV_BYTES_PER_SECOND = "write_stdev_bytes_per_second", BytesPerSecond, Neither, "The standard deviation of the checkpoints' write rates.";
        WRITE_RANK0_SECONDS = "write_rank0_seconds", Seconds, Lower, "The mean time of a write by rank 0's clock alone, as MLPerf's reference reports it.";
        WRITE_RANK0_BYTES_PER_SECOND = "write_rank0_bytes_per_second", BytesPerSecond, Higher, "The mean of the write rates by rank 0's clock, as MLPerf's reference reports it.";
        WRITE_RANK_MIN_SECONDS = "write_rank_min_seconds", Seconds, Lower, "The mean write time of the fastest rank.";
        WRITE_RANK_MEDIAN_SECONDS = "write_rank_median_seconds", Seconds, Lower, "The mean write time of the median rank.";
        WRITE_RANK_MAX_SECONDS = "write_rank_max_seconds", Seconds, Lower, "The mean write time of the slowest rank.";
        WRITE_STRAGGLERS = "write_stragglers", Number, Lower, "The number of ranks whose writes took 20% longer than the median of ranks of their size.";
        READ_SECONDS = "read_seconds", Seconds, Lower, "The mean time to read one checkpoint, from the barrier until the slowest rank finished.";
        READ_STDEV_SECONDS = "read_stdev_seconds", Seconds, Neither, "The standard deviation of the checkpoints' read times.";
        READ_BYTES_PER_SECOND = "read_bytes_per_second", BytesPerSecond, Higher, "The bytes of all checkpoints that were read, divided by the time of all their reads.";
        READ_STDEV_BYTES_PER_SECOND = "read_stdev_bytes_per_second", BytesPerSecond, Neither, "The standard deviation of the checkpoints' read rates.";
        READ_RANK0_SECONDS = "read_rank0_seconds", Seconds, Lower, "The mean time of a read by rank 0's clock alone, as MLPerf's reference reports it.";
        READ_RANK0_BYTES_PER_SECOND = "read_rank0_bytes_per_second", BytesPerSecond, Higher, "The mean of the read rates by rank 0's clock, as MLPerf's reference reports it.";
        READ_RANK_MIN_SECONDS = "read_rank_min_seconds", Seconds, Lower, "The mean read time of the fastest rank.";
        READ_RANK_MEDIAN_SECONDS = "read_rank_median_seconds", Seconds, Lower, "The mean read time of the median rank.";
        READ_RANK_MAX_SECONDS = "read_rank_max_seconds", Seconds, Lower, "The mean read time of the slowest rank.";
        READ_STRAGGLERS = "read_stragglers", Number, Lower, "The number of ranks whose reads took 20% longer than the median of ranks of their size.";
        FSYNC_SECONDS = "fsync_seconds", Seconds, Lower, "The time that the average rank spends in fsync for one checkpoint.";
        COMMIT_SECONDS = "commit_seconds", Seconds, Lower, "With `--layout pytorch`, the time from when the slowest rank finished writing until `.metadata` was renamed.";
        LOADED_BYTES = "loaded_bytes", Bytes, Neither, "With `--layout pytorch`, the size of the items and the `.metadata` that all ranks together load from one checkpoint.";
        PAYLOAD_STALL_PERCENT = "payload_stall_percent", Percent, Lower, "The share of the ranks' time in which no write was in flight because feedbench had not yet generated the data.";
        CACHED_BEFORE_READ_BYTES = "cached_before_read_bytes", Bytes, Lower, "The largest number of bytes that stayed in the page cache after an eviction; it is null with direct I/O.";
        REMAP_SECONDS = "remap_seconds", Seconds, Lower, "The time that `--remap-command` took on the slowest host.";
    }
    "`checkpointing run --mtbf`" {
        BEST_CHECKPOINT_INTERVAL_SECONDS = "best_checkpoint_interval_seconds", Seconds, Neither, "The training time between two checkpoints that minimizes lost time, by Young's formula.";
        GOODPUT_PERCENT = "goodput_percent", Percent, Higher, "The share of the time spent on training that is not lost to a failure, at `best_checkpoint_interval_seconds`.";
    }
    "In the `phases` of `checkpointing run`, one for each write or read" {
        STEP = "step", Number, Neither, "The number of the checkpoint.";
        BYTES_PER_SECOND = "bytes_per_second", BytesPerSecond, Higher, "The size of the checkpoint, divided by the time until the slowest rank finished.";
        RANK0_SECONDS = "rank0_seconds", Seconds, Lower, "The time that rank 0 took.";
        RANK_MIN_SECONDS = "rank_min_seconds", Seconds, Lower, "The time that the fastest rank took.";
        RANK_MEDIAN_SECONDS = "rank_median_seconds", Seconds, Lower, "The time that the median rank took.";
        SLOWEST_RANK = "slowest_rank", Number, Neither, "The number of the rank that ended last.";
    }
    "In the `ranks` of `checkpointing run`" {
        WRITE_STRAGGLER = "write_straggler", Flag, Neither, "1 if the rank is counted in `write_stragglers`.";
        READ_STRAGGLER = "read_straggler", Flag, Neither, "1 if the rank is counted in `read_stragglers`.";
        READS_FROM_RANK = "reads_from_rank", Number, Neither, "The number of the rank whose files this rank reads.";
        HOST = "host", Number, Neither, "The index in `hosts` of the host that wrote this rank's files.";
        READ_BY_HOST = "read_by_host", Number, Neither, "The index in `hosts` of the host that read this rank's files.";
    }
}

/// The metrics that writes and reads both have.
pub struct OfDirection {
    /// The kind of its phases.
    pub kind: &'static str,
    pub seconds: Metric,
    pub stdev_seconds: Metric,
    pub bytes_per_second: Metric,
    pub stdev_bytes_per_second: Metric,
    pub rank0_seconds: Metric,
    pub rank0_bytes_per_second: Metric,
    pub rank_min_seconds: Metric,
    pub rank_median_seconds: Metric,
    pub rank_max_seconds: Metric,
    pub stragglers: Metric,
    pub straggler: Metric,
}

pub const WRITES: OfDirection = OfDirection {
    kind: "write",
    seconds: WRITE_SECONDS,
    stdev_seconds: WRITE_STDEV_SECONDS,
    bytes_per_second: WRITE_BYTES_PER_SECOND,
    stdev_bytes_per_second: WRITE_STDEV_BYTES_PER_SECOND,
    rank0_seconds: WRITE_RANK0_SECONDS,
    rank0_bytes_per_second: WRITE_RANK0_BYTES_PER_SECOND,
    rank_min_seconds: WRITE_RANK_MIN_SECONDS,
    rank_median_seconds: WRITE_RANK_MEDIAN_SECONDS,
    rank_max_seconds: WRITE_RANK_MAX_SECONDS,
    stragglers: WRITE_STRAGGLERS,
    straggler: WRITE_STRAGGLER,
};

pub const READS: OfDirection = OfDirection {
    kind: "read",
    seconds: READ_SECONDS,
    stdev_seconds: READ_STDEV_SECONDS,
    bytes_per_second: READ_BYTES_PER_SECOND,
    stdev_bytes_per_second: READ_STDEV_BYTES_PER_SECOND,
    rank0_seconds: READ_RANK0_SECONDS,
    rank0_bytes_per_second: READ_RANK0_BYTES_PER_SECOND,
    rank_min_seconds: READ_RANK_MIN_SECONDS,
    rank_median_seconds: READ_RANK_MEDIAN_SECONDS,
    rank_max_seconds: READ_RANK_MAX_SECONDS,
    stragglers: READ_STRAGGLERS,
    straggler: READ_STRAGGLER,
};
