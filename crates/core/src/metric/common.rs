//! The metrics that workloads share. A workload may declare one again, with a closer definition.

crate::metrics! {
    "Any benchmark" {
        READ_BYTES = "read_bytes", Bytes, Neither, "The bytes of all completed reads, warm-ups included.";
        WRITE_BYTES = "write_bytes", Bytes, Neither, "The bytes of all completed writes, warm-ups included.";
        READ_BYTES_PER_SECOND = "read_bytes_per_second", BytesPerSecond, Higher, "The bytes read per second of measured time.";
        WRITE_BYTES_PER_SECOND = "write_bytes_per_second", BytesPerSecond, Higher, "The bytes written per second, counting the time until they were durable.";
        DATASET_FILES = "dataset_files", Number, Neither, "The number of files that were selected when the data folder was listed.";
        DATASET_LEFT_OUT = "dataset_left_out", Number, Neither, "The number of entries in the data folder that were skipped because they were hidden, empty, reached again through a link, or excluded by a pattern.";
        FILES_READ = "files_read", Number, Neither, "The number of files that were read to their end.";
        FILES_PER_SECOND = "files_per_second", PerSecond, Higher, "The files read per second of measured time.";
        OPEN_LATENCY_P50_SECONDS = "open_latency_p50_seconds", Seconds, Lower, "The median time from submitting an open until the size of the file is known.";
        OPEN_LATENCY_P99_SECONDS = "open_latency_p99_seconds", Seconds, Lower, "The 99th percentile of the time from submitting an open until the size of the file is known.";
        READ_LATENCY_P50_SECONDS = "read_latency_p50_seconds", Seconds, Lower, "The median time of one read, the client's queues included.";
        READ_LATENCY_P99_SECONDS = "read_latency_p99_seconds", Seconds, Lower, "The 99th percentile of the time of one read, the client's queues included.";
        WRITE_LATENCY_P50_SECONDS = "write_latency_p50_seconds", Seconds, Lower, "The median time of one write, the client's queues included.";
        WRITE_LATENCY_P99_SECONDS = "write_latency_p99_seconds", Seconds, Lower, "The 99th percentile of the time of one write, the client's queues included.";
        FSYNC_LATENCY_P50_SECONDS = "fsync_latency_p50_seconds", Seconds, Lower, "The median time of one fsync, the client's queues included.";
        FSYNC_LATENCY_P99_SECONDS = "fsync_latency_p99_seconds", Seconds, Lower, "The 99th percentile of the time of one fsync, the client's queues included.";
        REACTOR_LAG_P50_SECONDS = "reactor_lag_p50_seconds", Seconds, Lower, "The median time for which an I/O thread was not polling for completions; latencies can be too high by this much.";
        REACTOR_LAG_P99_SECONDS = "reactor_lag_p99_seconds", Seconds, Lower, "The 99th percentile of the time for which an I/O thread was not polling for completions; latencies can be too high by this much.";
        REQUESTS_IN_FLIGHT_MEAN = "requests_in_flight_mean", Number, Neither, "The number of requests in flight, averaged over the measured time.";
        REQUESTS_IN_FLIGHT_MAX = "requests_in_flight_max", Number, Neither, "The most requests that were in flight at one time.";
        THREADS_MAX = "threads_max", Number, Neither, "The most threads that feedbench had at one time.";
        CPU_SECONDS_PER_GIB = "cpu_seconds_per_gib", Seconds, Lower, "The CPU time that feedbench used for each GiB that it moved while measuring.";
        CPU_CORES = "cpu_cores", Number, Lower, "The number of cores that feedbench kept busy while measuring.";
        FLATTERED = "flattered", Flag, Neither, "1 if this host's memory is known to have served some of the I/O in place of the storage.";
        LIMITED_BY_CLIENT = "limited_by_client", Flag, Neither, "1 if one of the `limits` has the cause `client_cpu` or `client_limits`.";
    }
    "Sizing, generating, cleaning, publishing and dry runs" {
        FILES = "files", Number, Neither, "The number of files in the dataset or in one checkpoint, or of those removed or published.";
        BYTES = "bytes", Bytes, Neither, "The total size of the files that `files` counts; a dry run estimates it if there are over 100,000 files of different sizes.";
        FILES_KEPT = "files_kept", Number, Neither, "The number of files that a resumed command found already complete.";
        SPACE_BYTES = "space_bytes", Bytes, Neither, "The most space that the command takes on the storage.";
        BUFFER_BYTES = "buffer_bytes", Bytes, Neither, "The most memory that the run would take for buffers.";
        PAUSE_SECONDS = "pause_seconds", Seconds, Neither, "The time that the run would spend in pauses.";
        ESTIMATED_SECONDS = "estimated_seconds", Seconds, Neither, "How long the command would take if the storage keeps up.";
        DEMAND_BYTES_PER_SECOND = "demand_bytes_per_second", BytesPerSecond, Neither, "The rate at which the accelerators would read if they never waited.";
    }
    "Requests of one size: `io run`, each of its `devices`, and each of a sweep's `points`" {
        OPERATIONS = "operations", Number, Neither, "The number of requests that completed in the measured time.";
        IOPS = "iops", PerSecond, Higher, "The read and write requests completed per second of measured time.";
        READ_IOPS = "read_iops", PerSecond, Higher, "The read requests completed per second of measured time.";
        WRITE_IOPS = "write_iops", PerSecond, Higher, "The write requests completed per second of measured time.";
        BYTES_PER_SECOND = "bytes_per_second", BytesPerSecond, Higher, "The bytes read and written per second of measured time.";
        LATENCY_MEAN_SECONDS = "latency_mean_seconds", Seconds, Lower, "The mean time of a request; one that outlasts the measured time is counted too.";
        LATENCY_P50_SECONDS = "latency_p50_seconds", Seconds, Lower, "The median time of a request.";
        LATENCY_P99_SECONDS = "latency_p99_seconds", Seconds, Lower, "The 99th percentile of the time of a request.";
        LATENCY_P999_SECONDS = "latency_p999_seconds", Seconds, Lower, "The 99.9th percentile of the time of a request.";
        LATENCY_MAX_SECONDS = "latency_max_seconds", Seconds, Lower, "The time of the slowest request.";
        CPU_SECONDS_PER_IO = "cpu_seconds_per_io", Seconds, Lower, "The user and system time that the process spent for each request.";
        CPU_FREQUENCY_HERTZ = "cpu_frequency_hertz", Hertz, Neither, "The mean clock frequency of the CPUs in use, sampled twice a second.";
        REPETITIONS = "repetitions", Number, Neither, "The number of times that a point was measured.";
        IOPS_STDEV = "iops_stdev", PerSecond, Neither, "The standard deviation of `iops` over a point's repetitions.";
        STDEV_BYTES_PER_SECOND = "stdev_bytes_per_second", BytesPerSecond, Neither, "The standard deviation of `bytes_per_second` over a point's repetitions.";
        IS_KNEE = "is_knee", Flag, Neither, "1 for the point with the fewest CPUs, queues and depth that reaches 95% of the best, among points whose other settings are the same.";
    }
    "Each of the `probes`, beside `bytes_per_second`, `iops`, `files_per_second` and `requests_in_flight_max`" {
        PROBE_SECONDS = "probe_seconds", Seconds, Neither, "The time from the probe's first request until its last request completed.";
        REQUEST_BYTES = "request_bytes", Bytes, Neither, "The size of the requests that the probe made; a request at the end of a file is shorter.";
        WORKING_SET_BYTES = "working_set_bytes", Bytes, Neither, "The size of the data from which the probe read.";
        NFS_QUEUE_SECONDS = "nfs_queue_seconds", Seconds, Lower, "The mean time for which a transfer waited in the NFS client before it was sent.";
        NFS_ROUND_TRIP_SECONDS = "nfs_round_trip_seconds", Seconds, Lower, "The mean time from sending a transfer to the NFS server until its answer came.";
    }
    "With GPU telemetry, of a back end or a sweep's point" {
        GPU_PCIE_RX_BYTES_PER_SECOND = "gpu_pcie_rx_bytes_per_second", BytesPerSecond, Higher, "The mean rate at which the GPU received data over PCIe, in the samples in which it was transferring.";
        GPU_PCIE_RX_P95_BYTES_PER_SECOND = "gpu_pcie_rx_p95_bytes_per_second", BytesPerSecond, Higher, "The 95th percentile of the rate at which the GPU received data over PCIe, in the samples in which it was transferring.";
        GPU_TRANSFERRING_PERCENT = "gpu_transferring_percent", Percent, Neither, "The share of the samples in which the GPU was transferring.";
    }
    "On a bucket" {
        FIRST_BYTE_P50_SECONDS = "first_byte_p50_seconds", Seconds, Lower, "The median time from sending a read until its answer began, connecting included.";
        FIRST_BYTE_P99_SECONDS = "first_byte_p99_seconds", Seconds, Lower, "The 99th percentile of the time from sending a read until its answer began, connecting included.";
        HTTP_REQUESTS = "http_requests", Number, Neither, "The number of requests that the whole command sent, not counting diagnosis probes.";
        RETRIES = "retries", Number, Lower, "The number of requests that were retries of an earlier request.";
        THROTTLED_REQUESTS = "throttled_requests", Number, Lower, "The number of requests that were answered with 429 or 503.";
    }
    "In the `share` of each of `hosts`" {
        ACCELERATORS = "accelerators", Number, Neither, "The number of accelerators that were simulated.";
        RANKS = "ranks", Number, Neither, "The number of checkpointing ranks that were simulated.";
        BUSY_SECONDS = "busy_seconds", Seconds, Lower, "The time that the host took for its part of the work.";
        CPU_SECONDS = "cpu_seconds", Seconds, Lower, "The user and system time of the host's process.";
        PEAK_RSS_BYTES = "peak_rss_bytes", Bytes, Lower, "The most memory that the host's process held.";
    }
}
