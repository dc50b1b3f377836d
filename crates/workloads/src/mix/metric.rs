//! The metrics of `mix`, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`mix`" {
        OVERLAP_SECONDS = "overlap_seconds", Seconds, Neither, "The time from when the last member began its timed work until the first member finished its timed work.";
        LEAST_KEPT_PERCENT = "least_kept_percent", Percent, Higher, "The lowest `kept_percent` of any member.";
    }
    "In the `phases` of `mix`, one for each member" {
        KEPT_PERCENT = "kept_percent", Percent, Higher, "The share of its speed that the member kept while all members ran: the time that the same work took alone, divided by the time that it took in the overlap.";
        ALONE_BYTES_PER_SECOND = "alone_bytes_per_second", BytesPerSecond, Higher, "The rate at which the member read and wrote when it ran alone, over the part of its work that fell in the overlap.";
        TOGETHER_BYTES_PER_SECOND = "together_bytes_per_second", BytesPerSecond, Higher, "The rate at which the member read and wrote while all members ran, not counting its pauses.";
    }
}
