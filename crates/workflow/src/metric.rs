//! The metrics of a workflow's record.

feedbench_core::metrics! {
    "`workflow run`, which has a phase for each step" {
        STEPS = "steps", Number, Neither, "The number of steps in the workflow, those that were not reached included.";
        STEPS_PASSED = "steps_passed", Number, Higher, "The number of steps that passed.";
        STEPS_FAILED = "steps_failed", Number, Lower, "The number of steps that failed or were interrupted.";
        STEPS_SKIPPED = "steps_skipped", Number, Neither, "The number of steps that were skipped.";
    }
}
