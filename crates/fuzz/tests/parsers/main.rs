//! Properties of the parsers, on inputs that are drawn from a fixed seed.

mod config;
mod datasets;
mod extents;
mod manifests;
mod mutations;
mod tools;
mod traces;
mod units;
mod uris;
mod vectors;

use proptest::test_runner::{Config, RngSeed};
use std::fmt::Debug;
use std::path::Path;

fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Each with its file's name.
fn seeds(target: &str) -> Vec<(String, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target);
    let files = folder.read_dir().unwrap().map(Result::unwrap);
    let mut all: Vec<_> = files
        .map(|file| (file.file_name().display().to_string(), std::fs::read(file.path()).unwrap()))
        .collect();
    all.sort();
    all
}

/// A seed of text: the reader's name, and its file.
fn seed(target: &str, name: &str) -> (String, String) {
    let (_, bytes) = seeds(target).into_iter().find(|seed| seed.0 == name).unwrap();
    let (reader, file) = str::from_utf8(&bytes).unwrap().split_once('\n').unwrap();
    (reader.into(), file.into())
}

/// As one of six editors saves it.
fn saved(text: &str, editor: u8) -> Vec<u8> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    match editor % 6 {
        0 => text.into(),
        1 => text.replace('\n', "\r\n").into(),
        2 => text.replace('\n', "\r").into(),
        3 => marked.into(),
        4 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

/// With `mark` between the thousands.
fn grouped(number: u64, mark: &str) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{}{mark}{:03}", grouped(number / 1000, mark), number % 1000),
    }
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: feedbench_core::Result<T>, cause: &str) {
    let error = outcome.expect_err(cause).to_string();
    assert!(error.contains(cause), "{cause} is not in {error:.500}");
}
