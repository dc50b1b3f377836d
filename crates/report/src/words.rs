//! What the renderers call a result's status and division.

use feedbench_core::record::{Division, Record, Status};

pub fn status_word(record: &Record) -> &'static str {
    match record.status {
        Status::Completed => "completed",
        Status::Running => "unfinished",
        Status::Failed => "failed",
        Status::Interrupted => "interrupted",
    }
}

pub fn division_words(record: &Record) -> Option<&'static str> {
    Some(match record.conformance.as_ref()?.parameters {
        Division::Closed => "CLOSED parameters",
        Division::Open => "OPEN parameters",
        Division::Custom => "custom parameters",
    })
}
