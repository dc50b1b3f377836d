//! The result tree of MLPerf Storage's reference: written from records, read into them, and checked.

mod checkpointing;
mod export;
mod import;
mod training;
mod validate;

pub use export::{STAMP_FILE, export, is_exported};
pub use import::import;
pub use validate::Validation;

use feedbench_core::record::Record;

pub const SUMMARY: &str = "summary.json";
/// In an exported summary, and the plan that is read from it: when its record began.
const ORIGIN: &str = "record_started_at";
/// The warning for a figure that does not follow from the others.
const MISMATCH: &str = "does_not_add_up";
/// In the reference's keys, MB are MiB and GB are GiB.
const MB: f64 = (1u64 << 20) as f64;
const GB: f64 = (1u64 << 30) as f64;

/// Whether it was read from such a tree. Its plan then has only what the tree tells.
pub fn is_imported(record: &Record) -> bool {
    record.plan["imported"].is_string()
}

/// Of an export, the `started_at` of the record that it was made from.
pub fn origin(record: &Record) -> Option<&str> {
    record.plan[ORIGIN].as_str()
}

/// Says so unless the two agree within `tolerance` of the larger.
fn mismatch(
    what: &str,
    stated: Option<f64>,
    recomputed: Option<f64>,
    tolerance: f64,
) -> Option<String> {
    let (stated, recomputed) = (stated?, recomputed?);
    let agrees =
        (stated - recomputed).abs() <= tolerance * stated.abs().max(recomputed.abs()) + 1e-9;
    (!agrees).then(|| format!("{what} is {stated}, and its parts give {recomputed}"))
}
