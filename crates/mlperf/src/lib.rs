//! The result tree of MLPerf Storage's reference: written from records, read into them, and checked.
//! Internal: no stable API.

mod checkpointing;
mod export;
mod folder;
mod import;
mod kvcache;
mod training;
mod validate;
mod vectordb;

pub use export::{STAMP_FILE, export, is_exported};
pub use import::import;
pub use validate::Validation;

use feedbench_core::record::EXPORTED_FROM as ORIGIN;

pub const SUMMARY: &str = "summary.json";
/// A vector search from one host may leave only this.
pub const STATISTICS: &str = "statistics.json";
/// In the reference's keys, MB are MiB and GB are GiB.
const MB: f64 = (1u64 << 20) as f64;
const GB: f64 = (1u64 << 30) as f64;

/// Says so unless the two agree within `tolerance` of the larger.
fn mismatch(
    what: &str,
    stated: Option<f64>,
    recomputed: Option<f64>,
    tolerance: f64,
) -> Option<String> {
    let stated = stated?;
    let recomputed = recomputed?;
    let agrees =
        (stated - recomputed).abs() <= tolerance * stated.abs().max(recomputed.abs()) + 1e-9;
    (!agrees).then(|| format!("{what} is {stated}, and its parts give {recomputed}"))
}
