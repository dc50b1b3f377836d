//! The metrics of training, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`training datasize` and dry runs" {
        FILES_FOR_MEMORY = "files_for_memory", Number, Neither, "The number of files that makes the dataset five times as large as the clients' memory.";
        FILES_FOR_BATCHES = "files_for_batches", Number, Neither, "The number of files that gives each accelerator 500 batches.";
        FILES_FOR_VERDICT = "files_for_verdict", Number, Neither, "The number of files that makes an epoch long enough for a run to pass or fail.";
        HOST_MEMORY_BYTES = "host_memory_bytes", Bytes, Neither, "The memory that each client host was assumed to have.";
        STEPS_PER_EPOCH = "steps_per_epoch", Number, Neither, "The number of steps that an epoch would have.";
    }
    "`training run`" {
        AU_PERCENT = "au_percent", Utilization, Higher, "The share of the time in which the accelerators computed, by MLPerf's formula, which leaves out the first step.";
        DATASET_SAMPLES = "dataset_samples", Number, Neither, "The number of samples that a run or a search drew from.";
        DATASET_TOKENS = "dataset_tokens", Number, Neither, "The number of tokens in the samples that `dataset_samples` counts, with `dataset.format=tokens`.";
        AU_WHOLE_EPOCH_PERCENT = "au_whole_epoch_percent", Utilization, Higher, "The share of the time in which the accelerators computed, first steps included.";
        AU_STDEV_PERCENT = "au_stdev_percent", Percent, Neither, "The population standard deviation of `au_percent` over the runs, or over the epochs of a single run.";
        AU_MIN_PERCENT = "au_min_percent", Utilization, Higher, "The lowest `au_percent` over the runs, or over the epochs of a single run.";
        AU_MAX_PERCENT = "au_max_percent", Utilization, Higher, "The highest `au_percent` over the runs, or over the epochs of a single run.";
        SAMPLES_PER_SECOND = "samples_per_second", PerSecond, Higher, "The samples consumed per second by MLPerf's formula, or over the whole epoch if there is no compute time.";
        SAMPLES_WHOLE_EPOCH_PER_SECOND = "samples_whole_epoch_per_second", PerSecond, Higher, "The samples consumed per second of the whole epoch, its first step included.";
        SAMPLES_STDEV_PER_SECOND = "samples_stdev_per_second", PerSecond, Neither, "The population standard deviation of `samples_per_second` over the runs or epochs.";
        NOMINAL_BYTES_PER_SECOND = "nominal_bytes_per_second", BytesPerSecond, Higher, "MLPerf's Read B/W, which is `samples_per_second` times the nominal size of a sample; reports show `read_bytes_per_second` where that is lower.";
        READ_BYTES_PER_SECOND = "read_bytes_per_second", BytesPerSecond, Higher, "The bytes read per second of whole epochs; a search caps the rate at the accelerators' demand.";
        COMPUTE_SECONDS = "compute_seconds", Seconds, Neither, "The time that the average accelerator spent computing.";
        FIRST_BATCH_WAIT_SECONDS = "first_batch_wait_seconds", Seconds, Lower, "The time that the average accelerator waited for its first batches.";
        STORAGE_WAIT_SECONDS = "storage_wait_seconds", Seconds, Lower, "The time that the average accelerator waited for the storage after its first batch.";
        BARRIER_WAIT_SECONDS = "barrier_wait_seconds", Seconds, Lower, "The time that the average accelerator waited for the other accelerators.";
        HOST_BARRIER_SECONDS = "host_barrier_seconds", Seconds, Lower, "The time that the average accelerator lost because messages from other hosts came late.";
        CLIENT_DELAY_SECONDS = "client_delay_seconds", Seconds, Lower, "The time that the average accelerator lost because feedbench began its steps late.";
        OWN_WAIT_SECONDS = "own_wait_seconds", Seconds, Lower, "The time that one host's accelerators waited for their own data, in that host's `share`.";
        STEPS = "steps", Number, Neither, "The number of steps in a phase of the kind `epoch`.";
        BEGAN_SECONDS = "began_seconds", Seconds, Neither, "The time from `started_at` until a phase of the kind `run` or `checkpoint` began.";
        ENDED_SECONDS = "ended_seconds", Seconds, Neither, "The time from `started_at` until a phase of the kind `run` ended.";
    }
    "`training run` and `search` with checkpoints; a phase of the kind `checkpoint` has those of one" {
        CHECKPOINTS_WRITTEN = "checkpoints_written", Number, Neither, "The number of checkpoints that became durable.";
        CHECKPOINT_BYTES = "checkpoint_bytes", Bytes, Neither, "The size of one checkpoint.";
        CHECKPOINT_INTERVAL_SECONDS = "checkpoint_interval_seconds", Seconds, Neither, "The compute time between two checkpoints, which is a whole number of steps.";
        CHECKPOINT_STALL_SECONDS = "checkpoint_stall_seconds", Seconds, Lower, "The mean time for which a checkpoint paused training.";
        CHECKPOINT_DURABLE_SECONDS = "checkpoint_durable_seconds", Seconds, Lower, "The mean time from when training paused until all ranks had synced the checkpoint.";
        CHECKPOINT_WRITE_SECONDS = "checkpoint_write_seconds", Seconds, Lower, "The mean time from a checkpoint's first write until it was durable, which for an asynchronous checkpoint is the time that it drains to the storage.";
        CHECKPOINT_WRITE_BYTES_PER_SECOND = "checkpoint_write_bytes_per_second", BytesPerSecond, Higher, "The size of a checkpoint, divided by `checkpoint_write_seconds`.";
        CHECKPOINT_WAIT_SECONDS = "checkpoint_wait_seconds", Seconds, Lower, "The time for which the average accelerator was paused for checkpoints.";
        AU_DURING_CHECKPOINT_PERCENT = "au_during_checkpoint_percent", Utilization, Higher, "The share of the time in which the accelerators computed, from when training paused for a checkpoint until the checkpoint was durable.";
        AU_OUTSIDE_CHECKPOINT_PERCENT = "au_outside_checkpoint_percent", Utilization, Higher, "The share of the time in which the accelerators computed while no checkpoint was under way.";
        AU_WHOLE_INTERVAL_PERCENT = "au_whole_interval_percent", Utilization, Higher, "The accelerator utilization (AU) over one checkpoint interval including its checkpoint, and so of a long training job, calculated from the AU during checkpoints and outside them.";
        CHECKPOINT_RESTORE_SECONDS = "checkpoint_restore_seconds", Seconds, Lower, "The time that reading the last checkpoint took after the training, with `--mtbf`.";
        BEST_CHECKPOINT_INTERVAL_SECONDS = "best_checkpoint_interval_seconds", Seconds, Neither, "The training time between two checkpoints that minimizes lost time, by Young's formula, but no less than the time that an asynchronous checkpoint takes to reach the storage.";
        GOODPUT_PERCENT = "goodput_percent", Percent, Higher, "The share of the time spent on training that is not lost to a failure, at `best_checkpoint_interval_seconds`.";
    }
    "`training search`, whose other metrics describe one of its `trials`" {
        MAX_ACCELERATORS = "max_accelerators", Number, Higher, "The largest number of accelerators that still passed when the trial was repeated; a value below 1 is the share of one accelerator's demand that was met.";
        MAX_ACCELERATORS_LOW = "max_accelerators_low", Number, Higher, "The low end of the answer's range: the largest count that passed with no failed trial at or below it.";
        MAX_ACCELERATORS_HIGH = "max_accelerators_high", Number, Higher, "The high end of the answer's range: the largest count that passed once or was not ruled out.";
        AU_NEEDED_PERCENT = "au_needed_percent", Utilization, Neither, "The accelerator utilization (AU) that a trial needs to pass: the threshold, plus an allowance for what whole epochs lose at their ends.";
        FAILED_AT_ACCELERATORS = "failed_at_accelerators", Number, Higher, "The smallest number of accelerators that failed a trial.";
        ACCELERATORS_FED = "accelerators_fed", Number, Higher, "The number of accelerators whose demand the trial's reads would meet.";
        DEMAND_BYTES_PER_SECOND_EACH = "demand_bytes_per_second_each", BytesPerSecond, Neither, "The rate at which one accelerator must read to stay busy.";
    }
}
