//! The metrics of the KV cache, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`kvcache datasize`, for each option as a phase" {
        BYTES_PER_TOKEN = "bytes_per_token", Bytes, Neither, "The size of one token's keys and values.";
        OBJECT_MEAN_BYTES = "object_mean_bytes", Bytes, Neither, "The mean size of an object.";
        OBJECT_MAX_BYTES = "object_max_bytes", Bytes, Neither, "The size of the largest object.";
        WORKING_SET_BYTES = "working_set_bytes", Bytes, Neither, "The mean size of an object, multiplied by the number of users.";
        OFFERED_REQUESTS_PER_SECOND = "offered_requests_per_second", PerSecond, Neither, "The requests that the users make per second.";
        OFFERED_WRITE_BYTES_PER_SECOND = "offered_write_bytes_per_second", BytesPerSecond, Neither, "The bytes of new objects that the users' requests create per second.";
    }
    "`kvcache run`" {
        OPTION = "option", Number, Neither, "The number of the MLPerf option that the phase describes.";
        USERS = "users", Number, Neither, "The number of users on each host, in the trial that the other metrics describe.";
        TOKENS_PER_SECOND = "tokens_per_second", PerSecond, Higher, "The output tokens of the requests that completed, per second of the trial.";
        TOKENS_STDEV_PER_SECOND = "tokens_stdev_per_second", PerSecond, Neither, "The standard deviation of `tokens_per_second` over the trials.";
        OFFERED_TOKENS_PER_SECOND = "offered_tokens_per_second", PerSecond, Neither, "The output tokens that the users asked for per second.";
        TOKENS_PER_IO_SECOND = "tokens_per_io_second", PerSecond, Higher, "The output tokens, divided by the summed time of the requests' own reads and writes in all tiers.";
        READ_BYTES_PER_SECOND = "read_bytes_per_second", BytesPerSecond, Higher, "The bytes read from the storage tier per second of the trial.";
        WRITE_BYTES_PER_SECOND = "write_bytes_per_second", BytesPerSecond, Higher, "The bytes of the objects whose fsync ended in the trial, demotions included, per second of the trial; with `--layout`, the bytes written, divided by the time until all had reached the storage.";
        READ_P95_SECONDS = "read_p95_seconds", Seconds, Lower, "The 95th percentile of the time to read a whole object from the storage, from opening its file to evicting it from the page cache.";
        WRITE_P95_SECONDS = "write_p95_seconds", Seconds, Lower, "The 95th percentile of the time to write a whole object to the storage, from opening its file to evicting it from the page cache.";
        READ_DEVICE_P95_SECONDS = "read_device_p95_seconds", Seconds, Lower, "The 95th percentile of the time to read a whole object, without closing and evicting it.";
        WRITE_DEVICE_P95_SECONDS = "write_device_p95_seconds", Seconds, Lower, "The 95th percentile of the time of an object's fsync.";
        REQUESTS_OFFERED = "requests_offered", Number, Neither, "The number of requests that the users made.";
        REQUESTS_COMPLETED = "requests_completed", Number, Higher, "The number of requests that were served.";
        REQUESTS_UNFINISHED = "requests_unfinished", Number, Lower, "The number of requests that were still being served when the time was up.";
        REQUESTS_DROPPED = "requests_dropped", Number, Lower, "The number of requests that never left the queue.";
        REQUEST_P50_SECONDS = "request_p50_seconds", Seconds, Lower, "The median time from a request's arrival until its last read, not counting token generation.";
        REQUEST_P95_SECONDS = "request_p95_seconds", Seconds, Lower, "The 95th percentile of the time from a request's arrival until its last read; an unfinished request counts with its time so far.";
        REQUEST_P99_SECONDS = "request_p99_seconds", Seconds, Lower, "The 99th percentile of the time from a request's arrival until its last read.";
        REQUEST_P999_SECONDS = "request_p999_seconds", Seconds, Lower, "The 99.9th percentile of the time from a request's arrival until its last read.";
        REQUEST_P9999_SECONDS = "request_p9999_seconds", Seconds, Lower, "The 99.99th percentile of the time from a request's arrival until its last read.";
        QUEUE_WAIT_P95_SECONDS = "queue_wait_p95_seconds", Seconds, Lower, "The 95th percentile of a request's wait for a worker and for the allocation limit; a request that is still waiting counts with its wait so far.";
        WITHIN_TARGET_PERCENT = "within_target_percent", Percent, Higher, "The share of a service class's offered requests that completed within that class's latency target.";
        GPU_READS = "gpu_reads", Number, Neither, "The number of whole objects read from the GPU tier.";
        MEMORY_READS = "memory_reads", Number, Neither, "The number of whole objects read from the memory tier.";
        STORAGE_READS = "storage_reads", Number, Neither, "The number of whole objects read from the storage tier.";
        MEMORY_READ_BYTES = "memory_read_bytes", Bytes, Neither, "The bytes read from the memory tier.";
        MISSED_READS = "missed_reads", Number, Lower, "The number of objects that were requested but were no longer in the cache.";
        SKIPPED_READS = "skipped_reads", Number, Lower, "The number of decode reads that were not made, because the request's own object had been evicted.";
        HISTORY_READS = "history_reads", Number, Neither, "The number of reads of a conversation's earlier turns.";
        RETRIEVAL_READS = "retrieval_reads", Number, Neither, "The number of reads of documents.";
        PREFIX_HITS = "prefix_hits", Number, Neither, "The number of requests that shared a system prompt.";
        GPU_WRITES = "gpu_writes", Number, Neither, "The number of new objects that entered the GPU tier.";
        MEMORY_WRITES = "memory_writes", Number, Neither, "The number of new objects that entered the memory tier.";
        STORAGE_WRITES = "storage_writes", Number, Neither, "The number of new objects that entered the storage tier.";
        DEMOTIONS_TO_MEMORY = "demotions_to_memory", Number, Neither, "The number of objects that were moved down to the memory tier.";
        DEMOTIONS_TO_STORAGE = "demotions_to_storage", Number, Neither, "The number of objects that were moved down to the storage tier.";
        DEMOTED_TO_STORAGE_BYTES = "demoted_to_storage_bytes", Bytes, Neither, "The size of the objects that were moved down to the storage tier.";
        EVICTIONS = "evictions", Number, Neither, "The number of files that were deleted to make room.";
        STORAGE_CAPACITY_BYTES = "storage_capacity_bytes", Bytes, Neither, "The capacity of the storage tier.";
        STORAGE_PEAK_BYTES = "storage_peak_bytes", Bytes, Neither, "The largest number of bytes that the storage tier held.";
        CACHED_BEFORE_READ_BYTES = "cached_before_read_bytes", Bytes, Lower, "The bytes of the last 16 files that the page cache still held after their eviction.";
    }
    "`kvcache run --trace`" {
        TRACE_REQUESTS = "trace_requests", Number, Neither, "The number of requests in one pass of the trace.";
        TRACE_SKIPPED_ROWS = "trace_skipped_rows", Number, Neither, "The number of rows in the trace that cannot be replayed.";
        TRACE_CONTEXT_TOKENS = "trace_context_tokens", Number, Neither, "The context tokens of one pass of the trace.";
        TRACE_OUTPUT_TOKENS = "trace_output_tokens", Number, Neither, "The output tokens of one pass of the trace.";
        TRACE_SECONDS = "trace_seconds", Seconds, Neither, "The time that the trace's timestamps span.";
    }
    "`kvcache run --layout`, and `datasize` with it, which has a phase for each capacity" {
        CHUNK_BYTES = "chunk_bytes", Bytes, Neither, "The size of all ranks' files of one chunk.";
        CHUNK_REFERENCES = "chunk_references", Number, Neither, "The number of chunks in the prompts of the requests.";
        PREFIX_HIT_PERCENT = "prefix_hit_percent", Percent, Higher, "The share of the prompts' chunks that were found in a stored prefix, in memory or on the storage.";
        WHOLE_LOAD_HIT_PERCENT = "whole_load_hit_percent", Percent, Neither, "The hit rate of the whole trace, or of an hour of sessions, at the run's capacity.";
        CHUNKS_READ = "chunks_read", Number, Neither, "The number of chunks that were read from the storage.";
        CHUNKS_FROM_MEMORY = "chunks_from_memory", Number, Neither, "The number of hits that the memory tier served.";
        CHUNKS_FROM_OTHER_HOSTS = "chunks_from_other_hosts", Number, Neither, "The number of chunks that one host wrote and another host read.";
        CHUNKS_MISSED = "chunks_missed", Number, Lower, "The number of hits that were lost because another host's files were not there.";
        CHUNKS_WRITTEN = "chunks_written", Number, Neither, "The number of chunks that were written, and have reached the storage.";
        CHUNKS_EVICTED = "chunks_evicted", Number, Neither, "The number of chunks whose files were deleted to make room.";
        LOAD_P50_SECONDS = "load_p50_seconds", Seconds, Lower, "The median time from a request's arrival until its stored prefix was read, over the requests that read a prefix.";
        LOAD_P95_SECONDS = "load_p95_seconds", Seconds, Lower, "The 95th percentile of the time from a request's arrival until its stored prefix was read; an unfinished load counts with its time so far.";
        RECOMPUTE_P50_SECONDS = "recompute_p50_seconds", Seconds, Neither, "The median time in which the inference engine would recompute a prefix that was read, at `--prefill-rate`.";
        RECOMPUTE_P95_SECONDS = "recompute_p95_seconds", Seconds, Neither, "The 95th percentile of the time in which the inference engine would recompute a prefix that was read.";
        WORTH_READING_PERCENT = "worth_reading_percent", Percent, Higher, "The share of the loads that took less time than recomputing their prefix would.";
        REQUESTS_PER_SECOND = "requests_per_second", PerSecond, Higher, "The requests per second whose reads and writes all completed.";
        BACKLOG_SECONDS = "backlog_seconds", Seconds, Lower, "At the end of the run, the time since the oldest unfinished request arrived, or since the last one did if all were finished; it is null with a speed-up of 0.";
        MAX_REQUESTS_PER_SECOND = "max_requests_per_second", PerSecond, Higher, "The most requests a second, on all hosts together, whose loads met `--p95` while the storage kept up.";
        NEEDED_READ_BYTES_PER_SECOND = "needed_read_bytes_per_second", BytesPerSecond, Neither, "The mean rate at which the load would read from the storage.";
        NEEDED_WRITE_BYTES_PER_SECOND = "needed_write_bytes_per_second", BytesPerSecond, Neither, "The mean rate at which the load would write to the storage.";
        WRITTEN_BYTES_PER_DAY = "written_bytes_per_day", Bytes, Neither, "The bytes that would be written in a day at this write rate.";
    }
    "`kvcache run --find-users`" {
        MAX_USERS = "max_users", Number, Higher, "The most users on each host whose latency still met the target when the trial was repeated.";
        MAX_USERS_LOW = "max_users_low", Number, Higher, "The low end of the answer's range: the most users that met the target with no missed trial at or below them.";
        MAX_USERS_HIGH = "max_users_high", Number, Higher, "The high end of the answer's range: the most users that met the target once or were not ruled out.";
        MAX_USERS_ALL_HOSTS = "max_users_all_hosts", Number, Higher, "The most users whose latency met the target, on all hosts together.";
        FAILED_AT_USERS = "failed_at_users", Number, Higher, "The fewest users on each host whose latency missed the target.";
        JUDGED_P95_SECONDS = "judged_p95_seconds", Seconds, Lower, "The 95th percentile that was compared with the target.";
    }
}

/// The columns of MLPerf's table, which the record has for each option.
pub const COLUMNS: [Metric; 4] =
    [TOKENS_PER_SECOND, READ_BYTES_PER_SECOND, WRITE_BYTES_PER_SECOND, READ_P95_SECONDS];
/// The prefixes of the options, from option 1.
pub const OPTIONS: [&str; 3] = ["option1_", "option2_", "option3_"];
/// The prefixes of the classes of service, in the order of `Qos::ALL`.
pub const CLASSES: [&str; 3] = ["interactive_", "responsive_", "batch_"];
