//! The metrics of raw I/O, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`io sweep`, whose other metrics are those of its point with the most bandwidth" {
        MOST_IOPS = "most_iops", PerSecond, Higher, "The highest `iops` of any point.";
        POINTS = "points", Number, Neither, "The number of points that have results.";
        POINTS_PLANNED = "points_planned", Number, Neither, "The number of points that the sweep planned to measure.";
        POINTS_RESUMED = "points_resumed", Number, Neither, "The number of points whose results were reused in full from earlier sweeps.";
    }
}
