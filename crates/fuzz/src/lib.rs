//! What must hold of the parsers on any input. The property tests and `scripts/fuzz` both call it.
//!
//! Where a target has several readers, the input's first line names one, and the rest is its file.

pub mod config;
pub mod datasets;
pub mod extents;
pub mod hashes;
pub mod manifests;
pub mod results;
pub mod tools;
pub mod traces;
pub mod units;
pub mod uris;
pub mod vectors;
pub mod weights;

use std::path::Path;

/// Panics if a promise is broken. `Some` if the input was accepted.
pub type Target = fn(&[u8]) -> Option<()>;

/// Each has a folder of that name under `seeds`.
pub const TARGETS: [(&str, Target); 12] = [
    ("config", config::check),
    ("datasets", datasets::check),
    ("extents", extents::check),
    ("hashes", hashes::check),
    ("manifests", manifests::check),
    ("results", results::check),
    ("tools", tools::check),
    ("traces", traces::check),
    ("units", units::check),
    ("uris", uris::check),
    ("vectors", vectors::check),
    ("weights", weights::check),
];

fn reader_and_file(input: &[u8]) -> Option<(&str, &[u8])> {
    let end = input.iter().position(|&byte| byte == b'\n')?;
    Some((str::from_utf8(&input[..end]).ok()?, &input[end + 1..]))
}

/// The file is alone in its folder.
fn with_file<T>(name: &str, bytes: &[u8], work: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).expect("a temporary file");
    work(&path)
}

fn assert_figures(figures: impl IntoIterator<Item = f64>) {
    for figure in figures {
        assert!(figure.is_finite() && figure >= 0.0, "{figure} was taken for a figure");
    }
}
