//! The metrics of `clean`, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`clean`, which has a phase for each folder" {
        KEPT = "kept", Number, Neither, "The number of entries in the folder that were kept because feedbench cannot confirm that it created them.";
    }
}
