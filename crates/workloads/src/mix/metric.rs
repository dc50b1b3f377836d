//! The metrics of `mix`, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`mix`" {
        OVERLAP_SECONDS = "overlap_seconds", Seconds, Neither, "The time from when the last member began its timed work until the first one ended it.";
        LEAST_KEPT_PERCENT = "least_kept_percent", Percent, Higher, "The lowest `kept_percent` of any member.";
    }
    "In the `phases` of `mix`, one for each member" {
        KEPT_PERCENT = "kept_percent", Percent, Higher, "The time that the member's work in the overlap took it alone, as a share of the time that it took there.";
        ALONE_BYTES_PER_SECOND = "alone_bytes_per_second", BytesPerSecond, Higher, "The rate at which it read and wrote alone, during that same work.";
        TOGETHER_BYTES_PER_SECOND = "together_bytes_per_second", BytesPerSecond, Higher, "The rate at which it read and wrote in the overlap, without its pauses.";
    }
}
